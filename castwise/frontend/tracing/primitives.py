"""What NumPy's functions are written with: each `array` op, on tracers.

An operand may be anything array-like. A shape holds ints and named sizes, as `Tracer.dims` does.
A result is a new array, unless its function says that it is a view. It has the memory order that
NumPy's own op would give it, so a function that is composed as NumPy's is has that one's order.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from castwise.dialects import array
from castwise.dialects.array import OP_CLASSES
from castwise.dialects.elementwise import OPS
from castwise.dialects.promotion import Mode, where_wraps
from castwise.errors import ArgumentError, DTypeError, PlainArrayError, TraceError
from castwise.frontend.tracing import aliasing, layouts, singles
from castwise.frontend.tracing.aliasing import Affine, Bits, ComplexPart, Halves, Pairs, Reshaped
from castwise.frontend.tracing.context import current
from castwise.frontend.tracing.graph import Node
from castwise.frontend.tracing.indices import as_index as as_index
from castwise.frontend.tracing.indices import extent_from_data, fail_if, is_from_data, python_int
from castwise.frontend.tracing.indices import integer as integer
from castwise.frontend.tracing.layouts import Layout, Order
from castwise.frontend.tracing.moving import undecided
from castwise.frontend.tracing.numbers import DeviceNumber
from castwise.frontend.tracing.operands import (
    as_array,
    constant_in,
    convert,
    implied,
    node_of,
    require_fit,
    stored,
)
from castwise.frontend.tracing.symbols import Symbols
from castwise.frontend.tracing.tracer import Tracer
from castwise.ir import dtypes, extents
from castwise.ir.dtypes import BOOL, I64, DType
from castwise.ir.extents import Expr, Index, Shape
from castwise.ir.index_maps import long_axes, replaced
from castwise.ir.sizes import Condition
from castwise.ir.types import Tensor

_VIEW_AT_SOME_STEPS = "a reshape that NumPy copies at some steps only, so a write has two meanings"


def mode() -> Mode:
    """The promotion mode, with its working float."""
    return current().mode


def sizes() -> Symbols:
    """For `value`, `holds`, `unify`, `pin` and `broadcast`."""
    return current().symbols


def as_shape(shape: Any) -> Shape:
    """The user's int or sequence of ints. Negative ones are left to the caller."""
    single = not hasattr(shape, "__len__") or getattr(shape, "ndim", 1) == 0
    given = [shape] if single else list(shape)
    if not all(issubclass(type(extent), int | np.integer) for extent in given):
        return tuple(_counted(n) if is_from_data(n) else as_index(n) for n in given)
    return sizes().lift_shape(tuple(integer(extent, "an extent") for extent in given))


def _counted(extent: Any) -> Index:
    negative = Tracer(python_int(extent).node) < 0
    check(negative, ValueError, "negative dimensions are not allowed")
    return extent_from_data(extent)


def checked_shape(shape: Any) -> Shape:
    dims = as_shape(shape)
    for extent in dims:
        if sizes().moves(extent):
            fail_if([Condition(extent, "<", 0)], ValueError, "negative dimensions are not allowed")
        elif sizes().value(extent) < 0:
            raise ArgumentError("negative dimensions are not allowed")
    return dims


def require_elements(dims: Sequence[Index], message: str) -> None:
    """Raises ValueError if one of these extents is 0: now, or at the step at which it is."""
    if 0 in dims:
        raise ArgumentError(message)
    for extent in filter(sizes().moves, dims):
        fail_if([Condition(extent, "<", 1)], ValueError, message)


def require(left: Index, relation: str, right: Index, message: str) -> None:
    """Raises ValueError unless the relation holds: now, or at the step at which it does not."""
    if sizes().moves(left, right):
        fail_if([Condition(left, relation, right).negated()], ValueError, message)
    elif not sizes().holds(left, relation, right):
        raise ArgumentError(message)


def same_shape(left: Shape, right: Shape) -> bool:
    """For shapes that must be equal. Those that move are checked at each step."""
    if not sizes().moves(*left, *right):
        return sizes().concrete(left) == sizes().concrete(right)
    return len(left) == len(right) and all(map(sizes().unify, left, right))


