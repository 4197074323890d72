"""`Op.make` fills in an op by itself, and must keep in step with xDSL's own constructor."""

import pytest
from xdsl.ir import Block
from xdsl.irdl import OptionalDef

from castwise.dialects import array, kernel, ocl
from castwise.ir import dtypes
from castwise.ir.attributes import TensorType
from castwise.ir.types import Tensor

F32 = Tensor(dtypes.F32)


@pytest.mark.parametrize("dialect", [array.Array, kernel.Kernel, ocl.Ocl], ids=lambda d: d.name)
def test_no_op_needs_what_make_leaves_out(dialect):
    for op in dialect.operations:
        definition = op.get_irdl_definition()
        required = [p for p in definition.properties.values() if not isinstance(p, OptionalDef)]
        assert not definition.attributes and not definition.successors, op.name
        assert all(each.default_value is None for each in required), op.name


def test_make_gives_what_create_does():
    (buffer,) = Block(arg_types=[TensorType.of(F32)]).args
    made = kernel.LoadOp.make([buffer], [F32], {"at": 0, "guarded": False})
    created = kernel.LoadOp.create(
        operands=[buffer], result_types=made.result_types, properties=made.properties
    )
    assert {use.operation for use in buffer.uses} == {made, created}
    assert made.results[0].owner is made and made.settings == {"at": 0}
    for name in vars(created).keys() - {"results", "_operand_uses"}:
        assert getattr(made, name) == getattr(created, name), name


def test_a_remembered_number_keeps_its_sign_and_its_kind():
    given = (0.0, -0.0, 0, False, 1, True, 1.0)
    assert [repr(dtypes.as_number(x, dtypes.F32)) for x in given[:2]] == ["0.0", "-0.0"]
    assert {type(dtypes.as_number(x, dtypes.I32)) for x in given} == {int}
