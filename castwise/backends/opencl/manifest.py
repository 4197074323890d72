"""All that a host needs to run a lowered program, as plain data. docs/devices.md has the format."""

from __future__ import annotations

import collections
import dataclasses
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue

from castwise.backends.opencl.printer import print_source
from castwise.backends.opencl.slots import slots_of
from castwise.backends.storage import Storage
from castwise.dialects import function, kernel, ocl
from castwise.dialects.target import Target
from castwise.errors import IRError
from castwise.ir import dtypes, extents
from castwise.ir.extents import Atom, Index
from castwise.ir.interfaces import host_ops
from castwise.ir.op import Op, ops_of, place_of, yielded
from castwise.ir.sizes import RELATIONS, Condition, Sizes
from castwise.ir.types import Tensor, type_of

Statement: TypeAlias = dict[str, Any]
"""One entry of a manifest's `program`. Its key `do` says of which kind."""

SizeFormula: TypeAlias = "int | str | list[Any]"
"""A number, the name of a size, or a list of an operator and its operands."""

_OPERATORS: dict[str, Callable[..., int]] = {
    "+": lambda *terms: sum(terms),
    "*": lambda *factors: math.prod(factors),
    "floordiv": lambda dividend, divisor: dividend // divisor if divisor else 0,
    "min": min,
    "max": max,
    **RELATIONS,
}


def formula(index: Index) -> SizeFormula:
    def joined(operator: str, parts: list[SizeFormula]) -> SizeFormula:
        return parts[0] if len(parts) == 1 else [operator, *parts]

    def atom(part: Atom) -> SizeFormula:
        if isinstance(part, str):
            return part
        if part.function == "wrap":
            at, period = part.left, part.right
            below, above = (
                extents.minimum(1, extents.maximum(0, gap)) for gap in (-at, at - period + 1)
            )
            return formula(at + period * (below - above))
        return [part.function, formula(part.left), formula(part.right)]

    terms = []
    for monomial, factor in extents.terms(index).items():
        scale: list[SizeFormula] = [] if factor == 1 and monomial else [factor]
        terms.append(joined("*", scale + [atom(part) for part in monomial]))
    return joined("+", terms)


def compute(expression: SizeFormula, sizes: Mapping[str, int]) -> int:
    if isinstance(expression, int):
        return expression
    if isinstance(expression, str):
        return sizes[expression]
    return _OPERATORS[expression[0]](*[compute(part, sizes) for part in expression[1:]])


def names_in(expression: SizeFormula) -> set[str]:
    if isinstance(expression, list):
        return set().union(*map(names_in, expression[1:]))
    return {expression} if isinstance(expression, str) else set()


def build_options(target: Target, fast_math: bool = False) -> str:
    # Without -w, PoCL counts its warnings on stderr. Some come from the processor and not from
    # the source, such as that a vector is wider than its registers.
    options = "-cl-std=CL1.2 -w"
    if target.exact_division and not fast_math:
        options += " -cl-fp32-correctly-rounded-divide-sqrt"
    if target.name == "oclgrind":  # its optimizer emits intrinsics that it cannot interpret
        options += " -cl-opt-disable"
    return options


@dataclass(frozen=True)
class PortEntry:
    """An argument or a result, as the host sees it. See `dialects.function.Port`."""

    name: str
    buffer: int
    dtype: str
    shape: list[SizeFormula]
    floats: int
    """How many float32 stand for each float64, or 0 if it is stored as it is."""
    source: int | None
    scalar: bool
    order: list[int]
    data: str
    writes: int | None
    raises: str
    carried: bool = False

    @property
    def storage(self) -> Storage:
        return Storage(dtypes.named(self.dtype), self.floats, self.carried)


@dataclass(frozen=True)
class BufferEntry:
    dtype: str
    bytes: SizeFormula


@dataclass(frozen=True)
class Launch:
    kernel: str
    items: SizeFormula
    group: int
    parameters: list[dict[str, Any]]
    """Each is {buffer}, or by value {scalar, offset, bytes} or {size, bytes}."""
    strategy: str


