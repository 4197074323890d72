"""The one custom syntax of all ops, read off each op's IRDL definition:

    %results = name LEAD %operands FIELD value ... : result types (%arguments) { region } ...

xDSL's `assembly_format` cannot give it: that needs each operand's type written or inferred.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import BaseAttr, IRDLOperation, VariadicDef
from xdsl.parser import Parser
from xdsl.printer import Printer

from castwise.errors import IRError
from castwise.ir.attributes import FlagAttr, Readable, TensorType
from castwise.ir.types import Tensor, type_of

REQUIRED: Any = object()


class Field(NamedTuple):
    """What an op's definition says of one of its properties."""

    attribute: type[Readable[Any]]
    default: Any
    """A plain value, or `REQUIRED`."""


@functools.cache
def fields_of(op: type[IRDLOperation]) -> Mapping[str, Field]:
    fields = {}
    for name, definition in op.get_irdl_definition().properties.items():
        assert isinstance(definition.constr, BaseAttr), f"{op.name}: {name} needs a Readable"
        default = getattr(definition.default_value, "data", REQUIRED)
        fields[name] = Field(definition.constr.attr, default)
    return fields


def print_op(printer: Printer, op: IRDLOperation, lead: str) -> None:
    given: dict[str, Any] = {n: op.properties[n] for n in fields_of(type(op)) if n in op.properties}
    if lead in given:
        printer.print_string(" ")
        given.pop(lead).write(printer)
    if op.operands:
        printer.print_string(" ")
        printer.print_list(op.operands, printer.print_ssa_value)
    for name, value in given.items():
        if not isinstance(value, FlagAttr):
            printer.print_string(f" {name} ")
            value.write(printer)
        elif value.data:
            printer.print_string(f" {name}")
    if op.results:
        printer.print_string(" : " + ", ".join(str(type_of(result)) for result in op.results))
    for region in op.regions:
        _print_region(printer, region)


def _print_region(printer: Printer, region: Region) -> None:
    def argument(value: SSAValue) -> None:
        printer.print_ssa_value(value)
        printer.print_string(f": {type_of(value)}")

    printer.print_string(" ")
    if region.block.args:
        with printer.in_parens():
            printer.print_list(region.block.args, argument)
        printer.print_string(" ")
    end = region.block.last_op
    gives = end is not None and bool(end.operands)
    printer.print_region(region, print_entry_block_args=False, print_block_terminators=gives)


def parse_op(
    parser: Parser, op: type[IRDLOperation], lead: str
) -> tuple[list[SSAValue], list[Tensor], dict[str, Any]]:
    """The operands, the result types and the fields."""
    known, defined = fields_of(op), op.get_irdl_definition().operands
    fields = {lead: known[lead].attribute.read(parser)} if lead else {}
    operands = list(_parse_operands(parser)) if defined else []
    if len(operands) != len(defined) and not any(isinstance(d, VariadicDef) for _, d in defined):
        raise IRError(f"'{op.name}' takes {len(defined)} operand(s), not {len(operands)}")
    keywords = [name for name in known if name != lead]
    while name := parser.parse_optional_keyword_in(keywords):
        attribute = known[name].attribute
        fields[name] = True if attribute is FlagAttr else attribute.read(parser)
    types: list[Tensor] = []
    if parser.parse_optional_punctuation(":"):
        types = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, lambda: TensorType.read(parser)
        )
    return operands, types, fields


def _parse_operands(parser: Parser) -> Iterator[SSAValue]:
    # A value must be defined before it is used, so its type need not be written again.
    while (operand := parser.parse_optional_unresolved_operand()) is not None:
        defined = parser.ssa_values.get(operand.operand_name, ())
        if operand.index >= len(defined):
            parser.raise_error(f"{operand.span.text} is not defined before this use", operand.span)
        yield defined[operand.index]
        if not parser.parse_optional_punctuation(","):
            return


def parse_regions(parser: Parser, op: type[IRDLOperation]) -> Iterator[Region]:
    """Each has a block, which may lack its terminator."""

    def argument() -> Parser.Argument:
        name = parser.parse_argument(expect_type=False)
        parser.parse_punctuation(":")
        return name.resolve(TensorType.of(TensorType.read(parser)))

    for _ in op.get_irdl_definition().regions:
        arguments = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, argument)
        region = parser.parse_region(arguments) if arguments else parser.parse_optional_region()
        if region is None:
            return
        if not region.blocks:
            region.add_block(Block())
        yield region
