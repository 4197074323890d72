"""Each function of the standard on drawn shapes, dtypes, values and options."""

import math
import operator
import os

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.array_api import make_strategies_namespace
from standard import assert_same, by_strict, eagerly, traced

from castwise import array_api

pytestmark = pytest.mark.long

EXAMPLES = int(os.environ.get("CASTWISE_EXAMPLES", "10"))
xps = make_strategies_namespace(strict, api_version="draft")


def named(names):
    return [np.dtype(name) for name in names.split()]


BOOL = named("bool")
SIGNED, UNSIGNED = named("int8 int16 int32 int64"), named("uint8 uint16 uint32 uint64")
FLOATS, COMPLEX = named("float32 float64"), named("complex64 complex128")
INTEGERS, INEXACT = SIGNED + UNSIGNED, FLOATS + COMPLEX
REAL, NUMERIC = INTEGERS + FLOATS, INTEGERS + INEXACT
ALL = BOOL + NUMERIC


def promotes(one, other):
    try:
        return strict.result_type(getattr(strict, one.name), getattr(strict, other.name))
    except TypeError:
        return None


class Drawer:
    def __init__(self, data):
        self.draw = data.draw

    def one(self, *choices):
        return self.draw(st.sampled_from(choices))

    def number(self, low, high):
        return self.draw(st.integers(low, high))

    def shape(self, least=0, side=0):
        return self.draw(xps.array_shapes(min_dims=least, max_dims=least + 2, min_side=side))

    def elements(self, dtype, tame):
        """Tame ones are multiples of 1/4, whose short sums and products are exact."""
        if not tame or dtype.kind in "biu":
            return xps.from_dtype(getattr(strict, dtype.name))
        quarters = st.integers(-12, 12).map(lambda n: n / 4)
        return quarters if dtype.kind == "f" else st.builds(complex, quarters, quarters)

    def array(self, dtypes=ALL, shape=None, tame=False, elements=None):
        dtype, shape = self.one(*dtypes), self.shape() if shape is None else shape
        elements = self.elements(dtype, tame) if elements is None else elements
        drawn = self.draw(xps.arrays(getattr(strict, dtype.name), shape, elements=elements))
        return np.array(np.from_dlpack(drawn))

    def fellows(self, dtypes):
        return self.one(*[([a], [b]) for a in dtypes for b in dtypes if promotes(a, b)])

    def arrays(self, dtypes, shapes=None, tame=False):
        shapes = shapes or self.draw(xps.mutually_broadcastable_shapes(2, min_side=0)).input_shapes
        return [self.array(d, s, tame) for d, s in zip(self.fellows(dtypes), shapes)]

    def operands(self, dtypes, tame=False):
        """Two arrays, or an array and a Python number."""
        if self.number(0, 2):
            return self.arrays(dtypes, tame=tame)
        x = self.array(dtypes, tame=tame)
        return [x, self.draw(self.elements(x.dtype, tame))][:: self.one(1, -1)]

    def axis(self, x):
        return self.number(-x.ndim, x.ndim - 1)

    def axes(self, x):
        several = st.none() | xps.valid_tuple_axes(x.ndim)
        return self.axis(x) if x.ndim and self.one(True, False) else self.draw(several)

    def flag(self):
        return self.one(False, True)

    def matrices(self, dtypes=INEXACT, square=False, side=0):
        rows = self.number(side, 6)
        shape = (*self.shape()[:2], rows, rows if square else self.number(side, 6))
        return self.array(dtypes, shape, tame=True)

    def regular(self):
        x = self.matrices(square=True)
        return x + 40 * np.eye(x.shape[-1], dtype=x.dtype)

    def definite(self):
        x = self.regular()
        return x + x.mT.conj()


CASES = {}
"""By a function's name: what draws its arguments, and gives them before its keywords."""
MEASURED_AT = {}
"""For those whose results may cancel: the size at which their errors count."""


def case(names, scale=None):
    def enter(function):
        CASES.update(dict.fromkeys(names.split(), function))
        MEASURED_AT.update(dict.fromkeys(names.split(), scale))

    return enter


