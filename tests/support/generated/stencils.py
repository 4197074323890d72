"""Random time loops of stencils, in the forms that people write, whose results are exact.

`python tests/support/generated/stencils.py SEED` prints one.
"""

import linecache
import random
import sys

import numpy as np

_DTYPES = ["float32"] * 4 + ["float64", "float16", "uint8", "int32", "bool"]
_PADS = ["constant", "edge", "wrap", "reflect", "symmetric"]


def _cut(low, high):
    return f"{low or ''}:{-high or ''}"


class _Writer:
    def __init__(self, seed, points, double):
        self.random = pick = random.Random(seed)
        self.rank = pick.choice([1, 2, 2, 2, 2, 3])
        side = round(points ** (1 / self.rank))
        self.shape = [pick.randint(side, side * 3 // 2) for _ in range(self.rank)]
        if self.rank > 1 and pick.random() < 0.3:  # one axis is shorter than a halo
            short, other = pick.sample(range(self.rank), 2)
            few = pick.randint(3, 9)
            self.shape[other] = self.shape[other] * self.shape[short] // few + 1
            self.shape[short] = few
        if pick.random() < 0.4:
            self.shape[-1] += -self.shape[-1] % 4
        self.dtype = pick.choice([each for each in _DTYPES if double or each != "float64"])
        self.floats = self.dtype.startswith("float")
        self.fields = ["u", "v", "w"][: pick.choice([1, 1, 2, 2, 3])]
        self.radius = 1 if self.rank == 3 or min(self.shape) < 6 else pick.choice([1, 1, 2])
        self.before, self.body = [], []

    def offset(self):
        pick, radius = self.random, self.radius
        if pick.random() < 0.3:
            return [pick.randint(-radius, radius) for _ in self.shape]
        axis = pick.randrange(self.rank)
        return [pick.choice([-radius, -1, 1, radius]) * (k == axis) for k in range(self.rank)]

    def formula(self, read, own):
        """`read(name, offset)` spells a neighbour, and `own(name)` the point itself."""
        pick = self.random
        terms = [read(pick.choice(self.fields), self.offset()) for _ in range(pick.randint(2, 4))]
        terms.append(own(pick.choice(self.fields)))
        if pick.random() < 0.4:
            given = read("c", self.offset()) if pick.random() < 0.3 else own("c")
            terms[0] = f"({terms[0]} {'&' if self.dtype == 'bool' else '*'} {given})"
        if self.dtype == "bool":
            return " ^ ".join(terms)
        if not self.floats:
            return " + ".join(terms) + pick.choice(["", " + 1", " + pulse[t]"])
        total = f"({' + '.join(terms)}) * {0.98 / len(terms):.3f}"
        extra = ["", "", " + pulse[t] * 0.125", " + t % 3", " + level"]
        return pick.choice([total, total, f"np.abs({total} - 0.25)"]) + pick.choice(extra)

    def rolled(self, target):
        def read(name, offset):
            if self.random.random() < 0.3:
                return f"np.roll({name}, {tuple(offset)}, {tuple(range(self.rank))})"
            for axis, by in enumerate(offset):
                name = f"np.roll({name}, {by}, {axis})" if by else name
            return name

        self.body.append(f"{target} = {self.formula(read, str)}")

    def _window(self, name, offset):
        return f"{name}[{', '.join(_cut(self.radius + by, self.radius - by) for by in offset)}]"

    def _inner(self, name):
        return self._window(name, [0] * self.rank)

    def sliced(self, target):
        value, form = self.formula(self._window, self._inner), self.random.randrange(3)
        if form == 0:
            self.body.append(f"{self._inner(target)} = {value}")
        elif form == 1:
            self.body += [f"new = {target}.copy()", f"{self._inner('new')} = {value}"]
            self.body.append(f"{target} = new")
        else:
            spare = f"spare{len(self.before)}"
            self.before.append(f"{spare} = c.copy()")
            self.body.append(f"{self._inner(spare)} = {value}")
            self.body.append(f"{target}, {spare} = {spare}, {target}")

    def padded(self, target):
        mode = self.random.choice(_PADS)

        def read(name, offset):
            if (line := f"p{name} = np.pad({name}, {self.radius}, {mode!r})") not in lines:
                lines.append(line)
            return self._window(f"p{name}", offset)

        lines = []
        value = self.formula(read, str)
        self.body += [*lines, f"{target} = {value}"]

    def staggered(self, target):
        """A flux between the points, which lasts from step to step, as in FDTD."""
        lead = ":, " * self.random.randrange(self.rank)
        flux, source = f"flux{len(self.before)}", self.random.choice(self.fields)
        minus, scale = ("^", "") if self.dtype == "bool" else ("-", " * 0.25" * self.floats)
        self.before.append(f"{flux} = c[{lead}1:].copy()")
        for name, cut, other in (flux, ":", source), (target, "1:-1", flux):
            slope = f"({other}[{lead}1:] {minus} {other}[{lead}:-1]){scale}"
            self.body.append(f"{name}[{lead}{cut}] {minus}= {slope}")

    def border(self, target):
        pick = self.random
        lead = ":, " * pick.randrange(self.rank)
        end, near, far = pick.choice([(0, 1, -2), (-1, -2, 1)])
        source = pick.choice([f"{target}[{lead}{near}]", f"{target}[{lead}{far}]", "1", "pulse[t]"])
        self.body.append(f"{target}[{lead}{end}] = {source}")

    def source(self, target):
        places = (self.random.choice([f"u.shape[{k}] // 2", "1", "-1"]) for k in range(self.rank))
        self.body.append(f"{target}[{', '.join(places)}] += pulse[t]")

    def write(self):
        pick = self.random
        forms = [self.rolled, self.sliced, self.sliced, self.padded, self.staggered]
        for target in self.fields:
            pick.choice(forms)(target)
            for _ in range(pick.choice([0, 0, 1, 2])):
                pick.choice([self.border, self.border, self.source])(pick.choice(self.fields))
        if self.fields[1:] and pick.random() < 0.3:
            self.body.append("u, v = v, u")
        if any("level" in line for line in self.body):
            self.before.append("level = pulse[0]")
            self.body.append("level = level * pulse[t]")
        self.steps = pick.choice([9, 13, 16, 23])
        count = pick.choice(["steps", "len(pulse)", self.steps])
        names = ", ".join(self.fields)
        lines = [f"{name} = {name}.copy()" for name in self.fields] + self.before
        lines += [f"for t in range({count}):", *(f"    {line}" for line in self.body)]
        lines.append(f"return {names},")
        return f"def program({names}, c, pulse, steps):\n" + "".join(f"    {x}\n" for x in lines)


def stencil_loop(seed, points, double=True):
    """A function, its source and its arguments, whose arrays have at least about `points`."""
    writer, data = _Writer(seed, points, double), np.random.default_rng(seed)
    source, name, scope = writer.write(), f"<stencil {seed} {points} {double}>", {"np": np}
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope)

    def array(shape):
        values = data.random(shape) if writer.floats else data.integers(0, 7, shape)
        return (values % 2 if writer.dtype == "bool" else values).astype(writer.dtype)

    arrays = [array(writer.shape) for _ in [*writer.fields, "c"]]
    return scope["program"], source, (*arrays, array(writer.steps), writer.steps)


if __name__ == "__main__":
    print(stencil_loop(int(sys.argv[1]), 2**12)[1])
