"""Components and versions of code in a report, which never runs them."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

import warpsweep
from warpsweep.config.code import forget_code
from warpsweep.store import TrialFolder

MINE = "model=custom", "model._target_=net.Net"
TRAP = "open({!r}, 'w').close()\n"


@pytest.fixture
def write_config(configure, write_trial, tmp_path, monkeypatch):
    """Writes seeds 0 and 1 of a config, with its code, from a project in the working directory."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("net.py").write_text(TRAP.format(str(tmp_path / "imported")))

    def write(folder, accuracy, *overrides):
        for seed in 0, 1:
            write_trial(path := Path(folder, str(seed)), accuracy + seed / 100)
            TrialFolder(path).create(configure(*overrides, f"seed={seed}"), overrides, {})

    yield write
    assert not (tmp_path / "imported").exists()


def edit(file):
    Path(file).write_text(Path(file).read_text() + "WIDTH = 2\n")
    forget_code()


def test_a_slot_is_one_column(write_config, report):
    write_config(
        "s/a", 0.9, "optimizer=custom", "optimizer._target_=optax.lion", "train.loss=focal"
    )
    write_config("s/b", 0.8, "++train.loss._target_=focal", "++train.loss.gamma=3")
    write_config("s/c", 0.7, "++train.loss._target_=net.loss")
    found = json.loads(report("s", "--json").out)
    assert [config["settings"] for config in found["configs"]] == [
        {"optimizer": "optax.lion", "train.loss": "focal", "train.loss.gamma": None},
        {"optimizer": "adamw", "train.loss": "focal", "train.loss.gamma": 3},
        {"optimizer": "adamw", "train.loss": "net.loss", "train.loss.gamma": None},
    ]
    assert found["answer"].endswith(
        "optimizer=custom optimizer._target_=optax.lion train.loss=focal"
    )
    assert list(warpsweep.load_results("s")["train.loss"][::2]) == ["focal", "focal", "net.loss"]


def test_a_users_own_option_pools_with_the_commands_that_rebuild_it(write_config, report):
    lion = "optimizer=custom", "optimizer._target_=optax.lion"
    write_config("a", 0.9, *lion)
    write_config("b", 0.9, *lion, "optimizer.kind=lion")
    (config,) = json.loads(report("b", "a", "--json").out)["configs"]
    assert config["overrides"] == list(lion)


def test_two_versions_of_a_file_are_two_configs(write_config, report, configure):
    write_config("a", 0.9, *MINE)
    edit("net.py")
    write_config("b", 0.899, *MINE)
    found = json.loads(report("a", "b", "--json").out)
    digests = [next(Path(name, "0/code").iterdir()).name for name in "ab"]
    assert [config["settings"] for config in found["configs"]] == [{"code": d[:7]} for d in digests]
    assert [config["code_edited"] for config in found["configs"]] == [True, False]
    assert "The code of net.Net differs" in found["explanation"]
    assert "_code_" not in json.dumps(found)
    _, train, *reruns, _ = found["commands"]
    assert reruns == [f"warpsweep rerun a/0 seed={n} --out a-seeds/part{n}" for n in (2, 3, 4)]
    assert configure(*shlex.split(train)[3:-2]) == TrialFolder(Path("b/0")).read_config()
    assert "on your code as it is now" in Path("a/report.html").read_text()
    assert warpsweep.load_results("a", "b")["model._code_"].nunique() == 2


def test_a_copied_project_pools_and_its_commands_find_the_code(write_config, report, monkeypatch):
    write_config("a", 0.9, *MINE)
    first, copy = Path.cwd(), Path.cwd().with_name("copy")
    monkeypatch.chdir(shutil.copytree(first, copy))
    write_config("b", 0.9, *MINE)
    edit(first / "net.py")
    (config,) = json.loads(report("a", "b", "--json").out)["configs"]
    assert f"+model._folder_={copy}" in config["overrides"]

    (copy / "net.py").unlink()
    (first / "net.py").unlink()
    forget_code()
    assert json.loads(report("a", "--json").out)["configs"][0]["code_edited"]
