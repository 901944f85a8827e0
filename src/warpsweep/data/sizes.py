"""The one size that a data set's images are brought to, and the limits on it."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from numpy.typing import NDArray
from PIL import Image

from warpsweep.config import DataConfig
from warpsweep.data.fitting import Fit, common_ground
from warpsweep.data.pixels import Size
from warpsweep.errors import InputError

MAX_PIXELS = 256 * 256
MAX_IMAGES = 10_000_000
MAX_BYTES = 8 * 2**30
SIZES_SAMPLED, GROUNDS_SAMPLED = 500, 40
_MNIST_SIZE = 28, 28
_LARGEST_KEPT = 64 * 64
# The built-in nets and distortions are made for about this. At twice the side, the defaults
# misread twice as many digits.
_PIXELS_CHOSEN, _LEAST_SIDE_CHOSEN = 32 * 32, 28


Items = TypeVar("Items", list[Any], NDArray[Any])


def spaced(items: Items, most: int) -> Items:
    return items[:: len(items) // most + 1]


def settle_fit(
    config: DataConfig,
    count: int,
    sizes: Callable[[], Sequence[Size]],
    training: Iterable[Image.Image],
) -> Fit:
    size = settle_size(config, count, sizes)
    return Fit(size, config.fit, common_ground(training) if config.fit == "pad" else None)


def settle_size(config: DataConfig, count: int, sample: Callable[[], Sequence[Size]]) -> Size:
    """`data.size`, or else one chosen from a sample of the images' own sizes."""
    requested = (config.size, config.size) if isinstance(config.size, int) else config.size
    size = requested or (_MNIST_SIZE if config.fit == "ink" else _choose_size(sample()))
    _check_limits(count, size)
    return size


def _choose_size(sizes: Sequence[Size]) -> Size:
    """Keep a small size that most images share. Else take the median, shrunk for a small net."""
    ((usual, count),) = Counter(sizes).most_common(1)
    if 2 * count > len(sizes) and math.prod(usual) <= _LARGEST_KEPT:
        return usual
    height, width = map(statistics.median_high, zip(*sizes, strict=True))
    by_area = math.sqrt(_PIXELS_CHOSEN / (height * width))
    scale = min(1, max(by_area, _LEAST_SIDE_CHOSEN / min(height, width)))
    return round(height * scale), round(width * scale)


def _check_limits(count: int, size: Size) -> None:
    height, width = size
    if height * width > MAX_PIXELS:
        raise InputError(
            f"images of {height}x{width} exceed the limit of {MAX_PIXELS:,} pixels. "
            "Choose a smaller data.size"
        )
    if count > MAX_IMAGES:
        raise InputError(f"{count:,} images exceed the limit of {MAX_IMAGES:,}")
    if (needed := count * height * width * 3) > MAX_BYTES:
        raise InputError(
            f"{count:,} images of {height}x{width} take {needed / 2**30:.1f} GiB in colour, and "
            f"exceed the limit of {MAX_BYTES // 2**30} GiB. Choose a smaller data.size"
        )


def resizing_notices(config: DataConfig, resized: int, count: int, fit: Fit) -> list[str]:
    if config.size or not resized:
        return []
    return [
        f"resized {resized:,} of the {count:,} images to {fit.size[0]}x{fit.size[1]} with "
        f"data.fit={fit.how}. For another size, set data.size=SIDE or data.size=[HEIGHT,WIDTH]"
    ]
