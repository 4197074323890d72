"""`castwise`: lists and checks devices, and runs, compiles, explains and times programs."""

from __future__ import annotations

import argparse
import json
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from castwise.api.explain.tables import aligned
from castwise.api.jit import JIT_OPTIONS
from castwise.dialects.function import FP64_MODES, PROMOTIONS
from castwise.dialects.target import TARGETS
from castwise.errors import ArgumentError
from castwise.runtime.pool import amount
from castwise.runtime.selection import devices, select_device
from castwise.tools import arrays, check, diagnostics, files, named_program
from castwise.tools.bench import command as bench
from castwise.version import __version__

PROGRAM = "castwise"
_DEVICE_HELP = "part of a platform's or a device's name"
_SHIELD = " "
"""argparse takes no word that begins with a space for an option."""


def _devices(options: argparse.Namespace) -> int:
    """List the working OpenCL devices, best first; * marks the one that is used."""
    if options.check:
        return check.run(options.device)
    chosen = None
    try:
        chosen = select_device(options.device)  # first, since a name can reveal a hidden device
    finally:  # the list is also the answer to a CASTWISE_DEVICE that matches nothing
        found = devices()
        rows = [["", "platform", "device", "kind", "float64", "float16", "memory"]]
        for device in found:
            double = "native" if device.target.double else "demoted"
            half = "native" if device.target.half else "stored"
            names = device.platform, device.name, device.kind
            rows.append(
                ["*" * (device is chosen), *names, double, half, amount(device.memory_bytes)]
            )
        if found:
            print("\n".join(aligned(rows, text_columns=6)))
    return 0


def _load(
    options: argparse.Namespace, *, types: arrays.Maker | None
) -> tuple[named_program.Script | named_program.IrFile, arrays.Arguments]:
    given = {name: value for name in JIT_OPTIONS if (value := getattr(options, name, None))}
    program = named_program.load(options.file, given)
    words = [word.removeprefix(_SHIELD) for word in options.arguments]
    return program, arrays.read_arguments(words, program.names, _warn, types=types)


def _warn(message: str) -> None:
    print(f"{PROGRAM}: warning: {message}", file=sys.stderr)


def _run(options: argparse.Namespace) -> int:
    """Run a function or an IR file on .npy and .npz files."""
    program, arguments = _load(options, types=None)
    arrays.save_result(program.run(arguments), options.output)
    return 0


def _compile(options: argparse.Namespace) -> int:
    """Write OpenCL C and a JSON manifest for a named target; needs no driver."""
    beside = options.output != files.STANDARD_STREAM and Path(options.output).with_suffix(".json")
    manifest_path = options.manifest or beside
    if manifest_path and Path(manifest_path) == Path(options.output):
        raise ArgumentError("the source and the manifest need two files; try -o kernels.cl")
    program, arguments = _load(options, types=np.zeros)
    manifest = program.manifest(arguments, options.target)
    if manifest.demoted_at:
        _warn(f"{manifest.demoted_at}: float64 is computed as float32 on this target; see --fp64")
    for place, text in manifest.raised_constants():
        _warn(f"{place}: {text}")
    files.write_text(options.output, manifest.source)
    if manifest_path:
        files.write_text(manifest_path, manifest.to_json(indent=1) + "\n")
    return 0


def _explain(options: argparse.Namespace) -> int:
    """Report a function's dtypes, casts and kernels, line by line."""
    program, arguments = _load(options, types=np.zeros)
    print(program.explain(arguments, options.target))
    return 0


def _profile(options: argparse.Namespace) -> int:
    """Time a function's or an IR file's kernels, by source line."""
    program, arguments = _load(options, types=arrays.sample)
    profile = program.profile(arguments)
    print(profile)
    if options.trace:
        files.write_text(options.trace, json.dumps(profile.chrome_trace()) + "\n")
    return 0


_COMMANDS: dict[str, Callable[[argparse.Namespace], int]] = {
    "devices": _devices,
    "run": _run,
    "compile": _compile,
    "explain": _explain,
    "profile": _profile,
    "bench": bench.run,
}


def _add_program_arguments(name: str, parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    program = "script.py:function, or a file of IR, with :function if it has several"
    add("file", metavar="FILE", help=program)
    kinds = "an .npy or .npz file" + ", a type such as 'f32[1024,3]'" * (name != "run")
    add("arguments", nargs="*", metavar="ARG", help=f"{kinds} or a Python literal; or NAME=ARG")
    if name == "run":
        add("-o", "--output", metavar="OUT", help=".npy, or .npz for several; default: print")
    if name == "profile":
        add("--trace", metavar="OUT.json", help="also write a Chrome trace")
    if name in ("run", "profile"):
        add("--tune", action="store_true", help="time candidate schedules, and keep the best")
    else:
        add("-t", "--target", choices=TARGETS, help="a kind of device, which need not be here")
    if name == "compile":
        add("-o", "--output", default="-", metavar="OUT.cl", help="default: standard output")
        add("--manifest", metavar="OUT.json", help="default: beside the source file")
    else:
        add("--device", help=_DEVICE_HELP)
    add("--promotion", choices=PROMOTIONS, help="how dtypes combine")
    add("--fp64", choices=FP64_MODES, help="how float64 is computed")
    add("--fast-math", action="store_true", help="permit contraction and faster functions")


def _dispatch(words: list[str]) -> int:
    parser = argparse.ArgumentParser(PROGRAM, description="Compiles NumPy into OpenCL kernels.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action in _COMMANDS.items():
        command = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        if name == "bench":
            bench.add_arguments(command)
        elif name == "devices":
            purpose = "test the device's results and speed, and print a report"
            command.add_argument("--check", action="store_true", help=purpose)
            command.add_argument("--device", help=_DEVICE_HELP)
        else:
            _add_program_arguments(name, command)
    if not words or words[0] not in _COMMANDS:
        parser.parse_args(words)  # prints the help, the version or an error, and exits
    # Only a parser without subcommands lets options stand between FILE and its ARGs.
    rest = [_SHIELD + word if _looks_like_an_option(word) else word for word in words[1:]]
    return _COMMANDS[words[0]](commands.choices[words[0]].parse_intermixed_args(rest))


def _looks_like_an_option(word: str) -> bool:
    """Whether it is a negative number that argparse does not know as one, such as -1e-3."""
    is_number = re.match(r"-(\.?\d|inf|nan)", word, re.IGNORECASE)
    return bool(is_number) and not re.fullmatch(r"-\d*\.?\d+", word)


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    return diagnostics.exit_status(PROGRAM, lambda: _dispatch(words))


if __name__ == "__main__":
    sys.exit(main())
