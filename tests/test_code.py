"""Which of a user's files belong to a trial, and that those are the ones that run."""

import subprocess
import sys
from importlib.machinery import PathFinder

import pytest
import scipy

from warpsweep.config import ModelConfig
from warpsweep.config.code import forget_code
from warpsweep.store.code import git_state

PROJECT = {
    "nets/__init__.py": "",
    "nets/small.py": (
        "import json, numpy\nfrom . import blocks\nfrom shared import widths\n"
        "def late():\n    import later\n"
        "    return later.VALUE, blocks.VALUE, widths.VALUE, __file__\n"
    ),
    "nets/blocks.py": "from importlib import import_module\nVALUE = import_module('named').VALUE",
    "nets/unused.py": "",
    "shared/widths.py": "VALUE = 1",
    "later.py": "VALUE = 2",
    "named.py": "VALUE = 3",
    "json.py": "raise SystemExit",
    "unrelated.py": "",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    return tmp_path


def component(target="nets.small.late"):
    forget_code()
    return ModelConfig(_target_=target).with_current_code()


def test_imports_are_followed_through_the_project_alone(project):
    unimported = {"nets/unused.py", "json.py", "unrelated.py"}
    assert component().code_files.files.keys() == PROJECT.keys() - unimported
    assert component("optax.lion").code_digest is component("optax.lion").code_folder is None


def test_an_installed_components_version_is_recorded(configure):
    config = configure("metrics.m._target_=scipy.special.entr")
    assert config.package_versions() == {"scipy": scipy.__version__}


def test_packages_on_pythonpath_are_the_users_unless_pip_installed_them(project, monkeypatch):
    (project / "lib").mkdir()
    (project / "later.py").rename(project / "lib/later.py")
    monkeypatch.setenv("PYTHONPATH", str(project / "lib"))
    assert "later.py" in component().code_files.files
    (project / "lib/later-1.0.dist-info").mkdir()
    assert "later.py" in component().code_files.files
    (project / "lib/later-1.0.dist-info/RECORD").write_text("later.py,,")
    assert "later.py" not in component().code_files.files


def test_a_project_behind_an_import_hook_is_found(project, monkeypatch):
    class Editable:
        def find_spec(self, name, path, target=None):
            return PathFinder.find_spec(name, [str(project / "shared")])

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Editable()])
    assert component("widths.VALUE").code_folder == project / "shared"


def test_a_name_worked_out_at_run_time_brings_its_neighbours(project):
    (project / "nets/small.py").write_text("import importlib\nimportlib.import_module(input())")
    assert "nets/unused.py" in component().code_files.files


@pytest.mark.parametrize("name", ["shared/widths.py", "later.py", "named.py"])
def test_each_version_runs_its_own_files_whatever_is_on_the_disk(project, name):
    before = component()
    (project / "unrelated.py").write_text("# edited")
    assert component().code_digest == before.code_digest
    (project / name).write_text("VALUE = 9")
    after = component()
    (project / name).unlink()
    assert after.code_digest != before.code_digest
    for _ in range(2):
        assert before.load()() == (2, 3, 1, str(project / "nets/small.py"))
        assert 9 in after.load()()


def test_the_commit_and_whether_the_tree_was_dirty(project):
    def git(*words):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
        return subprocess.check_output(["git", *identity, *words], text=True).strip()

    assert git_state(project) is None
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    (saved := project / "sweep/0/code/0123456789ab").mkdir(parents=True)
    (saved / "net.py").touch()
    assert git_state(project) == {"commit": git("rev-parse", "HEAD"), "dirty": False}
    for name in ("new.py", "later.py"):
        (project / name).write_text("# edited")
        assert git_state(project)["dirty"]
        (project / name).unlink()
