"""Ranking by other scores than accuracy, in their own direction and units."""

import csv
import json
import re

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, f1_score

import warpsweep
from warpsweep.analysis.effects import find_effects
from warpsweep.analysis.ranking import rank
from warpsweep.analysis.trials import read_trials
from warpsweep.compose.defaults import bundled_defaults
from warpsweep.config import objective_of, refuse_mixed_objectives
from warpsweep.store import RunIdentity
from warpsweep.tracking.workspace import build_workspace

# The lower the learning rate, the better the accuracy and the worse the other score.
ACCURACIES = {0.1: [0.95, 0.954, 0.952], 0.2: [0.9, 0.904, 0.902], 0.3: [0.8, 0.803, 0.801]}
SCORES = {0.1: [9.0, 9.1, 9.2], 0.2: [2.02, 2.06, 2.1], 0.3: [2.0, 2.1, 2.05]}


@pytest.fixture
def write_scores(write_sweep):
    def write(name, scores, folder="s", outcomes=ACCURACIES, **settings):
        root = write_sweep(folder, outcomes, settings={"objective": name, **settings})
        for number, score in enumerate(score for own in scores.values() for score in own):
            file = root / f"{number}/result.json"
            added = {f"val_{name}": score, f"test_{name}": score and score + 1}
            file.write_text(json.dumps(json.loads(file.read_text()) | added))
        return root

    return write


