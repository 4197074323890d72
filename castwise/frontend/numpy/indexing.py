"""`x[key]` and `x[key] = value`. Basic indices make views; arrays of indices are handed on."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.dialects import promotion
from castwise.errors import DTypeError, IndexingError
from castwise.frontend.numbers.operators import is_any_number
from castwise.frontend.numpy import gathers, joining, masks, positions, scatters, views
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import primitives, singles
from castwise.frontend.tracing.aliasing import Chosen
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.indices import is_from_data, python_int
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.extents import Expr, Index
from castwise.ir.index_maps import replaced
from castwise.ir.types import Tensor

LIBRARY = Library()
implements = LIBRARY.implements

_INTEGERS = int | Expr | DeviceNumber
_MAX_LISTED = 8


def _normalized(item: Any) -> Any:
    """None, Ellipsis, a slice, an integer of any origin, or a tracer of integers or bools."""
    if item is None or item is Ellipsis or isinstance(item, slice | Expr):
        return item
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return python_int(item)
    if type(item) is DeviceNumber and item.kind is int and item.index is not None:
        return item
    if is_from_data(item) and current().regions and _is_integer(item):
        return python_int(item)
    if isinstance(item, list | tuple) and not item:
        return primitives.full((0,), 0, dtypes.I64)
    if not isinstance(item, str) and (not is_number(item) or isinstance(item, bool | np.bool_)):
        indices = primitives.asarray(item)
        if dtypes.is_integer(indices.dtype) and not indices.ndim and indices.known:
            return operator.index(indices)
        if dtypes.kind(indices.dtype) in "biu":
            return indices
    raise IndexingError(
        "only integers, slices, ..., None and arrays of integers or bools are valid indices"
    )


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tracer) and item.dtype == dtypes.BOOL


def _axes_taken(item: Any) -> int:
    return item.ndim if _is_mask(item) else int(item is not None and item is not Ellipsis)


def _expanded(source: Tracer, items: list[Any]) -> list[Any]:
    """`items` with no Ellipsis, and something for every axis."""
    missing = source.ndim - sum(map(_axes_taken, items))
    if missing < 0:
        raise IndexingError(
            f"too many indices: the array has {source.ndim} axes, "
            f"but {source.ndim - missing} were indexed"
        )
    dots = [k for k, item in enumerate(items) if item is Ellipsis] or [len(items)]
    if len(dots) > 1:
        raise IndexingError("an index can only have a single ellipsis (...)")
    return [*items[: dots[0]], *[slice(None)] * missing, *items[dots[0] + 1 :]]


def _view(source: Tracer, items: list[Any]) -> Tracer:
    at: list[Index] = []
    shape: list[Index] = []
    dims = source.dims
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, slice):
            start, step, count = positions.run(item, dims[len(at)])
            at.append(start + step * extents.symbol(f"d{len(shape)}"))
            shape.append(count)
        else:
            at.append(positions.position(item, dims[len(at)], len(at)))
            if dims[len(at) - 1] == 0:  # the step raises, but its view must still be one
                dims = replaced(dims, len(at) - 1, 1)
                source = primitives.full(dims, 0, source.dtype)
    return primitives.view(source, at, shape)


def _rank(basic: list[Any]) -> int:
    return sum(item is None or isinstance(item, slice) for item in basic)


def _masked(source: Tracer, items: list[Any]) -> tuple[Tracer, masks.Selection]:
    """For one mask among basic indices: the view that those make, and the selection from it."""
    items = _expanded(source, items)
    (place,) = (k for k, item in enumerate(items) if _is_mask(item))
    mask, before = items[place], items[:place]
    # In NumPy and in the array API, a mask's axis of length 0 fits any.
    covered = [slice(0 if extent == 0 else None) for extent in mask.dims]
    whole = _view(source, [*before, *covered, *items[place + 1 :]])
    return whole, masks.select(whole, mask, _rank(before))


def _advanced(source: Tracer, items: list[Any]) -> tuple[Tracer, dict[int, Tracer], bool]:
    """The view that the basic indices make, the positions along some of its axes, and whether
    their axes go first. They do unless all that are not slices stand together."""
    basic: list[Any] = []
    positions: dict[int, Tracer] = {}
    for item in _expanded(source, items):
        if not isinstance(item, Tracer):
            basic.append(item)
            continue
        if _is_mask(item):
            masks.select(source, item, sum(each is not None for each in basic))  # checks its shape
        for each in _coordinates(item) if _is_mask(item) else [item]:
            positions[_rank(basic)] = primitives.asarray(each)
            basic.append(None if _is_mask(item) and not item.ndim else slice(None))
    nodes = singles.stretched_together([each.node for each in positions.values()])
    for axis, node in zip(positions, nodes):
        if node is not positions[axis].node:
            positions[axis] = Tracer(node)
    return _view(source, basic), positions, _lie_apart(items)


def _coordinates(mask: Tracer) -> Sequence[Any]:
    """A mask without axes stands for a new axis, of which it keeps the one element or none."""
    if mask.known:
        return np.nonzero(np.atleast_1d(mask.forced()))
    return masks.coordinates(mask, flat=not mask.ndim)


def _lie_apart(items: list[Any]) -> bool:
    together = [k for k, item in enumerate(items) if isinstance(item, Tracer | _INTEGERS)]
    return together[-1] - together[0] >= len(together)


def _parse(key: Any) -> tuple[list[Any], list[Tracer]]:
    items = [_normalized(item) for item in (key if isinstance(key, tuple) else (key,))]
    return items, [item for item in items if isinstance(item, Tracer)]


def _is_integer(item: Any) -> bool:
    kind = item.imitated if is_stand_in(item) else type(item)
    return kind is int or issubclass(kind, np.integer)


def _listed(source: Tracer, key: Any) -> tuple[list[Tracer], int] | None:
    """In a region, `a[[k, p]]` is a view for each item, so that it costs only what it touches.

    With the views comes the axis of the result along which they lie.
    """
    given = list(key) if isinstance(key, tuple) else [key]
    places = [k for k, item in enumerate(given) if type(item) is list]
    if len(places) != 1 or not current().regions:
        return None
    (place,), chosen = places, given[places[0]]
    others = (item for item in given if item is not chosen and not _is_integer(item))
    basic = all(item is None or item is Ellipsis or type(item) is slice for item in others)
    if not (basic and 0 < len(chosen) <= _MAX_LISTED and all(map(_is_integer, chosen))):
        return None
    together = [k for k, item in enumerate(given) if k == place or _is_integer(item)]
    before = _expanded(source, [*given[:place], marker := object(), *given[place + 1 :]])
    before = list(itertools.takewhile(lambda item: item is not marker, before))
    axis = 0 if together[-1] - together[0] >= len(together) else _rank(before)
    keys = ((*given[:place], item, *given[place + 1 :]) for item in chosen)
    return [_view(source, _expanded(source, _parse(each)[0])) for each in keys], axis


@implements(np.ndarray.__getitem__)
def _get(source: Tracer, key: Any) -> Any:
    if found := _listed(source, key):
        return joining.stack(*found)
    items, arrays = _parse(key)
    if not arrays:
        view = _view(source, _expanded(source, items))
        is_element = not view.ndim and not any(item is Ellipsis for item in items)
        return Tracer(view.node) if is_element else view
    if len(arrays) == 1 and _is_mask(arrays[0]) and not arrays[0].known:
        return masks.compacted(_masked(source, items)[1], _lie_apart(items))
    if len(items) == 1 and _is_mask(arrays[0]) and arrays[0].ndim and source.known:
        return masks.Deferred(_masked(source, items)[1])
    whole, chosen, leading = _advanced(source, items)
    if whole.ndim > len(chosen) and all(each.scalar and _is_integer(each) for each in arrays):
        return _chosen(whole, chosen)
    return gathers.select(whole, chosen, leading)


def _chosen(whole: Tracer, chosen: dict[int, Tracer]) -> Tracer:
    """`a[k]` is a view, also where the data gives `k`."""

    def gather(content: Node) -> Node:
        return gathers.select(Tracer(content), chosen).node

    def scatter(content: Node, part: Node) -> Node:
        scatters.Targets(changed := Tracer(content), chosen).store(Tracer(part))
        return changed.node

    kept = tuple(axis for axis in range(whole.ndim) if axis not in chosen)
    tensor = Tensor(whole.dtype, tuple(whole.dims[axis] for axis in kept))
    view = whole.through(Chosen(kept, gather, scatter), tensor)
    view.node  # noqa: B018 (checks the bounds)
    return view


def _refuse_conversion(value: Any, dtype: dtypes.DType) -> None:
    if primitives.mode().name == "strict" and not is_any_number(value):
        given = getattr(value, "dtype", dtype)
        promotion.refuse_conversion("this assignment", [Tensor(given), Tensor(dtype)], dtype)


def _has_no_axes(value: Any) -> bool:
    return not primitives.type_of(value).shape


@implements(np.ndarray.__setitem__)
def _set(target: Tracer, key: Any, value: Any) -> None:
    _refuse_conversion(value, target.dtype)
    if target.scalar:
        raise DTypeError("a NumPy scalar cannot be assigned to; make it an array with np.array")
    if found := _listed(target, key):
        parts, axis = found
        dims = parts[0].dims
        given = primitives.full((*dims[:axis], len(parts), *dims[axis:]), 0, target.dtype)
        primitives.assign(given, value)
        for k, part in enumerate(parts):
            primitives.assign(part, views.picked(given, axis, k), whole=True)
        return None
    items, arrays = _parse(key)
    if not arrays:
        return primitives.assign(_view(target, _expanded(target, items)), value, whole=True)
    if len(arrays) == 1 and _is_mask(arrays[0]):
        whole, selection = _masked(target, items)
        spreads = selection.admits(value) if masks.selection_of(value) else _has_no_axes(value)
        if spreads or not arrays[0].known:
            return masks.store(whole, selection, value, _lie_apart(items))
    scatters.Targets(*_advanced(target, items)).store(value)


def targets(x: Tracer, key: Any) -> scatters.Targets | Tracer:
    """What `x[key]` names: a view, if the key holds no array."""
    items, arrays = _parse(key)
    return scatters.Targets(*_advanced(x, items)) if arrays else _view(x, _expanded(x, items))
