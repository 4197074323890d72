"""Copies the nodes of a finished trace into the one that is being recorded."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from castwise.dialects import array
from castwise.dialects.promotion import Mode
from castwise.frontend.tracing import operands, precision
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.emit import Listing
from castwise.frontend.tracing.node import Node, Region
from castwise.ir import dtypes, extents
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

_UNNEEDED = -1
"""Keeps the place of a value of a loop or a branch that the listing has left out."""


class Graft:
    """One copy of `listing`, for the sizes that it has at hand, under its own promotion rules."""

    def __init__(self, listing: Listing) -> None:
        self._listing, self._trace = listing, current()
        self._mode = Mode(listing.options.promotion, dtypes.named(listing.options.working_float))
        self._names: dict[str, Index] = dict(listing.symbols.values)
        for name, limit in listing.symbols.moving.items():
            self._names[name] = self._trace.symbols.enter(name[0], self._index(limit))
        self._nodes: dict[int, Node] = {}
        self._regions = collections.defaultdict[Region, Region](lambda: Region(open=False))
        self._tags: dict[int, int] = {}

    def _index(self, index: Index) -> Index:
        return extents.substitute(self._listing.symbols.resolve(index), self._names)

    def type_of(self, node: Node) -> Tensor:
        return node.type._replace(shape=tuple(map(self._index, node.type.shape)))

    def results(self, inputs: Mapping[Node, Node]) -> list[Node]:
        """Makes the copy in the present region. `inputs` replaces those that the listing reads."""
        graph = self._trace.graph
        for old in self._listing.nodes:
            with graph.within(
                graph.region if old.region.owner is None else self._regions[old.region]
            ):
                self._nodes[old.number] = inputs.get(old) or self._copy(old)
        return [self._nodes[old.number] for old, _ in self._listing.results]

    def _numbers(self, olds: Iterable[int]) -> list[int]:
        return [self._nodes[n].number if n in self._nodes else _UNNEEDED for n in olds]

    def _fields(self, old: Node) -> dict[str, Any]:
        fields, number = self._listing.fields_of(old), len(self._trace.graph.nodes)
        if old.op is None or "likes" in fields:
            return fields
        fields = old.op.map_indices(fields, self._index)
        if "over" in fields:
            over = fields["over"]
            fields["over"] = tuple((str(self._names[name]), self._index(n)) for name, n in over)
        if "tag" in fields:
            fields["tag"] = self._tags.setdefault(fields["tag"], number)
        return fields | {"number": number} if old.bodies else fields

    def _operands(self, old: Node) -> list[int]:
        """`promote-types` sees only the rules of the present trace, so other ones need casts."""
        is_promoted = old.op is not None and issubclass(old.op, array.ElementwiseOp)
        if not is_promoted or self._mode == self._trace.declared_mode:
            return self._numbers(old.operands)
        given = [self._nodes[number] for number in old.operands]
        loop = old.op.ROW.resolve([node.type for node in given], self._mode)  # type: ignore[union-attr]
        return [operands.convert(node, dtype).number for node, dtype in zip(given, loop.inputs)]

    def _copy(self, old: Node) -> Node:
        graph, given, fields = self._trace.graph, self._operands(old), self._fields(old)
        new = dataclasses.replace(
            old,
            number=len(graph.nodes),
            operands=tuple(given),
            type=self.type_of(old),
            fields=tuple(fields.items()),
            known=False,
            precision=precision.of_data(old.type.dtype, old.type.weak),
            region=graph.region,
            binds=tuple(self._numbers(old.binds)),
            bodies=tuple(self._regions[body] for body in old.bodies),
            twin=None,
        )
        graph.nodes.append(new)
        for body, model in zip(new.bodies, old.bodies):
            body.owner, body.side = new.number, model.side
            body.arguments, body.yields = map(self._numbers, (model.arguments, model.yields))
        for name, _ in fields.get("over", ()):
            with graph.within(new.bodies[0] if new.bodies else graph.region):
                graph.define(name, None if new.bodies else new)
        return new
