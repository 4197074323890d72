"""The kernels of a lowered function: what they cover, the bytes they move, why they are apart."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.api.explain.report import Entry, Note, label_of
from castwise.dialects import function, ocl
from castwise.errors import Place
from castwise.ir import extents
from castwise.ir.op import place_of
from castwise.ir.types import type_of
from castwise.runtime.pool import amount


def _buffers(launch: ocl.LaunchOp, *, written: bool) -> list[SSAValue]:
    kernel = launch.callee()
    return [
        operand
        for k, (operand, tensor) in enumerate(zip(launch.operands, kernel.parameters))
        if ocl.is_pointer(tensor) and (k in kernel.writes.data) == written
    ]


def _bytes(buffers: Sequence[SSAValue], sizes: Mapping[str, int]) -> str:
    """The buffers' total size. It is a formula if the IR, written by hand, gives no sizes."""
    tensors = map(type_of, dict.fromkeys(buffers))
    total = sum(extents.product(tensor.shape) * tensor.dtype.itemsize for tensor in tensors)
    known = extents.substitute(total, sizes)
    return amount(known) if isinstance(known, int) else f"{known} bytes"


def _lines(places: set[Place | None]) -> str:
    return ", ".join(dict.fromkeys(map(label_of, sorted(filter(None, places)))))


def _apart(launch: ocl.LaunchOp, later: Sequence[ocl.LaunchOp]) -> Iterator[Note]:
    written = set(_buffers(launch, written=True))
    if readers := [other.kernel.data for other in later if written.intersection(other.operands)]:
        why = launch.why.data or "work-groups cannot wait for each other's results within a kernel"
        yield Note("apart", f"not fused with {', '.join(readers)}: {why}")
    if later and later[0].kernel.data not in readers:
        why = "neither needs the other; they loop differently, or would take too many arguments"
        yield Note("apart", f"not fused with {later[0].kernel.data}: {why}")


def kernel_entries(func: FuncOp) -> list[Entry]:
    sizes = function.sizes_of(func).values
    launches = [op for op in func.body.block.ops if isinstance(op, ocl.LaunchOp)]
    entries = []
    for number, launch in enumerate(launches):
        kernel = launch.callee()
        # Constants are left out: several lines share one, and it names only the first.
        places = {place_of(op) for op in kernel.block().walk() if op.operands}
        reads, writes = (_bytes(_buffers(launch, written=w), sizes) for w in (False, True))
        items = extents.substitute(launch.items.data, sizes)
        notes = [
            Note("lines", _lines(places - {place_of(func)} or places)),
            Note(
                "launch", f"{items} work-item{'s' * (items != 1)} in groups of {kernel.group.data}"
            ),
            Note("memory", f"reads {reads}, writes {writes}"),
            *_apart(launch, launches[number + 1 :]),
        ]
        entries.append(Entry(launch.kernel.data, launch.strategy.data, notes))
    return entries
