"""MLIR's own dialects for the parser, with the forms that MLIR prints and xDSL does not read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects import arith, get_all_dialects, scf
from xdsl.dialects.builtin import DenseArrayBase, IndexType, IntegerAttr, StringAttr, i1, i32, i64
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.dialects.utils import parse_assignment
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.type import get_element_type_or_self

from castwise.dialects.upstream import ROUNDING_MODES


def _typed_operands(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """Such as `ins(%a, %b : f32, f32)`, which may be left out."""
    if not parser.parse_optional_keyword(keyword):
        return ()
    with parser.in_parens():
        return _operands_and_types(parser)


def _operands_and_types(parser: Parser) -> Sequence[SSAValue]:
    names = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    parser.parse_punctuation(":")
    return parser.resolve_operands(names, _types(parser), parser.pos)


def _types(parser: Parser) -> list[Attribute]:
    read, delimiter = parser.parse_type, parser.Delimiter
    enclosed = parser.parse_optional_comma_separated_list(delimiter.PAREN, read)
    return [*(enclosed or parser.parse_comma_separated_list(delimiter.NONE, read))]


def _results(parser: Parser) -> list[Attribute]:
    """Such as `-> f32`, `-> (f32, i1)` or `-> ()`, which may be left out."""
    if not parser.parse_optional_punctuation("->"):
        return []
    enclosed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if enclosed is None else [*enclosed]


def _ended(region: Region, ending: type[scf.YieldOp | scf.ReduceOp]) -> Region:
    """A terminator without operands may be left out."""
    if not region.blocks:
        region.add_block(Block())
    block = region.blocks[-1]
    if block.last_op is None or not block.last_op.has_trait(IsTerminator):
        block.add_op(ending())
    return region


class _If(scf.IfOp):
    """With one result that has no parentheses."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, results = parser.parse_operand(i1), _results(parser)
        first, second = _ended(parser.parse_region(), scf.YieldOp), Region()
        if parser.parse_optional_keyword("else"):
            second = _ended(parser.parse_region(), scf.YieldOp)
        return cls(condition, results, first, second, parser.parse_optional_attr_dict())


class _For(scf.ForOp):
    """With one result that has no parentheses."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter, first = parse_assignment(parser)
        names = [first]
        for keyword in ("to", "step"):
            parser.parse_keyword(keyword)
            names.append(parser.parse_unresolved_operand())
        carried = []
        if parser.parse_optional_keyword("iter_args"):
            carried = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: parse_assignment(parser)
            )
        types = _results(parser)
        initial = parser.resolve_operands([name for _, name in carried], types, parser.pos)
        counting = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
        start, stop, step = (parser.resolve_operand(name, counting) for name in names)
        arguments = [argument.resolve(each) for (argument, _), each in zip(carried, types)]
        body = _ended(parser.parse_region([counter.resolve(counting), *arguments]), scf.YieldOp)
        op = cls(start, stop, step, initial, body)
        op.attributes |= parser.parse_optional_attr_dict()
        return op


class _Parallel(scf.ParallelOp):
    """`scf.parallel (%i) = (%start) to (%stop) step (%step) init (%zero) -> f32 {...}`"""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        listed, parens = parser.parse_comma_separated_list, parser.Delimiter.PAREN
        counters = listed(parens, lambda: parser.parse_argument(expect_type=False))
        bounds = []
        for word in ("=", "to", "step"):
            parser.parse_characters(word)
            names = listed(parens, parser.parse_unresolved_operand)
            bounds.append(parser.resolve_operands(names, [IndexType()] * len(counters), parser.pos))
        reduces = parser.parse_optional_keyword("init")
        names = listed(parens, parser.parse_unresolved_operand) if reduces else []
        initial = parser.resolve_operands(names, _results(parser), parser.pos)
        body = parser.parse_region([counter.resolve(IndexType()) for counter in counters])
        starts, stops, steps = bounds
        op = cls(starts, stops, steps, _ended(body, scf.ReduceOp), initial)
        op.attributes |= parser.parse_optional_attr_dict()
        return op


class _ParallelReduce(scf.ReduceOp):
    """With commas between its regions."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        terms: Sequence[SSAValue] = ()
        if parser.parse_optional_punctuation("("):
            terms = _operands_and_types(parser)
            parser.parse_punctuation(")")
        regions = []
        for number in range(len(terms)):
            if number:
                parser.parse_optional_punctuation(",")  # xDSL prints none
            regions.append(parser.parse_region())
        op = cls(terms, regions)
        op.attributes |= parser.parse_optional_attr_dict()
        return op


class _Matmul(linalg.MatmulOp):
    """With maps of its own: `linalg.matmul indexing_maps = [...] ins(...)`.

    MLIR prints the other attributes before the maps, and reads them after.
    """

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        given = parser.parse_optional_attr_dict()
        if parser.parse_optional_keyword("indexing_maps"):
            parser.parse_punctuation("=")
            given["indexing_maps"] = parser.parse_attribute()
        op: Self = super().parse(parser)
        if "indexing_maps" in given:
            op.properties["indexing_maps"] = given.pop("indexing_maps")
        op.attributes |= given
        return op

    def print(self, printer: Printer) -> None:
        """xDSL would drop the maps."""
        if (
            self.indexing_maps
            != self.get_irdl_definition().properties["indexing_maps"].default_value
        ):
            printer.print_string(" indexing_maps = ")
            printer.print_attribute(self.indexing_maps)
        super().print(printer)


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
        results = _results(parser)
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


_FLAGS: dict[str, tuple[str, Any]] = {
    "arith.extf": ("fastmath", arith.FastMathFlagsAttr),
    "arith.truncf": ("fastmath", arith.FastMathFlagsAttr),
    "arith.trunci": ("overflow", arith.IntegerOverflowAttr),
}


def _parse_cast(cls: type[Operation], parser: Parser) -> Operation:
    """Of tensors too. A rounding mode is kept, and flags that only grant freedom are dropped."""
    name = parser.parse_unresolved_operand()
    attributes: dict[str, Attribute] = {}
    for number, mode in enumerate(ROUNDING_MODES if cls.name == "arith.truncf" else ()):
        if not attributes and parser.parse_optional_keyword(mode):
            attributes["roundingmode"] = IntegerAttr(number, i32)
    if (flags := _FLAGS.get(cls.name)) and parser.parse_optional_keyword(flags[0]):
        flags[1].parse_parameter(parser)
    attributes |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    operand = parser.resolve_operand(name, parser.parse_type())
    parser.parse_keyword("to")
    return cls.create(operands=[operand], result_types=[parser.parse_type()], attributes=attributes)


_CASTS = (
    *(arith.ExtFOp, arith.TruncFOp),
    *(arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp),
    *(arith.SIToFPOp, arith.UIToFPOp, arith.FPToSIOp, arith.FPToUIOp),
)
_AMENDED: list[type[Operation]] = [
    *(_Select, _Generic, _Reduce, _Fill, _Matmul, _If, _For, _Parallel, _ParallelReduce),
    *(type(op.__name__, (op,), {"parse": classmethod(_parse_cast)}) for op in _CASTS),
]


def dialect(name: str) -> Dialect:
    stock, amended = get_all_dialects()[name](), {op.name: op for op in _AMENDED}
    return Dialect(name, [amended.get(op.name, op) for op in stock.operations], [*stock.attributes])
