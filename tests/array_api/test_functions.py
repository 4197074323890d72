"""Each function of the standard, eagerly and traced, against array-api-strict."""

import inspect
import math
import re

import array_api_strict as strict
import numpy as np
import pytest
from marks import only
from standard import assert_same, by_strict, eagerly, traced
from standard_cases import ARRAYS, GROUPS, function_of
from tracing import run, run_on_device

import castwise as cw
from castwise import array_api as xp

INF, NAN = math.inf, math.nan
ONLY_STRICTS = re.compile("array_api_strict|ArrayAPIStrict|Device|__version__")
NAMES = [
    *(name for name in strict.__all__ if not ONLY_STRICTS.search(name)),
    *(f"linalg.{name}" for name in (*strict.linalg.__all__, "eig", "eigvals")),
    *(f"fft.{name}" for name in strict.fft.__all__),
]


def named(namespace, name):
    for part in name.split("."):
        namespace = getattr(namespace, part)
    return namespace


def parameters(function):
    """array-api-strict has a marker of its own where the standard's default is None."""
    return [
        (p.name, p.kind, None if "Undef" in repr(p.default) else p.default)
        for p in inspect.signature(function).parameters.values()
    ]


FUNCTIONS = sorted(name for name in NAMES if inspect.isroutine(named(strict, name)))


def test_it_has_every_name_with_the_standards_signature():
    assert xp.__array_api_version__ == strict.__array_api_version__
    assert all(named(xp, name) is not None for name in NAMES if name != "newaxis")
    differing = {n for n in FUNCTIONS if parameters(named(xp, n)) != parameters(named(strict, n))}
    assert differing == set()
    assert {named(xp, name).__name__ for name in FUNCTIONS} == {n.split(".")[-1] for n in FUNCTIONS}


def test_it_exports_only_the_standard_and_what_libraries_look_for():
    exported = {*xp.__all__, *(f"{m}.{n}" for m in ("fft", "linalg") for n in named(xp, m).__all__)}
    assert exported ^ {*NAMES} == {"bincount", "diag", "median"}


def test_an_array_has_every_member_of_the_standard():
    members = vars(type(strict.asarray(0)))
    wanted = {n for n in members if n[0] != "_" or n.endswith("__")}
    wanted -= {"__buffer__", "__annotations__", "__firstlineno__", "__static_attributes__"}
    assert {name for name in wanted if not hasattr(cw.Array, name)} <= {"__annotate_func__"}
    for name in ("__array_namespace__", "__dlpack__", "__dlpack_device__"):
        assert parameters(getattr(cw.Array, name))[1:] == parameters(members[name])[1:]


def test_the_cases_use_every_function():
    source = " ".join(line for lines in GROUPS.values() for line in lines)
    assert [name for name in FUNCTIONS if f"xp.{name}(" not in source] == []


def check(group, how, **options):
    function = function_of(GROUPS[group])
    expected = by_strict(function, *ARRAYS.values())
    for line, ours, theirs in zip(
        GROUPS[group], how(function, *ARRAYS.values(), **options), expected
    ):
        try:
            assert_same(ours, theirs, scale=1)
        except AssertionError as error:
            error.add_note(line)
            raise


@pytest.mark.parametrize("group", GROUPS)
def test_traced(group):
    check(group, traced)


SLOW_TO_BUILD = {"counting", "sorting", "spectra", "general eigenvalues"}


@pytest.mark.parametrize("group", only(GROUPS.keys() - SLOW_TO_BUILD, GROUPS))
def test_eagerly(group, device):
    check(group, eagerly)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::castwise.PrecisionWarning")
@pytest.mark.parametrize("group", GROUPS)
def test_compiled(group, device):
    check(group, traced, run=run_on_device)


def complexes(*pairs):
    return np.array([complex(*pair) for pair in pairs], np.complex64)


