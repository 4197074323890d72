"""The `array` dialect: whole tensors with run-time extents. Index maps name axes d0, d1..."""

from xdsl.ir import Dialect, Operation

from castwise.dialects.array import (
    base,
    batching,
    compaction,
    contraction,
    control,
    draws,
    extending,
    gradients,
    moves,
    pointwise,
    reductions,
    scatters,
    shortcuts,
    sorting,
    sparse,
    transforms,
)
from castwise.dialects.array.base import ArrayOp, ConstantOp, IndexOp, constant_of, literal
from castwise.dialects.array.batching import VmapOp
from castwise.dialects.array.compaction import NonzeroOp
from castwise.dialects.array.contraction import ContractOp
from castwise.dialects.array.control import BindOp, BranchOp, CheckOp, ControlOp, LoopOp
from castwise.dialects.array.draws import DrawOp
from castwise.dialects.array.extending import ExtendOp
from castwise.dialects.array.gradients import AttachOp, CustomVjpOp, JvpOp, VjpOp, WatchOp
from castwise.dialects.array.moves import (
    AliasOp,
    BroadcastOp,
    GatherOp,
    InterleaveOp,
    ReshapeOp,
    UpdateOp,
    ViewOp,
)
from castwise.dialects.array.pointwise import (
    CARRIED,
    OP_CLASSES,
    BitcastOp,
    CastOp,
    ElementwiseOp,
    RepeatOp,
    mode_of,
)
from castwise.dialects.array.reductions import (
    REORDERABLE,
    CombiningOp,
    FoldOp,
    ReduceOp,
    ScanOp,
    extreme_of,
    identity_of,
    neutral_of,
    reduced_shape,
)
from castwise.dialects.array.scatters import ATOMICS, REPLACE, PutOp, ScatterOp
from castwise.dialects.array.shortcuts import (
    COLUMNS,
    IN_THREAD,
    NARROWED,
    PANEL_ROWS,
    PANEL_STEP,
    ColumnsOp,
    PanelOp,
    ShortcutOp,
    negligible_square,
    types_of_columns,
)
from castwise.dialects.array.sorting import ALL_BITS, SortOp, bits_below
from castwise.dialects.array.sparse import SparseProductOp
from castwise.dialects.array.transforms import ButterfliesOp, FftOp
from castwise.dialects.function import OptionsAttr, PortAttr, TargetAttr
from castwise.ir.attributes import ATTRIBUTES
from castwise.ir.op import YieldOp, ops_defined_in
from castwise.ir.schedules import ScheduleAttr

_OPERATIONS: list[type[Operation]] = [
    *ops_defined_in(base, pointwise, moves, extending, reductions, contraction, gradients, control),
    *ops_defined_in(compaction, scatters, shortcuts, sorting, transforms, sparse, draws, batching),
    YieldOp,
    *OP_CLASSES.values(),
]
Array = Dialect(
    "array", _OPERATIONS, [*ATTRIBUTES, ScheduleAttr, OptionsAttr, TargetAttr, PortAttr]
)
