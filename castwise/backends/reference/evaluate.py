"""Calls a function of any level above `ocl` on NumPy arrays, as the host would."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from castwise.backends.reference.kernels import KernelEvaluator
from castwise.backends.reference.tensors import TensorEvaluator
from castwise.backends.storage import Storage, convert_scalar
from castwise.dialects import function, text
from castwise.dialects.function import level_of
from castwise.errors import IRError
from castwise.ir.sizes import bind_sizes
from castwise.passes.promote_types import PromoteTypes


def evaluate(module: ModuleOp, arguments: Sequence[Any]) -> list[NDArray[Any]]:
    """Every result of the module's first function, in the host's dtypes."""
    func = function.first_function(module)
    if not function.options_of(func).explicit:
        _, module = PromoteTypes().apply_to_clone(text.context(), module)
        func = function.first_function(module)
    level = level_of(func)
    if level == "ocl":
        raise IRError("the reference backend evaluates array and kernel IR; ocl IR needs a device")
    ports, types = function.argument_ports(func), function.argument_types(func)
    given = [arguments[port.source_at(k)] for k, port in enumerate(ports)]
    hosts = [port.host or tensor for port, tensor in zip(ports, types)]
    shapes, stated = [np.shape(value) for value in given], function.sizes_of(func).values
    kind = TensorEvaluator if level == "array" else KernelEvaluator
    evaluator = kind(bind_sizes([host.shape for host in hosts], shapes, stated))

    stored = []
    for k, (value, port, host, tensor) in enumerate(zip(given, ports, hosts, types)):
        if port.scalar and not host.weak:
            value = convert_scalar(value, host.dtype)
        if level == "kernel" and port.order:
            value = np.transpose(value, port.order)
        storage = Storage.between(host, tensor, function.options_of(func).carried)
        data = storage.encode(value, port.name or f"argument {k}")
        stored.append(data.reshape(-1).view(tensor.dtype).reshape(evaluator.shape(tensor.shape)))

    results = []
    for value, port, tensor in zip(
        evaluator.block(func.body.block, stored),
        function.result_ports(func),
        function.result_types(func),
    ):
        host = port.host or tensor
        data = np.array(value, order="C")
        results.append(Storage.between(host, tensor).decode(data, evaluator.shape(host.shape)))
    return results
