"""The functions whose shapes depend on the data, and other functions on their results."""
# ruff: noqa: E501

from against_numpy import Comparisons


class TestMasks(Comparisons):
    agreed = """
    a[m], a[a > 9], a[a > -9], z[m], h[m], i[m], m[m], d[m], f[m], a.T[m.T]
    v[v > 0][1:], v[v > 0][::-1], v[v > 0][-1], v[v > 0][:9], v[v > 9][:2], v[v > 0][1:-1:2]
    a[m[:, 0]], a[:, m[0]], t[:, m], t[..., m[0]], a[1:, m[0]], a[m[:, 0], 1:3], a[m[:, 0], 2]
    t[0, :, m[0]], t[None, 1, m], t[t[:, :, 0] > 0], a[None, m[:, 0]]
    a[m[:, 0], m[:, 0].nonzero()[0]], t[k[:1] % 2, m], t[[[0], [1]], m[:, 0]]
    a[one > 0], a[one < 0], one[one > 0], a[:, one > 0], a[True], a[False], a[one > 0, [1]]
    empty[empty > 0], empty[:, w > 0], empty[empty[:, 0] > 0]
    edges[edges == edges], edges[np.signbit(edges)], np.signbit(edges[edges <= 0])
    len(a[m]), a[m].size, a[m[:, 0]].shape, a[m].ndim, a[m].nbytes, np.size(a[m]), np.shape(a[m])
    x = a[m]; x[x > 0][1:] * 2, x[x > 0].mean(), len(x[x > 0]) - 1
    a[m][:, None] * b[m], a[m] + b[m], a[a > b] - b[b < a]
    a[m[:, 0], a[0] == a[0].max()], v[v > 0][:1] * w
    x = a[m]; x[0] = 9; x[::2] += 1; x, x.sum(), a
    x = a[m]; y = x[1:]; y *= 2; b[m] = x; x.max()
    x = a[m]; a[...] = 0; x, x.sum()
    a[m] = np.cumsum(b[m]); a
    a[m] = b[m][::-1]; a
    a[m] = b.ravel()[: m.sum()]; a
    a[m] = w[:1]; a
    a[m] += np.arange(m.sum()); a
    a[m[:, 0]] = b[m[:, 0]][::-1]; a
    a[:, m[0]] = b[:, :1]; a
    t[0, :, m[0]] = t[1, :, m[0]]; t
    a.T[m.T] = b[m]; a
    i[m] = np.flip(a[m] * 9); i
    a[m[:, 0], m[:, 0].nonzero()[0]] = 7; a
    np.add.at(a, m, b[m]); np.maximum.at(b, (m[:, 0], 1), 0.5); a
    x = i[m]; x **= abs(x) % 3; i[m] = x; i
    i[i > 0] = 2 ** (i[i > 0] % 5); i
    a[:, m[0]].ravel("K"), t[:, m].ravel("K"), f[m[:, 0]].ravel("K")
    """
    refused = """
    a[m[0]]
    a[m][99]
    v[v > 9][0]
    v[v > 9].max()
    v[v > 9].argmin()
    a[m] + a[m][1:]
    a[m] = w; a
    a[m] = b; a
    """


