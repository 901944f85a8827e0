import copy
import json

import numpy as np
import pytest
import yaml

from warpsweep.cli.main import main


@pytest.fixture(scope="session")
def defaults(configure):
    return configure().as_dict()


@pytest.fixture(scope="session")
def write_trial(defaults):
    """Writes a trial's folder without training. `outcome` is an accuracy, another status, or
    `("pruned", accuracy)` for a trial pruned after the first of the three epochs."""

    def write(folder, outcome, seed=0, settings=(), classes=("a", "b"), fingerprint="f" * 64):
        config = copy.deepcopy(defaults) | {"seed": seed}
        for key, value in dict(settings).items():
            section, _, field = key.partition(".")
            config[section] = config[section] | {field: value} if field else value
        (folder / ".hydra").mkdir(parents=True)
        (folder / "config.yaml").write_text(yaml.dump(config, Dumper=yaml.CSafeDumper))
        if outcome == "unfinished":
            return
        early, epochs = 0.999, 3
        if isinstance(outcome, tuple):
            (outcome, early), epochs = outcome, 1
        finished = not isinstance(outcome, str)
        result = {
            "status": "finished" if finished else outcome,
            "epochs": epochs,
            "val_accuracy": outcome if finished else early if outcome == "pruned" else None,
            # The reverse of validation, so that any use of it shows.
            "test_accuracy": 1.2 - outcome if finished else None,
            "class_names": classes,
            "data_fingerprint": fingerprint,
            "versions": {},
            "device": "cpu",
            "threads": 1,
        }
        (folder / "result.json").write_text(json.dumps(result))
        with (folder / "metrics.jsonl").open("w") as file:
            for epoch in range(1, epochs + 1):
                accuracy, loss = (outcome * epoch / 3, 1 / epoch) if finished else (None, None)
                accuracy = early if outcome == "pruned" else accuracy
                row = {f"{split}_accuracy": accuracy for split in ("train", "val")}
                row |= {"epoch": epoch, "train_loss": loss, "val_loss": loss}
                print(json.dumps(row), file=file)
        if finished:
            labels = np.arange(1000) % len(classes)
            np.savez(
                folder / "evaluation.npz",
                val_labels=labels,
                val_predictions=np.r_[(labels[:7] + 1) % len(classes), labels[7:]],
                val_confidence=np.full(1000, 0.9),
                mistake_indices=np.arange(7),
                mistake_images=np.full((7, 6, 8, 1), 100, np.uint8),
                filters=np.linspace(-1, 1, 18).reshape(2, 3, 3, 1),
            )

    return write


@pytest.fixture
def write_sweep(write_trial, tmp_path, monkeypatch):
    """Writes a folder in the working directory, from each learning rate's outcomes by seed."""
    monkeypatch.chdir(tmp_path)

    def write(name, outcomes, first_seed=0, settings=(), **options):
        trials = [
            (lr, *pair) for lr, own in outcomes.items() for pair in enumerate(own, first_seed)
        ]
        for number, (lr, seed, outcome) in enumerate(trials):
            own = {"optimizer.lr": lr, **dict(settings)}
            write_trial(tmp_path / name / str(number), outcome, seed, own, **options)
        return tmp_path / name

    return write


@pytest.fixture
def report(capsys, contained_main):
    """Runs `warpsweep report` in this process, and returns what it printed."""

    def run(*arguments, status=0):
        assert main(["report", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run
