import hashlib

import numpy as np
import pytest
from marks import only

from castwise.tools.bench import check, contenders, named
from castwise.tools.bench.families import CPU_SIZE, FAMILIES, GPU_SIZE, TINY, generate
from castwise.tools.bench.forms import forms
from castwise.tools.bench.problem import Operand, Problem, as_list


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


def test_a_seed_gives_the_programs_that_saved_reports_have():
    programs = "".join(str(generate(1, index, GPU_SIZE)) for index in range(64))
    assert hashlib.sha256(programs.encode()).hexdigest().startswith("29b9391e7287")


def mismatches(contender, problem):
    arguments, bits = problem.arguments(), 64 if contender.device.target.double else 32
    expected = check.expected(problem, arguments)
    for form in forms(contender.name, problem):
        contender.set_up(arguments)
        compile = contender.eager if contender.name == "torch" else contender.compile
        result = compile(problem.bind(form.formula), arguments)(*map(contender.put, arguments))
        results = [contender.fetch(x) for x in as_list(result)]
        yield check.mismatch(problem, results, expected, bits)


@pytest.mark.filterwarnings("ignore::castwise.PrecisionWarning")
@pytest.mark.parametrize("family", only(["pool", "quantize", "graph", "convolution"], FAMILIES))
def test_castwise_matches_numpy(family, device):
    assert list(mismatches(contenders.Castwise(device), generate(2, 0, TINY, family))) == [""]


@pytest.mark.long
@pytest.mark.parametrize("name", [*FAMILIES, *named.NAMES])
@pytest.mark.parametrize("peer", ["jax", "torch"])
def test_the_forms_of_a_peer_match_numpy(peer, name, device):
    pytest.importorskip(peer)
    problem = named.named(name, TINY) if name in named.NAMES else generate(2, 0, TINY, name)
    assert not any(mismatches(contenders.PEERS[peer](device), problem))


def test_an_operand_is_a_view_of_what_is_stored():
    operands = [Operand((2, 3, 4), "i4", 0, 99, order=(1, 2, 0)), Operand((2, 3), "f4", step=2)]
    problem = Problem(lambda *views: views, operands)
    a, b = problem.function(*problem.arguments())
    assert (a.shape, a.strides, b.shape, b.strides) == ((2, 3, 4), (4, 32, 8), (2, 3), (24, 8))
    assert np.array_equal(a, problem.function(*problem.arguments())[0])
