"""Evaluates array-level IR on intervals: the exact results, and what rounding makes of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue

from castwise.backends.reference.tensors import TensorEvaluator
from castwise.backends.storage import convert_scalar
from castwise.dialects import array, function
from castwise.dialects.array import ElementwiseOp
from castwise.errors import Place
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, F32, F64, I64, DType
from castwise.ir.interfaces import Alias, Generator, Lookup, Movement, host_ops
from castwise.ir.op import Op, ops_of, place_of, yielded
from castwise.ir.sizes import bind_sizes
from castwise.ir.types import type_of
from castwise.passes.legalize_f64.python_floats import exact_values
from castwise.testing import complexes, draws, real, sparse, transforms, width
from castwise.testing.intervals import Box, Enclosure, Interval, by_parts, image, rearrange
from castwise.testing.orders import sorted_interval
from castwise.testing.paths import Paths, State
from castwise.testing.picks import Pick
from castwise.testing.reductions import Reduction, contenders
from castwise.testing.rounding import Rounding
from castwise.testing.scatters import Scattered

_CHEAPENED = 2.0**-16
"""The relative error of a float32 function whose result is only cast to a narrower float."""


class Choices(NamedTuple):
    """Which positions of an extreme may be given. A broadcast repeats only the `rows`."""

    table: Any
    """For each reduction, a flag for each position."""
    rows: Any
    """For each element of the value, its row of the table."""


class Outcome(NamedTuple):
    """One result of the program."""

    values: Enclosure
    dtype: DType
    place: Place | None
    choices: Choices | None = None
    scale: Any = 0
    """The largest exact number on the way to it. Only `evaluate_smoothly` finds that."""


@dataclass(frozen=True)
class BoundedFunction:
    """A function after `promote-types` and `differentiate`, with what is known of its evaluator."""

    func: FuncOp
    arguments: Sequence[Any]
    narrow: bool = False
    """Reductions over float16, bfloat16 and complex32 accumulate in that type."""
    float64: str = "native"
    numpy: bool = True
    """The evaluator may be NumPy, with the errors of its own functions."""
    picks: Sequence[Pick] = ()
    """Parts of the results, which count as further results."""

    def with_picks(self, outcomes: list[Outcome]) -> list[Outcome]:
        def picked(pick: Pick) -> Outcome:
            whole = outcomes[pick.position]
            shape = whole.values.exact.shape

            def part(values: Any) -> Any:
                return np.asarray(np.broadcast_to(values, shape).flat[pick.elements])

            return whole._replace(values=rearrange(part, whole.values), scale=part(whole.scale))

        return [*outcomes, *map(picked, self.picks)]

    def places(self) -> list[Place | None]:
        return list(dict.fromkeys(map(place_of, host_ops(self.func.body.block))))

    def evaluate(self, rounding_at: Sequence[Place | None] | None = None) -> list[Outcome]:
        """Every result. With `rounding_at`, the ops of all other lines have no error."""
        with np.errstate(all="ignore"):
            return self.with_picks(_Evaluator(self, rounding_at).run())

    def evaluate_smoothly(self) -> list[Outcome]:
        """Every result, if no tie went the other way and nothing left the range of its type."""
        with np.errstate(all="ignore"):
            return self.with_picks(_SmoothEvaluator(self).run())


def has_double(func: FuncOp) -> bool:
    types = [
        *function.argument_types(func),
        *(t for op in host_ops(func.body.block) for t in op.types),
    ]
    return any(dtypes.is_double(tensor.dtype) and not tensor.weak for tensor in types)


def _last_uses(block: Block) -> list[tuple[Op, list[SSAValue]]]:
    """Each op, with the block's own values that nothing after it uses."""
    later, steps = set(yielded(block)), []
    for op in reversed(list(ops_of(block))):
        used = {value for inner in op.walk() for value in inner.operands} - later
        steps.append((op, [v for v in used if block in (v.owner, v.owner.parent)]))
        later |= used
    return steps[::-1]


