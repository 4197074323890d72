"""`array.contract` from the front end to `fuse`: its order, its gradients and its kernels."""

import math

import numpy as np
import pytest
from finite_differences import numeric_gradient
from marks import only
from numpy.lib.stride_tricks import sliding_window_view
from tracing import run

import castwise as cw
from castwise.dialects import array, function, kernel
from castwise.dialects.target import named_target
from castwise.ir import extents
from castwise.passes import pipeline
from castwise.passes.fuse import Fuse
from castwise.testing import assert_close


def data(*shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [rng.uniform(-1, 1, shape).astype(dtype) for shape in shapes]


def multiplications(jitted, *shapes):
    lowered = jitted.lower(*(np.empty(shape, np.float32) for shape in shapes), target="cpu")
    func = next(function.functions(lowered.module("array")))
    sizes = function.sizes_of(func).values
    products = (op for op in func.walk() if isinstance(op, array.ContractOp))
    return sum(extents.evaluate(math.prod(op.term_shape), sizes) for op in products)


@pytest.mark.parametrize(
    "chain",
    [
        lambda a, b, c: np.einsum("ij,jk,kl->il", a, b, c),
        lambda a, b, c: np.linalg.multi_dot([a, b, c]),
    ],
)
def test_each_shape_gets_its_cheapest_order(chain):
    jitted = cw.jit(chain)
    assert multiplications(jitted, (90, 3), (3, 80), (80, 2)) == 3 * 80 * 2 + 90 * 3 * 2
    assert multiplications(jitted, (2, 80), (80, 3), (3, 90)) == 2 * 80 * 3 + 2 * 3 * 90


def test_a_long_einsum_starts_from_its_vector():
    def chain(m, v):
        return np.einsum("ab,bc,cd,de,ef,fg,gh,hi,i->a", *[m] * 8, v)

    assert multiplications(cw.jit(chain), (30, 30), (30,)) == 8 * 30 * 30
    m, v = data((3, 3), (3,))
    np.testing.assert_allclose(run(chain, m, v), chain(m, v))


def test_a_label_of_one_operand_is_summed_first():
    def total(a, b):
        return np.einsum("ij,jk->", a, b)

    assert multiplications(cw.jit(total), (50, 7), (7, 60)) == 7
    assert run(total, np.ones((0, 2)), np.full((2, 3), np.inf)) == 0


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("bij,bjk->kbi", [(2, 3, 4), (2, 4, 2)]),
        ("ij,j->i", [(3, 4), (4,)]),
        ("bij,bjk->bik", [(1, 3, 2), (2, 2, 3)]),
        ("iij,kj->ki", [(3, 3, 2), (2, 2)]),
        ("ijl,jk->i", [(2, 3, 2), (3, 2)]),
    ],
)
def test_first_and_second_gradients(subscripts, shapes):
    def loss(a, b):
        return np.sin(np.einsum(subscripts, a, b)).sum()

    def slope(a, b):
        return sum((each**2).sum() for each in cw.grad(loss, (0, 1))(a, b))

    operands = data(*shapes)
    for fn, plain in ((loss, loss), (slope, lambda a, b: run(slope, a, b))):
        found = run(cw.grad(fn, 1), *operands)
        np.testing.assert_allclose(found, numeric_gradient(plain, operands, 1), atol=1e-6)


def test_the_bound_admits_a_product_that_is_not_rounded():
    near = np.float32(1 + 2**-12)
    a, b = np.float32([-1 - 2**-11, near]), np.float32([1, near])
    assert_close(np.float32(2**-24), np.dot, a, b)
    with pytest.raises(AssertionError):
        assert_close(np.float32(2**-20), np.dot, a, b)


def attention(q, k, v):
    s = q @ k.mT * 0.125
    e = np.exp(s - s.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True) @ v


def convolution(x, w):
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1)]), (3, 3), (1, 2))
    return np.maximum(np.einsum("chwij,ocij->ohw", windows, w), 0)


def nearest(points, centres):
    return np.argmin(((points[:, None] - centres) ** 2).sum(-1), 1)


def distances(x, c):
    return (x * x).sum(1)[:, None] - 2 * x @ c.T + (c * c).sum(1)


KERNELS = {
    "layers": (lambda x, a, b: np.maximum(x @ a, 0) @ b, [(90, 70), (70, 80), (80, 10)], "PP"),
    "attention": (attention, [(3, 50, 16)] * 3, "P3P"),
    "convolution": (convolution, [(4, 20, 20), (8, 4, 3, 3)], "P"),
    "gate": (lambda x, a, b: np.tanh(x @ a) * (x @ b), [(40, 50), (50, 60), (50, 60)], "PP"),
    "distances": (distances, [(300, 20), (40, 20)], "11P"),
    "min_plus": (lambda a: np.minimum(a, (a[:, :, None] + a).min(1)), [(40, 40)], "1"),
    "nearest": (nearest, [(5000, 20), (40, 20)], "11"),
    "nearest_in_few_dimensions": (nearest, [(5000, 8), (40, 8)], "1"),
    "merged_axes": (lambda a, b: (a @ b).reshape(-1, 6).T * 2, [(40, 50), (50, 60)], "P0"),
}
"""With a letter for each launch: P for one loop that contracts, and otherwise how many it has."""


def letter(launch):
    loops = [op for op in launch.block().ops if isinstance(op, kernel.LoopOp)]
    return "P" if [loop.contracts.data for loop in loops] == [True] else str(len(loops))


@pytest.mark.parametrize("name", KERNELS)
def test_a_product_has_one_kernel_with_its_producers_and_its_epilogue(name):
    fn, shapes, wanted = KERNELS[name]
    module = cw.jit(fn).lower(*data(*shapes, dtype="f4"), target="nvidia").module("array")
    function.set_target(function.first_function(module), named_target("nvidia"))
    pipeline.run(module, [each() for each in pipeline.PASSES[: pipeline.PASSES.index(Fuse) + 1]])
    assert "".join(letter(op) for op in module.walk() if isinstance(op, kernel.LaunchOp)) == wanted


@pytest.mark.parametrize("name", only(["convolution", "distances"], KERNELS))
def test_those_kernels_give_numpys_results(name, device):
    fn, shapes, _ = KERNELS[name]
    arguments = data(*shapes, dtype="f4")
    np.testing.assert_allclose(cw.jit(fn, device=device)(*arguments), fn(*arguments), atol=1e-4)
