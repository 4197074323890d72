"""One value of a trace, and what is known of its precision."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from castwise.dialects import array
from castwise.errors import Place
from castwise.ir.attributes import Literal
from castwise.ir.dtypes import DType, Number
from castwise.ir.op import Op
from castwise.ir.types import Tensor

Fields: TypeAlias = tuple[tuple[str, Any], ...]


class Grade(enum.IntEnum):
    """What a value comes from. A float below `OWN` is float32 here, and float64 in NumPy."""

    NEUTRAL = 0
    """A Python number or a size, which takes the precision of what it meets."""
    NUMBERS = 1
    """An array of Python numbers."""
    SMALL = 2
    """Bool and 8- or 16-bit data, for which float32 is enough."""
    MIXED = 3
    """Such data together with wide values."""
    WIDE = 4
    """32- and 64-bit integers, and `arange` and its kin."""
    OWN = 5
    """Floating data, whose precision is that of its dtype."""


class Precision(NamedTuple):
    grade: Grade
    exact: bool = False
    """float32 holds each element exactly."""
    bound: float = math.inf
    """For integers: the largest magnitude of an element, or of each term of a sum."""


class Implied(NamedTuple):
    """The `why` of a cast to float32 that the user did not write, and that keeps the grade."""

    text: str
    precision: Precision


class Unrounded(Literal):
    """The `value` of a float32 constant that NumPy would hold as the float64 `source`."""

    __slots__ = ("precision", "source")

    def __init__(self, source: Number, dtype: DType, precision: Precision) -> None:
        super().__init__(array.literal(source, dtype).number)
        self.source, self.precision = source, precision

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Unrounded)
            and (self.text, self.precision) == (other.text, other.precision)
            and repr(self.source) == repr(other.source)
        )

    __hash__ = Literal.__hash__


@dataclass(eq=False, slots=True, repr=False)
class Region:
    """The function's body, a loop's, or one side of a branch."""

    open: bool = True
    """Its nodes can be operands."""
    owner: int | None = None
    """The number of the loop or the branch, once the region has become part of one."""
    side: int = 0
    """Its position among that one's regions."""
    arguments: list[int] = field(default_factory=list)
    yields: list[int] = field(default_factory=list)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One value. Without an `op` it is an input, a loop's `argument` or its operand's `result`."""

    number: int
    op: type[Op] | None
    operands: tuple[int, ...]
    """By number: a chain of references would overflow the stack when it is freed or walked."""
    type: Tensor
    fields: Fields
    place: Place
    known: bool
    """It depends on no array argument, so its elements can be computed while tracing."""
    precision: Precision
    region: Region
    binds: tuple[int, ...] = ()
    """The numbers of the `array.bind` nodes whose names it uses."""
    bodies: tuple[Region, ...] = ()
    twin: Node | None = None
    """The same value in float64, once something has needed that."""
    is_twin: bool = False
