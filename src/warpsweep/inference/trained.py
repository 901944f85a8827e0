"""A trial folder as a classifier. It needs nothing outside the folder."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from warpsweep.config import Config
from warpsweep.data.fitting import Fit
from warpsweep.errors import InputError
from warpsweep.inference.views import View
from warpsweep.store import Result, TrialFolder, find_trials
from warpsweep.store.code import with_saved_code
from warpsweep.store.form import read_form
from warpsweep.text import shell_words, short_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedTrial:
    folder: TrialFolder
    config: Config
    classes: tuple[str, ...]
    image_shape: tuple[int, ...]
    view: View

    @classmethod
    def at(cls, path: Path, as_is: bool = False, code: str = "saved") -> Self:
        folder = TrialFolder(path)
        result = _usable_result(folder)
        if (shape := result.image_shape) is None:
            raise InputError(f"{path / 'result.json'} is damaged: it has no image_shape")
        config = folder.read_config()
        if code != "current":
            config = with_saved_code(path, config)
        else:
            config = config.with_current_code(here_first=True)
        form = None if as_is else read_form(folder, config, result)
        # A named set's images were never stretched, so a new character keeps its shape too.
        how = "pad" if form and "fit" not in config.data.model_fields_set else config.data.fit
        fit = Fit((shape[0], shape[1]), how, result.ground)
        return cls(folder, config, result.class_names, shape, View(fit, shape[2], form))

    def probabilities(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Reads the weights at each call, so that an ensemble holds one trial's at a time."""
        # Imported late, so that a wrong path is refused without waiting for JAX.
        from warpsweep.store.checkpoint import load_checkpoint
        from warpsweep.training.prediction import class_probabilities
        from warpsweep.training.scorer import scored_variables

        variables = scored_variables(load_checkpoint(self.folder, config=self.config))
        preprocessor = self.folder.read_preprocessor()
        return class_probabilities(self.config, len(self.classes), variables, preprocessor, images)


def _usable_result(folder: TrialFolder) -> Result:
    path, typed = folder.path, shell_words([short_path(folder.path)])
    if not folder.exists():
        if find_trials(path):
            raise InputError(
                f"{path} is a sweep, not a trial. warpsweep report {typed} names its best trials"
            )
        problem = "is not a trial folder" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}")
    result = folder.read_result()
    if result is None or result.status == "failed":
        problem = "failed (see its error.log)" if result else "has not finished"
        raise InputError(f"{path} {problem}. To go on with it: warpsweep resume {typed}")
    if result.status == "diverged":
        raise InputError(f"{path} diverged, so its weights are not numbers. Choose another trial")
    if not (folder.checkpoint_steps() and folder.preprocessor_file.exists()):
        raise InputError(f"{folder.checkpoint} is missing or incomplete. Copy the whole folder")
    if result.status == "pruned":
        log.warning(f"{path} was pruned, so its weights are those of epoch {result.epochs}")
    return result
