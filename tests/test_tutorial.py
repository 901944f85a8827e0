"""The tutorial's commands, taken from the page and run by a shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

from PIL import Image

PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_goes_from_images_to_predictions(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for block in re.findall(
        r"^```sh\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.MULTILINE
    ):
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", block],
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "WANDB_MODE": "disabled"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, block + done.stderr

    with Image.open(tmp_path / "preview.png") as preview:
        preview.verify()
    assert (tmp_path / "sweep/report.html").is_file()
    assert len((tmp_path / "best.txt").read_text().split()) == 3
    rows = [line.split() for line in done.stdout.splitlines()]
    assert len(rows) == 20
    assert sum(file.startswith(f"new/{label}-") for label, _, file in rows) >= 15
