"""Image distortions for any JAX training loop. `distort` takes a batch, and the rest one image."""

from warpsweep.augment.fields import elastic_field
from warpsweep.augment.mixing import cutout, mixup
from warpsweep.augment.pipeline import distort, elastic
from warpsweep.augment.sampling import warp

__all__ = ["cutout", "distort", "elastic", "elastic_field", "mixup", "warp"]
