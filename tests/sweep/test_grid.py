from pathlib import Path

import pytest
from hydra.types import RunMode
from omegaconf import OmegaConf

from warpsweep.compose.axes import Axes
from warpsweep.compose.composer import PRIMARY_CONFIG, open_hydra
from warpsweep.compose.invocation import Invocation
from warpsweep.compose.jobs import compose_grid
from warpsweep.errors import InputError
from warpsweep.sweep.grid import expand_grid

PRESETS = sorted(path.stem for path in (Path(__file__).parents[2] / "sweeps").glob("*.yaml"))


def configs(*overrides, config_dir=None):
    with open_hydra([config_dir] if config_dir else []) as hydra:
        invocation = Invocation.read(hydra, PRIMARY_CONFIG, overrides, multirun=True)
        invocation.command.settings()
        jobs = invocation.jobs(expand_grid(invocation.axes()), {})
    return [job.trial.config for job in jobs]


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text, encoding="utf-8")


@pytest.mark.parametrize("preset", [name for name in PRESETS if name != "search"])
def test_every_grid_preset_compares_configs_over_three_seeds(preset):
    trials = configs(f"sweep={preset}")
    assert len(trials) >= 6
    assert {config.seed for config in trials} == {0, 1, 2}


@pytest.mark.parametrize("preset", ["activation", "dropout", "full", "learning_rate", "quickstart"])
def test_a_general_preset_runs_on_any_experiment(preset):
    trials = configs(f"sweep={preset}", "experiment=cifar2015")
    assert len(trials) >= 12
    assert {config.model.name for config in trials} == {"cifar_cnn"}


def test_the_simard_table_has_the_papers_rows_and_the_plain_cnn():
    *trials, modern = configs("sweep=simard_table", "seed=0")
    assert (modern.model, modern.augment) == (trials[-1].model, trials[-1].augment)
    assert modern.optimizer.kind == "adamw"
    assert [(c.model.name[-3:], c.train.loss.target[:2], c.augment.name) for c in trials] == [
        ("mlp", "cr", "none"),
        ("mlp", "cr", "affine"),
        ("mlp", "sq", "elastic"),
        ("mlp", "cr", "elastic"),
        ("cnn", "cr", "none"),
        ("cnn", "cr", "affine"),
        ("cnn", "cr", "elastic"),
    ]
    assert {(config.data.source, config.optimizer.kind) for config in trials} == {("mnist", "sgd")}


def test_a_claim_runs_at_full_length_on_the_full_experiment():
    short, full = (
        configs("sweep=claim_dropout", *more)[0] for more in ([], ["experiment=cifar2015"])
    )
    assert (short.train.examples, full.train.examples, full.train.epochs) == (10_000, "all", 35)
    assert (short.model, short.optimizer) == (full.model, full.optimizer)


@pytest.mark.parametrize("prefix", ["", "++"])
def test_the_command_line_replaces_an_axis_of_a_preset(prefix):
    trials = configs("sweep=dropout", f"{prefix}seed=7", f"{prefix}model.dropout=0.3,0.4")
    assert [(config.seed, config.model.dropout) for config in trials] == [(7, 0.3), (7, 0.4)]


@pytest.mark.parametrize(
    "preset",
    [
        "defaults: [override /model: simard_mlp]\nhydra: {sweeper: {params: {seed: '0,1'}}}",
        "hydra: {sweeper: {params: {seed: '0,1', model: simard_mlp}}}",
    ],
)
def test_an_experiment_on_the_command_line_beats_a_presets_group(tmp_path, caplog, preset):
    write(tmp_path / "sweep" / "mine.yaml", preset)

    def models(*overrides):
        return [c.model.name for c in configs("sweep=mine", *overrides, config_dir=tmp_path)]

    assert models() == ["simard_mlp"] * 2
    assert models("experiment=cifar2015") == ["cifar_cnn"] * 2
    assert "model=cifar_cnn" in caplog.text
    assert models("experiment=cifar2015", "model=simard_cnn") == ["simard_cnn"] * 2


