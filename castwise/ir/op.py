"""The base of every castwise op: an IRDL op on `!array.nd` values, which knows the user's line."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnknownLoc
from xdsl.ir import Block, IRNode, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.irdl import IRDLOperation, irdl_op_definition, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from castwise.errors import IRError, Place
from castwise.ir import syntax
from castwise.ir.attributes import (
    BoundsAttr,
    ConditionsAttr,
    IndexAttr,
    IndicesAttr,
    TensorType,
)
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.syntax import fields_of
from castwise.ir.types import Tensor, type_of

_NOWHERE = UnknownLoc()
_item = tuple.__getitem__
"""xDSL's tuples are indexed by a method in Python."""


class OpError(IRError, VerifyException):
    """An op breaks its rules. xDSL's own tools report it as a failed verification."""


def place_of(op: Operation) -> Place | None:
    return place_at(op.location)


def place_at(location: LocationAttr) -> Place | None:
    if not isinstance(location, FileLineColLoc):
        return None
    return Place(location.filename.data, location.line.data, location.column.data)


def location_of(place: Place) -> LocationAttr:
    return FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))


class _Nominal(ABCMeta):
    """No class is registered as an op, so `isinstance` can skip the slow search for one."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


class Op(IRDLOperation, metaclass=_Nominal):
    """Its IRDL definition gives it a parser, a printer and its structural checks.

    Its properties are called fields. `make` and `settings` take and give their plain values.
    """

    LEAD: ClassVar[str] = ""
    """The field that is written first, without its name."""

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue],
        types: Sequence[Tensor],
        fields: Mapping[str, Any],
        bodies: Sequence[Block] = (),
        location: LocationAttr | None = None,
    ) -> Self:
        """As `create`, but quicker, since making ops is much of a first call.

        It leaves out what no op has: successors, attributes, and required fields with defaults.
        """
        op, known, uses, results = cls.__new__(cls), fields_of(cls), [], []
        for position, operand in enumerate(operands):
            uses.append(use := Use(op, position))
            operand.add_use(use)
        for position, tensor in enumerate(types):
            results.append(OpResult(TensorType.of(tensor), op, position))
        op._operands, op._operand_uses = SSAValues(operands), tuple(uses)
        op.results, op.attributes, op.properties = SSAValues(results), {}, {}
        for name, value in fields.items():
            if value != known[name].default:
                op.properties[name] = known[name].attribute.of(value)
        op.location = _NOWHERE if location is None else location
        op.parent = op._next_op = op._prev_op = None
        for body in bodies:
            op.add_region(Region(body))
        return op

    @classmethod
    def map_indices(
        cls, fields: Mapping[str, Any], change: Callable[[Index], Index]
    ) -> dict[str, Any]:
        """`fields`, with `change` applied to each index expression, but for the bounds of loops."""
        known, changed = fields_of(cls), dict(fields)
        for name, value in fields.items():
            if known[name].attribute is IndexAttr:
                changed[name] = change(value)
            elif known[name].attribute is IndicesAttr:
                changed[name] = tuple(map(change, value))
            elif known[name].attribute is ConditionsAttr:
                changed[name] = tuple(Condition(change(a), rule, change(b)) for a, rule, b in value)
        return changed

    @property
    def type(self) -> Tensor:
        """The type of the first result."""
        return type_of(_item(self.results, 0))

    @property
    def types(self) -> list[Tensor]:
        return [type_of(result) for result in self.results]

    @property
    def inputs(self) -> list[Tensor]:
        return [type_of(operand) for operand in self._operands]

    @property
    def settings(self) -> dict[str, Any]:
        """The fields that are set, in the form that `make` takes."""
        return {name: getattr(self, name).data for name in self.properties}

    def set(self, **fields: Any) -> None:
        known = fields_of(type(self))
        self.properties.update((name, known[name].attribute.of(v)) for name, v in fields.items())

    def block(self, region: int = 0) -> Block:
        return self.regions[region].block

    def walk(self, *, reverse: bool = False, region_first: bool = False) -> Iterator[Operation]:
        if reverse or region_first:
            return super().walk(reverse=reverse, region_first=region_first)
        return _walk(self) if self.regions else iter((self,))

    def is_closed(self, region: int) -> bool:
        """Whether the region holds only scalar arithmetic on its own arguments and on constants.

        It can then be copied to any place.
        """
        return False

    def is_structurally_equivalent(
        self, other: IRNode, context: dict[IRNode | SSAValue, IRNode | SSAValue] | None = None
    ) -> bool:
        # xDSL leaves result types out, so `cse` would merge two regions that differ only in a cast.
        same_types = isinstance(other, Op) and self.result_types == other.result_types
        return same_types and super().is_structurally_equivalent(other, context)

    def error(self, message: str) -> OpError:
        return OpError(f"'{self.name}' {message}", place_of(self))

    def expect(self, condition: object, message: str) -> None:
        if not condition:
            raise self.error(message)

    def expect_region(
        self, region: int, takes: Sequence[Tensor], gives: Sequence[Tensor] = ()
    ) -> None:
        block = self.block(region)
        self.expect(
            [type_of(argument) for argument in block.args] == list(takes),
            f"needs a region that takes ({', '.join(map(str, takes))})",
        )
        self.expect(
            [type_of(value) for value in yielded(block)] == list(gives),
            f"needs a region that yields ({', '.join(map(str, gives))})",
        )

    def check(self) -> None:
        """The op's own rules. Its operands, results, fields and regions are as defined."""

    def verify_(self) -> None:
        for region in self.regions:
            self.expect(isinstance(region.block.last_op, YieldOp), "must end in array.yield")
        self.expect(not self.attributes, "takes no attributes")
        self.check()

    def print(self, printer: Printer) -> None:
        syntax.print_op(printer, self, self.LEAD)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls.make(*syntax.parse_op(parser, cls, cls.LEAD))
        for region in syntax.parse_regions(parser, cls):
            if not isinstance(region.blocks[0].last_op, YieldOp):
                region.blocks[0].add_op(YieldOp.make((), (), {}))
            op.add_region(region)
        return op


