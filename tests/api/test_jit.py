import collections
import functools
import gc
import inspect
import math
import pickle
import statistics
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from commands import command, environment

import castwise as cw

pytestmark = pytest.mark.usefixtures("device")

X = np.arange(40, dtype=np.float32)
Pair = collections.namedtuple("Pair", "low high")


@cw.jit
def scaled(x: np.ndarray, rate: float = 2.0, *, negate: bool = False) -> np.ndarray:
    """Multiplies."""
    return -x * rate if negate else x * rate


class Layer:
    def __init__(self, bias):
        self.bias = bias

    @cw.jit
    def forward(self, x):
        return x + self.bias

    @staticmethod
    @cw.jit
    def halve(x):
        return x / 2


def test_it_keeps_the_functions_signature_and_takes_keywords():
    assert inspect.signature(scaled) == inspect.signature(scaled.__wrapped__)
    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Multiplies.")
    np.testing.assert_array_equal(scaled(X), X * 2)
    np.testing.assert_array_equal(scaled(rate=3.0, x=X, negate=True), X * -3)


def test_options_can_be_given_to_the_decorator_and_are_checked():
    assert cw.jit(promotion="numpy")(np.sqrt).lower(X.astype("u1")).ir().count("f16[")
    for bad in ({"promotion": "wide"}, {"fp64": True}):
        with pytest.raises(ValueError, match="must be one of"):
            cw.jit(np.sqrt, **bad)
    with pytest.raises(TypeError, match="takes a function"):
        cw.jit(3)


def test_a_function_of_numpys_own_blames_the_callers_line():
    fn = cw.jit(np.sum)
    with pytest.raises(cw.Error) as caught:
        fn(X, 3)
    assert caught.value.place[:2] == (__file__, caught.tb.tb_lineno)


def test_nested_arguments_and_results():
    @cw.jit
    def fn(params, bounds, label):
        y = params["w"][0] * params["w"][1] + params["b"]
        return {"y": [y, y], label: Pair(y.min() + bounds.low, bounds.high * 2), "none": None}

    result = fn({"w": [X, X], "b": 1.0}, Pair(2, 3.5), "range")
    np.testing.assert_array_equal(result["y"][0], X * X + 1)
    assert result["y"][0] is result["y"][1]
    assert result["range"] == Pair(3, 7.0) and type(result["range"].low) is np.float32
    assert result["none"] is None


def test_a_device_array_in_keeps_the_results_on_the_device():
    fn = cw.jit(lambda a, b: (a + b, (a * b).sum()))
    total, product = fn(X, cw.asarray(X))
    assert isinstance(total, cw.Array) and isinstance(product, cw.Array)
    assert float(product) == (X * X).sum()
    assert type(fn(X, X)[0]) is np.ndarray
    assert fn.cache_info().builds <= 1


def test_a_new_number_neither_traces_nor_builds():
    @cw.jit
    def step(x, rate, decay, t):
        assert isinstance(rate, float) and isinstance(t, int) and np.isscalar(rate)
        return x - rate * np.sqrt(1 - decay**t) * x if rate > 0 else x

    step(X, 0.5, 0.9, 1)
    before = step.cache_info()
    for t, rate in enumerate([0.1, 1e-3, 7.0], 2):
        wanted = X - np.float32(rate * math.sqrt(1 - 0.9**t)) * X
        np.testing.assert_array_equal(step(X, rate, 0.9, t), wanted)
    assert step.cache_info() == before and before.traces == 1
    np.testing.assert_array_equal(step(X, -1.0, 0.9, 1), X)


@pytest.mark.parametrize(("read", "traces"), [(math.cos, 1), (statistics.NormalDist().cdf, 3)])
def test_a_number_that_a_library_reads_builds_nothing(read, traces):
    fn = cw.jit(lambda x, angle: x * read(angle))
    fn(X, 0.25)
    builds = fn.cache_info().builds
    for angle in (0.5, 0.75):
        np.testing.assert_array_equal(fn(X, angle), X * read(angle))
    assert fn.cache_info() == (traces, builds)


def test_ints_for_an_axis_or_a_count_are_specialised_on():
    @cw.jit
    def fn(x, axis, times):
        for _ in range(times):
            x = x * 2
        return x.sum(axis)

    grid = X.reshape(5, 8)
    for axis, times in [(0, 1), (1, 2), (0, 1)]:
        np.testing.assert_array_equal(fn(grid, axis, times), grid.sum(axis) * 2**times)
    assert fn.cache_info().traces == 2


def test_an_int_argument_is_checked_against_the_dtype_in_each_call():
    small = np.arange(3, dtype=np.int8)
    add, less = cw.jit(np.add), cw.jit(np.less)
    assert add(small, 5).tolist() == [5, 6, 7]
    with pytest.raises(OverflowError, match="300"):
        add(small, 300)
    assert [less(small, k).sum() for k in (1, 300, -300, 2)] == [1, 3, 0, 2]


