"""Error bounds through loops and branches, where rounding may decide which way they go."""

import numpy as np
import pytest

import castwise as cw
from castwise.testing import assert_close, error_bound, paths
from castwise.testing.bounds import MismatchError, WideBoundError
from castwise.tools.bench.programs import PROGRAMS

TENTHS = np.full(40, 0.1, np.float32)


def returning_writes(function):
    def whole(*arguments):
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
        result = function(*copies)
        return copies[0] if result is None else result

    return whole


@pytest.mark.parametrize(
    "name",
    [
        "checksum",
        *(
            pytest.param(each, marks=pytest.mark.long)
            for each in ("eliminate", "american_put", "segment_norms")
        ),
    ],
)
def test_whole_programs_are_judged(name):
    function, arguments = returning_writes(PROGRAMS[name].function), PROGRAMS[name].arguments(0)
    assert "array.loop" in cw.jit(function).lower(*arguments, target="cpu").ir("array")
    result = function(*arguments)
    assert_close(result, function, *arguments)
    with pytest.raises(MismatchError):
        assert_close(result * (1 + 1e-9), function, *arguments)


def jump(x, level):
    if x.sum() > level:
        return x[0] + 10
    return x[0] + 20


@pytest.mark.parametrize(("level", "possible"), [(3.9, [10.1]), (4.0, [10.1, 20.1]), (4.1, [20.1])])
def test_a_tie_allows_both_sides_of_a_branch(level, possible):
    exact, bound = error_bound(jump, TENTHS, level)
    assert [x for x in (10.1, 20.1) if abs(x - exact) <= bound + 1e-8] == possible


def steps_to(x, level):
    total, count = x[0] * 0, 0
    while total < level:
        total += x[count]
        count += 1
    return count


@pytest.mark.parametrize(("level", "possible"), [(1.95, [20]), (2.0, [20, 21])])
def test_a_tie_allows_a_loop_one_more_step(level, possible):
    exact, bound = error_bound(steps_to, TENTHS, level)
    assert [exact, exact + bound] == [possible[0], possible[-1]]
    assert_close(possible[-1], steps_to, TENTHS, level)


def test_a_path_that_raises_gives_no_result():
    assert error_bound(steps_to, TENTHS[:20], 2.0) == (20, 0)
    with pytest.raises(IndexError, match=r"test_paths\.py:\d+"):
        error_bound(steps_to, TENTHS[:19], 2.0)


def head(x, table):
    return table[: int(x.sum())].sum()


def test_a_tie_allows_each_end_of_a_slice():
    exact, bound = error_bound(head, TENTHS, np.int32([1, 2, 4, 8, 16]))
    assert (exact, bound) == (15, 8)


def settle(a):
    y, count = a, 0
    while abs(y * y - a) > 1e-6:
        y, count = y - (y * y - a) / (2 * y), count + 1
    return count


def test_a_loop_that_may_never_end_cannot_be_judged(monkeypatch):
    monkeypatch.setattr(paths, "_DETOUR", 5)
    a = np.array(3, np.float32)
    exact, bound = error_bound(settle, a)
    assert bound > 2**62
    assert_close(exact, settle, a)
    with pytest.raises(WideBoundError):
        assert_close(exact + 50, settle, a)


def test_the_users_own_error_is_raised():
    class Negative(Exception):
        pass

    def positive(x):
        if x.min() < 0:
            raise Negative
        return x

    with pytest.raises(Negative):
        error_bound(positive, -TENTHS)


def test_an_int_of_over_64_bits_is_left_to_python():
    def scaled(x, steps):
        power = 1
        for _ in range(steps):
            power *= 2**20
        return x / float(power)

    assert error_bound(scaled, TENTHS, 4).exact[0] == np.float64(TENTHS[0]) / 2**80


def test_a_list_that_a_loop_fills_has_a_bound_for_each_item():
    def history(x):
        found = []
        while x.sum() < 100:
            x = x * 1.3
            found.append((x, x.sum(), len(found)))
        return found, x[: len(found) % 3 + 1]

    x = np.float32([1.1, 2.2, 3.3])
    found, window = history(x)
    cw.testing.assert_close((found, window), history, x)
    assert 0 < cw.testing.error_bound(history, x).bound[0][4][1] < 1e-4
    found[4] = (found[4][0], found[4][1] * 1.0001, 4)
    with pytest.raises(AssertionError, match=r"result\[0\]\[4\]\[1\]"):
        cw.testing.assert_close((found, window), history, x)


def test_a_clock_of_python_floats_has_no_tie():
    def ticks(x, dt):
        t = 0.0
        while t < 1.5:
            x, t = x + 1, t + dt
        return x

    assert cw.testing.error_bound(ticks, np.float32([0]), 0.1) == (15, 0)
