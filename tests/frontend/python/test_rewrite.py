"""A rewritten function is the same function, from whatever kind of source it comes."""

import importlib.util
import linecache
import subprocess
import sys
import textwrap
import traceback

import numpy as np
import pytest
from sequences import assert_like_python, evaluated, three
from tracing import digest, run, traced

import castwise as cw
from castwise.frontend.hooks.follower import HOOKS
from castwise.frontend.python.rewrite import rewritten

SEEN = 0


def module_of(tmp_path, text, encoding="utf-8"):
    (tmp_path / "user.py").write_bytes(textwrap.dedent(text).encode(encoding))
    spec = importlib.util.spec_from_file_location("user", tmp_path / "user.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


class Shape:
    __secret = 2

    def area(self):
        return self.__secret


class Square(Shape):
    def area(self, /, *more, by=1, **named):
        __local = super().area() * by
        return __local + sum(more) + len(named)


def every_statement(x):
    global SEEN
    import math as m
    from operator import neg

    first, *rest = [SEEN := 3, 4, 5]
    total: int = first
    for SEEN in rest:
        total += SEEN
    else:
        total -= 1
    names = {SEEN: SEEN for SEEN in range(2)}
    while (total := total - 1) > 5 and not 0 < total < 3:
        continue
    try:
        del names[5]
    except* KeyError:
        total += 100
    finally:
        total *= 2
    match names, total:
        case {0: zero, **others}, int(number) if number:
            total += zero + len(others)

    def pairs(step=SEEN):
        yield from ((k, step) for k in range(2) if k not in (7,))

    class Local:
        size = 2

    with np.errstate(all="ignore"):
        total += sum(a * b for a, b in pairs()) + Local.size + m.floor(neg(-1.5))
    assert total, "never"
    return x * total + Square().area(1, 2, by=3, c=0), f"{total:>{SEEN}}{first!r}", SEEN


def test_every_kind_of_statement():
    assert_like_python(lambda jit: jit(every_statement)(three()), evaluated)


def test_outside_a_trace_the_hooks_are_plain_python():
    assert_like_python(lambda jit: jit(every_statement)(three()), lambda f: rewritten(f, HOOKS))


def test_lambdas_that_share_a_line():
    forms = [lambda x: x + 1, lambda x: x + 2, (lambda k: lambda x: x * k)(5)]
    assert [rewritten(form, HOOKS)(10) for form in forms] == [11, 12, 50]


def test_a_file_that_was_edited_since_its_import_is_not_trusted(tmp_path):
    module = module_of(tmp_path, "def scaled(x):\n    return x * 2\n")
    (tmp_path / "user.py").write_text("def scaled(x):\n    return x * 3\n")
    assert rewritten(module.scaled, HOOKS) is None
    with pytest.warns(UserWarning, match="edited since its import"):
        assert run(module.scaled, three())[0] == 2


def test_a_file_may_be_edited_once_jit_has_seen_it(tmp_path):
    module = module_of(tmp_path, "def scaled(x):\n    return x * 2\n")
    cw.jit(module.scaled)
    (tmp_path / "user.py").write_text("# moved\ndef scaled(x):\n    return x * 3\n")
    linecache.checkcache()
    assert rewritten(module.scaled, HOOKS)(1) == 2


@pytest.mark.parametrize(
    ("start", "ending", "encoding"),
    [
        ("\ufeff", "\r\n", "utf-8"),
        ("# coding: latin-1\n", "\n", "latin-1"),
        ("\f\n", "\r", "utf-8"),
    ],
)
def test_a_file_however_it_was_saved(tmp_path, start, ending, encoding):
    text = start + ending.join(["def größe(x):", "\treturn x * len('é')", ""])
    assert rewritten(module_of(tmp_path, text, encoding).größe, HOOKS)(4) == 4


def test_a_traceback_shows_the_users_own_line():
    def helper(x):
        return x * {"a": 1}["b"]

    with pytest.raises(KeyError) as caught:
        run(lambda x: helper(x), three())
    own = [f for f in traceback.extract_tb(caught.tb) if f.filename == __file__]
    assert (own[-1].name, own[-1].line) == ("helper", 'return x * {"a": 1}["b"]')


def test_a_debugger_sees_the_users_lines_and_variables():
    def fn(x):
        y = x + 1
        return y * 2

    seen = []

    def step(frame, event, _):
        if frame.f_code.co_name == "fn":
            seen.append((event, frame.f_lineno - fn.__code__.co_firstlineno, [*frame.f_locals]))
            return step

    before = sys.gettrace()
    sys.settrace(step)
    try:
        run(fn, three())
    finally:
        sys.settrace(before)
    assert [each[1:] for each in seen if each[0] == "line"] == [(1, ["x"]), (2, ["x", "y"])]


def test_small_literals_stay_constants():
    def fn(x):
        return len(x) + (x // 10) % 7

    assert digest(fn, np.arange(50)) == digest(fn, np.arange(60))
    assert len(traced(fn, np.arange(50)).arguments) == 2  # `x`, and its length


NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
for cell in [
    "import numpy as np, castwise as cw\\n%time state = {'n': 0}\\n"
    "def count(x):\\n    state['n'] += 1\\n    state['x'] = np.abs(x)\\nstep = cw.jit(count)",
    "step(-2.0); step(-3.0)",
    "assert state == {'n': 2, 'x': 3} and step.cache_info().traces == 1",
]:
    shell.run_cell(cell, store_history=True).raise_error()
"""


def test_a_notebook(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", NOTEBOOK], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