def type_of(value: Any) -> Tensor:
    """It is weak if `value` counts as a Python number."""
    if isinstance(value, Tracer):
        return Tensor(value.dtype, value.dims)
    if isinstance(value, Expr):
        return Tensor(I64, weak=True)
    node = node_of(value)
    return node.type._replace(shape=current().dims(node))


def layout_of(value: Any) -> Layout:
    if isinstance(value, Tracer):
        return value.layout
    if isinstance(value, np.ndarray):
        return Layout(value.shape, value.strides, value.itemsize)
    dtype, dims, _ = type_of(value)
    return Layout.dense(sizes().typical(dims), dtype.itemsize)


def has_order(x: Tracer, order: str) -> bool:
    """Whether `asarray` and `astype` find that `x` needs no copy to be in this order."""
    return order == "K" or any(x.flags[each] for each in ("CF" if order == "A" else order))


def order_of(operands: Sequence[Any], rank: int, order: str = "K") -> Order:
    """The memory order of a ufunc's result, which has `rank` axes."""
    arrays = [each for each in operands if isinstance(each, Tracer | np.ndarray | list | tuple)]
    if rank < 2 or (order == "K" and all(isinstance(a, Tracer) and a.is_plain for a in arrays)):
        return ()
    return layouts.of_ufunc([layout_of(each) for each in arrays], rank, order)


def like(result: Tracer, model: Any, order: str = "K") -> Tracer:
    """A copy of `result`, in the memory order of `np.empty_like(model, order=order)`."""
    return result.copy_in(layouts.of_copy(layout_of(model), order, result.ndim))


def _computed(node: Node, *operands: Any) -> Tracer:
    return Tracer(node, order_of(operands, len(node.type.shape)))


def asarray(value: Any, dtype: DType | None = None) -> Tracer:
    """A tracer itself, if it has the dtype. A Python float becomes the working float."""
    if isinstance(value, Tracer) and (dtype is None or dtype == value.dtype):
        return value if value.is_array else Tracer(value.node)
    node = node_of(value)
    node = as_array(node) if dtype is None else convert(node, dtype)
    if len(node.type.shape) < 2:
        return Tracer(node)
    return Tracer(node, layouts.of_copy(layout_of(value)))


def cast(value: Any, dtype: DType, why: str = "") -> Tracer:
    """`why` names the rule behind a cast that the user did not write."""
    return _computed(convert(node_of(value), dtype, why), value)


def _renamed(node: Node, shape: Shape) -> Node:
    """`node`, with `shape`'s names for extents that equal them but are written otherwise."""
    trace = current()
    dims = trace.dims(node)
    wanted = trace.symbols.resolve_all(shape[len(shape) - len(dims) :])
    renamed = tuple(1 if have == 1 else want for have, want in zip(dims, wanted))
    if renamed == dims:
        return node
    return Affine(extents.axis_symbols(len(dims)), renamed).read(trace, node)


def _stretched(node: Node, shape: Shape) -> Node:
    trace, node = current(), singles.stretched_to(node, shape)
    dims = trace.dims(node)
    aligned = zip(reversed(dims), reversed(shape))
    if len(dims) > len(shape) or not all(a == 1 or trace.symbols.unify(a, b) for a, b in aligned):
        given, wanted = map(trace.symbols.shown, (dims, shape))
        raise ArgumentError(f"an array of shape {given} cannot be broadcast to shape {wanted}")
    tensor = Tensor(node.type.dtype, trace.symbols.resolve_all(shape))
    if trace.dims(node) == tensor.shape:
        return node
    if constant_in(node) is not None:
        return trace.add(array.ConstantOp, (), tensor, **dict(node.fields))
    node = _renamed(node, shape)
    return (
        node if trace.dims(node) == tensor.shape else trace.add(array.BroadcastOp, [node], tensor)
    )


