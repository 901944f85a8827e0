"""Each example's own command, from a wheel and outside the checkout."""

import ast
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(path.name for path in (ROOT / "examples").glob("*.py"))
SHORT = "train.epochs=2", "train.examples=200", "wandb.mode=disabled", "hydra.launcher.workers=1"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python with the wheel ahead of the checkout."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(installed := folder / "site-packages")

    def run(*words, cwd):
        environment = os.environ | {"PYTHONPATH": str(installed)}
        command = [sys.executable, *words]
        return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)

    where = run("-c", "import warpsweep; print(warpsweep.__file__)", cwd=folder).stdout
    assert where.startswith(str(installed))
    return run


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, python, tmp_path, read_json):
    home = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    command = shlex.split(ast.get_docstring(ast.parse((home / name).read_text())).split("\n\n")[1])
    words = ["-m", *command] if command[0] == "warpsweep" else command[1:]
    done = python(*words, *SHORT, cwd=home)
    if name == "nnx_model.py" and python("-c", "from flax import nnx", cwd=home).returncode:
        # Some releases of Flax cannot import NNX beside the newest JAX.
        assert done.returncode == 2
        assert "cannot be imported: ImportError" in done.stderr
        return
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    results = [read_json(path) for path in home.rglob("result.json")]
    assert {result["status"] for result in results} == {"finished"}
    # So the swept field reached the function.
    assert len({result["params_sha256"] for result in results}) == len(results) > 1
    assert list(home.rglob(f"code/*/{'optimizer.py' if name == 'study.py' else name}"))
    assert "Report:" in done.stdout
