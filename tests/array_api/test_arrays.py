"""Devices, copies and views in the array namespace, and DLPack."""

import sys
import warnings

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import castwise as cw
from castwise import array_api as xp
from castwise.runtime.binding import cl
from castwise.runtime.data import DeviceData

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture
def other(device):
    """A second device, even on a machine that has one."""
    return cw.asarray(0, cl.CommandQueue(device.context)).device


def test_an_array_leads_to_the_namespace(device):
    a = cw.asarray(X)
    assert a.__array_namespace__() is a[0].__array_namespace__(api_version="2021.12") is xp
    assert cw.array_api is xp


def test_the_inspection_api_agrees_with_the_arrays(device):
    info = xp.__array_namespace_info__()
    assert info.default_device() is xp.asarray(1).device is device
    assert device in info.devices() and type(info.devices()) is tuple
    made = [xp.asarray(number).dtype for number in (1.0, 1j, 1, 1)]
    assert list(info.default_dtypes(device=device).values()) == made
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
    assert all(getattr(xp, name) == dtype for name, dtype in info.dtypes(device=device).items())
    assert xp.asarray(np.ones((1,) * info.capabilities()["max dimensions"])).size == 1


def test_limits_are_python_numbers():
    assert xp.finfo(xp.complex64) == (
        32,
        2**-23,
        *np.float32([1, -1]) * 3.4028235e38,
        2**-126,
        "f4",
    )
    assert set(map(type, xp.finfo(xp.float32)[1:-1])) == {float}
    assert xp.iinfo(xp.uint64) == (64, 2**64 - 1, 0, xp.uint64)


def test_arrays_are_made_on_the_device_that_is_named(other):
    a = xp.asarray(X, device=other)
    made = [xp.ones(2, dtype=xp.int8, device=other), xp.zeros_like(a), xp.eye(2, device=other)]
    made += [xp.arange(3, device=other), xp.linspace(0, 1, 3, device=other), xp.add(X, a)]
    made += [xp.fft.fftfreq(4, device=other), xp.from_dlpack(X, device=other), xp.asarray([a, a])]
    made += [xp.astype(xp.asarray(X), xp.float32, copy=False, device=other), xp.from_dlpack(a)]
    assert [each.device for each in made] == [other] * len(made)


def test_to_device_copies_only_to_another_device(device, other):
    a = xp.asarray(X)
    moved = a.to_device(other)
    assert a.to_device(device) is a and moved.device is other
    np.testing.assert_array_equal(np.asarray(moved), X)
    with pytest.raises(ValueError, match="another device needs a copy"):
        xp.asarray(a, device=other, copy=False)


def test_copy_says_whether_a_write_is_shared(device):
    a = xp.asarray(X)
    assert xp.asarray(a) is xp.asarray(a, copy=False) is xp.astype(a, a.dtype, copy=False) is a
    copies = [xp.asarray(a, copy=True), xp.astype(a, a.dtype), xp.from_dlpack(a, copy=True)]
    copies.append(xp.reshape(a, X.shape, copy=True))
    a[0, 0, 0] = 9
    assert [float(each[0, 0, 0]) for each in copies] == [0] * 4


def test_a_list_of_arrays_is_put_together_on_the_device(device, monkeypatch):
    a = xp.asarray(X)
    with monkeypatch.context() as patch:
        patch.delattr(DeviceData, "download")
        made = xp.asarray([[a[0, 0, 1], 7], [True, a[1, 0, 0]]], dtype=xp.float32)
    assert made.tolist() == [[1, 7], [1, 12]]


def test_arange_reaches_the_ends_of_its_dtype(device):
    top = 2**64 - 1
    assert xp.arange(top, 0, -(2**63), dtype=xp.uint64).tolist() == [top, top - 2**63]
    assert xp.eye(2, k=10**30, dtype=xp.bool).tolist() == [[False] * 2] * 2


@pytest.mark.filterwarnings("error")
def test_writes_pass_through_reshapes_and_transposes(device):
    def write(xp, a):
        flat, turned = xp.reshape(a, (-1,), copy=False), xp.permute_dims(a, (2, 0, 1))
        flat[5] = -1
        turned[1:, 1, ...] += 100
        a[0, 0, 0] = 50
        return [np.asarray(each) for each in (a, flat, turned)]

    for ours, numpys in zip(write(xp, xp.asarray(X)), write(np, X.copy())):
        np.testing.assert_array_equal(ours, numpys)


def test_a_reshape_copies_where_numpys_does(device):
    a = xp.asarray(X)
    turned = xp.matrix_transpose(a)
    with pytest.raises(ValueError, match="needs a copy"):
        xp.reshape(turned, (-1,), copy=False)
    xp.reshape(turned, (-1,))[0] = 9
    assert float(a[0, 0, 0]) == 0


