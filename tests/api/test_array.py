import copy
import pickle
import subprocess
import sys
import types

import ml_dtypes
import numpy as np
import pytest
from all_dtypes import BY_NAME

import castwise as cw
from castwise.runtime.binding import cl
from castwise.runtime.data import DeviceData

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def same(array, expected):
    assert isinstance(array, cw.Array)
    np.testing.assert_array_equal(np.asarray(array), expected, strict=True)


@pytest.mark.oclgrind
def test_every_dtype_and_layout_comes_back_unchanged(device):
    for dtype in BY_NAME.values():
        same(cw.asarray(X.astype(dtype)), X.astype(dtype))
    for x in (X.T, X[::-1, ::2], X[:0], np.float32(2), np.broadcast_to(X[0], (2, 4)), [np.pi]):
        same(cw.asarray(x), np.asarray(x))
    same(cw.asarray(X.astype(">f4")), X)


def test_what_it_says_of_itself(device):
    a = cw.asarray(X)
    assert (a.shape, a.dtype, a.ndim, a.size, a.nbytes, len(a)) == ((3, 4), X.dtype, 2, 12, 48, 3)
    assert (np.shape(a), np.ndim(a), np.result_type(a, 1.0)) == ((3, 4), 2, X.dtype)
    assert a.block_until_ready() is a and a.device is device and cw.asarray(a) is a
    assert all(part in repr(a) for part in ("11.", "shape=(3, 4)", "float32", device.name))
    one = cw.asarray(np.int32(2))
    assert (int(one), float(one), bool(one), f"{one:03}", "abc"[one]) == (2, 2.0, True, "002", "c")
    with pytest.raises(cw.Error, match="12 elements"):
        bool(a)
    with pytest.raises(AttributeError, match="asarray"):
        _ = a.strides


def test_it_is_a_copy_of_the_host_array(device):
    x = X.copy()
    a = cw.asarray(x)
    x[:] = 0
    np.asarray(a)[:] = 0
    same(a, X)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (np.ma.masked_array([1.0]), "masked"),
        (np.array(["a"]), "dtype <U1"),
        ({"a": 1}, "dict"),
        ([[1], [1, 2]], "not an array"),
    ],
)
def test_what_cannot_go_to_a_device_is_refused_by_name(device, value, words):
    with pytest.raises(cw.Error, match=words):
        cw.asarray(value)


def test_operators_and_numpy_functions_run_on_the_device(device):
    a = cw.asarray(X)
    same(2 * a, 2 * X)
    same(X - a, X - X)
    same(a > [1, 5, 5, 5], X > [1, 5, 5, 5])
    same(a @ a.T, X @ X.T)
    assert 3 in a and 0.5 not in a
    same(a.sum(axis=0), X.sum(axis=0))
    same(np.maximum.reduce(a, axis=1), X.max(axis=1))
    same(np.concatenate([a, X]), np.concatenate([X, X]))
    same(a.astype(ml_dtypes.bfloat16), X.astype(ml_dtypes.bfloat16))
    with pytest.raises(cw.Error, match=r"test_array.py:\d+: .*poly"):
        np.poly(a)


def test_a_new_number_or_position_builds_nothing(device, monkeypatch):
    a, expected = cw.asarray(X), X.copy()
    a[0] = a[0] * 2.0
    monkeypatch.setattr(device.kernel_cache, "get", None)
    for row in range(3):
        a[row] = a[row] * (row + 0.5)
        expected[row] *= (row + 0.5) * (2 if row == 0 else 1)
    same(a, expected)


def test_indexing(device):
    a = cw.asarray(X)
    for key in (
        1,
        -1,
        (1, 2),
        slice(1, None),
        (2, slice(-3, 9)),
        slice(2, 1),
        np.s_[::-1, None, 1],
    ):
        same(a[key], np.asarray(X[key]))
    same(a[cw.asarray([2, 0])], X[[2, 0]])
    assert [row.tolist() for row in a] == X.tolist()
    for key in (3, (0, -5), (0, 0, 0)):
        with pytest.raises(IndexError) as caught:
            a[key]
        assert isinstance(caught.value, cw.Error)


def test_assignment_and_views_mean_what_they_do_in_numpy(device):
    def mutate(a):
        alias, row, snapshot = a, a[1], a.copy()
        a += 1
        a[:, 1] = -1
        a[a > 10] = 0
        a[0][2] = 7
        row *= 2
        a[2] += row
        return alias, row, snapshot

    for result, expected in zip(mutate(cw.asarray(X)), mutate(X.copy())):
        same(result, expected)


