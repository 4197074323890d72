"""Random scripts of operations, views and writes, for arrays outside `jit`."""

import random

import numpy as np

import castwise as cw

SHAPE = (6, 8)
DTYPES = ("f4", "f4", "f2", "f8", "i4", "i8", "i2", "u1", "?", "c8")
EXPRESSIONS = """
    {a} + {b}; {a} - {b}; {a} * {b}; {a} / {b}; {a} * {n}; {n} - {a}; {a} + {x}; {x} / {a}; {a} ** 2
    {a} < {b}; {a} == {n}; -{a}; abs({a}); {a} // {n}; {a} & {b}; {a} * host; {a} * np.float32({x})
    np.sqrt({a}); np.maximum({a}, {b}); np.where({a} > 1, {b}, {n}); np.clip({a}, 0, {n})
    {a}.astype('{t}'); {a}.copy(); {a}.real; {a}[::-1]; {a}[:]; {a}[{i}] + {b}
    {a}[:, {i}, None] * {b}; {a} - {b}.max(axis=0); {a} * {b}.min(); {a} + {b}[{i}, {i}]
    np.roll({a}, 1, 0); np.sort({a}); np.concatenate([{a}[1:], {b}[:1]])
    np.pad({a}[1:-1, 2:] + {b}[2:, :-2], 1); np.zeros_like({a}); np.full_like({a}, {n}) / {b}
    np.divmod({a}, {b})[1]; {a}.T.copy().T.copy(); {a}[order]
    {a}.reshape(8, 6).copy().reshape(-1, 8).copy(); ({a} > 2).sum(axis=0) * {b}
    np.split({a}, 2)[1].max() + {b}
"""
STATEMENTS = """
    {a} += {b}; {a} *= {n}; {a} -= {b}[{i}]; np.add({a}, {b}, out={c}); {a}[{i}] = {n}
    {a}[1:] = {b}[:-1]; {a}[:, {i}] += {b}[:, 0]; {a}[{a} > 2] = {n}; {a}[...] = {b}; host[{i}] += 1
    seen.append(np.asarray({a}).copy()); bump({a}); seen.append(complex({a}[{i}, {i}]))
"""


def _choices(text):
    return [each.strip() for line in text.strip().splitlines() for each in line.split(";")]


def script(seed, length=14):
    """Lines over the variables `a` to `d`. Some are errors for the dtypes that they meet."""
    rng, lines = random.Random(seed), []
    for _ in range(length):
        template = "{d} = " + rng.choice(_choices(EXPRESSIONS))
        if rng.random() < 0.3:
            template = rng.choice(_choices(STATEMENTS))
        names = {name: rng.choice("abcd") for name in "abcd"}
        numbers = {"n": rng.choice((1, 2, 3, 7, 300)), "x": rng.choice((0.1, 2.5, -1.5))}
        lines.append(template.format(**names, **numbers, i=rng.randrange(6), t=rng.choice(DTYPES)))
    return lines


@cw.jit
def _bump(x):
    x[0, 1] = 1


def outcome(seed, lines):
    """All that the script can observe: which lines raise what, and every value, as bytes."""
    rng, errors = np.random.default_rng(seed), []
    names = {"np": np, "seen": [], "bump": _bump, "order": cw.asarray([1, 0, 5, 5, 2, 3])}
    names["host"] = np.arange(8, dtype=np.float32)
    for name in "abcd":
        names[name] = cw.asarray((rng.random(SHAPE) * 9).astype(rng.choice(DTYPES)))
    for number, line in enumerate(lines):
        try:
            exec(line, names)
        except cw.Error as error:
            errors.append((number, type(error)))
    values = map(np.asarray, [*names["seen"], *(names[name] for name in "abcd")])
    return errors, [(each.dtype, each.shape, repr(each.tolist())) for each in values]
