import pickle

import numpy as np
import pytest

import castwise as cw
from castwise.dialects import text

SCALE = """
func.func @scale(%x: !array.nd<f32[n]>, %a: !array.nd<weak f64>)
    -> (!array.nd<f32[n]>, !array.nd<f32>) {
  %y = array.multiply %x, %a : f32[n]
  %total = array.reduce add %y axes [0] : f32
  func.return %y, %total : !array.nd<f32[n]>, !array.nd<f32>
}
"""
SHIFT = """
ocl.kernel shift_k0 group 1 sizes 1 writes [2] (%x: i32[any], %by: i32, %y: i32[any]) {
  ocl.id gid
  ocl.if [gid < n0] {
    %v = ocl.load %x at gid : i32
    %w = ocl.operator "+" %v, %by : i32
    ocl.store %w, %y at gid
  }
}
func.func @shift(%x: !array.nd<i32[n]>,
                 %by: !array.nd<i32> {array.port = #array.port<scalar = true>})
    -> !array.nd<i32[n]> attributes {array.assumes = #array.conditions<[n < 100]>} {
  %y = ocl.buffer : i32[n]
  ocl.launch shift_k0 %x, %by, %y items n sizes [n]
  func.return %y : !array.nd<i32[n]>
}
"""
X = np.arange(6, dtype=np.float32)


def test_text_and_modules_become_functions(device):
    module = text.parse(SCALE)
    before = text.render(module)
    for scale in (
        cw.compile(SCALE),
        cw.compile(module),
        pickle.loads(pickle.dumps(cw.compile(SCALE))),
    ):
        y, total = scale(X, 2.0)
        np.testing.assert_array_equal(y, X * 2, strict=True)
        assert total == 30 and total.dtype == np.float32
    assert text.render(module) == before
    assert isinstance(scale(cw.asarray(X), 3)[0], cw.Array)


@pytest.mark.oclgrind
def test_handwritten_ocl_runs_within_its_assumptions(device):
    shift = cw.compile(SHIFT)
    for count in (0, 1, 99):
        x = np.arange(count, dtype=np.int32)
        np.testing.assert_array_equal(shift(x, -2), x - 2, strict=True)
    with pytest.raises(cw.Error, match="assumes n < 100, but it is called with n = 100"):
        shift(np.zeros(100, np.int32), 1)
    with pytest.raises(OverflowError, match="out of bounds for int32"):
        shift(x, 2**31)


@pytest.mark.parametrize("level", ["array", "kernel", "ocl"])
def test_saved_ir_of_each_level_does_what_jit_does(device, level):
    weights = np.float32([1, 2, 3])

    def update(x, out, rate):
        out[...] = x * weights
        return (x * rate).max(axis=0)

    x, out = np.asfortranarray(X.reshape(2, 3)), np.zeros((2, 3), np.float32)
    compiled = cw.compile(cw.jit(update).lower(x, out, 0.5).ir(level))
    np.testing.assert_array_equal(compiled(x, out, 2.0), x.max(axis=0) * 2)
    np.testing.assert_array_equal(out, x * weights)


def test_options_apply_to_array_ir(device):
    source = SCALE.replace("f32", "f64")
    x = np.array([1 + 2.0**-40])
    assert cw.compile(source, fp64="demote")(x, 1.0)[1] == 1
    assert cw.compile(source, fp64="emulate")(x, 1.0)[1] == x[0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: cw.compile(SCALE)(X), "takes 2 arguments, not 1"),
        (lambda: cw.compile(SCALE)(X.astype(int), 1.0), "is int64, but the function takes float32"),
        (lambda: cw.compile(SCALE)(X.reshape(2, 3), 1.0), "has shape"),
        (lambda: cw.compile(SCALE)(X, 1j), "complex128"),
        (lambda: cw.compile(SCALE, fp64="fast"), "fp64 must be"),
        (lambda: cw.compile(SHIFT, fast_math=True), "cannot be changed in ocl IR"),
        (lambda: cw.compile("builtin.module {}"), "one function"),
        (lambda: cw.compile(SCALE[:90]), "<text>:3"),
        (lambda: cw.compile(3), "IR text"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(cw.Error, match=words):
        call()
