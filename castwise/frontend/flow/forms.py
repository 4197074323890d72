"""The form of a value that is one of two: after a branch, or at the start of a loop's step.

A form has a leaf for each value that the op must give. `parts` takes a Python value apart into
what each leaf is for it, and `built` puts one together from what the op gives.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from castwise.dialects import array
from castwise.errors import TraceError
from castwise.frontend.flow.loose import is_python
from castwise.frontend.flow.variables import GARBAGE, Lost, Unsure
from castwise.frontend.numpy.labelled.labels import Labels
from castwise.frontend.numpy.labelled.tracer import labelled, plain
from castwise.frontend.python import classes, containers
from castwise.frontend.python.equality import same_value
from castwise.frontend.state.choices import Choice, is_label
from castwise.frontend.state.records import MISSING
from castwise.frontend.state.runs import stored_in
from castwise.frontend.tracing import context, indices, numbers, operands, precision, primitives
from castwise.frontend.tracing.aliasing import Affine
from castwise.frontend.tracing.cells import IDENTITY, Cell
from castwise.frontend.tracing.layouts import Order
from castwise.frontend.tracing.node import Node, Precision
from castwise.frontend.tracing.numbers import Bounds, DeviceNumber
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.extents import Shape
from castwise.ir.types import Tensor


class Mismatch(TraceError):
    """No one form holds both values."""


def _zeros(tensor: Tensor) -> Node:
    return context.current().add(array.ConstantOp, (), tensor, value=array.literal(0, tensor.dtype))


@dataclass(frozen=True)
class Number:
    """A Python number."""

    kind: type
    bounds: Bounds | None = None

    @property
    def tensor(self) -> Tensor:
        return Tensor(np.dtype(np.int64 if self.kind is int else self.kind))

    @property
    def precision(self) -> Precision:
        return precision.of_data(self.tensor.dtype)

    def node(self, part: Any, shape: Shape) -> Node:
        if part is GARBAGE:
            node = _zeros(self.tensor)
        else:
            given = part.node if isinstance(part, Tracer) else indices.strong_node(part)
            node = operands.convert(given, self.tensor.dtype)
        self.mark(node)
        return node

    def mark(self, node: Node) -> None:
        if node.op is not None or node.fields:
            numbers.carry_wide(context.current(), [node])

    def value(self, node: Node) -> Any:
        return DeviceNumber.of_node(node, self.kind, self.bounds)


@dataclass(frozen=True)
class Array:
    """An array, or a NumPy scalar. A value that is narrowed with a loss goes as its twin."""

    dtype: dtypes.DType
    shape: Shape
    found: Precision
    scalar: bool = False
    order: Order = ()
    writable: bool = True

    @property
    def _is_wide(self) -> bool:
        return precision.loses_digits(self.found, self.dtype)

    @property
    def tensor(self) -> Tensor:
        return Tensor(precision.widened(self.dtype) if self._is_wide else self.dtype, self.shape)

    @property
    def precision(self) -> Precision:
        return precision.of_data(self.tensor.dtype) if self._is_wide else self.found

    def node(self, part: Any, shape: Shape) -> Node:
        """`shape` is the form's own, at the step in question."""
        trace = context.current()
        if part is GARBAGE:
            node = _zeros(self.tensor._replace(shape=shape))
            node.is_twin |= self._is_wide
            return node
        node = part if type(part) is Node else operands.node_of(part)
        node = operands.implied(node, self.dtype)
        if self._is_wide:
            node = trace.graph.in_double(node, self.tensor.dtype, node.place)
        return reshaped(node, shape)

    def mark(self, node: Node) -> None:
        node.is_twin |= self._is_wide

    def content(self, node: Node) -> Node:
        graph = context.current().graph
        self.mark(node)
        return graph.narrowed(node, self.dtype, self.found) if self._is_wide else node

    def value(self, node: Node) -> Tracer:
        tracer = Tracer(self.content(node), self.order)
        tracer.scalar, tracer.writable, tracer.cell.is_whole = self.scalar, self.writable, False
        return tracer


