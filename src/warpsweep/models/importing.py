"""Import the class that `model._target_` names, and restate its errors as one message."""

import pkgutil
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from flax import linen as nn

from warpsweep.cache import utf8_alias
from warpsweep.config import ModelConfig
from warpsweep.config.model import top_module
from warpsweep.errors import InputError

_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    str(Path(nn.__file__).parents[2]),
    str(Path(__file__).parents[1]),
    "<",
)
_folder_of: dict[str, Path | None] = {}  # Of the top-level modules imported so far.


@cache
def import_target(target: str, folder: Path | None) -> type[nn.Module]:
    """Look in `folder`, then where Python does."""
    top = top_module(target)
    if _folder_of.get(top, folder) != folder:  # An ensemble's trials may each have their net.py.
        for name in [name for name in sys.modules if top_module(name) == top]:
            del sys.modules[name]
    _folder_of[top] = folder
    own = [str(utf8_alias(folder))] if folder else []
    sys.path[:0] = own
    try:
        found = pkgutil.resolve_name(target)
    except (Exception, SystemExit) as error:
        cause = _describe(error)
        if isinstance(error, ModuleNotFoundError) and error.name == top:
            places = " or ".join(dict.fromkeys([*own, str(Path.cwd())]))
            cause = (
                f"there is no {top}.py in {places}. Run warpsweep from the folder that holds it, "
                "or add that folder to PYTHONPATH"
            )
        raise InputError(f"model._target_={target} cannot be imported: {cause}") from error
    finally:
        # Left at the end for the module's late imports, where it can hide no library.
        sys.path[:] = [*sys.path[len(own) :], *own]
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"model._target_={target} is not a subclass of flax.linen.Module")
    return found


@contextmanager
def blaming_module(config: ModelConfig, image_shape: tuple[int, ...]) -> Iterator[None]:
    """While a user's module is being traced, an error is their input's and not a fault of ours."""
    try:
        yield
    except InputError as error:
        raise InputError(*error.args) from error  # Without JAX's note about its own frames.
    except Exception as error:
        if config.is_built_in:
            raise
        raise InputError(
            f"model._target_={config.target} fails on images of "
            f"{'x'.join(map(str, image_shape))}: {_describe(error)}"
        ) from error


def _describe(error: BaseException) -> str:
    """The error's first line, and the innermost line of the user's own code that led to it."""
    text = f"{type(error).__name__}: {error}".partition("\n")[0]
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
    return f"{text} ({own[-1].filename}, line {own[-1].lineno})" if own else text
