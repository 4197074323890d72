"""`x[mask]`. Its shape depends on the data, so it can only be reduced, or stored in `y[mask]`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from castwise.errors import Error, IndexingError, TraceError
from castwise.frontend.numpy.parameters import identity
from castwise.frontend.numpy.sameness import are_equal
from castwise.frontend.python.stand_ins import StandIn
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.context import current, recording
from castwise.frontend.tracing.dispatch import call_ufunc
from castwise.frontend.tracing.indices import python_int
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import DType

_REDUCTIONS = ("sum", "prod", "mean", "var", "std", "max", "min", "any", "all")


class Selection(NDArrayOperatorsMixin, StandIn):
    """Elementwise work is done on all of `whole`, and `mask` is applied when it is stored."""

    def __init__(self, whole: Tracer, mask: Tracer, trailing: int) -> None:
        self.whole = whole
        self.mask = mask
        """It has the rank of `whole`."""
        self.trailing = trailing
        """How many axes follow those that the mask selects along."""
        self.place = current().here()

    @property
    def known(self) -> bool:
        return False

    def forced(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TraceError(
            "x[mask] has a shape that depends on the data, so it cannot be used as a value; "
            "write np.where(mask, x, 0), or reduce it with sum, mean, max or their like",
            self.place,
        )

    __array__ = __bool__ = __len__ = __iter__ = forced
    __getitem__ = __setitem__ = __float__ = __int__ = forced

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _REDUCTIONS:
            return functools.partial(self._reduced, name)
        if name == "size":
            return python_int(np.count_nonzero(primitives.broadcast(self.mask, self.whole.dims)))
        return self.whole.dtype if name == "dtype" else self.forced()

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name not in _REDUCTIONS or not arguments or arguments[0] is not self:
            self.forced()
        return self._reduced(name, *arguments[1:], **options)

    def _reduced(self, name: str, axis: Any = None, *others: Any, **options: Any) -> Any:
        """Of all its elements, or of the rows that a mask with one axis has chosen."""
        by_rows = type(axis) is int and axis == 0 and self.whole.ndim - self.trailing == 1
        if others or not (axis is None or by_rows) or options.keys() - {"dtype", "ddof"}:
            self.forced()
        if name in ("max", "min"):
            chosen = self.mask if by_rows else primitives.broadcast(self.mask, self.whole.dims)
            primitives.check(~chosen.any(), ValueError, f"{name} of a zero-size array")
            options["initial"] = identity(f"{name}imum", self.whole.dtype)
        return getattr(np, name)(self.whole, axis, where=self.mask, **options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature is not None:
            self.forced()
        return call_ufunc(ufunc, method, inputs, options)

    def astype(self, dtype: Any) -> Selection:
        return Selection(self.whole.astype(dtype), self.mask, self.trailing)

    def admits(self, value: Any) -> bool:
        """Whether `value` is a number, or a selection of the same elements."""
        if isinstance(value, Selection):
            same = are_equal(current(), value.mask.node, self.mask.node)
            return same and value.trailing == self.trailing
        return is_number(value)

    def spread(self, value: Any) -> Any:
        """What stands for `value` beside `whole`."""
        if isinstance(value, Selection):
            if not self.admits(value):
                value.forced()
            return value.whole
        shape = primitives.type_of(value).shape
        if any(extent != 1 for extent in shape[: max(len(shape) - self.trailing, 0)]):
            raise TraceError(
                "the number of elements that a mask selects depends on the data, so only a scalar "
                "can go with them; write np.where(mask, values, x) with values of x's shape"
            )
        return value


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
        whole, mask = self.selection.whole, self.selection.mask
        rank = mask.ndim - self.selection.trailing
        with recording(whole.cell.trace):
            gathered = whole[np.nonzero(mask.forced())[:rank]]
            self.selection = None
            super().__init__(gathered.node, gathered.cell.order)
        return getattr(self, name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.get("out", ())
        operands = [undeferred(each) for each in (*inputs, *out)]
        plain = method == "__call__" and ufunc.signature is None and options.keys() <= {"out"}
        if plain and self.selection is not None and all(map(self.selection.admits, operands)):
            trace, split = self.selection.whole.cell.trace, len(inputs)
            checks = dict(trace.checks)
            try:
                result = on_selections(ufunc, operands[:split], operands[split:] or None)
                return out[0] if out else Deferred(result)
            except Error:  # an element that is not selected may be to blame
                trace.checks = checks
        return call_ufunc(ufunc, method, inputs, options)


def undeferred(value: Any) -> Any:
    """The selection of a `Deferred` that has not been gathered. Anything else is left as it is."""
    return value.selection if type(value) is Deferred and value.selection is not None else value


def select(source: Tracer, mask: Tracer, axis: int) -> Selection:
    """`source[:, ..., mask]`, with the mask at `axis`."""
    covered = source.dims[axis : axis + mask.ndim]
    if not all(primitives.sizes().unify(a, b) for a, b in zip(covered, mask.dims)):
        given, wanted = map(primitives.sizes().concrete, (mask.dims, covered))
        raise IndexingError(f"a boolean index of shape {given} does not match axes of {wanted}")
    trailing = source.ndim - axis - mask.ndim
    aligned = primitives.reshape(mask.copy(), (*[1] * axis, *mask.dims, *[1] * trailing))
    return Selection(source.copy("K"), aligned, trailing)


def store(target: Tracer, selection: Selection, value: Any) -> None:
    new = primitives.cast(selection.spread(value), target.dtype, "assignment")
    primitives.assign(target, primitives.elementwise("where", selection.mask, new, target))


def on_selections(
    function: Callable[..., Any], operands: Sequence[Any], out: Sequence[Any] | None
) -> Selection:
    first = next(operand for operand in operands if isinstance(operand, Selection))
    trace = current()
    earlier = set(trace.checks)
    whole = function(*map(first.spread, operands))
    # A run-time check would look at the elements that are not selected, too.
    if not isinstance(whole, Tracer) or trace.checks.keys() - earlier:
        first.forced()
    if out is None:
        result = Selection(whole, first.mask, first.trailing)
        result.place = first.place
        return result
    (target,) = out
    if not isinstance(target, Selection):
        first.forced()
    primitives.deliver(whole, first.spread(target))
    return target
