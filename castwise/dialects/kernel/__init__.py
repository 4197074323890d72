"""The `kernel` dialect: loop nests over flat buffers, and the host's control around them."""

from xdsl.ir import Dialect

from castwise.dialects.kernel import host, nests, routines, scans, stencils, stepping, units
from castwise.dialects.kernel.host import (
    BindOp,
    CheckOp,
    ChooseOp,
    HostOp,
    MoveOp,
    RoundsOp,
    StepsOp,
)
from castwise.dialects.kernel.nests import (
    VECTOR_WIDTHS,
    AllocOp,
    CombineOp,
    ForOp,
    IfOp,
    LaunchOp,
    LoadOp,
    LocalOp,
    LoopOp,
    PrivateOp,
    ShuffleOp,
    StoreOp,
    TestOp,
    is_buffer,
    is_memory,
    is_register,
    lanes_of,
)
from castwise.dialects.kernel.routines import RoutineOp
from castwise.dialects.kernel.scans import ExchangeOp, LanesOp, ScanOp
from castwise.dialects.kernel.stencils import NeighbourOp, StencilOp, stencil_in
from castwise.dialects.kernel.stepping import BarrierOp, ExitOp, LetOp, WhileOp
from castwise.dialects.kernel.units import AwaitOp, CopyOp, FragmentsOp, MultiplyOp
from castwise.ir.op import ops_defined_in

_MODULES = (nests, scans, stepping, stencils, units, host, routines)
Kernel = Dialect("kernel", [*ops_defined_in(*_MODULES)], [])
