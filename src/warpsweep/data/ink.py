"""Find the writing in a picture, whatever its paper and lighting, and draw it afresh."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads ndimage, which is slow to import, at its first use.
from numpy.typing import NDArray
from PIL import Image

from warpsweep.data.pixels import Size

Floats = NDArray[np.floating[Any]]

# Larger pictures are shrunk to this, and looked at again more closely if their ink is small.
_WORKING_SIDE = 256
# A smaller picture has no room for a character with lines or a desk around it.
_SMALLEST_PAGE = 48
# Shares of the paper's light: the least that ink takes away, and the most that a shadow does.
_FAINTEST, _SHADOW = 0.06, 0.6
# Shares of the darkest ink: what is paper, what joins strokes, and what is full ink.
_PAPER, _JOINED, _FULL = 0.1, 0.3, 0.9
# A ruled line leans by 8 degrees at most, and shows for this share of its way across the page.
_STEEPEST_LINE, _LINE_SHARE = 0.14, 0.75
# MNIST's digits are 20 pixels of 28, and the thinner ones' strokes a twelfth of that.
MNIST_SIZE, MNIST_WEIGHT = 20 / 28, 0.08


class Ink(NamedTuple):
    pixels: Floats  # From 0 for paper to 1, cut to the ink's box.
    box: Floats  # Top, left, bottom and right, in the picture's pixels.
    is_dark: bool
    characters: int  # Tall pieces that stand side by side.
    clutter: float  # How uneven the ground is, for so much ink of this contrast.

    @property
    def extent(self) -> Floats:
        return self.box[2:] - self.box[:2]

    @property
    def aspect(self) -> float:
        return float(self.pixels.shape[1] / self.pixels.shape[0])

    @property
    def length(self) -> float:
        """Of all the strokes, as a multiple of the longer side."""
        return float(outline(self.pixels) / 2 / max(self.pixels.shape))


def fit_ink(image: Image.Image, size: Size) -> Image.Image:
    """Light ink on black, at the size and in the place of an MNIST digit."""
    canvas: Floats = np.zeros(size)
    if ink := find_ink(image):
        pixels = redraw(ink.pixels, ink.extent * MNIST_SIZE * min(size / ink.extent), MNIST_WEIGHT)
        canvas = place(pixels, size, np.divide(size, 2) + 0.5 - centre_of_mass(pixels))
    return Image.fromarray(np.rint(255 * canvas).astype(np.uint8))


def find_ink(image: Image.Image) -> Ink | None:
    """None for a blank page."""
    grey = image.convert("L")
    factor = math.ceil(max(grey.size) / _WORKING_SIDE)
    if not (ink := _find(np.asarray(grey.reduce(factor), np.float32))):
        return None
    ink = ink._replace(box=ink.box * factor)
    if (side := ink.extent.max()) > max(grey.size) / 5 or factor == 1:
        return ink
    top, left = np.maximum(ink.box[:2] - side / 2, 0).astype(int).tolist()
    bottom, right = np.minimum(ink.box[2:] + side / 2, grey.size[::-1]).astype(int).tolist()
    if not (closer := find_ink(grey.crop((left, top, right, bottom)))):
        return ink
    is_speck = side < max(grey.size) / 30 and closer.length < 2 and closer.pixels.mean() > 0.4
    return None if is_speck else closer._replace(box=closer.box + np.array([top, left] * 2))


def redraw(pixels: Floats, extent: Floats, weight: float) -> Floats:
    """At this height and width, with strokes of at least `weight` times the longer of the two."""
    missing = weight * max(pixels.shape) - stroke_width(pixels)
    if (reach := int(missing / 2)) > 0:
        extent = extent * (1 + 2 * reach / np.array(pixels.shape))
        extent /= 1 + 2 * reach / max(pixels.shape)
        pixels = scipy.ndimage.maximum_filter(np.pad(pixels, reach), 2 * reach + 1)
    height, width = np.maximum(np.rint(extent), 1).astype(int).tolist()
    image = Image.fromarray(pixels.astype(np.float32))
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    return np.asarray(pixels / pixels.max())


def place(pixels: Floats, size: Size, corner: Floats) -> Floats:
    """On a blank canvas, with the top left corner as near to `corner` as fits. Cut if too large."""
    room = np.subtract(size, pixels.shape)
    top, left = np.clip(np.rint(corner), room.clip(max=0), room.clip(0)).astype(int).tolist()
    canvas = Image.new("F", size[::-1])
    canvas.paste(Image.fromarray(pixels), (left, top))
    return np.asarray(canvas)


def centre_of_mass(pixels: Floats) -> Floats:
    """Row and column, of (..., H, W) images. The middle of the first pixel is at 0.5."""
    sums = pixels.sum(-1), pixels.sum(-2)
    moments = [(each * (np.arange(each.shape[-1]) + 0.5)).sum(-1) for each in sums]
    return np.asarray(moments / np.maximum(sums[0].sum(-1), 1e-6))


def outline(pixels: Floats) -> Any:
    """The length of the strokes' edges, in (..., H, W) images."""
    down, across = (abs(np.diff(pixels, axis=axis)).sum((-2, -1)) for axis in (-2, -1))
    # Steps along the axes overstate a curve's length by 4 / pi.
    return (down + across + border(pixels).sum(-1)) * np.pi / 4


