import html
import itertools
import re

import numpy as np
import pytest

import castwise as cw
from castwise.api.explain import explain_module
from castwise.dialects import text

X = np.ones(2**20, np.float32)
WEIGHTS = np.array([0.25, 0.75])


def loss(gain, done):
    alive = 1 - done
    return np.sum(gain * alive)


def line(function, offset=0):
    return f"test_explain.py:{function.__code__.co_firstlineno + offset}"


def report(function, *args, target="nvidia", **options):
    return str(cw.explain(function, *args, target=target, **options))


def origins(*args, **options):
    return [each for each in report(*args, **options).splitlines() if "comes from" in each]


def test_each_line_has_its_dtypes_casts_and_rules():
    written = report(loss, X, X > 0)
    assert "loss(gain: float32, done: bool) -> float32" in written
    assert "Nothing is float64." in written
    first, second = written.split(f"{line(loss, 1)}  alive = 1 - done")[1].split(line(loss, 2), 1)
    assert "subtract(Python int, bool) -> int64" in first
    assert "bool -> int64: NumPy's common dtype of Python int and bool" in first
    assert "NumPy   " not in first
    assert 'int64 -> float32: promotion="stable" uses the working float' in second
    assert "NumPy   gives float64 for this multiply" in second


def test_a_difference_inside_a_numpy_function_is_seen():
    written = report(lambda x: np.zeros(x.shape), X)
    assert "gives float64 on this line, not float32" in written


@pytest.mark.parametrize(
    ("function", "dtype", "note"),
    [
        (np.sum, "uint8", "uint8 -> uint64: NumPy widens small integers"),
        (np.mean, "uint8", "uint8 -> float32: the function computes with floats"),
        (np.var, "float16", "float16 -> float32: the steps of a reduction stay wide"),
        (np.arccos, "bool", 'bool -> float32: promotion="stable" uses float32 for 8-bit operands'),
    ],
)
def test_the_casts_that_a_numpy_function_makes(function, dtype, note):
    assert note in report(function, X.astype(dtype))


def test_one_line_says_where_float64_came_from():
    (found,) = origins(loss, X, X > 0, promotion="numpy")
    assert line(loss, 2) in found
    assert "multiply(float32, int64) -> float64" in found


@pytest.mark.parametrize(
    ("function", "argument", "cause"),
    [
        (lambda x: np.mean(x * 2 + 1), X.astype(np.float64), "the float64 argument x"),
        (lambda x: (x.astype(np.float64) + 1).astype(np.float32), X, "asks for by dtype"),
        (lambda x: np.sqrt(x) + 1, X.astype(np.int32), "sqrt does not compute in int32"),
        (lambda x: x > 0.5, X.astype(np.int64), "greater(int64, Python float)"),
        (lambda x: x[:2] * WEIGHTS, X, "from outside the function"),
    ],
)
def test_each_way_in_which_float64_enters(function, argument, cause):
    (found,) = origins(function, argument)
    assert line(function) in found
    assert cause in found


@pytest.mark.parametrize(
    ("dtype", "options", "note"),
    [
        ("float64", {"target": "apple-m"}, "stored in float32, because apple-m has no double"),
        ("float64", {"fp64": "emulate"}, "pairs of float32"),
        ("float16", {"target": "nvidia"}, "float16 is only stored"),
        ("float16", {"target": "amd"}, "native half arithmetic"),
    ],
)
def test_what_the_target_changes(dtype, options, note):
    assert note in report(lambda x: x + x, X.astype(dtype), **options)


def test_a_refused_program_is_still_explained():
    written = report(loss, X, X > 0, target="minimal", promotion="numpy", fp64="require")
    assert "It does not compile" in written
    assert f"float64 comes from {line(loss, 2)}" in written


def test_one_kernel_and_its_bytes():
    written = report(lambda x, y: x * y + 1, X, X.astype(np.float16))
    assert "\n1 kernel\n" in written
    assert "reads 6.0 MiB, writes 4.0 MiB" in written
    assert "not fused" not in written


