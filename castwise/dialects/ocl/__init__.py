"""The `ocl` dialect: OpenCL C 1.2 as SSA. Each op is one C expression or statement.

There is no bool here. A scalar truth is an `i32` 0 or 1, and a vector one a signed mask.
A type whose extent is not a constant is a pointer.
"""

from xdsl.ir import Dialect

from castwise.dialects.ocl import expressions, host, ptx, statements
from castwise.dialects.ocl.base import C_NAMES, VARIABLE, DeviceOp, is_pointer, pointer_to
from castwise.dialects.ocl.expressions import (
    BUILTINS,
    OPERATORS,
    CallOp,
    ConstantOp,
    ConvertOp,
    HalfOp,
    IndexOp,
    OperatorOp,
    ReinterpretOp,
    SwizzleOp,
    TestOp,
    VectorOp,
)
from castwise.dialects.ocl.host import BufferOp, KernelOp, LaunchOp
from castwise.dialects.ocl.ptx import AwaitOp, BfloatOp, CopyOp, FragmentsOp, MultiplyOp
from castwise.dialects.ocl.statements import (
    AtomicOp,
    BarrierOp,
    ExchangeOp,
    ForOp,
    IdOp,
    IfOp,
    LetOp,
    LoadOp,
    LocalOp,
    NameOp,
    OverlayOp,
    PrivateOp,
    ReturnOp,
    StoreOp,
    WhileOp,
)
from castwise.ir.op import ops_defined_in

Ocl = Dialect("ocl", [*ops_defined_in(host, expressions, statements, ptx)], [])
