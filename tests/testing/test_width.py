"""`assert_close` fails where its bound is too wide to judge, and only there."""

import numpy as np
import pytest

import castwise as cw
from castwise.testing import assert_close

A = np.float32([2, 3, 4])
ANGLES = np.linspace(0, 2 * np.pi, 21, dtype=np.float32)


def root(a, steps=30):
    y = a
    for _ in range(steps):
        y = y - (y * y - a) / (2 * y)
    return y


def spin(a):
    x, y = a[:2]
    for _ in range(55):
        x, y = 0.6 * x - 0.8 * y, 0.8 * x + 0.6 * y
    return x


@pytest.mark.parametrize("result", [np.full(3, 1e4), np.full(3, np.nan), np.sqrt(A)])
def test_a_bound_that_holds_everything_passes_nothing(result):
    with pytest.raises(AssertionError, match="too wide to judge 3 of 3 elements") as raised:
        assert_close(result, root, A)
    assert isinstance(raised.value, cw.Error)


@pytest.mark.parametrize(
    "fn",
    [
        spin,
        lambda a: 1 + abs(root(a)),
        lambda a: np.tanh(root(a)),
        lambda a: root(a) > 1,
        pytest.param(lambda a: root(a + 1j), marks=pytest.mark.long),
    ],
    ids=["finite", "one-sided", "squashed", "bool", "complex"],
)
def test_a_bound_need_not_be_infinite_to_be_too_wide(fn):
    with pytest.raises(AssertionError, match="too wide to judge"):
        assert_close(fn(A), fn, A)


def test_a_short_iteration_is_judged():
    assert_close(root(A, 8), lambda a: root(a, 8), A)
    with pytest.raises(AssertionError, match="outside the error bound"):
        assert_close(root(A, 8) * 1.01, lambda a: root(a, 8), A)


@pytest.mark.parametrize(
    "fn",
    [
        lambda t: np.sin(t) ** 2 + np.cos(t) ** 2 - 1,
        lambda t: np.sum(np.sin(t)),
        lambda t: np.sign(np.sin(t * 1.1 / 1.1)) * t * 1e6,
        lambda t: (t * 5) % np.pi,
        lambda t: np.angle(np.exp(5j * t)),
        lambda t: np.sum(np.exp(t) > np.exp(t * 3 / 3)),
        lambda t: np.log(np.exp(-20 * t)),
    ],
    ids=["residual", "sum", "sign", "remainder", "cut", "count", "underflow"],
)
def test_cancellation_ties_and_the_ends_of_the_range_are_judged(fn):
    with np.errstate(all="ignore"):
        assert_close(fn(ANGLES), fn, ANGLES)


def test_overflow_either_way_does_not_excuse_any_number():
    x = np.float32([3e38, 3e38, -3e38, -3e38, 1e38])
    for result in (1e38, np.inf, -np.inf, np.nan):
        assert_close(result, np.sum, x)
    with pytest.raises(AssertionError, match="too wide to judge"):
        assert_close(7.0, np.sum, x)


def test_a_certain_overflow_is_judged():
    def fn(x):
        return np.exp(np.exp(x))

    assert_close([np.inf], fn, np.float16([6.5]))


def test_one_element_without_a_bound_must_be_exact():
    def fn(a):
        return np.where(a == 3, root(a), a)

    assert_close([2, np.sqrt(3), 4], fn, A)
    with pytest.raises(AssertionError, match=r"(?s)judge 1 of 3 .*result\[1\] = 1.7\n"):
        assert_close([2, 1.7, 4], fn, A)
