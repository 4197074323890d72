"""Elementwise ufuncs, with `dtype=`, `out=`, `where=` and `casting=`; and `astype`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.dialects import promotion
from castwise.dialects.elementwise import COMPARISONS, OPS
from castwise.dialects.promotion import PYTHON_TYPES
from castwise.errors import ArgumentError, DTypeError
from castwise.frontend.numbers.operators import in_double, keeps_double
from castwise.frontend.numpy.parameters import constant
from castwise.frontend.tracing import layouts, primitives
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.dispatch import unsupported
from castwise.frontend.tracing.library import Library
from castwise.frontend.tracing.numbers import DeviceNumber, within
from castwise.frontend.tracing.operands import constant_in, literal, node_of
from castwise.frontend.tracing.precision import is_narrowed
from castwise.frontend.tracing.scalars import compute, is_number
from castwise.frontend.tracing.standard import check_numpys_device
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.dtypes import BOOL, DType
from castwise.ir.extents import Expr
from castwise.ir.types import Tensor

LIBRARY = Library()
implements = LIBRARY.implements

_OPS_OF = {
    **{name: (name,) for name, row in OPS.items() if not row.internal},
    "degrees": ("rad2deg",),
    "radians": ("deg2rad",),
    "divmod": ("floor_divide", "remainder"),
    "modf": ("modf_fraction", "modf_whole"),
    "frexp": ("frexp_mantissa", "frexp_exponent"),
}
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")
_NEGATIVE_POWER = "integers to negative integer powers are not allowed; make the base a float"


@implements(np.ufunc)
def apply_ufunc(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Sequence[Any] | None = None,
    where: Any = True,
    **options: Any,
) -> Any:
    names = _OPS_OF.get(ufunc.__name__)
    if names is None or OPS[names[0]].arity != ufunc.nin:
        rest = {"where": where, **({"out": out} if out else {}), **options}
        return unsupported(f"the ufunc {ufunc.__name__}", ufunc, inputs, rest)
    plain = out is None and where is True and not options
    if plain and primitives.mode().name != "numpy" and keeps_double(inputs):
        return in_double(lambda: apply_ufunc(ufunc, *inputs))
    casting, given = options.get("casting", "same_kind"), inputs
    if options:
        inputs = _converted(ufunc, names[0], inputs, **options)
    if OPS[names[0]].rule is promotion.special_rule and primitives.mode().name == "numpy":
        inputs = _in_scipys_loop(ufunc, names[0], inputs)
    if ufunc in (np.degrees, np.radians) and dtypes.is_bfloat16(primitives.type_of(*inputs).dtype):
        # ml_dtypes gives a bfloat16 loop to rad2deg and deg2rad, but not to these two.
        inputs = (primitives.cast(inputs[0], dtypes.F32),)
    results = [_apply(name, inputs, where) for name in names]
    targets = out if isinstance(out, tuple) else (None,) * len(results)
    if out is not None or where is not True:
        results = [_store(r, target, where, casting) for r, target in zip(results, targets)]
    if options or len(results) > 1 or where is not True:
        # The memory order follows all the operands, as they were before any cast.
        operands = [each for each in (*given, *targets, where) if each is not None]
        order = layouts.letter(options.get("order"), "K")
        results = [
            r if target is not None else r.copy_in(primitives.order_of(operands, r.ndim, order))
            for r, target in zip(results, targets)
        ]
    return results[0] if len(results) == 1 else tuple(results)


def _converted(
    ufunc: np.ufunc,
    name: str,
    inputs: Sequence[Any],
    *,
    dtype: Any = None,
    signature: Any = None,
    casting: Any = "same_kind",
    order: Any = None,
    subok: Any = None,
) -> tuple[Any, ...]:
    """The operands, in the dtypes of the loop that the options ask for."""
    types = [primitives.type_of(operand) for operand in inputs]
    free = dtype is None and signature is None
    if free:
        OPS[name].resolve(types, primitives.mode())
    loop = requested_loop(ufunc, types, dtype, signature, casting)
    if free or (name in COMPARISONS and dtype is not None and dtypes.supported(dtype) == BOOL):
        return tuple(inputs)
    return tuple(primitives.cast(o, dtypes.supported(d)) for o, d in zip(inputs, loop))


def requested_loop(
    ufunc: np.ufunc, types: Sequence[Tensor], dtype: Any, signature: Any, casting: Any
) -> tuple[DType, ...]:
    """The dtypes of the operands and results in the loop that NumPy picks under these options."""
    if casting not in _CASTINGS:
        raise ArgumentError(f"casting must be one of {', '.join(map(repr, _CASTINGS))}")
    given = [PYTHON_TYPES[t.dtype] if t.weak else t.dtype for t in types]
    if dtype is not None:
        signature = (*[None] * ufunc.nin, *[dtypes.supported(dtype)] * ufunc.nout)
    wanted = {} if signature is None else {"signature": signature}
    try:
        # NumPy's resolver cannot judge Python numbers under the strictest rules, but a call can.
        strictest = casting in ("no", "equiv")
        rule: Any = "safe" if strictest else casting
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), casting=rule, **wanted)
        if strictest and any(not t.weak and t.dtype != d for t, d in zip(types, loop)):
            raise TypeError(f"its loop takes ({', '.join(d.name for d in loop[: ufunc.nin])})")
        if strictest and any(t.weak for t in types):
            samples = (PYTHON_TYPES[t.dtype](1) if t.weak else np.empty(0, t.dtype) for t in types)
            ufunc(*samples, casting=casting, **wanted)
    except TypeError as error:
        operands = ", ".join(map(promotion.describe, types))
        raise DTypeError(
            f"{ufunc.__name__} of ({operands}) is not allowed with casting rule {casting!r} "
            f"and these options ({error}); convert with astype"
        ) from None
    return loop


def _in_scipys_loop(ufunc: np.ufunc, name: str, inputs: Sequence[Any]) -> tuple[Any, ...]:
    """The operands, cast where the installed SciPy picks another loop than the op's rule does."""
    types, mode = [primitives.type_of(operand) for operand in inputs], primitives.mode()
    ours = OPS[name].resolve(types, mode)
    scipys = promotion.ufunc_rule(ufunc)(types)
    if scipys == ours:
        return tuple(inputs)
    return tuple(primitives.cast(o, dtype, "scipy") for o, dtype in zip(inputs, scipys.inputs))