for names, dtypes in {
    "abs ceil floor trunc": REAL,
    "negative positive round isfinite isinf isnan real conj": NUMERIC,
    "acos acosh asin asinh atan atanh cos cosh exp log log2 log10 sin sinh sqrt tan": INEXACT,
    "expm1 log1p tanh signbit reciprocal": FLOATS,
    "imag": COMPLEX,
    "bitwise_invert": BOOL + INTEGERS,
    "logical_not": BOOL,
    "sign square": REAL,
}.items():
    case(names)(lambda d, dtypes=dtypes: (d.array(dtypes), {}))
for names, dtypes in {
    "add subtract": NUMERIC,
    "equal not_equal": ALL,
    "greater greater_equal less less_equal multiply remainder": REAL,
    "atan2 copysign divide hypot nextafter pow": FLOATS,
    "bitwise_and bitwise_or bitwise_xor": BOOL + INTEGERS,
    "logical_and logical_or logical_xor": BOOL,
}.items():
    case(names)(lambda d, dtypes=dtypes: (*d.operands(dtypes), {}))
case("maximum minimum", 1e-30)(lambda d: (*d.operands(REAL), {}))
case("logaddexp", 1)(lambda d: (*d.operands(FLOATS), {}))
case("floor_divide")(lambda d: (*d.operands(REAL, tame=True), {}))


@case("bitwise_left_shift bitwise_right_shift")
def _(d):
    x, counts = d.arrays(INTEGERS)
    return x, np.asarray(counts & 63 | counts & 64), {}


@case("clip", 1e-30)
def _(d):
    x = d.array(REAL)
    low, high = (d.array([x.dtype], x.shape[d.number(0, x.ndim) :]) for _ in range(2))
    assume(not np.any(low > high))
    low, high = (d.one(None, b, b.item() if not b.ndim else b) for b in (low, high))
    return x, low, high, {}


def _shape_and_dtype(d):
    return d.one(d.shape(), d.number(0, 5)), {"dtype": d.one(None, *ALL)}


case("zeros ones")(_shape_and_dtype)
case("zeros_like ones_like")(lambda d: (d.array(), {"dtype": d.one(None, *ALL)}))
case("tril triu")(lambda d: (d.matrices(NUMERIC), {"k": d.number(-8, 8)}))
case("astype")(lambda d: (abs(d.array(REAL, tame=True)), d.one(*ALL), {"copy": d.flag()}))
case("asarray")(lambda d: (d.array(), {"copy": d.one(None, True, False)}))


@case("full")
def _(d):
    dtype = d.one(*ALL)
    wanted = d.one(dtype, None) if dtype != np.uint64 else dtype
    return d.shape(), d.draw(d.elements(dtype, False)), {"dtype": wanted}


@case("full_like")
def _(d):
    x = d.array()
    return x, d.draw(d.elements(x.dtype, False)), {}


@case("eye")
def _(d):
    options = {"k": d.draw(st.integers(-(2**40), 2**40) | st.integers(-5, 5))}
    return d.number(0, 5), d.one(None, 0, 1, 4), options | {"dtype": d.one(None, *NUMERIC)}


@case("arange")
def _(d):
    dtype, step = d.one(None, *REAL), d.number(-9, 9) or 1
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype in INTEGERS else (-99, 99)
    start = d.number(low, high)
    stop = min(max(start + d.number(-30, 30), low), high)
    step = step if low else abs(step)
    return start, stop, step / 4 if dtype not in INTEGERS and d.flag() else step, {"dtype": dtype}


@case("linspace")
def _(d):
    ends = [d.draw(st.floats(-1e30, 1e30) | st.integers(-9, 9)) for _ in range(2)]
    return *ends, d.number(0, 9), {"dtype": d.one(None, *INEXACT), "endpoint": d.flag()}


@case("meshgrid")
def _(d):
    dtype = [d.one(*NUMERIC)]
    lines = [d.array(dtype, (d.number(0, 3),)) for _ in range(d.number(0, 3))]
    return *lines, {"indexing": d.one("xy", "ij")}