@pytest.mark.parametrize(
    "params",
    ["model.dropout: 0.1, 0.2", "model.dropout: [0.1, 0.2]", "model: {dropout: '0.1,0.2'}"],
)
def test_a_users_preset_beats_a_bundled_one_however_it_is_written(tmp_path, params):
    text = "\ufeff# @package _global_\r\ndefaults:\r\n  - override /experiment: simard2003\r\n"
    write(tmp_path / "sweeps" / "dropout.yaml", f"{text}hydra:\n sweeper:\n  params:\n   {params}")
    trials = configs("sweep=dropout", config_dir=tmp_path)
    assert [(c.model.dropout, c.data.source) for c in trials] == [(0.1, "mnist"), (0.2, "mnist")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hydra:\n\tsweeper: [", r"mine\.yaml is not valid"),
        ("", "sweep=mine sweeps nothing"),
        ("hydra: {sweeper: {param: {seed: 1}}}", r"hydra\.sweeper\.param is not a setting"),
    ],
)
def test_a_broken_file_is_named(tmp_path, text, message):
    write(tmp_path / "sweep" / "mine.yaml", text)
    with pytest.raises(InputError, match=message):
        configs("sweep=mine", config_dir=tmp_path)


def test_a_group_replaces_an_experiments_choice_whole():
    (config,) = configs("experiment=cifar2015", "optimizer=adamw", "data=mnist5k")
    assert config.optimizer == configs()[0].optimizer
    assert (config.preprocess.name, config.train.epochs) == ("zca", 35)


@pytest.mark.parametrize("recipe", ["experiment", "sweep"])
def test_a_recipes_values_do_not_switch_on_another_options_parts(tmp_path, caplog, recipe):
    write(tmp_path / recipe / "mild.yaml", "augment: {alpha: 20, sigma: 5, flip: true}")
    trials = configs(f"{recipe}=mild", "augment=none,elastic,affine_elastic", config_dir=tmp_path)
    parts = [(config.augment.alpha, config.augment.flip) for config in trials]
    assert parts == [(None, False), (20, True), (20, False)]
    assert "augment=none has no augment.alpha" in caplog.text


def test_a_preset_keeps_what_the_experiment_leaves_open_and_says_what_it_changes(tmp_path, caplog):
    write(tmp_path / "experiment" / "small.yaml", "defaults: [override /model: simard_mlp]")
    preset = "defaults: [override /augment: affine]\ntrain: {epochs: 3}"
    write(tmp_path / "sweep" / "mine.yaml", preset)
    config, _ = configs("sweep=mine", "experiment=small", "seed=0,1", config_dir=tmp_path)
    assert (config.model.name, config.augment.name) == ("simard_mlp", "affine")
    assert caplog.messages == ["sweep=mine sets train.epochs=3, on top of experiment=small"]


def test_a_key_is_swept_only_for_the_options_that_have_it():
    trials = configs("augment=none,elastic", "augment.alpha=17,34")
    assert [config.augment.alpha for config in trials] == [None, 17, 34]
    with pytest.raises(InputError, match=r"augment\.alhpa is not a setting"):
        configs("augment=none,elastic", "augment.alhpa=17")


def test_the_quick_composition_equals_hydras_own():
    overrides = ["sweep=dropout", "augment=none,affine", "+augment.flip=true", "seed=3"]
    overrides += ["model.dropout=0.1,0.2", "model.channels=[2,3]", "wandb.project=p${seed}"]
    with open_hydra() as hydra:
        loader = hydra.config_loader
        master = hydra.compose_config(PRIMARY_CONFIG, overrides, RunMode.MULTIRUN)
        grid = expand_grid(Axes(loader, master))
        quick = [OmegaConf.to_container(c) for c in compose_grid(loader, master, grid)]
        assert quick == [OmegaConf.to_container(loader.load_sweep_config(master, o)) for o in grid]
    assert len(quick) == 4


@pytest.mark.parametrize(
    ("recipe", "group", "options"),
    [
        ("experiment=simard2003_mlp", "optimizer", "adamw,sgd"),
        ("experiment=simard2003_adamw", "optimizer", "sgd_2003,muon"),
        ("experiment=mnist_best", "model", "simard_cnn,modern_small"),
        ("experiment=simard2003_mlp", "model", "cifar_cnn,modern_cnn"),
    ],
)
def test_another_optimizer_or_model_runs_at_its_own_values(configure, recipe, group, options):
    own = [getattr(configure(f"{group}={name}"), group) for name in options.split(",")]
    assert [getattr(config, group) for config in configs(recipe, f"{group}={options}")] == own
    assert getattr(configure(recipe, f"{group}={options.split(',')[0]}"), group) == own[0]


def test_a_recipes_own_option_and_the_command_line_keep_their_values(caplog):
    swept = "experiment=simard2003_mlp", "optimizer=sgd_2003,adamw,sgd"
    assert [c.optimizer.lr for c in configs(*swept)] == [1.0, 0.003, 0.03]
    assert "sets optimizer.lr for optimizer=sgd_2003" in caplog.text
    assert [c.optimizer.lr for c in configs(*swept, "optimizer.lr=0.5")] == [0.5] * 3
    (config,) = configs("experiment=mnist_best", "augment=affine")
    assert (config.augment.rotate, config.augment.alpha) == (13, None)