DIFFERENT_FROM_NUMPY = [
    (
        "floor_divide",
        [np.float32([INF, INF, -INF, 1, -1, 1, 7]), np.float32([2, -2, 2, -INF, INF, INF, -2])],
        np.float32([INF, -INF, -INF, -0.0, -0.0, 0, -4]),
    ),
    (
        "expm1",
        [complexes((-0.0, 0), (INF, 0), (-INF, INF), (INF, INF), (-INF, NAN), (NAN, 0), (1e-9, 0))],
        complexes((0, 0), (INF, 0), (-1, 0), (INF, NAN), (-1, 0), (NAN, 0), (1e-9, 0)),
    ),
    ("pow", [np.float32([-INF, -0.0, 4]), 0.5], np.float32([INF, 0, 2])),
    ("pow", [np.float32([-INF, -0.0]), np.array(0.5, "f4")], np.float32([INF, 0])),
    ("tanh", [complexes((INF, 2), (INF, 1), (-INF, -2))], complexes((1, 0), (1, 0), (-1, -0.0))),
]


@pytest.mark.parametrize("how", only([traced], [traced, eagerly]))
@pytest.mark.parametrize(("name", "operands", "expected"), DIFFERENT_FROM_NUMPY)
def test_the_standards_special_cases_hold_where_numpys_differ(
    name, operands, expected, how, device
):
    assert_same(how(lambda xp, *x: getattr(xp, name)(*x), *operands), expected)


SPECIAL_UNARY = """
    abs acos acosh asin asinh atan atanh cos cosh exp isfinite isinf isnan log log10 log1p log2
    round sin sinh sqrt tan
"""
SPECIAL_BINARY = "add atan2 copysign divide equal hypot logaddexp multiply nextafter pow remainder"


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_zeros_infinities_and_nan_in_arrays_without_axes(dtype, device):
    """The standard's suite checks its special cases so."""
    if not (device.target.double and device.target.subnormals):
        pytest.skip("the device has no double, or flushes subnormals")
    parts = [0.0, -0.0, INF, -INF, NAN, 0.5, -3.0]
    cases = [(name, [x]) for name in SPECIAL_UNARY.split() for x in parts]
    cases += [(name, [x, y]) for name in SPECIAL_BINARY.split() for x in parts for y in parts]
    if "complex" in dtype:
        cases = [(n, [complex(x, y)]) for n in SPECIAL_UNARY.split() for x in parts for y in parts]
    for name, numbers in cases:
        given = [np.array(each, dtype) for each in numbers]

        def function(xp, *x, name=name):
            return getattr(xp, name)(*x)

        expected = by_strict(function, *given)
        if name == "pow" and numbers[1] == 0.5:  # NumPy takes a root for a single exponent
            expected = np.array(abs(numbers[0]) ** 0.5 if numbers[0] != -3 else NAN, dtype)
        try:
            assert_same(eagerly(function, *given), expected)
        except AssertionError as error:
            error.add_note(f"{name}{numbers}")
            raise


@pytest.mark.parametrize("shape", [(0,), (0, 0), (2, 0), (0, 3)])
def test_a_masks_empty_axis_fits_any(shape):
    def function(x, mask):
        x[mask] = 5
        return x[mask].shape, x.sum()

    given = np.ones((2, 3)), np.zeros(shape, bool)
    assert run(function, *given) == function(*given)


def test_no_degree_of_freedom_gives_nan():
    found = run(lambda x: [xp.var(x, correction=2), xp.std(x, correction=3.5)], np.float32([1, 2]))
    assert np.isnan(found).all() and found[0].dtype == np.float32


def test_isdtype_answers_for_any_of_numpys_dtypes():
    assert not xp.isdtype(np.dtype("U3"), "numeric") and xp.isdtype(np.float16, "real floating")


def test_isin_can_be_inverted_and_takes_numbers():
    found = run(lambda k: [xp.isin(k, k[:1], invert=True), xp.isin(0, k)], ARRAYS["k"])
    assert [each.tolist() for each in found] == [[False, True, True, False], True]


