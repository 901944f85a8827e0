"""Write the trial folders that every later release must open, with the installed warpsweep.

    python tests/released/write_archive.py tests/released/format-N.tar.xz
    python tests/released/write_archive.py tests/released/format-N-colour.tar.xz

Run them once for each format, with the release that writes it. Format 1's are from ca52d5f.
"""

import json
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

IS_COLOUR = sys.argv[-1].endswith("-colour.tar.xz")
# Trials record absolute paths. The tests put their own folder in this one's place.
HOME = Path("/tmp/warpsweep-colour" if IS_COLOUR else "/tmp/warpsweep-released")
NET = """\
from flax import linen as nn


class Net(nn.Module):
    num_classes: int
    width: int = 3
    dropout: float = 0.1

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.Conv(self.width, (3, 3), strides=4)(x)
        x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.5)(x))
        x = nn.Dropout(self.dropout, deterministic=not train)(x.reshape(len(x), -1))
        return nn.Dense(self.num_classes)(x)
"""
BANDS = "data=folder", "data.path=bands", "train.batch_size=12", "train.epochs=3"
MLP = "model=simard_mlp", "model.hidden=4"
TRIALS = {
    "simard_cnn": (*BANDS, "model.channels=[2,3]", "model.hidden=6", "model.dropout=0.1"),
    "simard_mlp": (*BANDS, *MLP, "optimizer=sgd_2003", "optimizer.step_epochs=2", "augment=affine"),
    "cifar_cnn": (
        *(*BANDS, "model=cifar_cnn", "model.channels=[2,2,3]", "model.hidden=6"),
        *("optimizer=sgd_2015", "augment=crop_flip", "preprocess=zca"),
    ),
    "modern_cnn": (
        *(*BANDS, "model=modern_cnn", "model.channels=[4,4]", "optimizer=muon"),
        *("augment=shift_flip", "train.microbatch=6", "train.averaging=0.3"),
    ),
    "custom": (*BANDS, "model=custom", "model._target_=released_net.Net", "model.width=2"),
    "mixed_sizes": (*BANDS, "data.path=sources", *MLP),
}
SEARCH = (
    *("-m", *BANDS, *MLP, "hydra/sweeper=tpe", "optimizer.lr=tag(log,interval(1e-3,0.1))"),
    *("hydra.sweeper.n_trials=6", "hydra.sweeper.batch_size=3", "hydra.sweeper.halving=true"),
)
GRID = (
    *("-m", *BANDS, "train.epochs=120", "model.channels=[2,3]", "model.hidden=6"),
    *("model.dropout=0,0.2", "seed=0,1", "hydra.launcher.checkpoint_seconds=0.2"),
)

# Its own layers have square kernels, and the names that the built-in nets use.
MIXED_NET = """\
from flax import linen as nn

from warpsweep.models import SimardCNN


class Head(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3, name="output")(nn.tanh(nn.Dense(3, name="hidden")(x)))


class Subclass(SimardCNN):
    @nn.compact
    def __call__(self, x, *, train):
        return Head(name="head")(super().__call__(x, train=train))


class Container(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.Conv(3, (3, 3), name="conv1")(x)
        x = SimardCNN(3, (2, 3), 4, name="body")(x, train=train)
        return nn.Dense(self.num_classes, name="output")(x)
"""
NARROW = "model.channels=[2,3]", "model.hidden=3"
COLOUR_TRIALS = {
    "simard_cnn": (*NARROW, "optimizer=muon"),
    "simard_mlp": (*MLP, "train.averaging=0.5"),
    "cifar_cnn": ("model=cifar_cnn", "model.channels=[3,3,3]", "model.hidden=6", "optimizer=sgd"),
    "modern_cnn": ("model=modern_cnn", "model.channels=[4,4]", "optimizer=muon"),
    "subclass": ("model=custom", "model._target_=mixed_net.Subclass", *NARROW),
    "container": ("model=custom", "model._target_=mixed_net.Container", "optimizer=muon"),
    "container_adamw": ("model=custom", "model._target_=mixed_net.Container"),
}


