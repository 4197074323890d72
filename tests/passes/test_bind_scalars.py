import numpy as np
import pytest
from written_ir import before_and_after, function_text

from castwise.errors import RangeError
from castwise.passes.bind_scalars import BindScalars
from castwise.passes.promote_types import PromoteTypes

PASSES = [PromoteTypes(), BindScalars()]


@pytest.mark.parametrize("rate", [0.1, -0.0, 1e30, float("nan"), 1 + 2**-11 + 2**-40])
def test_a_number_is_rounded_once_for_each_type_that_it_meets(rate):
    source = function_text(
        {"rate": "weak f64", "x": "f32[n]", "unused": "weak i64", "h": "f16[n]"},
        ["multiply %x, %rate : f32[n]", "multiply %h, %rate : f16[n]"],
    )
    x, h = np.array([1, -3], np.float32), np.array([1, -3], np.float16)
    before, after = before_and_after(source, PASSES, [rate, x, 7, h])
    with np.errstate(over="ignore"):
        expected = [x * rate, h * rate]
    for old, new, wanted in zip(before, after, expected, strict=True):
        assert old.tobytes() == new.tobytes()
        np.testing.assert_array_equal(new, wanted, strict=True)


def test_an_int_that_does_not_fit_is_refused():
    source = function_text({"x": "u8[n]", "k": "weak i64"}, ["add %x, %k : u8[n]"])
    x = np.array([1], np.uint8)
    assert before_and_after(source, PASSES, [x, 255])[1][0].tolist() == [0]
    with pytest.raises(RangeError, match="256"):
        before_and_after(source, PASSES, [x, 256])
