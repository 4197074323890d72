"""Which launches are products, and what belongs to each side of them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import castwise as cw
from castwise.dialects import function, kernel, text
from castwise.dialects.target import TARGETS
from castwise.passes import pipeline
from castwise.passes.schedule import ApplySchedule
from castwise.passes.schedule.products.product import product_of


def last_product(fn, *shapes, dtype=np.float32, target="nvidia"):
    arguments = [np.empty(shape, dtype) for shape in shapes]
    module = text.parse(cw.jit(fn).lower(*arguments, target=target).ir("array"))
    function.set_target(function.first_function(module), TARGETS[target])
    pipeline.run(
        module, [each() for each in pipeline.PASSES[: pipeline.PASSES.index(ApplySchedule)]]
    )
    return product_of([op for op in module.walk() if isinstance(op, kernel.LaunchOp)][-1])


def names(ops):
    return [op.name.split(".")[1] for op in ops if "constant" not in op.name]


def convolve(x, w):
    windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3))
    return np.einsum("nchwij,kcij->nkhw", windows, w)


def test_producers_pair_and_epilogue_are_told_apart():
    def min_plus(a, b, c):
        return np.sqrt((abs(a)[:, :, None] + b).min(1) + c)

    product = last_product(min_plus, (50, 60), (60, 70), (70,))
    assert names(product.left.ops) == ["load", "absolute"]
    assert names(product.right.ops) == ["load"]
    assert names(product.pair) == ["add"]
    assert names(product.epilogue) == ["load", "add", "sqrt", "store"]


@pytest.mark.parametrize(
    ("fn", "shapes", "ranks"),
    [
        (np.matmul, [(20, 50, 60), (20, 60, 70)], (1, 1, 1, 1)),
        (np.matmul, [(20, 50, 60), (60, 70)], (0, 2, 1, 1)),
        (convolve, [(20, 30, 40, 40), (50, 30, 3, 3)], (0, 1, 3, 3)),
    ],
)
def test_variables(fn, shapes, ranks):
    product = last_product(fn, *shapes)
    assert tuple(map(len, (product.batch, product.rows, product.columns, product.summed))) == ranks


def test_a_complex_operand_stages_two_values():
    product = last_product(np.matmul, (50, 60), (60, 70), dtype=np.complex64)
    assert len(product.left.staged) == len(product.right.staged) == len(product.loop.results) == 2


def test_a_value_of_the_result_position_is_fixed():
    product = last_product(
        lambda a, b, m: np.exp(a[:, :, None] + b - m[:, None]).sum(1), (50, 60), (60, 70), (50, 70)
    )
    assert names(product.fixed) == ["load"]


def test_an_operand_that_is_used_once_makes_no_product():
    assert last_product(lambda a, b: (a * b).sum(1), (50, 60, 70), (60, 70)) is None
