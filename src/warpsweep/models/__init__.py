"""The networks, as Linen modules: `module(images, train=...)` maps NHWC images to logits."""

from warpsweep.models.build import build_model
from warpsweep.models.cifar import CifarCNN
from warpsweep.models.modern import ModernCNN
from warpsweep.models.simard import SimardCNN, SimardMLP

__all__ = [
    "CifarCNN",
    "ModernCNN",
    "SimardCNN",
    "SimardMLP",
    "build_model",
]
