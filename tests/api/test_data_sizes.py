"""Sizes that come from data, through `jit` and on a device."""

import json

import numpy as np
import pytest
from against_numpy import assert_same
from all_dtypes import BY_NAME
from finite_differences import numeric_gradient
from marks import only
from tracing import assert_like_numpy, compacts, run, run_on_device

import castwise as cw

RANDOM = np.random.default_rng(3)
X = RANDOM.standard_normal(300).astype(np.float32)


def clip_outliers(x):
    rounds = 0
    while True:
        near = abs(x - x.mean()) < 1.9 * x.std()
        if near.all():
            return x, rounds
        x, rounds = x[near], rounds + 1


def shrink_two(x):
    names = np.arange(len(x))
    for step in range(12):
        alive = x > step / 10 - 1
        x, names = x[alive] * 1.25, names[alive]
    return x, names


def thin_or_keep(x):
    if x[0] > 0:
        x = x[x > 1]
    y = x[x > 0] if x.max() > 99 else np.flatnonzero(x < 2).astype(x.dtype)
    return x, y[::2]


def collect(x):
    found, level = x[:0], np.float32(3)
    while level > 1:
        found = np.concatenate([found, x[(x > level - 0.5) & (x <= level)]])
        level = level - 0.5 + 0 * x[0]
    return found


def in_every_step(x):
    total = np.zeros(2, x.dtype)
    for step in range(10):
        kept = x[x > step * 0.4]
        total += np.stack([(kept[:, None] * kept).sum(), np.cumsum(kept)[::2].sum()])
    return total


def over_the_chosen(x):
    total = 0
    for place in np.flatnonzero(x > 1):
        total = (total * 3 + place) % 1000
    return total, sum(x[x > 2])


def in_rows(x):
    rows = x.reshape(-1, 3)
    while len(rows) > 10:
        rows = rows[rows[:, 0] > rows[:, 0].mean()]
        rows[0] += 1
    return rows


def appended(x):
    rows = np.empty((0, 2), x.dtype)
    for k in range(20):
        if x[k] > 0:
            rows = np.vstack([rows, x[k : k + 2]])
    return rows


def refined(x):
    x = np.sort(x[:9])
    while np.diff(x).max() > 0.9:
        k = np.diff(x).argmax()
        x = np.insert(x, k + 1, (x[k] + x[k + 1]) / 2)
    return x


def some_or_none(x):
    large = x[x > 3]
    if len(large) > 1:
        return x[:3]
    return x[:1] if x[0] > 0 else x[:0]


def reached(x):
    """Breadth first, in a graph whose node `k` has `degrees[k]` edges."""
    degrees = (abs(x[:40]) * 3).astype(np.int64)
    depths, frontier = np.full(40, -1), np.array([0])
    while frontier.size:
        depths[frontier] = depths.max() + 1
        sources = np.repeat(frontier, degrees[frontier])
        targets = (sources * 7 + np.arange(len(sources))) % 40
        frontier = np.unique(targets[depths[targets] < 0])
    return depths


QUICK = [clip_outliers, thin_or_keep, in_every_step, over_the_chosen, appended, some_or_none]
LOOPS = [*QUICK, shrink_two, collect, in_rows, refined, reached]


@pytest.mark.parametrize("program", only(QUICK, LOOPS))
def test_loops_and_branches(program):
    assert_like_numpy(program, X[:60], rtol=1e-5)


def test_the_data_can_end_a_loop_that_grows_an_array():
    def halved(x):
        history = x[:1]
        while abs(history[-1]) > 0.1:
            history = np.append(history, history[-1] / 2)
        return history

    assert_like_numpy(halved, X)


def test_a_write_to_what_may_be_a_view_is_refused():
    def program(x):
        part = x[1:] if x[0] > 0 else x[:5]
        part[0] = 9

    with pytest.raises(cw.Error, match="under another name"):
        run(program, X.copy())


@pytest.mark.long
@pytest.mark.parametrize("program", LOOPS)
def test_loops_and_branches_on_a_device(program, device):
    compiled = cw.jit(program, device=device)
    for x in (X, -X, X * 0.9):
        assert_same(compiled(x), program(x), steps=64)
    assert compiled.cache_info().traces == 1


@pytest.mark.parametrize("call", only([run], [run, run_on_device]))
def test_a_count_of_one_broadcasts(call):
    def program(x, y):
        y[y > 0] = x[x > 4]
        return x[x > 4] - y[y > 0], y * x[x == x.max()]

    x = np.float32([1, 5, 2])
    assert_like_numpy(program, x, np.float32([1, -1, 2]), call=call)


@pytest.mark.long
def test_a_count_that_is_not_one_does_not_broadcast(device):
    compiled = cw.jit(lambda x: x - x[x > 1], device=device)
    assert compiled(np.float32([1, 5, 0])).tolist() == [-4, 0, -5]
    assert compiled(np.float32([2, 5, 3])).tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="broadcast"):
        compiled(np.float32([1, 5, 2]))


@pytest.fixture(params=only(["own"], ["own", "gpu", "minimal"]))
def planned(request, device):
    """The device, with its own plans or with those of another target."""
    group = 1 if request.param == "minimal" else min(device.target.max_group, 64)
    other = device.with_target(cpu=False, vector_bytes=16, max_group=group)
    return device if request.param == "own" else other


@pytest.mark.oclgrind
@pytest.mark.parametrize("length", only([4133], [50, 4133, 8192]))
def test_a_new_count_builds_nothing(planned, length):
    def program(x, level):
        return np.concatenate([x[x < level], x[:2], x[x < level][::-3]])

    x, compiled = RANDOM.permutation(length).astype(np.float32), cw.jit(program, device=planned)
    for level in (0.0, 1.0, 2.0, 33.0, length / 2, length - 1.0, 1e9):
        np.testing.assert_array_equal(compiled(x, level), program(x, level), strict=True)
    assert compiled.cache_info().traces == 1
    assert compiled.cache_info().builds <= 1


@pytest.mark.long
def test_selections_and_counts_are_joined(device):
    def program(x, keys):
        rows, columns = np.nonzero(x.T > 0.5)
        picked = np.concatenate([x[x > 9], x[x[:, 0] > 0].ravel()])
        counts = [np.bincount(keys[:0], minlength=3), np.bincount(keys, minlength=2)]
        return picked, rows * 10 + columns, np.concatenate(counts)

    arguments = X[:42].reshape(6, 7), np.uint8([3, 3, 255, 0, 7, 255])
    assert_like_numpy(program, *arguments, call=run_on_device, device=device)


@pytest.mark.parametrize("name", only(["bool", "u8", "f16", "c64"], BY_NAME))
def test_every_dtype(name):
    def program(x):
        y = x.copy()
        y[x != 0] = x[np.flatnonzero(x)][::-1]
        return y, np.repeat(x, x != 0), np.trim_zeros(x), np.delete(x, x == 0)

    assert_like_numpy(program, np.array([0, 3, 0, 1, 2, 0]).astype(BY_NAME[name]))


@pytest.mark.long
def test_memory_follows_the_count(device):
    def program(x, keys):
        near = x[x > 4]
        table = np.exp(near[:, None] * near / 99)
        return table / table.sum(axis=0), np.cumsum(np.bincount(keys)[:, None] * x[:9], axis=0)

    x, keys = RANDOM.standard_normal(400_000).astype(np.float32), np.int32([5, 1, 70])
    device.pool.reset_peak()
    found = cw.jit(program, device=device)(x, keys)
    assert device.pool.peak_bytes < 4 * x.nbytes
    for ours, theirs in zip(found, program(x, keys)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def test_no_count_is_read_from_a_kernel_that_has_failed(device):
    """It has not written the count, which could so be anything up to 2**30."""
    compiled = cw.jit(lambda keys: np.bincount(keys), device=device)
    program = compiled.lower(np.int64([3, 1]), target="cpu").manifest.program
    kinds = [statement["do"] for statement in program]
    assert kinds[kinds.index("bind") - 1] == "check"
    with pytest.raises(ValueError, match="no negative elements"):
        compiled(np.int64([3, -1]))


def test_an_fft_takes_a_bincount_to_end_at_its_minlength(device):
    def smoothed(cells):
        density = np.bincount(cells, minlength=16).astype(np.float32)
        return np.fft.irfft(np.fft.rfft(density) / 2, len(density))

    compiled, cells = cw.jit(smoothed, device=device), np.int32([3, 15, 3, 0])
    np.testing.assert_allclose(compiled(cells), smoothed(cells), atol=1e-6)
    with pytest.raises(ValueError, match="bound it by a slice"):
        compiled(cells + 1)


def test_a_manifest_whose_buffers_follow_the_data_has_its_own_format():
    lowered = cw.jit(lambda x: x[x > 0]).lower(X, target="minimal")
    manifest = json.loads(lowered.manifest.to_json())
    (bind,) = (each for each in manifest["program"] if each["do"] == "bind")
    assert manifest["format"] == 3
    assert manifest["results"][0]["shape"] == [bind["name"]]
    assert "double" not in lowered.source


def stored(x):
    x[x > 0] = np.log1p(np.exp(x[x > 0])) / len(x[x > 0])
    x[x < -1] *= 2


@pytest.mark.parametrize(
    "program",
    [
        stored,
        lambda x: x[x > 0].mean(),
        lambda x: x[x > 0].size - 1,
        lambda x: np.ptp(x[x > 0] * 2),
    ],
)
def test_what_needs_no_compaction_reads_no_count(program):
    assert not compacts(program, X)
    assert "array.bind [" not in cw.jit(program).lower(X, target="minimal").ir()
    assert_like_numpy(program, X, rtol=1e-5)


def test_wide_rows_are_skipped_and_not_masked():
    def program(x, chosen):
        return x[chosen].mean(axis=0)

    assert compacts(program, np.empty((2**11, 2**10), np.int8), np.empty(2**11, bool))
    assert not compacts(program, np.empty((2**19, 4), np.int8), np.empty(2**19, bool))
    assert not compacts(program, np.empty((2**19, 2**10), np.int8), np.empty(2**19, bool))


def scattered(x):
    y = x.copy()
    y[x > 0] = np.sqrt(x[x > 0])[::-1]
    return (y * np.arange(len(x))).sum()


def thinned(x):
    while len(x) > 3:
        x = np.sin(x[x > x.min()])
    return (x * x).sum()


LOSSES = [
    thinned,
    scattered,
    lambda x: np.cumsum(np.repeat(x, (x > 0) * 2)).sum(),
    lambda x: np.cumsum(np.log(x[x > 0])).sum(),
    lambda x: (np.bincount((x > 0) * 3, x) ** 2).sum(),
    lambda x: in_every_step(x).sum(),
    lambda x: (appended(np.tile(x, 3)) ** 3).sum(),
]


@pytest.mark.parametrize("loss", only(LOSSES[:3], LOSSES))
@pytest.mark.parametrize("call", only([run], [run, run_on_device]))
def test_gradients(loss, call):
    x = X[:9].astype(np.float64)
    found = call(cw.grad(loss), x, fp64="emulate") if call is not run else run(cw.grad(loss), x)
    np.testing.assert_allclose(found, numeric_gradient(loss, (x,), 0), rtol=1e-5, atol=1e-7)


@pytest.mark.long
def test_arrays_on_a_device(device):
    a, x = cw.asarray(X, device), X.copy()
    for each in (a, x):
        each[each > 1] = each[each > 1][::-1]
        each.put(each.argmin(), 7)
    found = a[a > 0], a[a > 9], (a > 0).nonzero()[0], np.bincount((a > 0) * 2)
    assert all(type(each) is cw.Array for each in found)
    assert_same(found, (x[x > 0], x[x > 9], (x > 0).nonzero()[0], np.bincount((x > 0) * 2)))


@pytest.mark.long
def test_a_loop_is_traced_again_if_a_length_passes_its_guess(device):
    def program(keys):
        total = 0
        for step in range(10):
            counts = np.bincount(keys + step, minlength=20)
            total += counts[::2].sum() + np.arange(keys[step] * 50).sum()
        return total

    compiled = cw.jit(program, device=device)
    for keys in (np.arange(10), np.arange(10) * 7):
        assert compiled(keys) == program(keys)


@pytest.mark.long
def test_a_carried_array_can_outgrow_its_first_room(device):
    def doubled(x):
        while len(x) < 3_000_000:
            x = np.repeat(x[x > 0], 16)
        return len(x), x.max()

    assert cw.jit(doubled, device=device)(np.int8([1, -1, 3])) == doubled(np.int8([1, -1, 3]))


def test_a_pullback_takes_a_compacted_cotangent():
    def slope(x):
        squares, pullback = cw.vjp(lambda x: x[x > 0] ** 2, x)
        return pullback(squares)[0]

    np.testing.assert_allclose(run(slope, X), np.where(X > 0, 2 * X**3, 0), rtol=1e-6)
    with pytest.raises(cw.Error, match="inside a compiled function"):
        cw.vjp(lambda x: x[x > 0], X)


def test_a_function_that_needs_the_count_while_tracing_is_named():
    with pytest.raises(TypeError, match=r"np\.split needs the value .* length of x\[mask\]"):
        run(lambda x: np.split(x, np.flatnonzero(x > 0)), X)


def test_a_draw_of_the_host_cannot_take_a_count():
    with pytest.raises(cw.Error, match="poisson is called on the host"):
        run(lambda x: np.random.default_rng(0).poisson(3, (x > 0).sum()), X)


def test_squeeze_says_when_the_data_would_change_the_rank():
    with pytest.raises(ValueError, match="name the axis"):
        run(lambda x: np.argwhere(x == x.max()).squeeze(), X)
