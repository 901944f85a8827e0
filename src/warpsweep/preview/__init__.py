"""What a config's distortions do to images, as arrays and as a figure."""

from warpsweep.preview.samples import distorted_samples

__all__ = ["distorted_samples"]
