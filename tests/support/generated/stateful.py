"""Writes the Python around the arrays: state in containers, objects, closures and modules.

A seed gives a program and a sequence of calls, with changes between them. Plain Python and
`cw.jit` each run a copy of it. After every step the two must have the same results and the same
state, down to types and to which names share an object. All arithmetic is exact.

    python tests/support/generated/stateful.py FIRST_SEED COUNT [PROCESSES]
"""

import collections
import dataclasses
import linecache
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from textwrap import indent

import numpy as np

import castwise as cw

WORLD = """
import collections, contextlib, copy, dataclasses, functools, math, os, types
import numpy as np

def fresh(k):
    return place(((np.arange(4) * k + 1) % 7).astype(np.float32))

GAIN, COUNT, FIELD, LOG = 2.0, 1, fresh(2), []
TABLE = {"a": fresh(3), "n": 3.0, "inner": {"b": fresh(4), "m": 2}}
ROW = [fresh(5), 4.0]
TALLY = collections.defaultdict(int, hits=1)
RECENT = collections.deque(maxlen=3)
SPACE = types.SimpleNamespace(w=fresh(6), level=1.0)
settings = types.ModuleType("settings")
settings.rate, settings.mask = 3.0, fresh(1)
RNG = np.random.default_rng(5)

@dataclasses.dataclass(slots=True)
class Part:
    z: np.ndarray
    weight: float = 2.0

    def __add__(self, other):
        return self.z + other * GAIN

    def __iter__(self):
        yield self.z
        yield FIELD

@dataclasses.dataclass
class Record:
    p: np.ndarray
    steps: int = 0
    notes: list = dataclasses.field(default_factory=list)

@functools.cache
def ramp(n):
    return np.arange(n, dtype=np.float32)

@functools.singledispatch
def amount(value):
    return value

@amount.register
def _(value: np.ndarray):
    return value[::-1] + COUNT

@contextlib.contextmanager
def doubled():
    global GAIN
    old, GAIN = GAIN, GAIN * 2
    yield
    GAIN = old

def mix(a, b, scale=1.0):
    return (a * scale + b + settings.rate) % 7

def bump(array, by):
    array += by

def shift(array, by):
    array[1:] += array[:-1] % 2 + by[1:]

def put(holder, key, value):
    holder[key] = value

class Base:
    made = 0

    def nudge(self, by):
        self.t += by

def build():
    held, total = fresh(3), 0.0

    def peek():
        return held, total

    def poke(array=None, number=None):
        nonlocal held, total
        held, total = held if array is None else array, total if number is None else number

    class Model(Base):
        def __init__(self, k):
            self.u, self.v, self.t, self.__hidden = fresh(k), fresh(k + 1), 0.0, 1.0
            self.params = {"w": fresh(k + 2), "lr": 1.0}
            self.layers = [fresh(k + 3), fresh(k + 4)]
            self.part, self.history = Part(fresh(k + 5)), []

        @property
        def speed(self):
            return self.__hidden + self.t

        @speed.setter
        def speed(self, value):
            self.__hidden = value

        def nudge(self, by):
            super().nudge(by)
            Base.made += 1

METHODS
    return Model, peek, poke

Model, peek, poke = build()
model, spare = Model(1), Model(2)
options, pair, notes, record = {"g": fresh(4), "c": 2.0}, [fresh(1), fresh(2)], [], Record(fresh(5))
"""
HEADER = """
@jit
def {name}(self, x, k, options, pair, notes, record, fail):
    global GAIN, COUNT, FIELD
    nonlocal held, total
    a, b, n = x, x + 1, k
"""
ARRAYS = """self.u self.v self.params["w"] self.layers[0] self.layers[-1] self.part.z FIELD
    TABLE["a"] TABLE["inner"]["b"] ROW[0] SPACE.w settings.mask held options["g"] pair[0] pair[1]
    record.p spare.u vars(self)["v"]""".split()  # noqa: SIM905
