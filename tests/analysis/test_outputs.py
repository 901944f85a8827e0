"""What `warpsweep report` prints and writes."""

import csv
import itertools
import json
import os
import shlex
from xml.etree import ElementTree

import pytest
from PIL import Image

from warpsweep.analysis.ranking import rank
from warpsweep.analysis.trials import read_trials
from warpsweep.cli.results import conclude
from warpsweep.compose.defaults import bundled_defaults
from warpsweep.report.commands import next_steps

OUTCOMES = {0.1: [0.80, 0.803, 0.801], 0.2: [0.950, 0.954, 0.952], 0.3: [0.9, "diverged"]}


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_json_csv_and_figures(write_sweep, report):
    root = write_sweep("s", OUTCOMES)
    best, *others = json.loads(report("s", "--json", "--figures", "svg").out)["configs"]
    assert (best["overrides"], best["seeds"]) == (["optimizer.lr=0.2"], [0, 1, 2])
    assert best["interval"] == pytest.approx([0.952 - 0.004968, 0.952 + 0.004968], abs=1e-6)
    assert best["test_accuracy"] == pytest.approx(0.248)
    assert not any("test_accuracy" in config for config in others)
    assert [(c["verdict"], c["diverged"]) for c in others] == [("worse", 0), ("worse", 1)]

    rows = read_csv(root / "report.csv")
    assert [float(row["val_accuracy"]) for row in rows] == [c["mean"] for c in (best, *others)]
    assert [bool(row["test_accuracy"]) for row in rows] == [True, False, False]
    saved = {path.stem: ElementTree.parse(path) for path in root.glob("report-figures/*.svg")}
    expected = "ranking curves effect-optimizer.lr confusion mistakes filters"
    assert saved.keys() == set(expected.split())
    assert {"496", "4", "3", "497"} <= set(saved["confusion"].getroot().itertext())


def test_one_trial_with_plots_saved_elsewhere(write_sweep, report, tmp_path):
    root = write_sweep("s", {0.1: [0.9]}, classes=("猫", "犬"))
    (root / "multirun.yaml").touch()
    printed = report("s/0", "--out", "paper", "--figures", "png")
    assert printed.out.endswith("warpsweep report s/0 s-seeds\n")
    assert "One seed cannot show" in " ".join(printed.out.split())
    assert "confusion.png has characters that the font lacks" in printed.err
    with Image.open(tmp_path / "paper/report-figures/curves.png") as image:
        assert image.width > 2000
    assert not list(root.rglob("report*"))


def test_values_stay_text_in_the_terminal_and_the_csv(write_trial, report, tmp_path):
    names = ["=1+1", "\x1b[2J[bold]:smile:", "@a\nb"]
    for number, name in enumerate(names):
        write_trial(tmp_path / str(number), 0.9 - number / 10, settings={"model.note": name})
    printed = report(tmp_path).out
    assert "\x1b" not in printed
    assert r"\x1b[2J[bold]:smile:" in printed
    cells = [row["model.note"] for row in read_csv(tmp_path / "report.csv")]
    assert cells == ["'=1+1", r"\x1b[2J[bold]:smile:", r"'@a\nb"]


def test_seeds_are_added_to_just_the_tied_configs(write_trial, tmp_path):
    cells = list(itertools.product([0.1, 0.2], ["relu", "tanh"], [0.25, 0.5]))
    for (number, cell), seed in itertools.product(enumerate(cells), [0, 1, 3]):
        settings = zip(["optimizer.lr", "model.activation", "model.dropout"], cell, strict=True)
        accuracy = (0.9 if number < 7 else 0.5) + (seed + number) % 3 / 100
        write_trial(tmp_path / f"s/{number}-{seed}", accuracy, seed, settings)
    (tmp_path / "s-seeds").mkdir()
    _, more = next_steps(
        rank(read_trials([tmp_path / "s"]), bundled_defaults()), [tmp_path / "s"], []
    )
    trained = []
    for command in more.commands[:-1]:
        axes = {k: v.split(",") for k, v in (w.split("=") for w in shlex.split(command)[3:])}
        assert axes["seed"] == ["4", "5", "6"]
        trained += itertools.product(
            axes["optimizer.lr"], axes["model.activation"], axes["model.dropout"]
        )
    assert sorted(trained) == [tuple(map(str, cell)) for cell in cells[:7]]
    assert len(more.commands) == 4
    assert more.commands[-1].endswith("s-seeds2")


def test_pruned_configs_show_how_far_they_got_and_how_to_finish_them(write_sweep, report):
    write_sweep("s", {0.1: [("pruned", 0.2), ("pruned", 0.3)], 0.2: [0.950, 0.954]})
    printed = report("s").out
    assert "25.00% at epoch 1" in printed
    assert "train -m optimizer.lr=0.1 seed=0,1 hydra.sweep.dir=s-unpruned\n" in printed
    _, pruned = json.loads(report("s", "--json").out)["configs"]
    assert (pruned["mean"], pruned["pruned_epoch"], pruned["pruned_accuracy"]) == (None, 1, 0.25)

    write_sweep("s-unpruned", {0.1: [0.99, 0.991]})
    best, _ = json.loads(report("s", "s-unpruned", "--json").out)["configs"]
    assert (best["overrides"], best["pruned"]) == (["optimizer.lr=0.1"], 0)


def test_a_sweep_over_data_ends_with_a_table_for_each(write_sweep, report, capsys, tmp_path):
    write_sweep("s/a", {0.1: ["diverged"]})
    write_sweep("s/b", {0.2: ["failed"]}, settings={"data.split_seed": 1}, fingerprint="e" * 64)
    assert conclude(tmp_path / "s") == 1
    assert capsys.readouterr().out.count("val accuracy") == 2
    assert "--data eeeeeeee (data.split_seed=1" in report("s", status=2).err
    (config,) = json.loads(report("s", "--data", "eeeeeeee", "--json").out)["configs"]
    assert config["failed"] == 1


def test_a_report_that_cannot_be_written_hides_no_result(write_sweep, report, capsys):
    root = write_sweep("s", OUTCOMES)
    (root / "report.csv").mkdir()
    assert conclude(root) == 0
    printed = capsys.readouterr().out
    assert "95.20%" in printed
    assert "warpsweep rerun s/3" in printed
    assert "--out DIR" in report("s", status=2).err


def test_a_reader_that_leaves_early_is_no_fault(write_sweep, report, monkeypatch):
    root = write_sweep("s", {0.1: ["diverged"]})
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", pipe)
        assert report("s").err == ""
    assert (root / "report.html").exists()


def test_damaged_extras_cost_only_their_plots(write_sweep, report):
    root = write_sweep("s", {0.1: [0.9]})
    (root / "0/evaluation.npz").write_text("cut")
    (root / "0/metrics.jsonl").write_text("cut\n")
    printed = report("s")
    assert "90.00%" in printed.out
    assert "evaluation.npz is damaged" in printed.err
    assert "metrics.jsonl is damaged" in printed.err


@pytest.mark.parametrize(("name", "cause"), [("missing", "is not a folder"), ("", "no trials")])
def test_a_folder_without_trials_is_refused(report, tmp_path, name, cause):
    assert cause in report(tmp_path / name, status=2).err
