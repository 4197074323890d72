"""Upstream MLIR through `cw.compile`, `castwise`, `castwise-opt` and `xdsl-opt`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from commands import command, environment
from marks import only
from mlir_cases import assert_same, function_of, on_reference, tensor
from mlir_programs import CASES, SOURCES, floats
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser

import castwise as cw
from castwise.api.compile import callable_function
from castwise.dialects import text
from castwise.passes.convert_to_array.modules import ENDINGS, RULES
from castwise.runtime.binding import cl
from castwise.runtime.selection import select_device

VECTOR = tensor("f32", "?")


def negating(name, visibility="", callee=None):
    op = f"call @{callee}(%x) : ({VECTOR}) -> " if callee else "arith.negf %x : "
    return function_of(f"%x: {VECTOR}", f"%r = {op}{VECTOR}", r=VECTOR).replace(
        "@f(", f"{visibility} @{name}(", 1
    )


def stock_module(source):
    context = Context()
    for name, load in get_all_dialects().items():
        context.register_dialect(name, load)
    return Parser(context, source).parse_module()


@pytest.mark.parametrize("name", ["func", "arith", "math", "tensor", "scf", "linalg"])
def test_every_op_that_xdsl_has_is_converted(name):
    ops = {op.name for op in get_all_dialects()[name]().operations}
    assert ops - {*RULES, *ENDINGS, "func.func"} == set()


@pytest.mark.parametrize(
    ("functions", "entry", "chosen"),
    [
        ([("a", "private"), ("b",)], None, "b"),
        ([("a",), ("main",), ("b",)], None, "main"),
        ([("a",), ("b", "", "a")], None, "b"),
        ([("a", "private", "b"), ("b", "private")], None, "a"),
        ([("a", "private"), ("main", "", "a")], "a", "a"),
    ],
)
def test_which_function_is_called(functions, entry, chosen):
    module = text.parse("\n".join(negating(*each) for each in functions))
    assert callable_function(module, entry).sym_name.data == chosen
    assert len(module.ops) == 1


def test_an_unclear_entry_is_an_error_that_lists_the_functions():
    source = negating("a") + negating("b")
    with pytest.raises(ValueError, match="not 2; name one of a, b"):
        cw.compile(source)
    with pytest.raises(ValueError, match=r"no function 'c'; it has \['a', 'b'\]"):
        cw.compile(source, entry="c")


def test_a_module_from_xdsls_own_parser_is_compiled_and_left_as_it_was(device):
    module = stock_module(SOURCES["wrapped"])
    before, x = str(module), floats(5)
    assert_same(cw.compile(module)(x), CASES["wrapped"][0](x))
    assert str(module) == before


def test_an_op_without_a_line_is_refused_by_name():
    source = function_of("%x: f32", "%r = vector.broadcast %x : f32 to vector<4xf32>", x="f32")
    with pytest.raises(cw.Error, match=r"cannot convert 'vector\.broadcast'"):
        cw.compile(stock_module(source))


def test_it_takes_device_arrays_and_can_be_pickled(device):
    twin, (arguments, _), _ = CASES["dense_layer"]
    compiled = pickle.loads(pickle.dumps(cw.compile(SOURCES["dense_layer"])))
    result = compiled(*map(cw.asarray, arguments))
    assert isinstance(result, cw.Array)
    assert_same(result, twin(*arguments))


@pytest.mark.parametrize("name", only([], ["softmax", "dense_layer"]))
def test_arrays_beyond_the_largest_buffer_are_streamed(name, device):
    small = select_device(cl.CommandQueue(device.context, device.queue.device))
    small.pool.largest = 8192
    x, twin = floats(1000, 9), CASES[name][0]
    given = [x] if name == "softmax" else [x.astype("f2"), floats(3, 9, dtype="f2"), x[:, :3]]
    assert_same(cw.compile(SOURCES[name], device=small)(*given), twin(*given), 1e-6)


def test_castwise_runs_compiles_and_explains_a_file(device, tmp_path):
    path, x = tmp_path / "two.mlir", floats(9)
    path.write_text(SOURCES["heat"] + negating("other"))
    np.save(tmp_path / "x.npy", x)
    given = f"{path}:heat", tmp_path / "x.npy", "steps=3"
    assert command("castwise", "run", *given, "-o", tmp_path / "y.npy") == (0, "", "")
    assert_same(np.load(tmp_path / "y.npy"), CASES["heat"][0](x, 3))
    assert "__kernel" in command("castwise", "compile", f"{path}:other", "f32[100]").out
    assert "arith.negf" in command("castwise", "explain", f"{path}:other", "f32[100]").out


@pytest.mark.parametrize("name", only(["histogram"], SOURCES))
def test_the_pipeline_needs_no_sizes(name):
    source = SOURCES[name] + negating("other") * (name != "constants")
    status, out, err = command(
        "castwise-opt", "-p", "opencl-pipeline", "-t", "opencl", stdin=source
    )
    assert (status, err) == (0, "")
    assert "__kernel" in out


@pytest.mark.parametrize("target", ["opencl", "schedules"])
def test_only_lowered_ir_is_printed_as_kernels(target):
    status, _, err = command("castwise-opt", "-t", target, stdin="func.func private @f(f32)")
    assert status == 1
    assert "not upstream IR" in err


@pytest.mark.long
def test_xdsl_opt_has_the_pass():
    words = ["xdsl-opt", "-p", "convert-to-array"]
    printed = subprocess.check_output(words, input=SOURCES["tiled"], text=True, env=environment())
    twin, (arguments, *_), rtol = CASES["tiled"]
    assert_same(on_reference(printed)(*arguments), twin(*arguments), rtol)


def test_castwises_own_ir_loads_none_of_those_dialects():
    script = """
import sys
import castwise as cw
cw.compile("func.func @f(%x: !array.nd<f32>) -> !array.nd<f32> { return %x : !array.nd<f32> }")
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in loaded if name.startswith("castwise.passes.convert_to_array.")]
    assert not {f"xdsl.dialects.{name}" for name in ("linalg", "math", "tensor")} & {*loaded}
