"""The traced code sees Python's own types, functions and errors."""

import collections
import contextlib
import dataclasses
import functools
import math
import numbers
import operator

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
from numpy import float32, ndarray, zeros
from sequences import assert_like_python, evaluated, three
from tracing import run, traced

import castwise as cw

MAKERS = {"blank": np.zeros}
TABLE = np.array([10.0, 20.0, 30.0, 40.0], np.float32)


@pytest.mark.parametrize(
    "make",
    [
        lambda n, make=np.zeros: make(n),
        lambda n: MAKERS["blank"](n),
        lambda n: zeros(n),
        lambda n: getattr(np, "zer" + "os")(n),
        lambda n: next(map(np.zeros, [n])),
        functools.partial(np.full, fill_value=0.0),
        np.zeros,
    ],
)
def test_a_maker_is_known_by_what_it_is(make):
    def framed(x):
        out = make(5)
        out[1:-1] = x
        return out

    result = run(framed, three())
    assert (result.dtype, result.tolist()) == (np.float32, [0, 1, 2, 3, 0])


def test_numpy_and_the_users_variables_are_left_alone():
    def fn(x):
        assert type(np) is type(operator) and fn.__globals__["zeros"] is np.zeros
        return TABLE[x.astype(int)] + zeros(3)

    assert run(fn, three()).tolist() == [20, 30, 40]


@functools.singledispatch
def kind_of(value):
    return "other"


kind_of.register(ndarray, lambda value: "array")
kind_of.register(np.floating, lambda value: "NumPy's float")
kind_of.register(numbers.Integral, lambda value: "whole")


def matched(value):
    match value:
        case np.ndarray(ndim=1):
            return "vector"
        case np.float32() | float():
            return "real"
        case _:
            return "other"


def test_type_tests():
    classes = ndarray, np.generic, float32, float, int, numbers.Number, collections.abc.Iterable

    def fn(x, rate, count):
        return [
            [type(v).__name__, v.__class__.__name__, kind_of(v), matched(v), np.isscalar(v)]
            + [isinstance(v, each) for each in classes]
            + [hasattr(v, name) for name in ("tobytes", "is_integer", "columns")]
            for v in (x, x.sum(), x[:1].reshape(()), rate, count, x[0] > 1)
        ]

    assert_like_python(lambda jit: jit(fn)(three(), 0.5, 2), evaluated)


def in_a_try(x):
    try:
        return x[: x.argmax()].tolist()
    except TypeError:
        return x


def in_a_bare_try(x):
    while True:
        try:
            return np.roots(x)
        except Exception:
            continue


def suppressed(x):
    with contextlib.suppress(Exception):
        x = x if x.max() > 1 else x[None]
    return x


def whatever_it_is(x):
    try:
        return x.tobytes()
    except BaseException:
        return x


def in_a_library(x):
    try:
        return scipy.linalg.expm(np.diag(x))
    except (TypeError, ValueError):
        return x


def of_a_dtype(x):
    try:
        return x.astype(np.longdouble)
    except TypeError:
        return x


@pytest.mark.parametrize(
    "fn", [in_a_try, in_a_bare_try, suppressed, whatever_it_is, in_a_library, of_a_dtype]
)
def test_a_refusal_cannot_be_caught(fn):
    with pytest.raises(cw.Error) as caught:
        run(fn, three())
    assert caught.value.place.file == __file__


@pytest.mark.parametrize(
    "attempt",
    [
        float,
        lambda x: x + np.ones(5),
        lambda x: x[7],
        lambda x: x.columns,
        lambda x: len(x[0]),
        bool,
        math.exp,
        functools.cache(abs),
    ],
)
def test_an_error_that_numpy_raises_too_can_be_caught(attempt):
    def fn(x):
        try:
            attempt(x)
        except (TypeError, ValueError, IndexError, AttributeError):
            return -x
        return x

    assert run(fn, three())[0] == -1


def test_a_plain_array_takes_traced_values_and_its_views_see_them():
    def scenario(jit):
        generator = np.random.default_rng(0)

        def fn(x):
            noise = generator.random((2, 3), np.float32)
            row, flat = noise[1], noise.reshape(-1)
            noise[1] += x
            np.add.at(noise, (0, 1), x[2])
            return row * 2, np.concatenate([flat, noise.T[0]]), sum([row, row])

        return jit(fn)(three()), generator.random()

    assert_like_python(scenario, evaluated)


def test_a_shuffle_keeps_every_row():
    def fn(a):
        np.random.default_rng(0).shuffle(a)
        return a + 0

    assert_like_python(lambda jit: jit(fn)(np.arange(10.0).reshape(5, 2)), evaluated)


@dataclasses.dataclass(frozen=True)
class Vector:
    x: object
    y: object = 0.0

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, scale):
        return Vector(scale * self.x, np.zeros(3, np.float32) + scale * self.y)


UP = Vector(0.0, 1.0)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: (Vector(x) + 2 * UP).y,
        lambda x: sum([Vector(x), UP], Vector(0.0)).x,
        lambda x: x * max([UP, Vector(1.0)], key=lambda v: v.y).y,
        lambda x: x * scipy.integrate.quad(lambda t: t * UP.y, 0, 2)[0],
        lambda x: x * np.float32(scipy.linalg.det(np.diag(TABLE))),
        lambda x: functools.reduce(operator.add, [x, TABLE[:3]]),
    ],
)
def test_what_is_followed_or_pure_needs_one_trace(fn):
    assert_like_python(lambda jit: jit(fn)(three()), evaluated)
    assert not traced(fn, three()).program.volatile


def test_a_text_that_shows_a_traced_array_is_not_kept():
    log = []
    with pytest.raises(cw.Error, match="format it outside"):
        run(lambda x: log.append(f"loss {x.sum():.2f}"), three())
    assert not log


def test_a_container_that_is_not_followed_takes_no_traced_array():
    log = collections.UserList()
    with pytest.raises(cw.Error, match="in a UserList"):
        run(lambda x: log.append(x.sum()), three())
    assert not log
