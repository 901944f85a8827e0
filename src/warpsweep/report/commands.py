"""What to type next: each config's overrides, and the commands that a report ends with."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from warpsweep.analysis.overrides import overrides_for, value_text
from warpsweep.analysis.ranking import ConfigResults, Ranking
from warpsweep.config import Config, DataConfig
from warpsweep.text import counted, shell_words, short_path

_MOST_CONTENDERS = 12
_MOST_UNTESTED = 5
_MOST_PRUNED = 3
_NEW_SEEDS = 3
_SEED_LIMIT = 2**32

_Grid = dict[str, tuple[str, ...]]  # By the part of an override that ends with `=`.


class Step(NamedTuple):
    purpose: str
    commands: list[str]


class _Task(NamedTuple):
    purpose: str
    suffix: str  # Of its folder's name.
    trials: list[list[str]]  # The overrides of each.


def config_overrides(ranking: Ranking, configs: Sequence[ConfigResults]) -> list[list[str]]:
    """What `warpsweep train` needs to train each config, whatever the seed and W&B settings."""
    return [[o for o in own if not o.startswith("wandb.")] for own in _overrides(ranking, configs)]


def next_steps(ranking: Ranking, roots: Sequence[Path], flags: Sequence[str]) -> list[Step]:
    """`flags` are those that this report was made with."""
    if not ranking.winner:
        return []
    example, data = ranking.winner.example, _data_at_hand(ranking)
    rerun = ["warpsweep", "rerun", short_path(example.folder.path)]
    if data.path and data.path != example.config.data.path:
        rerun.append(f"data.path={value_text(str(data.path))}")
    steps = [Step("Rerun the winner", [shell_words(rerun)])]

    if task := _more_seeds(ranking) or _pruned_to_the_end(ranking):
        grids, folder = _merged(task.trials), _unused_sibling(roots[0], task.suffix)
        commands = []
        for number, grid in enumerate(grids, 1):
            place = short_path(folder / f"part{number}" if grids[1:] else folder)
            axes = [key + ",".join(values) for key, values in grid.items()]
            commands.append(["train", "-m", *axes, f"hydra.sweep.dir={value_text(place)}"])
        commands.append(["report", *map(short_path, [*roots, folder]), *flags])
        purpose = f"{task.purpose}, and report again"
        steps.append(Step(purpose, [shell_words(["warpsweep", *c]) for c in commands]))
    return steps


def _more_seeds(ranking: Ranking) -> _Task | None:
    contenders, whom = _contenders(ranking)
    if not contenders:
        return None
    used = {trial.config.seed for config in ranking.configs for trial in config.trials}
    # Not lower ones, which a folder left out of this report is likely to have.
    later = (seed % _SEED_LIMIT for seed in itertools.count(max(used)))
    seeds = list(itertools.islice((seed for seed in later if seed not in used), _NEW_SEEDS))
    trials = [[*own, f"seed={seed}"] for own in _overrides(ranking, contenders) for seed in seeds]
    return _Task(f"Add {_NEW_SEEDS} seeds to {whom}", "seeds", trials)


def _pruned_to_the_end(ranking: Ranking) -> _Task | None:
    """The very seeds that were pruned: a config is judged only once none of its seeds is."""
    pruned = [c for c in ranking.configs if c.pruning and not c.statuses["diverged"]]
    if not (chosen := pruned[:_MOST_PRUNED]):
        return None
    trials = [
        [*own, f"seed={trial.config.seed}"]
        for config, own in zip(chosen, _overrides(ranking, chosen), strict=True)
        for trial in config.trials
        if trial.status == "pruned"
    ]
    whom = f"{'' if chosen == pruned else 'first '}{counted(len(chosen), 'pruned config')}"
    return _Task(f"Train the {whom} to the end", "unpruned", trials)


def _contenders(ranking: Ranking) -> tuple[list[ConfigResults], str]:
    """The configs that more seeds could decide between, and words for them."""
    winner, *others = ranking.configs
    tied = [config for config in others if config.verdict == "tied"]
    untested = [c for c in others if c.eligible and c.verdict == "unknown" and not c.pruning]
    if winner.pruning:
        return [], ""
    if winner.interval:
        untested = [c for c in untested if (c.mean or 0) >= winner.interval[0]]
        if not (tied or untested):
            return [], ""
    untested = untested[: _MOST_UNTESTED - (not winner.testable)]
    chosen = tied[: _MOST_CONTENDERS - 1 - len(untested)]
    first = "" if chosen == tied else "first "
    names = ["the winner"]
    names += [f"the {first}{counted(len(chosen), 'config')} tied with it"] if chosen else []
    names += [f"{counted(len(untested), 'untested rival')}"] if untested else []
    return [winner, *chosen, *untested], " and ".join(names)


def _overrides(ranking: Ranking, configs: Sequence[ConfigResults]) -> list[list[str]]:
    data = _data_at_hand(ranking)
    return [
        overrides_for(_with_path(t.config, data.path), ranking.keys, t.folder.read_overrides())
        for t in (config.example for config in configs)
    ]


def _with_path(config: Config, path: Path | None) -> Config:
    if path == config.data.path:
        return config
    return config.with_values({"data": config.data.with_values({"path": path})})


def _data_at_hand(ranking: Ranking) -> DataConfig:
    """The trials saw the same data, but it may have moved between them."""
    places = dict.fromkeys(t.config.data for c in ranking.configs for t in [c.example, *c.trials])
    return min(places, key=lambda data: data.path is not None and not data.path.exists())


def _merged(trials: Sequence[Sequence[str]]) -> list[_Grid]:
    """Few grids that hold just these trials, since each command pays for starting up."""
    parts = [[line.partition("=") for line in lines] for lines in trials]
    grids: list[_Grid] = [{key + sign: (value,) for key, sign, value in own} for own in parts]
    for key in dict.fromkeys(["seed=", *(key for grid in grids for key in grid)]):
        alike: dict[frozenset[object], _Grid] = {}
        for grid in grids:
            rest = frozenset((k, k == key or frozenset(values)) for k, values in grid.items())
            if (first := alike.setdefault(rest, grid)) is not grid:
                first[key] += grid[key]
        grids = list(alike.values())
    return grids


def _unused_sibling(root: Path, suffix: str) -> Path:
    root = root.resolve()
    if (root.parent / "multirun.yaml").exists():  # A trial: nothing may be added to its sweep.
        root = root.parent
    names = (f"{root.name}-{suffix}{n if n > 1 else ''}" for n in itertools.count(1))
    return next(root.parent / name for name in names if not (root.parent / name).exists())
