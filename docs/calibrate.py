"""Times candidate schedules on a device, and fits the cost model to those times.

python docs/calibrate.py time times.jsonl 1 2    # the seeds of `castwise bench`
python docs/calibrate.py fit times.jsonl         # needs no device, but SciPy

The file holds each launch's IR, so `fit` prices it with the estimates as they are today.
"""

import argparse
import collections
import contextlib
import fcntl
import functools
import json
import multiprocessing
import statistics

import numpy as np

import castwise as cw
from castwise.dialects import function, text
from castwise.passes.schedule import costs, leanings
from castwise.passes.schedule.applying import candidates_of
from castwise.runtime.selection import select_device
from castwise.runtime.tuning.survey import survey
from castwise.tools.bench.families import CPU_SIZE, FAMILIES, GPU_SIZE, generate

BEST, FORMS, MOST, HOPELESS = 4, 7, 14, 4
SHORTEST = 30e-6
"""Launches that take less are bound by the host."""
WAVERING, CAUTION = 0.04, 0.03
UNFITTED = ("tile", "group", "most_copies", "most_lanes")
"""What is best for these depends on the count of cores, or follows from the other knobs."""


def sample(candidates):
    """The model's favourites, the best with each set of knobs, and some of the rest."""
    if not candidates[0].works:  # it must keep its order
        return []
    target = select_device(None).target
    limit = HOPELESS * costs.seconds(candidates[0].works, target)
    near = [each for each in candidates if costs.seconds(each.works, target) < limit]
    forms = {(c.schedule.strategy, *dict(c.schedule.knobs)): c for c in reversed(near)}
    wanted = [*near[:BEST], *sorted(forms.values(), key=near.index)[:FORMS], *near[BEST::2]]
    return list({each.schedule: each for each in wanted}.values())[:MOST]


@contextlib.contextmanager
def alone(path):
    """Processes compile side by side, but only one at a time uses the device or the file."""
    with open(path, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def time_problem(path, problem):
    device = select_device(None)
    arguments = [np.empty(x.stored_shape, x.dtype) for x in problem.operands]
    module = cw.jit(problem.function, device=device).lower(*arguments).module("array")
    for subject, timings in survey(module, device, sample, lambda: alone(path)):
        times = {str(each.candidate.schedule): each.seconds for each in timings}
        with alone(path) as file:
            row = {"program": str(problem), "ir": text.render(subject.alone), "times": times}
            print(json.dumps(row), file=file)


def time_generated(path, seed, index):
    size = CPU_SIZE if select_device(None).target.cpu else GPU_SIZE
    time_problem(path, generate(seed, index, size))


def launches(path):
    """Each one's program, target, and timed candidates with their times. The choice is first."""
    with open(path) as file:
        for row in map(json.loads, file):
            if len(times := row["times"]) > 1 and max(times.values()) > SHORTEST:
                func = function.first_function(text.parse(row["ir"]))
                (listed,) = candidates_of(func).values()
                timed = [(c, times[str(c.schedule)]) for c in listed if str(c.schedule) in times]
                if timed:
                    yield row["program"], function.target_of(func), timed


class Fit:
    """Its parameters are logarithms: of factors on the `Machine`, and then of the leanings."""

    def __init__(self, found):
        self.target = found[0][1]
        self.machine = costs.CPU if self.target.cpu else costs.GPU
        self.candidates = [c for *_, timed in found for c, _ in timed]
        self.real = np.log([seconds for *_, timed in found for _, seconds in timed])
        self.starts = np.cumsum([len(timed) for *_, timed in found])[:-1]
        rows = [
            {(c.schedule.strategy, knob): n for knob, n in leanings.powers(c.schedule)}
            for c in self.candidates
        ]
        self.names = sorted({name for row in rows for name in row if name[1] not in UNFITTED})
        self.powers = np.array([[row.get(name, 0) for name in self.names] for row in rows])
        table = leanings.CPU if self.target.cpu else leanings.GPU
        known = [table.get(strategy, {}).get(knob, 1) for strategy, knob in self.names]
        self.start = np.log([*[1] * len(self.machine), *known])

    @functools.cache  # noqa: B019
    def _unleaning(self, factors):
        machine = costs.Machine(*np.exp(factors) * self.machine)
        return np.log([costs.seconds(c.works, self.target, machine) for c in self.candidates])

    def _launches(self, parameters):
        """The modelled and the real times of each."""
        factors, leaning = np.split(parameters, [len(self.machine)])
        modelled = self._unleaning(tuple(factors)) + self.powers @ leaning
        return zip(np.split(modelled, self.starts), np.split(self.real, self.starts))

    def loss(self, parameters):
        """What a choice that wavers between near ties would lose, and how the rest are priced."""
        total = 0
        for modelled, real in self._launches(parameters):
            weights, lost = np.exp((modelled.min() - modelled) / WAVERING), real - real.min()
            total += np.average(lost + 1.5 * lost**2, weights=weights) + np.std(modelled - real) / 3
        return total / (len(self.starts) + 1) + CAUTION * np.sum((parameters - self.start) ** 2)

    def show(self, title, parameters):
        lost = np.exp([r[m.argmin()] - r.min() for m, r in self._launches(parameters)])
        mean, table = statistics.geometric_mean(lost), collections.defaultdict(dict)
        print(
            f"{title}: the choice takes {mean:.3f} times the fastest, and at most {max(lost):.2f}"
        )
        factors, leaning = np.split(np.exp(parameters), [len(self.machine)])
        for (strategy, knob), factor in zip(self.names, leaning.round(2).tolist()):
            table[strategy] |= {knob: factor} if factor != 1 else {}
        print(
            f"  Machine({', '.join(f'{x:.2g}' for x in factors * self.machine)})\n  {dict(table)}"
        )


def fit(path):
    from scipy.optimize import minimize

    found = list(launches(path))
    model = Fit(found)
    print(f"{len(found)} launches, {len(model.candidates)} times")
    model.show("As it is", model.start)
    model.show("Fitted", minimize(model.loss, model.start, options={"maxiter": 20}).x)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["time", "fit"])
    parser.add_argument("path")
    parser.add_argument("seeds", type=int, nargs="*")
    options = parser.parse_args()
    if options.step == "fit":
        return fit(options.path)
    tasks = [(options.path, seed, k) for seed in options.seeds for k in range(len(FAMILIES))]
    # On a CPU, compiling would disturb the kernel that is being timed.
    jobs = 1 if select_device(None).target.cpu else None
    with multiprocessing.get_context("spawn").Pool(jobs) as pool:
        pool.starmap(time_generated, tasks, chunksize=1)


if __name__ == "__main__":
    main()
