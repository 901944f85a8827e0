"""Which trials count as one config, and which config wins."""

from pathlib import Path

import pytest

from warpsweep.analysis.effects import crossed, find_effects
from warpsweep.analysis.ranking import rank
from warpsweep.analysis.trials import of_one_data_set, read_trials
from warpsweep.compose.defaults import bundled_defaults
from warpsweep.errors import InputError
from warpsweep.report.answer import explanation, headline

GOOD, NEAR, POOR = [0.950, 0.954, 0.952], [0.953, 0.948, 0.951], [0.80, 0.803, 0.801]


def ranked(*roots):
    return rank(of_one_data_set(read_trials(map(Path, roots)), None), bundled_defaults())


def verdicts(ranking):
    return [(config.settings["optimizer.lr"], config.verdict) for config in ranking.configs]


def test_the_mean_decides_and_never_a_best_seed(write_sweep):
    ranking = ranked(write_sweep("s", {0.1: POOR, 0.2: [0.99, 0.9, 0.93], 0.3: GOOD, 0.4: [0.97]}))
    assert verdicts(ranking) == [(0.3, "best"), (0.2, "tied"), (0.1, "worse"), (0.4, "unknown")]
    assert ranking.winner.example.config.seed == 0
    assert ranking.test_score == pytest.approx(1.2 - 0.952)
    assert "up to 97.00% for optimizer.lr=0.4" in " ".join(explanation(ranking))


def test_survivors_do_not_win(write_sweep):
    outcomes = {
        0.1: ["diverged", "diverged", 0.99],
        0.2: [0.98, 0.98, "pruned"],
        0.3: ["pruned"] * 3,
        0.4: [0.80, "failed", 0.81, "unfinished"],
        0.5: ["diverged"] * 2,
    }
    ranking = ranked(write_sweep("s", outcomes))
    expected = [(0.4, "best"), (0.2, "unknown"), (0.1, "worse"), (0.3, "unknown"), (0.5, "worse")]
    assert verdicts(ranking) == expected
    assert ranking.configs[3].mean is None
    assert "5 finished, 4 diverged, 1 failed, 4 pruned, 1 unfinished" in explanation(ranking)[-1]


def test_configs_still_training_come_before_the_pruned(write_sweep):
    ranking = ranked(write_sweep("s", {0.1: ["pruned"], 0.2: ["unfinished"]}))
    assert verdicts(ranking) == [(0.2, "unknown"), (0.1, "unknown")]


def test_a_config_pruned_for_a_diverged_seed_is_worse(write_sweep):
    ranking = ranked(write_sweep("s", {0.1: GOOD, 0.2: ["pruned", "diverged"], 0.3: ["diverged"]}))
    assert verdicts(ranking) == [(0.1, "best"), (0.2, "worse"), (0.3, "unknown")]


@pytest.mark.parametrize(
    ("outcomes", "words"),
    [
        ({0.1: GOOD, 0.2: POOR}, "more than luck"),
        ({0.1: GOOD, 0.2: NEAR}, "lead over 1 other may be luck"),
        ({0.1: [0.9], 0.2: [0.5]}, "leads, but that may be luck"),
        ({0.1: GOOD, 0.2: ["diverged"] * 3}, "only one that never diverged"),
        ({0.1: [0.9, "diverged"], 0.2: ["diverged"]}, "No config can be recommended"),
        ({0.1: ["unfinished"], 0.2: ["unfinished"]}, "No trial has finished yet"),
    ],
)
def test_the_headline_claims_no_more_than_is_known(write_sweep, outcomes, words):
    assert words in headline(ranked(write_sweep("s", outcomes)))


