"""The array namespace inside compiled functions."""

import numpy as np
import pytest
from tracing import digest, run, traced

import castwise as cw
from castwise import array_api as xp

X = np.float32([[1, 2, 4], [3, 1, 0]])


def standardised(x):
    xp = x.__array_namespace__()
    info, limits = xp.__array_namespace_info__(), xp.finfo(x.dtype)
    assert xp.isdtype(x.dtype, "real floating") and x.device == info.default_device()
    centred = x - xp.mean(x, axis=0) * xp.ones(x.shape, device=x.device)
    return centred / (xp.linalg.vector_norm(centred, axis=0) + limits.eps) * xp.pi


def test_portable_code_is_traced_once(device):
    compiled = cw.jit(standardised)
    for x in (X, X + 1, cw.asarray(X)):
        expected = standardised(np.asarray(x))
        np.testing.assert_allclose(np.asarray(compiled(x)), expected, rtol=1e-6)
    assert compiled.cache_info().traces <= 2  # once for each kind of array
    assert not traced(standardised, X).program.volatile


@pytest.mark.parametrize(
    "function", [lambda x: xp.fft.rfft(xp.abs(x)), lambda x: cw.array_api.linalg.matrix_norm(x)]
)
def test_the_module_is_pure_by_any_name(function):
    assert not traced(function, X).program.volatile


def test_another_shape_gives_the_same_program():
    def function(x):
        return xp.var(xp.reshape(standardised(x), (-1,)) + xp.arange(x.size), correction=1)

    assert digest(function, np.ones((5, 7), "f4")) == digest(function, np.ones((6, 9), "f4"))


@pytest.mark.parametrize(
    ("dtype", "promotion", "default"),
    [("f4", "stable", "f4"), ("f8", "stable", "f8"), ("f4", "numpy", "f8")],
)
def test_the_default_float_is_the_one_that_inspection_reports(dtype, promotion, default):
    def function(x):
        reported = xp.__array_namespace_info__().default_dtypes()["real floating"]
        made = [xp.asarray(1.0), xp.zeros(2), xp.eye(2), xp.linspace(0, 1, 2), xp.fft.fftfreq(2)]
        made += [xp.full(2, 0.5), xp.arange(2.0), xp.mean(x > 0), xp.where(x > 0, 1.0, 0.0)]
        return reported.name, xp.result_type(xp.int8, 1.0).name, made

    reported, promoted, made = run(function, X.astype(dtype), promotion=promotion)
    assert {reported, promoted, *(each.dtype.name for each in made)} == {np.dtype(default).name}


def test_float64_without_axes_still_promotes():
    def function(x):
        wide = xp.asarray(0.1, dtype=xp.float64)
        return xp.add(x, wide), x * xp.sum(x, dtype=xp.float64), xp.where(x > 0, x, wide)

    assert {each.dtype for each in run(function, X)} == {xp.float64}


def test_a_mask_needs_no_double():
    def loss(gain, done):
        return xp.sum(xp.multiply(gain, xp.subtract(xp.ones(3), done)))

    lowered = cw.value_and_grad(loss).lower(X, X > 2, target="minimal")
    assert "double" not in lowered.source


def test_results_of_constants_stay_in_the_namespace():
    def function(x):
        made = [xp.linalg.inv(xp.eye(2)), xp.unique_values(xp.arange(3)), xp.sin(np.ones(2))]
        return [each.__array_namespace__() is xp for each in made]

    assert run(function, X) == [True] * 3


def test_it_works_in_loops_on_lists_and_on_outside_arrays():
    scale, parts = np.float32([1, 2, 3]), [X, X]

    def function(x):
        rows = []
        while xp.max(x) < 100:
            x = xp.multiply(x, scale) + xp.concat(parts)[1, :]
            rows.append(xp.sum(x, axis=0))
        return x, xp.stack(rows)

    found = run(function, X)
    expected, rows = X, []
    while expected.max() < 100:
        rows.append((expected := expected * scale + X[1]).sum(0))
    np.testing.assert_array_equal(found[0], expected)
    np.testing.assert_array_equal(found[1], rows)


def test_numpys_makers_take_a_traced_arrays_device():
    def function(x):
        return np.astype(np.ones(3, device=x.device) + x, np.int8, device=x.device)

    np.testing.assert_array_equal(run(function, X), function(X))
