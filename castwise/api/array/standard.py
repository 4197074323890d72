"""The methods of `cw.Array` that the Python array API standard adds to NumPy's."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from castwise.errors import ArgumentError
from castwise.frontend.tracing import standard
from castwise.runtime.interchange import DLPACK_HOST, to_dlpack
from castwise.tracebacks import entry


class StandardMethods:
    __slots__ = ()

    @entry
    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return standard.namespace(api_version)

    @entry
    def to_device(self, device: Any, /, *, stream: Any = None) -> Any:
        """The array itself if it is on `device`, and otherwise a copy, made through the host."""
        standard.check_no_stream(stream)
        if device is None:
            raise ArgumentError("to_device needs a device, such as one of cw.devices()")
        return self.__array_namespace__().asarray(self, device=device)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        """Where the data of `__dlpack__` lies. No common consumer takes an OpenCL buffer."""
        return DLPACK_HOST

    @entry
    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule with a copy on the host."""
        standard.check_no_stream(stream)
        return to_dlpack(lambda: np.asarray(self), max_version, dl_device, copy)
