"""What one trace has read of the objects that existed before it, and what it has written to them.

Each read is a step of the tape, with a guard on what it found, so a later call repeats it. No write
reaches the real object. A variable's new value is kept here, and a container that the code looks
into is replaced by a shadow: a container of the same type, which holds stand-ins.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import gc
import operator
import weakref
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from castwise.frontend.python import classes, containers
from castwise.frontend.python.equality import same_value
from castwise.frontend.python.intent import Intent
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.scipy import names as scipy
from castwise.frontend.state import generators, matrices, runs
from castwise.frontend.state.arrays import Arrays, is_compilable
from castwise.frontend.state.frozen import Frozen
from castwise.frontend.state.records import (
    MISSING,
    Access,
    Experience,
    Path,
    Reached,
    Variable,
    name_of,
)
from castwise.frontend.state.runs import GrownList
from castwise.frontend.tracing.callbacks import Callback
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tape import Slot
from castwise.ir import dtypes
from castwise.ir.dtypes import DType
from castwise.runtime.device_array import DeviceArray

_MAX_SEPARATE_NUMBERS = 64
"""The numbers in a longer container are always constants, and are compared all at once."""
_MAX_REMEMBERED = 4096


def _holds(container: Any, expected: list[Any]) -> bool:
    """`expected` has `MISSING` for the items that have guards of their own."""
    items = containers.content(container)
    return containers.same_items(items, expected) or (
        len(items) == len(expected)
        and all(
            e is MISSING or e is item or same_value(item, e) for item, e in zip(items, expected)
        )
    )


def _items_change(container: Any) -> str:
    return f"has other items, {len(container)} in all"


def _proxied(view: Any) -> Any:
    (mapping,) = gc.get_referents(view)
    return mapping


def _referent(proxy: Any) -> Any:
    return proxy.__repr__.__self__


def _varies(value: Any) -> bool:
    """Whether it can be a number that is passed at run time."""
    if isinstance(value, np.generic):
        return value.dtype.kind != "b" and dtypes.is_supported(value.dtype)
    return type(value) in (int, float, complex)


class Outside:
    def __init__(self, trace: Trace, experience: Experience, intent: Intent) -> None:
        self.trace, self.experience = trace, experience
        self.intent, self.arrays = intent, Arrays(trace, experience)
        self.generators = generators.Generators(trace)
        self.reached: dict[int, Reached] = {}
        """By the id of the real object, and of what stands for it."""
        self.variables: dict[Hashable, Variable] = {}
        self.writes: dict[Variable, None] = {}
        """In the order of the first write to each."""
        self.gave_up = False
        """Something may have happened that cannot be undone, such as a random draw."""
        self.locks: list[Slot] = []
        self.growing: dict[int, Callable[[], Any]] = {}
        """By the id of a list that a loop is appending to: what gives its stand-in."""
        self.guesses: list[tuple[list[Any], Exception]] = []
        """The lists of which a loop's trial got any item for a traced index, each with the refusal
        that is due unless the loop makes rows of that list."""
        self.has_runs, self.frozen = False, Frozen()
        self._mutable: list[Slot] = []
        self._expected: list[Any] = []
        self._constants: set[int] = set()
        self._narrow = False
        self._records: set[Reached] = set()

    def step(self, function: Callable[..., Any], *operands: Any) -> Slot:
        return self.trace.tape.record(self.trace.values, function, *operands)

    def give_up(self, reason: str = "it does something else that is not followed") -> None:
        """The code depends on something that cannot be checked, so each call traces it again."""
        self.generators.stop(reason)
        self.gave_up = self.trace.volatile = self.trace.forced = True
        self.trace.need_certainty(
            "this has an effect, or a result that may vary, as a random draw has"
        )

    def hold(self, value: Any, label: Hashable = None) -> Any:
        """For an object from outside that no read has led to, such as the function itself."""
        if known := self.reached.get(id(value)):
            return known.given
        if is_stand_in(value) or classes.is_plain(value):
            return value
        return self.reach(self.trace.tape.hold(self.trace.values, value), (label,))

    def entry(self, value: Any, label: Hashable = None) -> Reached:
        """The record of a class, a function or a module's globals, which are always outside."""
        if id(value) not in self.reached:
            slot = self.trace.tape.hold(self.trace.values, value)
            self.reached[id(value)] = Reached(value, slot, (label,), value)
        return self.reached[id(value)]

    def reach(self, slot: Slot, path: Path, *, is_state: bool = False, inputs: bool = False) -> Any:
        """What the code gets for the value in `slot`. The tape checks what that assumes."""
        value, tape = self.trace.values[slot], self.trace.tape
        kind = type(value)
        tape.paths.setdefault(slot, path)
        is_state = is_state or path in self.experience.state
        if value is MISSING or value is None or is_stand_in(value):
            return value
        if kind in weakref.ProxyTypes:
            return self.reach(self.step(_referent, slot), path, is_state=is_state, inputs=inputs)
        if known := self.reached.get(id(value)):
            if known.slot != slot:
                tape.expect_object(slot, known.slot)
            return known.given
        if _varies(value) and (is_state or self._has_changed(path, value)):
            return HostScalar(self.trace, slot)
        if classes.is_tuple(kind) and (
            is_state or kind is not tuple or not classes.is_plain(value)
        ):
            items = self._items(slot, path, is_state, inputs)
            return (
                value
                if containers.same_items(items, value)
                else containers.make_tuple(kind, *items)
            )
        if classes.is_plain(value):
            self._expect(slot, value)
            return value
        found = self.reached[id(value)] = Reached(value, slot, path, value, is_state, inputs)
        found.given = self._given(found)
        if not is_stand_in(found.given):
            self.reached.setdefault(id(found.given), found)
        return found.given

    def _expect(self, slot: Slot, value: Any) -> None:
        if classes.is_users(type(value)):  # an equal one may have other attributes
            self.trace.tape.expect_object(slot, value)
        else:
            self.trace.tape.expect(slot, value, outside=True)

    def _has_changed(self, path: Path, number: Any) -> bool:
        seen = self.experience.numbers
        if len(seen) > _MAX_REMEMBERED:
            seen.clear()
        if changed := not same_value(seen.setdefault(path, number), number):
            self.experience.state.add(path)
        return changed

    def _given(self, found: Reached) -> Any:
        value, slot, path, kind = found.real, found.slot, found.path, type(found.real)

        def part(name: str) -> Any:
            return self.opened(self.reach(self.step(getattr, slot, name), (*path, name)))

        varies = (found.is_state or found.holds_inputs) and id(value) not in self._constants
        if isinstance(value, DeviceArray) or (varies and is_compilable(value)):
            return self.arrays.add_state(slot, name_of(path))
        if kind in (np.ndarray, np.memmap, np.recarray) and not value.dtype.hasobject:
            self.arrays.add_constant(slot, name_of(path), path)
        elif kind in classes.CONTAINERS or classes.is_transparent(kind):
            self.intent.meet(kind)
            self._mutable.append(slot)
        elif self.generators.follows(value):
            found.foreign = self.generators.met = True
        elif generators.is_function(value):
            self.trace.tape.expect_object(slot, value)
        elif kind is MethodType:
            return MethodType(part("__func__"), part("__self__"))
        elif kind is MappingProxyType:
            return MappingProxyType(self.opened(self.reach(self.step(_proxied, slot), path)))
        elif kind is functools.partial:
            return functools.partial(part("func"), *part("args"), **part("keywords"))
        elif kind is BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
            owner = self.reach(self.step(getattr, slot, "__self__"), path)
            self._expect(self.step(getattr, slot, "__name__"), value.__name__)
            return getattr(self.opened(owner), value.__name__, value)
        elif matrices.can_enter(value):
            return matrices.enter(self.trace, self.arrays, slot, name_of(path), self.give_up)
        elif scipy.is_frozen_normal(value):
            self.trace.tape.expect_object(slot, value)
            frozen = copy.copy(value)
            frozen.args, frozen.kwds = part("args"), part("kwds")
            return frozen
        else:
            self.trace.tape.expect_object(slot, value)
            if classes.is_own(kind) and hasattr(value, "function"):  # a compiled function
                part("function")
            elif not (
                kind is BuiltinFunctionType or classes.is_fixed(value) or scipy.is_fixed(value)
            ):
                found.foreign = True
                self.give_up()
        return value

    def _items(self, slot: Slot, path: Path, is_state: bool, inputs: bool) -> list[Any]:
        real = self.trace.values[slot]
        items, separate = containers.content(real), len(real) <= _MAX_SEPARATE_NUMBERS
        keys = list(real) if isinstance(real, dict) else []
        labels = [None] * len(keys) + (keys or list(getattr(real, "_fields", range(len(items)))))
        alone = [
            not classes.is_plain(item) or (separate and label is not None and _varies(item))
            for item, label in zip(items, labels)
        ]
        expected = [MISSING if own else item for item, own in zip(items, alone)]
        self.trace.tape.require(_holds, slot, expected, outside=True, change=_items_change)
        listed = self.step(containers.content, slot) if any(alone) else slot
        for k, label in enumerate(labels):
            if alone[k]:
                label = label if classes.is_plain(label) else k
                item = self.reach(
                    self.step(operator.getitem, listed, k),
                    (*path, label),
                    is_state=is_state or label in self.intent.written,
                    inputs=inputs,
                )
                items[k] = self.opened(item)
        return items

    # Containers

    def is_closed(self, value: Any) -> bool:
        """Whether it is a container from outside that the code has not looked into as a whole."""
        found = self.reached.get(id(value)) if type(value) in classes.CONTAINERS else None
        return found is not None and found.shadow is None

    def serves_by_item(self, value: Any) -> bool:
        """Whether one more item of it is read alone. Many are quicker to check all at once."""
        if not self.is_closed(value):
            return False
        found = self.reached[id(value)]
        found.reads += 1
        return found.reads <= _MAX_SEPARATE_NUMBERS or found.is_state

    def current(self, value: Any) -> Any:
        return self.arrays.current(value) if type(value) is np.ndarray else value

    def opened(self, value: Any) -> Any:
        """What any code may use as `value`, with no further help from the hooks."""
        kind = type(value)
        if kind is np.ndarray:
            return self.arrays.current(value)
        found = self.reached.get(id(value))
        if found is None or type(found.real) not in classes.CONTAINERS:
            return value
        if found.shadow is None:
            if value is not found.real and not found.tail:  # numbers, which are an array so far
                return value
            self.open(found)
        elif found.lazy:
            found.lazy, items = False, containers.content(found.shadow)
            found.before = list(map(self._opened_within, found.before))
            containers.fill(found.shadow, *map(self._opened_within, items))
        return found.shadow

    def readable(self, value: Any) -> Any:
        """Like `opened`, with a stand-in for a list that a compiled loop appends to."""
        if not (self.growing or self.has_runs):
            return self.opened(value)
        value = value.items if type(value) is GrownList else value
        if read := self.growing.get(id(self.list_for(value))):
            return read()
        value = self.opened(value)
        if self.growing and type(value) is list and runs.Hidden in map(type, value):
            runs.refuse()
        return GrownList(value, value) if type(value) is list and runs.has_runs(value) else value

    def list_for(self, items: Any) -> Any:
        found = self.reached.get(id(items))
        return items if found is None else found.real if found.shadow is None else found.shadow

    def append(self, items: list[Any], item: Any) -> None:
        """It need not know what a list from outside holds."""
        self.has_runs |= type(item) is runs.Run
        closed = self.is_closed(items)
        (self.reached[id(items)].tail if closed else self.list_for(items)).append(item)

    def _opened_within(self, item: Any) -> Any:
        return self.opened(item) if type(item) in classes.CONTAINERS else item

    def is_lazy(self, value: Any) -> bool:
        found = self.reached.get(id(value)) if type(value) is dict else None
        return found is not None and found.lazy and found.shadow is value

    def _empty_like(self, found: Reached) -> Any:
        settings = self.step(containers.settings, found.slot)
        given = self.reach(settings, (*found.path, None))
        return type(found.real)(*(Callback(each) if callable(each) else each for each in given))

    def open(self, found: Reached) -> None:
        if found.tail or any(each.owner is found for each in self.writes):
            self.trace.need_certainty("this looks into a container whose items were changed")
        plain = type(found.real) in (dict, list)
        shadow = found.shadow = type(found.real)() if plain else self._empty_like(found)
        self.reached[id(shadow)] = found
        items = self._items(found.slot, found.path, found.is_state, found.holds_inputs)
        containers.fill(shadow, *items)
        found.before = containers.content(shadow)
        for variable in [each for each in self.writes if each.owner is found]:
            del self.writes[variable]
            if variable.value is MISSING or variable.deleted:
                shadow.pop(variable.key, None)
            if variable.value is not MISSING:
                shadow[variable.key] = variable.value
        if found.tail:
            shadow += found.tail
            found.tail = []
        for scope in self.trace.regions:
            scope.watch(shadow)

    def add_argument(self, slot: Slot, given: Any) -> Any:
        """`given` stands for a list or a dict in the call's arguments. Gives what the code gets."""
        real = self.trace.values[slot]
        if known := self.reached.get(id(real)):
            self.trace.tape.expect_object(slot, known.slot)
            return known.given
        found = Reached(real, slot, ("an argument", slot), given, is_state=True)
        if not is_stand_in(given):
            if type(real) is not type(given):
                items, given = containers.content(given), self._empty_like(found)
                containers.fill(given, *items)
            found.given = found.shadow = given
            found.before, found.lazy = containers.content(given), True
        self._mutable.append(slot)
        self.reached[id(real)] = self.reached[id(given)] = found
        return given

    # Variables

    def read(self, access: Access, owner: Reached, key: Any, label: Hashable) -> Any:
        """`MISSING` if there is no such variable."""
        if owner.shadow is not None:
            return owner.shadow.get(key, MISSING)
        if (variable := self.variables.get((owner, key))) is None:
            slot = self.step(access.get, owner.slot, key, MISSING)
            value = self.trace.values[slot]
            is_state = owner.is_state or label in self.intent.written
            is_state = is_state or self._is_record_of_state(owner, value)
            value = self.reach(
                slot, (*owner.path, label), is_state=is_state, inputs=owner.holds_inputs
            )
            variable = self.variables[owner, key] = Variable(access, owner, key, label, value)
        return variable.value

    def _is_record_of_state(self, owner: Reached, value: Any) -> bool:
        """A dataclass that is passed in is a way to pass arrays, and may be new in each call."""
        if owner not in self._records or type(value) is not np.ndarray or not is_compilable(value):
            return False
        return not self._promotes_differently(value)

    def expect_state(self, arrays: list[Any], constants: set[int], arguments: list[DType]) -> None:
        """`arrays` have had a say in the working float. `arguments` are the call's dtypes."""
        self._expected, self._constants = arrays, constants
        self._narrow = not all(map(dtypes.is_double, arguments))

    def let_go(self) -> None:
        """Of the call's arrays. A trace is full of cycles, and may lie uncollected for long."""
        given = {id(root.real) for root in self.arrays.arguments}
        self.trace.values = [None if id(each) in given else each for each in self.trace.values]
        self.arrays.arguments.clear()

    def _promotes_differently(self, array: Any) -> bool:
        """As a constant it follows NumPy's rules, and its float64 items count as Python numbers."""
        return self._narrow and (
            dtypes.is_double(array.dtype) or not dtypes.is_inexact(array.dtype)
        )

    def mistaken_state(self) -> set[int]:
        """The ids of arrays that were taken for state in vain, where that may change a dtype."""
        roots = self.arrays.state
        taken = [*self._expected, *(root.real for root in roots)]
        taken = [a for a in taken if type(a) is np.ndarray and self._promotes_differently(a)]
        if not taken or self.experience.shares_memory:
            return set()
        old = [each.access.get(each.owner.real, each.key, None) for each in self.writes]
        old += [found.real for found in self.changed_containers()]
        old += [root.real for root in roots if root.written]
        return set(map(id, taken)) - set(map(id, containers.within(old))) - self._constants

    def attributes_of(self, found: Reached) -> Reached:
        """The record of an object's `__dict__`."""
        slot = self.step(vars, found.slot)
        real = self.trace.values[slot]
        if (known := self.reached.get(id(real))) is None:
            known = self.reached[id(real)] = Reached(real, slot, found.path, real)
            known.holds_inputs = found.holds_inputs
            if found in self._records:
                self._records.add(known)
        elif known.slot != slot:
            self.trace.tape.expect_object(slot, known.slot)
        return known

    def add_object(self, slot: Slot, name: str, *, inputs: bool) -> Any:
        """An argument that is no array and no number."""
        given = self.reach(slot, (name,), inputs=inputs)
        if dataclasses.is_dataclass(given) and id(given) in self.reached:
            self._records.add(self.reached[id(given)])
        return given

    def write(self, access: Access, owner: Reached, key: Any, label: Hashable, value: Any) -> None:
        """`MISSING` deletes it."""
        if owner.shadow is not None:
            owner.shadow.pop(key) if value is MISSING else owner.shadow.__setitem__(key, value)
            return
        variable = self.variables.setdefault((owner, key), Variable(access, owner, key, label))
        if type(variable.value) is np.ndarray and not variable.written:
            self.experience.state.add((*owner.path, label))
        if variable.value is MISSING and variable.written:
            variable.deleted = self.writes.pop(variable, None) is None
        variable.value, variable.written = value, True
        self.writes[variable] = None

    def changed_containers(self) -> list[Reached]:
        unique = dict.fromkeys(self.reached.values())
        return [found for found in unique if found.tail or found.changed]

    def has_pending_writes(self) -> bool:
        arrays = any(root.written for root in (*self.arrays.state, *self.arrays.lifted))
        return bool(arrays or self.writes or self.changed_containers())

    def guard_identities(self) -> None:
        """Objects that were different in this call must be so in the next."""
        values, slots = self.trace.values, self._mutable
        if not (self.writes or self.changed_containers()):
            slots = [slot for slot in slots if type(values[slot]) not in classes.CONTAINERS]
        if len(slots) > 1:
            self.trace.tape.require(generators.are_distinct, *slots)
