import numpy as np
import pytest
from all_dtypes import BF16, NAMES
from edges import applying, grid, ops_on, program
from float64_cases import EDGES, assert_emulates, method
from marks import only

from castwise.backends.reference import evaluate
from castwise.dialects import function
from castwise.dialects.elementwise import OPS
from castwise.dialects.target import Target
from castwise.dialects.verify import verify
from castwise.errors import DTypeError, RangeError
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, F16, F32, F64, I64, U64
from castwise.passes import pipeline
from castwise.passes.legalize_f64 import LegalizeF64
from castwise.rewriting.builder import fn
from castwise.rewriting.conversion import uses_dtype

TARGETS = [Target(), Target("fused", fma=True, exact_division=True)]
NOT_EMULATED = ("gammaln", "nextafter", "spacing")


def legalized(body, arguments, fp64="emulate", target=TARGETS[0], **options):
    module = program(body, arguments, target, fp64=fp64, **options)
    pipeline.run(module, [LegalizeF64()])
    assert uses_dtype(next(function.functions(module)), dtypes.is_double) is None
    return module


def run(body, *arguments, **options):
    return evaluate(legalized(body, arguments, **options), arguments)


def reference(name, arguments, dtype=F64):
    return OPS[name].evaluate(arguments, dtype)


@pytest.mark.parametrize("fp64", ["demote", "emulate"])
def test_a_program_keeps_its_meaning(fp64):
    def body(x, count):
        scaled = fn.where(x > 0.5, x * 0.1, count.astype(F64))
        return [scaled, *(x.builder.reduce(kind, scaled, [0]) for kind in ("add", "deviation"))]

    arguments = [np.linspace(0, 1, 101), np.arange(101) % 3]
    module = legalized(body, arguments, fp64)
    verify(module)
    before = evaluate(program(body, arguments), arguments)
    for result, exact in zip(evaluate(module, arguments), before, strict=True):
        assert_emulates(result, exact, fp64, 2**-21 if fp64 == "demote" else 2**-44)


@pytest.mark.parametrize("target", only(TARGETS[:1], TARGETS), ids=lambda target: target.name)
@pytest.mark.parametrize("ufunc", method.ARITHMETIC | method.FUNCTIONS, ids=lambda f: f.__name__)
def test_accuracy_over_the_documented_range(ufunc, target):
    arguments = method.sample((method.ARITHMETIC | method.FUNCTIONS)[ufunc], 5000)
    (result,) = run(applying([ufunc.__name__]), *arguments, target=target)
    limit = 2**-44 if ufunc in method.ARITHMETIC else 2**-40
    assert method.worst_error(result, ufunc(*arguments)) < limit


@pytest.mark.parametrize("name", ["expm1", "log1p", "sin", "sinh", "tanh", "arctanh", "erf"])
def test_small_arguments_keep_their_digits(name):
    (x,) = method.sample([(1e-20, 0.9)], 2000)
    x[::2] *= -1
    assert_emulates(run(applying([name]), x)[0], reference(name, [x]), name, 2**-44)


def test_a_large_angle_is_reduced_to_its_last_bit():
    (x,) = method.sample([(1e4, 1e13)], 5000)
    for result, exact in zip(run(applying(["sin", "cos"]), x), (np.sin(x), np.cos(x))):
        assert np.all(abs(result - exact) < 2**-45 + x * 2**-69)


EMULATED = [n for k in (1, 2, 3) for n in ops_on(F64, k) if n not in (*NOT_EMULATED, "complex")]
LONG_FORMULAS = {"i1", "i1e", "i0e", "gamma", "ndtri", "erfinv", "log_ndtr", "erfcx", "ndtr"}


@pytest.mark.parametrize("name", only(set(EMULATED) - LONG_FORMULAS, EMULATED))
def test_edge_values(name):
    arguments = grid(*[EDGES] * OPS[name].arity)
    a, b = arguments[0], arguments[-1]
    with np.errstate(all="ignore"):
        if name in ("sin", "cos", "tan"):
            unspecified = np.isfinite(a) & (abs(a) > 2**25)
        elif name in ("fmod", "remainder", "floor_divide"):
            unspecified = np.isfinite(a / b) & (abs(a / b) > 2**25) & (b != b.astype(F32))
        elif name.startswith("logaddexp"):
            unspecified = abs(reference(name, arguments)) < 2**-4  # the two terms cancel
        else:
            unspecified = (a == 0) & (b == 0) & (name in ("fmax", "fmin", "clip"))
    arguments = [each[~unspecified] for each in arguments]
    if name == "clip":
        arguments[0] = np.where(arguments[0] == 0, 0.25, arguments[0])
        arguments[1] = np.where(arguments[1] == 0, 0.25, arguments[1])
    (result,) = run(applying([name]), *arguments)
    assert_emulates(result, reference(name, arguments, result.dtype), name)


