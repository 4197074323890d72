"""The traits that castwise adds to xDSL's: effects on particular buffers, and early removal."""

from __future__ import annotations

import functools
from collections.abc import Callable
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from typing import TypeVar

from xdsl.ir import Operation, SSAValue
from xdsl.traits import (
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    OpTrait,
    Pure,
    get_effects,
)

T = TypeVar("T")


@dataclass(frozen=True)
class _EffectOn(MemoryEffect):
    kind: MemoryEffectKind
    value: str
    """The name of an operand or a result, which may be variadic."""

    @classmethod
    def get_effects(cls, op: Operation) -> AbstractSet[EffectInstance]:
        effects = set()
        for trait in op.get_traits_of_type(cls):
            named = getattr(op, trait.value)
            for value in [named] if isinstance(named, SSAValue) else named or ():
                effects.add(EffectInstance(trait.kind, value))
        return effects


def reads(operand: str) -> OpTrait:
    return _EffectOn(MemoryEffectKind.READ, operand)


def writes(operand: str) -> OpTrait:
    return _EffectOn(MemoryEffectKind.WRITE, operand)


def allocates(result: str) -> OpTrait:
    return _EffectOn(MemoryEffectKind.ALLOC, result)


def affected(op: Operation, kind: MemoryEffectKind) -> set[SSAValue]:
    """The buffers on which `op`, or an op inside it, has this effect."""
    found = set()
    for inner in op.walk():
        if _names_buffers(type(inner)):
            effects = get_effects(inner) or ()
            found |= {e.value for e in effects if e.kind is kind and isinstance(e.value, SSAValue)}
    return found


def _for_each_class(ask: Callable[[type[Operation]], T]) -> Callable[[type[Operation]], T]:
    """xDSL searches an op's traits at each question, which is too slow to do for every op."""
    return functools.cache(ask)


@_for_each_class
def _names_buffers(op: type[Operation]) -> bool:
    return op.has_trait(_EffectOn)


@_for_each_class
def writes_a_buffer(op: type[Operation]) -> bool:
    return any(trait.kind is MemoryEffectKind.WRITE for trait in op.get_traits_of_type(_EffectOn))


@_for_each_class
def is_pure(op: type[Operation]) -> bool:
    return op.has_trait(Pure)


@dataclass(frozen=True)
class RemovedBy(OpTrait):
    """The pass of this name states the op in other ops. Passes that need that never see the op."""

    name: str


@_for_each_class
def remover_of(op: type[Operation]) -> str:
    """The name of the pass that removes the op, or "" if it stays until `fuse`."""
    trait = op.get_trait(RemovedBy)
    return trait.name if trait else ""
