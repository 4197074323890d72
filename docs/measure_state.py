"""Prints what a method's attributes add to a cached call, for docs/performance.md."""

import time

import numpy as np

import castwise as cw

NAMES, CALLS, ROUNDS = "abcdefghij", 300, 40


def formula(x, a, b, c, d, e, f, g, h, i, j):
    return x * a + b * c + d * e + f * g + h * i + j


class Model:
    def __init__(self, values):
        vars(self).update(zip(NAMES, values))

    @cw.jit
    def method(s, x):
        return x * s.a + s.b * s.c + s.d * s.e + s.f * s.g + s.h * s.i + s.j


def main():
    x, *arrays = (cw.asarray(np.ones(64, np.float32)) for _ in range(11))
    of_numbers, of_arrays = Model([1.5] * 10), Model(arrays)
    literals, function = (
        cw.jit(lambda x: x * 1.5 + 2.25 + 2.25 + 2.25 + 2.25 + 1.5),
        cw.jit(formula),
    )
    calls = {
        "numbers, written out": lambda: literals(x),
        "numbers, as attributes": lambda: of_numbers.method(x),
        "arrays, as arguments": lambda: function(x, *arrays),
        "arrays, as attributes": lambda: of_arrays.method(x),
    }
    times = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(CALLS):
                result = call()
            times[name].append((time.perf_counter() - start) / CALLS)
            result.block_until_ready()
    print(x.device.name)
    for name, taken in times.items():
        print(f"{name}: {min(taken) * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
