"""What a profile takes from the IR: each line's share of a kernel, and the bytes of a launch."""

import numpy as np
import pytest
from marks import only

import castwise as cw
from castwise.api.profile.sites import Site
from castwise.dialects import function, kernel
from castwise.ir.interfaces import host_ops

X = np.zeros((512, 1024), np.float32)


def sites(fn, target, *args):
    func = function.first_function(cw.jit(fn).lower(*args, target=target).module("kernel"))
    launches = (op for op in host_ops(func.body.block) if isinstance(op, kernel.LaunchOp))
    return [Site(func, op, function.sizes_of(func)) for op in launches]


def share_of(site, fn, offset):
    line = fn.__code__.co_firstlineno + offset
    return sum(share for place, share in site.shares().items() if place.line == line)


WORK = {
    "product": lambda x: x @ x.T[:, :300],
    "scan": lambda x: np.cumsum(x, axis=1),
    "product in parts": lambda x: x.reshape(16, -1) @ x.reshape(-1, 16),
    "dots": lambda x: x[:2] @ x.T,
    "scan of columns": lambda x: np.cumsum(x, axis=0),
    "scan in parts": lambda x: np.cumsum(x),
    "sum": lambda x: x.sum(axis=1),
    "argmax": lambda x: x.argmax(axis=0),
}


@pytest.mark.parametrize("target", only(["cpu"], ["cpu", "nvidia"]))
@pytest.mark.parametrize("name", only([*WORK][:2], WORK))
def test_the_line_that_is_fused_after_the_work_is_not_charged_for_it(name, target):
    work = WORK[name]

    def fn(x):
        return work(x) + 1

    assert all(share_of(site, work, 0) > 0.6 for site in sites(fn, target, X))


@pytest.mark.parametrize("target", only([], ["cpu", "nvidia"]))
@pytest.mark.parametrize("work", [lambda h: h @ h, lambda h: np.cumsum(h).reshape(h.shape)])
def test_nor_in_the_steps_of_a_loop(work, target):
    def fn(h):
        for _ in range(50):
            h = np.maximum(work(h), 0)
        return h

    assert share_of(sites(fn, target, X[:32, :32].copy())[-1], work, 0) > 0.6


@pytest.mark.parametrize("count", only([10], [10, 2 * X.size]))
def test_lookups_read_an_element_each_and_at_most_the_table(count):
    def fn(table, i, j):
        return table[i] + table[j]

    launches = sites(fn, "nvidia", X.ravel(), np.arange(count), np.arange(count))
    needed = 2 * 8 * count + 4 * min(2 * count, X.size)
    assert needed <= max(site.bytes_moved([()])[0] for site in launches) < 1.25 * needed
