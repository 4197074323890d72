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
from castwise.frontend.tracing.symbols import Symbols
from castwise.ir import dtypes
from castwise.ir.attributes import Literal, TensorType
from castwise.ir.op import location_of
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of


def _plain(field: Any) -> Any:
    """Without what it says about the node's precision."""
    if isinstance(field, Implied):
        return field.text
    return Literal(field.number) if isinstance(field, Unrounded) else field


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

    def _fields(self, node: Node) -> dict[str, Any]:
        fields = {name: _plain(value) for name, value in node.fields}
        if node.op is None or node.op is array.VjpOp:  # theirs count results, and are no op's own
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
            f"{self._fields(node)} {node.place!r}"
            for node in self.nodes
        ]
        lines += [f"{node.number} {port}" for node, port in self.results]
        return hashlib.sha256("\n".join(lines).encode(errors="backslashreplace")).hexdigest()

    def module(self, pinned: Sequence[Condition] = ()) -> ModuleOp:
        block = Block(arg_types=[TensorType.of(self.type_of(node)) for node, _ in self.arguments])
        values: dict[int, Sequence[SSAValue]] = {}
        for (node, port), argument in zip(self.arguments, block.args):
            values[node.number] = [argument]
            if port.name.isascii() and port.name.isidentifier():
                argument.name_hint = port.name
        locate = functools.cache(location_of)
        for node in self.nodes:
            fields = self._fields(node)
            if node.op is not None:
                operands = [values[number][0] for number in node.operands]
                types = [self.type_of(node)]
                keeps_type = node.op is array.CastOp and type_of(operands[0]) == types[0]
                if keeps_type and not dtypes.is_double(types[0].dtype):
                    values[node.number] = operands  # it changes only the node's precision
                    continue
                if node.op is array.VjpOp:
                    variables = operands[-fields.pop("results") :]
                    types = list(map(type_of, variables))
                op = node.op.make(operands, types, fields, (), locate(node.place))
                block.add_op(op)
                values[node.number] = op.results
            elif node.operands:
                values[node.number] = [values[node.operands[0]][fields["result"]]]
        end = ReturnOp(*(values[node.number][0] for node, _ in self.results))
        block.add_op(end)
        func = FuncOp(self.name, (block.arg_types, end.operand_types), Region(block))
        func.location = end.location = locate(self.place)
        func.attributes["array.options"] = OptionsAttr.new(self._options())
        function.set_level(func, "array")
        assumed = [*self.symbols.conditions(), *pinned]
        function.set_sizes(func, Sizes(self.symbols.sizes(), assumed))
        function.set_ports(func, [p for _, p in self.arguments], [p for _, p in self.results])
        return ModuleOp([func])
