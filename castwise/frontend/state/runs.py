"""Lists that a compiled loop has appended to.

The list itself holds one `Run` in place of all those items. The code never sees it: it gets a
`GrownList`, which reads the items from arrays. The real items are made when the kernels have run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, TypeGuard

import numpy as np

from castwise.errors import TraceError
from castwise.frontend.numbers.nodes import fail_where, kind_of
from castwise.frontend.numbers.operators import is_any_number
from castwise.frontend.python import classes, containers
from castwise.frontend.python.stand_ins import StandIn
from castwise.frontend.state.frozen import Frozen, Snapshot
from castwise.frontend.tracing import context, indices, numbers, operands, primitives
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import I64
from castwise.ir.extents import Index

_PYTHON = (bool, int, float, complex)
_MAX_LISTED = 32
"""A slice with so few items is a plain list of them."""


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise TraceError(
        "a compiled loop has appended to this list or assigned its items, so besides that it can "
        "only be indexed, looped over, returned, or given to len, sum, min, max and NumPy; make it "
        "an array first"
    )


class Column(NamedTuple):
    """One part of every item, along the first axis of an array."""

    rows: Tracer
    kind: type | None
    """If the parts are Python numbers, their type."""

    def exact(self, values: Tracer) -> Tracer:
        """Some of `rows`. Python's floats get back the digits that an array of them lacks."""
        if self.kind is None:
            return values
        node = operands.convert(values.node, I64 if self.kind is int else np.dtype(self.kind))
        if node is not values.node:
            numbers.carry_wide(context.current(), [node])
        return Tracer(node)

    def part(self, key: Any) -> Any:
        value = self.rows[key]
        return DeviceNumber.of_node(self.exact(value).node, self.kind) if self.kind else value


@dataclass(frozen=True)
class Nested:
    """The record of an item that is a list which an inner loop has filled."""

    record: Any
    kinds: tuple[type | None, ...]


def record_of(item: Any) -> Any:
    """What puts it together from its parts: a tuple's or a list's type, or a `Nested`."""
    kind = type(item)
    if kind is list and [*map(type, item)] == [Run]:
        return Nested(item[0].record, tuple(column.kind for column in item[0].columns))
    return kind if (kind is list or classes.is_tuple(kind)) and item else None


def parts_of(item: Any) -> list[Any]:
    if type(record := record_of(item)) is Nested:
        return [column.rows for column in item[0].filled()]
    return list(item) if record else [item]


def _made(record: Any, parts: Sequence[Any]) -> Any:
    if record is None:
        return parts[0]
    return list(parts) if record is list else containers.make_tuple(record, *parts)


class Hidden(StandIn):
    """It lies in a list for items that have no values yet, and refuses code that comes upon it."""

    @property
    def known(self) -> bool:
        return False

    forced = __array__ = __eq__ = __lt__ = __gt__ = __repr__ = __bool__ = __hash__ = refuse


class Run(Hidden):
    """The first `length` rows of `columns`. With a `record`, an item has a part from each."""

    is_assignable = False

    def __init__(
        self, columns: Sequence[Column], record: Any, length: Index, frozen: Frozen
    ) -> None:
        self.columns, self.record, self.length, self._frozen = columns, record, length, frozen
        self.earlier: list[Any] = []
        self.with_earlier = self
        """A run that begins with the `earlier` items, which the list had before the loop."""

    def filled(self) -> list[Column]:
        def cut(rows: Tracer) -> Tracer:
            at = extents.axis_symbols(rows.ndim)
            return primitives.view(rows, at, (self.length, *rows.dims[1:]))

        return [each._replace(rows=cut(each.rows)) for each in self.columns]

    def array(self) -> Tracer:
        rows, record, axis = [each.rows for each in self.filled()], self.record, 1
        while type(record) is Nested:
            record, axis = record.record, axis + 1
        if record and len({each.dims for each in rows}) > 1:
            refuse()
        return np.stack(rows, axis) if record else rows[0]  # type: ignore[return-value]

    def _taken(self, key: Any, record: Any) -> Run:
        columns = [each._replace(rows=each.rows[key]) for each in self.filled()]
        return Run(columns, record, columns[0].rows.dims[0], self._frozen)

    def sliced(self, key: slice) -> Run:
        return self._taken(key, self.record)

    def item(self, key: Any) -> Any:
        nested = type(self.record) is Nested
        if nested:
            item = [self._taken(key, self.record.record)]
        else:
            item = _made(self.record, [each.part(key) for each in self.filled()])
        if type(item) is list:
            self._frozen.add(context.current().here(), Snapshot.of(item))
        return GrownList(item, item) if nested else item

    def results(self) -> list[Tracer]:
        return [each.exact(each.rows) for each in self.filled()]


