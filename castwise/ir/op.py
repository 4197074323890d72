"""The base of every castwise op. All of them share one syntax:

    %results = name LEAD %operands KEYWORD value ... : result types (%arguments) { region } ...

An op lists its `Field`s, and gets its parser, its printer and its structural checks from them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr
from xdsl.ir import Block, Operation, OpTraits, Region, SSAValue
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure

from castwise.errors import IRError, Place
from castwise.ir.attributes import (
    BoundsAttr,
    ConditionsAttr,
    FlagAttr,
    IndexAttr,
    IndicesAttr,
    Readable,
    TensorType,
)
from castwise.ir.extents import Index
from castwise.ir.types import Tensor, type_of

T = TypeVar("T")
REQUIRED: Any = object()
PURE = OpTraits(lambda: (Pure(),))


def place_of(op: Operation) -> Place | None:
    location = op.location
    if not isinstance(location, FileLineColLoc):
        return None
    return Place(location.filename.data, location.line.data, location.column.data)


def location_of(place: Place) -> LocationAttr:
    return FileLineColLoc(StringAttr(place.file), IntAttr(place.line), IntAttr(place.column))


class Field(Generic[T]):
    """A property of an op. The `lead` is written first and bare; the others after their name."""

    def __init__(
        self, attribute: type[Readable[T]], default: T = REQUIRED, *, lead: bool = False
    ) -> None:
        self.attribute = attribute
        self.default = default
        self.lead = lead

    def __set_name__(self, owner: type[Op], name: str) -> None:
        self.name = name
        owner.fields = {**owner.fields, name: self}

    def __get__(self, op: Op, owner: type[Op]) -> T:
        if op is None:
            return self
        stored: Any = op.properties.get(self.name)
        return self.default if stored is None else stored.data


class Op(Operation):
    traits = OpTraits(lambda: ())
    fields: ClassVar[dict[str, Field[Any]]] = {}
    operand_count: ClassVar[int | None] = None
    """None for any number."""
    result_count: ClassVar[int | None] = 1
    region_counts: ClassVar[tuple[int, ...]] = (0,)

    @classmethod
    def make(
        cls,
        operands: Sequence[SSAValue],
        types: Sequence[Tensor],
        fields: dict[str, Any],
        bodies: Sequence[Block] = (),
        location: LocationAttr | None = None,
    ) -> Self:
        return cls.create(
            operands=operands,
            result_types=[TensorType.of(tensor) for tensor in types],
            properties={
                name: cls.fields[name].attribute.of(value)
                for name, value in fields.items()
                if value != cls.fields[name].default
            },
            regions=[Region(body) for body in bodies],
            location=location,
        )

    @property
    def type(self) -> Tensor:
        """The type of the first result."""
        return type_of(self.results[0])

    @property
    def types(self) -> list[Tensor]:
        return [type_of(result) for result in self.results]

    @property
    def inputs(self) -> list[Tensor]:
        return [type_of(operand) for operand in self._operands]

    @property
    def settings(self) -> dict[str, Any]:
        """The fields that are set, in the form that `make` takes."""
        return {name: getattr(self, name) for name in self.properties}

    def body(self, region: int = 0) -> Block:
        return self.regions[region].block

    def is_closed(self, region: int) -> bool:
        """Whether the region may use only its own arguments, so that it can be copied anywhere."""
        return False

    def error(self, message: str) -> IRError:
        return IRError(f"'{self.name}' {message}", place_of(self))

    def expect(self, condition: object, message: str) -> None:
        if not condition:
            raise self.error(message)

    def expect_region(
        self, region: int, takes: Sequence[Tensor], gives: Sequence[Tensor] = ()
    ) -> None:
        block = self.body(region)
        self.expect(
            [type_of(argument) for argument in block.args] == list(takes),
            f"needs a region that takes ({', '.join(map(str, takes))})",
        )
        self.expect(
            [type_of(value) for value in yielded(block)] == list(gives),
            f"needs a region that yields ({', '.join(map(str, gives))})",
        )

    def check(self) -> None:
        """The op's own rules, beyond its counts and fields."""

    def verify_(self) -> None:
        for noun, wanted, found in (
            ("operand", self.operand_count, len(self._operands)),
            ("result", self.result_count, len(self.results)),
        ):
            self.expect(wanted in (None, found), f"takes {wanted} {noun}(s), not {found}")
        self.expect(len(self.regions) in self.region_counts, "has the wrong number of regions")
        for region in self.regions:
            ends = len(region.blocks) == 1 and isinstance(region.block.last_op, YieldOp)
            self.expect(ends, "needs regions of one block that ends in array.yield")
        for name, value in self.properties.items():
            known = name in self.fields and type(value) is self.fields[name].attribute
            self.expect(known, f"has no property {name} = {value}")
        for name, field in self.fields.items():
            self.expect(name in self.properties or field.default is not REQUIRED, f"needs `{name}`")
        self.expect(not self.attributes and not self.successors, "takes no attributes")
        values = (*self._operands, *self.results)
        self.expect(all(isinstance(v.type, TensorType) for v in values), "works on !array.nd only")
        self.check()

    def print(self, printer: Printer) -> None:
        written: list[tuple[Field[Any], Any]] = [
            (field, self.properties[name])
            for name, field in self.fields.items()
            if name in self.properties
        ]
        for field, value in written:
            if field.lead:
                printer.print_string(" ")
                value.write(printer)
        if self._operands:
            printer.print_string(" ")
            printer.print_list(self._operands, printer.print_ssa_value)
        for field, value in written:
            if not field.lead:
                printer.print_string(f" {field.name}")
                if field.attribute is not FlagAttr:
                    printer.print_string(" ")
                    value.write(printer)
        if self.results:
            printer.print_string(" : " + ", ".join(map(str, self.types)))
        for region in self.regions:
            _print_region(printer, region)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        fields = {n: f.attribute.read(parser) for n, f in cls.fields.items() if f.lead}
        operands = [] if cls.operand_count == 0 else list(_parse_operands(parser))
        keywords = [name for name in cls.fields if name not in fields]
        while name := parser.parse_optional_keyword_in(keywords):
            attribute = cls.fields[name].attribute
            fields[name] = True if attribute is FlagAttr else attribute.read(parser)
        types: list[Tensor] = []
        if parser.parse_optional_punctuation(":"):
            types = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, lambda: TensorType.read(parser)
            )
        op = cls.make(operands, types, fields)
        while len(op.regions) < max(cls.region_counts) and (region := _parse_region(parser)):
            op.add_region(region)
        return op


