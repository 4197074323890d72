import numpy as np
import pytest

from castwise.tools.bench.families import CPU_SIZE, FAMILIES, GPU_SIZE, TINY, generate
from castwise.tools.bench.problem import Operand, Problem


def test_a_seed_has_each_family_once_and_an_eighth_are_products():
    problems = [generate(3, index, GPU_SIZE) for index in range(len(FAMILIES))]
    assert sorted(each.name for each in problems) == sorted(FAMILIES)
    assert 8 * sum(each.product for each in problems) == len(FAMILIES) >= 60
    assert not {str(each) for each in problems} & {str(generate(4, k, GPU_SIZE)) for k in range(64)}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_size_changes_only_the_extents(family):
    for seed in range(10):
        problems = [generate(seed, 0, size, family) for size in (TINY, CPU_SIZE, GPU_SIZE)]
        kinds = {(p.formula, *((x.dtype, x.order, x.step) for x in p.operands)) for p in problems}
        assert len(kinds) == 1
        assert sum(x.nbytes for x in problems[-1].operands) < 12 * GPU_SIZE


def test_an_operand_is_a_view_of_what_is_stored():
    operands = [Operand((2, 3, 4), "i4", 0, 99, order=(1, 2, 0)), Operand((2, 3), "f4", step=2)]
    problem = Problem(lambda *views: views, operands)
    a, b = problem.function(*problem.arguments())
    assert (a.shape, a.strides, b.shape, b.strides) == ((2, 3, 4), (4, 32, 8), (2, 3), (24, 8))
    assert np.array_equal(a, problem.function(*problem.arguments())[0])
