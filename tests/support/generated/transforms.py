"""Checks the transforms on generated programs. Each check is False if its program tells nothing."""

import copy
import inspect
import itertools
import linecache
import random
from dataclasses import replace

import numpy as np
import pytest
from transformed import assert_trees_close, difference, directions, leaves, on_reference

import castwise as cw
from castwise.dialects.target import named_target
from castwise.errors import TraceError
from castwise.ir import dtypes
from generated.case import namespace
from generated.loop_case import RAISED, loop_case
from generated.writer import write_case

ITEMS = 3
_TARGET = named_target("nvidia")
_LARGEST = 24


def _wide(x):
    x = np.asarray(x)
    return x.astype(dtypes.wide(dtypes.supported(x.dtype)))


def _expect_stacks(found, rows, tolerance):
    """A Python number that the data may leave unconverted has no one dtype (docs/api.md)."""
    for stack, column in zip(leaves(found), zip(*map(leaves, rows)), strict=True):
        wanted = np.stack(column)
        if all(isinstance(each, np.ndarray) and each.ndim for each in column):
            assert stack.dtype == dtypes.supported(wanted.dtype)
        assert stack.shape == wanted.shape
        np.testing.assert_allclose(_wide(stack) + 0j, _wide(wanted) + 0j, tolerance, tolerance)


def _batch(items, chance):
    """The stacks of some arguments, the first item's others, and their `in_axes`."""
    columns = list(zip(*items))
    in_axes = [chance.choice([0, 0, -1, None]) for _ in columns]
    in_axes[chance.randrange(len(columns))] = 0
    pairs = list(zip(columns, in_axes))
    args = [column[0] if axis is None else np.stack(column, axis) for column, axis in pairs]
    rows = [[column[0 if axis is None else k] for column, axis in pairs] for k in range(len(items))]
    return args, tuple(in_axes), rows


def _on_copies(program, names):
    """It returns what it has written to its arguments too."""
    numbers = tuple(name == "steps" for name in names)

    def fn(*given):
        own = [int(x) if is_number else x.copy() for x, is_number in zip(given, numbers)]
        return program(*own), own

    return fn


def check_batched_loops(seed, call=on_reference):
    """The items take different steps and sides, and may raise."""
    case = loop_case(seed, _LARGEST)
    names = list(inspect.signature(case.function()).parameters)
    if not names:
        return False
    items = [replace(case, seed=seed + 6 * k).arguments() for k in range(ITEMS)]
    args, in_axes, rows = _batch(items, random.Random(seed))
    fn, wanted, errors = _on_copies(case.function(), names), [], []
    for row in rows:
        if not case.is_fit(copy.deepcopy(row)):
            return False
        try:
            wanted.append(fn(*row))
        except RAISED as error:
            errors.append(next(kind for kind in RAISED if isinstance(error, kind)))
    try:
        found = call(cw.vmap(fn, in_axes), *args)
    except tuple(errors):
        return True
    except TraceError as error:
        if "cannot be stacked" not in str(error):
            with pytest.raises(TraceError):  # then a single call must be refused too
                call(fn, *rows[0])
        return False
    assert not errors, f"it does not raise {errors}"
    _expect_stacks(found, wanted, 1e-9)
    return True


def _smooth_slope(loss, point, tangents):
    """None where the differences disagree: they have crossed a kink, or are lost in rounding."""
    try:
        estimates = [difference(lambda *x: loss(list(x)), point, tangents, h) for h in (1e-6, 1e-7)]
    except RAISED:
        return None
    return estimates[0] if np.ptp(estimates) < 1e-6 * (1 + abs(estimates[0])) else None


def _inner(left, right):
    return sum(np.sum(np.real(np.conj(a) * b)) for a, b in zip(left, right))


def _check_derivatives(loss, point, call):
    """`loss` takes a list of arrays. The modes must agree with differences, and with each other."""
    tangents = list(directions(point))
    if (wanted := _smooth_slope(loss, point, tangents)) is None:
        return False

    def along(point, tangents):
        return cw.jvp(loss, (point,), (tangents,))[1]

    np.testing.assert_allclose(call(along, point, tangents), wanted, 1e-5, 1e-5)
    slope = cw.grad(loss)
    near = [[np.asarray(x + 1e-9 * k * t) for x, t in zip(point, tangents)] for k in range(2)]
    stacks, each = list(map(np.stack, zip(*near))), [call(slope, row) for row in near]
    if not np.isfinite(_inner(each[0], tangents)):
        return True
    total = cw.grad(lambda stacks: cw.vmap(loss)(stacks).sum())
    for batched in (cw.vmap(slope), total):
        _expect_stacks(call(batched, stacks), each, 1e-6)
    curved = call(lambda point, tangents: cw.jvp(slope, (point,), (tangents,))[1], point, tangents)
    other = call(cw.grad(along), point, tangents)
    if np.isfinite(_inner(curved, other)):
        assert_trees_close(curved, other, 1e-6)
    return True


def check_derivatives_of_loops(seed, call=on_reference):
    drawn = (loop_case(seed * 100 + k, _LARGEST) for k in itertools.count())
    return _check_derivatives(*next(c for c in drawn if c.flavour == "gradient").loss(), call)


def _straight_case(seed, wanted):
    drawn = (write_case(random.Random(f"{seed}/{k}"), _TARGET, 1, 2000) for k in itertools.count())
    fitting = (case for case in drawn if wanted(case.programs[0].flavour))
    return next(case for case in fitting if "default_rng" not in case.source)  # vmap refuses that


def check_batched_program(seed, call=on_reference):
    """The items hold the same elements, rolled. The oracle is the compiled plain call."""
    case = _straight_case(seed, lambda flavour: flavour != "gradient")
    program, fresh = case.load()
    given = [np.array(x, dtypes.supported(np.asarray(x).dtype), order="C") for x in fresh()]
    items = [[np.roll(x, k) if x.ndim else x for x in given] for k in range(ITEMS)]
    args, in_axes, rows = _batch(items, random.Random(seed))

    def fn(*given):
        return program(*(np.array(x, order="C") for x in given))

    try:
        wanted = [call(fn, *row) for row in rows]
    except cw.Error:
        return False
    try:
        found = call(cw.vmap(fn, in_axes), *args)
    except cw.Error as error:
        if "cannot be stacked" in str(error):
            return False
        raise
    is_narrow = any(x.dtype.itemsize <= 4 for x in (*given, *leaves(found)))
    _expect_stacks(
        found, wanted, 1e-2 if is_narrow and case.programs[0].flavour != "exact" else 1e-9
    )
    return True


def check_derivatives_of_program(seed, call=on_reference):
    case, scope = _straight_case(seed, "gradient".__eq__), namespace()
    source = "\n".join(case.programs[0].loss("loss")) + "\n"
    file = f"<generated loss {seed}>"
    linecache.cache[file] = 0, None, source.splitlines(True), file
    exec(compile(source, file, "exec"), scope)
    kinds = [dtypes.kind(dtypes.supported(x.dtype)) for x in case.load()[1]()]
    blank = [
        np.zeros(x.shape, complex if k == "c" else float) for x, k in zip(case.load()[1](), kinds)
    ]
    own = scope["loss"]

    def loss(given):  # an item of a vector is a scalar, which has no views to write through
        return own([np.array(x) for x in given])

    return _check_derivatives(loss, list(directions(blank, seed=1)), call)


CHECKS = {
    "batched loops": check_batched_loops,
    "derivatives of loops": check_derivatives_of_loops,
    "batched programs": check_batched_program,
    "derivatives of programs": check_derivatives_of_program,
}
