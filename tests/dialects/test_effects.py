"""A load sees the stores before it: at each level, in each kind of region, and after each pass."""

import numpy as np
import pytest
from commands import command
from marks import only

import castwise as cw
from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.dialects.function import first_function, set_sizes, set_target
from castwise.dialects.target import named_target
from castwise.ir.sizes import Sizes
from castwise.passes import pipeline

SMALL = np.float32([1, 2, 3])
LARGE = np.arange(40_000, dtype=np.float32)
"""Long enough to be tiled and vectorized."""
CLEANUP = "cse,dce,canonicalize"


def double(at="i"):
    return f"""
        %a# = kernel.load %out at {at} : f32
        %b# = array.add %a#, %a# : f32
        kernel.store %b#, %out at {at}
    """


def copy(at="i"):
    return f"%a# = kernel.load %x at {at} : f32\n kernel.store %a#, %out at {at}"


def steps(*parts):
    """The parts in turn, with a number for each part in place of the `#` in its names."""
    return "\n".join(part.replace("#", f"_{k}#") for k, part in enumerate(parts))


def inside(head, *parts):
    return f"{head} {{\n{steps(*parts)}\n}}"


def launch(*parts):
    return inside("kernel.launch [i < n] SCHEDULE", *parts)


def by_rows(head, *parts):
    """A launch whose points each take four neighbours, or as many as are left."""
    row = inside(head, inside("kernel.if [4 * i + j < n]", *parts))
    return inside("kernel.launch [i < (n + 3) floordiv 4] SCHEDULE", row)


SUM = """
    %zero# = array.constant 0.0 : f32
    %sum# = kernel.loop [j < 2] %zero# : f32 {
      %item# = kernel.load %out at i : f32
      array.yield %item#
    } (%left#: f32, %right#: f32) {
      %both# = array.add %left#, %right# : f32
      array.yield %both#
    }
    kernel.store %sum#, %out at i
"""
ROW = "4 * i + j"
WHOLE_ROWS = "kernel.launch [i < n floordiv 4] SCHEDULE"
LAST_ROW = inside(
    "kernel.launch [i < 4] SCHEDULE",
    inside(
        "kernel.if [i < n mod 4]",
        *(step("n - 1 - i") for step in (copy, double, double)),
    ),
)
LANES = "kernel.loop [j < 4] lanes"

PROGRAMS = {
    "straight": [launch(copy(), double(), double())],
    "after a copy": [launch(copy()), launch(double(), double())],
    "a launch each": [launch(copy()), launch(double()), launch(double())],
    "for": [launch(copy(), inside("kernel.for [k < 2]", double()))],
    "twice in a for": [launch(copy()), by_rows("kernel.for [j < 4]", double(ROW), double(ROW))],
    "around a for": [launch(copy(), inside("kernel.for [k < 1]", double()), double())],
    "loop": [launch(copy()), by_rows("kernel.loop [j < 4]", double(ROW), double(ROW))],
    "reducing loops": [launch(copy(), SUM, SUM)],
    "lanes": [inside(WHOLE_ROWS, inside(LANES, copy(ROW), double(ROW), double(ROW))), LAST_ROW],
    "a for in lanes": [
        inside(WHOLE_ROWS, inside(LANES, copy(ROW), inside("kernel.for [k < 2]", double(ROW)))),
        LAST_ROW,
    ],
    "lanes in turn": [
        inside(WHOLE_ROWS, *(inside(LANES, step(ROW)) for step in (copy, double, double))),
        LAST_ROW,
    ],
    "lanes that are tested": [launch(copy()), by_rows(LANES, double(ROW), double(ROW))],
    "strided lanes": [
        launch(copy()),
        inside(
            "kernel.launch [i < n floordiv 8] SCHEDULE",
            inside(LANES, *(double(f"8 * i + 2 * j + {odd}") for odd in (0, 0, 1, 1))),
        ),
        inside(
            "kernel.launch [i < 8] SCHEDULE",
            inside("kernel.if [i < n mod 8]", double("n - 1 - i"), double("n - 1 - i")),
        ),
    ],
    "if": [launch(copy(), inside("kernel.if [i < n]", double(), double()))],
    "around an if": [
        launch(
            copy(),
            "%early# = kernel.load %out at i : f32\n kernel.store %early#, %out at i",
            inside("kernel.if [i < 2]", double()) + inside("", double()).replace("#", "e#"),
            double(),
        )
    ],
}
EVERY_PROGRAM = pytest.mark.parametrize("name", PROGRAMS)
SCHEDULES = pytest.mark.parametrize("schedule", ["", "group 4"], ids=["unscheduled", "scheduled"])


def kernel_ir(name, schedule=""):
    """A function that multiplies by four, by doubling one buffer twice."""
    body = steps(*PROGRAMS[name]).replace("#", "").replace("SCHEDULE", schedule)
    return f"""
        func.func @quadruple(%x: !array.nd<f32[n]>) -> !array.nd<f32[n]> {{
          %out = kernel.alloc : f32[n]
          {body}
          func.return %out : !array.nd<f32[n]>
        }}"""


def after(passes, ir):
    status, out, err = command("castwise-opt", "-p", passes, stdin=ir)
    assert (status, err) == (0, "")
    return out


@EVERY_PROGRAM
@pytest.mark.parametrize("passes", ["", "cse", "dce", "canonicalize", CLEANUP])
def test_in_the_reference(name, passes):
    (result,) = evaluate(text.parse(after(passes, kernel_ir(name))), [SMALL])
    assert result.tolist() == [4, 8, 12]


