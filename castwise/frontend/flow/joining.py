"""Finds the form that holds either of two values, without changing what either means."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.errors import Place
from castwise.frontend.flow import forms
from castwise.frontend.flow.forms import Array, Form, Maybe, Mismatch, Nest, Number, Same
from castwise.frontend.flow.heap import Heap
from castwise.frontend.flow.loose import is_loose
from castwise.frontend.flow.ragged import ragged
from castwise.frontend.flow.variables import GARBAGE, Lost, Unsure
from castwise.frontend.numpy.labelled.labels import Axis, Labels
from castwise.frontend.numpy.labelled.tracer import LabelledTracer, plain
from castwise.frontend.python import classes
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.state.choices import Choice, is_label
from castwise.frontend.state.frozen import Snapshot
from castwise.frontend.state.records import MISSING
from castwise.frontend.state.runs import is_stored
from castwise.frontend.tracing import context, layouts, numbers, precision
from castwise.frontend.tracing.node import Grade, Node, Precision
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import HostScalar, is_number, sample_of
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.extents import Expr, Index

_PYTHON = (bool, int, float, complex)
_KINDS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}


def described(value: Any) -> str:
    if type(value) is Choice:
        return described(next(iter(value.labels)) if value.value is MISSING else value.value)
    if isinstance(value, Tracer) and not value.scalar:
        shape = context.current().symbols.shown(value.dims)
        return f"a {value.dtype.name} array of shape {shape}"
    if value is None or value is MISSING or type(value) is Unsure:
        return "None" if value is None else "unset"
    return f"of type {(value.imitated if is_stand_in(value) else type(value)).__name__}"


def _kind(scalar: Any) -> Any:
    """One of `_PYTHON`, a double that acts as one of them, or a dtype."""
    if isinstance(scalar, Tracer):
        return scalar.dtype
    kind = scalar.kind if type(scalar) is DeviceNumber else type(sample_of(scalar))
    if not issubclass(kind, np.generic):
        return next(each for each in _PYTHON if issubclass(kind, each))
    weak = dtypes.is_double(np.dtype(kind)) and context.current().mode.name != "numpy"
    return kind if weak else np.dtype(kind)


def _rank(kind: Any) -> int:
    return _PYTHON.index(_KINDS[dtypes.kind(np.dtype(kind))])


def _is_long_int(number: Any) -> bool:
    """Whether a float might round it."""
    return _kind(number) is int and not numbers.within(numbers.bounds_of(number), (-(2**53), 2**53))


def wraps_soon(dtype: DType) -> bool:
    """Whether `0 - 1` or `100 + 200` would tell such an integer from Python's."""
    return dtype.kind == "u" or (dtype.kind == "i" and dtype.itemsize < 4)


def _fits(number: Any, dtype: DType, *, exactly: bool) -> bool:
    """Whether NumPy would take this Python number as a `dtype`, and keep its value."""
    if _rank(_kind(number)) > _rank(dtype):
        return False
    if _rank(_kind(number)) == 0 or dtypes.is_double(dtype):
        return not (exactly and _is_long_int(number))
    if dtypes.is_integer(dtype):
        return numbers.fits(number, dtype)
    if type(number) is DeviceNumber:
        return False
    if type(number) is HostScalar:
        return not exactly
    with np.errstate(all="ignore"):
        return not exactly or number != number or dtypes.as_number(number, dtype) == number


def _precision(nodes: list[Node], dtype: DType) -> Precision:
    if dtype not in precision.NARROWED or not nodes or not all(map(precision.is_narrowed, nodes)):
        return precision.of_data(dtype)
    grade = max(precision.common_grade(nodes), Grade.NUMBERS)
    return Precision(grade, all(node.precision.exact for node in nodes))