def test_a_new_size_builds_nothing():
    fn = cw.jit(lambda x: (x - x.sum() / len(x))[1:])
    fn(np.ones(5001, np.float32))
    builds = fn.cache_info().builds
    for size in (5003, 5501):
        assert not fn(np.ones(size, np.float32)).any()
    assert fn.cache_info() == (3, builds)


def test_a_trace_keeps_no_argument_until_the_next_collection():
    x = np.ones(70, np.float32)
    reference = weakref.ref(x)
    cw.jit(lambda x: -x)(x)
    del x
    assert reference() is None


def test_memory_is_flat_over_many_shapes():
    fn, data = cw.jit(lambda x: x + 1), np.ones(9000, np.float32)

    def used_after(sizes):
        for size in sizes:
            fn(data[:size])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    fn(data[:5001])
    tracemalloc.start()
    try:
        early = used_after(range(5001, 5601, 2))
        late = used_after(range(5601, 7001, 2))
    finally:
        tracemalloc.stop()
    assert late - early < 200_000


def test_old_shapes_do_not_keep_their_grids():
    fn = cw.jit(lambda x: x * np.linspace(0, 1, len(x)))
    data = np.ones(2**21 + 99, np.float32)
    for size in (*range(2**21 + 1, 2**21 + 21, 2), 2**21 + 19, 2**21 + 1):
        fn(data[:size])
    assert fn.cache_info().traces == 11


def test_methods_share_one_build_and_see_their_instance():
    first, second = Layer(X), Layer(-X)
    np.testing.assert_array_equal(first.forward(X), 2 * X)
    builds = Layer.forward.cache_info().builds
    assert not second.forward(X).any()
    second.bias = X * 3
    np.testing.assert_array_equal(second.forward(x=X), 4 * X)
    assert first.forward.cache_info().builds == builds
    assert len(first.forward.lower(X).kernels) == 1
    assert list(inspect.signature(first.forward).parameters) == ["x"]
    np.testing.assert_array_equal(first.halve(X), X / 2)


def test_a_nested_jit_is_fused_and_keeps_its_promotion():
    as_numpy = cw.jit(np.sqrt, promotion="numpy")
    outer = cw.jit(lambda x, codes: (scaled(x, 3.0) + scaled(X), as_numpy(codes + (x < 0))))
    codes = np.arange(40, dtype=np.uint8)
    total, roots = outer(X, codes)
    np.testing.assert_array_equal(total, X * 5)
    assert roots.dtype == np.float16
    assert len(outer.lower(X, codes).kernels) == 1
    assert as_numpy.cache_info() == (0, 0)


def test_the_array_ir_gives_the_source_through_castwise_opt():
    lowered = cw.jit(lambda x, k: (x * k / len(x) + X).sum()).lower(X, 0.5)
    status, source, _ = command(
        "castwise-opt", "-p", "opencl-pipeline", "-t", "opencl", stdin=lowered.ir("array")
    )
    assert (status, source) == (0, lowered.source)
    assert "kernel.launch" in lowered.ir("kernel") and "ocl.launch" in lowered.ir("ocl")
    assert cw.compile(lowered.ir("array"))(X, 40.0) == 2 * X.sum()
    with pytest.raises(ValueError, match="unknown level"):
        lowered.ir("llvm")


def test_lower_and_a_call_share_one_trace():
    fn = cw.jit(lambda x: x * 2.0)
    source = fn.lower(X).source
    assert fn.cache_info() == (1, 0)
    fn(X)
    assert fn.lower(X).source == source and fn.cache_info().traces == 1


def test_eight_threads_get_right_answers_from_one_build():
    fn, start = cw.jit(lambda x, k: x * k + np.ones(x.shape, x.dtype)), threading.Barrier(8)

    def work(k):
        start.wait()
        data = np.full(5001 + 2 * (k % 2), k, np.float32)
        return all((fn(data, float(j)) == k * j + 1).all() for j in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))
    assert fn.cache_info().traces == 2 and fn.cache_info().builds <= 1


def test_an_interrupted_trace_leaves_it_usable():
    interrupts = iter([True])

    @cw.jit
    def fn(x):
        if next(interrupts, False):
            raise KeyboardInterrupt
        return x * 2.0

    with pytest.raises(KeyboardInterrupt):
        fn(X)
    np.testing.assert_array_equal(fn(X), X * 2)


def test_pickling(device):
    assert pickle.loads(pickle.dumps(scaled)) is scaled
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(Layer(X).forward))(X), 2 * X)
    fn = cw.jit(functools.partial(np.multiply, 2.0), device=device, promotion="numpy")
    copy = pickle.loads(pickle.dumps(fn))
    assert copy.options == fn.options and copy.device is None
    np.testing.assert_array_equal(copy(X), X * 2)


SCRIPT = """
import pickle, sys
import castwise as cw
assert not {"numpy", "xdsl", "pyopencl"} & sys.modules.keys()

@cw.jit(promotion="numpy")
def double(x):
    return x * 2

assert pickle.loads(pickle.dumps(double)).options == double.options
"""


def test_the_import_is_light_and_a_scripts_function_pickles():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=environment(), timeout=100)
