"""Makes nodes of whatever the traced code uses as an operand: numbers, lists, captured arrays."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from castwise.dialects import array
from castwise.dialects.function import Port
from castwise.dialects.promotion import Mode, check_fits, stabilize
from castwise.errors import ArgumentError, DTypeError, Error
from castwise.frontend.python import frames, trees
from castwise.frontend.python.stand_ins import is_stand_in
from castwise.frontend.tracing import context, precision
from castwise.frontend.tracing.constants import captured
from castwise.frontend.tracing.context import Trace
from castwise.frontend.tracing.node import Grade, Implied, Node, Precision, Unrounded
from castwise.frontend.tracing.numbers import DeviceNumber, index_node
from castwise.frontend.tracing.precision import constant_in as constant_in
from castwise.frontend.tracing.scalars import HostScalar, is_number, scalar_type
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes
from castwise.ir.attributes import Literal
from castwise.ir.dtypes import I64, DType, Number
from castwise.ir.extents import Expr
from castwise.ir.types import WEAK_DTYPES, Tensor

_MAX_LOOSE_NUMBERS = 48


def is_traced(tree: Any) -> bool:
    leaves = trees.flatten(tree)[0]
    return any(isinstance(leaf, Tracer | HostScalar | DeviceNumber | Expr) for leaf in leaves)


def host_array(value: Any) -> NDArray[Any]:
    """`value` as a NumPy array of a supported dtype, without a copy where it allows that."""
    masked = sys.modules.get("numpy.ma")
    if masked and isinstance(value, masked.MaskedArray):
        raise DTypeError(
            "a masked array (numpy.ma.MaskedArray) cannot be compiled; "
            "pass x.filled(value), and x.mask if it is needed"
        )
    if isinstance(value, np.matrix):
        raise DTypeError("an np.matrix cannot be compiled, since its * differs; use np.asarray")
    torch = sys.modules.get("torch")
    if torch and getattr(value, "dtype", None) is torch.bfloat16 and not value.requires_grad:
        # PyTorch gives NumPy its bfloat16 through neither protocol.
        return host_array(value.view(torch.int16)).view(dtypes.named("bf16"))
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        # NumPy's DLPack lacks bfloat16 and other devices, which `__array__` may still offer.
        with contextlib.suppress(BufferError, RuntimeError, TypeError):
            value = np.from_dlpack(value)
    try:
        values = np.asarray(value)
    except Error:
        raise
    except (RuntimeError, TypeError, ValueError) as error:
        raise ArgumentError(f"this {type(value).__name__} is not an array: {error}") from error
    if values.dtype == object and values.ndim == 0:
        raise DTypeError(f"a {type(value).__name__} is not an array of numbers on the host")
    dtypes.supported(values.dtype)
    return values


def node_of(value: Any) -> Node:
    """The node is weak if `value` counts as a Python number."""
    if isinstance(value, Tracer):
        return value.node
    trace = context.current()
    if type(value) is HostScalar:
        return _scalar_input(trace, value.slot, value.sample, value.slot)
    if type(value) is DeviceNumber:
        return value.as_operand()
    if is_number(value):
        return _number(trace, value)
    if isinstance(value, Expr):
        return index_node(trace, value)
    if isinstance(value, list | tuple) and is_traced(value):
        return _stacked(trace, value)
    if is_stand_in(value):
        value.forced()  # raises: `x[mask]` cannot be used as a value
    values = host_array(value)
    if isinstance(value, list | tuple):
        return narrowed(values, listed_dtype(value, values.dtype, trace.mode), Grade.NUMBERS)
    return captured(trace, values)


def listed_dtype(items: Any, found: DType, mode: Mode) -> DType:
    """A list's dtype under `mode`, where NumPy's is `found`. Python floats do not force double."""
    if not dtypes.is_double(found):
        return found
    samples = {(type(leaf), getattr(leaf, "dtype", None)): leaf for leaf in trees.flatten(items)[0]}
    types = [
        scalar_type(leaf, mode) if is_number(leaf) else Tensor(host_array(leaf).dtype)
        for leaf in samples.values()
    ]
    return stabilize(found, types, mode)


def literal(trace: Trace, value: Any) -> Node:
    """A number that is compiled in."""
    tensor = scalar_type(value, trace.mode)
    number: Number = (
        dtypes.as_number(value, tensor.dtype) if isinstance(value, np.generic) else value
    )
    if not isinstance(number, bool):
        number = next(kind(number) for kind in WEAK_DTYPES if isinstance(number, kind))
    if isinstance(number, int) and abs(number) >= 2**1023:
        check_fits(number, I64)
    return trace.add(array.ConstantOp, (), tensor, value=Literal(number))


def _number(trace: Trace, value: Any) -> Node:
    """A number that may follow from a size is passed at run time, so a new size builds nothing."""
    if not trace.loose:
        return literal(trace, value)
    plain = dtypes.as_number(value, value.dtype) if isinstance(value, np.generic) else value
    if plain in (0, 1, -1) or not abs(plain) < 2**63 or frames.is_written_out(value):
        return literal(trace, value)
    # Two numbers may be equal only for this call's sizes. So each place in the code gets its own
    # argument, until half of the allowed number are taken.
    roomy = trace.loose_numbers < _MAX_LOOSE_NUMBERS // 2
    key: Any = (type(value), repr(value), frames.user_site() if roomy else None)
    if key not in trace.inputs:
        if trace.loose_numbers == _MAX_LOOSE_NUMBERS:
            return literal(trace, value)
        trace.loose_numbers += 1
    return _scalar_input(trace, key, value, value)


def _scalar_input(trace: Trace, key: Hashable, sample: Any, source: Any) -> Node:
    tensor = scalar_type(sample, trace.mode)
    port = Port(f"number{len(trace.inputs)}", scalar=not tensor.weak)
    return trace.input(key, tensor, port, source)


def _stacked(trace: Trace, items: Any) -> Node:
    """`np.array([a, b])`. Its Python numbers count as NumPy's doubles, which `stable` narrows."""
    leaves, structure = trees.flatten(items)
    nodes = [node_of(leaf) for leaf in leaves]
    types = [node.type for node in nodes]
    dtype = stabilize(
        dtypes.supported(np.result_type(*(t.dtype for t in types))), types, trace.mode
    )

    def stack(item: Any) -> Any:
        return item if isinstance(item, Tracer) else np.stack([stack(each) for each in item])

    parts = [Tracer(implied(node, dtype, least=Grade.NUMBERS)) for node in nodes]
    stacked: Tracer = stack(trees.unflatten(structure, parts))
    return stacked.node