@dataclass(frozen=True)
class Manifest:
    source: str
    build_options: str
    target: dict[str, Any]
    sizes: dict[str, int]
    assumes: list[SizeFormula]
    demoted_at: str
    arguments: list[PortEntry]
    results: list[PortEntry]
    buffers: list[BufferEntry]
    launches: list[Launch]
    raised: list[str] = dataclasses.field(default_factory=list)
    """`1e-300 at model.py:7`, for each constant that became the smallest normal number."""
    program: list[Statement] | None = None
    """What the host does. Without it, which is format 1, it makes each launch once, in order."""

    @staticmethod
    def of(module: ModuleOp) -> Manifest:
        source, func = print_source(module), function.first_function(module)
        block, target, sizes = func.body.block, function.target_of(func), function.sizes_of(func)
        ops = list(host_ops(block))
        made = [op.results[0] for op in ops if isinstance(op, ocl.BufferOp)]
        slots = slots_of(block)
        by_slot = {slot: type_of(value) for value, slot in slots.items()}
        returned, options = yielded(block), function.options_of(func)
        if len(set(returned).intersection(made)) != len(returned):
            raise IRError("each result must be an ocl.buffer of its own", place_of(func))
        arguments = [
            _port(port, value, slot, port.source_at(slot), options.carried)
            for slot, (port, value) in enumerate(zip(function.argument_ports(func), block.args))
        ]
        scalars = {port.buffer for port in arguments if port.scalar}
        kernels = {op.symbol.data: op for op in module.ops if isinstance(op, ocl.KernelOp)}
        launches = [op for op in ops if isinstance(op, ocl.LaunchOp)]
        numbers = {op: number for number, op in enumerate(launches)}
        straight = not any(isinstance(op, kernel.HostOp) for op in ops)
        return Manifest(
            source=source,
            build_options=build_options(target, options.fast_math),
            target=dataclasses.asdict(target),
            sizes=sizes.values,
            assumes=list(map(_condition, sizes.assumed)),
            demoted_at=options.demoted_at,
            arguments=arguments,
            results=[
                _port(port, value, slots[value], None, options.carried)
                for port, value in zip(function.result_ports(func), returned)
            ],
            buffers=[_buffer(tensor, sizes) for tensor in by_slot.values()],
            launches=[
                _launch(op, kernels[op.kernel.data], slots, scalars, len(arguments))
                for op in launches
            ],
            raised=options.raised.splitlines(),
            program=None if straight else _program(block, slots, numbers, kernels),
        )

    def raised_constants(self) -> list[tuple[str, str]]:
        """The user's line and the warning, for each of `raised`."""
        entries = (entry.split(" at ", 1) for entry in self.raised)
        return [(at, dtypes.too_small("the constant", float(number))) for number, at in entries]

    def serves(self, sizes: Mapping[str, int]) -> bool:
        """Whether `sizes` are in the size class that the program was compiled for."""
        known = {**self.sizes, **sizes}
        return all(compute(condition, known) for condition in self.assumes)

    def least_bytes(self, sizes: Mapping[str, int]) -> list[int]:
        """Of each buffer, if all the integers that the program binds are 0."""
        known = collections.defaultdict(int, sizes)
        return [max(0, compute(buffer.bytes, known)) for buffer in self.buffers]

    def sizing_binds(self) -> dict[int, Statement]:
        """For each buffer whose size comes from data, the bind after which that is known."""
        binds = [each for each in statements_in(self.program or ()) if each["do"] == "bind"]
        needs = [names_in(buffer.bytes) for buffer in self.buffers] if binds else []
        return {k: bind for bind in binds for k, names in enumerate(needs) if bind["name"] in names}

    def to_json(self, indent: int | None = None) -> str:
        number = 1 if self.program is None else 3 if self.sizing_binds() else 2
        fields = {"format": number, **vars(self)}
        if self.program is None:
            fields.pop("program", None)
        return json.dumps(fields, default=vars, indent=indent)

    @staticmethod
    def from_json(text: str | bytes) -> Manifest:
        fields = json.loads(text)
        if (number := fields.pop("format")) not in (1, 2, 3):
            raise IRError(f"this manifest has format {number}, but castwise reads only 1 to 3")
        kinds = {
            "arguments": PortEntry,
            "results": PortEntry,
            "buffers": BufferEntry,
            "launches": Launch,
        }
        for name, kind in kinds.items():
            fields[name] = [kind(**entry) for entry in fields[name]]
        return Manifest(**fields)


def statements_in(program: Sequence[Statement]) -> Iterator[Statement]:
    """In order, at any depth."""
    for statement in program:
        yield statement
        for key in ("body", "then", "otherwise"):
            yield from statements_in(statement.get(key, ()))