def apply(name: str, nodes: Sequence[Node], types: Sequence[Tensor]) -> Node:
    """An elementwise op on `nodes`, promoted as if they had `types`."""
    trace, row = current(), OPS[name]
    loop = row.resolve(types, trace.mode)
    # `promote-types` will see only the declared mode and the nodes' own types. Where other ones
    # apply, as in a nested `jit`, the casts must be written here.
    if trace.mode != trace.declared_mode or any(
        n.type.weak != t.weak for n, t in zip(nodes, types)
    ):
        nodes = [implied(node, dtype) for node, dtype in zip(nodes, loop.inputs)]
    for node, dtype in zip(nodes, loop.inputs):
        if node.type.weak and dtypes.is_integer(dtype) and constant_in(node) is not None:
            convert(node, dtype)  # refuses an int that does not fit, at the user's line
        require_fit(node, dtype)
    shapes = [node.type.shape for node in nodes if node.type.shape] or [()]
    shape = shapes[0]
    if shapes.count(shape) < len(shapes):
        nodes = singles.stretched_together(nodes)
        shape = trace.symbols.broadcast([node.type.shape for node in nodes])
        nodes = [_renamed(node, shape) for node in nodes]
    return trace.add(OP_CLASSES[name], nodes, Tensor(loop.output, shape))


def _wrapped(choice: Any, other: Any) -> Any:
    """Unlike a ufunc, `np.where` lets a Python int wrap around in the other choice's dtype."""
    if type(choice) is DeviceNumber and choice.kind is int:
        dtype, _, weak = type_of(other)
        return choice if weak or not dtypes.is_integer(dtype) else cast(Tracer(choice.node), dtype)
    if not isinstance(choice, int) or isinstance(choice, bool):
        return choice
    dtype, _, weak = type_of(other)
    if weak or not dtypes.is_integer(dtype):
        return choice
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    return choice if least <= choice <= most else (choice - least) % (most - least + 1) + least


def elementwise(name: str, *operands: Any) -> Tracer:
    """The op of that name, with promotion and broadcasting. A named size counts as a Python int."""
    if name == "where" and (current().mode.name != "numpy" or where_wraps()):
        operands = (operands[0], _wrapped(*operands[1:]), _wrapped(*operands[:0:-1]))
    nodes = [node_of(operand) for operand in operands]
    types = [type_of(o) if isinstance(o, Expr) else node.type for o, node in zip(operands, nodes)]
    return _computed(apply(name, nodes, types), *operands)


def full(shape: Sequence[Index], value: Any, dtype: DType) -> Tracer:
    return Tracer(_stretched(implied(node_of(value), dtype), sizes().settle(shape)))


def index(value: Index, shape: Sequence[Index] = ()) -> Tracer:
    """An expression of the sizes and of the position `d0, d1, ...`, as i64."""
    if isinstance(value, int):
        return full(shape, value, I64)
    tensor = Tensor(I64, sizes().settle(shape))
    return Tracer(current().add(array.IndexOp, (), tensor, value=value))


def view(value: Any, at: Sequence[Index], shape: Sequence[Index], writable: bool = True) -> Tracer:
    """A view: `result[d0, d1, ...] = value[at]`, for an affine map that stays within bounds."""
    source = asarray(value)
    step = Affine(sizes().resolve_all(at), sizes().settle(shape))
    return source.through(step, Tensor(source.dtype, step.shape), writable=writable)


def broadcast(value: Any, shape: Sequence[Index]) -> Tracer:
    """A read-only view."""
    source, shape = asarray(value), sizes().settle(shape)
    if (node := singles.stretched_to(source.node, shape)) is not source.node:
        source = Tracer(node)
    _stretched(source.node, shape)  # unifies the extents, or refuses them
    position = extents.axis_symbols(len(shape))[len(shape) - source.ndim :]
    at = [0 if extent == 1 else axis for axis, extent in zip(position, source.dims)]
    return view(source, at, shape, writable=False)


def reshapable(source: Tracer, shape: Shape, *, dense: bool = False) -> Tracer:
    """`source`, or a copy if NumPy could not view it in `shape`, or `dense` and it has gaps."""
    if source.is_plain or (long_axes(source.dims) == long_axes(shape) and not dense):
        return source
    if sizes().moves(*long_axes(source.dims)[1:]) or aliasing.has_moving_steps(
        sizes(), source.path
    ):
        copy = source.copy()
        sizes().memo[_VIEW_AT_SOME_STEPS, copy.cell] = None
        return copy
    layout = source.layout
    fits = layout.is_dense() if dense else layout.reshaped(sizes().typical(shape)) is not None
    return source if fits else source.copy()


