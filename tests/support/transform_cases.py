"""Functions of `x[6]`, `a[6, 6]` and the positions `k[6]`, which between them use every op."""

import numpy as np
import scipy.sparse
import scipy.special

N = 6
SPARSE = scipy.sparse.csr_array(np.triu(np.arange(N * N).reshape(N, N) % 3).astype(float))


def batch_of_arguments(count, seed=0):
    rng = np.random.default_rng(seed)
    x, a = rng.normal(size=(count, N)), rng.normal(size=(count, N, N))
    return x, a, rng.integers(0, N, (count, N))


def definite(a):
    return a @ a.T + np.eye(N)


def scattered(ufunc):
    def program(x, a, k):
        out = a[0].copy()
        ufunc.at(out, k, x)
        return out

    return program


def assigned(x, a, k):
    out = a.copy()
    out[k, 1] = x
    out[1:3, ::2] *= x[:3]
    return out


def masked_write(x, a, k):
    y = x.copy()
    y[x > 0] = np.sqrt(x[x > 0])
    return y + np.log(a[0], out=np.zeros(N), where=a[0] > 0)


def recurrence(x, a, k):
    for t in range(20):
        x = np.tanh(a @ x) * 0.5 + a[t % N]
    return x


def counted_by_data(x, a, k):
    for t in range(k[0]):
        x = np.sin(a @ x) + a[t]
    return x


def until_small(x, a, k):
    steps = 0
    while np.sum(x * x) > 0.1:
        x = x * 0.6 + 0.01 * a[0]
        steps += 1
    return x * steps


def scalar_iteration(x, a, k):
    root = target = 1 + x[0] ** 2 + np.sum(a**2)
    while abs(root * root - target) > 1e-12:
        root = (root + target / root) / 2
    return root * x


def with_break(x, a, k):
    out = np.zeros(30)
    for t in range(30):
        if t > k[1] + 2:
            break
        out[t] = x[t % N] * a[k[t % N], 0] + out[t - 1]
    return out


def nested_counts(x, a, k):
    total = 0.0 * x[0]
    for i in range(k[0] + 1):
        for j in range(i, k[1] + 2):
            total = total * 0.5 + a[i, j % N] * x[i]
    return total


def insertion_sort(x, a, k):
    y = np.concatenate([x, a[0], a[1]])
    for i in range(1, len(y)):
        held, j = y[i], i
        while j > 0 and y[j - 1] > held:
            y[j] = y[j - 1]
            j -= 1
        y[j] = held
    return y


def two_sides(x, a, k):
    if x[0] > 0:
        y = a @ x
    elif k[0] > 2:
        y = np.cumsum(x) * a[1]
    else:
        y = np.sort(a[0])
    return y * x


def both_sides_write(x, a, k):
    out = a.copy()
    for t in range(18):
        if x[t % N] > out[0, k[t % N]]:
            out[t % N, k[0]] += x[0]
        else:
            out[1] = out[1] * 0.9 + x
    return out


def undefined_where_untaken(x, a, k):
    total = np.sum(x * a[0])
    if total > 0:
        return np.sum(np.sqrt(total) * a @ x) + np.log(np.sum(a[1] ** 2 * total))
    return total * 2


def out_of_range_where_untaken(x, a, k):
    place = k[0] + 3
    if place < N:
        return x[place] * np.sum(a[place])
    return x[0] + 0.0


def loop_on_one_side(x, a, k):
    if x[0] > 0:
        while x[0] < 10:  # it would not end on the other side
            x = x * 2
    return x + a[0]


def growing_slice(x, a, k):
    total = x * 0
    for t in range(k[0]):
        total += np.sum(a[: t + 1], axis=0) * x[t]
    return total


def ragged_on_one_side(x, a, k):
    if k[0] > 1:
        return np.sum(x[: k[0] - 1] * a[0, 1 : k[0]]) + np.max(x[: k[0] - 1])
    return x[0] + 0.0


def moving_window(x, a, k):
    out, start = a.copy(), k[0] % 4
    out[start : start + 2] += x[start] * a[k[1] % 3 + 1, ::-1]
    return out