def _condition(condition: Condition) -> SizeFormula:
    return [condition.relation, formula(condition.left), formula(condition.right)]


def _program(
    root: Block,
    slots: Mapping[SSAValue, int],
    launches: Mapping[ocl.LaunchOp, int],
    kernels: Mapping[str, ocl.KernelOp],
) -> list[Statement]:
    def block(source: Block) -> list[Statement]:
        return [statement(op) for op in ops_of(source) if not isinstance(op, ocl.BufferOp)]

    def statement(op: Op) -> Statement:
        first = slots[op.operands[0]] if op.operands else None
        match op:
            case ocl.LaunchOp():
                written = [slots[op.operands[k]] for k in kernels[op.kernel.data].writes.data]
                return {"do": "launch", "launch": launches[op], "writes": written}
            case kernel.StepsOp():
                name, count = next(((k, formula(n)) for k, n in op.over.data), (None, None))
                body = block(op.block())
                return {"do": "loop", "counter": name, "count": count, "flag": first, "body": body}
            case kernel.ChooseOp():
                arms = {"then": block(op.block(0)), "otherwise": block(op.block(1))}
                when = list(map(_condition, op.when.data))
                return {"do": "branch", "when": when, "flag": first, **arms}
            case kernel.BindOp():
                ((name, limit),) = op.over.data
                return {"do": "bind", "name": name, "below": formula(limit), "source": first}
            case kernel.CheckOp():
                when, raises = list(map(_condition, op.when.data)), op.raises.data.split("\n")
                return {"do": "check", "when": when, "flag": first, "raises": raises}
            case kernel.MoveOp():
                own = all(isinstance(each.owner, ocl.BufferOp) for each in op.operands)
                op.expect(own, "cannot move an argument")
                return {"do": "move", "source": first, "target": slots[op.target]}
            case kernel.RoundsOp():
                (counter, _), (fuel, limit) = op.over.data
                names = {"counter": counter, "fuel": fuel}
                amounts = {"below": formula(limit), "work": formula(op.work.data)}
                op.expect(isinstance(op.unfinished.owner, ocl.BufferOp), "writes an argument")
                return {
                    "do": "rounds",
                    **names,
                    **amounts,
                    "flag": first,
                    "body": block(op.block()),
                }
        raise op.error("has no form in a manifest")

    return block(root)


def _port(
    port: function.Port, value: SSAValue, slot: int, source: int | None, carried: bool
) -> PortEntry:
    host = port.host or type_of(value)
    storage = Storage.between(host, type_of(value), carried)
    return PortEntry(
        name=port.name,
        buffer=slot,
        dtype=dtypes.name_of(host.dtype),
        shape=[formula(extent) for extent in host.shape],
        floats=storage.floats,
        source=source,
        scalar=port.scalar,
        order=list(port.order),
        data=port.data,
        writes=port.writes,
        raises=port.raises,
        carried=storage.carried,
    )


def _buffer(tensor: Tensor, sizes: Sizes) -> BufferEntry:
    size = extents.product(map(sizes.room, tensor.shape)) * tensor.dtype.itemsize
    return BufferEntry(dtypes.name_of(tensor.dtype), formula(size))


def _launch(
    op: ocl.LaunchOp,
    callee: ocl.KernelOp,
    slots: Mapping[SSAValue, int],
    scalars: set[int],
    argument_count: int,
) -> Launch:
    parameters: list[dict[str, Any]] = []
    picks: Sequence[int] = op.picks.data or [0] * len(op.operands)
    for position, (operand, tensor) in enumerate(zip(op.operands, callee.parameters)):
        slot, size = slots[operand], tensor.dtype.itemsize
        by_value = not ocl.is_pointer(tensor)
        op.expect(by_value == (slot in scalars), "passes scalar ports by value, and nothing else")
        if by_value:
            count = extents.product(type_of(operand).shape)
            op.expect(isinstance(count, int) and picks[position] < count, "picks a missing element")
            parameters.append({"scalar": slot, "offset": picks[position] * size, "bytes": size})
        else:
            op.expect(
                slot >= argument_count or position not in callee.writes.data, "writes an argument"
            )
            parameters.append({"buffer": slot})
    parameters += [
        {"size": formula(size), "bytes": 8 if callee.wide.data else 4} for size in op.sizes.data
    ]
    return Launch(
        op.kernel.data, formula(op.items.data), callee.group.data, parameters, op.strategy.data
    )
