"""Runs some ops item by item, in a loop over the batch: those with no batched form."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import extents
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.types import Tensor, type_of
from castwise.passes.batch.items import Items
from castwise.passes.batch.variation import used_by
from castwise.rewriting.builder import Value
from castwise.rewriting.graphs import closure
from castwise.rewriting.renaming import Copier
from castwise.rewriting.steps import corner, with_corner


def _one_item(items: Items, ops: Sequence[Op], item: Index) -> Copier:
    """Copies `ops` for that item, after the binds and the checks that their indices rely on."""
    out, copier = items.out, Copier(items.out, items.fresh, {items.counter: item})
    used = dict.fromkeys(each for op in ops for each in used_by(op))
    for value in used:
        if isinstance(value, SSAValue) and value in items.values:
            new = items.values[value]
            copier.values[value] = (
                corner(new, new.shape[1:], item) if value in items.variation else new
            )
    wanted = [
        name for each in (*items.passed, *ops) for name in used_by(each) if name in items.binds
    ]
    limits = items.limits
    names = closure(map(str, wanted), lambda name: extents.names(limits[name]) & items.binds.keys())
    for name, bind in items.binds.items():
        if name in names:
            over = ((copier.fresh("b"), copier.index(limits[name])),)
            number = corner(items.numbers[name], (), item)
            out.emit(array.BindOp, [number], [], over=over, sizing=bind.is_sizing)
            copier.names[name] = extents.symbol(over[0][0])
    copier.copy_all([*items.passed, *ops])
    return copier


def run_in_a_loop(items: Items, ops: Sequence[Op]) -> None:
    """Each of their results and names is then batched, unless its shape varies."""
    out, mask = items.out, items.mask
    results = [v for op in ops for v in op.results if not items.variation.moves(*type_of(v).shape)]
    binds = {op.defines[0][0]: op for op in ops if isinstance(op, array.BindOp)}
    types = [*map(type_of, results), *(Tensor(I64) for _ in binds)]

    def computed(item: Index) -> list[Value]:
        copier = _one_item(items, ops, item)
        numbers = (out.index(copier.names[name], I64) for name in binds)
        return [*map(copier.value, results), *numbers]

    def step(item: Index, *stacks: Value) -> list[Value]:
        if mask is None:
            rows = computed(item)
        else:
            takes_part = corner(mask.active, (), item)
            idle = out.region([], lambda: [out.constant(0, t.dtype, t.shape) for t in types])
            sides = [out.region([], lambda: computed(item)), idle]
            rows = out.emit(array.BranchOp, [takes_part], types, sides)
        return [with_corner(stack, row, item) for stack, row in zip(stacks, rows)]

    empty = [out.constant(0, t.dtype, items.stacked(t).shape) for t in types]
    stacks = out.counted(items.count, empty, step)
    items.values.update(zip(results, stacks))
    items.numbers.update(zip(binds, stacks[len(results) :]))
    items.binds.update(binds)
    items.passed += [op for op in ops if isinstance(op, array.CheckOp) and not op.operands]
