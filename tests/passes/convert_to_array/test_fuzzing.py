"""Random and mutated functions give what an interpreter of MLIR gives, or else a diagnostic."""

import functools
import random
import re

import pytest
from ir_mutations import mutate
from marks import only
from mlir_cases import assert_same, converted, on_device, on_reference
from mlir_generator import Flow, Nest, Reckless
from mlir_interpreter import BINARY, Interpreter, NoAnswer, OutOfRange
from mlir_programs import CASES, SOURCES

import castwise as cw
from castwise.dialects import text


def agrees(build, source, calls, name="f", rtol=0.0):
    """How many of the calls have an answer."""
    module, compiled, answered = text.parse(source), functools.cache(lambda: build(source)), 0
    for arguments in calls:
        try:
            wanted = Interpreter(module)(name, *arguments)
        except OutOfRange:
            with pytest.raises((IndexError, ValueError)) as caught:
                compiled()(*arguments)
            assert isinstance(caught.value, cw.Error)
            continue
        except NoAnswer:
            continue
        assert_same(compiled()(*arguments), wanted, rtol)
        answered += 1
    return answered


@pytest.mark.parametrize("batch", only([0], range(20)))
@pytest.mark.parametrize(("kind", "count"), [(Nest, 50), (Flow, 15), (Reckless, 10)])
def test_random_functions(kind, count, batch):
    seeds = range(batch * count, (batch + 1) * count)
    assert sum(agrees(on_reference, *kind(seed).write()) > 0 for seed in seeds) > 0.6 * count


@pytest.mark.long
@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("kind", [Nest, Flow, Reckless])
def test_random_functions_on_the_device(kind, seed, device):
    agrees(on_device, *kind(seed).write())


_KINDS = [
    [f"arith.{name}" for name in BINARY if name[-1] in "if"],
    ["i1", "i8", "i32", "i64", "index", "f16", "f32", "f64", "i4"],
    ["?", "0", "1", "2", "3", "4", "-1"],
    ["tensor", "memref", "vector"],
]


def mutant(source, rng):
    if rng.random() < 0.4:
        return mutate(source, rng)
    kind = rng.choice([*_KINDS, _KINDS[2], re.findall(r"%\w+", source)])
    pattern = "|".join(map(re.escape, sorted(kind, key=len, reverse=True)))
    if not (found := [*re.finditer(rf"(?<![a-wyz\d%#])({pattern})(?![a-wyz\d])", source)]):
        return source
    old, new = rng.choice(found), rng.choice(kind)
    line = source.rfind("\n", 0, old.start()), source.find("\n", old.end())
    start, end = rng.choice([old.span(), old.span(), line, (0, len(source))])
    return source[:start] + source[start:end].replace(old[0], new) + source[end:]


def check_mutant(source, name):
    """Whether it converts."""
    try:
        parameters = converted(source).body.block.first_op.args
    except cw.Error as error:
        assert error.place is not None or "one function" in str(error)
        return False
    signature = re.search(rf"func\.func @{name}\(.*", SOURCES[name])[0]
    if signature in source and parameters:
        try:
            agrees(on_reference, source, CASES[name][1], name, rtol=1e-3)
        except cw.Error as error:  # at a call that MLIR defines
            assert "changes its shape" in str(error)
    return True


@pytest.mark.parametrize("batch", only([0], range(20)))
def test_mutated_functions(batch):
    rng = random.Random(batch)
    outcomes = [check_mutant(mutant(SOURCES[name], rng), name) for name in [*SOURCES] * 4]
    assert 0.05 < sum(outcomes) / len(outcomes) < 0.9
