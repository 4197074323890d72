import operator

import numpy as np
import pytest
from tracing import assert_like_numpy, digest, run

import castwise as cw

GRID = np.arange(-6, 14, dtype=np.float32).reshape(4, 5)
CASES = []
case = CASES.append


@case
def a_fortran_copy_is_copied_again_by_reshape(x, _):
    y = x.copy(order="F")
    flat = y.reshape(-1)
    y[0, 1] = 9
    return flat, y.ravel("K")


@case
def views_see_later_writes(a, b):
    row, copied, element = a[1], a[1].copy(), a[1, 1]
    a += b
    return row, copied, element


@case
def writes_through_views_of_views(a, b):
    a.T[1:][::2, ::-1] = b[0, :4]
    a.reshape(2, 10)[1, 3:6] *= 2
    a.ravel()[::7] = 0
    b.T.flat[::6] += b.flat[3]


@case
def reshapes_that_copy_leave_the_source_alone(a, b):
    a.T.reshape(-1)[:] = 0
    a[:, 1:].reshape(-1)[:] = 0
    a.flatten()[:] = 0
    b[::2].reshape(2, 5, 1)[:] = 7


@case
def the_two_sides_overlap(a, b):
    a[1:] = a[:-1]
    b[:, ::-1] += b
    a[:4, :4] -= a[:4, :4].T


@case
def rebinding_is_no_write(a, b):
    a = a + 1
    a *= 2
    return a


@case
def a_scalar_is_immutable(a, b):
    total = a[0, 0] + 1
    kept = total
    total += b
    return kept, total


@case
def the_views_of_a_scalar_are_copies(a, b):
    total = a[0, 0] + 1
    for view in (total.reshape(-1), total.ravel(), total[None], total[...], np.atleast_2d(total)):
        view += 7
    element = np.unstack(a[0])[1]
    element += 1
    return total, total.T, total.reshape(()), total.squeeze(), np.tensordot(a, b), element


@case
def an_array_without_axes_is_mutable(a, b):
    cell = a[0, 0, ...]
    cell += 5
    total = np.zeros((), np.float32)
    alias = total
    total += a[1, 1]
    return alias


@case
def masks(a, b):
    a[a < 0] = 0.5
    a[b > 4] *= 3
    b[(a > 1) & (b < 9)] -= a[0, 0]
    b[a[:, 0] > 5] = b[0]
    a[:, b[0] > 0] += 1
    a[a[:, 1] > 3, 2] = -1


@case
def masks_on_both_sides(a, b):
    positive = a > 0
    b[positive] = np.sqrt(a[positive]) + 2 * b[positive]
    a[~positive] = a[~positive] ** 2
    a[a > 20] = b[a > 20].astype(np.int32)


@case
def a_mask_is_read_before_the_write(a, b):
    mask = a > 0
    mask[mask] = False
    a[mask] = 1
    return mask


@case
def assignment_converts_and_broadcasts(a, b):
    whole = np.zeros(a.shape, np.int16)
    whole[:] = a * 0.75
    whole[0] = b[None, None, 1]
    whole[1, :3] = [7, 8, 9]
    whole[2, :2] = [a[0, 0], 2.5]
    np.copyto(b, 3, where=a > 2)
    a[3].fill(4)
    return whole


@case
def parts_and_bits(a, b):
    z = a + 1j * b
    z.real *= 2
    z.imag[1:] = 3
    b.view(np.int32)[0] &= 0x7FFFFFFF
    flags = a > 0
    flags.view(np.int8)[0] = 1
    return z, flags


@case
def swapping_buffers(a, b):
    for _ in range(3):
        b[1:-1, 1:-1] = 0.25 * (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2])
        a, b = b, a
    return a


@case
def a_loop_over_a_size(a, b):
    for i in range(1, a.shape[1]):
        a[:, i] += a[:, i - 1]
    for i in np.arange(len(b)):
        b[i, :i] = i


@case
def asarray_shares_and_array_copies(a, b):
    np.asarray(a)[0] = 1
    np.array(a)[1] = 2
    np.ascontiguousarray(b.T)[0] = 3
    a.astype(a.dtype, copy=False)[2] = 4
    a.astype(a.dtype)[3] = 5


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("fn", CASES, ids=lambda fn: fn.__name__)
def test_mutation_has_numpys_meaning(fn, order):
    assert_like_numpy(fn, GRID.copy(order), GRID[::-1].copy(order), rtol=1e-6)


