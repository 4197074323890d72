import numpy as np
import pandas
import pytest
import xarray

import castwise as cw

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_pandas_comes_in_as_arrays(device):
    double = cw.jit(lambda x: x * 2)
    np.testing.assert_array_equal(double(pandas.DataFrame(X)), X * 2, strict=True)
    np.testing.assert_array_equal(np.asarray(cw.asarray(pandas.Series(X[1]))), X[1], strict=True)


def test_xarray_apply_ufunc(device):
    totals = cw.jit(lambda x: x.sum(axis=-1))
    for data in (X, cw.asarray(X)):
        field = xarray.DataArray(data, dims=("time", "place"), coords={"time": [1, 2, 3]})
        result = xarray.apply_ufunc(totals, field, input_core_dims=[["place"]])
        assert type(result.data) is type(data) and result.dims == ("time",)
        np.testing.assert_array_equal(result.values, X.sum(axis=-1))


def test_new_labels_are_compared_again_and_trace_nothing(device):
    product = cw.jit(lambda a, b: a * b)
    for start in range(3):
        a, b = (pandas.Series(row, start + np.arange(4)) for row in X[:2])
        np.testing.assert_array_equal(product(a, b), X[0] * X[1], strict=True)
    assert product.cache_info().traces == 1
    with pytest.raises(cw.Error, match="labels of their index differ"):
        product(a, b[::-1].copy())


def test_a_label_is_looked_up_in_every_call(device):
    first = cw.jit(lambda s: s[0])
    assert first(pandas.Series(X[1], [0, 1, 2, 3])) == X[1, 0]
    assert first(pandas.Series(X[1], [3, 2, 0, 1])) == X[1, 2]


def test_each_library_has_its_own_trace(device):
    spread = cw.jit(lambda x: x.std())
    for data in (X[1], pandas.Series(X[1]), xarray.DataArray(X[1])):
        np.testing.assert_allclose(spread(data), data.std(), rtol=1e-6)


def test_a_write_that_would_not_reach_the_frame_is_refused(device):
    mixed = pandas.DataFrame({"count": [1, 2], "weight": [0.5, 1.5]})
    with pytest.raises(cw.Error, match="read-only"):
        cw.jit(lambda frame: frame.__iadd__(1))(mixed)
