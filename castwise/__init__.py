"""Compile NumPy functions into fused OpenCL kernels, with the same types on every device."""

import importlib
from typing import TYPE_CHECKING, Any

from castwise.collector import rare_collections
from castwise.errors import Error, PrecisionWarning
from castwise.runtime.loader import register_intel_runtime
from castwise.version import __version__

if TYPE_CHECKING:
    from castwise import array_api, testing
    from castwise.api.array import Array, asarray
    from castwise.api.compile import compile
    from castwise.api.debugging import disable_jit
    from castwise.api.explain import explain
    from castwise.api.grad import grad, value_and_grad, vjp
    from castwise.api.jit import jit
    from castwise.api.profile import profile
    from castwise.api.transforms import custom_vjp, hessian, jacobian, jvp, stop_gradient, vmap
    from castwise.runtime.selection import devices

__all__ = [
    "Array",
    "Error",
    "PrecisionWarning",
    "__version__",
    "array_api",
    "asarray",
    "compile",
    "custom_vjp",
    "devices",
    "disable_jit",
    "explain",
    "grad",
    "hessian",
    "jacobian",
    "jit",
    "jvp",
    "profile",
    "stop_gradient",
    "testing",
    "value_and_grad",
    "vjp",
    "vmap",
]

register_intel_runtime()  # drivers are listed once, perhaps by the user's own pyopencl code

_HOMES = {
    **dict.fromkeys(("Array", "asarray"), "api.array"),
    **dict.fromkeys(("grad", "value_and_grad", "vjp"), "api.grad"),
    **dict.fromkeys(("vmap", "jvp", "jacobian", "hessian"), "api.transforms"),
    **dict.fromkeys(("stop_gradient", "custom_vjp"), "api.transforms"),
    **{name: f"api.{name}" for name in ("compile", "explain", "jit", "profile")},
    "disable_jit": "api.debugging",
    "devices": "runtime.selection",
}

if not TYPE_CHECKING:  # a type checker would let any misspelt name pass

    def __getattr__(name: str) -> Any:
        """Imports each part when it is first used, so that `import castwise` is quick."""
        if name in ("array_api", "testing"):
            return importlib.import_module(f"castwise.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'castwise' has no attribute {name!r}")
        with rare_collections():
            globals()[name] = getattr(importlib.import_module(f"castwise.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
