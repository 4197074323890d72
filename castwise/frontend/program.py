"""A finished trace: its IR, and how a call's arguments and results map to the IR's."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from castwise.errors import Place
from castwise.frontend.python import trees
from castwise.frontend.python.captures import Captures
from castwise.frontend.python.trees import Structure
from castwise.frontend.tracing.emit import Listing
from castwise.frontend.tracing.tape import Slot, Tape
from castwise.ir.sizes import Condition

_MAX_EMBEDDED_BYTES = 4096


class Result(NamedTuple):
    """A result of the IR function."""

    position: int
    scalar: bool
    """NumPy would give a scalar, and not an array without axes."""


class Write(NamedTuple):
    leaf: int
    position: int
    """The result that holds the leaf's new content."""
    conflicts: tuple[int, ...]
    """The leaves that were used after the write, and so must not share its memory."""
    place: Place


@dataclass(frozen=True)
class TracedProgram:
    listing: Listing
    tape: Tape
    sources: Sequence[Any]
    """For each argument of the IR function: a `Slot` of the tape, or the value itself."""
    outputs: Sequence[Any]
    """For each leaf of what the Python function returns: a `Result`, a `Slot`, or itself."""
    structure: Structure
    writes: Sequence[Write]
    names: Sequence[str]
    """Of the call's leaves."""
    captures: Captures
    volatile: bool
    """It serves only the call that it was traced for."""

    def module(self) -> ModuleOp:
        """The IR for use without this trace: it holds small captured values, and pins each size
        that the Python code has read, on which it may depend in any way."""
        listing, symbols = self.listing, self.listing.symbols
        arguments = list(listing.arguments)
        for k, ((node, port), source) in enumerate(zip(arguments, self.sources)):
            if type(source) is not Slot:
                data = np.asarray(source, node.type.dtype)
                if data.nbytes <= _MAX_EMBEDDED_BYTES:
                    arguments[k] = node, dataclasses.replace(port, data=data.tobytes().hex())
        pins = [Condition(symbols.resolve(e), "==", value) for e, value in symbols.read.items()]
        pins = [pin for pin in pins if pin.decide() is None]
        return dataclasses.replace(listing, arguments=arguments).module(pins)

    def arguments(self, values: Sequence[Any]) -> list[Any]:
        """The IR function's arguments, from the values that `tape.replay` gave."""
        return [values[source] if type(source) is Slot else source for source in self.sources]

    def nest(self, results: Sequence[Any], values: Sequence[Any]) -> Any:
        """What the Python function returns, from the IR function's results."""
        leaves = []
        for output in self.outputs:
            if type(output) is Result:
                value = results[output.position]
                leaves.append(value[()] if output.scalar and type(value) is np.ndarray else value)
            else:
                leaves.append(values[output] if type(output) is Slot else output)
        return trees.unflatten(self.structure, leaves)
