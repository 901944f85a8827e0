"""Run a Python command as a whole process, and describe repeated measurements."""

import itertools
import os
import platform
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from loky import cpu_count


class Run(NamedTuple):
    seconds: float
    output: str
    # Peaks, summed over the process and all that it starts. Shared pages count once.
    memory: int
    open_files: int


def run_python(arguments: Sequence[object], environment: Mapping[str, str] | None = None) -> Run:
    memory = open_files = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen(
            [sys.executable, *map(str, arguments)],
            env={**os.environ, **(environment or {})},
            stdout=output,
            stderr=errors,
        )
        while (status := _wait(process, seconds=1)) is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                memory = max(memory, sum(map(_memory, family)))
                open_files = max(open_files, sum(member.num_fds() for member in family))
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(errors.read())
        return Run(seconds, output.read(), memory, open_files)


def _wait(process: psutil.Popen, seconds: float) -> int | None:
    with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
        return process.wait(seconds)
    return None


def _memory(process: psutil.Process) -> int:
    info = process.memory_full_info()
    return getattr(info, "pss", info.rss)


@contextmanager
def watching_lines(folder: Path, name: str) -> Iterator[dict[Path, list[float]]]:
    """For each file of that name in the folder, when each of its lines was written."""
    times: dict[Path, list[float]] = {}
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            for path in (*folder.glob(f"*/{name}"), *folder.glob(f"*/*/{name}")):
                own, lines = times.setdefault(path, []), path.read_bytes().count(b"\n")
                own += [path.stat().st_mtime] * (lines - len(own))

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield times
        finally:
            ended.set()
        watcher.result()


def summarise(values: Sequence[float], style: str) -> str:
    middle, low, high = (style.format(pick(values)) for pick in (median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def describe_machine(*packages: str) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", *packages))
    return f"{cpu_count()} cores, Python {platform.python_version()}, {versions}"


def print_table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in itertools.chain([heads, ["---"] * len(heads)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