def _store(result: Tracer, target: Any, where: Any, casting: Any) -> Tracer:
    if where is not True:
        mask = primitives.asarray(where)
        if mask.dtype != BOOL and not is_number(where):
            raise DTypeError(f"where= must be bool, not {mask.dtype.name}; write a comparison")
        if not isinstance(target, Tracer):  # NumPy leaves the other elements undefined
            result = primitives.elementwise("where", mask, result, constant(0, result.dtype))
        else:
            primitives.check_cast(result.dtype, target.dtype, casting)
            result = primitives.cast(result, target.dtype, "assignment")
            result = primitives.elementwise("where", mask, result, target)
    return primitives.deliver(result, target, casting, whole=where is True)


def _apply(name: str, inputs: Sequence[Any], where: Any) -> Tracer:
    if name in COMPARISONS:
        inputs = _comparable(*inputs)
    elif name in ("power", "float_power") and _is_exact_exponent(inputs[1]):
        inputs = [inputs[0], Tracer(literal(current(), inputs[1]))]
    elif name.startswith("logical_"):
        inputs = [compute(bool, o) if _is_python_int(o) else o for o in inputs]
    result = primitives.elementwise(name, *inputs)
    if name == "power" and dtypes.kind(result.dtype) == "i" and 0 not in result.dims:
        _refuse_negative(inputs[1], where)
    return result


def _is_exact_exponent(exponent: Any) -> bool:
    """Such a power becomes multiplications, which is worth a build for each value."""
    plain = type(exponent) in (int, float)
    return plain and abs(exponent) <= 16 and 2 * exponent == int(2 * exponent)


def _is_python_int(operand: Any) -> bool:
    return isinstance(operand, int) and not isinstance(operand, bool)


def _refuse_negative(exponent: Any, where: Any) -> None:
    if type(exponent) is DeviceNumber and exponent.bounds[0] >= 0:
        return
    if is_number(exponent):
        negative = exponent < 0
    elif isinstance(exponent, Expr) or dtypes.kind(primitives.type_of(exponent).dtype) != "i":
        negative = False
    elif (number := constant_in(node_of(exponent))) is not None:
        negative = number.real < 0
    else:
        negative = False
        failed = primitives.elementwise("less", exponent, 0)
        failed = failed if where is True else primitives.elementwise("logical_and", failed, where)
        primitives.check(failed, ValueError, _NEGATIVE_POWER)
    if negative:
        raise ArgumentError(_NEGATIVE_POWER)


def _comparable(left: Any, right: Any) -> list[Any]:
    """NumPy compares integers with any Python int, even one that their dtype cannot hold."""
    operands = [left, right]
    for side, number in enumerate(operands):
        other = operands[1 - side]
        if type(number) is DeviceNumber and number.kind is int:
            dtype, _, weak = primitives.type_of(other)
            limits = np.iinfo(dtype) if dtypes.is_integer(dtype) and not weak else None
            if limits and not within(number.bounds, (limits.min, limits.max)):
                operands[side] = Tracer(number.node)
                if dtype != dtypes.U64:
                    operands[1 - side] = primitives.cast(other, dtypes.I64, "comparison")
            continue
        if not _is_python_int(number) or _is_python_int(other):
            continue
        tensor = primitives.type_of(other)
        if dtypes.is_integer(tensor.dtype) and not tensor.weak:
            limits = np.iinfo(tensor.dtype)
            if (above := number > limits.max) or number < limits.min:
                operands[side] = 1 if above else -1
                operands[1 - side] = primitives.full(tensor.shape, 0, dtypes.I8)
                break
    return operands


@implements(np.ndarray.astype)
def astype(
    value: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Tracer:
    source, target = primitives.asarray(value), dtypes.supported(dtype)
    primitives.check_cast(source.dtype, target, casting)
    letter = layouts.letter(order, "K")
    fits = target == source.dtype and primitives.has_order(source, letter)
    if fits and not copy and not is_narrowed(source.node):
        return source
    result = primitives.like(primitives.cast(value, target), source, letter)
    result.scalar = source.scalar
    return result


@implements(np.astype)
def _astype(value: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Tracer:
    check_numpys_device(device)
    return astype(value, dtype, copy=copy)
