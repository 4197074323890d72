"""Takes cotangents back through an `array.custom_vjp`, by the rule in its region."""

from __future__ import annotations

from xdsl.ir import SSAValue

from castwise.dialects import array
from castwise.passes.differentiate.cotangents import Cotangent, conjugated
from castwise.passes.differentiate.ledger import Ledger
from castwise.rewriting.derivatives.elementwise import widened
from castwise.rewriting.derivatives.paths import Path
from castwise.rewriting.renaming import Copier
from castwise.rewriting.steps import StepBuilder


def pull_custom(
    builder: StepBuilder, op: array.CustomVjpOp, path: Path, active: set[SSAValue], ledger: Ledger
) -> None:
    if not path.follows_rule(op):
        for result, output in zip(op.results, op.outputs):
            if result in ledger and output in active:
                ledger.add(output, ledger[result])
        return
    path.take_rule(op, active)
    given = [conjugated(ledger.total(v)).astype(t.dtype) for v, t in zip(op.results, op.types)]
    found = Copier(builder, builder.fresh).inline(op.block(), given)
    for argument, part in zip(op.arguments, found, strict=True):
        if argument in active:
            ledger.add(argument, Cotangent.handed_over(conjugated(widened(part))))
