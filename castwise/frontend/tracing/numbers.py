"""A Python number that the device computes: it follows a loop's index, or comes from data."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.dialects.promotion import PYTHON_TYPES
from castwise.errors import AttributeMissingError, Place
from castwise.frontend.python.stand_ins import StandIn
from castwise.frontend.tracing import context
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.dispatch import call_function, call_ufunc
from castwise.frontend.tracing.folding import fold
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.node import Node
from castwise.frontend.tracing.scalars import POINTWISE, HostScalar
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, F64, I64, DType
from castwise.ir.extents import Index
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor

Bounds: TypeAlias = tuple[int, int]
"""The least and the greatest value of an int."""

FULL: Bounds = (-(2**63), 2**63 - 1)
ROOMY: Bounds = (-(2**61), 2**61)
"""Adding a small number keeps an int within these: no loop is long enough to use up the rest."""
_LARGEST_INDEX = 2**50
COUNT = "the i64 that a moving name stands for, if that is never clamped"

_COMPARISONS = {"<": "less", ">=": "greater_equal", "==": "equal", "!=": "not_equal"}


class Overflow(NamedTuple):
    """If `flag` is true, an int holds only the low 64 bits of its value."""

    flag: Node
    place: Place


def _binary(function: Callable[..., Any], *, swap: bool = False) -> Callable[..., Any]:
    def method(self: DeviceNumber, *others: Any) -> Any:
        operands = (*others, self) if swap else (self, *others)
        return self.trace.library[DeviceNumber](function, *operands)

    return method


def _forcing(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *arguments: function(self.forced(), *arguments)


class DeviceNumber(StandIn):
    """Its arithmetic is Python's, and is in `frontend/numbers`. To NumPy it is weak."""

    __slots__ = ("_bounds", "_node", "conditions", "index", "kind", "overflows", "trace")

    def __init__(self, kind: type) -> None:
        self.trace = context.current()
        self.kind = kind
        """Its type in plain Python: bool, int, float, complex, or one of NumPy's two doubles."""
        self.index: Index | None = None
        """An int's value, if that is an expression of the sizes and the moving names."""
        self.conditions: tuple[Condition, ...] | None = None
        """If a bool has these, it is true where all of them hold."""
        self.overflows: tuple[Overflow, ...] = ()
        """They are checked when the int is used. A mask that keeps only low bits is no such use."""
        self._node: Node | None = None
        self._bounds: Bounds | None = None

    @staticmethod
    def of_index(index: Index) -> DeviceNumber:
        number = DeviceNumber(int)
        number.index = index
        return number

    @staticmethod
    def of_node(node: Node, kind: type | None = None, bounds: Bounds | None = None) -> DeviceNumber:
        """`node` is a strong scalar: bool, i64, f64 or c128."""
        dtype = node.type.dtype
        number = DeviceNumber(kind or (bool if dtype == BOOL else PYTHON_TYPES[dtype]))
        number._node, number._bounds = node, (0, 1) if dtype == BOOL else bounds or FULL
        carry_wide(number.trace, [node])
        return number

    @staticmethod
    def of_conditions(*conditions: Condition) -> DeviceNumber | bool:
        symbols = context.current().symbols
        # An answer that rested on a loop's count would give each count its own kernels.
        answers = {each: symbols.decide(each, by_sizes=False) for each in conditions}
        if False in answers.values() or None not in answers.values():
            return False not in answers.values()
        number = DeviceNumber(bool)
        number.conditions = tuple(each for each, answer in answers.items() if answer is None)
        number._bounds = (0, 1)
        return number

    @property
    def low_bits(self) -> Node:
        """Like `node`, without the checks for overflow."""
        if self.trace is not context.THREAD.trace:
            raise context.escaped()
        if self.index is not None:
            return index_node(self.trace, self.index)
        if self.conditions is not None:
            return _truth_node(self.trace, self.conditions)
        assert self._node is not None
        return self._node

    @property
    def node(self) -> Node:
        """The value, as a strong scalar."""
        node, memo = self.low_bits, self.trace.symbols.memo
        for overflow in self.overflows:
            if overflow not in memo:
                memo[overflow] = None
                message = "a Python int has grown past the 64 bits that the device holds"
                self.trace.fail(overflow.flag, (), OverflowError, message, True, overflow.place)
        return node

    def as_operand(self) -> Node:
        """The value, as NumPy's functions take it."""
        node = self.node
        strong = issubclass(self.kind, np.generic) and self.trace.mode.name == "numpy"
        if strong or self.kind is bool:
            return node
        weak = self.trace.add(array.CastOp, [node], Tensor(node.type.dtype, weak=True))
        self.trace.symbols.memo[weak] = self
        return weak

    def require_fit(self, dtype: DType) -> None:
        """NumPy refuses a Python int that an integer dtype cannot hold."""
        if self.kind is not int or not dtypes.is_integer(dtype):
            return
        least, most = np.iinfo(dtype).min, min(np.iinfo(dtype).max, FULL[1])
        message, (low, high) = f"a Python integer is out of bounds for {dtype.name}", self.bounds
        if self.index is not None:
            tests = [Condition(self.index, "<", least), Condition(self.index, ">=", most + 1)]
            for test, possible in zip(tests, (low < least, high > most)):
                if possible and self.trace.symbols.decide(test) is not False:
                    flag = _truth_node(self.trace, (test,))  # its limit may need 64 bits
                    self.trace.fail(flag, (), OverflowError, message)
        elif not within(self.bounds, (least, most)):
            outside: Any = (low < least and self < least) | (high > most and self > most)
            self.trace.fail(outside.node, (), OverflowError, message)

    @property
    def bounds(self) -> Bounds:
        if self._bounds is None:
            assert self.index is not None
            self._bounds = -_most(self.trace, -self.index), _most(self.trace, self.index)
        return self._bounds

    def truth(self) -> DeviceNumber | bool:
        result: DeviceNumber | bool = self if self.kind is bool else self != 0
        return result

    def negated(self) -> DeviceNumber | bool:
        """`not self`."""
        if self.conditions is not None and len(self.conditions) == 1:
            return DeviceNumber.of_conditions(self.conditions[0].negated())
        if self.kind is bool:
            return DeviceNumber.of_node(_bool_op(self.trace, "logical_not", self.node))
        result: DeviceNumber | bool = self == 0
        return result

    @property
    def known(self) -> bool:
        if self.index is not None:
            return not self.trace.symbols.moves(self.index)
        return self._node is not None and self._node.known and not self.overflows

    def forced(self) -> Any:
        if self.trace is not context.THREAD.trace:
            raise context.escaped()
        if not self.known:
            raise undecided()
        if self.index is not None:
            return self.trace.symbols.reveal((self.index,))[0]
        return self.kind(fold(self.trace, self.node)[()])

    @property
    def imitated(self) -> type:
        return self.kind

    __add__, __radd__ = _binary(operator.add), _binary(operator.add, swap=True)
    __sub__, __rsub__ = _binary(operator.sub), _binary(operator.sub, swap=True)
    __mul__, __rmul__ = _binary(operator.mul), _binary(operator.mul, swap=True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, swap=True)
    __pow__, __rpow__ = _binary(pow), _binary(pow, swap=True)
    __and__, __rand__ = _binary(operator.and_), _binary(operator.and_, swap=True)
    __xor__, __rxor__ = _binary(operator.xor), _binary(operator.xor, swap=True)
    __or__, __ror__ = _binary(operator.or_), _binary(operator.or_, swap=True)
    __divmod__, __rdivmod__ = _binary(divmod), _binary(divmod, swap=True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, swap=True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, swap=True)
    __lshift__, __rlshift__ = _binary(operator.lshift), _binary(operator.lshift, swap=True)
    __rshift__, __rrshift__ = _binary(operator.rshift), _binary(operator.rshift, swap=True)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __neg__, __pos__ = _binary(operator.neg), _binary(operator.pos)
    __abs__, __invert__ = _binary(abs), _binary(operator.invert)
    __floor__, __ceil__ = _binary(math.floor), _binary(math.ceil)
    __trunc__, __round__ = _binary(math.trunc), _binary(round)

    __int__, __float__, __complex__ = _forcing(int), _forcing(float), _forcing(complex)
    __index__, __hash__, __format__ = _forcing(operator.index), _forcing(hash), _forcing(format)
    __str__, __bool__ = _forcing(str), _forcing(bool)

    def __repr__(self) -> str:
        if self.trace is context.THREAD.trace:
            return repr(self.forced())
        return f"<traced {self.kind.__name__}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.forced(), dtype)

    def __deepcopy__(self, memo: object = None) -> DeviceNumber:
        return self

    __copy__ = __deepcopy__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.kind, name):
            raise AttributeMissingError(f"{self.kind.__name__!r} object has no attribute {name!r}")
        return self.trace.library[getattr](self, name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in POINTWISE and not options:
            return self.trace.library[POINTWISE](function, arguments)
        return call_function(function, arguments, options)


def number_of(index: Index, trace: Trace | None = None) -> Any:
    """What the traced code gets for `index`: a plain int, unless it moves."""
    symbols = (trace or context.current()).symbols
    return DeviceNumber.of_index(index) if symbols.moves(index) else symbols.reveal((index,))[0]


def bounds_of(value: Any) -> Bounds:
    """Of a plain int, a host's or a device's. The trace serves any host's int within them."""
    if type(value) is DeviceNumber:
        return value.bounds
    if type(value) is not HostScalar:
        return int(value), int(value)
    if -(2**31) <= value < 2**31:
        return 0 if value >= 0 else -(2**31), 2**31 - 1
    return ROOMY if ROOMY[0] <= value <= ROOMY[1] else FULL


def within(inner: Bounds, outer: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def fits(value: Any, dtype: DType) -> bool:
    """Whether an integer dtype is sure to hold this int. For an index, the sizes decide."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if within(bounds_of(value), (least, most)):
        return True
    if type(value) is not DeviceNumber or value.index is None:
        return False
    proves = value.trace.symbols.proves
    return proves(value.index, ">=", least) and proves(value.index, "<", most + 1)


def joined_bounds(values: Iterable[Any], *, carried: bool = False) -> Bounds:
    """Of an int that is one of `values`. One that a loop carries has only two choices."""
    lows, highs = zip(*map(bounds_of, values))
    if carried:
        return ROOMY if within((min(lows), max(highs)), ROOMY) else FULL
    return min(lows), max(highs)


def carry_wide(trace: Trace, nodes: Iterable[Node]) -> None:
    """A Python float does not make a float64 program of a float32 one."""
    if trace.declared_mode.working != F64:
        for node in nodes:
            node.is_twin |= dtypes.is_double(node.type.dtype)


def index_node(trace: Trace, index: Index) -> Node:
    if isinstance(index, int):
        return trace.add(array.ConstantOp, (), Tensor(I64), value=array.literal(index, I64))
    for name in sorted(index.names):  # a count that is no extent need not be read back
        count, factor = trace.symbols.memo.get((COUNT, name)), extents.coefficient(index, name)
        if count is not None and factor is not None:
            if factor != 1:
                count = _int_op(trace, "multiply", count, index_node(trace, factor))
            rest = extents.substitute(index, {name: 0})
            return count if rest == 0 else _int_op(trace, "add", count, index_node(trace, rest))
    return trace.add(array.IndexOp, (), Tensor(I64), value=index)


def _int_op(trace: Trace, name: str, *operands: Node) -> Node:
    return trace.add(OP_CLASSES[name], operands, Tensor(I64))


def _most(trace: Trace, index: Index) -> int:
    bound = trace.symbols.greatest(index)
    most = None if bound is None else extents.upper_bound(bound)
    return _LARGEST_INDEX if most is None else min(most, _LARGEST_INDEX)


def _bool_op(trace: Trace, name: str, *operands: Node) -> Node:
    return trace.add(OP_CLASSES[name], operands, Tensor(BOOL))


def _truth_node(trace: Trace, conditions: tuple[Condition, ...]) -> Node:
    (left, relation, right), *others = conditions
    node = _bool_op(trace, _COMPARISONS[relation], *(index_node(trace, n) for n in (left, right)))
    if others:
        return _bool_op(trace, "logical_and", node, _truth_node(trace, tuple(others)))
    return node
