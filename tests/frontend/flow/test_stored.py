"""A list whose items are assigned at a traced index is an array, and keeps Python's meaning."""

import numpy as np
import pytest
from flow_cases import X, loops_in, mismatch, reasons
from tracing import digest, run

import castwise as cw

K = np.array([3, 1, 4, 1, 5, 2, 6, 5, 3, 5])


def table(k, n):
    same = [[0] * (n + 1) for _ in range(len(k) + 1)]
    for i, value in enumerate(k):
        row = same[i + 1]
        for j in range(n):
            row[j + 1] = same[i][j] + 1 if value == j % 7 else max(same[i][j + 1], row[j])
    return same[-1][-1], np.array(same), same


def two_rows(k, n):
    above = [0] * (n + 1)
    for i, value in enumerate(k):
        row = [i] + [0] * n
        for j in range(n):
            row[j + 1] = min(above[j + 1] + 1, row[j] + 1, above[j] + int(value != j))
        above = row
    return above


def names_and_copies(k, n):
    counts = [0, 0, 0]
    other = counts
    for value in k:
        counts[value % 3] += other[0] + n
    array, part = np.asarray(counts), counts[:2]
    other[1] = -1
    return counts, array, part, max(counts), sum(counts), len(counts), other is counts


@pytest.mark.parametrize("fn", [table, two_rows, names_and_copies])
def test_it_is_compiled(fn):
    assert mismatch(fn, K, 9) is None
    assert all("has only" in reason for reason in reasons(fn, K, 9))


def test_a_new_length_gives_the_same_kernels():
    assert digest(table, K, 40) == digest(table, K, 50)


def test_one_expression_may_make_lists_of_two_types():
    def sums(x):
        found = [0] * len(x)
        for i in range(len(x)):
            found[i] = found[i - 1] + x[i]
        return found

    assert mismatch(lambda k, x: [sums(each) for each in (k.astype(np.int32), x)], K, X) is None


def test_pythons_floats_keep_their_digits_beside_float32():
    def sums(x, n):
        found = [2**24 + i for i in range(n)]
        for i in range(1, n):
            found[i] += float(x[i])
        return found

    assert run(sums, np.float32(X), 12) == sums(np.float32(X), 12)


@pytest.mark.parametrize(
    "make",
    [lambda row: [row] * 9, lambda row: [row for _ in range(9)], lambda row: [row, *[[0.0]] * 8]],
)
def test_rows_with_other_names_stay_plain(make):
    def fill(x):
        rows = make(row := [0.0])
        for i in range(9):
            rows[i][0] += x[i]
        return row[0], np.array(rows)

    assert mismatch(fill, X) is None
    assert not loops_in(fill, X)


def test_python_runs_a_short_loop_on_known_numbers():
    def powers(x):
        found = [1] * 12
        for i in range(1, 12):
            found[i] = found[i - 1] * 1000
        return x[found[-1] % 7]

    assert mismatch(powers, X) is None


def counted(k, first, then):
    counts = [first] * 8
    for value in k:
        counts[value] = value
    return then(counts)


@pytest.mark.parametrize(
    ("k", "first", "then", "error", "message"),
    [
        (K * 2, 0, len, IndexError, "out of"),
        (K, 0, lambda c: 1 / c[7], ZeroDivisionError, "by zero"),
        (np.int32(K), 2**30, lambda c: max(c) * 4, OverflowError, "int32"),
        (K, 0, lambda c: c.append(1), cw.Error, "length cannot change"),
        (np.uint8(K), 0, len, cw.Error, "both uint8 and other"),
    ],
)
def test_errors(k, first, then, error, message):
    with pytest.raises(error, match=message):
        run(counted, k, first, then)


def test_an_index_past_a_stored_list_raises_pythons_error():
    def last_count(codes):
        counts = [0] * 10
        for code in codes:
            counts[code] += 1
        return counts[10]

    with pytest.raises(IndexError):
        cw.jit(last_count).lower(np.arange(20) % 10, target="cpu")
