"""What a trial's net is shown of an image file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from warpsweep.data.decoding import map_chunks
from warpsweep.data.files import refuse_all
from warpsweep.data.fitting import Fit
from warpsweep.data.form import Form, Images
from warpsweep.data.ink import Ink, find_ink
from warpsweep.data.pixels import File, read_image, stack, with_channels
from warpsweep.errors import InputError

# A JPEG is read at this side or more when its ink is looked for, which may be small and thin.
_SIDE_FOR_INK = 700


class Seen(NamedTuple):
    images: Images
    redrawn: set[str]
    rejected: dict[str, str]  # The reason, by file.
    faults: list[str]


class View(NamedTuple):
    """Equal for trials that see every file alike."""

    fit: Fit
    channels: int
    form: Form | None

    def look_at(self, files: Sequence[str]) -> Seen:
        chunks = list(map_chunks(self._look_at_chunk, files, len(files)))
        refuse_all([fault for chunk in chunks for fault in chunk.faults], "files cannot be used")
        return Seen(
            np.concatenate([chunk.images for chunk in chunks]),
            {file for chunk in chunks for file in chunk.redrawn},
            {file: reason for chunk in chunks for file, reason in chunk.rejected.items()},
            [],
        )

    def _look_at_chunk(self, files: list[File]) -> Seen:
        fitted, faults = [], []
        for file in files:
            try:
                fitted.append(self.fit.apply(read_image(file, self.fit.side_read)))
            except InputError as error:
                faults.append(str(error))
        if faults:
            return Seen(np.empty(0, np.uint8), set(), {}, faults)
        seen = Seen(with_channels(stack(fitted), self.channels).copy(), set(), {}, [])
        if not self.form:
            return seen
        # `data.fit=ink` has redrawn every image already.
        is_drawn, shape = self.fit.how == "ink", seen.images.shape[1:]
        for row in self.form.strangers(seen.images):
            ink = self._ink_in_frame(read_image(files[row], _SIDE_FOR_INK))
            if reason := self.form.objection(ink, shape):
                seen.rejected[str(files[row])] = reason
            if not is_drawn:
                seen.images[row] = self.form.draw(ink, shape, crops=self.fit.how == "crop")
                seen.redrawn.add(str(files[row]))
        return seen

    def _ink_in_frame(self, picture: Image.Image) -> Ink | None:
        """The picture's ink, with its box where the trial's `data.fit` would put it."""
        if not (ink := find_ink(picture)):
            return None
        frame, own = np.array(self.fit.size), np.array(picture.size[::-1])
        scales = frame / own
        scale = {"stretch": scales, "crop": scales.max()}.get(self.fit.how, scales.min())
        return ink._replace(box=((ink.box.reshape(2, 2) - own / 2) * scale + frame / 2).ravel())