def test_the_lowest_loss_wins_in_every_output(write_scores, report):
    root = write_scores("loss", SCORES)
    printed = " ".join(report("s").out.split())
    assert "Its loss is 2.0500 on validation (95% interval 1.9258 to 2.1742) and 3.0500" in printed
    assert "0.01 behind" in printed
    found = json.loads(report("s", "--json").out)
    best, *others = found["configs"]
    assert (found["objective"], best["settings"]) == ("loss", {"optimizer.lr": 0.3})
    assert [config["verdict"] for config in others] == ["tied", "worse"]
    assert best["interval"] == pytest.approx(
        stats.ttest_1samp(SCORES[0.3], 0).confidence_interval()
    )
    assert (best["test_loss"], best["test_accuracy"]) == pytest.approx((3.05, 1.2 - 0.801333), 1e-5)
    assert not any(key.startswith("test") for config in others for key in config)
    assert "objective=loss optimizer.lr=0.3,0.2" in " ".join(sorted(found["commands"][1].split()))
    with (root / "report.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["val_loss"]) for row in rows] == pytest.approx([2.05, 2.06, 9.1])
    assert [bool(row["test_loss"]) for row in rows] == [True, False, False]
    page = (root / "report.html").read_text()
    for plot in re.findall(r'<figure class="(?:ranking|effect)".*?</figure>', page, re.S):
        assert not re.search(r"\d%<", plot)
    assert "<td>0.3</td><td>7.05</td>" in page


@pytest.mark.parametrize(("goal", "unit"), [("max", -1), ("min", 1e-9), ("min", 1e9)])
def test_verdicts_follow_a_metrics_goal_whatever_its_unit(write_scores, goal, unit):
    scores = {lr: [unit * score for score in own] for lr, own in SCORES.items()}
    root = write_scores("mine", scores, metrics={"mine": {"_target_": "a.f", "goal": goal}})
    ranking = rank(read_trials([root]), bundled_defaults())
    verdicts = [(config.settings["optimizer.lr"], config.verdict) for config in ranking.configs]
    assert verdicts == [(0.3, "best"), (0.2, "tied"), (0.1, "worse")]
    assert np.mean(ranking.winner.interval) == pytest.approx(2.05 * unit)
    (effect,) = find_effects(ranking)
    assert (effect.best.label, effect.size) == ("0.3", pytest.approx(7.05 * abs(unit)))
    assert warpsweep.load_results(root).val_mine[0] == 9 * unit


def test_pruned_and_untested_configs_follow_the_direction(write_scores, report):
    outcomes = {0.1: ["pruned"], 0.2: ["pruned"], 0.3: [0.9, 0.9], 0.4: [0.5], 0.5: [0.99]}
    write_scores("loss", {0: [5.0, 4.0, 2.0, 2.001, 1.0, 3.0]}, outcomes=outcomes)
    found = json.loads(report("s", "--json").out)
    assert [c["settings"]["optimizer.lr"] for c in found["configs"]] == [0.3, 0.4, 0.5, 0.2, 0.1]
    assert found["configs"][3]["pruned_loss"] == 4
    assert "1 config scored lower on too few seeds to judge, down to 1.0000" in found["explanation"]
    assert "optimizer.lr=0.3,0.4 " in found["commands"][1]


def test_a_score_that_is_no_number_is_named(write_scores, report):
    write_scores("macro_f1", {0.1: [None]}, outcomes={0.1: [0.9]})
    printed = " ".join(report("s").out.split())
    assert "No finished trial has a validation macro F1" in printed
    assert "Left out: 1 trial with no macro F1" in printed


def test_folders_with_different_objectives_need_one_named(write_scores, write_sweep, report):
    write_scores("loss", SCORES)
    write_sweep("more", {0.1: [0.95], 0.4: [0.99]}, first_seed=3)
    assert "accuracy and loss" in report("s", "more", status=2).err
    assert "Did you mean macro_f1" in report("s", "--objective", "macrof1", status=2).err
    found = json.loads(report("s", "more", "--objective", "accuracy", "--json").out)
    assert found["configs"][0]["seeds"] == [0, 1, 2, 3]
    assert found["commands"][-1].endswith("--objective accuracy")


def test_scores_of_different_functions_are_not_compared(configure):
    plain, smooth = configure("objective=loss"), configure("train.label_smoothing=0.1")
    refuse_mixed_objectives([plain, smooth], "loss")
    focal = configure("objective=loss", "train.loss=focal")
    refuse_mixed_objectives([plain, focal], "macro_f1")
    with pytest.raises(warpsweep.InputError, match=r"train\.loss differs"):
        refuse_mixed_objectives([plain, focal])
    mine = configure("++metrics.top._target_=a.f", "++metrics.top.k=2", "objective=top")
    assert objective_of(mine) == ("top", "val_top", 1, "top")
    for key, value in {"k": 3, "goal": "min", "code_digest": "0" * 12}.items():
        with pytest.raises(warpsweep.InputError, match=r"metrics\.top differs"):
            refuse_mixed_objectives([mine, mine.with_values({f"metrics.top.{key}": value})])


def test_trials_that_stored_only_accuracy_have_the_other_scores(write_sweep, report):
    root = write_sweep("s", {0.1: [0.9], 0.2: [0.8]}, classes=list("abcde"))
    rng, expected = np.random.default_rng(0), []
    for trial, flips in ("0", 0.6), ("1", 0.1):
        arrays = dict(np.load(root / trial / "evaluation.npz"))
        labels = rng.choice([0, 1, 3], 1000, p=[0.8, 0.15, 0.05])
        said = np.where(rng.random(1000) < flips, rng.choice([0, 1, 4], 1000), labels)
        np.savez(
            root / trial / "evaluation.npz",
            **arrays | {"val_labels": labels, "val_predictions": said},
        )
        with pytest.warns(UserWarning, match="classes not in y_true"):
            balanced = balanced_accuracy_score(labels, said)
        expected.append([balanced, f1_score(labels, said, average="macro"), 1 / 3])
    table = warpsweep.load_results(root)
    np.testing.assert_allclose(
        table[["val_balanced_accuracy", "val_macro_f1", "val_loss"]], expected
    )
    best, _ = json.loads(report("s", "--objective", "macro_f1", "--json").out)["configs"]
    assert (best["trials"], best["mean"]) == (["s/1"], pytest.approx(expected[1][1]))
    assert best["test_macro_f1"] is None


def test_the_workspace_sorts_by_the_objective_and_groups_by_stored_keys(write_scores, tmp_path):
    lion = {"kind": "custom", "_target_": "optax.lion", "lr": 0.1, "_code_": "a" * 12}
    for folder, optimizer in ("a", lion), ("b", lion | {"_code_": "b" * 12}), ("c", None):
        own = {"optimizer": optimizer} if optimizer else {}
        write_scores("loss", {0.1: [1.0]}, folder, {0.1: [0.9]}, **own)
    ranking = rank(read_trials([tmp_path]), bundled_defaults())
    place = {"entity": "e", "project": "p", "summary_url": "", "whole_group": True}
    runs = build_workspace(
        ranking, tmp_path, [RunIdentity(id="a", group="g")], **place
    ).runset_settings
    assert [(order.item.name, order.ascending) for order in runs.order] == [("val_loss", True)]
    assert {"optimizer._target_", "optimizer._code_"} <= {key.name for key in runs.groupby}


def test_an_error_rate_gets_the_verdicts_of_its_accuracy(write_scores, report):
    accuracies = {0.1: [0.99] * 3, 0.2: [0.989] * 3}
    errors = {rate: [1 - accuracy for accuracy in own] for rate, own in accuracies.items()}
    write_scores("loss", errors, outcomes=accuracies)
    by_error, by_accuracy = (
        json.loads(report("s", "--json", "--objective", name).out)["configs"]
        for name in ("loss", "accuracy")
    )
    assert [config["verdict"] for config in by_error] == ["best", "tied"]
    assert np.ptp(by_error[0]["interval"]) == pytest.approx(np.ptp(by_accuracy[0]["interval"]))
