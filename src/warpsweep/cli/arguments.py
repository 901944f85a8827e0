"""Command lines that mix flags with Hydra overrides."""

import argparse

from warpsweep.compose.overrides import quote_paths


def parse_with_overrides(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """Flags may stand between overrides."""
    args, more_overrides = parser.parse_known_args(argv)
    if flags := [word for word in more_overrides if word.startswith("-")]:
        parser.error(f"unknown flag {flags[0]}. Settings are written KEY=VALUE")
    args.overrides = quote_paths([*args.overrides, *more_overrides])
    return args
