"""Divide trials into packs that fit in memory and keep every worker busy."""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

from warpsweep.sweep.trial import Trial


def plan_packs(
    trials: Sequence[Trial], workers: int, most_by_key: Mapping[str, int], *, vectorize: bool
) -> list[list[Trial]]:
    """Packs, largest first. `most_by_key` limits their size for each `Config.pack_key`.

    Without vmap, trials gain from a pack only by sharing batches, so a pack is one stream.
    """
    streams: dict[str, dict[Hashable, list[Trial]]] = {}
    for trial in trials:
        config = trial.config
        streams.setdefault(config.pack_key(), {}).setdefault(config.stream_key(), []).append(trial)

    # Lay the trials in a row, give each worker an equal stretch, and cut packs at the joins too.
    pieces: dict[tuple[int, str, Hashable], list[Trial]] = {}
    position = 0
    for key, by_stream in streams.items():
        for stream, members in by_stream.items():
            for trial in members:
                stretch = position * workers // len(trials)
                pieces.setdefault((stretch, key, None if vectorize else stream), []).append(trial)
                position += 1

    packs = []
    for (_, key, _), piece in pieces.items():
        count = math.ceil(len(piece) / most_by_key[key])
        edges = [len(piece) * part // count for part in range(count + 1)]
        packs += [piece[start:end] for start, end in pairwise(edges)]
    return sorted(packs, key=len, reverse=True)
