"""Forms that MLIR prints and xDSL does not read, and the line of a mistake in the text."""

import numpy as np
import pytest
from mlir_cases import assert_same, converted, on_reference

import castwise as cw
from castwise.dialects import text

M = "tensor<2x2xf32>"
X = np.float32([[1, 2], [3, 4 + 2**-9]])
TRANSPOSING = """indexing_maps = [affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (j, k)>,
    affine_map<(i, j, k) -> (i, j)>]"""


def function(body, result="f32"):
    """The body begins on line 3."""
    return f"""func.func @f(%x: {M}, %s: f32, %b: i1) -> {result} {{
      %c0 = arith.constant 0 : index %c1 = arith.constant 1 : index %c2 = arith.constant 2 : index
      {body}
      return %r : {result}
    }}"""


def joining(name):
    return f"""{{ ^bb0(%u: f32, %v: f32):
        %w = arith.{name} %u, %v : f32
        scf.reduce.return %w : f32 }}"""


FORMS = {
    "if": (
        """%r = scf.if %b -> f32 { scf.yield %s : f32 } else {
          %n = arith.negf %s : f32
          scf.yield %n : f32 }
        scf.if %b -> () { }""",
        "f32",
        np.float32(-2),
    ),
    "for": (
        """%r = scf.for %i = %c0 to %c2 step %c1 iter_args(%t = %s) -> f32 : index {
          %n = arith.mulf %t, %t : f32
          scf.yield %n : f32 }
        scf.for %i = %c0 to %c2 step %c1 { }""",
        "f32",
        np.float32(16),
    ),
    "parallel": (
        f"""%p:2 = scf.parallel (%i, %j) = (%c0, %c0) to (%c2, %c1) step (%c1, %c1)
            init (%s, %s) -> (f32, f32) {{
          %e = tensor.extract %x[%i, %j] : {M}
          scf.reduce(%e, %e : f32, f32) {joining("addf")}, {joining("maximumf")}
        }}
        %r = scf.parallel (%i) = (%c0) to (%c2) step (%c1) init (%p#0) -> f32 {{
          scf.reduce(%p#1 : f32) {joining("mulf")}
        }}
        scf.parallel (%i) = (%c0) to (%c2) step (%c1) {{ scf.reduce }}
        scf.parallel (%i) = (%c0) to (%c2) step (%c1) {{ }}""",
        "f32",
        np.float32((2 + 1 + 3) * 3 * 3),
    ),
    "matmul": (
        f"%r = linalg.matmul {TRANSPOSING} ins(%x, %x : {M}, {M}) outs(%x : {M}) -> {M}",
        M,
        X + X.T @ X.T,
    ),
    "casts": (
        f"""%h = arith.truncf %x to_nearest_even fastmath<fast> : {M} to tensor<2x2xf16>
        %w = arith.extf %h fastmath<nnan, ninf> : tensor<2x2xf16> to {M}
        %r = "arith.truncf"(%w) <{{fastmath = #arith.fastmath<fast>, roundingmode = 0 : i32}}>
            : ({M}) -> tensor<2x2xf16>""",
        "tensor<2x2xf16>",
        X.astype("f2"),
    ),
    "trunci": (
        """%n = arith.constant 5 : i32
        %r = arith.trunci %n overflow<nsw, nuw> : i32 to i8""",
        "i8",
        np.int8(5),
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_it_is_read_and_survives_printing(name):
    body, result, wanted = FORMS[name]
    module = text.parse(source := function(body, result))
    for each in (source, text.render(module), text.render(module, generic=True)):
        assert_same(on_reference(each)(X, 2.0, False), wanted)


@pytest.mark.parametrize("mode", ["downward", "upward", "toward_zero", "to_nearest_away"])
def test_another_rounding_mode_is_refused_by_name(mode):
    with pytest.raises(cw.Error, match=f":3:.*rounding mode {mode}"):
        converted(function(f"%r = arith.truncf %s {mode} : f32 to f16", "f16"))


@pytest.mark.parametrize(
    ("body", "line", "cause"),
    [
        ("%r = arith.addf %s, %y : f32\n%q = arith.addf %z, %y : f32", 3, "%y is used but not"),
        ("scf.if %b {\n%q = arith.negf %y : f32\n}\n%r = arith.negf %s : f32", 4, "%y is used"),
        ("%r = arith.constant dense<[1.0, 2.0]> : tensor<4xf32>", 3, "Shape mismatch"),
        ('%r = arith.constant dense<"0x00"> : tensor<4xf32>\n// a remark\n', 3, "Shape mismatch"),
        ("%r = arith.constant dense<> : tensor<4xf32>", 3, "at least one element"),
        ("%r = arith.addf %s, %s", 3, "':'"),
        ("%r = arith.select %b, %s : f32", 3, "operand types"),
        ("%r = arith.negf %s : f32\n)", 4, "block"),
        ("%r = scf.parallel (%i) = (%c0, %c0) to (%c2) step (%c1) { }", 3, "operand types"),
    ],
)
def test_a_mistake_is_reported_at_its_own_line(body, line, cause):
    later = "\nfunc.func @g(%y: i8) { return }"
    with pytest.raises(cw.Error, match=f"(?i)<text>:{line}:.*{cause}"):
        text.parse(function(body) + later)
