"""Makes a function that is written for NumPy run on JAX's or PyTorch's arrays."""

from __future__ import annotations

import dis
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)


def _renamed(code: types.CodeType, methods: Mapping[str, str]) -> types.CodeType:
    inner = (_renamed(c, methods) if isinstance(c, types.CodeType) else c for c in code.co_consts)
    names = (methods.get(name, name) for name in code.co_names)
    return code.replace(co_names=tuple(names), co_consts=tuple(inner))


def translated(function: Any, names: Mapping[str, Any], methods: Mapping[str, str]) -> Any:
    """A copy of `function` and of those that it calls, with other global `names` and `methods`.

    Its code is new too, so no compiler has seen it. After a few recompilations of one code object,
    PyTorch would silently run it eagerly.
    """
    if not isinstance(function, types.FunctionType):
        return function
    scope, code = function.__globals__, function.__code__
    called = {n: translated(scope[n], names, methods) for n in _global_names(code) if n in scope}
    captured = (translated(x.cell_contents, names, methods) for x in function.__closure__ or ())
    return types.FunctionType(
        _renamed(code, methods),
        # Given a `__name__`, PyTorch would look for the globals in the original module.
        {"__builtins__": scope["__builtins__"], **called, **names},
        closure=tuple(map(types.CellType, captured)),
    )


def _module(base: Any = None, **changes: Any) -> types.ModuleType:
    module = types.ModuleType("numpy_names")
    public = {n: x for n, x in (vars(base) if base else {}).items() if not n.startswith("_")}
    vars(module).update(public, **changes)
    return module


def _with_accumulate(ufunc: Callable[..., Any], accumulate: Callable[..., Any]) -> Any:
    def call(a: Any, b: Any) -> Any:
        return ufunc(a, b)

    vars(call)["accumulate"] = accumulate
    return call


def numpy_on_jax(jax: Any) -> types.ModuleType:
    return _module(
        jax.numpy,
        ascontiguousarray=lambda x: x,
        # JAX's own `accumulate` is a sequential loop.
        maximum=_with_accumulate(jax.numpy.maximum, lambda x, axis: jax.lax.cummax(x, axis)),
    )


def numpy_on_torch(torch: Any, place: str) -> types.ModuleType:
    """As much of NumPy as the benchmark uses, where PyTorch's function differs."""

    def pad(x: Any, widths: Any, mode: str = "constant") -> Any:
        pairs = [(widths, widths)] * x.ndim if isinstance(widths, int) else widths
        if mode == "constant":
            return torch.nn.functional.pad(x, [width for pair in pairs[::-1] for width in pair])
        for axis, (before, after) in enumerate(pairs):
            if before or after:
                last = x.shape[axis] - 1
                at = torch.arange(-before, last + 1 + after, device=place)
                at = at.clamp(0, last) if mode == "edge" else last - (last - at.abs()).abs()
                x = x.index_select(axis, at)
        return x

    def maximum(a: Any, b: Any) -> Any:
        return torch.maximum(a, b) if isinstance(b, torch.Tensor) else a.clamp(min=b)

    def minimum(a: Any, b: Any) -> Any:
        return torch.minimum(a, b) if isinstance(b, torch.Tensor) else a.clamp(max=b)

    def norm(x: Any, axis: int, keepdims: bool = False) -> Any:
        return torch.linalg.vector_norm(x, dim=axis, keepdim=keepdims)

    windows = _module(sliding_window_view=lambda x, window, axis: x.unfold(axis, window, 1))
    return _module(
        torch,
        arange=lambda count: torch.arange(count, device=place),
        ascontiguousarray=lambda x: x.contiguous(),
        cross=torch.linalg.cross,
        einsum=lambda subscripts, *operands, optimize: torch.einsum(subscripts, *operands),
        lib=_module(stride_tricks=windows),
        linalg=_module(norm=norm),
        max=torch.amax,
        maximum=_with_accumulate(maximum, lambda x, axis: torch.cummax(x, axis)[0]),
        min=torch.amin,
        minimum=minimum,
        pad=pad,
        repeat=lambda x, count, axis: x.repeat_interleave(count, axis),
        std=lambda x, axis, keepdims=False: torch.std(x, axis, correction=0, keepdim=keepdims),
        transpose=torch.permute,
        var=lambda x, axis, keepdims=False: torch.var(x, axis, correction=0, keepdim=keepdims),
    )
