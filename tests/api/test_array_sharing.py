"""What a `cw.Array` shares with others: copies that are views in NumPy, scalars, and threads."""

import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from against_numpy import lines

import castwise as cw

X = np.arange(9, dtype=np.float32).reshape(3, 3)

PROGRAMS = """
    a.T[1] = -1
    np.transpose(a=a)[1] = -1
    b = a.T; a[0] = -1
    b = a.T; c = a.T; del a; b[0] = -1
    b = a[0].T; a[0] = -1
    b = a[0].T; a[1] = -1
    b = a.T; del a; b[0] = -1
    b = a.T; del b; a[0] = -1
    b = a.T.copy(); b[0] = -1
    a += a.T
    a = a.T; a[0] = -1
"""
MORE_PROGRAMS = """
    a.reshape(-1)[4] = -1
    np.reshape(a, shape=(9,))[4] = -1
    a[1:].T[0][1] = -1
    a.astype(np.float32, copy=False)[0] = -1
    np.negative(a, out=a.T)
    cw_or_plain(lambda x: x.fill(-1))(a.T)
    b = a.T; b += 1
    b = a.T.reshape(-1); b[4] = -1
    b = a.T.ravel(); b[4] = -1
    b = a.flatten(); b[4] = -1
    b = a.astype(np.float32); b[0] = -1
    b, c, d = np.split(a, 3); del a; b[0] = -1
    b, c = np.atleast_2d(a, a + 1); b[0] = -1
    b = a[0, 0, ...]; b += 1
    a[0] = a.T[1]
"""


def long(*cases):
    return [pytest.param(case, marks=pytest.mark.long) for case in cases]


def arrays_after(source, start, jit):
    names = {"np": np, "a": start(X), "cw_or_plain": jit}
    exec(source, names)
    return {name: np.asarray(names[name]).tolist() for name in "abcd" if name in names}


@pytest.mark.parametrize("source", [*lines(PROGRAMS), *long(*lines(MORE_PROGRAMS))])
def test_a_write_warns_exactly_when_an_array_ends_up_unlike_numpys(device, source):
    with warnings.catch_warnings(record=True, action="always") as warned:
        got = arrays_after(source, cw.asarray, cw.jit)
    assert bool(warned) == (got != arrays_after(source, np.array, lambda function: function))
    assert all(each.filename == "<string>" and "copies" in str(each.message) for each in warned)


def test_an_operand_that_missed_the_write_warns_when_it_is_used(device):
    a = cw.asarray(X)
    turned = a.T
    with warnings.catch_warnings(action="error"):
        a += turned
    with pytest.warns(UserWarning, match="has missed a write"):
        np.testing.assert_array_equal(np.asarray(turned), X.T)
    assert type(turned) is cw.Array


def test_a_librarys_write_warns_only_if_the_array_that_missed_it_is_read(device):
    a = cw.asarray(X)
    flip = compile("flat = a.ravel(); flat *= -1", "site-packages/library.py", "exec")
    with warnings.catch_warnings(action="error"):
        exec(flip, {"a": a})
    with pytest.warns(UserWarning, match="has missed a write"):
        np.testing.assert_array_equal(np.asarray(a), X)


def test_scalars_are_values(device):
    a = cw.asarray(X)
    for scalar in (a[0, 1], a.sum(), a[0, 1].copy(), pickle.loads(pickle.dumps(a[0, 1]))):
        before, total = scalar.item(), scalar
        total += a[0, 2]
        assert (scalar.item(), total.item()) == (before, before + 2)
        assert {before: "found"}[scalar] == "found"


def test_an_array_without_axes_is_still_written_in_place(device):
    for array in (cw.asarray(np.float32(1)), cw.asarray(cw.asarray(X)[0, 1])):
        alias = array
        alias += cw.asarray(X)[0, 2]
        assert array.item() == 3
        with pytest.raises(TypeError, match="unhashable"):
            hash(array)


def by_item(a, row):
    a[row] += 1


def by_column(a, row):
    a[:, row] += 1


def by_view_of_a_view(a, row):
    a[row:][0][:] += 1


@pytest.mark.parametrize("write", [by_item, *long(by_column, by_view_of_a_view)])
def test_threads_that_write_separate_parts_lose_nothing(device, write):
    a, interval = cw.asarray(np.zeros_like(X)), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(lambda row: [write(a, row) for _ in range(30)], range(3)))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_array_equal(np.asarray(a), np.full_like(X, 30))
