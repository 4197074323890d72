import dataclasses
import functools

import numpy as np
import pytest
from all_dtypes import BF16
from edges import edge_values, program
from marks import only
from op_checks import after, check_ops, describe, ulp_of

from castwise.dialects import text
from castwise.dialects.target import TARGETS
from castwise.ir.dtypes import F16, F32, F64
from castwise.passes.cheapen_math import CheapenMath
from castwise.rewriting.builder import fn
from castwise.rewriting.formulas import elementary

NVIDIA, CPU = TARGETS["nvidia"], dataclasses.replace(TARGETS["cpu"], fma=True)
cheapened = functools.partial(after, [CheapenMath])


def samples(dtype, count=4000):
    if dtype.itemsize == 2:
        return np.arange(2**16, dtype=np.uint16).view(dtype)
    rng = np.random.default_rng(0)
    sizes = [rng.uniform(0, 8, count), 2 ** rng.uniform(-149, 127, count)]
    sizes += [2 ** rng.uniform(-8, 32, count), np.pi / 2 * rng.integers(0, 42000, count)]
    return np.concatenate([edge_values(dtype), *sizes, *(-size for size in sizes)]).astype(dtype)


def error_in_ulps(got, exact):
    finite = abs(exact) <= np.finfo(got.dtype).max
    return (abs(got[finite] - exact[finite]) / ulp_of(exact[finite], got.dtype)).max()


@pytest.mark.parametrize("target", [NVIDIA, CPU], ids=["gpu", "cpu"])
@pytest.mark.parametrize("dtype", only([F16, F32, F64], [F16, BF16, F32, F64]), ids=str)
def test_functions_stay_within_their_bounds(dtype, target):
    names = ["sin", "cos", "tanh", "exp", "log", "log2", "log10"]
    check_ops(cheapened, names, [samples(dtype)], target)


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_sine_and_cosine_are_within_two_ulp_and_never_above_one(dtype):
    x = samples(dtype)
    x = x[np.isfinite(x)]
    sine, cosine = cheapened(program(lambda v: [fn.sin(v), fn.cos(v)], [x], NVIDIA), [x])
    assert error_in_ulps(sine, np.sin(x.astype(np.longdouble))) <= 2
    assert error_in_ulps(cosine, np.cos(x.astype(np.longdouble))) <= 2
    assert max(abs(sine).max(), abs(cosine).max()) == 1 == cosine[x == 0].min()


def test_the_replacement_for_a_faulty_exp():
    x = np.concatenate([samples(F32), np.linspace(-105, 89, 9999, dtype=F32)])
    (got,) = after([], program(lambda v: [elementary.exp(v)], [x]), [x])
    assert not describe("exp", [x], got, NVIDIA)


@pytest.mark.parametrize("target", [NVIDIA, CPU], ids=["gpu", "cpu"])
@pytest.mark.parametrize("dtype", [F16, BF16, F32, F64], ids=str)
def test_constant_powers(dtype, target):
    x = samples(dtype, 500)[:: 7 if dtype.itemsize == 2 else 1]
    x = np.concatenate([edge_values(dtype), x])
    exponents = [0, 1, 2, 3, 8, 9, -1, -4, -5, 1.5, 7.5, -0.5, -3.5, 1 / 2.2, 2.4, -3.9, 1e-9, 4.1]
    module = program(lambda v: [fn.power(v, y) for y in exponents], [x], target)
    for y, got in zip(exponents, cheapened(module, [x])):
        assert not describe("power", [x, np.full_like(x, y)], got, NVIDIA), y


def test_a_power_of_a_half_is_numpys_square_root():
    x = edge_values(F32)
    (got,) = cheapened(program(lambda v: [fn.power(v, 0.5)], [x]), [x])
    assert not describe("sqrt", [x], got, NVIDIA)


def test_a_power_is_rough_only_if_every_use_rounds_it_to_half():
    def uses_native(body):
        module = program(body, [np.ones(3, F32)], NVIDIA)
        CheapenMath().apply(text.context(), module)
        return "native_log2" in text.render(module)

    assert uses_native(lambda v: [fn.where(v > 1, v, fn.power(v, 0.3)).astype(F16)])
    assert not uses_native(lambda v: [fn.power(v, 0.3).astype(F16), fn.power(v, 0.3)])
    assert not uses_native(lambda v: [(fn.power(v, 0.3) - 1).astype(F16)])


def test_division_by_a_constant_keeps_every_bit():
    x = samples(F32)
    whole = np.resize(np.arange(-(2**15), 2**15, dtype=np.int16), len(x))
    divisors = [255, -7, 0.1, 2 - 2**-23, 4, -0.125, 2.0**-127, 0, np.inf]

    def body(v, n):
        return [each / divisor for divisor in divisors for each in (v, n.astype(F32))]

    for target in (NVIDIA, CPU):
        results = iter(cheapened(program(body, [x, whole], target), [x, whole]))
        for divisor in divisors:
            for a in (x, whole.astype(F32)):
                assert not describe("divide", [a, np.full_like(a, divisor)], next(results), NVIDIA)


def test_division_by_a_value_that_a_row_shares_keeps_every_bit():
    module = text.parse("""
    func.func @f(%a: !array.nd<f32[m]>, %b: !array.nd<f32[n, 1]>) -> !array.nd<f32[n, m]>
        attributes {array.options = #array.options<explicit = true>} {
      %x = array.broadcast %a : f32[n, m]
      %y = array.broadcast %b : f32[n, m]
      %q = array.divide %x, %y : f32[n, m]
      func.return %q : !array.nd<f32[n, m]>
    }""")
    a = samples(F32, 100)
    b = np.append(a, F32.type(2 - 2**-23))[:, None]
    (got,) = after([functools.partial(CheapenMath, "nvidia")], module, [a, b])
    assert "array.fma" in text.render(module)
    operands = [each.ravel() for each in np.broadcast_arrays(a, b)]
    assert not describe("divide", operands, got.ravel(), NVIDIA)


def test_fast_math_keeps_four_digits():
    x = np.geomspace(1e-3, 30, 999, dtype=F32)
    module = program(
        lambda v: [fn.power(v, 2.2), fn.exp(v), fn.log(v), v / 3], [x], NVIDIA, fast_math=True
    )
    for got, want in zip(cheapened(module, [x]), [x**2.2, np.exp(x), np.log(x), x / 3]):
        np.testing.assert_allclose(got, want, rtol=2**-16)
    assert "array.divide" not in text.render(module)
