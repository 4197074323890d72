"""Matrices for the tests of linear algebra, and a comparison that allows for their condition."""

import linecache
import warnings

import numpy as np
import scipy.linalg
from tracing import run

import castwise as cw


def random(*shape, dtype=np.float64, seed=0):
    real, imaginary = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def regular(*shape, dtype=np.float64, seed=0):
    """Its singular values lie between 1 and 3, and it needs pivoting."""
    u, values, vh = np.linalg.svd(random(*shape, dtype=dtype, seed=seed), full_matrices=False)
    return (u * np.linspace(3, 1, values.shape[-1]) @ vh).astype(dtype)


def positive(*shape, dtype=np.float64, seed=0):
    root = regular(*shape, dtype=dtype, seed=seed)
    return root @ root.conj().mT


def hard_matrices(n, scale=1e30):
    """Symmetric ones with ties, low ranks, graded elements and extreme scales."""
    v, graded, i = random(n), np.logspace(0, -14, n), np.arange(n)
    ties, blocks = np.eye(n) + np.outer(v, v), np.equal.outer(i // 4, i // 4)
    plain = [np.zeros((n, n)), -np.eye(n), np.ones((n, n)), np.eye(n)[::-1], np.diag(v), ties]
    wilkinson = np.diag(abs(i - n // 2)) + np.eye(n, k=1) + np.eye(n, k=-1)
    scaled = [positive(n, n) * np.outer(graded, graded), ties * scale, ties / scale]
    return np.stack([*plain, blocks, wilkinson, *scaled])


def function(source, names):
    """An expression of the arrays `names`. Statements may come before it, between semicolons."""
    *statements, result = source.split("; ")
    text = f"def case({', '.join(names)}): {'; '.join([*statements, f'return {result}'])}"
    file, namespace = f"<matrices {hash(text)}>", {"np": np, "la": np.linalg, "sl": scipy.linalg}
    linecache.cache[file] = len(text), None, [text], file
    exec(compile(text, file, "exec"), namespace)
    return namespace["case"]


def assert_near(result, expected, steps=200):
    """The same nesting, shapes and dtypes, and within so many roundings of the largest element."""
    if isinstance(expected, tuple | list):
        assert type(result) is type(expected)
        for one, other in zip(result, expected, strict=True):
            assert_near(one, other, steps)
        return
    assert isinstance(result, np.ndarray) == isinstance(expected, np.ndarray)
    result, expected = np.asarray(result), np.asarray(expected)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    eps = np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
    scale = np.max(abs(expected), where=np.isfinite(expected), initial=0)
    np.testing.assert_allclose(result, expected, rtol=0, atol=steps * eps * scale)


def agrees(source, device=None, steps=200, promotion="numpy", **arrays):
    """Without a device, the reference evaluator computes it."""
    case = function(source, arrays)
    with warnings.catch_warnings(action="ignore"):
        expected = case(*(each.copy() for each in arrays.values()))
    if device is None:
        result = run(case, *arrays.values(), promotion=promotion)
    else:
        result = cw.jit(case, device=device, promotion=promotion)(*arrays.values())
    assert_near(result, expected, steps)
