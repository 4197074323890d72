"""Reductions and scans with a ufunc."""

from against_numpy import Comparisons

AGREED = """
[x.sum() for x in (a, d, h, z, i, n, m, one, empty)], [x.prod(0) for x in (a, z, i, n, m, empty)]
t.sum((0, 2)), t.sum(-1, keepdims=True), t.sum(())
t.sum(keepdims=True), one.sum(0), np.sum(a=a, axis=1)
i.sum(dtype=np.int8), a.sum(dtype=np.float64), a.sum(1, np.int32), m.sum(0, bool), h.sum(dtype="f4")
a.sum(initial=rate), a.sum(1, where=m), i.prod(0, where=m[0], initial=2), h.sum(where=m, initial=1)
a.sum(1, out=d[:, 0]), i.sum(0, out=b[0]), a.max(0, out=i[0]), a.argmax(0, out=j.reshape(-1)[:5])
[(x.max(), x.min(1)) for x in (a, h, z, i, n, m, holes)], np.amax(t, (0, 1)), np.amin(t, two)
a.max(1, where=m, initial=-9), i.min(0, where=m, initial=5), empty.max(0, initial=1), empty.min(1)
m.any(), m.all(0), a.all(), np.any(z * m, 1, keepdims=True), empty.all(), m.all(1, where=a > 0)
[(x.argmax(), x.argmin(0)) for x in (a, h, z, i, m, holes, one)], t.argmax(keepdims=True)
np.ptp(a), np.ptp(i, 1, keepdims=True), np.count_nonzero(m), np.count_nonzero(holes * m, axis=0)
np.nansum(holes), np.nanprod(holes, 0), np.nanmax(holes, 1)
np.nanmin(holes), np.nansum(i), np.nanmax(i)
np.nanmax(holes[1, ::4]), np.nanargmax(holes, 1), np.nanargmin(holes), np.nanargmax(i, 0)
np.add.reduce(a), np.multiply.reduce(i, None)
np.maximum.reduce(t, (0, 2)), np.logical_xor.reduce(a > 0)
np.bitwise_and.reduce(n, where=m), np.bitwise_or.reduce(i)
np.gcd.reduce(n), np.logical_or.reduce(a)
np.logaddexp.reduce(a), np.hypot.reduce(a, 1)
np.logaddexp2.reduce(i[:1] // 9), np.logaddexp.reduce(empty)
np.subtract.reduce(a), np.divide.reduce(n, 1), np.lcm.reduce(k), np.subtract.reduce(v, initial=2)
[x.cumsum() for x in (a, z, i, m, one, empty)], t.cumsum(1), a.cumprod(-1), i.cumsum(0, np.int8)
np.maximum.accumulate(holes, 1), np.subtract.accumulate(a)
np.logical_and.accumulate(m), a.cumsum(1, out=b)
np.nancumsum(holes, 1), np.nancumprod(holes), np.cumulative_sum(v)
np.cumulative_prod(a, axis=1, include_initial=True)
"""
REFUSED = """
a.sum(2)
a.sum((0, 0))
a.sum(0.5)
a.sum(where=a)
a.sum(0, out=b)
a.max(where=m)
empty.max()
empty.argmin(0)
a.argmax((0, 1))
np.bitwise_or.reduce(a)
np.subtract.reduce(a, (0, 1))
np.ptp(m)
np.cumulative_sum(a)
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED
