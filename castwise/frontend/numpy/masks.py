"""`x[mask]` and `x[mask] = values`, for a traced mask.

The result is a compacted array like any other. Beside it the trace notes a `Selection`: the same
elements where they were. Whatever can work on that leaves the compaction unused, and so unemitted.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from castwise.errors import DTypeError, Error, IndexingError
from castwise.frontend.numpy import gathers, views
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.compaction import known_below, true_positions
from castwise.frontend.tracing.context import current, recording
from castwise.frontend.tracing.dispatch import call_ufunc
from castwise.frontend.tracing.operands import stored
from castwise.frontend.tracing.primitives import sizes
from castwise.frontend.tracing.sameness import are_equal
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I64, DType
from castwise.ir.index_maps import replaced

_NOTE = "the selection that this compacted array stands for"


class Selection(NamedTuple):
    """Work is done on all of `whole`, and `chosen` is applied when it is stored or reduced."""

    whole: Tracer
    chosen: Tracer
    trailing: int
    """How many axes follow those that the mask selects along."""

    @property
    def axis(self) -> int:
        """The first that the mask selects along."""
        return self.whole.ndim - self.trailing - self.chosen.ndim

    @property
    def mask(self) -> Tracer:
        """`chosen`, with the rank of `whole`."""
        dims = (*[1] * self.axis, *self.chosen.dims, *[1] * self.trailing)
        return primitives.reshape(self.chosen, dims)

    @property
    def is_rows(self) -> bool:
        return self.chosen.ndim == 1 and not self.axis

    def rows_of(self, whole: Tracer) -> Selection:
        """The same rows of another array."""
        return Selection(whole, self.chosen, whole.ndim - 1)

    def cleared(self) -> Tracer:
        """What is left out is 0, so that no NaN passes between it and a result or a gradient."""
        zero = False if self.whole.dtype == BOOL else 0
        return primitives.elementwise("where", self.mask, self.whole, zero)

    def has_the_mask_of(self, other: Selection) -> bool:
        return are_equal(current(), self.chosen.node, other.chosen.node)

    def admits(self, value: Any) -> bool:
        """Whether `value` is a selection of the same elements, or is the same for all of them."""
        if (other := selection_of(value)) is not None:
            alike = (other.trailing, other.axis) == (self.trailing, self.axis)
            return alike and self.has_the_mask_of(other)
        if value is None or is_number(value):
            return True
        shape = primitives.type_of(value).shape
        leading = shape[: max(len(shape) - self.trailing, 0)]
        return len(leading) <= self.axis + 1 and all(extent == 1 for extent in leading)


def selection_of(value: Any) -> Selection | None:
    if type(value) is Deferred and value.selection is not None:
        return value.selection
    if not (isinstance(value, Tracer) and _NOTE in sizes().memo and sizes().moves(*value.dims)):
        return None
    found: Selection | None = sizes().memo.get((_NOTE, value.node))
    return found


def spread(value: Any) -> Any:
    """What stands for an operand that a selection admits, beside its `whole`."""
    return value if (selection := selection_of(value)) is None else selection.whole


def note(compacted: Any, selection: Selection | None) -> None:
    if isinstance(compacted, Tracer) and selection and selection.whole.dtype == compacted.dtype:
        own = selection._replace(whole=selection.whole.copy("K"))
        sizes().memo.update({_NOTE: None, (_NOTE, compacted.node): own})


def unchecked(make: Callable[[], Selection | None]) -> Selection | None:
    """None if it fails or needs a check, for which an element that is left out may be to blame."""
    trace = current()
    checks, mark, made = len(trace.checks), trace.symbols.mark(), None
    with contextlib.suppress(Error):
        made = make()
    while len(trace.checks) > checks:
        trace.checks.popitem()
        made = None
    if made is None:
        trace.symbols.rewind(mark)
    return made


def elementwise(function: Callable[..., Any], operands: Sequence[Any]) -> Selection | None:
    """`function` of the wholes, if the selections among `operands` are of the same elements."""
    first = next(filter(None, map(selection_of, operands)), None)
    if first is None or not all(map(first.admits, operands)):
        return None
    whole = function(*map(spread, operands))
    fits = isinstance(whole, Tracer) and whole.ndim == first.whole.ndim
    return first._replace(whole=whole) if fits else None


class Deferred(Tracer):
    """`x[mask]` of two constants. It is gathered when it is first used as an array.

    Until then it is a `Selection`, so that `z[mask] = f(z[mask])` runs on the device even where
    the function made `z` itself, and not on the host while tracing.
    """

    __slots__ = ("selection",)

    def __init__(self, selection: Selection) -> None:
        self.selection: Selection | None = selection
        self.scalar, self.writable = False, True

    @property
    def dtype(self) -> DType:
        return super().dtype if self.selection is None else self.selection.whole.dtype

    def __getattr__(self, name: str) -> Any:
        if name not in Tracer.__slots__ or self.selection is None:
            return super().__getattr__(name)
        whole, chosen, _ = self.selection
        with recording(whole.cell.trace):
            gathered = whole[np.nonzero(chosen.forced())]
            self.selection = None
            super().__init__(gathered.node, gathered.cell.order)
        return getattr(self, name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.get("out", ())
        plain = method == "__call__" and ufunc.signature is None and options.keys() <= {"out"}
        lazy = all(is_number(each) or _is_waiting(each) for each in (*inputs, *out))
        waits = plain and lazy and self.selection and all(map(self.selection.admits, out))
        if waits and (made := unchecked(lambda: elementwise(ufunc, inputs))) is not None:
            if out:
                primitives.deliver(made.whole, spread(out[0]))
            return out[0] if out else Deferred(made)
        return call_ufunc(ufunc, method, inputs, options)


def _is_waiting(value: Any) -> bool:
    return type(value) is Deferred and value.selection is not None


def select(source: Tracer, mask: Tracer, axis: int) -> Selection:
    """`source[:, ..., mask]`, with the mask at `axis`."""
    covered = source.dims[axis : axis + mask.ndim]
    if not all(sizes().unify(a, b) for a, b in zip(covered, mask.dims)):
        given, wanted = map(sizes().shown, (mask.dims, covered))
        raise IndexingError(f"a boolean index of shape {given} does not match axes of {wanted}")
    return Selection(source.copy("K"), mask.copy(), source.ndim - axis - mask.ndim)


def coordinates(mask: Tracer, *, flat: bool = False) -> list[Tracer]:
    """`np.nonzero` of bools, or of their `flat` form, as i64."""
    dims = (extents.product(mask.dims),) if flat else mask.dims
    rest, found = true_positions(mask), list[Tracer]()
    for extent in dims[:0:-1]:
        length = primitives.cast(primitives.index(extent), rest.dtype)
        outer = rest // length
        rest, found = outer, [rest - outer * length, *found]
    along = zip([rest, *found], dims)
    return [known_below(primitives.cast(each, I64), extent) for each, extent in along]


def _merged(selection: Selection) -> Tracer:
    """`whole`, with one axis for those that the mask selects along."""
    dims, axis = selection.whole.dims, selection.axis
    end = axis + selection.chosen.ndim
    shape = (*dims[:axis], extents.product(dims[axis:end]), *dims[end:])
    return primitives.reshape(selection.whole.copy(), shape)


def compacted(selection: Selection, leading: bool = False) -> Tracer:
    """With `leading`, the mask's axis goes first, as when a slice parts it from an integer."""
    whole, axis, found = selection.whole, selection.axis, true_positions(selection.chosen)
    rows = _merged(selection)
    if 0 in rows.dims:
        picked = primitives.full(replaced(rows.dims, axis, found.dims[0]), 0, whole.dtype)
    else:
        picked = gathers.lookup(rows, found, axis)
    others = [*range(axis), *range(axis + selection.chosen.ndim, whole.ndim)]
    place = 0 if leading else axis
    order = layouts.of_selection([found.layout], whole.layout.of_axes(others), place)
    result = Tracer(views.moveaxis(picked, axis, place).node, order)
    if place == axis:
        note(result, selection)
    return result


def store(target: Tracer, selection: Selection, value: Any, leading: bool = False) -> None:
    """`target[mask] = value`. Only a compact array of values needs the mask's positions."""
    axis = selection.axis
    turned = leading and axis > 0 and not is_number(value)
    if not turned and selection.admits(value):
        new = primitives.cast(spread(value), target.dtype, "assignment")
        return primitives.assign(
            target, primitives.elementwise("where", selection.mask, new, target)
        )
    if selection.chosen.ndim == target.ndim > 0 and len(primitives.type_of(value).shape) > 1:
        raise DTypeError("the values for a mask of all the axes need one axis, or none")
    primitives.require_writable(target)
    rows, found = _merged(selection), true_positions(selection.chosen)
    room = primitives.full(replaced(rows.dims, axis, found.dims[0]), 0, target.dtype)
    primitives.assign(views.moveaxis(room, axis, 0) if turned else room, value)
    if 0 not in room.dims:
        given = Tracer(stored(room.node, target.dtype, target.cell.node))
        places = views.placed(found, [axis], rows.ndim)
        changed = primitives.scatter("replace", rows, given, places, axis, unique=True)
        primitives.assign(target, primitives.reshape(changed, target.dims))
    return None
