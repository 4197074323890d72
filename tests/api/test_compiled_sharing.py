"""Compiled functions on `cw.Array`s and labelled arrays: threads, scalars and gradients."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas

import castwise as cw

X = np.arange(9, dtype=np.float32).reshape(3, 3)


def test_threads_whose_compiled_calls_write_separate_rows_lose_nothing(device):
    @cw.jit
    def bump(a, row):
        a[row] += 1

    a = cw.asarray(np.zeros_like(X))
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda row: [bump(a, row) for _ in range(100)], range(3)))
    np.testing.assert_array_equal(np.asarray(a), np.full_like(X, 100))


def test_a_device_scalar_is_a_value_in_a_compiled_function(device):
    def incremented(total):
        total += 1
        return total

    scalar = cw.asarray(X)[0, 1]
    assert (cw.jit(incremented)(scalar).item(), scalar.item()) == (2, 1)


def test_a_result_without_axes_stays_an_array(device):
    array = alias = cw.jit(lambda x: np.array(x[0, 1]))(cw.asarray(X))
    alias += 1
    assert array.item() == 2


def test_a_differentiated_series_keeps_its_defaults(device):
    series = pandas.Series(X[1])
    value, slope = cw.value_and_grad(lambda s: s.var())(series)
    np.testing.assert_allclose(value, series.var())
    np.testing.assert_allclose(slope, series - series.mean(), atol=1e-6)
