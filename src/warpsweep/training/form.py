"""Keep of a data set's form only what a trained net loses nothing by."""

import math
from collections.abc import Callable
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from warpsweep.data import Dataset, Split
from warpsweep.data.form import Form, as_picture, evenly
from warpsweep.data.ink import Ink, find_ink

_IMAGES_CHECKED = 384
_PROPERTIES = ("size", "centre", "weight")

Right = NDArray[np.bool_]


class FormCheck:
    """A sample of a data set's validation images, redrawn once for all its trials."""

    def __init__(self, dataset: Dataset) -> None:
        self.rows = evenly(np.arange(dataset.val.size), _IMAGES_CHECKED)
        self._sample, self._form = dataset.val.select(self.rows), Form.of(dataset)
        self._redrawn: dict[Form, Split] = {}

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
        if self._form is None or not _falls(before, right_in(self._form)):
            return self._form
        form = self._form.model_copy(update=dict.fromkeys(_PROPERTIES))
        if _falls(before, right_in(form)):
            return None
        for name in _PROPERTIES:
            further = form.model_copy(update={name: getattr(self._form, name)})
            form = form if _falls(before, right_in(further)) else further
        return form


_checks: WeakKeyDictionary[Dataset, FormCheck] = WeakKeyDictionary()


def form_check(dataset: Dataset) -> FormCheck:
    if dataset not in _checks:
        _checks[dataset] = FormCheck(dataset)
    return _checks[dataset]


def _falls(before: Right, after: Right) -> bool:
    """Any change flips some answers. A fall is two standard errors of that, or a tenth of all."""
    lost, gained = int(np.sum(before & ~after)), int(np.sum(after & ~before))
    return lost - gained > max(1, min(2 * math.sqrt(lost + gained), len(before) / 10))