def stroke_width(pixels: Floats) -> Any:
    return 2 * pixels.sum((-2, -1)) / np.maximum(outline(pixels), 1e-6)


def border(images: NDArray[Any]) -> NDArray[Any]:
    """The outermost pixels of (..., H, W) images."""
    edges = images[..., 0, :], images[..., -1, :], images[..., 0], images[..., -1]
    return np.concatenate(edges, axis=-1)


def _find(grey: Floats) -> Ink | None:
    """Paper is what a closing leaves: it wipes out strokes, and keeps the edges of shadows."""
    level, spread = np.median(border(grey)), np.ptp(grey)
    # As a share of the little that white paper lacks, its grain would pass for light ink.
    if abs(grey - level).max() <= 255 * _FAINTEST:
        return None
    unevenness = abs(border(grey) - level)
    # Lines and shadows reach the border, and a page on a desk differs from it.
    is_marked = max(unevenness.max(), abs(np.median(grey[::4, ::4]) - level)) > 255 * _FAINTEST
    ink, lacks_strokes = None, False
    if is_marked and min(grey.shape) >= _SMALLEST_PAGE:
        for strokes_across in (14, 4):
            ink, is_page = _on_a_page(grey, max(grey.shape) // strokes_across | 1)
            if is_page:
                return ink
            lacks_strokes |= ink is None
    is_black_and_white = spread > 240 and np.mean((grey < 8) | (grey > 247)) > 0.7
    is_flat = is_black_and_white or np.mean(unevenness <= 0.03 * spread) > 0.95
    # Under a shadow the border misleads, so strokes that were found on the page give the polarity.
    strokes = ink if ink and ink.length > 1.5 and ink.pixels.mean() > 0.2 else None
    if not (is_dark := strokes.is_dark if strokes and not is_flat else _is_dark(grey - level)):
        grey, level = 255 - grey, 255 - level
    window = max(11, max(grey.shape) // 3 | 1)
    paper = np.full_like(grey, level) if is_flat else scipy.ndimage.grey_closing(grey, window)
    ink = _ink(darkness := _darkness(grey, paper), paper, is_dark)
    is_shadow = ink and lacks_strokes and not _has_room(ink, grey) and darkness.max() < _SHADOW
    return None if is_shadow else ink


def _on_a_page(grey: Floats, window: int) -> tuple[Ink | None, bool]:
    """Strokes thinner than `window`, on a page that may be ruled or on a desk.

    Also whether that is what the picture shows. In a tight crop, what looks like a line or a
    desk is a part of the character.
    """
    if not (is_dark := _is_dark(grey - scipy.ndimage.uniform_filter(grey, window, mode="nearest"))):
        grey = 255 - grey
    # What is dark up to the border is taken to go on past it, as a desk does.
    pad = window // 2
    paper = scipy.ndimage.grey_closing(np.pad(grey, pad, "edge"), window)[pad:-pad, pad:-pad]
    darkness, across = _without_lines(_darkness(grey, paper))
    darkness, down = _without_lines(darkness.T)
    is_ruled = max(across, down) > 2
    if not (ink := _ink(darkness.T, paper, is_dark)):
        return None, is_ruled
    top, left, bottom, right = ink.box.astype(int)
    near = np.s_[max(top - 4, 0) : bottom + 4, max(left - 4, 0) : right + 4]
    # Wider strokes, of either polarity, leave ridges in the paper. A shadow's edge is only a step.
    ridges = scipy.ndimage.grey_closing(paper, 3 * window) - scipy.ndimage.grey_opening(
        paper, 3 * window
    )
    is_thin = ridges[near].max() < 0.6 * (paper - grey)[near].max()
    # What is uneven about a page is the light on it.
    return ink._replace(clutter=0), _has_room(ink, grey) and (is_ruled or is_thin)


def _has_room(ink: Ink, grey: Floats) -> bool:
    return bool(min(*ink.box[:2], *(grey.shape - ink.box[2:])) > 1)


def _is_dark(departure: Floats) -> bool:
    """Ink is the long tail on one side of the paper's level. In doubt, it is dark."""
    cubes = departure * departure * departure
    return bool(cubes.sum() <= 0.2 * abs(cubes).sum())


def _darkness(grey: Floats, paper: Floats) -> Floats:
    """The share of the paper's light that each pixel lacks, which a shadow does not change."""
    return np.asarray((paper - grey) / np.maximum(paper, paper.max() / 2 + 1))


def _strength(darkness: Floats) -> Floats | None:
    """From 0 for the paper's grain to about 1 for the darkest strokes. None if there are none."""
    ordered = np.sort(darkness, axis=None)
    # A speck has too few pixels to set the scale.
    grain, darkest = ordered[len(ordered) // 4], ordered[-1 - max(darkness.shape) // 12]
    return (darkness - grain) / (darkest - grain) if darkest - grain > _FAINTEST else None


def _ink(darkness: Floats, paper: Floats, is_dark: bool) -> Ink | None:
    """The largest piece of ink and what belongs to it, without specks or cut-off neighbours."""
    if (strength := _strength(darkness)) is None:
        return None
    labels, _ = scipy.ndimage.label(strength > _JOINED, np.ones((3, 3)))
    boxes = np.array(
        [(y.start, x.start, y.stop, x.stop) for y, x in scipy.ndimage.find_objects(labels)]
    )
    start, stop, left, right = boxes[:, :2], boxes[:, 2:], boxes[:, 1], boxes[:, 3]
    height, width = (stop - start).T
    mass = np.bincount(labels.ravel(), (strength * strength).ravel())[1:]
    # Length counts too, so that a blot does not outweigh a thin pen.
    share = np.sqrt(mass * np.maximum(height, width))
    main, share = share.argmax(), share / share.max()
    is_main, shape = labels == main + 1, labels.shape
    (top, side), inset = start[main], max(shape) // 16
    inside = np.s_[top + inset : stop[main, 0] - inset, side + inset : right[main] - inset]
    is_large = min((stop - start)[main] / shape) > 0.7 and min(shape) >= _SMALLEST_PAGE
    if is_large and is_main.mean() < 0.08 and not is_main[inside].any():  # A form's printed box.
        within = np.zeros_like(darkness)
        within[inside] = darkness[inside]
        if boxed := _ink(within, paper, is_dark):
            return boxed
    is_beside = np.minimum(right, right[main]) - np.maximum(left, left[main]) < width / 2
    is_neighbour = ((left == 0) | (right == shape[1])) & is_beside & (height > width)
    kept = share > 0.55
    for _ in range(3):  # A smaller piece must lie nearer to what is kept.
        first, last = start[kept].min(0), stop[kept].max(0)
        gap = np.maximum(start - last, first - stop).max(1) / (last - first).max()
        kept |= ~is_neighbour & (share > 0.08) & (gap < np.minimum(2 * share, 0.4))
    first, last = start[kept].min(0), stop[kept].max(0)
    if (stop - start)[kept].max() < min(last - first) / 10:  # Only scattered dust.
        return None

    tall = np.flatnonzero(kept & (height > height[kept].max() / 2) & (share > 0.3))
    tall = tall[np.argsort((left + right)[tall])]
    before, after = tall[:-1], tall[1:]
    gaps = np.sum(right[before] - left[after] < 0.3 * np.minimum(width[before], width[after]))
    near = scipy.ndimage.maximum_filter(np.append(False, kept)[labels], 3)
    box = np.s_[first[0] : last[0], first[1] : last[1]]
    pixels = np.clip((strength[box] - _PAPER) / (_FULL - _PAPER), 0, 1) * near[box]
    clutter = paper[box].std() / np.maximum((darkness * paper)[box].max(), 1) * np.mean(pixels > 0)
    # Ink and paper alone leave few half tones, however uneven the light was.
    clutter *= np.mean(strength[box][strength[box] > 0.2] < 0.6) > 0.25
    return Ink(pixels, np.append(first, last).astype(float), is_dark, int(1 + gaps), float(clutter))


def _without_lines(darkness: Floats) -> tuple[Floats, int]:
    """Takes out the straight lines that cross the picture from left to right, and counts them.

    A stroke stays where it crosses a line, and as far as it is darker than the line.
    """
    length, strength = darkness.shape[1], _strength(darkness)
    if strength is None or (marks := strength > _JOINED / 2).any(0).mean() < _LINE_SHARE:
        return darkness, 0
    lines = np.zeros_like(marks)
    rows, columns = np.nonzero(scipy.ndimage.maximum_filter(marks, (2, 1)))
    for slope in np.linspace(-_STEEPEST_LINE, _STEEPEST_LINE, length // 10 * 2):
        heights = (rows - slope * columns + length).astype(int)  # Hough's transform.
        counts = np.bincount(heights)
        # A leaning line may leave by the top or the bottom.
        ends = (np.array([[0], [len(marks)]]) + length - np.arange(len(counts))) / slope
        visible = np.maximum(np.ptp(ends.clip(0, length), axis=0), length / 4)
        on_line = scipy.ndimage.maximum_filter(counts > _LINE_SHARE * visible, 3)[heights]
        lines[rows[on_line], columns[on_line]] = True
    count = np.sum(lines[1:] & ~lines[:-1])
    width = math.ceil(lines.sum() / max(int(count), 1))
    # Broad ones are strokes, and so are one or two that stop short of the border.
    are_short = count < 2.5 * _LINE_SHARE * length and not lines[:, [0, -1]].any(0).all()
    if are_short or width > 4 + max(lines.shape) / 50:
        return darkness, 0
    crossing = scipy.ndimage.grey_opening(darkness, (width + 1, 1))
    darker = 2 * (darkness - np.quantile(darkness[lines], 0.9))
    kept = np.maximum(crossing, darker).clip(max=darkness)
    return np.where(scipy.ndimage.maximum_filter(lines, 3), kept, darkness), round(count / length)
