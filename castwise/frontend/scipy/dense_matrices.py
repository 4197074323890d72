"""The solvers and factorisations of `scipy.linalg` for dense matrices.

`overwrite_a` only allows a write, and none is made.
"""

from __future__ import annotations

from typing import Any

from castwise.errors import ArgumentError, TraceError
from castwise.frontend.numpy import views
from castwise.frontend.numpy.linalg import blocks, lu, operands, solving, spectra, triangular
from castwise.frontend.numpy.linalg.elements import adjoint, conj, where
from castwise.frontend.numpy.linalg.operands import is_empty
from castwise.frontend.numpy.parameters import choice, converted, stable
from castwise.frontend.scipy.linalg_operands import computed, lapack_type, solution, squares
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.primitives import asarray, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, C128, F64, I32, I64
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

LIBRARY = Library()
implements = LIBRARY.implements

_TRANSPOSITIONS = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}
_STRUCTURES = (
    *("general", "gen", "banded", "diagonal", "tridiagonal", "symmetric", "sym", "hermitian"),
    *("her", "positive definite", "pos", "upper triangular", "lower triangular"),
)


def _transposition(trans: Any) -> int:
    kind = _TRANSPOSITIONS.get(trans if isinstance(trans, str) else integer(trans, "trans"))
    if kind is None:
        raise ArgumentError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return kind


def _turned(a: Tracer, kind: int) -> Tracer:
    return (a, a.mT, adjoint(a))[kind]


def _by_substitution(a: Tracer, b: Tracer, *, lower: bool, unit: bool = False) -> Tracer:
    if not unit:
        operands.fail_if(blocks.diagonal(a) == 0, "singular matrix: its diagonal holds a 0")
    return triangular.solve(a, b, lower=lower, unit=unit)


