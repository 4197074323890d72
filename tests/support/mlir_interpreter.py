"""Runs MLIR's ops one element at a time, as its documentation words them. It is only an oracle."""

import functools
import itertools
import operator

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir.affine import AffineDimExpr


class NoAnswer(Exception):
    """The behaviour is undefined, the run is too long, or the op is not known here."""


class OutOfRange(NoAnswer):
    """An element outside a tensor is read or written."""


def expect(condition, error=NoAnswer):
    if not condition:
        raise error


def dtype_of(declared):
    name = str(declared.element_type if isinstance(declared, TensorType) else declared)
    expect(name in ("i1", "index") or (name[0] in "if" and name[1:].isdigit()))
    return np.dtype({"i1": "?", "index": "i8"}.get(name) or f"{name[0]}{int(name[1:]) // 8}")


def _unsigned(function):
    return lambda a, b: function(*(x.astype(f"u{x.itemsize}") for x in (a, b)))


def _dividing(function):
    return lambda a, b: expect(np.all(b != 0)) or function(a, b)


BINARY = {
    **dict.fromkeys(["addi", "addf", "add"], np.add),
    **dict.fromkeys(["subi", "subf", "sub"], np.subtract),
    **dict.fromkeys(["muli", "mulf", "mul"], np.multiply),
    **dict.fromkeys(["maxsi", "maximumf", "max"], np.maximum),
    **dict.fromkeys(["minsi", "minimumf", "min"], np.minimum),
    **{"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor},
    **{"maxnumf": np.fmax, "minnumf": np.fmin, "divf": np.divide},
    **{"maxui": _unsigned(np.maximum), "minui": _unsigned(np.minimum)},
    "divsi": _dividing(lambda a, b: (a - np.fmod(a, b)) // b),
    "remsi": _dividing(np.fmod),
    "floordivsi": _dividing(np.floor_divide),
    "ceildivsi": _dividing(lambda a, b: a // b + (a % b != 0)),
    "divui": _dividing(_unsigned(np.floor_divide)),
    "remui": _dividing(_unsigned(np.remainder)),
}
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_CMPI = (operator.eq, operator.ne, *_ORDERS, *map(_unsigned, _ORDERS))
_CMPF = {1: operator.eq, 2: operator.gt, 3: operator.ge, 4: operator.lt, 5: operator.le}


def _inside(position, shape):
    expect(all(0 <= i < n for i, n in zip(position, shape, strict=True)), OutOfRange)
    return tuple(map(int, position))


class Interpreter:
    def __init__(self, module, steps=20_000):
        self.functions = {op.sym_name.data: op for op in module.ops}
        self.values, self.steps, self.point = {}, steps, ()

    def __call__(self, name, *arguments):
        with np.errstate(all="ignore"):
            results = self.run(self.functions[name].body, arguments)
        return tuple(results) if len(results) > 1 else results[0]

    def run(self, region, arguments=()):
        if not region.blocks:
            return []
        self.define(region.block.args, arguments)
        *ops, end = region.block.ops
        self.spend(1 + len(ops))
        for op in ops:
            self.define(op.results, self.compute(op, *self.of(op.operands)))
        return self.of(end.operands)

    def spend(self, steps):
        self.steps -= steps
        expect(self.steps > 0)

    def of(self, operands):
        return [self.values[each] for each in operands]

    def define(self, names, values):
        for name, value in zip(names, values, strict=True):
            value = self.values[name] = np.asarray(value).astype(dtype_of(name.type))
            if isinstance(name.type, TensorType):
                declared = zip(name.type.get_shape(), value.shape, strict=True)
                expect(all(n in (DYNAMIC_INDEX, have) for n, have in declared))

    def mixed(self, static, dynamic):
        given = iter(self.of(dynamic))
        return [int(next(given)) if n == DYNAMIC_INDEX else n for n in static]

    def sizes(self, static, dynamic):
        shape = self.mixed(static, dynamic)
        expect(all(0 <= n < 200 for n in shape))
        return shape

    def slice(self, op, whole):
        offsets = self.mixed(op.static_offsets.get_values(), op.offsets)
        sizes = self.sizes(op.static_sizes.get_values(), op.sizes)
        strides = self.mixed(op.static_strides.get_values(), op.strides)
        lines = [o + s * np.arange(n) for o, n, s in zip(offsets, sizes, strides)]
        for line, offset, extent, stride in zip(lines, offsets, whole.shape, strides):
            expect(0 in sizes or ((line >= 0) & (line < extent)).all(), OutOfRange)
            expect(0 <= offset <= extent >= len(line) and stride)
            expect(((line >= 0) & (line < extent)).all())
        return np.ix_(*lines), sizes

    def nest(self, op, maps, operands, outputs, body):
        operands, extents = [np.array(each) for each in operands], {}
        for operand, mapping in zip(operands, maps):
            for expression, extent in zip(mapping, operand.shape, strict=True):
                if isinstance(expression, AffineDimExpr):
                    expect(extents.setdefault(expression.position, extent) == extent)
        outer = self.point
        for point in itertools.product(*(range(extents[k]) for k in range(len(extents)))):
            self.spend(1)
            at = [_inside([e.eval(point, []) for e in m], x.shape) for m, x in zip(maps, operands)]
            self.point = point
            results = body(*(x[position] for x, position in zip(operands, at)))
            for x, position, result in zip(operands[-outputs:], at[-outputs:], results):
                x[position] = result
        self.point = outer
        return operands[-outputs:]

    def compute(self, op, *x):
        dialect, _, name = op.name.partition(".")
        if name in BINARY and dialect != "affine":
            expect(x[0].shape == x[1].shape == x[-1].shape and x[0].dtype == x[-1].dtype)
            expect(x[0].dtype != bool or name in ("andi", "ori", "xori"))
            return [BINARY[name](*x[:2])]
        method = getattr(self, dialect, None)
        expect(method)
        results = method(op, name, *x)
        expect(results is not None)
        return results

    def func(self, op, name, *x):
        return self.run(self.functions[op.callee.string_value()].body, x)

    def affine(self, op, name, *x):
        mapping, numbers = op.map.data, list(map(int, x))
        return [min(mapping.eval(numbers[: mapping.num_dims], numbers[mapping.num_dims :]))]

    def arith(self, op, name, *x):
        match name:
            case "constant" if isinstance(op.value.type, TensorType):
                expect(hasattr(op.value, "get_values"))
                return [np.reshape(op.value.get_values(), op.value.get_shape())]
            case "constant":
                return [op.value.value.data]
            case "index_cast" | "sitofp" | "extsi" | "extf" | "truncf":
                return [-x[0].astype("i1") if x[0].dtype == bool else x[0]]
            case "trunci":
                return [x[0] & 1 if dtype_of(op.result.type) == np.bool_ else x[0]]
            case "negf":
                return [-x[0]]
            case "select":
                expect(x[1].shape == x[2].shape)
                return [np.where(*x)]
            case "cmpi" if x[0].dtype != bool and x[0].shape == x[1].shape:
                return [_CMPI[op.predicate.value.data](*x)]
            case "cmpf" if op.predicate.value.data in _CMPF and x[0].shape == x[1].shape:
                return [_CMPF[op.predicate.value.data](*x)]

    def scf(self, op, name, *x):
        match name:
            case "for":
                expect(x[2] > 0)
                state = x[3:]
                for i in range(*map(int, x[:3])):
                    state = self.run(op.body, [i, *state])
                return state
            case "while":
                while (tested := self.run(op.before_region, x))[0]:
                    x = self.run(op.after_region, tested[1:])
                return tested[1:]
            case "if":
                return self.run(op.regions[0 if x[0] else 1])
            case "index_switch":
                cases = dict(zip(op.cases.get_values(), op.case_regions))
                return self.run(cases.get(int(x[0]), op.default_region))
            case "execute_region":
                return self.run(op.region)

    def linalg(self, op, name, *x):
        def written(*elements):
            return self.run(op.regions[0], elements)

        match name:
            case "index":
                return [self.point[op.dim.value.data]]
            case "reduce" | "broadcast":
                whole = [AffineDimExpr(k) for k in range(max(each.ndim for each in x))]
                part = [d for d in whole if d.position not in op.dimensions.get_values()]
                maps = [whole, part] if name == "reduce" else [part, whole]
                return self.nest(op, maps, x, 1, written)
            case "generic" | "fill" | "transpose":
                maps = [each.data.results for each in op.get_indexing_maps()]
                return self.nest(op, maps, x, len(op.outputs), written)
            case "matmul":
                expect(x[0].shape[1] == len(x[1]) and x[2].shape == (len(x[0]), x[1].shape[1]))
                return [x[2] + x[0].astype(x[2].dtype) @ x[1].astype(x[2].dtype)]

    def tensor(self, op, name, *x):
        declared = op.results[0].type
        match name:
            case "cast":
                return x
            case "dim":
                return [x[0].shape[_inside(x[1:], [x[0].ndim])[0]]]
            case "empty":
                return [np.zeros(self.sizes(declared.get_shape(), op.operands))]
            case "splat":
                return [np.full(self.sizes(declared.get_shape(), op.dynamicSizes), x[0])]
            case "from_elements":
                return [np.reshape(x, declared.get_shape())]
            case "extract":
                return [x[0][_inside(x[1:], x[0].shape)]]
            case "insert":
                result = x[1].copy()
                result[_inside(x[2:], result.shape)] = x[0]
                return [result]
            case "extract_slice":
                at, sizes = self.slice(op, x[0])
                if len(sizes) == len(declared.get_shape()):
                    return [x[0][at]]
                varying = (n for n, s in zip(sizes, op.static_sizes.get_values()) if s != 1)
                return [
                    x[0][at].reshape([n if n == 1 else next(varying) for n in declared.get_shape()])
                ]
            case "insert_slice":
                (at, sizes), result = self.slice(op, x[1]), x[1].copy()
                expect([n for n in sizes if n != 1] == [n for n in x[0].shape if n != 1])
                expect(len(sizes) != x[0].ndim or tuple(sizes) == x[0].shape)
                result[at] = x[0].reshape(sizes)
                return [result]
            case "concat":
                axis = op.dim.value.data
                expect(len({each.shape[:axis] + each.shape[axis + 1 :] for each in x}) == 1)
                return [np.concatenate(x, axis)]
            case "collapse_shape":
                groups = ([x[0].shape[k.value.data] for k in g] for g in op.reassociation)
                return [x[0].reshape([functools.reduce(operator.mul, g, 1) for g in groups])]
            case "pad":
                low = self.sizes(op.static_low.get_values(), op.low)
                high = self.sizes(op.static_high.get_values(), op.high)
                result = np.pad(x[0], list(zip(low, high)))
                for at in np.argwhere(np.pad(x[0] < x[0], list(zip(low, high)), constant_values=1)):
                    (result[tuple(at)],) = self.run(op.region, at)
                return [result]
