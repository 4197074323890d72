"""Bounds the bytes that one run of a launch reads and writes, at the sizes at hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from castwise.dialects import function, kernel, ocl
from castwise.ir import extents, ranges
from castwise.ir.extents import Index
from castwise.ir.interfaces import host_ops
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.runtime.pool import amount

_Access: TypeAlias = kernel.LoadOp | kernel.StoreOp
_COUNTING = (kernel.LaunchOp, kernel.LoopOp, kernel.ForOp, kernel.LanesOp)


def enclosing(op: Operation) -> Iterator[Operation]:
    """From the inside out."""
    while (parent := op.parent_op()) is not None:
        yield (op := parent)


def greatest(index: Index, sizes: Sizes, inner: ranges.Ranges | None = None) -> Index | None:
    """The most that `index` can be, with the sizes at hand put in."""
    limits = {**sizes.moving, **(inner or {})}
    known = {name: extents.substitute(limit, sizes.values) for name, limit in limits.items()}
    bound = ranges.greatest(extents.substitute(index, sizes.values), known)
    return None if isinstance(bound, int) and bound >= ranges.UNBOUNDED // 2**20 else bound


def _elements(access: _Access, sizes: Sizes) -> int | None:
    """How many different ones it can reach, if the loops around it tell."""
    loops = [op for op in enclosing(access) if isinstance(op, _COUNTING)]
    inner = {name: extent for op in reversed(loops) for name, extent in op.over.data}
    used = extents.names(access.at.data)
    loads = isinstance(access, kernel.LoadOp)
    if (loads and access.operands[1:]) or not used <= {*inner, *sizes.moving, *sizes.values}:
        return None
    count = kernel.lanes_of(access.type if loads else access.inputs[0])
    for name in used & inner.keys():
        if not isinstance(extent := greatest(inner[name], sizes, inner), int):
            return None
        count *= max(extent, 0)
    return count


def _length(buffer: SSAValue, sizes: Sizes) -> Index:
    return extents.substitute(extents.product(map(sizes.most, type_of(buffer).shape)), sizes.values)


def _spelt(size: Index) -> str:
    """It is a formula if the IR, written by hand, gives no sizes."""
    return amount(size) if isinstance(size, int) else f"{size} bytes"


def _bytes(launch: kernel.LaunchOp, kind: type[_Access], sizes: Sizes, func: FuncOp) -> str:
    """A buffer counts whole, unless less than half of it can be reached."""
    ports = function.argument_ports(func)
    by_value = {value for value, port in zip(func.args, ports) if port.scalar}
    reached: dict[SSAValue, dict[Index, int | None]] = defaultdict(dict)
    for op in launch.walk():
        if isinstance(op, kind) and kernel.is_buffer(op.buffer) and op.buffer not in by_value:
            reached[op.buffer][op.at.data] = _elements(op, sizes)
        elif isinstance(op, kernel.CopyOp) and kind is kernel.LoadOp:
            reached[op.buffer][op.at.data] = None
    total: Index = 0
    in_part = False
    for buffer, counts in reached.items():
        count = _length(buffer, sizes)
        part = sum(each or 0 for each in counts.values())
        if isinstance(count, int) and None not in counts.values() and 2 * part < count:
            count, in_part = part, True
        total += count * type_of(buffer).dtype.itemsize
    return "at most " * in_part + _spelt(total)


def traffic_of(func: FuncOp) -> list[str]:
    """For each launch of a function at the `kernel` level."""
    sizes = function.sizes_of(func)
    return [
        f"reads {_bytes(op, kernel.LoadOp, sizes, func)}, "
        f"writes {_bytes(op, kernel.StoreOp, sizes, func)}"
        for op in host_ops(func.body.block)
        if isinstance(op, kernel.LaunchOp)
    ]


def whole_buffers(launch: ocl.LaunchOp, sizes: Sizes) -> str:
    """For IR that comes at the `ocl` level, where the accesses are no longer plain."""
    callee = launch.callee()
    totals: list[Index] = [0, 0]
    for k, (buffer, parameter) in enumerate(zip(launch.operands, callee.parameters)):
        if ocl.is_pointer(parameter):
            totals[k in callee.writes.data] += _length(buffer, sizes) * parameter.dtype.itemsize
    return f"reads {_spelt(totals[0])}, writes {_spelt(totals[1])}"