NUMBERS = """self.t self.speed self.params["lr"] self.part.weight GAIN COUNT TABLE["n"] ROW[1] total
    TABLE["inner"]["m"] TALLY["hits"] SPACE.level settings.rate options["c"] record.steps Base.made
    spare.t""".split()  # noqa: SIM905
LOGS = ["self.history", "LOG", "RECENT", "notes", "record.notes"]

# In these, each capital letter between two dollars is filled in: A is an array, N a number, P and Q
# are places for an array, M a place for a number, L is a log and S a statement.
AN_ARRAY = [
    *["$P$"] * 8,
    *["x", "a", "b", "($A$ + $A$) % 7", "($A$ * $N$) % 11", "$A$[::-1] + 1", "mix($A$, $A$)"] * 2,
    "functools.partial(mix, scale=$N$)($A$, $A$)",
    "(lambda y: y + $N$)($A$) % 5",
    "sum(each * $N$ for each in self.layers) % 7",
    "sum([each for each in self.params.values()], x) % 7",
    'getattr(self, "uv"[int(COUNT) % 2])',
    'TABLE.get("extra", $A$)',
    "ramp(4) + $A$",
    "amount($A$)",
    "(self.part + $A$) % 7",
    "np.stack([*self.part]).sum(0) % 7",
    "$P$[(x % 4).astype(int)]",
    "np.maximum.reduce([$A$, $A$])",
    "np.full(4, $N$, np.float32) % 7",
    "peek()[0]",
    "dataclasses.replace(record, steps=1).p + 1",
    "copy.copy(self).u + 1",
]
A_NUMBER = [
    *["$M$"] * 8,
    *["k", "n", "2", "($N$ + $N$) % 5", "($N$ * $N$) % 3"] * 2,
    "len($L$) % 3",
    'getattr(self, "bias", 0)',
    "int($N$)",
    "math.floor($N$ / 2)",
    "max($N$, $N$)",
    "amount($N$)",
    "(1 if $P$ is $P$ else 2)",
    '("extra" in TABLE) + isinstance($A$, np.ndarray) + (type($N$) is float)',
    "len(TABLE)",
]
RARE_NUMBERS = ['int(os.environ["CASTWISE_TEST_LEVEL"])', "int(RNG.integers(5))"]
STATEMENTS = [
    *["$P$ = ($A$ + 1) % 7", "$M$ = $N$", "$M$ += $N$ % 3", "$P$ += $A$ % 3"] * 3,
    *["a = $A$", "b = $P$", "n = $N$", "$P$[1:3] = $A$[:2] % 5", "$L$.append($A$.sum())"] * 2,
    "$P$ = $Q$",
    "$P$, $Q$ = $Q$, $P$",
    "$P$[0] = $N$ % 7",
    "$P$[1:] += $A$[:3] % 2",
    "shift($P$, $A$ % 2)",
    "c = np.outer(ramp(2), ramp(4))\nb = c[1]\nc[1] += $A$\nc[:, 0] = $N$\nb = b + c[0]",
    "b = $P$\nb[2:] += 1",
    "c = $P$[1:]\n$P$[1] = 3\na = x + c[0]",
    "bump($P$, $A$ % 2)",
    "np.add($A$ % 3, 1, out=$P$)",
    "np.copyto($P$, $A$ % 5)",
    "$L$.append(($N$, $A$ + 1))",
    "$L$.extend([$N$, 'text'])",
    'put(TABLE, "extra", $A$ + 1)',
    'TABLE.pop("extra", None)',
    'TALLY[f"k{int(k) % 2}"] += 1',
    'setattr(self, "bias", $N$)',
    'if hasattr(self, "bias"):\n    del self.bias',
    "self.params.update(w=$A$ + 1)",
    "self.layers.reverse()",
    "for k2, (a, b) in enumerate([self.part]):\n    n = n + k2",
    "self.part = Part($A$ + 1, $N$)",
    "self.nudge($N$ % 2)",
    "poke($A$ + 1, $N$)",
    "for each in self.layers:\n    each += $N$ % 2",
    "for key in options:\n    options[key] = (options[key] + 1) % 5",
    "for _ in range(int($N$) % 3):\n$S$",
    "if $N$ % 2:\n$S$\nelse:\n$S$",
    "with doubled():\n$S$",
    "try:\n    n = 6 // ($N$ % 2)\nexcept ZeroDivisionError:\n$S$",
    'try:\n    a = TABLE["extra"]\nexcept KeyError:\n$S$',
    "def inner():\n    nonlocal n\n    n = $N$\ninner()",
    "match record:\n    case Record(steps=0):\n        n = 1\n    case Record(p=a):\n        pass",
]
CHANGES = [
    *["$P$ = fresh($K$)", "$P$[$K$ % 4] = $K$", "$M$ = $K$.0", "$M$ = $K$"] * 3,
    "$P$ = $Q$",
    "$P$ = $Q$[::-1]",
    "model, spare = spare, model",
    "model = Model($K$)",
    "spare = model",
    "record = Record(fresh($K$))",
    "options = self.params | options",
    "pair = self.layers",
    "notes = LOG",
    "$L$.clear()",
    'TABLE["extra"] = fresh($K$)',
    'TABLE["inner"] = {"b": fresh($K$), "m": $K$}',
    "self.bias = $K$",
    "poke(fresh($K$), $K$.0)",
    "mix.__defaults__ = ($K$.0,)",
    "bump.__code__ = (lambda array, by: array.__iadd__(by + $K$)).__code__",
    "Base.nudge = lambda self, by: setattr(self, 't', $K$.0)",
    'os.environ["CASTWISE_TEST_LEVEL"] = "$K$"',
]
STATE = """GAIN COUNT FIELD LOG TABLE ROW TALLY RECENT SPACE settings.rate settings.mask
    Base.made peek() model spare options pair notes record RNG.bit_generator.state
""".split()  # noqa: SIM905


class Writer:
    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        # A few places for each program, so that its statements meet.
        self.arrays, self.numbers = chance.sample(ARRAYS, 5), chance.sample(NUMBERS, 4)
        self.rare = RARE_NUMBERS if chance.random() < 0.15 else []
        self.on_device = chance.random() < 0.25

    def filled(self, template, depth=0, outside=False):
        choose = self.random.choice
        arrays = [each for each in self.arrays if not (outside and each == "held")]
        numbers = [each for each in self.numbers if not (outside and each == "total")]
        fixed = dict(zip("PQ", self.random.sample(arrays, 2)))
        fixed |= {"M": choose(numbers), "L": choose(LOGS), "K": str(self.random.randrange(7))}
        parts = template.split("$")
        for k, letter in list(enumerate(parts))[1::2]:
            if letter == "S":
                parts[k] = indent(self.filled(choose(STATEMENTS[:22]), depth + 1), "    ")
            elif letter == "A":
                parts[k] = (
                    f"({self.filled(choose(AN_ARRAY[: 11 if depth > 1 else None]), depth + 1)})"
                )
            elif letter == "N":
                choices = A_NUMBER[:11] if depth > 1 else A_NUMBER + self.rare
                parts[k] = f"({self.filled(choose(choices), depth + 1)})"
            else:
                parts[k] = fixed[letter]
        return "".join(parts)

    def method(self, name):
        count = self.random.randint(1, 5)
        body = [self.filled(self.random.choice(STATEMENTS)) for _ in range(count)]
        body += ["if fail:\n    raise LookupError", self.filled("return ($A$ + a) % 13, $N$")]
        return indent(HEADER.format(name=name) + indent("\n".join(body), "    "), " " * 8)

    def program(self):
        return WORLD.replace("METHODS", self.method("first") + "\n" + self.method("second"))

    def steps(self):
        for _ in range(8):
            if self.random.random() < 0.6:
                change = self.filled(self.random.choice(CHANGES), outside=True)
                yield change.replace("self.", "model.").replace("(self)", "(model)")
            name = "first" if self.random.random() < 0.75 else "second"
            x = self.random.choice(["fresh(3)"] * 8 + ["model.u", "FIELD"])
            k, fail = float(self.random.randrange(4)), self.random.random() < 0.08
            yield f"result = model.{name}({x}, {k}, options, pair, notes, record, {fail})"


