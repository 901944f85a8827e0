"""The networks, as Linen modules: `module(images, train=...)` maps NHWC images to logits."""

from warpsweep.models.build import build_model, checked_logits
from warpsweep.models.cifar import CifarCNN
from warpsweep.models.importing import blaming_module
from warpsweep.models.modern import ModernCNN
from warpsweep.models.simard import SimardCNN, SimardMLP

__all__ = [
    "CifarCNN",
    "ModernCNN",
    "SimardCNN",
    "SimardMLP",
    "blaming_module",
    "build_model",
    "checked_logits",
]