def _scalar(given: Sequence[Any], *, carried: bool) -> tuple[Number | Array, bool]:
    """And whether code might tell one of `given` from the same value in that form."""
    kinds = list(map(_kind, given))
    strong = [kind for kind in kinds if isinstance(kind, np.dtype)]
    weak = [each for each, kind in zip(given, kinds) if not isinstance(kind, np.dtype)]
    arrays = [each for each in given if isinstance(each, Tracer)]
    if strong and all(_fits(each, strong[0], exactly=False) for each in weak):
        dtype = dtypes.supported(np.result_type(*strong))
        exact = all(_fits(each, dtype, exactly=True) for each in weak)
        strict = len(set(strong)) > 1 or not exact or DeviceNumber in map(type, weak)
        strict |= bool(weak) and wraps_soon(dtype)
        found = _precision([each.cell.node for each in arrays], dtype)
        found = found._replace(exact=found.exact and exact) if found.grade < Grade.OWN else found
        scalar = bool(weak) or len(arrays) < len(given) or any(a.scalar for a in arrays)
        return Array(dtype, (), found, scalar), strict
    if dtypes.U64 in strong and max(map(_rank, kinds)) == 1:
        raise Mismatch("a uint64 and a Python int have no common type")
    kind = _PYTHON[max(map(_rank, kinds))]
    strict = bool(strong)
    if kind is not int:
        strict |= any(map(_is_long_int, weak))
        double = {float: np.float64, complex: np.complex128}.get(kind)
        return Number(double if double and not strong and double in kinds else kind), strict
    return Number(int, None if strong else numbers.joined_bounds(given, carried=carried)), strict


def item_form(given: Sequence[Any]) -> Number | Array:
    """For these scalars, as the items of one list."""
    leaf = _scalar(given, carried=True)[0]
    return (
        leaf
        if isinstance(leaf, Number)
        else Array(leaf.dtype, (), precision.of_data(leaf.dtype), True)
    )


