"""Lists that loops append to, and comprehensions, keep Python's meaning."""

import collections
import itertools

import numpy as np
import pytest
from flow_cases import X, loops_in, mismatch, reasons
from tracing import run

import castwise as cw

Point = collections.namedtuple("Point", "at value")


def sums_of_two_types(x, n):
    counts = [int(x[k]) for k in range(n)]
    before = sum(counts, 0.5)
    counts.append(9.5)
    return before, sum(counts), max(counts), sum([0.5 * k for k in range(n)], x)


def a_history(x, n):
    sums = [x.sum()]
    while abs(x).max() > 1 / n:
        x = x / 2
        sums.append(x.sum())
    falls = sum(a - b for a, b in zip(sums[1:], sums))
    return falls, sums[-3:], sums[::-1], sums[0], sums[2], sums[-1]


def read_after_a_branch(x, n):
    found = []
    for k in range(n):
        if x[k] > 0:
            found.append(Point(k, x[k] * 2))
        if found and found[-1].value > 5:
            break
    return found


def read_by_the_index(x, n):
    terms = [x * 0 + 1, x]
    for k in range(1, n):
        terms.append(x * terms[k] - terms[k - 1])
    return np.stack(terms)


def rows_of_rows(x, n):
    table = [[x[i] * j for j in range(n)] for i in range(n)]
    return table, np.array(table), table[2][3], sum(table[1])


def stopping_short(x, n):
    first = next(k for k in range(10**12) if x[k] > 1)
    return first, any(True for k in range(5 * n) if x[k] > 1), next((v for v in x if v > 9), -1.0)


def choosing(x, n):
    largest = max(range(2, n), key=lambda k: abs(x[k]))
    return largest, min((abs(x[k]), k) for k in range(n)), max((v for v in x if v > 9), default=0.5)


@pytest.mark.parametrize(
    "fn",
    [
        sums_of_two_types,
        a_history,
        read_after_a_branch,
        read_by_the_index,
        rows_of_rows,
        stopping_short,
        choosing,
    ],
)
def test_it_is_compiled(fn):
    assert mismatch(fn, X, 11) is None
    assert loops_in(fn, X, 11)
    assert all("has only" in reason for reason in reasons(fn, X, 11))


def changing_an_item(x, n):
    pairs = [[x[k], 0.0] for k in range(n)]
    pairs[2][1] = 5.0
    return pairs


def changing_what_was_appended(x, n):
    pairs = []
    for k in range(n):
        pairs.append(pair := [x[k], 0.0])
        pair[1] = 5.0
    return pairs


def ints_and_floats(x, n):
    both = []
    for k in range(n):
        both += [k, x[k]]
    return x[both[2]]


def starting_out_of_range(x, n):
    small, total = [1000], 0
    for k in range(n):
        small.append(x[k].astype(np.int8))
        total += int(small[0])
    return total


def reached_by_a_library(x, n):
    holder, total = [[1.0]], 0
    for k in range(n):
        holder[0].append(x[k])
        total += len(list(itertools.chain.from_iterable(holder)))
    return total


def growing_while_it_is_read(x, n):
    queue = [x[k] for k in range(n)]
    for item in queue:
        if len(queue) < n + 3:
            queue.append(item * 2)
        last = item
    return last


@pytest.mark.parametrize(
    "fn",
    [
        changing_an_item,
        changing_what_was_appended,
        ints_and_floats,
        starting_out_of_range,
        reached_by_a_library,
        growing_while_it_is_read,
    ],
)
def test_what_rows_cannot_hold_is_unrolled(fn):
    assert mismatch(fn, X, 9) is None


def test_no_step_leaves_an_empty_list():
    assert run(lambda x, n: np.array([x * k for k in range(n)]), X, 0).shape == (0,)
    with pytest.raises(ValueError, match="at least one array"):
        run(lambda x: np.stack([x * value for value in x if value > 9]), X)


def test_the_sum_of_no_items_is_pythons_zero():
    def mean(x):
        large = [value for value in x if value > 9]
        return sum(large) / len(large)

    with pytest.raises(ZeroDivisionError):
        run(mean, X)


def test_a_list_is_no_array():
    with pytest.raises(TypeError, match="unsupported operand"):
        run(lambda x, n: [x[k] for k in range(n)] / 2, X, 9)
    with pytest.raises(IndexError, match="list index"):
        run(lambda x, n: [x[0], *[x[k] for k in range(n)]][10], X, 9)
    with pytest.raises(cw.Error, match="Python number"):
        run(lambda x: [0.5] * x.argmax(), X)


def test_a_sum_of_ints_does_not_wrap():
    with pytest.raises(OverflowError):
        run(lambda x, n: sum([int(x[k]) + 2**62 for k in range(n)]), X, 9)
