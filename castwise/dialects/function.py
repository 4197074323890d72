"""What a `func.func` says beyond its body: level, options, target, sizes, and the host's ports."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from castwise.dialects.target import Target
from castwise.errors import ArgumentError, IRError
from castwise.ir import attributes, extents
from castwise.ir.attributes import BindingsAttr, ConditionsAttr, Readable
from castwise.ir.interfaces import Control, host_ops
from castwise.ir.op import OpError, place_of, yielded
from castwise.ir.sizes import Sizes
from castwise.ir.types import Tensor, type_of

R = TypeVar("R")
PROMOTIONS = ("stable", "numpy", "strict")
FP64_MODES = ("auto", "demote", "emulate", "require")
LEVELS = ("array", "kernel", "ocl")


@dataclass(frozen=True)
class Options:
    promotion: str = "stable"
    fp64: str = "auto"
    fast_math: bool = False
    working_float: str = ""
    """`f32` or `f64`. When empty, it follows from the function's arguments."""
    explicit: bool = False
    """Set by `promote-types`: the verifier now refuses an implicit cast or broadcast."""
    demoted_at: str = ""
    """Set by `legalize-f64` under `auto`: the first line whose float64 became float32."""
    carried: bool = False
    """All float64 in it only carries values whose type is float32, so it is never demoted."""
    raised: str = ""
    """Set by `legalize-f64`: `1e-300 at model.py:7`, a line for each tiny constant."""
    bufferized: bool = False
    """Set by `bufferize`, until `fuse` has run."""
    tune: bool = False
    """Whoever runs it first times the candidate schedules on their device. No pass reads this."""

    def __post_init__(self) -> None:
        for name, choices in (
            ("promotion", PROMOTIONS),
            ("fp64", FP64_MODES),
            ("working_float", ("", "f32", "f64")),
        ):
            if getattr(self, name) not in choices:
                raise ArgumentError(
                    f"{name} must be one of {', '.join(map(repr, choices))}, "
                    f"not {getattr(self, name)!r}"
                )


@dataclass(frozen=True)
class Port:
    """How one argument or result of the function meets the host."""

    name: str = ""
    host: Tensor | None = None
    """Its type on the host, once legalization has given it another on the device."""
    source: int | None = None
    """The caller's argument that this one is made from, when that is not its own position."""
    scalar: bool = False
    """Passed to kernels by value."""
    order: tuple[int, ...] = ()
    """The axes from slowest to fastest in memory, when that is not C order."""
    data: str = ""
    """In hexadecimal, the bytes of a captured value that the caller need not pass."""
    writes: int | None = None
    """The result is the new content of this argument."""
    raises: str = ""
    """`IndexError: text` or `ValueError: text`, raised if this bool result is true."""

    def source_at(self, position: int) -> int:
        """The caller's argument that feeds this port, which stands at `position`."""
        return position if self.source is None else self.source


class Parameter(NamedTuple):
    source: int
    name: str
    host: Tensor
    scalar: bool


_CODECS: dict[str, type[Readable[Any]]] = {
    "str": attributes.TextAttr,
    "bool": attributes.FlagAttr,
    "int": attributes.IntegerAttr,
    "int | None": attributes.IntegerAttr,
    "tuple[int, ...]": attributes.IntegersAttr,
    "Tensor | None": attributes.TensorType,
}


class Record(Readable[R], Generic[R]):
    """A dataclass, written as the `name = value` pairs that differ from its defaults."""

    holds: ClassVar[Any]

    @classmethod
    def codecs(cls) -> dict[str, type[Readable[Any]]]:
        return {
            field.name: _CODECS[getattr(field.type, "__name__", str(field.type))]
            for field in dataclasses.fields(cls.holds)
        }

    @classmethod
    def read(cls, parser: AttrParser) -> R:
        codecs, values = cls.codecs(), {}
        while name := parser.parse_optional_identifier():
            if name not in codecs:
                parser.raise_error(f"unknown field '{name}'; {cls.name} has {', '.join(codecs)}")
            parser.parse_punctuation("=")
            values[name] = codecs[name].read(parser)
            parser.parse_optional_punctuation(",")
        try:
            record: R = cls.holds(**values)
        except ArgumentError as error:
            parser.raise_error(error.message)
        return record

    def write(self, printer: Printer) -> None:
        separator = ""
        for name, codec in self.codecs().items():
            if (value := getattr(self.data, name)) != getattr(self.holds, name):
                printer.print_string(f"{separator}{name} = ")
                codec.of(value).write(printer)
                separator = ", "


class OptionsAttr(Record[Options]):
    name = "array.options"
    holds = Options


class TargetAttr(Record[Target]):
    name = "array.target"
    holds = Target


class PortAttr(Record[Port]):
    name = "array.port"
    holds = Port


FUNCTION_ATTRIBUTES: dict[str, type[Readable[Any]]] = {
    "array.options": OptionsAttr,
    "array.target": TargetAttr,
    "array.sizes": BindingsAttr,
    "array.assumes": ConditionsAttr,
    "array.level": attributes.TextAttr,
    "array.moving": attributes.BoundsAttr,
    "array.sizing": attributes.IndicesAttr,
}


def functions(module: ModuleOp) -> Iterator[FuncOp]:
    return (op for op in list(module.ops) if isinstance(op, FuncOp))