@EVERY_PROGRAM
@SCHEDULES
@pytest.mark.parametrize("target", only(["nvidia"], ["cpu", "nvidia"]))
def test_after_schedule_and_vectorize(name, schedule, target):
    module = text.parse(kernel_ir(name, schedule))
    set_target(first_function(module), named_target(target))
    set_sizes(first_function(module), Sizes({"n": len(LARGE)}))
    pipeline.lower(module, "kernel")
    np.testing.assert_array_equal(evaluate(module, [LARGE])[0], 4 * LARGE)


@EVERY_PROGRAM
@pytest.mark.parametrize(
    "schedule", only(["group 4"], ["", "group 4"]), ids=["unscheduled", "scheduled"]
)
def test_on_the_device(name, schedule, device):
    quadruple = cw.compile(kernel_ir(name, schedule), device=device)
    assert quadruple(SMALL).tolist() == [4, 8, 12]
    np.testing.assert_array_equal(quadruple(LARGE), 4 * LARGE)


@pytest.mark.oclgrind
@EVERY_PROGRAM
def test_on_the_device_after_cleaning_up_each_level(name, device):
    ir = after(f"{CLEANUP},opencl-pipeline,{CLEANUP}", kernel_ir(name, "group 4"))
    x = np.float32(range(1, 12))
    np.testing.assert_array_equal(cw.compile(ir, device=device)(x), 4 * x)


def test_loads_are_merged_where_no_store_can_change_them():
    ir = kernel_ir("straight").replace("kernel.load %out", "kernel.load %x")
    assert ir.count("kernel.load") == 3
    assert after("opencl-pipeline", ir).count("ocl.load") == 1


def ocl_ir(body):
    """One work-group of three work-items runs `body`."""
    return f"""
        ocl.kernel quadruple_k0 group 3 writes [1] (%in: f32[any], %out: f32[any]) {{
          ocl.id gid
          ocl.id lid
          {body.replace("#", "")}
        }}
        func.func @quadruple(%x: !array.nd<f32[3]>) -> !array.nd<f32[3]> {{
          %y = ocl.buffer : f32[3]
          ocl.launch quadruple_k0 %x, %y items 3
          func.return %y : !array.nd<f32[3]>
        }}"""


def ocl_copy(source, to):
    return f"%a# = ocl.load %{source} at lid : f32\n ocl.store %a#, %{to} at lid"


def ocl_double(pointer):
    return f"""
        %a# = ocl.load %{pointer} at lid : f32
        %b# = ocl.operator "+" %a#, %a# : f32
        ocl.store %b#, %{pointer} at lid
    """


def in_local_memory(*parts):
    shared = "%shared = ocl.local 3 : f32[any]"
    return steps(shared, ocl_copy("in", "shared"), *parts, ocl_copy("shared", "out"))


DOUBLED_BY_OTHERS = """
    ocl.barrier
    %a# = ocl.load %shared at 2 - lid : f32
    %b# = ocl.operator "+" %a#, %a# : f32
    ocl.barrier
    ocl.store %b#, %shared at 2 - lid
    ocl.barrier
"""
SLOW_SIDE_LOADS = """
    %old = ocl.load %out at lid : f32
    %twice = ocl.operator "+" %old, %old : f32
    %slow = ocl.operator "+" %twice, %twice : f32
    %zero = ocl.constant 0.0 : f32
    ocl.store %zero, %out at lid
    %always = ocl.test [lid < 3] : i32
    %hint = ocl.call unlikely %always : i32
    %chosen = ocl.operator "?:" %hint, %slow, %zero : f32
    ocl.store %chosen, %out at lid
"""
SLOW_SIDE_LOOPS = SLOW_SIDE_LOADS.replace(
    "%old = ocl.load %out at lid : f32",
    """%start = ocl.constant 1.0 : f32
    %old = ocl.for [j0 < 2] %start : f32 (%carried: f32) {
      %item = ocl.load %out at lid : f32
      array.yield %item
    }""",
)
START = ocl_copy("in", "out")

OCL_PROGRAMS = {
    "global": steps(START, ocl_double("out"), ocl_double("out")),
    "for": steps(START, inside("ocl.for [j0 < 2]", ocl_double("out"))),
    "around a for": steps(
        START,
        ocl_copy("out", "out"),
        inside("ocl.for [j0 < 1]", ocl_double("out")),
        ocl_double("out"),
    ),
    "around an if": steps(
        START,
        ocl_copy("out", "out"),
        inside("ocl.if [lid < 3]", ocl_double("out")),
        ocl_double("out"),
    ),
    "local": in_local_memory(ocl_double("shared"), ocl_double("shared")),
    "local across barriers": in_local_memory(DOUBLED_BY_OTHERS, DOUBLED_BY_OTHERS),
    "an unlikely load": steps(START, SLOW_SIDE_LOADS),
    "an unlikely loop": steps(START, SLOW_SIDE_LOOPS),
}


@pytest.mark.oclgrind
@pytest.mark.parametrize("name", OCL_PROGRAMS)
@pytest.mark.parametrize("passes", ["", "branch-unlikely", f"{CLEANUP},branch-unlikely,{CLEANUP}"])
def test_ocl_on_the_device(name, passes, device):
    ir = after(passes, ocl_ir(OCL_PROGRAMS[name]))
    assert cw.compile(ir, device=device)(SMALL).tolist() == [4, 8, 12]
