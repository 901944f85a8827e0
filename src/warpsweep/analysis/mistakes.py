"""Where the winner goes wrong, from its evaluation.npz."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Mistake(NamedTuple):
    image: NDArray[Any]
    actual: str
    predicted: str
    confidence: float


def confusions(evaluation: Mapping[str, Any]) -> Counter[tuple[int, int]]:
    """The count of validation images by actual and predicted class."""
    labels, predictions = evaluation["val_labels"], evaluation["val_predictions"]
    return Counter(zip(labels.tolist(), predictions.tolist(), strict=True))


def confident_mistakes(evaluation: Mapping[str, Any], classes: Sequence[str]) -> list[Mistake]:
    """The most confident first."""
    return [
        Mistake(
            image,
            classes[evaluation["val_labels"][index]],
            classes[evaluation["val_predictions"][index]],
            float(evaluation["val_confidence"][index]),
        )
        for index, image in zip(
            evaluation["mistake_indices"], evaluation["mistake_images"], strict=True
        )
    ]
