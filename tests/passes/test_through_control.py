"""Each pass at `array` level keeps the meaning of loops, branches, binds and checks."""

import numpy as np
import pytest
from written_ir import function_of

from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.dialects.function import first_function, set_options
from castwise.dialects.verify import verify
from castwise.passes import pipeline
from castwise.tools.opt import XDSL_PASSES

X = np.float32([0.5, -0.75, 0.25, 0.875, -0.125])


def rotate(z, k, rate):
    z = z.copy()
    for t in range(min(k, len(z) - 1, 3)):
        z[t + 1] = z[t] * rate + t
    return z


def converge(x):
    while (x := x**2).max() > 0.01:
        pass
    return x


def prefixes(x):
    heads = [x[:t].astype(float) for t in range(1, len(x))]
    return np.float16([0, *(max(h.var() * len(h), h.cumsum().sum()) for h in heads)])


def suffix(x, k):
    return np.concatenate([x[k:].cumsum(), x[300 - k :]])


def guarded_views(x, m):
    return x[-1] * 2 + x[-2]


def idle(x, k):
    return x * (k + 1)


CASES = [
    (rotate, [X + 1j * X[::-1], np.int64(9), 0.5]),
    (rotate, [X + 1j * X[::-1], np.int64(-2), 0.5]),
    (converge, [np.float64(X[:3])]),
    (prefixes, [np.float16(X)]),
    *((suffix, [np.arange(300, dtype=np.int32), np.int32(k)]) for k in (7, 300)),
    (guarded_views, [X, X]),
    (idle, [X, np.int64(2)]),
]
_ALL = pipeline.PASSES
ARRAY_PASSES = _ALL[: _ALL.index(pipeline.BY_NAME["disambiguate-calls"]) + 1]


@pytest.mark.parametrize(("function", "arguments"), CASES)
def test_every_pass_keeps_the_values(function, arguments):
    module, expected = function_of("through_control", function.__name__), function(*arguments)
    for each in (*XDSL_PASSES, *ARRAY_PASSES, *XDSL_PASSES):
        pipeline.run(module, [each()])
        verify(module)
        np.testing.assert_allclose(evaluate(module, arguments)[0], expected, rtol=2**-20)
    printed = text.render(module)
    assert text.render(text.parse(printed)) == printed


def test_emulated_float64_keeps_its_digits_from_step_to_step():
    module, x = function_of("through_control", "converge"), np.float64([0.9, 0.7])
    set_options(first_function(module), fp64="emulate")
    pipeline.run(module, [each() for each in ARRAY_PASSES])
    np.testing.assert_allclose(evaluate(module, [x])[0], converge(x), rtol=2**-39)


@pytest.mark.parametrize(
    ("name", "arguments"), [("guarded_views", [X[:2], X]), ("idle", [X[:2], np.int64(3)])]
)
def test_no_pass_loses_a_check(name, arguments):
    module = function_of("through_control", name)
    pipeline.run(module, [each() for each in (*ARRAY_PASSES, *XDSL_PASSES)])
    with pytest.raises(IndexError, match=r"too short|it stays"):
        evaluate(module, arguments)
