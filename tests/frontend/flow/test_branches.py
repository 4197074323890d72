"""Branches on data become ops, and keep Python's meaning."""

import contextlib

import numpy as np
import pytest
from flow_cases import X, mismatch
from tracing import run, traced

import castwise as cw


def chain(x):
    if x[0] > 5:
        y = x * 2
    elif 0 < x[0] < x[1] or not x[2] < 0:
        x[3] = 9
        y = x - 1
    else:
        y = -x
    return y


def values_of_and_and_or(x):
    return x[0] > 0 and x[1] > 0, (x[0] > 0 and 3) or 4, x[1] if x[0] > 0 else x[2]


def sign(value):
    if value == 0:
        return 0
    return 1 if value > 0 else -1


def in_a_helper(x):
    return x * sign(x[0]), sign(x[1])


def returning_early(x):
    with np.errstate(all="ignore"):
        if x[0] > 0:
            if x[1] < 0:
                return {"value": x[1], "all": x}
            x = x + 1
    try:
        if x[2] > 100:
            return {"value": x[2], "all": -x}
    except KeyError:
        pass
    else:
        x = x * 2
    return {"value": x[3], "all": x}


def set_on_one_side(x):
    if x[0] > 0:
        y = x + 1
    return y if x[0] > 0 else x


def out_of_range_if_taken(x):
    return x[99] if x[0] > 100 else x[0]


def maybe_the_argument(x):
    y = x * 2 if x[0] > 0 else x
    y += 1
    return x + y


def into_state(x):
    best = {"value": 0.0, "at": [0, 0]}
    if x[0] > 0:
        best["value"], best["at"] = x[0], [1, 2]
    return best


def one_of_two_objects(x):
    low, high = [1.0], [2.0]
    bounds, y = (low, x) if x[0] > 0 else (high, x * 2)
    return bounds[0] + low[0], y is x


def search(x):
    for k in range(len(x)):
        if x[k] > 2.25:
            return k
    return None


def or_zero(at):
    return 0 if at is None else at


def using_a_search(x):
    best = None
    for k in range(len(x)):
        if x[k] > 2.25 and (best is None or x[k] > best[k]):
            best = x * k
    if (at := search(x)) is not None:
        best[at] = 0
    return best, search(x) or -1, search(-x), or_zero(at=at)


def with_a_status(x):
    status = "running"
    for _ in range(10):
        x = x / 2
        if x[0] > 4 or x[0] < -0.2:
            status = "large" if x[0] > 0 else "small"
            break
    return {"status": status, "x": x if status != "small" else -x}


def setting_a_nonlocal(x):
    hits = total = 0

    def count(value):
        nonlocal hits
        if value > 0:
            hits += 1
            return hits

    for value in x:

        def add(term):
            nonlocal total
            total += term

        add(value)
    count(x[0])
    return hits, total


def by_identity_and_order(x):
    positive = bool(x[0] > 0)
    mixed = x[1] < 0 if x[2] > 3 else False
    return positive is True, mixed is False, (x[0], 1) < (0.5, 2), (x[0], 1) != (0.5, 1)


@pytest.mark.parametrize(
    "fn",
    [
        setting_a_nonlocal,
        by_identity_and_order,
        using_a_search,
        with_a_status,
        one_of_two_objects,
        chain,
        values_of_and_and_or,
        in_a_helper,
        returning_early,
        set_on_one_side,
        out_of_range_if_taken,
        maybe_the_argument,
        into_state,
    ],
)
def test_a_branch_follows_the_data(fn):
    for x in (X, -X, X + 9):
        assert mismatch(fn, x) is None


def test_a_test_of_the_counter_needs_no_data():
    def fn(x):
        for k in range(len(x)):
            if k > 0 and k % 3 == 0:
                x[k] += x[k - 1]

    ops = [op for op in traced(fn, X).module().walk() if op.name in ("array.branch", "array.check")]
    assert [(len(op.operands), len(op.when.data)) for op in ops] == [(0, 2)]


class Diverged(Exception):
    def __init__(self, what, *, code):
        super().__init__(what)
        self.code = code


def guarded(x):
    x[0] = 1
    assert x[1] < 10, "too large"
    for k in range(len(x)):
        if x[k] < -10:
            raise Diverged(f"at {k}", code=3)
    return x[99] if x[2] > 10 else x[0]


def test_a_call_that_raises_gives_the_users_error_and_writes_nothing():
    fn, x = cw.jit(guarded), np.zeros(12)
    assert fn(x.copy()) == 1
    x[2] = 11
    with pytest.raises(IndexError, match="out of bounds"):
        fn(x)
    x[5] = -11
    with pytest.raises(Diverged, match="at <traced int>") as caught:
        fn(x)
    assert (type(caught.value), caught.value.code) == (Diverged, 3)
    x[1] = 11
    with pytest.raises(AssertionError, match="too large"):
        fn(x)
    assert x[0] == 0