def test_equal_elements_keep_their_order_in_a_descending_sort():
    x = np.float32([0.0, 1, -0.0, NAN, 1, 0.0])
    values, order = run(lambda x: [xp.sort(x, descending=True), xp.argsort(x, descending=True)], x)
    assert order.tolist() == [3, 1, 4, 0, 2, 5]
    assert values.tobytes() == x[order].tobytes()


def test_each_nan_is_unique_and_zeros_are_one():
    found = run(xp.unique_counts, np.float32([NAN, 0.0, -0.0, NAN]))
    assert found.counts.tolist() == [2, 1, 1]


def test_the_mean_of_small_integers_has_the_default_dtype(device):
    assert xp.mean(xp.asarray([1, 2], dtype=xp.int8)).dtype == xp.asarray(1.0).dtype == xp.float64
    assert xp.where(xp.asarray([True]), 1.0, 0).dtype == xp.float64
    assert xp.result_type(xp.int8, 1.0) == xp.float64


def test_promotion_is_the_standards_wherever_that_has_a_rule(device):
    names = list(xp.__array_namespace_info__().dtypes())
    arrays = {name: xp.asarray(np.zeros((), name)) for name in names}
    for first in names:
        for second in (*names, True, 1, 1.0, 1j):
            ours, theirs = arrays.get(second, second), getattr(strict, str(second), second)
            if type(second) is str:
                assert xp.can_cast(arrays[first], ours.dtype) == strict.can_cast(
                    getattr(strict, first), theirs
                )
            try:
                wanted = repr(strict.result_type(getattr(strict, first), theirs)).split(".")[1]
            except TypeError:
                continue
            assert xp.result_type(arrays[first], ours).name == wanted
            assert xp.add(ours, arrays[first]).dtype.name == wanted


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("xp.asarray([300], dtype=xp.int8)", OverflowError),
        ("xp.asarray([[1], [2, 3]])", ValueError),
        ("xp.asarray('text')", TypeError),
        ("xp.asarray([1], copy=False)", ValueError),
        ("xp.asarray(x, dtype=xp.int8, copy=False)", ValueError),
        ("xp.astype(xp.asarray(1j, dtype=xp.complex64), xp.float32)", TypeError),
        ("xp.zeros(-1)", ValueError),
        ("xp.zeros(2.5)", TypeError),
        ("xp.zeros(2, device=3)", ValueError),
        ("xp.full(2, 300, dtype=xp.uint8)", OverflowError),
        ("xp.arange(1, 5, 0)", ValueError),
        ("xp.arange(300, dtype=xp.int8)", OverflowError),
        ("xp.reshape(x, (4,))", ValueError),
        ("xp.expand_dims(x, 3)", IndexError),
        ("xp.squeeze(x, 0)", ValueError),
        ("xp.permute_dims(x, (0, 0))", ValueError),
        ("xp.concat([])", ValueError),
        ("xp.take(x, xp.asarray([0]))", ValueError),
        ("xp.tril(x[0])", ValueError),
        ("xp.nonzero(x[0, 0])", ValueError),
        ("xp.broadcast_shapes((2,), (3,))", ValueError),
        ("xp.linalg.eig(x)", np.linalg.LinAlgError),
        ("xp.finfo(xp.int8)", ValueError),
        ("xp.isdtype(xp.int8, 'whole')", ValueError),
        ("xp.result_type()", ValueError),
        ("x.__array_namespace__(api_version='2020.10')", ValueError),
        ("x.to_device(x.device, stream=1)", ValueError),
    ],
)
def test_bad_input_gets_an_error_of_numpys_class(source, kind, device):
    with pytest.raises(kind) as raised:
        eval(source, {"xp": xp, "x": xp.asarray(np.ones((2, 3), np.float32))})
    assert isinstance(raised.value, cw.Error)