def default_dtype(tensor: Tensor) -> DType:
    """The dtype of an array made of a value of this type."""
    return (
        stabilize(tensor.dtype, [tensor], context.current().mode) if tensor.weak else tensor.dtype
    )


def as_array(node: Node) -> Node:
    """What `np.asarray` makes of a value, which may be a Python number."""
    return implied(node, default_dtype(node.type), least=Grade.NUMBERS)


def convert(node: Node, dtype: DType, why: str = "") -> Node:
    """Without a `why` it is the user's own cast, which rounds a value that is carried wide."""
    if why:
        return implied(node, dtype, why)
    if node.type.dtype == dtype and not (node.type.weak or precision.is_narrowed(node)):
        return node
    return _cast(node, dtype, "")


def implied(node: Node, dtype: DType, why: str = "", least: Grade = Grade.NEUTRAL) -> Node:
    """A conversion that the user did not write. To float32, it narrows the type and no more."""
    if node.type.dtype == dtype and not node.type.weak:
        return node
    trace, (grade, exact, _) = context.current(), node.precision
    if dtype not in precision.NARROWED or grade is Grade.OWN or trace.mode.name == "numpy":
        return _cast(node, dtype, why)
    tensor, found = Tensor(dtype, node.type.shape), Precision(max(grade, least), exact)
    if (number := _unrounded(node)) is not None and (
        dtypes.is_complex(dtype) or not isinstance(number, complex)
    ):
        return trace.add(array.ConstantOp, (), tensor, value=Unrounded(number, dtype, found))
    return trace.add(array.CastOp, [node], tensor, why=Implied(why, found))


def as_exact(node: Node) -> Node:
    """float32 data, as a value that takes the precision of a wide one instead of rounding it."""
    if precision.is_narrowed(node):
        return node
    return context.current().graph.regraded(node, Precision(Grade.NEUTRAL, exact=True))


def stored(node: Node, dtype: DType, content: Node) -> Node:
    """`node`, as an array holds it whose present `content` is float32, or only narrowed to that."""
    node = implied(node, dtype, "assignment", Grade.NUMBERS)
    return node if precision.is_narrowed(content) else convert(node, dtype)


def _unrounded(node: Node) -> Number | None:
    value = node.fields[0][1] if node.op is array.ConstantOp else None
    return value.source if isinstance(value, Unrounded) else constant_in(node)


def require_fit(node: Node, dtype: DType) -> None:
    """If `node` is an int that the device has computed, it must fit the `dtype` that it meets."""
    if node.type.weak and (number := context.current().symbols.memo.get(node)) is not None:
        number.require_fit(dtype)


def _cast(node: Node, dtype: DType, why: str) -> Node:
    trace, tensor = context.current(), Tensor(dtype, node.type.shape)
    require_fit(node, dtype)
    if (number := _unrounded(node)) is not None:
        if node.type.weak:
            check_fits(number, dtype)
        plain = node.type.weak or precision.is_narrowed(node)
        exact = number if plain else np.array(number, node.type.dtype)
        return trace.add(array.ConstantOp, (), tensor, value=array.literal(exact, dtype))
    return trace.add(array.CastOp, [node], tensor, **({"why": why} if why else {}))


def narrowed(values: NDArray[Any], dtype: DType, grade: Grade) -> Node:
    """An array that NumPy has made of Python numbers, with the `dtype` that the mode gives it."""
    trace, rounded = context.current(), dtypes.cast(values, dtype)
    node = captured(trace, rounded)
    if values.dtype == I64 == dtype and values.size:
        node.precision = precision.of_integers(grade, max(-int(values.min()), int(values.max())))
    if dtype == values.dtype or not dtypes.is_double(values.dtype):
        return node
    # Values that follow from a size must give the same graph for every size.
    if not trace.loose and np.array_equal(rounded, values, equal_nan=True):
        return trace.graph.regraded(node, Precision(grade, exact=True))
    return with_twin(node, captured(trace, values), grade)


def with_twin(node: Node, twin: Node, grade: Grade = Grade.NUMBERS) -> Node:
    """The float32 input `node`, known to be the rounded float64 input `twin`."""
    trace = context.current()
    for extents in zip(node.type.shape, twin.type.shape):
        trace.symbols.unify(*extents)
    return trace.graph.regraded(node, Precision(grade), twin)