def write_images():
    rng = np.random.default_rng(0)

    def save(path, label, height, width):
        image = rng.integers(0, 5, (height, width), np.uint8) * 40
        image[label * height // 3 : (label + 1) * height // 3] += 30
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)

    for label, name in enumerate(["top", "middle", "bottom"]):
        for number in range(20):
            save(HOME / "bands" / name / f"{number}.png", label, 16, 16)
            source = HOME / "sources" / name / f"writer{number % 5}"
            save(source / f"{number}.png", label, *rng.integers(12, 24, 2))


def command(*words):
    # Of an override given twice, the last counts.
    last = {word.partition("=")[0]: word for word in words}
    return [sys.executable, "-m", "warpsweep", *last.values()]


def run(*words):
    return subprocess.run(command(*words), cwd=HOME, stdout=subprocess.PIPE, check=True).stdout


def interrupt(words, folder, trial):
    """Stop once `trial` has a checkpoint."""
    process = subprocess.Popen(
        command("train", *words, "hydra.launcher.workers=1", f"hydra.sweep.dir={folder}"),
        cwd=HOME,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not [p for p in (HOME / folder / trial).glob("checkpoint/*") if p.name.isdecimal()]:
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130


def write_colour_trials():
    """NAME/0 has one step on oblong colour images, and NAME/1 has that step and two more."""
    rng = np.random.default_rng(0)
    for label in range(3):
        (folder := HOME / "colours" / str(label)).mkdir(parents=True)
        for number in range(10):
            image = rng.integers(0, 5, (20, 24, 3), np.uint8) * 40
            image[..., label] += 30
            Image.fromarray(image).save(folder / f"{number}.png")
    (HOME / "mixed_net.py").write_text(MIXED_NET)
    shared = "-m", "data=folder", "data.path=colours", "train.batch_size=18", "train.epochs=1,3"
    shared += "optimizer.schedule=constant", "augment=none", "wandb.mode=disabled"
    expected = {}
    for name, words in COLOUR_TRIALS.items():
        run("train", *shared, *words, "hydra.launcher.workers=1", f"hydra.sweep.dir={name}")
        expected[name] = json.loads(run("predict", f"{name}/1", "--images", "colours", "--json"))
    return expected


def write_trials():
    write_images()
    (HOME / "released_net.py").write_text(NET)
    quiet = "wandb.mode=disabled"
    expected = {"predict": {}, "report": {}, "resumed": {}}
    for name, words in TRIALS.items():
        run("train", *words, quiet, f"hydra.run.dir={name}")
        images = "sources" if name == "mixed_sizes" else "bands"
        expected["predict"][name] = json.loads(run("predict", name, "--images", images, "--json"))
    run("train", *SEARCH, quiet, "hydra.sweep.dir=search")
    expected["report"]["search"] = json.loads(run("report", "search", "--json"))["configs"]
    interrupt([*SEARCH, quiet], "interrupted_search", "0")
    interrupt([*GRID, quiet], "interrupted", "0")
    run("train", *GRID, quiet, "hydra.sweep.dir=undisturbed")
    for result in sorted(HOME.glob("undisturbed/*/result.json")):
        expected["resumed"][result.parent.name] = json.loads(result.read_text())
    return expected


def main():
    HOME.mkdir()
    expected = write_colour_trials() if IS_COLOUR else write_trials()
    (HOME / "expected.json").write_text(json.dumps(expected))

    for folder in ("undisturbed", "__pycache__"):
        shutil.rmtree(HOME / folder, ignore_errors=True)
    for report in HOME.glob("*/report.*"):
        report.unlink()
    for record in [*HOME.rglob("hydra.yaml"), *HOME.glob("*/multirun.yaml")]:
        # Hydra lists where the package's own configs were.
        package = Path(__import__("warpsweep").__file__).parents[2]
        record.write_text(record.read_text().replace(str(package), str(HOME / "package")))
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        archive.add(HOME, ".")
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main()
