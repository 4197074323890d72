"""Every op has the facts that the compiler asks of it, and one that lacks a fact is refused."""

import importlib
import pkgutil
import re

import numpy as np
import pytest
from commands import ROOT
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.traits import MemoryEffect

import castwise
from castwise.backends.opencl import print_source, printer
from castwise.backends.reference import evaluate, kernels
from castwise.dialects import array, ocl, text, verify
from castwise.dialects.array import ArrayOp, ElementwiseOp
from castwise.dialects.function import first_function
from castwise.errors import IRError
from castwise.ir import extents
from castwise.ir.attributes import TensorType
from castwise.ir.interfaces import Control, Evaluable, Routine, Tileable
from castwise.ir.op import Op, YieldOp, ops_defined_in, yielded
from castwise.ir.traits import RemovedBy, remover_of
from castwise.partition import pieces
from castwise.passes import pipeline
from castwise.passes.batch.rules import BATCHINGS
from castwise.passes.differentiate.adjoints import ADJOINTS
from castwise.passes.fuse.blocks import KINDS
from castwise.testing import evaluate as intervals

ORDER = [each.name for each in pipeline.PASSES]
FIRST_STAGE = [each.name for each in pipeline.STAGES["array"]]
"""Error bounds are computed after these passes."""
BEFORE_CUTTING = (*FIRST_STAGE, "expand-reductions")
"""Streaming and Dask run these on the whole program."""
MADE_BY_LATER_PASSES = (
    array.ButterfliesOp,
    array.FoldOp,
    array.RepeatOp,
    array.ColumnsOp,
    array.PanelOp,
    array.PutOp,
)
"""`differentiate` and the error bounds never meet them in a traced program."""
DERIVATIVES = (array.VjpOp, array.JvpOp)
ITEM_BY_ITEM = (array.DrawOp, array.NonzeroOp)
"""`batch` runs them in a loop."""


def every_op():
    """From the source and not from the dialects' lists, from which one may be missing."""
    found = pkgutil.walk_packages(castwise.dialects.__path__, "castwise.dialects.")
    modules = [importlib.import_module(each.name) for each in found]
    return {*ops_defined_in(*modules), *(op for each in text.DIALECTS for op in each.operations)}


def is_shown(op):
    """Whether the FileCheck test of its dialect has it, so that its text is read and printed."""
    sample = ROOT / f"tests/filecheck/dialects/{op.name.partition('.')[0]}.mlir"
    return re.search(rf"CHECK.*\b{re.escape(op.name)}\b", sample.read_text(encoding="utf-8"))


def has_named_operands(op):
    """`irdl_op_definition` gives an op these, and then refuses an operand without a name."""
    return "get_irdl_definition" in vars(op)


def facts_of_any_op(op):
    yield "a place in its dialect", any(op in each.operations for each in text.DIALECTS)
    yield "a memory-effects trait", hasattr(op, "traits") and op.has_trait(MemoryEffect)
    yield "named operands", has_named_operands(op)
    yield "a FileCheck test", issubclass(op, ElementwiseOp) or is_shown(op)


def facts_of_a_tensor_op(op):
    remover, late = remover_of(op), issubclass(op, MADE_BY_LATER_PASSES)
    kinds = [kind for kind in {*KINDS, Control, Routine} if issubclass(op, kind)]
    in_time = remover in ORDER[: ORDER.index("legalize-complex")]
    yield "a reference meaning", issubclass(op, Evaluable) or op in DERIVATIVES
    yield "one fusion kind, or a pass that removes it", in_time if remover else len(kinds) == 1
    gone = remover in BEFORE_CUTTING or issubclass(op, Control)  # loops are unrolled for cutting
    yield "a tiling", implements(op, Tileable, "tile") or gone
    # tests/passes/test_differentiate.py checks the table of the elementwise ops, loop by loop.
    constant = op in (array.ConstantOp, array.IndexOp, array.NonzeroOp, *DERIVATIVES)
    swept = issubclass(op, Control)  # by `sweep.py`, or after `batch`
    yield "an adjoint", op in ADJOINTS or late or constant or swept or issubclass(op, ElementwiseOp)
    batched = op in BATCHINGS or op in ITEM_BY_ITEM or op in (array.ConstantOp, *DERIVATIVES)
    yield "a batched form", batched or late or swept
    yield "an error bound", intervals.rule_for(op) or late or remover in FIRST_STAGE


def implements(op, interface, method):
    return issubclass(op, interface) and getattr(op, method) is not getattr(interface, method)


def lacks(op):
    dialect, facts = op.name.partition(".")[0], list(facts_of_any_op(op))
    if op is not YieldOp:  # the op that holds it gives it its meaning
        if dialect == "array":
            facts += facts_of_a_tensor_op(op)
        if dialect == "kernel" or issubclass(op, verify.IN_KERNEL):
            facts.append(("a reference meaning in a kernel", kernels.rule_for(op)))
        if issubclass(op, ocl.DeviceOp):
            facts.append(("a row in the printer", op in printer.ROWS))
    facts += [(f"the method {name}", False) for name in sorted(op.__abstractmethods__)]
    return [fact for fact, holds in facts if not holds]


