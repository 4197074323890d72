"""A computed array has NumPy's memory order, which decides what `ravel` and `reshape` share."""

import copy

import numpy as np
import pytest
from against_numpy import lines
from tracing import run, run_on_device

import castwise as cw
from castwise.frontend.python import trees

# a, b and c have one shape of three axes. So have the mask m and the indices k. p and q are
# matrices of the first two extents, and j is a matrix of indices. `ax` is any axis.
EXPRESSIONS = lines("""
-a, a + b, a * 2, 2 - a, a > b, a + b[0], a[:, :1] * b[:1], np.divmod(a, b), a + k, a ** 2, abs(a)
np.add(a, b, order=order), np.sin(a, order=order), np.add(a, k, dtype=float), np.modf(a)
np.add(a, b, where=m, out=None) * 0 > 1, np.divmod(a, b, out=(c, None))[1]
a.copy(), a.copy(order), copy.copy(a), copy.deepcopy(a), np.copy(a), np.copy(a, order)
a.astype(int), a.astype(int, order), a.astype(a.dtype, order, copy=False), np.astype(a, int)
np.array(a), np.array(a, order=order), np.array(a, int, order=order), np.array([a, b])
np.asarray(a, order=order), np.asarray(a, int), np.array(a, ndmin=5, order=order)
np.ascontiguousarray(a), np.asfortranarray(a), np.ascontiguousarray(a, int)
np.zeros_like(a), np.ones_like(a, order=order), np.full_like(a, 2, shape=(2, 3), order=order)
np.zeros(a.shape, order="F"), np.full(a.shape, a), np.eye(3, 4, order="F"), np.indices((2, 3))
np.linspace(p, q, 3), np.linspace(p, 2, 3, axis=ax), np.meshgrid(p, q)
np.meshgrid(p, q, copy=False)
a.ravel(order), a.flatten(order), a.reshape(-1), a.reshape(len(a), -1, order="F"), a.flat[::2]
a.reshape(-1, len(a), order="A"), a.reshape(len(a), -1, order="F", copy=True), a.reshape(a.shape)
a.real, a.imag, a.conj(), (a * 1j).real, (a * 1j).imag.ravel(order), (a * 1j).real.reshape(-1)
a.T, a[::-1, 1:], a[None].squeeze(), np.rot90(a), a.diagonal(), np.diag(p), np.atleast_3d(p)
np.where(m, a, b), np.where(m, 1, 2), np.select([m], [a]), np.select([m, ~m], [1, 2])
np.choose(k, [a, b]), a.clip(0, b), np.clip(a, b, c), np.polyval([1, 2], a)
a.round(), a.round(1), k.round(), k.round(-1), (a * 1j).round(1), np.fix(a), np.sinc(a), np.angle(a)
np.nan_to_num(a), np.nan_to_num(k), np.isposinf(a), np.isreal(a), np.iscomplex(a), np.isclose(a, b)
np.isreal(a * 1j), np.iscomplex(a * 1j), np.isin(a, b), np.searchsorted(p[0], a)
np.interp(a, p[0], q[0])
a.sum(ax), a.max(ax, keepdims=True), k.prod(ax), m.any(ax), a.sum(()), a.sum(ax, where=m)
np.ptp(a, ax)
a.sum(ax, initial=1), np.subtract.reduce(a, ax), np.count_nonzero(a, ax), np.nansum(a, ax)
np.nanmax(a, ax)
a.argmax(ax), a.argmin(ax, keepdims=True), np.nanargmax(a, ax)
np.trace(a[:, :, None] + b[..., None])
a.mean(ax), a.var(ax), a.std(ax, keepdims=True), np.nanmean(a, ax), np.nanstd(a, ax), k.mean(ax)
np.average(a, ax, b), np.linalg.norm(a, axis=ax), np.linalg.norm(a, 1, ax, True), np.cov(p)
np.corrcoef(p), a.cumsum(ax), k.cumprod(ax), np.subtract.accumulate(a, ax), np.nancumsum(a, ax)
np.cumulative_sum(a, axis=ax), np.cumulative_sum(a, axis=ax, include_initial=True)
np.concatenate([a, b], ax), np.concatenate([a, k, c], ax), np.stack([a, b], ax)
np.stack([p, q], -1)
np.vstack([a, b]), np.hstack([a, b]), np.dstack([p, q]), np.column_stack([p, q[:, 0]])
np.append(a, b, ax)
np.block([[p, q], [q, p]]), np.block([a]), np.block(a), np.c_[p, q], np.r_[a, b]
np.array_split(a, 2, ax)
np.delete(a, 0, ax), np.delete(a, [0], ax), np.delete(a, slice(1), ax), np.delete(a, [0, 0], ax)
np.insert(a, 1, 5, ax), np.apply_along_axis(np.cumsum, ax, a), np.apply_along_axis(np.sum, ax, a)
np.roll(a, 1), np.roll(a, 1, ax), np.roll(a, 0, ax), np.fft.fftshift(a), np.fft.ifftshift(a, ax)
np.tile(a, 2), np.tile(a, 1), np.tile(a, (2, 1, 1)), np.repeat(a, 2, ax), np.resize(a, (2, 3))
np.pad(a, 1), np.pad(a, 0), np.pad(a, 1, "edge"), np.pad(p, (0, 2), "wrap")
np.diff(a, axis=ax), np.diff(a, 0), np.diff(a, axis=ax, prepend=0), np.trapezoid(a, axis=ax)
np.trapezoid(a, b)
np.gradient(a, axis=longest), np.gradient(k, axis=longest)
np.gradient(a, np.arange(a.shape[longest]), axis=longest)
np.triu(a), np.tril(p, 1), np.diagflat(p), np.unravel_index(k, (2, 2))
a[k[0, 0]], a[:, k[0, 0]], a[..., j], a[j, :, j], a[:, j, j], a[j, j, j], p[0][j], a[0, :, j], a[j]
a[:, np.arange(a.shape[1]) > 0], a[..., [0, 0]], a[np.ix_([0, 0], [0, 0], [0, 0])], a[:, None, j]
a.take(j, ax), a.take(j, ax, mode="wrap"), np.take_along_axis(a, k * 0, ax), a.take(j)
p @ q.T, a @ b.mT, a[None] @ b.mT[:, None], a @ b[0, 0], np.vecdot(a, b, axis=ax)
np.matvec(a, b[:, 0])
np.vecmat(b[..., 0], a), np.matmul(a, b.mT, order=order), np.vecdot(a, b, axis=ax, keepdims=True)
np.dot(p, q.T), np.dot(a, 2), np.dot(a, b[0, 0]), np.inner(a, b), np.tensordot(a, b, (0, 0))
np.outer(p, q)
np.multiply.outer(p, q), np.kron(p, q), np.cross(a[..., [0, 0, 0]], b[..., [0, 0, 0]], axisc=ax)
np.einsum("ijk,ijk->ijk", a, b), np.einsum("ijk,ljk->il", a, b), np.einsum("ijk->ki", a)
np.einsum("ijk->kji", a)
np.einsum("ijk,ij->kj", a, p), np.einsum("ijk,ijk->ik", a, b, order=order)
np.einsum("ij,ij,ijk->jk", p, q, a)
[np.linalg.matrix_power((p @ q.T).T, n) for n in range(3)], np.linalg.multi_dot([p, q.T, p])
""")


def scattered(random, values):
    """The same values with their axes in any order, perhaps reversed or with gaps."""
    order = random.permutation(values.ndim)
    steps = random.choice([1, 1, 1, 1, 1, -1, 2], values.ndim)
    if random.random() < 0.3:
        order, steps = np.arange(values.ndim)[::-1], [1] * values.ndim
    room = np.zeros([values.shape[k] * abs(step) for k, step in zip(order, steps)], values.dtype)
    result = room[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    result[...] = values
    return result


def operands(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.choice([1, 2, 3, 4], 3, p=[0.1, 0.3, 0.3, 0.3]).tolist())
    shape = shape if max(shape) > 1 else (2, 3, 4)
    arrays = {name: random.integers(1, 9, shape) / 2 for name in "abc"}
    arrays |= {name: random.integers(1, 9, shape[:2]) / 2 for name in "pq"}
    arrays |= {"m": random.random(shape) < 0.5, "k": random.integers(0, min(*shape, 2), shape)}
    arrays |= {"j": random.integers(0, min(shape), (2, 3))}
    settings = {
        "ax": int(random.integers(3)),
        "longest": int(np.argmax(shape)),
        "order": str(random.choice(list("CFAK"))),
    }
    return {name: scattered(random, values) for name, values in arrays.items()}, settings


def described(array, strides, shared):
    """The stride of an axis without a second element means nothing."""
    if 0 in array.shape:
        return array.shape
    return array.shape, [step for step, n in zip(strides, array.shape) if n > 1], shared


def assert_laid_out_alike(source, seed):
    arrays, settings = operands(seed)
    repeated = seed % 4 == 3

    def results(given):
        if repeated:
            given = {**given, "b": np.broadcast_to(given["b"][:, :1], given["b"].shape)}
        found = eval(f"lambda: ({source})", {"np": np, "copy": copy, **settings, **given})()
        return trees.flatten(found)[0]

    def report(given):
        cells = [each.cell for each in given.values()]
        return repr([described(r, r.layout.strides, r.cell in cells) for r in results(given)])

    got = run(report, arrays, promotion="numpy")
    wanted = [
        described(r, r.strides, any(np.shares_memory(r, each) for each in arrays.values()))
        for r in results(arrays)
    ]
    assert got == repr(wanted), f"seed {seed}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seeds", [(1,), pytest.param(range(40), marks=pytest.mark.long)])
