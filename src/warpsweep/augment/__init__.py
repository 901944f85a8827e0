"""Image distortions as displacement fields. Each function takes one image; map them with `vmap`."""

from warpsweep.augment.fields import elastic_field
from warpsweep.augment.pipeline import distort, elastic
from warpsweep.augment.sampling import warp

__all__ = ["distort", "elastic", "elastic_field", "warp"]
