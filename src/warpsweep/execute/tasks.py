"""What a worker does. The parent imports this module too, so JAX is imported inside each task."""

import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from warpsweep.config import Config
from warpsweep.execute.inputs import DataSummary
from warpsweep.execute.packs import Failure, Machine, Pack
from warpsweep.training.program import Program

Programs = Mapping[str, tuple[Config, DataSummary]]  # By `Trial.key_without_seed`.
Footprints = dict[str, Program]

_CPU_INFO = Path("/proc/cpuinfo")
_RECORDED_PACKAGES = ("warpsweep", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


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
        _lacks_bfloat16(devices[0]),
    )


def _lacks_bfloat16(device: Any) -> bool:
    if device.platform == "cpu":
        # Linux lists avx512_bf16 or amx_bf16 on x86, and bf16 on Arm.
        return _CPU_INFO.exists() and b"bf16" not in _CPU_INFO.read_bytes()
    nvidia = re.fullmatch(r"(\d+)\.\d+", str(getattr(device, "compute_capability", "")))
    return nvidia is not None and int(nvidia[1]) < 8  # Before Ampere.


def measure(programs: Programs) -> Footprints:
    """The program of each config. A component that does not fit its data raises `InputError`."""
    from warpsweep.training.tracing import trace_program

    return {
        key: trace_program(config, data.train_shape, len(data.classes))
        for key, (config, data) in programs.items()
    }


def run_pack(pack: Pack) -> Failure | None:
    """An exception comes back as text: the parent may lack its class, or import JAX for it."""
    from warpsweep.execute.pack_run import PackRun

    try:
        PackRun(pack).run()
    except Exception as error:
        return Failure.of(error)
    return None
