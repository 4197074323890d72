"""Turns a trace's nodes into an xDSL module, or into a digest that stands for that module."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue

from castwise.dialects import array, function
from castwise.dialects.function import Options, OptionsAttr, Port
from castwise.errors import Place
from castwise.frontend.tracing.node import Implied, Node, Unrounded
from castwise.frontend.tracing.node import Region as Body
from castwise.frontend.tracing.symbols import Symbols
from castwise.ir import dtypes, extents
from castwise.ir.attributes import Literal, TensorType
from castwise.ir.extents import Index
from castwise.ir.op import YieldOp, location_of
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of


def _plain(field: Any) -> Any:
    """Without what it says about the node's precision."""
    if isinstance(field, Implied):
        return field.text
    return Literal(field.number) if isinstance(field, Unrounded) else field


def _nesting(node: Node) -> str:
    owner = node.region.owner
    bodies = "".join(f" {body.yields}" for body in node.bodies)
    return bodies if owner is None else f"{bodies} in {owner} {node.region.side}"


@dataclass(frozen=True)
class Listing:
    """A function, as nodes. It holds none of a call's data."""

    name: str
    place: Place
    options: Options
    symbols: Symbols
    nodes: Sequence[Node]
    arguments: Sequence[tuple[Node, Port]]
    results: Sequence[tuple[Node, Port]]

    def type_of(self, node: Node) -> Tensor:
        dtype, shape, weak = node.type
        return Tensor(dtype, self.symbols.resolve_all(shape), weak)

    def fields_of(self, node: Node) -> dict[str, Any]:
        fields = {name: _plain(value) for name, value in node.fields}
        if node.bodies:
            del fields["number"]
        if "over" in fields:
            fields["over"] = tuple((name, self.symbols.resolve(n)) for name, n in fields["over"])
        if node.op is None or "likes" in fields:  # these are about results, and are no op's own
            return fields
        return node.op.map_indices(fields, self.symbols.resolve) if fields else fields

    def _options(self) -> Options:
        if not any(node.is_twin for node in self.nodes):
            return self.options
        nodes = [*self.nodes, *(node for node, _ in self.arguments)]
        doubles = (n for n in nodes if dtypes.is_double(n.type.dtype) and not n.type.weak)
        return dataclasses.replace(self.options, carried=all(node.is_twin for node in doubles))

    def digest(self) -> str:
        """Equal for two listings exactly when their modules differ at most in the sizes at hand."""
        lines = [repr((self.name, self.place, self._options(), self.symbols.conditions()))]
        lines.append(repr(list(self.symbols.sizes())))
        lines += [f"{node.number} {self.type_of(node)} {port}" for node, port in self.arguments]
        lines += [
            f"{node.number} {node.op and node.op.name} {node.operands} {self.type_of(node)} "
            f"{self.fields_of(node)} {node.place!r}{_nesting(node)}"
            for node in self.nodes
        ]
        lines += [f"{node.number} {port}" for node, port in self.results]
        return hashlib.sha256("\n".join(lines).encode(errors="backslashreplace")).hexdigest()

    def module(self, pinned: Sequence[Condition] = ()) -> ModuleOp:
        block = Block(arg_types=[TensorType.of(self.type_of(node)) for node, _ in self.arguments])
        emitter = _Emitter(self, block)
        for (node, port), argument in zip(self.arguments, block.args):
            emitter.values[node.number] = argument
            if port.name.isascii() and port.name.isidentifier():
                argument.name_hint = port.name
        for node in self.nodes:
            emitter.emit(node)
        end = ReturnOp(*(emitter.values[node.number] for node, _ in self.results))
        block.add_op(end)
        func = FuncOp(self.name, (block.arg_types, end.operand_types), Region(block))
        func.location = end.location = location_of(self.place)
        func.attributes["array.options"] = OptionsAttr.new(self._options())
        function.set_level(func, "array")
        assumed = [*self.symbols.conditions(), *pinned]
        function.set_sizes(func, Sizes(self.symbols.sizes(), assumed))
        function.set_ports(func, [p for _, p in self.arguments], [p for _, p in self.results])
        return ModuleOp([func])


class _Emitter:
    """Takes the nodes in order. Those in a region come before its loop or its branch."""

    def __init__(self, listing: Listing, top: Block) -> None:
        self._listing, self._top = listing, top
        self._locate = functools.cache(location_of)
        self.values: dict[int, SSAValue] = {}
        self._blocks: dict[Body, Block] = {}
        self._results: dict[int, dict[int, SSAValue]] = {}
        """By the number of a node that has several, and then by position."""
        self._wanted: dict[int, dict[int, Node]] = {}
        """Likewise, the nodes of those that are needed."""
        for node in listing.nodes:
            if node.op is None and node.operands:
                self._wanted.setdefault(node.operands[0], {})[node.fields[0][1]] = node

    def _block(self, body: Body) -> Block:
        """A constant is computed while its region is still being traced, and so has no owner."""
        return self._top if body.owner is None else self._blocks.setdefault(body, Block())

    def emit(self, node: Node) -> None:
        fields, block = self._listing.fields_of(node), self._block(node.region)
        tensor = self._listing.type_of(node)
        if node.bodies:
            self._control(node, fields)
        elif node.op is not None:
            operands = [self.values[number] for number in node.operands]
            keeps_type = node.op is array.CastOp and type_of(operands[0]) == tensor
            if keeps_type and not dtypes.is_double(tensor.dtype):
                self.values[node.number] = operands[0]  # it changes only the node's precision
                return
            types = [] if node.op in (array.CheckOp, array.BindOp) else [tensor]
            if likes := fields.pop("likes", ()):
                types = [type_of(operands[position]) for position in likes]
            op = node.op.make(operands, types, fields, (), self._locate(node.place))
            block.add_op(op)
            if likes:
                self._results[node.number] = dict(enumerate(op.results))
            elif types:
                self.values[node.number] = op.results[0]
        elif node.operands:
            self.values[node.number] = self._results[node.operands[0]][fields["result"]]
        elif fields:
            self.values[node.number] = block.insert_arg(TensorType.of(tensor), len(block.args))

    def _control(self, node: Node, fields: dict[str, Any]) -> None:
        assert node.op is not None
        location, blocks = self._locate(node.place), [self._block(each) for each in node.bodies]
        if node.op is array.LoopOp:
            kept = [k for k, n in enumerate(node.bodies[0].arguments) if n in self.values]
            operands = [self.values[node.operands[k]] for k in kept]
            types = [_at_end(type_of(each), dict(fields["over"])) for each in blocks[0].args]
        elif node.op is array.CustomVjpOp:
            kept = list(range(len(node.bodies[0].yields)))
            operands = [self.values[number] for number in node.operands]
            types = [type_of(each) for each in blocks[0].args]
        else:
            wanted = self._wanted.get(node.number, {})
            kept, operands = sorted(wanted), [self.values[number] for number in node.operands]
            types = [self._listing.type_of(wanted[k]) for k in kept]
        for body, block in zip(node.bodies, blocks):
            given = [self.values[body.yields[k]] for k in kept]
            block.add_op(YieldOp.make(given, (), {}, (), location))
        op = node.op.make(operands, types, fields, blocks, location)
        self._block(node.region).add_op(op)
        positions = range(len(types)) if node.op is array.CustomVjpOp else kept
        self._results[node.number] = dict(zip(positions, op.results))


def _at_end(tensor: Tensor, counts: dict[str, Index]) -> Tensor:
    return tensor._replace(shape=tuple(extents.substitute(n, counts) for n in tensor.shape))
