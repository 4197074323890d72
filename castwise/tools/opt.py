"""`castwise-opt`: reads IR, runs passes on it, and prints IR or OpenCL C."""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import re
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.targets.mlir import MLIRTarget
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError
from xdsl.utils.target import Target
from xdsl.xdsl_opt_main import xDSLOptMain

from castwise.backends.opencl import print_source
from castwise.dialects import text
from castwise.dialects.function import functions, level_of, target_of
from castwise.dialects.target import TARGETS, named_target
from castwise.dialects.upstream import is_upstream
from castwise.dialects.verify import verify
from castwise.errors import ArgumentError, Error, IRError, Place
from castwise.ir.op import place_of
from castwise.passes import pipeline
from castwise.passes.pipeline import OpenclPipeline
from castwise.passes.schedule.applying import candidates_of
from castwise.passes.schedule.leanings import price
from castwise.tools import diagnostics, expectations, files
from castwise.version import __version__

PROGRAM = "castwise-opt"
ALL_PASSES: tuple[type[ModulePass], ...] = tuple(pipeline.BY_NAME.values())
XDSL_PASSES: dict[type[ModulePass], str] = {
    CommonSubexpressionElimination: "Merges repeated ops, and loads with no store between them.",
    DeadCodeElimination: "Drops the ops whose results are unused, and that write nothing.",
    CanonicalizePass: "Folds constants, joins chains of views, and drops ops that change nothing.",
}
"""xDSL's own, which work at every level. `opencl-pipeline` needs none of them."""
_SEPARATOR = "// -----"


@dataclass(frozen=True)
class IrTarget(MLIRTarget):
    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        ir = text.render(module, locations=self.print_debuginfo, generic=self.print_generic_format)
        output.write(ir)


def _level(function: FuncOp) -> str:
    return "upstream" if is_upstream(function) else level_of(function)


@dataclass(frozen=True)
class OpenclTarget(Target):
    name = "opencl"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        verify(module)  # `xdsl-opt` has checked each op, but not the whole
        for function in functions(module):
            level = _level(function)
            if level == "upstream" or (level != "ocl" and function.function_type.outputs):
                message = f"-t opencl prints ocl IR, not {level} IR; add -p {OpenclPipeline.name}"
                raise IRError(message, place_of(function))
        output.write(print_source(module))


@dataclass(frozen=True)
class SchedulesTarget(Target):
    name = "schedules"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        for function in functions(module):
            if (level := _level(function)) != "kernel":
                message = f"-t schedules reads kernel IR, not {level} IR; end the passes with fuse"
                raise IRError(message, place_of(function))
            for number, listed in enumerate(candidates_of(function).values()):
                output.write(f"@{function.sym_name.data}, launch {number}:\n")
                for each in listed:
                    cost = price(each, target_of(function)) * 1e6
                    tunable = " " if each.order == listed[0].order else "*"
                    output.write(f"{cost:12.1f} {tunable} {each.schedule}\n")