def test_no_op_lacks_a_fact():
    """docs/extending.md says where each fact goes."""
    ops = every_op()
    assert {op.name.partition(".")[0] for op in ops} == {"array", "kernel", "ocl"}
    assert {op.name: lacks(op) for op in ops if lacks(op)} == {}


@irdl_op_definition
class MysteryOp(ArrayOp):
    """It has the form of an elementwise op, and says nothing more."""

    name = "array.mystery"
    source = operand_def(TensorType)
    result = result_def(TensorType)


class UndefinedOp(Op):
    name = "kernel.undefined"


@irdl_op_definition
class UnspelledOp(ocl.DeviceOp):
    name = "ocl.unspelled"


@irdl_op_definition
class HalfDoneOp(array.AliasOp):
    name = "array.half_done"

    def evaluate(self, on, *operands):
        return operands


@irdl_op_definition
class MisspeltOp(ArrayOp, Evaluable):
    name = "array.misspelt"
    traits = traits_def(RemovedBy("expand-reduction"))

    def evaluate(self, on, *operands):
        return []


UNLISTED = ["a place in its dialect", "a FileCheck test"]
UNPLACED = [
    "one fusion kind, or a pass that removes it",
    "a tiling",
    "an adjoint",
    "a batched form",
    "an error bound",
]


@pytest.mark.parametrize(
    ("op", "missing"),
    [
        (MysteryOp, ["a reference meaning", *UNPLACED]),
        (MisspeltOp, UNPLACED),
        (HalfDoneOp, [*UNPLACED[1:4], "the method source_of", "the method tile"]),
        (
            UndefinedOp,
            ["a memory-effects trait", "named operands", "a reference meaning in a kernel"],
        ),
        (UnspelledOp, ["a memory-effects trait", "a row in the printer"]),
    ],
)
def test_what_an_op_lacks_is_listed(op, missing):
    assert sorted(lacks(op)) == sorted(UNLISTED + missing)


def with_a_mystery(*more, result="%y"):
    """A function after `promote-types`, whose first op, on line 3, is a `MysteryOp`."""
    module = text.parse(
        f"""
        func.func @f(%x: !array.nd<f16[n]>) -> !array.nd<f16[n]> {{
          %y = array.negative %x : f16[n]
          {" ".join(more)}
          func.return {result} : !array.nd<f16[n]>
        }}"""
    )
    pipeline.run(module, [pipeline.BY_NAME["promote-types"]()])
    block = first_function(module).body.block
    known = block.first_op
    unknown = MysteryOp.make(known.operands, known.types, {}, (), known.location)
    block.insert_op_before(unknown, known)
    known.results[0].replace_all_uses_with(unknown.result)
    block.erase_op(known)
    verify.verify(module)
    return module


def cut_in_slabs(module):
    func = first_function(module)
    (result,) = yielded(func.body.block)
    wanted, sizes = [(result, pieces.slab((extents.symbol("n"),), 0))], {"n": 3}
    return pieces.cut(func, wanted, set(func.args), sizes | {pieces.START: 0, pieces.LENGTH: 1})


def run(name):
    return lambda module: pipeline.run(module, [pipeline.BY_NAME[name]()])


X = np.float16([1, 2, 3])
USERS = {
    "cannot be evaluated": lambda module: evaluate(module, [X]),
    "cannot be computed in pieces": cut_in_slabs,
    "cannot be fused": run("fuse"),
    "cannot be legalized": run("legalize-half"),
    "has no error bound": lambda m: intervals.BoundedFunction(first_function(m), [X]).evaluate(),
}


@pytest.mark.parametrize("complaint", USERS)
def test_an_unknown_op_is_refused_at_its_line(complaint):
    with pytest.raises(IRError, match=f"'array.mystery' {complaint}") as raised:
        USERS[complaint](with_a_mystery())
    assert raised.value.place.line == 3


def test_an_unknown_op_has_no_derivative():
    module = with_a_mystery("%slope = array.vjp %y, %x, %x : f16[n]", result="%slope")
    with pytest.raises(IRError, match=r"'array\.mystery' has no derivative") as raised:
        run("differentiate")(module)
    assert raised.value.place.line == 3


def test_an_unknown_op_is_not_printed():
    module = text.parse("ocl.kernel f_k0 group 1 { ocl.id gid }")
    module.ops.first.block().insert_op_before(
        UnspelledOp.make((), (), {}), module.ops.first.block().last_op
    )
    with pytest.raises(IRError, match=r"'ocl\.unspelled' has no spelling"):
        print_source(module)