class _Evaluator:
    def __init__(
        self, program: BoundedFunction, rounding_at: Sequence[Place | None] | None
    ) -> None:
        self.program, self.rounding_at = program, rounding_at
        func = program.func
        self.block = func.body.block
        self.fast = function.options_of(func).fast_math
        self.working: DType = np.dtype(np.longdouble) if has_double(func) else F64

        self.values: dict[SSAValue, Any] = {}
        self.choices: dict[SSAValue, Choices] = {}
        self.unwidened: dict[SSAValue, DType] = {}
        """Values that castwise holds wide, and the type in which a narrow evaluator holds them."""
        self.cheapened: set[SSAValue] = set()
        self.pythons = exact_values(func) if program.float64 == "native" and not self.fast else ()
        """Python's floats that steer a loop. Every evaluator gives the same bits for them."""

        declared = function.argument_types(func)
        shapes = [np.shape(value) for value in program.arguments]
        sizes = bind_sizes(
            [tensor.shape for tensor in declared], shapes, function.sizes_of(func).values
        )
        self.plain = TensorEvaluator(sizes)
        self.paths = Paths(self.plain, self._block)
        self._steps = functools.cache(_last_uses)

    def run(self) -> list[Outcome]:
        block, values = self.block, []
        for argument, given in zip(block.args, self.program.arguments, strict=True):
            tensor = type_of(argument)
            if tensor.weak:  # converted by its casts, as the host does
                values.append(given)
            else:
                user = next((use.operation for use in argument.uses), self.program.func)
                rounding = self._rounding(tensor.dtype, place_of(user))
                values.append(self._enclose(np.asarray(given, tensor.dtype), rounding))
        self.values.update(zip(yielded(block), self._block(block, values)))
        return [self._outcome(value) for value in yielded(block)]

    def _block(self, block: Block, arguments: State) -> State:
        self.values.update(zip(block.args, arguments, strict=True))
        return self._rest(block, 0)

    def _rest(self, block: Block, start: int) -> State:
        """What `block` yields, given the values before its op number `start`."""
        values = self.values
        for number, (op, spent) in enumerate(self._steps(block)[start:], start):
            operands = [values[operand] for operand in op.operands]
            if isinstance(op, array.BindOp) and operands[0].varies:
                return self._for_each_integer(op, number)
            if isinstance(op, array.ControlOp):
                values.update(zip(op.results, self._control(op, operands)))
            else:
                values[op.results[0]] = self._op(op, operands)
            for value in spent:
                del values[value]
        return [values[value] for value in yielded(block)]

    def _for_each_integer(self, op: array.BindOp, number: int) -> State:
        block, before = op.parent, dict(self.values)
        assert block is not None

        def rest() -> State:
            self.values.update(before)
            return self._rest(block, number + 1)

        found = self.paths.bind(op, before[op.source], rest)
        self.choices.clear()  # they are those of one path alone
        return found

    def _control(self, op: array.ControlOp, operands: list[Any]) -> State:
        rule = rule_for(type(op))
        assert rule is not None
        results: State = rule(self, op, *operands)
        return results

    def _bind(self, op: array.BindOp, x: Interval) -> State:
        return op.evaluate(self.plain, x.exact)

    def _outcome(self, value: SSAValue) -> Outcome:
        tensor, found = type_of(value), self.values[value]
        if tensor.weak:
            found = self._enclose(convert_scalar(found, tensor.dtype), Rounding())
        place = place_of(value.owner if isinstance(value.owner, Op) else self.program.func)
        return Outcome(found, tensor.dtype, place, self.choices.get(value))

    def _rounding(self, dtype: DType, place: Place | None) -> Rounding:
        if self.rounding_at is not None and place not in self.rounding_at:
            return Rounding()
        return Rounding.of(dtype, self.program.float64, self.fast, self.program.numpy)

    def _enclose(self, values: Any, rounding: Rounding) -> Enclosure:
        """Given numbers, which a device without double holds only roughly."""
        dtype = values.dtype
        if not dtypes.is_inexact(dtype):
            return Interval.of(values)
        wide = dtypes.cast(values, dtypes.wide(dtype))
        parts = Box(*(Interval.of(part.astype(self.working)) for part in (wide.real, wide.imag)))
        return self._stored(parts if dtypes.is_complex(dtype) else parts.real, dtype, rounding)

    def _stored(self, x: Enclosure, dtype: DType, rounding: Rounding) -> Enclosure:
        approximate = dtypes.is_double(dtype) and self.program.float64 != "native"
        return by_parts(rounding.store, x) if approximate else x

    def _op(self, op: Op, operands: list[Any]) -> Any:
        rule = rule_for(type(op))
        if rule is None:
            advice = "; write it with array.reduce or array.scan" * bool(op.regions)
            raise op.error(f"has no error bound{advice}")
        held = None if isinstance(op, array.CastOp) else self._held(op)
        if held is not None and dtypes.real_of(op.type.dtype) == F32:
            self.unwidened[op.results[0]] = held
        return rule(self, op, *operands)

    def _held(self, op: Op) -> DType | None:
        """The type in which a narrow evaluator holds the op's operands, if it is not their own."""
        return next((self.unwidened[v] for v in op.operands if v in self.unwidened), None)

    def _bitcast(self, op: array.BitcastOp, x: Interval) -> Enclosure:
        dtype = op.type.dtype
        bits = real.reinterpret(x, type_of(op.source).dtype, dtype, self.working)
        bits = draws.loosened(op, bits)
        return self._stored(bits, dtype, self._rounding(dtype, place_of(op)))

    def _movement(self, op: Movement, *operands: Enclosure) -> Any:
        if isinstance(op, Alias) and op.source in self.choices:
            table, rows = self.choices[op.source]
            self.choices[op.results[0]] = Choices(table, op.evaluate(self.plain, rows)[0])
        return rearrange(lambda *fields: op.evaluate(self.plain, *fields)[0], *operands)

    def _generator(self, op: Generator) -> Any:
        if op.type.weak:
            return array.constant_of(op.results[0])
        (values,) = op.evaluate(self.plain)
        if values.dtype == F64 and self.program.float64 != "native":
            # Without double, `finfo(float64).max` stands for the largest number that there is.
            limit = np.copysign(np.finfo(F32).max, values)
            values = np.where(abs(values) == np.finfo(F64).max, limit, values)
        return self._enclose(values, self._rounding(op.type.dtype, place_of(op)))

    def _elementwise(self, op: ElementwiseOp, *given: Any) -> Any:
        operands, held = list(given), self._held(op)
        if op.results[0] in self.pythons and not any(x.varies or x.nan for x in operands):
            numbers = [x.exact.astype(t.dtype) for x, t in zip(operands, op.inputs)]
            return self._enclose(np.asarray(op.evaluate(self.plain, *numbers)[0]), Rounding())
        name, computed = op.row.name, op.inputs[op.row.name == "where"].dtype
        passed_on = name in ("where", "absolute", "negative") and self.cheapened & set(op.operands)
        if computed == F32 and (passed_on or name in ("power", "sin", "cos")):
            self.cheapened.add(op.results[0])
        rounding = self._rounding(held or computed, place_of(op))
        if name == "complex" or dtypes.is_complex(computed):
            return complexes.apply(name, operands, rounding)
        return real.apply(name, operands, op.type.dtype, rounding)

    def _cast(self, op: array.CastOp, x: Any) -> Enclosure:
        source, dtype, place = type_of(op.source), op.type.dtype, place_of(op)
        rounding = self._rounding(dtype, place)
        if source.weak:
            return self._enclose(convert_scalar(x, dtype), rounding)
        if op.why.data == "wide" and dtypes.is_inexact(source.dtype) and dtypes.is_inexact(dtype):
            # Not the user's cast: it is one more rounding, and the exact value does not see it.
            if self.program.narrow and dtypes.wide(source.dtype) == dtype != source.dtype:
                self.unwidened[op.results[0]] = source.dtype
            return self._as_kind(by_parts(rounding.store, x), dtype)
        x = by_parts(self._rounding(source.dtype, place).flush, x)
        if op.source in self.cheapened and dtypes.wide(dtype) != dtype:
            x = rounding.off_by(x, np.where(np.isinf(x.largest), 0, _CHEAPENED * x.largest))
        if isinstance(x, Box) and dtype == BOOL:
            return image(np.logical_or, *(real.convert(part, BOOL, self.working) for part in x))
        part = dtypes.real_of(dtype)
        converted = by_parts(lambda x: rounding.flush(real.convert(x, part, self.working)), x)
        return self._stored(self._as_kind(converted, dtype), dtype, rounding)

    def _as_kind(self, x: Enclosure, dtype: DType) -> Enclosure:
        if isinstance(x, Box):
            return x if dtypes.is_complex(dtype) else x.real
        return Box(x, Interval.of(np.zeros_like(x.exact))) if dtypes.is_complex(dtype) else x

    def _reduction(self, op: array.ReduceOp | array.ScanOp, x: Enclosure) -> Any:
        axes = (op.axis.data,) if isinstance(op, array.ScanOp) else op.axes.data
        return self._combined(op, op.kind.data, x, axes)

    def _contraction(self, op: array.ContractOp, *operands: Enclosure) -> Any:
        return self._combined(op, op.kind, self._products(op, operands), op.summed)

    def _products(self, op: array.ContractOp, operands: Sequence[Enclosure]) -> Any:
        """Each interval also holds the unrounded product, which is what an `fma` adds."""
        dtype, shape = op.type.dtype, self.plain.shape(op.term_shape)

        def spread(x: Enclosure, labels: Sequence[int]) -> Any:
            lacking = [label for label in range(len(shape)) if label not in labels]
            order = sorted(range(len(labels)), key=labels.__getitem__)
            return rearrange(
                lambda v: np.broadcast_to(np.expand_dims(np.transpose(v, order), lacking), shape), x
            )

        def multiplied(rounding: Rounding) -> Any:
            if dtypes.is_complex(dtype):
                return complexes.apply("multiply", factors, rounding)
            return real.apply("multiply", factors, dtype, rounding)

        factors = list(map(spread, operands, op.labels))
        return multiplied(self._rounding(self._held(op) or dtype, place_of(op)))

    def _combined(self, op: Op, kind: str, x: Enclosure, axes: Sequence[int]) -> Any:
        running = isinstance(op, array.ScanOp)
        dtype, place, shape = op.inputs[0].dtype, place_of(op), x.exact.shape
        kept = [extent for axis, extent in enumerate(shape) if axis not in axes]
        length, last = math.prod(shape[axis] for axis in axes), range(-len(axes), 0)
        x = rearrange(lambda v: np.moveaxis(v, axes, last).reshape(*kept, length), x)
        accumulator = (self._held(op) or dtype) if self.program.narrow else dtypes.wide(dtype)
        reduction = Reduction(dtype, self._rounding(accumulator, place), running)
        if kind in ("argmax", "argmin"):
            return self._position(op, kind == "argmax", x, reduction.rounding)
        if kind == "deviation":
            assert isinstance(x, Interval)
            total = reduction.deviation(x)
        else:
            total = reduction.combine(kind, x)
        if accumulator != dtype:
            total = by_parts(self._rounding(dtype, place).store, total)
        return rearrange(lambda v: np.moveaxis(v, -1, axes[0]) if running else v[..., 0], total)

    def _scatter(self, op: array.ScatterOp, base: Enclosure, x: Enclosure, index: Interval) -> Any:
        kind, scattered = op.kind.data, Scattered(op.axis.data, base, x, index)
        if kind == array.REPLACE:
            return scattered.replaced()
        return scattered.combined(kind, op.type.dtype, lambda x: self._combined(op, kind, x, [1]))

    def _sparse(self, op: array.SparseProductOp, *operands: Enclosure) -> Any:
        zeros = self._enclose(np.zeros(self.plain.shape(op.type.shape), op.type.dtype), Rounding())
        rounding = self._rounding(op.type.dtype, place_of(op))
        total = functools.partial(self._combined, op, "add", axes=[1])
        return sparse.product(op, zeros, operands, rounding, total)

    def _fft(self, op: array.FftOp, x: Enclosure) -> Any:
        rounding = self._rounding(op.type.dtype, place_of(op))
        return transforms.transformed(op, x, self.plain.shape((op.length,))[0], rounding)

    def _position(self, op: Op, largest: bool, x: Enclosure, rounding: Rounding) -> Any:
        exact = np.asarray((np.argmax if largest else np.argmin)(x.exact, -1), I64)
        choices, rows = contenders(x, largest, rounding), np.arange(exact.size).reshape(exact.shape)
        self.choices[op.results[0]] = Choices(choices.reshape(-1, choices.shape[-1]), rows)
        last = choices.shape[-1] - 1 - np.argmax(choices[..., ::-1], -1)
        return Interval.of(exact).including(np.argmax(choices, -1), last)

    def _nonzero(self, op: array.NonzeroOp, mask: Interval) -> Interval:
        """The k-th position lies between the k-th that may be true and the k-th that must be."""
        exact, low = (op.evaluate(self.plain, each)[0] for each in (mask.exact, mask.high))
        if not np.any(mask.varies):
            return Interval.of(exact)
        sure, high = np.flatnonzero(mask.low)[: len(low)], np.full_like(low, len(mask.low) - 1)
        high[: len(sure)] = sure
        return Interval(exact, np.minimum(low, exact), high, np.zeros(low.shape, bool))

    def _lookup(self, op: Lookup, source: Enclosure, index: Interval) -> Any:
        def take(positions: Any, x: Interval) -> Any:
            return rearrange(lambda v: op.evaluate(self.plain, v, positions)[0].astype(v.dtype), x)

        def reachable(x: Interval) -> Interval:
            found: Interval = take(index.exact, x)
            if not np.any(index.varies) or not x.exact.size:
                return found
            # Between its two ends, an uncertain index may pick any element along the axis.
            over = functools.partial(np.ufunc.reduce, axis=op.picked_axis, keepdims=True)
            low, high = over(np.fmin, x.low), over(np.fmax, x.high)
            inside = real.has_inside(index)
            found = found.including(low, high, inside, over(np.logical_or, x.nan))
            return found.union(take(index.low, x)).union(take(index.high, x))

        return by_parts(reachable, source)


