"""Small functions written as text, and their values before and after some passes."""

from castwise.backends.reference import evaluate
from castwise.dialects import text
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


def before_and_after(source, passes, arguments):
    module = text.parse(source)
    before = evaluate(module, arguments)
    for each in passes:
        each.apply(text.context(), module)
        verify(module)
    return before, evaluate(module, arguments)
