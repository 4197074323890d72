"""Products of arrays, and functions of neighbouring elements."""

from against_numpy import Comparisons

AGREED = """
a @ c, v @ u, a @ a[0], k @ a, t @ c, s @ t, t[:, None] @ t.mT
z @ z.T, i @ i.T, m @ m.T, h @ h.T, empty.T @ empty
np.dot(a, c), v.dot(u), np.dot(t, t.mT), np.dot(a, 2)
np.dot(rate, v), np.dot(t, a[0]), np.dot(k, t)
np.matmul(a, b.T, out=s), np.matmul(i, i.T, dtype=np.int32), np.linalg.multi_dot([s, a, c])
s @= s; s
[np.linalg.matrix_power(s / 2, power) for power in (0, 1, 2, 5)]
np.inner(v, u), np.inner(t, a), np.inner(a, one)
np.outer(a, w), np.vdot(z, z), np.kron(a, w), np.kron(j, t)
np.vecdot(z, a), np.vecdot(a, b, axis=0)
np.linalg.vecdot(t, a), np.matvec(t, a[0]), np.vecmat(z[0], c)
np.tensordot(t, a), np.tensordot(a, c, 1)
np.tensordot(v, w, 0), np.tensordot(t, t, ([2, 0], [2, 0]))
np.add.outer(v, a), np.less.outer(k, w)
np.subtract.outer(rate, v), np.multiply.outer(k, k, dtype="f4")
np.einsum("ij,jk->ik", a, c), np.einsum("ij,jk", a, c)
np.einsum("ba", a), np.einsum("ii", s), np.einsum("ij->", i)
np.einsum("...j,...j->...", t, a), np.einsum("i...->...i", t)
np.einsum("i...", t), np.einsum(",i", rate, v)
np.einsum("ij,jk,kl,l->i", s, a, c, w, optimize=True)
np.einsum("ii,ij->j", s, a), np.einsum("ij,ij->i", a, b[:1])
np.einsum(a, [0, 1], c, [1, 2]), np.einsum(t, [..., 0], [...])
np.einsum("ij,ij", i, i, dtype=np.int64)
a.trace(), np.trace(i, 1), np.trace(t, 0, 1, 2, np.float64), np.linalg.trace(t), np.trace(m)
np.cross(w, c), np.cross(c.T, c.T[::-1], axis=0)
np.cross(c, w, axisc=0), np.cross(i[0, :3], [1, 2, 3])
np.diff(v), np.diff(t, 2, 1), np.diff(m), np.diff(n), np.diff(w, 5), np.diff(a, prepend=0, append=b)
np.ediff1d(a), np.ediff1d(v, 1, w), np.trapezoid(a)
np.trapezoid(a, dx=rate, axis=0), np.trapezoid(v, u), np.trapezoid(a, d)
np.gradient(v), np.gradient(a), np.gradient(i, rate)
np.gradient(d, 2, 0.5, edge_order=2), np.gradient(v[:2])
np.gradient(d, np.cumsum(d[0]), axis=1), np.gradient(d, d[:, 0].cumsum(), axis=0, edge_order=2)
[np.convolve(x, y, mode) for x, y in ((v, w), (k, v), (v, u)) for mode in ("full", "same", "valid")]
[np.correlate(v, z[0, :4], mode) for mode in ("full", "same", "valid")]
[np.correlate(z[0, :4], v, mode) for mode in ("full", "same", "valid")]
"""
REFUSED = """
a @ b
a @ one
a[:, :1] @ c
np.dot(v, w)
np.tensordot(a, c)
np.einsum("ij,jk", a, b)
np.einsum("ii", a)
np.einsum("i", a)
np.einsum("ij->k", a)
np.einsum("i1", a)
np.einsum("ij,jk", a)
np.einsum("i...->i", a)
np.cross(v, u)
np.diff(one)
np.gradient(a[:1])
np.gradient(v, w)
np.convolve(a, v)
np.convolve(v, w, "some")
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED
