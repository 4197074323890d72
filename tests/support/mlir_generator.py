"""Random functions in MLIR's dialects, on integers, so that every order of a sum is exact."""

import itertools
import random

import numpy as np
from mlir_cases import function_of, generic, tensor

COMBINERS = ["addi"] * 4 + "muli subi maxsi minsi maxui minui andi ori xori".split()  # noqa: SIM905
VECTOR = "tensor<?xi32>"


class Writer:
    def __init__(self, seed):
        self.rng, self.numbers, self.lines = random.Random(seed), itertools.count(), []
        self.data = np.random.default_rng(seed)

    def name(self):
        return f"%v{next(self.numbers)}"

    def op(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def constant(self, number, declared="index"):
        return self.op(f"arith.constant {number} : {declared}")

    def block(self, write):
        """The lines that `write` adds, and then the one that it gives."""
        outer, self.lines = self.lines, []
        last = write()
        inner, self.lines = self.lines, outer
        return "\n".join([*inner, last])

    def either(self, flag, declared, side):
        then, other = (self.block(lambda: f"scf.yield {side()} : {declared}") for _ in range(2))
        return self.op(f"scf.if {flag} -> ({declared}) {{\n{then}\n}} else {{\n{other}\n}}")

    def loop(self, bounds, start, declared, step):
        i, state = self.name(), self.name()
        body = self.block(lambda: f"scf.yield {step(i, state)} : {declared}")
        head = "scf.for {} = {} to {} step {}".format(i, *bounds)
        return self.op(f"{head} iter_args({state} = {start}) -> ({declared}) {{\n{body}\n}}")

    def test(self, a, b, declared):
        predicate = self.rng.choice(["eq", "ne", "slt", "sge", "sgt", "ult", "ule"])
        return self.op(f"arith.cmpi {predicate}, {a}, {b} : {declared}")

    def array(self, *shape):
        return self.data.integers(-9, 10, shape).astype("i4")


class Nest(Writer):
    """One `linalg.generic`, with any maps and any body."""

    def scalar(self, values, depth):
        rng, inner = self.rng, lambda: self.scalar(values, depth - 1)
        match rng.choices(range(8), [3, 8, 2, 1, 2, 1, 1, 0.3])[0] if depth else 0:
            case 1:
                return self.op(
                    f"arith.{rng.choice([*COMBINERS, 'muli'])} {inner()}, {inner()} : i32"
                )
            case 2 if self.loops:
                return self.op(f"arith.index_cast {self.counter()} : index to i32")
            case 3:
                flag = self.test(inner(), inner(), "i32")
                return self.op(f"arith.select {flag}, {inner()}, {inner()} : i32")
            case 4:
                at = self.op(f"arith.index_cast {inner()} : i32 to index")
                at = self.op(f"arith.remui {at}, {self.constant(7)} : index")
                at = rng.choice([at, self.counter()]) if self.loops else at
                return self.op(f"tensor.extract %table[{at}] : {VECTOR}")
            case 5:
                return self.either(self.test(inner(), inner(), "i32"), "i32", inner)
            case 6:
                return self.constant(rng.randint(-3, 3), "i32")
            case 7:
                stop = self.counter() if self.loops else self.constant(2)
                bounds = self.constant(0), stop, self.constant(1)
                step = lambda _, state: self.scalar([*values, state, state], depth - 1)  # noqa: E731
                return self.loop(bounds, inner(), "i32", step)
        return rng.choice(values)

    def counter(self):
        return self.op(f"linalg.index {self.rng.randrange(len(self.loops))} : index")

    def axis(self, plain):
        """An expression of the loops, and an extent that holds it."""
        rng = self.rng
        if not self.loops:
            return "1", 2
        (i, m), (j, n) = (rng.choice([*self.loops.items()]) for _ in range(2))
        others = [
            (f"{i} + {j}", m + n),
            (f"{i} * 2 + {j} + 1", 2 * m + n + 1),
            (f"{i} * 3", 3 * m + 1),
            (f"{m} - {i}", m + 1),
            (f"{i} floordiv 2", m + 1),
            (f"({i} + {j} + 2) mod 3", 3),
            (f"({i} + 1) ceildiv 2", m + 2),
            (f"{i} - {j} + {n}", m + n + 1),
            ("1", 2),
        ]
        return (i, m) if rng.random() < plain else rng.choice(others)

    def write(self):
        rng = self.rng
        self.loops = {
            f"d{k}": rng.choice([0, *[1, 2, 3, 4, 5] * 3]) for k in range(rng.randint(0, 4))
        }
        count, plain = rng.choice([1, 1, 1, 2, 3]), rng.choice([1, 0.7])
        ins = [
            [self.axis(plain) for _ in range(rng.randint(0, 3))] for _ in range(rng.randint(1, 3))
        ]
        outs = [
            rng.sample([*self.loops.items()], rng.randint(0, len(self.loops))) for _ in range(count)
        ]
        outs = [[x if rng.random() < 0.85 else self.axis(0.3) for x in each] for each in outs]
        for loop in self.loops.items():
            if not any(loop in each for each in ins + outs):
                rng.choice(ins).append(loop)
        dynamic = rng.choice([0, 0.5, 1])
        types = [
            tensor("i32", *("?" if rng.random() < dynamic else n for _, n in each))
            for each in ins + outs
        ]
        elements, totals = [f"%a{k}" for k in range(len(ins))], [f"%o{k}" for k in range(count)]

        def yielded(total):
            style = rng.random()
            if style < 0.25:
                return self.scalar(elements + totals, 3)
            term = self.scalar(elements, rng.choice([0, 1, 2]))
            if style < 0.55:
                term = self.op(f"arith.muli {rng.choice(elements)}, {term} : i32")
            sides = ", ".join(rng.sample([total, term], 2))
            return self.op(f"arith.{rng.choice(COMBINERS)} {sides} : i32")

        body = self.block(
            lambda: f"linalg.yield {', '.join(map(yielded, totals))} : {', '.join(['i32'] * count)}"
        )
        typed = [(f"x{k}", each) for k, each in enumerate(types)]
        maps = " | ".join(", ".join(text for text, _ in each) for each in ins + outs)
        results = {f"r{k}": each for k, each in enumerate(types[len(ins) :])}
        names, maps = ", ".join(f"%{name}" for name in results), f"{', '.join(self.loops)}: {maps}"
        op = generic(names, maps, typed[: len(ins)], typed[len(ins) :], body)
        signature = ", ".join([*(f"%{name}: {each}" for name, each in typed), f"%table: {VECTOR}"])
        arguments = [self.array(*(n for _, n in each)) for each in ins + outs]
        return function_of(signature, op, **results), [[*arguments, self.array(7)]]


class Flow(Writer):
    """Slices, joins, loops and branches on vectors, with sizes and offsets from anywhere."""

    def index(self, vectors, indices, depth=2):
        rng, inner = self.rng, lambda: self.index(vectors, indices, depth - 1)
        match rng.randrange(7 if depth else 3):
            case 0:
                return self.constant(rng.randint(0, 3))
            case 1:
                return rng.choice(indices)
            case 2:
                return self.length(rng.choice(vectors))
            case 3:
                name = rng.choice(["divsi", "remsi", "floordivsi", "ceildivsi", "divui", "remui"])
                return self.op(
                    f"arith.{name} {inner()}, {self.constant(rng.randint(1, 3))} : index"
                )
        name = rng.choice(["addi", "subi", "subi", "muli", "minsi", "maxsi", "minui"])
        return self.op(f"arith.{name} {inner()}, {inner()} : index")

    def length(self, vector):
        return self.op(f"tensor.dim {vector}, {self.constant(0)} : {VECTOR}")

    def within(self, index, most):
        low = self.op(f"arith.maxsi {index}, {self.constant(0)} : index")
        return self.op(f"arith.minsi {low}, {most} : index")

    def part(self, whole, index):
        """The lists of a slice that fits, and its size."""
        length, stride = self.length(whole), self.rng.choice([1, 1, 2])
        offset = self.within(index(), length)
        room = self.op(f"arith.subi {length}, {offset} : index")
        room = self.op(f"arith.ceildivsi {room}, {self.constant(stride)} : index")
        size = self.rng.choice([room, self.within(index(), room)])
        return f"[{offset}] [{size}] [{stride}]", size

    def changed(self, v, vectors, indices, depth):
        """A vector as long as `v`."""
        rng, index = self.rng, lambda: self.index([*vectors, v], indices)
        match rng.randrange(5 if depth else 3):
            case 0:
                lists, size = self.part(v, index)
                number = self.op(f"arith.index_cast {index()} : index to i32")
                part = self.op(f"tensor.splat {number}[{size}] : {VECTOR}")
                old = self.op(f"tensor.extract_slice {v}{lists} : {VECTOR} to {VECTOR}")
                part = self.op(f"arith.addi {part}, {old} : {VECTOR}")
                return self.op(
                    f"tensor.insert_slice {part} into {v}{lists} : {VECTOR} into {VECTOR}"
                )
            case 1:
                other, at = self.vector(vectors, indices, 0), index()
                zero = self.op("arith.constant dense<0> : tensor<i32>")
                total = self.op(
                    f"linalg.reduce {{ arith.addi }} ins({other} : {VECTOR}) "
                    f"outs({zero} : tensor<i32>) dimensions = [0]"
                )
                total = self.op(f"tensor.extract {total}[] : tensor<i32>")
                inside = self.op(f"arith.cmpi ult, {at}, {self.length(v)} : index")
                sides = [
                    lambda: v,
                    lambda: self.op(f"tensor.insert {total} into {v}[{at}] : {VECTOR}"),
                ]
                return self.either(inside, VECTOR, lambda: sides.pop()())
            case 2:
                return self.op(f"arith.addi {v}, {v} : {VECTOR}")
            case 3:
                again = lambda: self.changed(v, vectors, indices, depth - 1)  # noqa: E731
                return self.either(self.test(index(), index(), "index"), VECTOR, again)
        bounds = index(), index(), self.constant(rng.randint(1, 3))

        def step(i, state):
            return self.changed(state, [*vectors, state], [*indices, i, i], depth - 1)

        return self.loop(bounds, v, VECTOR, step)

    def vector(self, vectors, indices, depth):
        rng, index = self.rng, lambda: self.index(vectors, indices)
        inner = lambda: self.vector(vectors, indices, depth - 1) if depth else rng.choice(vectors)  # noqa: E731
        match rng.randrange(7 if depth else 3):
            case 0:
                return inner()
            case 1:
                v = inner()
                return self.op(
                    f"tensor.extract_slice {v}{self.part(v, index)[0]} : {VECTOR} to {VECTOR}"
                )
            case 2:
                return self.op(
                    f"tensor.concat dim(0) {inner()}, {inner()} : ({VECTOR}, {VECTOR}) -> {VECTOR}"
                )
            case 3:
                return self.either(self.test(index(), index(), "index"), VECTOR, inner)
            case 4:
                v, low, i = inner(), self.within(index(), self.constant(3)), self.name()
                body = self.block(
                    lambda: f"tensor.yield {self.op(f'arith.index_cast {i} : index to i32')} : i32"
                )
                region = f"{{\n^bb0({i}: index):\n{body}\n}}"
                return self.op(f"tensor.pad {v} low[{low}] high[1] {region} : {VECTOR} to {VECTOR}")
        return self.changed(inner(), vectors, indices, depth)

    def write(self):
        self.lines.append(
            f"%r = tensor.cast {self.vector(['%x', '%y'], ['%n'], 2)} : {VECTOR} to {VECTOR}"
        )
        source = function_of(
            f"%x: {VECTOR}, %y: {VECTOR}, %n: index", "\n".join(self.lines), r=VECTOR
        )
        lengths = [[self.rng.randrange(9) for _ in range(2)] for _ in range(3)]
        return source, [[*map(self.array, each), self.rng.randint(-2, 6)] for each in lengths]


class Reckless(Flow):
    """Its slices may reach outside their vectors."""

    def within(self, index, most):
        if self.rng.random() < 0.5:
            return super().within(index, most)
        return self.op(f"arith.maxsi {index}, {self.constant(0)} : index")
