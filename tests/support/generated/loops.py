"""Checks generated programs with loops, branches and moving slices against plain NumPy.

Results and writes must be equal. A call that raises must raise the same class, and write nothing.

    python tests/support/generated/loops.py FIRST_SEED COUNT [PROCESSES]
"""

import argparse
import collections
import contextlib
import faulthandler
import os
import random
import re
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import castwise as cw
from castwise.frontend.flow.loops import SHORT
from castwise.runtime.selection import select_device

if __name__ in ("__main__", "__mp_main__"):
    sys.path[0] = str(Path(__file__).parents[1])

from generated.case import quietly
from generated.loop_case import RAISED, loop_case, smaller_cases

BATCH = 5
"""Seeds whose programs share one compiled function, which saves driver builds."""
_REFUSALS = (cw.errors.TraceError,)
_OCLGRIND_REPORT = re.compile(r"^\tKernel: |^OCLGRIND FATAL", re.MULTILINE)
_SECONDS_FOR_A_BATCH = 600


class DifferentError(Exception):
    """No AssertionError, since the programs raise that themselves."""


class UnjudgedError(Exception):
    """The program is so sensitive to its arguments that finite differences tell nothing."""


@dataclass(frozen=True)
class Settings:
    features: dict
    """Changes to the device's target."""
    on_device: bool
    again: int
    """The programs are called a second time at this size, with the same compiled function."""

    @staticmethod
    def drawn(seed, target, schedules="both"):
        chance, features = random.Random(-seed), {}
        if schedules == "other" or (chance.random() < 0.5 and schedules == "both"):
            if target.cpu:
                group = min(target.max_group, chance.choice([1, 64, 256, 256, 1024]))
                features = {"cpu": False, "vector_bytes": 16, "max_group": group}
            elif not target.max_iterations:  # Rusticl takes minutes to build long vectors
                features = chance.choice([{"ptx": False}, {"cpu": True, "vector_bytes": 64}])
        on_device = chance.random() < 0.15 and target.double
        return Settings(features, on_device, chance.choice([0] * 12 + [2, 4, 14, 29]))

    def jit(self, function, device):
        fp64 = "auto" if device.target.double else "emulate"
        device = device.with_target(**self.features)
        return cw.jit(function, device=device, promotion="numpy", fp64=fp64)


def _compare(found, wanted, what):
    for number, (one, other) in enumerate(zip(found, wanted, strict=True)):
        # A scalar that the data may leave a Python number has one type for all data (docs/api.md).
        is_number = any(type(each) in (bool, int, float, complex) for each in (one, other))
        number_stayed = is_number and np.ndim(one) == np.ndim(other)
        one, other = np.asarray(one), np.asarray(other)
        if (one.dtype, one.shape) != (other.dtype, other.shape) and not number_stayed:
            types = (f"{each.dtype}{list(each.shape)}" for each in (one, other))
            raise DifferentError(f"the type of {what} {number} is {', not '.join(types)}")
        if one.dtype.kind not in "biu":
            one, other = one.astype(complex), other.astype(complex)
        if not np.array_equal(one, other, equal_nan=True):
            at = tuple(np.argwhere(one != other)[0].tolist())
            raise DifferentError(f"{what} {number} has {one[at]} at {at}, not {other[at]}")


def _check_call(cases, compiled, settings):
    given, plain = ([case.arguments() for case in cases] for _ in range(2))
    if settings.on_device:
        place = partial(cw.asarray, device=compiled.device)
        given = [[place(x) if np.ndim(x) else x for x in each] for each in given]
    try:
        wanted = [case.function()(*each) for case, each in zip(cases, plain)]
    except RAISED as error:
        kind = next(each for each in RAISED if isinstance(error, each))
        with contextlib.suppress(kind):
            compiled(given)
            raise DifferentError(f"it does not raise {error!r}") from None
        _compare(given[0], cases[0].arguments(), "after the error, argument")
        return
    for found, results, ours, theirs in zip(compiled(given), wanted, given, plain):
        _compare(found, results, "result")
        _compare(ours, theirs, "argument")


def _check_gradient(case, device, settings):
    (loss, point), rng = case.loss(), np.random.default_rng(0)
    direction = [rng.normal(size=x.shape) for x in point]
    compiled = settings.jit(case.loss(differentiated=True)[0], device)
    terms = [np.sum(g * d) for g, d in zip(compiled(point), direction)]

    def difference(step):
        ahead, behind = (loss([x + h * d for x, d in zip(point, direction)]) for h in (step, -step))
        return (ahead - behind) / (2 * step)

    # Where the differences disagree, they have stepped over a kink, or are lost in rounding.
    estimates = [difference(step) for step in (1e-6, 1e-7, 1e-8)]
    allowed = 1e-6 * (1 + sum(map(abs, terms))) + np.ptp(estimates)
    if np.ptp(estimates) > 0.01 * (1 + min(map(abs, estimates))):
        raise UnjudgedError
    if not abs(sum(terms) - estimates[1]) <= allowed:
        raise DifferentError(f"the slope is {sum(terms)}, and the differences are {estimates}")
    return compiled.lower(point)


