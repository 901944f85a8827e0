"""What a worker does. The parent imports this module too, so JAX is imported inside each task."""

import platform
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil

from warpsweep.config import Config
from warpsweep.errors import InputError
from warpsweep.store import Result
from warpsweep.sweep.inputs import DataSummary, latest_dataset
from warpsweep.sweep.trial import Trial

_RECORDED_PACKAGES = ("warpsweep", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
_HEARTBEAT_SECONDS = 0.25


class Machine(NamedTuple):
    platform: str  # cpu, gpu or tpu
    device_kind: str
    gpus: int
    memory: int  # Free bytes: of the machine for the CPU, else of one device.
    versions: dict[str, str]


@dataclass(frozen=True)
class Pack:
    trials: Sequence[Trial]
    vectorize: bool
    unfinished: Result  # What is known before training, with the status `failed`.
    heartbeat: Path  # Where the worker writes how many epochs it has done.


def warm_up() -> None:
    import_module("warpsweep.training.loop")


def describe_machine() -> Machine:
    import jax

    devices = jax.local_devices()
    memory = (devices[0].memory_stats() or {}).get("bytes_limit")
    return Machine(
        devices[0].platform,
        devices[0].device_kind,
        sum(device.platform == "gpu" for device in devices),
        memory or psutil.virtual_memory().available,
        {"python": platform.python_version()} | {p: version(p) for p in _RECORDED_PACKAGES},
    )


def measure(programs: Mapping[str, tuple[Config, DataSummary]]) -> dict[str, tuple[int, int]]:
    """The footprint of each program. A model that does not fit its data raises `InputError`."""
    from warpsweep.training.footprint import footprint

    # Plain tuples: unpickling a `Footprint` would import JAX in the parent.
    return {
        key: footprint(config, data.train_shape, len(data.classes))[:]
        for key, (config, data) in programs.items()
    }


def run_pack(pack: Pack) -> None:
    """Train a pack, and record each trial in its folder."""
    from warpsweep.store.checkpoint import params_sha256, save_checkpoint
    from warpsweep.training.loop import EpochEnd, Outcome, Progress, train_pack

    configs = [trial.config for trial in pack.trials]
    folders = [trial.folder for trial in pack.trials]
    dataset = latest_dataset(configs[0].data)
    if dataset.fingerprint != pack.unfinished.data_fingerprint:
        raise InputError(f"the data in {configs[0].data.path} changed while the sweep ran")

    last_beat = 0.0
    preprocessor = folders[0].read_preprocessor()
    for event in train_pack(configs, dataset, preprocessor, vectorize=pack.vectorize):
        match event:
            case Progress(epochs) if time.monotonic() - last_beat > _HEARTBEAT_SECONDS:
                pack.heartbeat.write_text(str(epochs))
                last_beat = time.monotonic()
            case EpochEnd(trial, metrics):
                folders[trial].append_metrics(metrics)
            case Outcome(trial, epochs, state):
                save_checkpoint(folders[trial], int(state.step), state)
                if event.evaluation is not None:
                    folders[trial].write_evaluation(event.evaluation)
                outcome = {
                    "status": "diverged" if event.diverged else "finished",
                    "epochs": epochs,
                    "val_accuracy": event.val_accuracy,
                    "test_accuracy": event.test_accuracy,
                    "params_sha256": params_sha256(state.params),
                }
                folders[trial].write_result(pack.unfinished.model_copy(update=outcome))
