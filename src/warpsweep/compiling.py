"""Compile programs ahead of their first call, and keep them for later runs and other workers.

JAX's own cache finds a program by its lowered text, so each process would trace and lower all of
them first. This one finds it by what it was made from.
"""

import ctypes
import hashlib
import os
import pickle
import platform
import re
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock, Timeout
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jax.extend.core import Literal, jaxprs_in_params

_MOST_BYTES = 2**30
_PATIENCE_SECONDS = 120  # With another process that is compiling the same program.


_programs: dict[Hashable, Future[Any]] = {}


class _Shelf:
    """Of this process. Until it is opened, programs are compiled one at a time and not kept."""

    folder: Path | None = None
    compilers = threading.Semaphore(1)
    pool = ThreadPoolExecutor()


def open_shelf(threads: int) -> None:
    """Within JAX's cache folder. An accelerator's programs are left to that cache."""
    root = jax.config.values["jax_compilation_cache_dir"]
    if _Shelf.folder or jax.default_backend() != "cpu" or not root or "://" in root:
        return
    _Shelf.compilers = threading.Semaphore(threads)
    if jax.config.values["jax_enable_compilation_cache"]:
        _Shelf.folder = Path(root, "programs")
        # A program that came from JAX's cache cannot be saved again: it loses its functions.
        jax.config.update("jax_enable_compilation_cache", False)
        reset_cache()


class Compiled:
    """`jax.jit` of a function whose first argument is static.

    That argument's `repr` must stand for all that the function reads, besides its arrays and our
    own source. If its `digest` is None, it cannot, and the program is not kept.

    Called with any `ShapeDtypeStruct`, it starts to compile and returns the shapes of its result.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        donate: tuple[int, ...] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._name, self._lock = f"{function.__module__}.{function.__qualname__}", threading.Lock()
        self._jitted = jax.jit(
            function, static_argnums=0, donate_argnums=donate, compiler_options=dict(options or {})
        )

    def __call__(self, static: Hashable, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        key = self._name, static, structure, *((np.shape(leaf), _dtype(leaf)) for leaf in leaves)
        is_rehearsal = any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in leaves)
        with self._lock:
            if is_rehearsal or key not in _programs:
                shapes = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*s) for s in key[3:]])
                result = self._start(key, static, shapes, waits=not is_rehearsal)
        if is_rehearsal:
            return jax.tree.map(lambda one: jax.ShapeDtypeStruct(one.shape, one.dtype), result)
        try:
            program = _programs[key].result()
        except Exception:  # It may compile the next time, as when memory was short.
            _programs.pop(key, None)
            raise
        return program(*arguments)

    def _start(self, key: Hashable, static: Hashable, shapes: Any, *, waits: bool) -> Any:
        if key in _programs:
            return _programs[key].result().out_info
        name = f"{self._name}-{_digest([_circumstances(), repr(key)])}"
        is_kept = getattr(static, "digest", "") is not None
        path = _Shelf.folder / name if _Shelf.folder and is_kept else None
        with ExitStack() as held:
            # A process claims no more programs than it can work on, and leaves the rest to others.
            held.enter_context(_Shelf.compilers)
            if path and not path.exists():
                lock = FileLock(f"{path}.lock", thread_local=False)
                try:
                    held.enter_context(lock.acquire(_PATIENCE_SECONDS if waits else 0))
                except Timeout:
                    if not waits:
                        return self._jitted.eval_shape(static, *shapes)
                except OSError:
                    path = None
            if program := path and _load(path):
                _programs[key] = Future()
                _programs[key].set_result(program)
                return program.out_info
            lowered = self._jitted.lower(static, *shapes)
            _programs[key] = _Shelf.pool.submit(_compile, lowered, path, held.pop_all())
            return lowered.out_info


def _dtype(leaf: Any) -> Any:
    return leaf.dtype if hasattr(leaf, "dtype") else jax.typeof(leaf).dtype


def _compile(lowered: Any, path: Path | None, held: ExitStack) -> Any:
    with held:
        program = lowered.compile()
        # Workers tell glibc to keep what is freed, and the compiler has just freed some 200 MB.
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)
        with suppress(Exception):  # Neither a full disk nor a state that will not pickle matters.
            if path:
                _save(path, pickle.dumps(serialize(program)))
    return program


def _save(path: Path, content: bytes) -> None:
    path.write_bytes(hashlib.sha256(content).digest() + content)
    files = sorted(((p.stat(), p) for p in path.parent.iterdir()), key=lambda f: -f[0].st_mtime)
    sizes = np.cumsum([status.st_size for status, _ in files])
    for _, stale in files[np.searchsorted(sizes, _MOST_BYTES) :]:
        stale.unlink()


def _load(path: Path) -> Any:
    """None if it is missing, or was cut short."""
    with suppress(Exception):
        checksum, content = (whole := path.read_bytes())[:32], whole[32:]
        if hashlib.sha256(content).digest() == checksum:
            path.touch()
            code, inputs, outputs = pickle.loads(content)
            return deserialize_and_load(code, inputs, outputs, None, jax.local_devices()[:1])
    return None


@cache
def _circumstances() -> str:
    """All else that a program depends on. Machines may share a cache, so it names this one."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    packages = [version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")]
    variables = [os.environ.get(name) for name in ("XLA_FLAGS", "PJRT_NPROC")]
    settings = {k: v for k, v in jax.config.values.items() if not re.search("cache|_log", k)}
    machine = platform.node(), platform.python_version(), np.show_config("dicts")["SIMD Extensions"]
    return _digest([*sources, repr((packages, variables, sorted(settings.items()), machine))])


def jaxpr_digest(closed: Any) -> str:
    """Equal for traces that compute the same, with every constant that the code read."""
    return _digest(_contents(closed.jaxpr, closed.consts))


def _contents(jaxpr: Any, constants: Any = ()) -> Iterator[bytes | str]:
    numbers: dict[Any, int] = {}

    def name(atom: Any) -> str:
        own = repr(_bytes(atom.val)) if isinstance(atom, Literal) else None
        return f"{own or numbers.setdefault(atom, len(numbers))}:{atom.aval}"

    yield from map(_bytes, constants)
    yield from map(name, [*jaxpr.constvars, *jaxpr.invars])
    for step in jaxpr.eqns:
        yield from (step.primitive.name, *map(name, [*step.invars, *step.outvars]))
        for key, value in step.params.items():
            for part in value if isinstance(value, tuple) else [value]:
                inner = list(jaxprs_in_params({key: part}))
                for one in inner:
                    yield from _contents(one, getattr(part, "consts", ()))
                if not inner and not hasattr(part, "call_wrapped"):  # A rule, not yet traced.
                    yield re.sub(r" at 0x\w+", "", f"{key}={part}")
    yield from map(name, jaxpr.outvars)


def _bytes(value: Any) -> bytes:
    if isinstance(value, jax.core.Tracer):  # It is in the trace around this one.
        return b""
    is_key = jax.numpy.issubdtype(_dtype(value), jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value).tobytes()


def _digest(parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update((part if isinstance(part, bytes) else ascii(part).encode()) + b"\0")
    return digest.hexdigest()[:32]
