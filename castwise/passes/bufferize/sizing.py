"""Decides which of the integers from data the host allocates by."""

from __future__ import annotations

from xdsl.ir import Block

from castwise.dialects import array
from castwise.dialects.array.control import loops_around
from castwise.ir import extents
from castwise.ir.interfaces import host_ops
from castwise.ir.op import yielded
from castwise.ir.sizes import Sizes
from castwise.ir.types import type_of

_SPARE_ELEMENTS = 2**17


def choose_sizing(block: Block, sizes: Sizes) -> None:
    """It must know the shape of a result. A loop can leave it only if no bind in it is `sizing`."""
    ops = list(host_ops(block))
    returned = extents.names(*(n for value in yielded(block) for n in type_of(value).shape))
    given = sum(extents.product(type_of(argument).shape) for argument in block.args)

    def has_modest_bounds(name: str) -> bool:
        names = {name}
        for other, limit in sizes.moving.items():
            names |= {other} if names & extents.names(limit) else set()
        shapes = (t.shape for op in ops for t in op.types if names & extents.names(*t.shape))
        rooms = dict.fromkeys(extents.product(map(sizes.most, shape)) for shape in shapes)
        return all(sizes.at_most(room - 2 * given, _SPARE_ELEMENTS) for room in rooms)

    for op in ops:
        if isinstance(op, array.BindOp):
            ((name, _),) = op.defines
            if name in returned:
                op.set(sizing=True)
                sizes.sizing.add(name)
            elif op.sizing.data and loops_around(op) and has_modest_bounds(name):
                op.set(sizing=False)
                sizes.sizing.discard(name)
