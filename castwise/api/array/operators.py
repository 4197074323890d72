"""The operators of `cw.Array`. They record a call directly, since NumPy's dispatch takes longer."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from castwise import tracebacks
from castwise.api import eager
from castwise.api.array import lost_writes
from castwise.api.eager import forms
from castwise.api.eager.batches import LazyArray, record

_ARITHMETIC: dict[str, np.ufunc] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "matmul": np.matmul},
    **{"lshift": np.left_shift, "rshift": np.right_shift},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
}
_COMPARISONS: dict[str, np.ufunc] = {
    **{"lt": np.less, "le": np.less_equal, "eq": np.equal},
    **{"gt": np.greater, "ge": np.greater_equal, "ne": np.not_equal},
}
_UNARY = ("neg", "pos", "abs", "invert")


def update(array_class: type[LazyArray], ufunc: np.ufunc, target: Any, inputs: Any) -> bool:
    """Records `ufunc(*inputs, out=target)`, if that concerns no other array. Says if it did."""
    if type(target) is not array_class or target._scalar or lost_writes.is_shared(target):
        return False
    form = forms.of_update(ufunc)
    return eager.recorded(array_class, form, (target, *inputs), None, target) is not None


def methods(array_class: type[LazyArray]) -> dict[str, Callable[..., Any]]:
    """By name. What cannot be recorded so goes through NumPy, and then `__array_ufunc__`."""

    plain = {array_class, *forms.NUMBERS}

    def binary(name: str, ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
        form, usual = forms.of_ufunc(ufunc), getattr(NDArrayOperatorsMixin, name)

        def method(self: LazyArray, other: Any) -> Any:
            operands = (other, self) if reflected else (self, other)
            try:
                if type(self) is array_class and type(other) in plain:
                    result = record(array_class, form, operands, sys._getframe(1))
                else:
                    result = eager.recorded(array_class, form, operands)
                return usual(self, other) if result is None else result
            except Exception as error:
                tracebacks.hide(error)
                raise

        return method

    def in_place(ufunc: np.ufunc) -> Callable[..., Any]:
        def method(self: LazyArray, other: Any) -> Any:
            try:
                if self._scalar:  # NumPy's is immutable, so `total += x` makes a new one
                    return ufunc(self, other)
                if ufunc is not np.power and update(array_class, ufunc, self, (self, other)):
                    return self
                return ufunc(self, other, out=(self,))
            except Exception as error:
                tracebacks.hide(error)
                raise

        return method

    found = {}
    for name, ufunc in (_ARITHMETIC | _COMPARISONS).items():
        found[f"__{name}__"] = binary(f"__{name}__", ufunc)
    for name, ufunc in _ARITHMETIC.items():
        found[f"__r{name}__"] = binary(f"__r{name}__", ufunc, reflected=True)
        found[f"__i{name}__"] = in_place(ufunc)
    found["__ipow__"] = in_place(np.power)
    for name in (*_UNARY, "pow", "rpow", "divmod", "rdivmod"):
        found[f"__{name}__"] = tracebacks.entry(getattr(NDArrayOperatorsMixin, f"__{name}__"))
    return found
