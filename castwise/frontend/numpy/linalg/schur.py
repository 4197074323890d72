"""The eigenpairs of any square matrix, from its complex Schur form, by the shifted QR algorithm.

They are complex whatever their values, as the array API standard has it. `np.linalg.eig` is not
entered in the library, since NumPy before 2.5 chooses its dtype by the data.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.linalg._linalg import EigResult

from castwise.frontend.numpy import joining, views
from castwise.frontend.numpy.linalg import blocks, elements, householder, lu, operands, slopes
from castwise.frontend.numpy.linalg.blocks import as_row, block, counting, diagonal, with_block
from castwise.frontend.numpy.linalg.elements import (
    conj,
    epsilon,
    like,
    nonzero,
    over,
    real,
    size,
    sqrt,
    squared,
    times,
    total,
    where,
)
from castwise.frontend.tracing import primitives, regions
from castwise.frontend.tracing.primitives import elementwise
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, I64
from castwise.ir.extents import Index
from castwise.ir.types import Tensor

_BALANCING_SWEEPS = 4
_SWEEPS_FOR_A_VALUE = 40
"""Two or three are usual. A defective eigenvalue needs many more."""
_PATIENCE = 10
"""After so many sweeps that split nothing off, one takes another shift, which breaks a cycle."""
_TWINS_APART = 64
"""In roundings of the matrix: how far apart two eigenvalues may be and count as conjugates."""


def _largest(x: Tracer, axis: Any = -1) -> Tracer:
    found: Tracer = np.max(x, axis, keepdims=True, initial=0)
    return found


def _at(row: Tracer, place: Tracer) -> Tracer:
    """The element of a row at a place that comes from data, or 0 if there is none."""
    return total(where(counting(row.dims[-1]) == place, row, 0))


def _balanced(a: Tracer) -> list[Tracer]:
    """A similar matrix whose rows are about as large as its columns, and the column of scales."""
    n, part = a.dims[0], dtypes.real_of(a.dtype)

    def step(at: Index, x: Tracer, scales: Tracer) -> list[Tracer]:
        row, column = block(x, at, 1, 0, n), block(x, 0, n, at, 1)
        across, down = total(size(row)), total(size(column), -2)
        half = (np.frexp(across)[1] - np.frexp(down)[1] + 1) // 2
        factor = elementwise("ldexp", primitives.full((), 1, part), half)
        gains = (down * factor + across / factor < (down + across) * 0.9) & (across * down > 0)
        factor = where(gains, factor, 1)
        x = with_block(x, over(row, factor), at, 0)
        x = with_block(x, times(block(x, 0, n, at, 1), factor), 0, at)
        return [x, with_block(scales, block(scales, at, 1, 0, 1) * factor, at, 0)]

    start = [a, primitives.full((n, 1), 1, part)]
    return regions.repeat(_BALANCING_SWEEPS, start, lambda _, *x: regions.repeat(n, x, step))


def _hessenberg(x: Tracer) -> Tracer:
    """Clears what lies under the subdiagonal of the top square. Further rows are its basis."""
    n, places = x.dims[1], counting(x.dims[1])

    def step(k: Index, x: Tracer) -> list[Tracer]:
        column, first = block(x, 0, n, k, 1).mT, primitives.index(k + 1)
        tail = where(places > first, column, 0)
        _, scale, divisor = householder.reflection(_at(column, first), total(squared(tail)))
        v, top = where(places == first, 1, tail / divisor), block(x, 0, n, 0, n)
        x = with_block(x, top - v.mT * (conj(scale) * total(conj(v).mT * top, -2)), 0, 0)
        return [x - scale * total(x * v) * conj(v)]

    (found,) = regions.repeat(n - 1, [x], step)
    return with_block(found, where(blocks.offsets(n, n) < -1, 0, block(found, 0, n, 0, n)), 0, 0)


def _beside(x: Tracer, row: int, column: int) -> Tracer:
    """A row of one corner of each 2 by 2 block along the diagonal."""
    n = x.dims[1]
    return as_row(diagonal(block(x, row, n - 1, column, n - 1)))


def _split(x: Tracer, noise: Tracer) -> tuple[Tracer, Tracer, Tracer]:
    """Drops each negligible subdiagonal element, and finds the last block that is still coupled.

    It gives the new `x`, and that block's first and last row, which are 0 if there is none.
    """
    n, below = x.dims[1], _beside(x, 1, 0)
    scale = size(_beside(x, 0, 0)) + size(_beside(x, 1, 1))
    coupled = size(below) > epsilon(x) * elementwise("maximum", scale, noise)
    rows = counting(n - 1) + 1
    last = _largest(where(coupled, rows, 0))
    first = _largest(where(~coupled & (rows < last), rows, 0))
    (k,) = extents.axis_symbols(1)
    kept = views.picked(where(coupled, below, 0), 0, 0)
    return primitives.update(x, kept, (k + 1, k)), first, last


def _shift(x: Tracer, last: Tracer, stalled: Tracer) -> Tracer:
    """Wilkinson's: the eigenvalue of the block's last 2 by 2 that is nearer to its last element."""
    a, b, c, d = (_at(_beside(x, i, j), last - 1) for i in range(2) for j in range(2))
    unit = nonzero(size(a - d) + size(b) + size(c))
    half, product = over(a - d, unit) * 0.5, over(b, unit) * over(c, unit)
    root = sqrt(half * half + product)
    farther = half + where(real(conj(half) * root) < 0, -root, root)
    usual = d - times(product / nonzero(farther), unit)
    return where(stalled % _PATIENCE == _PATIENCE - 1, d + like(size(c), d) * (0.7 + 0.3j), usual)


def _swept(x: Tracer, first: Tracer, last: Tracer, shift: Tracer) -> Tracer:
    """One implicit QR step: rotations chase a bulge from the row `first` to the row `last`."""
    rows, n = x.dims

    def step(k: Index, x: Tracer) -> list[Tracer]:
        here, places = primitives.index(k), counting(n)
        upper, lower = block(x, k, 1, 0, n), block(x, k + 1, 1, 0, n)
        starts, before = here == first, extents.maximum(k - 1, 0)
        p = where(starts, block(x, k, 1, k, 1) - shift, block(x, k, 1, before, 1))
        q = where(starts, block(x, k + 1, 1, k, 1), block(x, k + 1, 1, before, 1))
        length = elementwise("hypot", abs(p), abs(q))
        turns = (here >= first) & (here < last) & (length > 0)
        c, s = (where(turns, over(y, nonzero(length)), idle) for y, idle in ((p, 1), (q, 0)))
        cleared = where(places < here, 0, c * lower - s * upper)
        x = with_block(x, joining.joined([conj(c) * upper + conj(s) * lower, cleared], 0), k, 0)
        left, right = block(x, 0, rows, k, 1), block(x, 0, rows, k + 1, 1)
        turned = [left * c + right * s, right * conj(c) - left * conj(s)]
        return [with_block(x, joining.joined(turned, 1), 0, k)]

    return regions.repeat(n - 1, [x], step)[0]


def _triangular(x: Tracer) -> tuple[Tracer, Tracer]:
    """Of a Hessenberg matrix with its basis below it. It also says whether that has failed."""
    n = x.dims[1]
    noise = _largest(size(block(x, 0, n, 0, n)), (0, 1)) * epsilon(x)

    def step(_: Index, __: Tracer, x: Tracer, *state: Tracer) -> list[Tracer]:
        first, last, stalled = state
        x, new_first, new_last = _split(_swept(x, first, last, _shift(x, last, stalled)), noise)
        goes_on = primitives.reshape(new_last > 0, ())
        return [goes_on, x, new_first, new_last, where(new_last == last, stalled + 1, 0)]

    # The first step sweeps over no row, and only finds the first block.
    start = [primitives.full((), True, BOOL), x, *[primitives.full((1, 1), 0, I64)] * 3]
    _, found, _, last, _ = regions.repeat(_SWEEPS_FOR_A_VALUE * (n + 4), start, step, guarded=True)
    return found, last > 0


def _vectors_of_triangle(t: Tracer) -> Tracer:
    """By back-substitution for all columns at once. Each is kept from overflowing."""
    n, values = t.dims[0], as_row(diagonal(t))
    least = elementwise("maximum", size(values), epsilon(t)) * epsilon(t)

    def step(k: Index, x: Tracer) -> list[Tracer]:
        row, places = n - 2 - k, counting(n)
        later = places > primitives.index(row)
        gaps = values - block(values, 0, 1, row, 1)
        gaps = where(size(gaps) < least, like(least, gaps), gaps)
        sums = total(where(later, block(t, row, 1, 0, n), 0).mT * x, -2)
        found = where(later, sums / gaps, block(x, row, 1, 0, n))
        return [over(with_block(x, found, row, 0), elementwise("maximum", size(found), 1))]

    return regions.repeat(n - 1, [blocks.identity(n, n, t.dtype)], step)[0]


def _in_conjugate_pairs(values: Tracer, a: Tracer) -> Tracer:
    """Complex arithmetic leaves the eigenvalues of a real matrix only nearly symmetric."""
    n, gaps = values.dims[1], size(values.mT - conj(values))
    nearest = as_row(np.argmin(gaps, -1))
    twins = conj(primitives.gather(values, nearest, 1))
    near = size(values - twins) <= sqrt(total(total(squared(a)), -2)) * epsilon(a) * _TWINS_APART
    mutual = primitives.gather(nearest, nearest, 1) == counting(n)
    return where(mutual & near, (values + twins) * 0.5, values)


def _of_matrix(a: Tracer, with_vectors: bool) -> list[Tracer]:
    """Whether it has failed, a row of the eigenvalues, and their vectors at any scale."""
    n, dtype = a.dims[0], dtypes.complex_of(dtypes.real_of(a.dtype))
    unit = elements.unit_of(a, [0, 1])
    balanced, scales = _balanced(over(a, unit))
    rest = elements.unit_of(balanced, [0, 1])
    balanced = over(balanced, rest)
    start = joining.joined([balanced, *[blocks.identity(n, n, a.dtype)] * with_vectors], 0)
    x, failed = _triangular(primitives.cast(_hessenberg(start), dtype))
    triangle = block(x, 0, n, 0, n)
    values = as_row(diagonal(triangle))
    if not dtypes.is_complex(a.dtype):
        values = _in_conjugate_pairs(values, balanced)
    found = [failed, times(times(values, rest), unit)]
    if with_vectors:
        found.append(times(block(x, n, n, 0, n) @ _vectors_of_triangle(triangle), scales))
    return found


def _normalised(vectors: Tracer) -> Tracer:
    """As in LAPACK, each column has the length 1, and its largest element is real."""
    last = vectors.ndim - 2
    pivots = primitives.gather(vectors, as_row(np.argmax(abs(vectors), last)), last)
    scaled = vectors / pivots
    return over(scaled, sqrt(total(squared(scaled), -2)))


def _eigenpairs(a: Tracer, with_vectors: bool) -> list[Tracer]:
    n, dtype = a.dims[-1], dtypes.complex_of(dtypes.real_of(a.dtype))
    if operands.is_empty(a):
        return [primitives.full(shape, 0, dtype) for shape in (a.dims[:-1], a.dims)]
    finite = elementwise("isfinite", a)
    operands.fail_if(~finite, "Array must not contain infs or NaNs")
    if n == 1:
        return [primitives.cast(a[..., 0], dtype), primitives.full(a.dims, 1, dtype)]
    with_vectors |= slopes.are_wanted()
    types = [Tensor(BOOL, (1, 1)), Tensor(dtype, (1, n)), *[Tensor(dtype, (n, n))] * with_vectors]
    fixed = slopes.frozen(where(finite, a, 0))
    failed, values, *rest = blocks.each(lambda x: _of_matrix(x, with_vectors), [fixed], types)
    operands.fail_if(failed, "Eigenvalues did not converge")
    if not with_vectors:
        return [views.picked(values, values.ndim - 2, 0)]
    (vectors,), diagonals = rest, blocks.offsets(n, n) == 0

    def improve(w: Tracer, v: Tracer) -> list[Tracer]:
        change = lu.solve(vectors, primitives.cast(a, dtype) @ v - v * w)[0]
        turns = where(diagonals, 0, change / where(diagonals, 1, values - values.mT))
        return [w + as_row(diagonal(change)), v + vectors @ turns]

    w, v = slopes.corrected([values, vectors], improve)
    return [views.picked(w, w.ndim - 2, 0), _normalised(v)]


def eig(a: Any) -> Any:
    found: Any = operands.computed(lambda x: _eigenpairs(x, True), operands.squares(a))
    return EigResult(*found)


def eigvals(a: Any) -> Tracer:
    return operands.computed(lambda x: _eigenpairs(x, False), operands.squares(a))[0]
