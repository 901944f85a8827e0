"""Closed streams, odd paths, damaged files and early deaths: none may cost a sweep its results."""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from warpsweep.cache import cache_folder
from warpsweep.cli.main import main
from warpsweep.errors import InputError
from warpsweep.processes import Worker
from warpsweep.store import TrialFolder, find_trials

# It prints, and its first two workers die as they import it.
NET = """
import os
import signal
import sys
from pathlib import Path

from flax import linen as nn

for life in Path().glob("life*"):
    life.unlink()
    os.kill(os.getpid(), signal.SIGKILL)


class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x, *, train):
        print("traced", flush=True)
        print("traced", file=sys.stderr, flush=True)
        return nn.Dense(self.num_classes)(x.reshape(len(x), -1))
"""


def shell(line, cwd, **env):
    script = f'set -o pipefail; warpsweep() {{ "$PYTHON" -m warpsweep "$@"; }}; {line}'
    env = os.environ | {"PYTHON": sys.executable} | env
    return subprocess.run(["bash", "-c", script], cwd=cwd, env=env, capture_output=True)


@pytest.fixture(scope="module")
def home(tmp_path_factory, write_images):
    """A halving sweep in an odd folder, whose reader leaves and whose cache cannot be written."""
    scratch = tmp_path_factory.mktemp("mishaps")
    home = scratch / os.fsdecode(b"caf\xe9 ${x}")
    write_images(home / "images", {"a": 15, "b": 15})
    (home / "net.py").write_text(NET)
    for name in "life1", "life2", "cache":
        (home / name).touch()
    done = shell(
        'warpsweep train -m data=folder "data.path=$PWD/images" "hydra.sweep.dir=$PWD/out" '
        "model=custom model._target_=net.Net augment=none train.epochs=3 train.batch_size=6 "
        "optimizer.lr=1e-5,1e-2,1e-6 hydra.sweeper.halving=true hydra.launcher.workers=1 "
        "2>&1 | head -1",
        home,
        WARPSWEEP_CACHE=str(home / "cache"),
        TMPDIR=str(scratch),
    )
    assert done.returncode == 0
    assert b"cannot be written" in done.stdout
    return home


@pytest.fixture
def out(home, tmp_path):
    return shutil.copytree(home / "out", tmp_path / "out", symlinks=True)


def test_the_sweep_trains_to_its_end_and_is_reported_and_logged(home):
    trials = find_trials(home / "out")
    assert [trial.read_result().status for trial in trials] == ["pruned", "finished", "pruned"]
    assert all(trial.read_run_identity().complete for trial in trials)
    assert not list(home.glob("life*"))
    assert (home / "out/report.html").exists()


def test_it_reruns_and_predicts_with_every_stream_closed(home):
    line = 'warpsweep rerun "$PWD/out/1" --out "$PWD/again" <&- >&- 2>&-'
    line += ' && warpsweep predict "$PWD/again" --images images/a/000.png 2>&-'
    done = shell(line, home, WANDB_MODE="disabled")
    assert (done.returncode, done.stdout.split()[0]) == (0, b"a")
    first, again = (TrialFolder(home / name).read_result() for name in ("out/1", "again"))
    assert again.params_sha256 == first.params_sha256


def test_a_report_is_written_with_stdout_closed_and_an_error_stays_off_it(out):
    (out / "report.html").unlink()
    done = shell("warpsweep report . >&- && warpsweep report nowhere 2>&-", out)
    assert (done.returncode, done.stdout, done.stderr) == (2, b"", b"")
    assert (out / "report.html").exists()


SMALL_FILES = ".hydra/overrides.yaml", "metrics.jsonl", ".state.json", "wandb.json"


