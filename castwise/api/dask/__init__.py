"""A call with Dask arrays: traced once for the whole arrays, and run lazily, block by block."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import dask.array as da
from dask.base import is_dask_collection

from castwise.api.dask.stager import BlockStager
from castwise.api.lowered import Lowered
from castwise.dialects.array import CheckOp
from castwise.errors import ArgumentError, DTypeError, Error, TraceError
from castwise.frontend.arguments import Outline
from castwise.frontend.python import trees
from castwise.frontend.tracing.callers import Callers, noting_callers
from castwise.frontend.tracing.context import THREAD
from castwise.ir.op import place_of
from castwise.partition import stages
from castwise.partition.foresight import Foresight
from castwise.runtime.selection import select_device


def _outline(lazy: Any) -> Outline:
    if not isinstance(lazy, da.Array):
        raise DTypeError(
            f"a lazy {type(lazy).__name__} is no Dask array; pass its .data or its .to_dask_array()"
        )
    if any(map(math.isnan, lazy.shape)):
        raise ArgumentError(
            "a Dask array has chunks of unknown size; call its compute_chunk_sizes() first"
        )
    if hasattr(lazy._meta, "mask"):
        raise DTypeError("a masked Dask array cannot be compiled; pass da.ma.filled(x) instead")
    return Outline(lazy.dtype, tuple(map(int, lazy.shape)))


def call_lazily(
    lower: Callable[..., Lowered],
    device: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Needs no device: each worker picks its own."""
    lazy: dict[int, da.Array] = {}

    def stand_in(leaf: Any) -> Any:
        if not is_dask_collection(leaf):
            return leaf
        outline = _outline(leaf)
        lazy[id(outline)] = leaf
        return outline

    args, kwargs = trees.map_leaves(stand_in, (args, kwargs))
    with noting_callers() as callers:
        lowered = lower(args, kwargs)
        if _needs_python(lowered):
            lowered = lower(args, kwargs, unroll=True)
    result = _staged(lowered, lazy, device, callers)
    if lowered.program.pullback is None:
        return result

    def pullback(seeds: Any) -> Any:
        if THREAD.trace is not None:
            raise TraceError(
                "the pullback of a vjp on Dask arrays cannot be compiled by itself; "
                "call cw.vjp, and its pullback, inside one compiled function"
            )
        return _staged(lowered.pulled_back([*map(stand_in, seeds)]), lazy, device, callers)

    return result, pullback


def _needs_python(lowered: Lowered) -> bool:
    """Whether a loop will meet what only Python can do, such as an int of over 64 bits."""
    if not (retried := lowered.program.retried):
        return False
    func = stages.prepare(lowered.module())
    given = {v: each for v, each in zip(func.args, lowered.arguments) if type(each) is not Outline}
    checks = (op for op in func.walk() if isinstance(op, CheckOp) and op.raises.data in retried)
    known = [op for op in checks if Foresight(func, given, [op]).is_possible]
    try:
        Foresight(func, given, known).run()
    except Error:
        return True
    return False


def _staged(lowered: Lowered, lazy: dict[int, da.Array], device: Any, callers: Callers) -> Any:
    func = stages.prepare(lowered.module())
    if lowered.program.writes:
        raise ArgumentError(
            "with Dask arrays a call is lazy, so it cannot write to an argument; "
            "write to x.copy() and return that",
            place_of(func),
        )
    arguments = [lazy.get(id(value), value) for value in lowered.arguments]
    if not (device is None or isinstance(device, str)):
        device = select_device(device)  # a command queue does not pickle
    return lowered.nest(BlockStager(func, arguments, device, callers).results(), store=True)
