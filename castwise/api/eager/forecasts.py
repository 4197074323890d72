"""What a call will give, found by tracing it on arrays without data, and whether it can wait."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from castwise.api.eager.forms import Form
from castwise.backends.storage import Storage
from castwise.dialects.array import CastOp
from castwise.dialects.function import Options
from castwise.errors import Error, UnknownFunctionError
from castwise.frontend.arguments import describe_call
from castwise.frontend.program import Result, TracedProgram
from castwise.frontend.python.frames import user_place
from castwise.frontend.python.trees import Structure
from castwise.frontend.trace import trace_call
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.interfaces import Control
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.device_array import DeviceArray

_MOST_NODES = 128
"""A longer function gains little from its neighbours, and is better compiled only once."""
_MOST_VARIANTS = 16
_EXACT_INT = 2**53
_SHARE_OF_MEMORY = 4


class Kind(NamedTuple):
    """All that is known of an array before it is computed."""

    dtype: DType
    shape: tuple[int, ...]
    device: Device
    scalar: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True, eq=False)
class Forecast:
    results: tuple[Kind, ...]
    """Empty if the call cannot wait."""
    structure: Structure = None
    working_float: str = ""
    nodes: int = 0
    holds_for: Callable[[Sequence[Any]], bool] | None = None
    """Tests the operands, if their numbers could change the results' types or be an error."""


CANNOT_WAIT = Forecast(())


class _NeedsData(Exception):
    """The values of an operand decide what is traced, as those of the places in `np.split` do."""


class _Hollow(DeviceData):
    __slots__ = ()

    def download(self) -> NoReturn:
        raise _NeedsData


def room_on(device: Device) -> int:
    """The most bytes that waiting calls may keep alive, and that one of their results may take."""
    return min(device.pool.capacity // _SHARE_OF_MEMORY, device.pool.largest)


@functools.lru_cache(maxsize=4096)
def _variants(form: Form, kinds: tuple[Hashable, ...]) -> list[Forecast]:
    return []


def forecast(form: Form, operands: Sequence[Any], device: Device) -> Forecast:
    """`operands` are numbers, and a `Kind` for each array. It raises what tracing the call does."""
    kinds: list[Any] = [each if type(each) is Kind else type(each) for each in operands]
    known = _variants(form, (device, *kinds))
    for each in known:
        if each.holds_for is None or each.holds_for(operands):
            return each
    given = [_hollow(each) if type(each) is Kind else each for each in operands]
    try:
        program = trace_call(form.make, describe_call(given, {}), Options()).program
    except _NeedsData:
        found = CANNOT_WAIT
    except Error as error:
        raise for_the_user(error) from error.__cause__
    else:
        found = _of_program(program, given, device)
    if found.holds_for is not None and not found.holds_for(operands):
        return CANNOT_WAIT
    known[:] = [found, *known][:_MOST_VARIANTS]
    return found


def for_the_user(error: Error) -> Error:
    """It may have been traced for another line, and the user has written no compiled function."""
    error.place = error.place and user_place(error.place, None)
    if not isinstance(error, UnknownFunctionError):
        return error
    remedy = "pass it np.asarray(a), a copy on the host"
    return UnknownFunctionError.of(error.function, remedy, error.place)


def _hollow(kind: Kind) -> DeviceArray:
    return DeviceArray(_Hollow(kind.device, None, kind.shape, Storage(kind.dtype)), kind.scalar)


def _of_program(program: TracedProgram, given: Sequence[Any], device: Device) -> Forecast:
    if not _can_wait(program, device):
        return CANNOT_WAIT
    listing, results = program.listing, []
    for position, scalar in program.outputs:
        dtype, dims, _ = listing.type_of(listing.results[position][0])
        shape = tuple([extents.evaluate(extent, listing.symbols.values) for extent in dims])
        results.append(Kind(dtype, shape, device, scalar))
        if extents.names(*dims) & program.offsets.keys() or results[-1].nbytes > room_on(device):
            return CANNOT_WAIT
    working, test = listing.options.working_float, _test_of_numbers(program, given)
    return Forecast(tuple(results), program.structure, working, len(listing.nodes), test)


def _can_wait(program: TracedProgram, device: Device) -> bool:
    """Whether it only gives arrays, and can neither fail nor warn once it has been traced."""
    listing = program.listing
    types = {node.number: node.type for node in listing.nodes}
    return (
        all(type(output) is Result for output in program.outputs)
        and not (program.writes or program.volatile or program.effects.making)
        and len(listing.nodes) <= _MOST_NODES
        and not any(port.raises for _, port in listing.results)
        and not any(node.op and issubclass(node.op, Control) for node in listing.nodes)
        and (
            device.target.double
            or all(t.weak or not dtypes.is_double(t.dtype) for t in types.values())
        )
        and not any(  # NaN has no integer
            node.op is CastOp
            and dtypes.is_integer(node.type.dtype)
            and (source := types[node.operands[0]]).weak
            and dtypes.is_inexact(source.dtype)
            for node in listing.nodes
        )
    )


def _test_of_numbers(
    program: TracedProgram, given: Sequence[Any]
) -> Callable[[Sequence[Any]], bool] | None:
    """An int passes if every integer type in the program holds it."""
    ints = [k for k, each in enumerate(given) if type(each) is int]
    replay = program.tape.replay if program.tape.reads(range(len(given))) else None
    if not ints and replay is None:
        return None
    kinds = {node.type.dtype for node in program.listing.nodes}
    limits = [np.iinfo(dtype) for dtype in kinds if dtypes.is_integer(dtype)]
    least = max([-_EXACT_INT, *(each.min for each in limits)])
    most = min([_EXACT_INT, *(each.max for each in limits)])

    def holds_for(operands: Sequence[Any]) -> bool:
        for position in ints:
            if not least <= operands[position] <= most:
                return False
        return replay is None or replay(operands) is not None

    return holds_for