def test_whole_numbers_of_48_bits_are_exact():
    a, b = np.random.default_rng(0).integers(1, [[2**47], [2**20]], (2, 1000)).astype(F64)
    names = ["add", "subtract", "fmod", "remainder", "floor_divide"]
    for name, result in zip(names, run(applying(names), -a, b)):
        np.testing.assert_array_equal(result, reference(name, [-a, b]), name)


def test_powers_of_ten_and_their_logarithms_are_exact():
    k = np.arange(13.0)
    power, logarithm = run(lambda k, x: [fn.power(10, k), fn.log10(x)], k, 10**k)
    np.testing.assert_array_equal(power, 10**k)
    np.testing.assert_array_equal(logarithm, k)


def test_a_low_word_of_half_an_ulp_compares_equal_to_itself():
    tie = 1 + 3 * 2**-24 - 2**-52
    assert np.all(run(lambda x: [x + 0 == x, x + 0 == tie], np.array([tie])))


INTEGERS = [dtype for dtype in NAMES if dtypes.is_integer(dtype)]


def test_casts_to_integers_truncate_and_saturate():
    near = [2.0**bits + step for bits in (7, 8, 15, 31, 32, 40) for step in (-1.5, -1, -0.5, 0, 1)]
    near += [2.0**bits + step for bits in (63, 64) for step in (-4096, 0, 4096)]
    x = np.array([*EDGES, *near, *np.negative(near)])
    targets = [BOOL, *INTEGERS]
    for dtype, result in zip(targets, run(lambda x: [x.astype(t) for t in targets], x)):
        np.testing.assert_array_equal(result, dtypes.cast(x, dtype), str(dtype))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_casts_from_integers_are_exact_to_48_bits(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    x = rng.integers(limits.min, limits.max, 1000, dtype) >> rng.integers(
        0, limits.bits, 1000, dtype
    )
    x[:2] = limits.min, limits.max
    (result,) = run(lambda x: [x.astype(F64)], x)
    assert_emulates(result, x.astype(F64), str(dtype), 2**-47)
    small = abs(result) < 2**48
    np.testing.assert_array_equal(result[small], x[small])


@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=str)
def test_casts_to_narrow_floats_round_once(dtype):
    step = float(dtypes.finfo(dtype).eps)
    ties = 1 + step * np.array([0.5, 1.5])
    x = np.concatenate([ties - 2**-40, ties, ties + 2**-40])
    rounded = 1 + step * np.array([0, 1, 0, 2, 1, 2])
    (result,) = run(lambda x: [x.astype(dtype)], np.concatenate([x, -x]))
    np.testing.assert_array_equal(result.astype(F64), np.concatenate([rounded, -rounded]))


@pytest.mark.parametrize("fp64", ["demote", "emulate"])
def test_a_view_has_the_bits_of_the_value_that_is_held(fp64):
    x = EDGES if fp64 == "emulate" else EDGES.astype(F32).astype(F64)
    bits, value = run(lambda x, b: [x.bitcast(U64), b.bitcast(F64)], x, x.view(I64), fp64=fp64)
    np.testing.assert_array_equal(bits, x.view(U64))
    np.testing.assert_array_equal(value.view(U64), x.view(U64))


@pytest.mark.parametrize("fp64", ["auto", "demote", "emulate"])
def test_what_would_overflow_is_named(fp64):
    with pytest.raises(RangeError, match=r"constant -1e\+300"):
        run(lambda x: [x * -1e300], EDGES, fp64=fp64)
    with pytest.raises(RangeError, match=r"argument 0 holds 1e\+39"):
        run(lambda x: [x * np.inf], np.array([1, 1e39]), fp64=fp64)


@pytest.mark.parametrize("name", NOT_EMULATED)
def test_a_function_without_an_emulation_is_an_error(name):
    with pytest.raises(DTypeError, match=f"{name} has no emulation for float64"):
        run(applying([name]), *[EDGES] * OPS[name].arity)


def test_emulation_turns_contraction_off():
    module = legalized(lambda x: [x * x + x], [EDGES], fast_math=True)
    assert not function.options_of(next(function.functions(module))).fast_math


@pytest.mark.parametrize("fp64", ["demote", "emulate"])
def test_the_largest_double_stands_for_the_largest_float(fp64):
    (result,) = run(lambda x: [fn.fmax(x, np.finfo(F64).min)], np.array([-np.inf]), fp64=fp64)
    assert result == np.finfo(F32).min
