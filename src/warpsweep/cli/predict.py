"""warpsweep predict"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="warpsweep predict",
        usage="%(prog)s TRIAL... --images PATH... [--json] [--as-is] [--save-inputs DIR]",
        description="Label images with a trial's own preprocessing and class names. Several "
        "trials are an ensemble: their probabilities are averaged. For a trial of characters on a "
        "plain ground, new images are first redrawn in the form of its training images.",
    )
    parser.add_argument("trials", nargs="+", type=Path, metavar="TRIAL", help="a trial's folder")
    parser.add_argument(
        "--images",
        nargs="+",
        action="extend",
        type=Path,
        required=True,
        metavar="PATH",
        help="image files, or folders that hold them at any depth",
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--as-is", action="store_true", help="redraw and reject no image")
    parser.add_argument(
        "--save-inputs", type=Path, metavar="DIR", help="write what the net saw into a new folder"
    )
    parser.add_argument(
        "--code",
        choices=("saved", "current"),
        default="saved",
        help="of your own model: the files that the trial saved, or yours as they are now",
    )
    args = parser.parse_intermixed_args(argv)

    from rich.cells import cell_len, set_cell_size

    from warpsweep.inference.prediction import label_images
    from warpsweep.text import visible

    with redirect_stdout(sys.stderr):  # A user's module may print.
        predictions = label_images(
            args.trials, args.images, args.as_is, args.save_inputs, args.code
        )
    if args.json:
        rows = ",\n".join(f"  {json.dumps(prediction._asdict())}" for prediction in predictions)
        print(f"[\n{rows}\n]")
        return 0
    labels = {label: visible(label) for label in {p.label for p in predictions}}
    width = max(map(cell_len, labels.values()))
    for path, label, probability, rejected in predictions:
        line = f"{set_cell_size(labels[label], width)}  {probability:6.1%}  {visible(path)}"
        print(f"{line}  rejected: {rejected}" if rejected else line)
    return 0
