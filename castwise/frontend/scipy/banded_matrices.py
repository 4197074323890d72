"""The solvers of `scipy.linalg` for banded matrices, and LAPACK's `gtsv`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from castwise.errors import ArgumentError
from castwise.frontend.numpy import joining, views
from castwise.frontend.numpy.linalg import banded, blocks, operands, tridiagonal
from castwise.frontend.numpy.linalg.blocks import as_column, block, with_block
from castwise.frontend.numpy.linalg.elements import conj, like, real
from castwise.frontend.scipy.linalg_operands import in_place_of, solution
from castwise.frontend.tracing import primitives
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.primitives import asarray, integer, sizes
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir.dtypes import BOOL, C64, C128, F32, F64, DType
from castwise.ir.types import Tensor

LIBRARY = Library()
implements = LIBRARY.implements


def _for_each(
    solve: Callable[[Tracer, Tracer], tuple[Tracer, Tracer]], complaint: str
) -> Callable[[Tracer, Tracer], Tracer]:
    """`solve` takes one system, and also tells whether it has failed."""

    def single(bands: Tracer, b: Tracer) -> list[Tracer]:
        x, failed = solve(bands, b)
        return [x, primitives.reshape(failed, (1, 1))]

    def stacks(bands: Tracer, b: Tracer) -> Tracer:
        types = [Tensor(b.dtype, b.dims[-2:]), Tensor(BOOL, (1, 1))]
        x, failed = blocks.each(single, [bands, b], types)
        operands.fail_if(failed, complaint)
        return x

    return stacks


@implements("scipy.linalg.solve_banded")
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    check_finite: Any = True,
) -> Tracer:
    (below, above), bands = (integer(n, "l_and_u") for n in l_and_u), operands.matrices(ab)
    if min(below, above) < 0 or not sizes().unify(bands.dims[-2], below + above + 1):
        shape = sizes().shown(bands.dims)
        raise ArgumentError(
            f"{below} lower and {above} upper diagonals do not fit the shape {shape}"
        )

    def solve(bands: Tracer, b: Tracer) -> tuple[Tracer, Tracer]:
        return banded.solve(banded.rows_of(bands, below), below, b)

    return solution(_for_each(solve, "singular matrix"), bands, b, check_finite, overwrite_b)


@implements("scipy.linalg.solveh_banded")
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: Any = False,
    overwrite_b: Any = False,
    lower: Any = False,
    check_finite: Any = True,
) -> Tracer:
    given = operands.matrices(ab)
    reach = sizes().pin(given.dims[-2]) - 1

    def solve(bands: Tracer, b: Tracer) -> tuple[Tracer, Tracer]:
        n, rows = b.dims[0], banded.rows_of(bands, reach if lower else 0)
        # A stored column is the conjugate of the part of its row that is not stored.
        inside = blocks.counting(n).mT + blocks.counting(reach + 1) - (0 if lower else reach)
        mirrored = primitives.elementwise(
            "where", (inside >= 0) & (inside < primitives.index(n)), conj(bands.mT), 0
        )
        left, right = (rows, mirrored) if lower else (mirrored, rows)
        middle = like(real(block(right, 0, n, 0, 1)), b)
        whole = joining.joined(
            [block(left, 0, n, 0, reach), middle, block(right, 0, n, 1, reach)], 1
        )
        upper, sides = banded.eliminated(whole, reach, b, pivoting=False)
        return banded.substituted(upper, sides), (real(block(upper, 0, n, 0, 1)) <= 0).any()

    return solution(
        _for_each(solve, "the matrix is not positive definite"), given, b, check_finite, overwrite_b
    )


def _eliminate(below: Tracer, main: Tracer, above: Tracer, b: Tracer) -> list[Tracer]:
    n, columns = main.dims[0], b if b.ndim == 2 else as_column(b)
    zeros = primitives.full((n, 1), 0, b.dtype)
    lower, upper = (with_block(zeros, as_column(x), k, 0) for x, k in ((below, 1), (above, 0)))
    system = tridiagonal.System(lower, as_column(main), upper, operands.with_rows(columns, n))
    factor, (x, failure) = tridiagonal.in_order(system), tridiagonal.solve(system)
    second = with_block(factor.second, block(lower, n - 1, 1, 0, 1), n - 2, 0)
    lines = zip((second, factor.main, factor.above), (n - 1, n, n - 1))
    found = [views.picked(block(line, 0, length, 0, 1), 1, 0) for line, length in lines]
    return [*found, x if b.ndim == 2 else views.picked(x, 1, 0), failure]


def _gtsv(dtype: DType) -> Callable[..., tuple[Any, ...]]:
    def gtsv(
        dl: Any,
        d: Any,
        du: Any,
        b: Any,
        overwrite_dl: Any = 0,
        overwrite_d: Any = 0,
        overwrite_du: Any = 0,
        overwrite_b: Any = 0,
    ) -> tuple[Any, ...]:
        arrays = [views.with_rank(asarray(each), 1) for each in (dl, d, du, b)]
        n = arrays[1].dims[0]
        lengths = zip(arrays, (n - 1, n, n - 1, n))
        ranked = all(x.ndim == 1 for x in arrays[:3]) and arrays[3].ndim <= 2
        if not ranked or n in (0, 1) or not all(sizes().unify(x.dims[0], k) for x, k in lengths):
            shapes = ", ".join(sizes().shown(x.dims) for x in arrays)
            raise ArgumentError(f"gtsv needs n - 1, n, n - 1 and n rows, with n > 1, not {shapes}")
        primitives.require(n, ">=", 2, "gtsv needs at least two rows")
        *found, failure = operands.computed(
            _eliminate, *(primitives.cast(x, dtype) for x in arrays), dtype=dtype
        )
        results = [x.copy("F") for x in found]
        allowed = (overwrite_dl, overwrite_d, overwrite_du, overwrite_b)
        for k, (x, overwrite) in enumerate(zip((dl, d, du, b), allowed)):
            results[k] = in_place_of(x, results[k]) if overwrite else results[k]
        return *results, DeviceNumber.of_node(failure.node, bounds=(0, 2**62))

    return gtsv


for _letter, _dtype in zip("sdcz", (F32, F64, C64, C128)):
    implements(f"scipy.linalg.lapack.{_letter}gtsv")(_gtsv(_dtype))
