"""How many kernels a program becomes, and what it keeps in memory between them."""

import numpy as np
import pytest
from loop_nests import data, stencil
from marks import alternating, only

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import function, kernel
from castwise.ir import extents
from castwise.ir.op import yielded
from castwise.tools.bench import cases


def blank(*shape, dtype=np.float32):
    return np.empty(shape, dtype)


def plan(fn, *arguments, target="nvidia"):
    """The launches, and the bytes of every buffer that is not a result."""
    lowered = cw.jit(fn).lower(*arguments, target=target)
    func = next(function.functions(lowered.module("kernel")))
    block, sizes = func.body.block, function.sizes_of(func).values
    buffers = [op for op in block.ops if isinstance(op, kernel.AllocOp)]
    temporary = sum(
        extents.evaluate(extents.product(op.type.shape), sizes) * op.type.dtype.itemsize
        for op in buffers
        if op.results[0] not in yielded(block)
    )
    return [op for op in block.ops if isinstance(op, kernel.LaunchOp)], temporary


def count(launch, name):
    return sum(op.name == name for op in launch.walk())


@pytest.mark.parametrize("target", only(["nvidia"], ["nvidia", "cpu"]))
@pytest.mark.parametrize(("name", "shape"), alternating(cases.WORKLOADS, cases.SHAPES))
def test_workloads_take_few_kernels_and_little_memory(name, shape, target):
    problem = cases.workload(name, shape, 2**26 if target == "nvidia" else 2**24)
    arguments = [blank(*x.shape, dtype=x.dtype) for x in problem.operands]
    launches, temporary = plan(problem.function, *arguments, target=target)
    assert len(launches) <= (1 if name in ("softmax", "layer_norm", "laplacian") else 3)
    assert temporary <= 0.1 * sum(x.nbytes for x in arguments)


def test_a_result_is_stored_by_the_loop_that_reduces_it():
    launches, _ = plan(lambda x: (np.exp(x).sum(axis=1), np.exp(x), x * 2), blank(500, 500))
    assert len(launches) == 1
    assert count(launches[0], "kernel.combine") == 1


@pytest.mark.parametrize("target", ["nvidia", "cpu"])
def test_a_transposed_result_is_not_stored_by_the_loop_that_reduces_it(target):
    def relaxed(x):
        u = x.T
        y = u[1:-1, :-2] + u[1:-1, 2:]
        return y, np.abs(y - u[1:-1, 1:-1]).max()

    launches, _ = plan(relaxed, blank(2000, 3000), target=target)
    assert {"staged", "blocks", "transpose"} & {launch.strategy.data for launch in launches}


def test_a_stage_of_a_transform_is_not_computed_again_by_the_next():
    def stages(x, mix):
        for k in (2, 4, 8):
            x = (mix @ x.reshape(k, 2, -1).transpose(1, 0, 2).reshape(2, -1)).ravel()
        return x

    assert len(plan(stages, blank(4096), blank(2, 2), target="cpu")[0]) == 3
    assert len(plan(lambda x: x.sum(axis=2).T.ravel().max(), blank(9, 9, 9))[0]) == 1


def test_sibling_reductions_read_their_input_once():
    (launch,), _ = plan(lambda x: (x.min(axis=0), x.max(axis=0), x.var(axis=0)), blank(20, 30))
    (alone,), _ = plan(lambda x: x.var(axis=0), blank(20, 30))
    assert count(launch, "kernel.load") == count(alone, "kernel.load")


def test_a_costly_value_is_not_computed_again_under_a_broadcast():
    (first, second), temporary = plan(lambda x, b: x * np.tan(b), blank(500, 500), blank(500))
    assert count(first, "array.tan") and not count(second, "array.tan")
    assert "broadcast" in first.why.data
    assert temporary == 500 * 4


def test_a_value_is_computed_twice_where_that_saves_memory_traffic():
    def normalise(x):
        e = np.exp(x)
        return e / e.sum()

    _, temporary = plan(normalise, blank(2**22))
    assert temporary < 2**12


def test_a_product_is_never_stored():
    _, temporary = plan(lambda a, b: (a @ b).max(axis=1), blank(5000, 200), blank(200, 300))
    assert temporary <= 5000 * 300 * 4


def test_a_gather_reads_through_views():
    _, temporary = plan(lambda x, k: x.T[::2][k], blank(300, 400), np.zeros(50, np.int32))
    assert temporary <= 1


def test_unrolled_steps_share_one_kernel():
    def steps(u):
        u = u.copy()
        for _ in [None] * 20:
            u[1:-1, 1:-1] += 0.1 * stencil(u)
        return u

    lowered = cw.jit(steps).lower(blank(200, 300), target="nvidia")
    assert len(lowered.kernels) == 20
    assert lowered.source.count("__kernel") <= 3


def test_an_unrolled_loop_over_rows_writes_in_place():
    def recurrence(x):
        for row in [*range(1, len(x))]:
            x[row] += np.sin(x[row - 1])

    launches, temporary = plan(recurrence, blank(20, 5000))
    in_place = sum("in place" in launch.why.data for launch in launches)
    assert in_place >= 15  # the first few are fused
    assert temporary < 5 * 5000 * 4


def test_no_kernel_takes_more_arguments_than_the_target_allows():
    arguments = [data(6, dtype=np.int32, seed=k) for k in range(140)]
    lowered = cw.jit(lambda *xs: (sum(xs), *(x + 1 for x in xs))).lower(
        *arguments, target="minimal"
    )
    for launch in lowered.module("ocl").walk():
        if launch.name == "ocl.launch":
            assert 8 * (len(launch.operands) + len(launch.sizes.data)) <= 1024
    total, *rest = evaluate(lowered.module("kernel"), lowered.arguments)
    np.testing.assert_array_equal(total, sum(arguments))
    np.testing.assert_array_equal(rest, np.add(arguments, 1))


@pytest.mark.parametrize("target", only(["nvidia"], ["nvidia", "cpu"]))
@pytest.mark.parametrize(
    ("fn", "most"), [(lambda x: x * 2 + 1, 1), (lambda x: x.sum(), 4), (lambda x: x - x.mean(), 6)]
)
def test_sizes_fall_into_few_classes(fn, most, target):
    sizes = [int(1.9**power) + 2 for power in range(0, 30, 2)]
    assert len({cw.jit(fn).lower(blank(n), target=target).source for n in sizes}) <= most


@pytest.mark.parametrize("target", only(["nvidia"], ["nvidia", "cpu"]))
def test_a_few_long_rows_are_shared_out_like_many(target):
    sums = cw.jit(lambda x: x.sum(axis=1))
    assert len({sums.lower(blank(n, 20_000), target=target).source for n in (3, 8, 40)}) == 1


def test_indices_are_64_bits_wide_only_where_they_must_be():
    def wide(*shape):
        launches, _ = plan(lambda x: np.broadcast_to(x, shape).sum(), blank(shape[-1], dtype="u1"))
        return any(launch.wide.data for launch in launches)

    assert not wide(1000, 1000)
    (launch,), _ = plan(lambda x: x + 1, blank(2**31, dtype="u1"))
    assert launch.wide.data