def test_a_loop_of_reshapes_piles_up_no_views(device):
    a = view = xp.asarray(X)
    for _ in range(sys.getrecursionlimit()):
        view = xp.reshape(xp.reshape(view, (-1,)), (4, 6))
    view[0, 0] = 7
    assert float(a[0, 0, 0]) == 7


def test_an_installed_library_can_write_through_t(device):
    a = xp.asarray(X[0])
    with warnings.catch_warnings(action="error"):
        exec(compile("a.T[3, 0] = a.mT[1, 1]", "site-packages/library.py", "exec"), {"a": a})
        assert float(a[0, 3]) == 5


def test_a_compiled_function_knows_that_a_view_shares_memory(device):
    @cw.jit
    def write(view, other):
        view[0] = 5
        return other + 1

    a = xp.asarray(X)
    with pytest.raises(ValueError, match="overlaps"):
        write(xp.reshape(a, (-1,)), a)
    write(xp.moveaxis(a, 2, 0), np.float32(0))
    with cw.disable_jit():
        write(xp.reshape(a, (-1,)), np.float32(0))
    assert np.asarray(a)[..., 0].tolist() == [[5] * 3] * 2


VIEWS = [
    lambda xp, x: xp.reshape(x, (-1,)),
    lambda xp, x: xp.reshape(x, x.shape[::-1]),
    lambda xp, x: xp.moveaxis(x, 0, -1),
    lambda xp, x: xp.expand_dims(x, axis=-1),
    lambda xp, x: xp.flip(x, axis=-1),
    lambda xp, x: x[::2, ...],
    lambda xp, x: x[..., x.shape[-1] // 2 :],
]
WRITES = [
    lambda x, k: x.__setitem__((0,) * x.ndim, -k),
    lambda x, k: x.__setitem__((-1, ...), -k),
    lambda x, k: x.__setitem__((..., 0), -k),
    lambda x, k: x.__iadd__(100 * k),
    lambda x, k: x.__setitem__(x > 20, k),
]


@pytest.mark.long
def test_any_views_and_writes_act_as_numpys(device):
    @settings(max_examples=150, deadline=None, database=None, derandomize=True)
    @given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(VIEWS + WRITES)), min_size=4))
    def check(steps):
        ours, numpys = [xp.asarray(X)], [X.copy()]
        for k, (which, step) in enumerate(steps):
            for namespace, arrays in ((xp, ours), (np, numpys)):
                if step in VIEWS:
                    arrays.append(step(namespace, arrays[which % len(arrays)]))
                else:
                    step(arrays[which % len(arrays)], k)
        for found, expected in zip(ours, numpys):
            np.testing.assert_array_equal(np.asarray(found), expected)

    with warnings.catch_warnings(action="error"):
        check()


@pytest.mark.parametrize("dtype", [*xp.__array_namespace_info__().dtypes(), "float16"])
def test_dlpack_goes_both_ways(dtype, device):
    for values in (X.astype(dtype).T, np.ones((), dtype), np.ones((0, 2), dtype)):
        back = np.from_dlpack(a := xp.from_dlpack(values))
        assert type(a) is cw.Array and back.dtype == dtype and back.flags.writeable
        np.testing.assert_array_equal(back, values, strict=True)


def test_an_export_is_a_copy_on_the_host(device):
    a = xp.asarray(X)
    first, second = np.from_dlpack(a), np.from_dlpack(a, device="cpu", copy=True)
    first[...] = a[0, 0, 0] = 5
    np.testing.assert_array_equal(second, X)
    assert a.__dlpack_device__() == (1, 0) and float(a[0, 0, 1]) == 1
    assert "versioned" not in repr(a.__dlpack__())
    assert "versioned" in repr(a.__dlpack__(max_version=(1, 0)))


def test_a_producer_on_another_device_is_asked_for_a_copy(device):
    class OnCuda:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, *, dl_device=None, **options):
            assert dl_device == (1, 0)
            return X.__dlpack__(**options)

    np.testing.assert_array_equal(np.asarray(xp.from_dlpack(OnCuda())), X)


def test_what_dlpack_cannot_do_is_refused(device):
    a = xp.asarray(X)
    for refused in (
        lambda: np.from_dlpack(a, copy=False),
        lambda: a.__dlpack__(dl_device=(2, 0)),
        lambda: xp.from_dlpack(X, copy=False),
    ):
        with pytest.raises(BufferError) as raised:
            refused()
        assert isinstance(raised.value, cw.Error)
    narrow = X.astype(ml_dtypes.bfloat16)
    if np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        np.testing.assert_array_equal(np.from_dlpack(cw.asarray(narrow)), narrow, strict=True)
    else:
        with pytest.raises(BufferError, match="bfloat16 cannot be exported"):
            cw.asarray(narrow).__dlpack__()
    with pytest.raises(AttributeError, match="list has no __dlpack__"):
        xp.from_dlpack([1])