case("broadcast_arrays")(lambda d: (*d.arrays(ALL), {}))
case("flip")(lambda d: (x := d.array(), {"axis": d.axes(x)}))
case("unstack")(lambda d: (x := d.array(shape=d.shape(1)), {"axis": d.axis(x)}))
case("tile")(lambda d: (d.array(), d.shape(), {}))
case("matrix_transpose linalg.matrix_transpose")(lambda d: (d.matrices(ALL), {}))
case("nonzero")(lambda d: (d.array(shape=d.shape(1)), {}))


@case("broadcast_to")
def _(d):
    x, other = d.arrays(ALL)
    return x, np.broadcast_shapes(x.shape, other.shape), {}


@case("concat")
def _(d):
    shape, axis = d.shape(1), d.one(None, 0, -1)
    other = list(shape)
    other[axis or 0] = d.number(0, 3)
    return tuple(d.arrays(ALL, [shape, tuple(other)])), {"axis": axis}


@case("stack")
def _(d):
    shape = d.shape()
    return tuple(d.arrays(ALL, [shape] * 2)), {"axis": d.number(-len(shape) - 1, len(shape))}


@case("expand_dims")
def _(d):
    x = d.array()
    return x, d.one(d.number(-x.ndim - 1, x.ndim), (0, -1), ()), {}


@case("squeeze")
def _(d):
    x = d.array(shape=(1, *d.shape(), 1))
    return x, d.one(0, -1, (0, -1), ()), {}


@case("permute_dims")
def _(d):
    x = d.array()
    return x, tuple(k - d.one(0, x.ndim) for k in d.draw(st.permutations(range(x.ndim)))), {}


@case("moveaxis")
def _(d):
    x = d.array(shape=d.shape(1))
    orders = (tuple(d.draw(st.permutations(range(x.ndim)))[:2]) for _ in range(2))
    return x, *d.one(tuple(orders), (d.axis(x), d.axis(x))), {}


@case("reshape")
def _(d):
    x = d.array()
    shape = d.draw(st.permutations([*x.shape[1:], *[1] * d.number(0, 12)]))
    first = d.one(-1, x.shape[0]) if x.size and x.ndim else math.prod(x.shape[:1])
    return x, (first, *shape), {"copy": d.one(None, True)}


@case("roll")
def _(d):
    x = d.array()
    axis, shift = d.axes(x) if x.ndim else None, d.number(-40, 40)
    return x, (shift,) * len(axis) if type(axis) is tuple and axis else shift, {"axis": axis}


@case("repeat")
def _(d):
    x = d.array(shape=d.shape(1))
    axis = d.one(None, d.axis(x))
    length = d.one(1, x.size if axis is None else x.shape[axis])
    counts = d.array(INTEGERS, (length,), elements=st.integers(0, 3))
    return x, d.one(counts, d.number(0, 3)), {"axis": axis}


@case("take take_along_axis")
def _(d):
    x = d.array(shape=d.shape(1, side=1))
    axis = d.axis(x)
    n, shape = x.shape[axis], [1] * x.ndim
    shape[axis] = d.number(0, 4)
    signed = d.flag()
    inside = st.integers(-n * signed, n - 1)
    places = d.array(SIGNED if signed else UNSIGNED[:3], tuple(shape), elements=inside)
    return x, places.ravel() if d.name == "take" else places, {"axis": axis}


@case("argmax argmin")
def _(d):
    x = d.array(REAL, d.shape(1, side=1))
    return x, {"axis": d.one(None, d.axis(x)), "keepdims": d.flag()}


case("all any count_nonzero")(lambda d: (x := d.array(), {"axis": d.axes(x), "keepdims": d.flag()}))


@case("max min", 1e-30)
def _(d):
    return (x := d.array(REAL, d.shape(side=1))), {"axis": d.axes(x), "keepdims": d.flag()}


@case("sum prod cumulative_sum cumulative_prod", 1)
def _(d):
    running = d.name.startswith("cumulative")
    x = d.array(NUMERIC, d.shape(int(running)), tame=True)
    options = {"dtype": d.one(None, *[t for t in NUMERIC if t.kind == x.dtype.kind])}
    if running:
        return x, options | {"axis": d.axis(x), "include_initial": d.flag()}
    return x, options | {"axis": d.axes(x), "keepdims": d.flag()}


