"""Bad input gets one message that names it, and leaves nothing on disk."""

import pytest

from warpsweep.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, contained_main):
    """`main` in this process, which is much quicker."""
    monkeypatch.chdir(tmp_path)
    return lambda command: (main(command.split()), capsys.readouterr())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model.dropot=0.1", "model.dropot is not a setting of model=simard_cnn. Did you mean"),
        ("sed=1", "sed is not a setting. Did you mean seed?"),
        ("+train.epoch=1", "train.epoch is not a setting"),
        ("+model.dropot=0.1", "model.dropot would do nothing: warpsweep.models.SimardCNN has no"),
        ("model=simard", "model=simard does not exist"),
        ("model.activation=rellu", "model.activation should be 'tanh', 'relu'"),
        ("model.dropout=1", "model.dropout should be less than 1"),
        ("optimizer.lr=-0.1", "optimizer.lr should be greater than 0"),
        ("optimizer.lr=nan", "optimizer.lr should be a finite number"),
        ("augment.sigma=0", "augment.sigma should be greater than 0"),
        ("augment=none augment.alpha=3", "augment.alpha is not a setting of augment=none"),
        ("augment=none +augment.alpha=3", "augment.alpha and augment.sigma"),
        ("augment.name=none", "Choose with augment=none"),
        ("augment.flip=true", "add it as +augment.flip"),
        ("augment=null", "augment=null does not exist. Choose from: affine"),
        ("model.hidden=null", "model.hidden should be a valid integer, not null"),
        ("optimizer.step_epochs=2", "no effect without optimizer.schedule=step"),
        ("train.epochs=1000000 train.batch_size=1", "train.epochs=1000000 is past the limit"),
        ("-m seed=0,1 hydra.sweep.subdir=../x${seed}", "hydra.sweep.subdir"),
        ("train.examples=3001", "train.examples=3001 must be from 10, one a class, to the 3,000"),
        ("train.examples=9 train.batch_size=3", "train.examples=9 must be from 10"),
        ("train.batch_size=65 train.microbatch=1", "into 65 parts, past the limit of 64"),
        ("seed=1.5", "seed should be a valid integer"),
        ("seed=${nope}", "seed"),
        ("~train.epochs", "train.epochs needs a value"),
        ("train.epochs=true", "train.epochs should be a valid integer"),
        ("model.channels=[4]", "model.channels needs 2 widths"),
        ("model.hidden=10000000", "GiB"),
        ("model=modern_cnn model.channels=[]", "model.channels needs a width"),
        ("model=modern_cnn model.stride=5", "model.stride=5 would skip pixels"),
        ("model=modern_cnn model.patch=100", "patch should be less than or equal to 16"),
        ("model=modern_cnn model.whiten=maybe", "whiten should be a valid boolean"),
        ("augment=shift_flip augment.flip=false", "augment.test_flip=true would score"),
        ("+optimizer.adam_lr=0.1", "optimizer.adam_lr would do nothing: adamw has no such field"),
        ("train.label_smoothing=1", "train.label_smoothing should be less than 1"),
        ("train.loss=focl", "train.loss=focl does not exist. Did you mean focal?"),
        ("train.loss=focal train.loss.gamma=-1", "train.loss.gamma should be greater than"),
        ("optimizer=custom", "optimizer._target_ needs a value"),
        (
            "optimizer=custom optimizer._target_=optax.lion optimizer.b3=1",
            "optimizer.b3 would do nothing",
        ),
        ("objective=top2", "objective=top2 is not a metric"),
        ("metrics.loss._target_=a.b", "metrics.loss needs a name of its own"),
        ("data=folder", "data.path needs a value"),
        ("data=folder data.path=café(1)", "café(1) does not exist"),
        ("data.path=.", "add data=folder"),
        ("wandb.project=a/b", "wandb.project"),
        ("wandb.mode=online", "wandb login"),
        ("hydra.launcher.workers=0", "hydra.launcher.workers"),
        ("quickstart", "cannot read the override quickstart"),
        ("seed=0,1", "add -m"),
        ("hydra.sweep.dir=x", "hydra.run.dir"),
        ("-m hydra.run.dir=x", "hydra.sweep.dir"),
        ("-m model.dropout=0,0.5,1", "model.dropout should be less than 1"),
        ("-m hydra/launcher=basic model.dropout=0,1", "model.dropout should be less than 1"),
        ("-m train.examples=50,5000", "train.examples=5000"),
        ("-m sweep=dropout,activation", "sweep= takes one preset"),
        ("-m sweep=quikstart", "Did you mean quickstart?"),
        ("-m optimizer.lr=0.1,1e-1", "one config twice"),
        ("-m optimizer.lr=interval(0,1)", "continuous range"),
        ("-m seed=range(0)", "seed=range(0)"),
        ("-m seed=range(200) train.epochs=range(1,101)", "20,000 trials"),
        ("-m seed=0,1 hydra.sweep.subdir=same", "hydra.sweep.subdir"),
        ("-m seed=range(1000000000)", "1,000,000,000 trials"),
        ("hydra.sweeper.halving=true", "halving needs a sweep"),
        ("-m seed=0,1 hydra.sweeper.halving=true hydra/launcher=basic", "halving needs"),
        ("-m seed=0,1 hydra.sweeper.halving_factor=1", "hydra.sweeper.halving_factor"),
        ("hydra/sweeper=tpe seed=0,1", "needs a key to search"),
        ("hydra/sweeper=tpe model.dropout=tag(log,interval(0,0.5))", "cannot be searched"),
        ("hydra/sweeper=tpe model.dropout=interval(0,2)", "model.dropout should be less than 1"),
        ("hydra/sweeper=tpe train.examples=int(interval(10,5000))", "train.examples=5000"),
        ("hydra/sweeper=tpe data.val_fraction=interval(0.1,0.3)", "cannot vary data.val_fraction"),
        ("hydra/sweeper=random data.split_seed=0,1", "cannot vary data.split_seed"),
        ("sweep=search hydra.sweeper.n_trials=4000", "12,000 trials"),
        ("hydra/launcher=ray hydra.launcher.address=127.0.0.1:9", "Ray at 127.0.0.1:9"),
        ("hydra/launcher=slurm hydra.launcher.gpus=2", "hydra.launcher.gpus"),
        ("--config-dir nowhere", "--config-dir nowhere"),
    ],
)
def test_train_refuses(run, tmp_path, arguments, message):
    status, printed = run(f"train {arguments}")
    assert status == 2
    assert printed.err.count("warpsweep: error:") == 1
    assert message in printed.err
    assert not printed.out
    assert not list(tmp_path.iterdir())


def test_images_too_small_for_one_model_refuse_the_whole_sweep(run, tmp_path, bands):
    status, printed = run(f"train {' '.join(bands)} data.size=12 -m model=simard_cnn,cifar_cnn")
    assert status == 2
    assert "12x12 images are too small" in printed.err
    assert "data.size" in printed.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("flags", ["hydra.run.dir=used", "-m hydra.sweep.dir=used"])
def test_a_folder_in_use_is_left_as_it_is(run, tmp_path, flags):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "mine").touch()
    status, printed = run(f"train {flags}")
    assert (status, "is not empty" in printed.err) == (2, True)
    assert [path.name for path in (tmp_path / "used").iterdir()] == ["mine"]


def test_a_plain_value_in_place_of_a_section_is_named(run, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\naugment: elastic\n")
    status, output = run("train experiment=mine --config-dir .")
    assert status == 2
    assert "augment should be a section" in output.err
