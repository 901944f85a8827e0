"""What to type next: each config's overrides, and the commands that a report ends with."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from warpsweep.analysis.ranking import ConfigResults, Ranking
from warpsweep.analysis.trials import status_of
from warpsweep.config import Config
from warpsweep.report.overrides import overrides_for, value_text
from warpsweep.store import Trial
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
    seeds: dict[ConfigResults, list[int]]


def config_overrides(ranking: Ranking, configs: Sequence[ConfigResults]) -> list[list[str]]:
    """What `warpsweep train` needs to train each config, whatever the seed and W&B settings."""
    return [[o for o in own if not o.startswith("wandb.")] for own in _overrides(ranking, configs)]


def with_code_at_hand(config: Config) -> Config | None:
    """With the folders that hold its code today. None if that has been edited, or is gone."""
    components = config.components().values()
    if not any(one.code_folder for one in components):
        return config
    digests = [one.code_digest for one in components]
    for here_first in (False, True):  # The project may have been copied.
        current = config.with_current_code(here_first=here_first)
        if [one.code_digest for one in current.components().values()] == digests:
            return current
    return None


def next_steps(ranking: Ranking, roots: Sequence[Path], flags: Sequence[str]) -> list[Step]:
    """`flags` are those that this report was made with."""
    if not ranking.winner:
        return []
    rerun = ["warpsweep", *_rerun(ranking.winner.example, _data_path(ranking))]
    steps = [Step("Rerun the winner", [shell_words(rerun)])]
    if task := _more_seeds(ranking) or _pruned_to_the_end(ranking):
        folder = _unused_sibling(roots[0], task.suffix)
        commands = _training(ranking, task, folder)
        commands.append(["report", *map(short_path, [*roots, folder]), *flags])
        saved = any(words[0] == "rerun" for words in commands)
        purpose = f"{task.purpose}{', on the code saved with them' * saved}, and report again"
        steps.append(Step(purpose, [shell_words(["warpsweep", *c]) for c in commands]))
    return steps


def _training(ranking: Ranking, task: _Task, folder: Path) -> list[list[str]]:
    """`train` would give other configs once the code is edited. `rerun` runs the saved code."""
    current = [config for config in task.seeds if with_code_at_hand(config.example.config)]
    trials = [
        [*own, f"seed={seed}"]
        for config, own in zip(current, _overrides(ranking, current), strict=True)
        for seed in task.seeds[config]
    ]
    commands = [
        ["train", "-m", *(key + ",".join(values) for key, values in grid.items())]
        for grid in _merged(trials)
    ]
    for config in (config for config in task.seeds if config not in current):
        rerun = _rerun(config.example, _data_path(ranking))
        commands += [[*rerun, f"seed={seed}"] for seed in task.seeds[config]]
    for number, words in enumerate(commands, 1):
        place = short_path(folder / f"part{number}" if commands[1:] else folder)
        is_sweep = words[0] == "train"
        words += [f"hydra.sweep.dir={value_text(place)}"] if is_sweep else ["--out", place]
    return commands


def _rerun(trial: Trial, data_path: Path | None) -> list[str]:
    has_moved = data_path and data_path != trial.config.data.path
    moved = [f"data.path={value_text(str(data_path))}"] if has_moved else []
    return ["rerun", short_path(trial.folder.path), *moved]


def _more_seeds(ranking: Ranking) -> _Task | None:
    contenders, whom = _contenders(ranking)
    if not contenders:
        return None
    used = {trial.config.seed for config in ranking.configs for trial in config.trials}
    # Not lower ones, which a folder left out of this report is likely to have.
    later = (seed % _SEED_LIMIT for seed in itertools.count(max(used)))
    seeds = list(itertools.islice((seed for seed in later if seed not in used), _NEW_SEEDS))
    return _Task(f"Add {_NEW_SEEDS} seeds to {whom}", "seeds", dict.fromkeys(contenders, seeds))


def _pruned_to_the_end(ranking: Ranking) -> _Task | None:
    """The very seeds that were pruned: a config is judged only once none of its seeds is."""
    pruned = [c for c in ranking.configs if c.pruning and not c.statuses["diverged"]]
    if not (chosen := pruned[:_MOST_PRUNED]):
        return None
    seeds = {c: [t.config.seed for t in c.trials if status_of(t) == "pruned"] for c in chosen}
    whom = f"{'' if chosen == pruned else 'first '}{counted(len(chosen), 'pruned config')}"
    return _Task(f"Train the {whom} to the end", "unpruned", seeds)


def _contenders(ranking: Ranking) -> tuple[list[ConfigResults], str]:
    """The configs that more seeds could decide between, and words for them."""
    winner, *others = ranking.configs
    tied = [config for config in others if config.verdict == "tied"]
    untested = [c for c in others if c.eligible and c.verdict == "unknown" and not c.pruning]
    if winner.pruning:
        return [], ""
    if winner.interval:
        least = min(ranking.objective.sign * end for end in winner.interval)
        untested = [config for config in untested if config.merit >= least]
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
    path, lines = _data_path(ranking), []
    for trial in (config.example for config in configs):
        config = with_code_at_hand(trial.config) or trial.config
        config = config if path == config.data.path else config.with_values({"data.path": path})
        lines.append(overrides_for(config, ranking.defaults, ranking.keys, trial.overrides))
    return lines


def _data_path(ranking: Ranking) -> Path | None:
    """The trials saw the same data, but it may have moved between them."""
    trials = (trial for config in ranking.configs for trial in [config.example, *config.trials])
    places = dict.fromkeys(trial.config.data.path for trial in trials)
    return min(places, key=lambda path: path is not None and not path.exists())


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
