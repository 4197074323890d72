"""How the state of a reduction falls into parts that can be joined one after another."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from castwise.ir.dtypes import DType
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.types import type_of

WORD_BYTES = 4


def word_count(dtypes: Iterable[DType]) -> int:
    """How many 32-bit words hold one scalar of each of these dtypes."""
    return sum(-(-dtype.itemsize // WORD_BYTES) for dtype in dtypes)


class JoinPart(NamedTuple):
    """Values of the state that depend on each other, as the two of an `argmax` do."""

    positions: list[int]
    ops: list[Op]
    """The ops of the join that use them."""
    words: int


def independent_parts(join: Block) -> list[JoinPart]:
    """`join` takes two states and yields one. An op on constants alone belongs to no part."""
    results = yielded(join)
    leader = list(range(len(results)))
    owner: dict[SSAValue, int] = {value: k % len(results) for k, value in enumerate(join.args)}

    def root(position: int) -> int:
        while leader[position] != position:
            position = leader[position]
        return position

    def unite(positions: Iterable[int]) -> int:
        first, *others = sorted(set(map(root, positions)))
        for other in others:
            leader[other] = first
        return first

    users: dict[Op, int] = {}
    for op in ops_of(join):
        if used := [owner[value] for value in op.operands if value in owner]:
            users[op] = unite(used)
            owner.update(dict.fromkeys(op.results, users[op]))
    for position, value in enumerate(results):
        unite([position, owner.get(value, position)])
    groups: dict[int, tuple[list[int], list[Op]]] = {}
    for position in range(len(results)):
        groups.setdefault(root(position), ([], []))[0].append(position)
    for op, position in users.items():
        groups[root(position)][1].append(op)
    return [
        JoinPart(positions, ops, word_count(type_of(results[k]).dtype for k in positions))
        for positions, ops in groups.values()
    ]
