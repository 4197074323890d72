"""Runs a pass on each launch alone, and remembers what became of it.

A launch is copied into a function of its own, so nothing else in the program can shape its code.
One that was met before, on other lines or in another program, is then not lowered again.
A function of one launch gains nothing from that when it is edited, and so does not pay for it.
"""

from __future__ import annotations

import dataclasses
import itertools
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, BlockArgument, Region, SSAValue

from castwise.dialects import function, kernel, ocl
from castwise.dialects.function import Port
from castwise.ir import extents
from castwise.ir.attributes import Bounds, TensorType
from castwise.ir.dtypes import BOOL
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op, indices_of, ops_of, yielded
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.analysis import op_count
from castwise.rewriting.fingerprints import fingerprint
from castwise.rewriting.loops import size_names

_Op = TypeVar("_Op", bound=Op)

_CALLING = (ocl.LaunchOp, kernel.StepsOp)
_REMEMBERED_OPS = 20_000
"""About 20 MB."""


class _Outcome(NamedTuple):
    """What a pass made of a launch. Nothing changes it: each use takes a copy."""

    alone: FuncOp
    locations: Sequence[LocationAttr]
    """Those of the launch that it was made from."""
    size: int


class _Memory:
    """The most recently used outcomes."""

    def __init__(self) -> None:
        self._outcomes: OrderedDict[Hashable, _Outcome] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], _Outcome]) -> _Outcome:
        outcome = self._outcomes.get(key) or make()
        with self._lock:
            self._size += 0 if self._outcomes.pop(key, None) else outcome.size
            self._outcomes[key] = outcome
            while self._size > _REMEMBERED_OPS:
                self._size -= self._outcomes.popitem(last=False)[1].size
        return outcome


_MEMORY = _Memory()


def _buffers_of(launch: kernel.LaunchOp) -> list[SSAValue]:
    operands = (value for op in launch.walk() for value in op.operands)
    return list(dict.fromkeys(filter(kernel.is_buffer, operands)))


def _drop_positions(launch: kernel.LaunchOp) -> None:
    """They serve the dependence analysis alone, and would keep variables from being merged."""
    for op in launch.walk():
        if isinstance(op, kernel.LoadOp | kernel.StoreOp):
            op.properties.pop("position", None)


class _Symbols:
    """Names a function's kernels, and keeps one for each key."""

    def __init__(self, func: FuncOp) -> None:
        assert func.parent is not None
        self._func, self._module = func, func.parent
        words = re.findall(r"[A-Za-z][A-Za-z0-9]*", func.sym_name.data)
        stem = "_".join(words)[:48] or "function"
        taken = {op.symbol.data for op in self._module.ops if isinstance(op, ocl.KernelOp)}
        names = (f"{stem}_k{number}" for number in itertools.count())
        self._free = (name for name in names if name not in taken)
        self._known: dict[Hashable, str] = {}

    def add(self, made: ocl.KernelOp, key: Hashable) -> str:
        if key not in self._known:
            self._known[key] = next(self._free)
            made.set(symbol=self._known[key])
            self._module.insert_op_before(made, self._func)
        return self._known[key]


