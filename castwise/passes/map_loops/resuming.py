"""Lets a kernel stop at the end of any step, and go on from there when it is launched again.

All that outlives a step is in memory, so a point only has to save its private buffers and note
which loop it was in. To resume, it runs its program from the top and skips to that loop.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from castwise.dialects import kernel
from castwise.ir import extents
from castwise.ir.dtypes import I32, I64, DType
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor
from castwise.rewriting.builder import Value, fn
from castwise.rewriting.loops import LoopBuilder

_UNROLLED_COPY = 4


def read(out: LoopBuilder, buffer: Value, at: Index = 0) -> Value:
    return out.one(kernel.LoadOp, (buffer,), Tensor(buffer.dtype), at=at)


def copy(
    out: LoopBuilder, count: Index, source: tuple[Value, Index], to: tuple[Value, Index]
) -> None:
    """`count` elements, between two buffers with their offsets."""

    def element(k: Index, state: list[Value]) -> list[Value]:
        out.store(read(out, source[0], source[1] + k), to[0], to[1] + k)
        return []

    if isinstance(count, int) and count <= _UNROLLED_COPY:
        for k in range(count):
            element(k, [])
    else:
        out.count(count, [], element)


class Resumption:
    """It allocates on the host when it is made, and the rest is emitted inside the launch."""

    def __init__(self, out: LoopBuilder, state: Sequence[Tensor], points: Index) -> None:
        self._out, self._state = out, state
        self._widths = Counter[DType]({I32: 1})  # the first i32 is the loop to go on with
        self._offsets = []
        for dtype, shape, _ in state:
            self._offsets.append(self._widths[dtype])
            self._widths[dtype] += extents.evaluate(extents.product(shape), {})
        self._saved = {
            dtype: out.one(kernel.AllocOp, (), Tensor(dtype, (points, width)))
            for dtype, width in self._widths.items()
        }
        self.unfinished = out.one(kernel.AllocOp, (), Tensor(I32))
        self.privates: list[Value] = []

    def _place(self, k: int) -> tuple[Value, Index]:
        dtype = self._state[k].dtype
        return self._saved[dtype], self._point * self._widths[dtype] + self._offsets[k]

    def _note(self, loop: int) -> None:
        out = self._out
        out.store(out.constant(loop, I32), self._saved[I32], self._point * self._widths[I32])

    def declare(self, point: Index, fuel: Index) -> None:
        out, self._point = self._out, point
        self.privates = [out.one(kernel.PrivateOp, (), tensor) for tensor in self._state]
        self._sought = out.one(kernel.PrivateOp, (), Tensor(I32))
        self._fuel = out.one(kernel.PrivateOp, (), Tensor(I64))
        out.store(out.index(fuel, I64), self._fuel, 0)

    def start(self, resumes: Condition, begin: Callable[[], None]) -> None:
        out, point = self._out, self._point

        def afresh() -> None:
            self.arrive()
            begin()

        def restore() -> None:
            loop = read(out, self._saved[I32], point * self._widths[I32])
            out.branch_on(loop == 0, lambda: out.emit(kernel.ExitOp, (), ()))
            out.store(loop, self._sought, 0)
            for k, own in enumerate(self.privates):
                copy(out, extents.product(own.shape), self._place(k), (own, 0))

        out.branch([resumes], restore, afresh)

    def finish(self) -> None:
        self._note(0)

    def arrive(self) -> None:
        """From here on the point runs, and skips nothing."""
        self._out.store(self._out.constant(0, I32), self._sought, 0)

    @property
    def sought(self) -> Value:
        """The number of the loop that the point skips to, or 0."""
        return read(self._out, self._sought)

    def unless_skipping(self, body: Callable[[], object], holds: range = range(0)) -> None:
        """Runs `body`, unless the point is on its way to a loop that is not among `holds`."""
        sought = self.sought
        runs = sought == 0
        if holds:
            runs |= (sought >= holds[0]) & (sought <= holds[-1])
        self._out.branch_on(runs, body)

    def enters(self, loop: int | None, goes_on: Callable[[], Value]) -> Value:
        """Whether to run a step. None stands for a loop that holds no other to skip to."""
        if loop is None:
            self.arrive()
            return goes_on()
        sought = fn.where(self.sought == loop, 0, self.sought)
        self._out.store(sought, self._sought, 0)
        return (sought != 0) | goes_on()

    def spend(self, fuel: Value, loop: int, live: Sequence[int]) -> None:
        """Ends a step of that loop. `live` are the positions of the state that is in use."""
        out = self._out
        left = read(out, self._fuel) - fn.maximum(fuel, 1)
        out.store(left, self._fuel, 0)

        def stop() -> None:
            for k in live:
                own = self.privates[k]
                copy(out, extents.product(own.shape), (own, 0), self._place(k))
            self._note(loop)
            out.store(out.constant(1, I32), self.unfinished, 0)
            out.emit(kernel.ExitOp, (), ())

        out.branch_on(left < 0, stop)
