"""Users' text, made safe to show, and the few formats that every output shares."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

# Control codes, line separators, overrides of the writing direction, and what XML cannot hold.
_UNSHOWABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """With each character that would steer a terminal or a page written as its escape."""
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, length: int) -> str:
    """Cut in the middle, since names often differ only in their ends."""
    text = visible(text)
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[-((length - 1) // 2) :]}"


def shell_words(words: Iterable[str]) -> str:
    return " ".join(map(_shell_word, words))


def _shell_word(word: str) -> str:
    if word == visible(word):
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"


def uninterpolated(text: str) -> str:
    """As OmegaConf must be given it, to give it back unchanged."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def short_path(path: Path) -> str:
    """Relative if it lies under the working directory, and never mistaken for a flag."""
    path = path.absolute()
    text = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return f"./{text}" if text.startswith(("-", "~")) else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.2%}"
