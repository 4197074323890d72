"""A generated program as Python source, with the settings to compile it with."""

import inspect
import linecache
import re
import warnings
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

import castwise as cw
from generated import arguments

REFUSED_BY_NUMPY = (TypeError, ValueError, IndexError, ArithmeticError, AttributeError)


@contextmanager
def quietly():
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def names_in(text):
    return re.findall(r"\b[xv]\d+\b", text)


def defined_by(statement):
    """The variable that `statement` makes, or None if it writes into one."""
    match = re.match(r"(v\d+) = ", statement)
    return match and match[1]


def namespace():
    return {**vars(arguments), "cw": cw, "growth": 0}


@dataclass(frozen=True)
class Program:
    flavour: str
    arguments: dict[str, str]
    """The expression that makes each argument."""
    statements: list[str]
    results: list[str]

    @property
    def mutates(self):
        return not all(map(defined_by, self.statements))

    def body(self):
        """Lines of a function, and the expressions that it returns."""
        if self.flavour != "gradient":
            return self.statements, self.results
        names = list(self.arguments)
        loss = f"loss_{names[0]}"
        lines = [*self.loss(loss), f"{loss}_gradient = cw.grad({loss})([{', '.join(names)}])"]
        return lines, [f"{loss}_gradient[{k}]" for k in range(len(names))]

    def loss(self, name):
        total = " + ".join(f"np.sum(np.sin(np.real({result})))" for result in self.results)
        copies = f"[{', '.join(self.arguments)}] = [each.copy() for each in given]"
        lines = [copies, *self.statements, f"return {total}"]
        return [f"def {name}(given):", *(f"    {line}" for line in lines)]


@dataclass(frozen=True)
class Case:
    """Several programs in one function, which saves driver builds and gives `fuse` choices."""

    programs: list[Program]
    options: dict = field(default_factory=dict)
    features: dict = field(default_factory=dict)
    """Changes to the device's target."""
    on_device: bool = False
    growth: int = 0
    """Added to the extents for a second call, which may reuse the kernels of the first."""

    @property
    def source(self):
        given = {k: v for program in self.programs for k, v in program.arguments.items()}
        bodies = [program.body() for program in self.programs]
        results = ", ".join(f"[{', '.join(results)}]" for _, results in bodies)
        return "\n".join(
            [
                f"def program({', '.join(given)}):",
                *(f"    {line}" for lines, _ in bodies for line in lines),
                f"    return [{results}]\n\n",
                "def fresh_arguments(growth=0):\n    return [",
                *(f"        {maker}," for maker in given.values()),
                "    ]\n",
            ]
        )

    def load(self):
        """The function, and one that makes its arguments afresh."""
        scope, source = namespace(), self.source
        file = f"<generated {hash(source):x}>"  # castwise reads the text only when it traces
        linecache.cache[file] = (0, None, source.splitlines(True), file)
        exec(compile(source, file, "exec"), scope)
        return scope["program"], scope["fresh_arguments"]

    def runs_in_numpy(self, growth=0):
        forward = [replace(program, flavour="rounded") for program in self.programs]
        program, fresh = replace(self, programs=forward).load()
        try:
            with quietly():
                program(*fresh(growth))
        except REFUSED_BY_NUMPY:
            return False
        return True

    def growths(self):
        return [0, self.growth] if self.growth and self.runs_in_numpy(self.growth) else [0]

    def repro(self, device):
        """A script that needs nothing but castwise."""
        given = "fresh_arguments(growth)"
        if self.on_device:
            given = f"(cw.asarray(x, device) if isinstance(x, np.ndarray) else x for x in {given})"
        return (
            f"{inspect.getsource(arguments)}\n\n"
            "import castwise as cw\n"
            "from castwise.runtime.selection import select_device\n"
            "from castwise.testing.bounds import assert_as_promised\n\n\n"
            f"{self.source}\n\n"
            f"device = select_device({device.platform!r}).with_target(**{self.features!r})\n"
            f"compiled = cw.jit(program, device=device, **{self.options!r})\n"
            f"for growth in {self.growths()}:\n"
            f"    result = compiled(*{given})\n"
            "    print('castwise:', result)\n"
            + "    print('NumPy:', program(*fresh_arguments(growth)))\n"
            * all(program.flavour != "gradient" for program in self.programs)
            + "    assert_as_promised(result, compiled, *fresh_arguments(growth))\n"
        )
