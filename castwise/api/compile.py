"""`cw.compile`: IR of any level, as a function that can be called."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from castwise import tracebacks
from castwise.api.array import Array, asarray
from castwise.dialects import function, text, upstream
from castwise.dialects.function import Options, Parameter, level_of
from castwise.dialects.verify import verify
from castwise.errors import ArgumentError, DTypeError, IRError
from castwise.frontend.tracing.operands import host_array
from castwise.ir import dtypes
from castwise.ir.sizes import bind_sizes
from castwise.partition.streaming import streaming_executable
from castwise.passes import pipeline
from castwise.passes.convert_to_array import ConvertToArray
from castwise.runtime.counters import Counters
from castwise.runtime.device import Device
from castwise.runtime.device_array import WRITING
from castwise.runtime.executable import Executable
from castwise.runtime.interchange import is_pyopencl
from castwise.runtime.selection import select_device

_KINDS = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}
"""The kinds of dtype that each Python number can stand for."""


def callable_function(module: ModuleOp, entry: str | None = None) -> FuncOp:
    """Leaves only the function to be called in `module`, in castwise's dialects, and gives it."""
    name = _entry(module, entry).sym_name.data
    for each in function.functions(module):
        if upstream.is_upstream(each):
            each.sym_visibility = None if each.sym_name.data == name else StringAttr("private")
    pipeline.run(module, [ConvertToArray()])
    for each in function.functions(module):
        if each.sym_name.data != name:
            module.body.block.erase_op(each)
    return function.first_function(module)


def _entry(module: ModuleOp, name: str | None) -> FuncOp:
    defined = {each.sym_name.data: each for each in function.functions(module) if each.body.blocks}
    if name is not None:
        if name not in defined:
            raise ArgumentError(f"the module has no function {name!r}; it has {list(defined)}")
        return defined[name]
    public = upstream.entry_points(module)
    main = [each for each in public if each.sym_name.data == "main"]
    for found in (public, main, upstream.uncalled(public)):
        if len(found) == 1:
            return found[0]
    names = ", ".join(each.sym_name.data for each in public)
    advice = f"; name one of {names} as the entry" if public else ""
    raise IRError(f"a module must hold one function to be called, not {len(public)}{advice}")


class Compiled:
    """Takes the function's arguments by position. Gives its one result, or a tuple, or None."""

    def __init__(
        self, module: ModuleOp, entry: str | None, device: Any, options: dict[str, Any]
    ) -> None:
        func = callable_function(module, entry)
        own = function.options_of(func)
        changed = [name for name, value in options.items() if value != getattr(own, name)]
        if changed and level_of(func) != "array":
            raise ArgumentError(f"{changed[0]} cannot be changed in {level_of(func)} IR")
        if changed:
            function.set_options(func, **options)
        self._module, self._device = module, device
        self._text = text.render(module, locations=True)
        self._counters = Counters()
        self._executables: dict[Device, Executable] = {}
        self._results = function.result_ports(func)
        self._parameters = function.parameters(func)
        self._stated = function.sizes_of(func).values

    def cache_info(self) -> Counters:
        return Counters(**vars(self._counters))

    def __reduce__(self) -> tuple[Any, ...]:
        device = self._device if isinstance(self._device, str | Device) else None
        return functools.partial(compile, device=device), (self._text,)

    @tracebacks.entry
    def __call__(self, *args: Any) -> Any:
        if any(port.writes is not None for port in self._results):
            with WRITING:
                return self._run(args)
        return self._run(args)

    def _run(self, args: tuple[Any, ...]) -> Any:
        if len(args) != len(self._parameters):
            raise DTypeError(
                f"the function takes {len(self._parameters)} arguments, not {len(args)}"
            )
        given = {
            parameter.source: _checked(position, value, parameter)
            for position, (parameter, value) in enumerate(zip(self._parameters, args))
        }
        shapes = [parameter.host.shape for parameter in self._parameters]
        sizes = bind_sizes(shapes, [np.shape(value) for value in given.values()], self._stated)
        resident = [value for value in given.values() if isinstance(value, Array)]
        chosen = resident[0].device if resident and self._device is None else self._device
        values: list[Any] = [None] * (max(given, default=0) + 1)
        for source, value in given.items():
            values[source] = value._data if isinstance(value, Array) else value
        plan = self._executable(select_device(chosen)).plan(sizes)
        results = []
        for port, result in zip(self._results, plan(values, bool(resident))):
            if port.writes is not None:
                _write(given.get(port.writes), result)
            elif not port.raises:
                results.append(Array(result) if resident else result[()])
        return tuple(results) if len(results) > 1 else next(iter(results), None)

    def _executable(self, device: Device) -> Executable:
        if device not in self._executables:
            made = streaming_executable(device, self._text, self._module.clone, self._counters)
            self._executables[device] = made
        return self._executables[device]


def _checked(position: int, value: Any, parameter: Parameter) -> Any:
    tensor = parameter.host
    if type(value) in _KINDS and not tensor.shape:
        if parameter.scalar or dtypes.kind(tensor.dtype) in _KINDS[type(value)]:
            return value
    elif is_pyopencl(value) or isinstance(value, Array):
        value = asarray(value)
    else:
        value = host_array(value)
    found = np.result_type(value)
    by_value = parameter.scalar or tensor.weak
    convertible = by_value and np.can_cast(found, tensor.dtype, "same_kind")
    if dtypes.supported(found) != tensor.dtype and not convertible:
        raise DTypeError(
            f"argument {position} is {found.name}, but the function takes {tensor.dtype.name}; "
            "convert it with astype"
        )
    return value


def _write(argument: Any, result: Any) -> None:
    if isinstance(argument, Array):
        argument._assign(result)
    elif isinstance(argument, np.ndarray) and argument.flags.writeable:
        argument[...] = result if isinstance(result, np.ndarray) else result.download()
    else:
        raise ArgumentError("the function writes to an argument that is not a writeable array")


@tracebacks.entry
def compile(
    module: str | ModuleOp,
    *,
    entry: str | None = None,
    device: Any = None,
    promotion: str | None = None,
    fp64: str | None = None,
    fast_math: bool | None = None,
    tune: bool | None = None,
) -> Compiled:
    """IR text or an xDSL module, as a function. An option that is left out is the IR's own.

    Of several functions it takes the one that `entry` names. By default that is the only public
    one, or else `main`, or else the only one that no other calls.
    """
    chosen: dict[str, Any] = dict(promotion=promotion, fp64=fp64, fast_math=fast_math, tune=tune)
    options = {name: value for name, value in chosen.items() if value is not None}
    Options(**options)
    if isinstance(module, str):
        return Compiled(text.parse(module), entry, device, options)
    if not isinstance(module, ModuleOp):
        raise DTypeError(f"expected IR text or an xDSL ModuleOp, not {type(module).__name__}")
    verify(module)
    return Compiled(module.clone(), entry, device, options)