def test_copies_and_pickles(device):
    a = cw.asarray(X)
    copies = [copy.copy(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a))]
    a += 1
    for each in copies:
        same(each, X)


def test_a_pyopencl_array_gives_an_array_where_only_a_pickle_has_loaded_jit(device):
    script = """
import pickle, sys
negated = pickle.load(sys.stdin.buffer)
import numpy as np, pyopencl.array
from castwise.runtime.selection import select_device
result = negated(pyopencl.array.to_device(select_device(None).queue, np.float32([1, 2])))
import castwise as cw
assert type(result) is cw.Array and result.tolist() == [-1, -2]
"""
    stored = pickle.dumps(cw.jit(np.negative))
    subprocess.run([sys.executable, "-c", script], input=stored, check=True)


def test_a_function_that_cannot_be_compiled_says_to_copy_to_the_host(device):
    with pytest.raises(cw.Error, match=r"test_array.py:\d+: np.roots .*: pass it np.asarray"):
        np.roots(cw.asarray(X))


def test_pyopencl_arrays_share_their_buffer(device):
    import pyopencl.array

    queue = cl.CommandQueue(device.context, device.queue.device)
    theirs = pyopencl.array.to_device(queue, X)
    ours = cw.asarray(theirs)
    assert ours.device.queue == queue and ours.to_pyopencl().data.int_ptr == theirs.data.int_ptr
    ours += 1
    np.testing.assert_array_equal(theirs.get(), X + 1)
    theirs.set(X)
    same(ours, X)
    same(cw.asarray(theirs[1:]), X[1:])
    result = (cw.asarray(X) + 1).to_pyopencl()
    np.testing.assert_array_equal(result.get(), X + 1)
    assert cw.asarray(result).device is device
    with pytest.raises(cw.Error, match="contiguous"):
        cw.asarray(theirs[:, ::2])


class OnlyDlpack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


class DlpackRefuses:
    def __dlpack__(self, **options):
        raise BufferError("not on the host")

    def __array__(self, dtype=None, copy=None):
        return X


@pytest.mark.parametrize("kind", [OnlyDlpack, DlpackRefuses])
def test_host_arrays_come_in_through_the_protocols(device, kind):
    same(cw.asarray(kind()), X)
    np.testing.assert_array_equal(cw.jit(lambda x: x + 1)(kind()), X + 1)


def test_float64_moves_between_its_stored_forms(device, monkeypatch):
    x = np.array([1 + 2.0**-40, -3.0])
    a = cw.asarray(x)
    emulated = cw.jit(lambda x: -x, fp64="emulate")(a)
    same(emulated, -x)
    same(-emulated, x)
    assert "pairs of float32" in repr(emulated)
    demote = cw.jit(lambda x: -x, fp64="demote")
    demoted = demote(emulated)
    same(demoted, np.array([1.0, -3.0]))
    assert (a.nbytes, demoted.nbytes) == (16, 8)
    np.testing.assert_array_equal(demoted.to_pyopencl().get(), [1.0, -3.0])
    with pytest.raises(cw.Error, match=r"'x' holds 1e\+300"):
        demote(cw.asarray([1e300, 0]))
    monkeypatch.setattr(DeviceData, "download", None)  # converted once, and then remembered
    demote(emulated)


def test_saving_and_rounding(device, tmp_path):
    a = cw.asarray(X)
    np.save(tmp_path / "a.npy", a)
    np.savez(tmp_path / "a.npz", named=a)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), X, strict=True)
    with np.load(tmp_path / "a.npz") as saved:
        np.testing.assert_array_equal(saved["named"], X, strict=True)
    assert round(cw.asarray(2.75)) == 3
    with pytest.raises(cw.Error, match=r"np\.poly cannot be compiled: pass it np\.asarray"):
        np.poly(a)


def test_a_bfloat16_tensor_comes_in_as_its_bits(device, monkeypatch):
    torch = types.SimpleNamespace(bfloat16=object(), int16=np.int16)
    values = X.astype(ml_dtypes.bfloat16)
    tensor = types.SimpleNamespace(dtype=torch.bfloat16, requires_grad=False, view=values.view)
    monkeypatch.setitem(sys.modules, "torch", torch)
    same(cw.asarray(tensor), values)


def test_an_array_can_be_given_by_keyword(device):
    a = cw.asarray(X)
    assert (np.shape(a=a), np.ndim(a=a), np.size(a=a, axis=1)) == ((3, 4), 2, 4)
    assert np.isrealobj(x=a) and not np.iscomplexobj(x=a)
    same(np.sum(a=a, axis=0), X.sum(axis=0))