def check(cases, device, settings):
    """The files of long loops that were unrolled. Only a lone case may raise or be a gradient."""
    if cases[0].flavour == "gradient":
        lowered = _check_gradient(cases[0], device, settings)
    else:
        programs = tuple(case.function() for case in cases)

        def together(arguments):
            return [program(*each) for program, each in zip(programs, arguments)]

        compiled = settings.jit(together, device)
        _check_call(cases, compiled, settings)
        resized = [replace(case, n=settings.again) for case in cases]
        if settings.again and all(each.is_fit() and not each.fit() for each in resized):
            _check_call(resized, compiled, settings)
        if cases[0].fit():
            return set()
        lowered = compiled.lower([case.arguments() for case in cases])
    return {each.place.file for each in lowered.program.unrolled if each.steps > SHORT}


def _signature(error):
    return type(error), re.sub(r"<.*?>|[\d.-]+| has .*", "", str(error))[:30]


def _shrunk(case, error, run, tries):
    """The smallest case found that fails in the same way, and its error."""
    candidates, failed = smaller_cases(case), 0
    while tries and (smaller := next(candidates, None)):
        failed += 1
        if smaller.is_fit():
            tries -= 1
            try:
                run([smaller])
            except Exception as other:
                if _signature(other) == _signature(error):
                    case, error, failed = smaller, other, failed - 1
                    candidates = smaller_cases(case)
                    for _ in zip(range(failed), candidates):  # these were of no use before
                        pass
    return case, error


def outcomes(seeds, device, schedules="both", tries=40):
    """Gives a verdict for each seed, and a report for each that is not "same"."""
    settings = Settings.drawn(seeds[0], device.target, schedules)
    largest = 20 if "oclgrind" in device.platform.lower() else 300
    run = partial(check, device=device, settings=settings)
    with quietly():
        cases = [loop_case(seed, largest, device.target.double) for seed in seeds]
        alone = [case for case in cases if case.flavour == "gradient" or case.fit()]
        groups = [[case for case in cases if case not in alone], *([case] for case in alone)]
        return [each for group in groups if group for each in _verdicts(group, run, tries)]


def _verdicts(cases, run, tries):
    try:
        unrolled = run(cases)
    except Exception as error:
        if len(cases) > 1:
            apart = [each for case in cases for each in _verdicts([case], run, tries)]
            if not all(verdict in ("same", "same, but unrolled") for verdict, _ in apart):
                return apart
        elif isinstance(error, UnjudgedError):
            return [("not judged: its finite differences disagree", str(cases[0]))]
        elif isinstance(error, _REFUSALS):
            return [(f"refused: {error.message.split(';')[0][:90]}", f"{error}\n{cases[0]}")]
        else:
            *cases, error = _shrunk(cases[0], error, run, tries)
        frames = 0 if type(error) is DifferentError else -3
        trace = traceback.format_exception(error, limit=frames, chain=False)
        report = "\n".join(["".join(trace), str(run.keywords["settings"]), *map(str, cases)])
        return [("DIFFERENT" if type(error) is DifferentError else "FAILED", report)] * len(cases)
    return [("same" + ", but unrolled" * (case.file in unrolled), str(case)) for case in cases]


def _in_worker(seeds, options):
    """Oclgrind only prints what it finds, so the standard error is read back."""
    with tempfile.TemporaryFile("w+") as printed:
        os.dup2(printed.fileno(), 2)
        faulthandler.dump_traceback_later(_SECONDS_FOR_A_BATCH, exit=True, file=sys.stdout)
        found = outcomes(seeds, select_device(None), options.schedules, options.tries)
        faulthandler.cancel_dump_traceback_later()
        printed.seek(0)
        if _OCLGRIND_REPORT.search(text := printed.read(3000)):
            return [("OCLGRIND", f"one of the seeds in {seeds}:\n{text}")] * len(seeds)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("first", type=int)
    add("count", type=int)
    add("processes", type=int, nargs="?", default=1)
    add("--schedules", choices=["own", "other", "both"], default="both", help="a CPU's or a GPU's")
    add("--tries", type=int, default=40, help="to make a failing program smaller")
    add("--show", default="^[A-Z]", help="print the programs whose verdict matches this")
    add("--seconds", type=float, default=np.inf, help="start no batch after so many")
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    own, tally = threading.local(), collections.Counter()

    def batch(first):
        """Each thread has one process, so that a driver's crash costs one batch."""
        seeds = range(first, min(first + BATCH, options.first + options.count))
        if time.monotonic() > deadline:
            return [("not run", "")] * len(seeds)
        if not hasattr(own, "pool"):
            own.pool = ProcessPoolExecutor(1, get_context("spawn"))
        try:
            return own.pool.submit(_in_worker, seeds, options).result()
        except BrokenExecutor:
            del own.pool
            return [("CRASHED", f"one of the seeds in {seeds}")] * len(seeds)

    with ThreadPoolExecutor(options.processes) as threads:
        firsts = range(options.first, options.first + options.count, BATCH)
        for found in threads.map(batch, firsts):
            tally.update(verdict for verdict, _ in found)
            for verdict, report in dict.fromkeys(found):
                if re.search(options.show, verdict):
                    print(f"---- {verdict}\n{report}", flush=True)
    for verdict, number in tally.most_common():
        print(number, verdict)
    return any(verdict.isupper() for verdict in tally)


if __name__ == "__main__":
    sys.exit(main())
