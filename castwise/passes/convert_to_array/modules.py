"""Converts a module's functions: refuses what has no rule, names the `?` extents, inlines calls."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Operation

from castwise.dialects import function, upstream
from castwise.dialects.function import Port
from castwise.errors import IRError
from castwise.ir import extents
from castwise.ir.extents import Index
from castwise.ir.op import place_of
from castwise.ir.types import Tensor
from castwise.passes.convert_to_array import arithmetic, control, structured, tensors
from castwise.passes.convert_to_array.converter import Converter, Rule
from castwise.passes.convert_to_array.types import dimensions_of, dtype_of
from castwise.rewriting.builder import Value
from castwise.rewriting.rewriter import blaming, replace_body

RULES: dict[str, Rule] = arithmetic.RULES | tensors.RULES | control.RULES | structured.RULES
ENDINGS = {
    "func.return": ("func.func",),
    "linalg.yield": ("linalg.generic", "linalg.reduce"),
    "scf.condition": ("scf.while",),
    "scf.reduce": ("scf.parallel",),
    "scf.reduce.return": ("scf.reduce",),
    "scf.yield": ("scf.execute_region", "scf.for", "scf.if", "scf.index_switch", "scf.while"),
    "tensor.yield": ("tensor.pad",),
}
"""The ops that end a region, each with the ops whose rules read it."""
_UNHEEDED = ("cast", "indexing_maps", "unsignedCmp")
"""Attributes that change the meaning of an op in MLIR, and that xDSL lets by as remarks."""
_MOST_OPS = 200_000
"""In a function, once its calls are inlined."""


def _expect_convertible(op: Operation) -> None:
    parent = op.parent_op()
    assert parent is not None
    if op.name in ENDINGS:
        if parent.name not in ENDINGS[op.name]:
            raise IRError(f"'{op.name}' cannot end a region of '{parent.name}'")
        if op.next_op is not None:
            raise IRError(f"'{op.name}' must be the last op of its region")
    elif op.name not in RULES:
        raise IRError(upstream.refusal(op.name))
    elif op.next_op is None:
        raise IRError(f"'{op.name}' cannot end a region")
    try:
        for declared in (*op.operand_types, *op.result_types):
            dtype_of(declared)
    except IRError as error:
        raise IRError(f"in '{op.name}': {error.message}") from None
    for name in op.attributes.keys() & _UNHEEDED:
        raise IRError(f"cannot convert '{op.name}' with the attribute '{name}'")
    if (mode := upstream.rounding_of(op)) != upstream.ROUNDING_MODES[0]:
        raise IRError(f"cannot convert '{op.name}' with the rounding mode {mode}")


class _Survey:
    """Looks at each op that a function can reach, also those that no call would run."""

    def __init__(self, functions: Mapping[str, FuncOp]) -> None:
        self._functions = functions
        self._lengths: dict[FuncOp, int] = {}

    def length(self, func: FuncOp, callers: tuple[FuncOp, ...] = ()) -> int:
        if func not in self._lengths:
            ops = [op for block in func.body.blocks for op in upstream.written_ops(block)]
            length = len(ops)
            for op in ops:
                with blaming(op):
                    _expect_convertible(op)
                    if isinstance(op, CallOp):
                        length += self._called(op, (*callers, func))
            for op in (func, *ops):
                if any(len(each.blocks) > 1 for each in op.regions):
                    raise IRError(f"cannot convert '{op.name}' with several blocks", place_of(op))
            if length > _MOST_OPS and length > len(ops):
                raise IRError(f"with its calls inlined, this has {length} ops", place_of(func))
            self._lengths[func] = length
        return self._lengths[func]

    def _called(self, op: CallOp, callers: tuple[FuncOp, ...]) -> int:
        name = op.callee.root_reference.data
        if (callee := self._functions.get(name)) is None or not callee.body.blocks:
            raise IRError(f"cannot convert 'func.call' of @{name}, which has no body to inline")
        if callee in callers:
            raise IRError(f"cannot convert 'func.call' of @{name}, which is recursive")
        return self.length(callee, callers)


def _body(
    func: FuncOp, functions: Mapping[str, FuncOp], sizes: Mapping[str, Index]
) -> tuple[Converter, list[Value]]:
    """The `?` extents of its arguments are s0, s1 and so on, or what `sizes` has for those."""
    converter, names = Converter(RULES, functions), (f"s{k}" for k in itertools.count())
    converter.emitter.location = func.location
    arguments = []
    for old in func.args:
        declared = [
            extents.symbol(next(names)) if n is None else n for n in dimensions_of(old.type)
        ]
        shape = tuple(extents.substitute(extent, sizes) for extent in declared)
        arguments.append(converter.emitter.argument(Tensor(dtype_of(old.type), shape)))
        arguments[-1].ssa.name_hint = old.name_hint
    return converter, converter.block(func.body.block, arguments)


def _solved(equalities: Iterable[tuple[Index, Index]]) -> dict[str, Index]:
    """For each `?` that must equal a constant or an earlier `?`, that one."""
    sizes: dict[str, Index] = {}
    for pair in equalities:
        sides = {extents.substitute(side, sizes) for side in pair}
        names = [str(side) for side in sides if extents.is_name(side) and str(side)[0] == "s"]
        numbers = [side for side in sides if isinstance(side, int)]
        if names and len(names) + len(numbers) == 2:
            names.sort(key=lambda name: int(name[1:]))
            found = {names[-1]: numbers[0] if numbers else extents.symbol(names[0])}
            sizes = {name: extents.substitute(size, found) for name, size in sizes.items()} | found
    return sizes


def _converted(func: FuncOp, functions: Mapping[str, FuncOp]) -> FuncOp:
    converter, results = _body(func, functions, {})
    if sizes := _solved(converter.emitter.equalities):
        converter, results = _body(func, functions, sizes)
    made = func.clone()
    made.attributes = {k: v for k, v in func.attributes.items() if k.startswith("array.")}
    replace_body(made, converter.emitter.scope.block, results)
    block, outputs = made.body.block, made.function_type.outputs
    for table in block.args[len(func.args) :]:
        if table.first_use is None:
            block.erase_arg(table)
    made.function_type = FunctionType.from_lists(block.arg_types, outputs.data)
    tables = [converter.emitter.tables[each] for each in made.args[len(func.args) :]]
    ports = [Port(f"dense{k}", data=each.tobytes().hex()) for k, each in enumerate(tables)]
    function.set_ports(made, [*[Port()] * len(func.args), *ports], [])
    function.set_options(made, explicit=True)
    function.set_level(made, "array")
    return made


def convert_module(module: ModuleOp) -> None:
    """In place. After an error the module is as it was."""
    own = {f.sym_name.data: f for f in function.functions(module) if upstream.is_upstream(f)}
    survey, made = _Survey(own), {}
    for func in upstream.entry_points(module):
        if upstream.is_upstream(func):
            try:
                with blaming(func):
                    survey.length(func)
                    made[func] = _converted(func, own)
            except RecursionError:
                raise IRError("its calls are nested too deeply", place_of(func)) from None
    if own and not upstream.entry_points(module):
        raise IRError("no function has a body", place_of(next(iter(own.values()))))
    for func in own.values():
        if func in made:
            module.body.block.insert_op_before(made[func], func)
        module.body.block.erase_op(func)
