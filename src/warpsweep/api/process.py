"""Run a command in a process of its own.

Hydra, W&B and JAX each keep global state, and the caller may be using any of them. A fresh process
disturbs none of it, and imports the user's model file as it stands now.
"""

import logging
import os
import pkgutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection
from typing import Any

from loky.backend import get_context

from warpsweep.errors import InputError
from warpsweep.terminal import outlive_readers


def in_own_process(command: str, *args: object) -> Any:
    """Call `MODULE:FUNCTION` of this package, named so that the caller never imports it."""
    # Unlike multiprocessing, loky does not import the caller's script again.
    context = get_context("loky")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, command, args))
    process.start()
    theirs.close()
    try:
        while isinstance(message := ours.recv(), logging.LogRecord):
            _show(message)
    except EOFError:
        message = RuntimeError("warpsweep's process was killed, perhaps for lack of memory")
    finally:
        ours.close()  # After an interrupt, this is what tells it to stop.
        process.join()
    if isinstance(message, Exception):
        raise message
    return message


def _show(record: logging.LogRecord) -> None:
    """Through the caller's logging if there is any, and else as the command line would."""
    if record.levelno < logging.getLogger("warpsweep").level:
        return
    if (logger := logging.getLogger(record.name)).hasHandlers():
        logger.handle(record)
    else:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        with suppress(BrokenPipeError):  # Training goes on when nobody reads of it.
            print(level + record.getMessage(), file=sys.stderr, flush=True)


class _Forwarder(QueueHandler):
    queue: Any

    def enqueue(self, record: object) -> None:
        assert self.lock is not None
        with self.lock, suppress(OSError):  # The caller may have stopped listening.
            self.queue.send(record)


def _serve(caller: Connection, command: str, args: tuple[object, ...]) -> None:
    outlive_readers()
    finished = threading.Event()

    def stop_with_caller() -> None:
        with suppress(EOFError, OSError):
            caller.recv()
        if not finished.is_set():
            os.kill(os.getpid(), signal.SIGTERM)

    # Ctrl-C reaches the caller too, and a second interrupt would cut the tidying short.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.environ.pop("FORCE_COLOR", None)  # Jupyter sets it, and cannot show the terminal's bar.
    forwarder = _Forwarder(caller)  # type: ignore[arg-type]
    logger = logging.getLogger("warpsweep")
    logger.handlers, logger.propagate = [forwarder], False
    logger.setLevel(logging.INFO)
    try:
        threading.Thread(target=stop_with_caller, daemon=True).start()
        outcome = pkgutil.resolve_name(f"warpsweep.{command}")(*args)
    except KeyboardInterrupt:
        outcome = RuntimeError("warpsweep's process was stopped")
    except (InputError, OSError) as error:
        outcome = error
    except Exception:  # As text, since not every exception can be pickled.
        outcome = RuntimeError(traceback.format_exc())
    finished.set()
    forwarder.enqueue(outcome)
