"""The attributes that ops carry, each with the text that it is read from and printed as."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

from xdsl.ir import Data, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from castwise.ir import dtypes, extents
from castwise.ir.dtypes import Number
from castwise.ir.extents import Index, Shape
from castwise.ir.sizes import Condition
from castwise.ir.types import WEAK_DTYPES, Tensor

T = TypeVar("T")
Bounds: TypeAlias = tuple[tuple[str, Index], ...]
"""Loop variables, each with the extent that it runs up to."""

_MAX_TERMS = 256  # a product of sums multiplies out, so short text could otherwise take hours
_FUNCTIONS = {"min": extents.minimum, "max": extents.maximum, "wrap": extents.wrap}


class Readable(Data[T], Generic[T]):
    """An attribute whose bare text is used inside custom syntax, and `#name<text>` elsewhere."""

    @classmethod
    def read(cls, parser: AttrParser) -> T:
        raise NotImplementedError

    def write(self, printer: Printer) -> None:
        printer.print_string(str(self.data))

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cls.read(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.write(printer)

    @classmethod
    @functools.lru_cache(maxsize=4096)
    def of(cls, data: Any) -> Any:
        return cls.new(data)


def read_list(parser: AttrParser, item: Callable[[AttrParser], T]) -> tuple[T, ...]:
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: item(parser)))


def read_index(parser: AttrParser) -> Index:
    total = _read_term(parser)
    while sign := parser.parse_optional_punctuation("+") or parser.parse_optional_punctuation("-"):
        total += _read_term(parser) * (1 if sign == "+" else -1)
    return total


def _read_term(parser: AttrParser) -> Index:
    term = _read_factor(parser)
    while True:
        if parser.parse_optional_punctuation("*"):
            term *= _read_factor(parser)
        elif word := parser.parse_optional_keyword_in(("floordiv", "mod")):
            if (divisor := _read_factor(parser)) == 0:
                parser.raise_error("division by zero")
            term = term // divisor if word == "floordiv" else term % divisor
        else:
            return term
        if len(extents.terms(term)) > _MAX_TERMS or len(str(term)) > 64 * _MAX_TERMS:
            parser.raise_error("this index expression is too large")


def _read_factor(parser: AttrParser) -> Index:
    if parser.parse_optional_punctuation("-"):
        return -_read_factor(parser)
    if parser.parse_optional_punctuation("("):
        inner = read_index(parser)
        parser.parse_punctuation(")")
        return inner
    if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
        if number >= 2**63:
            parser.raise_error("this integer does not fit in 64 bits")
        return number
    if word := parser.parse_optional_keyword_in(tuple(_FUNCTIONS)):
        with parser.in_parens():
            left = read_index(parser)
            parser.parse_punctuation(",")
            return _FUNCTIONS[word](left, read_index(parser))
    return extents.symbol(read_name(parser))


def read_name(parser: AttrParser) -> str:
    name = parser.expect(parser.parse_optional_identifier, "expected a number or a name")
    if not (name.isascii() and name.isidentifier()):
        parser.raise_error(f"'{name}' is not a name: use letters, digits and underscores")
    return name


def read_condition(parser: AttrParser) -> Condition:
    left = read_index(parser)
    if parser.parse_optional_punctuation("<"):
        return Condition(left, "<", read_index(parser))
    for first in (">", "=", "ne"):
        if parser.parse_optional_characters(first):
            if first != "ne":
                parser.parse_punctuation("=")
            return Condition(left, "!=" if first == "ne" else first + "=", read_index(parser))
    parser.raise_error("expected <, >=, == or ne")


def condition_text(condition: Condition) -> str:
    return str(condition).replace("!=", "ne")  # `!` starts a type in MLIR


class TensorType(Readable[Tensor], TypeAttribute):
    """`f32[n, 3]`, `bool`, or `weak f64` for a Python number."""

    name = "array.nd"

    @classmethod
    def read(cls, parser: AttrParser) -> Tensor:
        weak = parser.parse_optional_keyword("weak") is not None
        name = parser.parse_optional_keyword_in(dtypes.NAMES)
        if name is None:
            parser.raise_error(f"expected a dtype: one of {', '.join(dtypes.NAMES)}")
        shape: list[Index] = []
        if parser.parse_optional_punctuation("["):
            shape = parser.parse_comma_separated_list(
                parser.Delimiter.NONE, lambda: read_index(parser)
            )
            parser.parse_punctuation("]")
        if any(isinstance(extent, int) and extent < 0 for extent in shape):
            parser.raise_error("an extent cannot be negative")
        if weak and (shape or dtypes.named(name) not in WEAK_DTYPES.values()):
            parser.raise_error("only a scalar i64, f64 or c128 can be weak")
        return Tensor(dtypes.named(name), tuple(shape), weak)


class TextAttr(Readable[str]):
    name = "array.text"

    @classmethod
    def read(cls, parser: AttrParser) -> str:
        # xDSL prints text that is not ASCII with escapes, which it then reads only as bytes.
        if (data := parser.parse_optional_bytes_literal()) is not None:
            return data.decode(errors="surrogateescape")
        return parser.parse_identifier_or_str_literal()

    def write(self, printer: Printer) -> None:
        printer.print_identifier_or_string_literal(self.data)


class IndexAttr(Readable[Index]):
    name = "array.expr"

    @classmethod
    def read(cls, parser: AttrParser) -> Index:
        return read_index(parser)


class IndicesAttr(Readable[Shape]):
    name = "array.exprs"

    @classmethod
    def read(cls, parser: AttrParser) -> Shape:
        return read_list(parser, read_index)

    def write(self, printer: Printer) -> None:
        printer.print_string(str(list(self.data)))


class IntegerAttr(Readable[int]):
    name = "array.int"

    @classmethod
    def read(cls, parser: AttrParser) -> int:
        return parser.parse_integer(allow_boolean=False, allow_negative=False)


class IntegersAttr(Readable[tuple[int, ...]]):
    name = "array.ints"

    @classmethod
    def read(cls, parser: AttrParser) -> tuple[int, ...]:
        return read_list(parser, IntegerAttr.read)

    def write(self, printer: Printer) -> None:
        printer.print_string(str(list(self.data)))


class FlagAttr(Readable[bool]):
    name = "array.flag"

    @classmethod
    def read(cls, parser: AttrParser) -> bool:
        return parser.parse_boolean()

    def write(self, printer: Printer) -> None:
        printer.print_string("true" if self.data else "false")


class ConditionsAttr(Readable[tuple[Condition, ...]]):
    name = "array.conditions"

    @classmethod
    def read(cls, parser: AttrParser) -> tuple[Condition, ...]:
        return read_list(parser, read_condition)

    def write(self, printer: Printer) -> None:
        printer.print_string(f"[{', '.join(map(condition_text, self.data))}]")


class BoundsAttr(Readable[Bounds]):
    """`[i < n, j < m]`."""

    name = "array.bounds"
    relation = "<"

    @classmethod
    def read(cls, parser: AttrParser) -> Bounds:
        def bound(parser: AttrParser) -> tuple[str, Index]:
            name = read_name(parser)
            parser.parse_characters(cls.relation)
            return name, read_index(parser)

        return read_list(parser, bound)

    def write(self, printer: Printer) -> None:
        pairs = (f"{name} {self.relation} {index}" for name, index in self.data)
        printer.print_string(f"[{', '.join(pairs)}]")


class BindingsAttr(BoundsAttr):
    """`[n = 1000, m = 3]`."""

    name = "array.bindings"
    relation = "="


class Literal:
    """A number that equals another only if its text does: -0.0 is not 0.0, and NaN is NaN."""

    __slots__ = ("number", "text")

    def __init__(self, number: Number) -> None:
        self.number = number
        if isinstance(number, complex):
            self.text = f"({_float_text(number.real)}, {_float_text(number.imag)})"
        elif isinstance(number, float):
            self.text = _float_text(number)
        else:
            self.text = str(number).lower()

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self.text == other.text


def _float_text(number: float) -> str:
    if math.isnan(number):
        return "-nan" if math.copysign(1, number) < 0 else "nan"
    text = repr(number)
    return text.replace("e", ".0e") if "." not in text else text  # MLIR has no `1e9`


def _read_real(parser: AttrParser) -> int | float:
    negative = parser.parse_optional_punctuation("-")
    word = parser.parse_optional_keyword_in(("inf", "nan"))
    number = float(word) if word else parser.parse_number()
    return -number if negative else number


class LiteralAttr(Readable[Literal]):
    name = "array.literal"

    @classmethod
    def read(cls, parser: AttrParser) -> Literal:
        if (truth := parser.parse_optional_boolean()) is not None:
            return Literal(truth)
        if not parser.parse_optional_punctuation("("):
            return Literal(_read_real(parser))
        real = _read_real(parser)
        parser.parse_punctuation(",")
        imaginary = _read_real(parser)
        parser.parse_punctuation(")")
        return Literal(complex(real, imaginary))


ATTRIBUTES: list[type[Readable[Any]]] = [
    TensorType,
    TextAttr,
    IndexAttr,
    IndicesAttr,
    IntegerAttr,
    IntegersAttr,
    FlagAttr,
    ConditionsAttr,
    BoundsAttr,
    BindingsAttr,
    LiteralAttr,
]
