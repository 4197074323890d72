"""Stock `xdsl-opt`, as installed, finds castwise through its entry point."""

import subprocess
import sys

import numpy as np
import pytest
from commands import command, environment
from loop_nests import NESTS, assert_same
from marks import only
from release import SAVED, assert_computes, every, function_of

import castwise as cw
from castwise.dialects import text
from castwise.dialects.function import functions, level_of
from castwise.passes import pipeline
from castwise.tools.universe import UNIVERSE

SEPARATOR = "// -----\n"
SAVED_IR = every("ir/*.mlir")
FRESH = ("held_odd_rows", "assign", "gather", "sum", "scan", "complex", "repeat")
QUICK = ("gather", "scan")
LEVELS = ("array", "kernel", "ocl")


def xdsl_opt(*arguments, stdin):
    done = subprocess.run(
        ["xdsl-opt", *arguments], input=stdin, capture_output=True, text=True, env=environment()
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def each_through(passes, sources, *arguments):
    """One process for all of them, which saves two seconds a file."""
    joined = SEPARATOR.join(sources.values())
    printed = xdsl_opt("--split-input-file", "-p", passes, *arguments, stdin=joined)
    return dict(zip(sources, printed.split(SEPARATOR), strict=True))


def saved(names):
    return {name: (SAVED / "ir" / name).read_text(encoding="utf-8") for name in names}


@pytest.fixture(scope="module")
def cleaned():
    return each_through("cse,dce", saved(SAVED_IR))


@pytest.mark.parametrize("name", only(SAVED_IR[::4], SAVED_IR))
def test_saved_ir_computes_the_same_after_cse_and_dce(name, cleaned):
    assert [level_of(each) for each in functions(text.parse(cleaned[name]))] == [name.split(".")[1]]
    assert_computes(cw.compile(cleaned[name]), function_of(name))


@pytest.fixture(scope="module")
def fresh(request):
    names = FRESH if request.config.getoption("--long") else QUICK

    def lowered(name):
        function, make = NESTS[name]
        return cw.jit(function).lower(*make())

    calls = {name: lowered(name) for name in names}
    sources = {(name, level): calls[name].ir(level) for name in names for level in LEVELS}
    return each_through("cse,dce,canonicalize", sources, "--print-debuginfo")


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", only(QUICK, FRESH))
def test_the_ir_of_jit_computes_the_same_after_xdsls_passes(name, level, fresh):
    function, make = NESTS[name]
    assert "loop_nests.py" in fresh[name, level]
    assert_same(cw.compile(fresh[name, level])(*make()), function(*make()))


@pytest.mark.parametrize(
    ("passes", "target"),
    [
        ("opencl-pipeline{target=nvidia}", "opencl"),
        pytest.param(
            ",".join(each.name for each in pipeline.PASSES), "opencl", marks=pytest.mark.long
        ),
        ("promote-types,differentiate,fuse{target=cpu},cse,sink-constants,schedule", "mlir"),
    ],
    ids=["pipeline", "each-pass", "needs"],
)
def test_our_passes_give_what_castwise_opt_gives(passes, target):
    sources = {  # with each op's line, which only our own reader makes up from the file's
        name: text.render(text.parse(source), locations=True)
        for name, source in saved(every("ir/*.traced.mlir")).items()
    }
    for name, printed in each_through(passes, sources, "-t", target).items():
        status, out, _ = command("castwise-opt", "-p", passes, "-t", target, stdin=sources[name])
        assert (status, out.strip()) == (0, printed.strip())


def test_names_that_are_not_ascii_are_read():
    def größe(maß, index):
        return maß[index]

    arguments = np.float32([1, 2, 3]), np.int32([2, 0])
    ir = text.render(cw.jit(größe).lower(*arguments).module("array"))
    printed = xdsl_opt("-p", "cse,dce", stdin=ir)
    assert printed.strip() == ir.strip()
    assert cw.compile(printed)(*arguments).tolist() == [3, 1]


def test_the_plug_in_lists_every_pass_and_dialect():
    assert list(UNIVERSE.all_passes) == list(pipeline.BY_NAME)
    for name, load in UNIVERSE.all_passes.items():
        assert issubclass(load(), pipeline.BY_NAME[name])
    assert tuple(load() for load in UNIVERSE.all_dialects.values()) == text.DIALECTS


def test_other_dialects_work_and_do_not_load_the_compiler():
    script = """
import sys
from xdsl.xdsl_opt_main import xDSLOptMain
xDSLOptMain(args=["-p", "cse"]).run()
print(*sys.modules, file=sys.stderr)
"""
    source = """
        func.func @f(%x: i32) -> i32 {
          %0 = arith.addi %x, %x : i32
          %1 = arith.addi %x, %x : i32
          %2 = arith.muli %0, %1 : i32
          func.return %2 : i32
        }"""
    done = subprocess.run(
        [sys.executable, "-c", script], input=source, capture_output=True, text=True, check=True
    )
    assert done.stdout.count("arith.addi") == 1
    loaded = set(done.stderr.split())
    assert "castwise.tools.universe" in loaded
    assert not loaded & {"castwise.ir", "castwise.dialects", "numpy", "pyopencl", "ml_dtypes"}
