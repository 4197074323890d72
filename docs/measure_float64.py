"""Prints the accuracy and the cost of float64 on the default device: native, emulated, demoted."""

import time

import numpy as np
import scipy.special

import castwise as cw

SAMPLES = 50_000

WIDE = (1e-10, 1e10)
ARITHMETIC = {
    np.add: (WIDE, WIDE),
    np.subtract: (WIDE, WIDE),
    np.multiply: (WIDE, WIDE),
    np.divide: (WIDE, WIDE),
    np.sqrt: ((1e-20, 1e38),),
}
"""The range of each argument. One of positive numbers is sampled evenly in its logarithm."""

FUNCTIONS = {
    **dict.fromkeys((np.exp, np.exp2, np.expm1, np.sinh, np.cosh, np.tanh), ((-50, 88),)),
    **dict.fromkeys((np.log, np.log2, np.log10, np.log1p, np.cbrt), ((1e-20, 1e38),)),
    **dict.fromkeys((np.sin, np.cos, np.tan), ((-1e4, 1e4),)),
    **dict.fromkeys((np.arcsin, np.arccos, np.arctanh), ((-1, 1),)),
    **dict.fromkeys((np.arctan, np.arcsinh), ((1e-20, 1e38),)),
    np.arccosh: ((1, 1e38),),
    np.arctan2: ((-10, 10), (-10, 10)),
    np.hypot: ((1e-20, 1e38), (1e-20, 1e38)),
    np.power: ((1e-3, 1e3), (-5, 5)),
    scipy.special.erf: ((-6, 6),),
    scipy.special.erfc: ((-6, 6),),
}


def as_pairs(x):
    """The nearest sums of two float32, so that rounding the argument is not counted as error."""
    high = x.astype(np.float32).astype(np.float64)
    return high + (x - high).astype(np.float32)


def sample(ranges, count=SAMPLES):
    rng = np.random.default_rng(0)
    return [
        as_pairs(
            np.exp(rng.uniform(np.log(low), np.log(high), count))
            if low > 0
            else rng.uniform(low, high, count)
        )
        for low, high in ranges
    ]


def worst_error(result, exact):
    return np.max(np.abs(result - exact) / np.abs(exact))


def haversine(lat1, lon1, lat2, lon2):
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 12742.0 * np.arcsin(np.sqrt(np.sin((lat2 - lat1) / 2) ** 2 + across))


PROGRAMS = {
    "a * b + c": (lambda a, b, c: a * b + c, 3),
    "a / b": (np.divide, 2),
    "sum": (np.sum, 1),
    "exp": (np.exp, 1),
    "sin": (np.sin, 1),
    "haversine": (haversine, 4),
}


def errors(cases, fp64):
    """The worst relative error of each function, all from one compiled program."""
    arguments = [sample(ranges) for ranges in cases.values()]

    def apply_all(arguments):
        return [function(*each) for function, each in zip(cases, arguments)]

    results = cw.jit(apply_all, fp64=fp64)(arguments)
    return list(map(worst_error, results, apply_all(arguments)))


def cost(function, arguments, exact, fp64):
    """The worst relative error, and the best time of five calls with the data on the device."""
    compiled = cw.jit(function, fp64=fp64)
    # Results of a compiled function are stored in the form that its mode computes with.
    resident = cw.jit(lambda *xs: [x + 0 for x in xs], fp64=fp64)(*map(cw.asarray, arguments))
    error = worst_error(np.asarray(compiled(*resident)), exact)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        compiled(*resident).block_until_ready()
        times.append(time.perf_counter() - start)
    return error, min(times)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    device = cw.asarray(np.zeros(1, np.float32)).device
    modes = {"native": "require"} if device.target.double else {}
    modes |= {"emulated": "emulate", "demoted": "demote"}
    print(f"{device.name} ({device.platform})\n\nlog2 of the worst relative error:\n")
    print_row("Function", "Range", *modes)
    print_row(*["---"] * (2 + len(modes)))
    cases = list((ARITHMETIC | FUNCTIONS).items())
    for group in (dict(cases[start : start + 5]) for start in range(0, len(cases), 5)):
        columns = [errors(group, fp64) for fp64 in modes.values()]
        for (function, ranges), *worst in zip(group.items(), *columns):
            where = "; ".join(dict.fromkeys(f"{low:g} to {high:g}" for low, high in ranges))
            bits = (f"{np.log2(error):.1f}" if error else "exact" for error in worst)
            print_row(function.__name__, where, *bits)

    count = 2**24 if device.kind == "GPU" else 2**20
    print(f"\nMilliseconds a call on {count:,} elements, and the worst relative error:\n")
    print_row("Program", *modes)
    print_row(*["---"] * (1 + len(modes)))
    data = np.random.default_rng(0).uniform(0, 1, (4, count))
    for name, (function, arity) in PROGRAMS.items():
        exact = function(*data[:arity])
        measured = (cost(function, data[:arity], exact, fp64) for fp64 in modes.values())
        print_row(name, *(f"{1e3 * seconds:.2f} ({error:.0e})" for error, seconds in measured))


if __name__ == "__main__":
    main()