def reshape(value: Any, shape: Sequence[Index]) -> Tracer:
    """In C order, to a shape without -1. It is a view wherever NumPy's would be."""
    source, shape = asarray(value), sizes().settle(shape)
    if not sizes().unify(extents.product(source.dims), extents.product(shape)):
        given, wanted = map(sizes().shown, (source.dims, shape))
        raise ArgumentError(f"cannot reshape an array of shape {given} into shape {wanted}")
    return reshapable(source, shape).through(Reshaped(shape), Tensor(source.dtype, shape))


def bitcast(value: Any, dtype: DType) -> Tracer:
    """A view of the bits of real numbers, as others of the same width."""
    source = asarray(value)
    if dtype == source.dtype:
        return source
    return source.through(Bits(dtype), Tensor(dtype, source.dims))


def halves(source: Tracer) -> Tracer:
    """A view of each complex or unsigned number as two of half the width, on a new last axis."""
    old = source.dtype
    new = dtypes.real_of(old) if dtypes.is_complex(old) else np.dtype(f"u{old.itemsize // 2}")
    return source.through(Halves(new), Tensor(new, (*source.dims, 2)))


def pairs(source: Tracer) -> Tracer:
    """A view that undoes `halves`, of floats or unsigned numbers."""
    old = source.dtype
    new = dtypes.complex_of(old) if dtypes.is_float(old) else np.dtype(f"u{old.itemsize * 2}")
    return source.through(Pairs(new), Tensor(new, source.dims[:-1]))


def part(value: Any, name: str) -> Tracer:
    """A view of the `real` or `imag` parts of complex numbers."""
    source = asarray(value)
    result = source.through(ComplexPart(name), Tensor(dtypes.real_of(source.dtype), source.dims))
    result.scalar = source.scalar
    return result


def update(base: Any, value: Any, at: Sequence[Index]) -> Tracer:
    """`base`, with `result[at] = value[d0, d1, ...]`. `value` is cast to its dtype."""
    whole = asarray(base).node
    node = implied(node_of(value), whole.type.dtype)
    step = Affine(sizes().resolve_all(at), current().dims(node))
    return Tracer(step.write(current(), whole, node))


def assign(target: Any, value: Any, *, whole: bool = False) -> None:
    """`target[...] = value`: every view of `target` sees it, as does an argument's caller.

    `whole` says that the user writes every element, so that `value` repeats no old content. In
    windows that overlap, one window's old content would undo the write to another.
    """
    if not isinstance(target, Tracer):
        raise PlainArrayError(
            "cannot write into an array from outside the compiled function; "
            "pass it as an argument, or write `a = a + b` for `a += b`"
        )
    shape = target.dims
    require_writable(target, whole=whole)
    node = stored(node_of(value), target.dtype, target.cell.node)
    dims = current().dims(node)
    if (extra := len(dims) - target.ndim) > 0 and set(dims[:extra]) == {1}:
        node = Reshaped(dims[extra:]).read(current(), node)
    aliasing.write(target.cell, target.path, _stretched(node, shape))


def require_writable(target: Tracer, *, whole: bool = False) -> None:
    if (_VIEW_AT_SOME_STEPS, target.cell) in sizes().memo:
        raise undecided()
    if not target.writable:
        raise ArgumentError("assignment destination is read-only; copy it first")
    repeated = aliasing.overlapping_windows(sizes(), target.path)
    if repeated and not (whole and all(type(step) in (Bits, ComplexPart) for step in repeated[1:])):
        raise TraceError(
            "windows that overlap can be written only through integers and slices, with = or an "
            "operator such as +=; write to the array itself"
        )


def check_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise DTypeError(
            f"cannot cast {source.name} to {target.name} with casting rule {casting!r}; "
            "convert it with astype"
        )


def deliver(result: Tracer, out: Any, casting: Any = "same_kind", *, whole: bool = False) -> Tracer:
    """Honours `out=`, which may be None. `whole` is as for `assign`."""
    if out is None:
        return result
    if isinstance(out, Tracer):
        check_cast(result.dtype, out.dtype, casting)
        result = full(out.dims, result, out.dtype)
    assign(out, result, whole=whole)
    assert isinstance(out, Tracer)
    return out


def extend(x: Tracer, axis: int, start: Index, length: Index, mode: str) -> Tracer:
    """`array.extend`: `x` from `start` on along an axis of that length, and `mode` round it."""
    tensor = Tensor(x.dtype, replaced(x.dims, axis, length))
    fields: dict[str, Any] = {"axis": axis, "start": sizes().resolve(start), "mode": mode}
    return Tracer(current().add(array.ExtendOp, [x.node], tensor, **fields))


