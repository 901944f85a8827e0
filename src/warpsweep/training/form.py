"""Keep of a data set's form only what a trained net loses nothing by."""

import math
from collections.abc import Callable
from functools import cache, cached_property
from weakref import WeakKeyDictionary

import numpy as np
import scipy
from numpy.typing import NDArray

from warpsweep.data import Dataset, Split
from warpsweep.data.form import MOST_CLUTTER, Form, as_picture, evenly
from warpsweep.data.ink import Ink, find_ink

_IMAGES_CHECKED, _LEAST_OF_A_CLASS = 384, 6
# A few of any set's images are blots or scraps. An objection to more than this share is wrong.
_MOST_REJECTED = 0.01
_PROPERTIES = ("size", "centre", "weight")

Right = NDArray[np.bool_]


class FormCheck:
    """A sample of a data set's validation images, redrawn once for all its trials."""

    def __init__(self, dataset: Dataset, is_drawn: bool = False) -> None:
        labels = dataset.val.labels
        rows = evenly(np.arange(len(labels)), _IMAGES_CHECKED)
        counts = np.bincount(labels[rows], minlength=len(dataset.classes))
        scarce = np.flatnonzero(counts < _LEAST_OF_A_CLASS)
        more = (evenly(np.flatnonzero(labels == label), _LEAST_OF_A_CLASS) for label in scarce)
        self.rows = np.unique(np.concatenate([rows, *more]))
        self._sample, self._form = dataset.val.select(self.rows), Form.of(dataset, is_drawn)
        self._redrawn: dict[Form, Split] = {}
        self._waived = cache(self._waiving)
        if self._form:
            self.redrawn(self._form)
            self._waived(self._form)

    @cached_property
    def _inks(self) -> list[Ink | None]:
        return [find_ink(as_picture(image)) for image in self._sample.images]

    def redrawn(self, form: Form) -> Split:
        if form not in self._redrawn:
            images = [form.draw(ink, self._sample.images.shape[1:]) for ink in self._inks]
            self._redrawn[form] = Split(np.stack(images), self._sample.labels)
        return self._redrawn[form]

    def harmless_form(self, before: Right, right_in: Callable[[Form], Right]) -> Form | None:
        """From which of the sample a net gets right as they are, and when redrawn in a form."""

        def harms(form: Form) -> bool:
            # What is more than ink on paper cannot be redrawn, whatever the net makes of the try.
            is_plain = [not ink or ink.clutter < MOST_CLUTTER for ink in self._inks]
            return _falls(before, right_in(form) & is_plain, self._sample.labels)

        if self._form is None:
            return None
        if not harms(self._form):
            return self._waived(self._form)
        form = self._form.model_copy(update=dict.fromkeys(_PROPERTIES))
        if harms(form):
            return None
        for name in _PROPERTIES:
            further = form.model_copy(update={name: getattr(self._form, name)})
            form = form if harms(further) else further
        return self._waived(form)

    def _waiving(self, form: Form) -> Form:
        """Without the objections that many of the sample meet, or a third of one class."""
        shape, labels = self._sample.images.shape[1:], self._sample.labels
        met = [set(form.objections(ink, shape)) for ink in self._inks]
        waived = []
        for reason in sorted(set().union(*met)):
            meets = np.array([reason in each for each in met])
            in_a_class = 3 * np.bincount(labels, meets) > np.bincount(labels)
            if meets.mean() > _MOST_REJECTED or in_a_class.any():
                waived.append(reason)
        return form.model_copy(update={"waived": tuple(waived)})


_checks: WeakKeyDictionary[Dataset, FormCheck] = WeakKeyDictionary()


def form_check(dataset: Dataset, is_drawn: bool) -> FormCheck:
    if dataset not in _checks:
        _checks[dataset] = FormCheck(dataset, is_drawn)
    return _checks[dataset]


def _falls(before: Right, after: Right, labels: NDArray[np.int32]) -> bool:
    """Any change flips some answers. A fall is two standard errors of that, or a tenth of all.

    It is also the loss of over a third of one class, if the others' losses make that unlikely.
    """
    right, lost, gained = (np.bincount(labels, x) for x in (before, before > after, after > before))
    chance = min(2 * math.sqrt(sum(lost + gained)), len(labels) / 10)
    rate_elsewhere = (lost.sum() - lost) / np.maximum(right.sum() - right, 1)
    # The binomial tail. Every class is a further chance of a false alarm.
    tail = scipy.special.betainc(np.maximum(lost, 1), right - lost + 1, rate_elsewhere)
    is_lost = (3 * (lost - gained) > right) & (tail < 0.05 / len(right))
    return bool(sum(lost - gained) > max(1, chance) or is_lost.any())