def _walk(root: Operation) -> Iterator[Operation]:
    """In xDSL's order. Its own walk passes each op up through three generators for each level."""
    yield root
    pending = [block.first_op for region in root.regions for block in region.blocks][::-1]
    while pending:
        if (op := pending.pop()) is not None:
            pending.append(op._next_op)
            yield op
            if op.regions:
                pending += [block.first_op for each in op.regions for block in each.blocks][::-1]


@irdl_op_definition
class YieldOp(Op):
    """Ends a region, and gives its values to the op that holds it. Left out when it gives none."""

    name = "array.yield"
    values = var_operand_def(TensorType)
    traits = traits_def(IsTerminator(), Pure())

    def check(self) -> None:
        self.expect(isinstance(self.parent_op(), Op), "must be the last op of a region")


def ops_defined_in(*modules: ModuleType) -> Iterator[type[Op]]:
    """The op classes of these modules, in order, without the bases that have no op name."""
    for module in modules:
        for value in vars(module).values():
            is_op = isinstance(value, type) and issubclass(value, Op) and "name" in vars(value)
            if is_op and value.__module__ == module.__name__:
                yield value


def yielded(block: Block) -> Sequence[SSAValue]:
    assert block.last_op is not None
    return block.last_op._operands


def ops_of(block: Block) -> Iterator[Op]:
    """The ops of a verified block, without its terminator."""
    op = block.first_op
    while op is not None and (following := op._next_op) is not None:
        assert isinstance(op, Op)
        yield op
        op = following


def indices_of(op: Op) -> Iterator[Index]:
    """The index expressions in the fields of `op`, but for those that it binds to names."""
    for value in op.properties.values():
        if isinstance(value, IndexAttr):
            yield value.data
        elif isinstance(value, IndicesAttr):
            yield from value.data
        elif type(value) is BoundsAttr:
            yield from (extent for _, extent in value.data)
        elif isinstance(value, ConditionsAttr):
            yield from (side for c in value.data for side in (c.left, c.right))
