"""European call options, with their Greeks by `cw.grad`. It takes `erfc` from SciPy."""

import numpy as np
from scipy.special import erfc

import castwise as cw


def normal_cdf(x):
    return 0.5 * erfc(-x / 2**0.5)


def price(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + rate * years) / spread + spread / 2
    return spot * normal_cdf(d1) - strike * np.exp(-rate * years) * normal_cdf(d1 - spread)


def book(*options):
    """Each option has inputs of its own, so the gradient of the total holds every option's."""
    return np.sum(price(*options))


def greeks(*options):
    delta, by_years, rho, vega = cw.grad(book, argnums=(0, 2, 3, 4))(*options)
    gamma = cw.grad(lambda *options: np.sum(cw.grad(book)(*options)))(*options)
    return {"delta": delta, "gamma": gamma, "theta": -by_years, "rho": rho, "vega": vega}


def market(count=1000):
    random = np.random.default_rng(0)
    ranges = [(80, 120), (90, 110), (0.25, 2), (0.01, 0.05), (0.15, 0.5)]
    return [random.uniform(low, high, count).astype(np.float32) for low, high in ranges]


def run(jit=cw.jit):
    return jit(price)(*market())


if __name__ == "__main__":
    print(f"{'price':6}", run()[:4])
    for name, values in cw.jit(greeks)(*market()).items():
        print(f"{name:6}", values[:4])
