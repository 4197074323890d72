import json
import math
import operator
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from commands import command, environment
from written_ir import function_text

import castwise as cw

SCRIPT = """\
import numpy as np
import castwise as cw

def centre(x, gain=2.0):
    return (x - np.mean(x)) * gain

def both(x, y):
    return {"sum": x + y, "pair": (x * y, -x)}

@cw.jit(promotion="strict")
def fussy(x, y):
    return x + y

def branches(x):
    if x.sum() > 0:
        print(x)

def mistyped(x):
    return x * scale

def shift(x, gain):
    return (x - np.sum(x)) * gain

if __name__ == "__main__":
    raise SystemExit("the script's main part must not run")
"""
X = np.arange(1000, dtype=np.float32).reshape(10, 100)
Y = np.arange(100, dtype=np.int8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "s.py").write_text(SCRIPT)
    ir = function_text({"x": "f32[n, m]", "y": "i8[m]"}, ["subtract %x, %y : f32[n, m]"])
    (tmp_path / "f.mlir").write_bytes(ir.replace("\n", "\r\n").encode("utf-8-sig"))
    np.save("x.npy", X)
    np.save("y.npy", Y)
    return tmp_path


def castwise(line):
    return command("castwise", *line.split())


def assert_one_line(line, cause):
    status, out, err = castwise(line)
    assert (status, out, err.count("\n")) == (1, "", 1), err
    assert cause in err


def test_devices_marks_the_one_in_use(device):
    status, out, _ = castwise("devices")
    (marked,) = (line for line in out.splitlines() if line.startswith("*"))
    assert status == 0
    assert device.platform in marked
    assert device.name in marked


def test_run_takes_files_literals_and_names(device):
    for arguments in (
        "x.npy 0.5 -o out.npy",
        "-o out.npy gain=0.5 x=x.npy",
        "x.npy -o out.npy 0.5",
    ):
        assert castwise(f"run s.py:centre {arguments}") == (0, "", "")
        np.testing.assert_array_equal(np.load("out.npy"), (X - X.mean()) / 2, strict=True)


def test_run_reads_and_writes_archives(device):
    np.savez("named.npz", y=Y, x=X)
    np.savez("ordered.npz", X, Y)
    for archive in ("named.npz", "ordered.npz"):
        assert castwise(f"run s.py:both {archive} -o out.npz") == (0, "", "")
        with np.load("out.npz") as saved:
            np.testing.assert_equal(dict(saved), {"sum": X + Y, "pair.0": X * Y, "pair.1": -X})
        assert castwise(f"run f.mlir {archive} -o out.npy") == (0, "", "")
        np.testing.assert_array_equal(np.load("out.npy"), X - Y, strict=True)
    assert_one_line("run s.py:both named.npz -o out.npy", "returns 3 arrays; name an .npz file")


def test_run_takes_a_negative_number_in_any_form(device):
    for word in ("-1e-3", "-.5E1", "-2", "-1_0", "-inf"):
        assert castwise(f"run s.py:centre x.npy {word} -o out.npy") == (0, "", "")
        np.testing.assert_array_equal(np.load("out.npy"), (X - X.mean()) * float(word))


def test_run_gives_no_array_to_another_parameter_in_silence(device):
    np.savez("crossed.npz", y=Y, z=X)
    assert_one_line("run s.py:both crossed.npz", "no parameter 'z'")
    assert_one_line("run f.mlir crossed.npz", "'y' to 'x'")
    np.savez("renamed.npz", x=X, z=Y)
    status, _, warning = castwise("run f.mlir renamed.npz -o out.npy")
    assert status == 0 and "go in order: 'z' to 'y'" in warning
    np.testing.assert_array_equal(np.load("out.npy"), X - Y, strict=True)


def test_run_keeps_bfloat16_and_may_overwrite_its_input(device):
    np.save("b.npy", np.array([1, 2, 6], ml_dtypes.bfloat16))
    assert castwise("run s.py:centre b.npy 2 -o b.npy") == (0, "", "")
    assert np.load("b.npy").view(ml_dtypes.bfloat16).tolist() == [-4, -2, 6]


