"""Whole functions in MLIR's dialects against their twins in NumPy, and on arguments that fail."""

import numpy as np
import pytest
from marks import only
from mlir_cases import assert_same, converted, on_device, on_reference
from mlir_programs import CASES, SOURCES, floats, ints

import castwise as cw
from castwise.dialects import text


def check(compiled, name):
    function, calls, rtol = CASES[name]
    for arguments in calls:
        assert_same(compiled(*arguments), function(*arguments), rtol)


@pytest.mark.parametrize("name", SOURCES)
def test_it_computes_what_numpy_does(name):
    check(on_reference(SOURCES[name]), name)


@pytest.mark.parametrize("name", only(["dense_layer", "collatz", "scrambled"], SOURCES))
def test_it_does_so_on_the_device(name, device):
    check(on_device(SOURCES[name]), name)


@pytest.mark.parametrize("generic", [False, True], ids=["custom", "generic"])
@pytest.mark.parametrize("name", only(["softmax", "argmax", "selects", "constants"], SOURCES))
def test_it_survives_printing(name, generic):
    check(on_reference(text.render(text.parse(SOURCES[name]), generic=generic)), name)
    assert text.parse(text.render(converted(SOURCES[name]), generic=generic))


FAILING = [
    ("embed", [floats(5, 4), np.int32([0, 5]), floats(2, 4)], IndexError, "tensor.extract"),
    ("embed", [floats(5, 4), np.int32([-1, 0]), floats(2, 4)], IndexError, "tensor.extract"),
    ("embed", [floats(0, 4), np.int32([0, 0]), floats(2, 4)], IndexError, "tensor.extract"),
    ("histogram", [np.int64([1, 2**40]), ints(5)], IndexError, "tensor.extract %b"),
    ("histogram", [np.int64([0]), ints(0)], IndexError, "tensor.extract %b"),
    ("slices", [ints(7, 7), 5, 3, 2], IndexError, "extract_slice"),
    ("slices", [ints(7, 3), 0, 4, 1], IndexError, "insert_slice"),
    ("slices", [ints(7, 7), 0, -1, 1], ValueError, "extract_slice"),
    ("fixed_slices", [ints(4, 6, 3), 4], IndexError, "extract_slice"),
    ("fixed_slices", [ints(4, 6, 3), -1], IndexError, "extract_slice"),
    ("reshapes", [ints(3, 6)], ValueError, "%fours ="),
    ("reshape_by_data", [ints(12), np.int32([5, 3]), 0], ValueError, "tensor.reshape"),
    ("reshape_by_data", [ints(12), np.int32([4, 3]), 2], IndexError, "tensor.dim"),
    ("bounds", [0, 5, 0], ValueError, "scf.for"),
    ("shrinking", [ints(2), 5], ValueError, "%left ="),
    ("asserting", [np.int32([1, 0])], AssertionError, "cf.assert"),
    ("joins", [floats(1, 2), 1.0, 2**61], ValueError, "tensor.splat"),
    ("heat", [floats(1), 2], ValueError, "tensor.empty"),
    ("either", [False, floats(4), floats(3), 1], ValueError, "arith.addf"),
    ("either", [True, floats(4), floats(3), 5], ValueError, "extract_slice"),
    ("tiled", [floats(9, 5), floats(5, 3), floats(6, 3)], IndexError, "%old ="),
    ("tiled", [floats(9, 5), floats(4, 3), floats(9, 3)], ValueError, "linalg.matmul"),
]


@pytest.mark.oclgrind
@pytest.mark.parametrize(("name", "arguments", "kind", "culprit"), FAILING)
def test_what_mlir_leaves_undefined_is_an_error_at_its_line(name, arguments, kind, culprit, build):
    with pytest.raises(kind) as caught:
        build(SOURCES[name])(*arguments)
    assert isinstance(caught.value, cw.Error)
    assert culprit in SOURCES[name].splitlines()[caught.value.place.line - 1]


def test_sizes_that_must_agree_are_checked_at_the_call(build):
    with pytest.raises(ValueError, match=r"argument 1 has shape \(4,\)"):
        build(SOURCES["selects"])(floats(5), floats(4), True)
