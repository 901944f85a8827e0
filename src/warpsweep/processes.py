"""Worker processes. Only they import JAX, since its threads and devices are fixed at import."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import ParamSpec, TypeVar

from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from warpsweep.cache import cache_folder, utf8_alias
from warpsweep.errors import InputError
from warpsweep.terminal import outlive_readers

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

# XLA allocates its buffers anew for every call. By default glibc hands large ones back to the
# kernel, and faulting them in again takes over a third of the CIFAR net's time.
ALLOCATOR_SETTINGS = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}
# With one arena, two threads compile more slowly than one. The padding keeps each arena whole.
_FOR_SEVERAL_THREADS = {"MALLOC_ARENA_MAX": "8", "MALLOC_TOP_PAD_": str(2**26)}
# Small blocks that glibc keeps aside pin the gaps between XLA's aligned buffers, so that none is
# reused. With two threads, training steps alone would grow the heap threefold.
_NO_SMALL_CACHES = "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"
# LLVM would unroll the loop over a batch of 16, and then vectorise the next one out, whose values
# lie far apart. That makes normalisation and activations two or three times slower.
_NO_UNROLLING = "--xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
# Slurm sends SIGUSR2 to every process of a job that is about to be pre-empted or time out.
_STOP_SIGNALS = [member for member in signal.Signals if member.name in ("SIGTERM", "SIGUSR2")]
_ATTEMPTS = 3
_WORKER_MODULE = "warpsweep.execute.pack_run"

told_to_stop = threading.Event()
"""Set in a worker that has had one of those signals."""


def worker_environment(threads: int, gpu: int | None = None) -> dict[str, str]:
    defaults = {
        **ALLOCATOR_SETTINGS,
        **(_FOR_SEVERAL_THREADS if threads > 1 else {}),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_COMPILATION_CACHE_DIR": str(utf8_alias(cache_folder("compiled"))),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(2**30),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    environment = {name: os.environ.get(name, value) for name, value in defaults.items()}
    tunables = _NO_SMALL_CACHES, os.environ.get("GLIBC_TUNABLES")
    environment["GLIBC_TUNABLES"] = ":".join(filter(None, tunables))
    environment["XLA_FLAGS"] = f"{_NO_UNROLLING} {os.environ.get('XLA_FLAGS', '')}".strip()
    # PJRT_NPROC sizes XLA's thread pool, which OMP_NUM_THREADS and XLA_FLAGS do not.
    environment |= {"PJRT_NPROC": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    # Either of these, set otherwise in the shell, would change the bits or the types.
    environment |= {"JAX_ENABLE_X64": "false", "JAX_THREEFRY_PARTITIONABLE": "true"}
    if gpu is not None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)
    return environment


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set these variables for a while."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


class Worker:
    """One process with an executor to itself, so that its death takes no other work along."""

    def __init__(self, environment: dict[str, str]) -> None:
        # By default loky takes 300 MB of growth, such as a data set, for a leak, and restarts.
        self._environment = {"LOKY_MAX_MEMORY_LEAK_SIZE": str(2**60), **environment}
        self._changing, self._stopped = threading.Lock(), False
        self._start()

    def submit(
        self, task: Callable[Arguments, Returned], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Returned]:
        """If the process has died, it is the future that raises."""
        future: Future[Returned] = Future()
        try:
            future = self._executor.submit(task, *args, **kwargs)
        except (BrokenProcessPool, BrokenPipeError) as error:
            future.set_exception(BrokenProcessPool(str(error)))
        return future

    def insist(
        self, task: Callable[Arguments, Returned], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Returned:
        """The result of a task that changes nothing, from a new process if this one dies."""
        for _ in range(_ATTEMPTS):
            try:
                return self.submit(task, *args, **kwargs).result()
            except BrokenProcessPool:
                self.restart()
        raise InputError(
            f"a worker died {_ATTEMPTS} times before it could train. It may be short of memory, "
            "or the model's code may have crashed it"
        )

    def ask_to_stop(self) -> None:
        """Its pack is saved, and ends early."""
        os.kill(self._pid.result(), signal.SIGTERM)

    def restart(self) -> None:
        with self._changing:
            if not self._stopped:
                self._executor.shutdown(kill_workers=True)
                self._start()

    def stop(self) -> None:
        """For good, whatever other threads are asking of it."""
        with self._changing:
            self._stopped = True
            self._executor.shutdown(kill_workers=True)

    def _start(self) -> None:
        self._executor = ProcessPoolExecutor(
            1, env=self._environment, initializer=_serve_parent, initargs=(os.getpid(),)
        )
        # The process inherits the mask, so Ctrl-C cannot reach it before it is ready to ignore it.
        with _interrupt_held():
            self._pid = self.submit(os.getpid)


_spares: dict[str, Worker] = {}  # By all that they took from this process.


@contextmanager
def head_start(*, is_sweep: bool) -> Iterator[None]:
    """Start a worker, which imports JAX while this process still reads its command.

    It is used only if it turns out to be just like the one that would be started then.
    """
    variables = worker_environment(threads=1 if is_sweep else cpu_count())
    _spares[_inheritance(variables)] = _warming(Worker(variables))
    try:
        yield
    finally:
        stop_spares()


def start_worker(threads: int, gpu: int | None = None) -> Worker:
    variables = worker_environment(threads, gpu)
    spare = _spares.pop(_inheritance(variables), None)
    stop_spares()
    return spare or _warming(Worker(variables))


def stop_spares() -> None:
    while _spares:
        _spares.popitem()[1].stop()


def _inheritance(variables: Mapping[str, str]) -> str:
    # W&B's are set on import, and mean nothing to a worker.
    own = {k: v for k, v in {**os.environ, **variables}.items() if not k.startswith("WANDB_")}
    return repr((Path.cwd(), sorted(own.items())))


def _warming(worker: Worker) -> Worker:
    worker.submit(warm_up)
    return worker


def warm_up() -> None:
    """In a worker, before each pack. Only the first call has anything to do."""
    if _WORKER_MODULE in sys.modules:
        return
    # What the imports make lasts for good, so searching it for garbage is wasted, now and later.
    gc.disable()
    import_module(_WORKER_MODULE)
    gc.freeze()
    gc.enable()


@contextmanager
def _interrupt_held() -> Iterator[None]:
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve_parent(parent: int) -> None:
    """Leave Ctrl-C and notices to the parent, and do not outlive it."""

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    outlive_readers()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, lambda *_: told_to_stop.set())
    logging.getLogger("warpsweep").setLevel(logging.ERROR)
    threading.Thread(target=exit_with_parent, daemon=True).start()
