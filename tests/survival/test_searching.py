"""Halving and searches, undisturbed and killed midway."""

from contextlib import suppress
from statistics import fmean

import optuna
import psutil
import pytest
import yaml
from optuna.storages.journal import JournalFileBackend, JournalStorage

from warpsweep.cli.main import main

SMALL = "model=simard_mlp", "model.hidden=8", "augment=none", "wandb.mode=disabled"


@pytest.fixture
def twice(start, warpsweep, outcomes, tmp_path):
    """Runs a sweep, and shows that one killed once `pattern` exists ends the same."""

    def run(*sweep, pattern):
        warpsweep("train", "-m", *SMALL, *sweep, "hydra.sweep.dir=whole", cwd=tmp_path)
        running = start("train", "-m", *SMALL, *sweep, "hydra.sweep.dir=cut")
        running.until(lambda: list(tmp_path.glob(f"cut/{pattern}")))
        running.kill_all()
        whole = outcomes(tmp_path / "whole")
        assert len(outcomes(tmp_path / "cut")) < len(whole)
        warpsweep("resume", "cut", cwd=tmp_path)
        assert outcomes(tmp_path / "cut") == whole
        return [whole[str(number)] for number in range(len(whole))]

    return run


def test_halving_keeps_the_best_third_of_the_configs_at_each_rung(twice):
    rates = "optimizer.lr=1e-5,3e-5,1e-4,3e-4,1e-3,3e-3,1e-2,3e-2,1e30"
    sweep = rates, "seed=0,1", "train.epochs=9", "hydra.sweeper.halving=true"
    trials = twice(*sweep, pattern="0/result.json")
    configs = [trials[first : first + 2] for first in range(0, 18, 2)]
    fates = [{(result["status"], result["epochs"]) for result, _ in seeds} for seeds in configs]
    assert fates[-1] == {("diverged", 1)}

    alive = list(range(8))
    for rung, places in ((1, 3), (3, 1)):
        alive.sort(key=lambda n: -fmean(rows[rung - 1]["val_accuracy"] for _, rows in configs[n]))
        assert all(fates[n] == {("pruned", rung)} for n in alive[places:])
        del alive[places:]
    assert fates[alive[0]] == {("finished", 9)}
    for result, rows in trials:
        assert (len(rows), rows[-1]["val_accuracy"]) == (result["epochs"], result["val_accuracy"])
        assert (result["test_accuracy"] is None) == (result["status"] != "finished")


def test_pausing_at_a_rung_changes_no_bits(warpsweep, grid, undisturbed, outcomes, tmp_path):
    warpsweep("train", *grid, "hydra.sweeper.halving=true", "hydra.sweep.dir=out", cwd=tmp_path)
    ended = outcomes(tmp_path / "out")
    survivors = {n: one for n, one in ended.items() if one[0]["status"] == "finished"}
    assert len(survivors) == 2
    assert survivors.items() <= outcomes(undisturbed).items()


def test_tpe_learns_from_outcomes_and_divergence(twice, tmp_path):
    search = "hydra/sweeper=tpe", "hydra.sweeper.n_trials=30", "hydra.sweeper.batch_size=6"
    search += "optimizer.lr=tag(log,interval(1e-8,1e24))", "train.epochs=1"
    trials = twice(*search, pattern="13/config.yaml")
    assert "diverged" in {result["status"] for result, _ in trials}
    scores = [result["val_accuracy"] or 0 for result, _ in trials]
    assert fmean(scores[18:]) > fmean(scores[:12])

    journal = JournalFileBackend(str(tmp_path / "cut/optuna.journal"))
    study = optuna.load_study(study_name=None, storage=JournalStorage(journal))
    assert [trial.value for trial in study.trials] == scores
    configs = [yaml.safe_load((tmp_path / f"cut/{n}/config.yaml").read_text()) for n in range(30)]
    rates = [config["optimizer"]["lr"] for config in configs]
    assert [trial.params["optimizer.lr"] for trial in study.trials] == rates


def test_a_random_search_grows_and_keeps_to_its_space(warpsweep, bands, outcomes, tmp_path):
    search = "train", *SMALL, *bands, "hydra/sweeper=random", "train.epochs=1", "seed=0,1"
    search += ("hydra.sweep.dir=out",)
    space = "model.dropout=interval(0,0.5)"
    warpsweep(*search, space, "hydra.sweeper.n_trials=2", cwd=tmp_path)
    before = outcomes(tmp_path / "out")
    warpsweep(*search, space, "hydra.sweeper.n_trials=3", cwd=tmp_path)
    assert (len(before), len(outcomes(tmp_path / "out"))) == (4, 6)
    assert before.items() <= outcomes(tmp_path / "out").items()
    other = warpsweep(*search, "model.dropout=interval(0,0.9)", cwd=tmp_path, status=2)
    assert "another space" in other.stderr