def reshaped(node: Node, shape: Shape) -> Node:
    """`node`, with another spelling of its extents."""
    trace = context.current()
    if trace.dims(node) == (shape := trace.symbols.resolve_all(shape)):
        return node
    if not all(map(are_equal, trace.dims(node), shape)):
        raise Mismatch("an array changes its shape")
    return Affine(extents.axis_symbols(len(shape)), shape).read(trace, node)


def are_equal(left: extents.Index, right: extents.Index) -> bool:
    symbols = context.current().symbols
    if symbols.moves(left - right):
        return symbols.proves(left, "==", right)
    return symbols.unify(left, right)


@dataclass(frozen=True)
class Identity:
    """Which memory an array is. It is computed only if a write makes that matter."""

    tensor = IDENTITY
    precision = precision.of_data(IDENTITY.dtype)

    def node(self, part: Any, shape: Shape) -> Node:
        return part.identity() if type(part) is Cell else _zeros(IDENTITY)

    def mark(self, node: Node) -> None:
        pass

    def value(self, node: Node) -> Node:
        return node


Leaf: TypeAlias = Number | Array | Identity


@dataclass(frozen=True)
class Whole:
    """An array that is no view."""

    array: Array


@dataclass(frozen=True)
class Ragged:
    """An array in the corner of `padded`, with a length from data along each of `axes`."""

    padded: Array
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Loose:
    """A NumPy scalar, or else a Python number. Which one is computed only if it matters."""

    array: Array


@dataclass(frozen=True, eq=False)
class Same:
    """Both are this, or else nothing reads the one that is not."""

    value: Any

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and are_same(self.value, other.value)

    def __hash__(self) -> int:
        return 0


@dataclass(frozen=True)
class Maybe:
    """A variable that may be unbound."""

    is_set: Form
    value: Form


@dataclass(frozen=True)
class Labelled:
    """An object of pandas or xarray."""

    labels: Labels
    values: Form


@dataclass(frozen=True)
class OneOf:
    """A `Choice`."""

    labels: Mapping[Any, int]
    tag: Form
    value: Form


@dataclass(frozen=True)
class Listed:
    """A list whose items are stored in arrays."""

    item: Leaf
    arrays: Form
    make: Callable[[Any], Any] = field(compare=False)


@dataclass(frozen=True)
class Nest:
    """A tuple, a list, a dict, or an instance of the user's class."""

    kind: type
    keys: tuple[Any, ...]
    items: tuple[Form, ...]
    freeze: Callable[[Any], None] | None = field(default=None, compare=False)
    """It takes each that is built, if that is a copy of one that the code can still reach."""


Form: TypeAlias = Leaf | Whole | Ragged | Loose | Same | Maybe | Labelled | OneOf | Listed | Nest


def are_same(left: Any, right: Any) -> bool:
    if left is right or type(left) is type(right) is Lost:
        return left is right or GARBAGE not in (left, right)
    return classes.is_plain(left) and classes.is_plain(right) and same_value(left, right)


def opened(value: Any) -> tuple[tuple[Any, ...], Sequence[Any]] | None:
    """The keys and the items of what can be a `Nest`."""
    kind = type(value)
    if kind is list or classes.is_tuple(kind):
        return (), value
    if classes.is_transparent(kind) and kind.__dictoffset__ and not classes.slots_of(kind):
        value = object.__getattribute__(value, "__dict__")
    return (tuple(value), list(value.values())) if type(value) is dict else None


def split_unsure(value: Any) -> tuple[Any, Any]:
    """Whether it is set, and what it is if so."""
    if type(value) is Unsure:
        return value.is_set, value.value
    return (False, GARBAGE) if value is MISSING else (value if value is GARBAGE else True, value)


