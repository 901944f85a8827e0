"""Images and labels in the array layouts, types and ranges that people use."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from warpsweep.data.dataset import Chunk
from warpsweep.data.fitting import Fit
from warpsweep.data.labels import class_name
from warpsweep.data.pixels import Size, digest_of, digest_of_image, flatten, stack
from warpsweep.errors import InputError

_CHANNELS = (1, 3, 4)
_VALUES_A_CHUNK = 2**22
# How far past its range resampling may have pushed a value, as a share of the range.
_OVERSHOOT = 0.02
# Below this, rounding to whole levels would lose most of the picture.
_LEAST_8_BIT_PEAK = 32
# Splits on one scale each cover at least this share of their common range.
_LEAST_SHARE = 0.6

Range = tuple[float, float]  # The values that become 0 and 255.


class Axes(NamedTuple):
    size: Size
    channels_first: bool = False

    def arrange(self, images: NDArray[Any]) -> NDArray[Any]:
        """(N, H, W, C)"""
        if self.channels_first:
            return images.transpose(0, 2, 3, 1)
        return images.reshape(len(images), *self.size, -1)


def image_axes(shape: tuple[int, ...], name: str, notices: list[str]) -> Axes:
    match shape:
        case _, height, width:
            return Axes((height, width))
        case _, height, width, channels if channels in _CHANNELS:
            axes = Axes((height, width))
        case _, channels, height, width if channels in _CHANNELS:
            notices.append(f"read {name} as (count, channels, height, width)")
            axes = Axes((height, width), channels_first=True)
        case _, values if (side := math.isqrt(values)) > 1 and side * side == values:
            notices.append(f"read each row of {name} as a grey image of {side}x{side}")
            return Axes((side, side))
        case _:
            raise InputError(
                f"{name} has the shape {shape}, but images are (count, height, width), with or "
                "without an axis of 1, 3 or 4 channels"
            )
    if channels == 4:
        notices.append(f"read the fourth channel of {name} as transparency")
    return axes


def value_ranges(
    images: Mapping[str, NDArray[Any]], origin: object, notices: list[str]
) -> dict[str, Range]:
    """Each array's customary range or, if one has none, a single range for them all."""
    found = {key: _extremes(array, f"{key} in {origin}") for key, array in images.items()}
    ranges = {key: _customary_range(images[key].dtype, *found[key]) for key in images}
    if None not in ranges.values():
        return {key: each for key, each in ranges.items() if each}
    low, high = min(low for low, _ in found.values()), max(high for _, high in found.values())
    if low == high:
        raise InputError(f"every pixel in {origin} is {low:g}")
    if any(top - bottom < _LEAST_SHARE * (high - low) for bottom, top in found.values()):
        spans = ", ".join(f"{key} from {a:g} to {b:g}" for key, (a, b) in found.items())
        notices.append(f"the splits' pixels seem to be on different scales: {spans}")
    if -1 <= low < -0.5 and 0.5 < high <= 1:
        low, high = -1, 1
    notices.append(f"took {low:g} for black and {high:g} for white, and scaled to 256 levels")
    return dict.fromkeys(images, (low, high))


def _extremes(images: NDArray[Any], name: str) -> Range:
    if images.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {images.dtype} values, not pixels")
    low, high = float(images.min()), float(images.max())
    if not math.isfinite(high - low):
        first = next(place for place, image in enumerate(images) if not np.isfinite(image).all())
        raise InputError(f"image {first} of {name} holds NaN or infinity")
    return low, high


def _customary_range(dtype: np.dtype[Any], low: float, high: float) -> Range | None:
    for white, least_peak in ((1, 0), (255, 0 if dtype == np.uint8 else _LEAST_8_BIT_PEAK)):
        slack = _OVERSHOOT * white if dtype.kind == "f" else 0
        if -slack <= low and least_peak <= high <= white + slack:
            return 0, white
    return (0, 65535) if dtype.type is np.uint16 and high > 255 else None


def pictures(images: NDArray[Any], values: Range) -> Iterator[Image.Image]:
    """What image files with these pixels would decode to."""
    return map(_picture, _levels(images, values))


def pixel_chunks(images: NDArray[Any], values: Range, fit: Fit) -> Iterator[Chunk]:
    count = math.ceil(_VALUES_A_CHUNK / images[0].size)
    for start in range(0, len(images), count):
        chunk = _levels(images[start : start + count], values)
        was_resized = chunk.shape[1:3] != fit.size
        if not was_resized and chunk.shape[-1] != 4 and fit.how != "ink":
            digests = [digest_of(each.tobytes(), *each.shape[1:]) for each in chunk]
        else:
            originals = list(map(_picture, chunk))
            digests = [digest_of_image(each) for each in originals]
            chunk = stack(list(map(fit.apply, originals)))
        yield Chunk(chunk, np.array(digests, np.uint64), was_resized)


def _levels(images: NDArray[Any], values: Range) -> NDArray[np.uint8]:
    low, high = values
    if images.dtype.type is np.uint16 and values == (0, 65535):
        return np.asarray(images >> 8, np.uint8)
    if images.dtype == np.uint8 and values == (0, 255):
        return images
    levels = (images.astype(np.float64) - low) * (255 / (high - low))
    return np.asarray(levels.round().clip(0, 255), np.uint8)


def _picture(pixels: NDArray[np.uint8]) -> Image.Image:
    return flatten(Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels))


def label_values(labels: NDArray[Any], name: str) -> NDArray[Any]:
    """One integer or string an image, from a vector, a column or one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "biuf":
        is_one_hot = ((labels == 1).sum(1) == 1) & ((labels != 0).sum(1) == 1)
        if not is_one_hot.all():
            raise InputError(
                f"row {is_one_hot.argmin()} of {name} is not one-hot. Each image needs one class"
            )
        return np.asarray(labels.argmax(1))
    if labels.shape[1:] not in ((), (1,)) or labels.dtype.kind not in "biufSU":
        raise InputError(f"{name} is {labels.dtype} of shape {labels.shape}, not a list of labels")
    labels = labels.ravel()
    if labels.dtype.kind in "SU":
        is_bytes = labels.dtype.kind == "S"
        texts = np.char.decode(labels, "utf-8", "surrogateescape") if is_bytes else labels
        return np.array([class_name(text) for text in texts.tolist()])
    if not (is_whole := np.isfinite(labels) & (labels == np.trunc(labels * 1.0))).all():
        first = is_whole.argmin()
        raise InputError(f"label {first} of {name} is {labels[first]}, which is not a class")
    return labels.astype(np.int64)
