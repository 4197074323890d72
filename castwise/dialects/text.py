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
from xdsl.dialects.func import Func, FuncOp
from xdsl.ir import AttributeInvT, Dialect, Operation, SSAValue
from xdsl.parser import ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRTokenKind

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
_AFTER_AN_OP = (
    *(MLIRTokenKind.PERCENT_IDENT, MLIRTokenKind.BARE_IDENT, MLIRTokenKind.STRING_LIT),
    *(MLIRTokenKind.CARET_IDENT, MLIRTokenKind.R_BRACE),
)
"""The tokens that can begin an op or a block, or end a region."""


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
        self.cursor = cursor
        self.written: list[tuple[Operation, LocationAttr]] = []
        self._last_location: LocationAttr | None = None
        self._open: list[int] = []
        """The offsets of the ops that are being read, from the outside in."""
        self._after_op = 0
        self._first_uses: dict[str, int] = {}
        """The offset at which each name that is not yet defined was first used."""

    def start(self) -> None:
        """Reads the first token, which may already fail."""
        self._parser_state = ParserState(_Lexer(Input(self.cursor.text, self.cursor.file)))

    def op_place(self) -> Place:
        """Of the innermost op that is being read, or else of the last one."""
        return self.cursor.place(self._open[-1] if self._open else self.cursor.offset)

    def place_of_error(self, at: int) -> Place:
        """xDSL blames the token that it has yet to read, even if that begins the next op's line."""
        text = self.cursor.text
        begins_line = not text[text.rfind("\n", 0, at) + 1 : at].strip()
        follows = self._current_token.kind in _AFTER_AN_OP and at == self.pos != self._after_op
        return self.op_place() if self._open and begins_line and follows else self.cursor.place(at)

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        name = operand.operand_name
        if name not in self.ssa_values and name not in self.forward_ssa_references:
            self._first_uses[name] = operand.span.start
        return super().resolve_operand(operand, type)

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
        self._open.append(self.pos)
        op = super().parse_operation()
        self._open.pop()
        self._after_op = self.pos
        if self.forward_ssa_references and (isinstance(op, FuncOp) or not self._open):
            name = min(self.forward_ssa_references, key=self._first_uses.__getitem__)
            raise IRError(
                f"%{name} is used but not defined", self.cursor.place(self._first_uses[name])
            )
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
    parser = _LocatingParser(cursor)
    try:
        parser.start()
        module = parser.parse_module()
        verify(module)
    except ParseError as error:
        at = min(error.span.start, len(text))
        cause = error.msg.splitlines()[0]
        if at == len(text):
            cause = f"the text ends too soon: {cause}"
        raise IRError(cause, parser.place_of_error(at)) from None
    except RecursionError:
        raise IRError("this is nested too deeply", parser.op_place()) from None
    except Error as error:
        error.place = error.place or parser.op_place()
        raise
    except Exception as error:  # xDSL's builtin attributes reject bad text with assorted classes
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise IRError(f"malformed IR: {cause}", parser.op_place()) from error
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
