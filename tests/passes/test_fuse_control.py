"""Loops and branches mean the same after `bufferize` and `fuse`, and copy no more than NumPy."""

import random

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Region

from castwise.backends.reference import evaluate
from castwise.dialects import array, function, kernel
from castwise.dialects.verify import verify
from castwise.ir import extents
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.interfaces import host_ops
from castwise.ir.op import YieldOp
from castwise.ir.sizes import Condition, Sizes
from castwise.ir.types import Tensor
from castwise.passes import pipeline
from castwise.passes.fuse import Fuse
from castwise.rewriting.builder import Builder, fn
from castwise.rewriting.rewriter import replace_body

n = extents.symbol("n")
d0, d1 = extents.axis_symbols(2)
SIZE = 5


class Writer(Builder):
    """Writes a function of two matrices and a vector of integers."""

    def __init__(self):
        super().__init__()
        self.moving = 0

    def name(self, letter):
        self.moving += 1
        return f"{letter}{self.moving}"

    def loop(self, count, state, step, guarded=False):
        name, types = self.name("t"), [value.type for value in state]
        body = self.region(types, lambda *carried: step(extents.symbol(name), *carried))
        return self.emit(array.LoopOp, state, types, [body], over=((name, count),), guarded=guarded)

    def branch(self, flag, types, *arms):
        return self.emit(array.BranchOp, [flag], types, [self.region([], arm) for arm in arms])

    def bind(self, value):
        name = self.name("b")
        self.emit(array.BindOp, [value], (), over=((name, n),))
        return extents.symbol(name)

    def item(self, value, *at):
        return self.view(value, at, ())

    def module(self, program):
        arguments = [self.argument(Tensor(I64, shape)) for shape in ((n, n), (n, n), (n,))]
        func = FuncOp("f", ((), ()), Region(Block([YieldOp.make((), (), {})])))
        replace_body(func, self.scope.block, program(self, *arguments))
        function.set_options(func, explicit=True)
        function.set_sizes(func, Sizes({"n": SIZE}))
        return ModuleOp([func])


def fused(program):
    """The host's ops, once the results have been compared."""
    module = Writer().module(program)
    verify(module)
    numbers = np.random.default_rng(0)
    arguments = [numbers.integers(0, 99, shape) for shape in ((SIZE, SIZE), (SIZE, SIZE), SIZE)]
    before = evaluate(module, arguments)
    pipeline.run(module, [Fuse()])
    verify(module)
    for ours, expected in zip(evaluate(module, arguments), before, strict=True):
        np.testing.assert_array_equal(ours, expected, strict=True)
    return list(host_ops(function.first_function(module).body.block))


def in_loops(ops, kind):
    return [op for op in ops if isinstance(op, kind) and not isinstance(op.parent_op(), FuncOp)]


def largest_launch(ops):
    return max(len(op.over.data) for op in in_loops(ops, kernel.LaunchOp))


def test_an_elimination_step_needs_no_temporary():
    def program(w, a, _, v):
        def step(k, a):
            shape, at = (n - k - 1, n - k), (d0 + k + 1, d1 + k)
            row = w.broadcast(w.view(a, (k, d0 + k), shape[1:]), shape)
            factor = w.view(v, (d0 + k + 1,), shape)
            return [w.update(a, w.view(a, at, shape) - factor * row, at)]

        return w.loop(n, [a], step)

    ops = fused(program)
    assert len(in_loops(ops, kernel.LaunchOp)) == 1
    assert sum(isinstance(op, kernel.AllocOp) for op in ops) == 1


def test_rows_are_swapped_by_one_launch():
    def program(w, a, _, v):
        def step(k, a):
            j = w.bind(w.item(v, k))
            first, second = (w.view(a, (i, d0), (n,)) for i in (k, j))
            return [w.update(w.update(a, second, (k, d0)), first, (j, d0))]

        return w.loop(n, [a], step)

    assert [len(op.over.data) for op in in_loops(fused(program), kernel.LaunchOp)] == [0, 1]


