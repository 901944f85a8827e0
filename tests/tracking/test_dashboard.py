"""One real sweep from a user's preset: its dashboard, and the commands that its report prints."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from PIL import Image

from warpsweep.config import DataConfig
from warpsweep.config.flat import flatten
from warpsweep.store import TrialFolder
from warpsweep.tracking.summary import is_public

KEY = "d" * 40
ONE_WORKER = "hydra.launcher.workers=1"
SWEEP = "it's lr=1"
PRESET = """
defaults: [{override /model: simard_mlp}]
model: {hidden: 8}
train: {epochs: 1}
hydra: {sweeper: {params: {optimizer.lr: "1e-4,2e-4", seed: "0,1"}}}
"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, warpsweep, bands):
    cwd = tmp_path_factory.mktemp("dashboard")
    (cwd / "mine/sweeps").mkdir(parents=True)
    (cwd / "mine/sweeps/rates.yaml").write_text(PRESET)
    arguments = "sweep=rates", "--config-dir=mine", ONE_WORKER
    done = warpsweep("train", *bands, *arguments, f"hydra.sweep.dir={SWEEP}", cwd=cwd)
    return cwd / SWEEP, done.stdout


def wandb_json(*arguments):
    return json.loads(subprocess.check_output([sys.executable, "-m", "wandb", "leet", *arguments]))


def summary_folder(root):
    run_id = json.loads((root / ".dashboard.json").read_text())["run_id"]
    (folder,) = root.glob(f"wandb/offline-run-*-{run_id}")
    return folder


def test_offline_it_keeps_one_summary_run_and_your_images_out(sweep, warpsweep):
    root, _ = sweep
    warpsweep("dashboard", SWEEP, "--images", "--checkpoint", cwd=root.parent)
    folder = summary_folder(root)
    samples = list(folder.glob("files/media/images/distorted_samples*"))
    assert {Image.open(path).size for path in samples} == {(32, 16)}
    assert list(folder.glob("files/media/images/mistakes*"))
    (log,) = folder.glob("*.wandb")
    assert b"checkpoint/preprocess.npz" in log.read_bytes()
    assert b"evaluation.npz" not in log.read_bytes()

    done = warpsweep("dashboard", SWEEP, cwd=root.parent)
    assert all(f"wandb {verb}" in done.stdout for verb in ("login", "sync", "leet"))
    assert "--images" in done.stderr
    assert len(list(root.glob("wandb/offline-run-*"))) == 5
    folder = summary_folder(root)
    assert not list(root.glob("wandb/**/*.png"))
    assert b"checkpoint" not in next(folder.glob("*.wandb")).read_bytes().replace(bytes(root), b"")
    ranking, matrix = (
        json.loads(next(folder.glob(f"files/media/table/{name}*")).read_text())
        for name in ("ranking", "confusion_matrix")
    )
    logged = wandb_json("summary", next(folder.glob("*.wandb")))["summary"]
    winner = json.loads(warpsweep("report", root, "--json", cwd=root).stdout)["configs"][0]
    assert logged["winner_test_accuracy"] == winner["test_accuracy"]
    assert sorted(row[1] for row in ranking["data"]) == [1e-4, 2e-4]
    assert sum(count for _, _, count in matrix["data"]) == 24


def test_it_points_to_the_runs_wherever_it_is_aimed(sweep, warpsweep, tmp_path):
    shutil.copytree(sweep[0], tmp_path / "all/part1", symlinks=True)
    assert (
        "one trial of a sweep"
        in warpsweep("dashboard", "all/part1/0", cwd=tmp_path, status=2).stderr
    )
    printed = warpsweep("dashboard", "all", cwd=tmp_path).stdout
    assert "wandb sync all/wandb/offline-run-* all/part1/wandb/offline-run-*\n" in printed


