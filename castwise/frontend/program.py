"""A finished trace: its IR, and how a call's arguments and results map to the IR's."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from castwise.errors import Place
from castwise.frontend.python import trees
from castwise.frontend.python.trees import Structure
from castwise.frontend.tracing.emit import Listing
from castwise.frontend.tracing.tape import Slot, Tape
from castwise.ir.sizes import Condition
from castwise.runtime.code import Code

_MAX_EMBEDDED_BYTES = 4096
_NUMBERS = (bool, int, float, complex, np.float64, np.complex128)


class Result(NamedTuple):
    """A result of the IR function."""

    position: int
    scalar: bool
    """NumPy would give a scalar, and not an array without axes."""


class Built(int):
    """The position of a step of `Effects.making`, which stands for what that step gives."""


class Write(NamedTuple):
    """An array outside that the function has written into."""

    leaf: int
    """Its slot."""
    name: str
    position: int
    """The result that holds its new content."""
    conflicts: Mapping[int, str]
    """The arguments that were used after the write, and so must not share its memory."""
    place: Place


class Unrolled(NamedTuple):
    """A loop whose steps were traced one by one."""

    place: Place
    reason: str
    steps: int


class Step(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[Any, ...]
    """Each is a `Result`, a `Slot`, a `Built`, or itself."""


def _scalar(value: Any) -> Any:
    return value[()] if type(value) is np.ndarray else value


@dataclass(frozen=True)
class Effects:
    """What the host does when the kernels have run."""

    making: Sequence[Step]
    """Builds the new objects that the function returns or stores."""
    storing: Sequence[Step]
    on_device: bool
    """It changes state that is on a device, so the results stay there."""
    to_host: Sequence[int]
    """The results that are stored as NumPy arrays even then."""
    locks: Sequence[Slot] = ()
    """Those that the function takes. Its reads and writes are safe only if the call holds them."""

    @functools.cached_property
    def run(self) -> Callable[[Sequence[Any], Sequence[Any], bool], list[Any]]:
        """Takes the results, the tape's values, and whether to store. Gives what was built."""
        code = Code("results, values, store")

        def spelt(operand: Any) -> str:
            if type(operand) is Result:
                result = f"results[{operand.position}]"
                return f"{code.name(_scalar)}({result})" if operand.scalar else result
            forms = {Slot: "values[{:d}]", Built: "built[{:d}]"}
            return (
                forms[type(operand)].format(operand)
                if type(operand) in forms
                else code.name(operand)
            )

        def call(step: Step) -> str:
            return f"{code.name(step.function)}({', '.join(map(spelt, step.operands))})"

        code.add("built = []", *(f"built.append({call(step)})" for step in self.making))
        code.add("if not store: return built", *map(call, self.storing), "return built")
        return code.function()


class Pullback(NamedTuple):
    """A second program from the same trace, which reads the same slots and some more."""

    program: TracedProgram
    seeds: Mapping[int, Slot]
    """By the position of a leaf that is returned, the slot for its cotangent."""

    def values(self, forward: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        values = list(forward)
        for position, slot in self.seeds.items():
            values[slot] = cotangents[position]
        return values


@dataclass(frozen=True)
class TracedProgram:
    listing: Listing
    tape: Tape
    sources: Sequence[Any]
    """For each argument of the IR function: a `Slot` of the tape, or the value itself."""
    captured: set[int]
    """The positions of those that follow from none of the call's arguments."""
    outputs: Sequence[Any]
    """For each leaf of what the Python function returns, an operand as in a `Step`."""
    structure: Structure
    writes: Sequence[Write]
    effects: Effects
    volatile: bool
    """It serves only the call that it was traced for."""
    pullback: Pullback | None = None
    unrolled: Sequence[Unrolled] = ()
    errors: Mapping[str, Callable[[], BaseException]] = dataclasses.field(default_factory=dict)
    """By the `raises` of a check, what makes the exception that the user's code has named."""
    retried: Collection[str] = ()
    """The `raises` of the checks that a trace with unrolled loops may do without."""
    outgrown: Mapping[str, tuple[Place, int]] = dataclasses.field(default_factory=dict)
    """By the `raises` of a check that a list has room: its loop, and the room that it has."""
    offsets: Mapping[str, Slot] = dataclasses.field(default_factory=dict)
    """The sizes that are ints of the host's, and may be others in a later call."""
    draws: Sequence[tuple[Place, str]] = ()
    """Where each random draw is made."""
    undo_draws: Callable[[], None] = lambda: None
    """Rewinds the generators from which NumPy itself drew while the function was traced."""
    has_shortcuts: bool = False
    """It takes a faster way that cannot be cut into pieces, and an unrolled trace would not."""

    def offsets_in(self, values: Sequence[Any]) -> tuple[int, ...]:
        return tuple([abs(values[slot]) for slot in self.offsets.values()])

    def at(self, values: Sequence[Any]) -> TracedProgram:
        """The program for a call whose tape gave `values`."""
        if not self.offsets:
            return self
        symbols = copy.copy(self.listing.symbols)
        symbols.values = symbols.values | dict(zip(self.offsets, self.offsets_in(values)))

        def moved(program: TracedProgram) -> TracedProgram:
            listing = dataclasses.replace(program.listing, symbols=symbols)
            back = program.pullback and program.pullback._replace(
                program=moved(program.pullback.program)
            )
            return dataclasses.replace(program, listing=listing, pullback=back)

        return moved(self)

    def module(self, values: Sequence[Any]) -> ModuleOp:
        """The IR for use without this trace: it holds small captured values, and pins each size
        that the Python code has read, on which it may depend in any way."""
        listing, symbols = self.listing, self.listing.symbols
        arguments = list(listing.arguments)
        for k, ((node, port), value) in enumerate(zip(arguments, self.arguments(values))):
            small = getattr(value, "size", 1) * node.type.dtype.itemsize <= _MAX_EMBEDDED_BYTES
            if k in self.captured and small and not port.order:
                data = np.asarray(value, node.type.dtype).tobytes().hex()
                arguments[k] = node, dataclasses.replace(port, data=data)
        pins = [Condition(symbols.resolve(e), "==", value) for e, value in symbols.read.items()]
        pins = [pin for pin in pins if pin.decide() is None]
        return dataclasses.replace(listing, arguments=arguments).module(pins)

    def arguments(self, values: Sequence[Any]) -> list[Any]:
        """The IR function's arguments, from the values that `tape.replay` gave."""
        return [values[source] if type(source) is Slot else source for source in self.sources]

    def result_at(self, output: Any) -> Result | None:
        """The result that one of `outputs` is, as an array or as a Python number, if it is one."""
        if type(output) is Built and (step := self.effects.making[output]).function in _NUMBERS:
            (output,) = step.operands
        return output if type(output) is Result else None

    def nest(self, results: Sequence[Any], values: Sequence[Any], *, store: bool = False) -> Any:
        """What the Python function returns, from the IR function's results.

        With `store`, its variables and containers get what it has written to them.
        """
        effects, leaves = self.effects, []
        built = effects.run(results, values, store) if effects.making or effects.storing else []
        for output in self.outputs:
            if type(output) is Result:
                value = results[output.position]
                leaves.append(_scalar(value) if output.scalar else value)
            elif type(output) is Built:
                leaves.append(built[output])
            else:
                leaves.append(values[output] if type(output) is Slot else output)
        return leaves[0] if self.structure is None else trees.unflatten(self.structure, leaves)
