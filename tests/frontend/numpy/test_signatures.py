"""Whatever can be traced takes NumPy's parameters, and ignores none that could change a result."""

import ast
import inspect
import textwrap
from inspect import Parameter

import numpy as np
import pytest
from against_numpy import Comparisons

from castwise.frontend.numpy.catalogue import NUMPY
from castwise.frontend.tracing.tracer import LIKE_FUNCTIONS, Tracer

WITHOUT_EFFECT = {
    "subok": "no subclass of ndarray is traced",
    "optimize": "einsum always chooses the order of its products",
    "assume_unique": "it only lets NumPy's isin save work",
    "overwrite_input": "it only lets NumPy's median and quantiles save a copy",
    "offset": "np.ndarray reads it only with a buffer, which is refused",
}


def signature(function):
    try:
        return inspect.signature(function)
    except ValueError:  # NumPy 2.3 has none for what it writes in C
        return None


def unbound_calls(theirs, ours):
    """The ways of passing one of NumPy's parameters that `ours` does not take as that parameter."""
    positional = [p.name for p in ours.parameters.values() if p.kind < Parameter.VAR_POSITIONAL]
    takes = {p.kind for p in ours.parameters.values()}
    for place, (name, parameter) in enumerate(theirs.parameters.items()):
        kind, own = parameter.kind, ours.parameters.get(name)
        if kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
            by_name = (
                own.kind != Parameter.POSITIONAL_ONLY if own else Parameter.VAR_KEYWORD in takes
            )
            if not by_name:
                yield f"{name}="
        if kind < Parameter.VAR_POSITIONAL:
            if place >= len(positional):
                fits = Parameter.VAR_POSITIONAL in takes
            else:
                fits = kind == Parameter.POSITIONAL_ONLY or positional[place] == name
            if not fits:
                yield f"{name} at position {place}"
        if own and parameter.default is not Parameter.empty and own.default is Parameter.empty:
            yield f"no {name}"


def differences(pairs):
    found = {
        name: list(unbound_calls(theirs, inspect.signature(ours)))
        for name, original, ours in pairs
        if (theirs := signature(original))
    }
    return {name: calls for name, calls in found.items() if calls}


def is_numpys(function):
    return function is not np.ufunc and not function.__name__.startswith("__")


def test_each_function_takes_numpys_parameters():
    assert differences((repr(f), f, ours) for f, ours in NUMPY.items() if is_numpys(f)) == {}


def test_each_method_takes_numpys_parameters():
    methods = {n: m for n, m in vars(np.ndarray).items() if callable(m) and not n.startswith("_")}
    own = [(n, m, getattr(Tracer, n)) for n, m in methods.items() if hasattr(Tracer, n)]
    functions = {name: getattr(np, name) for name in LIKE_FUNCTIONS}
    shared = [(n, methods[n], NUMPY[f]) for n, f in functions.items() if f in NUMPY]
    assert own and shared and differences([*own, *shared]) == {}


def test_a_missing_or_misplaced_parameter_is_noticed():
    def misplaced(a, side="left", v=None): ...

    assert differences([("f", np.searchsorted, misplaced)]) == {
        "f": ["v at position 1", "side at position 2", "sorter=", "sorter at position 3"]
    }


@pytest.mark.long
def test_no_parameter_is_ignored():
    ignored = {}
    for function, ours in NUMPY.items():
        if inspect.isfunction(ours) and ours.__name__ != "<lambda>":
            tree = ast.parse(textwrap.dedent(inspect.getsource(ours)))
            read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            if unread := inspect.signature(ours).parameters.keys() - read - WITHOUT_EFFECT.keys():
                ignored[function] = unread
    assert ignored == {}


AGREED = """
np.matmul(a, c, casting="no", order="F", subok=False), np.matmul(i, i.T, signature="ff->f")
np.matmul(t, t, axes=[(0, 1), (1, 0), (2, 0)]), np.matmul(a, a[:, 0], axes=[(1, 0), 0, 0])
np.vecdot(a, b, axes=[0, 0]), np.vecdot(z, z, axes=[(0,), (0,), (1,)], keepdims=True)
np.matvec(a, a, axes=[(1, 0), 0, 0]), np.vecmat(z, t, axes=[0, (1, 0), 1])
np.matmul(a, b.T, out=i[:, :4], casting="unsafe"), np.matmul(d, d.T, dtype="f4")
np.fill_diagonal(t.reshape(10, 4), w, wrap=True); np.fill_diagonal(c, 2, True); t, c
a.clip(max=1), np.clip(a, min=0), np.linalg.cross(c, c[::-1]), a.copy("f"), np.arange(6).item(4) + v
"""
REFUSED = """
np.matmul(a, c, axis=0)
np.matmul(a, c, keepdims=True)
np.matmul(a, c, axes=[(0, 1), (0, 1)])
np.matmul(a, d.T, casting="no")
np.matmul(a, c, dtype=int)
np.add(a, b, order="X")
a.copy("X")
np.astype(a, int, device="gpu")
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED
