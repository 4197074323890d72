"""The neighbours that a filter sees: an array goes on beyond its ends as the mode says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from castwise.errors import ArgumentError
from castwise.frontend.numpy import padding, views
from castwise.frontend.numpy.parameters import axes_of, converted
from castwise.frontend.scipy.ndimage.parameters import for_each, invalid, pinned_shape
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.primitives import integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.extents import Index, Shape, axis_symbols

_PAD_MODES = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "grid-wrap": "wrap",
    "constant": "constant",
    "grid-constant": "constant",
}


def pad_mode(mode: Any) -> str:
    """`np.pad`'s name for it."""
    if not isinstance(mode, str) or mode not in _PAD_MODES:
        raise invalid(f"mode must be one of {', '.join(map(repr, _PAD_MODES))}, not {mode!r}")
    return _PAD_MODES[mode]


class Window(NamedTuple):
    lengths: tuple[int, ...]
    """Along each axis of the input."""
    origins: tuple[int, ...]
    mode: str
    cval: Any

    @staticmethod
    def along(x: Tracer, axis: int, length: Any, origin: Any, mode: Any, cval: Any) -> Window:
        if (length := integer(length, "a filter's size")) < 1:
            raise invalid("a filter's size must be at least 1")
        return Window.over(x, [axis], [length], [origin], mode, cval)

    @staticmethod
    def over(
        x: Tracer, axes: Sequence[int], lengths: Sequence[int], origins: Any, mode: Any, cval: Any
    ) -> Window:
        shifts = [integer(each, "origin") for each in for_each(origins, len(axes), "origin")]
        spans, moves = dict(zip(axes, lengths)), dict(zip(axes, shifts))
        if not all(0 <= spans[axis] // 2 + moves[axis] < spans[axis] for axis in axes):
            raise ArgumentError(f"the origin {tuple(shifts)} lies outside the filter")
        every = range(x.ndim)
        return Window(
            tuple(spans.get(axis, 1) for axis in every),
            tuple(moves.get(axis, 0) for axis in every),
            pad_mode(mode),
            cval,
        )

    @staticmethod
    def of_kernel(x: Tracer, kernel: Any, axes: Any, origin: Any, mode: Any, cval: Any) -> Window:
        """The kernel's axes take the chosen ones in rising order, whatever order they have."""
        chosen, shape = axes_of(axes, x.ndim), pinned_shape(kernel)
        if len(shape) != len(chosen) or 0 in shape:
            raise invalid(f"the filter needs {len(chosen)} axes, none empty, not the shape {shape}")
        spans = dict(zip(sorted(chosen), shape))
        chosen = chosen if len(chosen) < x.ndim else tuple(range(x.ndim))
        return Window.over(x, chosen, [spans[axis] for axis in chosen], origin, mode, cval)

    @property
    def axes(self) -> list[int]:
        """Those along which it has several elements."""
        return [axis for axis, length in enumerate(self.lengths) if length > 1]

    @property
    def uses_cval(self) -> bool:
        return self.mode == "constant"

    def flipped(self) -> Window:
        """For a convolution."""
        origins = (length % 2 - 1 - origin for length, origin in zip(self.lengths, self.origins))
        return self._replace(origins=tuple(origins))

    def around(self, x: Tracer) -> Neighbours:
        before = [length // 2 + origin for length, origin in zip(self.lengths, self.origins)]
        margins = [(width, length - 1 - width) for width, length in zip(before, self.lengths)]
        if not self.axes:
            return Neighbours(x, x.dims, self)
        if self.uses_cval or 0 in x.dims:
            padded = padding.pad(x, margins, constant_values=converted(self.cval, x.dtype))
        else:
            padded = padding.pad(_not_empty(x), margins, self.mode)
        return Neighbours(padded, x.dims, self)


def _not_empty(x: Tracer) -> Tracer:
    """A length from data may be 0, and `np.pad` extends no such axis. It then gets one zero."""
    dims = tuple(sizes().larger(n, 1) if sizes().moves(n) else n for n in x.dims)
    if dims == x.dims:
        return x
    return primitives.update(primitives.full(dims, 0, x.dtype), x, axis_symbols(x.ndim))


class Neighbours(NamedTuple):
    padded: Tracer
    shape: Shape
    window: Window

    def at(self, offsets: Sequence[Index]) -> Tracer:
        """For each element, the neighbour at this place in its window."""
        at = [index + offset for index, offset in zip(axis_symbols(len(offsets)), offsets)]
        return primitives.view(self.padded, at, self.shape)

    def along(self, axis: int, offset: Index) -> Tracer:
        return views.sliced(self.padded, axis, offset, self.shape[axis])

    def all(self) -> Tracer:
        """With one more axis for each of the window's `axes`."""
        rank, axes = len(self.shape), self.window.axes
        position = axis_symbols(rank + len(axes))
        steps = dict(zip(axes, position[rank:]))
        at = [position[axis] + steps.get(axis, 0) for axis in range(rank)]
        lengths = [self.window.lengths[axis] for axis in axes]
        return primitives.view(self.padded, at, (*self.shape, *lengths))

    def matching(self, kernel: Any) -> Tracer:
        """A kernel of the window's shape, with the axes that it has at the end of `all`."""
        lengths = [self.window.lengths[axis] for axis in self.window.axes]
        return primitives.reshape(kernel, lengths)

    @property
    def inner_axes(self) -> tuple[int, ...]:
        """Those that `all` adds."""
        return tuple(range(len(self.shape), len(self.shape) + len(self.window.axes)))
