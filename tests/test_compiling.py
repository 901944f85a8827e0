"""Compiling ahead, and sharing the work through JAX's cache, must change no result."""

from concurrent.futures import Future

import jax
import numpy as np
import pytest

from warpsweep import compiling
from warpsweep.compiling import Compiled
from warpsweep.store import TrialFolder

# The initializer calls LAPACK, which JAX sets up only as it lowers a program.
NET = """
from pathlib import Path

from flax import linen as nn

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.Conv(4, (3, 3), kernel_init=nn.initializers.orthogonal())(x)
        x = nn.relu(x) * float(Path("gain.txt").read_text())
        return nn.Dense(self.num_classes)(x.reshape(len(x), -1))
"""
SHAPE = jax.ShapeDtypeStruct((2,), np.float32)


def test_a_later_run_compiles_nothing_unless_the_model_has_read_something_else(
    warpsweep, bands, tmp_path
):
    (tmp_path / "net.py").write_text(NET)
    words = *bands, "model=custom", "model._target_=net.Net", "augment=none", "train.epochs=1"
    words += "train.precision=bfloat16", "wandb.mode=disabled"
    env = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}

    def run(name, gain):
        (tmp_path / "gain.txt").write_text(gain)
        warpsweep("train", *words, f"hydra.run.dir={name}", cwd=tmp_path, env=env)
        programs = len(list(tmp_path.glob("cache/*-cache")))
        return programs, TrialFolder(tmp_path / name).read_result().params_sha256

    programs, weights = run("cold", "1")
    assert programs >= 5
    assert run("warm", "1") == (programs, weights)
    assert run("other", "2")[1] != weights


def scaled(factor, x):
    return factor * x


@pytest.fixture
def program(monkeypatch):
    monkeypatch.setattr(compiling, "_programs", {})
    return Compiled(scaled)


def test_a_rehearsal_leaves_a_claimed_program_to_its_claimant(program, tmp_path, monkeypatch):
    def claim(_):
        return compiling.FileLock(tmp_path / "claim", thread_local=False)

    monkeypatch.setattr(compiling, "_claim", claim)
    with claim(None):
        assert program(3, SHAPE).shape == (2,)
        assert not compiling._programs
    assert program(3, SHAPE).shape == (2,)
    (started,) = compiling._programs.values()
    assert program(3, np.ones(2, np.float32)).tolist() == [3, 3]
    assert [*compiling._programs.values()] == [started]


def test_a_failed_compilation_is_tried_again(program):
    program(3, SHAPE)
    (key,), failed = compiling._programs, Future()
    failed.set_exception(MemoryError())
    compiling._programs[key] = failed
    assert program(3, SHAPE).shape == (2,)
    with pytest.raises(MemoryError):
        program(3, np.ones(2, np.float32))
    assert program(3, np.ones(2, np.float32)).tolist() == [3, 3]