class Items(list[Any]):
    """What a `Run` is when the kernels have run."""

    @classmethod
    def of(cls, record: Any, kinds: Sequence[type | None], *columns: Any) -> Items:
        if type(record) is Nested:
            return cls(list(cls.of(record.record, kinds, *rows)) for rows in zip(*columns))
        parts = [map(kind, rows) if kind else rows for kind, rows in zip(kinds, columns)]
        return cls((_made(record, each) for each in zip(*parts)) if record else parts[0])


def spliced(store: Callable[..., None], container: Any, *items: Any) -> None:
    store(container, *(x for each in items for x in (each if type(each) is Items else [each])))


def has_runs(items: Any) -> bool:
    return Run in map(type, items) or is_stored(items)


def is_stored(value: Any) -> bool:
    return stored_in(value) is not None


def stored_in(value: Any) -> Any:
    """If it is a list whose items can be assigned at a traced index, the run that has them all."""
    items = value.items if type(value) is GrownList else value
    is_one = type(items) is list and len(items) == 1 and issubclass(type(items[0]), Run)
    return items[0] if is_one and items[0].is_assignable else None


def _is_run(part: Any) -> TypeGuard[Run]:
    return issubclass(type(part), Run)


def _python_kind(part: Any) -> type | None:
    """Of the items that `part` stands for, if they are Python's numbers."""
    if _is_run(part):
        return None if part.record else part.columns[0].kind
    return kind_of(part) if is_any_number(part) else None


def _check_sum(ints: Tracer) -> None:
    """NumPy's sum would wrap where Python's grows."""
    size = np.abs(ints.astype(np.float32)).sum()
    message = "a Python int has grown past the 64 bits that the device holds"
    fail_where((size > 2.0**62).node, OverflowError, message, retry=True)