def test_a_branch_around_an_update_copies_only_the_row_that_was_kept():
    def program(w, a, _, v):
        def step(k, a):
            row = w.view(a, (k, d0), (n,))
            flag = w.item(v, k) > 40
            (a,) = w.branch(flag, [a.type], lambda: [w.update(a, -row, (k, d0))], lambda: [a])
            return [w.update(a, row, (d0, 0))]

        return w.loop(n, [a], step)

    ops = fused(program)
    assert largest_launch(ops) == 1
    assert not in_loops(ops, kernel.MoveOp)


def test_writes_through_a_view_and_a_reshape_stay_in_place():
    def program(w, a, _, v):
        def step(k, a):
            row = w.update(w.view(a, (k, d0), (n,)), w.item(v, k), (1,))
            flat = w.reshape(w.update(a, row, (k, d0)), (n * n,))
            return [w.reshape(w.update(flat, w.item(flat, k + 1) + 1, (2 * k,)), (n, n))]

        return w.loop(n, [a], step)

    assert largest_launch(fused(program)) == 0


def test_a_write_through_a_reshaped_part_names_one_element():
    def program(w, a, _, v):
        def step(k, a):
            flat = w.reshape(w.view(a, (d0 + 1, d1), (2, n)), (2 * n,))
            rows = w.reshape(w.update(flat, w.item(v, k), (k + 3,)), (2, n))
            return [w.update(a, rows, (d0 + 1, d1))]

        return w.loop(n, [a], step)

    assert largest_launch(fused(program)) == 0


def test_what_follows_a_break_needs_no_branch():
    def program(w, a, _, v):
        def step(_, go, v, kept):
            stop, on = ([w.constant(flag, BOOL)] for flag in (False, True))
            arms = (lambda: [*stop, v, kept]), (lambda: [*on, v + 9, kept + v])
            return w.branch(w.item(v, 0) > 100, [go.type, v.type, v.type], *arms)

        return w.loop(n, [w.constant(True, BOOL), v, v], step, guarded=True)[2:]

    assert not in_loops(fused(program), kernel.ChooseOp)


def test_a_stencil_goes_to_a_second_buffer():
    def program(w, a, b, v):
        def step(_, v):
            left, right = (w.view(v, (d0 + k,), (n - 2,)) for k in (0, 2))
            return [w.update(v, left + right, (d0 + 1,))]

        return w.loop(3, [v], step)

    ops = fused(program)
    assert len(in_loops(ops, kernel.LaunchOp)) == len(in_loops(ops, kernel.MoveOp)) == 1


def test_a_shrinking_array_keeps_its_strides():
    def program(w, a, b, v):
        t = extents.symbol("t0")

        def step(a):
            left, right = (w.view(a, (d0, d1 + k), (n, n - t - 1)) for k in (0, 1))
            return [left + right]

        body = w.region([Tensor(I64, (n, n - t))], step)
        return w.emit(array.LoopOp, [a], [Tensor(I64, (n, 2))], [body], over=(("t0", n - 2),))

    (temporary,) = in_loops(fused(program), kernel.AllocOp)
    assert temporary.type.shape == (n, n)


def test_a_small_state_takes_one_launch_for_all_its_stages():
    def program(w, a, b, v):
        def step(_, y):
            stage = y
            for _ in range(8):
                p, q = w.item(stage, 0), w.item(stage, 1)
                stage = y + w.interleave([p * q - p * 3 + 1, q * q + p * 5 - 2]) * 3
            return [stage]

        return w.loop(n, [w.view(v, (d0,), (2,))], step)

    assert len(in_loops(fused(program), kernel.LaunchOp)) == 1


