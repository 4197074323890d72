"""pandas and xarray arguments, compared with what those libraries themselves give."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from against_numpy import function_of, lines
from tracing import run

import castwise as cw

GRID = np.array([[3.0, np.nan, 2.0], [4.0, 6.5, -5.0], [9.0, 7.0, 8.0]])
ROWS, COLUMNS = [2, 0, 1], ["a", "b", "c"]
OBJECTS = {
    "s": pd.Series([1.0, np.nan, 4.0], ROWS),
    "t": pd.Series([5.0, 2.0, 3.0], ROWS),
    "u": pd.Series([7.0, 8.0, 6.0]),
    "n": pd.Series([4, 0, 3], ROWS),
    "by_column": pd.Series([1.0, 10.0, 100.0], COLUMNS),
    "df": pd.DataFrame(GRID, ROWS, COLUMNS),
    "square": pd.DataFrame(np.arange(9.0).reshape(3, 3) ** 2),
    "log": pd.DataFrame({"time": [2**60, 2**60 + 1], "level": [0.5, 1.5]}),
    "index": pd.Index([1.0, np.nan, 4.0]),
    "nullable": pd.Series([1, None, 3], dtype="Int64"),
    "field": xr.DataArray(GRID, {"lat": [10, 20, 30]}, ("lat", "lon")),
    "turned": xr.DataArray(GRID + 1, dims=("lon", "lat")),
    "w": xr.DataArray([1.0, 10.0, 100.0], {"lat": [10, 20, 30]}, "lat"),
    "moved": xr.DataArray([1.0, 10.0, 100.0], {"lat": [20, 30, 40]}, "lat"),
    "single": xr.DataArray([2.0], dims="lon"),
    "time": xr.DataArray([1.0, 2.0], dims="time"),
    "points": xr.DataArray([2, 0], dims="point"),
    "variable": xr.Variable("lat", [1.0, np.nan, 3.0]),
    "v": np.array([1.0, 2.0, 3.0]),
    "k": np.array([2, 0]),
    "rate": 0.5,
    "zero": 0,
}

AGREED = """
    s.mean(), s.std(), s.var(ddof=0), s.sum(), s.prod(), s.min(), s.max(), s.argmax(), s.argmin()
    np.mean(s), np.std(s), np.var(s, ddof=1), np.amax(s), np.sum(a=s), s.sum(skipna=False)
    s.cumsum(), np.cumprod(s), (s * 0).any(), s.all(), np.add.reduce(s), np.ptp(t)
    (rate * np.exp(-s) + t).std(), (v * t).std(), (t > 2).std(), t.round().std(), n.std()
    np.asarray(s).mean(), np.array(t).std(), t.values.std(), np.where(t > 2, t, u).std()
    np.diff(t).std(), np.dot(t, u), np.concatenate([t, u]).std(), np.zeros_like(s).sum()
    t.copy().std(), t.astype(np.float32).std(), t.T.std(), np.flip(t).std(), divmod(t, 2)[1].std()
    t[0], t[zero], t[[0, 2]], t[1:], u[0], u[k], by_column["b"], [each for each in t]
    t[1:] * s[1:], t[::-1].std(), u[k] * (u + 1)[k], t.take([0, 1]).std(), t.repeat(2).std()
    t.clip(s, 4), t.clip(4, 2.5), np.clip(s, 2, None).std(), n // 2, n % (n + 1), t @ t, t.dot(v)
    y = t * 1; y[0] = 9; y[y < 3] = 0; y
    y = t * 1; y[t > 2] = s[t > 2] * 2; y
    y = t * 1; y[t > 2] = s; y += t; y.std()
    y = t * 1; part = y[1:]; part[:] = 0; y
    df.sum(), df.mean(axis=1), df.std(), df.max(1), df.var(axis="columns"), df.sum(axis=None)
    np.sum(df), np.mean(df), np.std(df, axis=0), np.max(df), np.argmax(square), np.ptp(square, 0)
    df.cumsum(), np.cumsum(df), df.cumsum(axis=1), df.any(), df.mean().std(), df.T.sum()
    df - df.mean(), df * by_column, by_column * df, df * v, (df.T / df.sum(axis=1)).T, df + df
    df["a"], df[["c", "a"]], df[1:], square[0], df[df > 3], df["a"] * t, [df[c].sum() for c in df]
    (df @ by_column).std(), (square @ v).std(), (v @ square).std(), (square @ square).sum()
    y = df * 1; y["a"] = t; y[y > 5] = 0; y
    y = df * 1; y[:] = square; z = y.T; z[:] = 0; y
    y = n * 1; y[0] = 2.0; y[t > 2] = (t * t)[t > 2]; y
    index.max(), np.min(index), index[0], index * t, np.mean(index)
    field * w, w * field, field + turned, turned - field, w * time, np.maximum(time, field)
    field * v, field - field.mean(axis=1), field / field.sum("lon"), field * variable, w < field
    field.mean(), field.std(), field.max(axis=0), field.sum(dim=("lat", "lon")), field.any()
    np.mean(field), np.var(field, 0), field.cumsum(axis=1), field.cumsum(), variable.mean()
    field.sum(axis=1, keepdims=True), field.min(skipna=False), field.argmax("lon")
    field.T * w, field.transpose("lon", "lat") + field, field.clip(w, 50), field[:1].squeeze() * w
    field[0] * w, field[:, 0] * w, field[..., 1:] * w, field[1:] * w[1:], field[k] * w[k]
    turned[1:] - turned[:-1], field[points] * time, turned[points, points], [r * w for r in field]
    field @ w, w.dot(field), field @ turned, np.swapaxes(turned, 0, 1) * w, np.flip(w)[0]
    np.where(field > 3, field, v).mean(), np.asarray(field) * np.asarray(w), np.dot(turned, w)
    field *= w; field[:, 0] = w; turned[...] = field; field, turned
    y = field * 1; y[:] = w; y
"""

REFUSED = {
    "t + u": "labels of their index differ",
    "t[1:] - t[:-1]": "labels of their index differ",
    "t + t[::-1]": "labels of their index differ",
    "df * t": "labels of their columns and index differ",
    "df - df.mean(axis=1)": "labels of their columns and index differ",
    "df + df.T": "labels of their columns differ",
    "t @ u": "labels of their index differ",
    "y = t * 1; y[u > 6] = 0; y": "labels of their index differ",
    "y = t * 1; y[v > 1] = u[v > 1]; y": "labels of their index differ",
    "t[k]": "indexed by label",
    "u[-1]": "indexed by label, and -1",
    "df[0]": "indexed by label, and 0",
    "2.0 in t": "among the labels",
    "n // n": "divides integers by zero",
    "s.astype(int)": "NaN or infinity",
    "s.sum(min_count=1)": "with min_count=",
    "log['time']": "does not hold the integers",
    "y = n * 1; y[0] = rate; y": "no fraction among integers",
    "nullable > 1": "pd.NA",
    "field * moved": "coordinates along 'lat' differ",
    "w[1:] - w[:-1]": "coordinates along 'lat' differ",
    "field * single": "'lon' has the lengths 3 and 1",
    "field[k, k]": "each dimension by itself",
    "field.sum('depth')": "no axis 'depth'",
}


def assert_same_values(got, wanted):
    if isinstance(wanted, tuple | list):
        for one, other in zip(got, wanted, strict=True):
            assert_same_values(one, other)
    else:
        assert np.shape(got) == np.shape(wanted)
        np.testing.assert_allclose(np.asarray(got, float), np.asarray(wanted, float), rtol=1e-6)


@pytest.mark.parametrize("source", lines(AGREED))
def test_gives_the_answer_of_the_library(source):
    function, given = function_of(source, OBJECTS)
    originals = copy.deepcopy(given)
    with warnings.catch_warnings(action="ignore"):
        wanted = function(*originals)
    assert_same_values(run(function, *given), wanted)
    assert_same_values(given, originals)


@pytest.mark.parametrize(("source", "cause"), REFUSED.items())
def test_names_the_cause_where_it_cannot(source, cause):
    function, given = function_of(source, OBJECTS)
    with pytest.raises(cw.Error, match=cause):
        run(function, *given)


@pytest.mark.parametrize(
    "source",
    ["t[:, None] * u", "t.reshape(3, 1)", "square - square.max(1, keepdims=True)", "square[:, 0]"],
)
def test_what_only_numpy_can_do_is_done_as_by_numpy(source):
    function, given = function_of(source, OBJECTS)
    assert_same_values(run(function, *given), function(*map(np.asarray, given)))


def test_an_object_from_outside_the_function_is_aligned_too():
    field, w = OBJECTS["field"], OBJECTS["w"]
    assert_same_values(run(lambda a: a * w, field), field * w)
