"""Prints docs/reference.md from the ops, attributes, targets and passes themselves."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from xdsl.ir import Dialect
from xdsl.irdl import OptionalDef, VariadicDef

from castwise.dialects import text
from castwise.dialects.array import ElementwiseOp
from castwise.dialects.elementwise import OPS
from castwise.dialects.function import Options, Port
from castwise.dialects.target import TARGETS, Target
from castwise.ir import attributes
from castwise.ir.op import Op
from castwise.ir.schedules import ScheduleAttr
from castwise.ir.syntax import REQUIRED, fields_of
from castwise.rewriting.function_pass import FunctionPass
from castwise.tools.opt import ALL_PASSES, XDSL_PASSES

_INTRODUCTION = """\
# Dialect and pass reference

Generated from the code by `python -m castwise.tools.reference > docs/reference.md`.

## Syntax

A module holds `func.func`s and, at `ocl` level, their `ocl.kernel`s. Every op has one form:

```
%results = name LEAD %operands field value ... : result types (%arguments) { region } ...
```

```mlir
func.func @loss(%gain: !array.nd<f32[n]>, %done: !array.nd<bool[n]>) -> !array.nd<f32> {
  %kept = array.logical_not %done : bool[n]
  %each = array.multiply %gain, %kept : f32[n]
  %total = array.reduce add %each axes [0] : f32
  func.return %total : !array.nd<f32>
}
```

In the forms below, `(...)?` is optional, and these stand for a field's value:
"""
_VALUES: dict[type, tuple[str, str]] = {
    attributes.TensorType: ("TYPE", "`f32[n, 3]`, `bool`, or `weak f64` for a Python number"),
    attributes.TextAttr: ("TEXT", 'a word, or `"quoted text"`'),
    attributes.IntegerAttr: ("INT", "`4`"),
    attributes.IntegersAttr: ("INTS", "`[0, 2]`"),
    attributes.LiteralAttr: ("NUMBER", "`true`, `-3`, `1.0e-5`, `-inf`, `nan`, or `(0.0, 1.0)`"),
    attributes.IndexAttr: (
        "INDEX",
        "`2 * i + n`, with `+ - *`, `floordiv`, `mod`, `min`, `max`, and `wrap(i, n)`, "
        "which adds `n` below 0 and subtracts it from `n` on",
    ),
    attributes.IndicesAttr: ("INDICES", "`[d1, n - 1 - d0]`"),
    attributes.ConditionsAttr: ("CONDITIONS", "`[i < n, j >= 1, k == 0, m ne 1]`"),
    attributes.BoundsAttr: ("BOUNDS", "`[i < n, j < 4]`: variables that count from 0"),
    attributes.BindingsAttr: ("BINDINGS", "`[n = 1000, m = 3]`"),
    ScheduleAttr: ("SCHEDULE", "`rows(lanes = 4, team = 64)`"),
}


def _table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    head = list(head)
    for row in (head, ["---"] * len(head), *rows):
        cells = (" ".join(cell.split()).replace("|", "\\|") for cell in row)
        yield f"| {' | '.join(cells)} |"
    yield ""


@functools.cache
def _field_docs(cls: type) -> dict[str, str]:
    """Python keeps no record of the strings that stand under a class's fields."""
    if cls.__base__ is None or not cls.__module__.startswith("castwise"):
        return {}
    found = dict(_field_docs(cls.__base__))
    (definition,) = ast.parse(inspect.getsource(cls)).body
    assert isinstance(definition, ast.ClassDef)
    for pair in itertools.pairwise(definition.body):
        match pair:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(doc))),
            ):
                found[name] = doc
    return found


def _default(value: object) -> str:
    return "" if value in (None, "", ()) else f"`{str(value).lower()}`"


def _fields(cls: Any, noun: str) -> Iterator[str]:
    docs = _field_docs(cls)
    rows = [
        (f"`{f.name}`", _default(f.default), docs.get(f.name, "")) for f in dataclasses.fields(cls)
    ]
    return _table((noun, "Default", "Meaning"), rows) if rows else iter(())


