"""Compares a function with loops or branches with plain Python, and says how it was traced."""

import copy
import dataclasses
import functools

import numpy as np
from tracing import run, traced

X = np.array([0.5, -1.25, 2, 0.75, -0.5, 3, 1.5, -2, 0.25, 1, -0.75, 2.5])


def _differences(got, wanted, path):
    if dataclasses.is_dataclass(wanted):
        got, wanted = vars(got), vars(wanted)
    if isinstance(wanted, dict | list | tuple):
        keys = list(wanted) if isinstance(wanted, dict) else range(len(wanted))
        if type(got) is not type(wanted) or len(got) != len(wanted):
            yield f"{path}: {got!r} for {wanted!r}"
            return
        for key in keys:
            yield from _differences(got[key], wanted[key], f"{path}[{key!r}]")
    elif wanted is None or isinstance(wanted, str):
        yield from [f"{path}: {got!r} for {wanted!r}"] * (got != wanted)
    else:
        got, wanted = np.asarray(got), np.asarray(wanted)
        alike = (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if not (alike and np.allclose(got, wanted, rtol=1e-13, atol=0)):
            yield f"{path}: {got!r} for {wanted!r}"


def mismatch(fn, *args, call=None):
    """The first difference in the results or in what becomes of the arguments, or None."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    call = call or functools.partial(run, fn, promotion="numpy")
    return next(_differences((call(*ours), ours), (fn(*theirs), theirs), ""), None)


def loops_in(fn, *args):
    return sum(op.name == "array.loop" for op in traced(fn, *args).module().walk())


def reasons(fn, *args):
    return [each.reason for each in traced(fn, *args).program.unrolled]
