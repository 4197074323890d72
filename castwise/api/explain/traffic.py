"""Bounds the bytes that one run of a launch reads and writes, at the sizes at hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from castwise.dialects import function, kernel, ocl
from castwise.ir import extents, ranges
from castwise.ir.extents import Index
from castwise.ir.interfaces import host_ops
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of
from castwise.runtime.pool import amount

_Access: TypeAlias = kernel.LoadOp | kernel.CopyOp | kernel.StoreOp
_COUNTING = (kernel.LaunchOp, kernel.LoopOp, kernel.ForOp, kernel.LanesOp)


class Amount(NamedTuple):
    size: Index
    """In bytes. It is a formula if the IR, written by hand, gives no sizes."""
    in_part: bool = False
    """It counts a part of some buffer, and is only a bound for that."""

    def __str__(self) -> str:
        spelt = amount(self.size) if isinstance(self.size, int) else f"{self.size} bytes"
        return "at most " * self.in_part + spelt


class Traffic(NamedTuple):
    read: Amount
    written: Amount

    def __str__(self) -> str:
        return f"reads {self.read}, writes {self.written}"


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


def loops_around(op: Operation) -> dict[str, Index]:
    """The variables of its launch and of the loops in that, with their extents."""
    loops = [each for each in enclosing(op) if isinstance(each, _COUNTING)]
    return {name: extent for loop in reversed(loops) for name, extent in loop.over.data}


def trips(loops: dict[str, Index], sizes: Sizes) -> dict[str, int | None]:
    """The most values that each variable takes, where that is known."""
    most = {name: greatest(extent, sizes, loops) for name, extent in loops.items()}
    return {name: count if isinstance(count, int) else None for name, count in most.items()}


def _elements(access: _Access, sizes: Sizes) -> int | None:
    """How many different ones it can reach, if the loops around it tell."""
    inner, used = loops_around(access), extents.names(access.at.data)
    if isinstance(access, kernel.CopyOp):
        count = access.count.data
    else:
        count = kernel.lanes_of(
            access.inputs[0] if isinstance(access, kernel.StoreOp) else access.type
        )
    if _offset(access) is not None or not used <= {*inner, *sizes.moving, *sizes.values}:
        # Data picks the address, so it may be another each time that the op runs.
        if any(isinstance(each, kernel.WhileOp) for each in enclosing(access)):
            return None
        used = frozenset(inner)
    for name in used & inner.keys():
        if not isinstance(extent := greatest(inner[name], sizes, inner), int):
            return None
        count *= max(extent, 0)
    return count


def _offset(access: _Access) -> SSAValue | None:
    return access.offset if isinstance(access, kernel.LoadOp) else None


def _length(buffer: SSAValue, sizes: Sizes) -> Index:
    return extents.substitute(extents.product(map(sizes.most, type_of(buffer).shape)), sizes.values)


def _bytes(launch: kernel.LaunchOp, stores: bool, sizes: Sizes, func: FuncOp) -> Amount:
    """A buffer counts whole, unless less than half of it can be reached."""
    ports = function.argument_ports(func)
    by_value = {value for value, port in zip(func.args, ports) if port.scalar}
    reached: dict[SSAValue, dict[tuple[Index, SSAValue | None], int | None]] = defaultdict(dict)
    for op in launch.walk():
        if not isinstance(op, _Access) or isinstance(op, kernel.StoreOp) != stores:
            continue
        if kernel.is_buffer(op.buffer) and op.buffer not in by_value:
            reached[op.buffer][op.at.data, _offset(op)] = _elements(op, sizes)
    total: Index = 0
    in_part = False
    for buffer, counts in reached.items():
        count = _length(buffer, sizes)
        part = sum(each or 0 for each in counts.values())
        if isinstance(count, int) and None not in counts.values() and 2 * part < count:
            count, in_part = part, True
        total += count * type_of(buffer).dtype.itemsize
    return Amount(total, in_part)


def of_launch(launch: kernel.LaunchOp, sizes: Sizes, func: FuncOp) -> Traffic:
    return Traffic(*(_bytes(launch, stores, sizes, func) for stores in (False, True)))


def traffic_of(func: FuncOp) -> list[Traffic]:
    """For each launch of a function at the `kernel` level."""
    sizes = function.sizes_of(func)
    launches = (op for op in host_ops(func.body.block) if isinstance(op, kernel.LaunchOp))
    return [of_launch(launch, sizes, func) for launch in launches]


def of_whole_buffers(launch: ocl.LaunchOp, sizes: Sizes) -> Traffic:
    """For IR that comes at the `ocl` level, where the accesses are no longer plain."""
    callee = launch.callee()
    totals: list[Index] = [0, 0]
    for k, (buffer, parameter) in enumerate(zip(launch.operands, callee.parameters)):
        if ocl.is_pointer(parameter):
            totals[k in callee.writes.data] += _length(buffer, sizes) * parameter.dtype.itemsize
    return Traffic(*map(Amount, totals))
