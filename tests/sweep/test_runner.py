import os

from warpsweep.config import Resources
from warpsweep.store import TrialFolder
from warpsweep.sweep import runner, tasks
from warpsweep.sweep.trial import Trial


def test_each_gpu_gets_one_worker_and_a_vmapped_pack(configure, bands, tmp_path, monkeypatch):
    """The workers are real and train on the CPU; only the description of the machine is made up."""
    machine = tasks.Machine("gpu", "a card", gpus=2, memory=2**32, versions={})
    monkeypatch.setattr(tasks, "describe_machine", lambda: machine)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    dispatch, seen = runner.dispatch, {}

    def watched(packs, workers, root):
        def device():
            return os.environ["CUDA_VISIBLE_DEVICES"]

        seen["devices"] = [worker.submit(device).result() for worker in workers]
        seen["packs"] = [(len(pack.trials), pack.vectorize) for pack in packs]
        dispatch(packs, workers, root)

    monkeypatch.setattr(runner, "dispatch", watched)
    quick = *bands, "model=simard_mlp", "augment=none", "train.epochs=2", "wandb.mode=disabled"
    folders = [TrialFolder(tmp_path / str(seed)) for seed in range(4)]
    trials = [Trial(configure(*quick, f"seed={f.path.name}"), f, ()) for f in folders]
    runner.run_trials(trials, tmp_path, Resources(), begin=lambda: None)

    assert seen == {"devices": ["0", "1"], "packs": [(2, True), (2, True)]}
    results = [folder.read_result() for folder in folders]
    assert all(result.val_accuracy > 0.9 for result in results)
    assert len({result.params_sha256 for result in results}) == 4
