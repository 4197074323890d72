"""IR to and from text. Every failure is an `Error` with a place."""

from __future__ import annotations

import codecs
import dataclasses
import functools
import importlib
import io
import re

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, FileLineColLoc, LocationAttr, ModuleOp
from xdsl.dialects.func import Func
from xdsl.ir import Dialect, Operation
from xdsl.parser import ParserState
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer

from castwise.dialects import upstream
from castwise.dialects.array import Array
from castwise.dialects.function import functions
from castwise.dialects.kernel import Kernel
from castwise.dialects.mlir_parser import MlirParser, MlirPrinter
from castwise.dialects.ocl import Ocl
from castwise.dialects.verify import verify
from castwise.errors import Error, IRError, Place
from castwise.ir.op import location_of

DIALECTS = (Array, Kernel, Ocl)
_ANY_NAME = "surrogateescape"
"""A file's name need not be UTF-8."""


def _upstream_dialect(name: str) -> Dialect:
    """Importing these takes longer than a small compilation, so it waits for their first op."""
    dialect: Dialect = importlib.import_module("castwise.dialects.upstream_syntax").dialect(name)
    return dialect


@functools.cache
def context() -> Context:
    result = Context()
    for dialect in (Builtin, Func, *DIALECTS):
        result.load_dialect(dialect)
    for name in upstream.DIALECTS:
        result.register_dialect(name, functools.partial(_upstream_dialect, name))
    return result


@dataclasses.dataclass
class _Cursor:
    """Turns offsets into places. They mostly come in order, so lines are counted only once."""

    text: str
    file: str
    line: int
    offset: int = 0

    def place(self, offset: int) -> Place:
        self.line += self.text.count("\n", self.offset, offset)
        self.line -= self.text.count("\n", offset, self.offset)
        self.offset = offset
        return Place(self.file, self.line, offset - self.text.rfind("\n", 0, offset))


class _Lexer(MLIRLexer):
    # Possessive: xDSL's own pattern takes exponential time on a string that is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"')


class _Printer(MlirPrinter):
    def print_string_literal(self, string: str) -> None:
        if string.isascii() and string.isalnum():  # xDSL takes a second for each megabyte of data
            self.print_string(f'"{string}"')
        else:
            self.print_bytes_literal(string.encode(errors=_ANY_NAME))


class _LocatingParser(MlirParser):
    """Gives each op its own place in the text, and sets aside the `loc(...)` written after it."""

    def __init__(self, cursor: _Cursor) -> None:
        super().__init__(context().clone())  # a copy, since parsing may load a dialect into it
        self._parser_state = ParserState(_Lexer(Input(cursor.text, cursor.file)))
        self.cursor = cursor
        self.written: list[tuple[Operation, LocationAttr]] = []
        self._last_location: LocationAttr | None = None

    def parse_optional_str_literal(self) -> str | None:
        # xDSL prints text that is not ASCII with escapes, which it then reads only as bytes.
        if (data := self.parse_optional_bytes_literal()) is not None:
            return data.decode(errors=_ANY_NAME)
        return super().parse_optional_str_literal()

    def parse_number(self, allow_boolean: bool = False, context_msg: str = "") -> int | float:
        # To MLIR `0x7F800000 : f32` is infinity's bits. xDSL would read it as two billion.
        if self._current_token.text.startswith("0x"):
            self.raise_error("write a constant in decimal, or as inf or nan")
        return super().parse_number(allow_boolean, context_msg)

    def parse_optional_location(self) -> LocationAttr | None:
        self._last_location = super().parse_optional_location()
        return self._last_location

    def _get_op_by_name(self, name: str) -> type[Operation]:
        stack, own = self._parser_state.dialect_stack, [each.name for each in DIALECTS]
        if found := self.ctx.get_optional_op(name, dialect_stack=stack):
            return found
        if "." not in name or name.partition(".")[0] in own:
            return super()._get_op_by_name(name)
        raise IRError(upstream.refusal(name))

    def parse_operation(self) -> Operation:
        place = self.cursor.place(self.pos)
        op = super().parse_operation()
        if self._last_location is not None:
            self.written.append((op, self._last_location))
        op.location = location_of(place)
        return op


def decode(data: bytes, file: str) -> str:
    """The text of a file in UTF-8, or in UTF-16 with a byte-order mark."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8")
    except UnicodeDecodeError as error:
        start = error.start
        place = Place(file, data.count(b"\n", 0, start) + 1, start - data.rfind(b"\n", 0, start))
        raise IRError(f"this is not text in {error.encoding.upper()}", place) from None


def parse(text: str, file: str = "<text>", first_line: int = 1) -> ModuleOp:
    """A verified module. An op without a `loc(...)` is located where it stands in the text."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    cursor = _Cursor(text, file, first_line)
    try:
        parser = _LocatingParser(cursor)
        module = parser.parse_module()
        verify(module)
    except ParseError as error:
        at = min(error.span.start, len(text))
        cause = error.msg.splitlines()[0]
        if at == len(text):
            cause = f"the text ends too soon: {cause}"
        raise IRError(cause, cursor.place(at)) from None
    except RecursionError:
        raise IRError("this is nested too deeply", cursor.place(cursor.offset)) from None
    except Error as error:
        error.place = error.place or cursor.place(cursor.offset)
        raise
    except Exception as error:  # xDSL's builtin attributes reject bad text with assorted classes
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise IRError(f"malformed IR: {cause}", cursor.place(cursor.offset)) from error
    # Only now, because a mistake in the text is no fault of the Python line that it came from.
    # An op of MLIR's own keeps its line in the text, unless its location names another.
    foreign = {op for f in functions(module) if upstream.is_upstream(f) for op in f.walk()}
    for op, location in parser.written:
        if isinstance(location, FileLineColLoc) or op not in foreign:
            op.location = location
    return module


def render(module: ModuleOp, *, locations: bool = False, generic: bool = False) -> str:
    stream = io.StringIO()
    _Printer(stream, print_debuginfo=locations, print_generic_format=generic).print_op(module)
    return stream.getvalue() + "\n"
