"""The ops of one trace, as light nodes. xDSL's IR is built only when kernels are needed.

Where `"stable"` narrows NumPy's float64 to float32, the traced code sees a float32 node. If an op
needs the digits that this lacks, it takes the node's twin: the same computation in float64, which
is built on demand. `precision` says which ops do. Nodes that no result needs are never emitted.
"""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES, ElementwiseOp
from castwise.errors import Place, TraceError
from castwise.frontend.tracing import precision
from castwise.frontend.tracing.node import Fields as Fields
from castwise.frontend.tracing.node import Node as Node
from castwise.frontend.tracing.node import Precision, Region, Unrounded
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, DType
from castwise.ir.extents import Shape
from castwise.ir.interfaces import Control
from castwise.ir.op import Op
from castwise.ir.types import Tensor

_WHY_WIDE: Fields = (("why", array.CARRIED),)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._shared: dict[Hashable, Node] = {}
        self.top = self.region = Region()
        """New nodes go into `region`."""
        self._moving: dict[str, tuple[Region, tuple[int, ...]]] = {}
        """Where each moving name is defined, and the `array.bind` that does so, if one does."""

    def input(self, tensor: Tensor, place: Place, *, known: bool) -> Node:
        with self.within(self.top):
            node = self._new(None, (), tensor, (), place)
        node.known = known
        return node

    @contextlib.contextmanager
    def within(self, region: Region) -> Iterator[None]:
        outer, was_open = self.region, region.open
        self.region, region.open = region, True
        try:
            yield
        finally:
            self.region, region.open = outer, was_open

    def define(self, name: str, bind: Node | None = None) -> None:
        """`name` moves, and can be used until the present region ends."""
        self._moving[name] = self.region, (bind.number,) if bind else ()

    def lift_out(self, region: Region) -> None:
        """Moves what needs nothing from `region` to the present one."""
        staying = (array.WatchOp, array.VjpOp, array.JvpOp, None)
        for node in self.nodes:
            if node.region is not region or node.bodies or node.op in staying:
                continue
            defined = {name for name, (_, binds) in self._moving.items() if binds == (node.number,)}
            homes = [self.nodes[number].region for number in node.operands]
            homes += [self._moving[name][0] for name in names_in(node) & self._moving.keys()]
            if region not in homes:
                node.region = self.region
                self._moving.update((name, (self.region, (node.number,))) for name in defined)

    def can_name(self, shape: Shape) -> bool:
        """Whether all the moving names in `shape` can be used here."""
        return all(self._moving[n][0].open for n in extents.names(*shape) & self._moving.keys())

    def counters(self) -> list[str]:
        """Those of the loops around the present region, from the outermost."""
        names = (
            name for name, (region, binds) in self._moving.items() if region.open and not binds
        )
        return sorted(names, key=lambda name: int(name[1:]))

    def argument(self, tensor: Tensor, found: Precision, place: Place) -> Node:
        """The next value that the loop of the present region carries."""
        fields = (("argument", len(self.region.arguments)),)
        node = self._new(None, (), tensor, fields, place, found)
        node.known = False
        self.region.arguments.append(node.number)
        return node

    def control(
        self,
        op: type[Op],
        operands: Sequence[Node],
        bodies: Sequence[Region],
        place: Place,
        **fields: Any,
    ) -> Node:
        """A loop or a branch. Its values are made by `result`."""
        given = (*fields.items(), ("number", len(self.nodes)))
        node = self._new(op, operands, Tensor(BOOL), given, place)
        node.bodies = tuple(bodies)
        for side, body in enumerate(bodies):
            body.owner, body.side = node.number, side
        return node

    def result(self, control: Node, position: int, tensor: Tensor, found: Precision) -> Node:
        return self._new(None, [control], tensor, (("result", position),), control.place, found)

    def add(
        self,
        op: type[Op] | None,
        operands: Iterable[Node],
        tensor: Tensor,
        fields: Fields,
        place: Place,
    ) -> Node:
        given = list(operands)
        key = (op, tuple([operand.number for operand in given]), tensor, fields)
        node = self._shared.get(key)
        if node is None or not node.region.open:
            found = precision.of_result(op, given, tensor, fields)
            if op is None or not precision.needs_twins(op, given, tensor, fields, found):
                node = self._new(op, given, tensor, fields, place, found)
            elif tensor.dtype in precision.NARROWED:
                wide = self._on_twins(op, given, precision.widened_type(tensor), fields, place)
                node = self.narrowed(wide, tensor.dtype, found)
            else:
                node = self._on_twins(op, given, tensor, fields, place)
                node.precision = found
            self._shared[key] = node
        return node

    def narrowed(self, wide: Node, dtype: DType, found: Precision) -> Node:
        """The float32 value whose twin is `wide`."""
        tensor = Tensor(dtype, wide.type.shape)
        node = self._new(array.CastOp, [wide], tensor, _WHY_WIDE, wide.place, found)
        node.twin, wide.is_twin = wide, True
        return node

    def regraded(self, node: Node, found: Precision, twin: Node | None = None) -> Node:
        """The value of `node`, taken to be the rounded `twin`, or else to be exact."""
        key = (node.number, found, twin and twin.number)
        if key not in self._shared:
            later = twin if twin and node.region is self.top else node
            with self.within(_reachable(later).region):
                made = self._new(array.CastOp, [node], node.type, (), node.place, found)
            self._shared[key] = made
            if twin is not None:
                self._shared[key].twin, twin.is_twin = twin, True
        return self._shared[key]

    def needed_for(self, roots: Iterable[Node]) -> list[Node]:
        """The nodes that `roots` are computed from, each after its operands."""
        seen = {root.number for root in roots}
        pending = list(seen)
        while pending:
            for number in self._needs(self.nodes[pending.pop()]):
                if number not in seen:
                    seen.add(number)
                    pending.append(number)
        return [self.nodes[number] for number in sorted(seen)]

    def _needs(self, node: Node) -> list[int]:
        """A loop or a branch needs only what gives those of its values that are needed."""
        needs, owner = [*node.operands, *node.binds], node.region.owner
        if node.op is array.LoopOp:
            needs = [*node.binds, *node.bodies[0].arguments[: dict(node.fields)["guarded"]]]
        elif node.op is array.CustomVjpOp:
            needs += [*node.bodies[0].arguments, *node.bodies[0].yields]
        elif node.op is None and node.fields:
            ((role, position),) = node.fields
            control = self.nodes[needs[0] if role == "result" else owner or 0]
            for body in control.bodies if control.op is not array.CustomVjpOp else ():
                needs += [body.yields[position], *body.arguments[position : position + 1]]
            if control.op is array.LoopOp:
                needs.append(control.operands[position])
        return needs if owner is None else [*needs, owner]

    def _new(
        self,
        op: type[Op] | None,
        operands: Sequence[Node],
        tensor: Tensor,
        fields: Fields,
        place: Place,
        found: Precision | None = None,
    ) -> Node:
        numbers = tuple([operand.number for operand in operands])
        known = all([operand.known for operand in operands])
        found = found or precision.of_data(tensor.dtype, tensor.weak)
        node = Node(len(self.nodes), op, numbers, tensor, fields, place, known, found, self.region)
        for operand in operands:
            _reachable(operand)
        if op is not None and issubclass(op, Control):
            node.known = False
        if self._moving:
            self._note_names(node)
        self.nodes.append(node)
        return node

    def _note_names(self, node: Node) -> None:
        for name in sorted(names_in(node) & self._moving.keys()):
            region, binds = self._moving[name]
            if not region.open:
                raise _left_behind()
            node.known, node.binds = False, node.binds + binds

    def _on_twins(
        self, op: type[Op], operands: Sequence[Node], tensor: Tensor, fields: Fields, place: Place
    ) -> Node:
        if issubclass(op, ElementwiseOp):
            wanted = precision.wide_loop(op, operands).inputs
        else:
            wanted = tuple(
                precision.widened(dtype) if dtype in precision.NARROWED else dtype
                for dtype in (operand.type.dtype for operand in operands)
            )
        wide = [
            self.in_double(operand, dtype, place) if dtypes.is_double(dtype) else operand
            for operand, dtype in zip(operands, wanted)
        ]
        return self._new(op, wide, tensor, fields, place)

    def twin_of(self, node: Node) -> Node | None:
        """The value in float64, if it is carried so."""
        return self._twin(node) if _has_more_digits(node) else None

    def in_double(self, node: Node, dtype: DType, place: Place) -> Node:
        if _has_more_digits(node):
            node = self._twin(node)
        if node.type.dtype == dtype and not node.type.weak:
            return node
        tensor = Tensor(dtype, node.type.shape)
        if (number := precision.constant_in(node)) is not None:
            value = array.literal(number, dtype)
            made = self._new(array.ConstantOp, (), tensor, (("value", value),), place)
        else:
            made = self._new(array.CastOp, [node], tensor, _WHY_WIDE, place)
        made.is_twin = True
        return made

    def _twin(self, root: Node) -> Node:
        """Operands come first, and without recursion: an unrolled loop is a long chain."""
        missing, pending = set(), [root]
        while pending:
            node = pending.pop()
            if node.twin is None and node.number not in missing and _has_more_digits(node):
                missing.add(node.number)
                pending += [self.nodes[number] for number in node.operands if node.op]
        for number in sorted(missing):
            node = self.nodes[number]
            with self.within(_reachable(node).region):
                node.twin = self._built_twin(node)
            node.twin.is_twin = True
        assert root.twin is not None
        return root.twin

    def _built_twin(self, node: Node) -> Node:
        operands, tensor = (
            [self.nodes[number] for number in node.operands],
            precision.widened_type(node.type),
        )
        if node.op is None:  # a loop or a branch gives it as float32 only if that is enough
            return self._new(array.CastOp, [node], tensor, _WHY_WIDE, node.place)
        if node.fields and isinstance(constant := node.fields[0][1], Unrounded):
            value = array.literal(constant.source, tensor.dtype)
            return self._new(node.op, (), tensor, (("value", value),), node.place)
        if node.op is array.CastOp:
            return self.in_double(operands[0], tensor.dtype, node.place)
        if node.op is array.WatchOp:
            return self.twin_beside(node, operands[0])
        return self._on_twins(node.op, operands, tensor, node.fields, node.place)

    def twin_beside(self, variable: Node, source: Node) -> Node:
        """`variable + (source's twin - source)`, so that the gradient reaches the one variable."""
        tensor, place = precision.widened_type(variable.type), variable.place

        def apply(op: type[Op], *operands: Node, fields: Fields = ()) -> Node:
            made = self._new(op, operands, tensor, fields, place)
            made.is_twin = True
            return made

        whole = self.in_double(source, tensor.dtype, place)
        rounded, moving = (apply(array.CastOp, n, fields=_WHY_WIDE) for n in (source, variable))
        rest = apply(OP_CLASSES["subtract"], whole, rounded)
        total = apply(OP_CLASSES["add"], moving, rest)
        finite = self._new(OP_CLASSES["isfinite"], [rest], Tensor(BOOL, tensor.shape), (), place)
        return apply(OP_CLASSES["where"], finite, total, moving)


def names_in(node: Node) -> frozenset[str]:
    """Those in its shape and in its fields."""
    indices: list[Any] = [node.type.shape, *(value for _, value in node.fields)]
    for each in indices:
        if isinstance(each, tuple):
            indices += each
    return extents.names(*indices)


def _left_behind() -> TraceError:
    return TraceError(
        "a value from inside a loop or a branch is used after it, by a way that castwise cannot "
        "follow; keep it in a variable or an attribute"
    )


def _reachable(node: Node) -> Node:
    if not node.region.open:
        raise _left_behind()
    return node


def _has_more_digits(node: Node) -> bool:
    return precision.is_narrowed(node) and not node.precision.exact
