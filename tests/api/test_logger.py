"""The logger `castwise` names the cause of each trace and build."""

import logging
import subprocess
import sys
import time

import numpy as np
import pytest

import castwise as cw
from castwise.api import calls

X = np.ones(4, np.float32)
MODE, TABLE, AXES = "sum", np.ones(4, np.float32), [0]


@pytest.fixture
def said(caplog):
    """Makes a call, and gives what is logged meanwhile."""
    caplog.set_level(logging.INFO, "castwise")

    def said(function, *args, **kwargs):
        caplog.clear()
        function(*args, **kwargs)
        assert {record.name for record in caplog.records} <= {"castwise"}
        return "\n".join(caplog.messages)

    return said


def scaled(x, by=2, extra=None):
    return x * 2


def test_the_function_and_its_line_are_named(said):
    line = scaled.__code__.co_firstlineno
    expected = f"scaled ({__file__}:{line}) is traced: this is its first call"
    assert said(cw.jit(scaled).lower, X) == expected


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ((X,), (X[:3],), "argument 'x' changed its shape from (4,) to (3,)"),
        ((X,), (X.astype(int),), "argument 'x' changed its dtype from float32 to int64"),
        ((X[:2],), (X[::2],), "argument 'x' changed its layout from C order to strides (2,)"),
        ((X, 1), (X, 1.5), "argument 'by' changed from type int to type float"),
        ((X, "a"), (X, "b"), "argument 'by' changed from 'a' to 'b'"),
        ((X, np.sin), (X, np.cos), "argument 'by' changed from sin to cos"),
        ((X, lambda: 1), (X, lambda: 1), "argument 'by' is another object, <lambda>"),
        ((X, None), (X, X), "argument 'by' changed from None to an array of float32 with shape"),
        ((X, {"w": X}), (X, {"w": X[:2]}), "argument 'by_w' changed its shape from (4,) to (2,)"),
        ((X,), (X, 1), "its arguments changed from (x) to (x, by)"),
        ((X, (X, X)), (X, [X, X]), "nested, differently"),
    ],
)
def test_a_change_of_the_arguments(said, first, second, cause):
    lower = cw.jit(scaled).lower
    lower(*first)
    assert cause in said(lower, *second).partition(" is traced again: ")[2]
    assert said(lower, *second) == ""


def reads_globals(x):
    return getattr(x * TABLE, MODE)(axis=tuple(AXES)) + helper()


def helper():
    return 1


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("MODE", "max", "variable 'MODE' changed from 'sum' to 'max'"),
        ("TABLE", 2 * X, "variable 'TABLE' changed its elements"),
        ("TABLE", X[:1], "variable 'TABLE' changed its shape from (4,) to (1,)"),
        ("TABLE", 2.0, "variable 'TABLE' changed its type from ndarray to float"),
        ("AXES", [], "variable 'AXES' has other items, 0 in all"),
        ("helper", lambda: 2, "variable 'helper' is another object"),
    ],
)
def test_a_change_of_a_global(said, monkeypatch, name, value, cause):
    lower = cw.jit(reads_globals).lower
    lower(X)
    monkeypatch.setitem(globals(), name, value)
    assert cause in said(lower, X)


def test_a_change_of_an_attribute_or_of_state(said):
    class Model:
        @cw.jit
        def step(self, x):
            self.u = self.u * self.rate + x.sum()

    model = Model()
    model.u, model.rate = X.copy(), 0.5
    model.step.lower(X)
    model.rate = 0.25
    assert "'self.rate' changed from 0.5 to 0.25" in said(model.step.lower, X)
    model.u = X[:2]
    assert "'self.u' changed its shape from (4,) to (2,)" in said(model.step.lower, X)


def test_a_number_that_python_tests(said):
    def clipped(x, limit):
        if limit > 3:
            return x
        return -x

    lower = cw.jit(clipped).lower
    lower(X, 1)
    text = said(lower, X, 5)
    assert "comes from argument 'limit' changed from False to True" in text
    assert f":{clipped.__code__.co_firstlineno + 1} `if limit > 3:`" in text


def test_a_global_of_code_without_source(said):
    namespace = {"K": 1}
    exec("def f(x): return x * K", namespace)
    lower = cw.jit(namespace["f"]).lower
    lower(X)
    namespace["K"] = 2
    assert "'K' was 1, and is 2" in said(lower, X)


def test_a_call_that_is_not_followed(said):
    def stamped(x):
        now = time.time()
        return x * now

    lower = cw.jit(stamped).lower
    lower(X)
    for _ in range(2):
        text = said(lower, X)
        assert "every call is traced" in text and "`now = time.time()`" in text


def test_builds_size_classes_and_caches(said, device):
    def unique(x):
        return x * 1.0009765625 + 77

    function = cw.jit(unique)
    assert "was built by the driver in" in said(function, np.ones(5, np.float32))
    assert said(function, np.ones(5, np.float32)) == ""
    assert "kernels" not in said(function, np.ones(7, np.float32))
    text = said(function, np.ones(2**20, np.float32))
    assert "new size class: x.shape[0] changed from 5 to 1048576, and its kernels assume" in text
    text = said(function, np.ones(7, np.int8))
    assert "dtype from float32 to int8" in text and "shape" not in text and "dtypes" in text
    assert "needs no build" in said(cw.jit(unique), np.ones(5, np.float32))


def test_eviction_and_an_array_that_comes_twice(said, monkeypatch, device):
    monkeypatch.setattr(calls, "_SIGNATURES", 2)
    function = cw.jit(lambda name: None)
    for name in "abc":
        function(name)
    assert "evicted" in said(function, "a")

    @cw.jit
    def add(a, b):
        a += 1
        return a + b

    x = X.copy()
    assert "an array that it gets twice" in said(add, x, x)


def test_operations_on_arrays_are_logged_only_for_debugging(said, device):
    assert said(lambda: np.asarray(np.hypot(cw.asarray(np.ones(13, np.float32)), 2))) == ""


@pytest.mark.long
def test_it_is_silent_by_default():
    code = "import castwise as cw, numpy as np; f = cw.jit(np.sin); f.lower(1.0); f.lower(1)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
