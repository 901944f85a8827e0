"""A trial folder as a classifier. It needs nothing outside the folder but a user's model file."""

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
from warpsweep.store.form import read_form
from warpsweep.text import shell_words, short_path

log = logging.getLogger(__name__)

# Wide enough for a GPU's shortened floats, and far narrower than a changed layer's effect.
_CONFIDENCE_TOLERANCE = 0.05


@dataclass(frozen=True)
class TrainedTrial:
    folder: TrialFolder
    config: Config
    classes: tuple[str, ...]
    image_shape: tuple[int, ...]
    view: View

    @classmethod
    def at(cls, path: Path, as_is: bool = False) -> Self:
        folder = TrialFolder(path)
        result = _usable_result(folder)
        shape = result.image_shape
        if shape is None:  # A result need not give it.
            if (evaluation := folder.read_evaluation()) is None:
                raise InputError(f"{path} has no evaluation.npz. Copy the whole folder")
            shape = evaluation["mistake_images"].shape[1:]
        config = folder.read_config()
        form = None if as_is else read_form(folder, config, result)
        # A named set's images were never stretched, so a new character keeps its shape too.
        how = (
            "pad"
            if form and config.data.source not in ("folder", "npz", "tfds")
            else config.data.fit
        )
        fit = Fit((shape[0], shape[1]), how, result.ground)
        return cls(folder, config, result.class_names, shape, View(fit, shape[2], form))

    def probabilities(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Reads the weights at each call, so that an ensemble holds one trial's at a time."""
        # Imported late, so that a wrong path is refused without waiting for JAX.
        from flax.errors import FlaxError

        from warpsweep.models import blaming_module
        from warpsweep.store.checkpoint import load_checkpoint
        from warpsweep.training.prediction import class_probabilities
        from warpsweep.training.scorer import Scorer, scored_variables

        variables = scored_variables(load_checkpoint(self.folder))
        scorer = Scorer.of(self.config, len(self.classes))
        preprocessor = self.folder.read_preprocessor()
        with blaming_module(self.config.model, self.image_shape):
            try:
                return class_probabilities(scorer, variables, preprocessor, images)
            except FlaxError as error:
                raise self._changed(str(error).partition(" (http")[0]) from error

    def check_module(self) -> None:
        """A user's file may have been edited since, in a way that still fits the weights."""
        evaluation = None if self.config.model.is_built_in else self.folder.read_evaluation()
        if evaluation is None or not len(kept := evaluation["mistake_indices"]):
            return
        now = self.probabilities(evaluation["mistake_images"])
        confidence = now[np.arange(len(kept)), evaluation["val_predictions"][kept]]
        if not np.allclose(
            confidence, evaluation["val_confidence"][kept], 0, _CONFIDENCE_TOLERANCE
        ):
            raise self._changed("It gives other answers on that trial's validation images.")

    def _changed(self, sign: str) -> InputError:
        return InputError(
            f"{self.config.model.target} has changed since {self.folder.path} was trained. {sign} "
            "Go back to the code of that time, or train again"
        )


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
