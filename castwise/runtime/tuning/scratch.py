"""Buffers of a launch's real sizes, with made-up data, on which its candidates are run."""

from __future__ import annotations

import functools
import math
import zlib
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from castwise.backends.opencl.manifest import Manifest
from castwise.dialects import function, kernel
from castwise.errors import DeviceMemoryError
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import DType
from castwise.ir.op import yielded
from castwise.ir.types import type_of
from castwise.runtime.binding import cl
from castwise.runtime.device import Device
from castwise.runtime.transfers import Bytes, as_bytes
from castwise.runtime.tuning.subjects import Subject

_PERIOD = 100_003
"""A prime, so that the rows of an array differ."""
_SHARE_OF_MEMORY = 4
"""The user's own arrays are there too."""
_READ_BYTES = 16 << 20
_SMALL_INTEGERS = 100


@functools.lru_cache(maxsize=8)
def _pattern(dtype: DType, integers: int) -> Bytes:
    """Numbers on which no function is slow or gives NaN, and whose sum shows its order."""
    generator = np.random.default_rng(0)
    if dtype == dtypes.U16:  # it may stand for a float16 or a bfloat16
        values = generator.integers(0x3000, 0x3C00, _PERIOD)
    elif dtypes.is_inexact(dtype):
        return as_bytes(generator.uniform(0.05, 1, _PERIOD).astype(dtype))
    else:
        limit = 2 if dtype == dtypes.BOOL else min(integers, np.iinfo(dtype).max)
        values = generator.integers(0, max(limit, 1), _PERIOD)
    return as_bytes(values.astype(dtype))


class Scratch:
    """All candidates of one launch share it. It is theirs alone, so tuning changes nothing else."""

    def __init__(self, device: Device, subject: Subject) -> None:
        assert subject.sizes is not None
        self._device, func = device, subject.func
        self._known, self._sizes = function.sizes_of(func), subject.sizes
        loads = [op for op in func.walk() if isinstance(op, kernel.LoadOp)]
        self._stored = {op.buffer for op in func.walk() if isinstance(op, kernel.StoreOp)}
        self._updated = self._stored & {op.buffer for op in loads}
        fields = {b for op in func.walk() if isinstance(op, kernel.StencilOp) for b in op.fields}
        self._stored, self._updated = self._stored | fields, self._updated | fields
        tables = [self._shape(op.buffer) or [1] for op in loads if op.offset is not None]
        self._integers = min((shape[0] for shape in tables), default=_SMALL_INTEGERS)
        ports = zip(func.args, function.argument_ports(func))
        by_value = {argument for argument, port in ports if port.scalar}
        self._values = [*func.args, *yielded(func.body.block)]
        used = self._stored | {op.buffer for op in loads}
        self._bytes = {each: self._size(each) for each in self._values if each in used}
        if sum(self._bytes.values()) > device.pool.capacity // _SHARE_OF_MEMORY:
            raise DeviceMemoryError(f"{device.name} has too little memory to time this launch")
        self._held: dict[SSAValue, Any] = {}
        for value, size in self._bytes.items():
            if value in by_value:
                self._held[value] = self._pattern(value)[:size].tobytes()
            else:
                self._held[value] = device.pool.buffer(size)
                self._fill(value)

    def _shape(self, buffer: SSAValue) -> list[int]:
        shape = map(self._known.most, type_of(buffer).shape)
        return [max(0, extents.evaluate(extent, self._sizes)) for extent in shape]

    def _size(self, buffer: SSAValue) -> int:
        return math.prod(self._shape(buffer)) * type_of(buffer).dtype.itemsize

    def _pattern(self, buffer: SSAValue) -> Bytes:
        """Each buffer starts at another place in it, or a difference of two would be zero."""
        dtype = type_of(buffer).dtype
        shift = 1009 * self._values.index(buffer) * dtype.itemsize
        return np.roll(_pattern(dtype, self._integers), shift)

    def _fill(self, value: SSAValue) -> None:
        buffer, size = self._held[value], self._bytes[value]
        start = self._pattern(value)[:size]
        self._device.transfers.write(buffer, start)
        done = start.size
        while done < size:
            count = min(done, size - done)
            cl.enqueue_copy(self._device.queue, buffer, buffer, byte_count=count, dst_offset=done)
            done += count

    def slots(self, manifest: Manifest) -> list[Any]:
        """Those of a candidate's own temporaries are left empty."""
        slots: list[Any] = [None] * len(manifest.buffers)
        for value, port in zip(self._values, manifest.arguments + manifest.results, strict=True):
            slots[port.buffer] = self._held.get(value)
        return slots

    def refresh(self) -> None:
        """What is updated in place would drift to zero or infinity, at which speeds differ."""
        for value in self._updated:
            self._fill(value)

    def reset(self) -> None:
        for value in self._stored:
            self._fill(value)

    def checksum(self) -> int:
        """Of all the buffers that the launch writes."""
        total, part = 0, np.empty(_READ_BYTES, np.uint8)
        for value in filter(self._stored.__contains__, self._values):
            size = self._bytes[value]
            for start in range(0, size, _READ_BYTES):
                read = part[: size - start]
                cl.enqueue_copy(self._device.queue, read, self._held[value], src_offset=start)
                total = zlib.crc32(read.data, total)
        return total
