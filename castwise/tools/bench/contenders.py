"""castwise and its peers, behind one interface, each with the settings that suit it best."""

from __future__ import annotations

import os
import tracemalloc
import types
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import castwise as cw
from castwise.errors import DeviceError
from castwise.runtime.device import Device
from castwise.tools.bench.cases import as_list
from castwise.version import __version__


class Contender:
    """A library that is timed. This base class is plain NumPy."""

    name: ClassVar[str] = "numpy"
    version: str = np.__version__

    def __init__(self, device: Device) -> None:
        self.device = device

    def compile(self, function: Callable[..., Any], arguments: Sequence[NDArray[Any]]) -> Any:
        """A callable that has compiled nothing yet."""
        return function

    def put(self, array: NDArray[Any]) -> Any:
        return array

    def fetch(self, value: Any) -> NDArray[Any]:
        return np.asarray(value)

    def wait(self, result: Any) -> None:
        """Returns once `result` has been computed."""

    def call_from_host(self, compiled: Any, arguments: Sequence[NDArray[Any]]) -> list[Any]:
        return [self.fetch(value) for value in as_list(compiled(*arguments))]

    def peak_bytes(self, compiled: Any, arguments: Sequence[Any]) -> int | None:
        """What one call allocates for its results and temporaries, by the library's own count."""
        tracemalloc.start()
        try:
            self.wait(compiled(*arguments))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


class Castwise(Contender):
    name = "castwise"
    version = __version__

    def compile(self, function: Callable[..., Any], arguments: Sequence[NDArray[Any]]) -> Any:
        return cw.jit(function, device=self.device)

    def put(self, array: NDArray[Any]) -> Any:
        return cw.asarray(array, device=self.device)

    def wait(self, result: Any) -> None:
        self.device.finish()

    def peak_bytes(self, compiled: Any, arguments: Sequence[Any]) -> int:
        self.device.pool.reset_peak()
        self.wait(compiled(*arguments))
        return self.device.pool.peak_bytes


def _rebound(function: Callable[..., Any], code: types.CodeType, **names: Any) -> Any:
    return types.FunctionType(code, {**function.__globals__, **names})


class Jax(Contender):
    name = "jax"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # it shares the card
        import jax

        self.jax, self.version = jax, jax.__version__
        place = jax.devices("cpu" if device.target.cpu else "gpu")[0]
        if place != jax.devices()[0]:
            jax.config.update("jax_default_device", place)

    def compile(self, function: Callable[..., Any], arguments: Sequence[NDArray[Any]]) -> Any:
        self.jax.config.update("jax_enable_x64", any(x.dtype == np.float64 for x in arguments))
        return self.jax.jit(_rebound(function, function.__code__.replace(), np=self.jax.numpy))

    def put(self, array: NDArray[Any]) -> Any:
        # Not committed to a device, as most arrays are: calls then take JAX's fastest path.
        return self.jax.device_put(array)

    def wait(self, result: Any) -> None:
        self.jax.block_until_ready(result)

    def peak_bytes(self, compiled: Any, arguments: Sequence[Any]) -> int:
        plan = compiled.lower(*arguments).compile().memory_analysis()
        return int(plan.temp_size_in_bytes + plan.output_size_in_bytes)


class Torch(Contender):
    name = "torch"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        import torch

        self.torch, self.version = torch, str(torch.__version__)
        self.place = "cpu" if device.target.cpu else "cuda"
        if self.place == "cuda" and not torch.cuda.is_available():
            raise DeviceError("this build of PyTorch sees no GPU")
        self.namespace = types.ModuleType("numpy_names")
        vars(self.namespace).update(
            {name: value for name, value in vars(torch).items() if not name.startswith("_")},
            max=torch.amax,
            var=lambda x, axis: torch.var(x, axis, correction=0),
        )

    def compile(self, function: Callable[..., Any], arguments: Sequence[NDArray[Any]]) -> Any:
        torch, code = self.torch, function.__code__
        torch.compiler.reset()  # after a few recompilations it would silently run eagerly
        names = tuple("to" if name == "astype" else name for name in code.co_names)
        globals_ = {"np": self.namespace, "f16": torch.float16, "f32": torch.float32}
        adapted = _rebound(function, code.replace(co_names=names), **globals_)
        return torch.compile(adapted, fullgraph=True, dynamic=False)

    def put(self, array: NDArray[Any]) -> Any:
        return self.torch.from_numpy(array).to(self.place)

    def fetch(self, value: Any) -> NDArray[Any]:
        return np.asarray(value.numpy(force=True))

    def wait(self, result: Any) -> None:
        if self.place == "cuda":
            self.torch.cuda.synchronize()

    def call_from_host(self, compiled: Any, arguments: Sequence[NDArray[Any]]) -> list[Any]:
        return super().call_from_host(compiled, [self.put(x) for x in arguments])

    def peak_bytes(self, compiled: Any, arguments: Sequence[Any]) -> int | None:
        if self.place == "cpu":
            return None  # its CPU allocator keeps no count
        cuda = self.torch.cuda
        cuda.reset_peak_memory_stats()
        before = cuda.memory_allocated()
        self.wait(compiled(*arguments))
        return int(cuda.max_memory_allocated() - before)


PEERS = {peer.name: peer for peer in (Contender, Jax, Torch)}
