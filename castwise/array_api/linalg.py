"""The standard's `linalg` extension, and the four products that its main namespace has too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.array_api.manipulation import transposed
from castwise.array_api.operands import AnyArray, Axes, array, as_arrays, call, fused, is_scalar
from castwise.frontend.numpy.linalg import schur
from castwise.tracebacks import entry

__all__ = [
    *("cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv"),
    *("matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv"),
    *("qr", "slogdet", "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm"),
]


@entry
def matmul(x1: AnyArray, x2: AnyArray, /) -> AnyArray:
    return call(np.matmul, *as_arrays((x1, x2)))


@entry
def matrix_transpose(x: AnyArray, /) -> AnyArray:
    return transposed(np.matrix_transpose, x)


@entry
def tensordot(
    x1: AnyArray, x2: AnyArray, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> AnyArray:
    return call(np.tensordot, *as_arrays((x1, x2)), axes)


@entry
def vecdot(x1: AnyArray, x2: AnyArray, /, *, axis: int = -1) -> AnyArray:
    """`x1` is conjugated."""
    return call(np.linalg.vecdot, *as_arrays((x1, x2)), axis=axis)


@entry
def cross(x1: AnyArray, x2: AnyArray, /, *, axis: int = -1) -> AnyArray:
    return call(np.linalg.cross, *as_arrays((x1, x2)), axis=axis)


@entry
def outer(x1: AnyArray, x2: AnyArray, /) -> AnyArray:
    return call(np.linalg.outer, *as_arrays((x1, x2)))


@entry
def diagonal(x: AnyArray, /, *, offset: int = 0) -> AnyArray:
    return call(np.linalg.diagonal, x, offset=offset)


@entry
def trace(x: AnyArray, /, *, offset: int = 0, dtype: Any = None) -> AnyArray:
    return call(np.linalg.trace, x, offset=offset, dtype=dtype)


@entry
def matrix_power(x: AnyArray, n: int, /) -> AnyArray:
    return call(np.linalg.matrix_power, x, n)


@entry
def matrix_norm(x: AnyArray, /, *, keepdims: bool = False, ord: Any = "fro") -> AnyArray:
    return call(np.linalg.matrix_norm, x, keepdims=keepdims, ord=ord)


@entry
def vector_norm(
    x: AnyArray, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> AnyArray:
    return call(np.linalg.vector_norm, x, axis=axis, keepdims=keepdims, ord=ord)


@entry
def cholesky(x: AnyArray, /, *, upper: bool = False) -> AnyArray:
    return call(np.linalg.cholesky, x, upper=upper)


@entry
def qr(x: AnyArray, /, *, mode: str = "reduced") -> Any:
    """`Q` and `R`."""
    return call(np.linalg.qr, x, mode)


@entry
def det(x: AnyArray, /) -> AnyArray:
    return call(np.linalg.det, x)


@entry
def slogdet(x: AnyArray, /) -> Any:
    """`sign` and `logabsdet`."""
    return call(np.linalg.slogdet, x)


@entry
def inv(x: AnyArray, /) -> AnyArray:
    return call(np.linalg.inv, x)


@entry
def solve(x1: AnyArray, x2: AnyArray, /) -> AnyArray:
    return call(np.linalg.solve, *as_arrays((x1, x2)))


@entry
def eigh(x: AnyArray, /) -> Any:
    """`eigenvalues`, rising, and `eigenvectors`."""
    return call(np.linalg.eigh, x)


@entry
def eigvalsh(x: AnyArray, /) -> AnyArray:
    return call(np.linalg.eigvalsh, x)


@entry
def eig(x: AnyArray, /) -> Any:
    """`eigenvalues` and `eigenvectors`, which are complex whatever their values."""
    return fused(schur.eig, array(x))


@entry
def eigvals(x: AnyArray, /) -> AnyArray:
    return fused(schur.eigvals, array(x))


@entry
def svd(x: AnyArray, /, *, full_matrices: bool = True) -> Any:
    """`U`, `S` and `Vh`."""
    return call(np.linalg.svd, x, full_matrices)


@entry
def svdvals(x: AnyArray, /) -> AnyArray:
    return call(np.linalg.svdvals, x)


def _with_cutoff(function: Any, x: AnyArray, rtol: Any) -> Any:
    return function(x, rtol=rtol)


def _by_cutoff(function: Any, x: Any, rtol: Any) -> AnyArray:
    """A float is passed by position, which makes it a run-time value."""
    source = array(x)
    cutoff = rtol if rtol is None or is_scalar(rtol) else array(rtol, [source])
    return fused(_with_cutoff, function, source, cutoff)


@entry
def matrix_rank(x: AnyArray, /, *, rtol: Any = None) -> AnyArray:
    return _by_cutoff(np.linalg.matrix_rank, x, rtol)


@entry
def pinv(x: AnyArray, /, *, rtol: Any = None) -> AnyArray:
    return _by_cutoff(np.linalg.pinv, x, rtol)
