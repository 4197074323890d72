"""Finds the loops whose steps are stencils, and makes each one launch of a `kernel.stencil`."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from castwise.dialects import function, kernel
from castwise.ir.extents import Index, Shape
from castwise.ir.op import Op, ops_of
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor, type_of
from castwise.passes.map_loops.copying import body_of
from castwise.passes.map_loops.policy import Policy
from castwise.passes.map_loops.stencils.grid import BORDER, Grid, NoStencil, value_at_hand
from castwise.passes.map_loops.stencils.terms import Step
from castwise.passes.map_loops.stencils.worth import could_pay, pays
from castwise.passes.map_loops.stencils.writing import BodyWriter
from castwise.rewriting.builder import Value
from castwise.rewriting.loops import LoopBuilder
from castwise.rewriting.rewriter import remove_dead_code

_MOST_AXES = 4
_MOST_HOST_OPS = 64


def _never_fails(op: Op, sizes: Sizes) -> bool:
    """As the check of an index such as that of `pulse[t]` does, if there are few enough steps."""

    def never(condition: Condition) -> bool:
        left, relation, right = condition
        room = {">=": left - right, "<": right - left - 1}.get(relation)
        return room is not None and sizes.at_most(room, -1)

    return isinstance(op, kernel.CheckOp) and any(map(never, op.when.data))


def _gap(longer: Index, shorter: Index, sizes: Sizes) -> int | None:
    """Their difference, if it is small."""
    gap = value_at_hand(longer - shorter, sizes)
    if gap is None or abs(gap) > BORDER:
        return None
    return gap if sizes.ask(Condition(longer - shorter, "==", gap), unknown=False) else None


def _margins(shape: Shape, own: Shape, sizes: Sizes) -> list[int] | None:
    gaps = [_gap(a, b, sizes) for a, b in zip(shape, own)] if len(shape) == len(own) else [None]
    margins = [gap for gap in gaps if gap is not None and gap >= 0]
    return margins if len(margins) == len(gaps) else None


def _grid_shape(fields: list[SSAValue], sizes: Sizes) -> Shape:
    """The longest extent of the fields along each axis."""
    shapes = [shape for field in fields if (shape := type_of(field).shape)]
    if len(set(map(len, shapes))) != 1 or len(shapes[0]) > _MOST_AXES:
        raise NoStencil
    longest = list(shapes[0])
    for shape in shapes:
        longest = [b if (_gap(b, a, sizes) or 0) > 0 else a for a, b in zip(longest, shape)]
    return tuple(longest)


def _as_stencil(loop: kernel.StepsOp, out: LoopBuilder) -> None:
    """Emits the launch. An argument of the builder stands for each buffer."""
    sizes, ((counter, count),) = out.sizes, loop.over.data
    step = Step([op for op in body_of(loop) if not _never_fails(op, sizes)])
    ends = {buffer: end for buffer in step.start if (end := step.end[buffer]) is not None}
    shape = _grid_shape(fields := list(ends), sizes)
    if sizes.moves(*shape) or not could_pay(loop, shape, out.target, sizes):
        raise NoStencil
    margins: dict[Tensor, list[int]] = {}
    for tensor in dict.fromkeys(map(type_of, step.end)):
        if not tensor.shape:
            margins[tensor] = []
        elif (found := _margins(shape, tensor.shape, sizes)) is not None:
            margins[tensor] = found
            step.on_grid.add(tensor)
    if not all(type_of(buffer) in margins for buffer in step.start):
        raise NoStencil
    names = [out.fresh("i") for _ in shape]
    grid, over = Grid(names, shape, sizes), tuple(zip(names, shape))

    def advance(*now: Value) -> list[Value]:
        given = {step.start[field]: value for field, value in zip(fields, now)}
        writer = BodyWriter(out, step, grid, margins, given)
        after = [writer.value_of(end) for end in ends.values()]
        return [old if new is None else new for old, new in zip(now, after)]

    def stencil() -> None:
        block = out.region([Tensor(type_of(field).dtype) for field in fields], advance)
        remove_dead_code(block)
        flat = tuple(margin for field in fields for margin in margins[type_of(field)])
        operands = [out.values[field] for field in fields]
        out.emit(kernel.StencilOp, operands, (), (block,), over=((counter, count),), margins=flat)

    used = (value for op in loop.walk() for value in op.operands if kernel.is_buffer(value))
    out.values.update((buffer, out.argument(type_of(buffer))) for buffer in dict.fromkeys(used))
    out.location = loop.location
    with out.assuming(ranges=over):
        body = out.statements(stencil)
    out.emit(kernel.LaunchOp, (), (), (body,), over=over)


class StencilFinder:
    def __init__(self, func: FuncOp) -> None:
        self.func, self.sizes = func, function.sizes_of(func)
        self.policy = Policy(func, self.sizes)

    def run(self) -> None:
        for loop in list(self._loops(self.func.body.block)):
            self._replace(loop)
        function.set_sizes(self.func, self.sizes)

    def _loops(self, block: Block) -> Iterator[kernel.StepsOp]:
        """The innermost counted loops, but for those in a loop that will run inside a kernel."""
        for op in ops_of(block):
            if not isinstance(op, kernel.StepsOp | kernel.ChooseOp):
                continue
            if isinstance(op, kernel.StepsOp) and op.independent.data:
                continue
            inner = [loop for region in op.regions for loop in self._loops(region.block)]
            if inner and not self.policy.is_small(op):
                yield from inner
            elif isinstance(op, kernel.StepsOp) and not op.flag and not inner:
                yield from [op] * (len(body_of(op)) <= _MOST_HOST_OPS)

    def _replace(self, loop: kernel.StepsOp) -> None:
        # A loop that stays as it is relies on none of the answers, which would be size classes.
        sizes = Sizes(self.sizes.values, self.sizes.assumed, self.sizes.moving.items())
        out = LoopBuilder(self.func, sizes)
        try:
            _as_stencil(loop, out)
        except NoStencil:
            return
        (launch,) = out.detached()
        assert isinstance(launch, Op)
        stencil = kernel.stencil_in(launch)
        if stencil is not None and pays(loop, stencil, out.target, sizes):
            for buffer, stand_in in out.values.items():
                stand_in.ssa.replace_all_uses_with(buffer)
            self.sizes.assumed.update(sizes.assumed)
            Rewriter.replace_op(loop, launch)
