"""The libraries that run whole programs."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from castwise.runtime.device import Device
from castwise.tools.bench.contenders import Castwise, Contender, Jax


class RefusedError(Exception):
    """A peer does not take this program. That is no failure, and the program does not count."""


class Numba(Contender):
    name = "numba"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        import numba

        warnings.simplefilter("ignore", numba.NumbaPerformanceWarning)
        self.numba, self.version = numba, numba.__version__

    def compile(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        compiled = self.numba.njit(function)

        def call(*given: Any) -> Any:
            try:
                return compiled(*given)
            except Exception as error:  # Numba refuses with errors of many classes
                if compiled.signatures:
                    raise
                raise RefusedError from error

        return call


class JaxByHand(Jax):
    """Runs the program's counterpart in `for_jax` or `library_for_jax`, with 64-bit types."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self.jax.config.update("jax_enable_x64", True)

    def compile(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        from castwise.tools.bench.programs import for_jax, library_for_jax

        if (rewritten := (vars(for_jax) | vars(library_for_jax)).get(function.__name__)) is None:
            raise RefusedError
        numbers = [k for k, x in enumerate(arguments) if isinstance(x, int | float)]
        lowered = self.jax.jit(rewritten, static_argnums=numbers).lower(*map(self._own, arguments))
        compiled = lowered.compile()
        return lambda *xs: compiled(*(self._own(x) for k, x in enumerate(xs) if k not in numbers))

    def _own(self, argument: Any) -> Any:
        """A sparse matrix goes to the device in each call, as it does for castwise."""
        if isinstance(argument, np.random.Generator):
            return self.jax.random.key(0)
        if not hasattr(argument, "indptr"):
            return argument
        from jax.experimental.sparse import BCSR

        parts = self.jax.device_put((argument.data, argument.indices, argument.indptr))
        return BCSR(parts, shape=argument.shape)


PEERS: dict[str, type[Contender]] = {peer.name: peer for peer in (Contender, Numba, JaxByHand)}
CONTENDERS: dict[str, type[Contender]] = {Castwise.name: Castwise, **PEERS}


def compiles_in_first_call(contender: Contender) -> bool:
    return isinstance(contender, Castwise | Numba)


def can_match_numpy(contender: Contender, arguments: Sequence[Any]) -> bool:
    """JAX draws other random numbers."""
    draws = any(isinstance(each, np.random.Generator) for each in arguments)
    return not (draws and isinstance(contender, JaxByHand))


def fresh(contender: Contender, arguments: Sequence[Any], host: bool) -> list[Any]:
    """Copies that a call may write to. Unless `host`, the arrays are on the contender's device."""
    given = copy.deepcopy(list(arguments))
    if not host:
        given = [contender.put(x) if isinstance(x, np.ndarray) else x for x in given]
    contender.wait(given)
    return given


def finish(contender: Contender, returned: Any, given: list[Any], host: bool) -> Any:
    """Waits for a call's result and gives it. `given` then holds what the program wrote."""
    contender.wait(returned)
    if not isinstance(contender, JaxByHand):
        return returned
    result, written = contender.jax.device_get(returned) if host else returned
    for position, array in written.items():
        given[position] = array
    return result
