"""castwise and its peers, behind one interface, each with the settings that suit it best."""

from __future__ import annotations

import os
import tracemalloc
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

import castwise as cw
from castwise.errors import DeviceError
from castwise.runtime.device import Device
from castwise.tools.bench import translation
from castwise.tools.bench.problem import as_list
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

    def eager(self, function: Callable[..., Any], arguments: Sequence[NDArray[Any]]) -> Any:
        """The same, in a library that can also run it op by op."""
        return self.compile(function, arguments)

    def set_up(self, arguments: Sequence[NDArray[Any]]) -> None:
        """Comes before a program with such dtypes is compiled, and before it is called."""

    def free(self) -> None:
        """Gives back idle memory of a GPU, which other processes share."""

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

    def free(self) -> None:
        if not self.device.target.cpu:
            self.device.pool.free()

    def put(self, array: NDArray[Any]) -> Any:
        return cw.asarray(array, device=self.device)

    def wait(self, result: Any) -> None:
        self.device.finish()

    def peak_bytes(self, compiled: Any, arguments: Sequence[Any]) -> int:
        self.device.pool.reset_peak()
        self.wait(compiled(*arguments))
        return self.device.pool.peak_bytes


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
        jax.config.update("jax_default_matmul_precision", "highest")  # float32, and not tf32
        self.names = {"np": translation.numpy_on_jax(jax)}

    def set_up(self, arguments: Sequence[NDArray[Any]]) -> None:
        wide = any(x.dtype in (np.float64, np.complex128, np.int64) for x in arguments)
        self.jax.config.update("jax_enable_x64", wide)

    def compile(self, function: Callable[..., Any], arguments: Sequence[NDArray[Any]]) -> Any:
        return self.jax.jit(translation.translated(function, self.names, {}))

    def put(self, array: NDArray[Any]) -> Any:
        # Not committed to a device, as most arrays are: calls then take JAX's fastest path.
        return self.jax.device_put(array)

    def wait(self, result: Any) -> None:
        self.jax.block_until_ready(result)

    def peak_bytes(self, compiled: Any, arguments: Sequence[Any]) -> int:
        plan = compiled.lower(*arguments).compile().memory_analysis()
        return int(plan.temp_size_in_bytes + plan.output_size_in_bytes)


def _in_c_order(function: Callable[..., Any]) -> Callable[..., Any]:
    """The other compilers store their results so. PyTorch would only relabel a transposed one."""

    def program(*arguments: Any) -> Any:
        result = function(*arguments)
        if isinstance(result, tuple):
            return tuple([x.contiguous() for x in result])
        return result.contiguous()

    return program


class Torch(Contender):
    name = "torch"

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # the cores have other workers
        import torch

        self.torch, self.version = torch, str(torch.__version__)
        self.place = "cpu" if device.target.cpu else "cuda"
        if self.place == "cuda" and not torch.cuda.is_available():
            raise DeviceError("this build of PyTorch sees no GPU")
        torch.backends.cudnn.allow_tf32 = False  # products are true float32 by default
        torch.backends.cudnn.benchmark = True
        warnings.filterwarnings("ignore", module="torch")  # advice to allow tf32, and the like
        namespace = translation.numpy_on_torch(torch, self.place)
        self.names = {"np": namespace, "f16": torch.float16, "f32": torch.float32}

    def eager(self, function: Callable[..., Any], arguments: Sequence[NDArray[Any]]) -> Any:
        return translation.translated(function, self.names, {"astype": "to"})

    def compile(self, function: Callable[..., Any], arguments: Sequence[NDArray[Any]]) -> Any:
        program = self.eager(_in_c_order(function), arguments)
        return self.torch.compile(program, fullgraph=True, dynamic=False)

    def free(self) -> None:
        if self.place == "cuda":
            self.torch.cuda.empty_cache()

    def put(self, array: NDArray[Any]) -> Any:
        if array.dtype == ml_dtypes.bfloat16:
            return self.put(array.view(np.int16)).view(self.torch.bfloat16)
        return self.torch.from_numpy(array).to(self.place)

    def fetch(self, value: Any) -> NDArray[Any]:
        if value.dtype == self.torch.bfloat16:
            return np.asarray(self.fetch(value.view(self.torch.int16)).view(ml_dtypes.bfloat16))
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
