"""Turns any failure of a command into one line and an exit status."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable

from castwise.errors import Error, printable
from castwise.tracebacks import keeps_tracebacks as keeps_tracebacks

_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as a shell reports SIGINT and SIGPIPE


def cause(error: BaseException) -> str:
    """What went wrong, on one line and without the place."""
    if isinstance(error, Error):
        message = error.message
    elif isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    else:
        message = f"{type(error).__name__}: {error}"
    return printable(" ".join(message.split()))


def diagnostic(error: BaseException, program: str) -> str:
    place = error.place if isinstance(error, Error) else None
    if place is None:
        return f"{program}: error: {cause(error)}"
    return f"{printable(place.file)}:{place.line}:{max(place.column, 1)}: error: {cause(error)}"


def exit_status(program: str, command: Callable[[], int]) -> int:
    """Runs a command. With CASTWISE_TRACEBACK set, a failure keeps its traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(
                f"{program}: warning: {message}", file=sys.stderr
            )
            return command()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes the stream again as it exits, and would report the same failure there.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if keeps_tracebacks():
            raise
        print(diagnostic(error, program), file=sys.stderr)
        return 1
