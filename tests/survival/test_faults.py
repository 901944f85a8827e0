"""Faults inside a pack, raised by a user's module while it runs."""

NET = """
from pathlib import Path

import jax
from flax import linen as nn


def check(width):
    if not list(Path().glob("*/multirun.yaml")):  # The checks before training are under way.
        return
    if Path(f"raise-{width}").exists():
        raise ValueError(f"width {width} is unlucky")
    if (full := Path("memory-is-short")).exists():
        full.unlink()
        with jax.ensure_compile_time_eval():
            jax.numpy.ones((2**25, 2**25)).block_until_ready()


class Net(nn.Module):
    num_classes: int
    width: int = 4

    @nn.compact
    def __call__(self, x, *, train):
        check(self.width)
        x = nn.relu(nn.Dense(self.width)(x.reshape(len(x), -1)))
        return nn.Dense(self.num_classes)(x)
"""


def test_an_exception_fails_only_its_trial_and_short_memory_splits_the_pack(
    warpsweep, bands, outcomes, read_json, tmp_path
):
    (tmp_path / "net.py").write_text(NET)
    sweep = "train", "-m", *bands, "model=custom", "model._target_=net.Net", "model.width=4,5,6"
    sweep += "augment=none", "train.epochs=2", "wandb.mode=disabled", "hydra.launcher.workers=1"

    (tmp_path / "memory-is-short").touch()
    done = warpsweep(*sweep, "hydra.sweep.dir=short", cwd=tmp_path)
    assert "a pack of 3 goes on in halves" in done.stderr
    assert "RESOURCE_EXHAUSTED" in done.stderr
    expected = outcomes(tmp_path / "short")
    (tmp_path / "short/multirun.yaml").unlink()
    assert [result["status"] for result, _ in expected.values()] == ["finished"] * 3

    (tmp_path / "raise-5").touch()
    done = warpsweep(*sweep, "hydra.sweep.dir=out", cwd=tmp_path, status=1)
    assert "width 5 is unlucky" in done.stderr
    assert "width 5 is unlucky" in (tmp_path / "out/1/error.log").read_text()
    statuses = [read_json(tmp_path / f"out/{n}/result.json")["status"] for n in range(3)]
    assert statuses == ["finished", "failed", "finished"]

    (tmp_path / "raise-5").unlink()
    warpsweep("resume", "out", cwd=tmp_path)
    assert outcomes(tmp_path / "out") == expected
    assert not (tmp_path / "out/1/error.log").exists()
