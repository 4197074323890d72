"""How one thread keeps a tile in *planes*, which are arrays of one value at each point.

A step sweeps over the tile once for each exchange between neighbours.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir.op import Op
from castwise.rewriting.stencils.flow import Flow


class Sweep(NamedTuple):
    gives: list[SSAValue]
    ops: list[Op]
    """Those that compute them from what is in planes."""


def needed(flow: Flow, wanted: Collection[SSAValue], held: Collection[SSAValue]) -> list[Op]:
    pending, ops = set(wanted), []
    for op in reversed(flow.ops):
        if op.results[0] in pending and op.results[0] not in held:
            ops.append(op)
            pending.update(() if isinstance(op, kernel.NeighbourOp) else op.operands)
    return ops[::-1]


def _sweeps(flow: Flow) -> Iterator[Sweep]:
    """A value that neighbours read is stored as soon as it can be, and the others come last."""
    held = {*flow.before, *flow.coefficients}
    for level in range(flow.levels + 1):
        gives = [value for value in flow.shared if flow.level[value] == level and value not in held]
        if level == flow.levels:
            gives = list(dict.fromkeys(flow.after))
        if gives:
            yield Sweep(gives, needed(flow, gives, held))
        held.update(gives)


class Planes:
    """Fields are known by their numbers."""

    def __init__(self, flow: Flow) -> None:
        self.flow, self.sweeps = flow, list(_sweeps(flow))
        self.fields = [field for field, value in enumerate(flow.before) if flow.axes[value]]
        self.follows: dict[int, int] = {}
        """A field that is another one a step late, as in a swap, lies in that one's other plane."""
        for field in self.fields:
            for leader in (k for k in self.fields if flow.before[k] is flow.after[field]):
                free = {field, leader}.isdisjoint([*self.follows, *self.follows.values()])
                if free and leader != field and self._may_overwrite(leader, field):
                    self.follows[field] = leader
        self.copies = {
            field: 1 + (field in self.follows.values() or not self._may_overwrite(field, field))
            for field in self.fields
            if field not in self.follows
        }
        """With two, a step reads one plane and writes the other."""
        between = [value for value in flow.shared if value not in (*flow.before, *flow.after)]
        self.others = list(dict.fromkeys([*flow.coefficients, *between]))

    def _may_overwrite(self, writer: int, field: int) -> bool:
        """Whether nothing needs a point of `field` once `writer` has its next value there."""
        before, after = self.flow.before[field], self.flow.after[writer]
        first = next(k for k, sweep in enumerate(self.sweeps) if after in sweep.gives)
        own, *later = self.sweeps[first:]
        readers: list[Op] = [op for op in own.ops if isinstance(op, kernel.NeighbourOp)]
        readers += [op for sweep in later for op in sweep.ops]
        copied = any(before in sweep.gives for sweep in later)
        return not copied and not any(before in op.operands for op in readers)

    @property
    def arrays(self) -> list[tuple[SSAValue, int]]:
        """The value that each holds, and in how many planes."""
        own = [(self.flow.before[field], copies) for field, copies in self.copies.items()]
        return own + [(value, 1) for value in self.others]
