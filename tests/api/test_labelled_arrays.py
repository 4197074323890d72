import numpy as np
import pandas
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
