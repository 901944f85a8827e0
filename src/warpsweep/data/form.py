"""The form of characters on a plain ground: measure it, and bring other images into it."""

import hashlib
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel

from warpsweep.data.dataset import Dataset
from warpsweep.data.ink import (
    Floats,
    Ink,
    border,
    centre_of_mass,
    find_ink,
    place,
    redraw,
    stroke_width,
)
from warpsweep.data.preprocess import border_colour

Images = NDArray[np.uint8]

_IMAGES_SURVEYED, _IMAGES_FOR_RANGES = 128, 2000
_VALUES_AT_ONCE = 2**18
# Above this, `Ink.clutter` is more likely that of a photograph than of paper.
MOST_CLUTTER = 0.06
# Nine in ten training images lie within this ratio, or this share of the frame, if "uniform".
_UNIFORM_SIZE, _UNIFORM_WEIGHT, _UNIFORM_CENTRE = 2, 4, 0.3
# How far past the training images' range each of `traits` may lie, in grey levels or pixels.
_SLACK: dict[str, float] = {"paper": 6, "grain": 6, "contrast": 12, "halo": 12, "colour": 12}
_SLACK |= {"size": 1, "row": 1, "column": 1, "excess_width": 1, "slab": 0.5, "stroke": 0}


class Form(BaseModel, frozen=True):
    paper: tuple[float, ...]  # A grey level for each channel.
    pen: tuple[float, ...]
    # What is normalised, as shares of the frame. None leaves it as each image has it.
    size: float | None  # Of the ink's height or width, whichever is the larger share.
    centre: tuple[float, float] | None
    weight: float | None  # The least width of strokes, as a share of the ink's longer side.
    centred_by_mass: bool  # Or else by the ink's box.
    fills_frame: bool  # As tight crops do, once stretched or cut to it.
    # What the net cannot know lies past these.
    widest: float
    most_characters: int
    longest: float
    smallest: float
    waived: tuple[str, ...] = ()  # Objections that the data set's own images would meet.
    # An image is in form if its `traits` lie in these ranges, or if it is one of the trial's own
    # validation and test images. The few of those that lie outside are known by their digests.
    # There are no ranges under `data.fit=ink`, which would bring even a photograph into them.
    ranges: tuple[tuple[str, float, float], ...]
    own: tuple[str, ...] = ()

    @classmethod
    def of(cls, dataset: Dataset, is_drawn: bool = False) -> Self | None:
        """With all that the training images are uniform in. None unless they are characters."""
        images = evenly(dataset.train.images, _IMAGES_SURVEYED)
        found = [(image, ink) for image in images if (ink := find_ink(as_picture(image)))]
        is_dark = 2 * sum(ink.is_dark for _, ink in found) > len(found)
        found = [(x, k) for x, k in found if k.is_dark == is_dark and k.clutter < MOST_CLUTTER]
        if len(found) < 0.85 * len(images):
            return None

        frame, inks = np.array(images.shape[1:3]), [ink for _, ink in found]
        extents = np.array([ink.extent for ink in inks]) / frame
        centres = {way: [_centre(ink, way) / frame for ink in inks] for way in (True, False)}
        by_mass = min(centres, key=lambda way: np.std(centres[way], axis=0).sum())
        sizes, weights, places = (
            np.quantile(values, [0.05, 0.5, 0.95], axis=0).round(4)
            for values in (
                extents.max(1),
                [stroke_width(ink.pixels) / max(ink.pixels.shape) for ink in inks],
                centres[by_mass],
            )
        )
        aspect, characters, length = np.quantile(
            [(ink.aspect, ink.characters, ink.length) for ink in inks], 0.98, axis=0
        )
        pixels = np.array([image.reshape(-1, image.shape[-1]) for image, _ in found])
        deepest = (pixels.sum(-1, int) * (-1 if is_dark else 1)).argmax(1)
        measured = traits(evenly(dataset.train.images, _IMAGES_FOR_RANGES), is_dark)
        form = cls(
            paper=border_colour(images).tolist(),
            pen=np.median(pixels[np.arange(len(pixels)), deepest], axis=0).tolist(),
            size=sizes[1] if sizes[2] <= _UNIFORM_SIZE * sizes[0] else None,
            centre=places[1].tolist() if max(places[2] - places[0]) <= _UNIFORM_CENTRE else None,
            weight=weights[0] if weights[2] <= _UNIFORM_WEIGHT * weights[0] else None,
            centred_by_mass=by_mass,
            fills_frame=np.quantile(extents.min(1), 0.1) > 0.9,
            widest=round(max(2, 1.4 * aspect), 2),
            most_characters=int(characters),
            longest=round(max(4.5, 1.6 * length), 2),
            smallest=sizes[0] / 2,
            ranges=() if is_drawn else tuple(_range(*each) for each in measured.items()),
        )
        held_out = dataset.val.images, dataset.test.images
        own = {_digest(split[row]) for split in held_out for row in form.strangers(split)}
        return form.model_copy(update={"own": tuple(sorted(own))})

    def strangers(self, images: Images) -> list[int]:
        """Which of these (N, H, W, C) images are not in form."""
        if not len(images):
            return []
        measured = traits(images, is_dark=sum(self.pen) < sum(self.paper))
        outside = [(measured[n] < low) | (measured[n] > high) for n, low, high in self.ranges]
        rows = np.flatnonzero(np.any(outside, axis=0)).tolist() if outside else range(len(images))
        own = set(self.own)
        return [row for row in rows if _digest(images[row]) not in own]

    def draw(self, ink: Ink | None, shape: tuple[int, ...], crops: bool = False) -> Images:
        """An image of this (H, W, C), from ink whose box is given in that frame."""
        frame = shape[0], shape[1]
        cover: Floats = np.zeros(frame)
        if ink:
            extent = ink.extent
            if self.size:
                scales = self.size * np.divide(frame, extent)
                filling = scales.max() if crops else scales
                extent = extent * (filling if self.fills_frame else scales.min())
            pixels = redraw(ink.pixels, extent, self.weight or 0)
            by_mass = self.centred_by_mass
            goal = np.multiply(self.centre, frame) if self.centre else _centre(ink, by_mass)
            within = centre_of_mass(pixels) if by_mass else np.divide(pixels.shape, 2)
            cover = place(pixels, frame, goal - within)
        drawn = self.paper + cover[..., None] * np.subtract(self.pen, self.paper)
        return np.asarray(np.rint(drawn), np.uint8)

    def objection(self, ink: Ink | None, shape: tuple[int, ...]) -> str | None:
        """Why this ink, with its box as for `draw`, cannot be what the net knows."""
        return next((each for each in self.objections(ink, shape) if each not in self.waived), None)

    def objections(self, ink: Ink | None, shape: tuple[int, ...]) -> Iterator[str]:
        if not ink:
            yield "it is blank"
            return
        is_plain = ink.clutter < MOST_CLUTTER
        if is_plain and ink.characters > self.most_characters and ink.aspect > 0.8:
            yield "it has more characters than the training images"
        if is_plain and ink.aspect > self.widest:
            yield "its writing is far wider than the training images'"
        if not is_plain or ink.length > self.longest:
            yield "it is not a character on a plain ground"
        if not self.size and max(ink.extent / shape[:2]) < self.smallest:
            yield "its writing is far smaller than the training images'"


