"""Makes one launch of some host ops: its points, its memory, and its rounds."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from xdsl.ir import SSAValue

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor, type_of
from castwise.passes.map_loops import fuel
from castwise.passes.map_loops.copying import HostCopier, body_of
from castwise.passes.map_loops.dependence import allocated, written
from castwise.passes.map_loops.outline import Outline
from castwise.passes.map_loops.policy import Policy
from castwise.passes.map_loops.resuming import Resumption, copy
from castwise.passes.map_loops.sinking import Share, Sinker
from castwise.passes.map_loops.status import Status
from castwise.passes.map_loops.swapping import Pools
from castwise.rewriting.builder import Value

_MOST_FUEL = 2**29
_MOST_ROUNDS = 2**29
_CPU_POINTS = 64
_GPU_ITEMS = 2**18
"""The most work-items of a launch whose points each keep state."""
_SCRATCH_BYTES = 2**28


def _all(ops: Sequence[Op]) -> list[Op]:
    inner = (each for op in ops for region in op.regions for each in host_ops(region.block))
    return [*ops, *(each for each in inner if isinstance(each, kernel.HostOp | kernel.LaunchOp))]


class Launcher:
    """The launch has one point, unless it is of a `spread` loop: then its points share the steps.

    The buffers that `ops` allocate are used nowhere else. `fresh` ones have no content yet.
    """

    def __init__(
        self,
        out: HostCopier,
        policy: Policy,
        status: Status,
        ops: Sequence[Op],
        team: int,
        spread: kernel.StepsOp | None = None,
        fresh: Sequence[SSAValue] = (),
    ) -> None:
        self.out, self.status, self.ops, self.team = out, status, ops, team
        self.spread, self.fresh = spread, fresh
        local = allocated(ops)
        private: dict[SSAValue, Tensor] = {}
        self.pinned: dict[str, Index] = {}
        for buffer in local if spread else {**local, **written(ops)}:
            if (shape := policy.private_shape(buffer)) is not None:
                private[buffer] = Tensor(type_of(buffer).dtype, shape)
                named = zip(type_of(buffer).shape, shape)
                self.pinned |= {str(n): value for n, value in named if extents.is_name(n)}
        self.cached = [buffer for buffer in private if buffer not in local]
        # Filling and emptying a pool would take iterations that no fuel pays for.
        swaps = not spread and not out.target.max_iterations
        self.pools = pools = Pools(out, ops if swaps else (), private)
        self.pooled = [buffer for buffer in pools.buffers if buffer not in local]
        self.scratch = [b for b in local if b not in private and b not in pools.buffers]
        self.outline = Outline(ops, policy, team, spread, loops_on=bool(self.scratch))
        self.sinker = Sinker(out, self.outline, private, pools, status, team)

    def _point_count(self, steps: Index) -> Index:
        if self.spread not in self.outline.stops:
            return steps
        most: Index = _CPU_POINTS if self.out.target.cpu else _GPU_ITEMS // self.team
        if self.scratch:
            types = map(type_of, self.scratch)
            each = sum(extents.product(tensor.shape) * tensor.dtype.itemsize for tensor in types)
            room = _SCRATCH_BYTES // extents.maximum(1, each)
            most = extents.minimum(most, extents.maximum(1, room))
        return extents.minimum(steps, most)

    def emit(self, why: str, *, runs_once: bool) -> None:
        out, sinker = self.out, self.sinker
        steps = out.number_of(self.spread.over.data[0][1]) if self.spread else 1
        if steps == 0:
            return
        self.steps, self.points = steps, self._point_count(steps) if self.spread else 1
        capacity = (
            extents.maximum(1, self._point_count(out.sizes.most(steps))) if self.spread else 1
        )
        fails = any(isinstance(op, kernel.CheckOp) for op in _all(self.ops))
        self.clears = fails and self.status.prepare(by_kernel=runs_once and not self.spread)
        for buffer in self.scratch:
            dtype, shape, _ = type_of(buffer)
            out.values[buffer] = out.one(kernel.AllocOp, (), Tensor(dtype, (capacity, *shape)))
        wide = any(isinstance(op, kernel.LaunchOp) and op.wide.data for op in _all(self.ops))
        fields = {"team": self.team, "wide": wide, "why": why}
        if not self.outline.stops:
            out.launch([self.points], self._body, **fields)
            return

        counted = [op for op in self.outline.stops if op.settings["over"]]
        lasting = (b for live in self.outline.live.values() for b in live if b in sinker.private)
        buffers = list(dict.fromkeys([*self.cached, *lasting]))
        state: dict[Hashable, Tensor] = {buffer: sinker.private[buffer] for buffer in buffers}
        state |= {op: sinker.counter_type(op) for op in counted}
        if self.pools.buffers:
            state[self.pools] = self.pools.table_type
        sinker.state = {each: k for k, each in enumerate(state)}
        sinker.resumption = resumption = Resumption(out, list(state.values()), capacity)
        self._rounds(resumption, fields)

    def _rounds(self, resumption: Resumption, fields: dict[str, object]) -> None:
        out, target = self.out, self.out.target
        counter, granted = out.new_name(), out.new_name()
        self.resumes = Condition(extents.symbol(counter), "!=", 0)
        self.fuel = extents.symbol(granted)
        work = fuel.enough(body_of(self.spread) if self.spread else self.ops, out.sizes, self.team)
        if self.spread and work != -1:
            work = (work + 2) * extents.ceil_div(self.steps, extents.maximum(1, self.points))

        def one_round() -> None:
            self.status.unread |= any(isinstance(op, kernel.CheckOp) for op in _all(self.ops))
            if self.status.is_unread:  # after an error, a loop may never end
                out.only_if([self.resumes], self.status.report)
            out.launch([self.points], self._body, **fields)

        limit = target.max_iterations // 3 or _MOST_FUEL
        over = (counter, _MOST_ROUNDS), (granted, limit)
        block = out.statements(one_round)
        out.emit(kernel.RoundsOp, (resumption.unfinished,), (), (block,), over=over, work=work)

    def _body(self, point: Index) -> None:
        out, sinker, resumption = self.out, self.sinker, self.sinker.resumption
        pools = self.pools
        outer = {buffer: out.values[buffer] for buffer in self.cached}
        homes = {buffer: out.values[buffer] for buffer in self.pooled}
        out.values.update(pools.buffers)
        out.changing = {out.values[b].ssa for b in written(self.ops) if b in out.values}
        for buffer in self.scratch:
            out.offsets[buffer] = point * extents.product(type_of(buffer).shape)
        if self.spread:
            sinker.shares[self.spread] = self._share(point)

        def begin() -> None:
            if self.clears:
                self.status.clear()
            for buffer, source in outer.items():
                own = out.values[buffer]
                if buffer not in self.fresh:
                    copy(out, extents.product(own.shape), (source, 0), (own, 0))
            pools.begin()
            for buffer, home in homes.items():
                if buffer not in self.fresh:
                    sinker.copy(home.shape, (home, 0), self._slot(buffer))

        if resumption is None:
            for buffer in self.cached:
                out.values[buffer] = out.one(kernel.PrivateOp, (), sinker.private[buffer])
            if pools.buffers:
                pools.table = out.one(kernel.PrivateOp, (), pools.table_type)
            begin()
        else:
            resumption.declare(point, self.fuel)
            if pools.buffers:
                pools.table = resumption.privates[sinker.state[pools]]
            held = ((each, k) for each, k in sinker.state.items() if isinstance(each, SSAValue))
            out.values.update((buffer, resumption.privates[k]) for buffer, k in held)
            resumption.start(self.resumes, begin)
        sinker.live = [*self.cached, *[pools] * bool(pools.buffers)]
        with out.assuming(self.pinned):
            sinker.block(self.ops)
        for buffer, target in outer.items():
            own = out.values[buffer]
            copy(out, extents.product(own.shape), (own, 0), (target, 0))
        for buffer, home in homes.items():
            sinker.copy(home.shape, self._slot(buffer), (home, 0))
            del out.offsets[buffer]
        if resumption is not None:
            resumption.finish()
        out.values.update(outer | homes)

    def _slot(self, buffer: SSAValue) -> tuple[Value, Index]:
        self.pools.locate([buffer])
        return self.pools.buffers[buffer], self.out.offsets[buffer]

    def _share(self, point: Index) -> Share:
        """A thread takes neighbouring steps. On a GPU, neighbouring work-items do."""
        steps, points = self.steps, self.points
        if self.spread not in self.outline.stops:
            return Share(1, point)
        if self.out.target.cpu:
            run = extents.ceil_div(steps, extents.maximum(1, points))
            return Share(extents.minimum(run, steps - point * run), point * run)
        return Share((steps - point + points - 1) // extents.maximum(1, points), point, points)
