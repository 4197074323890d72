"""The elementwise functions that are no ufuncs."""

from against_numpy import Comparisons

AGREED = """
np.where(m, a, b), np.where(a > 0, 1, 0), np.where(m, h, 0.5)
np.where(i, i, a), np.where(m, z, rate)
np.clip(edges, -1, 1), a.clip(min=0), np.clip(a, None, b), np.clip(a, max=rate), np.clip(h, 0, a)
np.clip(i, -1000, 1000), np.clip(n, -5, 500)
np.clip(i, 0.5, 9), np.clip(a, 1, -1), np.clip(a, None, None)
np.clip(a, 0, 1, out=b), np.clip(rate, a, 1), np.clip(a, 0, 1, dtype=np.float64)
np.round(edges), a.round(2), np.round(d * 100, -1), np.round(z, 1), np.round(h, 1), np.around(m)
np.round(i), np.round(i, -1), np.round(n, -2), np.round(i, -3), np.round(k * 5, -1), np.fix(edges)
z.real, z.imag, a.real, i.imag, np.angle(z), np.angle(z, deg=True), np.angle(a), np.angle(i)
np.sinc(a), np.sinc(edges), np.sinc(d), np.sinc(z), np.sinc(k)
np.nan_to_num(edges), np.nan_to_num(edges, nan=1, posinf=rate, neginf=-9), np.nan_to_num(i)
np.nan_to_num(holes + z), np.nan_to_num(edges.astype(np.float16)), np.nan_to_num(holes, copy=False)
np.isposinf(edges), np.isneginf(edges), np.isposinf(i)
np.isreal(z * m), np.iscomplex(z), np.isreal(a)
np.isclose(a, a + 1e-5 * b), np.isclose(edges, edges), np.isclose(edges, edges, equal_nan=True)
np.isclose(i, n, atol=300), np.isclose(z, z.conj(), rtol=rate)
np.isclose(edges, 0.5), np.isclose(m, 1)
np.allclose(a, b), np.allclose(a, a), np.array_equal(a, c), np.array_equal(holes, holes, True)
np.select([a > 1, m], [a, h]), np.select([m], [1], -1.5), np.select([a > 0, b > 0], [i, 7], two)
np.polyval([2, -1, 0.5], a), np.polyval(w, z), np.polyval(k, i)
"""
REFUSED = """
np.where(m, a)
np.where(m, a, c)
np.select([a], [a])
np.select([m, m], [a])
np.round(a, 0.5)
np.isposinf(z)
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED
