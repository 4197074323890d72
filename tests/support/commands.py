"""Runs the command-line tools in this process, which spares each test the imports."""

import contextlib
import importlib
import io
import os
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

ROOT = Path(__file__).parents[2]
IN_PROCESS = {
    "castwise": "castwise.tools.cli",
    "castwise-opt": "castwise.tools.opt",
    "filecheck": "filecheck.main",
}


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def command(program, *arguments, stdin=""):
    main = importlib.import_module(IN_PROCESS[program]).main
    out, err = io.StringIO(), io.StringIO()
    data = stdin if isinstance(stdin, bytes) else stdin.encode()
    with (
        mock.patch.object(sys, "argv", [program, *map(str, arguments)]),
        mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(data))),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            status = main()
        except SystemExit as stop:
            status = stop.code
    return Outcome(status or 0, out.getvalue(), err.getvalue())


def environment(**changes):
    """For a child process that should find this interpreter's scripts first."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**os.environ, "PATH": path, **changes}
