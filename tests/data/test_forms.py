"""Seeded properties: a picture gives one array, however it was saved."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from warpsweep.config import DataConfig
from warpsweep.data import decode_images, decoding, find_images, load_dataset
from warpsweep.errors import InputError

SEEDS = range(8)
# How a camera stores the picture that each EXIF orientation turns upright.
STORED = {
    1: lambda picture: picture,
    2: np.fliplr,
    3: lambda picture: np.rot90(picture, 2),
    4: np.flipud,
    5: lambda picture: picture.swapaxes(0, 1),
    6: np.rot90,
    7: lambda picture: np.rot90(picture, 2).swapaxes(0, 1),
    8: lambda picture: np.rot90(picture, -1),
}


def draw(rng, kind):
    """A palette, whose first colour is black, and a picture of indices into it."""
    size = rng.integers(3, 40, 2)
    palette = {
        "ink": np.array([[0] * 3, [255] * 3]),
        "grey": rng.integers(0, 256, (64, 1)).repeat(3, 1),
        "colour": rng.integers(0, 256, (64, 3)),
    }[kind].astype(np.uint8)
    palette[0] = 0
    indices = rng.integers(0, len(palette), size, np.uint8)
    indices[0, :2] = 0, 1
    return palette, indices


def write_16_bit_png(path, values):
    """Pillow cannot write these."""

    def chunk(kind, content):
        body = kind + content
        return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = values.shape
    header = struct.pack(">IIBBxxx", width, height, 16, {2: 4, 3: 2, 4: 6}[channels])
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


def save_every_way(folder, rng, kind):
    palette, indices = draw(rng, kind)
    rgb, opaque = palette[indices], np.full(indices.shape, 255, np.uint8)
    picture, indexed = Image.fromarray(rgb), Image.fromarray(indices)
    indexed.putpalette(palette.tobytes())
    deep = rgb.astype(np.uint16) * 257
    for name in ("rgb.PNG", "rgb.Bmp", "rgb.TIF", "rgb.ppm"):
        picture.save(folder / name)
    picture.save(folder / "lossless.WebP", lossless=True, method=0)
    picture.save(folder / "really a png.jpg", "PNG")
    picture.convert("CMYK").save(folder / "cmyk.tiff", compression="tiff_lzw")
    for suffix in ("png", "bmp", "tif", "gif"):
        indexed.save(folder / f"palette.{suffix}")
    for suffix in ("png", "tif"):
        Image.fromarray(np.dstack([rgb, opaque])).save(folder / f"opaque.{suffix}")
    write_16_bit_png(folder / "rgb16.png", deep)
    write_16_bit_png(folder / "rgba16.png", np.dstack([deep, opaque * np.uint16(257)]))
    for orientation, stored in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        turned = Image.fromarray(np.ascontiguousarray(stored(rgb)))
        for suffix in ("png", "tif", "webp"):
            turned.save(folder / f"{orientation}.{suffix}", exif=exif, lossless=True, method=0)
        for mode in ("RGBA", "CMYK") if kind == "colour" else ("L", "P"):
            in_mode = turned.convert("L" if mode == "P" else mode).convert(mode)
            in_mode.save(folder / f"{orientation} {mode}.tif", exif=exif)
    if kind == "colour":
        return rgb

    grey, deep = rgb[..., 0], deep[..., 0]
    for suffix in ("png", "bmp", "tif", "pgm"):
        Image.fromarray(grey).save(folder / f"grey.{suffix}")
    for suffix in ("png", "tif", "pgm"):
        Image.fromarray(deep).save(folder / f"grey16.{suffix}")
    Image.fromarray(deep & 0xFF00).save(folder / "grey16 shifted.png")
    Image.fromarray(deep.astype(">u2")).save(folder / "grey16 big-endian.tif")
    Image.fromarray(~deep).save(folder / "grey16 zero is white.tif", tiffinfo={262: 0})
    Image.fromarray(np.dstack([0 * grey, ~grey])).save(folder / "ink on nothing.png")
    write_16_bit_png(folder / "ink on nothing16.png", np.dstack([0 * deep, ~deep]))
    if kind == "ink":
        for suffix in ("png", "bmp", "pbm"):
            Image.fromarray(grey > 0).save(folder / f"1-bit.{suffix}")
        Image.fromarray(grey > 0).save(folder / "fax.tif", compression="group4")
        Image.fromarray(grey // 2).save(folder / "keyed.png", transparency=127)
        Image.fromarray(rgb // 2).save(folder / "keyed rgb.png", transparency=(127,) * 3)
        Image.fromarray(deep // 2).save(folder / "keyed16.png", transparency=32767)
        indexed.putpalette([0, 0, 0, 255, 0, 255])
        for suffix in ("png", "gif"):
            indexed.save(folder / f"keyed palette.{suffix}", transparency=1)
    return rgb


@pytest.mark.parametrize("kind", ["ink", "grey", "colour"])
@pytest.mark.parametrize("seed", SEEDS)
def test_every_lossless_form_gives_the_picture(tmp_path, seed, kind):
    rng = np.random.default_rng(seed)
    rgb = save_every_way(tmp_path, rng, kind)
    files = find_images([tmp_path])
    assert len(files) == len(list(tmp_path.iterdir()))
    for file, image in zip(files, decode_images(files, rgb.shape), strict=True):
        np.testing.assert_array_equal(image, rgb, err_msg=file)
    resized = decode_images(files, (*rng.integers(2, 50, 2).tolist(), rng.choice([1, 3])))
    for file, image in zip(files, resized, strict=True):
        np.testing.assert_array_equal(image, resized[0], err_msg=file)


@pytest.mark.parametrize("seed", SEEDS)
def test_lossy_forms_come_close(tmp_path, seed):
    rng = np.random.default_rng(seed)
    corners = Image.fromarray(rng.integers(0, 256, (2, 3, 3), np.uint8))
    picture = corners.resize((300, 200), Image.Resampling.BILINEAR)
    picture.save(tmp_path / "0.png")
    picture.save(tmp_path / "progressive.JPEG", quality=95, progressive=True)
    picture.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=95)
    picture.save(tmp_path / "lossy.webp", quality=95, method=0)
    exif = Image.Exif()
    exif[0x0112] = seed + 1
    stored = Image.fromarray(np.ascontiguousarray(STORED[seed + 1](np.asarray(picture))))
    stored.save(tmp_path / "turned.jpg", quality=95, exif=exif)
    exact, *lossy = decode_images(find_images([tmp_path]), (8, 12, 3)).astype(int)
    assert np.abs(lossy - exact).max() <= 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_the_chosen_size_is_the_upright_one_and_grey_stays_grey(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    for number, noise in enumerate(np.random.default_rng(0).integers(0, 256, (6, 20, 10), "u1")):
        (tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        path = tmp_path / "ab"[number % 2] / f"{number}.{suffix}"
        Image.fromarray(noise).convert("RGB").save(path, exif=exif)
    assert load_dataset(DataConfig(source="folder", path=tmp_path)).image_shape == (10, 20, 1)


@pytest.mark.parametrize("seed", SEEDS)
def test_white_ink_on_a_transparent_ground_is_white_on_black(tmp_path, seed):
    palette, indices = draw(np.random.default_rng(seed), "grey")
    palette[1] = 255
    ink = palette[indices][..., :1]
    Image.fromarray(np.dstack([0 * ink + 255] * 3 + [ink])).save(tmp_path / "white.png")
    np.testing.assert_array_equal(decode_images([tmp_path / "white.png"], ink.shape)[0], ink)


def test_colour_becomes_luma_for_a_grey_model(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    Image.fromarray(rgb).save(tmp_path / "a.png")
    grey = decode_images([tmp_path / "a.png"], (5, 7, 1))[0, ..., 0]
    np.testing.assert_allclose(grey, rgb @ [0.299, 0.587, 0.114], atol=0.51)


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "tif", "webp", "gif"])
def test_a_file_cut_short_is_named(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 60), np.uint8)).save(path)
    content = path.read_bytes()
    for share in (0, 0.01, 0.5, 0.9):
        path.write_bytes(content[: int(len(content) * share)])
        with pytest.raises(InputError, match=rf"cut\.{suffix} cannot be read"):
            decode_images([path], (8, 8, 1))


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_huge_file_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.pgm").write_text(f"P5 {side} {side} 255 ")
    with pytest.raises(InputError, match=r"huge\.pgm is past the limit"):
        decode_images([tmp_path / "huge.pgm"], (8, 8, 1))


def save_noise(folder, count):
    noise = np.random.default_rng(0).integers(0, 256, (count, 5, 7, 3), np.uint8)
    files = [folder / f"noise{number}.png" for number in range(count)]
    for file, image in zip(files, noise, strict=True):
        Image.fromarray(image).save(file)
    return noise, files


def test_chunks_grow_again_after_a_slow_first_file(tmp_path, monkeypatch):
    files = [tmp_path / f"{number}.png" for number in range(200)]
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    monkeypatch.setattr(decoding, "_SECONDS_A_CHUNK", 0)
    monkeypatch.setattr(decoding, "_SECONDS_WORTH_SHARING", 0)
    chunks = decoding.map_chunks(list, map(str, files), len(files))
    first = [next(chunks), next(chunks)]  # The second comes from another process.
    monkeypatch.setattr(decoding, "_SECONDS_A_CHUNK", 3600)
    chunks = [*first, *chunks]
    assert [name for chunk in chunks for name in chunk] == list(map(str, files))
    assert max(map(len, chunks)) >= 32


def test_processes_give_the_same_pixels_and_errors(tmp_path, monkeypatch):
    noise, files = save_noise(tmp_path, 30)
    monkeypatch.setattr(decoding, "_SECONDS_A_CHUNK", 0)
    monkeypatch.setattr(decoding, "_SECONDS_WORTH_SHARING", 0)
    np.testing.assert_array_equal(decode_images(files, (5, 7, 3)), noise)
    for number in (9, 28):
        files[number].write_text("not an image")
    with pytest.raises(InputError, match=r"noise9\.png cannot be read.*\n.*noise28\.png"):
        decode_images(files, (5, 7, 3))