class GrownList(Tracer):
    """To NumPy it is the array of its items. `parts` are those, or `Run`s of them."""

    __slots__ = ("items", "parts")
    is_array = False

    def __init__(self, items: list[Any], parts: Sequence[Any]) -> None:
        self.items, self.parts = items, list(parts)

    def __getattr__(self, name: str) -> Any:
        """The array is made only when it is needed, since the items may not form one."""
        if name not in Tracer.__slots__:
            refuse()
        pieces: list[Any] = [
            part.array() if _is_run(part) else primitives.asarray([part]) for part in self.parts
        ]
        whole: Any = np.concatenate(pieces) if len(pieces) > 1 else pieces[0]
        if is_stored(self):  # its items may change
            return getattr(Tracer(whole.node), name)
        super().__init__(whole.node)
        return getattr(self, name)

    @property
    def imitated(self) -> type:
        return list

    @property
    def known(self) -> bool:
        return False

    @property
    def length(self) -> Index:
        return sum(each.length if _is_run(each) else 1 for each in self.parts)

    @property
    def one_run(self) -> Run | None:
        """A run that has all its items."""
        *earlier, last = self.parts or [None]
        if not _is_run(last):
            return None
        if not earlier:
            return last
        return last.with_earlier if containers.same_items(earlier, last.earlier) else None

    def summed(self, add_all: Callable[[Any, Any], Any], total: Any) -> Any:
        """`add_all(items, start)` is Python's `sum`, and is quicker on an array."""
        for part in self.parts:
            if not _is_run(part) or part.record:
                total = add_all(list(GrownList(self.items, [part])), total)
            elif (column := part.filled()[0]).kind is None:
                total = add_all(column.rows, total)
            else:
                values, kind = column.exact(column.rows), column.kind
                if kind is int:
                    _check_sum(values)
                own = DeviceNumber.of_node(values.sum().node, int if kind is bool else kind)
                total = add_all([own], total)
        return total

    def reduced(self, reduce: Callable[[Any], Any]) -> Any:
        """`reduce` is `min`, `max`, `any` or `all`, and is quicker on an array."""
        runs = [each for each in self.parts if _is_run(each)]
        if not runs or any(run.record for run in runs):
            return reduce(list(self))
        kinds = set(map(_python_kind, self.parts))
        kind = max(kinds, key=_PYTHON.index) if kinds <= {*_PYTHON} else None
        result = reduce(Column(self, kind).exact(Tracer(self.node)))
        if kind and type(result) is Tracer:
            return DeviceNumber.of_node(result.node, kind)
        return result

    def __len__(self) -> int:
        return context.current().symbols.reveal((self.length,))[0]

    def __getitem__(self, key: Any) -> Any:
        symbols, run = context.current().symbols, self.one_run
        if isinstance(key, slice):
            if run is not None:
                cut = [run.sliced(key)]
                if run.is_assignable or (
                    symbols.moves(length := cut[0].length, run.length)
                    or symbols.value(length) > _MAX_LISTED
                ):
                    return GrownList(cut, cut)
            return [self[k] for k in range(len(self))[key]]
        key = indices.python_int(key)
        if run is not None and (len(self.parts) == 1 or type(key) is DeviceNumber):
            return run.item(key)
        position = indices.as_index(key)
        if run is not None and symbols.moves(run.length) and not symbols.proves(position, ">=", 0):
            return run.item(key)
        position += self.length if symbols.holds(position, "<", 0) else 0
        for part in self.parts:
            length = part.length if _is_run(part) else 1
            if _is_run(part) and part is self.parts[-1] and symbols.moves(length):
                return part.item(numbers.number_of(position))
            if symbols.holds(position, "<", length) and symbols.holds(position, ">=", 0):
                return part.item(numbers.number_of(position)) if _is_run(part) else part
            position -= length
        raise IndexError("list index out of range")

    def __iter__(self) -> Iterator[Any]:
        before = list(self.items)
        for k in range(len(self)):
            yield self[k]
            if not containers.same_items(self.items, before):  # Python would go on to the new items
                refuse()

    def joined(self, function: Any, axis: Any = 0) -> Any:
        """`function(self)`, for one of `JOINING`."""
        message = f"need at least one array to {'stack' if function is np.stack else 'concatenate'}"
        if context.current().symbols.moves(self.length):
            fail_where(numbers.number_of(self.length) < 1, ValueError, message)
        rows: Any = primitives.asarray(Tracer(self.node))
        if function is np.stack or (function is np.vstack and rows.ndim == 2):
            return np.moveaxis(rows, 0, axis).copy()
        if function is np.concatenate and axis == 0 and rows.ndim > 1:
            return primitives.reshape(rows, (rows.dims[0] * rows.dims[1], *rows.dims[2:])).copy()
        return function(list(self), **({"axis": axis} if function is np.concatenate else {}))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        given = (Tracer(each.node) if type(each) is GrownList else each for each in inputs)
        return getattr(ufunc, method)(*given, **options)

    __hash__ = __setitem__ = __repr__ = __copy__ = __deepcopy__ = refuse
    __neg__ = __pos__ = __abs__ = __invert__ = refuse


def _with_arrays_only(name: str) -> Callable[[GrownList, Any], Any]:
    """With an array it works on the elements. Anything else gives another list, or an error."""

    def method(self: GrownList, other: Any) -> Any:
        if type(other) not in (Tracer, np.ndarray) and not isinstance(other, np.generic):
            refuse()
        if name.endswith("mul__") and not other.ndim and other.dtype.kind in "iu":
            refuse()
        return getattr(Tracer(self.node), name)(other)

    return method


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    for _each in (f"__{_name}__", f"__r{_name}__"):
        setattr(GrownList, _each, _with_arrays_only(_each))
    setattr(GrownList, f"__i{_name}__", refuse)
for _each in ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__"):
    setattr(GrownList, _each, _with_arrays_only(_each))

JOINING = (np.stack, np.vstack, np.concatenate)
