"""Lists of numbers that the function makes and then indexes by traced ints: their items are arrays.

Such a list holds one `Stored` from the moment it is made, so all its names see each write. Which
lists these are, and what type their items have, is found by tracing the function again.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from castwise.errors import TraceError
from castwise.frontend.flow.forms import Array, Number, are_equal
from castwise.frontend.flow.growing import columns_for
from castwise.frontend.flow.joining import item_form, wraps_soon
from castwise.frontend.flow.loose import is_python
from castwise.frontend.flow.trials import kin_of
from castwise.frontend.flow.variables import GARBAGE
from castwise.frontend.numbers.functions import extreme_element
from castwise.frontend.numbers.nodes import fail_where, node_as
from castwise.frontend.numbers.operators import is_any_number
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.frozen import Frozen
from castwise.frontend.state.runs import Column, GrownList, Nested, Run, stored_in
from castwise.frontend.tracing import context, indices, operands, primitives
from castwise.frontend.tracing.node import Grade, Node, Precision
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL
from castwise.ir.extents import Index, Shape

Leaf = Number | Array
ROWS = "it must hold numbers, or rows of one length that are each made for it and stay in it"


class Retrace(BaseException):
    """More is known of some list than when this trace made it."""


def refuse(what: str) -> NoReturn:
    raise TraceError(f"a list with a traced index is compiled as an array, so {what}")


def blank(leaf: Leaf) -> Any:
    """A scalar that stands for any of this form."""
    return leaf.value(leaf.node(GARBAGE, ()))


@dataclass
class ItemType:
    """Of the list that one expression makes."""

    tried: list[Leaf]
    """It outlasts the trace. The last is in force."""
    samples: Sequence[Any]
    """Scalars like the items that the list began with."""

    @property
    def leaf(self) -> Leaf:
        return self.tried[-1]

    def admit(self, value: Any) -> None:
        """If the items need another type to hold `value` too, the trace starts again."""
        if not is_item(value):
            refuse(ROWS)
        alone = [item_form([each]) for each in (value, *self.samples)]
        narrow = [e.dtype.name for e in alone if type(e) is Array and wraps_soon(e.dtype)]
        if narrow and len(set(alone)) > 1:
            refuse(f"it cannot hold both {narrow[0]} and other numbers; convert with int(value)")
        leaf = item_form([value, *self.samples])
        if not (type(self.leaf) is Number and type(leaf) is Array and leaf not in self.tried):
            leaf = item_form([blank(self.leaf), value])
        if leaf != self.leaf:
            self.tried.append(leaf)
            raise Retrace


def _pythons(scalars: Sequence[Any]) -> list[Any]:
    return [each for each in scalars if type(each) is not Tracer and is_python(each)]


class Stored(Run):
    """With two axes it is a list of rows. `flags` says which items are Python's numbers."""

    is_assignable = True

    def __init__(self, type_: ItemType, rows: Tracer, flags: Tracer) -> None:
        kind = type_.leaf.kind if isinstance(type_.leaf, Number) else None
        record = Nested(None, (kind,)) if rows.ndim == 2 else None
        super().__init__([Column(rows, kind)], record, rows.dims[0], Frozen())
        self.type, self.rows, self.flags = type_, rows, flags
        self._first: Node | None = None
        """Its content while that is only what `type.samples` stand for."""

    @classmethod
    def of(cls, type_: ItemType, shape: Shape, pieces: Sequence[tuple[Index, Any]]) -> Stored:
        """Each piece has a length, and is a scalar, a list of them, a `Run`, or one row."""
        (column,) = columns_for(None, [type_.leaf], *shape)
        arrays = column.rows, primitives.full(shape, False, BOOL)
        start: Index = 0
        first, *others = extents.axis_symbols(len(shape))
        for length, piece in pieces:
            part = (
                primitives.view(a, (first + start, *others), (length, *shape[1:])) for a in arrays
            )
            cls(type_, *part)._write(..., piece)
            start += length
        made = cls(type_, *(each.copy() for each in arrays))
        made._first = made.rows.cell.node
        return made

    @property
    def samples(self) -> Sequence[Any]:
        return self.type.samples if self.rows.cell.node is self._first else [blank(self.type.leaf)]

    def moved(self) -> Run:
        """Its items, for a row of a table. The list's other names, if any, become unusable."""
        cell = self.rows.cell
        is_alone = cell.is_whole and not any(each.region.open for each in cell.kin)
        if (
            self.record
            or self.rows.path
            or not is_alone
            or cell.region is not cell.trace.graph.region
        ):
            refuse(ROWS)
        run = Run([self.columns[0]._replace(rows=self.rows.copy())], None, self.length, Frozen())
        cell.spoil()
        return run

    def is_same(self, other: Stored) -> bool:
        """Whether the two lists are one."""
        may_be = self.rows.cell.stale or other.rows.cell.stale
        if self is not other and (may_be or kin_of(self.rows).keys() & kin_of(other.rows)):
            refuse("it cannot be tested with `is`")
        return self is other

    def array(self) -> Tracer:
        """Where the list began with Python's numbers, some are taken to remain."""
        others = _pythons(self.type.samples) if isinstance(self.type.leaf, Array) else ()
        if not others:
            return self.rows
        dtype = operands.node_of([blank(self.type.leaf), *others]).type.dtype
        return Tracer(operands.implied(self.rows.node, dtype))

    def extreme(self, choose: Any) -> Any:
        """`min` or `max` of NumPy's scalars, of which the winner may be Python's."""
        if dtypes.is_inexact(self.rows.dtype):
            return extreme_element(choose, self.rows)
        best = self.rows.min() if choose is min else self.rows.max()
        best.cell.is_python = DeviceNumber.of_node(self.flags[np.argmax(self.rows == best)].node)
        return best

    def check_sum(self) -> None:
        """If all the items are still Python's ints, their sum does not wrap."""
        if self.rows.dtype == dtypes.I32 and not self.record:
            wraps = self.rows.sum(dtype=np.int64) != self.rows.sum(dtype=np.int32)
            message = "the data decides whether this sum is a Python int or an int32; use int(x)"
            fail_where((wraps & self.flags.all()).node, OverflowError, message, retry=True)

    def sliced(self, key: slice) -> Stored:
        """A slice of a list of rows has the same rows."""
        parts = (each[key] if self.record else each[key].copy() for each in (self.rows, self.flags))
        return Stored(self.type, *parts)

    def item(self, key: Any) -> Any:
        if self.record:
            row = [Stored(self.type, self.rows[key], self.flags[key])]
            return GrownList(row, row)
        value = self.columns[0].part(key)
        if isinstance(leaf := self.type.leaf, Number):
            return leaf.value(value.node)
        value.cell.is_python = DeviceNumber.of_node(self.flags[key].node)
        return value

    def assign(self, key: Any, value: Any) -> None:
        if self.record or self.rows.cell.stale:
            refuse(ROWS)
        if not isinstance(key, slice):
            self.type.admit(value)
            if indices.is_from_data(value) and dtypes.is_inexact(self.rows.dtype):
                message = "this list holds floats too, and a float cannot hold so long an int"
                long: Any = np.abs(Tracer(node_as(value, dtypes.I64))) > 2**53
                fail_where(long.node, OverflowError, message, retry=True)
            return self._write(indices.python_int(key), value)
        source = stored_in(value)
        if source is None or source.record or not are_equal(self.rows[key].dims[0], source.length):
            refuse("a slice of it can be given only another such list of that length")
        self.type.admit(blank(source.type.leaf))
        return self._write(key, source)

    def _write(self, key: Any, value: Any) -> None:
        """The type of `value` has been admitted."""
        leaf, dtype = self.type.leaf, self.rows.dtype
        flags: Any
        if isinstance(value, Run):
            (column,) = value.filled()
            flags = value.flags if isinstance(value, Stored) else column.kind is not None
            value = column.exact(column.rows)
        else:
            flags = [*map(is_python, value)] if type(value) is list else is_python(value)
        if isinstance(value, Tracer) and isinstance(leaf, Number):
            node = node_as(value, leaf.tensor.dtype)
            if node.type.dtype != dtype:  # Python's floats keep their digits in a float32 program
                node = context.current().graph.narrowed(node, dtype, Precision(Grade.NUMBERS))
        else:
            node = operands.as_array(operands.node_of(value))
        self.rows[key] = Tracer(operands.implied(node, dtype, least=Grade.NUMBERS))
        if isinstance(leaf, Array):
            self.flags[key] = Tracer(operands.node_of(flags))


def is_item(value: Any) -> bool:
    return is_any_number(value) or (type(value) is Tracer and value.scalar)


def samples_of(items: Sequence[Any]) -> list[Any]:
    """A few scalars whose joint type holds all these, and which outlast their region."""
    if not all(map(is_item, items)):
        refuse(ROWS)
    ints = [each for each in items if type(each) is int]
    plain = {type(each): each for each in items if type(each) is not int and not is_stand_in(each)}
    traced = (e if is_number(e) else blank(item_form([e])) for e in items if is_stand_in(e))
    return [*plain.values(), *traced, *((min(ints), max(ints)) if ints else ())]
