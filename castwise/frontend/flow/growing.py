"""Makes an array of what a loop appends to an older list: each item goes into the next row."""

from __future__ import annotations

from typing import Any, NamedTuple

from castwise.errors import Place, TraceError
from castwise.frontend.flow import forms, trials
from castwise.frontend.flow.forms import Array, Mismatch, Number
from castwise.frontend.flow.joining import Joiner
from castwise.frontend.python import trees
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.runs import Column, GrownList, Run
from castwise.frontend.tracing import indices, numbers, operands, primitives
from castwise.frontend.tracing.aliasing import Affine, Cell
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents, ranges
from castwise.ir.extents import Expr, Index
from castwise.ir.sizes import Condition

_FIRST_ROWS, _FIRST_BYTES = 4096, 1 << 24
"""Of a list whose length the data decides. A call that needs more is made again with more."""
_MAX_EARLIER = 16
"""If the list had no more items than this, the loop can read them too."""


class _Layout(NamedTuple):
    record: type | None
    leaves: tuple[Number | Array, ...]
    each_step: int
    """How many items every step appends. 0 if that varies."""
    is_exact: bool
    """The number of steps is known when the loop begins, too."""


def _parts(item: Any, record: type | None) -> list[Any]:
    return list(item) if record else [item]


class Growth:
    """One list in one loop. `count` is None for a `while`, which has no counter."""

    def __init__(
        self, outside: Outside, items: list[Any], counter: Expr, count: Index | None, place: Place
    ) -> None:
        self._outside, self._trace, self.items = outside, outside.trace, items
        self._counter, self._count, self._place = counter, count, place
        self._layout: _Layout | None = None
        self._columns: list[Column] = []
        self._earlier: int | None = None
        """How many rows repeat the items that the list had. None if they do not fit."""
        self.begin(0)

    def begin(self, depth: int) -> None:
        """Of a trial, which is at that `depth` among the trace's regions."""
        self._depth, self._seen, self._is_steady = depth, list[Any](), self._count is not None

    @property
    def cells(self) -> list[Cell]:
        return [self._filled.cell, *(c.rows.cell for c in self._columns)] if self._layout else []

    @property
    def has_arrays(self) -> bool:
        return any(isinstance(leaf, Tracer) for leaf in trees.flatten(self._seen)[0])

    # In a step

    def append(self, item: Any, joiner: Joiner) -> None:
        trace, layout = self._trace, self._layout
        self._is_steady &= len(trace.regions) == self._depth
        self._seen.append(item)
        if layout is None or self._form([item], joiner, layout) != layout[:2]:
            return
        if layout.each_step:
            position = self._steady_length(len(self._seen) - 1)
            if not layout.is_exact:
                self._check_room(None, [Condition(position, ">=", self._room)])
        else:
            filled = DeviceNumber.of_node(self._filled.node, int, numbers.ROOMY)
            if not self._is_roomy:
                self._check_room((Tracer(filled.node) >= primitives.index(self._room)).node, [])
            position = indices.bound(filled, self._room)
        for column, part in zip(self._columns, _parts(item, layout.record)):
            self._write(column.rows, position, part)
        self._filled.cell.write(numbers.index_node(trace, position + 1))

    def _steady_length(self, appended: int) -> Index:
        assert self._layout is not None
        return (self._earlier or 0) + self._counter * self._layout.each_step + appended

    def _check_room(self, flag: Any, conditions: list[Condition]) -> None:
        if not self._is_roomy:
            message = "this list has outgrown the memory that was set aside for it"
            raises = self._trace.check(flag, conditions, MemoryError, message, self._place)
            self._trace.outgrown[raises] = self._place, self._trace.symbols.value(self._room)

    def _write(self, rows: Tracer, position: Index, part: Any) -> None:
        node = operands.implied(operands.as_array(operands.node_of(part)), rows.dtype)
        step = Affine((position, *extents.axis_symbols(rows.ndim - 1)), rows.dims[1:])
        rows.cell.write(step.write(self._trace, rows.cell.node, forms.reshaped(node, step.shape)))
        rows.cell.relate(trials.kin_of(part))  # the list holds the array itself, and no copy

    def read(self) -> Any:
        """What the code gets for the list."""
        layout = self._layout
        if layout is None:
            return GrownList(self.items, [*self._before(), *self._seen])
        if self._earlier is None:
            raise TraceError("this reads a list that the loop appends to")
        length = self._steady_length(len(self._seen)) if layout.each_step else self._length()
        return GrownList(self.items, [Run(self._columns, layout.record, length)])

    def _before(self) -> list[Any]:
        if self._outside.is_closed(self.items):
            raise TraceError("this reads a list that the loop appends to")
        return self.items

    def _length(self) -> Index:
        filled = DeviceNumber.of_node(self._filled.node, int, numbers.ROOMY)
        return indices.bound(filled, self._room + 1)

    # Between trials

    def _form(self, items: list[Any], joiner: Joiner, layout: _Layout | None = None) -> Any:
        """The `record` and the `leaves` for these items, and for those that `layout` takes."""
        record = type(items[0]) if type(items[0]) in (tuple, list) and items[0] else None
        if any(type(each) is not record or len(each) != len(items[0]) for each in items if record):
            raise Mismatch("the items that it appends differ in form")
        columns = list(zip(*(_parts(each, record) for each in items)))
        if layout and (record, len(columns)) == (layout.record, len(layout.leaves)):
            fit = all(joiner.holds(leaf, c) for leaf, c in zip(layout.leaves, columns))
            return layout[:2] if fit else None
        return record, tuple(joiner.item(column) for column in columns)

    def settle(self, joiner: Joiner, *, guarded: bool) -> bool:
        """Whether the rows were as the trial needed them. If not, it makes new ones."""
        if not self._seen:
            return self._layout is None or self._lay_out(None, joiner)
        exact = self._is_steady and not guarded
        form = self._form(self._seen, joiner)
        layout = _Layout(*form, len(self._seen) * self._is_steady, exact)
        return layout == self._layout or self._lay_out(layout, joiner)

    def _lay_out(self, layout: _Layout | None, joiner: Joiner) -> bool:
        self._layout, self._earlier = layout, None
        if layout is None:
            return False
        closed = self._outside.is_closed(self.items)
        earlier = [] if closed or len(self.items) > _MAX_EARLIER else self.items
        if not closed and len(earlier) == len(self.items):
            try:
                fits = all(self._form([each], joiner, layout) == layout[:2] for each in earlier)
            except Mismatch:
                fits = False
            self._earlier = len(earlier) if fits else None
        self._room, self._is_roomy = self._rows_for(layout)
        self._filled = primitives.full((), self._earlier or 0, dtypes.I64)
        self._columns = list(map(self._column, layout.leaves))
        for k, item in enumerate(earlier[: self._earlier or 0]):
            for column, part in zip(self._columns, _parts(item, layout.record)):
                self._write(column.rows, k, part)
        return False

    def _column(self, leaf: Number | Array) -> Column:
        is_number = isinstance(leaf, Number)
        dtype = (
            leaf.dtype
            if not isinstance(leaf, Number)
            else operands.default_dtype(leaf.tensor._replace(weak=leaf.kind is not bool))
        )
        rows = primitives.full(
            (self._room, *leaf.tensor.shape), 0.0 if dtypes.is_inexact(dtype) else False, dtype
        )
        rows.cell.is_whole = False
        return Column(rows, leaf.kind if is_number else None)  # type: ignore[union-attr]

    def _rows_for(self, layout: _Layout) -> tuple[Index, bool]:
        """And whether they are sure to be enough."""
        symbols, earlier = self._trace.symbols, self._earlier or 0
        most = None if self._count is None else symbols.greatest(self._count)
        needed = None if most is None else earlier + layout.each_step * most
        if needed is not None and symbols.value(needed) >= ranges.UNBOUNDED // 2**20:
            needed = None
        if needed is not None and layout.is_exact:
            return (needed if symbols.value(needed) > 1 + earlier else 2 + earlier), True
        sizes = (
            extents.product(each.tensor.shape) * each.tensor.dtype.itemsize
            for each in layout.leaves
        )
        first = min(_FIRST_ROWS, _FIRST_BYTES // max(1, symbols.value(sum(sizes))))
        rows = max(self._outside.experience.rows.get(self._place, first), earlier + 2)
        return symbols.named(rows, "k"), False

    # After the loop

    def run(self) -> Run | None:
        layout, symbols, earlier = self._layout, self._trace.symbols, self._earlier or 0
        if layout is None:
            return None
        if layout.is_exact and self._count is not None:
            steps = self._count
            if symbols.moves(steps):
                steps = symbols.larger(steps, 0)
            length = layout.each_step * (
                steps if symbols.moves(steps) or symbols.value(steps) > 0 else 0
            )
        else:
            filled = DeviceNumber.of_node(self._filled.node, int, numbers.ROOMY)
            length = indices.bound(
                filled - earlier if earlier else filled, self._room - earlier + 1
            )
        for column in self._columns:
            if column.rows.cell.kin:  # one array may be in it twice, so no row can be written to
                column.rows.cell.relate([column.rows.cell])
        return Run(
            [c._replace(rows=_after(c.rows, earlier)) for c in self._columns], layout.record, length
        )


def _after(rows: Tracer, skipped: int) -> Tracer:
    first, *others = extents.axis_symbols(rows.ndim)
    return primitives.view(
        rows, (first + skipped, *others), (rows.dims[0] - skipped, *rows.dims[1:])
    )
