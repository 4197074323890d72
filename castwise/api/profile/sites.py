"""What the IR says of one launch: the bytes that it moves, and each source line's part in it."""

from __future__ import annotations

import collections
import math
from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from castwise.api.explain.traffic import (
    Traffic,
    enclosing,
    loops_around,
    of_launch,
    of_whole_buffers,
    trips,
)
from castwise.backends.opencl.manifest import Launch
from castwise.dialects import array, function, kernel, ocl
from castwise.errors import Place
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op, place_of
from castwise.ir.sizes import Sizes
from castwise.passes.schedule.bodies import instructions_of, usual_ops
from castwise.runtime.recording import Lowering, Moving

_SAMPLES = 32
"""Of the steps of a loop whose launches each move another amount."""


class Site:
    """One launch of a program, which a loop of the host's may make many times."""

    def __init__(self, func: FuncOp, op: kernel.LaunchOp | ocl.LaunchOp, sizes: Sizes) -> None:
        self._func, self._op, self._sizes = func, op, sizes

    def _traffic(self, moving: Moving) -> Traffic:
        known = dict(moving)
        others = [(name, n) for name, n in self._sizes.moving.items() if name not in known]
        sizes = Sizes(self._sizes.values | known, moving=others)
        if isinstance(self._op, ocl.LaunchOp):
            return of_whole_buffers(self._op, sizes)
        return of_launch(self._op, sizes, self._func)

    def bytes_moved(self, launches: Sequence[Moving]) -> tuple[int, int]:
        """Read and written by all these launches together."""
        count = min(len(launches), _SAMPLES)
        middles = (launches[(2 * k + 1) * len(launches) // (2 * count)] for k in range(count))
        samples = [(self._traffic(each), n) for each, n in collections.Counter(middles).items()]
        read, written = (
            sum(n * size for traffic, n in samples if isinstance(size := traffic[side].size, int))
            for side in range(2)
        )
        return read * len(launches) // count, written * len(launches) // count

    def shares(self) -> Mapping[Place | None, float]:
        """Fused lines cannot be timed apart, so each has the share of its instructions."""
        body = self._op.callee() if isinstance(self._op, ocl.LaunchOp) else self._op
        weights: dict[Place | None, float] = collections.defaultdict(float)
        for op in _usually_run(body):
            # Constants are left out: several lines share one, and it names only the first.
            if op.operands and not op.regions:
                weights[_line(op)] += max(1, instructions_of(op)) * self._repetitions(op)
        head = _line(self._func)  # loads and stores that no line has asked for
        weights = {line: n for line, n in weights.items() if line and line != head} or {head: 1}
        return {line: n / sum(weights.values()) for line, n in weights.items()}

    def _repetitions(self, op: Operation) -> int:
        counts = trips(loops_around(op), self._sizes).values()
        repeats = [each.times.data for each in enclosing(op) if isinstance(each, array.RepeatOp)]
        return math.prod(max(count or 1, 1) for count in (*counts, *repeats))


def _usually_run(op: Operation) -> Iterator[Op]:
    """The ops within it, without those that serve only rare operands."""
    for inner in (each for region in op.regions for each in usual_ops(region.block)):
        yield inner
        yield from _usually_run(inner)


def _line(op: Operation) -> Place | None:
    place = place_of(op)
    return place and place._replace(column=0)


def sites_of(lowering: Lowering) -> Iterator[tuple[Launch, Site]]:
    func = function.first_function(lowering.module)
    sizes = function.sizes_of(func)
    ops = [op for op in host_ops(func.body.block) if isinstance(op, kernel.LaunchOp | ocl.LaunchOp)]
    for launch, op in zip(lowering.manifest.launches, ops, strict=True):
        yield launch, Site(func, op, sizes)
