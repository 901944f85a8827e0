"""What a ranking means, in plain words."""

from collections import Counter

from warpsweep.analysis.ranking import ConfigResults, Ranking
from warpsweep.text import counted, percent, visible


def headline(ranking: Ranking) -> str:
    winner = ranking.winner
    if winner is None:
        if ranking.statuses["finished"]:
            return (
                "No config can be recommended: each one that finished a seed diverged on another."
            )
        return f"No trial has finished{' yet' if ranking.statuses['unfinished'] else ''}."
    if len(ranking.configs) == 1:
        return f"One config, with {percent(winner.mean)} validation accuracy."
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
    winner = ranking.winner
    if winner is None:
        return [tally(ranking), *["Try a lower optimizer.lr."] * bool(ranking.statuses["diverged"])]
    scores = f"It scores {percent(winner.mean)} on validation"
    if winner.interval:
        scores += f" (95% interval {interval_text(winner)})"
    if ranking.test_accuracy is not None:
        scores += f" and {percent(ranking.test_accuracy)} on the test set"
    seeds = len(winner.accuracies)
    sentences = [f"{scores}, {f'as the mean of {seeds} seeds' if seeds > 1 else 'with one seed'}."]
    if winner.statuses["pruned"]:
        sentences.append("Its other seeds were pruned, so those scores flatter it.")
    elif seeds == 1:
        sentences.append("One seed cannot show how much of a score is luck.")

    if tied := _having(ranking, "tied"):
        gap = 100 * ((winner.mean or 0) - (tied[-1].mean or 0))
        sentences.append(
            f"These seeds cannot tell it from {counted(len(tied), 'config')}, "
            f"{'up to ' if tied[1:] else ''}{gap:.2f} points behind."
        )
    if worse := _having(ranking, "worse"):
        sentences.append(f"{counted(len(worse), 'config')} {'are' if worse[1:] else 'is'} worse.")
    if pruned := [c for c in _having(ranking, "unknown") if c.pruning and c is not winner]:
        sentences.append(
            f"Pruning left {counted(len(pruned), 'config')} unjudged, "
            "and one that starts slowly can end ahead."
        )
    higher = [c for c in _having(ranking, "unknown") if (c.mean or 0) > (winner.mean or 0)]
    if higher := [config for config in higher if config.eligible and not config.pruning]:
        top = max(higher, key=lambda config: config.mean or 0)
        sentences.append(
            f"{counted(len(higher), 'config')} scored higher on too few seeds to judge, "
            f"up to {percent(top.mean)} for {ranking.name(top)}."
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
    if ranking.repeats:
        text += f" Left out: {counted(ranking.repeats, 'repeat')} of a config and seed."
    return text


def mishaps(statuses: Counter[str]) -> list[str]:
    return [f"{n:,} {status}" for status, n in sorted(statuses.items()) if status != "finished"]


def interval_text(config: ConfigResults) -> str:
    return " to ".join(map(percent, config.interval)) if config.interval else "-"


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