def _written(name: str, definition: object, form: str) -> str:
    if isinstance(definition, OptionalDef):
        return f"({form.format(name)})?"
    return form.format(name) + "..." * isinstance(definition, VariadicDef)


def _form(op: type[Op]) -> str:
    leads, others, defined = [], [], op.get_irdl_definition()
    for name, field in fields_of(op).items():
        if field.attribute is attributes.FlagAttr:
            others.append(f"({name})?")
        elif name == op.LEAD:
            leads.append(_VALUES[field.attribute][0])
        else:
            written = f"{name} {_VALUES[field.attribute][0]}"
            others.append(written if field.default is REQUIRED else f"({written})?")
    operands = ", ".join(_written(*each, "%{}") for each in defined.operands)
    results = [_written(*each, ": TYPE") for each in defined.results]
    regions = [_written(*each, "{{{}}}") for each in defined.regions]
    return " ".join(filter(None, [op.name, *leads, operands, *others, *results, *regions]))


def _dialect(dialect: Dialect) -> Iterator[str]:
    ops = [op for op in dialect.operations if issubclass(op, Op)]
    yield f"## `{dialect.name}` ops\n"
    yield f"{inspect.getdoc(sys.modules[f'castwise.dialects.{dialect.name}'])}\n"
    rows = []
    for op in (op for op in ops if not issubclass(op, ElementwiseOp)):
        notes = (
            f"`{name}`: {doc}" for name, doc in _field_docs(op).items() if name in fields_of(op)
        )
        rows.append((f"`{_form(op)}`", " ".join([inspect.getdoc(op) or "", *notes])))
    yield from _table(("Form", "Meaning"), rows)


def _page() -> Iterator[str]:
    yield _INTRODUCTION
    yield from _table(("Value", "Written as"), _VALUES.values())
    for dialect in text.DIALECTS:
        yield from _dialect(dialect)
    yield "## Elementwise ops\n"
    yield "They work on tensors, and on a kernel's scalars and vectors."
    yield "Only passes make an internal one.\n"
    yield from _table(
        ("Op", "Operands", "Meaning"),
        (
            (f"`array.{name}`", str(row.arity), "Internal. " * row.internal + row.summary)
            for name, row in sorted(OPS.items())
        ),
    )
    yield "## Function attributes\n"
    yield "`array.sizes = #array.bindings<BINDINGS>` gives the sizes at hand, and"
    yield "`array.assumes = #array.conditions<CONDITIONS>` the size class that is relied on."
    yield "`array.level = #array.text<kernel>` records the level: `array`, `kernel` or `ocl`."
    yield "Text that leaves it out is at the level of its ops."
    yield "The others list the fields that differ from their defaults, as in"
    yield "`array.options = #array.options<promotion = numpy, fast_math = true>`.\n"
    for name, record in (("options", Options), ("port", Port), ("target", Target)):
        yield f"### `#array.{name}`\n"
        yield from _fields(record, "Field")
    yield "## Named targets\n"
    names = [field.name for field in dataclasses.fields(Target)][1:]
    yield from _table(
        ("", *(f"`{name}`" for name in TARGETS)),
        ((f"`{n}`", *(str(getattr(t, n) or "") for t in TARGETS.values())) for n in names),
    )
    yield "## Passes\n"
    yield "Each leaves alone a function that is already lowered past its level."
    yield "Those on `array` IR all need `promote-types` first.\n"
    for each in ALL_PASSES:
        yield f"### `{each.name}`\n"
        yield re.sub(r"(?m)^([A-Z]\w+:) +", r"- \1 ", inspect.getdoc(each) or "") + "\n"
        if issubclass(each, FunctionPass) and each.needs:
            listed = (f"`{n.provider}`" + " (run if need be)" * n.automatic for n in each.needs)
            yield f"Needs {', '.join(listed)}.\n"
        yield from _fields(each, "Option")
    yield "### xDSL's own\n"
    yield from _table(("Pass", "Effect"), ((f"`{p.name}`", t) for p, t in XDSL_PASSES.items()))


def page() -> str:
    return "\n".join(_page()).rstrip() + "\n"


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
