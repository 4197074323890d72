import dataclasses
import functools
import math

import numpy as np
import pytest
from all_dtypes import NAMES
from edges import edge_values, grid, ops_on, program
from marks import only
from op_checks import after, check_ops, describe, every_op

from castwise.dialects.elementwise import OPS
from castwise.dialects.promotion import Mode
from castwise.dialects.target import TARGETS
from castwise.errors import DTypeError, IRError
from castwise.ir import dtypes
from castwise.ir.dtypes import F32, F64, I32, I64
from castwise.ir.types import Tensor
from castwise.passes.disambiguate_calls import DisambiguateCalls
from castwise.passes.legalize_complex import COMPLEX_FORMULAS
from castwise.rewriting.builder import fn
from castwise.rewriting.derivatives.elementwise import DERIVATIVES
from castwise.rewriting.formulas import FORMULAS, formula_of
from castwise.rewriting.formulas.workarounds import WORKAROUNDS
from castwise.rewriting.spelling import SPELLINGS, spelling_of

INTEGERS = [dtype for dtype in NAMES if dtypes.is_integer(dtype)]
NVIDIA = TARGETS["nvidia"]
expanded = functools.partial(after, [DisambiguateCalls])


def loops_of(name):
    row = OPS[name]
    for dtype in NAMES:
        given = {"where": (dtypes.BOOL, dtype, dtype), "ldexp": (dtype, I64)}
        given = given.get(name, (dtype,) * row.arity)
        try:
            loop = row.resolve([Tensor(each) for each in given], Mode())
        except DTypeError:
            continue
        if loop.inputs == given:
            yield loop


@pytest.mark.parametrize("name", OPS)
def test_every_op_has_its_four_parts(name):
    loops = list(loops_of(name))
    assert loops, "no type rule"
    for inputs, output in loops:
        assert OPS[name].evaluate([np.ones(3, each) for each in inputs], output).shape == (3,)
        if dtypes.is_inexact(output) and not OPS[name].internal:
            assert name in DERIVATIVES or name == "float_power"  # promote-types makes it `power`
        if name == "complex" or (name == "where" and dtypes.is_complex(output)):
            continue  # these only move parts
        if dtypes.is_complex(inputs[0]):
            assert name in COMPLEX_FORMULAS
        else:
            first, last = dtypes.wide(inputs[0]), dtypes.wide(inputs[-1])
            assert spelling_of(name, last) or formula_of(name, first), f"nothing for {first}"


def test_the_tables_name_only_ops():
    assert {*SPELLINGS, *FORMULAS, *COMPLEX_FORMULAS} <= set(OPS)


@pytest.mark.parametrize("dtype", [dtypes.BOOL, *INTEGERS, F32, F64], ids=str)
def test_formulas_give_numpys_answers(dtype):
    arguments, names = every_op(dtype)
    check_ops(expanded, [name for name in names if name != "complex"], arguments)


@pytest.mark.parametrize("dtype", [dtypes.I8, dtypes.U8], ids=str)
def test_every_pair_of_bytes(dtype):
    values = np.arange(256, dtype=np.uint8).view(dtype)
    check_ops(expanded, list(ops_on(dtype, 2)), grid(values, values))


@pytest.mark.parametrize(
    "dtype", only([dtypes.I8, F32], [dtypes.I8, dtypes.U16, I64, F32]), ids=str
)
def test_a_constant_operand_changes_no_answer(dtype):
    """Formulas take short cuts for constants: shifts, masks, unrolled powers, fewer NaN tests."""
    (x,) = grid(edge_values(dtype))
    names = ("floor_divide", "remainder", "fmod", "left_shift", "right_shift", "power", "maximum")
    cases = [
        (name, operands)
        for name in (*names, "minimum")
        if name in set(ops_on(dtype, 2))
        for number in edge_values(dtype)
        for operands in ((None, number), (number, None))
    ]

    def body(v):
        return [
            v.builder.apply(name, *(v if each is None else each.item() for each in operands))
            for name, operands in cases
        ]

    for (name, operands), got in zip(cases, expanded(program(body, [x], NVIDIA), [x])):
        arrays = [x if each is None else np.full_like(x, each) for each in operands]
        assert not describe(name, arrays, got, NVIDIA)


@pytest.mark.parametrize("dtype", [dtypes.U32, I64, dtypes.U64], ids=str)
def test_gcd_has_enough_steps(dtype):
    top = int(np.iinfo(dtype).max)
    fibonacci = [1, 2]
    while sum(fibonacci[-2:]) <= top:
        fibonacci.append(sum(fibonacci[-2:]))
    random = np.random.default_rng(0).integers(0, top, 40, dtype)
    values = np.array([*fibonacci[-4:], 1, 3, top, top - 2, top // 2 + 2, *random.tolist()], dtype)
    check_ops(expanded, ["gcd", "lcm"], grid(values, values))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
@pytest.mark.parametrize("exponents", [I32, I64], ids=str)
def test_ldexp_takes_any_exponent(dtype, exponents):
    check_ops(expanded, ["ldexp"], grid(edge_values(dtype), edge_values(exponents)))


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_workarounds_for_faulty_built_ins(dtype):
    target = dataclasses.replace(NVIDIA, faults=" ".join(WORKAROUNDS))
    arguments, names = every_op(dtype)
    names = [name for name in names if f"{name}.{NAMES[dtype]}" in WORKAROUNDS]
    names += ["remainder", "expit"]  # their formulas call faulty built-ins
    check_ops(expanded, names, arguments, target)
    anything = np.random.default_rng(0).integers(0, 256, (2, 8000), np.uint8).view(dtype)
    check_ops(expanded, ["fmod"], list(anything), target)


def test_a_fault_without_a_workaround_is_refused():
    x = np.ones(3, F32)
    module = program(lambda v: [fn.cbrt(v)], [x], dataclasses.replace(NVIDIA, faults="cbrt"))
    with pytest.raises(IRError, match="'cbrt' has no workaround"):
        expanded(module, [x])


def test_clip_to_numbers_keeps_the_sign_of_zero():
    x = np.array([-0.0, 0.0, math.nan, 2], F32)
    (got,) = expanded(program(lambda v: [fn.clip(v, 0, 1)], [x]), [x])
    assert got.tobytes() == np.clip(x, 0, 1).tobytes()