class Outliner:
    """`work` rewrites a function of one launch. It must do the same whenever `key` is the same."""

    def __init__(self, func: FuncOp, work: Callable[[FuncOp], None], key: Hashable) -> None:
        self.func, self.work = func, work
        self.sizes, self.ports = function.sizes_of(func), function.argument_ports(func)
        fixed = size_names(func, self.sizes) - self.sizes.moving.keys()
        self.unknown = sorted(fixed - self.sizes.values.keys())
        """The sizes whose values are not at hand. Only answers about these follow assumptions."""
        options = dataclasses.replace(function.options_of(func), demoted_at="", raised="")
        values = tuple(self.sizes.values.items())
        self.context = key, options, function.target_of(func), values, tuple(self.unknown)
        self.symbols = _Symbols(func)
        self.called: dict[Hashable, str] = {}

    def run(self, wanted: Callable[[kernel.LaunchOp], bool] | None = None) -> None:
        launches = [op for op in host_ops(self.func.body.block) if isinstance(op, kernel.LaunchOp)]
        launches = list(filter(wanted, launches))
        for launch in launches:
            _drop_positions(launch)
            buffers = _buffers_of(launch)
            if launches[1:]:
                self._replace_remembering(launch, buffers)
            else:
                self._splice(self._lower(launch), launch, buffers, None)
        function.set_sizes(self.func, self.sizes)

    def alone(self, launch: kernel.LaunchOp) -> FuncOp:
        """A copy of `launch` in a function of its own, which stands in a module of its own."""
        _drop_positions(launch)
        alone = self._outline(
            launch, _buffers_of(launch), Sizes(self.sizes.values, self._assumed())
        )
        ModuleOp([alone])  # for the kernels that it may get
        return alone

    def _port(self, buffer: SSAValue) -> Port | None:
        """What a kernel knows of an argument: whether it comes by value. None for an allocation."""
        if not isinstance(buffer, BlockArgument):
            return None
        port = self.ports[buffer.index]
        return Port(host=port.host, scalar=True) if port.scalar else Port()

    def _assumed(self) -> tuple[Condition, ...]:
        return tuple(self.sizes.assumed) if self.unknown else ()

    def _moving(self, launch: kernel.LaunchOp, buffers: list[SSAValue]) -> Bounds:
        """The moving names that `launch` uses, and those that their limits use."""
        if not self.sizes.moving:
            return ()
        indices = (i for op in launch.walk() if isinstance(op, Op) for i in indices_of(op))
        used = extents.names(*indices, *(n for buffer in buffers for n in type_of(buffer).shape))
        for name, limit in reversed(self.sizes.moving.items()):
            if name in used:
                used |= extents.names(limit)
        return tuple(bound for bound in self.sizes.moving.items() if bound[0] in used)

    def _lower(self, launch: kernel.LaunchOp) -> FuncOp:
        self.work(alone := self.alone(launch))
        return alone

    def _replace_remembering(self, launch: kernel.LaunchOp, buffers: list[SSAValue]) -> None:
        # Locations are told apart by identity, which is much quicker than by value.
        numbers: dict[int, int] = {}
        lines = tuple(numbers.setdefault(id(op.location), len(numbers)) for op in launch.walk())
        locations = list({id(op.location): op.location for op in launch.walk()}.values())
        taken = tuple((buffer.type, self._port(buffer)) for buffer in buffers)
        code = fingerprint(launch, buffers, places=False)

        def lower() -> _Outcome:
            alone = self._lower(launch)
            return _Outcome(alone, locations, op_count(alone.parent_op() or alone))

        moving = self._moving(launch, buffers)
        names = moving, tuple(name in self.sizes.sizing for name, _ in moving)
        outcome = _MEMORY.get((self.context, self._assumed(), names, taken, lines, code), lower)
        moved = {id(old): new for old, new in zip(outcome.locations, locations)}
        self._splice(outcome.alone, launch, buffers, moved)

    def _outline(self, launch: kernel.LaunchOp, buffers: list[SSAValue], sizes: Sizes) -> FuncOp:
        """A function that takes the launch's arguments, and returns the buffers that it shares."""
        arguments = [buffer for buffer in buffers if isinstance(buffer, BlockArgument)]
        binder = TensorType.of(Tensor(BOOL, tuple(map(extents.symbol, self.unknown))))
        block = Block(arg_types=[*(argument.type for argument in arguments), binder])
        inner: dict[SSAValue, SSAValue] = dict(zip(arguments, block.args))
        shared = [buffer for buffer in buffers if buffer not in inner]
        for buffer in shared:
            block.add_op(alloc := kernel.AllocOp.make((), [type_of(buffer)], {}))
            inner[buffer] = alloc.buffer
        block.add_ops([launch.clone(inner), end := ReturnOp(*map(inner.__getitem__, shared))])
        alone = FuncOp("launch", (block.arg_types, end.operand_types), Region(block))
        alone.attributes, alone.location = dict(self.func.attributes), launch.location
        function.set_level(alone, "kernel")
        function.set_sizes(alone, sizes)
        function.set_outer_names(alone, self._moving(launch, buffers), self.sizes.sizing)
        ports = [port for port in map(self._port, buffers) if port is not None]
        function.set_ports(alone, [*ports, Port()], ())
        return alone

    def _splice(
        self,
        alone: FuncOp,
        launch: kernel.LaunchOp,
        buffers: list[SSAValue],
        moved: Mapping[int, LocationAttr] | None,
    ) -> None:
        """Puts a copy of `alone` in the place of `launch`, with its locations `moved`.

        Without `moved` nothing remembers it, and so its kernels need no copy.
        """
        self.sizes.assumed.update(function.sizes_of(alone).assumed)
        block, host = alone.body.block, cast(Block, launch.parent)
        outer: dict[SSAValue, SSAValue] = {}
        outer.update(zip(block.args, (b for b in buffers if isinstance(b, BlockArgument))))
        outer.update(zip(yielded(block), (b for b in buffers if not isinstance(b, BlockArgument))))

        def copy_of(op: _Op) -> _Op:
            copy = op.clone(outer, clone_name_hints=False)
            if moved:
                for each in copy.walk():
                    each.location = moved.get(id(each.location), each.location)
            return copy

        def symbol_of(callee: ocl.KernelOp) -> str:
            if moved is None:
                cast(Block, callee.parent).detach_op(callee)
                return self.symbols.add(callee, callee)
            if (site := (callee, *moved.values())) not in self.called:
                made = copy_of(callee)
                self.called[site] = self.symbols.add(made, fingerprint(made))
            return self.called[site]

        for op in ops_of(block):
            if op.results and op.results[0] in outer:
                continue
            host.insert_op_before(copy := copy_of(op), launch)
            for old, new in zip(op.walk(), copy.walk()) if isinstance(op, _CALLING) else ():
                if isinstance(old, ocl.LaunchOp) and isinstance(new, ocl.LaunchOp):
                    new.set(kernel=symbol_of(old.callee()))
        host.erase_op(launch)