@case("mean", 1)
def _(d):
    return (x := d.array(INEXACT, tame=True)), {"axis": d.axes(x), "keepdims": d.flag()}


@case("std var", 1)
def _(d):
    x = d.array(FLOATS, d.shape(1, side=2), tame=True)
    axis = d.axes(x)
    assume(axis != ())
    return x, {"axis": axis, "keepdims": d.flag(), "correction": d.one(0, 1, 0.5, 1.5)}


@case("diff")
def _(d):
    x = d.array(NUMERIC, d.shape(1), tame=True)
    ends = {name: d.one(None, x) for name in ("prepend", "append")}
    return x, {"axis": d.axis(x), "n": d.number(0, 3), **ends}


@case("where")
def _(d):
    operands = d.operands(ALL)
    shape = np.broadcast_shapes(*map(np.shape, operands))
    return d.array(BOOL, shape[d.number(0, len(shape)) :]), *operands, {}


@case("searchsorted")
def _(d):
    table = d.array(REAL, (d.number(0, 8),))
    wanted, order = d.array([table.dtype]), np.argsort(table)
    wanted = wanted.item() if not wanted.ndim and d.flag() else wanted
    options = {"side": d.one("left", "right"), "sorter": d.one(None, order)}
    return table if options["sorter"] is not None else table[order], wanted, options


@case("sort argsort")
def _(d):
    x = d.array(REAL, d.shape(1))
    return x, {"axis": d.axis(x), "descending": d.flag()}


case("isin")(lambda d: (*d.operands(INTEGERS), {}))
case("unique_all unique_counts unique_inverse", 1e-30)(lambda d: (d.array(BOOL + REAL), {}))


@case("matmul linalg.matmul", 100)
def _(d):
    n, stack = d.number(0, 4), d.shape()
    shapes = [d.one((n,), (*stack, d.number(0, 3), n)), d.one((n,), (*stack[1:], n, 2))]
    return *d.arrays(NUMERIC, shapes, tame=True), {}


@case("tensordot linalg.tensordot", 100)
def _(d):
    shared = d.shape()
    shapes, n = [(*d.shape(), *shared), (*shared, *d.shape())], len(shared)
    axes = d.one(n, (tuple(range(-n, 0)), tuple(range(n))))
    return *d.arrays(NUMERIC, shapes, tame=True), {"axes": axes}


@case("vecdot linalg.vecdot linalg.cross", 100)
def _(d):
    after, n = d.shape(), 3 if d.name == "linalg.cross" else d.number(0, 4)
    shapes = [(*d.shape(), n, *after), (n, *after)]
    return *d.arrays(NUMERIC, shapes, tame=True), {"axis": -len(after) - 1}


case("linalg.outer", 1)(lambda d: (*d.arrays(NUMERIC, [(d.number(0, 3),), (2,)], True), {}))
case("linalg.diagonal")(lambda d: (d.matrices(ALL), {"offset": d.number(-9, 9)}))
case("linalg.trace", 1)(lambda d: (d.matrices(NUMERIC), {"offset": d.number(-9, 9)}))
case("linalg.cholesky", 10)(lambda d: (d.definite(), {"upper": d.flag()}))
case("linalg.det linalg.slogdet linalg.inv", 1)(lambda d: (d.regular(), {}))
case("linalg.eigvalsh", 100)(lambda d: (d.definite(), {}))
case("linalg.svdvals", 10)(lambda d: (d.matrices(), {}))
case("linalg.matrix_rank")(lambda d: (d.matrices(side=1), {"rtol": d.one(1e-3, 0.3719, 2.0)}))
case("linalg.pinv", 100)(lambda d: (d.matrices(), {"rtol": d.one(0.1371, 2.0)}))


@case("linalg.solve", 1)
def _(d):
    a = d.regular()
    return a, d.array([a.dtype], d.one(a.shape[-1:], (*a.shape[:-1], 2)), tame=True), {}


@case("linalg.matrix_power", 10)
def _(d):
    return d.regular() / 32, d.number(-4, 5), {}


