"""A second command on a sweep's folder adds to it, or is refused."""

import shutil
import signal

import pytest
from PIL import Image

OUT = "hydra.sweep.dir=out"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.glob("[0-9]*/**/*") if path.is_file()}


@pytest.fixture
def out(undisturbed, tmp_path):
    return shutil.copytree(undisturbed, tmp_path / "out")


def test_a_larger_grid_trains_only_its_new_trials(out, grid, warpsweep, outcomes, offline_runs):
    before = snapshot(out)
    wider = [word for word in grid if not word.startswith("model.dropout")]
    done = warpsweep("train", *wider, "model.dropout=0.5,25e-2,0.0", OUT, cwd=out.parent)
    assert "4 of 6 trial(s) have ended already" in done.stderr
    assert before.items() <= snapshot(out).items()
    assert sorted(outcomes(out)) == list("012345")
    assert all("dropout: 0.5" in (out / n / "config.yaml").read_text() for n in "45")
    assert len(offline_runs(out)) == 6


def test_an_extension_cut_short_in_its_checks_does_not_advise_resume(out, grid, start):
    running = start("train", *grid, "seed=0,1,2", OUT)
    running.until(lambda: "data=mnist5k" in running.notices)
    running.process.send_signal(signal.SIGINT)
    assert running.status() == 130
    advice = "warpsweep resume" if (out / "4").exists() else "run the same command again"
    assert advice in running.notices.splitlines()[-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [("seed=0,2", "leaves out 2 of its trials"), ("optimizer.lr=0.1", "optimizer.lr=0.003")],
)
def test_any_other_grid_is_refused(out, grid, warpsweep, change, message):
    before = snapshot(out)
    assert message in warpsweep("train", *grid, change, OUT, cwd=out.parent, status=2).stderr
    assert snapshot(out) == before
    assert "4 of 4" in warpsweep("resume", "out", cwd=out.parent).stderr
    assert snapshot(out) == before


def test_resume_refuses_data_that_has_changed(warpsweep, write_images, tmp_path):
    write_images(tmp_path / "scans", {"a": 10, "b": 10})
    data = "data=folder", "data.path=scans", "train.batch_size=4", "wandb.mode=disabled"
    quick = "model=simard_mlp", "augment=none", "train.epochs=1", "hydra.run.dir=one"
    warpsweep("train", *data, *quick, cwd=tmp_path)
    (tmp_path / "one/result.json").unlink()
    Image.new("L", (16, 16)).save(tmp_path / "scans/a/000.png")
    assert "scans has changed" in warpsweep("resume", "one", cwd=tmp_path, status=2).stderr
