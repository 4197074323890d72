"""Operators, items, iteration and truth, with the user's special methods followed."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from castwise.errors import TraceError, TruthError
from castwise.frontend.flow import loose
from castwise.frontend.flow.lists import Lists
from castwise.frontend.flow.trials import may_be_one, same_array
from castwise.frontend.hooks.attributes import Attributes, type_of
from castwise.frontend.hooks.library_calls import LibraryCalls
from castwise.frontend.hooks.plain import function_of
from castwise.frontend.hooks.plain_arrays import read_only_tracer, without_numbers
from castwise.frontend.hooks.refusals import Refusals
from castwise.frontend.numbers import tables
from castwise.frontend.numbers.functions import is_computed, is_scalar
from castwise.frontend.numpy import undispatched
from castwise.frontend.python import classes
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.scipy import sparse
from castwise.frontend.state import runs
from castwise.frontend.state.choices import Choice, against_label, used
from castwise.frontend.state.lists import ListTracer
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import ENTRY, MISSING
from castwise.frontend.state.runs import GrownList
from castwise.frontend.tracing.moving import Undecided
from castwise.frontend.tracing.numbers import number_of
from castwise.frontend.tracing.scalars import HostScalar, compute, is_number, sample_of
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import NUMPY_DTYPES

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_SIMPLE = frozenset((int, float, complex, bool, str, *(each.type for each in NUMPY_DTYPES)))


class Operators:
    def __init__(
        self,
        outside: Outside,
        refusals: Refusals,
        attributes: Attributes,
        library: LibraryCalls,
        lists: Lists,
    ) -> None:
        self.lists = lists
        self._outside, self._attributes, self._library = outside, attributes, library
        self._attempt, self._special = refusals.attempt, attributes.special
        self.compare_tuples: Callable[[str, Any, Any], Any]
        """The hooks for branches put theirs here."""

    def _apply(self, function: Any, *operands: Any) -> Any:
        """Python's own operator. Containers and foreign objects may pass it on to other code."""
        for each in operands:
            kind = type(each)
            if not (kind in _SIMPLE or kind is np.ndarray or is_stand_in(each)):
                return self._library.call(function, *operands)
        result = self._attempt(function, *operands)
        loose.follow(function, operands, result)
        return result

    def binary(self, name: str, left: Any, right: Any) -> Any:
        if type(left) in _SIMPLE and type(right) in _SIMPLE:
            return function_of(name)(left, right)
        if type(left) is Choice or type(right) is Choice:
            if name in ("eq", "ne") and (same := against_label(left, right)) is not None:
                return same if name == "eq" else same ^ True
            left, right = (self._outside.readable(used(each)) for each in (left, right))
        left, right = self._outside.current(left), self._outside.current(right)
        # In a loop, SciPy's own operator would be taken for one that may change the matrix.
        scales = (
            name == "mul" and self._outside.trace.regions and any(map(is_number, (left, right)))
        )
        if scales or (name in ("matmul", "mul") and Tracer in (type(left), type(right))):
            left, right = map(sparse.traced_if_sparse, (left, right))
        if name == "add" and _concatenates(left, right):
            left, right = (self._as_list(each) for each in (left, right))
        if type(left) is type(right) is tuple and name in _MIRRORED and _are_data(*left, *right):
            return self.compare_tuples(name, left, right)
        for items, other in ((left, right), (right, left)) if name == "mul" else ():
            if type(items) is list and _is_int(other):
                return self.lists.repeated(items, other, lambda: _repeated(left, right))
            if type(items) is tuple and type(other) is Tracer and _is_int(other):
                return _repeated(left, right)
        if name == "add" and {type(left), type(right)} <= {list, GrownList}:
            return self.lists.added(left, right, lambda: self._apply(operator.add, left, right))
        forward = self._special(left, f"__{name}__")
        backward = self._special(right, f"__{_MIRRORED.get(name, 'r' + name)}__")
        if name == "ne" and not (forward or backward) and self._special(left, "__eq__"):
            return not self.truth(self.binary("eq", left, right))
        is_array = hasattr(type(left), "__array_ufunc__") and type(left) is not HostScalar
        if (
            backward
            and not forward
            and is_array
            and getattr(right, "__array_ufunc__", 0) is not None
        ):
            backward = None  # NumPy does not give way
        tries = [(forward, left, right), (backward, right, left)]
        if type(left) is not type(right) and issubclass(type(right), type(left)):
            tries.reverse()
        for method, first, second in tries:
            if method and (result := method(first, second)) is not NotImplemented:
                return result
        return self._apply(function_of(name), left, right)

    def _as_list(self, value: Any) -> Any:
        if type(value) is ListTracer:
            self._attributes.as_list(value)
        return self._outside.opened(value)

    def in_place(self, name: str, left: Any, right: Any) -> Any:
        left = used(left)
        if name == "add" and type(right) is list and self._is_a_list(left):
            self._attributes.get(left, "extend")(right)
            return left
        left = self._outside.readable(left)
        if type(left) in _SIMPLE and not classes.has_attributes(type(right)):
            return self.binary(name, left, right)
        own = self._special(left, f"__i{name}__")
        if own and (result := own(left, right)) is not NotImplemented:
            return result
        if classes.is_transparent(type(left)) or type(left) in _SIMPLE:
            return self.binary(name, left, right)
        if type(left) in classes.CONTAINERS:
            return function_of("i" + name)(left, self.iterable(right))
        right = self._outside.current(right)
        target = self._library.arrays.target(left, right, always=True)
        result = self._apply(function_of("i" + name), target, right)
        return left if result is target else result

    def _is_a_list(self, value: Any) -> bool:
        return type(value) in (list, GrownList) or (
            type(value) is ListTracer and value.cell.first_write is None
        )

    def unary(self, name: str, value: Any) -> Any:
        own = self._special(value, f"__{name}__")
        return own(value) if own else self._apply(function_of(name), value)

    def slot_of(self, value: Any) -> Slot | None:
        """Of the outside object that `value` is, or stands for."""
        outside, value = self._outside, self._attributes.originals.get(id(value), (0, value))[1]
        if found := outside.reached.get(id(value)):
            return found.slot
        if id(value) in outside.arrays.views:
            return outside.arrays.views[id(value)][1]
        roots = outside.arrays.roots() if issubclass(type(value), Tracer) else ()
        return next((root.slot for root in roots if root.tracer is value), None)

    def identical(self, left: Any, right: Any) -> Any:
        if (same := against_label(left, right)) is not None:
            return same
        left, right = used(left), used(right)
        if runs.is_stored(left) and runs.is_stored(right):
            return runs.stored_in(left).is_same(runs.stored_in(right))
        if (same := loose.is_same_bool(left, right)) is not None:
            return same
        if left is not right and type(left) is type(right) is Tracer and may_be_one(left, right):
            return same_array(left, right)
        outside, slots = self._outside, (self.slot_of(left), self.slot_of(right))
        if None not in slots:
            return bool(outside.trace.guard(outside.step(operator.is_, *slots)))
        return outside.current(left) is outside.current(right) or left is right

    def truth(self, value: Any) -> Any:
        if own := self._special(value, "__bool__") or self._special(value, "__len__"):
            return bool(own(value))
        if type(value) is ListTracer:
            return True
        if type(value) is GrownList:
            return number_of(value.length) > 0
        return self._attempt(_truth, value) if is_stand_in(value) else self.tested(value)

    def tested(self, value: Any) -> Any:
        """Python will test it, and may then give it as the value of `and` or `or`."""
        tests = classes.has_attributes(type(value)) and not classes.is_tuple(type(value))
        sized = tests and (hasattr(type(value), "__bool__") or hasattr(type(value), "__len__"))
        return self._library.unseen(value) if sized else value

    # Iteration

    def iterable(self, value: Any) -> Any:
        if type(value) is list:
            return self._outside.readable(value)
        if own := self._special(value, "__iter__"):
            found = self._outside.opened(own(value))
            return self._stepping(found) if self._special(found, "__next__") else found
        if self._special(value, "__getitem__") and not hasattr(type(value), "__iter__"):
            return self._indexing(value)
        if self._library.is_opaque(value) and not classes.is_tuple(type(value)):
            return self._library.items_of(value)
        return value

    def unpacked(self, value: Any, pattern: tuple[Any, ...]) -> Any:
        items = self.iterable(value)
        if not any(pattern):
            return items
        inner = itertools.chain(pattern, itertools.repeat(()))
        return (self.unpacked(item, own) if own else item for item, own in zip(items, inner))

    def each_unpacked(self, items: Any, pattern: tuple[Any, ...]) -> Any:
        return map(functools.partial(self.unpacked, pattern=pattern), items)

    def _stepping(self, iterator: Any) -> Iterator[Any]:
        while True:
            try:
                yield self._special(iterator, "__next__")(iterator)
            except StopIteration:
                return

    def _indexing(self, sequence: Any) -> Iterator[Any]:
        for k in itertools.count():
            try:
                yield self._special(sequence, "__getitem__")(sequence, k)
            except IndexError:
                return

    def contains(self, item: Any, container: Any) -> Any:
        outside, container = self._outside, used(container)
        if type(container) is dict and outside.is_closed(container) and classes.is_plain(item):
            return outside.read(ENTRY, outside.reached[id(container)], item, item) is not MISSING
        if own := self._special(container, "__contains__"):
            return bool(own(container, item))
        container = outside.readable(container)
        if type(container) is ListTracer and self._is_a_list(container) and is_number(item):
            return compute(operator.contains, HostScalar(outside.trace, container.slot), item)
        listed = type(container) in (list, tuple, set, frozenset) and is_computed(item)
        if listed and all(map(is_scalar, container)):
            return tables.contains(list(container), item)
        if type(container) is range and is_computed(item) and container:
            (low, high), step = sorted((container[0], container[-1])), abs(container.step)
            number = item.item() if type(item) is Tracer else item
            return (number >= low) & (number <= high) & ((number - low) % step == 0)
        if type(container) in classes.CONTAINERS or type(container) is tuple:
            return self._key(item) in container
        return self._apply(operator.contains, self.iterable(container), item)

    # Items

    def _key(self, key: Any) -> Any:
        for each in key if type(key) is tuple else (key,):
            if classes.defines(type(each), "__eq__", "__hash__", "__index__"):
                self._library.unseen(each)
        return key

    def get_item(self, owner: Any, key: Any) -> Any:
        kind, outside = type(owner), self._outside
        if (
            kind is np.ndarray
            and type(key) is int
            and not (outside.arrays.redirects or outside.gave_up)
        ):
            return owner[key]
        if (outside.growing or outside.has_runs) and kind in (list, GrownList):
            owner = outside.readable(owner)
        if outside.serves_by_item(owner):
            found = outside.reached[id(owner)]
            key = key.forced() if type(key) is HostScalar else key
            if issubclass(kind, dict) and classes.is_plain(key):
                if (value := outside.read(ENTRY, found, key, key)) is not MISSING:
                    return value
                if kind is dict:
                    raise KeyError(key)
            if kind is list and type(key) is int and not found.tail:
                slot = outside.step(operator.getitem, found.slot, key)
                how = {"is_state": found.is_state, "inputs": found.holds_inputs}
                return outside.reach(slot, (*found.path, key), **how)
        owner = owner if outside.is_lazy(owner) else outside.opened(owner)
        if type(owner) is GrownList and is_computed(key) and not runs.has_runs(owner.parts):
            return self._traced_item(owner.items, owner.parts, key)
        if type(owner) in (list, tuple) and is_computed(key) and not key.known:
            return self._traced_item(owner, owner, key)
        if type(owner) is list and type(key) is slice:
            return self.lists.made(owner[key], owner)
        if type(owner) is GrownList and not runs.is_stored(owner):
            if type(item := self._attempt(operator.getitem, owner, self._key(key))) is not Tracer:
                self.lists.want(self.lists.note(item, None, owner), now=False)
            return item
        if type(owner) in classes.CONTAINERS or kind is tuple:
            return owner[self._key(key)]
        if own := self._special(owner, "__getitem__"):
            return own(owner, key)
        if type(owner) is np.ndarray and self._library.is_opaque(owner):
            return self._foreign(owner, "__getitem__", key)
        if type(owner) is np.ndarray and self._library.arrays.needs_tracer(without_numbers(key)):
            owner = read_only_tracer(owner)
        if is_stand_in(owner) or type(owner) is np.ndarray:
            return self._attempt(operator.getitem, owner, self._key(key))
        if id(owner) in undispatched.INDEXED:
            return undispatched.INDEXED[id(owner)][key]
        if self._library.is_opaque(owner) and not classes.is_tuple(kind):
            return self._foreign(owner, "__getitem__", key)
        if isinstance(owner, type | str | bytes | range | tuple) or classes.is_fixed(owner):
            return owner[key]
        return self._foreign(owner, "__getitem__", key)

    def _traced_item(self, owner: Any, items: Any, key: Any) -> Any:
        """In `states.append(step(states[k]))`, the list is read before it is seen to grow."""
        try:
            return self._attempt(tables.item_of, items, key)
        except Undecided as error:
            self.lists.want(owner, now=False)
            in_loop = self._outside.trace.in_loop
            if not (in_loop and type(owner) is list and items and type(items[-1]) is Tracer):
                raise
            self._outside.guesses.append((owner, error))
            return items[-1].copy()

    def set_item(self, owner: Any, key: Any, value: Any) -> None:
        """`MISSING` deletes it."""
        outside = self._outside
        value = value if type(owner) in classes.CONTAINERS else used(value)
        given = () if value is MISSING else (outside.current(value),)
        name = "__setitem__" if given else "__delitem__"
        if type(owner) is dict and given and outside.is_closed(owner) and classes.is_plain(key):
            return outside.write(ENTRY, outside.reached[id(owner)], key, key, value)
        owner = owner if outside.is_lazy(owner) else outside.readable(owner)
        if given and (stored := runs.stored_in(owner)) is not None:
            if type(key) is slice:
                self.lists.want(value, now=True)
            return self._attempt(stored.assign, self._key(key), *map(used, given))  # type: ignore[no-any-return]
        if type(owner) in (list, GrownList):
            self.lists.mind_write(owner, key, value)
        if type(owner) is GrownList:
            runs.refuse()
        if type(owner) is ListTracer and not (given and _stays_an_array(owner, key)):
            self._attributes.as_list(owner)
            owner = outside.opened(owner)
        if type(owner) in classes.CONTAINERS:
            getattr(operator, name)(owner, self._key(key), *given)
        elif own := self._special(owner, name):
            own(owner, key, *given)
        elif is_stand_in(owner) or (
            type(owner) is np.ndarray and not self._library.is_foreign(owner)
        ):
            target = self._library.arrays.target(owner, without_numbers(key), *given)
            self._attempt(getattr(operator, name), target, self._key(key), *given)
        else:
            self._foreign(owner, name, key, *given)
        return None

    def _foreign(self, owner: Any, name: str, *operands: Any) -> Any:
        if not hasattr(type(owner), name):
            return getattr(operator, name)(owner, *operands)  # raises Python's own error
        result = self._library.call(getattr(type(owner), name).__get__(owner), *operands)
        return self._outside.hold(result) if id(owner) in self._outside.reached else result


