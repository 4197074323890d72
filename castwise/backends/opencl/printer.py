"""Spells `ocl` IR as OpenCL C 1.2. It decides nothing: each op has one row, and one spelling."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from castwise.backends.opencl import ptx
from castwise.backends.opencl.words import IndexSpelling, comment, literal, type_name
from castwise.dialects import ocl
from castwise.dialects.kernel import lanes_of
from castwise.ir.dtypes import F16, F64, I32, I64
from castwise.ir.op import Op, ops_of, place_of, yielded
from castwise.ir.types import Tensor, type_of

_EXTENSIONS = {F64: "cl_khr_fp64", F16: "cl_khr_fp16"}
_SPACES: dict[type, str] = {
    ocl.LocalOp: "__local",
    ocl.OverlayOp: "__local",
    ocl.PrivateOp: "__private",
}
_INDENT = "    "


def print_source(module: ModuleOp) -> str:
    kernels = [_KernelPrinter(op) for op in module.ops if isinstance(op, ocl.KernelOp)]
    used = set().union(*(kernel.dtypes for kernel in kernels))
    lines = [f"#pragma OPENCL EXTENSION {e} : enable" for d, e in _EXTENSIONS.items() if d in used]
    if any(isinstance(op, ocl.AtomicOp) and op.type.dtype == I64 for op in module.walk()):
        lines.append("#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable")
    contract = None
    for kernel in kernels:
        if kernel.op.contract.data != contract:
            contract = kernel.op.contract.data
            lines.append(f"#pragma OPENCL FP_CONTRACT {'ON' if contract else 'OFF'}")
        lines += ["", *kernel.lines]
    return "".join(line + "\n" for line in lines)


class _KernelPrinter:
    def __init__(self, op: ocl.KernelOp) -> None:
        self.op = op
        self.lines: list[str] = []
        self.dtypes: set[object] = set()
        self.indices = IndexSpelling(I64 if op.wide.data else I32)
        self._names: dict[SSAValue, str] = {}
        self._numbers = itertools.count()
        self._depth = 0
        self._comment = ""
        self._barriers = [each for each in op.walk() if isinstance(each, ocl.BarrierOp)]

        parameters = [self._parameter(k, value) for k, value in enumerate(op.block().args)]
        parameters += [f"const {self.indices.type} n{k}" for k in range(op.sizes.data)]
        self.line(f"__kernel __attribute__((reqd_work_group_size({op.group.data}, 1, 1)))")
        if op.subgroup.data:
            self.line(f"__attribute__((intel_reqd_sub_group_size({op.subgroup.data})))")
        if op.group.data == 1:
            # There is nothing to vectorize across. Intel's compiler tries anyway, and can crash.
            self.line("__attribute__((vec_type_hint(int4)))")
        listed = ",".join(f"\n{_INDENT}{parameter}" for parameter in parameters)
        self.line(f"void {op.symbol.data}({listed or 'void'})")
        with self.braces(""):
            self.block(op.block())

    def _parameter(self, position: int, value: SSAValue) -> str:
        tensor, written = type_of(value), position in self.op.writes.data
        element = self.type(Tensor(tensor.dtype))
        if not ocl.is_pointer(tensor):
            self._names[value] = f"arg{position}"
            return f"const {element} arg{position}"
        name = self._names[value] = f"{'out' if written else 'in'}{position}"
        # Compilers move the accesses of a `restrict` pointer across barriers.
        stays = any((op.buffers if written else op.pins).data for op in self._barriers)
        return f"__global {'const ' * (not written)}{element} *{'restrict ' * (not stays)}{name}"

    def type(self, tensor: Tensor) -> str:
        self.dtypes.add(tensor.dtype)
        return type_name(tensor)

    def line(self, text: str) -> None:
        self.lines.append(_INDENT * self._depth + text)

    @contextlib.contextmanager
    def braces(self, head: str) -> Iterator[None]:
        if head == "else":
            self.lines[-1] += " else {"
        else:
            self.line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def fresh(self, *values: SSAValue, prefix: str = "v") -> str:
        name = f"{prefix}{next(self._numbers)}"
        self._names.update(dict.fromkeys(values, name))
        return name

    def operands(self, op: Op) -> list[str]:
        return [self._names[operand] for operand in op.operands]

    def block(self, block: Block, carried: Sequence[str] = ()) -> None:
        for op in ops_of(block):
            place = place_of(op)
            if place and (text := comment(place)) != self._comment:
                self._comment = text
                self.line(text)
            if type(op) not in ROWS:
                raise op.error("has no spelling in OpenCL C")
            if (expression := ROWS[type(op)](self, op)) is not None:
                self.line(f"const {self.type(op.type)} {self.fresh(*op.results)} = {expression};")
        self._assign(carried, yielded(block))

    def _assign(self, variables: Sequence[str], values: Sequence[SSAValue]) -> None:
        """All at once: one of the values may be an earlier variable, as in a swap."""
        sources = [self._names[value] for value in values]
        for position, (source, value) in enumerate(zip(sources, values)):
            if source in variables[:position]:
                sources[position] = self.fresh()
                self.line(f"const {self.type(type_of(value))} {sources[position]} = {source};")
        for variable, source in zip(variables, sources):
            if variable != source:
                self.line(f"{variable} = {source};")

    def vector_pointer(self, pointer: SSAValue, tensor: Tensor, at: str, const: str) -> str:
        space = _SPACES.get(type(pointer.owner), "__global")
        return f"*({space} {const}{self.type(tensor)} *)({_offset(self._names[pointer], at)})"


def _offset(pointer: str, at: str) -> str:
    if at == "0":
        return pointer
    return f"{pointer} + {at}" if re.fullmatch(r"\w+", at) else f"{pointer} + ({at})"


def _lanes(tensor: Tensor) -> str:
    return str(lanes_of(tensor)) if tensor.shape else ""


def _id(out: _KernelPrinter, op: ocl.IdOp) -> None:
    function = {"gid": "get_global_id", "lid": "get_local_id"}[op.variable.data]
    out.line(f"const {out.indices.type} {op.variable.data} = {function}(0);")


def _let(out: _KernelPrinter, op: ocl.LetOp) -> None:
    for name, index in op.bindings.data:
        out.line(f"const {out.indices.type} {name} = {out.indices.index(index)};")


def _constant(out: _KernelPrinter, op: ocl.ConstantOp) -> str:
    text = literal(op.value.data.number, op.type.dtype)
    return f"({out.type(op.type)})({text})" if op.type.shape else text


def _operator(out: _KernelPrinter, op: ocl.OperatorOp) -> str:
    form = {1: "{symbol}{0}", 2: "{0} {symbol} {1}", 3: "{0} ? {1} : {2}"}[len(op.operands)]
    return form.format(*out.operands(op), symbol=op.symbol.data)


def _call(out: _KernelPrinter, op: Op, function: str) -> str:
    return f"{function}({', '.join(out.operands(op))})"


def _half(out: _KernelPrinter, op: ocl.HalfOp) -> str | None:
    (source,), lanes = out.operands(op), _lanes(op.type)
    if op.type.dtype.kind == "f":
        return f"vload_half{lanes}(0, (const __private half *)&{source})"
    name = out.fresh(*op.results)
    out.line(f"{out.type(op.type)} {name};")
    out.line(f"vstore_half{lanes}_rte({source}, 0, (__private half *)&{name});")
    return None


def _swizzle(out: _KernelPrinter, op: ocl.SwizzleOp) -> str:
    return f"{out.operands(op)[0]}.s{''.join(f'{lane:x}' for lane in op.pick.data)}"


def _load(out: _KernelPrinter, op: ocl.LoadOp) -> str:
    pointer, *offsets = out.operands(op)
    at = " + ".join([out.indices.index(op.at.data)] * (op.at.data != 0 or not offsets) + offsets)
    if op.aligned.data:
        value = out.vector_pointer(op.pointer, op.type, at, "const ")
    elif op.type.shape:
        value = f"vload{_lanes(op.type)}(0, {_offset(pointer, at)})"
    else:
        value = f"{pointer}[{at}]"
    if not op.when.data:
        return value
    return f"({out.indices.conditions(op.when.data)}) ? {value} : ({out.type(op.type)})(0)"


def _store(out: _KernelPrinter, op: ocl.StoreOp) -> None:
    (value, pointer), tensor, at = (
        out.operands(op),
        type_of(op.value),
        out.indices.index(op.at.data),
    )
    if op.once.data:
        out.line(f"atomic_cmpxchg({_offset(pointer, at)}, 0, {value});")
    elif op.aligned.data:
        out.line(f"{out.vector_pointer(op.pointer, tensor, at, '')} = {value};")
    elif tensor.shape:
        out.line(f"vstore{_lanes(tensor)}({value}, 0, {_offset(pointer, at)});")
    else:
        out.line(f"{pointer}[{at}] = {value};")


def _atomic(out: _KernelPrinter, op: ocl.AtomicOp) -> str:
    (value, pointer), space = out.operands(op), _SPACES.get(type(op.pointer.owner), "__global")
    typed = f"(volatile {space} {out.type(op.type)} *){pointer}"
    return f"{op.callee.data}({_offset(typed, out.indices.index(op.at.data))}, {value})"


def _local(out: _KernelPrinter, op: ocl.LocalOp) -> None:
    name = out.fresh(*op.results, prefix="shared")
    element = out.type(Tensor(op.type.dtype))
    out.line(f"__local {element} {name}[{op.count.data}] __attribute__((aligned(64)));")


def _overlay(out: _KernelPrinter, op: ocl.OverlayOp) -> None:
    pointer = f"__local {out.type(Tensor(op.type.dtype))} *"
    out.line(
        f"{pointer}{out.fresh(*op.results, prefix='shared')} = ({pointer}){out.operands(op)[0]};"
    )


def _private(out: _KernelPrinter, op: ocl.PrivateOp) -> None:
    name = out.fresh(*op.results, prefix="own")
    out.line(f"{out.type(Tensor(op.type.dtype))} {name}[{op.count.data}];")


def _name(out: _KernelPrinter, op: ocl.NameOp) -> None:
    out.line(f"const {out.indices.type} {op.variable.data} = {out.operands(op)[0]};")


def _barrier(out: _KernelPrinter, op: ocl.BarrierOp) -> None:
    out.line(f"barrier(CLK_LOCAL_MEM_FENCE{' | CLK_GLOBAL_MEM_FENCE' * op.buffers.data});")


def _while(out: _KernelPrinter, op: ocl.WhileOp) -> None:
    again = out.fresh()
    out.line(f"int {again} = {out.operands(op)[0]};")
    with out.braces(f"while ({again})"):
        out.block(op.block(), [again])


def _exchange(out: _KernelPrinter, op: ocl.ExchangeOp) -> str | None:
    if out.op.subgroup.data:
        return f"intel_sub_group_shuffle_xor({out.operands(op)[0]}, {op.mask.data}u)"
    (source,), name = out.operands(op), out.fresh(*op.results)
    out.line(f"uint {name};")
    out.line(
        f'__asm__ volatile("shfl.sync.bfly.b32 %0, %1, {op.mask.data}, 31, 0xffffffff;"'
        f' : "=r"({name}) : "r"({source}));'
    )
    return None


def _for(out: _KernelPrinter, op: ocl.ForOp) -> None:
    carried = [out.fresh(*pair) for pair in zip(op.results, op.block().args)]
    for name, tensor, start in zip(carried, op.types, out.operands(op)):
        out.line(f"{out.type(tensor)} {name} = {start};")
    ((name, extent),) = op.over.data
    bound = out.indices.index(extent)
    if op.verbatim.data:
        out.line("#pragma clang loop vectorize(disable)")
    if copies := op.rolled.data or op.unroll.data:
        out.line(f"#pragma unroll {copies:d}")
    with out.braces(f"for ({out.indices.type} {name} = 0; {name} < {bound}; ++{name})"):
        out.block(op.block(), carried)


def _if(out: _KernelPrinter, op: ocl.IfOp) -> None:
    carried = [out.fresh(result) for result in op.results]
    for name, tensor in zip(carried, op.types):
        out.line(f"{out.type(tensor)} {name};")
    tests = (
        [out.indices.conditions(op.conditions.data)]
        if op.conditions.data or not op.operands
        else []
    )
    tests += [f"any({m})" if t.shape else m for m, t in zip(out.operands(op), op.inputs)]
    for head, region in zip((f"if ({' && '.join(tests)})", "else"), op.regions):
        with out.braces(head):
            out.block(region.block, carried)


ROWS: dict[type[Op], Callable[[_KernelPrinter, Any], str | None]] = {
    ocl.IdOp: _id,
    ocl.LetOp: _let,
    ocl.IndexOp: lambda out, op: out.indices.index(op.value.data),
    ocl.TestOp: lambda out, op: out.indices.conditions(op.conditions.data),
    ocl.ConstantOp: _constant,
    ocl.OperatorOp: _operator,
    ocl.CallOp: lambda out, op: _call(
        out, op, "" if op.callee.data == "unlikely" else op.callee.data
    ),
    ocl.ConvertOp: lambda out, op: _call(
        out, op, f"convert_{out.type(op.type)}{'_sat' if op.saturate.data else ''}"
    ),
    ocl.ReinterpretOp: lambda out, op: _call(out, op, f"as_{out.type(op.type)}"),
    ocl.HalfOp: _half,
    ocl.SwizzleOp: _swizzle,
    ocl.VectorOp: lambda out, op: _call(out, op, f"({out.type(op.type)})"),
    ocl.LoadOp: _load,
    ocl.StoreOp: _store,
    ocl.AtomicOp: _atomic,
    ocl.LocalOp: _local,
    ocl.OverlayOp: _overlay,
    ocl.PrivateOp: _private,
    ocl.NameOp: _name,
    ocl.BarrierOp: _barrier,
    ocl.WhileOp: _while,
    ocl.ReturnOp: lambda out, op: out.line("return;"),
    ocl.ExchangeOp: _exchange,
    ocl.ForOp: _for,
    ocl.IfOp: _if,
    **ptx.ROWS,
}
"""A row gives the expression for its op's one result, or writes statements and gives None."""
