import dataclasses
import functools

import numpy as np
import pytest
from all_dtypes import BF16, NAMES
from edges import edge_values, grid, ops_on, program
from op_checks import after, check_ops, every_op

from castwise.dialects import text
from castwise.dialects.target import TARGETS
from castwise.ir import dtypes
from castwise.ir.dtypes import F16, F32, F64, I32, I64, U32, U64
from castwise.passes.disambiguate_calls import DisambiguateCalls
from castwise.passes.legalize_half import LegalizeHalf
from castwise.rewriting.builder import fn

legalized = functools.partial(after, [LegalizeHalf, DisambiguateCalls])
forms = pytest.mark.parametrize(
    ("dtype", "target"),
    [
        pytest.param(F16, TARGETS["nvidia"], id="stored"),
        pytest.param(
            F16, dataclasses.replace(TARGETS["minimal"], double=True), id="by-integer-ops"
        ),
        pytest.param(F16, TARGETS["amd"], id="native"),
        pytest.param(BF16, TARGETS["amd"], id="bfloat16"),
    ],
)


def assert_same(got, want):
    assert got.dtype == want.dtype
    np.testing.assert_array_equal(got.astype(F64), want.astype(F64))


@forms
def test_every_op_gives_numpys_answer(dtype, target):
    arguments, names = every_op(dtype)
    check_ops(legalized, [name for name in names if name != "complex"], arguments, target)
    check_ops(legalized, ["ldexp"], grid(edge_values(dtype), edge_values(I64)), target)


@forms
def test_exact_ops_on_every_number(dtype, target):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    names = ["spacing", "signbit", "frexp_mantissa", "frexp_exponent", "modf_fraction", "rint"]
    check_ops(legalized, [*names, "nextafter", "copysign"], [x, x[::-1]], target)
    assert set(names) < set(ops_on(dtype, 1))


@forms
def test_casts_to_and_from_every_real_dtype(dtype, target):
    for other in (each for each in NAMES if not dtypes.is_complex(each)):
        x, y = grid(edge_values(dtype), edge_values(other))
        module = program(lambda a, b: [a.astype(b.dtype), b.astype(a.dtype)], [x, y], target)
        there, back = legalized(module, [x, y])
        assert_same(there, dtypes.cast(x, other))
        assert_same(back, dtypes.cast(y, dtype))


@forms
def test_float64_rounds_once(dtype, target):
    """Just beside each tie, where rounding to float32 first would land on the tie."""
    with np.errstate(invalid="ignore"):
        numbers = np.arange(2**15, dtype=np.uint16).view(dtype).astype(F64)
    numbers = numbers[np.isfinite(numbers)]
    below, above = numbers[:-1], numbers[1:]
    ties = (below + above) / 2
    even = np.where(np.arange(len(ties)) % 2, above, below)
    x = np.concatenate([np.nextafter(ties, 0), ties, -np.nextafter(ties, np.inf)])
    (got,) = legalized(program(lambda v: [v.astype(dtype)], [x], target), [x])
    np.testing.assert_array_equal(got.astype(F64), np.concatenate([below, even, -above]))


@pytest.mark.parametrize("source", [I32, U32, I64, U64], ids=str)
def test_wide_integers_round_once_to_bfloat16(source):
    power = 2 ** (8 * source.itemsize - 2)
    tie, sign = power + power // 256, -1 if source.kind == "i" else 1
    x = np.array([tie - 1, tie, tie + 1, sign * (tie + 1)], source)
    (got,) = legalized(program(lambda v: [v.astype(BF16)], [x]), [x])
    above = power + power // 128
    assert got.astype(F64).tolist() == [power, power, above, sign * above]


@forms
def test_each_op_rounds(dtype, target):
    big, small = np.array([4096], dtype), np.array([0.75], dtype)
    module = program(lambda a, b: [(a + b) - a, fn.maximum(a / b, b) * b], [big, small], target)
    lost, product = legalized(module, [big, small])
    assert_same(lost, np.zeros(1, dtype))
    assert_same(product, big / small * small)


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_fast_math_keeps_intermediates_wide_but_honours_casts(dtype):
    def body(a, b):
        return [(a + b) - a, (a.astype(F32) + b.astype(F32)).astype(dtype) - a]

    arguments = [np.array([4096], dtype), np.array([0.75], dtype)]
    wide, rounded = legalized(program(body, arguments, fast_math=True), arguments)
    assert (wide.item(), rounded.item()) == (0.75, 0)


def test_exact_ops_are_not_rounded_in_between():
    x = np.array([-1.5, 0.25, 3], F16)
    module = program(lambda v: [fn.sqrt(abs(fn.floor(fn.clip(v, -1, 2))))], [x])
    assert_same(legalized(module, [x])[0], np.sqrt(abs(np.floor(np.clip(x, -1, 2)))))
    ir = text.render(module)
    assert (ir.count("decode_f16"), ir.count("encode_f16")) == (1, 1)
