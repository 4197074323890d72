"""Gradients through written loops and branches: their values, and what they store."""

import numpy as np
import pytest
from finite_differences import numeric_gradient

from castwise.backends.reference import evaluate
from castwise.dialects import array, function, text
from castwise.dialects.target import Target
from castwise.dialects.verify import verify
from castwise.ir import extents
from castwise.ir.sizes import Sizes
from castwise.passes import pipeline

# Each body computes `%r : f64[n]` from `%x : f64[n]` and `%w : f64[m]`.
BODIES = {
    "counted": """
      %r = array.loop [t0 < m] %x : f64[n] (%a: f64[n]) {
        %k = array.view %w at [t0] : f64
        %p = array.multiply %a, %k : f64[n]
        %s = array.sin %p : f64[n]
        %b = array.add %s, %x : f64[n]
        array.yield %b
      }""",
    "in place": """
      %r = array.loop [t0 < n - 1] %x : f64[n] (%a: f64[n]) {
        %u = array.view %a at [t0] : f64
        %v = array.view %a at [t0 + 1] : f64
        %k = array.view %w at [0] : f64
        %p = array.multiply %u, %v : f64
        %q = array.add %p, %k : f64
        %b = array.update %a, %q at [t0 + 1] : f64[n]
        array.yield %b
      }""",
    "through a reshape": """
      %grid = array.broadcast %x : f64[m, n]
      %e = array.loop [t0 < m * n - 1] %grid : f64[m, n] (%a: f64[m, n]) {
        %flat = array.reshape %a : f64[m * n]
        %rest = array.view %flat at [d0 + t0] : f64[m * n - t0]
        %u = array.view %rest at [1] : f64
        %v = array.view %a at [0, 0] : f64
        %p = array.hypot %u, %v : f64
        %b = array.update %a, %p at [0, 0] : f64[m, n]
        array.yield %b
      }
      %r = array.view %e at [0, d0] : f64[n]""",
    "nested triangle": """
      %r = array.loop [t0 < n] %x : f64[n] (%a: f64[n]) {
        %head = array.view %a at [d0] : f64[t0]
        %square = array.multiply %head, %head : f64[t0]
        %total = array.reduce add %square axes [0] : f64
        %inner = array.loop [t1 < n - t0] %a : f64[n] (%c: f64[n]) {
          %u = array.view %c at [t0 + t1] : f64
          %p = array.add %u, %total : f64
          %s = array.sin %p : f64
          %d = array.update %c, %s at [t0 + t1] : f64[n]
          array.yield %d
        }
        array.yield %inner
      }""",
    "shrinking": """
      %e = array.loop [t0 < m - 1] %w : f64[1] (%a: f64[m - t0]) {
        %u = array.view %a at [d0] : f64[m - t0 - 1]
        %v = array.view %a at [d0 + 1] : f64[m - t0 - 1]
        %b = array.hypot %u, %v : f64[m - t0 - 1]
        array.yield %b
      }
      %r = array.multiply %x, %e : f64[n]""",
    "while": """
      %yes = array.constant true : bool
      %zero = array.constant 0.0 : f64
      %f, %r, %steps = array.loop [] %yes, %x, %zero guarded : bool, f64[n], f64
          (%go: bool, %a: f64[n], %i: f64) {
        %k = array.view %w at [0] : f64
        %p = array.multiply %a, %k : f64[n]
        %s = array.sin %p : f64[n]
        %b = array.add %s, %x : f64[n]
        %step = array.constant 1.0 : f64
        %j = array.add %i, %step : f64
        %end = array.index 3 * m : i64
        %more = array.less %j, %end : bool
        array.yield %more, %b, %j
      }""",
    "break": """
      %yes = array.constant true : bool
      %f, %r = array.loop [t0 < m] %yes, %x guarded : bool, f64[n] (%go: bool, %a: f64[n]) {
        %k = array.view %w at [t0] : f64
        %p = array.multiply %a, %a : f64[n]
        %b = array.multiply %p, %k : f64[n]
        %top = array.reduce maximum %b axes [0] : f64
        %low = array.constant 0.01 : f64
        %more = array.greater %top, %low : bool
        array.yield %more, %b
      }""",
    "branch and bind": """
      %r = array.loop [t0 < m] %x : f64[n] (%a: f64[n]) {
        %k = array.view %w at [t0] : f64
        %half = array.constant 0.5 : f64
        %large = array.greater %k, %half : bool
        array.check when [t0 == 1000] raises "IndexError: too far"
        %b = array.branch %large : f64[n] {
          %five = array.constant 5.0 : f64
          %scaled = array.multiply %k, %five : f64
          %place = array.cast %scaled : i64
          array.bind [b0 < n] %place
          %u = array.view %a at [d0] : f64[b0 + 1]
          %p = array.multiply %u, %k : f64[b0 + 1]
          %s = array.cos %p : f64[b0 + 1]
          %c = array.update %a, %s at [d0] : f64[n]
          array.yield %c
        } {
          array.yield %a
        }
        array.yield %b
      }""",
    "loop in a branch": """
      %r = array.branch when [2 < m] : f64[n] {
        %e = array.loop [t0 < m] %x : f64[n] (%a: f64[n]) {
          %k = array.view %w at [t0] : f64
          %b = array.arctan2 %a, %k : f64[n]
          array.yield %b
        }
        %s = array.sin %e : f64[n]
        array.yield %s
      } {
        %t = array.exp %x : f64[n]
        array.yield %t
      }""",
    "count from data": """
      %r = array.loop [t0 < m] %x : f64[n] (%a: f64[n]) {
        %k = array.view %w at [t0] : f64
        %four = array.constant 4.0 : f64
        %scaled = array.multiply %k, %four : f64
        %times = array.cast %scaled : i64
        array.bind [b0 < 4611686018427387904] %times
        %e = array.loop [t1 < b0] %a : f64[n] (%c: f64[n]) {
          %d = array.arctan2 %c, %k : f64[n]
          array.yield %d
        }
        array.yield %e
      }""",
    "descent": """
      %r = array.loop [t0 < m] %x : f64[n] (%a: f64[n]) {
        %v = array.watch %a tag 0 : f64[n]
        %k = array.view %w at [t0] : f64
        %p = array.multiply %v, %k : f64[n]
        %y = array.cos %p : f64[n]
        %slope = array.vjp %y, %x, %v : f64[n]
        %b = array.subtract %a, %slope : f64[n]
        array.yield %b
      }""",
}


