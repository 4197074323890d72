"""The program that a command line names: `script.py:function`, or a file of IR."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import castwise as cw
from castwise.api.compile import callable_function
from castwise.api.explain import explain_module
from castwise.api.jit import Jitted
from castwise.api.profile import profile
from castwise.api.profile.report import Profile
from castwise.backends.opencl import Manifest
from castwise.backends.opencl.flattening import in_oldest_format
from castwise.dialects import function, text
from castwise.dialects.function import level_of
from castwise.dialects.target import Target, named_target
from castwise.errors import ArgumentError, Error, Place
from castwise.ir.sizes import bind_sizes
from castwise.passes import pipeline
from castwise.runtime.selection import select_device
from castwise.tools import diagnostics, files
from castwise.tools.arrays import Arguments


class Script:
    """A function in a Python file. `options` override those of its own `@cw.jit`."""

    def __init__(self, path: str, name: str, options: dict[str, Any]) -> None:
        self.path, self.options = Path(path).resolve(), options
        Path(path).stat()
        spec = importlib.util.spec_from_file_location("__castwise_script__", self.path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        sys.path.insert(0, str(self.path.parent))  # as `python script.py` does
        with self._blaming():
            spec.loader.exec_module(module)
        self.function: Any = getattr(module, name, None)
        if not callable(self.function):
            own = (k for k, v in vars(module).items() if getattr(v, "__module__", "") == spec.name)
            raise ArgumentError(f"{path} has no function {name!r}; it has {list(own)}")
        self.names = list(inspect.signature(self.function).parameters)

    @contextlib.contextmanager
    def _blaming(self) -> Iterator[None]:
        """Gives an exception from the user's own code its line."""
        try:
            yield
        except SyntaxError as error:
            place = Place(error.filename or str(self.path), error.lineno or 1, error.offset or 1)
            raise Error(f"SyntaxError: {error.msg}", place) from error
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno or 1 for frame in frames if frame.filename == str(self.path)]
            if not lines or (isinstance(error, Error) and error.place):
                raise
            raise Error(diagnostics.cause(error), Place(str(self.path), lines[-1])) from error

    def _compiled(self) -> Jitted[..., Any]:
        jitted = self.function if isinstance(self.function, Jitted) else cw.jit(self.function)
        return jitted.with_options(**self.options)

    def run(self, arguments: Arguments) -> Any:
        with self._blaming():
            return self._compiled()(*arguments.positional, **arguments.named)

    def profile(self, arguments: Arguments) -> Profile:
        with self._blaming():
            return profile(self._compiled(), *arguments.positional, **arguments.named)

    def manifest(self, arguments: Arguments, target: str | None) -> Manifest:
        with self._blaming():
            lower = self._compiled().lower
            return lower(
                *arguments.positional, **arguments.named, target=target or "minimal"
            ).manifest

    def explain(self, arguments: Arguments, target: str | None) -> str:
        positional, named = arguments
        with self._blaming():
            return str(cw.explain(self._compiled(), *positional, **named, target=target))


class IrFile:
    def __init__(self, path: str, entry: str | None, options: dict[str, Any]) -> None:
        self.options = options
        self.module = text.parse(files.read_text(path), files.display_name(path))
        self.func = callable_function(self.module, entry)
        self.shapes: dict[str, Any] = {}
        """The declared shape of each argument that the caller passes, by its name."""
        for source, name, host, _ in function.parameters(self.func):
            usable = name and name not in self.shapes
            self.shapes[name if usable else f"arr_{source}"] = host.shape
        self.names = list(self.shapes)

    def _in_order(self, arguments: Arguments) -> list[Any]:
        rest = self.names[len(arguments.positional) :]
        if len(arguments.positional) > len(self.names) or set(rest) != arguments.named.keys():
            raise ArgumentError(f"the function takes the arguments ({', '.join(self.names)})")
        return arguments.positional + [arguments.named[name] for name in rest]

    def run(self, arguments: Arguments) -> Any:
        return cw.compile(self.module, **self.options)(*self._in_order(arguments))

    def profile(self, arguments: Arguments) -> Profile:
        return profile(cw.compile(self.module, **self.options), *self._in_order(arguments))

    def _prepare(self, arguments: Arguments, target: Target | None) -> None:
        """Records the command line's options, sizes and target on the function."""
        chosen = {name: value for name, value in self.options.items() if name != "device"}
        if level_of(self.func) != "array":
            own = function.target_of(self.func)
            if chosen or target not in (None, own):
                raise ArgumentError(f"this IR is already lowered for {own.name}; give array IR")
        function.set_options(self.func, **chosen)
        if target is not None:
            function.set_target(self.func, target)
        if any(arguments):
            sizes = function.sizes_of(self.func)
            given = [np.shape(value) for value in self._in_order(arguments)]
            sizes.values = bind_sizes(list(self.shapes.values()), given, sizes.values)
            for condition in list(sizes.assumed):
                sizes.require(condition, "this IR is for other sizes", None)
            function.set_sizes(self.func, sizes)

    def manifest(self, arguments: Arguments, target: str | None) -> Manifest:
        self._prepare(arguments, named_target(target) if target else None)
        pipeline.lower(self.module)
        return in_oldest_format(Manifest.of(self.module))

    def explain(self, arguments: Arguments, target: str | None) -> str:
        device = self.options.get("device")
        of_device = select_device(device).target if device else None
        self._prepare(arguments, named_target(target) if target else of_device)
        return str(explain_module(self.module))


def load(spec: str, options: dict[str, Any]) -> Script | IrFile:
    path, _, name = spec.rpartition(":")
    if path.endswith(".py"):
        return Script(path, name, options)
    if spec.endswith(".py"):
        raise ArgumentError(f"name the function too, as {spec}:function")
    if not Path(spec).exists() and Path(path).is_file():
        return IrFile(path, name, options)
    return IrFile(spec, None, options)
