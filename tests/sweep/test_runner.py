"""The workers here are real, and train on the CPU."""

import os
from types import SimpleNamespace

import pytest

from warpsweep.compose.jobs import Job
from warpsweep.execute import tasks
from warpsweep.execute.on_local import LocalExecutor
from warpsweep.execute.packs import Machine
from warpsweep.store import Command, SweepFolder, Trial, TrialFolder
from warpsweep.sweep.folder import Contents
from warpsweep.sweep.loop import Sweep


def test_each_gpu_gets_one_worker_and_a_vmapped_pack(
    configure, bands, tmp_path, monkeypatch, caplog
):
    machine = Machine("gpu", "card", gpus=2, memory=2**32, versions={}, lacks_bfloat16=True)
    monkeypatch.setattr(tasks, "describe_machine", lambda: machine)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    submit, seen = LocalExecutor.submit, {"packs": []}

    def watched(executor, pack):
        def device():
            return os.environ["CUDA_VISIBLE_DEVICES"]

        seen["devices"] = [worker.submit(device).result() for worker in executor.workers]
        seen["packs"].append((len(pack.trials), pack.vectorize))
        return submit(executor, pack)

    monkeypatch.setattr(LocalExecutor, "submit", watched)
    quick = *bands, "model=simard_mlp", "augment=none", "train.epochs=2", "wandb.mode=disabled"
    quick += ("train.precision=bfloat16",)
    folders = [TrialFolder(tmp_path / str(seed)) for seed in range(4)]
    trials = [Trial(f, configure(*quick, f"seed={f.path.name}")) for f in folders]
    with Sweep(Contents(SweepFolder(tmp_path), Command(), [])) as sweep:
        sweep.run([list(map(Job, trials))])

    assert seen == {"devices": ["0", "1"], "packs": [(2, True), (2, True)]}
    assert "this card has no bfloat16 instructions" in caplog.text
    results = [folder.read_result() for folder in folders]
    assert all(result.val_accuracy > 0.9 for result in results)
    assert len({result.params_sha256 for result in results}) == 4


@pytest.mark.parametrize(
    ("platform", "evidence", "lacks"),
    [
        ("cpu", "flags : avx2 avx512f", True),
        ("cpu", "flags : avx2 avx512f avx512_bf16", False),
        ("cpu", None, False),
        ("gpu", "7.5", True),
        ("gpu", "10.0", False),
        ("gpu", "gfx90a", False),
    ],
)
def test_hardware_without_bfloat16_is_recognised(platform, evidence, lacks, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "_CPU_INFO", tmp_path / "cpuinfo")
    if evidence:
        (tmp_path / "cpuinfo").write_text(evidence)
    device = SimpleNamespace(platform=platform, compute_capability=evidence)
    assert tasks._lacks_bfloat16(device) == lacks
