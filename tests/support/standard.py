"""Runs code that is written for the array API standard, and judges it by array-api-strict."""

import warnings

import array_api_strict as strict
import numpy as np
from tracing import run

import castwise as cw
from castwise import array_api
from castwise.frontend.python import trees

StrictArray = type(strict.asarray(0))


def _converted(tree, xp):
    """NumPy's arrays and dtypes become those of `xp`."""

    def convert(leaf):
        if isinstance(leaf, np.dtype):
            return getattr(xp, leaf.name)
        return xp.asarray(leaf.copy()) if isinstance(leaf, np.ndarray) else leaf

    return trees.map_leaves(convert, tree)


def _on_host(tree, kind):
    def convert(leaf):
        assert not isinstance(leaf, np.ndarray | np.generic), "it has left the namespace"
        return np.from_dlpack(leaf) if isinstance(leaf, kind) else leaf

    return trees.map_leaves(convert, tree)


def by_strict(function, *args):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return _on_host(function(strict, *_converted(args, strict)), StrictArray)


def eagerly(function, *args):
    with warnings.catch_warnings(action="ignore", category=cw.PrecisionWarning):
        return _on_host(function(array_api, *_converted(args, array_api)), cw.Array)


def traced(function, *args, run=run):
    """By the reference evaluator. One more argument, in float64, makes that the default float."""

    def program(wide, *given):
        return function(wide.__array_namespace__(), *given)

    given = trees.map_leaves(lambda x: x.copy() if isinstance(x, np.ndarray) else x, args)
    with np.errstate(all="ignore"):
        return run(program, np.zeros(1), *given)


def _parts(values):
    return np.stack([values.real, values.imag]) if values.dtype.kind == "c" else values


def assert_same(found, expected, roundings=32, scale=None, least_eps=0.0):
    """The same nesting, shapes and dtypes, and the same NaNs, infinities and signs of zeros.

    Errors are measured at each element, or at `scale` for a result that may have cancelled.
    """
    if isinstance(expected, tuple | list):
        assert isinstance(found, tuple if isinstance(expected, tuple) else list)
        assert getattr(found, "_fields", None) == getattr(expected, "_fields", None)
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, roundings, scale, least_eps)
        return
    if not isinstance(expected, np.ndarray):
        assert type(found) is type(expected) and found == expected
        return
    found = np.asarray(found)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected)
        return
    info, ours, theirs = np.finfo(expected.dtype), _parts(found), _parts(expected)
    sizes = abs(np.nan_to_num(theirs.astype(np.float64), posinf=0, neginf=0))
    sizes = sizes.max(axis=0) if expected.dtype.kind == "c" else sizes
    allowed = roundings * max(float(info.eps), least_eps) * np.maximum(sizes, scale or 0)
    with np.errstate(all="ignore"):
        right = abs(ours - theirs) <= allowed + roundings * float(info.smallest_normal)
    right |= (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if scale is None:
        right &= (ours != 0) | (theirs != 0) | (np.signbit(ours) == np.signbit(theirs))
    assert right.all(), (
        f"{ours[~right][:4]} is not {theirs[~right][:4]}, at {np.argwhere(~right)[:4]}"
    )
