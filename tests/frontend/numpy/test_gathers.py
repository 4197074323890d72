"""Arrays of indices, and searches."""

from against_numpy import Comparisons

AGREED = """
v[k], a[j], a[:, k], a[k, k], a[k[:, None], j], t[:, k, 1:], t[..., j], v[[0, -2]], a[k[0]], v[k[0]]
t[1, :, k], t[[0, 1], :, [2, 3]], t[:, k, k]
t[None, [1], None, 2], a[np.ix_(k, k[:2])], v[[]], v[n % 7]
a[np.arange(4), k], a[k[0], np.arange(5)]
s[np.arange(4), np.arange(4)], a[np.arange(4)[:, None], j]
a[np.arange(len(a)), k], a[np.arange(3), k[:3]]
t[:, np.arange(4), k], t[np.arange(2), :, k[:2]], v[np.arange(7)]
a.take(j), a.take(k, 1), np.take(v, 3), np.take(v, i, mode="wrap"), np.take(a, i, 0, mode="clip")
np.take_along_axis(a, j, 1), np.take_along_axis(a, k, None), np.take_along_axis(a[:1], j, 1)
s[np.diag_indices_from(s)] += 1; s[np.triu_indices_from(s, 1)], a[np.tril_indices_from(a)]
a[np.unravel_index(a.argmax(), a.shape)], np.unravel_index(n % 40, t.shape, "F")
np.choose(n % 3, [a, 0, h]), np.choose(i, [a, b], mode="clip"), np.choose(m, [1, 2])
v[k] = 0; u[k] = a[:, 0]; a[:, j] = b[:, :2]; b[k, k] = w[0]; t[[1, 0], :, [2, 2]] = s[:2]; v
a[np.arange(4), k] -= 1; b[np.arange(4)[:, None], j] = s[:, :2]; v[k] += 1; a
s[k[0], 1] = 5; c[[0, 2]] = w; a
np.add.at(v, k, 1); np.add.at(a, (k, k), s[0]); v
np.maximum.at(b, j, 1); np.subtract.at(u, k, s[1]); v
np.put_along_axis(a, j, s[:, :2], 1); np.put_along_axis(b, j[:, :1], 0, 1); a
np.searchsorted(rising, a), rising.searchsorted(rising, "right"), np.searchsorted(rising, edges)
np.searchsorted(empty[:, 0], v), np.searchsorted(rising, rate)
np.isin(i, i[0]), np.isin(k, [0], invert=True)
np.digitize(a, rising), np.digitize(rising, rising[::-1], right=True), np.digitize(v, [0])
np.interp(a, rising, v[:6]), np.interp(edges, rising, v[:6], -9, rate)
np.interp(v, [0, 1], z[0, :2])
np.histogram(a), np.histogram(a, rising)
np.histogram(d, 3, (1, 2), weights=a), np.histogram(i, two, density=True)
"""
REFUSED = """
v[[7]]
v[[0, -8]]
a[k, k[:3]]
empty[k]
np.take(v, a)
np.take(v, k, mode="near")
np.take_along_axis(a, k, 1)
np.take_along_axis(a, a, 1)
np.take_along_axis(c, j, 1)
v[k] = w; v
np.searchsorted(a, v)
np.interp(v, rising, v)
np.histogram(v, 0)
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED
