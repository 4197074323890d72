"""Checks a module: each op's own rules, and that values, names and ops are where they may be."""

from __future__ import annotations

import re

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from castwise.dialects import array, function, kernel, ocl, overloads, upstream
from castwise.dialects.array import ElementwiseOp
from castwise.dialects.function import level_of
from castwise.errors import Error, IRError
from castwise.ir import dtypes, extents
from castwise.ir.attributes import TensorType
from castwise.ir.extents import Index
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import Op, YieldOp, indices_of, ops_defined_in, place_of
from castwise.ir.types import Tensor, type_of

_SCALAR = (ElementwiseOp, array.ConstantOp, array.CastOp, array.BitcastOp, YieldOp)
_IN_CLOSED_REGION: tuple[type[Operation], ...] = (*_SCALAR, array.RepeatOp)
IN_KERNEL: tuple[type[Operation], ...] = (
    *_SCALAR,
    *(array.IndexOp, array.BroadcastOp),
    *(op for op in ops_defined_in(kernel.nests) if op not in (kernel.AllocOp, kernel.LaunchOp)),
    *ops_defined_in(kernel.scans, kernel.stepping, kernel.stencils, kernel.units),
)
_COUNTING = (
    kernel.LaunchOp,
    kernel.LoopOp,
    kernel.ForOp,
    kernel.LanesOp,
    kernel.StencilOp,
    ocl.ForOp,
)
_HOST_OPS: dict[str, tuple[type[Operation], ...]] = {
    "array": (array.ArrayOp, array.ControlOp),
    "kernel": (kernel.AllocOp, kernel.LaunchOp, kernel.RoutineOp, kernel.HostOp),
    "ocl": (ocl.BufferOp, ocl.LaunchOp, kernel.HostOp),
}
_OUT_OF_SCOPE = "uses a value that is not in scope"
_EARLY_YIELD = "'array.yield' must be the last op of a region"


def _expect(condition: object, message: str, op: Operation) -> None:
    if not condition:
        raise IRError(message, place_of(op))


def verify(module: ModuleOp) -> None:
    _expect(len(module.body.blocks) == 1, "a module has one block", module)
    symbols: set[str] = set()
    for op in module.ops:
        _expect(isinstance(op, FuncOp | ocl.KernelOp), f"'{op.name}' must be in a function", op)
        if isinstance(op, FuncOp):
            _verify_function(op)
            name = op.sym_name.data
        else:
            assert isinstance(op, ocl.KernelOp)
            _verify_op(op)
            sizes = frozenset(f"n{k}" for k in range(op.sizes.data))
            _verify_block(op.block(), (ocl.DeviceOp, YieldOp), set(), sizes)
            name = op.symbol.data
        _expect(name not in symbols, f"{name!r} is defined twice", op)
        symbols.add(name)


def _verify_function(func: FuncOp) -> None:
    try:
        func.get_irdl_definition().verify(func)
    except Exception as error:  # xDSL's constraints raise several unrelated classes
        raise IRError(f"malformed function: {error}".splitlines()[0], place_of(func)) from None
    if upstream.is_upstream(func):
        _verify_attributes(func, [name for name in func.attributes if name.startswith("array.")])
        upstream.verify_function(func)
        return
    _expect(len(func.body.blocks) == 1, "a function needs a body of one block", func)
    block, signature = func.body.block, func.function_type
    end = block.last_op
    _expect(isinstance(end, ReturnOp), "a function must end in func.return", func)
    assert end is not None
    for given in (*signature.inputs, *signature.outputs):
        _expect(isinstance(given, TensorType), f"expected a type !array.nd, not {given}", func)
    _expect(block.arg_types == signature.inputs.data, "arguments differ from the signature", func)
    returned = tuple(end.operand_types) == signature.outputs.data
    _expect(returned, "the returned types differ from the function's signature", end)
    _expect(not any(t.weak for t in function.result_types(func)), "a result cannot be weak", end)
    _verify_attributes(func, list(func.attributes))
    _expect(level_of(func) in _HOST_OPS, f"a level is one of {', '.join(_HOST_OPS)}", func)
    _verify_ports(func)

    values = function.stated_sizes(func).values
    _expect(all(isinstance(v, int) and v >= 0 for v in values.values()), "a size is a count", func)
    shapes = [
        (port.host or tensor).shape
        for port, tensor in zip(function.argument_ports(func), function.argument_types(func))
    ]
    bare = [str(extent) for shape in shapes for extent in shape if extents.is_name(extent)]
    sizes = frozenset(bare) | values.keys() | dict(function.outer_names(func)).keys()
    for name in sorted(sizes):
        _expect(not (name[0] == "d" and name[1:].isdigit()), f"'{name}' names an axis", func)
    assumed = [side for c in function.stated_sizes(func).assumed for side in (c.left, c.right)]
    _expect_bound(func, [extent for shape in shapes for extent in shape] + assumed, sizes)
    _verify_block(block, (*_HOST_OPS[level_of(func)], ReturnOp), set(), sizes)
    moving: set[str] = set()
    for op in host_ops(block):
        for name, _ in op.defines if isinstance(op, Control) else ():
            op.expect(name not in moving, f"defines '{name}' again")
            op.expect(not re.fullmatch(r"d[0-9]+", name), f"cannot define the axis '{name}'")
            moving.add(name)
    binds = (op for op in block.ops if isinstance(op, array.BindOp | kernel.BindOp))
    sizes |= {name for op in binds for name, _ in op.defines}
    _expect_bound(end, [n for tensor in function.result_types(func) for n in tensor.shape], sizes)


def _verify_attributes(func: FuncOp, names: list[str]) -> None:
    for name in names:
        known = type(value := func.attributes[name]) is function.FUNCTION_ATTRIBUTES.get(name)
        _expect(known, f"unknown function attribute {name} = {value}", func)


def _verify_ports(func: FuncOp) -> None:
    for entry in (*(func.arg_attrs or ()), *(func.res_attrs or ())):
        for name, value in entry.data.items():
            known = name == function.PortAttr.name and isinstance(value, function.PortAttr)
            _expect(known, f"unknown argument or result attribute {name} = {value}", func)
    arguments, results = function.argument_types(func), function.result_types(func)
    takes, gives = function.argument_ports(func), function.result_ports(func)
    _expect((len(takes), len(gives)) == (len(arguments), len(results)), "ports are missing", func)
    for port, tensor in zip(takes + gives, arguments + results):
        host = port.host or tensor
        _expect(_can_store(host, tensor), f"{host} cannot be stored as {tensor}", func)
        ordered = not port.order or sorted(port.order) == list(range(len(host.shape)))
        _expect(ordered, f"order {list(port.order)} is no permutation of the axes", func)
        _expect(not (port.scalar and host.shape), "only a scalar can be passed by value", func)
        for position in (port.source, port.writes):
            _expect(position is None or position < len(arguments), f"no argument {position}", func)
        check = re.match(r"[^\W\d]\w*: ", port.raises) and host == Tensor(dtypes.BOOL)
        _expect(check or not port.raises, '`raises` takes a bool and "SomeError: text"', func)
        hexadecimal = len(port.data) % 2 == 0 and not port.data.strip("0123456789abcdef")
        _expect(hexadecimal, "`data` must be hexadecimal bytes", func)


def _can_store(host: Tensor, stored: Tensor) -> bool:
    """Whether the host's conversion fills exactly the bytes that kernels will read."""
    parts = stored.shape[len(host.shape) :]
    if stored.shape[: len(host.shape)] != host.shape or set(parts) - {2}:
        return False
    size = stored.dtype.itemsize << len(parts)
    as_bits = (host.dtype, stored.dtype) == (dtypes.F64, dtypes.I64)
    if dtypes.is_double(host.dtype) and not (as_bits or dtypes.is_double(stored.dtype)):
        as_floats = dtypes.real_of(stored.dtype) == dtypes.F32
        return as_floats and host.dtype.itemsize in (size, 2 * size)
    return size == host.dtype.itemsize


def _verify_op(op: Op) -> None:
    try:
        op.verify_()
        overloads.check_types(op)
    except Error as error:
        error.place = error.place or place_of(op)
        raise
    except VerifyException as error:  # from the op's IRDL definition
        raise op.error(f"is malformed: {' '.join(str(error).split())}") from None


def _expect_bound(op: Operation, indices: list[Index], names: frozenset[str]) -> None:
    for name in sorted(extents.names(*indices) - names):
        raise IRError(f"'{name}' is neither an argument's extent nor a loop variable", place_of(op))
    # Each number that was written fits, but multiplying out may have made larger ones.
    for digits in re.findall(r"\d{19,}", str(indices)):
        _expect(int(digits) < 2**63, f"{digits} does not fit in 64 bits", op)


def _define(op: Op, name: str, names: frozenset[str]) -> frozenset[str]:
    op.expect(name not in names, f"defines '{name}' again")
    reserved = ocl.VARIABLE.fullmatch(name) or not isinstance(op, ocl.DeviceOp)
    op.expect(reserved, f"cannot define '{name}': variables are named like i0 or j1")
    return names | {name}


def _verify_block(
    block: Block,
    allowed: tuple[type[Operation], ...],
    visible: set[SSAValue],
    names: frozenset[str],
) -> None:
    parent = block.parent_op()
    assert parent is not None
    on_host = isinstance(parent, FuncOp | Control | kernel.RoutineOp)
    defined: list[SSAValue] = list(block.args)
    visible.update(defined)
    for op in block.ops:
        _expect(isinstance(op, allowed), f"'{op.name}' is not allowed here, in '{parent.name}'", op)
        _expect(visible.issuperset(op.operands), f"'{op.name}' {_OUT_OF_SCOPE}", op)
        # The op's trait checks this too, but would blame the op and not the one inside it.
        for inner in op.walk() if op.regions and op.has_trait(IsolatedFromAbove) else ():
            outside = inner is not op and not visible.isdisjoint(inner.operands)
            _expect(not outside, f"'{inner.name}' {_OUT_OF_SCOPE}", inner)
        if not isinstance(op, Op):
            _expect(not op.results and op.next_op is None, "func.return must come last", op)
            continue
        if on_host:
            _expect_bound(op, [extent for tensor in op.types for extent in tensor.shape], names)
        elif ocl.DeviceOp not in allowed:
            _expect_registers(op)
        _expect(op.next_op is None or not isinstance(op, YieldOp), _EARLY_YIELD, op)
        _verify_op(op)
        if isinstance(op, ElementwiseOp) and level_of(function.enclosing_function(op)) != "array":
            op.expect(op.is_explicit, "converts implicitly; in a kernel, use array.cast")
        rank = op.named_axes if on_host and isinstance(op, array.ArrayOp | kernel.RoutineOp) else 0
        _expect_bound(op, list(indices_of(op)), names | {f"d{axis}" for axis in range(rank)})
        if isinstance(op, ocl.IdOp | ocl.NameOp):
            names = _define(op, op.variable.data, names)
        if isinstance(op, kernel.LetOp):
            names = _define(op, op.over.data[0][0], names)
        for name, index in op.bindings.data if isinstance(op, ocl.LetOp) else ():
            _expect_bound(op, [index], names)
            names = _define(op, name, names)
        if isinstance(op, Control):
            inner_names = names
            for name, _ in op.defines:
                inner_names = _define(op, name, inner_names)
            inside = tuple(YieldOp if each is ReturnOp else each for each in allowed)
            for region in op.regions:
                _verify_block(region.block, inside, visible, inner_names)
            names = names if op.regions else inner_names
        else:
            _verify_regions(op, visible, names)
        defined += op.results
        visible.update(op.results)
    visible.difference_update(defined)


def _expect_registers(op: Op) -> None:
    if isinstance(
        op,
        kernel.PrivateOp | kernel.LocalOp | kernel.CopyOp | kernel.FragmentsOp | kernel.StencilOp,
    ):
        return
    position = 0 if isinstance(op, kernel.LoadOp) else 1 if isinstance(op, kernel.StoreOp) else -1
    values = [operand for k, operand in enumerate(op.operands) if k != position]
    arguments = [a for region in op.regions for block in region.blocks for a in block.args]
    for value in (*values, *op.results, *arguments):
        fits = kernel.is_register(type_of(value)) and not kernel.is_memory(value)
        op.expect(fits, f"works on scalars and vectors here, not on {type_of(value)}")
    scalar = not isinstance(op, array.IndexOp) or not op.type.shape
    splat = not isinstance(op, array.BroadcastOp) or not op.inputs or not type_of(op.source).shape
    op.expect(scalar and splat, "works on scalars here")


def _verify_regions(op: Op, visible: set[SSAValue], names: frozenset[str]) -> None:
    inner = names
    for name, extent in op.over.data if isinstance(op, _COUNTING) else ():
        inner = _define(op, name, inner)
        if isinstance(op, kernel.LaunchOp) and isinstance(extent, int):
            op.expect(extent > 0, f"has no work for '{name}'; leave the launch out")
    for number, region in enumerate(op.regions):
        if isinstance(op, ocl.DeviceOp):
            _verify_block(region.block, (ocl.DeviceOp, YieldOp), visible, inner)
        elif isinstance(op, kernel.RoutineOp):
            _verify_block(region.block, (array.ArrayOp, YieldOp), set(), names)
        elif op.is_closed(number):
            captured = op.captured_by_join() if isinstance(op, kernel.LoopOp) else ()
            constants = {value for value in captured if value in visible and _is_constant(value)}
            _verify_block(region.block, _IN_CLOSED_REGION, constants, names)
        else:
            _verify_block(region.block, IN_KERNEL, visible, inner)


def _is_constant(value: SSAValue) -> bool:
    """Whether it is computed from constants alone."""
    pending, seen = [value], {value}
    while pending:
        if not isinstance(op := pending.pop().owner, _IN_CLOSED_REGION):
            return False
        pending += [operand for operand in op.operands if operand not in seen]
        seen.update(op.operands)
    return True
