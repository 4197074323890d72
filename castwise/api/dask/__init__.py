"""A call with Dask arrays: traced once for the whole arrays, and run lazily, block by block."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import dask.array as da
from dask.base import is_dask_collection

from castwise.api.dask.stager import BlockStager
from castwise.api.lowered import Lowered
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.arguments import Outline
from castwise.frontend.python import trees
from castwise.ir.op import place_of
from castwise.partition import stages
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
    lower: Callable[[tuple[Any, ...], dict[str, Any]], Lowered],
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
    lowered = lower(args, kwargs)
    result = _staged(lowered, lazy, device)
    if lowered.program.pullback is None:
        return result
    return result, lambda seeds: _staged(lowered.pulled_back([*map(stand_in, seeds)]), lazy, device)


def _staged(lowered: Lowered, lazy: dict[int, da.Array], device: Any) -> Any:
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
    return lowered.nest(BlockStager(func, arguments, device).results(), store=True)
