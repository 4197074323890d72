"""The oracles for the transforms: stacked plain calls, and differences along a direction."""

import copy

import numpy as np
from tracing import run

import castwise as cw
from castwise.frontend.python import trees


def leaves(tree):
    return trees.flatten(tree)[0]


def on_reference(fn, *args):
    """With NumPy's own dtypes, and no device."""
    return run(fn, *args, promotion="numpy")


def on_device(device):
    fp64 = "auto" if device.target.double else "emulate"
    return lambda fn, *args: cw.jit(fn, device=device, promotion="numpy", fp64=fp64)(*args)


def assert_trees_close(found, wanted, tolerance=1e-9):
    (found, nesting), (wanted, wanted_nesting) = trees.flatten(found), trees.flatten(wanted)
    assert nesting == wanted_nesting
    for one, other in zip(map(np.asarray, found), map(np.asarray, wanted)):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        if one.dtype.kind in "fc":
            np.testing.assert_allclose(one, other, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(one, other)


def stacked_calls(fn, args, in_axes):
    """What `vmap` means, for flat arguments."""
    count = next(x.shape[axis] for x, axis in zip(args, in_axes) if axis is not None)

    def item(k):
        return (x if a is None else np.moveaxis(x, a, 0)[k] for x, a in zip(args, in_axes))

    with np.errstate(all="ignore"):
        rows = [trees.flatten(fn(*item(k))) for k in range(count)]
    return trees.unflatten(rows[0][1], map(np.stack, zip(*(row for row, _ in rows))))


def assert_batches(fn, args, in_axes=None, call=on_reference, tolerance=1e-9):
    """The results, and what becomes of the arguments, are those of the plain calls."""
    in_axes, ours, theirs = in_axes or (0,) * len(args), copy.deepcopy(args), copy.deepcopy(args)
    found = call(cw.vmap(fn, in_axes), *ours)
    assert_trees_close((found, ours), (stacked_calls(fn, theirs, in_axes), theirs), tolerance)


def directions(args, seed=0):
    """A tangent for each float array, and None for the rest."""
    rng = np.random.default_rng(seed)

    def like(x):
        if not isinstance(x, np.ndarray) or x.dtype.kind not in "fc":
            return None
        real, imag = rng.normal(size=(2, *x.shape))
        return np.asarray(real + 1j * imag if x.dtype.kind == "c" else real, x.dtype)

    return tuple(map(like, args))


def difference(fn, args, tangents, step=1e-6):
    """The central difference of each leaf of the result."""

    def at(distance):
        moved = (x if t is None else np.asarray(x + distance * t) for x, t in zip(args, tangents))
        with np.errstate(all="ignore"):
            return trees.flatten(fn(*copy.deepcopy(list(moved))))

    (ahead, nesting), (behind, _) = at(step), at(-step)
    return trees.unflatten(nesting, ((a - b) / (2 * step) for a, b in zip(ahead, behind)))


def assert_pushes(fn, args, call=on_reference, tolerance=1e-6):
    tangents = directions(args)
    value, slope = call(lambda args, tangents: cw.jvp(fn, args, tangents), tuple(args), tangents)
    with np.errstate(all="ignore"):
        assert_trees_close(value, fn(*copy.deepcopy(args)), tolerance)
    assert_trees_close(slope, difference(fn, args, tangents), tolerance)
