"""Each kind of loop runs where it should, and gives Python's result however often it is stopped."""

import numpy as np
import pytest

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import kernel
from castwise.ir.interfaces import host_ops


def grid(*shape):
    return np.random.default_rng(0).integers(0, 99, shape)


def mapping(function, *arguments, target):
    """The host's loops and the teams of the kernels with loops, once the result is compared.

    The reference evaluator grants little fuel, so each of those kernels is resumed many times.
    """
    lowered = cw.jit(function).lower(*arguments, target=target)
    module = lowered.module("kernel")
    result = evaluate(module, lowered.arguments)[0]
    np.testing.assert_array_equal(result, function(*arguments))
    ops = list(host_ops(module.body.block.first_op.body.block))
    teams = [op.team.data for op in ops if isinstance(op, kernel.LaunchOp) and op.team.data]
    return sum(isinstance(op, kernel.StepsOp) for op in ops), teams


def by_elements(a):
    out = np.zeros_like(a)
    for i in range(1, len(a)):
        for j in range(a.shape[1]):
            out[i, j] = a[i - 1, j] + a[i, j]
    return out


def mirrored(a):
    out = a.copy()
    for i in range(len(a)):
        for j in range(i, len(a)):
            out[i, j] = out[j, i] = a[i, j] * 2 + j
    return out


def down_the_columns(a):
    out, scale = a.copy(), 1
    for k in range(1, len(a)):
        scale = scale * 3 & 15
        out[k] += out[k - 1] * scale
    return out + scale


def halvings(a):
    out = np.zeros_like(a)
    for i, x in enumerate(a):
        while x > 0:
            x //= 2
            out[i] += 1
    return out


def shifted_rows(a):
    out = a.copy()
    for k in range(1, len(a)):
        out[k] += out[k - 1, ::-1]
    return out


def repeated_nest(a):
    out = a.copy()
    for _ in range(len(a)):
        for i in range(1, len(a)):
            for j in range(len(a) - 2, 0, -1):
                out[j + 1, i] += a[j, i - 1]
    return out


def three_in_turn(a):
    old, now, new = a[0].copy(), a[1].copy(), a[2].copy()
    for k in range(3, len(a)):
        new[1:] = (now[:-1] + old[1:] + k) & 255
        if a[k, 0] > 30:
            old, now, new = now, new, old
    return old * 4 + now * 2 + new


def recurrence(down, right):
    def function(a):
        out = a.copy()
        for i in range(1, len(a) - 1):
            for j in range(3, a.shape[1] - 3):
                out[i, j] = (out[i, j - 1] * 3 + out[i + down, j + right]) & 255
        return out

    return function


@pytest.mark.parametrize(
    ("function", "shape", "target", "expected"),
    [
        (by_elements, (11, 12), "nvidia", (0, [])),
        (mirrored, (40, 40), "nvidia", (0, [32])),
        (down_the_columns, (10, 200), "nvidia", (0, [1])),
        (repeated_nest, (5, 6), "cpu", (0, [1])),
        (three_in_turn, (14, 70), "cpu", (0, [1])),
        (three_in_turn, (14, 70), "nvidia", (0, [256])),
        (halvings, (70,), "cpu", (0, [1])),
        (halvings, (70,), "nvidia", (0, [1])),
        (shifted_rows, (10, 100), "nvidia", (0, [256])),
        (shifted_rows, (10, 100), "cpu", (0, [1])),
        (shifted_rows, (10, 33000), "nvidia", (1, [])),
        (recurrence(-1, 1), (27, 31), "nvidia", (0, [256])),
        (recurrence(1, -1), (13, 23), "nvidia", (0, [1])),
        (recurrence(-1, 3), (10, 24), "nvidia", (0, [1])),
    ],
)
def test_a_loop_runs_where_its_dependences_allow(function, shape, target, expected):
    assert mapping(function, grid(*shape), target=target) == expected


def test_a_flag_that_each_step_sets_or_clears(device):
    def last_is_large(k, n):
        large = True
        for i in range(n):
            large = large or k[i] > 1
            large = large and k[i] > 1
        return large

    values, compiled = np.int64([3, 0, 7, -2, 1, 1, 9, 4, -8, 2] * 4), cw.jit(last_is_large)
    assert [compiled(values, n) for n in range(1, 40)] == list(values[:39] > 1)


@pytest.mark.oclgrind
def test_a_team_sees_what_its_first_member_stores(device):
    def settle(a):
        a = a.copy()
        for _ in range(len(a)):
            a[2, 2] = (a[2, 2] + a[2::2, 2].max(initial=0)) * 0.375
        return (a * a).sum()

    a = np.random.default_rng(0).uniform(-2, 4, (22, 23)).astype(np.float32)
    group = min(256, device.target.max_group)
    as_a_gpu = device.with_target(cpu=False, vector_bytes=16, max_group=group)
    lowered = cw.jit(cw.grad(settle), device=as_a_gpu).lower(a)
    expected = evaluate(lowered.module("array"), lowered.arguments)[0]
    np.testing.assert_allclose(cw.jit(cw.grad(settle), device=as_a_gpu)(a), expected, atol=1e-5)


def test_a_loop_that_branches_is_safe_from_nvidias_unroller(device):
    def pick(y):
        n = len(y)
        for i in range(2, n):
            for j in range(2, n - 2):
                y[i] = y[j] - (y[j // 2] if y[j + 1] <= y[j - 2] else y[2 * j % n])
        return y

    y = np.int32([1, 1, 3, 5, -3, -2, 4, 5, -1, -1, 4, 0, -1])
    assert "#pragma unroll 1" in cw.jit(pick).lower(y, target="nvidia").source
    np.testing.assert_array_equal(cw.jit(pick)(y.copy()), pick(y))


def test_more_steps_than_one_launch_may_take(device):
    def count_down(x):
        steps = 0
        while x > 0:
            x, steps = x - (x & 1) - 1, steps + 1
        return steps

    start = np.array(300_001, np.int32)
    assert cw.jit(count_down)(start) == count_down(start)
