"""Programs that the generator once found to be compiled wrongly, each reduced to its cause."""

import pytest
from generated.case import Case, Program
from generated.checks import check


def case(arguments, statements, flavour="rounded"):
    """`x0`, `x1`... are made from `arguments`, and the last variable is the result."""
    makers = {f"x{k}": f"make(1, {argument})" for k, argument in enumerate(arguments)}
    lines = statements.split("; ")
    result = [line.partition(" ")[0] for line in lines if line[2:5] == " = "][-1]
    options = {"promotion": "numpy", "fp64": "auto", "fast_math": False}
    return Case([Program(flavour, makers, lines, [result])], options)


CASES = {
    "a scan of a value that needs a reduction": case(
        ["(1000,), u8"], "x0[np.sum(x0) > 3] *= 2; v1 = np.maximum.accumulate(x0)"
    ),
    "the gradient of a product of centred values": case(
        ["(3, 31), f16"],
        "v1 = x0.T - np.mean(x0, keepdims=True); v2 = np.prod(np.cos(np.diff(v1)), axis=1)",
        "gradient",
    ),
    "the variance of values with an infinity": case(
        ["(5, 67), i16, 'whole'"], "v1 = np.std(1 / x0, axis=0)"
    ),
    "a literal zero divided by zero": case(["(33,), u8, 'whole'"], "v1 = 0 / x0"),
    "bfloat16 minus infinity to the power of a half": case(
        ["(67,), bf16, 'whole'"], "v1 = (-1 / x0) ** 0.5"
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_regression(name, device):
    assert check(CASES[name], device)


def test_half_arithmetic_does_not_crash_intels_vectorizer(native_half):
    statements = "v1 = np.square(x0); v2 = np.diff(v1 - np.mean(v1, keepdims=True))"
    assert check(case(["(3, 31), f16"], statements, "gradient"), native_half)


@pytest.mark.oclgrind
def test_integer_magnitudes_do_not_crash_oclgrind(device):
    assert check(case(["(7,), i64"], "v1 = np.abs(x0) + np.gcd(x0, 12)"), device)