def test_a_write_that_fails_midway_leaves_the_old_file(device, folder, monkeypatch):
    def fill_the_disk(stream, *_, **__):
        stream.write(b"part")
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr(np, "save", fill_the_disk)
    assert_one_line("run s.py:centre x.npy -o y.npy", "y.npy: No space left on device")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not an .npy or .npz file"),
        (lambda data: b"1,2,3\n", "not an .npy or .npz file"),
        (lambda data: data[:20], "cannot read bad.npy"),
        (lambda data: data[:-1], "shorter than its header says"),
        (lambda data: data.replace(b"(10, 100), }      ", b"(99999999999999,)}"), "shorter"),
        (lambda data: data.replace(b"<f4", b"<q7"), "cannot read bad.npy"),
        (lambda data: data.replace(b"'<f4'", b"'|O' "), "cannot read bad.npy"),
        (lambda data: data.replace(b"<f4", b"<U1"), "dtype <U1 cannot be compiled"),
        (lambda data: b"PK\x03\x04" + data, "cannot read bad.npy"),
    ],
    ids=["empty", "text", "header", "data", "huge", "dtype", "objects", "strings", "zip"],
)
def test_a_bad_array_file_gets_one_line(damage, cause, folder):
    (folder / "bad.npy").write_bytes(damage((folder / "x.npy").read_bytes()))
    assert_one_line("run s.py:centre bad.npy -o out.npy", cause)
    assert not (folder / "out.npy").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run absent.py:f", "absent.py: No such file"),
        ("run s.py x.npy", "s.py:function"),
        ("run s.py:center x.npy", "has no function 'center'; it has ['centre'"),
        ("run s.py:centre absent.npy", "absent.npy: No such file"),
        ("run s.py:centre f32[3]", "only a type"),
        ("run s.py:centre ten", "'ten' is not an .npy"),
        ("run s.py:centre x.npy --device abacus", "abacus"),
        ("run x.npy", "x.npy:1:1: error: this is not text"),
        ("run f.mlir x.npy", "takes the arguments (x, y)"),
        ("run f.mlir y.npy x.npy", "argument 0 is int8"),
        ("compile s.py:centre", "'x'"),
        ("compile s.py:branches x.npy", "s.py:16:"),
        ("compile s.py:mistyped x.npy", "s.py:19:1: error: NameError"),
        ("compile s.py:fussy x.npy y.npy", "s.py:12:"),
        ("compile s.py:centre f64[9] --fp64 require", "s.py:"),
        ("compile f.mlir -o k.json", "need two files"),
        ("explain f.mlir f32[2,3] i8[4]", "argument 1 has shape (4,)"),
    ],
)
def test_misuse_gets_one_line(line, cause):
    assert_one_line(line, cause)


def test_a_syntax_error_names_its_line(folder):
    (folder / "s.py").write_text("import numpy\ndef f(:\n")
    assert_one_line("run s.py:f", "s.py:2:7: error: SyntaxError")


def test_an_option_overrides_the_decorators():
    assert castwise("compile s.py:fussy x.npy y.npy --promotion stable").status == 0


def test_compile_says_when_it_demotes():
    status, source, err = castwise("compile s.py:centre float64[100] --target apple-m")
    assert (status, err.count("\n")) == (0, 1)
    assert "warning" in err
    assert "double" not in source
    assert castwise("compile s.py:centre f64[100] --target apple-m --fp64 demote").err == ""


def test_explain_reports_by_line():
    status, out, err = castwise("explain s.py:both f32[10,100] y=i8[100] --target nvidia")
    assert (status, err) == (0, "")
    for part in ('"sum": x + y', "int8", "float32", "kernel"):
        assert part in out
    assert "int8" in castwise("explain f.mlir --target nvidia").out


def test_compile_never_loads_a_driver(folder):
    program = (
        "import sys; sys.modules['pyopencl'] = None\n"
        "from castwise.tools.cli import main; sys.exit(main())"
    )
    line = ["compile", "s.py:centre", "f16[4096]", "--target", "nvidia", "-o", "k.cl"]
    subprocess.run([sys.executable, "-c", program, *line], check=True, env=environment())
    assert "__kernel" in (folder / "k.cl").read_text()
    assert json.loads((folder / "k.json").read_text())["target"]["name"] == "nvidia"


