import itertools
import operator

import numpy as np
import pytest
import scipy.special
from all_dtypes import BF16, C32, NAMES
from tracing import assert_like_numpy, run, traced, without_source

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text

f16, f32, f64, i8, u8, i32, i64 = "f2", "f4", "f8", "i1", "u1", "i4", "i8"
DTYPES = list(NAMES)
NUMBERS = [True, 3, 1.5, 2j]
UFUNCS = sorted(
    {u for u in vars(np).values() if isinstance(u, np.ufunc) and not u.signature} - {np.isnat},
    key=lambda ufunc: ufunc.__name__,
)
SPECIAL = [getattr(scipy.special, n) for n in ("erf", "erfc", "expit", "logit", "gammaln", "xlogy")]


def result_dtypes(ufunc, operands):
    """They are None where the call is refused."""
    try:
        with np.errstate(all="ignore"):
            results = ufunc(*operands)
    except TypeError as error:
        assert isinstance(error, cw.Error) == any(hasattr(o, "dims") for o in operands)
        return None
    return [result.dtype for result in (results if ufunc.nout > 1 else [results])]


@pytest.mark.parametrize("ufunc", UFUNCS + SPECIAL, ids=lambda ufunc: ufunc.__name__)
def test_numpy_promotion_gives_numpys_dtype_or_refusal_for_every_pair(ufunc):
    arrays = [np.ones(2, dtype) for dtype in DTYPES]
    scalars = [np.float64(2), np.int8(2), np.float32(2)]

    def table(*operands):
        cases = itertools.product(enumerate(operands), repeat=ufunc.nin)
        return {
            tuple(k for k, _ in case): result_dtypes(ufunc, [operand for _, operand in case])
            for case in cases
            if any(k < len(arrays) for k, _ in case)
        }

    found = {}

    @without_source
    def fill(*operands):
        found.update(table(*operands, *NUMBERS))

    traced(fill, *arrays, *scalars, *NUMBERS, promotion="numpy")
    operands = [*arrays, *scalars, *NUMBERS, *NUMBERS]
    wrong = {  # SciPy's functions are compiled for real numbers only
        tuple(getattr(operands[k], "dtype", operands[k]) for k in case): (found[case], wanted)
        for case, wanted in table(*operands).items()
        if found[case] != wanted and not (ufunc in SPECIAL and wanted and wanted[0].kind == "c")
    }
    assert not wrong


@pytest.mark.parametrize(
    ("fn", "given", "wanted"),
    [
        (lambda a, b: a * b, (f32, i64), f32),
        (lambda a: a / 255, (u8,), f32),
        (lambda a: a / 255, (i32,), f64),
        (lambda a, b: a / b, (i32, f16), f32),
        (lambda a, b: a / 2 + b, (i32, f64), f64),
        (lambda a: a * 1j, (u8,), "c8"),
        (lambda a: np.sqrt(a), (u8,), f32),
        (lambda a: np.sqrt(a), (f16,), f16),
        (lambda a, b: a + b, (f16, i8), f16),
        (lambda a: a * np.sqrt(2 / np.pi), (f16,), f16),
        (lambda a: a * np.float32(2), (f16,), f32),
        (lambda a: a * np.complex128(2j), (f32,), "c8"),
        (lambda a, b: a + b, ("u8", i64), f64),
        (lambda a: a.astype(float), (f32,), f64),
        (lambda a: np.add(a, 1, dtype=f64), (f32,), f64),
        (lambda a: np.sqrt(a, dtype=f16), (u8,), f16),
        (lambda a: np.float_power(a, 2), (f32,), f32),
        (lambda a: scipy.special.erf(a), (i8,), f32),
    ],
)
def test_stable_promotion_invents_no_precision(fn, given, wanted):
    assert run(fn, *(np.ones(3, dtype) for dtype in given)).dtype == wanted


@pytest.mark.parametrize(
    "fn", [np.arccos, cw.jit(np.arccos), lambda a: np.arccos(a), lambda a: np.arccos(np.int8(0))]
)
def test_a_plain_bool_or_byte_invents_no_float16(fn):
    result = run(fn, False)
    assert (type(result), result) == (np.float32, np.float32(np.pi / 2))


