"""The release's pickles of arrays and functions still open, and work.

None holds bytecode, as cloudpickle's would: that opens only in the Python that wrote it.
"""

import pickle
import sys

import numpy as np
import pytest
from release import SAVED, assert_computes, user

import castwise as cw

X, N = np.float32([1, 2, 3]), np.int32([4, 5, 6])


def saved(name):
    return pickle.loads((SAVED / "pickles" / f"{name}.pickle").read_bytes())


def assert_same(found, expected):
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def test_arrays(device):
    arrays = saved("arrays")
    assert arrays.keys() == user.ARRAYS.keys()
    for name, values in user.ARRAYS.items():
        assert isinstance(arrays[name], cw.Array)
        assert_same(arrays[name], values)


def test_a_function_of_a_module_is_found_by_its_name():
    assert saved("by_name") is user.named


def test_a_function_of_a_script(device, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "in_a_script", cw.jit(user.add), raising=False)
    function = saved("of_a_script")
    assert function.options.fast_math
    assert_same(function(X, X), X + X)


def test_a_function_keeps_its_options(device):
    function = saved("with_options")
    assert function.options.fast_math and function.options.fp64 == "emulate"
    assert_same(function(X, N), X + N)


def test_a_function_keeps_the_name_of_its_device():
    with pytest.raises(cw.Error, match="some-device"):
        saved("with_a_device")(X, X)


def test_a_compiled_ufunc(device):
    assert_same(saved("ufunc")(X, N), np.float32([5, 7, 9]))


def test_a_method_with_its_instance(device):
    assert_same(saved("method")(X), X * X)


def test_gradients(device):
    assert_computes(saved("grad"), user.slope)
    value, (by_w, by_x) = saved("value_and_grad")(X, 2 * X)
    assert_same(value, user.cubes(X, 2 * X))
    assert_same(by_w, 24 * X**5)
    assert_same(by_x, 12 * X**5)


def test_a_function_compiled_from_ir(device):
    assert_computes(saved("compiled"), user.relax)


def test_the_tasks_of_a_lazy_dask_result(device):
    lazy = pytest.importorskip("dask.array").Array(*saved("dask"))
    assert_same(lazy.compute(scheduler="sync"), user.centred(user.small(0, 6, 2)))