def interleave(parts: Sequence[Any]) -> Tracer:
    """Stacks arrays of one dtype and shape along a new last axis."""
    nodes = [asarray(each).node for each in parts]
    shape = sizes().broadcast([node.type.shape for node in nodes])
    tensor = Tensor(nodes[0].type.dtype, (*shape, len(nodes)))
    return Tracer(current().add(array.InterleaveOp, [_stretched(n, shape) for n in nodes], tensor))


def gather(value: Any, indices: Any, axis: int) -> Tracer:
    """`np.take_along_axis` with i32 or i64 indices, which are clamped. Other axes broadcast."""
    source, where = asarray(value), asarray(indices)
    shape = sizes().broadcast([replaced(source.dims, axis, 1), where.dims])
    whole = replaced(shape, axis, source.dims[axis])
    nodes = [_renamed(source.node, whole), _stretched(where.node, shape)]
    return Tracer(current().add(array.GatherOp, nodes, Tensor(source.dtype, shape), axis=axis))


def scatter(
    kind: str, base: Any, values: Any, indices: Any, axis: int, *, unique: bool = False
) -> Tracer:
    """`array.scatter`, with i32 or i64 indices. One that is outside the axis drops its value.

    `values` are cast to the dtype of `base`, and broadcast to its shape along the other axes.
    `unique` promises that the values for one place, if there are several, are equal.
    """
    whole, where = asarray(base), asarray(indices)
    given = implied(node_of(values), whole.dtype)
    shape = sizes().broadcast([replaced(whole.dims, axis, 1), where.dims, current().dims(given)])
    shape = replaced(whole.dims, axis, shape[axis])
    named = tuple(1 if n == 1 and k != axis else shape[k] for k, n in enumerate(where.dims))
    nodes = [whole.node, _stretched(given, shape), _stretched(where.node, named)]
    fields = {"kind": kind, "axis": axis, **({"unique": True} if unique else {})}
    return Tracer(current().add(array.ScatterOp, nodes, type_of(whole), **fields))


def reduce(kind: str, value: Any, axes: Sequence[int], dtype: DType | None = None) -> Tracer:
    """`array.reduce`, over axes that are not negative. The operand is converted to `dtype`."""
    source = asarray(value)
    if dtype is None:
        dtype = I64 if kind in ("argmax", "argmin") else source.dtype
    if not axes and kind in array.REORDERABLE:
        return cast(source, dtype, "the function computes in this dtype")
    shape = tuple(extent for axis, extent in enumerate(source.dims) if axis not in axes)
    tensor, axes = Tensor(dtype, shape), tuple(sorted(axes))
    node = current().add(array.ReduceOp, [source.node], tensor, kind=kind, axes=axes)
    return Tracer(node, layouts.without(order_of([source], source.ndim), axes))


def contract(
    first: Tracer, left: Sequence[int], second: Tracer, right: Sequence[int], rank: int
) -> Tracer:
    """`array.contract`, in C order, of arrays whose extents have been unified."""
    lengths = dict(zip((*right, *left), (*second.dims, *first.dims)))
    sides = ((first, left), (second, right))
    nodes = [_renamed(x.node, tuple(lengths[k] for k in labels)) for x, labels in sides]
    tensor = Tensor(first.dtype, tuple(lengths[k] for k in range(rank)))
    fields = {"left": tuple(left), "right": tuple(right)}
    return Tracer(current().add(array.ContractOp, nodes, tensor, **fields))


def scan(kind: str, value: Any, axis: int) -> Tracer:
    source = asarray(value)
    tensor = Tensor(source.dtype, source.dims)
    return _computed(
        current().add(array.ScanOp, [source.node], tensor, kind=kind, axis=axis), source
    )


def check(failed: Any, error: type[Exception], message: str) -> None:
    """Makes the call raise `error`, with the user's line, if any element of `failed` is true."""
    flags, trace = asarray(failed, BOOL), current()
    if 0 not in flags.dims:
        node = reduce("logical_or", flags, range(flags.ndim)).node
        (trace.fail if trace.regions else trace.check)(node, (), error, message)
