"""MLIR's own dialects for the parser, with the forms that MLIR prints and xDSL does not read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects import arith, get_all_dialects
from xdsl.dialects.builtin import DenseArrayBase, StringAttr, i1, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.type import get_element_type_or_self


def _typed_operands(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """Such as `ins(%a, %b : f32, f32)`, which may be left out."""
    if not parser.parse_optional_keyword(keyword):
        return ()
    with parser.in_parens():
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        parser.parse_punctuation(":")
        return parser.resolve_operands(names, _types(parser), parser.pos)


def _types(parser: Parser) -> list[Attribute]:
    read, delimiter = parser.parse_type, parser.Delimiter
    enclosed = parser.parse_optional_comma_separated_list(delimiter.PAREN, read)
    return [*(enclosed or parser.parse_comma_separated_list(delimiter.NONE, read))]


class _Select(arith.SelectOp):
    """With a tensor of conditions: `arith.select %c, %a, %b : tensor<4xi1>, tensor<4xf32>`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        *condition, result = _types(parser)
        types = [*(condition or [i1]), result, result]
        operands = parser.resolve_operands(names, types, parser.pos)
        return cls.create(operands=operands, result_types=[result], attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        condition = [] if self.cond.type == i1 else [self.cond.type]
        printer.print_list([*condition, self.result.type], printer.print_attribute)


class _Generic(linalg.GenericOp):
    """With several results, whose types stand in parentheses."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        given: dict[str, Any] = parser.parse_optional_attr_dict()
        for name in {"indexing_maps", "iterator_types"} - given.keys():
            parser.raise_error(f"linalg.generic needs {name}")
        iterators = [
            IteratorTypeAttr(IteratorType(each.data)) if isinstance(each, StringAttr) else each
            for each in given["iterator_types"]
        ]
        inputs, outputs = _typed_operands(parser, "ins"), _typed_operands(parser, "outs")
        attributes = {}
        if parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            attributes = parser.parse_optional_attr_dict()
        body = parser.parse_region()
        results = _types(parser) if parser.parse_optional_punctuation("->") else []
        remarks = given.get("doc"), given.get("library_call")
        op = cls(inputs, outputs, body, given["indexing_maps"], iterators, results, *remarks)
        op.attributes |= attributes
        return op


class _Reduce(linalg.ReduceOp):
    """With the short form of its region: `linalg.reduce { arith.addf } ins(...)`."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        if not parser.parse_optional_punctuation("{"):
            return super().parse(parser)
        name = parser.parse_identifier()
        properties = parser.parse_optional_attr_dict()
        parser.parse_punctuation("}")
        operands = [*_typed_operands(parser, "ins"), *_typed_operands(parser, "outs")]
        combiner = parser.ctx.get_optional_op(name)
        if len(operands) != 2 or combiner is None or not issubclass(combiner, IRDLOperation):
            parser.raise_error("linalg.reduce needs a known op, one input and one output")
        parser.parse_keyword("dimensions")
        parser.parse_punctuation("=")
        axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        block = Block(arg_types=_element_types(operands))
        element, total = block.args
        join = combiner.create(
            operands=[total, element], result_types=[total.type], properties=properties
        )
        block.add_ops([join, linalg.YieldOp(*join.results)])
        return cls(operands[0], operands[1], DenseArrayBase.from_list(i64, axes), Region(block))


def _element_types(operands: Sequence[SSAValue]) -> list[Attribute]:
    return [get_element_type_or_self(operand.type) for operand in operands]


class _Fill(linalg.FillOp):
    """On `index` too."""

    @staticmethod
    def body_arg_types(operands: Sequence[SSAValue]) -> Any:
        return _element_types(operands)


def _parse_cast(cls: type[Operation], parser: Parser) -> Operation:
    """Of tensors too."""
    name, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    operand = parser.resolve_operand(name, parser.parse_type())
    parser.parse_keyword("to")
    return cls.create(operands=[operand], result_types=[parser.parse_type()], attributes=attributes)


_SCALAR_CASTS = (
    *(arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp),
    *(arith.SIToFPOp, arith.UIToFPOp, arith.FPToSIOp, arith.FPToUIOp),
)
_AMENDED: list[type[Operation]] = [
    *(_Select, _Generic, _Reduce, _Fill),
    *(type(op.__name__, (op,), {"parse": classmethod(_parse_cast)}) for op in _SCALAR_CASTS),
]


def dialect(name: str) -> Dialect:
    stock, amended = get_all_dialects()[name](), {op.name: op for op in _AMENDED}
    return Dialect(name, [amended.get(op.name, op) for op in stock.operations], [*stock.attributes])