def lowered(body, order, memory=2**31, **sizes):
    """Of order 0, the sum of the cubes of `%r`. Each further order sums the cubes of the gradients.

    Its results are that sum, and the two gradients of the order before.
    """
    lines, parts = [body, "%one = array.constant 1.0 : f64"], [("%r", "n"), ("%w", "m")]
    for k in range(order + 1):
        if k:
            lines.append(f"%gx{k}, %gw{k} = array.vjp %l{k - 1}, %one, %x, %w : f64[n], f64[m]")
            parts = [(f"%gx{k}", "n"), (f"%gw{k}", "m")]
        for j, (part, extent) in enumerate(parts):
            lines.append(f"%square{k}{j} = array.square {part} : f64[{extent}]")
            lines.append(f"%cube{k}{j} = array.multiply %square{k}{j}, {part} : f64[{extent}]")
            lines.append(f"%sum{k}{j} = array.reduce add %cube{k}{j} axes [0] : f64")
        lines.append(f"%l{k} = array.add %sum{k}0, %sum{k}1 : f64")
    types = "!array.nd<f64>, !array.nd<f64[n]>, !array.nd<f64[m]>"
    module = text.parse(
        f"func.func @f(%x: !array.nd<f64[n]>, %w: !array.nd<f64[m]>) -> ({types}) {{"
        + "\n".join(lines)
        + f"\nfunc.return %l{order}, {parts[0][0]}, {parts[1][0]} : {types}\n}}"
    )
    function.set_target(function.first_function(module), Target(memory_bytes=memory))
    function.set_sizes(function.first_function(module), Sizes(sizes))
    pipeline.lower(module, "array")
    verify(module)
    return module