@pytest.mark.parametrize("source", EXPRESSIONS)
def test_strides_and_sharing_are_numpys(source, seeds):
    for seed in seeds:
        assert_laid_out_alike(source, seed)


STEPS = lines("""
y = y * 2
y = y + y[:1]
y = y.T
y = np.moveaxis(y, 0, -1)
y = y[::-1]
y = y[:, ::2]
y = y.copy({order})
y = y.astype(np.int64, {order})
y = np.zeros_like(y, order={order}) + y[..., :1]
y = np.concatenate([y, y], {ax})
y = np.stack([y, -y], {ax}).sum(-1)
y = np.cumsum(y, {ax})
y = np.roll(y, 1, {ax})
y = y[:, [0, -1, 0]]
y = np.where(y > 3, y, 0)
y = np.pad(y, (1, 0))
y.ravel({order})[{k}::3] = -{k}
y.reshape(-1)[{k}::4] += 100
y.reshape(len(y), -1, order="F")[0] = 50
y.reshape(-1, len(y), order="A")[-1] *= 3
seen.append(y.flatten({order}))
""")


def assert_program_agrees(seed, call):
    random = np.random.default_rng(seed)
    steps = [
        step.format(order=repr(str(random.choice(list("CFAK")))), ax=random.integers(3), k=k % 3)
        for k, step in enumerate(random.choice(STEPS, 9))
    ]
    source, namespace = "; ".join(["seen = []", *steps, "return y, seen"]), {"np": np}
    exec(f"def program(y): {source}", namespace)
    values = random.integers(0, 9, (2, 3, 4), np.int32)
    ours, theirs = (scattered(np.random.default_rng(seed), values) for _ in range(2))
    got, wanted = call(namespace["program"], ours), namespace["program"](theirs)
    np.testing.assert_equal((got, ours), (wanted, theirs), source)


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 1000), marks=pytest.mark.long)])
def test_writes_reach_what_they_reach_in_numpy(seeds):
    for seed in seeds:
        assert_program_agrees(seed, run)


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 40), marks=pytest.mark.long)])
def test_writes_on_a_device(seeds, device):
    for seed in seeds:
        assert_program_agrees(seed, run_on_device)


def test_a_result_comes_back_in_c_order(device):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert cw.jit(lambda x: x.T * 2)(x).flags.c_contiguous


def test_an_array_from_outside_and_a_constant_have_their_order():
    table = np.asfortranarray(np.arange(6.0).reshape(2, 3))

    def program(x):
        constant = np.sort(np.arange(6).reshape(3, 2).T * -1)
        chosen = np.arange(12).reshape(2, 3, 2).T[np.array([True, False])]
        arrays = (x + table, np.asarray(table) * 2, constant, chosen)
        return [each.ravel("K") for each in arrays]

    np.testing.assert_equal(run(program, np.ones(3)), program(np.ones(3)))
