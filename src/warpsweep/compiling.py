"""Compile programs ahead of their first call: side by side, and once among a machine's workers."""

import ctypes
import platform
import threading
import zlib
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from filelock import FileLock, Timeout

_CLAIM_FILES = 4096  # Two programs that share one only wait for each other.
_PATIENCE_SECONDS = 120  # With another process that is compiling the same program.

_programs: dict[Hashable, Future[Any]] = {}
_pool = ThreadPoolExecutor()
_compilers = threading.Semaphore(1)


def compile_on(threads: int) -> None:
    global _compilers
    _compilers = threading.Semaphore(threads)


class Compiled:
    """`jax.jit` of a function whose first argument is static.

    Called with any `ShapeDtypeStruct`, it starts to compile and returns the shapes of its result.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        donate: tuple[int, ...] = (),
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._function, self._lock = function, threading.Lock()
        self._jitted = jax.jit(
            function, static_argnums=0, donate_argnums=donate, compiler_options=dict(options or {})
        )

    def __call__(self, static: Hashable, *arguments: Any) -> Any:
        leaves, structure = jax.tree.flatten(arguments)
        kinds = tuple((np.shape(leaf), _dtype(leaf)) for leaf in leaves)
        key = self._function, static, structure, kinds
        is_rehearsal = any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in leaves)
        with self._lock:
            if is_rehearsal or key not in _programs:
                shapes = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*k) for k in kinds])
                if key not in _programs:
                    self._start(key, static, shapes, waits=not is_rehearsal)
                if is_rehearsal:
                    return self._jitted.eval_shape(static, *shapes)
        try:
            program = _programs[key].result()
        except Exception:  # It may compile the next time, as when memory was short.
            _programs.pop(key, None)
            raise
        return program(*arguments)

    def _start(self, key: Hashable, static: Hashable, shapes: Any, *, waits: bool) -> None:
        """What another process is compiling will soon be in JAX's cache, so it is left to that."""
        with ExitStack() as held:
            # A process claims no more programs than it can work on.
            held.enter_context(_compilers)
            if claim := _claim(f"{self._function.__qualname__} {static}"):
                try:
                    held.enter_context(claim.acquire(0))
                except Timeout:
                    if not waits:
                        return
                    with suppress(Timeout), claim.acquire(_PATIENCE_SECONDS):
                        pass
                except OSError:  # Without a cache to write, each process compiles for itself.
                    pass
            lowered = self._jitted.lower(static, *shapes)
            _programs[key] = _pool.submit(_compile, lowered, held.pop_all())


def _dtype(leaf: Any) -> Any:
    return leaf.dtype if hasattr(leaf, "dtype") else jax.typeof(leaf).dtype


def _claim(name: str) -> Any:
    cache = jax.config.values["jax_compilation_cache_dir"]
    if not cache or "://" in cache:
        return None
    number = zlib.crc32(ascii(name).encode()) % _CLAIM_FILES
    return FileLock(Path(cache, "claims", str(number)), thread_local=False)


def _compile(lowered: Any, held: ExitStack) -> Any:
    with held:
        program = lowered.compile()
    # Workers tell glibc to keep what is freed, and the compiler has just freed some 200 MB.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
    return program