@implements("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Tracer:
    kind = _transposition(trans)
    options = {"lower": bool(lower) != bool(kind), "unit": bool(unit_diagonal)}
    return solution(
        lambda a, b: _by_substitution(_turned(a, kind), b, **options),
        squares(a),
        b,
        check_finite,
        overwrite_b,
    )


@implements("scipy.linalg.cholesky")
def cholesky(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> Tracer:
    def factor(a: Tracer) -> list[Tracer]:
        return [solving.cholesky_factor(a, lower=bool(lower))]

    return computed(factor, squares(a), check_finite=check_finite)[0]


@implements("scipy.linalg.cho_factor")
def cho_factor(
    a: Any, lower: Any = False, overwrite_a: Any = False, check_finite: Any = True
) -> Any:
    def factor(a: Tracer) -> list[Tracer]:
        offset = blocks.offsets(*a.dims[-2:])
        found = solving.cholesky_factor(a, lower=bool(lower))
        return [where(offset <= 0 if lower else offset >= 0, found, a)]

    (c,) = computed(factor, squares(a), check_finite=check_finite)
    return (c, lower) if c.ndim == 2 else [c, primitives.full(c.dims[:-2], bool(lower), BOOL)]


def _by_upper_factor(u: Tracer, b: Tracer) -> Tracer:
    return triangular.solve(u, triangular.solve(adjoint(u), b, lower=True), lower=False)


@implements("scipy.linalg.cho_solve")
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: Any = False, check_finite: Any = True
) -> Tracer:
    c, lower = c_and_lower

    def solve(c: Tracer, b: Tracer) -> Tracer:
        if getattr(lower, "ndim", 0):
            flags = blocks.as_row(blocks.as_column(converted(lower, BOOL)))
            return _by_upper_factor(where(flags, adjoint(c), c), b)
        return _by_upper_factor(adjoint(c) if lower else c, b)

    return solution(solve, squares(c), b, check_finite, overwrite_b)


def _structured(a: Tracer, b: Tracer, structure: str, lower: bool, transposed: bool) -> Tracer:
    """It reads only the elements of `a` that SciPy does."""
    offset = blocks.offsets(*a.dims[-2:])
    if structure.startswith("pos"):
        u = solving.cholesky_factor(adjoint(a) if lower else a, lower=False)
        return _by_upper_factor(conj(u) if transposed else u, b)
    if structure.endswith("triangular"):
        is_lower = structure.startswith("lower") != transposed
        return _by_substitution(_turned(a, transposed), b, lower=is_lower)
    if structure.startswith("her"):
        a = blocks.hermitian(a, lower=lower)
    elif structure.startswith("sym"):
        a = where(offset <= 0 if lower else offset >= 0, a, a.mT)
    elif structure.endswith("diagonal"):
        a = where(abs(offset) <= int(structure == "tridiagonal"), a, 0)
    return solving.solved(_turned(a, transposed), b)[0]


@implements("scipy.linalg.solve")
def solve(
    a: Any,
    b: Any,
    lower: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
    assume_a: Any = None,
    transposed: Any = False,
) -> Tracer:
    structure, x, sides = choice(assume_a or "gen", "assume_a", _STRUCTURES), squares(a), asarray(b)
    options = (structure, bool(lower), bool(transposed))
    dtype = lapack_type(x, sides)
    if not any(dtypes.is_inexact(each.dtype) for each in (x, sides)):
        dtype = stable(F64, x, sides)
    found = solution(
        lambda a, b: _structured(a, b, *options), x, b, check_finite, overwrite_b, dtype
    )
    return found if found is b else found.copy()


@implements("scipy.linalg.inv")
def inv(
    a: Any,
    overwrite_a: Any = False,
    check_finite: Any = True,
    *,
    assume_a: Any = None,
    lower: Any = False,
) -> Tracer:
    structure = choice(assume_a or "gen", "assume_a", _STRUCTURES)

    def inverse(a: Tracer) -> list[Tracer]:
        sides = blocks.identity(a.dims[-2], a.dims[-1], a.dtype)
        return [a if is_empty(a) else _structured(a, sides, structure, bool(lower), False)]

    return computed(inverse, squares(a), check_finite=check_finite)[0].copy()


@implements("scipy.linalg.det")
def det(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> Tracer:
    x = squares(a)
    dtype = stable(C128 if dtypes.is_complex(x.dtype) else F64, x)
    return computed(solving.determinant, x, check_finite=check_finite, dtype=dtype)[0]


@implements("scipy.linalg.lu_factor")
def lu_factor(a: Any, overwrite_a: Any = False, check_finite: Any = True) -> tuple[Tracer, ...]:
    def factor(a: Tracer) -> list[Tracer]:
        if is_empty(a):
            return [a, primitives.full((*a.dims[:-2], sizes().smaller(*a.dims[-2:])), 0, I32)]
        both, pivots, _ = lu.factor_with_slopes(a)
        return [both, converted(views.picked(pivots, a.ndim - 2, 0), I32)]

    return tuple(computed(factor, operands.matrices(a), check_finite=check_finite))


def _order_after(pivots: Tracer, *, backwards: bool) -> list[Tracer]:
    n = pivots.dims[1]

    def step(done: Index, order: Tracer) -> list[Tracer]:
        k = n - 1 - done if backwards else done
        other = current().bind(primitives.view(pivots, (0, k), ()).node, n)
        return [lu.exchanged(order, k, other)]

    return regions.repeat(n, [blocks.counting(n)], step)


@implements("scipy.linalg.lu_solve")
def lu_solve(
    lu_and_piv: Any, b: Any, trans: Any = 0, overwrite_b: Any = False, check_finite: Any = True
) -> Tracer:
    given, kind = squares(lu_and_piv[0]), _transposition(trans)
    pivots, n = blocks.as_row(converted(lu_and_piv[1], I64)), given.dims[-1]
    if not sizes().unify(pivots.dims[-1], n):
        raise ArgumentError("scipy.linalg.lu_solve needs one pivot for each row")

    def solve(both: Tracer, b: Tracer) -> Tracer:
        types = [Tensor(I64, (1, n))]
        (order,) = blocks.each(lambda x: _order_after(x, backwards=bool(kind)), [pivots], types)
        both, b = _turned(both, kind), b if kind else lu.reordered(b, order)
        halfway = triangular.solve(both, b, lower=True, unit=not kind)
        x = triangular.solve(both, halfway, lower=False, unit=bool(kind))
        return lu.reordered(x, order) if kind else x

    return solution(solve, given, b, check_finite, overwrite_b)


@implements("scipy.linalg.eigh")
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: Any = True,
    eigvals_only: Any = False,
    overwrite_a: Any = False,
    overwrite_b: Any = False,
    type: Any = 1,
    check_finite: Any = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: Any = None,
) -> Any:
    """Every `driver` gives the same."""
    arrays, kind = [squares(each) for each in (a, b) if each is not None], integer(type, "type")
    if subset_by_value is not None:
        raise TraceError("subset_by_value cannot be compiled; choose from all the values by a mask")
    if kind not in (1, 2, 3) or not sizes().unify(arrays[0].dims[-1], arrays[-1].dims[-1]):
        raise ArgumentError("scipy.linalg.eigh needs matrices of one order, and the type 1, 2 or 3")
    chosen = slice(None)
    if subset_by_index is not None:
        first, last = (integer(each, "subset_by_index") for each in subset_by_index)
        if not 0 <= first <= last or not sizes().holds(last, "<", arrays[0].dims[-1]):
            raise ArgumentError(f"the eigenvalues from {first} to {last} are not all there")
        chosen = slice(first, last + 1)

    def pairs(a: Tracer, b: Tracer | None = None) -> list[Tracer]:
        if b is None or is_empty(a, b):
            values, vectors = spectra.eigenpairs(a, lower=bool(lower))
        else:
            values, vectors = _generalized(blocks.hermitian(a, lower=bool(lower)), b)
        return [values[..., chosen], vectors[..., chosen]]

    def _generalized(a: Tracer, b: Tracer) -> list[Tracer]:
        u = solving.cholesky_factor(adjoint(b) if lower else b, lower=False)
        for _ in range(2):
            a = adjoint(triangular.solve(adjoint(u), a, lower=True) if kind == 1 else u @ a)
        values, v = spectra.eigenpairs(a)
        return [values, adjoint(u) @ v if kind == 3 else triangular.solve(u, v, lower=False)]

    values, vectors = computed(pairs, *arrays, check_finite=check_finite)
    return values if eigvals_only else (values, vectors)


@implements("scipy.linalg.eigvalsh")
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return eigh(a, b, eigvals_only=True, **options)
