"""A project's trials keep their code and find their data, whatever is edited or moved."""

import shlex
import shutil
import subprocess

import pytest

from warpsweep.cli.main import main
from warpsweep.store import TrialFolder, find_trials

NET = """
from flax import linen as nn

import parts

class Net(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x, *, train):
        return nn.Dense(self.num_classes)(parts.bend(x).reshape(len(x), -1))
"""
PARTS = """
from pathlib import Path

from flax import linen as nn

def bend(x):
    if Path("unlucky").exists() and Path("grid/multirun.yaml").exists():
        raise ValueError("unlucky")
    return nn.relu(x)
"""
EDITED = "from flax.linen import sigmoid as bend"
EXPERIMENT = """
defaults: [override /model: custom, override /augment: none, override /data: folder]
model: {_target_: net.Net}
data: {path: images}
train: {epochs: 1, batch_size: 6}
wandb: {mode: disabled}
hydra: {launcher: {workers: 1}}
"""
TRAIN = "train", "--config-dir", "conf", "experiment=mine"
GRID = *TRAIN, "-m", "hydra.sweep.dir=grid"
SEARCH = *TRAIN, "hydra/sweeper=tpe", "optimizer.lr=interval(0.001,0.1)", "hydra.sweep.dir=search"
SEARCH += "hydra.sweeper.n_trials=2", "hydra.sweeper.batch_size=1"


def git(*words, cwd):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
    return subprocess.check_output(command, cwd=cwd, text=True).strip()


@pytest.fixture(scope="module")
def project(tmp_path_factory, write_images, warpsweep):
    """With a grid whose trial failed, and a search that finished."""
    home = tmp_path_factory.mktemp("projects") / "first"
    write_images(home / "images", {"a": 15, "b": 15})
    (home / "conf/experiment").mkdir(parents=True)
    for name, text in {
        "net.py": NET,
        "parts.py": PARTS,
        "conf/experiment/mine.yaml": EXPERIMENT,
    }.items():
        (home / name).write_text(text)
    for words in ["init", "-q"], ["add", "*.py"], ["commit", "-qm", "Begin"]:
        git(*words, cwd=home)
    warpsweep(*SEARCH, cwd=home)
    (home / "unlucky").touch()
    warpsweep(*GRID, cwd=home, status=1)
    return home


@pytest.fixture
def copy(project, tmp_path, monkeypatch):
    monkeypatch.chdir(copy := shutil.copytree(project, tmp_path / "second"))
    return copy


@pytest.fixture
def run(capsys, contained_main, monkeypatch):
    monkeypatch.setattr("warpsweep.cli.results.present", lambda *_, **__: None)  # It is slow.

    def in_process(*words, status=0):
        outcome, printed = main(list(map(str, words))), capsys.readouterr()
        assert outcome == status, printed.err
        return printed.out + printed.err

    return in_process


def test_after_an_edit_resume_runs_the_saved_code_and_offers_the_new(project, copy, run):
    commit = git("rev-parse", "HEAD", cwd=project)
    (copy / "parts.py").write_text(EDITED)
    assert "parts.py has been edited" in run(*GRID, "seed=0,1", status=2)
    printed = run("resume", "grid", status=2)
    assert "parts.py has been edited" in printed
    assert "ValueError: unlucky" in printed
    run(*shlex.split(printed.partition("on the new code: ")[2].splitlines()[0])[1:])
    old, new = (TrialFolder(copy / name / "0").read_result() for name in ("grid", "grid-2"))
    assert (old.status, old.git) == ("failed", {"commit": commit, "dirty": False})
    assert (new.status, new.git) == ("finished", {"commit": commit, "dirty": True})


def test_a_copys_rerun_says_which_code_it_runs(copy, run):
    (copy / "unlucky").unlink()
    (copy / "parts.py").write_text(EDITED)
    saved = run("rerun", "search/0", "--out", "saved")
    assert all(part in saved for part in ("parts.py has been", "--code current", "bit for bit"))
    current = run("rerun", "search/0", "--out", "current", "--code", "current")
    assert f"current code, from {copy}" in current
    assert "Changed: parts.py" in current


def test_a_moved_project_resumes_on_its_saved_code(project, copy, run, monkeypatch, request):
    (copy / "unlucky").unlink()
    (copy / "parts.py").write_text(EDITED)
    shutil.rmtree(copy / "search/1")
    stored = [*copy.glob("*/0/**/*.yaml"), *copy.glob("*/.warpsweep/command.json")]
    before = list(map(type(copy).read_bytes, stored))
    gone = project.rename(project.with_name("gone"))
    request.addfinalizer(lambda: gone.rename(project))
    monkeypatch.chdir(copy.parent)
    for name in "grid", "search":
        run("resume", copy / name)
    assert [path.read_bytes() for path in stored] == before
    assert TrialFolder(copy / "grid/0").read_result().status == "finished"
    then, now = ([t.read_result() for t in find_trials(home / "search")] for home in (gone, copy))
    assert now == then
