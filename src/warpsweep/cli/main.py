"""The `warpsweep` command."""

import argparse
import gc
import logging
import signal
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from importlib.metadata import version

from warpsweep.errors import InputError
from warpsweep.terminal import outlive_readers

_COMMANDS = {
    "train": "train one trial, or a sweep with -m or sweep=NAME",
    "resume": "go on with a sweep or trial that was interrupted or failed",
    "rerun": "train an earlier trial again, with or without overrides",
    "report": "rank a sweep's configs, say which differences are real, and write report.html",
    "dashboard": "save a W&B workspace for a sweep",
    "preview": "draw what a distortion does to your images",
    "predict": "label images with a trial, or with several as an ensemble",
}
_ONLY_PRINT = {"-h", "--help", "--hydra-help", "-c", "--cfg", "-i", "--info", "--shell-completion"}
# At Python's usual 700, the collector searches all that has been imported, again and again.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_REFUSED, _INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    outlive_readers()
    argv = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="warpsweep",
        description="Find which settings train a small CNN best.\n\ncommands:\n"
        + "\n".join(f"  {name:10} {summary}" for name, summary in _COMMANDS.items()),
        epilog="Start with: warpsweep train -m sweep=quickstart\nMore: warpsweep COMMAND --help",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"warpsweep {version('warpsweep')}")
    parser.add_argument("command", choices=_COMMANDS, metavar="COMMAND")
    command = parser.parse_args(argv[:1]).command

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    _send_notices_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # Each command has a module of its name, imported only now so that --help is quick.
        with _head_start(command, argv):
            status: int = import_module(f"warpsweep.cli.{command}").run(argv[1:])
        return status
    except (InputError, OSError) as error:
        _print_with_notes(f"error: {error}", error)
        return _REFUSED
    except KeyboardInterrupt as interrupt:
        _print_with_notes("interrupted", interrupt)
        return _INTERRUPTED


def _head_start(command: str, argv: Sequence[str]) -> AbstractContextManager[None]:
    if command not in ("train", "resume", "rerun") or _ONLY_PRINT.intersection(argv):
        return nullcontext()
    from warpsweep.processes import head_start

    sweeping = (word in ("-m", "--multirun") or word.startswith("sweep=") for word in argv)
    return head_start(is_sweep=command == "resume" or any(sweeping))


def _print_with_notes(message: str, error: BaseException) -> None:
    print(f"warpsweep: {message}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, because the progress bar swaps sys.stderr to keep itself whole.
        print(level + record.getMessage(), file=sys.stderr, flush=True)


def _send_notices_to_stderr() -> None:
    logger = logging.getLogger("warpsweep")
    logger.handlers = [_Notices()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
