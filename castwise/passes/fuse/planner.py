"""Decides where each value is computed, in one sweep from the results back to the arguments.

When an op's turn comes, every site that wants its elements is known. It is then either computed at
those sites, which makes its operands wanted there, or stored by an earlier kernel and read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.ir import bends, extents
from castwise.ir.attributes import Bounds
from castwise.ir.extents import Index, Shape
from castwise.ir.index_maps import long_axes, on_long_axes
from castwise.ir.interfaces import Alias, Generator, Lookup, Movement, Pointwise, Source
from castwise.ir.op import Op
from castwise.ir.sizes import Sizes, undecided
from castwise.ir.types import type_of
from castwise.passes.fuse import scans
from castwise.passes.fuse.overwrites import Overwrites
from castwise.passes.fuse.plan import (
    INDEXED,
    PICKED,
    Access,
    Computation,
    Demand,
    Level,
    PlannedBuffer,
    PlannedKernel,
    Site,
    Store,
)
from castwise.passes.fuse.segment import Residence, Segment

_NEARBY_KERNELS = 8
"""How many of the latest kernels a value may join. The limit keeps planning linear."""

_IN_PLACE = "it writes a part of an array in place"
_SCANNED = "it is a scan, and is not used element by element in its own order"
_OVERWRITTEN = "it reads elements that an update in place overwrites"


def _symbols(bounds: Bounds) -> Shape:
    return tuple(extents.symbol(name) for name, _ in bounds)


def _with_safe_divisors(index: Index, sizes: Sizes) -> Index:
    """A moving extent can be 0, at a step where no element is wanted."""

    def safe(atom: extents.Atom) -> Index:
        if isinstance(atom, str):
            return extents.symbol(atom)
        left, right = (_with_safe_divisors(side, sizes) for side in atom[2:])
        if atom.function == "floordiv" and sizes.moves(right):
            right = extents.maximum(right, 1)
        return extents.call(atom.function, left, right)

    terms = extents.terms(index).items()
    return sum(extents.product([factor, *map(safe, atoms)]) for atoms, factor in terms)


def plan(segment: Segment) -> Planner:
    """Hopes that no update in place reads what it overwrites, and plans again if some do."""
    planner = Planner(segment)
    planner.run()
    if clashes := planner.overwrites.clashes:
        planner = Planner(segment, frozenset(clashes))
        planner.run()
    return planner


class Planner:
    def __init__(self, segment: Segment, staged: frozenset[Op] = frozenset()) -> None:
        self.segment, self.staged = segment, staged
        self.sizes = segment.sizes
        self.residence = Residence(segment, staged)
        self.policy = self.residence.policy
        self.overwrites = Overwrites(self.sizes)
        self.kernels: list[PlannedKernel] = []
        self.demands: dict[SSAValue, list[Demand]] = defaultdict(list)
        self.sinks: dict[SSAValue, list[PlannedBuffer]] = defaultdict(list)

    def run(self) -> None:
        for value, buffer in self.residence.to_store:
            self.sinks[value].append(buffer)
        for op in reversed(self.residence.order()):
            self._plan(op)
        for value in self.segment.inputs:
            self._plan_resident(value)

    def _want(self, value: SSAValue, site: Site, stored: str = "") -> Demand:
        demand, kernel = Demand(value, site, stored), site.level.kernel
        self.demands[value].append(demand)
        if not isinstance(value.owner, array.ConstantOp):
            kernel.ports.add(value)
            kernel.ports.update(extents.names(*type_of(value).shape))
        return demand

    def _plan(self, op: Op) -> None:
        if isinstance(op, array.UpdateOp) and op in self.residence.in_place:
            self._plan_in_place(op)
            return
        demands = [demand for value in op.results for demand in self.demands.pop(value, ())]
        if not demands and not any(value in self.sinks for value in op.results):
            return
        if isinstance(op, array.FoldOp) and op.running.data:
            self._plan_scan(op, demands)
            return
        for demand in demands:
            if not demand.stored and self.policy.wants_rows(op, demand.site):
                self._split(demand.site)
        sites: dict[Site, list[Demand]] = defaultdict(list)
        for demand in demands:
            if not demand.stored:
                level, position, guarded = demand.site
                sites[Site(level.outermost_for(position), position, guarded)].append(demand)
        for site in [site for site in sites if site.guarded]:
            if (inside := site._replace(guarded=False)) in sites:
                sites[inside] += sites.pop(site)
        late = [d for site in list(sites) if not self._in_time(op, site) for d in sites.pop(site)]
        forced = next((demand.stored for demand in demands if demand.stored), "")
        why = forced or self.policy.objection(op, list(sites))
        why = why or self.policy.reason_to_keep(op, list(sites), op.results[0] in self.sinks)
        overwriter = max(
            [self._overwriter(op.results), *(d.site.level.kernel.number for d in late)]
        )
        last, loaded = overwriter, late
        if why:
            last = max(last, *(demand.site.level.kernel.number for demand in demands))
            sites = {site: sites[site] for site in sites if site.level.kernel.number == last}
            stays = last > overwriter and any(site.covers(op.type.shape) for site in sites)
            if forced or not stays or self.policy.objection(op, list(sites)):
                sites = {}
            kept = {demand for group in sites.values() for demand in group}
            loaded = [demand for demand in demands if demand not in kept]
        self._read(loaded)
        if self.residence.is_flag(op):
            last = max(last, self._earliest_work())
        why = why or (_OVERWRITTEN if late else "")
        if stored := [value for value in op.results if value in self.sinks]:
            early = (site for site in sites if site.level.kernel.number > overwriter)
            whole = (site for site in early if site.covers(op.type.shape))
            home = next((site for site in whole if not self.policy.stores_across(op, site)), None)
            if home is None and isinstance(op, array.InterleaveOp):
                self._store_parts(op, self._place(op.type.shape[:-1], last, why))
            else:
                home = home or self._place(op.type.shape, last, why, partial(self._suits, op))
                home.level.kernel.why = home.level.kernel.why or why
                for value in stored:
                    self._store(value, home, op)
                    sites.setdefault(home, []).extend(self.demands.pop(value))
        for site, served in sites.items():
            site.level.kernel.ports.difference_update(op.results)
            self._compute(Computation(op, site, served))

    def _earliest_work(self) -> int:
        """The number of the earliest kernel that stores or reduces anything but flags, or -1."""

        def works(kernel: PlannedKernel) -> bool:
            ops = (a.op for a in kernel.actions if type(a) is Store or type(a.op) is array.FoldOp)
            return not all(op and self.residence.is_flag(op) for op in ops)

        return next((kernel.number for kernel in reversed(self.kernels) if works(kernel)), -1)

    def _suits(self, op: Op, site: Site) -> bool:
        if self.policy.stores_across(op, site):
            return False
        return not self.policy.objection(op, [site]) and self._in_time(op, site, trial=True)

    def _in_time(self, op: Op, site: Site, trial: bool = False) -> bool:
        """Whether `op` can be computed at `site`, if it takes part of an updated array."""
        if not self.overwrites.of or not isinstance(op, array.ViewOp | Lookup):
            return True
        value, position = op.source, site.position
        position = position if isinstance(op, Lookup) else op.source_of(position).position
        while value not in self.residence.buffers and isinstance(view := value.owner, Alias):
            value = view.source
            position = position if isinstance(op, Lookup) else view.source_of(position).position
        if (buffer := self.residence.buffers.get(value)) is None:
            return True
        demand = Demand(value, site._replace(position=position), INDEXED * isinstance(op, Lookup))
        return self.overwrites.spare(demand, buffer, trial)

    def _read(self, demands: list[Demand]) -> None:
        for demand in demands:
            value = demand.value
            own = self.residence.buffers.get(value)
            buffers = (each for each in (own, *self.sinks.get(value, ())) if each)
            buffer = next((each for each in buffers if self._serves(each, demand)), None)
            if buffer is None:
                self.sinks[value].append(buffer := self._temporary(value))
            demand.buffer = buffer
            self.overwrites.loads[buffer].append(demand)

    def _serves(self, buffer: PlannedBuffer, demand: Demand) -> bool:
        if demand.picked and extents.coefficient(demand.access(buffer).at, PICKED) is None:
            return False
        return self.overwrites.spare(demand, buffer)

    def _temporary(self, value: SSAValue) -> PlannedBuffer:
        return PlannedBuffer.holding(self.sizes, type_of(value))

    def _overwriter(self, values: Sequence[SSAValue]) -> int:
        """The number of the earliest kernel that updates one of the values in place, or -1."""
        return max(map(self.overwrites.kernel_of, values))

    def _plan_resident(self, value: SSAValue) -> int:
        """Reads a value that is in memory. Gives the number of the earliest kernel that does."""
        buffer, demands = self.residence.buffers[value], self.demands.pop(value, [])
        self._read(demands)
        if value in self.sinks:
            copied = (d.site.level.kernel.number for d in demands if d.buffer is not buffer)
            why = _OVERWRITTEN if value in self.overwrites.of else ""
            home = self._place(type_of(value).shape, max([self._overwriter([value]), *copied]), why)
            self._store(value, home, None)
            for demand in self.demands.pop(value):
                demand.buffer = buffer
                self.overwrites.loads[buffer].append(demand)
                demands.append(demand)
        return max((demand.site.level.kernel.number for demand in demands), default=-1)

    def _plan_in_place(self, op: array.UpdateOp) -> None:
        """Writes only the part, in the buffer that holds the base."""
        base, buffer = self.residence.in_place[op], self.residence.buffers[op.result]
        shape, reader = type_of(op.part).shape, self._plan_resident(op.result)
        if (
            reader < 0
            and op.result not in self.overwrites.of
            and op.result not in self.residence.left
        ):
            return

        def access(site: Site) -> Access:
            position = tuple(extents.at_position(index, site.position) for index in op.at.data)
            return buffer.access(site.level, position, op.type.shape)

        def fits(site: Site) -> bool:
            return self.overwrites.can_precede(access(site), op.result)

        site = self._place(shape, reader, _IN_PLACE, fits)
        part = self._want(op.part, site, _OVERWRITTEN if op in self.staged else "")
        self.overwrites.add(base, self._put(part, buffer, access(site), op), op.result)
        if self.residence.buffers.get(base) is not buffer:
            self.sinks[base].append(buffer)

    def _store(self, value: SSAValue, site: Site, op: Op | None) -> None:
        self._write(value, self._want(value, site), site.position, op)

    def _store_parts(self, op: array.InterleaveOp, site: Site) -> None:
        for k, part in enumerate(op.parts):
            self._write(op.results[0], self._want(part, site), (*site.position, k), op)

    def _write(self, value: SSAValue, demand: Demand, position: Shape, op: Op | None) -> None:
        for buffer in self.sinks[value]:
            access = buffer.access(demand.site.level, position, type_of(value).shape)
            self._put(demand, buffer, access, op)

    def _put(self, demand: Demand, buffer: PlannedBuffer, access: Access, op: Op | None) -> Store:
        kernel, store = demand.site.level.kernel, Store(demand, buffer, access, op)
        kernel.actions.append(store)
        kernel.ports.add(buffer)
        self.overwrites.stores[buffer].append(store)
        return store

    def _place(
        self, shape: Shape, after: int, why: str, fits: Callable[[Site], bool] = lambda _: True
    ) -> Site:
        """A site that visits all of `shape`, in a kernel whose number is above `after`."""
        first = max(after + 1, len(self.kernels) - _NEARBY_KERNELS, self.overwrites.earliest)
        for kernel in reversed(self.kernels[first:]):
            if (space := kernel.spaces.get(long_axes(shape))) and self.policy.has_room(kernel, 8):
                site = space._replace(position=on_long_axes(shape, space.position))
                if fits(site):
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
            used = {name for known in kernel.variables.values() for name, _ in known}
            used |= self.segment.names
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
        """Scans in the earliest kernel that wants the prefixes, or else in one before that."""
        (axis,), shape = op.axes.data, op.type.shape
        depth = self.policy.costs[op.results[0]].depth

        def suits(site: Site) -> bool:
            return scans.can_run(site, shape, axis, depth)

        overwriter = self._overwriter(op.results)
        last = max([overwriter, *(demand.site.level.kernel.number for demand in demands)])
        served = [demand for demand in demands if demand.site.level.kernel.number == last]
        sites = {demand.site for demand in served}
        if (
            len(sites) == 1
            and not any(demand.stored for demand in served)
            and overwriter < last >= self.overwrites.earliest
            and self.policy.has_room(self.kernels[last], 8)
            and suits(served[0].site)
        ):
            site = served[0].site
        else:
            site, served = self._place(shape, last, "", suits), []
        loaded = [demand for demand in demands if demand not in served]
        self._read(loaded)
        kernel = site.level.kernel
        kernel.why = kernel.why or _SCANNED * bool(loaded)
        if kernel.scans is None:
            ((spare, _),) = self._variables(kernel, list(site.level.ranges), (2,))
            site = scans.begin(site, axis, depth, spare)
        for value in op.results:
            if value in self.sinks:
                self._store(value, site, op)
                served += self.demands.pop(value)
        kernel.ports.difference_update(op.results)
        operands = [self._want(value, site) for value in op.items]
        operands += [self._want(value, Site(kernel.launch, ())) for value in op.identities]
        kernel.actions.append(Computation(op, site, served, operands))

    def _compute(self, step: Computation) -> None:
        op, site = step.op, step.site
        kernel = site.level.kernel
        kernel.actions.append(step)
        if site.level is kernel.launch and site.covers(op.type.shape):
            kernel.awaits = max(kernel.awaits, self.policy.costs[op.results[0]].product)
        if isinstance(op, Movement):
            self._move(step, op)
        elif isinstance(op, Lookup):
            if not self.sizes.is_empty(type_of(op.source).shape):
                step.operands.append(self._want(*self._gathered(op, site), INDEXED))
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
            outside = guarded or (bool(tests) and not source.inside) or self._may_stray(op)
            moved = self._position(source, level.kernel)
            if isinstance(op, array.ExtendOp):
                moved = tuple(bends.composed(index, level.ranges, self.sizes) for index in moved)
            site = Site(level, moved, outside)
            step.operands.append(self._want(source.operand, site))
            if not tests:
                return
            step.choices.append(tests)
        raise op.error("gives no source for some of its elements")

    def _may_stray(self, op: Movement) -> bool:
        """Whether a view that is empty at some step would then be read outside its loop."""
        if not isinstance(op, array.ViewOp) or not self.sizes.moves(*op.type.shape):
            return False
        used, axes = extents.names(*op.at.data), extents.by_axis(op.type.shape)
        return any(name not in used and self.sizes.moves(n) for name, n in axes.items())

    def _position(self, source: Source, kernel: PlannedKernel) -> Shape:
        kernel.wide |= not self.sizes.fits_int32(source.largest)
        if self.sizes.moves(source.largest):
            return tuple(_with_safe_divisors(index, self.sizes) for index in source.position)
        return source.position

    def _gathered(self, op: Lookup, site: Site) -> tuple[SSAValue, Site]:
        """The furthest value behind views whose address is still a steady function of the index."""
        value, position = op.source, op.source_position(site.position, extents.symbol(PICKED))
        found = value, site._replace(position=position)
        while value not in self.segment.inputs and isinstance(view := value.owner, Alias):
            value = view.source
            position = self._position(view.source_of(position), site.level.kernel)
            buffer = self.residence.buffers.get(value) or self._temporary(value)
            address = buffer.address(position, type_of(value).shape)
            if extents.coefficient(address, PICKED) is not None:
                found = value, site._replace(position=position)
        return found

    def _fold(self, step: Computation, op: array.FoldOp) -> None:
        level, position, guarded = step.site
        shape, kernel = op.item_shape, level.kernel
        if not self.sizes.is_empty(reduced := tuple(shape[axis] for axis in op.axes.data)):
            key = self.policy.loop_key(op)
            if self.policy.takes_the_kernel(op, step.site):
                kernel.product = op
            if key not in level.loops:
                bounds = self._variables(kernel, list(level.ranges), reduced)
                level.loops[key] = Level(kernel, level, bounds, trailing=self.policy.trails(op))
            loop = step.loop = level.loops[key]
            loop.folds.append(step)
            inner, outer = iter(on_long_axes(reduced, _symbols(loop.bounds))), iter(position)
            at = tuple(next(inner if axis in op.axes.data else outer) for axis in range(len(shape)))
            site = Site(loop, at, guarded)
            if site.covers(shape) and not (kernel.product or kernel.scans):
                moving = tuple(index for index, extent in zip(at, shape) if extent != 1)
                kernel.spaces.setdefault(long_axes(shape), Site(loop, moving))
            step.operands = [self._want(value, site) for value in op.items]
        step.operands += [self._want(value, Site(level, ())) for value in op.identities]
