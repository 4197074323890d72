"""`x[mask]`. Its shape depends on the data, so it must end in a reduction or in `y[mask]`."""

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
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import is_number
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL, DType

_REDUCTIONS = ("sum", "prod", "mean", "var", "std", "max", "min", "any", "all")
_SKIPPING_NAN = ("nansum", "nanprod", "nanmean", "nanvar", "nanstd")
_ELEMENTWISE = (np.where, np.clip, np.round, np.real, np.imag, np.copy)


class Selection(NDArrayOperatorsMixin, StandIn):
    """Work is done on all of `whole`, and `chosen` is applied when it is stored or reduced."""

    def __init__(self, whole: Tracer, chosen: Tracer, trailing: int) -> None:
        self.whole, self.chosen = whole, chosen
        self.trailing = trailing
        """How many axes follow those that the mask selects along."""
        self.place = current().here()

    @property
    def mask(self) -> Tracer:
        """`chosen`, with the rank of `whole`."""
        dims = (*self.chosen.dims, *[1] * self.trailing)
        return primitives.reshape(self.chosen, (*[1] * (self.whole.ndim - len(dims)), *dims))

    @property
    def _is_rows(self) -> bool:
        """Whether it is some rows of `whole`, with no labels that would change their meaning."""
        one_axis = self.chosen.ndim == self.whole.ndim - self.trailing == 1
        return one_axis and "labels" not in vars(self)

    def _of(self, whole: Tracer) -> Selection:
        """The same rows of another array."""
        result = Selection(whole, self.chosen, whole.ndim - 1)
        result.place = self.place
        return result

    def _cleared(self) -> Tracer:
        """What is left out is 0, so that no NaN passes between it and a result or a gradient."""
        zero = False if self.whole.dtype == BOOL else 0
        return primitives.elementwise("where", self.mask, self.whole, zero)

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
    __setitem__ = __float__ = __int__ = forced

    def __getitem__(self, key: Any) -> Selection:
        """A key that keeps every row, as in `points[:, 0]` and `radii[:, None]`."""
        first, *rest = key if type(key) is tuple and key else [key]
        keeps = type(first) is slice and first.start is first.stop is first.step is None
        basic = all(each is None or type(each) in (int, slice, DeviceNumber) for each in rest)
        return self._of(self.whole[key]) if self._is_rows and keeps and basic else self.forced()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _REDUCTIONS:
            return functools.partial(self._reduced, name)
        if name == "size":
            return python_int(np.count_nonzero(primitives.broadcast(self.mask, self.whole.dims)))
        if name == "shape" and self.whole.ndim == self.chosen.ndim + self.trailing:
            return python_int(np.count_nonzero(self.chosen)), *self.whole.shape[self.chosen.ndim :]
        if name in ("dot", "clip", "round", "copy"):
            return functools.partial(getattr(np, name), self)
        if name in ("real", "imag"):
            return getattr(np, name)(self)
        return self.whole.dtype if name == "dtype" else self.forced()

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if function in _ELEMENTWISE and not options and (name != "where" or len(arguments) == 3):
            return on_selections(function, arguments, None)
        if function in (np.dot, np.outer) and len(arguments) == 2 and not options:
            return self._product(function, *arguments)
        if not arguments or arguments[0] is not self:
            self.forced()
        if function is np.linalg.norm and len(arguments) == 1 and options.keys() == {"axis"}:
            return self._within_rows(function, **options)
        if function is np.count_nonzero and len(arguments) == 1 and not options:
            return np.count_nonzero(self._cleared())
        if function is np.ptp:
            return np.max(*arguments, **options) - np.min(*arguments, **options)
        if name not in _REDUCTIONS + _SKIPPING_NAN:
            self.forced()
        return self._reduced(name, *arguments[1:], **options)

    def _reduced(self, name: str, axis: Any = None, *others: Any, **options: Any) -> Any:
        """Of all its elements, or along one axis of the rows that a mask has chosen."""
        by_rows = type(axis) is int and self.whole.ndim - self.trailing == 1
        if others or options.keys() - {"dtype", "ddof", "keepdims"}:
            self.forced()
        if by_rows and axis not in (0, -self.whole.ndim):
            return self._within_rows(getattr(np, name), axis, **options)
        if not (axis is None or by_rows) or ("keepdims" in options and not self._is_rows):
            self.forced()
        if name in ("max", "min"):
            chosen = self.mask if by_rows else primitives.broadcast(self.mask, self.whole.dims)
            primitives.check(~chosen.any(), ValueError, f"{name} of a zero-size array")
            options["initial"] = identity(f"{name}imum", self.whole.dtype)
        return getattr(np, name)(self.whole, axis, where=self.mask, **options)

    def _within_rows(self, function: Any, axis: Any, **options: Any) -> Selection:
        if not self._is_rows or type(axis) is not int or axis in (0, -self.whole.ndim):
            self.forced()
        return self._of(function(self._cleared(), axis=axis, **options))

    def _product(self, function: Any, left: Any, right: Any) -> Any:
        """Chosen rows times an array, or a chosen vector times the same rows of another."""
        if left is not self or not self._is_rows:
            self.forced()
        if isinstance(right, Selection):
            same = right._is_rows and are_equal(current(), right.chosen.node, self.chosen.node)
            if function is np.outer or self.trailing or right.trailing > 1 or not same:
                self.forced()
            return function(self._cleared(), right._cleared())
        ranks = self.whole.ndim, len(primitives.type_of(right).shape)
        if ranks not in ([(1, 1)] if function is np.outer else [(2, 1), (2, 2)]):
            self.forced()
        return self._of(function(self._cleared(), right))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and not options:
            return self._product(ufunc, *inputs)
        if method != "__call__" or ufunc.signature is not None:
            self.forced()
        return call_ufunc(ufunc, method, inputs, options)

    def astype(self, dtype: Any) -> Selection:
        return Selection(self.whole.astype(dtype), self.chosen, self.trailing)

    def admits(self, value: Any) -> bool:
        """Whether `value` is a number, or a selection of the same elements."""
        if isinstance(value, Selection):
            same = are_equal(current(), value.chosen.node, self.chosen.node)
            return same and (value.trailing, value.whole.ndim) == (self.trailing, self.whole.ndim)
        return is_number(value)

    def spread(self, value: Any) -> Any:
        """What stands for `value` beside `whole`."""
        if isinstance(value, Selection):
            if not self.admits(value):
                value.forced()
            return value.whole
        shape = () if value is None else primitives.type_of(value).shape
        leading = shape[: max(len(shape) - self.trailing, 0)]
        if any(extent != 1 for extent in leading):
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
        whole, chosen = self.selection.whole, self.selection.chosen
        with recording(whole.cell.trace):
            gathered = whole[np.nonzero(chosen.forced())]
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
    return Selection(source.copy("K"), mask.copy(), trailing)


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
        result = Selection(whole, first.chosen, first.trailing)
        result.place = first.place
        return result
    (target,) = out
    if not isinstance(target, Selection):
        first.forced()
    primitives.deliver(whole, first.spread(target))
    return target
