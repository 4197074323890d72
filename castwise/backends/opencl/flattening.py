"""Writes a manifest's `program` out as a plain list of launches, for a host that reads format 1."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from castwise.backends.opencl.manifest import Launch, Manifest, SizeFormula, Statement, compute

_MOST_STATEMENTS = 10_000
_MOST_FUEL = 2**27
"""A kernel that may run for longer than this allows must be launched in rounds."""
_OPPOSITE = {"<": ">=", ">=": "<", "==": "!=", "!=": "=="}


class _NeedsProgram(Exception):
    """Format 1 cannot say it."""


def _with_values(formula: SizeFormula, values: Mapping[str, int]) -> SizeFormula:
    if not isinstance(formula, list):
        return values.get(formula, formula) if isinstance(formula, str) else formula
    operands = [_with_values(each, values) for each in formula[1:]]
    whole = [formula[0], *operands]
    return int(compute(whole, {})) if all(isinstance(each, int) for each in operands) else whole


class _Flattener:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.launches: list[Launch] = []
        self.assumes = {repr(each): each for each in manifest.assumes}
        self.buffers = list(range(len(manifest.buffers)))
        """The buffer that each position holds by now."""
        self._budget = _MOST_STATEMENTS

    def _holds(self, condition: SizeFormula, names: Mapping[str, int]) -> bool:
        """The answer for the sizes at hand becomes part of the size class."""
        condition = _with_values(condition, names)
        if not isinstance(condition, list):
            return bool(condition)
        try:
            answer = bool(compute(condition, self.manifest.sizes))
        except KeyError:  # the IR was compiled without sizes
            raise _NeedsProgram from None
        assumed = condition if answer else [_OPPOSITE[condition[0]], *condition[1:]]
        self.assumes[repr(assumed)] = assumed
        return answer

    def _launch(self, launch: Launch, names: Mapping[str, int]) -> None:
        parameters = [dict(each) for each in launch.parameters]
        for each in parameters:
            if "buffer" in each:
                each["buffer"] = self.buffers[each["buffer"]]
            elif "size" in each:
                each["size"] = _with_values(each["size"], names)
        items = _with_values(launch.items, names)
        self.launches.append(dataclasses.replace(launch, items=items, parameters=parameters))

    def run(self, body: Sequence[Statement], names: Mapping[str, int]) -> None:
        self._budget -= len(body) or 1
        if self._budget < 0:
            raise _NeedsProgram
        for statement in body:
            self._statement(statement, names)

    def _statement(self, statement: Statement, names: Mapping[str, int]) -> None:
        match statement:
            case {"do": "launch", "launch": number}:
                self._launch(self.manifest.launches[number], names)
            case {"do": "move", "source": a, "target": b}:
                self.buffers[a], self.buffers[b] = self.buffers[b], self.buffers[a]
            case {"do": "loop", "flag": None, "counter": counter, "count": count}:
                if not isinstance(count := _with_values(count, names), int):
                    raise _NeedsProgram
                for step in range(count):
                    self.run(statement["body"], {**names, counter: step})
            case {"do": "branch", "flag": None, "when": when}:
                holds = all(self._holds(each, names) for each in when)
                self.run(statement["then" if holds else "otherwise"], names)
            case {"do": "check", "when": when} if not all(self._holds(k, names) for k in when):
                pass
            case {"do": "rounds", "work": work, "below": int(below)}:
                fuel = min(below - 1, _MOST_FUEL)
                if not (
                    self._holds([">=", work, 0], names) and self._holds([">=", fuel, work], names)
                ):
                    raise _NeedsProgram
                first = {statement["counter"]: 0, statement["fuel"]: fuel}
                self.run(statement["body"], {**names, **first})
            case _:
                raise _NeedsProgram


def in_oldest_format(manifest: Manifest) -> Manifest:
    """Format 1, unless the host must read a value or repeat launches a varying number of times."""
    if manifest.program is None:
        return manifest
    flat = _Flattener(manifest)
    try:
        flat.run(manifest.program, {})
    except _NeedsProgram:
        return manifest
    return dataclasses.replace(
        manifest,
        program=None,
        launches=flat.launches,
        assumes=list(flat.assumes.values()),
        buffers=[
            dataclasses.replace(each, bytes=_with_values(["max", each.bytes, 0], {}))
            for each in manifest.buffers
        ],
        results=[
            dataclasses.replace(port, buffer=flat.buffers[port.buffer]) for port in manifest.results
        ],
    )