def first_function(module: ModuleOp) -> FuncOp:
    if (function := next(functions(module), None)) is None:
        raise IRError("the module has no function to run", place_of(module))
    return function


def enclosing_function(op: Operation) -> FuncOp:
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, FuncOp):
        parent = parent.parent_op()
    if parent is None:
        raise OpError(f"'{op.name}' must be in a function", place_of(op))
    return parent


def _get(function: FuncOp, name: str, default: R) -> R:
    return getattr(function.attributes.get(name), "data", default)


def _set(function: FuncOp, name: str, value: object) -> None:
    if value == ():
        function.attributes.pop(name, None)
    else:
        function.attributes[name] = FUNCTION_ATTRIBUTES[name].new(value)


def level_of(function: FuncOp) -> str:
    """One of `LEVELS`. Whatever makes or lowers a function records that."""
    return _get(function, "array.level", "") or _unstated_level(function)


def _unstated_level(function: FuncOp) -> str:
    """Text may leave the level out, as release 0.1 did. It is then the dialect of the ops."""
    dialects = (op.name.partition(".")[0] for op in function.body.block.ops)
    return next((name for name in dialects if name in LEVELS), "array")


def set_level(function: FuncOp, level: str) -> None:
    _set(function, "array.level", level)


def options_of(function: FuncOp) -> Options:
    return _get(function, "array.options", Options())


def set_options(function: FuncOp, **changes: Any) -> None:
    _set(function, "array.options", dataclasses.replace(options_of(function), **changes))


def target_of(function: FuncOp) -> Target:
    return _get(function, "array.target", Target())


def set_target(function: FuncOp, target: Target) -> None:
    _set(function, "array.target", target)


def sizes_of(function: FuncOp) -> Sizes:
    """A copy. After asking it anything, store it again with `set_sizes`."""
    controls = [op for op in host_ops(function.body.block) if isinstance(op, Control)]
    moving = [*outer_names(function), *(bound for op in controls for bound in op.defines)]
    sizing = [name for op in controls if op.is_sizing for name, _ in op.defines]
    sizing += extents.names(*_get(function, "array.sizing", ()))
    stated = stated_sizes(function)
    return Sizes(stated.values, stated.assumed, moving, sizing)


def stated_sizes(function: FuncOp) -> Sizes:
    """Without the names that move, and so without a look at the body, which may be malformed."""
    values: dict[str, int] = dict(_get(function, "array.sizes", ()))
    return Sizes(values, _get(function, "array.assumes", ()))


def outer_names(function: FuncOp) -> attributes.Bounds:
    """The names that move around a function which is one part of another."""
    return _get(function, "array.moving", ())


def set_outer_names(function: FuncOp, names: attributes.Bounds, sizing: Container[str]) -> None:
    _set(function, "array.moving", names)
    _set(function, "array.sizing", tuple(extents.symbol(n) for n, _ in names if n in sizing))


def set_sizes(function: FuncOp, sizes: Sizes) -> None:
    _set(function, "array.sizes", tuple(sizes.values.items()))
    _set(function, "array.assumes", tuple(sizes.assumed))


def argument_types(function: FuncOp) -> list[Tensor]:
    return [type_of(argument) for argument in function.body.block.args]


def result_types(function: FuncOp) -> list[Tensor]:
    return [type_of(value) for value in yielded(function.body.block)]


def _ports(stored: ArrayAttr[DictionaryAttr] | None, count: int) -> list[Port]:
    if stored is None:
        return [Port()] * count
    return [getattr(entry.data.get("array.port"), "data", Port()) for entry in stored]


def _stored(ports: Sequence[Port]) -> ArrayAttr[DictionaryAttr] | None:
    def entry(port: Port) -> dict[str, Attribute]:
        return {} if port == Port() else {"array.port": PortAttr.new(port)}

    entries = [entry(port) for port in ports]
    return ArrayAttr(map(DictionaryAttr, entries)) if any(entries) else None


def argument_ports(function: FuncOp) -> list[Port]:
    return _ports(function.arg_attrs, len(function.function_type.inputs))


def result_ports(function: FuncOp) -> list[Port]:
    return _ports(function.res_attrs, len(function.function_type.outputs))


def parameters(function: FuncOp) -> list[Parameter]:
    """What the caller passes, in order. One number can feed several of the function's arguments."""
    found: dict[int, Parameter] = {}
    for position, (port, value) in enumerate(zip(argument_ports(function), function.args)):
        if not port.data:
            source, name = port.source_at(position), port.name or value.name_hint or ""
            host = port.host or type_of(value)
            found.setdefault(source, Parameter(source, name, host, port.scalar))
    return [found[source] for source in sorted(found)]


def set_ports(function: FuncOp, arguments: Sequence[Port], results: Sequence[Port]) -> None:
    function.arg_attrs = _stored(arguments)
    function.res_attrs = _stored(results)


def float64_form(function: FuncOp) -> str:
    """What float64 becomes in this function: `native`, `demote` or `emulate`."""
    mode = options_of(function).fp64
    if options_of(function).carried:
        native = mode in ("auto", "require") and target_of(function).double
        return "native" if native else "emulate"
    if mode in ("demote", "emulate"):
        return mode
    return "native" if mode == "require" or target_of(function).double else "demote"
