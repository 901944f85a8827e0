"""Scaling, contrast normalisation, standardisation and ZCA, fitted on the training split."""

import logging
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpsweep.config import PreprocessConfig
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

MAX_ZCA_DIMENSION = 64 * 64 * 3
# Keeps a nearly blank image from being stretched into noise: 10 grey levels squared.
_CONTRAST_FLOOR = 10 / 255**2
_VALUES_A_CHUNK = 2**23

Floats = NDArray[np.float32]


class Preprocessor(NamedTuple):
    """Fitted steps, in the order that they apply; None for those that are off."""

    background: Floats  # What distortions find outside an image, in grey levels a channel.
    contrast_floor: Floats | None = None
    channel_mean: Floats | None = None
    channel_std: Floats | None = None
    pixel_mean: Floats | None = None
    whitening: Floats | None = None

    def apply(self, images: Any) -> Any:
        """Map NumPy or JAX images (..., H, W, C), valued 0 to 255, to a network's input."""
        x = images.astype(np.float32) / 255
        if self.contrast_floor is not None:
            x = x - x.mean((-3, -2, -1), keepdims=True)
            x = x / ((x * x).mean((-3, -2, -1), keepdims=True) + self.contrast_floor) ** 0.5
        if self.channel_mean is not None:
            x = (x - self.channel_mean) / self.channel_std
        if self.whitening is not None:
            flat = x.reshape(-1, len(self.whitening))
            x = ((flat - self.pixel_mean) @ self.whitening).reshape(x.shape)
        return x


def check_preprocess(config: PreprocessConfig, image_shape: tuple[int, ...]) -> None:
    if config.zca_epsilon is not None and math.prod(image_shape) > MAX_ZCA_DIMENSION:
        raise InputError(
            f"preprocess={config.name} whitens at most {MAX_ZCA_DIMENSION:,} values an image, and "
            f"these have {math.prod(image_shape):,}. Use preprocess=standardize, or data.size"
        )


def fit_preprocessor(config: PreprocessConfig, images: NDArray[np.uint8]) -> Preprocessor:
    """Fit each step on the output of those before it."""
    fitted = Preprocessor(border_colour(images))
    if config.contrast:
        fitted = fitted._replace(contrast_floor=np.array(_CONTRAST_FLOOR, np.float32))
    if config.standardize:
        pixels = images.size // images.shape[-1]
        axes = (0, 1, 2)
        mean = sum(x.sum(axes, np.float64) for x in _chunks(fitted, images)) / pixels
        variance = sum(np.square(x - mean).sum(axes) for x in _chunks(fitted, images)) / pixels
        std = np.where(variance > 1e-12, np.sqrt(variance), 1)
        fitted = fitted._replace(channel_mean=_floats(mean), channel_std=_floats(std))
    if config.zca_epsilon is not None:
        log.info("Fitting ZCA")
        if len(images) < images[0].size:
            log.warning(
                f"ZCA is fitted to {images[0].size:,} values from only {len(images):,} images, so "
                "it will amplify noise in new ones. Compare with preprocess=standardize"
            )
        mean = sum(x.sum(0, np.float64) for x in _chunks(fitted, images)) / len(images)
        pixel_mean = _floats(mean).ravel()
        covariance = np.zeros((len(pixel_mean),) * 2)
        for x in _chunks(fitted, images):
            centred = x.reshape(len(x), -1) - pixel_mean
            covariance += centred.T @ centred
        variances, directions = np.linalg.eigh(covariance / len(images))
        gains = 1 / np.sqrt(np.maximum(variances, 0) + config.zca_epsilon)
        whitening = _floats(directions * gains) @ _floats(directions).T
        fitted = fitted._replace(pixel_mean=pixel_mean, whitening=whitening)
    return fitted


def border_colour(images: NDArray[np.uint8]) -> Floats:
    """The median border pixel: black for MNIST, as in the paper, and white for ink on paper."""
    sample = images[:: math.ceil(len(images) / 2000)]
    edges = [sample[:, 0], sample[:, -1], sample[:, :, 0], sample[:, :, -1]]
    return _floats(np.median(np.concatenate(edges, axis=1), axis=(0, 1)))


def _chunks(fitted: Preprocessor, images: NDArray[np.uint8]) -> Iterator[Floats]:
    count = math.ceil(_VALUES_A_CHUNK / images[0].size)
    for start in range(0, len(images), count):
        yield fitted.apply(images[start : start + count])


def _floats(values: Any) -> Floats:
    return np.asarray(values, np.float32)
