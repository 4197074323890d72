"""Collects `.mlir` files as tests, and runs their `// RUN:` lines as lit would.

A RUN line is a shell command in which `%s` is the file and `%t` a scratch file. A plain pipeline of
the project's own tools runs in this process; anything else goes to bash.
"""

import itertools
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
from commands import IN_PROCESS, Outcome, command, environment


def run_lines(source):
    joined = re.sub(r"\\\n\s*// RUN:", " ", source)
    return [line.strip() for line in re.findall(r"(?m)^\s*// RUN:(.*)$", joined)]


def execute(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(lexer)
    stages = [list(stage) for pipe, stage in itertools.groupby(words, "|".__eq__) if not pipe]
    operators = {word for word in words if not word.strip(lexer.punctuation_chars)}
    if operators - {"|"} or any(stage[0] not in IN_PROCESS for stage in stages):
        shell = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(shell, capture_output=True, text=True, env=environment())
        return Outcome(done.returncode, done.stdout, done.stderr)
    outcome = Outcome(0, "", "")
    for stage in stages:
        piped = outcome.out
        outcome = command(*stage, stdin=piped)
        if outcome.status:
            return outcome._replace(err=f"{outcome.err}\ninput of {stage[0]}:\n{piped}")
    return outcome


class MlirFile(pytest.File):
    def collect(self):
        lines = run_lines(self.path.read_text(encoding="utf-8"))
        if not lines:
            raise self.CollectError(f"{self.path} has no `// RUN:` line")
        for number, line in enumerate(lines, 1):
            yield RunLine.from_parent(self, name=f"run{number}", line=line)


class RunLine(pytest.Item):
    def __init__(self, *, line, **keywords):
        super().__init__(**keywords)
        self.line = line

    def runtest(self):
        with tempfile.TemporaryDirectory() as scratch:
            paths = {"%s": self.path, "%t": Path(scratch, "scratch")}
            line = re.sub("%[st]", lambda found: shlex.quote(str(paths[found[0]])), self.line)
            status, out, err = execute(line)
        if status:
            pytest.fail(f"$ {line}\nexit status {status}\n{out}{err}", pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.line
