"""How a kernel moves through memory, and how much it computes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index
from castwise.ir.op import Op, indices_of, ops_of
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of

MAX_STRIDE = 16
"""Elements at most this far apart are read and written in whole vectors, and then shuffled."""

_COUNTING = (kernel.LaunchOp, kernel.LoopOp, kernel.ForOp, kernel.StencilOp)


class Access(NamedTuple):
    at: Index
    itemsize: int
    store: bool

    def moves_with(self, name: str) -> bool:
        return name in extents.names(self.at)

    def rank(self, sizes: frozenset[str]) -> int:
        """How many loop variables it moves with: the more, the greater its share of the traffic."""
        return len(extents.names(self.at) - sizes)

    def stride(self, name: str) -> int:
        """The step for each value of `name`, if vectors can cover it, and otherwise 0."""
        step = extents.coefficient(self.at, name)
        return abs(step) if isinstance(step, int) and -1 <= step <= MAX_STRIDE else 0


def accesses(root: Operation) -> list[Access]:
    return [
        Access(op.at.data, type_of(op.buffer).dtype.itemsize, isinstance(op, kernel.StoreOp))
        for op in root.walk()
        if isinstance(op, kernel.LoadOp | kernel.StoreOp)
    ]


def bounds_in(root: Operation) -> Iterator[Bounds]:
    return (op.over.data for op in root.walk() if isinstance(op, _COUNTING))


def loops_of(launch: kernel.LaunchOp) -> list[kernel.LoopOp]:
    return [op for op in ops_of(launch.block()) if isinstance(op, kernel.LoopOp) and op.over.data]


def length(over: Bounds) -> Index:
    """The number of points; where that varies from one work-item to the next, the most."""
    return extents.product(extents.upper_bound(n) or n for _, n in over)


def work(launch: kernel.LaunchOp | kernel.LoopOp) -> Index:
    """The number of points of a launch and its loops."""
    inner = [length(op.over.data) for op in ops_of(launch.block()) if isinstance(op, _COUNTING)]
    return length(launch.over.data) * (sum(dict.fromkeys(inner)) or 1)


def is_large(launch: kernel.LaunchOp | kernel.LoopOp, sizes: Sizes) -> bool:
    return sizes.is_large(work(launch))


def op_count(root: Operation) -> int:
    return sum(1 for _ in root.walk())


def runs_along_rows(launch: kernel.LaunchOp, loop: kernel.LoopOp) -> bool:
    """Whether memory is contiguous along the loop, and not from one work-item to the next."""
    name, outer = loop.over.data[-1][0], [name for name, _ in launch.over.data]
    moving = [access for access in accesses(loop) if access.moves_with(name)]
    if not outer:
        return True
    if any(access.stride(outer[-1]) and not access.stride(name) for access in moving):
        return False
    return any(access.stride(name) and any(map(access.moves_with, outer)) for access in moving)


def is_multiple(index: Index, factor: int, variables: frozenset[str], sizes: Sizes | None) -> bool:
    """Whether `factor` divides `index` for all values of the variables. It may ask `sizes`."""
    return all(
        step % factor == 0 or (sizes is not None and sizes.is_multiple(step, factor))
        for step in extents.strides_over(index, variables)
    )


def transposed_variable(launch: kernel.LaunchOp) -> int | None:
    """Which variable an operand is contiguous along, while it strides along the last one."""
    names = [name for name, _ in launch.over.data]
    for access in accesses(launch) if names else ():
        if access.moves_with(names[-1]) and not access.stride(names[-1]):
            found = [axis for axis, name in enumerate(names[:-1]) if access.stride(name)]
            if found:
                return found[-1]
    return None


def depends_on_order(body: Block) -> bool:
    """Whether a load may see a store of the same launch, or one store may overwrite another."""
    stores: dict[SSAValue, list[kernel.StoreOp]] = {}
    loaded = set()
    for op in body.walk():
        if isinstance(op, kernel.StoreOp):
            stores.setdefault(op.buffer, []).append(op)
        elif isinstance(op, kernel.LoadOp):
            loaded.add(op.buffer)
    return not loaded.isdisjoint(stores) or not all(map(_are_apart, stores.values()))


def _are_apart(stores: Sequence[kernel.StoreOp]) -> bool:
    """Whether they stand in one block, and write scalars at fixed distances from each other."""
    first = stores[0]
    distances = {
        distance
        for store in stores
        if store.parent is first.parent
        and not type_of(store.value).shape
        and isinstance(distance := store.at.data - first.at.data, int)
    }
    return len(stores) in (1, len(distances))


def buffer_lengths(launch: kernel.LaunchOp) -> list[Index]:
    kinds = (kernel.LoadOp, kernel.StoreOp, kernel.CopyOp)
    accesses = (op for op in launch.walk() if isinstance(op, kinds))
    return [extents.product(type_of(b).shape) for b in dict.fromkeys(op.buffer for op in accesses)]


def choose_index_width(launch: kernel.LaunchOp, sizes: Sizes) -> None:
    """Marks the launch `wide` unless its buffers, extents and sizes all suit 32-bit indices."""
    named = [op.over.data for op in launch.walk() if isinstance(op, kernel.LetOp | kernel.LanesOp)]
    bounds = [bound for over in (*bounds_in(launch), *named) for bound in over]
    variables = {name for name, _ in bounds}
    amounts: list[Index] = [length(launch.over.data), *buffer_lengths(launch)]
    amounts += [extent for _, extent in bounds]
    for op in launch.walk():
        if isinstance(op, Op):
            amounts += map(extents.symbol, sorted(extents.names(*indices_of(op))))
    fixed = (amount for amount in dict.fromkeys(amounts) if not extents.names(amount) & variables)
    if not all(map(sizes.fits_int32, fixed)):
        launch.set(wide=True)
