"""What is known of the functions of other libraries, whose code is not followed."""

from __future__ import annotations

import enum
import functools
import sys
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from castwise.frontend.tracing.standard import NAMESPACE


class Nature(enum.Enum):
    GENERIC = enum.auto()
    """Its result follows from its arguments, and it works on stand-ins."""
    PURE = enum.auto()
    """Its result follows from its arguments, which must be real."""
    OUTPUT = enum.auto()
    """It only reports, as `print` does. That happens while tracing."""
    VARYING = enum.auto()
    """It may give another result each time, but knows nothing of the user's objects."""
    UNKNOWN = enum.auto()
    """It may read or change anything."""


CACHED = type(functools.cache(len))
_BY_MODULE = {
    Nature.GENERIC: """
        abc builtins collections _collections contextlib copy dataclasses enum functools _functools
        itertools ml_dtypes numbers numpy operator _operator types typing
        castwise.array_api scipy._lib._array_api_override scipy._lib.array_api_compat
    """,
    Nature.PURE: """
        bisect _bisect cmath colorsys fractions heapq _heapq json math re _sre statistics string
        struct _struct textwrap scipy.constants scipy.fft scipy.integrate scipy.interpolate
        scipy.linalg scipy.ndimage scipy.signal scipy.sparse scipy.spatial scipy.special
        scipy.optimize._lsq scipy.optimize._minimize scipy.optimize._minpack_py
        scipy.optimize._root_scalar scipy.optimize._zeros_py
    """,
    Nature.OUTPUT: "logging pdb pprint traceback warnings _warnings",
    Nature.VARYING: """
        datetime io _io numpy.lib._npyio_impl numpy.random os pathlib posix random _random
        scipy.stats _thread time
    """,
    Nature.UNKNOWN: "numpy.lib._datasource numpy.ctypeslib scipy.sparse.linalg",
}
_MODULES = {name: nature for nature, names in _BY_MODULE.items() for name in names.split()}
_VARYING_IN_NUMPY = """
    load loadtxt genfromtxt fromfile fromregex memmap save savez savez_compressed savetxt
    get_printoptions geterr
"""
_SPARSE_DRAWS = ("rand", "random", "random_array")
_EXCEPTIONS = {
    **{id(getattr(np, name)): Nature.VARYING for name in _VARYING_IN_NUMPY.split()},
    **{id(each): Nature.VARYING for each in (open, input)},
    id(__import__): Nature.UNKNOWN,
    **{id(each): Nature.OUTPUT for each in (print, breakpoint)},
}


def receiver_of(function: Any) -> Any:
    """The object that a method is bound to, or a callable object itself. Else None."""
    if isinstance(function, MethodType | BuiltinFunctionType | MethodWrapperType):
        return None if isinstance(function.__self__, ModuleType) else function.__self__
    return None if isinstance(function, FunctionType | type) else function


def _module_of(function: Any) -> str:
    if isinstance(function, FunctionType):  # a decorator copies `__module__`
        own, copied = str(function.__globals__.get("__name__")), str(function.__module__)
        return copied if own.startswith("scipy._lib") and copied.startswith("scipy") else own
    if isinstance(function, MethodType):
        return _module_of(function.__func__)
    owner = getattr(function, "__objclass__", None) or receiver_of(function)
    if owner is None or type(function) is type(np.sum):
        return str(getattr(function, "__module__", None))
    return str((owner if isinstance(owner, type) else type(owner)).__module__)


def is_own(function: Any) -> bool:
    return _module_of(function).startswith("castwise.")


def is_of_namespace(function: Any) -> bool:
    """Whether it belongs to `castwise.array_api`."""
    return _module_of(function).startswith(NAMESPACE)


def nature_of_module(name: str) -> Nature:
    while name and name not in _MODULES:
        name = name.rpartition(".")[0]
    return _MODULES.get(name, Nature.UNKNOWN)


def nature_of(function: Any) -> Nature:
    receiver = receiver_of(function)
    if receiver is not None and (receiver is sys.stdout or receiver is sys.stderr):
        return Nature.OUTPUT
    if type(receiver) is CACHED:  # as for `cache_clear`
        return Nature.VARYING
    module = _module_of(function)
    if module.startswith("scipy.sparse") and getattr(function, "__name__", "") in _SPARSE_DRAWS:
        return Nature.UNKNOWN
    return _EXCEPTIONS.get(id(function)) or nature_of_module(module)
