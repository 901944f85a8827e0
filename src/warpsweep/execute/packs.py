"""Packs: how trials are divided into them, and how one can fail."""

import errno
import math
import os
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple, Self

from warpsweep.config import Resources
from warpsweep.errors import InputError
from warpsweep.execute.lease import Lease
from warpsweep.store import Result, Trial, TrialFolder
from warpsweep.training.program import Program

# On the CPU, 16 trials already make their shared batches a negligible cost.
_CPU_PACK_SIZE = 16
_ACCELERATOR_PACK_SIZE = 64
_USABLE_MEMORY = 0.7
_FULL_DISK = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class Machine(NamedTuple):
    platform: str  # cpu, gpu or tpu
    device_kind: str
    gpus: int
    memory: int  # Free bytes: of the machine for the CPU, else of one device.
    versions: dict[str, str]
    lacks_bfloat16: bool = False  # Instructions for it, as far as is known.


@dataclass(frozen=True)
class Pack:
    """A worker's orders."""

    trials: Sequence[Trial]
    until_epoch: int | None  # Where to pause, for halving.
    vectorize: bool
    checkpoint_seconds: float | None
    first_states: Mapping[TrialFolder, Result]  # What is known before training.
    lease: Lease
    programs: Mapping[str, Program]  # By `Trial.key_without_seed`.
    number: int

    def is_through(self, trial: Trial) -> bool:
        state = trial.folder.read_state()
        return state is not None and (state.has_ended or state.is_paused_at(self.until_epoch))


class Capacity(NamedTuple):
    workers: int
    vectorize: bool
    pack_sizes: Mapping[str, int]  # The most trials a pack, by `Program.key`.
    programs: Mapping[str, Program]  # By `Trial.key_without_seed`.


def plan_capacity(
    programs: Mapping[str, Program], machine: Machine, cpu_workers: int, asked: Resources
) -> Capacity:
    footprints = {one.key: (one.state_bytes, one.working_bytes) for one in programs.values()}
    on_cpu = machine.platform == "cpu"
    memory = int(machine.memory * _USABLE_MEMORY)
    largest = max(state + working for state, working in footprints.values())
    if largest > memory:
        raise InputError(
            f"one trial needs about {largest / 2**30:.1f} GiB, and {memory / 2**30:.1f} GiB is "
            "free. Lower train.batch_size, data.size or the model's widths"
        )
    if on_cpu:
        workers = min(cpu_workers, memory // largest)
        memory //= workers
    else:
        workers = max(1, min(asked.workers or machine.gpus, machine.gpus))
    vectorize = not on_cpu if asked.vectorize is None else asked.vectorize
    most = asked.pack_size or (_CPU_PACK_SIZE if on_cpu else _ACCELERATOR_PACK_SIZE)
    # Looped trials take turns with the working memory, and vmapped ones each need their own.
    sizes = {
        key: min(most, memory // (state + working) if vectorize else (memory - working) // state)
        for key, (state, working) in footprints.items()
    }
    return Capacity(workers, vectorize, sizes, programs)


def plan_packs(trials: Sequence[Trial], capacity: Capacity) -> list[list[Trial]]:
    """Packs, largest first.

    Under vmap, a pack shares one program. Without it, trials gain from a pack only by sharing
    batches, so a pack is one stream, whatever its models and optimizers.
    """
    program = {trial: capacity.programs[trial.key_without_seed].key for trial in trials}
    groups: dict[str, list[Trial]] = {}
    for trial in trials:
        shared = program[trial] if capacity.vectorize else trial.config.stream_key()
        groups.setdefault(shared, []).append(trial)

    # Lay the groups in a row, give each worker an equal stretch, and cut at the joins too.
    row = [(key, trial) for key, members in groups.items() for trial in members]
    pieces: dict[tuple[int, str], list[Trial]] = {}
    for position, (key, trial) in enumerate(row):
        pieces.setdefault((position * capacity.workers // len(row), key), []).append(trial)

    packs = []
    for piece in pieces.values():
        most = min(capacity.pack_sizes[program[trial]] for trial in piece)
        count = math.ceil(len(piece) / most)
        edges = [len(piece) * part // count for part in range(count + 1)]
        packs += [piece[start:end] for start, end in pairwise(edges)]
    packs.sort(key=len, reverse=True)
    # Workers that start from opposite ends each find the other's programs already compiled.
    return [pack[::-1] if number % 2 else pack for number, pack in enumerate(packs)]


class LeaseEndedError(Exception):
    pass


class SignalledError(Exception):
    pass


class Cause(Enum):
    EXCEPTION = auto()
    MEMORY = auto()
    FULL_DISK = auto()
    LEASE_ENDED = auto()
    SIGNAL = auto()
    WORKER_LOST = auto()


class Failure(NamedTuple):
    """Why a pack did not reach its end, in a form that any executor can carry back."""

    cause: Cause
    summary: str
    details: str

    @classmethod
    def of(cls, error: BaseException, cause: Cause | None = None) -> Self:
        details = "".join(traceback.format_exception(error))
        summary = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0]
        # By their text, since Orbax and XLA have no exception types for these.
        if full := [reason for reason in _FULL_DISK if reason in details]:
            return cls(Cause.FULL_DISK, full[0], details)
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            cause = cause or Cause.MEMORY
        causes: dict[type, Cause] = {
            LeaseEndedError: Cause.LEASE_ENDED,
            SignalledError: Cause.SIGNAL,
        }
        return cls(cause or causes.get(type(error), Cause.EXCEPTION), summary, details)
