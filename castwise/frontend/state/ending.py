"""What a trace leaves behind: the results of its IR, and the Python that puts them in place."""

from __future__ import annotations

import collections
import copy
import functools
import gc
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from castwise.dialects.function import Port
from castwise.errors import TraceError
from castwise.frontend.program import Built, Effects, Result, Step, Write
from castwise.frontend.python import classes, containers, trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.python.trees import Structure
from castwise.frontend.state import views
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import MISSING, Variable, name_of
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.callbacks import Callback
from castwise.frontend.tracing.graph import Node
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.runtime.device_array import DeviceArray


def _itself(value: Any) -> Any:
    return value


def _extend(container: Any, *items: Any) -> None:
    container.extend(items)


def _remove(variable: Any, owner: Any, key: Any) -> None:
    if variable.get(owner, key, MISSING) is not MISSING:
        variable.delete(owner, key)


def _partial(function: Any, args: Any, keywords: Any) -> Any:
    return functools.partial(function, *args, **keywords)


class Ending:
    def __init__(self, outside: Outside) -> None:
        self._outside, self._trace = outside, outside.trace
        self.results: list[tuple[Node, Port]] = []
        self._making: list[Step] = []
        self._storing: list[Step] = []
        self._seen: dict[int, tuple[Any, Any]] = {}
        """By id: a value, and the operand that gives it after the kernels have run."""
        self._views: list[tuple[Tracer, int]] = []
        """Those that are stored, each with the step that is yet to make it."""
        self._roots = {id(root.tracer.cell): root for root in outside.arrays.roots()}
        self._for_device: set[int] = set()
        """The results that replace an array on a device."""
        self._returned: set[int] = set()
        self._where = "return"

    def _make(self, function: Callable[..., Any], *operands: Any) -> Built:
        self._making.append(Step(function, operands))
        return Built(len(self._making) - 1)

    def _result(self, value: Any) -> Result:
        array = primitives.asarray(value)
        self.results.append((array.node, Port()))
        return Result(len(self.results) - 1, array.scalar)

    # What is stored

    def store_all(self) -> None:
        outside = self._outside
        for variable in outside.writes:
            self._store(variable)
        for found in outside.changed_containers():
            self._where = f"store in {name_of(found.path)}"
            if found.shadow is None:
                self._storing.append(Step(_extend, (found.slot, *map(self._built, found.tail))))
                continue
            items = list(map(self._built, containers.content(found.shadow)))
            self._storing.append(Step(containers.fill, (found.slot, *items)))
            if len(items) == len(before := containers.content(found.real)):
                for old, new in zip(before, items):
                    self._note_place(old, new)
        self._where = "return"

    def _store(self, variable: Variable) -> None:
        access, owner, key = variable.access, variable.owner, variable.key
        self._where = f"store in {name_of((*owner.path, variable.label))}"
        if variable.value is MISSING or variable.deleted:
            self._storing.append(Step(_remove, (access, owner.slot, key)))
        if variable.value is MISSING:
            return
        self._storing.append(
            Step(access.set, (owner.slot, key, new := self._built(variable.value)))
        )
        self._note_place(access.get(owner.real, key, None), new)

    def _note_place(self, old: Any, new: Any) -> None:
        if isinstance(old, DeviceArray) and type(new) is Result:
            self._for_device.add(new.position)

    def _built(self, value: Any) -> Any:
        """The operand for an object that is what `value` is in Python, down to its identity."""
        outside = self._outside
        value = outside.arrays.current(value) if type(value) is np.ndarray else value
        if type(value) is HostScalar:
            value.sample  # noqa: B018 (refuses one of another trace)
            return value.slot
        if type(value) is str and "<traced " in value:
            raise TraceError(
                f"cannot {self._where} a text that shows a traced array, which has no value yet; "
                "keep the array, and format it outside"
            )
        if id(value) in outside.arrays.views:
            return outside.arrays.views[id(value)][1]
        if id(value) in outside.reached and not classes.is_plain(value):
            return outside.reached[id(value)].slot
        if classes.is_plain(value) and type(value) is not tuple:
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._fresh(value)
        return self._seen[id(value)][1]

    def _fresh(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Tracer):
            return self._array(value)
        if is_stand_in(value) or kind is extents.Expr:
            return self._result(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            return self._plain_array(value)
        if kind is Callback:
            return self._built(value.function)
        if kind is MethodType:
            return self._make(MethodType, *map(self._built, (value.__func__, value.__self__)))
        if kind is functools.partial:
            return self._make(_partial, *map(self._built, (value.func, value.args, value.keywords)))
        if classes.is_tuple(kind):
            return self._make(containers.make_tuple, kind, *map(self._built, value))
        if kind in classes.CONTAINERS:
            made = self._make(kind, *map(self._built, containers.settings(value)))
            self._seen[id(value)] = value, made  # it may hold itself
            self._make(containers.fill, made, *map(self._built, containers.content(value)))
            return made
        if classes.is_transparent(kind):
            return self._instance(value)
        return self._foreign(value)

    def _instance(self, value: Any) -> Built:
        kind = type(value)
        made = self._make(classes.blank, kind)
        self._seen[id(value)] = value, made
        if attributes := getattr(value, "__dict__", None) if kind.__dictoffset__ else None:
            items = map(self._built, containers.content(attributes))
            self._make(containers.fill, self._make(vars, made), *items)
        for member in classes.slots_of(kind):
            if hasattr(value, member.__name__):
                self._make(member.__set__, made, self._built(member.__get__(value)))
        return made

    def _foreign(self, value: Any) -> Any:
        """An object that cannot be made again. It serves this call if it holds no stand-in."""
        plain = isinstance(value, type) or (type(value) is FunctionType and not value.__closure__)
        if isinstance(value, Iterator) or any(map(is_stand_in, _held_by(value))):
            raise self._refusal(value)
        if not (plain or classes.is_fixed(value)) or (type(value) is FunctionType and not plain):
            self._outside.give_up()
        return value

    def _refusal(self, value: Any) -> TraceError:
        verb, _, place = self._where.partition(" ")
        return TraceError(
            f"cannot {verb} a {type(value).__name__}{place and ' '}{place}; {verb} arrays and "
            "numbers, in tuples, lists, dicts and instances of your own classes"
        )

    def _plain_array(self, array: Any) -> Any:
        for constant in self._outside.arrays.constants:
            shared = np.may_share_memory(constant.real, array)
            if shared and (recipe := views.recipe_between(constant.real, array)):
                return self._make(recipe, constant.slot)
        return self._make(copy.copy, copy.copy(array))

    def _array(self, tracer: Tracer) -> Any:
        root = self._roots.get(id(tracer.cell))
        if root is not None and root.slot is not None and tracer is root.tracer:
            return root.slot
        if tracer.scalar or not tracer.path:
            return (
                self._result(tracer)
                if root is None or root.slot is None or tracer.scalar
                else root.slot
            )
        made = self._make(_itself, None)
        self._views.append((tracer, made))
        return made

    def _resolve_views(self) -> None:
        """A stored view stays a view, wherever something else can reach its memory."""
        stored = {
            id(value.cell): operand
            for value, operand in self._seen.values()
            if issubclass(type(value), Tracer) and type(operand) is Result and not value.path
        }
        users = collections.Counter(id(view.cell) for view, _ in self._views)
        on_device = any(isinstance(root.real, DeviceArray) for root in self._roots.values())
        for view, made in self._views:
            root, key = self._roots.get(id(view.cell)), id(view.cell)
            whole = stored.get(key) if root is None or root.slot is None else root.slot
            on_host = (
                isinstance(root.real, np.ndarray) if type(whole) is Slot and root else not on_device
            )
            recipe = views.recipe_of(view) if on_host else None
            if recipe and whole is None and users[key] > 1:
                whole = stored[key] = self._result(Tracer(view.cell.node))
            if recipe and whole is not None and not (root and root.tracer.path):
                self._making[made] = Step(recipe, (whole,))
                continue
            if (
                root
                and any(root is r for r in self._outside.arrays.state)
                and self._is_kept(root.tracer)
            ):
                raise TraceError(
                    f"cannot store a view of {root.name}, which is on a device; store a copy"
                )
            self._making[made] = Step(_itself, (self._result(view),))

    def _is_kept(self, tracer: Tracer) -> bool:
        outside = self._outside
        shadows = [each.shadow for each in outside.reached.values() if each.shadow is not None]
        held = containers.within([*shadows, *(each.value for each in outside.variables.values())])
        return any(each is tracer for each in held)

    # What is returned

    def returned(self, value: Any) -> tuple[list[Any], Structure]:
        """An operand for each leaf. An array is a new one, unless it was written to or stored."""
        leaves, structure = trees.flatten(value, self._has_identity)
        return list(map(self._output, leaves)), structure

    def _has_identity(self, container: Any) -> bool:
        found = self._outside.reached.get(id(container))
        if found is None:
            return id(container) in self._seen and not classes.is_tuple(type(container))
        return found.given is found.real or found.changed or any(map(self._has_grown, found.before))

    def _has_grown(self, item: Any) -> bool:
        found = self._outside.reached.get(id(item))
        return found is not None and (bool(found.tail) or found.changed)

    def _output(self, leaf: Any) -> Any:
        leaf = self._outside.arrays.current(leaf) if type(leaf) is np.ndarray else leaf
        is_array = hasattr(type(leaf), "__array__") and type(leaf) is not HostScalar
        if not is_array or classes.is_plain(leaf) or classes.is_transparent(type(leaf)):
            kind, outside = type(leaf), id(leaf) in self._outside.reached
            if kind is object and not outside:
                raise self._refusal(leaf)
            operand = self._built(leaf)
        elif id(leaf) in self._seen:
            operand = self._seen[id(leaf)][1]
        else:
            root = self._roots.get(id(leaf.cell)) if isinstance(leaf, Tracer) else None
            found = self._outside.reached.get(id(leaf))
            if root and root.slot is not None and root.written and leaf is root.tracer:
                return root.slot
            if found and is_stand_in(leaf) and (found.shadow is not None or found.tail):
                return found.slot
            operand = self._result(leaf)
            self._seen[id(leaf)] = leaf, operand
        if type(operand) is Result:
            self._returned.add(operand.position)
        return operand

    # Writes into arrays

    def finish(self) -> tuple[list[Write], Effects]:
        trace, arrays = self._trace, self._outside.arrays
        self._resolve_views()
        stored = set(range(len(self.results))) - self._returned
        targets = [root for root in arrays.roots() if root.written and root.slot is not None]
        on_host = []
        for constant, content in arrays.undo_host_writes():
            self._outside.experience.state.add(constant.path)
            if not any(root.real is constant.real for root in targets):
                on_host.append(constant)
                self._storing.append(Step(np.copyto, (constant.slot, content)))
        lifted = {root.slot for root in arrays.lifted}
        self._outside.experience.state |= {c.path for c in arrays.constants if c.slot in lifted}
        arrays.guard_writes(on_host)
        self._outside.guard_identities()

        writes = []
        for slot, cell, name in ((root.slot, root.tracer.cell, root.name) for root in targets):
            assert slot is not None
            since, place = cell.first_write or 0, cell.written_at or trace.place
            used = [r for r in arrays.arguments if r.written or r.tracer.cell.last_read >= since]
            others = {int(r.slot or 0): r.name for r in used if r.slot != slot}
            is_argument = any(root.slot == slot for root in arrays.arguments)
            writes.append(
                Write(slot, name, len(self.results), others if is_argument else {}, place)
            )
            self.results.append((cell.node, Port()))
        resident = self._from_device()
        kept = (stored | self._stored_and_returned()) & resident | self._for_device
        to_device = any(isinstance(root.real, DeviceArray) for root in targets) or bool(kept)
        locks = self._outside.locks if targets or self._storing else []
        if locks and trace.volatile:
            raise TraceError(
                "this function is traced in every call, so its lock cannot protect what it "
                "writes; take the lock around the call"
            )
        effects = Effects(self._making, self._storing, to_device, sorted(stored - kept), locks)
        self.results += [(node, Port(raises=message)) for node, message in trace.checks.items()]
        return writes, effects

    def without_writes(self) -> Effects:
        self._resolve_views()
        return Effects(self._making, (), False, ())

    def _stored_and_returned(self) -> set[int]:
        operands = (each for step in self._storing for each in step.operands)
        return {each.position for each in operands if type(each) is Result}

    def _from_device(self) -> set[int]:
        """The results that are computed from an array on a device."""
        trace = self._trace
        found = {
            trace.inputs[root.slot].node.number
            for root in self._roots.values()
            if isinstance(root.real, DeviceArray)
        }
        for node in trace.graph.nodes if found else ():
            if not found.isdisjoint(node.operands):
                found.add(node.number)
        return {k for k, (node, _) in enumerate(self.results) if node.number in found}


def _held_by(value: Any) -> Iterator[Any]:
    """What an object of any kind leads to, within a few steps."""
    level, seen = [value], {id(value)}
    for _ in range(6):
        following = []
        for each in level:
            if type(each) is FunctionType:
                following += [each.__closure__, each.__defaults__, each.__kwdefaults__]
            elif type(each) is np.ndarray and each.dtype.hasobject:
                following += list(each.flat)
            elif not (is_stand_in(each) or isinstance(each, type | ModuleType)):
                following += gc.get_referents(each)
        level = [each for each in following if id(each) not in seen]
        seen.update(map(id, level))
        yield from level
