"""Python's ints and floats, computed by the device, against Python itself."""

import cmath
import itertools
import math
import operator

import numpy as np
import pytest
from tracing import run

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects.function import first_function, result_ports
from castwise.errors import failed_check

INTS = [-(2**63), -7, -1, 0, 3, 64, 2**40, 2**63 - 1]
FLOATS = [-math.inf, -2.5, -1.0, 0.0, 0.5, 1e300, math.nan]


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except (ArithmeticError, ValueError) as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")


def on_device(function, *numbers):
    """Each outcome, with `function` traced once on numbers that come from data."""

    def program(*arrays):
        return function(*[array.item() for array in arrays])

    lowered = cw.jit(program).lower(*[np.array([each[0]]) for each in numbers], target="cpu")
    module, extra = lowered.module(), lowered.arguments[len(numbers) :]

    def call(*given):
        results = evaluate(module, [*(np.array([each]) for each in given), *extra])
        for port, result in zip(result_ports(first_function(module)), results):
            if port.raises and result:
                raise failed_check(port.raises)
        return lowered.nest(results)

    return {given: outcome(call, *given) for given in itertools.product(*numbers)}


def assert_same(found, wanted, given):
    assert type(found) is type(wanted), (given, found, wanted)
    if isinstance(wanted, tuple):
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair, given)
    elif isinstance(wanted, float | complex):
        assert found == pytest.approx(wanted, rel=1e-14, abs=0, nan_ok=True), given
    else:
        assert found == wanted, given


def check(function, *numbers):
    for given, found in on_device(function, *numbers).items():
        wanted = outcome(function, *given)
        parts = wanted if isinstance(wanted, tuple) else [wanted]
        size = max((abs(each) for each in parts if type(each) is int), default=0)
        if found is not OverflowError or size < 2**63 * 0.999:
            assert_same(found, wanted, given)


OF_INTS = "add sub mul floordiv mod truediv and_ or_ xor rshift lt ge eq"


@pytest.mark.parametrize("name", OF_INTS.split())
def test_an_int_gives_pythons_answer_or_overflows(name):
    check(getattr(operator, name), INTS, INTS)


@pytest.mark.parametrize("function", [operator.lshift, lambda a, b: a ** abs(b), divmod, min, max])
def test_ints_that_grow_fast(function):
    check(function, INTS, [-7, 0, 1, 3, 62, 64])


@pytest.mark.parametrize(
    "function",
    [
        abs,
        operator.neg,
        operator.invert,
        bool,
        float,
        math.isqrt,
        lambda a: (a.bit_length(), a.bit_count(), math.lcm(a, 6), math.lcm(a, a % 2)),
        lambda a: math.factorial(a % 23 - 1),
        lambda a: (a // 8, a % 8, a**-1, a < 2**70, a == 2.0**63, math.gcd(a % 100, 12)),
    ],
)
def test_one_int(function):
    check(function, INTS)


def test_a_power_with_a_modulus():
    def powers(x, n):
        for k in range(len(x)):
            x[k] = pow(k, n, n + 2) + pow(3, n, 7)
        return x

    assert run(powers, np.zeros(9), 5).tolist() == powers(np.zeros(9), 5).tolist()


def test_a_mask_keeps_the_low_bits_of_an_int_that_has_overflowed():
    def step(state):
        return (state * 6364136223846793005 + 1 ^ state << 13) & 0xFFFFFF

    assert on_device(step, INTS) == {(each,): step(each) for each in INTS}
    assert "Overflow" not in cw.jit(lambda x: step(int(x))).lower(np.array(1)).ir("array")


@pytest.mark.parametrize(
    "function",
    [
        operator.truediv,
        operator.mod,
        operator.floordiv,
        min,
        max,
        math.pow,
        math.fmod,
        math.isclose,
    ],
)
def test_two_floats(function):
    check(function, FLOATS, FLOATS)


OF_MATH = "sqrt log log1p exp sin asin acosh atanh cosh floor ceil isnan lgamma frexp modf"


@pytest.mark.parametrize(
    "function",
    [int, round, lambda x: x**2, lambda x: x**-3, *(getattr(math, n) for n in OF_MATH.split())],
)
def test_one_float(function):
    check(function, FLOATS)


def test_complex_numbers():
    check(lambda x: (z := cmath.exp(2j * x) / (x + 1), abs(z), z.imag), [-1.0, 0.5])


def test_a_number_is_weak_and_must_fit():
    def shifted(x, by):
        return x + int(by[0]), x.astype(np.float32) * np.cos(float(by[0])), x < int(by[1])

    x = np.arange(3, dtype=np.int8)
    whole, scaled, below = run(shifted, x, np.array([5, 1000]))
    assert (whole.dtype, scaled.dtype) == (np.int8, np.float32)
    np.testing.assert_array_equal(whole, x + 5)
    np.testing.assert_array_equal(scaled, x * np.float32(np.cos(5.0)))
    assert below.all()
    with pytest.raises(OverflowError, match="int8"):
        run(shifted, x, np.array([200, 0]))


@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_slice_bounds_from_data(step):
    x = 2.0 ** np.arange(5)
    ends = [-9, -2, 0, 1, 4, 9]

    def sums(start, stop):
        y, weights = np.array(x), np.arange(1, 9)
        parts = [y[start:stop:step], y[start::step], y[:stop:step], y[start : start + 2 : step]]
        return tuple(float((part * weights[: len(part)]).sum()) for part in parts)

    check(sums, ends, ends)


def test_an_offset_builds_once():
    window = cw.jit(lambda x, i: x[i : i + 32] * 2)
    x = np.arange(200.0)
    assert len({window.lower(x, i, target="cpu").source for i in (0, 1, 7, 100)}) == 1
    np.testing.assert_array_equal(run(lambda x, i: x[i : i + 32], x, 190), x[190:])


def test_a_new_offset_needs_no_trace():
    def shift(x, i):
        x[i] += 1
        return x[i : i + 3] * 2

    compiled, ours, theirs = cw.jit(shift), np.arange(20.0), np.arange(20.0)
    for offsets, traces in [((5, 0, 17, 5, 9), 1), ((18, -7, -4, 3), 3)]:
        for i in offsets:
            np.testing.assert_array_equal(compiled(ours, i), shift(theirs, i), strict=True)
        assert compiled.cache_info().traces == traces
    np.testing.assert_array_equal(ours, theirs)
    with pytest.raises(IndexError):
        compiled(ours, 20)