def test_a_plain_bool_keeps_numpys_dtype_on_request():
    assert_like_numpy(lambda a: np.arccos(a), False)


@pytest.mark.parametrize("dtype", [BF16, C32], ids=str)
@pytest.mark.parametrize("number", [1, 0.5, 1j])
def test_where_has_numpys_dtype_with_the_number_on_either_side(dtype, number):
    x, mask = np.ones(2, dtype), np.array([True, False])
    assert_like_numpy(lambda x, m: (np.where(m, number, x), np.where(m, x, number)), x, mask)


@pytest.mark.parametrize(
    "fn", [lambda m, a, k: np.where(m, a, -1), lambda m, a, k: np.where(m, k, a)[::-1]]
)
def test_where_with_an_int_that_does_not_fit(fn, device):
    """It wraps, except that `promotion="numpy"` raises if the installed NumPy does."""
    given = np.array([True, False]), np.array([7, 7], u8), 511
    assert cw.jit(fn)(*given).tolist() == [7, 255]
    try:
        fn(*given)
    except OverflowError:
        with pytest.raises(OverflowError, match="out of bounds for uint8"):
            cw.jit(fn, promotion="numpy")(*given)
    else:
        assert cw.jit(fn, promotion="numpy")(*given).tolist() == [7, 255]


@pytest.mark.parametrize("dtype", [i8, f16, i32])
def test_scipys_choice_of_loop_is_spelt_out_in_the_ir(dtype):
    """The op's own rule is fixed, so the text means the same beside any version of SciPy."""
    x = np.arange(3).astype(dtype)
    module = traced(scipy.special.erf, x, promotion="numpy").module()
    expected = scipy.special.erf(x)
    assert ("array.cast" in text.render(module)) == (expected.dtype == f32)
    (result,) = evaluate(text.parse(text.render(module)), [x])
    np.testing.assert_allclose(result, expected, rtol=2e-7, strict=True)


def test_explain_quotes_the_installed_scipy():
    x = np.arange(3, dtype=i8)
    report = str(cw.explain(lambda x: scipy.special.erf(x), x, target="cpu"))
    assert ("gives float64" in report) == (scipy.special.erf(x).dtype == f64)


def test_numpy_scalars_are_promoted_as_arrays_are():
    assert run(np.arccos, np.False_) == np.float32(np.pi / 2)
    assert run(np.arccos, np.False_, promotion="numpy").dtype == f16
    assert run(lambda a: a / 255, np.uint8(3)).dtype == f32
    assert run(lambda a: a * np.sqrt(2), np.float16(3)).dtype == f16
    assert run(lambda a: a.astype(i8), np.float32(1e9)) == 127


def test_strict_promotion_refuses_a_conversion_between_arrays_at_its_line():
    def mixed(a, b):
        return a * b

    def stored(a, b):
        a[:] = b

    a, b = np.ones(3, f32), np.ones(3, i8)
    for fn in (mixed, stored):
        with pytest.raises(TypeError, match=r"float32.*astype") as caught:
            run(fn, a, b, promotion="strict")
        assert caught.value.place.line == fn.__code__.co_firstlineno + 1
    assert run(lambda a, b: a * b.astype(f32) + 1, a, b, promotion="strict").dtype == f32


BINARY = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"


@pytest.mark.parametrize("name", BINARY.split())
def test_operators(name):
    apply = getattr(operator, name)
    in_place = getattr(operator, f"i{name.rstrip('_')}", apply) if name != "truediv" else apply

    def fn(a, b, k):
        return apply(a, b), apply(a, 3), apply(3, b), apply(k, b), apply(a, k), in_place(a, b)

    assert_like_numpy(fn, np.array([7, -5, 0], i32), np.array([2, 3, 1], i8), 2)


def test_unary_operators_and_functions_with_two_results():
    def fn(a, x):
        return (
            -a,
            +a,
            abs(a),
            ~a,
            divmod(a, 3),
            divmod(7, a),
            np.modf(x),
            np.frexp(x),
            np.degrees(x),
        )

    assert_like_numpy(fn, np.array([7, -5, 1], i32), np.array([2.5, -0.75, 96], f32))


