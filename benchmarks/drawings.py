"""Digits as a pen might draw them, on many kinds of paper. All of it is generated."""

import io
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.interpolate import make_interp_spline

# Each digit's strokes, as x and y from 0 to 9 of the points that a smooth curve goes through.
STROKES = {
    "0": ["40 12 05 28 49 77 84 71 40"],
    "1": ["50 45 49"],
    "2": ["12 40 72 55 19", "19 49 89"],
    "3": ["11 40 72 34", "34 76 59 18"],
    "4": ["20 13 05", "05 45 85", "60 65 69"],
    "5": ["20 22 14", "14 54 77 49 18", "20 50 80"],
    "6": ["60 23 17 49 77 55 17"],
    "7": ["00 40 80", "80 55 39"],
    "8": ["71 40 12 44 77 49 17 44 71"],
    "9": ["71 40 12 34 72", "71 65 59"],
}
FONTS = [
    Path(matplotlib.get_data_path(), "fonts/ttf", f"{name}.ttf")
    for name in (
        *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSerif"),
        *("DejaVuSerif-Italic", "STIXGeneral", "STIXGeneralBol", "cmss10", "cmtt10"),
    )
]
PHOTOGRAPHED = "shadow", "on a desk", "phone", "close-up"
STYLES = (
    *("marker", "thin pen", "tight crop", "chalk", "transparent", "coloured", "font"),
    *("ruled", "squared", "specks", *PHOTOGRAPHED),
)


def pen(text, rng, side=400, height=0.5, width=0.06):
    """How much ink covers each pixel of a canvas. `width` is a share of the digits' height."""
    canvas = Image.new("L", (round(side * (rng.uniform(0.8, 1.3) + 0.5 * len(text[1:]))), side))
    tall = height * side
    shape = np.array([[rng.uniform(0.6, 0.85), 0], [rng.uniform(-0.25, 0.1), 1]]) * tall / 9
    room = np.subtract(canvas.size, (0.85 * tall * len(text), tall))
    corner = room * rng.uniform(0.3, 0.7, 2) + (0.1 * tall, 0)
    for number, digit in enumerate(text):
        wobble = rng.normal(0, 0.25, (10, 10, 2))
        for stroke in STROKES[digit]:
            points = np.array([list(map(int, point)) for point in stroke.split()])
            points = (points + wobble[*points.T]) @ shape + corner + (0.85 * tall * number, 0)
            curve = make_interp_spline(np.linspace(0, 1, len(points)), points, k=2)
            path = list(map(tuple, curve(np.linspace(0, 1, 60))))
            ImageDraw.Draw(canvas).line(path, 255, max(1, round(width * tall)), "curve")
    return canvas


def typeset(text, rng, side=200, height=0.5):
    canvas = Image.new("L", (round(side * (0.6 + 0.4 * len(text))), side))
    font = ImageFont.truetype(rng.choice(FONTS), height * side)
    centre = np.divide(canvas.size, 2) + rng.uniform(-0.08, 0.08, 2) * side
    ImageDraw.Draw(canvas).text(tuple(centre), text, 255, font, "mm")
    return canvas


def drawing(text, style, rng):
    side, height, width = 400, rng.uniform(0.3, 0.7), rng.uniform(0.02, 0.06)
    if style == "marker":
        width = rng.uniform(0.08, 0.16)
    elif style == "close-up":
        height, width = rng.uniform(0.6, 0.85), rng.uniform(0.06, 0.18)
    elif style == "thin pen":
        side, height, width = 1200, rng.uniform(0.12, 0.7), 0.006
    elif style == "phone":
        side, height, width = 900, rng.uniform(0.15, 0.5), rng.uniform(0.015, 0.04)
    elif style == "on a desk":
        height = rng.uniform(0.2, 0.4)
    cover = typeset(text, rng) if style == "font" else pen(text, rng, side, height, width)
    if style == "tight crop":
        cover = cover.crop(cover.getbbox())
    if style == "transparent":
        image = Image.new("RGBA", cover.size, rng.choice(["black", "white", "blue"]))
        image.putalpha(cover)
        return image

    paper, ink = (255, 255, 255), (0, 0, 0)
    if style == "chalk":
        paper, ink = (35, 60, 45), (230, 230, 220)
    elif style == "coloured":
        paper, ink = tuple(rng.integers(200, 256, 3)), tuple(rng.permutation([0, 60, 220]))
    elif style in ("ruled", "squared", *PHOTOGRAPHED):
        paper, ink = (
            (235, 232, 220),
            [(30, 40, 130), (30, 30, 30), (110, 110, 110)][rng.integers(3)],
        )
    image = Image.new("RGB", cover.size, paper)
    _mark_paper(image, style, rng)
    image.paste(ink, mask=cover)
    return _photographed(image, rng) if style in PHOTOGRAPHED else image


def _mark_paper(image, style, rng):
    draw, (wide, high) = ImageDraw.Draw(image), image.size
    if style in ("ruled", "squared") or (style == "phone" and rng.random() < 0.5):
        lean, step = rng.uniform(-0.06, 0.06), round(high * rng.uniform(0.1, 0.3))
        colour = [(150, 180, 220), (120, 120, 120), (190, 190, 190)][rng.integers(3)]
        for at in range(rng.integers(step), max(wide, high), step):
            draw.line((0, at, wide, at + lean * wide), colour, high // 200)
            if style == "squared":
                draw.line((at, 0, at - lean * high, high), colour, high // 200)
    if style in ("specks", "phone"):
        for spot in rng.random((12, 2)) * image.size:
            draw.circle(tuple(spot), rng.uniform(0.5, 2.5), (40, 40, 40))
    if style == "on a desk":
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        sheet = abs(corners - rng.uniform(0.02, 0.15, (4, 2))) * image.size
        desk = Image.new("L", image.size, 255)
        ImageDraw.Draw(desk).polygon(list(map(tuple, sheet)), 0)
        image.paste((110, 80, 50), mask=desk)


def _photographed(image, rng):
    """Uneven light, the edge of a shadow, blur, noise and JPEG."""
    y, x = np.ogrid[-1 : 1 : image.height * 1j, -1 : 1 : image.width * 1j]
    angle = rng.uniform(0, 2 * np.pi)
    along = x * np.cos(angle) + y * np.sin(angle) + rng.uniform(-0.5, 0.5)
    shadow = rng.uniform(0.1, 0.25) * (1 + np.tanh(along / rng.uniform(0.02, 0.4)))
    light = rng.uniform(0.7, 1) * (1 - shadow) * (1 - 0.12 * (x * x + y * y))
    pixels = np.asarray(image.filter(ImageFilter.BoxBlur(1))) * light[..., None]
    pixels += rng.normal(0, 4, light.shape)[..., None]
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=70)
    return Image.open(file)
