"""Programs that are kept between runs must be the very ones that a fresh run would compile."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from warpsweep import compiling
from warpsweep.compiling import Compiled, jaxpr_digest
from warpsweep.store import TrialFolder

NET = """
from pathlib import Path

import jax
from flax import linen as nn

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.relu(nn.Conv(4, (3, 3))(x)) * float(Path("gain.txt").read_text())
        return nn.Dense(self.num_classes)(x.reshape(len(x), -1))
"""


def test_a_later_run_lowers_nothing_unless_the_model_has_read_something_else(
    warpsweep, bands, tmp_path
):
    (tmp_path / "net.py").write_text(NET)
    words = *bands, "model=custom", "model._target_=net.Net", "augment=none", "train.epochs=1"
    words += "train.precision=bfloat16", "wandb.mode=disabled"
    env = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"), "JAX_LOG_COMPILES": "1"}

    def run(name, gain):
        (tmp_path / "gain.txt").write_text(gain)
        done = warpsweep("train", *words, f"hydra.run.dir={name}", cwd=tmp_path, env=env)
        lowered = "MLIR module conversion" in done.stderr
        return lowered, TrialFolder(tmp_path / name).read_result().params_sha256

    lowered, weights = run("cold", "1")
    assert lowered
    assert run("warm", "1") == (False, weights)
    assert run("other", "2")[1] != weights


def traced(constant=(1.0, 2.0), literal=3.0, power=2, seed=0, slope=1.0):
    key = jax.random.key(seed)

    @jax.custom_jvp
    def own(x):
        return x

    own.defjvp(lambda x, t: (x[0], slope * t[0]))

    def function(x):
        inner = jax.jit(lambda y: own(y) * np.array(constant))
        return (jax.nn.relu(inner(x)) ** power * literal * jax.random.normal(key, (2,))).sum()

    return jaxpr_digest(jax.make_jaxpr(jax.grad(function))(jnp.ones(2)))


@pytest.mark.parametrize(
    "change",
    [{"constant": (1.0, 2.5)}, {"literal": 3.000001}, {"power": 3}, {"seed": 1}, {"slope": 2.0}],
)
def test_a_digest_covers_all_that_a_trace_computes_with(change):
    assert traced() == traced() != traced(**change)


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling._Shelf, "folder", tmp_path)
    monkeypatch.setattr(compiling, "_programs", {})
    before = jax.config.jax_enable_compilation_cache
    jax.config.update("jax_enable_compilation_cache", False)
    compiling.reset_cache()
    yield lambda: [path for path in tmp_path.iterdir() if path.suffix != ".lock"]
    jax.config.update("jax_enable_compilation_cache", before)
    compiling.reset_cache()


def scaled(factor, x):
    return factor * x


def test_a_damaged_program_is_compiled_again(shelf):
    assert Compiled(scaled)(3, np.float32(2)) == 6
    (path,) = shelf()
    whole = path.read_bytes()
    path.write_bytes(whole[:-100] + bytes(100))
    compiling._programs.clear()
    assert Compiled(scaled)(3, np.float32(2)) == 6
    assert compiling._load(path)(np.float32(4)) == 12


def test_a_rehearsal_gives_shapes_and_leaves_a_claimed_program_to_its_claimant(shelf):
    program, shape = Compiled(scaled), jax.ShapeDtypeStruct((2,), np.float32)
    assert program(3, shape) == shape
    assert program(3, np.ones(2, np.float32)).tolist() == [3, 3]
    (path,) = shelf()
    path.unlink()
    compiling._programs.clear()
    with compiling.FileLock(f"{path}.lock"):
        assert program(3, shape) == shape
        assert not compiling._programs
    assert program(3, np.ones(2, np.float32)).tolist() == [3, 3]


def test_the_least_recently_used_programs_make_room(shelf, tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "_MOST_BYTES", 2500)
    for age, name in enumerate(["newer", "older"], 1):
        compiling._save(tmp_path / name, bytes(1000))
        os.utime(tmp_path / name, (0, 1000 - age))
    compiling._save(tmp_path / "newest", bytes(1000))
    assert {path.name for path in shelf()} == {"newer", "newest"}
