"""Writes the text of a random function with loops, branches and moving slices.

`x`, `y` and `k` have n elements, `e` has n + 1, `a` and `b` are n by m with m >= n, and `c` is 3 by
n by m. `k` holds indices, and `e` rising ones. `z` has another dtype. Most indices are in range.
"""

import re
from textwrap import indent
from typing import NamedTuple

HELPERS = """
def nearer(first, second):
    if first == second:
        return first
    return second if abs(first) > abs(second) else first

def find(items, wanted):
    for place, item in enumerate(items):
        if item == wanted:
            return place
    return -1

def halvings(number):
    count = 0
    while number > 1:
        number, count = number // 2, count + 1
    return count

def spread(items, value):
    for place in range(1, len(items)):
        if items[place - 1] != value:
            items[place] = items[place - 1]
        value = items[len(items) - place]
"""
ARGUMENTS = ("x", "y", "z", "a", "b", "c", "k", "e", "steps")
STARTS = {
    "s": ("x[0]", "x[0]", "x[-1]", "0"),
    "t": ("y[0]", "y[0]", "1"),
    "p": ("0", "1"),
    "q": ("0", "3"),
    "h": ("0.0", "0.5"),
    "flag": ("False",),
    "w": ("y.copy()", "x + y"),
    "r": ("y.copy()",),
    "log": ("[]",),
}
"""The variables that loops carry: two elements, an index, a Python int, float and bool, an array,
an array that shrinks, and a list."""


class Counter(NamedTuple):
    name: str
    margin: int = 0
    """It can be moved this far up, and stay an index."""


class Scope(NamedTuple):
    counters: tuple[Counter, ...] = ()
    elements: tuple[str, ...] = ()
    depth: int = 0
    """How many loops lie around."""
    nesting: int = 0
    """How many loops and branches lie around."""

    def inside(self, *counters, elements=()):
        return Scope(
            self.counters + counters, self.elements + elements, self.depth + 1, self.nesting + 1
        )


