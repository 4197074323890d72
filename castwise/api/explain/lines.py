"""What each line of the user's code computes, in which dtypes, before any pass has run."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from castwise.api.explain.carried import carried_values, carrier
from castwise.api.explain.report import Entry, Note, label_of, source_at
from castwise.api.explain.rules import conversions
from castwise.dialects import array
from castwise.dialects.array import ElementwiseOp, mode_of
from castwise.dialects.function import float64_form, options_of, target_of
from castwise.dialects.promotion import Mode, describe, special_rule
from castwise.errors import Place
from castwise.ir import dtypes
from castwise.ir.dtypes import F16, F64, DType
from castwise.ir.interfaces import Control, Copying, Generator, host_ops
from castwise.ir.op import Op, place_of
from castwise.ir.types import type_of

_SILENT = (Copying, Generator, array.BitcastOp, array.WatchOp)
"""These convert nothing, so a line shows one only if it has no other op."""


def signature(op: Op) -> str:
    """Such as `multiply(float32, int64) -> float32`."""
    results = ", ".join(map(describe, op.types))
    if isinstance(op, array.VjpOp):
        return f"gradient -> {results}"
    name = op.name.removeprefix("array.")
    if isinstance(op, array.ReduceOp | array.ScanOp):
        name = f"{op.kind.data}.{'reduce' if isinstance(op, array.ReduceOp) else 'accumulate'}"
    return f"{name}({', '.join(map(describe, op.inputs))}) -> {results}"


def _by_line(func: FuncOp) -> dict[Place | None, list[Op]]:
    """Leaves out arithmetic on extents, such as the count by which a mean divides."""
    lines: dict[Place | None, list[Op]] = {}
    counts: set[SSAValue] = set()
    for op in host_ops(func.body.block):
        if isinstance(op, Control):
            continue
        if not op.type.shape and counts.issuperset(op.operands):
            counts.update(op.results)
        else:
            place = place_of(op)
            lines.setdefault(place and place._replace(column=0), []).append(op)
    return lines


def _target_note(func: FuncOp, dtype: DType) -> str | None:
    target, real = target_of(func), dtypes.real_of(dtype)
    if real == F64 and float64_form(func) != "native":
        mode = options_of(func).fp64
        held = "pairs of float32, about 48 bits" if mode == "emulate" else "float32"
        cause = f"{target.name} has no double" if mode == "auto" else f'fp64="{mode}"'
        return f"{dtype.name} is computed and stored in {held}, because {cause}"
    if real == F16 and target.half:
        return f"{dtype.name} uses native half arithmetic, and float32 for division and functions"
    if dtypes.is_half(real):
        return f"{dtype.name} is only stored: each op computes in float32 and rounds back"
    return None


def _notes(
    func: FuncOp, ops: list[Op], in_numpy: DType | None, carried: set[SSAValue]
) -> Iterator[Note]:
    mode, differs = mode_of(func), False
    for op in [op for op in ops if not isinstance(op, _SILENT)] or ops[-1:]:
        if not (isinstance(op, array.CastOp) and op.why.data):
            yield Note("dtypes", signature(op))
        if carried.intersection((*op.operands, *op.results)):
            yield Note("wide", f"NumPy's precision is kept here, in {carrier(func)}")
        yield from (Note("cast", str(each)) for each in conversions(op, mode))
        # What SciPy gives depends on its version, which only the trace behind `in_numpy` knows.
        if isinstance(op, ElementwiseOp) and op.row.rule is not special_rule:
            numpy = op.row.resolve(op.inputs, Mode()).output
            if numpy != op.type.dtype:
                differs = True
                yield Note("NumPy", f"gives {numpy.name} for this {op.row.name}")
    if not differs and in_numpy is not None and in_numpy != ops[-1].type.dtype:
        yield Note("NumPy", f"gives {in_numpy.name} on this line, not {ops[-1].type.dtype.name}")
    types = (type_of(v) for op in ops for v in (*op.operands, *op.results) if v not in carried)
    for dtype in dict.fromkeys(t.dtype for t in types if not t.weak):
        if text := _target_note(func, dtype):
            yield Note("target", text)


def line_entries(func: FuncOp, as_numpy: FuncOp | None) -> list[Entry]:
    """`as_numpy` is the same Python function, traced with NumPy's own promotion."""
    last = {at: ops[-1].type.dtype for at, ops in (_by_line(as_numpy) if as_numpy else {}).items()}
    carried = carried_values(func)
    notes = {at: _notes(func, ops, last.get(at), carried) for at, ops in _by_line(func).items()}
    return [Entry(label_of(at), source_at(at), list(dict.fromkeys(n))) for at, n in notes.items()]