def test_a_message_may_format_what_has_no_value_yet():
    def fn(x):
        for k in range(len(x)):
            assert x[k] > -2, "%d%% at %d" % (5, k)  # noqa: UP031

    with pytest.raises(AssertionError, match="5% at <traced int>"):
        cw.jit(fn)(X)


def test_a_number_that_stays_pythons_keeps_its_rules():
    def mean(x):
        total, count = 0.0, 0
        for value in x:
            if value > 0:
                total, count = total + value, count + 1
        return 2 * total / count

    def less(x):
        return (x[0] if x[1] else 0) - 1

    assert mismatch(mean, X) is None
    with pytest.raises(ZeroDivisionError):
        run(mean, X - 9)
    assert run(less, np.uint8([0, 1])) == 255
    with pytest.raises(OverflowError, match="a Python int or a uint8"):
        run(less, np.uint8([0, 0]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: max(0, x[0]) - 1,
        lambda x: min(255, ~x[0]) + 255,
        lambda x: max(0, x[0].astype(np.uint64), x[0]) - 1,
        lambda x: (True if x[0] == 0 else x[0] > 0) + (x[0] > 0 if x[0] else True),
    ],
)
def test_a_python_number_that_wins_does_not_wrap_in_silence(function):
    with np.errstate(over="ignore"):
        assert run(function, np.uint8([1])) == function(np.uint8([1]))
    with pytest.raises(OverflowError, match="a Python int or a"):
        run(function, np.uint8([0]))


def before_a_bad_index(x, k):
    if x[k[0]] > 2:
        raise KeyError
    return x[99]


def in_a_step_that_raises(x, k):
    for _ in range(k[1]):
        x[k[0]] = 0
        raise KeyError


def in_sides_that_both_raise(x, k):
    if x[0] < 0:
        raise ValueError
    elif k[1]:
        x[k[0]] = 0
        raise KeyError
    else:
        raise ValueError


@pytest.mark.parametrize(
    "fn", [before_a_bad_index, in_a_step_that_raises, in_sides_that_both_raise]
)
def test_the_first_error_is_raised(fn):
    compiled = cw.jit(fn)
    for first, error in ((5, KeyError), (50, IndexError)):
        with pytest.raises(error):
            compiled(X.copy(), np.array([first, 2]))


def test_a_bad_index_is_raised_if_nothing_comes_first():
    with pytest.raises(IndexError, match="99"):
        run(before_a_bad_index, X, np.zeros(2, int))
    assert run(in_a_step_that_raises, X.copy(), np.zeros(2, int)) is None


def test_either_side_may_raise():
    def fn(x):
        if x[0] > 0:
            raise KeyError("up")
        raise ValueError("down")

    with pytest.raises(KeyError, match="up"):
        run(fn, np.ones(2))
    with pytest.raises(ValueError, match="down"):
        run(fn, -np.ones(2))


def test_a_variable_is_unbound_only_if_it_is_read_unset():
    def fn(x):
        if x[0] > 0:
            y = x[1]
        return y

    assert run(fn, np.ones(2)) == 1
    with pytest.raises(UnboundLocalError, match="'y'"):
        run(fn, -np.ones(2))


def caught(x):
    try:
        if x[0] < 0:
            raise ValueError("negative")
    except ValueError:
        return x


def suppressed(x):
    with contextlib.suppress(AssertionError):
        assert x[0] > 0


def of_two_ranks(x):
    if x[0] > 0:
        x = x[None]
    return x


def maybe_the_same(x):
    y = x * 2
    z = y[::-1] if x[0] > 0 else y.copy()
    z += 1
    return y


def changing_one_of_two_lists(x):
    low, high = [1.0], [2.0]
    bounds = low if x[0] > 0 else high
    bounds[0] = 5.0
    return low


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (changing_one_of_two_lists, "a second name"),
        (caught, "could catch it"),
        (suppressed, "could catch it"),
        (of_two_ranks, r"'x' is a float64 array of shape \(1, 12\) on one side"),
        (lambda x: len("up" if x[0] > 0 else "down"), "whether this value is 'up' or 'down'"),
        (lambda x: search(x - 9) + 1, "the data has made this value None"),
        (maybe_the_same, "under another name"),
    ],
)
def test_what_no_op_can_do_is_refused(fn, cause):
    with pytest.raises(cw.Error, match=cause) as error:
        run(fn, X)
    assert error.value.place.file == __file__


def test_an_array_with_many_elements_has_no_truth():
    with pytest.raises(ValueError, match="ambiguous"):
        run(lambda x: 1 if x > 0 else 0, X)
