"""Prints what the workloads take on `cw.Array` without `jit`, and with it, for docs/performance.md.

Its argument is the power of two of their size. Each call is waited for, and times are medians.
"""

import statistics
import sys
import time

import numpy as np

import castwise as cw
from castwise.tools.bench.cases import WORKLOADS, workload
from castwise.tools.bench.problem import as_list

CALLS = 500
SMALL = {
    "a + a": lambda a: a + a,
    "a * 2": lambda a: a * 2,
    "np.exp(a)": np.exp,
    "a.sum()": lambda a: a.sum(),
    "a[1]": lambda a: a[1],
    "a.T": lambda a: a.T,
}


def medians(functions, arguments):
    """In µs. The functions take turns, so that a change of clock rate reaches all alike."""
    times = [[] for _ in functions]
    for _ in range(CALLS):
        for function, own in zip(functions, times):
            start = time.perf_counter()
            results = as_list(function(*arguments))  # one that is dropped is never computed
            results[0].block_until_ready()
            own.append(time.perf_counter() - start)
            del results
    return [statistics.median(each) * 1e6 for each in times]


def main(power=26):
    for name in WORKLOADS:
        problem = workload(name, "round", 2 ** int(power))
        arguments = [cw.asarray(each) for each in problem.arguments()]
        plain, compiled = medians([problem.function, cw.jit(problem.function)], arguments)
        print(f"{name:16} {plain:8.0f} µs, compiled {compiled:8.0f}: {plain / compiled:.2f}")
    small = cw.asarray(np.ones((8, 8), np.float32))
    for name, function in SMALL.items():
        print(f"{name:16} {medians([function], [small])[0]:8.1f} µs")


if __name__ == "__main__":
    main(*sys.argv[1:])