def traits(images: Images, is_dark: bool) -> dict[str, Floats]:
    """Of (N, H, W, C) images. Unlike `find_ink`, this is quick enough for every image."""
    parts = np.array_split(images, min(len(images), math.ceil(images.size / _VALUES_AT_ONCE)))
    columns = np.concatenate([_traits(part, is_dark) for part in parts], axis=1)
    return dict(zip(_SLACK, columns, strict=True))


def evenly(items: NDArray[Any], count: int) -> NDArray[Any]:
    """At most `count`. A fixed stride could keep in step with classes that take turns."""
    return np.asarray(items[np.sort(np.random.RandomState(0).permutation(len(items))[:count])])


def as_picture(image: Images) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def _traits(images: Images, is_dark: bool) -> list[Floats]:
    channels = np.ascontiguousarray(np.moveaxis(images, -1, 0))
    grey = channels.mean(0, np.float32)
    edge = np.sort(border(grey))
    lower, paper, upper = (edge[:, edge.shape[1] * quarter // 4] for quarter in (1, 2, 3))
    depth = (grey - paper[:, None, None]) * (-1 if is_dark else 1)
    contrast, halo = depth.max((1, 2)), -depth.min((1, 2))
    cover = depth.clip(0) / np.maximum(contrast, 1)[:, None, None]
    (top, bottom), (left, right) = (
        (marked.argmax(1), marked.shape[1] - 1 - marked[:, ::-1].argmax(1))
        for marked in ((cover > 0.3).any(2), (cover > 0.3).any(1))
    )
    height, width = bottom - top + 1, right - left + 1
    # A crop on other paper, once padded with the trial's, looks like a slab of ink with corners.
    corners = [cover[np.arange(len(cover)), y, x] for y in (top, bottom) for x in (left, right)]
    slab = np.median(corners, axis=0) * np.minimum(height, width)
    size = np.maximum(height, width * grey.shape[1] / grey.shape[2])
    colour = np.ptp(channels, axis=0).max((1, 2))
    levels: list[Any] = [paper, upper - lower, contrast, halo, colour]
    return [*levels, size, *centre_of_mass(cover), width - height, slab, stroke_width(cover)]


def _range(name: str, values: Floats) -> tuple[str, float, float]:
    low, high = np.quantile(values, [0.005, 0.995]).tolist()
    slack = _SLACK[name] + (high - low) / 10
    return name, round(low - slack - 0.01, 2), round(high + slack + 0.01, 2)


def _centre(ink: Ink, by_mass: bool) -> Floats:
    share = centre_of_mass(ink.pixels) / ink.pixels.shape if by_mass else 0.5
    return ink.box[:2] + share * ink.extent


def _digest(image: Images) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()[:16]