def described(value, seen):
    """Plain data that is equal for equal values. With `seen`, objects are numbered too."""
    if isinstance(value, cw.Array | np.ndarray | np.generic):
        number = seen.setdefault(id(value), len(seen)) if value.ndim and seen is not None else None
        return number, value.dtype.name, np.asarray(value).tolist()
    if value is None or type(value) in (int, float, bool, str):
        return type(value).__name__, value
    if seen is not None and type(value) is not tuple:
        if id(value) in seen:
            return seen[id(value)]
        seen[id(value)] = len(seen)
    if isinstance(value, tuple | list | collections.deque):
        items = enumerate(value)
    elif dataclasses.is_dataclass(value):
        items = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    else:
        items = (value if isinstance(value, dict) else vars(value)).items()
    return type(value).__name__, [(key, described(item, seen)) for key, item in items]


def state_of(world):
    seen, values = {}, [eval(name, world) for name in STATE]
    return {name: described(value, seen) for name, value in zip(STATE, values)}


def _run(text, file, world):
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), world)


def outcome(seed):
    """ "same", or "refused" with the reason. A silent difference raises AssertionError."""
    writer = Writer(seed)
    text, done = writer.program(), []
    plain = {"jit": lambda f: f, "place": lambda a: a, "__name__": __name__}
    ours = {**plain, "jit": cw.jit, "place": cw.asarray if writer.on_device else plain["place"]}
    for world in (plain, ours):
        _run(text, f"<program {seed}>", world)
    _run('os.environ["CASTWISE_TEST_LEVEL"] = "1"', "<start>", plain)
    for k, step in enumerate(writer.steps()):
        done.append(step)
        file, fails, result = f"<step {seed}.{k}>", step.endswith("True)"), "same"
        try:
            _run(step, file, ours)
        except cw.Error as error:
            result = f"refused: {error.message}"
        except LookupError:
            assert fails, report(text, done)
        else:
            assert not fails, report(text, done)
            _run(step, file, plain)
        if fails or result != "same":  # it has written nothing, but a draw cannot be taken back
            plain["RNG"].bit_generator.state = ours["RNG"].bit_generator.state
        got, wanted = (
            state_of(w) | {"result": described(w.get("result"), None)} for w in (ours, plain)
        )
        wrong = [
            f"{name}: {got[name]}\nnot {wanted[name]}" for name in got if got[name] != wanted[name]
        ]
        assert not wrong, "\n".join([report(text, done), *wrong[:2]])
        if result != "same":
            return result
    return "same"


def report(text, steps):
    methods = text[text.index("        @jit") : text.index("    return Model")]
    return "\n".join([methods, *steps])


def _tried(seed):
    try:
        return outcome(seed)
    except Exception as error:
        print(f"Seed {seed}: {type(error).__name__}: {error}\n", flush=True)
        return "DIFFERENT" if isinstance(error, AssertionError) else "FAILED"


if __name__ == "__main__":
    first, count, processes = (*map(int, sys.argv[1:]), 1)[:3]
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        tally = collections.Counter(pool.map(_tried, range(first, first + count), chunksize=10))
    for kind, number in tally.most_common():
        print(number, kind)
    sys.exit(bool(tally["DIFFERENT"] or tally["FAILED"]))
