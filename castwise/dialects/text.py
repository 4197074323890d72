"""IR to and from text. Every failure is an `Error` with a place."""

from __future__ import annotations

import dataclasses
import functools
import io

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, FileLineColLoc, ModuleOp
from xdsl.dialects.func import Func
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import ParseError

from castwise.dialects.array import Array
from castwise.dialects.kernel import Kernel
from castwise.dialects.ocl import Ocl
from castwise.dialects.syntax import location_of
from castwise.dialects.verify import verify
from castwise.errors import Error, IRError, Place

DIALECTS = (Array, Kernel, Ocl)


@functools.cache
def context() -> Context:
    result = Context()
    for dialect in (Builtin, Func, *DIALECTS):
        result.load_dialect(dialect)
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


class _LocatingParser(Parser):
    """Gives an op that has no `loc(...)` its own place in the text."""

    cursor: _Cursor

    def parse_operation(self) -> Operation:
        place = self.cursor.place(self.pos)
        op = super().parse_operation()
        if not isinstance(op.location, FileLineColLoc):
            op.location = location_of(place)
        return op


def parse(text: str, file: str = "<text>", first_line: int = 1) -> ModuleOp:
    """A verified module."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    cursor = _Cursor(text, file, first_line)
    try:
        parser = _LocatingParser(context(), text, file)
        parser.cursor = cursor
        module = parser.parse_module()
        verify(module)
    except ParseError as error:
        raise IRError(error.msg.splitlines()[0], cursor.place(error.span.start)) from None
    except RecursionError:
        raise IRError("this is nested too deeply", cursor.place(cursor.offset)) from None
    except Error as error:
        error.place = error.place or cursor.place(cursor.offset)
        raise
    except Exception as error:  # xDSL's builtin attributes reject bad text with assorted classes
        cause = str(error).strip().splitlines()[:1] or [type(error).__name__]
        raise IRError(f"malformed IR: {cause[0]}", cursor.place(cursor.offset)) from error
    return module


def render(module: ModuleOp, *, locations: bool = False, generic: bool = False) -> str:
    stream = io.StringIO()
    Printer(stream, print_debuginfo=locations, print_generic_format=generic).print_op(module)
    return stream.getvalue() + "\n"
