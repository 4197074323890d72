"""Programs that the generator once found to be compiled wrongly, each reduced to its cause."""

import pytest
from generated.case import Case, Program
from generated.checks import check


def case(arguments, statements, flavour="rounded", features=None, **options):
    """`x0`, `x1`... are made from `arguments`, and the last variable is the result."""
    makers = {f"x{k}": f"make(1, {argument})" for k, argument in enumerate(arguments)}
    lines = statements.split("; ")
    result = [line.partition(" ")[0] for line in lines if line[2:5] == " = "][-1]
    defaults = {"promotion": "numpy", "fp64": "auto", "fast_math": False}
    return Case([Program(flavour, makers, lines, [result])], defaults | options, features or {})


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
    "half arithmetic that crashed Intel's vectorizer": case(
        ["(3, 31), f16"],
        "v1 = np.square(x0); v2 = np.diff(v1 - np.mean(v1, keepdims=True))",
        "gradient",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_regression(name, device):
    assert check(CASES[name], device)