STRAIGHT = {
    "elementwise": lambda x, a, k: np.where(x > 0, np.exp(x), a) * k + scipy.special.erf(x),
    "constant": lambda x, a, k: (np.ones(2), x),
    "views": lambda x, a, k: a.T[::-1, 1:].reshape(5, N) * x + a.diagonal() + np.arange(N),
    "joins": lambda x, a, k: np.concatenate(
        [np.stack([x, a[0]], -1).ravel(), np.pad(x, 2, "edge")]
    ),
    "reductions": lambda x, a, k: (a.sum(0) * x, a.prod(1), a.max() * x.std(), x[a[0].argmax()]),
    "soft reductions": lambda x, a, k: np.logaddexp.reduce(a * x) + np.hypot.reduce(a, axis=1),
    "scans": lambda x, a, k: (a.cumsum(1) * x, x.cumprod(), np.maximum.accumulate(a, axis=0)),
    "soft scan": lambda x, a, k: np.logaddexp.accumulate(a * x, axis=1),
    "products": lambda x, a, k: (a @ x, x @ a @ x, a @ a.T, np.einsum("ij,i,k->kj", a, x, x)),
    "gathers": lambda x, a, k: (x[k], a[k, k[::-1]], a[:, k], np.take_along_axis(a, k[None], 0)),
    "one position": lambda x, a, k: (x[k[0]], a[k[1]] * x, a[k[0], k[2] - N]),
    "assignment": assigned,
    "add.at": scattered(np.add),
    "maximum.at": scattered(np.maximum),
    "multiply.at": scattered(np.multiply),
    "bincount": lambda x, a, k: np.bincount(k, x * a[0], minlength=N)[:N],
    "sorts": lambda x, a, k: (np.sort(a * x, axis=0), x[np.argsort(a[0])], np.median(a, axis=1)),
    "interp": lambda x, a, k: np.interp(x, np.sort(a[0]), a[1]),
    "rolls": lambda x, a, k: np.roll(a, 2, axis=1) + np.roll(x, k[0]),
    "fft": lambda x, a, k: (np.fft.fft2(a * x), np.fft.irfft(np.fft.rfft(x) * a[0, :4])),
    "complex": lambda x, a, k: abs(np.exp(x + 1j * a[0]).conj() + 2) * np.sign(x * 1j + a[1]).imag,
    "convolution": lambda x, a, k: np.convolve(x, a[0, :3]) * np.sinc(x[0]),
    "sparse": lambda x, a, k: (SPARSE @ x, SPARSE.T @ a),
    "masks": masked_write,
    "masked sum": lambda x, a, k: x[x > 0].sum() + np.sum(np.sqrt(a[a > 0])),
    "compaction": lambda x, a, k: np.sum(np.cumsum(a[a > x[0]]) ** 2) * x,
    "ragged slice": lambda x, a, k: np.sum(x[: k[0]] ** 2) + np.sum(a[k[1] :] @ x),
    "moving window": moving_window,
}
LINEAR_ALGEBRA = {
    "solve": lambda x, a, k: np.linalg.solve(definite(a), x),
    "inv and det": lambda x, a, k: (np.linalg.inv(definite(a)) * x, np.linalg.det(a)),
    "cholesky": lambda x, a, k: np.linalg.cholesky(definite(a)) @ x,
    "qr": lambda x, a, k: np.linalg.qr(a)[1] ** 2 @ x,
    "eigh": lambda x, a, k: (
        np.linalg.eigh(a + a.T)[1] ** 2 @ np.linalg.eigvalsh(a + a.T + np.diag(x))
    ),
    "svd": lambda x, a, k: np.linalg.svd(a * x, compute_uv=False),
    "lstsq": lambda x, a, k: np.linalg.lstsq(a[:, :3], x)[0],
}
CONTROL = {
    each.__name__: each
    for each in (
        *(
            recurrence,
            counted_by_data,
            until_small,
            scalar_iteration,
            with_break,
            nested_counts,
            insertion_sort,
        ),
        *(two_sides, both_sides_write, undefined_where_untaken, out_of_range_where_untaken),
        *(loop_on_one_side, growing_slice, ragged_on_one_side),
    )
}
CASES = STRAIGHT | LINEAR_ALGEBRA | CONTROL
