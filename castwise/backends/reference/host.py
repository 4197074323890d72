"""The meaning of the `kernel` ops that the host runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from castwise.backends.reference.tensors import TensorEvaluator
from castwise.dialects import kernel
from castwise.errors import failed_check

_FUEL = 300
"""Little, so that even a small program is stopped and resumed."""


def _passes(on: TensorEvaluator, op: kernel.ChooseOp | kernel.CheckOp, flag: Any) -> bool:
    return all(condition.holds(on.names) for condition in op.when.data) and bool(flag)


def _steps(on: TensorEvaluator, op: kernel.StepsOp, flag: Any = True) -> Sequence[Any]:
    over = op.over.data
    for step in range(*on.shape((over[0][1],))) if over else itertools.count():
        if not flag:
            break
        on.names.update((name, step) for name, _ in over)
        on.block(op.block(), ())
    return ()


def _choose(on: TensorEvaluator, op: kernel.ChooseOp, flag: Any = True) -> Sequence[Any]:
    return on.block(op.block(0 if _passes(on, op, flag) else 1), ())


def _bind(on: TensorEvaluator, op: kernel.BindOp, source: Any) -> Sequence[Any]:
    ((name, limit),) = op.over.data
    on.names[name] = max(0, min(source.item(), on.shape((limit,))[0] - 1))
    return ()


def _check(on: TensorEvaluator, op: kernel.CheckOp, flag: Any = None) -> Sequence[Any]:
    line = 1 if flag is None else int(flag.item())
    if _passes(on, op, line):
        raise failed_check(op.raises.data.split("\n")[line - 1])
    return ()


def _move(on: TensorEvaluator, op: kernel.MoveOp, source: Any, target: Any) -> Sequence[Any]:
    target[...], source.view("u1")[...] = source, 0x55
    return ()


def _rounds(on: TensorEvaluator, op: kernel.RoundsOp, unfinished: Any) -> Sequence[Any]:
    (counter, _), (fuel, limit) = op.over.data
    on.names[fuel] = min(_FUEL, on.shape((limit,))[0] - 1)
    (work,) = on.shape((op.work.data,))
    for number in itertools.count():
        on.names[counter], unfinished[...] = number, 0
        on.block(op.block(), ())
        if not unfinished:
            break
        op.expect(not 0 <= work <= on.names[fuel], "needs more fuel than `work` says")
    return ()


RULES: dict[type, Callable[..., Sequence[Any]]] = {
    kernel.StepsOp: _steps,
    kernel.ChooseOp: _choose,
    kernel.BindOp: _bind,
    kernel.CheckOp: _check,
    kernel.MoveOp: _move,
    kernel.RoundsOp: _rounds,
}
