"""Decode image files into one uint8 array, and cache it."""

import hashlib
import logging
import os
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from warpsweep.cache import cache_folder
from warpsweep.errors import InputError

log = logging.getLogger(__name__)

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm")
MAX_PIXELS = 256 * 256
MAX_BYTES = 8 * 2**30
# Part of the cache's key: raise it whenever a file would decode to other values.
_DECODER_VERSION = 1


def load_images(files: list[str], size: tuple[int, int] | None, root: Path) -> NDArray[np.uint8]:
    """(count, height, width, channels), with one channel if every image is grey and else three."""
    stamps = [
        (file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for file, stat in zip(files, map(os.stat, files), strict=True)
    ]
    cache = cache_folder("decoded", _digest((str(root), size)))
    cached = cache / f"{_digest((_DECODER_VERSION, stamps))}.npy"
    if not cached.exists():
        log.info(f"Decoding {len(files):,} images")
        images = _decode_all(files, size)
        for outdated in set(cache.glob("*.npy")) - {cached}:
            outdated.unlink(missing_ok=True)
        with tempfile.NamedTemporaryFile(dir=cache, delete=False) as partial:
            np.save(partial, images)
        Path(partial.name).replace(cached)
    return np.asarray(np.load(cached, mmap_mode="r"))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _decode_all(files: list[str], size: tuple[int, int] | None) -> NDArray[np.uint8]:
    height, width = size or _decode(files[0], None).shape[:2]
    if height * width > MAX_PIXELS:
        raise InputError(
            f"{height}x{width} images exceed the limit of {MAX_PIXELS:,} pixels. "
            "Shrink them with data.size, such as data.size=64"
        )
    if len(files) * height * width * 3 > MAX_BYTES:
        raise InputError(
            f"{len(files):,} images of {height}x{width} exceed the limit of {MAX_BYTES >> 30} GiB "
            "decoded. Shrink them with data.size"
        )
    images = np.empty((len(files), height, width, 3), np.uint8)
    all_grey = True
    for index, file in enumerate(files):
        image = _decode(file, size)
        if image.shape[:2] != (height, width):
            raise InputError(
                f"{file} is {image.shape[0]}x{image.shape[1]} but {files[0]} is {height}x{width}. "
                "Give them one size with data.size=SIDE or data.size=[HEIGHT,WIDTH]"
            )
        images[index] = image
        all_grey = all_grey and bool((image == image[..., :1]).all())
    return images[..., :1] if all_grey else images


def _decode(file: str, size: tuple[int, int] | None) -> NDArray[np.uint8]:
    try:
        with Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file} cannot be read as an image: {error}") from None
    # Pillow's own conversion would clip these two kinds at 255, not rescale them.
    if image.mode.startswith("I;16") or (image.mode, opened.format) == ("I", "PPM"):
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise InputError(f"{file} has 32-bit pixels of unknown range. Save it with 8 or 16 bits")
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA"))
    image = image.convert("RGB")
    if size is not None:
        image = image.resize(size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image)
