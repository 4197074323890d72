"""Times candidate schedules on a device, and fits the cost model's `Machine` to those times.

python docs/calibrate.py time times.jsonl 1 2    # the seeds of `castwise bench`
python docs/calibrate.py fit times.jsonl         # needs no device, but SciPy

The file holds each launch's IR, so `fit` prices it with the estimates as they are today.
"""

import argparse
import contextlib
import fcntl
import json
import multiprocessing
import statistics

import numpy as np

import castwise as cw
from castwise.dialects import function, text
from castwise.passes.schedule import costs
from castwise.passes.schedule.applying import candidates_of
from castwise.runtime.selection import select_device
from castwise.runtime.tuning.survey import survey
from castwise.tools.bench.families import CPU_SIZE, FAMILIES, GPU_SIZE, generate

BEST, FORMS, MOST, HOPELESS = 4, 7, 14, 4
SHORTEST = 30e-6
"""Launches that take less are bound by the host."""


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


def errors(found, machine):
    """Of each launch, the logarithms of its modelled times over the real ones."""
    for _, target, timed in found:
        yield np.log([costs.seconds(c.works, target, machine) / real for c, real in timed])


def regrets(found, machine):
    """The time of the candidate that the machine would choose, over that of the fastest."""
    for _, target, timed in found:
        _, taken = min(timed, key=lambda each: costs.seconds(each[0].works, target, machine))
        yield taken / min(real for _, real in timed)


def fit(path):
    from scipy.optimize import least_squares

    found = list(launches(path))
    start = costs.CPU if found[0][1].cpu else costs.GPU

    def machine(logarithms):
        return costs.Machine(*map(float, np.exp(logarithms) * start))

    def residuals(logarithms):
        """What all the candidates of a launch share changes no choice, and so counts for less."""
        each = [e - 0.8 * e.mean() for e in errors(found, machine(logarithms))]
        return np.concatenate([*each, logarithms / 3])

    fitted = machine(least_squares(residuals, np.zeros(len(start)), loss="soft_l1", f_scale=0.1).x)
    print(f"{len(found)} launches, {sum(len(timed) for *_, timed in found)} times")
    for name, each in ("as it is", start), ("fitted", fitted):
        lost = list(regrets(found, each))
        print(f"{name}: {', '.join(f'{value:.3g}' for value in each)}")
        print(
            f"  choice over best: mean {statistics.geometric_mean(lost):.3f}, most {max(lost):.2f}"
        )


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
