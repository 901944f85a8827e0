"""The error that users see as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Refused input. The message names the key or file at fault."""


def suggest(word: str, options: Iterable[str]) -> str:
    """A sentence that offers the option nearest to a misspelt word, or else all of them."""
    options = sorted(options)
    if nearest := get_close_matches(word, options, n=1, cutoff=0.75):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(options)}."
