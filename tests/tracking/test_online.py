"""The real W&B client, with credentials, against a stand-in for its server on loopback."""

import gzip
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

API_KEY = "k" * 40
RUN = {"id": "id", "project": {"name": "warpsweep", "entity": {"name": "someone"}}}
ANSWERS = {"upsertBucket": {"bucket": RUN}, "createRunFiles": {"runID": "id", "files": []}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        zipped = self.headers["Content-Encoding"] == "gzip"
        request = json.loads(gzip.decompress(body) if zipped else body)
        self.server.received.append(request)
        query = request.get("query", "")
        answer = {"data": {name: value for name, value in ANSWERS.items() if name in query}}
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


@pytest.fixture
def train(warpsweep, bands, tmp_path):
    def run(status, key=API_KEY):
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            server.status, server.received = status, []
            threading.Thread(target=server.serve_forever, daemon=True).start()
            address = f"http://127.0.0.1:{server.server_port}"
            try:
                done = warpsweep(
                    *("train", *bands, "model=simard_mlp", "augment=none", "train.epochs=2"),
                    "hydra.run.dir=out",
                    cwd=tmp_path,
                    env={"WANDB_BASE_URL": address, "WANDB_API_KEY": key},
                )
            finally:
                server.shutdown()
        return done.stderr, server.received

    return run


def test_with_credentials_the_run_goes_to_the_server(train, read_json, tmp_path):
    notices, received = train(status=200)
    assert "someone/warpsweep" in notices
    files = [request.get("files") or {} for request in received]
    lines = [line for f in files for line in f.get("wandb-history.jsonl", {}).get("content", [])]
    metrics = read_json(tmp_path / "out/metrics.jsonl")
    assert [{key: json.loads(line)[key] for key in metrics[0]} for line in lines] == metrics
    assert [request["exitcode"] for request in received if request.get("complete")] == [0]
    for private in (sys.prefix, "__main__.py"):
        assert private not in json.dumps(received)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(API_KEY.encode() in path.read_bytes() for path in written)


@pytest.mark.parametrize("key", [API_KEY, "malformed"])
def test_a_refused_key_costs_neither_the_result_nor_the_run(train, read_json, tmp_path, key):
    notices, _ = train(status=401, key=key)
    assert "so it logs offline" in notices
    assert read_json(tmp_path / "out/result.json")["status"] == "finished"
    assert len(list(tmp_path.glob("out/wandb/offline-run-*"))) == 1
