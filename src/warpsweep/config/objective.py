"""The score that reports, searches and halving rank by."""

from collections.abc import Iterable
from typing import NamedTuple

from warpsweep.config.schema import Config
from warpsweep.config.types import meant
from warpsweep.errors import InputError, suggest

# The scores that run from 0 to 1 by definition, and their names in a sentence.
_FRACTIONS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
}


class Objective(NamedTuple):
    name: str
    key: str  # In metrics.jsonl and result.json.
    sign: int  # `sign * score` is higher for the better config.
    label: str

    @property
    def test_key(self) -> str:
        return f"test_{self.name}"

    @property
    def is_fraction(self) -> bool:
        return self.name in _FRACTIONS

    def text(self, score: float | None) -> str:
        if score is None:
            return "-"
        is_moderate = score == 0 or 0.01 <= abs(score) < 1e6
        return format(score, ".2%" if self.is_fraction else ".4f" if is_moderate else ".3e")

    def gap_text(self, gap: float) -> str:
        return f"{100 * gap:.2f} points" if self.is_fraction else f"{gap:.3g}"


def objective_of(config: Config, name: str | None = None) -> Objective:
    """That of `name`, or else the config's own."""
    name = name or config.objective
    name = "accuracy" if name == "auto" else name
    if name not in (known := ["loss", *config.all_metrics]):
        raise InputError(f"{name} is not a metric of every trial. {suggest(name, known)}")
    is_minimized = name == "loss" or config.all_metrics[name].goal == "min"
    return Objective(name, f"val_{name}", -1 if is_minimized else 1, _FRACTIONS.get(name, name))


def refuse_mixed_objectives(configs: Iterable[Config], name: str | None = None) -> None:
    """Scores can be ranked together only if one function gave them all."""
    objectives = [(config, objective_of(config, name).name) for config in configs]
    if len(names := sorted({own for _, own in objectives})) > 1:
        raise InputError(
            f"these trials have different objectives, {' and '.join(names)}. "
            "Give a sweep one objective=NAME, or choose with warpsweep report --objective NAME"
        )
    # Label smoothing and class weights do not enter the recorded loss.
    scorers = [c.train.loss if own == "loss" else c.all_metrics[own] for c, own in objectives]
    definitions = [
        (one.import_path, meant(one.arguments()), one.code_digest, getattr(one, "goal", None))
        for one in scorers
    ]
    if any(definition != definitions[0] for definition in definitions):
        raise InputError(
            f"these trials cannot be ranked by {names[0]}: {scorers[0].key} differs between them "
            "in its function, fields or code, so their scores mean different things. "
            "Choose another objective, such as accuracy. "
            "A metric or loss in a file of its own is not affected by edits to the rest"
        )
