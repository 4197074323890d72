"""Plans how the host builds, when the kernels have run, the objects that the traced code made."""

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
from castwise.frontend.program import Built, Result, Step
from castwise.frontend.python import classes, containers
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.scipy.sparse import SparseTracer
from castwise.frontend.state import choices, runs, views
from castwise.frontend.state.outside import Outside
from castwise.frontend.state.records import MISSING
from castwise.frontend.state.runs import GrownList, Run
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.callbacks import Callback
from castwise.frontend.tracing.cells import Cell
from castwise.frontend.tracing.graph import Node
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.scalars import HostScalar
from castwise.frontend.tracing.tape import Slot
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import extents
from castwise.runtime.device_array import DeviceArray


def _itself(value: Any) -> Any:
    return value


def _partial(function: Any, args: Any, keywords: Any) -> Any:
    return functools.partial(function, *args, **keywords)


class Builder:
    def __init__(self, outside: Outside) -> None:
        self._outside = outside
        self.results: list[tuple[Node, Port]] = []
        self.steps: list[Step] = []
        self.seen: dict[int, tuple[Any, Any]] = {}
        """By id: a value, and the operand that gives it after the kernels have run."""
        self.roots = {id(root.tracer.cell): root for root in outside.arrays.roots()}
        self.purpose = "return"
        """For errors: what the function does with the value that is being built."""
        self._listed: set[Cell] = set()
        self._views: list[tuple[Tracer, int]] = []
        """Those that are stored, each with the step that is yet to make it."""

    def _make(self, function: Callable[..., Any], *operands: Any) -> Built:
        self.steps.append(Step(function, operands))
        return Built(len(self.steps) - 1)

    def result(self, value: Any) -> Result:
        array = primitives.asarray(value)
        self.results.append((array.node, Port()))
        return Result(len(self.results) - 1, array.scalar)

    def filling(self, fill: Callable[..., None]) -> Callable[..., None]:
        """`fill`, for operands of which some may stand for a run of items."""
        return functools.partial(runs.spliced, fill) if self._outside.has_runs else fill

    def built(self, value: Any) -> Any:
        """The operand for an object that is what `value` is in Python, down to its identity."""
        outside = self._outside
        value = outside.arrays.current(value) if type(value) is np.ndarray else value
        value = value.items if type(value) is GrownList else value
        if issubclass(type(value), Run):
            if value.is_assignable:
                self._claim(value.rows.cell)
            kinds = [column.kind for column in value.columns]
            return self._make(
                runs.Items.of, value.record, kinds, *map(self.result, value.results())
            )
        if type(value) is choices.Choice:
            other = self.built(None if value.value is MISSING else value.value)
            return self._make(choices.picked, self.built(value.tag), value.labels, other)
        if type(value) is HostScalar:
            value.sample  # noqa: B018 (refuses one of another trace)
            return value.slot
        if type(value) is str and "<traced " in value:
            raise TraceError(
                f"cannot {self.purpose} a text that shows a traced array, which has no value yet; "
                "keep the array, and format it outside"
            )
        if id(value) in outside.arrays.views:
            return outside.arrays.views[id(value)][1]
        if id(value) in outside.reached and not classes.is_plain(value):
            return outside.reached[id(value)].slot
        if classes.is_plain(value) and type(value) is not tuple:
            return value
        if id(value) not in self.seen:
            self.seen[id(value)] = value, self._fresh(value)
        return self.seen[id(value)][1]

    def _claim(self, cell: Cell) -> None:
        """The host makes a new list of each run, so two must not be of the same items."""
        if not self._listed.isdisjoint((cell, *cell.kin)):
            raise TraceError(
                f"cannot {self.purpose} two lists that may share their items; copy one"
            )
        self._listed |= {cell, *cell.kin}

    def _fresh(self, value: Any) -> Any:
        kind = type(value)
        if issubclass(kind, Tracer):
            return self._array(value)
        if kind is DeviceNumber:
            return self._make(value.kind, self.result(Tracer(value.node)))
        if kind is SparseTracer:
            return self.built(value.forced())
        if is_stand_in(value) or kind is extents.Expr:
            return self.result(value)
        if kind is np.ndarray and not value.dtype.hasobject:
            return self._plain_array(value)
        if kind is Callback:
            return self.built(value.function)
        if kind is MethodType:
            return self._make(MethodType, *map(self.built, (value.__func__, value.__self__)))
        if kind is functools.partial:
            return self._make(_partial, *map(self.built, (value.func, value.args, value.keywords)))
        if classes.is_tuple(kind):
            return self._make(containers.make_tuple, kind, *map(self.built, value))
        if kind in classes.CONTAINERS:
            made = self._make(kind, *map(self.built, containers.settings(value)))
            self.seen[id(value)] = value, made  # it may hold itself
            items = map(self.built, containers.content(value))
            self._make(self.filling(containers.fill), made, *items)
            return made
        if classes.is_transparent(kind):
            return self._instance(value)
        return self._foreign(value)

    def _instance(self, value: Any) -> Built:
        kind = type(value)
        made = self._make(classes.blank, kind)
        self.seen[id(value)] = value, made
        if attributes := getattr(value, "__dict__", None) if kind.__dictoffset__ else None:
            items = map(self.built, containers.content(attributes))
            self._make(containers.fill, self._make(vars, made), *items)
        for member in classes.slots_of(kind):
            if hasattr(value, member.__name__):
                self._make(member.__set__, made, self.built(member.__get__(value)))
        return made

    def _foreign(self, value: Any) -> Any:
        """An object that cannot be made again. It serves this call if it holds no stand-in."""
        plain = isinstance(value, type) or (type(value) is FunctionType and not value.__closure__)
        if isinstance(value, Iterator) or any(map(is_stand_in, _held_by(value))):
            raise self.refusal(value)
        if not (plain or classes.is_fixed(value)) or (type(value) is FunctionType and not plain):
            self._outside.give_up()
        return value

    def refusal(self, value: Any) -> TraceError:
        verb, _, place = self.purpose.partition(" ")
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
        root = self.roots.get(id(tracer.cell))
        whole = not (tracer.scalar or tracer.path)
        if root is not None and root.slot is not None and (whole or tracer is root.tracer):
            return root.slot
        if tracer.scalar or whole:
            return self.result(tracer)
        made = self._make(_itself, None)
        self._views.append((tracer, made))
        return made

    def resolve_views(self) -> None:
        """A stored view stays a view, wherever something else can reach its memory."""
        stored: dict[int, Result | Built | Slot] = {
            id(value.cell): operand
            for value, operand in self.seen.values()
            if issubclass(type(value), Tracer) and type(operand) is Result and not value.path
        }
        users = collections.Counter(id(view.cell) for view, _ in self._views)
        on_device = any(isinstance(root.real, DeviceArray) for root in self.roots.values())
        for view, made in self._views:
            root, key = self.roots.get(id(view.cell)), id(view.cell)
            whole = stored.get(key) if root is None or root.slot is None else root.slot
            on_host = (
                isinstance(root.real, np.ndarray) if type(whole) is Slot and root else not on_device
            )
            recipe = views.recipe_of(view) if on_host else None
            if recipe and whole is None and users[key] > 1:
                whole = stored[key] = self.result(Tracer(view.cell.node))
            if recipe and whole is not None and not (root and root.tracer.path):
                self.steps[made] = Step(recipe, (whole,))
                continue
            if (
                root
                and any(root is r for r in self._outside.arrays.state)
                and self._is_kept(root.tracer)
            ):
                raise TraceError(
                    f"cannot store a view of {root.name}, which is on a device; store a copy"
                )
            self.steps[made] = Step(_itself, (self.result(view),))

    def _is_kept(self, tracer: Tracer) -> bool:
        outside = self._outside
        shadows = [each.shadow for each in outside.reached.values() if each.shadow is not None]
        held = containers.within([*shadows, *(each.value for each in outside.variables.values())])
        return any(each is tracer for each in held)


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