def test_an_arguments_own_strides_decide_what_is_a_view():
    def fn(x):
        flat, turned = x.ravel(), x.reshape(-1)
        x[0] = -1
        return flat, turned

    for key in (np.s_[:, ::2], np.s_[:, :3]):
        got, wanted = run(fn, np.ones((3, 8))[key]), fn(np.ones((3, 8))[key])
        np.testing.assert_array_equal(got, wanted)


def test_an_argument_that_was_written_to_is_returned_itself():
    a = GRID.copy()
    assert run(lambda a: np.negative(a, out=a), a) is a


OUTSIDE = np.zeros(5)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda a: np.broadcast_to(a[0], (4, 5)).fill(0), "read-only"),
        (lambda a: a.diagonal().fill(0), "read-only"),
        (lambda a: operator.setitem(a.sum(), ..., 0), "scalar cannot be assigned to"),
        (lambda a: a.__setitem__(0, a[:, 0]), r"shape \(4,\) cannot be broadcast to shape \(5,\)"),
        (eval("lambda a: np.add(a[0], 1, out=OUTSIDE)"), "pass it as an argument"),
        (eval("lambda a: OUTSIDE.__setitem__(..., a[0])"), "pass the other array as an argument"),
        (lambda a: np.asarray(OUTSIDE).fill(1), "read-only"),
        (lambda a: a.__setitem__(a > 0, a[0]), "do not match"),
        (lambda a: a.__setitem__(a > 0, a[a > 1]), "do not match"),
    ],
)
def test_a_write_that_cannot_be_made_is_refused(fn, message):
    with pytest.raises(cw.Error, match=message):
        run(fn, GRID.copy())
    assert not OUTSIDE.any()


def escape_times(left, steps):
    c = np.linspace(left, 0.5, 9) + np.linspace(-1, 1, 7)[:, None] * 1j
    z, counts = np.zeros(c.shape, complex), np.zeros(c.shape, int)
    for _ in range(steps):
        inside = abs(z) < 2
        counts[inside] += 1
        z[inside] = z[inside] ** 2 + c[inside]
    return z, counts


def test_masks_of_arrays_that_the_function_made_are_left_to_the_device():
    assert_like_numpy(escape_times, -2.0, 6, rtol=1e-12)
    assert digest(escape_times, -2.0, 6) == digest(escape_times, -1.0, 6)


def test_a_selection_of_constants_is_an_array_too():
    def program(x):
        k = np.arange(-2, 4)
        rows = np.outer(k, k)
        chosen = 2 ** k[k >= 0]  # the elements that are left out would raise
        shifted = rows[k > 0] + 1
        shifted *= 2
        late = k[k > 0]
        k[:] = k[::-1].copy()
        x[k > 0] = late
        shifted[0] = 7
        return chosen, shifted, len(late), late * x[:3]

    assert_like_numpy(program, np.arange(6))


@pytest.mark.parametrize("value", [3, np.arange(100), np.arange(200).reshape(2, 100)])
def test_many_constant_indices_are_stored_without_a_search(value):
    where = np.random.default_rng(0).integers(-90, 90, 100)

    def program(x, value):
        x[:, where] = value

    x = np.zeros((2, 90), int)
    assert_like_numpy(program, x, value)
    assert "array.reduce" not in cw.jit(program).lower(x, value, target="cpu").ir("array")


def test_a_mask_may_be_written_out_on_both_sides():
    def program(a, b, v):
        limit = 1 / len(v)
        a[v > limit] = b[v > limit]
        a[v[::-1] < 0.5] += b[v[::-1] < 0.5]

    def other_mask(a, b, v):
        a[v > 1 / len(v)] = b[v > 2 / len(v)]

    arguments = GRID, GRID * 2, np.float32([0, 1, 0.3, 0.1])
    assert_like_numpy(program, *arguments)
    assert_like_numpy(other_mask, *arguments)  # the one row that is chosen broadcasts
    with pytest.raises(ValueError, match=r"test_mutation.py:\d+: shape mismatch"):
        run(other_mask, GRID, GRID * 2, np.float32([0, 1, 0.3, 0.9]))


@pytest.mark.parametrize("values", [0.5, GRID * 2, GRID[0, :3]])
def test_putmask(values):
    assert_like_numpy(lambda x, values: np.putmask(x, x > 2, values), GRID, values)


def test_a_row_that_the_data_picks_is_a_view():
    def picked(a, k):
        row, column = a[k[0]], a[:, k[1]]
        a[k[1]][0] = -1
        row *= 2
        return column.copy(), row.copy()

    assert_like_numpy(picked, np.arange(12.0).reshape(3, 4), np.array([2, -2]))