def test_why_kernels_are_apart():
    def centre(x):
        return x - x.mean()

    kernels = cw.jit(centre).lower(X, target="nvidia").kernels
    written = report(centre, X)
    assert len(kernels) > 1
    for earlier, later in itertools.pairwise(kernels):
        assert f"not fused with {later.kernel}: " in written.split(f"  {earlier.kernel}  ")[1]


def test_a_jitted_function_keeps_its_options_and_keywords_reach_it():
    compiled = cw.jit(loss, promotion="numpy")
    assert origins(compiled, X, done=X > 0)
    assert not origins(compiled, X, done=X > 0, promotion="stable")


def test_the_default_target_is_the_device(device):
    assert f"For {device.target.name} " in str(cw.explain(loss, X, X > 0))


def test_the_users_text_stays_text():
    def compare(x):
        return x < 1  # <script>alert(1)</script>

    compare.__name__ = "<b>\x1b[31m"
    explained = cw.explain(compare, X, target="nvidia")
    page = explained._repr_html_()
    assert html.escape("x < 1  # <script>") in page
    assert "<script>" not in page and "<b>" not in page
    assert "\x1b" not in str(explained)
    assert repr(explained) == str(explained)


def test_ir_without_sizes():
    source = """func.func @f(%x: !array.nd<f32[n]>, %k: !array.nd<i8[n]>) -> !array.nd<f32[n]> {
      %y = array.add %x, %k : f32[n]
      func.return %y : !array.nd<f32[n]>
    }"""
    written = str(explain_module(text.parse(source, "sum.mlir")))
    assert "sum.mlir:2" in written
    assert "int8 -> float32: NumPy's common dtype of float32 and int8" in written
    assert "reads 5 * n bytes, writes 4 * n bytes" in written


def test_it_shows_where_a_value_is_carried_wide():
    def energy(t, watts):
        steps = np.diff(t / 1e9)
        doubled = watts[1:] * 2
        return steps * doubled

    written = report(energy, np.arange(X.size), X)
    assert "comes from" not in written and "-> float32\n" in written
    assert f"carried wide, in float64, at {line(energy, 1)}\n" in written
    wide, narrow = written.split("Types")[1].split(line(energy, 2), 1)
    assert "wide    NumPy's precision is kept here, in float64" in wide
    assert "float64 -> float32: a value that was carried wide is rounded once" in wide
    assert "wide  " not in narrow
    written = report(energy, np.arange(X.size), X, target="apple-m")
    assert "kept here, in pairs of float32 (apple-m has no double)" in written


def test_it_tells_carried_values_from_float64_that_is_asked_for():
    def both(t, watts):
        steps = np.diff(t / 1e9)
        return steps, watts.astype(np.float64)

    (found,) = origins(both, np.arange(X.size), X)
    assert line(both, 2) in found
    assert "in float32 only" in report(both, np.arange(X.size), X, target="apple-m")


def test_it_says_how_each_loop_runs():
    def settle(grid, steps):
        for _ in range(steps):
            grid = np.roll(grid, 100, axis=0) + np.roll(grid, 1, axis=1)
            grid[0] = 0
        total = grid[0, 0]
        for value in grid[1]:
            total = total * 0.5 + value
        for scale in [2, 3]:
            total = total * scale
        return grid, total

    written = str(cw.explain(settle, np.ones((2048, 2048), np.float32), 500, target="nvidia"))
    loops = written.partition("Loops and branches")[2].splitlines()
    assert line(settle, 1) in loops[1] and "500 steps on the host" in loops[2]
    assert line(settle, 5) in loops[3] and "inside settle_k" in loops[4]
    assert line(settle, 7) in loops[5] and "unrolled: " in loops[6]
    assert f"500 times, at each step of the loop at {line(settle, 1)}" in written


def test_it_counts_what_a_launch_can_reach():
    def column(x):
        return x[:, 5] + 1

    written = str(cw.explain(column, np.ones((1024, 1024), np.float32), target="nvidia"))
    read = re.search(r"reads at most ([\d.]+) KiB, writes 4.0 KiB", written)
    assert 4 <= float(read[1]) <= 8