def test_a_search_passes_over_values_that_cannot_go_together(warpsweep, bands, tmp_path):
    search = "hydra/sweeper=random", "hydra.sweeper.batch_size=2", "hydra.sweep.dir=out"
    space = "train.microbatch=1,40", "train.batch_size=2,70", "train.epochs=1"
    done = warpsweep("train", *SMALL, *bands, *search, *space, cwd=tmp_path)
    assert done.stderr.count("passes over") == 1
    assert "into 70 parts, past the limit" in done.stderr
    configs = [yaml.safe_load(path.read_text()) for path in tmp_path.glob("out/*/config.yaml")]
    tried = sorted((one["train"]["microbatch"], one["train"]["batch_size"]) for one in configs)
    assert tried == [(1, 2), (40, 2), (40, 70)]
    assert "3 of 3" in warpsweep("resume", "out", cwd=tmp_path).stderr


def test_halving_keeps_the_best_of_each_split(warpsweep, outcomes, tmp_path):
    grid = "data.val_fraction=0.1,0.2", "optimizer.lr=1e-6,1e-2", "train.examples=200"
    halving = "train.epochs=9", "hydra.sweeper.halving=true", "hydra.sweep.dir=out"
    warpsweep("train", "-m", *SMALL, *grid, *halving, cwd=tmp_path)
    statuses = [result["status"] for _, (result, _) in sorted(outcomes(tmp_path / "out").items())]
    assert statuses == ["pruned", "finished"] * 2
    assert "was pruned at epoch 1" in warpsweep("rerun", "out/0", cwd=tmp_path).stdout


def test_a_killed_worker_sways_no_search_which_minimizes_its_loss(
    start, warpsweep, bands, outcomes, tmp_path
):
    search = "train", *SMALL, *bands, "hydra/sweeper=tpe", "hydra.sweeper.halving=true"
    search += "hydra.sweeper.n_trials=14", "hydra.sweeper.batch_size=6", "hydra.launcher.workers=1"
    search += "optimizer.lr=tag(log,interval(1e-5,1e-1))", "train.epochs=3", "objective=loss"
    warpsweep(*search, "hydra.sweep.dir=whole", cwd=tmp_path)
    running = start(*search, "hydra.sweep.dir=cut")

    def worker():
        for process in running.descendants():
            with suppress(psutil.Error):
                if any(file.path.endswith("/cut/0/.lock") for file in process.open_files()):
                    return process
        return None

    running.until(worker).kill()
    assert running.status() == 0, running.notices
    assert "goes on in halves" in running.notices
    whole = outcomes(tmp_path / "whole")
    assert outcomes(tmp_path / "cut") == whole
    assert len({(tmp_path / f"{name}/search.json").read_text() for name in ("whole", "cut")}) == 1

    first = sorted((whole[str(n)] for n in range(6)), key=lambda trial: trial[1][0]["val_loss"])
    assert [result["status"] for result, _ in first] == ["finished"] * 2 + ["pruned"] * 4
    journal = JournalFileBackend(str(tmp_path / "cut/optuna.journal"))
    study = optuna.load_study(study_name=None, storage=JournalStorage(journal))
    assert study.best_value == min(result["val_loss"] for result, _ in whole.values())


def test_trials_that_a_resume_only_prunes_have_their_wandb_runs(
    bands, offline_runs, read_json, contained_main, monkeypatch, tmp_path
):
    def interrupt(*_):
        raise KeyboardInterrupt

    sweep = *SMALL[:-1], *bands, "optimizer.lr=1e-6,1e-2,1e-5", "train.epochs=3"
    sweep += "hydra.sweeper.halving=true", "hydra.launcher.workers=1", f"hydra.sweep.dir={tmp_path}"
    monkeypatch.setattr("warpsweep.cli.results.conclude", lambda _: 0)
    with monkeypatch.context() as patch:  # Before W&B has begun, and before any is pruned.
        patch.setattr("warpsweep.tracking.mirror.Mirror.follow", lambda *_: None)
        patch.setattr("warpsweep.sweep.halving.Halving.prune", interrupt)
        assert main(["train", "-m", *sweep]) == 130
    assert {read_json(path)["status"] for path in tmp_path.glob("*/.state.json")} == {"paused"}
    assert main(["resume", str(tmp_path)]) == 0
    assert sorted(run["epochs"] for run in offline_runs(tmp_path)) == [[1], [1], [1, 2, 3]]