OPERATORS = {
    **{"+": lambda *terms: sum(terms), "*": lambda *factors: math.prod(factors)},
    **{"floordiv": operator.floordiv, "min": min, "max": max},
    **{"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
}


def run_pair(queue, source, manifest, values):
    """What a C host would do, with nothing from castwise."""
    import pyopencl as cl

    sizes = dict(manifest["sizes"])
    for port in manifest["arguments"]:
        shape = np.shape(values[port["source"]])
        sizes |= {name: size for name, size in zip(port["shape"], shape) if isinstance(name, str)}

    def compute(formula):
        if isinstance(formula, list):
            return OPERATORS[formula[0]](*map(compute, formula[1:]))
        return sizes.get(formula, formula)

    assert all(map(compute, manifest["assumes"]))
    dtypes = {"f32": np.float32, "i8": np.int8}
    buffers = [
        cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, compute(each["bytes"]))
        for each in manifest["buffers"]
    ]
    data = {}
    for port in manifest["arguments"]:
        data[port["buffer"]] = np.asarray(values[port["source"]], dtypes[port["dtype"]]).tobytes()
        cl.enqueue_copy(queue, buffers[port["buffer"]], data[port["buffer"]])
    program = cl.Program(queue.context, source).build(manifest["build_options"] + " -w")
    for launch in manifest["launches"]:
        kernel, group = cl.Kernel(program, launch["kernel"]), launch["group"]
        for position, each in enumerate(launch["parameters"]):
            if "buffer" in each:
                value = buffers[each["buffer"]]
            elif "scalar" in each:
                value = data[each["scalar"]][each["offset"] :][: each["bytes"]]
            else:
                value = compute(each["size"]).to_bytes(each["bytes"], sys.byteorder)
            kernel.set_arg(position, value)
        items = -(-compute(launch["items"]) // group) * group
        cl.enqueue_nd_range_kernel(queue, kernel, (items,), (group,))
    (port,) = manifest["results"]
    result = np.empty([compute(extent) for extent in port["shape"]], dtypes[port["dtype"]])
    cl.enqueue_copy(queue, result, buffers[port["buffer"]])
    return result


@pytest.mark.oclgrind
@pytest.mark.parametrize(
    ("line", "values", "expected"),
    [
        ("s.py:shift f32[10,100] 1.0 --target mali", [X, 0.5], (X - X.sum()) / 2),
        ("f.mlir x.npy y.npy --target cpu", [X, Y], X - Y),
        ("f.mlir", [X[:7, :13], Y[:13]], (X - Y)[:7, :13]),
    ],
    ids=["script", "ir", "ir-for-any-size"],
)
def test_a_compiled_pair_runs_with_bare_pyopencl(line, values, expected, device, folder):
    assert castwise(f"compile {line} -o k.cl") == (0, "", "")
    manifest = json.loads((folder / "k.json").read_text())
    result = run_pair(device.queue, (folder / "k.cl").read_text(), manifest, values)
    np.testing.assert_array_equal(result, expected, strict=True)


def relax(x, steps=21):
    for step in range(steps):
        x = (x[::-1] + x) * 0.5 + step
    return x


def test_a_loop_of_a_constant_count_is_written_in_format_1(device):
    x = np.arange(2**21, dtype=np.float32) % 7
    lowered = cw.jit(lambda x: relax(x), device=device).lower(x)
    written = json.loads(lowered.manifest.to_json())
    assert written["format"] == 1 and len(lowered.kernels) < 21 <= len(written["launches"])
    assert (run_pair(device.queue, lowered.source, written, [x]) == relax(x)).all()


def test_a_count_that_is_an_argument_needs_format_2_only_on_the_host():
    def format_for(length):
        lowered = cw.jit(relax).lower(np.ones(length, np.float32), 50, target="cpu")
        return json.loads(lowered.manifest.to_json())["format"]

    assert (format_for(100), format_for(2**22)) == (1, 2)
