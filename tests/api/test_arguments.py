"""Arguments as people have them."""

import numpy as np
import pytest

import castwise as cw

pytestmark = pytest.mark.usefixtures("device")

CUBE = np.arange(3 * 5 * 7, dtype=np.float32).reshape(3, 5, 7)
affine = cw.jit(lambda x: x * 2 + 1)


def unaligned(values):
    moved = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    moved[...] = values
    return moved


class Exported:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


LAYOUTS = {
    "fortran": np.asfortranarray,
    "permuted": lambda x: x.transpose(1, 2, 0).copy().transpose(2, 0, 1),
    "reversed": lambda x: x[::-1, :, ::-1].copy()[::-1, :, ::-1],
    "strided": lambda x: np.repeat(x, 2, axis=2)[:, :, ::2],
    "unaligned": unaligned,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_can_be_read_and_written(layout):
    x = LAYOUTS[layout](CUBE)
    result = affine(x)
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, CUBE * 2 + 1)
    assert negate(x) is x
    np.testing.assert_array_equal(x, -CUBE)


def test_a_view_that_would_show_swapped_bytes_is_refused():
    native = np.int16([1, 2, 3, 4])
    swapped = LAYOUTS["swapped"](native)
    bits = cw.jit(lambda x: x[::-1].copy().view(np.uint16))
    assert bits(native).tolist() == [4, 3, 2, 1]
    for call in (
        lambda: bits(swapped),
        lambda: cw.jit(lambda x: x.view(np.int16))(swapped),
        lambda: cw.jit(lambda x: x.view(swapped.dtype))(native),
        lambda: cw.jit(lambda k: swapped[k].view(np.uint16))(np.arange(2)),
    ):
        with pytest.raises(cw.Error, match="in the other byte order"):
            call()
    assert cw.jit(lambda x: (x + 1).view(np.uint16))(swapped).tolist() == [2, 3, 4, 5]


@cw.jit
def negate(x):
    return np.negative(x, out=x)


def test_empty_and_without_axes():
    assert affine(np.zeros((0, 3), np.float32)).shape == (0, 3)
    for x in (np.array(3, np.float32), np.float32(3)):
        assert affine(x) == 7 and type(affine(x)) is np.float32


def test_zero_strides_send_one_row():
    rows = np.broadcast_to(CUBE[0, 0], (1000, 7))
    np.testing.assert_array_equal(affine(rows), rows * 2 + 1)
    assert [value.shape for value in affine.lower(rows).arguments] == [(1, 7)]


def test_read_only_memory_mapped_and_dlpack(tmp_path):
    np.save(tmp_path / "cube.npy", CUBE)
    mapped = np.load(tmp_path / "cube.npy", mmap_mode="r")
    for x in (mapped, Exported(CUBE)):
        np.testing.assert_array_equal(affine(x), CUBE * 2 + 1)
    with pytest.raises(ValueError, match="writes to x, which is read-only") as caught:
        negate(mapped)
    assert caught.value.place.file == __file__
    negate(np.load(tmp_path / "cube.npy", mmap_mode="r+"))
    np.testing.assert_array_equal(mapped, -CUBE)


def test_a_list_of_numbers_is_an_array_whose_items_are_python_numbers():
    assert affine([[1, 2], [3, 4]]).tolist() == [[3, 5], [7, 9]]
    assert cw.jit(np.multiply)(CUBE, [0.5] * 7).dtype == np.float32

    @cw.jit
    def horner(x, coefficients, axes):
        total = 0
        for coefficient in coefficients:
            total = total * x + coefficient
        return total.transpose(axes)

    for a, b in ([2.0, 1.0], [3.0, 0.5]):
        result = horner(CUBE, [a, b], [2, 0, 1])
        assert result.dtype == np.float32
        np.testing.assert_array_equal(result, (CUBE * a + b).transpose(2, 0, 1))
    assert horner.cache_info().traces == 1
    padded, widths = cw.jit(np.pad), [1, 0]
    for widths[1] in (0, 2):
        np.testing.assert_array_equal(padded(CUBE[0, 0], widths), np.pad(CUBE[0, 0], widths))


@pytest.mark.parametrize("put", [np.array, cw.asarray])
def test_one_array_passed_twice_sees_its_own_writes(put):
    @cw.jit
    def fn(a, b):
        a += 1
        b *= 2
        return a + b

    for same in (True, False, True):
        a = put(CUBE)
        b = a if same else put(CUBE)
        wanted = 4 * (CUBE + 1) if same else 3 * CUBE + 1
        np.testing.assert_array_equal(np.asarray(fn(a, b)), wanted)
        np.testing.assert_array_equal(np.asarray(a), 2 * (CUBE + 1) if same else CUBE + 1)
    assert fn.cache_info().traces == 2


@pytest.mark.parametrize("put", [np.array, cw.asarray])
def test_an_out_that_overlaps_an_input(put):
    def shift(x, out):
        np.add(x, 1, out=out)

    def shift_and_read(x, out):
        shift(x, out)
        return x * 2

    x = put(np.arange(50, dtype=np.float32) ** 2)
    cw.jit(shift)(x[:-1], x[1:])
    np.testing.assert_array_equal(np.asarray(x)[1:], np.arange(49) ** 2 + 1)
    with pytest.raises(ValueError, match=r"x overlaps out.*pass a copy"):
        cw.jit(shift_and_read)(x[:-1], x[1:])
    cw.jit(shift_and_read)(x[::2], x[1::2])


def test_a_failed_call_writes_nothing():
    @cw.jit
    def fn(x, index):
        x += 1
        return x[index]

    x = np.zeros(5, np.float32)
    with pytest.raises(IndexError, match=f"{__file__}:"):
        fn(x, np.array([1, 5]))
    assert not x.any()


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (np.ma.masked_less(CUBE, 3), "MaskedArray"),
        (np.array(["a"]), "U1"),
        (np.array([None]), "object"),
        (np.zeros(2, "datetime64[s]"), "datetime64"),
        (np.zeros(2, [("a", "f4")]), "'a'"),
        (np.timedelta64(1, "s"), "timedelta64"),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(value, name):
    with pytest.raises(TypeError, match=f"argument 0: .*{name}") as caught:
        affine(value)
    assert isinstance(caught.value, cw.Error)


def test_a_shape_may_follow_an_extent_that_a_broadcast_argument_no_longer_has():
    compiled = cw.jit(lambda x, y: np.fmin(x.reshape(31, -1), y))
    x, y = np.broadcast_to(np.arange(31.0), (31, 31)), np.full((31, 31), 9.0)
    cw.testing.assert_close(compiled(x, y), compiled, x, y)
    lowered = compiled.lower(x, y)
    np.testing.assert_array_equal(
        cw.compile(lowered.ir("array"))(*lowered.arguments), np.fmin(x, y)
    )