def split_choice(value: Any, labels: Mapping[Any, int]) -> tuple[Any, Any]:
    """Its tag, and what it is if it is no label."""
    if type(value) is Choice:
        return value.tag, GARBAGE if value.value is MISSING else value.value
    if is_label(value):
        return labels[value], GARBAGE
    return GARBAGE if value is GARBAGE else 0, value


def arrays_of(items: Any) -> Any:
    """Of a `Listed`."""
    return GARBAGE if (stored := stored_in(items)) is None else (stored.rows, stored.flags)


def leaves(form: Form) -> Iterator[Leaf]:
    return (leaf for leaf, _ in parts(form, GARBAGE))


def parts(form: Form, value: Any) -> Iterator[tuple[Leaf, Any]]:
    if isinstance(form, Maybe):
        for pair in zip((form.is_set, form.value), split_unsure(value)):
            yield from parts(*pair)
    elif isinstance(form, Labelled):
        yield from parts(form.values, plain(value))
    elif isinstance(form, Listed):
        yield from parts(form.arrays, arrays_of(value))
    elif isinstance(form, OneOf):
        for pair in zip((form.tag, form.value), split_choice(value, form.labels)):
            yield from parts(*pair)
    elif isinstance(form, Nest):
        found = opened(value)
        for pair in zip(form.items, found[1] if found else [GARBAGE] * len(form.items)):
            yield from parts(*pair)
    elif isinstance(form, Whole):
        yield from ((form.array, value), (Identity(), getattr(value, "cell", None)))
    elif isinstance(form, Ragged):
        yield form.padded, value
        for axis in form.axes:
            yield (
                Number(int),
                value if value is GARBAGE else DeviceNumber.of_index(value.dims[axis]),
            )
    elif isinstance(form, Loose):
        yield from ((form.array, value), (Number(bool), is_python(value)))
    elif not isinstance(form, Same):
        yield form, value


def built(form: Form, take: Callable[[], Any]) -> Any:
    """`take` gives the value of each leaf in turn."""
    if isinstance(form, Maybe):
        is_set, value = built(form.is_set, take), built(form.value, take)
        return unsure(is_set, value)
    if isinstance(form, Labelled):
        return labelled(built(form.values, take), form.labels)
    if isinstance(form, Listed):
        return form.make(built(form.arrays, take))
    if isinstance(form, OneOf):
        tag, value = built(form.tag, take), built(form.value, take)
        return Choice(tag, form.labels, MISSING if value is GARBAGE else value)
    if isinstance(form, Ragged):
        padded = take()
        lengths = {k: indices.counted(Tracer(take().node), padded.dims[k]) for k in form.axes}
        shape = [lengths.get(axis, extent) for axis, extent in enumerate(padded.dims)]
        return primitives.view(padded, extents.axis_symbols(len(shape)), shape)
    if isinstance(form, Loose):
        scalar = take()
        scalar.cell.is_python = take()
        return scalar
    if isinstance(form, Whole):
        tracer, identity = take(), take()
        if not tracer.cell.is_whole:
            tracer.cell.origin, tracer.cell.is_whole = identity, True
        return tracer
    if not isinstance(form, Nest):
        return form.value if isinstance(form, Same) else take()
    made = _holding(form, [built(each, take) for each in form.items])
    if form.freeze is not None:
        form.freeze(made)
    return made


def _holding(form: Nest, items: list[Any]) -> Any:
    if form.kind is list or classes.is_tuple(form.kind):
        return items if form.kind is list else containers.make_tuple(form.kind, *items)
    if form.kind is dict:
        return dict(zip(form.keys, items))
    instance = classes.blank(form.kind)
    object.__getattribute__(instance, "__dict__").update(zip(form.keys, items))
    return instance


def unsure(is_set: Any, value: Any) -> Any:
    if type(is_set) is bool:
        return value if is_set else MISSING
    return Unsure(is_set, value)
