"""Writes random time loops of slices, assignments, rolls and pads on integer grids."""

import linecache

import numpy as np

_PADS = ("constant", "edge", "reflect", "symmetric", "wrap")


def _slice(rng, length, count, stride):
    """One that takes `count` elements, mostly from near the start."""
    room = length - (count - 1) * stride
    start = int(rng.integers(min(room, 4) if rng.random() < 0.8 else room))
    stop = start + (count - 1) * stride + 1
    if rng.random() < 0.04:
        return f"{stop - 1}:{start - 1 if start else ''}:-{stride}"
    return f"{start}:{stop - length or ''}:{stride}"


def _alike(rng, shape, number):
    """So many keys that all select one shape."""
    axes = []
    for length in shape:
        kind, stride = rng.random(), 1 if rng.random() < 0.8 else int(rng.integers(2, 4))
        most = (length - 1) // stride + 1
        if kind < 0.2:
            places = [0, 1, -1, -2, int(rng.integers(length))]
            axes.append([str(rng.choice(places)) for _ in range(number)])
        elif kind < 0.35:
            axes.append([":"] * number)
        else:
            count = max(1, most - rng.integers(4)) if kind < 0.9 else rng.integers(1, most + 1)
            axes.append([_slice(rng, length, int(count), stride) for _ in range(number)])
    return [", ".join(key) for key in zip(*axes)]


def _statement(rng, shape):
    target, other, third = rng.choice(["u", "v"]), *rng.choice(["u", "v", "c"], 2)
    a, b, c = _alike(rng, shape, 3)
    axis, width = rng.integers(len(shape)), int(rng.integers(1, 3))
    before = ":, " * axis
    shifted = ", ".join(f"{(k := rng.integers(2 * width + 1))}:{k + n}" for n in shape)
    return rng.choice(
        [
            f"{target}[{a}] = {other}[{b}] + 3 * {third}[{c}]",
            f"{target}[{a}] += {other}[{b}] - {third}[{c}]",
            f"{target}[{a}] = {other}[{b}] * 2",
            f"{target}[{a}] = t + 5",
            f"{target} = {target} + np.roll({other}, {rng.integers(-3, 4)}, {axis})",
            f"{target} = {third} - np.pad({other}, {width}, '{rng.choice(_PADS)}')[{shifted}]",
            f"{target} = np.concatenate([{other}[{before}{width}:], "
            f"{third}[{before}:{width}]], {axis})",
            "u, v = v, u + 1",
        ]
    )


def stencil_program(rng, shape):
    """A function of three grids and a count of steps, and its source."""
    body = "".join(f"        {_statement(rng, shape)}\n" for _ in range(rng.integers(1, 5)))
    source = (
        "def program(u, v, c, steps):\n    u, v = u.copy(), v.copy()\n"
        f"    for t in range({rng.choice(['1', '3', 'steps', 'steps'])}):\n{body}    return u, v\n"
    )
    name, namespace = f"<stencil {hash(source)}>", {"np": np, "__name__": __name__}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["program"], source