@case("linalg.matrix_norm", 10)
def _(d):
    order = d.one("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
    return d.matrices(side=1), {"ord": order, "keepdims": d.flag()}


@case("linalg.vector_norm", 1)
def _(d):
    x = d.array(INEXACT, d.shape(1, side=1), tame=True)
    order = d.one(0, 1, -1, 2, -2, 3, 0.5, math.inf, -math.inf)
    return x, {"ord": order, "axis": d.axes(x), "keepdims": d.flag()}


def _signal(d):
    real = d.name.startswith(("fft.r", "fft.ih"))
    x = d.array(FLOATS if real else COMPLEX, d.shape(1, side=2), tame=True)
    return x, {"norm": d.one("backward", "ortho", "forward")}


@case("fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft", 30)
def _(d):
    x, options = _signal(d)
    return x, options | {"n": d.one(None, d.number(1, 9)), "axis": d.axis(x)}


@case("fft.fftn fft.ifftn fft.rfftn fft.irfftn", 100)
def _(d):
    x, options = _signal(d)
    axes = d.one(None, tuple(d.draw(st.permutations(range(x.ndim)))[: d.number(1, 3)]))
    lengths = axes and d.one(None, tuple(d.number(1, 6) for _ in axes))
    return x, options | {"s": lengths, "axes": axes}


case("fft.fftshift fft.ifftshift")(
    lambda d: (x := d.array(INEXACT, d.shape(1)), {"axes": d.one(None, d.axis(x), (0,))})
)
case("fft.fftfreq fft.rfftfreq")(
    lambda d: (d.number(1, 40), {"d": d.one(1.0, 0.1, 5), "dtype": d.one(None, *FLOATS)})
)


@case("__getitem__")
def _(d):
    x = d.array()
    if x.ndim and d.flag():
        return x, d.array(BOOL, x.shape[: d.number(0, x.ndim)]), {}
    return x, d.draw(xps.indices(x.shape, allow_newaxis=True)), {}


@case("__setitem__")
def _(d):
    x = d.array()
    key = d.array(BOOL, x.shape) if d.flag() else d.draw(xps.indices(x.shape))
    shape = () if isinstance(key, np.ndarray) else x[key].shape
    value = d.array([x.dtype], shape[d.number(0, len(shape)) :])
    return x, key, value.item() if not value.ndim and d.flag() else value, {}


for names, dtypes in {
    "__iadd__ __isub__ __imul__": NUMERIC,
    "__ifloordiv__ __imod__": REAL,
    "__itruediv__ __ipow__": FLOATS,
    "__iand__ __ior__ __ixor__": BOOL + INTEGERS,
}.items():

    @case(names, 1e-30)
    def _(d, dtypes=dtypes):
        x, other = d.arrays(dtypes, tame=True)
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, other.shape))
        return x.astype(np.result_type(x, other)), other, {}


def calling(name):
    def function(xp, args, options):
        if name.startswith("__"):
            result = getattr(operator, name)(*args)
            return args[0] if result is None else result
        for part in name.split("."):
            xp = getattr(xp, part)
        return xp(*args, **options)

    return function


@pytest.mark.parametrize("how", [eagerly, traced])
@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_array_api_strict(name, how, request):
    device = how is eagerly and request.getfixturevalue("device")
    if device and not (device.target.double and device.target.subnormals):
        pytest.skip("the drawn numbers need all of float64")

    @settings(
        max_examples=EXAMPLES,
        deadline=None,
        database=None,
        derandomize=True,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def check(data):
        drawer = Drawer(data)
        drawer.name = name
        *args, options = CASES[name](drawer)
        args = tuple(np.asarray(each) if isinstance(each, np.generic) else each for each in args)
        expected = by_strict(calling(name), args, options)
        assert_same(how(calling(name), args, options), expected, scale=MEASURED_AT[name])

    check()


def test_hypothesis_makes_arrays_of_the_namespace(device):
    ours = make_strategies_namespace(array_api)

    @settings(max_examples=40, deadline=None, database=None, derandomize=True)
    @given(ours.arrays(array_api.int16, ours.array_shapes(min_dims=0, min_side=0), unique=True))
    def check(x):
        assert x.__array_namespace__() is array_api
        assert len(np.unique(np.asarray(x))) == x.size

    check()
