"""How a user's module is found, given its fields, and refused."""

import itertools
import math
import sys
from textwrap import indent

import jax
import jax.numpy as jnp
import pytest

from warpsweep.config import parse_config as parse
from warpsweep.config.code import forget_code
from warpsweep.errors import InputError
from warpsweep.models import build
from warpsweep.training.tracing import trace_program

NUMBERS = itertools.count()
DENSE = "nn.Dense(self.num_classes)(x.reshape(len(x), -1))"


def parse_config(values):
    forget_code()
    return parse(values).with_current_code()


def build_model(config, num_classes):
    return build.build_model(config, num_classes, (16, 16, 1)).module


def source(fields="num_classes: int", returns=DENSE, signature="x, *, train"):
    return (
        "from flax import linen as nn\n"
        f"class Net(nn.Module):\n{indent(fields, '    ')}\n"
        f"    @nn.compact\n    def __call__(self, {signature}):\n        return {returns}\n"
    )


@pytest.fixture(scope="module")
def defaults(configure):
    return configure().as_dict()


@pytest.fixture
def custom(defaults, tmp_path, monkeypatch):
    """Writes a module into the working directory, and gives a config that names it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    def write(text, **fields):
        name = f"net{next(NUMBERS)}"
        (tmp_path / f"{name}.py").write_text(text)
        return parse_config(defaults | {"model": {"_target_": f"{name}.Net", **fields}})

    return write


def test_fields_are_set_with_or_without_a_plus_and_mean_what_the_module_likes(custom, configure):
    fields = "num_classes: int\nchannels: int\nhidden: tuple\nhead: dict\ndropout: float = 0.3"
    target = custom(source(fields)).model.target
    given = "model.channels=4", "+model.hidden=[8,2]", "model.head={bias:false}"
    config = configure("model=custom", f"model._target_={target}", *given)
    net = build_model(parse_config(config.as_dict()).model, 3)
    assert (net.channels, net.hidden, net.head, net.dropout) == (4, [8, 2], {"bias": False}, 0.3)


def test_an_activation_can_be_called_or_looked_up(custom):
    net = build_model(
        custom(source("num_classes: int\nactivation: str"), activation="tanh").model, 3
    )
    assert {"tanh": 1}[net.activation] == 1
    assert net.activation(jnp.float32(-1)) == pytest.approx(math.tanh(-1))


def test_activation_and_dropout_need_no_default(custom):
    net = build_model(custom(source("num_classes: int\nactivation: str\ndropout: float")).model, 3)
    assert (net.activation, net.dropout) == ("relu", 0)


def test_a_float_is_traced_unless_the_module_branches_on_it(custom):
    dropped = f"nn.Dropout(self.dropout, deterministic=not train)({DENSE}) * max(self.gain, 1)"
    fields = "num_classes: int\ndropout: float\ngain: float"
    config = custom(source(fields, dropped), dropout=0.1, gain=2)
    first, other_rate, other_gain = (
        trace_program(config.with_values(change), (72, 16, 16, 1), 3).key
        for change in ({}, {"model.dropout": 0.2}, {"model.gain": 0.5})
    )
    assert first == other_rate != other_gain


def test_parameters_may_be_boxed_with_their_axes_names(custom):
    init = "kernel_init=nn.with_partitioning(nn.initializers.ones, ('pixels', None))"
    config = custom(source(returns=DENSE.replace("classes", f"classes, {init}")))
    network, images = build.build_model(config.model, 3, (2, 2, 1)), jnp.ones((1, 2, 2, 1))
    variables = network.init(jax.random.key(0), images)
    assert variables["params"]["Dense_0"]["kernel"].shape == (4, 3)
    assert network.apply(variables, images, None)[0].tolist() == [[4, 4, 4]]


def test_modules_of_one_name_in_two_folders_stay_apart(custom, defaults, tmp_path, monkeypatch):
    models = []
    for width in (1, 2):
        (folder := tmp_path / str(width)).mkdir()
        (folder / "twin.py").write_text(source(f"num_classes: int\nwidth: int = {width}"))
        monkeypatch.chdir(folder)
        models.append(parse_config(defaults | {"model": {"_target_": "twin.Net"}}).model)
    assert [build_model(model, 3).width for model in models * 2] == [1, 2, 1, 2]


def test_a_module_that_has_moved_is_found_in_the_working_directory(custom, tmp_path):
    assert custom(source(), _folder_="/elsewhere").model.code_folder == tmp_path


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (source(), {"dropout": 0.1}, r"model.dropout would do nothing"),
        (source(), {"activation": "tanh"}, r"model.activation would do nothing"),
        (source(), {"name": "simard_cnn", "hidden": 9}, r"model.hidden would do nothing"),
        (source(), {"num_classes": 3}, r"comes from the data"),
        (source("num_classes: int\nwidth: int = 1"), {"widht": 2}, r"Did you mean width"),
        (source("num_classes: int\nwidth: int"), {}, r"model.width needs a value"),
        (source("classes: int"), {}, r"needs a field `num_classes"),
        (source(returns=f"nn.softmax({DENSE})"), {}, r"ends in a softmax"),
        (source(signature="x"), {}, r"needs the method __call__\(self, x, \*, train\)"),
        (source(signature="x, training=False"), {}, r"needs the method"),
        (source(returns="nn.Dense(self.num_classes)(x)"), {}, r"not shape \(\d+, 16, 16, 3\)"),
        (source(returns=f"{DENSE}[:, :1]"), {}, r"must return logits"),
        (source(returns=f"{DENSE}, x"), {}, r"not tuple"),
        (source(returns=f"{DENSE} if train else {DENSE}.T"), {}, r"must return logits"),
        (source(returns=f"x if train and len(x) == 50 else {DENSE}"), {}, r"must return logits"),
        (source(returns="x[:, 0, :3, 0]"), {}, r"no parameters"),
        (source(returns="x.reshape(-1, 784)"), {}, r"fails on images of 16x16x1: .*\.py, line 6"),
        ("import absent_library", {}, r"No module named 'absent_library' .*\.py, line 1"),
        ("class Net(", {}, r"cannot be imported: SyntaxError"),
        ("raise SystemExit(2)", {}, r"cannot be imported: SystemExit"),
        ("class Other: ...", {}, r"has no attribute 'Net'"),
        ("class Net: ...", {}, r"not a subclass of flax.linen.Module"),
        ("", {"_target_": "nowhere.Net"}, r"there is no nowhere.py in .* PYTHONPATH"),
        ("", {"_target_": "__main__.Net"}, r"%%writefile"),
        ("", {"_target_": "Net"}, r"must name a module and a class"),
        ("", {"_target_": "nets/small.py:Net"}, r"must name a module and a class"),
    ],
)
def test_a_fault_in_a_module_gets_one_line(custom, text, fields, message):
    with pytest.raises(InputError, match=message) as refusal:
        trace_program(custom(text, **fields), (72, 16, 16, 1), 3)
    assert "\n" not in str(refusal.value)
