"""Writes a program a statement at a time, running each in NumPy to learn what may follow."""

import math
from random import Random

import numpy as np
from all_dtypes import BF16, C32, NAMES
from hypothesis import strategies as st

from castwise.ir import dtypes
from generated import templates
from generated.case import REFUSED_BY_NUMPY, Case, Program, names_in, namespace, quietly

DTYPES = {dtype: {"bool": "b8"}.get(name, name) for dtype, name in NAMES.items()}
INEXACT = [dtype for dtype in DTYPES if dtypes.is_inexact(dtype)]
REAL = [dtype for dtype in DTYPES if not dtypes.is_complex(dtype)]
LAYOUTS = "fortran rolled reversed strided offset unaligned swapped broadcast".split()  # noqa: SIM905
SMALL = (1, 2, 3, 3, 4, 5, 7, 8, 16, 17, 31, 33, 64, 67)
LARGE = (129, 256, 1000, 1031, 4096, 4099, 16_385, 50_257, 65_536, 300_007)


class Holes(dict):
    """Fills each hole of one template when it is first met. `a` is the variable worked on."""

    def __init__(self, writer, name):
        super().__init__(a=name)
        self.writer, self.random = writer, writer.random
        self.subject = writer.values[name]
        self.shape, self.kind = self.subject.shape, dtypes.supported(self.subject.dtype)

    def __missing__(self, hole):
        text = getattr(self, hole)()
        if hole in ("b", "axis", "axes", "square"):
            self[hole] = text
        return text

    def pick(self, *choices):
        return self.random.choice(choices)

    def broadcast_size(self):
        shapes = [self.writer.values[name].shape for name in names_in(self.get("b", ""))]
        return math.prod(np.broadcast_shapes(self.shape, *shapes))

    def any(self):
        return self.beside(self.writer.variable())

    def beside(self, name):
        if not self.writer.strict:
            return name
        if dtypes.is_integer(self.kind) and self.writer.values[name].dtype.kind not in "biu":
            raise TypeError
        return f"{name}.astype({self['a']}.dtype)"

    def b(self):
        """A variable that broadcasts with `a`."""

        def fits(name):
            pairs = zip(self.writer.values[name].shape[::-1], self.shape[::-1])
            return all(a == b or 1 in (a, b) for a, b in pairs)

        others = [name for name in self.writer.arrays if name != self["a"] and fits(name)]
        return self.beside(self.pick(*others * 3, self["a"]))

    def x(self):
        return self["b"] if self.random.random() < 0.7 else self.number()

    def number(self):
        whole = self.subject.dtype.kind in "biu" and self.random.random() < 0.8
        text = str(self.pick(0, 1, 2, 3, 7, -1, 100) if whole else self.pick(0.5, 0.1, -1.5, 2, 1))
        if self.random.random() < 0.2 and self.writer.flavour != "gradient":
            return self.writer.add_argument(text)
        return f"({text})" if text[0] == "-" else text

    def integer(self):
        if self.subject.dtype.kind not in "biu":
            raise TypeError
        return self["a"]

    def plain(self):
        """NumPy's statistics and products do not know that ml_dtypes' types are inexact."""
        if self.subject.dtype in (BF16, C32):
            raise TypeError
        return self.tame()

    def real(self):
        """NumPy's `real` of complex32 is still complex."""
        if self.subject.dtype == C32:
            raise TypeError
        return f"{self['a']}.real"

    def spectral(self):
        """NumPy's `irfft` of nothing gives what was in memory, and it scales float16 in float16."""
        if not self.subject.size or self.kind == dtypes.F16:
            raise ValueError
        return self.plain()

    def tame(self):
        """NumPy divides a complex sum by a complex count, which spreads NaN to the other part."""
        if dtypes.is_complex(self.kind) and not np.isfinite(np.sum(abs(self.subject))):
            raise ValueError
        return self["a"]

    def matrix(self):
        """`np.triu` makes a square of a vector, which may not fit in memory."""
        if len(self.shape) == 1:
            self.writer.check_size(self.shape[0] ** 2)
        return self["a"]

    def square(self):
        """A matrix with a dominant, positive diagonal."""
        n = self.pick(1, 2, 3, 3, 4, 6)
        dtype = "f64" if self.writer.flavour == "gradient" else "f32"
        if not self.subject.size:
            raise ValueError
        elements = f"np.resize({self['a']}.real, ({n}, {n})).astype({dtype})"
        return f"(np.tanh(np.nan_to_num({elements})) + np.diag(np.arange(9, {9 + 9 * n}, 9, f32)))"

    def dtype(self):
        return DTYPES[self.pick(*self.writer.dtypes)]

    def same_width(self):
        width = self.subject.dtype.itemsize
        return DTYPES[self.pick(*(d for d in DTYPES if d.kind in "iu" and d.itemsize == width))]

    def cast(self):
        dtype, source = self.pick(*self.writer.dtypes), self["a"]
        if dtypes.is_integer(dtype) and dtypes.is_inexact(self.kind):
            # Out of range, NumPy leaves the result to the processor.
            source = f"np.fmin(np.fmax({source}.astype(c64).real, 0), 127)"
        return f"{source}.astype({DTYPES[dtype]})"

    def axis(self):
        return self.random.randrange(-len(self.shape), len(self.shape))

    def axes(self):
        rank = len(self.shape)
        if not rank or self.random.random() < 0.2:
            return None
        some = tuple(self.random.sample(range(rank), self.random.randint(1, rank)))
        return self.pick(some, self.axis(), 0, -1)

    def permutation(self):
        return self.random.sample(range(len(self.shape)), len(self.shape))

    def reshaped(self):
        factor = self.pick(*(k for k in (1, 2, 3, 4, 7, 16) if self.subject.size % k == 0))
        return self.pick((-1, factor), (factor, -1), self.shape[::-1], (*self.shape[:1], -1))

    def index(self):
        def one(extent):
            start, stop = (self.pick("", "", 1, 2, -1, -3, extent // 2) for _ in "ab")
            step = self.pick("", "", 2, 3, -1, -2)
            element = self.random.randrange(-extent, extent) if extent else ":"
            return str(self.pick(":", "1:", ":-1", f"::{step}", f"{start}:{stop}:{step}", element))

        parts = [one(extent) for extent in self.shape[: self.pick(1, 2, 4, 4)]]
        if not parts or self.random.random() < 0.2:
            parts.insert(self.random.randint(0, len(parts)), self.pick("None", "..."))
        return ", ".join(parts)

    def positions(self):
        extent = self.shape[0]
        return [self.random.randrange(-extent, extent) for _ in range(self.pick(1, 3, 18))]

    def flag(self):
        return self.pick(False, True)

    def bit(self):
        return self.pick(0, 1)

    def small(self):
        return self.pick(-2, -1, 0, 1, 2)

    def count(self):
        return self.pick(1, 2, 3)

    def power(self):
        return self.pick(2, 3, 4, -1, -2, 0.5, 1.5, 0.4)

    def padding(self):
        return repr(self.pick("constant", "constant", "edge", "wrap", "reflect"))

    def boundary(self):
        return repr(self.pick("reflect", "constant", "nearest", "mirror", "wrap"))


class Writer:
    def __init__(self, random, names, strict, limit):
        self.random, self.names, self.strict, self.limit = random, names, strict, limit
        self.flavour = random.choice(["exact"] * 3 + ["rounded"] * 5 + ["gradient"] * 2)
        # NumPy's complex products use fused multiply-adds on some processors.
        pool = {"exact": REAL, "rounded": list(DTYPES), "gradient": INEXACT}[self.flavour]
        self.dtypes = [*pool, dtypes.F32, dtypes.F32, dtypes.F16]
        self.values = namespace()
        self.arguments, self.statements, self.arrays = {}, [], []

    def variable(self):
        """Mostly a recent one, so that chains grow."""
        return self.arrays[-1 - min(int(self.random.expovariate(0.7)), len(self.arrays) - 1)]

    def add_argument(self, maker):
        name = f"x{next(self.names)}"
        self.arguments[name], self.values[name] = maker, eval(maker, self.values)
        return name

    def shape(self):
        random = self.random
        shape = [
            random.choice(SMALL) for _ in range(random.choice([0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 4]))
        ]
        luck = random.random()
        if shape and luck < 0.05:
            shape[random.randrange(len(shape))] = 0
        elif shape and luck < 0.45 and self.flavour != "gradient":
            shape[random.randrange(len(shape))] = random.choice(
                [n for n in LARGE if n <= self.limit]
            )
        while math.prod(shape) > (self.limit if self.flavour != "gradient" else 2000):
            axis = min((k for k in range(len(shape)) if shape[k] > 1), key=shape.__getitem__)
            shape[axis] //= 2
        return shape

    def add_arrays(self):
        random, shape = self.random, self.shape()
        dtype = random.choice(self.dtypes)
        styles = ["whole"] * (8 if math.prod(shape) > 2000 else 1) + ["normal", "positive", "edges"]
        style = "normal" if self.flavour == "gradient" else random.choice(styles)
        for _ in range(random.randint(1, 3)):
            own = [
                1 if random.random() < 0.3 else n for n in shape[random.randint(0, len(shape)) :]
            ]
            own = own if self.arrays and random.random() < 0.4 else shape
            layout = "c" if random.random() < 0.6 else random.choice(LAYOUTS)
            seed, name = random.randrange(1000), DTYPES[dtype]
            maker = f"make({seed}, {tuple(own)}, {name}, {style!r}, {layout!r}, growth)"
            self.arrays.append(self.add_argument(maker))
            if random.random() < 0.5 and not self.strict:
                dtype = random.choice(self.dtypes)

    def add_statement(self):
        """False if NumPy refuses the one that was drawn, or it is of no use."""
        group = self.random.choices(["arithmetic", "reduction", "view", "mutation"], [9, 4, 4, 2])[
            0
        ]
        groups = {**templates.FLAVOURS[self.flavour], "view": templates.VIEWS}
        template = self.random.choice(groups.get(group, templates.MUTATIONS))
        known = dict(self.arguments)
        try:
            text = template.format_map(holes := Holes(self, self.variable()))
            if group == "mutation":
                if not isinstance(holes.subject, np.ndarray):
                    raise TypeError
                exec(text, self.values)
                self.arrays.append(holes["a"])
            else:
                if "outer" in text or "@" in text:  # refuse it before it is computed
                    self.check_size(
                        math.prod(self.values[name].size for name in names_in(text)) // 64
                    )
                self.check_size(holes.broadcast_size())
                value = eval(text, self.values)
                self.check_size(value.size)
                if dtypes.supported(value.dtype) not in self.dtypes:
                    raise TypeError
                if not value.size and holes.subject.size and self.random.random() < 0.9:
                    raise ValueError
                self.arrays.append(name := f"v{next(self.names)}")
                self.values[name], text = value, f"{name} = {text}"
        except REFUSED_BY_NUMPY:
            self.arguments = known
            return False
        self.statements.append(text)
        return True

    def check_size(self, size):
        if size > 2 * self.limit:
            raise ValueError

    def program(self):
        self.add_arrays()
        before = {name: self.values[name].tobytes() for name in self.arrays}
        with quietly():
            for _ in range(self.random.randint(2, 9)):
                while not self.add_statement():
                    pass
        text = "\n".join(line.partition(" = ")[2] or line for line in self.statements)
        ends = [name for name in self.arrays if name not in text and name not in before]
        changed = [name for name, data in before.items() if self.values[name].tobytes() != data]
        results = list(dict.fromkeys([*ends[-3:], self.arrays[-1], *changed]))
        return Program(self.flavour, self.arguments, self.statements, results)


def _features(random, target):
    """The device as it is, or posing as a lesser one or as the other kind."""
    features = {}
    if random.random() < 0.5:
        if target.cpu:
            features |= {"cpu": False, "vector_bytes": 16}
            features["max_group"] = min(target.max_group, random.choice([1, 64, 256, 256, 1024]))
        elif not target.max_iterations:  # Rusticl takes minutes to build long vectors
            features |= random.choice([{"ptx": False}, {"cpu": True, "vector_bytes": 64}])
    if target.name == "intel-cpu":  # the one driver at hand that can compute in half
        features["half"] = True
    for name in ("half", "double", "fma", "exact_division"):
        if features.get(name, getattr(target, name)) and random.random() < 0.15:
            features[name] = False
    return features


def write_case(random, target, programs, limit):
    options = {
        "promotion": random.choice(["numpy"] * 5 + ["stable"] * 4 + ["strict"]),
        "fp64": random.choice(["auto"] * 8 + ["demote", "emulate"]),
        "fast_math": random.random() < 0.08,
    }
    names, strict = iter(range(100, 1000)), options["promotion"] == "strict"
    written = [Writer(random, names, strict, limit).program() for _ in range(programs)]
    features, on_device = _features(random, target), random.random() < 0.15
    return Case(written, options, features, on_device, random.choice([0, 0, 0, 1, 4, 16]))


def cases(target, salt, programs=3, limit=400_000):
    """Hypothesis draws the seeds. It starts every run with the same few, hence the `salt`."""
    randoms = st.integers(min_value=0).map(lambda seed: Random(f"{salt}/{seed}"))
    return randoms.map(lambda random: write_case(random, target, programs, limit))
