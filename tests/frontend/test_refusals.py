import numpy as np
import pytest
import scipy.linalg
import scipy.special
from tracing import run, traced

import castwise as cw

X = np.arange(4, dtype=np.float32)


@pytest.mark.parametrize(
    ("fn", "remedy"),
    [
        (lambda x: x if x > 0 else -x, "np.where"),
        (lambda x: {k for k in range(3) if x[k] > 0}, "a plain `if` statement"),
        (lambda x: x.tolist(), "keep it an array"),
        (lambda x: range(x.argmax()), "Python int"),
        (lambda x: np.zeros(3).tobytes(), "outside the compiled function"),
        (lambda x: np.roots(x), r"np\.roots cannot be compiled.*outside"),
        (lambda x: scipy.special.j0(x), "j0 cannot be compiled.*outside"),
        (
            lambda x: scipy.linalg.toeplitz(x),
            r"scipy\.linalg\.toeplitz cannot be compiled",
        ),
        (lambda x: x.astype(np.longdouble), "cannot be compiled; convert it"),
        (lambda x: x + np.ma.masked_less(X, 1), "filled"),
        (lambda x: object(), "return arrays and numbers"),
    ],
)
def test_what_cannot_be_traced_names_the_line_and_a_remedy(fn, remedy):
    with pytest.raises(cw.Error, match=remedy) as caught:
        run(fn, X)
    assert isinstance(caught.value, TypeError)
    assert str(caught.value).startswith(f"{__file__}:{fn.__code__.co_firstlineno}: ")


def test_the_line_is_the_innermost_of_the_users():
    def helper(x):
        items = x.tolist()
        return items[0]

    with pytest.raises(cw.Error) as caught:
        run(lambda x: helper(x), X)
    assert caught.value.place.line == helper.__code__.co_firstlineno + 1


def test_code_without_source_cannot_store_a_traced_element_in_an_array_outside():
    namespace = {"OUTSIDE": np.zeros(3)}
    exec("def fn(x):\n    OUTSIDE[0] = x[1]", namespace)
    with pytest.raises(cw.Error, match="has no value") as caught:
        run(namespace["fn"], X)
    assert caught.value.place.line == 2


def test_a_traced_value_cannot_be_used_after_its_call():
    kept = []
    run(eval("lambda x, k: kept.extend([x, k])", {"kept": kept}), X, 2.0)
    assert len(kept) == 2
    for value in kept:
        for use in (lambda v: v + 1, np.sum, float, lambda v: run(lambda x: x + v, X)):
            with pytest.raises(cw.Error, match="outside the call that made it"):
                use(value)
        with pytest.raises(cw.Error, match="outside the call that made it"):
            run(lambda x: x, value)


def test_a_long_loop_needs_no_recursion():
    def fn(x):
        for _ in [None] * 5_000:
            x = x * 0.5 + 1
        return x

    with pytest.warns(UserWarning, match="unrolled"):
        program = traced(fn, X)
    assert program.program.listing.digest()
    assert sum(1 for _ in program.module().walk()) > 10_000


def test_an_endless_loop_is_refused():
    def fn(x):
        while True:
            x = -x

    with pytest.raises(cw.Error, match="never ends"):
        traced(fn, X)
