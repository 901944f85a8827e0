"""How well `predict` reads handwriting that is not in the form of its training images.

    warpsweep train experiment=mnist_fast data.path=MNIST hydra.run.dir=digit-net
    python benchmarks/handwriting.py digit-net --digits DIGITS --others AMOUNTS PHOTOGRAPHS

It also trains a net on capital letters from fonts. Everything that it draws is generated.
"""

import argparse
import string
import tempfile
from pathlib import Path

import numpy as np
from drawings import STYLES, drawing, typeset
from PIL import Image, ImageOps

import warpsweep
from warpsweep.data import load_dataset
from warpsweep.store import TrialFolder


def written(folder, labelled):
    for number, (label, image) in enumerate(labelled):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        image.save(folder / str(label) / f"{number}.png", compress_level=1)
    return folder


def scored(trial, folder):
    """A row an image, with its class folder as the truth."""
    table = warpsweep.predict(trial, folder)
    truth = table.path.map(lambda path: Path(path).parent.name)
    return table.assign(
        before=warpsweep.predict(trial, folder, as_is=True).label == truth,
        after=table.label == truth,
        refused=table.rejected.notna(),
        kind=table.path.map(lambda path: Path(path).parent.parent.name),
    )


def show(table, labelled=True):
    for kind, rows in table.groupby("kind", sort=False):
        scores = f"{rows.before.mean():.1%} | {rows.after.mean():.1%}" if labelled else " | "
        print(f"| {kind} | {len(rows):,} | {scores} | {rows.refused.mean():.1%} |", flush=True)


def mnist_variants(root, trial, rng):
    test = load_dataset(TrialFolder(trial).read_config().data).test
    corners = [(12, 12, 0, 0), (0, 12, 12, 0), (0, 0, 12, 12), (12, 0, 0, 12)]
    changes = {
        "MNIST": lambda image: image,
        "MNIST inverted": ImageOps.invert,
        "MNIST with wide margins": lambda image: ImageOps.expand(image, 28),
        "MNIST off centre": lambda image: ImageOps.expand(image, corners[rng.integers(4)]),
    }
    for name, change in changes.items():
        images = (change(Image.fromarray(image[..., 0])) for image in test.images)
        written(root / name, zip(test.labels, images, strict=True))
    return root


def letter_net(root, rng):
    def letters(count):
        for letter in string.ascii_uppercase * count:
            cover = typeset(letter, rng, height=rng.uniform(0.7, 0.85))
            yield letter, cover.rotate(rng.uniform(-8, 8)).resize((32, 32))

    written(root / "train", letters(60))
    written(root / "new/letters", new := list(letters(20)))
    written(root / "new/letters inverted", ((name, ImageOps.invert(x)) for name, x in new))
    words = ("".join(rng.choice(list(string.ascii_uppercase), 5)) for _ in range(100))
    written(root / "words/five-letter words", (("none", typeset(word, rng)) for word in words))
    overrides = "experiment=mnist_fast", "data=folder", f"data.path={root / 'train'}"
    return warpsweep.train(*overrides, f"hydra.run.dir={root / 'net'}", "wandb.mode=disabled")


def main(root):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("trial", type=Path, help="trained on MNIST")
    parser.add_argument("--digits", type=Path, help="cheque digits, as CLASS/CHEQUE_PLACE.png")
    parser.add_argument("--others", type=Path, nargs="*", default=[], help="of no single digit")
    args, rng = parser.parse_args(), np.random.default_rng(1)

    print("| Images | Count | `--as-is` | Default | Rejected |\n|---|--:|--:|--:|--:|")
    for style in STYLES:
        written(root / "drawn" / style, ((d, drawing(d, style, rng)) for d in string.digits * 10))
    show(drawn := scored(args.trial, root / "drawn"))
    show(drawn.assign(kind="all drawings"))
    if args.digits:
        digits = scored(args.trial, args.digits)
        number = digits.path.map(lambda path: int(Path(path).stem.partition("_")[0]))
        show(digits.assign(kind=np.where(number % 2, "odd cheques", "even cheques")))
        show(digits.assign(kind="all cheques"))
    show(scored(args.trial, mnist_variants(root / "mnist", args.trial, rng)))

    texts = {"blank pages": [""] * 130, "two digits": map(str, rng.integers(10, 100, 130))}
    for name, each in texts.items():
        styles = [style for style in STYLES if style != "tight crop"] * 10
        pages = (("none", drawing(*pair, rng)) for pair in zip(each, styles, strict=True))
        show(scored(args.trial, written(root / name, pages)), labelled=False)
    for folder in args.others:
        show(scored(args.trial, folder).assign(kind=folder.name), labelled=False)

    (net,) = letter_net(root / "letters", rng).folder
    show(scored(net, root / "letters/new"))
    show(scored(net, root / "letters/words"), labelled=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