class Expressions:
    """`kind` is the data's dtype kind. `rounded` programs round at each store, and sum nothing."""

    def __init__(self, random, kind, *, half, rounded, mixed):
        self.random, self.kind, self.half = random, kind, half
        self.rounded, self.mixed = rounded, mixed
        self.wild = random.random() < 0.45
        """Some indices are not affine, or come from data."""
        self.careless = random.random() < 0.12
        """Some indices are out of range."""
        self.arrays = random.sample(["x", "y", "a", "a", "b", "x", "a", "c"], random.randint(1, 3))
        self.target = None

    def one(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def counter(self, scope):
        return self.one(*scope.counters[-2:], *scope.counters) if scope.counters else Counter("2")

    def index(self, scope, counter=None):
        i, margin = counter or self.counter(scope)
        j = self.counter(scope).name
        if self.careless and self.chance(0.15):
            return self.one(f"{i} + {margin + 1}", f"{i} + {j}", f"k[{i}] + 2", f"{i} - n - 1")
        if self.wild and self.chance(0.3):
            return self.one(
                *(f"k[{i}]", "p", f"{i} // 2", f"({i} + {j}) % n", f"2 * {i} % n", f"{i} - {j}"),
                *(f"min({i} + 1, n - 1)", f"max({i} - 2, 0)", f"{i} % 2", f"-{i}", f"{i} - 3"),
            )
        if self.chance(0.15):
            return self.one("0", "1", "-1", f"n - 1 - {i}", j)
        offset = self.random.randint(-margin, margin) if self.chance(0.7) else 0
        return f"{i} {'+-'[offset < 0]} {abs(offset)}" if offset else i

    def array(self):
        return self.target if self.target and self.chance(0.5) else self.one(*self.arrays)

    def select(self, array, scope, *slices):
        """An element, a vector or a block. Mostly the outer counter goes with the first axis."""
        rank = {"a": 2, "b": 2, "c": 2}.get(array, 1)
        counters = (None, None, *scope.counters)[-rank:] if self.chance(0.8) else [None] * rank
        parts = [self.index(scope, counter) for counter in counters]
        for axis, each in zip(sorted(self.random.sample(range(rank), len(slices))), slices):
            parts[axis] = self.one(*each)
        if array == "c":
            parts.insert(0, self.one("0", "1", f"{self.counter(scope).name} % 3"))
        return f"{array}[{', '.join(parts)}]"

    def slices(self, scope):
        """Some slices of one length."""
        (i, margin), j = self.counter(scope), self.counter(scope).name
        families = [
            (":n",),
            (": n - 2", "1 : n - 1", "2:n"),
            (f":{i}", f"1 : {i} + 1", f"n - {i} : n", f"{i}:0:-1"),
            (f": {i} + 1", f"{i}::-1"),
            (f"{i} + 1 : n", f"{i} : n - 1", f": n - {i} - 1"),
            (f"{i}:n", f": n - {i}"),
            (f"{j}:{i}", f"{j} + 1 : {i} + 1"),
            (f"{i} : min({i} + 4, n)",),
            (f"{i}:n:2",),
        ]
        families += [(f"{i} : {i} + 2", f"{i} - 1 : {i} + 1", ":2")] * 2 * (margin > 0)
        if self.wild:
            families += [(f"e[{i}] : e[{i} + 1]",), (f"k[{i}] : p",), (f"max({i} - 2, 0) : {i}",)]
        return self.one(*families)

    def combined(self, operand, scalar):
        text = operand()
        for _ in range(self.one(0, 1, 1, 1, 2)):
            forms = ["({} + {})", "({} - {})"] * 3
            if self.kind == "b":
                forms = ["({} ^ {})", "({} ^ {})", "({} | {})", "({} & {})"]
            elif self.kind != "c":
                forms += ["({} * {})", "(2 * {} + {})", "abs({} - {})"]
                forms += ["max({}, {})", "min({}, {})"] if scalar else ["np.maximum({}, {})"]
                forms += ["({} ^ {})"] * (self.kind in "iu")
            if (other := operand()) != text:
                text = self.one(*forms).format(text, other)
        return text

    def element(self, scope):
        if self.chance(0.72):
            return self.select(self.array(), scope)
        i, choices = self.counter(scope).name, ["s", "t", *scope.elements * 4]
        if self.kind != "b":
            choices += [i, i, "2", "q"] + ["h"] * (self.kind in "fc")
        if self.mixed:
            choices += [f"z[{self.index(scope)}]"] * 6
        if self.kind in "iuf" and self.chance(0.2):
            first, second = (self.select(self.array(), scope) for _ in range(2))
            chosen = f"({first} if {self.condition(scope)} else {second})"
            return self.one(f"nearer({first}, {second})", chosen)
        return self.one(*choices)

    def scalar(self, scope):
        return self.combined(lambda: self.element(scope), scalar=True)

    def block(self, scope, *slices):
        def operand():
            array = self.array()
            if len(slices) == 1:
                return self.select(array, scope, *slices)
            if array in "abc" and self.chance(0.8):
                return self.select(array, scope, *slices)
            rows, columns = (self.select(self.array(), scope, each) for each in slices)
            return f"np.add.outer({rows}, {columns})"

        text = self.combined(operand, scalar=False)
        return f"({text} + {self.element(scope)})" if self.chance(0.3) else text

    def reduction(self, scope):
        slices = self.slices(scope)
        first, second = (self.select(self.array(), scope, slices) for _ in range(2))
        forms = [f"{first}.max(initial=0)"] * (self.kind != "c")
        if not (self.rounded or self.half):
            forms += [f"{first}.sum()", f"np.dot({first}, {second})", f"({first} @ {second})"]
        return self.one(*forms or [self.element(scope)])

    def condition(self, scope):
        i, j = self.counter(scope).name, self.counter(scope).name
        first, second = (self.select(self.array(), scope) for _ in range(2))
        if self.kind == "c":
            first, second = f"{first}.real", f"{second}.imag"
        if self.chance(0.2):
            form = self.one("{} and {}", "{} or {}", "not ({} and {})")
            return f"({form.format(self.condition(scope), self.condition(scope))})"
        return self.one(
            *(f"{first} > {second}", f"{first} <= {second}", f"{first} != {second}"),
            *(f"{first} > 2", f"0 < {first} < 4", f"{first} == 3", f"k[{i}] % 2", "flag"),
            *(f"{i} % 3 == 1", f"{i} > {j}", f"{i} == 0", f"{i} < n // 2", "q > 5", f"p < {i}"),
            f"({i} + 3 < n and k[{i} + 3] > {j})",
            f"(k[{self.one(*self.slices(scope))}] == 2).any()",
        )

    def stored(self, value):
        """Keeps most recurrences small, so that floats stay whole numbers."""
        if self.rounded:
            # Exact for a counter, which a `max` or an `if` may give as a NumPy scalar instead.
            return f"{value} * 0.375 + 1"
        if self.kind in "iuf" and self.chance(0.8 if self.kind == "f" or self.mixed else 0.35):
            return f"{value} % {self.one(7, 11, 13)}"
        return value


class Statements(Expressions):
    """Each method gives the lines of one statement."""

    def store(self, scope, dimensions=0):
        self.target = self.one(*self.arrays)
        slices = [self.slices(scope) for _ in range(min(dimensions, 1 + (self.target in "abc")))]
        target = self.select(self.target, scope, *slices)
        if slices and self.chance(0.85):
            value = self.block(scope, *slices)
        elif not slices and scope.depth < 3 and self.chance(0.12):
            value = f"({self.element(scope)} + {self.reduction(scope)})"
        else:
            value = self.scalar(scope)
        self.target = None
        if not self.rounded and self.chance(0.3):
            return f"{target} {self.one('^=' if self.kind == 'b' else '-=', '+=', '+=')} {value}"
        return f"{target} = {self.stored(value)}"

    def carry(self, scope):
        name, i = self.one("s", "s", "t"), self.counter(scope).name
        first, second = (self.select(self.array(), scope) for _ in range(2))
        forms = [
            f"{name} = {self.stored(self.scalar(scope))}",
            f"{name} = {self.stored(f'({name} + {self.scalar(scope)})')}",
            f"{name} = {self.reduction(scope)}",
            f"s, t = t, {self.element(scope)}",
            f"{first}, {second} = {second}, {first}",
            self.one("q += 1", f"q = (3 * q + {i}) % 11", f"q = halvings({i} + q)"),
            self.one(f"p = (p + {i}) % n", f"p = int(k[{i}])", "p = k[p]"),
            self.one("h += 0.5", f"h = {i} - h", f"flag = {self.condition(scope)}"),
        ]
        if not self.rounded:
            forms += [f"{name} += {self.scalar(scope)}"] * 3
        if self.kind != "c":
            forms += [f"{name} = {self.one('max', 'min')}({name}, {first})"]
        if self.kind in "iuf":
            forms += [self.one(f"q = int({first}) % 5", f"q = find(y[:{i}], {first}) + 1")]
        return self.one(*forms)

    def whole(self, scope):
        """A statement on whole arrays or through a view."""
        i, row = self.counter(scope).name, self.select(self.array(), scope, self.slices(scope))
        value = self.stored(self.element(scope))
        return self.one(
            f"w = {self.stored(self.one('(w[::-1] + x)', '(np.roll(w, 1) + w)'))}",
            f"w = {self.stored(f'(w + a[{self.index(scope)}, :n])')}",
            f"w[{self.index(scope)}] = {value}",
            f"x[1:] = {self.stored('(w[:-1] + x[:-1])')}",
            self.one("x, y = y, x", "a, b = b, a", "x, w = w, x"),
            f"x[k > {i}] = {value}",
            f"view = a[{self.index(scope)}]\nview[{self.index(scope)}] = {value}",
            f"spread({row}, {self.select(self.array(), scope)})",
        )

    def leave(self, scope):
        ways = ["break", "break", "continue", "continue"] * (scope.depth > 0) + ["return RESULTS"]
        if self.careless and self.chance(0.5):
            condition = self.condition(scope)
            return self.one(f"assert {condition}", f"if {condition}:\n    raise ValueError('no')")
        return f"if {self.condition(scope)}:\n    {self.one(*ways)}"

    def branch(self, scope):
        inner = scope._replace(nesting=scope.nesting + 1)
        heads = self.one(["if {}"], ["if {}", "else"], ["if {}", "else"], ["if {}", "elif {}"])
        return "\n".join(
            f"{head.format(self.condition(scope))}:\n{self.body(inner, 1)}" for head in heads
        )

    def counted(self, scope):
        """The head of a `for` over indices, and the scope in it."""
        i = f"i{scope.nesting}"
        heads = [("range(n)", 0), ("range(1, n - 1)", 1), ("range(2, n - 2)", 2)] * 3
        heads += [("range(n - 2, 0, -1)", 1), ("reversed(range(n))", 0), ("range(1, n - 1, 2)", 1)]
        if scope.counters:
            j, margin = scope.counters[-1]
            heads += [(f"range({j})", 0), (f"range({j} + 1, n)", 0), (f"range({j}, 0, -1)", 0)] * 2
            heads += [(f"range(1, {j})", 1), (f"range({j}, n - {margin}, 3)", margin)]
            if self.wild:
                heads += [(f"range(e[{j}], e[{j} + 1])", 0), (f"range(k[{j}])", 0)] * 2
        head, margin = self.one(*heads)
        return f"for {i} in {head}:", scope.inside(Counter(i, margin))

    def loop(self, scope):
        i, u, v = (f"{letter}{scope.nesting}" for letter in "iuv")
        items = self.one("x", "y", "y[::-1]", f"a[:, {self.index(scope)}]")
        head, inner = self.one(
            *[self.counted(scope)] * 8,
            ("for _ in range(steps):", scope.inside()),
            (f"for {u} in {self.one(items, 'reversed(y)')}:", scope.inside(elements=(u,))),
            (f"for {i}, {u} in enumerate({items}):", scope.inside(Counter(i), elements=(u,))),
            (f"for {u}, {v} in zip({items}, y[1:]):", scope.inside(elements=(u, v))),
            *[self.bounded_while(scope)] * 2,
        )
        text = f"{head}\n{self.body(inner, self.one(1, 2, 2, 3))}"
        if self.chance(0.3 if "break" in text else 0.02):
            text += f"\nelse:\n{self.body(scope._replace(nesting=9), 1)}"
        return text

    def bounded_while(self, scope):
        """The counter moves first, so that no `continue` can skip that."""
        i, condition = f"i{scope.nesting}", self.condition(scope)
        head = self.one(
            f"{i} = 0\nwhile {i} < n - 2:\n    {i} += 1",
            f"{i} = 0\nwhile {i} < n - 2 and not {condition}:\n    {i} += 1",
            f"{i} = n - 1\nwhile {i} > 1 and k[{i}] != 3:\n    {i} -= 1",
            f"{i} = n - 1\nwhile {i} > 1:\n    {i} //= 2",
            f"{i} = 0\nwhile True:\n    {i} += 1 + k[{i}] % 2\n    if {i} >= n - 1:\n        break",
        )
        return head, scope.inside(Counter(i, 1))

    def statement(self, scope):
        ways = [self.store] * 4 + [lambda scope: self.store(scope, self.one(1, 1, 2))] * 3
        ways += [self.carry] * 3 + [self.whole] * (1 + (scope.depth < 2))
        if scope.nesting < 3:
            ways += [self.branch] * 2 + [self.loop] * (3 if scope.depth < 2 else 1)
            ways += [self.leave] * 3
        return self.one(*ways)(scope)

    def body(self, scope, count):
        return indent("\n".join(self.statement(scope) for _ in range(count)), "    ")

    def nest(self, scope, depth, dimensions):
        """Counted loops around stores alone: what the dependence analysis has to get right."""
        if not depth:
            return "\n".join(self.store(scope, dimensions) for _ in range(self.one(1, 1, 2)))
        head, inner = self.counted(scope)
        lines = [self.nest(inner, depth - 1, dimensions)]
        if self.chance(0.2):
            lines.insert(self.one(0, 1), self.one(self.store, self.carry)(inner))
        return f"{head}\n" + indent("\n".join(lines), "    ")

    def recurrence(self):
        """Each element from its neighbours, in any direction: what a wavefront has to get right."""
        reach, names = self.one(1, 1, 2), self.one(["i0"], *[["i0", "i1"]] * 3)
        array = "a" if len(names) == 2 else "x"

        def near(array, share=1):
            offsets = (self.random.randint(-reach, reach) * self.chance(share) for _ in names)
            return f"{array}[{', '.join(map('{} + {}'.format, names, offsets))}]"

        other = near(self.one(array, "b" if array == "a" else "y"))
        value = f"({self.combined(lambda: near(array), scalar=True)} + {other})"
        text = f"{near(array, 0.3)} = {self.stored(value)}".replace(" + 0", "").replace("+ -", "- ")
        ranges = [f"range({reach}, n - {reach})"] * 3 + [f"range(n - {reach + 1}, {reach - 1}, -1)"]
        for name in self.one(names, names, names[::-1]):
            text = f"for {name} in {self.one(*ranges)}:\n{indent(text, '    ')}"
        return text

    def growing(self, scope):
        """A list that gains an item at each step, or an array that loses one."""
        inner = scope.inside(Counter("i0"))
        line = self.one(
            f"log.append({self.select(self.array(), inner)})",
            f"r = {self.stored('(r[1:] + r[:-1])')}\nx[i0] = r[0]",
        )
        return "for i0 in range(n - 2):\n" + indent(f"{self.store(inner)}\n{line}", "    ")

    def top(self):
        scope, form = Scope(), self.random.random()
        if form > 0.5:
            return self.growing(scope) if form > 0.94 else self.loop(scope)
        depth, dimensions = self.one((1, 0), (2, 0), (2, 0), (2, 0), (3, 0), (1, 1), (1, 2), (2, 1))
        text = self.recurrence() if form < 0.14 else self.nest(scope, depth, dimensions)
        return f"for _ in range(steps):\n{indent(text, '    ')}" if self.chance(0.25) else text

    def function(self):
        parts = [self.top()]
        if self.chance(0.25):
            parts.insert(self.one(0, 1), self.one(self.top, lambda: self.statement(Scope()))())
        body = "\n".join(parts)
        carried = [name for name in STARTS if re.search(rf"(?<![.\w]){name}\b", body)]
        results = ", ".join("np.array(log)" if name == "log" else name for name in carried)
        starts = [f"{name} = {self.one(*STARTS[name])}" for name in carried]
        text = "\n".join([*starts, body, "return RESULTS"]).replace("RESULTS", f"[{results}]")
        names = [name for name in ARGUMENTS if re.search(rf"\b{name}\b", text)] or ["x"]
        size = "c.shape[1]" if names[0] == "c" else f"len({names[0]})" + " - 1" * (names[0] == "e")
        return f"def program({', '.join(names)}):\n" + indent(f"n = {size}\n{text}", "    ") + "\n"
