"""`castwise profile`."""

import json
import sys

import numpy as np
import pytest
from commands import command

import castwise as cw

pytestmark = pytest.mark.usefixtures("device")
X = np.linspace(0, 1, 2**16, dtype=np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    np.save("x.npy", X)
    return tmp_path


@pytest.mark.parametrize("argument", ["x.npy", "f32[65536]"])
def test_a_script(folder, argument):
    (folder / "model.py").write_text("def double(x, by):\n    return x * by\n")
    status, out, err = command(
        "castwise", "profile", "model.py:double", argument, "by=2.0", "--trace", "trace.json"
    )
    assert (status, err) == (0, "")
    assert "model.py:2  return x * by" in out and "512.0 KiB" in out
    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    assert "double_k0" in [event["name"] for event in events]


@pytest.mark.parametrize("level", ["array", "kernel", "ocl"])
def test_a_file_of_ir(folder, level):
    def halve(x):
        return x * 0.5

    (folder / "halve.mlir").write_text(cw.jit(halve).lower(X).ir(level))
    status, out, _ = command("castwise", "profile", "halve.mlir", "x.npy")
    assert status == 0 and "return x * 0.5" in out and "512.0 KiB" in out


def test_an_error_is_one_line(folder):
    (folder / "model.py").write_text("def wrong(x):\n    return x + x[:2]\n")
    status, _, err = command("castwise", "profile", "model.py:wrong", "x.npy")
    assert status == 1 and "model.py:2:1: error: " in err and err.count("\n") == 1


def test_one_of_several_functions_of_upstream_mlir(folder):
    function = """
    func.func @{}(%x: tensor<65536xf32>) -> tensor<65536xf32> {{
      %0 = math.{} %x : tensor<65536xf32>
      func.return %0 : tensor<65536xf32>
    }}"""
    (folder / "two.mlir").write_text(function.format("a", "exp") + function.format("b", "tanh"))
    status, out, _ = command("castwise", "profile", "two.mlir:b", "x.npy")
    assert status == 0 and "b_k0" in out and "%0 = math.tanh" in out