class _SmoothEvaluator(_Evaluator):
    """Its intervals bound nothing. They show how far rounding errors alone grow: see `width.py`."""

    def __init__(self, program: BoundedFunction) -> None:
        super().__init__(program, None)
        self.scales: dict[SSAValue, Any] = {}

    def _rounding(self, dtype: DType, place: Place | None) -> Rounding:
        return super()._rounding(dtype, place).without_limits()

    def _scale(self, value: SSAValue) -> Any:
        found = self.values[value]
        own = 0 if type_of(value).weak else width.largest_finite(found.exact)
        return max(own, self.scales.get(value, 0))

    def _op(self, op: Op, operands: list[Any]) -> Any:
        scales = [self._scale(operand) for operand in op.operands]
        given = operands
        if width.jumps(op) and not any(tensor.weak for tensor in op.inputs):
            given = [width.decided(x, scale) for x, scale in zip(operands, scales)]
        result = super()._op(op, given)
        if isinstance(op, ElementwiseOp) and isinstance(result, Box):
            # A complex function of exact operands errs only as far as it is allowed to.
            inexact = functools.reduce(np.logical_or, map(width.varies, operands))
            result = width.exact_unless(result, inexact | ~width.is_wide(result))
        if (summed := self._summed(op, operands)) is not None:
            terms, axes = summed
            # What a sum holds on its way, in the worst order.
            scales.append(width.largest_finite(np.sum(abs(terms.exact), axes)))
            if self.program.narrow and dtypes.is_half(self._held(op) or op.type.dtype):
                # The caller has asked to allow this sum's own error, however large it is.
                total = self._combined(op, "add", width.exact_unless(terms, False), axes)
                scales.append(width.scale_that_explains(total))
        self.scales[op.results[0]] = max(scales, default=0)
        return result

    def _control(self, op: array.ControlOp, operands: list[Any]) -> State:
        self.scales.update(dict.fromkeys(op.results, 0))
        if isinstance(op, array.LoopOp):
            self.scales.update(zip(op.results, map(self._scale, op.initial)))
        return super()._control(op, operands)

    def _block(self, block: Block, arguments: State) -> State:
        op = block.parent_op()
        results = op.results if isinstance(op, array.ControlOp) else ()
        self.scales.update(zip(block.args, [self.scales[result] for result in results]))
        found = super()._block(block, arguments)
        for result, value, x in zip(results, yielded(block), found):
            sizes = self.scales[result], self.scales.get(value, 0), width.largest_finite(x.exact)
            self.scales[result] = max(sizes)
        return found

    def _summed(self, op: Op, operands: list[Any]) -> tuple[Enclosure, tuple[int, ...]] | None:
        """The terms and the axes, if `op` is a sum."""
        if isinstance(op, array.ContractOp) and op.kind == "add":
            return self._products(op, operands), op.summed
        if isinstance(op, array.ReduceOp | array.ScanOp) and op.kind.data == "add":
            return operands[0], (op.axis.data,) if isinstance(op, array.ScanOp) else op.axes.data
        return None

    def _outcome(self, value: SSAValue) -> Outcome:
        return super()._outcome(value)._replace(scale=self._scale(value))