class Joiner:
    """For one loop or branch. With a `counter`, the values are those before and after a step."""

    def __init__(
        self,
        heap: Heap,
        is_shared: Callable[[Any], bool],
        tags: dict[Any, int],
        counter: Expr | None,
        join_lists: Callable[[Any, Any, Callable[[Any, Any], Form]], Form],
        place: Place,
    ) -> None:
        self._tags, self._join_lists = tags, join_lists
        self.makes_choices = False
        """Only the data can tell the two values apart, so None beside a number is no mismatch."""
        self.follows_data = False
        """The data picks the side or ends the loop, so lengths that differ come from data."""
        self._trace, self._heap, self._is_shared = context.current(), heap, is_shared
        self._outer = set(self._trace.symbols.moving) - extents.names(counter or 0)
        self._counter, self._place = counter, place
        self._rebuilt: set[int] = set()
        self._old: Any = None
        self.strict = False
        """A first step would differ if its values had the types of the later ones."""

    def start(self) -> None:
        self._rebuilt, self.strict = set(), False

    def variable(self, label: str, left: Any, right: Any, old: Any, *, lenient: bool) -> Form:
        """For a local variable, which may be unbound. With `lenient`, it is probably never read."""
        try:
            if not any(each is MISSING or type(each) is Unsure for each in (left, right)):
                return self.named(label, left, right, old)
            if left is right:
                return Same(left)
            flags, values = zip(*map(forms.split_unsure, (left, right)))
            return Maybe(self.join(*flags), self.named(label, values[0], values[1], old))
        except Mismatch as error:
            if not lenient:
                raise
            return Same(Lost(error.message))

    def named(self, label: str, left: Any, right: Any, old: Any) -> Form:
        """`old` is what that place held before the loop or the branch."""
        self._old = old
        try:
            return self.join(left, right)
        except Mismatch as error:
            where = "before a step" if self._counter else "on one side of this branch"
            other = "after it" if self._counter else "on the other"
            first, second = described(left), described(right)
            detail = f"{label} is {first} {where}, and {second} {other}"
            raise Mismatch(f"{label}: {error.message}" if first == second else detail) from None

    def join(self, left: Any, right: Any) -> Form:
        if forms.are_same(left, right):
            return Same(left)
        given = [each for each in (left, right) if each is not GARBAGE]
        if lost := [each for each in given if type(each) is Lost]:
            return Same(lost[0])
        if len(given) == 1 and not is_stored(given[0]) and self._outlives(given[0]):
            return Same(given[0])
        if Choice in map(type, given) or (self.makes_choices and any(map(is_label, given))):
            return self._one_of(left, right)
        if any(map(is_stored, given)):
            return self._join_lists(left, right, self.join)
        if all(map(_is_scalar, given)):
            leaf, strict = _scalar(given, carried=self._counter is not None)
            self.strict |= strict
            return (
                forms.Loose(leaf) if type(leaf) is Array and is_loose(leaf.dtype, given) else leaf
            )
        if all(type(each) is Tracer for each in given):
            whole = all(each.cell.is_whole and not each.path for each in given)
            form = self._array(given)
            return forms.Whole(form) if whole and type(form) is Array else form
        if all(type(each) is LabelledTracer for each in given):
            if not _same_labels(given[0].labels, given[-1].labels):
                raise Mismatch("its labels change")
            return forms.Labelled(given[0].labels, self.join(plain(left), plain(right)))
        return self._nest(left, right, given)

    def _one_of(self, left: Any, right: Any) -> Form:
        labels: dict[Any, int] = {}
        for each in (left, right):
            for label in each.labels if type(each) is Choice else [each] * is_label(each):
                labels[label] = self._tags.setdefault(label, len(self._tags) + 1)
        tags, values = zip(forms.split_choice(left, labels), forms.split_choice(right, labels))
        return forms.OneOf(labels, self.join(*tags), self.join(*values))

    def _outlives(self, value: Any) -> bool:
        """Whether it means the same outside the region."""
        if isinstance(value, Tracer):
            return value.cell.region.open and value.cell.is_whole and not value.path
        if is_stand_in(value):
            return type(value) is HostScalar
        return classes.is_plain(value) or self._heap.has(value) or forms.opened(value) is None

    def _array(self, given: list[Tracer]) -> Array | forms.Ragged:
        first, last = given[0], given[-1]
        if first.dtype != last.dtype or first.scalar or last.scalar:
            raise Mismatch("an array changes its dtype")
        orders = [() if a.is_plain else layouts.of_copy(a.layout) for a in given]
        self.strict |= orders[0] != orders[-1] and {*orders} != {(), (*range(first.ndim),)}
        found = _precision([each.cell.node for each in given], first.dtype)
        order = () if orders[-1] == (*range(first.ndim),) else orders[-1]
        writable = first.writable and last.writable
        if first.ndim != last.ndim:
            raise Mismatch("an array changes its number of axes")
        inner, carried = self._trace.symbols.moving.keys() - self._outer, self._counter is not None
        from_data = inner - extents.names(self._counter or 0)
        axes = tuple(
            k
            for k, pair in enumerate(zip(first.dims, last.dims))
            if not (inner.isdisjoint(extents.names(*pair)) and forms.are_equal(*pair))
        )
        is_counted = not from_data.isdisjoint(extents.names(*first.dims, *last.dims))
        if not (axes and (is_counted or self.follows_data)):
            shape = tuple(map(self._extent, first.dims, last.dims))
            return Array(first.dtype, shape, found, False, order, writable)
        like = Array(first.dtype, (), found, False, order, writable)
        return ragged(like, first.dims, last.dims, axes, inner, self._place, carried=carried)

    def item(self, given: Sequence[Any]) -> Number | Array:
        """For these values, of which a list gets one after another."""
        leaf = None
        if all(map(_is_scalar, given)):
            leaf = item_form(given)
        elif all(type(each) is Tracer for each in given):
            same = all((each.dtype, each.dims) == (given[0].dtype, given[0].dims) for each in given)
            if same and not self._trace.symbols.moves(*given[0].dims):
                leaf = Array(given[0].dtype, given[0].dims, precision.of_data(given[0].dtype))
        if leaf is None:
            raise Mismatch(
                "what it appends to a list is not numbers, or arrays of one shape; "
                "for arrays of several lengths, write found = np.concatenate([found, part])"
            )
        if isinstance(leaf, Number):
            return Number(leaf.kind)
        return Array(leaf.dtype, leaf.shape, precision.of_data(leaf.dtype))

    def holds(self, leaf: Number | Array, value: Any) -> bool:
        """Whether the rows of a list whose items are of this form can take `value` too."""
        dtype = leaf.tensor.dtype
        if leaf.tensor.shape or not _is_scalar(value):
            fixed = type(value) is Tracer and not self._trace.symbols.moves(*value.dims)
            return fixed and self.item([value]) == leaf
        kind = _kind(value)
        if _rank(kind) != _rank(dtype) and (
            isinstance(value, Tracer) or type(value) is DeviceNumber
        ):
            return False
        if isinstance(kind, np.dtype):
            return bool(np.can_cast(kind, dtype))
        return _fits(value, dtype, exactly=False)

    def content(self, left: Node, right: Node) -> Array:
        """For memory that is written to."""
        dtype = left.type.dtype
        return Array(dtype, self._trace.dims(left), _precision([left, right], dtype))

    def _extent(self, first: Index, last: Index) -> Index:
        symbols, counter = self._trace.symbols, self._counter
        inner = symbols.moving.keys() - self._outer
        if inner.isdisjoint(extents.names(first, last)) and forms.are_equal(first, last):
            return first
        if counter is not None and inner.isdisjoint(extents.names(first)):
            change = extents.substitute(last, {counter.text: 0}) - first
            if not symbols.moves(change) and symbols.value(change):
                return first + change * counter
        raise Mismatch("an array's shape changes by unequal steps")

    def _nest(self, left: Any, right: Any, given: list[Any]) -> Form:
        found = list(map(forms.opened, given))
        first, last = found[0], found[-1]
        if not (first and last and type(given[0]) is type(given[-1])):
            raise Mismatch("no op can give one of two such objects")
        if first[0] != last[0] or len(first[1]) != len(last[1]):
            raise Mismatch("its length or its keys change")
        for each in given if not classes.is_tuple(type(given[0])) else ():
            if id(each) in self._rebuilt or self._is_shared(each):
                raise Mismatch("something else holds the same object")
            self._rebuilt.add(id(each))
        sides = [
            [GARBAGE] * len(first[1]) if each is GARBAGE else items
            for each, items in ((left, first[1]), (right, last[1]))
        ]
        items = tuple(map(self.join, *sides))
        return Nest(type(given[0]), first[0], items, self._freezing(given))

    def _freezing(self, given: list[Any]) -> Callable[[Any], None] | None:
        """The op's object is a new one. That shows if one of these lives on, and either changes."""
        frozen, place = self._heap.frozen, self._trace.here()
        older = (each for each in given if self._heap.has(each) and not _leads_to(self._old, each))
        kept = [*older, *filter(frozen.has, given)]
        if not kept or classes.is_tuple(type(given[0])):
            return None
        snapshots = list(map(Snapshot.of, kept))
        return lambda made: frozen.add(place, *snapshots, Snapshot.of(made))


