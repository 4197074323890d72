"""Decides where each value is computed, in one sweep from the results back to the arguments.

When an op's turn comes, every site that wants its elements is known. It is then either computed at
those sites, which makes its operands wanted there, or stored by an earlier kernel and read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.dialects import array, function
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Shape
from castwise.ir.index_maps import long_axes, on_long_axes
from castwise.ir.interfaces import Alias, Generator, Lookup, Movement, Pointwise, Source
from castwise.ir.op import Op, ops_of, yielded
from castwise.ir.sizes import Sizes, undecided
from castwise.ir.types import type_of
from castwise.passes.fuse.costs import estimate
from castwise.passes.fuse.plan import (
    PICKED,
    Computation,
    Demand,
    Level,
    Patch,
    PlannedBuffer,
    PlannedKernel,
    Site,
    Store,
)
from castwise.passes.fuse.policy import Policy

_NEARBY_KERNELS = 8
"""How many of the latest kernels a value may join. The limit keeps planning linear."""


def _symbols(bounds: Bounds) -> Shape:
    return tuple(extents.symbol(name) for name, _ in bounds)


class Planner:
    def __init__(self, func: FuncOp, sizes: Sizes) -> None:
        block = self.block = func.body.block
        self.sizes = sizes
        self.costs = estimate(block)
        self.policy = Policy(function.target_of(func), sizes, self.costs)
        self.kernels: list[PlannedKernel] = []
        self.demands: dict[SSAValue, list[Demand]] = defaultdict(list)
        self.sinks: dict[SSAValue, list[PlannedBuffer]] = defaultdict(list)
        self.patches: dict[SSAValue, Patch] = {}
        self.arguments: dict[SSAValue, PlannedBuffer] = {
            argument: PlannedBuffer(type_of(argument), port.order)
            for argument, port in zip(block.args, function.argument_ports(func))
        }
        self.results = [PlannedBuffer(type_of(value)) for value in yielded(block)]
        self.taken = extents.names(*(n for b in self.arguments.values() for n in b.type.shape))
        self.taken |= sizes.values.keys()

    def run(self) -> None:
        for value, buffer in zip(yielded(self.block), self.results):
            if not self.sizes.is_empty(buffer.type.shape):
                self.sinks[self._unreshaped(value)].append(buffer)

        def rank(op: Op) -> tuple[int, bool]:
            return self.costs[op.results[0]].depth, not isinstance(op, array.FoldOp)

        for op in reversed(sorted(ops_of(self.block), key=rank)):
            self._plan(op)
        for argument, buffer in self.arguments.items():
            if argument in self.sinks:
                home = self._place(buffer.type.shape, self._overwriter([argument]), "")
                self._store(argument, home, None)
            for demand in self.demands[argument]:
                demand.buffer = buffer

    def _unreshaped(self, value: SSAValue) -> SSAValue:
        """A value with the same elements in C order, which needs no division to index."""
        while isinstance(op := value.owner, array.ReshapeOp):
            source = op.source
            if source in self.arguments and self.arguments[source].order:
                break
            value = source
        return value

    def _want(self, value: SSAValue, site: Site, whole: bool = False) -> Demand:
        demand, kernel = Demand(value, site, whole), site.level.kernel
        self.demands[value].append(demand)
        if not isinstance(value.owner, array.ConstantOp):
            kernel.ports.add(value)
            kernel.ports.update(extents.names(*type_of(value).shape))
        return demand

    def _plan(self, op: Op) -> None:
        demands = [demand for value in op.results for demand in self.demands.pop(value, ())]
        if not demands and not any(value in self.sinks for value in op.results):
            return
        if isinstance(op, array.FoldOp) and op.running.data:
            self._plan_scan(op, demands)
            return
        if isinstance(op, array.UpdateOp) and self._plan_in_place(op, demands):
            return
        for demand in demands:
            if not demand.whole and self.policy.wants_rows(op, demand.site):
                self._split(demand.site)
        sites: dict[Site, list[Demand]] = defaultdict(list)
        for demand in demands:
            if not demand.whole:
                level, position, guarded = demand.site
                sites[Site(level.outermost_for(position), position, guarded)].append(demand)
        for site in [site for site in sites if site.guarded]:
            if (inside := site._replace(guarded=False)) in sites:
                sites[inside] += sites.pop(site)
        gathered = any(demand.whole for demand in demands)
        why = "it is indexed by an array" if gathered else self.policy.objection(op, list(sites))
        overwriter = self._overwriter(op.results)
        last, loaded = overwriter, []
        if why:
            last = max(last, *(demand.site.level.kernel.number for demand in demands))
            sites = {site: sites[site] for site in sites if site.level.kernel.number == last}
            stays = last > overwriter and any(site.covers(op.type.shape) for site in sites)
            if gathered or not stays or self.policy.objection(op, list(sites)):
                sites = {}
            kept = {demand for group in sites.values() for demand in group}
            loaded = [demand for demand in demands if demand not in kept]
        self._read(loaded)
        if stored := [value for value in op.results if value in self.sinks]:
            early = (site for site in sites if site.level.kernel.number > overwriter)
            home = next((site for site in early if site.covers(op.type.shape)), None)
            if home is None and isinstance(op, array.InterleaveOp):
                self._store_parts(op, self._place(op.type.shape[:-1], last, why))
            else:
                home = home or self._place(op.type.shape, last, why, op)
                home.level.kernel.why = home.level.kernel.why or why
                for value in stored:
                    self._store(value, home, op)
                    sites.setdefault(home, []).extend(self.demands.pop(value))
        for site, served in sites.items():
            site.level.kernel.ports.difference_update(op.results)
            self._compute(Computation(op, site, served))

    def _read(self, demands: list[Demand]) -> None:
        for demand in demands:
            if (buffer := self._readable(demand)) is None:
                self.sinks[demand.value].append(buffer := PlannedBuffer(type_of(demand.value)))
            demand.buffer = buffer

    def _readable(self, demand: Demand) -> PlannedBuffer | None:
        patch = self.patches.get(demand.value)
        lost = patch.buffer if patch and not patch.spares(demand) else None
        return next((b for b in self.sinks.get(demand.value, ()) if b is not lost), None)

    def _overwriter(self, values: Sequence[SSAValue]) -> int:
        """The number of the earliest kernel that patches one of the values' buffers, or -1."""
        patches = (self.patches[value] for value in values if value in self.patches)
        return max((patch.site.level.kernel.number for patch in patches), default=-1)

    def _plan_in_place(self, op: array.UpdateOp, demands: list[Demand]) -> bool:
        """Stores the base in the result's own buffer, and then writes only the part over it."""
        base, part, result = op.base, op.part, op.result
        buffers = {*self.sinks.get(result, ()), *map(self._readable, demands)}
        if len(buffers) > 1 or base in self.patches or not self.policy.prefers_in_place(op):
            return False
        self._read(demands)
        (buffer,), shape = self.sinks[result], type_of(op.part).shape
        launch = self._launch(shape, "it writes a small part of a large array in place")
        site = Site(launch, on_long_axes(shape, _symbols(launch.bounds)))
        self.patches[base] = patch = Patch(op, site, buffer)
        self._write(result, self._want(part, site), patch.position, op)
        self.sinks[base].append(buffer)
        return True

    def _store(self, value: SSAValue, site: Site, op: Op | None) -> None:
        self._write(value, self._want(value, site), site.position, op)

    def _store_parts(self, op: array.InterleaveOp, site: Site) -> None:
        for k, part in enumerate(op.parts):
            self._write(op.results[0], self._want(part, site), (*site.position, k), op)

    def _write(self, value: SSAValue, demand: Demand, position: Shape, op: Op | None) -> None:
        kernel = demand.site.level.kernel
        for buffer in self.sinks[value]:
            at = buffer.address(position, type_of(value).shape)
            kernel.actions.append(Store(demand, buffer, at, op))
            kernel.ports.add(buffer)

    def _place(self, shape: Shape, after: int, why: str, op: Op | None = None) -> Site:
        """A site that visits all of `shape`, in a kernel whose number is above `after`."""
        for kernel in reversed(self.kernels[max(after + 1, len(self.kernels) - _NEARBY_KERNELS) :]):
            if (space := kernel.spaces.get(long_axes(shape))) and self.policy.has_room(kernel, 8):
                site = space._replace(position=on_long_axes(shape, space.position))
                if op is None or not self.policy.objection(op, [site]):
                    return site
        launch = self._launch(shape, why)
        launch.kernel.spaces[long_axes(shape)] = Site(launch, _symbols(launch.bounds))
        return Site(launch, on_long_axes(shape, _symbols(launch.bounds)))

    def _launch(self, shape: Shape, why: str) -> Level:
        kernel = PlannedKernel(len(self.kernels), why)
        self.kernels.append(kernel)
        kernel.launch = Level(kernel, None, self._variables(kernel, (), shape))
        return kernel.launch

    def _variables(self, kernel: PlannedKernel, outer: Sequence[str], shape: Shape) -> Bounds:
        key = (tuple(outer), long_axes(shape))
        if key not in kernel.variables:
            letter = "j" if kernel.variables else "i"
            used = self.taken | {name for known in kernel.variables.values() for name, _ in known}
            free = (f"{letter}{k}" for k in range(len(used) + len(shape)))
            kernel.variables[key] = tuple(zip((n for n in free if n not in used), key[1]))
        return kernel.variables[key]

    def _split(self, site: Site) -> None:
        """Launches over the variables of `site` alone, and loops over the others."""
        kernel, used = site.level.kernel, extents.names(*site.position)
        rest = kernel.rest = kernel.launch
        outer = tuple(bound for bound in rest.bounds if bound[0] in used)
        rest.trailing = rest.bounds[: len(outer)] == outer
        rest.bounds = tuple(bound for bound in rest.bounds if bound not in outer)
        launch = rest.parent = kernel.launch = Level(kernel, None, outer)
        kernel.variables[tuple(launch.ranges), tuple(n for _, n in rest.bounds)] = rest.bounds
        kernel.spaces[tuple(n for _, n in outer)] = Site(launch, _symbols(outer))

    def _plan_scan(self, op: array.FoldOp, demands: list[Demand]) -> None:
        self._read(demands)
        (axis,), shape = op.axes.data, op.type.shape
        kept = shape[:axis] + shape[axis + 1 :]
        launch = self._launch(kept, "a scan runs in order" if demands else "")
        kernel, outer = launch.kernel, on_long_axes(kept, _symbols(launch.bounds))
        kernel.scans = True
        ((name, _),) = self._variables(kernel, list(launch.ranges), (2,))
        loop = Level(kernel, launch, ((name, shape[axis]),))
        site = Site(loop, (*outer[:axis], extents.symbol(name), *outer[axis:]))
        step = Computation(op, site, [], loop=loop)
        for value in op.results:
            if value in self.sinks:
                self._store(value, site, op)
                step.serves += self.demands.pop(value)
        step.operands = [self._want(value, site) for value in op.items]
        step.operands += [self._want(value, Site(launch, ())) for value in op.identities]
        kernel.actions.append(step)

    def _compute(self, step: Computation) -> None:
        op, site = step.op, step.site
        site.level.kernel.actions.append(step)
        if isinstance(op, Movement):
            self._move(step, op)
        elif isinstance(op, Lookup):
            if not self.sizes.is_empty(type_of(op.source).shape):
                step.operands.append(self._want(*self._gathered(op, site), whole=True))
                step.operands.append(self._want(op.indices, site))
        elif isinstance(op, array.FoldOp):
            self._fold(step, op)
        else:
            assert isinstance(op, Generator | Pointwise)
            step.operands = [self._want(operand, site) for operand in op.operands]

    def _move(self, step: Computation, op: Movement) -> None:
        """Wants each source that may be the one, up to the first that must be."""
        level, position, guarded = step.site
        for source in op.sources(position, self.sizes):
            tests = undecided(source.when, level.ranges) if source.when else ()
            if tests is None:
                continue
            outside = guarded or (bool(tests) and not source.inside)
            site = Site(level, self._position(source, level.kernel), outside)
            step.operands.append(self._want(source.operand, site))
            if not tests:
                return
            step.choices.append(tests)
        raise op.error("gives no source for some of its elements")

    def _position(self, source: Source, kernel: PlannedKernel) -> Shape:
        kernel.wide |= not self.sizes.fits_int32(source.largest)
        return source.position

    def _gathered(self, op: Lookup, site: Site) -> tuple[SSAValue, Site]:
        """The furthest value behind views whose address is still a steady function of the index."""
        value, position = op.source, op.source_position(site.position, extents.symbol(PICKED))
        found = value, site._replace(position=position)
        while isinstance(view := value.owner, Alias):
            value = view.source
            position = self._position(view.source_of(position), site.level.kernel)
            buffer = self.arguments.get(value) or PlannedBuffer(type_of(value))
            if extents.coefficient(buffer.address(position, buffer.type.shape), PICKED) is not None:
                found = value, site._replace(position=position)
        return found

    def _fold(self, step: Computation, op: array.FoldOp) -> None:
        level, position, guarded = step.site
        shape, kernel = op.item_shape, level.kernel
        if not self.sizes.is_empty(reduced := tuple(shape[axis] for axis in op.axes.data)):
            key = self.policy.loop_key(op)
            if key not in level.loops:
                bounds = self._variables(kernel, list(level.ranges), reduced)
                level.loops[key] = Level(kernel, level, bounds, trailing=self.policy.trails(op))
            loop = step.loop = level.loops[key]
            loop.folds.append(step)
            inner, outer = iter(on_long_axes(reduced, _symbols(loop.bounds))), iter(position)
            at = tuple(next(inner if axis in op.axes.data else outer) for axis in range(len(shape)))
            site = Site(loop, at, guarded)
            if site.covers(shape):
                moving = tuple(index for index, extent in zip(at, shape) if extent != 1)
                kernel.spaces.setdefault(long_axes(shape), Site(loop, moving))
            step.operands = [self._want(value, site) for value in op.items]
        step.operands += [self._want(value, Site(level, ())) for value in op.identities]
