"""OpenCL C's type rules for `ocl` ops, so that a driver takes every kernel that verifies."""

from __future__ import annotations

from xdsl.ir import BlockArgument

from castwise.dialects import ocl
from castwise.ir import dtypes
from castwise.ir.dtypes import F32, I32
from castwise.ir.op import Op
from castwise.ir.types import Tensor, type_of

_ON_INTEGERS = ("%", "&", "|", "^", "<<", ">>", "~", "mul_hi", "popcount", "unlikely")
_ON_ANY = ("min", "max", "select")
_TESTS = ("<", "<=", ">", ">=", "==", "!=", "!", "isfinite", "isinf", "isnan", "signbit")
_ARITIES = {
    **dict.fromkeys(("atan2", "copysign", "fmax", "fmin", "fmod", "hypot", "ldexp"), 2),
    **dict.fromkeys(("max", "min", "mul_hi", "nextafter", "pow"), 2),
    **dict.fromkeys(("fma", "select"), 3),
}


def check_types(op: Op) -> None:
    """For an op that has passed its own checks."""
    match op:
        case ocl.OperatorOp():
            if op.symbol.data == "?:":
                _check_mask(op, op.inputs[0], op.inputs[1], any_scalar=True)
            _check_result(op, op.symbol.data, op.inputs[-1])
        case ocl.CallOp():
            _check_call(op)
        case ocl.ConvertOp():
            op.expect(
                dtypes.is_integer(op.type.dtype) or not op.saturate.data, "saturates only integers"
            )
        case ocl.SwizzleOp():
            op.expect(op.type.dtype == type_of(op.source).dtype, "cannot change the dtype")
        case ocl.LoadOp():
            whole = all(dtypes.is_integer(t.dtype) and not t.shape for t in op.inputs[1:])
            op.expect(whole, "needs a scalar integer as its offset")
        case ocl.StoreOp() | ocl.AtomicOp() if isinstance(pointer := op.pointer, BlockArgument):
            kernel = pointer.owner.parent_op()
            listed = isinstance(kernel, ocl.KernelOp) and pointer.index in kernel.writes.data
            op.expect(listed, "writes through a pointer that is not in its kernel's `writes`")
        case ocl.LocalOp():
            op.expect(op.count.data > 0, "needs at least one element")


def _check_call(op: ocl.CallOp) -> None:
    name, arity = op.callee.data, _ARITIES.get(op.callee.data, 1)
    op.expect(len(op.inputs) == arity, f"passes {name} {len(op.inputs)} argument(s), not {arity}")
    data, last = op.inputs[0], op.inputs[-1]
    if name not in (*_ON_INTEGERS, *_ON_ANY):
        fits = data.dtype == F32 if name.startswith("native_") else dtypes.is_float(data.dtype)
        op.expect(fits, f"has no {name} of {data}")
    if name == "select":
        _check_mask(op, last, data, any_scalar=False)
    if name == "ldexp":
        op.expect(last in (Tensor(I32), Tensor(I32, data.shape)), "needs an i32 exponent")
    _check_result(op, name, data)


def _check_mask(op: Op, mask: Tensor, data: Tensor, *, any_scalar: bool) -> None:
    as_wide = (mask.dtype.itemsize, mask.shape) == (data.dtype.itemsize, data.shape)
    fits = dtypes.is_integer(mask.dtype) and (as_wide or (any_scalar and not mask.shape))
    op.expect(fits, f"needs an integer mask as wide as {data}, not {mask}")


def _check_result(op: Op, name: str, data: Tensor) -> None:
    op.expect(name not in _ON_INTEGERS or dtypes.is_integer(data.dtype), f"has no {name} of {data}")
    dtype = data.dtype
    if name in _TESTS:
        dtype = dtypes.signed(dtype) if data.shape else I32
    result = Tensor(dtype, data.shape)
    op.expect(op.type == result, f"gives {result} here, not {op.type}")
