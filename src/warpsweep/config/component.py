"""A part of a trial that is named by `_target_`: ours and a user's come in the same way."""

import inspect
import pkgutil
import re
import sysconfig
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import pydantic
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from warpsweep.cache import utf8_alias
from warpsweep.config.code import Code, current_code, serve_code
from warpsweep.config.section import Section, describe_fault
from warpsweep.config.types import Location
from warpsweep.errors import InputError, suggest

_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    str(Path(pydantic.__file__).parents[1]),
    str(Path(__file__).parents[1]),
    "<",
)
_TESTS_A_TYPE = re.compile(
    rb"isinstance\(.*\b(float|Number|Real|Array|ndarray)\b|type\([\w.]+\) *(is|==|in)|isscalar"
)


class Component(Section):
    """A function or class, the fields that it is called with, and where its code came from.

    A subclass is a slot of the config. Keys that it does not declare go to the function.
    """

    model_config = ConfigDict(extra="allow")

    KEY: ClassVar[str]
    NAMED: ClassVar[Mapping[str, str]] = {}  # What each bare name is short for.
    PASSED: ClassVar[Collection[str]] = ()  # Declared keys that go to the function too.

    target: str = Field(alias="_target_")
    # These three are for a user's own files.
    code_folder: Location | None = Field(default=None, alias="_folder_")
    code_digest: str | None = Field(default=None, alias="_code_", pattern="^[0-9a-f]{12}$")
    code_files: Code = Field(default=Code(), alias="_files_", exclude=True)

    @property
    def key(self) -> str:
        return self.KEY

    @property
    def reference(self) -> str:
        """Its `_target_` or its bare name."""
        return self.target

    @property
    def import_path(self) -> str:
        return self.NAMED.get(self.reference, self.reference)

    @property
    def mention(self) -> str:
        """As a user would write it."""
        return f"{self.key}{'' if self.reference in self.NAMED else '._target_'}={self.reference}"

    def arguments(self) -> dict[str, Any]:
        declared = {name: getattr(self, name) for name in self.PASSED}
        return {k: v for k, v in declared.items() if v is not None} | (self.model_extra or {})

    def with_code(self, code: Code, folder: Path | None) -> Self:
        values = {"code_folder": folder, "code_digest": code.digest, "code_files": code}
        return self.with_values(values)

    def with_current_code(self, *, here_first: bool = False) -> Self:
        """With the user's files as they stand: in `_folder_`, here, or on Python's path."""
        recorded = [self.code_folder] if self.code_folder else []
        first = (Path.cwd(), *recorded) if here_first else (*recorded, Path.cwd())
        project, code = current_code(self.import_path, first)
        return self.with_code(code, project) if project or recorded else self

    def load(self) -> Any:
        """Import it. That runs the user's code."""
        if self.code_folder:
            serve_code(self.code_files, utf8_alias(self.code_folder))
        try:
            return pkgutil.resolve_name(self.import_path)
        except (Exception, SystemExit) as error:
            top, cause = self.import_path.replace(":", ".").partition(".")[0], _describe(error)
            if isinstance(error, ModuleNotFoundError) and error.name == top:
                cause = (
                    f"there is no {top}.py in {Path.cwd()}. Run warpsweep from the folder that "
                    "holds it, or add that folder to PYTHONPATH"
                )
            raise InputError(f"{self.mention} cannot be imported: {cause}") from error

    def bind(self, *leading: str, **offered: Any) -> "partial[Any]":
        """The function with its fields filled in, and those of `offered` that it names.

        `leading` names the arguments that it will be called with.
        """
        function, given = self.load(), self.arguments()
        parameters = self._parameters(function, leading)
        offered = {name: value for name, value in offered.items() if name in parameters}
        named = {name for name, one in parameters.items() if one.kind is not one.VAR_KEYWORD}
        for name in sorted(given.keys() & {*offered, *leading}):
            raise InputError(f"{self.key}.{name} comes from the data or the run, and cannot be set")
        for name in sorted(given.keys() - named) if len(named) == len(parameters) else []:
            fields = named - offered.keys()
            advice = suggest(name, fields) if fields else "It has none to set."
            raise InputError(
                f"{self.key}.{name} would do nothing: {self.reference} has no such field. {advice}"
            )
        for name in sorted(named - given.keys() - offered.keys()):
            if parameters[name].default is inspect.Parameter.empty:
                raise InputError(
                    f"{self.key}.{name} needs a value: {self.reference} has no default"
                )
        return partial(function, **given, **offered)

    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return self._parameters(self.load(), ())

    def check_ranges(self) -> None:
        """Of the fields that its function annotates with `Annotated` or `Literal`."""
        parameters = self.parameters()
        for name, value in self.arguments().items():
            if name in parameters and (adapter := _constraints(parameters[name].annotation)):
                try:
                    adapter.validate_python(value)
                except ValidationError as invalid:
                    raise InputError(describe_fault(f"{self.key}.{name}", invalid)) from None

    def float_fields(self) -> list[str]:
        """A whole number counts where the function expects a float, as in `gamma=0,0.5,2`."""
        if any(map(_TESTS_A_TYPE.search, self.code_files.files.values())):
            return []  # A tracer would take the other branch, and raise nothing.

        def expects_float(name: str) -> bool:
            one = self.parameters().get(name)
            return one is not None and (
                type(one.default) is float or "float" in str(one.annotation)
            )

        return [
            name
            for name, value in self.arguments().items()
            if type(value) is float or (type(value) is int and expects_float(name))
        ]

    def expect(self, returned: Any, shape: tuple[int, ...], what: str, batch_axes: int = 0) -> None:
        """The first `batch_axes` are those that it was mapped over, and so never saw."""
        found = getattr(returned, "shape", () if isinstance(returned, int | float) else None)
        if found != shape:
            seen = type(returned).__name__ if found is None else f"shape {found[batch_axes:]}"
            raise InputError(
                f"{self.mention} must return {what} of shape {shape[batch_axes:]}, not {seen}"
                + _where_defined(self.load())
            )

    @contextmanager
    def blamed(self, failing: str = "fails") -> Iterator[None]:
        """An error in its code is refused input, and no fault of ours."""
        try:
            yield
        except InputError as error:
            raise InputError(*error.args) from error  # Without JAX's note about its own frames.
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(f"{self.mention} {failing}: {_describe(error)}") from error

    def _parameters(self, function: Any, leading: Collection[str]) -> dict[str, inspect.Parameter]:
        """Those that are left for fields."""
        try:
            signature = (
                _known_signature
                if inspect.isfunction(function) or inspect.isclass(function)
                else _signature
            )(function)
            taken = signature.bind_partial(*leading).arguments
        except (TypeError, ValueError):
            call = f"f({', '.join([*leading, '**fields'])})"
            raise InputError(f"{self.mention} must be a function {call}") from None
        return {
            name: one
            for name, one in signature.parameters.items()
            if name not in taken and one.kind is not one.VAR_POSITIONAL
        }

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, values: Any) -> Any:
        return {"_target_": values} if isinstance(values, str) and "." in cls.KEY else values

    @pydantic.model_serializer(mode="wrap")
    def _as_bare_name(self, dump: pydantic.SerializerFunctionWrapHandler) -> Any:
        values = {k: v for k, v in dump(self).items() if k not in _ORIGIN or v is not None}
        return (
            self.target
            if [*values.values()] == [self.target] and self.NAMED.get(self.target)
            else values
        )

    @pydantic.model_validator(mode="after")
    def _importable_by_workers(self) -> Self:
        parts = self.import_path.replace(":", ".").split(".")
        if parts[0] == "__main__":
            raise ValueError(
                f"{self.mention} exists only in this notebook or script, and trials train in other "
                "processes. Save it in a file (in a notebook, start its cell with "
                f"%%writefile mine.py), and give {self.key}._target_=mine.{parts[-1]}"
            )
        if len(parts) < 2 and self.NAMED:
            advice = suggest(self.reference, self.NAMED)
            raise ValueError(f"{self.key}={self.reference} does not exist. {advice}")
        if len(parts) < 2 or "py" in parts[1:] or "/" in self.reference:
            raise ValueError(
                f"{self.mention} must name a module and a class or function: mine.Net for Net in "
                "mine.py, or nets.small.Net in nets/small.py"
            )
        return self