def compare(name, order, n, m, memory=2**31):
    rng = np.random.default_rng(1)
    point = [rng.uniform(0.2, 0.9, n), rng.uniform(0.2, 0.9, m)]
    below = lowered(BODIES[name], order - 1)
    _, *found = evaluate(lowered(BODIES[name], order, memory, n=n, m=m), point)
    for k, gradient in enumerate(found):
        expected = numeric_gradient(lambda *at: evaluate(below, at)[0], point, k)
        np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", BODIES)
def test_matches_finite_differences(name):
    compare(name, 1, n=3, m=3)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("shrinking", "in place") else pytest.mark.long)
        for name in BODIES
    ],
)
def test_from_checkpoints(name):
    point = [np.linspace(0.2, 0.9, 4), np.linspace(0.9, 0.2, 5)]
    roomy, tight = (lowered(BODIES[name], 1, memory, n=4, m=5) for memory in (2**31, 16))
    for found, expected in zip(evaluate(tight, point), evaluate(roomy, point)):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.long
@pytest.mark.parametrize("memory", [2**31, 16])
@pytest.mark.parametrize("name", BODIES)
def test_gradient_of_a_gradient(name, memory):
    compare(name, 2, n=4, m=5, memory=memory)


def test_no_steps():
    x, none = np.array([0.5, 2.0]), np.zeros(0)
    for name in ("counted", "break"):
        _, by_x, by_w = evaluate(lowered(BODIES[name], 1), [x, none])
        assert (by_x.tolist(), by_w.size) == ([0.75, 12], 0)


def test_more_steps_than_blocks_and_checkpoints_hold():
    point = [np.array([0.3, 0.7]), np.full(50, 0.01)]
    roomy, tight = (lowered(BODIES["while"], 1, memory, n=2, m=50) for memory in (2**31, 16))
    assert largest(tight, n=2, m=50) <= 16 * 2 + 50
    for found, expected in zip(evaluate(tight, point), evaluate(roomy, point)):
        np.testing.assert_allclose(found, expected, rtol=1e-12)


def largest(module, **sizes):
    """The most elements that any carried value can have."""
    known = function.sizes_of(function.first_function(module))
    shapes = [t.shape for op in module.walk() if isinstance(op, array.LoopOp) for t in op.types]
    return max(extents.evaluate(extents.product(map(known.most, s)), sizes) for s in shapes)


@pytest.mark.parametrize("steps", [10**4, 10**8])
def test_memory_grows_as_the_root_of_the_count(steps):
    module = lowered(BODIES["counted"], 1, n=10**6, m=steps)
    assert largest(module, n=10**6, m=steps) <= 2 * steps**0.5 * 10**6


def test_a_step_that_touches_little_stores_little():
    assert largest(lowered(BODIES["in place"], 1, n=10**6, m=1), n=10**6, m=1) == 10**6
    module = lowered(BODIES["nested triangle"], 1, n=1000, m=1)
    assert largest(module, n=1000, m=1) == 1000**2


def test_an_untaken_branch_brings_no_nan():
    body = """
      %root = array.sqrt %x : f64[n]
      %r = array.branch when [0 < m] : f64[n] {
        %inverse = array.reciprocal %root : f64[n]
        array.yield %inverse
      } {
        array.yield %x
      }"""
    with np.errstate(invalid="ignore"):
        _, by_x, _ = evaluate(lowered(body, 1), [np.array([-1.0, 0, 2]), np.zeros(0)])
    assert by_x.tolist() == [3, 0, 12]