def _describe_passes() -> str:
    lines = [f"passes, in the order that {OpenclPipeline.name} runs them:"]
    for each in (*ALL_PASSES, *XDSL_PASSES):
        options = " ".join(f"{field.name}=..." for field in dataclasses.fields(each))
        summary = XDSL_PASSES.get(each) or (inspect.getdoc(each) or "").split("\n\n")[0]
        lines += ["\nother passes:"] * (each is ALL_PASSES[len(pipeline.PASSES)])
        lines.append(f"  {each.name}" + (f"{{{options}}}" if options else ""))
        lines += textwrap.wrap(summary, 80, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return "\n".join(
        [
            *lines,
            f"\nnamed targets: {', '.join(TARGETS)}",
            f"\nexample:\n  {PROGRAM} f.mlir -p '{OpenclPipeline.name}{{target=nvidia}}' -t opencl",
        ]
    )


class OptMain(xDSLOptMain):
    def register_all_dialects(self) -> None:
        self.ctx = text.context().clone()

    def register_all_frontends(self) -> None:
        """None of xDSL's: `text.parse` reads every file, whatever its name ends in."""

    def register_all_passes(self) -> None:
        for each in (*ALL_PASSES, *XDSL_PASSES):
            self.register_pass(each.name, lambda each=each: each)  # type: ignore[misc]

    def register_all_targets(self) -> None:
        self.available_targets = {
            "mlir": lambda: IrTarget,
            "opencl": lambda: OpenclTarget,
            "schedules": lambda: SchedulesTarget,
        }

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        arg_parser.prog = PROGRAM
        arg_parser.epilog = _describe_passes()
        arg_parser.formatter_class = argparse.RawDescriptionHelpFormatter
        add = arg_parser.add_argument
        add("input_file", nargs="?", default="-", metavar="FILE", help="default: standard input")
        add("-p", "--passes", default="", help="such as 'promote-types,legalize-f64{target=mali}'")
        add("-t", "--target", default="mlir", choices=self.available_targets, help="what to print")
        add("-o", "--output-file", default="-", metavar="FILE", help="default: standard output")
        add("-v", "--version", action="version", version=f"{PROGRAM} {__version__}")
        for *names, summary in (
            ("--split-input-file", f"treat each piece between lines of '{_SEPARATOR}' alone"),
            (
                "--verify-diagnostics",
                "check errors against '// expected-error {{text}}' comments; "
                "in a file with none, print errors as output and succeed",
            ),
            (
                *("--print-ir-after-all", "--mlir-print-ir-after-all", "--print-between-passes"),
                "print the IR after each pass, to standard error",
            ),
            ("--print-op-generic", "--mlir-print-op-generic", "print ops in MLIR's generic form"),
            ("--print-debuginfo", "--mlir-print-debuginfo", "print each op's file and line"),
            ("--time-passes", "--mlir-timing", "print each pass's time, to standard error"),
        ):
            add(*names, action="store_true", help=summary)
        arg_parser.set_defaults(
            frontend=None,
            allow_unregistered_dialect=False,
            disable_verify=False,
            syntax_highlight=False,
            print_no_properties=False,
        )

    def setup_pipeline(self) -> None:
        try:
            specs = list(parse_pipeline(self.args.passes.strip()))
        except ArgSpecParseError:
            raise ArgumentError(
                f"cannot read the passes {self.args.passes!r}; write them as a,b{{option=value}}"
            ) from None
        passes = []
        for spec in specs:
            if spec.name not in self.available_passes:
                known = ", ".join(self.available_passes)
                raise ArgumentError(f"unknown pass {spec.name!r}; choose from {known}")
            try:
                passes.append(self.available_passes[spec.name]().from_spec(spec))
            except ValueError as error:
                raise ArgumentError(f"bad options for {spec.name}: {error}") from None
            if (target := getattr(passes[-1], "target", None)) is not None:
                named_target(target)
        self.pipeline = PassPipeline(tuple(passes))

    def apply_passes(self, prog: ModuleOp) -> None:
        start = time.perf_counter()

        def after(each: ModulePass) -> None:
            nonlocal start
            if self.args.time_passes:
                print(f"{each.name}: {(time.perf_counter() - start) * 1e3:.1f} ms", file=sys.stderr)
            if self.args.print_ir_after_all:
                ir = text.render(
                    prog, locations=self.args.print_debuginfo, generic=self.args.print_op_generic
                )
                print(f"// IR after {each.name}\n{ir}", file=sys.stderr)
            verify(prog)
            start = time.perf_counter()

        pipeline.run(prog, self.pipeline.passes, after)

    def _pieces(self, source: str) -> Iterator[tuple[str, Place]]:
        separator = rf"(?m)^[ \t]*{_SEPARATOR}+[ \t\r]*$"
        line = 1
        for piece in re.split(separator, source) if self.args.split_input_file else [source]:
            yield piece, Place(files.display_name(self.args.input_file), line, 1)
            line += piece.count("\n")

    def _compile(self, piece: str, start: Place) -> tuple[str, Error | None]:
        try:
            module = text.parse(piece, start.file, start.line)
            self.apply_passes(module)
            return self.output_resulting_program(module), None
        except Error as error:
            error.place = error.place or start
            return "", error
        except Exception as error:
            if diagnostics.keeps_tracebacks():
                raise
            cause = diagnostics.cause(error)
            return "", IRError(f"castwise failed on this IR, which is a bug: {cause}", start)

    def process(self) -> int:
        """The exit status. A piece that fails does not stop the pieces after it."""
        source = files.read_text(self.args.input_file)
        outputs: list[str] = []
        failures: list[Error] = []
        for piece, start in self._pieces(source):
            output, error = self._compile(piece, start)
            if self.args.verify_diagnostics and expectations.has_expectations(source):
                failures += expectations.mismatches(piece, start, error)
            elif error and self.args.verify_diagnostics:
                output = diagnostics.diagnostic(error, PROGRAM) + "\n"
            elif error:
                failures.append(error)
            outputs.append(output)
        if not failures or self.args.output_file == files.STANDARD_STREAM:
            files.write_text(self.args.output_file, f"{_SEPARATOR}\n".join(outputs))
        for failure in failures:
            print(diagnostics.diagnostic(failure, PROGRAM), file=sys.stderr)
        return int(bool(failures))


def main(arguments: Sequence[str] | None = None) -> int:
    description = (
        "Reads castwise IR or upstream MLIR, runs passes on it, and prints IR or OpenCL C."
    )
    return diagnostics.exit_status(PROGRAM, lambda: OptMain(description, arguments).process())


if __name__ == "__main__":
    sys.exit(main())