def _truth(value: Any) -> bool:
    try:
        return bool(value)
    except TraceError as error:
        if isinstance(value, Tracer) and value.ndim:  # NumPy raises a ValueError
            raise TruthError(error.message) from None
        raise


def _concatenates(left: Any, right: Any) -> bool:
    """An argument that is a list of numbers adds as an array, but not to `[loss]`."""
    numbers, other = (left, right) if type(left) is ListTracer else (right, left)
    if type(numbers) is not ListTracer or type(other) is not list:
        return False
    length = numbers.cell.trace.symbols.concrete(numbers.dims)[0]
    return len(other) != length or any(map(is_stand_in, other))


def _are_data(*items: Any) -> bool:
    return any(is_computed(each) and not each.known for each in items)


def _is_int(value: Any) -> bool:
    return issubclass(kind := type_of(value), int | np.integer) and not classes.is_users(kind)


def _repeated(left: Any, right: Any) -> Any:
    """`[0.0] * counts[0]` is a longer list, and no product."""
    return operator.mul(*(operator.index(e) if is_stand_in(e) else e for e in (left, right)))


def _stays_an_array(numbers: ListTracer, key: Any) -> bool:
    """One item of a list can be anything, so assigning it makes the argument a list again."""
    return numbers.cell.first_write is not None or type(sample_of(key)) is not int
