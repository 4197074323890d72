"""Means, variances, norms and covariances."""

from against_numpy import Comparisons

AGREED = """
[(x.mean(), x.var(0), x.std(1)) for x in (a, d, z, i, n, m)], h.mean(), one.var(), t.var(())
t.mean((0, 2), keepdims=True), a.mean(dtype=np.float64), i.mean(0, np.int32), a.mean(1, out=d[:, 0])
a.var(ddof=1), a.std(0, ddof=two), a.var(1, ddof=9)
np.var(a, correction=1), a.var(dtype=np.float64)
a.mean(1, where=m), a.var(1, where=m), z.std(where=m, ddof=1)
np.var(a, 1, mean=a.mean(1, keepdims=True))
empty.mean(0), empty.var(0), empty.std(1), holes.mean(0), holes.var(0), edges[1:].var()
np.nanmean(holes, 0), np.nanvar(holes), np.nanstd(holes, 1, ddof=1), np.nanvar(holes, 1, ddof=3)
np.nanmean(holes[1, ::4]), np.nanmean(i), np.nanvar(holes + z, 0), np.nanmean(holes, where=m)
np.average(a), np.average(a, 0, returned=True)
np.average(a, weights=d), np.average(i, 1, n[0], True)
np.average(t, (2, 1), abs(b.T), keepdims=True)
np.average(i, weights=abs(a)), np.average(z, 1, d[0])
[np.linalg.norm(x) for x in (v, a, t, z, i, m, h, empty)], np.linalg.norm(t, axis=1, keepdims=True)
[np.linalg.norm(v, p) for p in (0, 1, 2, 3, -1, 0.5, np.inf, -np.inf)], np.linalg.norm(z, 1, 0)
[np.linalg.norm(t, p, (2, 0)) for p in ("fro", 1, -1, np.inf, -np.inf)], np.linalg.matrix_norm(t)
np.linalg.vector_norm(t), np.linalg.vector_norm(t, axis=(0, 2), ord=1, keepdims=True)
np.cov(a), np.cov(v), np.cov(v, u), np.cov(a, b, rowvar=False), np.cov(z), np.cov(i, bias=True)
np.cov(a, ddof=two), np.cov(a, dtype=np.float32), np.cov(v, rowvar=False), np.cov(v, u, False)
np.cov(a, fweights=n[0]), np.cov(a, aweights=d[0]), np.cov(z, fweights=n[0], aweights=d[0], ddof=2)
np.corrcoef(a), np.corrcoef(v), np.corrcoef(v, u), np.corrcoef(z), np.corrcoef(i, rowvar=False)
"""
REFUSED = """
a.mean(2)
np.var(a, ddof=1, correction=1)
np.average(a, weights=d[0])
np.average(a, 0, d[0])
np.linalg.norm(t, 1)
np.linalg.norm(v, "fro")
np.linalg.norm(a, 3)
np.cov(t)
np.cov(v, w)
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED
