"""The programs in docs/examples, run as plain NumPy and with castwise."""

import runpy

import numpy as np
import pytest
from commands import ROOT

import castwise as cw


def example(name):
    return runpy.run_path(str(ROOT / "docs" / "examples" / f"{name}.py"))


def plain(function):
    return function


@pytest.mark.parametrize("name", ["heat", "kmeans", "nbody", "black_scholes"])
def test_the_answer_is_numpys(name, device):
    if name == "black_scholes":
        pytest.importorskip("scipy")
    run = example(name)["run"]
    expected = np.asarray(run(plain))
    tolerance = 1e-5 * abs(expected).max()
    np.testing.assert_allclose(run(cw.jit), expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("target", ["nvidia", "cpu", "minimal"])
def test_a_heat_step_is_one_kernel(target):
    step = cw.jit(example("heat")["step"])
    assert len(step.lower(np.zeros((999, 1001), np.float32), 0.2, target=target).kernels) == 1


def test_the_greeks_are_the_closed_forms(device):
    pytest.importorskip("scipy")
    module = example("black_scholes")
    options, cdf = module["market"](), module["normal_cdf"]
    spot, strike, years, rate, volatility = (each.astype(float) for each in options)
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + rate * years) / spread + spread / 2
    density = np.exp(-(d1**2) / 2) / np.sqrt(2 * np.pi)
    bond = strike * np.exp(-rate * years) * cdf(d1 - spread)
    expected = {
        "delta": cdf(d1),
        "gamma": density / (spot * spread),
        "theta": -spot * density * spread / (2 * years) - rate * bond,
        "rho": years * bond,
        "vega": spot * density * np.sqrt(years),
    }
    for name, values in cw.jit(module["greeks"])(*options).items():
        assert values.dtype == np.float32
        np.testing.assert_allclose(values, expected[name], atol=1e-5 * abs(expected[name]).max())


def test_the_float16_classifier_trains(device):
    module = example("softmax_regression")
    before, after, accuracy = module["run"]()
    by_hand = module["run"](plain, module["gradient_by_hand"])
    assert after.dtype == np.float16
    assert after < before / 10 and accuracy > 0.95
    np.testing.assert_allclose([before, after, accuracy], by_hand, rtol=0.01)