class Scrambler:
    """Random statements on a state of two matrices, two vectors and two numbers."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def __call__(self, w, a, b, v):
        self.w = w
        return self.block([a, b, v, v + 1, w.item(v, 0), w.item(v, 1)], [0, 1, n - 1], 0)

    def part(self, value, shape, indices):
        """A place of that shape in `value`."""
        pick, axes = self.random.choice, list(zip(extents.axis_symbols(len(shape)), shape))
        at = [pick([d, d + n - length, n - 1 - d]) for d, length in axes]
        at += [pick(indices) for _ in value.shape[len(shape) :]]
        return self.random.sample(at, len(at))

    def expression(self, state, shape, indices, depth=0):
        w, choice = self.w, self.random.randrange(2 if depth > 1 else 8)
        if choice < 3:
            source = self.random.choice([v for v in state if len(v.shape) >= len(shape)])
            return w.view(source, self.part(source, shape, indices), shape)
        if choice == 3 and shape:
            return w.broadcast(self.expression(state, shape[1:], indices, depth + 1), shape)
        if choice == 4 and len(shape) < 2:
            items = self.expression(state, (*shape, self.length(indices)), indices, depth + 1)
            return w.reduce("add", items, [len(shape)])
        if choice == 5 and len(shape) == 1:
            picks = self.expression(state, shape, indices, depth + 1) & 3
            return w.one(
                array.GatherOp, [self.random.choice(state[2:4]), picks], picks.type, axis=0
            )
        left, right = (self.expression(state, shape, indices, depth + 1) for _ in range(2))
        return left * 3 + right

    def length(self, indices):
        index = self.random.choice(indices)
        return self.random.choice([n, n, n - 1, *([index, n - index - 1] * (index not in (0, 1)))])

    def block(self, state, indices, depth):
        state = list(state)
        for _ in range(self.random.randint(1, 4)):
            state, indices = self.statement(state, indices, depth)
        return state

    def statement(self, state, indices, depth):
        w, choice = self.w, self.random.randrange(7 if depth > 1 else 0, 20) if depth else 0
        choice = choice or self.random.randrange(12)
        k, types = self.random.randrange(6), [value.type for value in state]

        def flag(state):
            return (self.expression(state, (), indices) & 3) > 0

        def inner(*given):
            return self.block(given or state, indices, depth + 1)

        if choice < 3:
            state = w.loop(n, state, lambda t, *s: self.block(s, [*indices, t, t], depth + 1))
        elif choice == 3:
            step = lambda _, go, *s: [flag(s := inner(*s)), *s]  # noqa: E731
            state = w.loop(3, [w.constant(True, BOOL), *state], step, guarded=True)[1:]
        elif choice < 7:
            state = w.branch(flag(state), types, inner, self.random.choice([inner, lambda: state]))
        elif choice == 7:
            indices = [*indices, w.bind(self.expression(state, (), indices) & 7)]
        elif choice == 8:
            never, when = fn.maximum(state[4], 0) < 0, (Condition(indices[-1], ">=", n),)
            fields = self.random.choice([{}, {"when": when}])
            w.emit(array.CheckOp, [] if fields else [never], (), raises="ValueError: no", **fields)
        elif choice == 9:
            state[k], state[k ^ 1] = state[k ^ 1], state[self.random.choice([k, k, k ^ 1])]
        elif choice == 10:
            flat, at = w.reshape(state[k % 2], (n * n,)), (d0 + self.random.choice(indices),)
            flat = w.update(flat, self.expression(state, (n,), indices), at)
            state[k % 2] = w.reshape(flat, (n, n))
        elif choice < 14 or k > 3:
            state[k] = self.expression(state, types[k].shape, indices)
        else:
            rank = self.random.randint(0, len(types[k].shape))
            shape = tuple(self.length(indices) for _ in range(rank))
            at = self.part(state[k], shape, indices)
            part = self.expression(state, shape, indices)
            if self.random.random() < 0.5:
                part += w.view(state[k], at, shape)
            state[k] = w.update(state[k], part, at)
        return state, indices


@pytest.mark.parametrize(
    "seeds", [range(6), pytest.param(range(6, 400), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_random_programs_keep_their_meaning(seeds):
    for seed in seeds:
        assert fused(Scrambler(seed)), seed