def test_the_power_operator_takes_numpys_short_cuts():
    def fn(flags, x):
        return flags**2, x**0.5, np.signbit(x**0.5), x**-1, x**2.0, x**3

    assert_like_numpy(fn, np.array([True, False]), np.array([-np.inf, -0.0, 2], f32), rtol=1e-6)


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, x, out: np.multiply(a, a, out=out),
        lambda a, x, out: np.multiply(a, a, out),
        lambda a, x, out: np.multiply(a, a, dtype=i64),
        lambda a, x, out: np.multiply(a, a, signature=(i32, i32, None)),
        lambda a, x, out: np.add(x, x, dtype=i32, casting="unsafe"),
        lambda a, x, out: np.add(x, 0.5, out=out, casting="unsafe"),
        lambda a, x, out: np.add(x, x, casting="no"),
        lambda a, x, out: np.add(a, 1, out=out, where=x > 2),
        lambda a, x, out: np.add(a, 1, out=out, where=False),
        lambda a, x, out: np.divide(1, a, out=x, where=[True, False, True]),
        lambda a, x, out: np.negative(a[0], out=out),
        lambda a, x, out: np.divmod(a, 7, out=(out, None)),
        lambda a, x, out: np.frexp(x, x, out),
        lambda a, x, out: np.less(out, x, dtype=bool),
        lambda a, x, out: np.power(a, -a // 100, out=out, where=a < 0),
        lambda a, x, out: np.subtract(x[1:], x[:-1], out=x[1:]),
        lambda a, x, out: np.add(1, 2, out=out),
        lambda a, x, out: (a < 1000, a == -129, a > -(2**80), 200 != a, np.logical_and(a, 1000)),  # noqa: SIM300
        lambda a, x, out: (x.view(i32), out.view(f64).view("u8"), x.astype("c8").view(i64)),
        lambda a, x, out: ((a > 0).view(u8), out.view("c8").view(i64), x.view()),
    ],
)
def test_options_of_ufuncs(fn):
    a, x = np.array([100, -3, 7], i8), np.array([1.5, 2.75, 9], f32)
    assert_like_numpy(fn, a, x, np.array([5, 6, 7], i64), rtol=1e-7)


def test_a_python_number_passes_without_casting_if_it_does_in_numpy():
    def add(x):
        return np.add(x, 1, casting="no")

    x = np.ones(3, f32)
    if np.lib.NumpyVersion(np.__version__) < "2.6.0":
        assert_like_numpy(add, x)
    else:
        with pytest.raises(TypeError, match="casting rule 'no'"):
            cw.jit(add).lower(x, target="cpu")


@pytest.mark.parametrize(
    ("fn", "error"),
    [
        (lambda a, x: np.add(x, x, out=a), TypeError),
        (lambda a, x: np.add(x, x, dtype=i32), TypeError),
        (lambda a, x: np.add(a, x, casting="no"), TypeError),
        (lambda a, x: np.add(x, x, dtype=f16, casting="safe"), TypeError),
        (lambda a, x: np.add(x, x, casting="sloppy"), ValueError),
        (lambda a, x: np.add(x, x, where=a, out=x), TypeError),
        (lambda a, x: np.add(x[None], x, out=x), ValueError),
        (lambda a, x: x.astype(i32, casting="safe"), TypeError),
        (lambda a, x: a + 300, OverflowError),
        (lambda a, x: a**-1, ValueError),
        (lambda a, x: x + x[1:], ValueError),
        (lambda a, x: x << 1, TypeError),
    ],
)
def test_what_numpy_refuses_is_refused_with_its_class(fn, error):
    a, x = np.ones(3, i8), np.ones(3, f32)
    with pytest.raises(error):
        fn(a, x)
    with pytest.raises(error) as caught:
        run(fn, a, x)
    assert isinstance(caught.value, cw.Error)
    assert caught.value.place.file == __file__


def test_a_negative_integer_exponent_in_an_array_is_found_at_run_time():
    a = np.array([2, 3])
    assert run(np.power, a, a).tolist() == [4, 27]
    with pytest.raises(ValueError, match="negative integer powers"):
        run(np.power, a, -a)


@pytest.mark.parametrize("ufunc", SPECIAL, ids=lambda ufunc: ufunc.__name__)
def test_scipys_special_functions(ufunc):
    assert_like_numpy(ufunc, *[np.array([0.1, 0.4, 0.9])] * ufunc.nin, rtol=1e-13)
