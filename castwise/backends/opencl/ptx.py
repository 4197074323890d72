"""Spells the ops of NVIDIA's matrix units as inline PTX."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from xdsl.ir import SSAValue

from castwise.backends.opencl.words import IndexSpelling
from castwise.dialects import ocl
from castwise.dialects.kernel import lanes_of
from castwise.dialects.kernel.units import unit_shape
from castwise.ir import extents
from castwise.ir.dtypes import F32, F64, U32
from castwise.ir.extents import Index
from castwise.ir.op import Op
from castwise.ir.types import Tensor

_REGISTERS = {U32: "r", F32: "f", F64: "d"}


class _Printer(Protocol):
    indices: IndexSpelling

    def type(self, tensor: Tensor) -> str: ...
    def line(self, text: str) -> None: ...
    def fresh(self, *values: SSAValue) -> str: ...
    def operands(self, op: Op) -> list[str]: ...


def _local_address(out: _Printer, pointer: str, at: Index, itemsize: int) -> list[str]:
    """For `[a + b]`: the compiler cannot move a constant into inline PTX by itself."""
    offset = extents.constant_term(at)
    base = f"{pointer} + ({out.indices.index(at - offset)})"
    return [f'"r"((uint)(size_t)({base}))', f'"n"({offset * itemsize})']


def _asm(out: _Printer, text: str, outputs: Sequence[str], inputs: Sequence[str], end: str) -> None:
    out.line(f'__asm__ volatile("{text};" : {", ".join(outputs)} : {", ".join(inputs)}{end});')


def _giving(out: _Printer, op: Op, text: str, inputs: Sequence[str], end: str = "") -> str:
    """An instruction whose outputs are the lanes of the op's result."""
    names = [out.fresh() for _ in range(lanes_of(op.type))]
    out.line(f"{out.type(Tensor(op.type.dtype))} {', '.join(names)};")
    _asm(out, text, [f'"={_REGISTERS[op.type.dtype]}"({name})' for name in names], inputs, end)
    return f"({out.type(op.type)})({', '.join(names)})"


def _copy(out: _Printer, op: ocl.CopyOp) -> None:
    (source, target), size = out.operands(op), op.bytes.data
    inputs = [
        *_local_address(out, target, op.to.data, op.inputs[1].dtype.itemsize),
        f'"l"({source} + ({out.indices.index(op.at.data)}))',
        f'"r"(({out.indices.conditions(op.when.data)}) ? {size} : 0)',
    ]
    cache = "cg" if size == 16 else "ca"  # only whole vectors can pass the first cache by
    text = f"cp.async.{cache}.shared.global [%0 + %1], [%2], {size}, %3"
    if not op.when.data:
        text, inputs = text.removesuffix(", %3"), inputs[:-1]
    _asm(out, text, (), inputs, ' : "memory"')


def _await(out: _Printer, op: ocl.AwaitOp) -> None:
    text = f"cp.async.commit_group; cp.async.wait_group {op.pending.data}"
    _asm(out, text, (), (), ' : "memory"')


def _fragments(out: _Printer, op: ocl.FragmentsOp) -> str:
    form = f"m8n8.x4{'.trans' * op.transposed.data}.shared.b16"
    address = _local_address(out, out.operands(op)[0], op.at.data, op.inputs[0].dtype.itemsize)
    text = f"ldmatrix.sync.aligned.{form} {{%0, %1, %2, %3}}, [%4 + %5]"
    return _giving(out, op, text, address, ' : "memory"')


def _multiply(out: _Printer, op: ocl.MultiplyOp) -> str:
    (rows, depth), numbers = unit_shape(op, op.format.data), itertools.count()
    narrow, wide = op.format.data, "f64" if op.type.dtype == F64 else "f32"
    groups = (
        "{" + ", ".join(f"%{next(numbers)}" for _ in range(lanes_of(tensor))) + "}"
        for tensor in (op.type, *op.inputs)
    )
    inputs = [
        f'"{_REGISTERS[tensor.dtype]}"({name}{f".s{lane}" if tensor.shape else ""})'
        for name, tensor in zip(out.operands(op), op.inputs)
        for lane in range(lanes_of(tensor))
    ]
    form = f"m{rows}n8k{depth}.row.col.{wide}.{narrow}.{narrow}.{wide}"
    return _giving(out, op, f"mma.sync.aligned.{form} {', '.join(groups)}", inputs)


def _bfloat(out: _Printer, op: ocl.BfloatOp) -> str:
    (pair,) = out.operands(op)
    signs = "prmt.b32 s, %1, %2, 0x7632; lop3.b32 %0, %0, s, 0x80008000, 0xF8"
    name = out.fresh()
    out.line(f"uint {name};")
    text = f"{{ .reg .b32 s; cvt.rn.bf16x2.f32 %0, %2, %1; {signs}; }}"
    out.line(f'__asm__("{text}" : "=r"({name}) : "f"({pair}.s0), "f"({pair}.s1));')
    return name


ROWS: dict[type[Op], Callable[[Any, Any], str | None]] = {
    ocl.BfloatOp: _bfloat,
    ocl.CopyOp: _copy,
    ocl.AwaitOp: _await,
    ocl.FragmentsOp: _fragments,
    ocl.MultiplyOp: _multiply,
}
