"""Small functions written as text, and their values before and after some passes."""

from commands import ROOT

from castwise.backends.reference import evaluate
from castwise.dialects import text
from castwise.dialects.function import functions
from castwise.dialects.verify import verify


def function_text(arguments, body, options=""):
    """`arguments` maps names to types. Each line of `body` gives one result, `op : type`."""
    types = [f"!array.nd<{line.rpartition(' : ')[2]}>" for line in body]
    signature = ", ".join(f"%{name}: !array.nd<{each}>" for name, each in arguments.items())
    return "\n".join(
        [
            f"func.func @f({signature}) -> ({', '.join(types)})",
            f"    attributes {{array.options = #array.options<{options}>}} {{",
            *(f"  %{number} = array.{line}" for number, line in enumerate(body)),
            f"  func.return {', '.join(f'%{k}' for k in range(len(body)))} : {', '.join(types)}",
            "}\n",
        ]
    )


def written(file):
    return (ROOT / f"tests/filecheck/passes/{file}.mlir").read_text(encoding="utf-8")


def function_of(file, name):
    """One function of a FileCheck test, in a module of its own."""
    module = text.parse(written(file))
    (kept,) = (each for each in functions(module) if each.sym_name.data == name)
    for op in [op for op in module.ops if op is not kept]:
        module.body.block.erase_op(op)
    return module


def before_and_after(source, passes, arguments):
    module = text.parse(source)
    before = evaluate(module, arguments)
    for each in passes:
        each.apply(text.context(), module)
        verify(module)
    return before, evaluate(module, arguments)