SGD, RATE = "defaults: [override /optimizer: sgd]\n", "optimizer: {lr: 0.7}\n"
ON_MLP = "defaults: [override /experiment: simard2003_mlp]\n"
AXIS = "hydra: {sweeper: {params: {optimizer.lr: '0.7,0.8'}}}"
CHOICE = "hydra: {sweeper: {params: {optimizer: sgd, optimizer.lr: 0.7}}}"


@pytest.mark.parametrize(
    ("kind", "text", "overrides", "rates"),
    [
        ("experiment", "defaults: [simard2003_mlp]", [], [1.0]),
        ("experiment", "defaults: [simard2003_mlp, override /optimizer: adamw]", [], [0.003]),
        ("experiment", "defaults: [shared, override /optimizer: sgd]", [], [0.7]),
        ("experiment", RATE, ["optimizer=adamw,sgd"], [0.7, 0.03]),
        ("sweep", RATE, ["optimizer=adamw,sgd"], [0.7, 0.7]),
        ("sweep", RATE, ["experiment=mnist_best", "seed=0,1"], [0.7, 0.7]),
        ("sweep", AXIS, ["optimizer=muon"], [0.7, 0.8]),
        ("sweep", SGD + RATE, ["optimizer=adamw,sgd"], [0.003, 0.7]),
        ("sweep", SGD + RATE, ["experiment=mnist_best", "seed=0,1"], [0.05, 0.05]),
        ("sweep", SGD + AXIS, ["optimizer=adamw,sgd"], [0.7, 0.003, 0.8]),
        ("sweep", SGD + AXIS, ["optimizer=adamw", "optimizer.lr=0.1,0.2"], [0.1, 0.2]),
        ("sweep", CHOICE, [], [0.7]),
        ("sweep", CHOICE, ["experiment=mnist_best"], [0.05]),
        ("sweep", ON_MLP + RATE, ["optimizer=adamw,sgd_2003"], [0.003, 0.7]),
        ("sweep", ON_MLP + AXIS, ["optimizer=adamw"], [0.7, 0.8]),
        ("sweep", RATE + "hydra: {sweeper: {params: {optimizer: 'sgd,muon'}}}", [], [0.7, 0.7]),
    ],
)
def test_a_files_rate_goes_to_the_optimizer_it_is_for(tmp_path, kind, text, overrides, rates):
    write(tmp_path / "experiment/shared.yaml", RATE)
    write(tmp_path / kind / "mine.yaml", text)
    trials = configs(f"{kind}=mine", *overrides, config_dir=tmp_path)
    assert sorted(config.optimizer.lr for config in trials) == sorted(rates)


def test_a_users_primary_config_keeps_its_rate_to_its_optimizer(tmp_path):
    write(tmp_path / "mine.yaml", "defaults: [train, _self_, override optimizer: sgd]\n" + RATE)
    with open_hydra([tmp_path]) as hydra:
        composed = [hydra.compose_config("mine", o, RunMode.RUN) for o in ([], ["optimizer=muon"])]
    assert [one.optimizer.lr for one in composed] == [0.7, 0.07]


def test_the_fields_of_a_users_module_stay_with_it(tmp_path, configure):
    text = "defaults: [override /model: custom]\nmodel: {_target_: a.B, depth: 3, dropout: 0.4}"
    write(tmp_path / "experiment/mine.yaml", text)
    own, other = configs("experiment=mine", "model=custom,simard_cnn", config_dir=tmp_path)
    assert own.model.arguments() == {"depth": 3, "dropout": 0.4}
    assert other.model == configure().model


@pytest.mark.parametrize("choice", ["", "defaults: [override /model: cifar_cnn]\n"])
@pytest.mark.parametrize(
    ("kind", "text", "typo"),
    [
        ("experiment", "model: {droput: 0.5}", "model.droput"),
        ("sweep", "model: {droput: 0.5}", "model.droput"),
        ("sweep", "hydra: {sweeper: {params: {model.droput: '0,0.5'}}}", "model.droput"),
        ("sweep", "augment: {alhpa: 3}", "augment.alhpa"),
        ("experiment", "optimizer: {rl: 3}", "optimizer.rl"),
    ],
)
def test_a_typo_in_a_file_is_refused_under_any_option(tmp_path, choice, kind, text, typo):
    write(tmp_path / kind / "mine.yaml", choice + text)
    others = "model=simard_mlp", "augment=none", "optimizer=sgd", "seed=0,1"
    with pytest.raises(InputError, match=f"{typo} is not a setting"):
        configs(f"{kind}=mine", *others, config_dir=tmp_path)


