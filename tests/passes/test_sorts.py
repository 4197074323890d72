"""Each plan of a sort gives NumPy's answer, on threads and on work-groups."""

import re

import numpy as np
import pytest
from marks import only
from tracing import assert_like_numpy, run_on_device

import castwise as cw

RNG = np.random.default_rng(0)
f32, f64 = np.float32, np.float64
GROUPS = {"cpu": False, "vector_bytes": 16, "ptx": False, "subgroup": 0, "local_bytes": 16384}
PLANS = {
    "own": {},
    "groups": GROUPS | {"max_group": 64},
    "large groups": GROUPS | {"max_group": 256, "local_bytes": 32768},
    "small groups": GROUPS | {"max_group": 16},
    "minimal": GROUPS | {"max_group": 1, "registers": 16, "register_bytes": 16},
}


def data(*shape, dtype=f32):
    """A third of the elements are ties, and some of those are the ends of the dtype's range."""
    if np.dtype(dtype).kind == "f":
        values, ties = RNG.standard_normal(shape), [np.nan, -np.nan, np.inf, -np.inf, 0, -0.0, 1]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values, ties = RNG.integers(low, high, shape, dtype, endpoint=True), [low, high, 0, 1]
    tied = np.array(ties, dtype)[RNG.integers(0, len(ties), shape)]
    return np.where(RNG.random(shape) < 1 / 3, tied, values.astype(dtype))


def order(x, axis=-1):
    return np.argsort(x, axis, kind="stable")


def thirds(x):
    y, n = np.sort(x), x.shape[-1]
    return y[..., n // 3], y[..., n // 2 : n // 2 + 2]


def at_ranks(x, ranks):
    return np.take_along_axis(np.sort(x, 0), ranks, 0)


CASES = {
    "tiny rows": ("", np.sort, data(6000, 7)),
    "tiny rows, positions": ("", order, data(5, 7000, dtype=f64).T),
    "tiny rows, ranks": ("", at_ranks, data(6, 6000), RNG.integers(0, 6, (2, 6000))),
    "a window's middle": ("", lambda x: np.sort(x, 0)[12], data(25, 1400, dtype=np.uint8)),
    "a large formula": ("", lambda x: np.median(x, 0), data(33, 8193)),
    "one short row": ("bitonic", np.sort, data(77, dtype=np.int16)),
    "short rows": ("bitonic", np.sort, data(701, 50)),
    "short rows, positions": ("bitonic", order, data(701, 50, dtype=f64)),
    "columns": ("bitonic", lambda x: np.sort(x, 1), data(3, 200, 61, dtype=f64)),
    "columns, ranks": ("bitonic", at_ranks, data(150, 251), RNG.integers(0, 150, (3, 251))),
    "rows": ("bitonic", np.sort, data(70, 509, dtype=np.int64)),
    "rows, positions": ("bitonic", order, data(3, 500)),
    "rows, wide positions": ("bitonic", order, data(3, 300, dtype=np.uint64)),
    "rows, ranks": ("bitonic", thirds, data(70, 500)),
    "smallest": ("smallest", lambda x: order(x)[:, :5], data(40, 1001, dtype=f64)),
    "largest": ("smallest", lambda x: order(x)[::-1][:3], data(70_001)),
    "largest of columns": ("smallest", lambda x: np.sort(x, 0)[-4:], data(900, 41, dtype=np.int8)),
    "many smallest": (("smallest", "bitonic"), lambda x: order(x)[:, :30], data(2, 20_001)),
    "many largest": (
        ("smallest", "bitonic"),
        lambda x: np.sort(x)[-20:],
        data(140_001, dtype=np.int32),
    ),
    "long row": (("merges", "radix"), np.sort, data(70_001)),
    "long rows, positions": (("merges", "radix"), order, data(2, 20_001, dtype=f64)),
    "long columns": ("radix", lambda x: np.sort(x, 0), data(33_001, 2, dtype=np.int8)),
    "long row, narrow range": ("radix", order, RNG.integers(-(2**40), 5000 - 2**40, 270_000)),
    "long row, wide range": (("merges", "radix"), np.sort, data(270_000, dtype=np.int64)),
    "long row, no range": ("radix", np.sort, np.full(270_000, -7, np.int32)),
    "long column, many ranks": (
        ("merges", "radix"),
        at_ranks,
        data(33_001),
        RNG.integers(0, 33_001, 40),
    ),
    "long row, ranks": ("ranks", thirds, data(70_001, dtype=f64)),
    "long rows, ranks": ("ranks", thirds, data(3, 9001, dtype=np.float16)),
}
"""The plan, or those of a CPU and of a GPU; the function; and its arguments."""
QUICK = [
    *((case, "own") for case in ("tiny rows", "smallest")),
    ("long row", "own"),
    *((case, "groups") for case in ("short rows", "long rows, positions", "long rows, ranks")),
]


def planned(device, plan):
    changes = dict(PLANS[plan])
    for limit in {"max_group", "local_bytes"} & changes.keys():
        changes[limit] = min(changes[limit], getattr(device.target, limit))
    return device.with_target(**changes)


@pytest.mark.parametrize(("case", "plan"), only(QUICK, [(c, p) for c in CASES for p in PLANS]))
def test_a_plan_agrees_with_numpy(case, plan, device):
    _, function, *arguments = CASES[case]
    if not device.target.double:
        arguments = [x.astype(f32).astype(f64) if x.dtype == f64 else x for x in arguments]
    options = {
        "device": planned(device, plan),
        "fp64": "auto" if device.target.double else "emulate",
    }
    assert_like_numpy(function, *arguments, call=run_on_device, **options)


@pytest.mark.parametrize(
    ("case", "target"),
    only([], [(case, t) for case in CASES for t in ("nvidia", "cpu")]),
)
def test_each_case_takes_its_plan(case, target):
    plan, function, *arguments = CASES[case]
    text = cw.jit(function).lower(*arguments, target=target).ir("kernel")
    found = re.findall(r"strategy (bitonic|smallest|radix|merges|ranks)\b", text)
    plan = plan[target == "nvidia"] if isinstance(plan, tuple) else plan
    assert plan in found if plan else not found


SMALL = {
    "bitonic": (order, data(5, 70)),
    "smallest": (lambda x: order(x)[:3], data(700)),
    "radix": (order, data(1100, dtype=np.int8)),
    "ranks": (thirds, data(1100, dtype=np.uint16)),
}


@pytest.mark.oclgrind
@pytest.mark.parametrize("case", only([], SMALL))
def test_work_groups_have_no_races(case, device):
    function, x = SMALL[case]
    chosen = planned(device, "small groups")
    assert f"strategy {case}" in cw.jit(function, device=chosen).lower(x).ir("kernel")
    assert_like_numpy(function, x, call=run_on_device, device=chosen)
