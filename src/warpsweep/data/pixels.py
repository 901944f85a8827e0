"""One image file to upright 8-bit pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from warpsweep.data.dataset import short_hash
from warpsweep.errors import InputError

JPEG_SUFFIXES = ".jpg", ".jpeg", ".jpe", ".jfif"
IMAGE_SUFFIXES = (
    *(".png", *JPEG_SUFFIXES, ".bmp", ".tif", ".tiff", ".webp", ".avif"),
    *(".gif", ".pbm", ".pgm", ".ppm", ".pnm"),
)
MAX_FILE_PIXELS = 150_000_000

Size = tuple[int, int]  # height, width


class Encoded(NamedTuple):
    """The content of an image file, and what to call it in a message."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


File = str | Encoded


class Decoded(NamedTuple):
    image: Image.Image  # Grey or RGB.
    has_more_frames: bool
    digest: int  # 0 unless asked for.


def read_image(file: File, side: int) -> Image.Image:
    return decode(file, side).image


def decode(file: File, side: int, identified_at: int = 0) -> Decoded:
    """A JPEG may be shrunk as it is decoded, though no side to less than `side`.

    Its digest is of the image as it is at `identified_at`, and so the same whatever `side` is.
    """
    with _opened(file) as opened:
        # A phone's JPEG is an MPO, whose other frames are previews or depth maps.
        has_more_frames = opened.format != "MPO" and getattr(opened, "is_animated", False)
        shortest = min(opened.size) if opened.format in ("JPEG", "MPO") else 0
        opened.draft(None, (side, side))
        if opened.format == "BMP" and opened.mode in ("1", "L"):
            image = _grey_bmp(file)
        else:
            ImageOps.exif_transpose(opened, in_place=True)
            image = flatten(_to_8_bits(opened, file))
    if not identified_at:
        return Decoded(image, has_more_frames, 0)
    # libjpeg shrinks by 1, 2, 4 or 8.
    halvings = {min(8, max(1, shortest // one)).bit_length() for one in (side, identified_at)}
    known_by = image if len(halvings) == 1 else read_image(file, identified_at)
    return Decoded(image, has_more_frames, digest_of_image(known_by))


def upright_size(file: File) -> Size:
    with _opened(file) as opened:
        width, height = opened.size
        # Pillow reports a TIFF's size as it is shown, and the others' as they are stored.
        is_turned = opened.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (width, height) if is_turned and opened.format != "TIFF" else (height, width)


def flatten(image: Image.Image) -> Image.Image:
    """Grey or RGB. Transparency becomes white, or black if all that is drawn is nearly white."""
    if not image.has_transparency_data:
        return image.convert("L" if image.mode in ("1", "L") else "RGB")
    image = image.convert("RGBA")
    on_white, on_black = (
        Image.alpha_composite(Image.new("RGBA", image.size, ground), image).convert("RGB")
        for ground in ("white", "black")
    )
    contrast_on_white = 255 - int(np.asarray(on_white.convert("L")).min())
    contrast_on_black = int(np.asarray(on_black.convert("L")).max())
    return on_black if contrast_on_black > 3 * contrast_on_white else on_white


def digest_of_image(image: Image.Image) -> int:
    return digest_of(image.tobytes(), image.width, len(image.mode))


def digest_of(pixels: bytes, width: int, channels: int) -> int:
    """Equal for equal pictures, whether or not a grey one was stored in colour."""
    # A few pixels settle most colour images.
    if channels == 3 and all(p[::3] == p[1::3] == p[2::3] for p in (pixels[:48], pixels)):
        pixels = pixels[::3]
    # This orders images as the named sets' hash does at `data.split_seed=0`.
    return (short_hash(bytes(4) + pixels) + width) % 2**64


def stack(images: list[Image.Image]) -> NDArray[np.uint8]:
    """(N, H, W, C) from images of one size, with one channel unless one of them is RGB."""
    mode = "RGB" if any(image.mode == "RGB" for image in images) else "L"
    pixels = b"".join(image.convert(mode).tobytes() for image in images)
    return np.frombuffer(pixels, np.uint8).reshape(len(images), *images[0].size[::-1], -1)


def with_channels(images: NDArray[np.uint8], channels: int) -> NDArray[np.uint8]:
    """(N, H, W, C) images in grey (1) or in colour (3). Grey survives the round trip exactly."""
    if images.shape[-1] == channels:
        return images
    if channels == 3:
        return images.repeat(3, axis=-1)
    strip = Image.fromarray(images.reshape(-1, *images.shape[2:]))
    return np.asarray(strip.convert("L")).reshape(*images.shape[:3], 1)


@contextmanager
def _opened(file: File) -> Iterator[ImageFile.ImageFile]:
    too_large = f"{file} is past the limit of {MAX_FILE_PIXELS:,} pixels a file"
    try:
        with (
            _stream(file) as stream,
            # Pillow warns of odd metadata, and of sizes below our limit.
            warnings.catch_warnings(action="ignore"),
            Image.open(stream, "r", _formats()) as image,
        ):
            if image.width * image.height > MAX_FILE_PIXELS:
                raise InputError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except UnidentifiedImageError:
        raise InputError(f"{file} cannot be read: it is damaged, or not an image") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each of Pillow's decoders has its own way to fail.
        raise InputError(f"{file} cannot be read as an image: {error}") from None


def _stream(file: File) -> BinaryIO:
    """Given a path, Pillow maps a plain TIFF into memory, and scrambles it if EXIF turns it."""
    return Path(file).open("rb") if isinstance(file, str) else io.BytesIO(file.content)


@cache
def _formats() -> list[str]:
    """Content decides the format, but only among these: Pillow would hand EPS to Ghostscript."""
    known = Image.registered_extensions()
    return list(dict.fromkeys(known[suffix] for suffix in IMAGE_SUFFIXES if suffix in known))


def _grey_bmp(file: File) -> Image.Image:
    """Pillow drops a grey palette, and then misreads or refuses pixels of 4 bits (as of 13.1).

    A trace of blue in the black, which rounds away again, makes it keep the palette.
    """
    with _stream(file) as stream:
        content = bytearray(stream.read())
    content[14 + int.from_bytes(content[14:18], "little")] = 1
    return Image.open(io.BytesIO(content)).convert("L")


def _to_8_bits(image: ImageFile.ImageFile, file: File) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour, but would clip 16-bit grey at 255."""
    if not (image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")):
        if image.mode in ("I", "F"):
            raise InputError(
                f"{file} has signed or 32-bit pixels, of unknown range. Save it with 8 or 16 bits"
            )
        return image
    tiff_tags = getattr(image, "tag_v2", {})
    values = np.asarray(image)
    grey = (values >> (tiff_tags.get(ExifTags.Base.BitsPerSample, [16])[0] - 8)).astype(np.uint8)
    if tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # Zero is white.
        grey = 255 - grey
    if "transparency" in image.info:
        grey = np.dstack([grey, (values != image.info["transparency"]) * np.uint8(255)])
    return Image.fromarray(grey)