def test_folders_pool_by_resolved_config_and_count_a_seed_once(write_sweep):
    write_sweep("first", {0.1: [0.90, 0.92, "failed"]})
    same = {"data.path": "/moved", "wandb.mode": "offline", "augment.flip": False}
    same["model.name"] = "a label only"
    write_sweep("second", {1e-1: [0.92, 0.94, 0.96]}, first_seed=1, settings=same)
    ranking = ranked("first", "second", "first/../first", "second/0")
    (config,) = ranking.configs
    assert config.scores == {0: 0.90, 1: 0.92, 2: 0.94, 3: 0.96}
    assert ranking.repeats == 2


def test_other_data_is_refused_even_under_the_same_settings(write_sweep):
    write_sweep("first", {0.1: GOOD})
    write_sweep("split", {0.2: ["unfinished"]}, settings={"data.split_seed": 1})
    write_sweep("edited", {0.2: GOOD}, fingerprint="e" * 64)
    for other, cause in ("split", "data.split_seed=1"), ("edited", "other images or labels"):
        with pytest.raises(InputError, match=f"different data or splits.*{cause}, as in {other}"):
            ranked("first", other)


def test_effects_are_gaps_between_marginal_means(write_trial, tmp_path):
    for lr, gain in (0.1, 0.0), (0.2, 0.02):
        plain = {"optimizer.lr": lr, "augment": {"name": "none"}}
        write_trial(tmp_path / f"none{lr}", 0.8 + gain, settings=plain)
        write_trial(tmp_path / f"elastic{lr}", 0.9 + 2 * gain, settings={"optimizer.lr": lr})
    write_trial(tmp_path / "wild", "diverged", settings={"optimizer.lr": 9.0})
    augment, lr = find_effects(ranked(tmp_path))
    assert (augment.name, augment.best.label, augment.size) == (
        "augment",
        "elastic",
        pytest.approx(0.11),
    )
    assert (lr.name, lr.best.label, lr.size) == ("optimizer.lr", "0.2", pytest.approx(0.03))
    means = [cell.mean for row in crossed(augment, lr) for cell in row]
    assert means == pytest.approx([0.9, 0.94, None, 0.8, 0.82, None])


def test_a_halved_sweep_has_its_effects_measured_before_the_pruning(write_sweep):
    outcomes = {
        0.1: [("pruned", 0.02), ("pruned", 0.18)],
        0.2: [("pruned", 0.15), ("pruned", 0.15)],
        0.3: [0.9, 0.96],
    }
    ranking = ranked(write_sweep("s", outcomes))
    assert verdicts(ranking) == [(0.3, "best"), (0.2, "unknown"), (0.1, "unknown")]
    assert "Pruning left 2 configs unjudged" in " ".join(explanation(ranking))
    (effect,) = find_effects(ranking)
    assert [level.mean for level in effect.levels] == pytest.approx([0.1, 0.15, 0.31])


def test_a_setting_with_one_score_has_no_effect_to_quote(write_sweep, report):
    root = write_sweep("s", {0.1: GOOD, 9.0: ["diverged"] * 3})
    assert [effect.size for effect in find_effects(ranked(root))] == [None]
    report(root)
    page = (root / "report.html").read_text()
    assert "3 at 9" in page
    assert "0.00 points" not in page


def test_a_searched_setting_is_gathered_into_ranges(write_sweep):
    (effect,) = find_effects(ranked(write_sweep("s", {2.0**-n: [n / 20] for n in range(5, 14)})))
    assert [level.mean for level in effect.levels] == pytest.approx([0.6, 0.45, 0.3])
    assert effect.best.label == "0.000122 to 0.000488"


def test_all_examples_are_named_and_come_after_the_numbers(write_trial, tmp_path):
    for examples, accuracy in {"all": 0.9, 1000: 0.8, 200: 0.6}.items():
        write_trial(tmp_path / str(examples), accuracy, settings={"train.examples": examples})
    ranking = rank(read_trials(tmp_path.iterdir()), bundled_defaults())
    assert ranking.name(ranking.winner) == "train.examples=all"
    (effect,) = find_effects(ranking)
    assert [level.label for level in effect.levels] == ["200", "1000", "all"]
