"""Lists that a compiled loop has appended to.

The list itself holds one `Run` in place of all those items. The code never sees it: it gets a
`GrownList`, which reads the items from arrays. The real items are made when the kernels have run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from castwise.errors import TraceError
from castwise.frontend.python.stand_ins import StandIn
from castwise.frontend.tracing import context, indices, numbers, operands, primitives
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.extents import Index


def refuse(*_: Any, **__: Any) -> NoReturn:
    raise TraceError(
        "a compiled loop has appended to this list, so it can only be appended to, indexed, "
        "looped over, returned, or given to len, sum, min, max and NumPy; make it an array first"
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
        node = operands.convert(values.node, np.dtype({int: np.int64}.get(self.kind, self.kind)))
        if node is not values.node:
            numbers.carry_wide(context.current(), [node])
        return Tracer(node)

    def part(self, key: Any) -> Any:
        value = self.rows[key]
        return DeviceNumber.of_node(self.exact(value).node, self.kind) if self.kind else value


class Run(StandIn):
    """The first `length` rows of `columns`. With a `record` type, an item has a part from each."""

    def __init__(self, columns: Sequence[Column], record: Any, length: Index) -> None:
        self.columns, self.record, self.length = columns, record, length

    @property
    def known(self) -> bool:
        return False

    def _filled(self) -> list[Column]:
        def cut(rows: Tracer) -> Tracer:
            at = extents.axis_symbols(rows.ndim)
            return primitives.view(rows, at, (self.length, *rows.dims[1:]))

        return [each._replace(rows=cut(each.rows)) for each in self.columns]

    def array(self) -> Tracer:
        rows = [each.rows for each in self._filled()]
        if self.record and len({each.dims for each in rows}) > 1:
            refuse()
        return np.stack(rows, 1) if self.record else rows[0]  # type: ignore[return-value, call-overload, no-any-return]

    def item(self, key: Any) -> Any:
        parts = [each.part(key) for each in self._filled()]
        return self.record(parts) if self.record else parts[0]

    def results(self) -> list[Tracer]:
        return [each.exact(each.rows) for each in self._filled()]

    forced = __array__ = __eq__ = __lt__ = __gt__ = __repr__ = __bool__ = __hash__ = refuse  # type: ignore[assignment]


class Items(list[Any]):
    """What a `Run` is when the kernels have run."""

    @classmethod
    def of(cls, record: Any, kinds: Sequence[type | None], *columns: Any) -> Items:
        parts = [map(kind, rows) if kind else rows for kind, rows in zip(kinds, columns)]
        return cls(map(record, zip(*parts)) if record else parts[0])


def spliced(store: Callable[..., None], container: Any, *items: Any) -> None:
    store(container, *(x for each in items for x in (each if type(each) is Items else [each])))


def has_runs(items: Any) -> bool:
    return Run in map(type, items)


class GrownList(Tracer):
    """To NumPy it is the array of its items. `parts` are those, or `Run`s of them."""

    __slots__ = ("items", "parts")

    def __init__(self, items: list[Any], parts: Sequence[Any]) -> None:
        self.items, self.parts = items, list(parts)

    def __getattr__(self, name: str) -> Any:
        """The array is made only when it is needed, since the items may not form one."""
        if name not in Tracer.__slots__:
            refuse()
        runs = [each.array() if type(each) is Run else each for each in self.parts]
        pieces = [
            run if type(part) is Run else primitives.asarray([part])
            for part, run in zip(self.parts, runs)
        ]
        super().__init__((np.concatenate(pieces) if len(pieces) > 1 else pieces[0]).node)
        return getattr(self, name)

    @property
    def imitated(self) -> type:
        return list

    @property
    def known(self) -> bool:
        return False

    @property
    def length(self) -> Index:
        return sum(each.length if type(each) is Run else 1 for each in self.parts)

    @property
    def is_one_run(self) -> bool:
        return [*map(type, self.parts)] == [Run]

    def reduced(self, reduce: Callable[[Any], Any]) -> Any:
        """`reduce` is `sum`, `min`, `max`, `any` or `all`, and is quicker on an array."""
        runs = [each for each in self.parts if type(each) is Run]
        if not runs or any(run.record for run in runs):
            return reduce(list(self))
        column = runs[0].columns[0]
        result = reduce(column.exact(Tracer(self.node)))
        if column.kind and type(result) is Tracer:
            return DeviceNumber.of_node(result.node, int if column.kind is bool else column.kind)
        return result

    def __len__(self) -> int:
        return context.current().symbols.reveal((self.length,))[0]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[k] for k in range(len(self))[key]]
        if self.is_one_run:
            return self.parts[0].item(key)
        symbols, position = context.current().symbols, indices.as_index(key)
        position += self.length if symbols.holds(position, "<", 0) else 0
        for part in self.parts:
            length = part.length if type(part) is Run else 1
            if symbols.holds(position, "<", length) and symbols.holds(position, ">=", 0):
                return part.item(numbers.number_of(position)) if type(part) is Run else part
            position -= length
        raise IndexError("list index out of range")

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self)))

    def joined(self, function: Any, axis: Any = 0) -> Any:
        """`function(self)`, for one of `JOINING`."""
        rows = primitives.asarray(Tracer(self.node))
        if function is np.stack or (function is np.vstack and rows.ndim == 2):
            return np.moveaxis(rows, 0, axis).copy()
        if function is np.concatenate and axis == 0 and rows.ndim > 1:
            return primitives.reshape(rows, (rows.dims[0] * rows.dims[1], *rows.dims[2:]))
        return function(list(self), **({"axis": axis} if function is np.concatenate else {}))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        given = (Tracer(each.node) if type(each) is GrownList else each for each in inputs)
        return getattr(ufunc, method)(*given, **options)

    def _operator(name: str) -> Any:  # type: ignore[misc]
        """With an array it works on the elements. Anything else would make another list."""
        theirs = getattr(Tracer, name)
        return lambda self, other: theirs(self, other) if type(other) is Tracer else refuse()

    __add__, __radd__, __mul__, __rmul__ = map(
        _operator, ("__add__", "__radd__", "__mul__", "__rmul__")
    )
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = refuse  # type: ignore[assignment]
    __iadd__ = __imul__ = __setitem__ = __repr__ = __copy__ = __deepcopy__ = refuse


JOINING = (np.stack, np.vstack, np.concatenate)
