"""Compares a traced NumPy expression with NumPy itself."""

import ast
import copy
import linecache
import warnings

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from tracing import run

import castwise as cw

NAMES = {"np": np, "windows": sliding_window_view, "bf16": ml_dtypes.bfloat16}


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def function_of(source, arrays):
    """`source` as a function of those `arrays` that it names, and their values.

    Statements may come before the final expression, with semicolons between.
    """
    used = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}
    names = [name for name in arrays if name in used]
    *statements, result = source.split("; ")
    namespace = dict(NAMES)
    text = f"def case({', '.join(names)}): {'; '.join([*statements, f'return {result}'])}"
    file = f"<case {hash(text)}>"
    linecache.cache[file] = len(text), None, [text], file  # with its source, it is followed
    exec(compile(text, file, "exec"), namespace)
    return namespace["case"], [copy.deepcopy(arrays[name]) for name in names]


def assert_same(result, expected, steps=16):
    """The same nesting, shape and dtype. Floats may differ by `steps` roundings.

    The data is of the order of 1, so a sum that cancels is allowed the roundings of that.
    """
    if isinstance(expected, tuple | list):
        assert type(result) is type(expected)
        for one, other in zip(result, expected, strict=True):
            assert_same(one, other, steps)
        return
    result, expected = np.asarray(result), np.asarray(expected)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(result, expected)
        return
    epsilon = float(ml_dtypes.finfo(expected.dtype).eps)
    tolerance = epsilon * (steps if epsilon < 1e-6 else 2)
    result, expected = result.astype(complex), expected.astype(complex)
    scale = np.max(abs(expected), where=np.isfinite(expected), initial=1)
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance * scale)


def agrees(source, arrays, device=None):
    """Without a device, the reference evaluator computes it."""
    function, given = function_of(source, arrays)
    originals = copy.deepcopy(given)
    with warnings.catch_warnings(action="ignore"):
        expected = function(*originals)
    if device is None:
        result = run(function, *given, promotion="numpy")
    else:
        result = cw.jit(function, device=device, promotion="numpy", fp64="require")(*given)
    assert_same(result, expected)
    assert_same(given, originals)


def refuses(source, arrays):
    """castwise raises an error of its own, which is also of NumPy's class and names the line."""
    function, given = function_of(source, arrays)
    kinds = (IndexError, ValueError, TypeError)
    with pytest.raises(kinds) as expected:
        function(*copy.deepcopy(given))
    with pytest.raises(cw.Error, match=r"<case .*>:1") as raised:
        run(function, *given, promotion="numpy")
    assert isinstance(raised.value, next(kind for kind in kinds if expected.errisinstance(kind)))


def _arrays():
    random = np.random.default_rng(0)

    def floats(*shape):
        return random.uniform(-2, 2, shape).astype(np.float32)

    holes = floats(4, 5)
    holes[[0, 1, 1, 3], [2, 0, 4, 2]] = np.nan
    return {
        "v": floats(7),
        "u": floats(7),
        "w": floats(3),
        "a": floats(4, 5),
        "b": floats(4, 5),
        "c": floats(5, 3),
        "s": floats(4, 4),
        "t": floats(2, 4, 5),
        "f": np.asfortranarray(floats(4, 5)),
        "d": random.uniform(0.5, 2, (4, 5)),
        "h": floats(4, 5).astype(np.float16),
        "z": floats(4, 5) + 1j * floats(4, 5),
        "i": random.integers(-100, 100, (4, 5), np.int8),
        "n": random.integers(0, 1000, (4, 5), np.uint32),
        "m": random.random((4, 5)) < 0.6,
        "k": np.array([3, 0, -1, 3], np.int32),
        "j": random.integers(-4, 4, (4, 2)),
        "holes": holes,
        "edges": np.array([np.nan, np.inf, -np.inf, -0.0, 0.5, 2.5, -1.5], np.float32),
        "rising": np.array([-1.5, -1, -1, 0.25, 1, 1.75], np.float32),
        "empty": np.zeros((0, 3), np.float32),
        "one": np.array(1.5, np.float32),
        "rate": 0.75,
        "two": 2,
    }


ARRAYS = _arrays()


class Comparisons:
    """The tests of a group of functions. A subclass gives the cases, as text with one on a line."""

    agreed: str
    refused: str

    def pytest_generate_tests(self, metafunc):
        for name in {"agreed", "refused"}.intersection(metafunc.fixturenames):
            metafunc.parametrize(name, lines(getattr(self, name)))

    def test_agrees_with_numpy(self, agreed):
        agrees(agreed, ARRAYS)

    @pytest.mark.long
    def test_agrees_with_numpy_on_a_device(self, agreed, device_with_double):
        agrees(agreed, ARRAYS, device_with_double)

    def test_refuses_what_numpy_refuses(self, refused):
        refuses(refused, ARRAYS)
