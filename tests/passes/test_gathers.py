import numpy as np
import pytest
from marks import only
from schedules import check_schedules

import castwise as cw

RNG = np.random.default_rng(0)


def table(*shape, dtype=np.float32):
    return RNG.integers(0, 50, shape).astype(dtype)


def indices(length, *shape, dtype=np.int64):
    return RNG.integers(-length, length, shape).astype(dtype)


def doubled(t, i):
    return t[i] * 2


def bags(t, i):
    return t[i].sum(axis=1)


CASES = {
    "rows": (doubled, table(600, 64), indices(600, 700, dtype=np.int32)),
    "odd rows": (doubled, table(600, 67, dtype=np.float16), indices(600, 700)),
    "complex rows": (doubled, table(600, 64, dtype=np.complex64), indices(600, 700)),
    "turned rows": (lambda t, i: t[::-1, ::-1][i], table(600, 64), indices(600, 700)),
    "parts of rows": (lambda t, i: t[i, 1:-2], table(600, 68), indices(600, 700)),
    "bags": (bags, table(600, 24), indices(600, 90, 20)),
    "columns": (lambda t, i: np.take(t, i, axis=1), table(130, 300), indices(300, 290)),
    "along": (lambda t, i: np.take_along_axis(t, i, 1), table(130, 99), indices(99, 130, 290)),
    "pairs": (lambda t, i: t[i[:, 0]] - t[i[:, 1]], table(600, 3), indices(600, 12_000, 2)),
}


@pytest.mark.parametrize(
    ("case", "target"),
    only(
        [("rows", "nvidia"), ("parts of rows", "nvidia")],
        [(case, target) for case in CASES for target in ("nvidia", "cpu")],
    ),
)
def test_every_schedule_of_a_gather(case, target):
    check_schedules(*CASES[case], target=target)


def test_a_gathered_row_is_loaded_in_aligned_vectors():
    function, *arguments = CASES["rows"]
    lines = cw.jit(function).lower(*arguments, target="nvidia").ir("kernel").splitlines()
    assert any("kernel.load %t, " in line and "aligned : f32[4]" in line for line in lines)


@pytest.mark.parametrize("case", ["rows", "pairs"])
def test_a_gpu_tests_the_indices_before_it_gathers(case):
    function, *arguments = CASES[case]
    text = cw.jit(function).lower(*arguments, target="nvidia").ir("kernel")
    *earlier, last = text.split("kernel.launch")[1:]
    assert "kernel.load %t" in last and earlier and "kernel.load %t" not in "".join(earlier)


@pytest.mark.parametrize("bad", [600, -601, 2**40])
def test_an_index_that_is_tested_ahead_raises_from_its_own_call(device, bad):
    device = device.with_target(cpu=False, vector_bytes=16, max_group=1, subgroup=0, ptx=False)

    @cw.jit(device=device)
    def write(t, i, out):
        out[...] = t[i] * 2

    t, i = table(600, 8), indices(600, 50)
    out = cw.asarray(np.zeros((50, 8), np.float32), device=device)
    wrong = np.where(np.arange(50) == 37, bad, i)
    with pytest.raises(IndexError, match="out of bounds"):
        write(t, wrong, out)
    assert not np.asarray(out).any()
    write(t, i, out)
    np.testing.assert_array_equal(out, t[i] * 2)


@pytest.mark.parametrize(("dtype", "enough"), [(np.uint8, 256), (np.int8, 128)])
def test_indices_that_cannot_leave_the_table_are_not_tested(device, dtype, enough):
    look_up = cw.jit(lambda t, i: t[i.astype(np.int32)], device=device)
    t, i = np.arange(enough, dtype=np.uint8)[::-1].copy(), np.arange(256).astype(dtype)
    np.testing.assert_array_equal(look_up(t, i), t[i])
    assert "logical_or" not in look_up.lower(t, i).ir("array")
    with pytest.raises(IndexError):
        look_up(t[1:], i)
