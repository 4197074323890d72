"""Joining, splitting, repeating and padding."""

from against_numpy import Comparisons

AGREED = """
np.concatenate([a, b]), np.concatenate((a, s, h), 1)
np.concatenate([v, a], None), np.concatenate(t)
np.concatenate([empty, c]), np.concatenate([i, n])
np.concatenate([[0], v]), np.concatenate([a], dtype="f8")
np.stack([a, b]), np.stack([a, b, h], -1), np.stack([v] * 5, 1)
np.stack([one, rate]), np.stack([a, b], out=t)
np.vstack([v, u]), np.hstack([v, 1, w]), np.hstack([a, s])
np.dstack([a, b]), np.column_stack([k, a])
np.block([[a, s], [c.T, w[:, None] * k]]), np.block([v, 1]), np.append(v, rate), np.append(a, b, 0)
np.split(a, 2), np.split(v, [2, -1]), np.split(v, [5, 3, 9])
np.array_split(v, 3), np.array_split(w, 5)
np.vsplit(a, 4), np.hsplit(a, [1]), np.hsplit(v, 7), np.dsplit(t, [2]), np.split(a, two)
[np.roll(v, by) for by in (-8, -1, 0, 3, 7, 15)]
np.roll(a, 3), np.roll(t, (1, -2), (1, 2)), np.roll(empty, 1)
np.roll(a, two, 1), np.roll(a, k[0], 1), np.roll(a, (1, 2), 0)
np.fft.fftshift(a), np.fft.ifftshift(a, 1)
np.tile(v, 2), np.tile(v, (2, 3)), np.tile(t, (2, 1))
np.tile(a, 0), np.tile(one, two), np.resize(v, (3, 4))
r = np.resize(empty, ()); r[...] = 2; r, np.resize(empty, (2, 3))
a.repeat(2), a.repeat(3, 0), np.repeat(a, [1, 0, 2, 1], 0), np.repeat(a, [2], 1), np.repeat(one, 3)
np.delete(a, 1, 0), np.delete(v, -1), np.delete(a, [0, 3], 1), np.delete(v, slice(None, None, 2))
x = np.tile(v, 1); x[0] = 9; y = np.roll(v, 0); y[1] = 9; p = np.pad(v, 0); p[2] = 9; x, y, p
np.pad(a, 1), np.pad(i, (1, 2), constant_values=(7, 8)), np.pad(a, {1: (0, 2)}), np.pad(empty, 1)
np.pad(a, ((1, 0), (2, 3)), constant_values=((1, 2), (3, rate)))
p = np.pad(one + 1, 2); p[p > 0] = 9; p
np.pad(v, two), np.pad(m, [[1], [2]])
[np.pad(a, ((1, 2), (0, 3)), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
[np.pad(w, (7, 11), mode) for mode in ("wrap", "reflect", "symmetric")], np.pad(a[:1], 2, "reflect")
[np.pad(w, (two - 2, 11), mode) for mode in ("wrap", "reflect")], np.pad(w, (9, two - 2), "wrap")
[np.pad(w, (2, 7), mode, reflect_type="odd") for mode in ("reflect", "symmetric")]
[np.pad(a, 2, mode, stat_length=(2, 9)) for mode in ("maximum", "minimum", "mean")]
np.pad(i[0], 1, "mean")
np.pad(a, (2, 3), "linear_ramp", end_values=(1, -1)), np.pad(k, 4, "linear_ramp")
np.meshgrid(v, w), np.meshgrid(v, w, k, indexing="ij")
np.meshgrid(v, w, sparse=True), np.meshgrid(a)
np.triu(a), np.tril(t, -1), np.triu(m, two), np.tril(v)
np.diag(a, 1), np.diag(w, -2), np.diagflat(j)
np.insert(v, 7, [1, 2]), np.insert(a, -1, k, 1), np.insert(a, two, rate, 0), np.insert(i, 0, 2.5)
np.apply_along_axis(np.sum, 1, t), np.apply_along_axis(np.outer, 0, t[:, :2, :2], w)
np.r_[v, 0, 1:3, w], np.r_[a, b], np.c_[k, a], np.c_[v, u], np.r_[1.5, h[0]], np.r_[1:4]
np.fill_diagonal(a, 0); np.fill_diagonal(s, w); np.fill_diagonal(c, rate); a, s, c
"""
REFUSED = """
np.concatenate([a, c])
np.concatenate([a, v])
np.concatenate([one, one])
np.concatenate([a, b], dtype=int)
np.stack([v, w])
np.split(v, 2)
np.array_split(v, 0)
np.block([[a], b])
np.repeat(v, -1)
np.repeat(v, [1, 2])
np.delete(v, 7)
np.insert(v, 8, 0)
np.roll(a, (1, 2, 3), (0, 1))
np.pad(a, -1)
np.pad(a, 1.5)
np.pad(a, (1, 2, 3))
np.pad(a, 1, "mirror")
np.pad(a, 1, "edge", constant_values=1)
np.pad(empty, 1, "edge")
np.meshgrid(v, w, indexing="yx")
np.diag(t)
"""


class TestCases(Comparisons):
    agreed, refused = AGREED, REFUSED