class TestFunctions(Comparisons):
    agreed = """
    np.nonzero(m), np.nonzero(t > 1), v.nonzero(), np.nonzero(edges), np.nonzero(z * m)
    np.where(m), np.flatnonzero(i), np.flatnonzero(one), np.nonzero(empty), np.nonzero(a > 9)
    np.argwhere(t > 1), np.argwhere(v > 0), np.argwhere(one), np.argwhere(empty), np.argwhere(a > 9)
    a[np.nonzero(m)], a[np.where(v[:4] > 0)[0]], a[tuple(np.argwhere(m).T)]
    a[np.where(m)] = 0; a
    np.compress(m[0], a, 1), np.compress(w > 0, a), a.compress(m[:, 0], axis=0), np.compress([0, 1], a, 0)
    np.compress(np.append(m[0], a[0] > 9), b[0]), np.extract(m, a), np.extract(i, f)
    np.place(a, m, w); np.place(b, b > 0, [1, 2]); np.place(i, i > 0, 3); np.place(v, v > 9, u[:0]); a
    np.place(a, m, v[v > 0]); a
    np.put(a, k, w); np.put(b, k * 9, 2, mode="wrap"); np.put(f, k * 9, v, "clip"); v.put(k, u[:0]); a
    np.put(a, np.flatnonzero(m), v[v > 0]); np.put(b, k, v[v > 9]); a
    np.trim_zeros(v * (v > 0)), np.trim_zeros(v * 0), np.trim_zeros(k[1:2], "b"), np.trim_zeros(k[1:], "f")
    np.trim_zeros(a * (a > 1.7)), np.trim_zeros(a * (a > 1.7), axis=1), np.trim_zeros(a * 0, "f")
    np.delete(v, k), np.delete(a, m[0], 1), np.delete(v, v.argmax()), np.delete(a, np.flatnonzero(m))
    np.delete(a[m], [0, 2]), np.delete(a[m], np.s_[::2]), np.delete(a[m], -1)
    np.insert(v, k[0], 5), np.insert(a, k[2], w[0], 1), np.insert(v, k[:1], w), np.insert(a[m], 1, w)
    np.bincount(n.ravel()), np.bincount(m.ravel()), np.bincount(abs(k), minlength=9), np.bincount(k[:0], minlength=2)
    np.bincount(abs(k), v[:4]), np.bincount(abs(k), k), np.bincount([1, 4, 1], w), np.bincount(k[:0], v[:0])
    np.bincount(i[i > 0]), np.bincount(i[i > 127]), np.bincount(i[m] & 3, a[m], k[0] + 2), np.bincount(abs(k), None, two)
    np.bincount(np.nonzero(m)[1]), np.bincount(i.ravel().view(np.uint8), minlength=256)
    np.repeat(v[:4], abs(k)), np.repeat(a, abs(k), 0), a.repeat(m[0], 1), np.repeat(a, k[0]), np.repeat(v, k[1:2])
    np.repeat(a[m], i[m] & 3), np.repeat(a[m], 2), np.repeat(np.arange(4), k * 0), np.repeat(w, len(a[m]))
    np.repeat(v, k[k == 0] + 2)
    np.zeros(n.max() * 9), np.arange(int(n.sum())), np.ones((k[0], k[1])), np.full((2, m.sum()), 3), np.eye(k[0])
    v[: k[0]], v[k[0] : k[0] + 9], a[k[1] :, : k[2]]
    """
    refused = """
    np.nonzero(one)
    np.compress(m, a)
    np.compress(v > -9, w)
    np.compress(v == v[0], v, out=w)
    np.place(a, m, w[:0])
    np.place(a, m[0], w)
    np.place(i, m, w)
    np.put(v, k * 9, 1)
    np.trim_zeros(v, "x")
    np.delete(v, k * 9)
    np.delete(v, m[0])
    np.insert(v, k[0] * 9, 1)
    np.bincount(k)
    np.bincount(v)
    np.bincount(n)
    np.bincount(abs(k), w)
    np.bincount(abs(k), z[0, :4])
    np.bincount(abs(k), minlength=-1)
    np.bincount(abs(k), minlength=k[2])
    np.repeat(v[:4], k)
    np.repeat(v, abs(k))
    np.repeat(v, u)
    np.zeros(k[2])
    """


class TestOnCompactedArrays(Comparisons):
    agreed = """
    x = a[m]; x.take(k * 9, mode="wrap"), x.take(k * 9, mode="clip"), np.resize(x, 40), np.resize(v, len(x)), np.resize(a[a > 9], 2)
    [np.pad(v[v > 0], (9, 2), mode) for mode in ("constant", "edge", "wrap", "reflect", "symmetric", "mean")]
    [np.pad(v[v == v[0]], 2, mode) for mode in ("wrap", "reflect", "symmetric")]
    np.histogram(a[m], rising[rising < 1.5]), np.histogram(a[m]), np.interp(edges, rising[rising > 0], v[:6][rising > 0])
    np.cov(a[m[:, 0]], rowvar=False), np.cov(a[m], b[m]), np.corrcoef(a[m], b[m]), np.average(a[m], weights=d[m])
    np.array_equal(a[m], b[m]), np.array_equal(a[m], a[m | (a > 9)]), np.array_equal(a[m], a[m][:-1]), np.array_equal(v[v > -9], v)
    np.gradient(a[m]), np.diff(a[m]), np.diff(v[v > 9]), windows(a[m], 3), np.roll(a[m], 2), np.array_split(a[m], 4), np.split(a[a < 9], 5)
    [np.convolve(x, y, mode) for x, y in ((a[m], v[:4]), (v[v > 0], u[:6])) for mode in ("full", "same", "valid")]
    [np.correlate(x, y, mode) for x, y in ((z[m], v[:4]), (v[:4][v[:4] < 9], z[m])) for mode in ("full", "same", "valid")]
    np.linspace(0, 1, len(a[m])), np.linspace(2, v[0], k[1] + 1), np.linspace(w, 1, k[1]), np.linspace(0, 1, k[0], False)
    np.arange(n.max()), np.arange(v.min(), v.max(), 0.25), np.arange(9, k[2], -k[0]), np.arange(0, d.max(), d[0, 0] / 9), np.arange(1, d.min() - 9)
    a[m].reshape(-1, 1), a[m[:, 0]].reshape(-1), a[a < 9].reshape(4, -1), np.column_stack([a[m], b[m]]), np.stack([a[m], b[m]]).T
    x = a * 2; y = x[1:]; x.shape = 2, -1; x[0, 5] = 9; x, y, x.shape
    a[np.ix_(m[:, 0], m[0])], np.argwhere(a.ravel() > 0).squeeze(), v[v == v.max()].squeeze(0), a.flat[m.ravel()]
    a.shape = -1; a[7] = 3; a
    x = a[m]; x.shape = (-1, 1); y = np.arange(6); y.shape = 2, 3; x, y
    """
    refused = """
    np.take(v[v > 9], k, mode="wrap")
    np.pad(v[v > 9], 1, "edge")
    np.gradient(v[v == v[0]])
    windows(v[v > 0], 9)
    np.split(a[a < 9], 3)
    np.convolve(v[v > 9], w)
    a[m].squeeze(0)
    np.arange(0, edges[0])
    a[a < 9].reshape(3, -1)
    a.shape = 3, 3; a
    """
