"""An atomic store, with no more than the 32-bit functions that OpenCL 1.2 promises."""

from __future__ import annotations

from castwise.dialects import ocl
from castwise.ir.dtypes import I32, I64, U32
from castwise.ir.extents import Index
from castwise.ir.types import Tensor
from castwise.passes.lower_to_opencl.control import Control
from castwise.rewriting.builder import Value

_CALLEES = {
    "add": "atomic_add",
    "maximum": "atomic_max",
    "minimum": "atomic_min",
    "bitwise_and": "atomic_and",
    "bitwise_or": "atomic_or",
    "bitwise_xor": "atomic_xor",
}
_OPERATORS = {"add": "+", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}


def join(control: Control, kind: str, value: Value, pointer: Value, at: Index) -> None:
    out, math = control.out, control.math

    def call(callee: str, operand: Value, place: Index) -> Value:
        spelled = control.variables.spell(place)
        return out.one(ocl.AtomicOp, (operand, pointer), operand.type, callee=callee, at=spelled)

    if isinstance(pointer.ssa.owner, ocl.PrivateOp):  # a loop's kernel has the array to itself
        _join_alone(control, kind, value, pointer, control.variables.spell(at))
    elif value.dtype != I64:
        call(_CALLEES[kind], value, at)
    elif math.target.ptx and not isinstance(pointer.ssa.owner, ocl.LocalOp):
        call("atom_add", value, at)
    else:  # whoever makes the low word wrap round adds the carry
        low, high = math.to_words(value)
        after = math.operator("+", call("atomic_add", low, 2 * at), low)
        wrapped = math.operator("<", after, low, gives=Tensor(I32))
        high = math.operator("+", high, math.convert(wrapped, U32))
        control.branch_on(math.nonzero(high), (), lambda: call("atomic_add", high, 2 * at + 1))


def _join_alone(control: Control, kind: str, value: Value, pointer: Value, at: Index) -> None:
    out, math = control.out, control.math
    old = out.one(ocl.LoadOp, (pointer,), value.type, at=at)
    if kind in _OPERATORS:
        new = math.wrapping(_OPERATORS[kind], old, value)
    else:
        new = math.call(kind[:3], old, value)
    out.emit(ocl.StoreOp, (new, pointer), (), at=at)