_ORIGIN = "_folder_", "_code_", "code_folder", "code_digest"


def _signature(function: Any) -> inspect.Signature:
    if isinstance(function, type):
        # NNX's metaclass hides the signature. A subclass may hand all its arguments to its base.
        inits = [vars(base)["__init__"] for base in function.__mro__ if "__init__" in vars(base)]
        found = [_signature(partial(init, None)) for init in inits]
        has_names = (
            s
            for s in found
            if not s.parameters or any(str(p)[0] != "*" for p in s.parameters.values())
        )
        return next(has_names, found[0])
    with suppress(Exception):  # Some annotations are for type checkers alone.
        return inspect.signature(function, eval_str=True)
    return inspect.signature(function)


_known_signature = cache(_signature)


def _constraints(annotation: Any) -> TypeAdapter[Any] | None:
    """Other annotations are hints, which a field need not match: a list serves for a tuple."""
    is_checked = any(f"typing.{form}[" in repr(annotation) for form in ("Annotated", "Literal"))
    return _adapter(annotation) if is_checked and not isinstance(annotation, str) else None


@cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


def _where_defined(function: Any) -> str:
    body = inspect.unwrap(function.__call__ if isinstance(function, type) else function)
    code = getattr(body, "__code__", None)
    is_own = code and not code.co_filename.startswith(_LIBRARIES)
    return f" ({code.co_filename}, line {code.co_firstlineno})" if code and is_own else ""


def _describe(error: BaseException) -> str:
    """The error's first line, and the innermost line of the user's own code that led to it."""
    text = f"{type(error).__name__}: {error}".partition("\n")[0]
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    return f"{text} ({own[-1].filename}, line {own[-1].lineno})" if own else text