_RULES: dict[Any, Callable[..., Any]] = {
    Generator: _Evaluator._generator,
    Movement: _Evaluator._movement,
    Lookup: _Evaluator._lookup,
    ElementwiseOp: _Evaluator._elementwise,
    array.CastOp: _Evaluator._cast,
    array.BitcastOp: _Evaluator._bitcast,
    array.ReduceOp: _Evaluator._reduction,
    array.ContractOp: _Evaluator._contraction,
    array.ScanOp: _Evaluator._reduction,
    array.FftOp: _Evaluator._fft,
    array.ScatterOp: _Evaluator._scatter,
    array.SparseProductOp: _Evaluator._sparse,
    array.NonzeroOp: _Evaluator._nonzero,
    array.SortOp: lambda self, op, *given: sorted_interval(op, self.plain, *given),
    array.ShortcutOp: lambda self, op, plain, *others: plain,
    array.DrawOp: lambda self, *given: draws.drawn(self.plain, *given),
    array.LoopOp: lambda self, *given: self.paths.loop(*given),
    array.BranchOp: lambda self, *given: self.paths.branch(*given),
    array.CheckOp: lambda self, *given: self.paths.check(*given),
    array.BindOp: _Evaluator._bind,
}
"""By interface where that says all, since nothing is computed; otherwise by op."""


def rule_for(op: type[Op]) -> Callable[..., Any] | None:
    return next((_RULES[base] for base in op.__mro__ if base in _RULES), None)
