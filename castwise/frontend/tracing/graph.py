"""The ops of one trace, as light nodes. xDSL's IR is built only when kernels are needed."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from castwise.errors import Place
from castwise.ir.op import Op
from castwise.ir.types import Tensor

Fields: TypeAlias = tuple[tuple[str, Any], ...]


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One value. Without an `op` it is an input, or else one `result` of its operand."""

    number: int
    op: type[Op] | None
    operands: tuple[int, ...]
    """By number: a chain of references would overflow the stack when it is freed or walked."""
    type: Tensor
    fields: Fields
    place: Place
    known: bool
    """It depends on no array argument, so its elements can be computed while tracing."""


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._shared: dict[Hashable, Node] = {}

    def input(self, tensor: Tensor, place: Place, *, known: bool) -> Node:
        self.nodes.append(Node(len(self.nodes), None, (), tensor, (), place, known))
        return self.nodes[-1]

    def add(
        self,
        op: type[Op] | None,
        operands: Iterable[Node],
        tensor: Tensor,
        fields: Fields,
        place: Place,
    ) -> Node:
        numbers = tuple([operand.number for operand in operands])
        key = (op, numbers, tensor, fields)
        node = self._shared.get(key)
        if node is None:
            known = all([self.nodes[number].known for number in numbers])
            node = Node(len(self.nodes), op, numbers, tensor, fields, place, known)
            self._shared[key] = node
            self.nodes.append(node)
        return node

    def needed_for(self, roots: Iterable[Node]) -> list[Node]:
        """The nodes that `roots` are computed from, each after its operands."""
        seen = {root.number for root in roots}
        pending = list(seen)
        while pending:
            for number in self.nodes[pending.pop()].operands:
                if number not in seen:
                    seen.add(number)
                    pending.append(number)
        return [self.nodes[number] for number in sorted(seen)]
