"""What a trace leaves behind: the results of its IR, and the Python that puts them in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from castwise.dialects.function import Port
from castwise.errors import TraceError
from castwise.frontend.program import Effects, Result, Step, Write
from castwise.frontend.python import classes, containers, trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.python.trees import Structure
from castwise.frontend.state import generators, runs, scripts
from castwise.frontend.state.building import Builder
from castwise.frontend.state.choices import Choice
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import MISSING, Variable, name_of
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.runtime.device_array import DeviceArray

_NO_ARRAYS = (HostScalar, DeviceNumber, Choice)


def _extend(container: Any, *items: Any) -> None:
    container.extend(items)


def _remove(variable: Any, owner: Any, key: Any) -> None:
    if variable.get(owner, key, MISSING) is not MISSING:
        variable.delete(owner, key)


class Ending:
    def __init__(self, outside: Outside) -> None:
        self._outside, self._trace, self._builder = outside, outside.trace, Builder(outside)
        self.results = self._builder.results
        self._storing: list[Step] = []
        self._for_device: set[int] = set()
        """The results that replace an array on a device."""
        self._returned: set[int] = set()
        self._outputs: list[Any] = []

    # What is stored

    def store_all(self) -> None:
        outside = self._outside
        outside.frozen.check()
        for variable in outside.writes:
            self._store(variable)
        for found in outside.changed_containers():
            self._builder.purpose = f"store in {name_of(found.path)}"
            if found.shadow is None:
                self._storing.append(
                    Step(
                        self._builder.filling(_extend),
                        (found.slot, *map(self._builder.built, found.tail)),
                    )
                )
                continue
            items = list(map(self._builder.built, containers.content(found.shadow)))
            self._storing.append(Step(self._builder.filling(containers.fill), (found.slot, *items)))
            if len(items) == len(before := containers.content(found.real)):
                for old, new in zip(before, items):
                    self._note_place(old, new)
        self._builder.purpose = "return"

    def _store(self, variable: Variable) -> None:
        access, owner, key = variable.access, variable.owner, variable.key
        self._builder.purpose = f"store in {name_of((*owner.path, variable.label))}"
        if variable.value is MISSING or variable.deleted:
            self._storing.append(Step(_remove, (access, owner.slot, key)))
        if variable.value is MISSING:
            return
        self._storing.append(
            Step(access.set, (owner.slot, key, new := self._builder.built(variable.value)))
        )
        self._note_place(access.get(owner.real, key, None), new)

    def _note_place(self, old: Any, new: Any) -> None:
        if isinstance(old, DeviceArray) and type(new) is Result:
            self._for_device.add(new.position)

    # What is returned

    def returned(self, value: Any) -> tuple[list[Any], Structure]:
        """An operand for each leaf. An array is a new one, unless it was written to or stored."""
        leaves, structure = trees.flatten(value, self._has_identity)
        self._outputs = list(map(self._output, leaves))
        return self._outputs, structure

    def _has_identity(self, container: Any) -> bool:
        found = self._outside.reached.get(id(container))
        if type(container) is list and self._outside.has_runs and runs.has_runs(container):
            return True
        if found is None:
            return id(container) in self._builder.seen and not classes.is_tuple(type(container))
        return found.given is found.real or found.changed or any(map(self._has_grown, found.before))

    def _has_grown(self, item: Any) -> bool:
        found = self._outside.reached.get(id(item))
        return found is not None and (bool(found.tail) or found.changed)

    def _output(self, leaf: Any) -> Any:
        leaf = self._outside.arrays.current(leaf) if type(leaf) is np.ndarray else leaf
        leaf = leaf.items if type(leaf) is runs.GrownList else leaf
        is_array = hasattr(type(leaf), "__array__") and type(leaf) not in _NO_ARRAYS
        if not is_array or classes.is_plain(leaf) or classes.is_transparent(type(leaf)):
            kind, outside = type(leaf), id(leaf) in self._outside.reached
            if kind is object and not outside:
                raise self._builder.refusal(leaf)
            operand = self._builder.built(leaf)
        elif id(leaf) in self._builder.seen:
            operand = self._builder.seen[id(leaf)][1]
        else:
            root = self._builder.roots.get(id(leaf.cell)) if isinstance(leaf, Tracer) else None
            found = self._outside.reached.get(id(leaf))
            if root and root.slot is not None and root.written and leaf is root.tracer:
                return root.slot
            if found and is_stand_in(leaf) and (found.shadow is not None or found.tail):
                return found.slot
            operand = self._builder.result(leaf)
            self._builder.seen[id(leaf)] = leaf, operand
        if type(operand) is Result:
            self._returned.add(operand.position)
        return operand

    # Writes into arrays

    def finish(self) -> tuple[list[Write], Effects]:
        trace, arrays = self._trace, self._outside.arrays
        self._builder.resolve_views()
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
        self._set_shapes()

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
            self.results.append((cell.final_content(), Port()))
        resident = self._from_device()
        kept = (stored | self._stored_and_returned()) & resident | self._for_device
        to_device = any(isinstance(root.real, DeviceArray) for root in targets) or bool(kept)
        locks = self._outside.locks if targets or self._storing else []
        if locks and trace.volatile:
            raise TraceError(
                "this function is traced in every call, so its lock cannot protect what it "
                "writes; take the lock around the call"
            )
        before = len(self.results)
        if self._store_generators() and not trace.volatile:
            locks = [*self._outside.locks, trace.tape.hold(trace.values, generators.DRAWING)]
        stored.update(range(before, len(self.results)))
        effects = Effects(
            self._builder.steps, self._storing, to_device, sorted(stored - kept), locks
        )
        return writes, effects

    def _set_shapes(self) -> None:
        """Of the arrays from outside whose `shape` was assigned."""
        arrays, trace = self._outside.arrays, self._trace
        reachable = [*((r.tracer, r.slot) for r in arrays.roots()), *arrays.views.values()]
        for tracer, slot in reachable:
            if slot is not None and any(tracer is each for each in trace.reshaped):
                if not isinstance(trace.values[slot], np.ndarray):
                    raise TraceError(
                        f"the shape of a {type(trace.values[slot]).__name__} from outside cannot "
                        "be assigned; write x = x.reshape(...)"
                    )
                self._storing.append(Step(setattr, (slot, "shape", tuple(map(int, tracer.shape)))))

    def _store_generators(self) -> bool:
        """Says whether any gets a new state."""
        steps, before = [*self._builder.steps, *self._storing], len(self._storing)
        used = [*self._outputs, *(each for step in steps for each in step.operands)]
        kept = [self._trace.values[each] for each in used if type(each) is Slot]
        for source, state in self._outside.generators.finish(kept):
            if isinstance(state, Slot):
                self._storing.append(Step(scripts.set_state, (source, state)))
            else:
                self._storing.append(
                    Step(scripts.set_words, (source, Result(len(self.results), False)))
                )
                self.results.append((state, Port()))
        return len(self._storing) > before

    def without_writes(self) -> Effects:
        self._builder.resolve_views()
        return Effects(self._builder.steps, (), False, ())

    def _stored_and_returned(self) -> set[int]:
        operands = (each for step in self._storing for each in step.operands)
        return {each.position for each in operands if type(each) is Result}

    def _from_device(self) -> set[int]:
        """The results that are computed from an array on a device."""
        trace = self._trace
        found = {
            trace.inputs[root.slot].node.number
            for root in self._builder.roots.values()
            if isinstance(root.real, DeviceArray)
        }
        for node in trace.graph.nodes if found else ():
            if not found.isdisjoint(node.operands):
                found.add(node.number)
            if node.number in found and node.region.owner is not None:
                found.add(node.region.owner)
        return {k for k, (node, _) in enumerate(self.results) if node.number in found}
