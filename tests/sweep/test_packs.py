from collections import Counter
from itertools import product

import pytest

from warpsweep.config import Resources
from warpsweep.errors import InputError
from warpsweep.execute.packs import Capacity, Machine, plan_capacity, plan_packs
from warpsweep.processes import worker_environment
from warpsweep.store import Trial
from warpsweep.training.program import Program
from warpsweep.training.tracing import trace_program


@pytest.fixture(scope="module")
def trials(configure):
    """Two programs, of three streams, of four trials."""
    bases = configure("model.activation=tanh"), configure("model.activation=relu")
    configs = [
        base.with_values({"seed": seed, "optimizer": base.optimizer.with_values({"lr": lr})})
        for lr, base, seed in product([1.0, 2.0, 3.0, 4.0], bases, range(3))
    ]
    return [Trial(number, config) for number, config in enumerate(configs)]


def program_of(config):
    return trace_program(config, (100, 12, 12, 1), 2)


def plan(trials, workers, most, vectorize):
    programs = {trial.key_without_seed: program_of(trial.config) for trial in trials}
    sizes = {program.key: most for program in programs.values()}
    return plan_packs(trials, Capacity(workers, vectorize, sizes, programs))


@pytest.mark.parametrize(
    ("workers", "most", "vectorize"), list(product([1, 2, 5, 40], [1, 3, 64], [False, True]))
)
def test_packs_hold_each_trial_once_and_occupy_every_worker(trials, workers, most, vectorize):
    packs = plan(trials, workers, most, vectorize)
    assert Counter(trial for pack in packs for trial in pack) == Counter(trials)
    assert len(packs) >= min(workers, len(trials))
    for pack in packs:
        assert len(pack) <= most
        shared = {t.config.model.activation if vectorize else t.config.seed for t in pack}
        assert len(shared) == 1


def test_packs_are_no_smaller_than_they_need_be(trials):
    assert [len(pack) for pack in plan(trials, 2, 64, vectorize=False)] == [8, 8, 4, 4]
    assert [len(pack) for pack in plan(trials, 2, 64, vectorize=True)] == [12, 12]


@pytest.mark.parametrize(
    "change",
    [
        "train.epochs=2",
        "train.batch_size=2",
        "augment=affine",
        "preprocess=zca",
        "data.split_seed=1",
    ],
)
def test_what_a_pack_takes_from_its_first_trial_is_in_both_keys(configure, change):
    base, changed = configure(), configure(change)
    assert changed.stream_key() != base.stream_key()
    assert program_of(changed).key != program_of(base).key


def capacity(platform, gpus, memory):
    machine = Machine(platform, platform, gpus, memory, versions={})
    workers, vectorize, sizes, _ = plan_capacity(
        {"": Program("key", (), False, 10, 90)}, machine, 8, Resources()
    )
    return workers, vectorize, sizes["key"]


def test_capacity_follows_the_devices_and_their_memory():
    assert capacity("cpu", 0, 10**9) == (8, False, 16)
    assert capacity("cpu", 0, 350) == (2, False, 3)
    assert capacity("gpu", 4, 10**9) == (4, True, 64)
    assert capacity("gpu", 2, 1100) == (2, True, 7)
    with pytest.raises(InputError, match=r"train\.batch_size"):
        capacity("gpu", 2, 100)


def test_a_gpu_worker_stays_within_the_visible_devices(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    assert worker_environment(threads=1, gpu=1)["CUDA_VISIBLE_DEVICES"] == "6"


def test_the_users_xla_flags_come_after_ours(monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_ftz=false")
    ours, theirs = worker_environment(threads=1)["XLA_FLAGS"].split()
    assert (ours.endswith("unrolling"), theirs) == (True, "--xla_cpu_ftz=false")


def test_the_users_glibc_tunables_join_ours_and_win(monkeypatch):
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.mxfast=64")
    tunables = worker_environment(threads=2)["GLIBC_TUNABLES"].split(":")
    assert "glibc.malloc.tcache_count=0" in tunables
    assert tunables[-1] == "glibc.malloc.mxfast=64"
