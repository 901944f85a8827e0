"""A user's Python files as they stood at one moment, which is what their trials run.

Imports are followed by reading the files, so none of the user's code runs to find them.
"""

import ast
import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, spec_from_file_location
from itertools import chain
from pathlib import Path
from types import CodeType

_OURS = "warpsweep", "hydra_plugins"
_DYNAMIC_IMPORTS = "import_module", "__import__"


@dataclass(frozen=True)
class Code:
    """A config is compared by its code's digest, so this takes no part in equality."""

    files: Mapping[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    def file_digests(self) -> dict[str, str]:
        return {name: _short_sha256(self.files[name]) for name in sorted(self.files)}

    @property
    def digest(self) -> str | None:
        return code_digest(self.file_digests())


def code_digest(file_digests: Mapping[str, str]) -> str | None:
    return _short_sha256(ascii(sorted(file_digests.items())).encode()) if file_digests else None


def _short_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@cache
def current_code(target: str, first: tuple[Path, ...]) -> tuple[Path | None, Code]:
    """Read once a command, so that an edit while it runs changes none of its trials."""
    project = _find_project(target, first)
    return project, _read_code(target, project) if project else Code()


forget_code = current_code.cache_clear


@cache
def versions_of(target: str) -> dict[str, str]:
    top = target.replace(":", ".").partition(".")[0]
    names = [] if top in _OURS else packages_distributions().get(top, [])  # Slow to list.
    return {name: version(name) for name in names}


def _find_project(target: str, first: Sequence[Path]) -> Path | None:
    """The folder that `target` is imported from, unless it is in an installed package."""
    top, *rest = target.replace(":", ".").split(".")
    for folder in chain(first, map(Path, sys.path), _editable(top)) if top not in _OURS else []:
        if any(_module_files(folder, [top, *rest])):
            return None if _is_installed(folder, top) else folder.resolve()
    return None


def _editable(top: str) -> Iterator[Path]:
    """`pip install -e` may put a project behind an import hook, and not on the path."""
    with suppress(ValueError):  # A module that is loaded, and has no spec.
        if (spec := find_spec(top)) and spec.has_location:
            yield Path(str(spec.origin)).parents[spec.submodule_search_locations is not None]


def _read_code(target: str, project: Path) -> Code:
    """The files that `target` leads through, and all that they import from the user's folders."""
    extra = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    roots = [project, *extra]
    files: dict[str, bytes] = {}
    wanted = [target.replace(":", ".").split(".")]
    while wanted:
        if not (parts := wanted.pop()) or parts[0] in (*_OURS, *sys.stdlib_module_names):
            continue
        root = next((root for root in roots if any(_module_files(root, parts))), project)
        for name in [] if _is_installed(root, parts[0]) else _module_files(root, parts):
            if name not in files:
                files[name] = (root / name).read_bytes()
                wanted += _imports(root, name, files[name])
    return Code(files)


def _is_installed(folder: Path, top: str) -> bool:
    in_stdlib = folder.resolve().is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    if in_stdlib or folder.name in ("site-packages", "dist-packages"):
        return True
    records = (record.read_bytes() for record in folder.glob("*.dist-info/RECORD"))  # pip --target
    return any(re.search(rb"(?m)^%b(/|\.py,)" % re.escape(top.encode()), one) for one in records)


def _module_files(root: Path, parts: Sequence[str]) -> Iterator[str]:
    """Those that importing the dotted name runs. Its last parts may name attributes."""
    for end in range(1, len(parts) + 1):
        stem = "/".join(parts[:end])
        yield from [n for n in (f"{stem}/__init__.py", f"{stem}.py") if (root / n).is_file()][:1]


def _imports(root: Path, name: str, source: bytes) -> Iterator[list[str]]:
    package, nodes = name.split("/")[:-1], list[ast.AST]()
    with suppress(SyntaxError, ValueError):  # The import will name the line.
        nodes = list(ast.walk(ast.parse(source)))
    for node in nodes:
        match node:
            case ast.Import(names):
                yield from (alias.name.split(".") for alias in names)
            case ast.ImportFrom(module, names, level):
                base = package[: len(package) + 1 - level] if level else []
                base += module.split(".") if module else []
                yield from ([*base, alias.name] for alias in names)
                if names[0].name == "*":
                    yield from _modules_in(root, base)
            case ast.Call(ast.Name(called) | ast.Attribute(attr=called), [first, *_]) if (
                called in _DYNAMIC_IMPORTS
            ):
                if isinstance(first, ast.Constant) and not str(first.value).startswith("."):
                    yield str(first.value).split(".")
                else:  # A name that is worked out as the code runs could be any of its neighbours.
                    yield from _modules_in(root, package)


def _modules_in(root: Path, package: list[str]) -> Iterator[list[str]]:
    for pattern in ("*.py", "*/__init__.py"):
        for path in sorted(root.joinpath(*package).glob(pattern)):
            yield list(path.relative_to(root).with_suffix("").parts)


class _Loader(SourceFileLoader):
    """Runs the kept text under its file's own path, for tracebacks and for `__file__`."""

    def __init__(self, name: str, path: Path, source: bytes) -> None:
        super().__init__(name, str(path))
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


class _Finder:
    def __init__(self) -> None:
        self._files: dict[str, tuple[Path, bytes]] = {}

    def serve(self, code: Code, project: Path) -> None:
        """Make imports take `code`, in place of any other version of its modules."""
        files = {name: (project / name, source) for name, source in code.files.items()}
        new = {name: file for name, file in files.items() if self._files.get(name) != file}
        stale = {_top(name) for name in new if _top(name) not in map(_top, self._files)}
        if new.keys() & self._files.keys():  # Any module may hold objects of the other version.
            stale, self._files = set(map(_top, [*files, *self._files])), {}
        for module in [module for module in sys.modules if module.partition(".")[0] in stale]:
            del sys.modules[module]
        self._files |= files
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        if str(project) not in sys.path:  # For what is not Python source. Last, it hides nothing.
            sys.path.append(str(project))

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        stem = fullname.replace(".", "/")
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            if file := self._files.get(name):
                return spec_from_file_location(fullname, file[0], loader=_Loader(fullname, *file))
        for name, (place, _) in self._files.items():
            if name.startswith(f"{stem}/"):  # A package with no __init__.py.
                spec = ModuleSpec(fullname, None, is_package=True)
                spec.submodule_search_locations = [str(place).removesuffix(name) + stem]
                return spec
        return None


def _top(name: str) -> str:
    return name.partition("/")[0].removesuffix(".py")


serve_code = _Finder().serve
