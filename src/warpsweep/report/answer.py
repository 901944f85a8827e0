"""What a ranking means, in plain words."""

from collections import Counter

from warpsweep.analysis.ranking import ConfigResults, Ranking
from warpsweep.text import counted, visible


def headline(ranking: Ranking) -> str:
    winner, objective = ranking.winner, ranking.objective
    if winner is None:
        if any(config.scores for config in ranking.configs):
            return (
                "No config can be recommended: each one that finished a seed diverged on another."
            )
        if ranking.statuses["finished"]:
            return f"No finished trial has a validation {objective.label}."
        return f"No trial has finished{' yet' if ranking.statuses['unfinished'] else ''}."
    if len(ranking.configs) == 1:
        return f"One config, with {objective.text(winner.mean)} validation {objective.label}."
    if winner.verdict == "unknown":
        return "This config leads, but that may be luck:"
    if tied := _having(ranking, "tied"):
        return f"Use this config, though its lead over {counted(len(tied), 'other')} may be luck:"
    if _having(ranking, "unknown"):
        return "Use this config, the best of those that can be judged:"
    if not any(config.testable for config in ranking.configs[1:]):
        return "Use this config, the only one that never diverged:"
    return "Use this config. Its lead is more than luck:"


def choice(ranking: Ranking) -> list[str]:
    """The settings that the headline points to."""
    return ranking.named_settings(ranking.winner) if ranking.winner else []


def explanation(ranking: Ranking) -> list[str]:
    """The sentences that follow the headline."""
    winner, objective = ranking.winner, ranking.objective
    if winner is None:
        return [tally(ranking), *["Try a lower optimizer.lr."] * bool(ranking.statuses["diverged"])]
    opening = "It scores" if objective.name == "accuracy" else f"Its {objective.label} is"
    scores = f"{opening} {objective.text(winner.mean)} on validation"
    if winner.interval:
        scores += f" (95% interval {interval_text(winner)})"
    if ranking.test_score is not None:
        scores += f" and {objective.text(ranking.test_score)} on the test set"
    seeds = len(winner.scores)
    sentences = [f"{scores}, {f'as the mean of {seeds} seeds' if seeds > 1 else 'with one seed'}."]
    if winner.statuses["pruned"]:
        sentences.append("Its other seeds were pruned, so those scores flatter it.")
    elif seeds == 1:
        sentences.append("One seed cannot show how much of a score is luck.")

    if tied := _having(ranking, "tied"):
        gap = objective.gap_text(winner.merit - tied[-1].merit)
        sentences.append(
            f"These seeds cannot tell it from {counted(len(tied), 'config')}, "
            f"{'up to ' if tied[1:] else ''}{gap} behind."
        )
    if worse := _having(ranking, "worse"):
        sentences.append(f"{counted(len(worse), 'config')} {'are' if worse[1:] else 'is'} worse.")
    if pruned := [c for c in _having(ranking, "unknown") if c.pruning and c is not winner]:
        sentences.append(
            f"Pruning left {counted(len(pruned), 'config')} unjudged, "
            "and one that starts slowly can end ahead."
        )
    unjudged = [c for c in _having(ranking, "unknown") if c.eligible and not c.pruning]
    if better := [config for config in unjudged if config.merit > winner.merit]:
        top = max(better, key=lambda config: config.merit)
        side, way = ("higher", "up") if objective.sign > 0 else ("lower", "down")
        sentences.append(
            f"{counted(len(better), 'config')} scored {side} on too few seeds to judge, "
            f"{way} to {objective.text(top.mean)} for {ranking.name(top)}."
        )
    if targets := visible(" and ".join(ranking.edited_targets)):
        sentences.append(
            f"The code of {targets} differs between trials, so each version is a config."
        )
    return [*sentences, *map(visible, ranking.data_notes), tally(ranking)]


def tally(ranking: Ranking) -> str:
    total = counted(ranking.statuses.total(), "trial")
    text = f"{total} of {counted(len(ranking.configs), 'config')}: "
    finished = ranking.statuses["finished"]
    text += (
        f"{finished:,} finished" if mishaps(ranking.statuses) or finished == 1 else "all finished"
    )
    text += "".join(f", {mishap}" for mishap in mishaps(ranking.statuses)) + "."
    if ranking.statuses["unfinished"]:
        text += " The answer may change when the rest have ended."
    if unscored := finished - sum(len(config.scores) for config in ranking.configs):
        text += f" Left out: {counted(unscored, 'trial')} with no {ranking.objective.label}."
    if ranking.repeats:
        text += f" Left out: {counted(ranking.repeats, 'repeat')} of a config and seed."
    return text


def mishaps(statuses: Counter[str]) -> list[str]:
    return [f"{n:,} {status}" for status, n in sorted(statuses.items()) if status != "finished"]


def interval_text(config: ConfigResults) -> str:
    return " to ".join(map(config.objective.text, config.interval)) if config.interval else "-"


def caveat(ranking: Ranking) -> str:
    images = "this validation set"
    if ranking.evaluation:
        images = f"these {len(ranking.evaluation['val_labels']):,} validation images"
    return (
        f"Intervals and verdicts cover the luck of the seed, not the luck of {images}: "
        "other images would shift the scores, and could reorder close configs."
    )


def _having(ranking: Ranking, verdict: str) -> list[ConfigResults]:
    return [config for config in ranking.configs if config.verdict == verdict]
