"""Builds and copies kernel IR, with its loop variables replaced by index expressions."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.traits import MemoryEffectKind

from castwise.dialects import array, kernel
from castwise.dialects.function import argument_types, set_sizes, sizes_of, target_of
from castwise.ir import extents
from castwise.ir.attributes import Bounds
from castwise.ir.dtypes import BOOL, I32
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op, yielded
from castwise.ir.sizes import Condition, Sizes, undecided
from castwise.ir.traits import affected, is_pure
from castwise.ir.types import Tensor, type_of
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import Rewriter

State: TypeAlias = list[Value]
Advance: TypeAlias = Callable[[Index, State], State]
"""One iteration: from its index and the carried values, to the next carried values."""


def size_names(function: FuncOp, sizes: Sizes) -> frozenset[str]:
    """The names that stand for the same number throughout a launch."""
    shapes = (tensor.shape for tensor in argument_types(function))
    return extents.names(*(extent for shape in shapes for extent in shape)).union(
        sizes.values, sizes.moving
    )


class LoopBuilder(Rewriter):
    """While it copies, `names` says what each variable of the old IR has become."""

    def __init__(self, function: FuncOp, sizes: Sizes | None = None) -> None:
        super().__init__(function)
        self.target = target_of(function)
        self.sizes = sizes or sizes_of(function)
        self.size_names = size_names(function, self.sizes)
        self.names: dict[str, Index] = {}
        self.ranges: dict[str, Index] = {}
        """The variables of the new IR that are in scope, with their extents."""
        self.when: tuple[Condition, ...] = ()
        """Added to the conditions of each store that is copied."""
        self.changing: set[SSAValue] = set()
        """The buffers in which a load of this launch may see one of its stores."""
        self._numbers = itertools.count()

    def gives_the_same(self, op: type[Op], operands: Sequence[SSAValue]) -> bool:
        if op is not kernel.LoadOp:
            return is_pure(op)
        return operands[0] not in self.changing and not isinstance(
            operands[0].owner, kernel.PrivateOp | kernel.LocalOp
        )

    def run(self) -> None:
        super().run()
        set_sizes(self.function, self.sizes)

    def fresh(self, letter: str) -> str:
        names = (f"{letter}{number}" for number in self._numbers)
        return next(name for name in names if name not in self.size_names)

    @contextlib.contextmanager
    def assuming(
        self,
        names: Mapping[str, Index] | None = None,
        ranges: Bounds = (),
        when: Sequence[Condition] = (),
    ) -> Iterator[None]:
        before = self.names, self.ranges, self.when
        self.names = {**self.names, **(names or {})}
        self.ranges = {**self.ranges, **dict(ranges)}
        self.when = (*self.when, *when)
        try:
            yield
        finally:
            self.names, self.ranges, self.when = before

    def renamed(self, index: Index) -> Index:
        return extents.substitute(index, self.names)

    def settings(self, op: Op) -> dict[str, Any]:
        """The fields of `op`, in the new variables."""
        return op.map_indices(op.settings, self.renamed)

    def test(self, conditions: Sequence[Condition]) -> Value:
        left = undecided(conditions, self.ranges)
        if not left:
            return self.constant(left is not None, BOOL)
        return self.one(kernel.TestOp, (), Tensor(BOOL), conditions=left)

    def store(
        self,
        value: Value,
        buffer: Value,
        at: Index,
        when: Sequence[Condition] = (),
        aligned: bool = False,
        position: Shape = (),
        once: bool = False,
        atomic: str = "",
    ) -> None:
        if (left := undecided((*self.when, *when), self.ranges)) is not None:
            fields: dict[str, Any] = {"when": left, "aligned": aligned, "position": position}
            self.emit(
                kernel.StoreOp, (value, buffer), (), at=at, once=once, atomic=atomic, **fields
            )

    def branch(self, conditions: Sequence[Condition], *arms: Callable[[], object]) -> None:
        """Runs the first arm if the conditions hold, and otherwise the second, if there is one."""
        left = undecided(conditions, self.ranges)
        if left:
            self.emit(kernel.IfOp, (), (), [self.statements(arm) for arm in arms], conditions=left)
        elif left is not None or arms[1:]:
            arms[left is None]()

    def branch_on(self, flag: Value, *arms: Callable[[], object]) -> None:
        if (known := flag.constant) is None:
            self.emit(kernel.IfOp, (flag,), (), [*map(self.statements, arms)], conditions=())
        elif known or arms[1:]:
            arms[not known]()

    def let(self, name: str, limit: Index, value: Value) -> None:
        """From here on, the variable `name` of the old IR stands for `value`."""
        new = self.fresh("k")
        self.emit(kernel.LetOp, (value,), (), over=((new, limit),))
        self.names = {**self.names, name: extents.symbol(new)}
        self.ranges = {**self.ranges, new: limit}

    def count(
        self, extent: Index, state: Sequence[Value], advance: Advance, unroll: int = 0
    ) -> State:
        """A `kernel.for` that starts with `state`."""
        if extent in (0, 1):
            return advance(0, list(state)) if extent else list(state)
        over = ((self.fresh("k"), extent),)

        def body(*carried: Value) -> State:
            after = advance(extents.symbol(over[0][0]), list(carried))
            return [self.broadcast(new, old.shape) for new, old in zip(after, carried, strict=True)]

        types = [value.type for value in state]
        with self.assuming(ranges=over):
            block = self.region(types, body)
        return self.emit(kernel.ForOp, state, types, (block,), over=over, unroll=unroll)

    def for_each(self, count: Index, body: Callable[[Index], object]) -> None:
        """A `kernel.for` that carries nothing."""

        def advance(k: Index, state: State) -> State:
            body(k)
            return state

        self.count(count, [], advance)

    def in_lanes(self, width: int, body: Callable[[Index], object]) -> None:
        """A loop for `vectorize`, unless the width is 1."""
        if width == 1:
            body(0)
            return
        with self.points([width], "j") as (over, (lane,)):
            block = self.statements(lambda: body(lane))
        self.emit(kernel.LoopOp, (), (), (block,), over=over, lanes=True)

    def each_of(self, width: int, vectors: Sequence[Value], body: Advance) -> State:
        """A `kernel.lanes`. With a width of 1, the values are scalars and there is no op."""
        if width == 1:
            return body(0, list(vectors))
        with self.points([width], "j") as (over, (lane,)):
            takes = [Tensor(vector.dtype) for vector in vectors]
            block = self.region(takes, lambda *scalars: body(lane, list(scalars)))
        types = [Tensor(type_of(value).dtype, (width,)) for value in yielded(block)]
        return self.emit(kernel.LanesOp, vectors, types, (block,), over=over)

    def launch(self, extents_: Sequence[Index], body: Callable[..., object], **fields: Any) -> None:
        """A `kernel.launch` whose body is `body(*position)`. Extents of 1 get no variable."""
        self._numbers = itertools.count()
        with self.points(extents_, "i") as (over, position):
            block = self.statements(lambda: body(*position))
        self.emit(kernel.LaunchOp, (), (), (block,), over=over, **fields)

    @contextlib.contextmanager
    def points(self, shape: Sequence[Index], letter: str) -> Iterator[tuple[Bounds, list[Index]]]:
        """New variables that run over `shape`, and the position that they make."""
        names = ["" if extent == 1 else self.fresh(letter) for extent in shape]
        over = tuple((name, extent) for name, extent in zip(names, shape) if name)
        with self.assuming(ranges=over):
            yield over, [extents.symbol(name) if name else 0 for name in names]

    def extents_of(self, over: Bounds) -> list[Index]:
        return [self.renamed(extent) for _, extent in over]

    def body_at(
        self,
        op: kernel.LaunchOp | kernel.LoopOp | kernel.ForOp | kernel.LanesOp,
        position: Sequence[Index],
        carried: Sequence[Value] = (),
    ) -> State:
        """Copies the body of a launch or a loop, for one value of its variables."""
        with self.assuming(dict(zip((name for name, _ in op.over.data), position, strict=True))):
            return self.inline(op.block(), carried)

    def join(self, op: kernel.LoopOp, left: State, right: State) -> State:
        return self.inline(op.joining, left + right) if left else []

    def rewrite(self, op: Op, operands: list[Value]) -> Sequence[Value]:
        match op:
            case array.IndexOp():
                return [self.index(self.renamed(op.value.data), op.type.dtype)]
            case array.RepeatOp() if not self.scope.closed:
                return self.count(
                    op.times.data,
                    operands,
                    lambda k, state: self.inline(op.block(), [self.index(k, I32), *state]),
                )
            case kernel.TestOp():
                return [self.test(self.settings(op)["conditions"])]
            case kernel.LoadOp() | kernel.CopyOp() | kernel.FragmentsOp():
                return self.emit(type(op), operands, op.types, **self.settings(op))
            case kernel.StoreOp():
                self.store(operands[0], operands[1], **self.settings(op))
                return []
            case kernel.IfOp():
                arms = [lambda r=r: self.inline(r.block, ()) for r in op.regions]
                if operands:
                    self.branch_on(operands[0] & self.test(self.settings(op)["conditions"]), *arms)
                else:
                    self.branch(self.settings(op)["conditions"], *arms)
                return []
            case kernel.LetOp():
                ((name, limit),) = op.over.data
                self.let(name, self.renamed(limit), operands[0])
                return []
            case kernel.ForOp():
                (extent,) = self.extents_of(op.over.data)
                return self.count(
                    extent, operands, lambda k, state: self.body_at(op, [k], state), op.unroll.data
                )
            case kernel.ScanOp() if not isinstance(operands[0].ssa, BlockArgument):
                return self.inline(op.block(), operands)  # its loop had one step, and is gone
            case kernel.LanesOp():
                (width,) = self.extents_of(op.over.data)
                assert isinstance(width, int)
                return self.each_of(width, operands, lambda k, own: self.body_at(op, [k], own))
            case kernel.LoopOp():
                return self.rewrite_loop(op, operands)
            case kernel.LaunchOp() if not kernel.stencil_in(op):  # whose variables must stay
                written = () if op.unordered.data else affected(op, MemoryEffectKind.WRITE)
                self.changing = {
                    self.values[buffer].ssa for buffer in filter(kernel.is_buffer, written)
                }
                self.rewrite_launch(op)
                return []
        return super().rewrite(op, operands)

    def rewrite_launch(self, op: kernel.LaunchOp) -> None:
        self.launch(self.extents_of(op.over.data), lambda *at: self.body_at(op, at), **traits(op))

    def rewrite_loop(self, op: kernel.LoopOp, starts: State) -> State:
        return self.loop(
            op, starts, self.extents_of(op.over.data), lambda *at: self.body_at(op, at)
        )

    def loop(
        self,
        op: kernel.LoopOp,
        starts: State,
        shape: Sequence[Index],
        body: Callable[..., State],
        lanes: bool | None = None,
    ) -> State:
        """A `kernel.loop` over `shape` that reduces the way `op` does."""
        with self.points(shape, "j") as (over, position):
            bodies = [self.region([], lambda: body(*position))]
        if starts:
            bodies.append(self.copy_region(op, 1))
        flags = {"lanes": op.lanes.data if lanes is None else lanes, "contracts": op.contracts.data}
        return self.emit(kernel.LoopOp, starts, op.types, bodies, over=over, **flags)


def traits(launch: kernel.LaunchOp) -> dict[str, Any]:
    """The fields of a launch, but for its variables."""
    return {name: value for name, value in launch.settings.items() if name != "over"}
