"""Reads the files that a command names, and writes its results whole or not at all."""

from __future__ import annotations

import contextlib
import os
import secrets
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from castwise.dialects import text

STANDARD_STREAM = "-"


def display_name(path: str) -> str:
    return "<stdin>" if path == STANDARD_STREAM else path


def read_text(path: str) -> str:
    data = sys.stdin.buffer.read() if path == STANDARD_STREAM else Path(path).read_bytes()
    return text.decode(data, display_name(path))


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[BinaryIO]:
    """A stream whose content takes the place of `path` only if the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or /dev/null must stay one
        with open(path, "wb") as stream:
            yield stream
        return
    final = Path(path).resolve()
    partial = final.with_name(f".castwise-{secrets.token_hex(8)}")
    try:
        with open(partial, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if final.exists():
            partial.chmod(final.stat().st_mode)
        partial.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_text(path: str | Path, content: str) -> None:
    if path == STANDARD_STREAM:
        sys.stdout.write(content)
        sys.stdout.flush()
    else:
        with replacing(path) as stream:
            stream.write(content.encode())
