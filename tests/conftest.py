import json
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from warpsweep.compose.composer import PRIMARY_CONFIG, open_hydra
from warpsweep.compose.invocation import Invocation

NOWHERE = "http://127.0.0.1:9"


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """The same for all of pytest's processes, so that they do slow work once."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory, shared_folder):
    """No account, no user's cache, and no address but loopback."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("WANDB_", "XDG_", "NETRC")) or "PROXY" in name.upper():
                patch.delenv(name)
        settings = {
            "HOME": str(home),
            "COLUMNS": "100",
            "WARPSWEEP_CACHE": str(home / "cache"),
            "JAX_COMPILATION_CACHE_DIR": str(shared_folder / "compiled"),
            "HTTP_PROXY": NOWHERE,
            "HTTPS_PROXY": NOWHERE,
            "NO_PROXY": "127.0.0.1",
            "NO_GCE_CHECK": "true",
            "WANDB_BASE_URL": NOWHERE,
            "WANDB_ERROR_REPORTING": "false",
            "JAX_PLATFORMS": "cpu",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def warpsweep():
    """Runs the real command line, and checks its exit status."""

    def run(*arguments, cwd, status=0, env=None):
        done = subprocess.run(
            [sys.executable, "-m", "warpsweep", *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(autouse=True)
def no_shared_wandb_service(monkeypatch):
    """A test that uses W&B in this process leaves its service's address for later commands."""
    monkeypatch.delenv("WANDB_SERVICE", raising=False)


@pytest.fixture
def contained_main(monkeypatch):
    """Puts back what `main` sets for the whole process, which other tests share."""
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    logger = logging.getLogger("warpsweep")
    for name in ("handlers", "propagate"):
        monkeypatch.setattr(logger, name, getattr(logger, name))
    yield
    logger.setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def configure():
    """The `Config` that overrides give."""

    def compose(*overrides):
        with open_hydra() as hydra:
            invocation = Invocation.single(hydra, PRIMARY_CONFIG, overrides, "give one")
            return invocation.single_job(Path("unused")).trial.config

    return compose


@pytest.fixture(scope="session")
def write_images():
    """Writes class folders of noisy images, each class with a bright band in its own place."""

    def write(root, counts, shape=(16, 16), seed=0):
        rng = np.random.default_rng(seed)
        for label, (name, count) in enumerate(counts.items()):
            (root / name).mkdir(parents=True)
            for number in range(count):
                image = rng.integers(0, 100, shape, dtype=np.uint8)
                image[2 + 4 * label : 5 + 4 * label] += 150
                Image.fromarray(image).save(root / name / f"{number:03}.png")
        return root

    return write


@pytest.fixture(scope="session")
def bands(tmp_path_factory, write_images):
    """Overrides for a small, easy data set: 72 training, 24 validation and 24 test images."""
    root = write_images(tmp_path_factory.mktemp("bands"), {"top": 40, "middle": 40, "bottom": 40})
    return "data=folder", f"data.path={root}", "train.batch_size=16"


@pytest.fixture(scope="session")
def read_json():
    """Reads a .json or .jsonl file as a strict parser would."""

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    def read(path):
        text = path.read_text()
        if path.suffix == ".jsonl":
            return [json.loads(line, parse_constant=refuse) for line in text.splitlines()]
        return json.loads(text, parse_constant=refuse)

    return read