def test_a_range_gives_the_numbers_that_one_would_type():
    trials = configs("model.dropout=range(0.7,-0.05,-0.1)")
    assert [c.model.dropout for c in trials] == [0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0]
    with pytest.raises(InputError, match="one config twice"):
        configs("model=custom", "model._target_=a.B", "model.x=[0.3],[0.30000000000000004]")
    assert len(configs("data=mnist", "data.val_fraction=0.16666666666666666,0.1666666667")) == 2


def test_a_large_grid_says_what_it_is_doing_before_it_does_it(caplog):
    caplog.set_level("INFO", "warpsweep")
    with pytest.raises(InputError, match="seed"):
        configs("seed=range(-1,9999)")
    assert caplog.messages == ["Composing 10,000 trials"]


FOCAL = "train: {loss: {_target_: focal, gamma: 3}}\n"


@pytest.mark.parametrize(
    ("file", "overrides", "loss"),
    [
        ("", "train.loss=focal train.loss.gamma=2", {"_target_": "focal", "gamma": 2}),
        ("", "train.loss.gamma=2 train.loss=focal", {"_target_": "focal", "gamma": 2}),
        ("", "train.loss.a.b=1 train.loss._target_=no.f", {"_target_": "no.f", "a": {"b": 1}}),
        (FOCAL, "train.loss=focal", {"_target_": "focal", "gamma": 3}),
        (FOCAL, "train.loss=squared_error", "squared_error"),
        (FOCAL, "train.loss._target_=no.f train.loss.b=1", {"_target_": "no.f", "b": 1}),
        ("defaults: [focal]\ntrain: {loss: {_target_: no.f}}", "", {"_target_": "no.f"}),
        ("train: {loss: {k: 1}}", "", {"_target_": "cross_entropy", "k": 1}),
    ],
)
def test_a_slots_fields_go_with_their_target(tmp_path, file, overrides, loss):
    write(tmp_path / "experiment/focal.yaml", FOCAL)
    write(tmp_path / "experiment/mine.yaml", file)
    (config,) = configs("experiment=mine", *overrides.split(), config_dir=tmp_path)
    assert config.as_dict()["train"]["loss"] == loss


def test_the_keys_of_components_are_open_under_every_option(tmp_path):
    write(tmp_path / "experiment/mine.yaml", "augment: {mixup: 0.2, image: {_target_: no.f}}")
    given = "augment.cutout=4", "augment.image.p=1", "augment.batch._target_=no.g"
    given += "metrics.m._target_=no.m", "objective=m", "optimizer.schedule._target_=no.s"
    trials = configs("experiment=mine", "augment=none,elastic", *given, config_dir=tmp_path)
    assert len(trials) == 2
    for config in trials:
        augment = config.augment
        assert (augment.mixup, augment.cutout, augment.image.arguments()) == (0.2, 4, {"p": 1})
        targets = augment.batch, config.metrics["m"], config.optimizer.schedule
        assert [one.target for one in targets] == ["no.g", "no.m", "no.s"]


def test_only_an_option_with_a_users_target_takes_new_fields(tmp_path):
    write(tmp_path / "model/mine.yaml", "{name: mine, _target_: no.Net}")
    data = "data=custom", "data._target_=no.load", "data.rows=5"
    (config,) = configs("model=mine", "model.depth=2", *data, config_dir=tmp_path)
    assert (config.model.arguments(), config.data.arguments()) == ({"depth": 2}, {"rows": 5})
    with pytest.raises(InputError, match=r"optimizer\.b1 is not a setting"):
        configs("optimizer.b1=0.8")


def test_each_optimizer_and_loss_of_a_sweep_gets_what_is_meant_for_it():
    given = "optimizer._target_=no.f", "optimizer.b1=0.8", "optimizer.lr=0.5", "optimizer.b2=0.9"
    adamw, custom = (config.optimizer for config in configs("optimizer=adamw,custom", *given))
    assert (adamw.reference, adamw.lr, adamw.b2, adamw.model_extra) == ("adamw", 0.5, 0.9, {})
    assert (custom.reference, custom.lr) == ("no.f", 0.5)
    assert custom.arguments() == {"b1": 0.8, "b2": 0.9}
    trials = configs("train.loss=cross_entropy,focal", "train.loss.gamma=1,2")
    assert [c.train.loss.arguments() for c in trials] == [{}, {"gamma": 1}, {"gamma": 2}]