class YieldOp(Op):
    """Ends a region, and gives its values to the op that holds it. Left out when it gives none."""

    name = "array.yield"
    traits = OpTraits(lambda: (IsTerminator(),))
    result_count = 0

    def check(self) -> None:
        last = self.next_op is None and isinstance(self.parent_op(), Op)
        self.expect(last, "must be the last op of a region")


def yielded(block: Block) -> Sequence[SSAValue]:
    assert block.last_op is not None
    return block.last_op.operands


def ops_of(block: Block) -> Iterator[Op]:
    """The ops of a verified block, without its terminator."""
    for op in block.ops:
        if op.next_op is not None:
            assert isinstance(op, Op)
            yield op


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


def _parse_operands(parser: Parser) -> Iterator[SSAValue]:
    # A value must be defined before it is used, so its type need not be written again.
    while (operand := parser.parse_optional_unresolved_operand()) is not None:
        defined = parser.ssa_values.get(operand.operand_name, ())
        if operand.index >= len(defined):
            parser.raise_error(f"{operand.span.text} is not defined before this use", operand.span)
        yield defined[operand.index]
        if not parser.parse_optional_punctuation(","):
            return


def _parse_region(parser: Parser) -> Region | None:
    def argument() -> Parser.Argument:
        name = parser.parse_argument(expect_type=False)
        parser.parse_punctuation(":")
        return name.resolve(TensorType.of(TensorType.read(parser)))

    arguments = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, argument)
    region = parser.parse_region(arguments) if arguments else parser.parse_optional_region()
    if region is not None and not region.blocks:
        region.add_block(Block())
    if region is not None and not isinstance(region.blocks[0].last_op, YieldOp):
        region.blocks[0].add_op(YieldOp.make((), (), {}))
    return region


def _print_region(printer: Printer, region: Region) -> None:
    def argument(value: SSAValue) -> None:
        printer.print_ssa_value(value)
        printer.print_string(f": {type_of(value)}")

    printer.print_string(" ")
    if region.block.args:
        with printer.in_parens():
            printer.print_list(region.block.args, argument)
        printer.print_string(" ")
    printer.print_region(
        region,
        print_entry_block_args=False,
        print_block_terminators=bool(yielded(region.block)),
    )