@pytest.mark.parametrize(
    "damage",
    [b"\xff\0[\n", b"3\n", b'{"epoch": "one"}\n', b"[1, [2]]\n", b'{"val_accuracy": NaN}\n'],
)
def test_damaged_files_cost_no_report(out, damage, capsys, contained_main, monkeypatch):
    monkeypatch.setattr("warpsweep.report.page.inline_svg", lambda *_, **__: "")  # It is slow.
    for name in (*(f"1/{name}" for name in SMALL_FILES), "0/metrics.jsonl", "2/result.json"):
        (out / name).write_bytes(damage)
    assert main(["report", str(out), "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["configs"][0]["mean"] == 1
    assert printed.err.count("1/metrics.jsonl is damaged") == 1


def test_damaged_files_cost_no_training(out, warpsweep, read_json):
    before = [read_json(out / f"{number}/result.json") for number in range(3)]
    for number in 0, 1:
        result = before[number] | {"val_accuracy": float("nan")}
        (out / f"{number}/result.json").write_text(json.dumps(result))
        for name in SMALL_FILES:
            (out / f"{number}/{name}").write_text('{"epoch": "one"}\n')
    done = warpsweep("resume", out, cwd=out)
    assert "0/result.json is damaged" in done.stderr
    assert read_json(out / "1/result.json") == before[1]
    assert [row["epoch"] for row in TrialFolder(out / "1").read_metrics()] == [1, 2, 3]
    assert read_json(out / "0/result.json")["status"] != "failed"

    (out / ".warpsweep/command.json").write_text("{")
    (out / "2/wandb.json").write_text("[]")
    warpsweep("resume", out, cwd=out)
    warpsweep("dashboard", out, cwd=out)


def test_a_damaged_line_keeps_its_epochs_place(tmp_path):
    whole = {"train_loss": 1, "train_accuracy": 0.5, "val_loss": 1, "val_accuracy": 0.5}
    rows = [whole | {"val_accuracy": None}, whole, whole | {"val_loss": "low"}, {}]
    lines = [json.dumps({"epoch": epoch, **row}) + "\n" for epoch, row in enumerate(rows, 1)]
    (tmp_path / "metrics.jsonl").write_text("".join(lines))
    (folder := TrialFolder(tmp_path)).rewind_metrics(5)
    losses = {row["epoch"]: row["val_loss"] for row in folder.read_metrics()}
    assert losses == {1: None, 2: 1, 3: None, 4: None, 5: None}


def test_a_result_of_a_later_format_is_never_taken_for_damage(tmp_path):
    (tmp_path / "result.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="newer warpsweep"):
        TrialFolder(tmp_path).read_result()


def test_a_worker_that_always_dies_is_an_error_and_a_dead_one_is_replaced():
    worker = Worker({})
    try:
        with pytest.raises(InputError, match="died 3 times"):
            worker.insist(os._exit, 1)
        assert worker.submit(os._exit, 1).exception()
        assert worker.submit(os.getpid).exception()
        assert worker.insist(os.getppid) == os.getpid()
    finally:
        worker.stop()


def test_a_cache_that_cannot_be_written_still_gives_its_downloads(tmp_path, monkeypatch):
    def refuse(**_):
        raise PermissionError(13, "Permission denied")  # File modes do not stop root.

    (tmp_path / "downloads/mnist").mkdir(parents=True)
    (tmp_path / "downloads/mnist/archive").touch()
    monkeypatch.setenv("WARPSWEEP_CACHE", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)
    assert cache_folder("downloads", "mnist") == tmp_path / "downloads/mnist"
    stand_in = cache_folder("compiled").parent
    assert (stand_in.name, stand_in.stat().st_mode & 0o777) == (f"warpsweep-{os.getuid()}", 0o700)


def test_stderr_comes_back_after_a_failed_save(tmp_path):
    from warpsweep.store.checkpoint import save_checkpoint

    before = sys.stderr
    with pytest.raises((TypeError, ValueError)):
        save_checkpoint(TrialFolder(tmp_path), 1, {"params": object()})
    assert sys.stderr is before
