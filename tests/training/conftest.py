import pytest

from warpsweep.training.batches import DataLoader
from warpsweep.training.step import Trainer
from warpsweep.training.tracing import trace_program


@pytest.fixture(scope="session")
def make_trainer():
    """The `Trainer` and `DataLoader` of a config, for training images of a shape."""

    def make(config, train_shape, classes=3):
        program = trace_program(config, train_shape, classes)
        loader = DataLoader.of(config, program.traced, train_shape, classes)
        return Trainer.of(config, program, loader), loader

    return make
