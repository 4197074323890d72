"""The bounds of an index hold at every point of its loops, and are tight for the usual forms."""

import random

import pytest

from castwise.ir import extents, ranges
from castwise.ir.extents import maximum, minimum
from castwise.ir.sizes import Condition, Sizes

i, j, n, m = map(extents.symbol, "ijnm")
NESTS = [
    {"i": n, "j": m},
    {"i": n, "j": i},
    {"i": n - 1, "j": n - i - 1},
    {"i": (n + 1) // 2, "j": minimum(3, n - 2 * i)},
    {"i": 4, "j": i * i + m},
]


def points(nest, sizes):
    for first in range(extents.evaluate(nest["i"], sizes)):
        for second in range(extents.evaluate(nest["j"], sizes | {"i": first})):
            yield sizes | {"i": first, "j": second}


def expression(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice([i, j, i, j, n, m, rng.randint(-4, 4)])
    a, b = expression(rng, depth - 1), expression(rng, depth - 1)
    dividend = a if extents.is_nonnegative(a) else maximum(a, 0)
    divisor = rng.choice([2, 3, m + 1, i + 1])
    forms = [a + b, a - b, a * b, minimum(a, b), maximum(a, b)]
    return rng.choice([*forms, dividend // divisor, dividend % divisor])


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.long)])
def test_bounds_hold_at_every_point(count):
    bounded = 0
    for seed in range(count):
        rng = random.Random(seed)
        nest, index = rng.choice(NESTS), expression(rng, rng.choice([2, 3]))
        sizes = {"n": rng.randint(1, 6), "m": rng.randint(0, 4)}
        values = [extents.evaluate(index, point) for point in points(nest, sizes)]
        for sign, find in ((1, ranges.greatest), (-1, ranges.least)):
            if (bound := find(index, nest)) is not None:
                bounded += 1
                limit = sign * extents.evaluate(bound, sizes)
                assert all(sign * value <= limit for value in values), (seed, index, bound)
    assert bounded > 1.8 * count


@pytest.mark.parametrize(
    ("index", "nest", "low", "high"),
    [
        (i * m + j, NESTS[0], 0, n * m - 1),
        (i - j, NESTS[1], 1, n - 1),
        (i + j + 1, NESTS[2], 1, n - 1),
        (i % 3, NESTS[0], 0, 2),
        (i % (m - 1), NESTS[0], 0, m - 2),
        (i // 2, NESTS[0], 0, (n - 1) // 2),
        (i * i, NESTS[0], 0, (n - 1) * (n - 1)),
    ],
    ids=str,
)
def test_usual_bounds_are_tight(index, nest, low, high):
    assert (ranges.least(index, nest), ranges.greatest(index, nest)) == (low, high)


def test_a_power_with_a_factor_of_either_sign():
    index = i * i * minimum(n - 3, 1)
    for size, largest in ((2, 0), (5, 16)):
        assert extents.evaluate(ranges.greatest(index, NESTS[0]), {"n": size}) == largest


def test_sizes_answer_for_every_step():
    sizes = Sizes({"n": 100}, moving=[("i", n)])
    assert sizes.at_most(n - i, 100) and sizes.exceeds(n - i, 99)
    assert not sizes.always_exceeds(n - i, 1) and sizes.always_exceeds(n - i, 0)
    assert sizes.is_multiple(4 * i + n, 4) and not sizes.is_multiple(2 * i + n, 4)
    assert sizes.exactly(i, 1000) is None and not sizes.is_empty((i,))
    assert sizes.ask(Condition(i, "<", 3), unknown=True)
    assert not any(sizes.moves(each.left, each.right) for each in sizes.assumed)