def _same_labels(left: Labels, right: Labels) -> bool:
    def outline(labels: Labels) -> Any:
        return labels.kind, labels.rounded, [(a.name, a.index is None) for a in labels.axes]

    return outline(left) == outline(right) and all(map(Axis.agrees_with, left.axes, right.axes))


def _leads_to(start: Any, goal: Any) -> bool:
    pending, seen = [start], set()
    while pending:
        value = pending.pop()
        while type(value) in (Unsure, Choice):
            value = value.value
        if id(value) not in seen and (found := forms.opened(value)):
            seen.add(id(value))
            pending += found[1]
    return id(goal) in seen


def keeps_type(leaf: forms.Leaf, part: Any) -> bool:
    """Whether a number is still the same kind of number when `leaf` holds it."""
    if not _is_scalar(part) or isinstance(leaf, forms.Identity):
        return True
    kind, dtype = _kind(part), leaf.tensor.dtype if isinstance(leaf, Number) else leaf.dtype
    if isinstance(kind, np.dtype):
        return bool(kind == dtype)
    return _rank(kind) == _rank(dtype) and (isinstance(leaf, Number) or dtypes.is_double(dtype))


def _is_scalar(value: Any) -> bool:
    if type(value) is Tracer:
        return not value.ndim
    return type(value) is DeviceNumber or is_number(value)