class Wandb(BaseHTTPRequestHandler):
    """Enough of the server to start a run and to keep views."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body)
        query, variables = request.get("query", ""), request.get("variables")
        views, data = self.server.views, {}
        if "upsertView" in query:
            view = variables | {"id": variables.get("id") or f"view{len(views)}"}
            views[view["id"]] = view
            data["upsertView"] = {"view": view}
        elif "allViews" in query:
            data["project"] = {"allViews": {"edges": [{"node": v} for v in views.values()]}}
        elif "upsertBucket" in query:
            project = {"name": "warpsweep", "entity": {"name": "team"}}
            data["upsertBucket"] = {"bucket": {"id": "id", "project": project}}
        elif "createRunFiles" in query:
            data["createRunFiles"] = {"runID": "id", "files": []}
        elif "query ArtifactType" in query:
            data["project"] = None
        elif "createArtifact" in query:  # As if it held this content already.
            artifact = {"id": "id", "state": "COMMITTED", "artifactSequence": {}}
            data["createArtifact"] = {"artifact": artifact}
        elif "viewer" in query:
            data["viewer"] = {"id": "id", "entity": "team", "username": "user"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


def test_the_saved_workspace_uses_only_keys_that_the_runs_have(sweep, warpsweep):
    root, _ = sweep
    with ThreadingHTTPServer(("127.0.0.1", 0), Wandb) as server:
        server.views = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}", "WANDB_API_KEY": KEY}
        try:
            printed = [warpsweep("dashboard", root, cwd=root, env=env).stdout for _ in range(2)]
        finally:
            server.shutdown()
    (view,) = server.views.values()
    assert printed[0] == printed[1]
    assert f"/team/warpsweep?nw={view['name'][3:-2]}" in printed[0]
    assert "wandb sync" in printed[0]
    assert not any(KEY.encode() in f.read_bytes() for f in root.rglob("*") if f.is_file())
    assert view["spec"].count("test_accuracy") == 1

    spec = json.loads(view["spec"])["section"]
    (run_set,) = spec["runSets"]
    assert run_set["runFeed"]["columnVisible"] == {"summary:test_accuracy": False}
    sections = spec["panelBankConfig"]["sections"]
    configs = [panel["config"] for section in sections for panel in section["panels"]]
    in_history = {key for c in configs for key in [*c.get("metrics", []), c.get("xAxis")] if key}
    columns = [column["accessor"] for c in configs for column in c.get("columns", [])]
    columns += [f"summary:{c['targetKey']}" for c in configs if "targetKey" in c]
    keys = [*run_set["grouping"], *(order["key"] for order in run_set["sort"]["keys"])]
    columns += [f"{key['section']}:{key['name']}" for key in keys]
    assert in_history == {"epoch", "val_accuracy", "val_loss"}
    assert columns.count("config:optimizer.value.lr") == 2

    identity = json.loads((root / "0/wandb.json").read_text())
    assert identity["group"] in json.dumps(run_set["filters"])
    (log,) = root.glob(f"wandb/offline-run-*-{identity['id']}/*.wandb")
    run = wandb_json("summary", log)
    assert b"test_accuracy" not in log.read_bytes()
    # The server keeps each top-level config entry under `value`.
    stored = flatten({name: {"value": value} for name, value in run["config"].items()}, "config:")
    assert set(columns) <= {*stored, *(f"summary:{key}" for key in run["summary"])}
    (row,) = wandb_json("history", log, "--keys", ",".join(in_history))["rows"]
    assert in_history <= row.keys()


def test_the_reports_commands_add_seeds_to_the_same_configs(sweep):
    root, printed = sweep
    (root.parent / "mine/sweeps/rates.yaml").unlink()
    train, report = printed.splitlines()[-2:]
    script = 'warpsweep() { "$PYTHON" -m warpsweep "$@"; }\n'
    script += f"{train} {ONE_WORKER} >&2 && {report} --json"
    env = os.environ | {"PYTHON": sys.executable, "WANDB_MODE": "disabled"}
    output = subprocess.check_output(["bash", "-c", script], cwd=root.parent, env=env)
    assert [config["seeds"] for config in json.loads(output)["configs"]] == [[0, 1, 2, 3, 4]] * 2
    added = root.with_name(f"{SWEEP}-seeds") / "0/config.yaml"
    assert yaml.safe_load(added.read_text())["model"]["hidden"] == 8


def test_only_data_known_to_be_a_named_set_is_public():
    assert is_public(DataConfig(source="mnist", path="checked"))
    assert is_public(DataConfig(source="cifar10"))
    assert not is_public(DataConfig(source="cifar10", path="unchecked"))
    assert not is_public(DataConfig(source="folder", path="mine"))
    assert not is_public(DataConfig(source="mnist", _target_="mine.load"))


@pytest.mark.parametrize("own_data", [False, True])
def test_saved_code_is_never_run_and_is_uploaded_only_with_the_checkpoint(
    sweep, warpsweep, configure, bands, tmp_path, monkeypatch, own_data
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    data = ["data=custom", "data._target_=mine.load"] if own_data else bands
    trial = shutil.copytree(sweep[0] / "0", tmp_path / "trial")
    TrialFolder(trial).create(configure(*data, "++augment.image._target_=mine.f"), [], {})
    (saved,) = (path.relative_to(trial).as_posix() for path in trial.glob("code/*/mine.py"))

    flags = ["--checkpoint"] * own_data
    done = warpsweep("dashboard", "trial", "--images", "--objective=loss", *flags, cwd=tmp_path)
    folder = summary_folder(trial)
    (log,) = folder.glob("*.wandb")
    assert (saved in done.stdout) == (saved.encode() in log.read_bytes()) == own_data
    assert bool(list(folder.glob("files/media/images/distorted_samples*"))) != own_data
    assert not (tmp_path / "imported").exists()
    scores = json.loads((trial / "result.json").read_text())
    assert wandb_json("summary", log)["summary"]["winner_test_loss"] == scores["test_loss"]
