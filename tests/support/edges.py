"""Grids of edge values, and programs that apply many elementwise ops to them at once."""

import itertools
import math

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Region

from castwise.dialects import function
from castwise.dialects.elementwise import OPS
from castwise.dialects.promotion import Mode
from castwise.errors import DTypeError
from castwise.ir import dtypes, extents
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Builder


def edge_values(dtype, *, subnormals=True):
    if dtype == dtypes.BOOL:
        return np.array([False, True])
    if dtypes.is_integer(dtype):
        low, high, width = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), 8 * dtype.itemsize
        values = {0, 1, 2, 3, 7, 12, 18, 100, width - 1, width, width + 1, high // 3, high // 2 + 1}
        values |= {high - 1, high, low, low + 1, -1, -2, -7, -18, -width}
        return np.array(sorted(value for value in values if low <= value <= high), dtype)
    info = dtypes.finfo(dtype)
    largest, least = float(info.max), float(info.smallest_normal)
    if dtypes.is_complex(dtype):
        sizes = [0, least * 4, 1e-3, 0.5, 1, 2.5, 30, largest / 4, math.inf]
        parts = [*sizes, *(-float(size) for size in sizes), math.nan]
        return dtypes.cast([complex(*pair) for pair in itertools.product(parts, parts)], dtype)
    sizes = [0, least, 1e-3, 0.1, 0.5, 1 - float(info.epsneg), 1, 1.5, 2, 2.5, 3, 7, 100]
    sizes += [1 / float(info.eps) + 1, largest, math.inf]
    sizes += [float(info.smallest_subnormal), least / 4 * 3] * subnormals
    return dtypes.cast([*sizes, *(-float(size) for size in sizes), math.nan], dtype)


def grid(*axes):
    """Every combination. Its length is odd, so that a vectorized kernel has a tail."""
    columns = [column.ravel() for column in np.meshgrid(*axes, indexing="ij")]
    return [np.resize(column, max(len(column), 66) | 1) for column in columns]


def ops_on(dtype, arity):
    """The public ops that compute on this many operands of `dtype` without converting them."""
    for name, row in OPS.items():
        if row.arity == arity and not row.internal:
            try:
                loop = row.resolve([Tensor(dtype)] * arity, Mode())
            except DTypeError:
                continue
            if loop.inputs == (dtype,) * arity:
                yield name


def program(body, arguments, target=None, **options):
    """A module that returns `body(*values)`, for one-dimensional arguments of one length."""
    builder = Builder()
    shape = (extents.symbol("n"),)
    results = body(*(builder.argument(Tensor(array.dtype, shape)) for array in arguments))
    block = builder.scope.block
    block.add_op(ReturnOp(*(result.ssa for result in results)))
    func = FuncOp("edges", (block.arg_types, [r.ssa.type for r in results]), Region(block))
    function.set_options(func, promotion="numpy", explicit=True, **options)
    if target is not None:
        function.set_target(func, target)
    return ModuleOp([func])


def applying(names):
    """Each op takes as many of the values as it needs."""
    return lambda *values: [
        values[0].builder.apply(name, *values[: OPS[name].arity]) for name in names
    ]
