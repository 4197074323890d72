"""A program at one set of sizes: everything that can be worked out before a call, and the call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from castwise.backends.opencl.manifest import Manifest, PortEntry, compute
from castwise.errors import DeviceError, Error, failed_check
from castwise.runtime import drivers
from castwise.runtime.binding import cl, refuse_after_fork
from castwise.runtime.data import DeviceData
from castwise.runtime.device import Device
from castwise.runtime.host_program import HostProgram
from castwise.runtime.host_values import HostArguments, captured_value, scalar_encoder
from castwise.runtime.kernel_cache import BuiltKernel
from castwise.runtime.launches import enqueue, ready_launches
from castwise.runtime.pool import amount, is_out_of_memory
from castwise.runtime.small_calls import Layout, SmallCall, small_call
from castwise.runtime.transfers import Bytes

Runnable: TypeAlias = Callable[[Sequence[Any], bool], list[Any]]
"""A `Plan`, or something that is called like one."""


def works_in_place(device: Device, manifest: Manifest) -> bool:
    """A GPU's schedule casts pointers to vector types, and so needs buffers that are aligned."""
    device.try_out()
    return device.in_place and bool(manifest.target["cpu"])


def check_result(port_raises: str, flag: Any) -> None:
    """Raises the error that a result stands for, if it is set."""
    if np.count_nonzero(flag.download() if isinstance(flag, DeviceData) else flag):
        raise failed_check(port_raises)


def _lacks_resources(error: Exception) -> bool:
    """At a launch, this one code stands for registers, local memory and global memory alike."""
    return bool(
        isinstance(error, cl.Error)
        and error.code == cl.status_code.OUT_OF_RESOURCES
        and error.routine == "clEnqueueNDRangeKernel"
    )


class Plan:
    """Each value of the program has a slot: the arguments come first, as in the manifest."""

    def __init__(
        self,
        device: Device,
        manifest: Manifest,
        kernels: Mapping[str, BuiltKernel],
        sizes: Mapping[str, int],
    ) -> None:
        def shape(port: PortEntry) -> tuple[int, ...]:
            return tuple([compute(extent, sizes) for extent in port.shape])

        self._device, self._flushes = device, drivers.needs_flush(device.queue.device)
        self._in_place = works_in_place(device, manifest)
        self._bytes = manifest.least_bytes(sizes)
        own = manifest.results if manifest.program is None else []  # a program makes its results
        self._results = [(port.buffer, shape(port), port.storage) for port in own]
        self._checks = [(k, port.raises) for k, port in enumerate(manifest.results) if port.raises]
        self._slots: list[Any] = [None] * len(manifest.buffers)
        self._arrays, self._scalars = [], []
        self._shapes: dict[int, tuple[int, ...]] = {}
        for port in manifest.arguments:
            assert port.source is not None
            if port.data:
                value = captured_value(port.data, port.storage.dtype, shape(port))
                self._slots[port.buffer] = self._constant(port, value)
            elif port.scalar:
                self._scalars.append((port.buffer, port.source, scalar_encoder(port)))
            elif self._bytes[port.buffer]:
                direct = None if port.order else port.storage
                self._arrays.append((port.buffer, port.source, direct, port))
                self._shapes[port.buffer] = shape(port)
            else:
                self._slots[port.buffer] = device.pool.buffer(0)

        self._kernels = [(kernels[launch.kernel], launch.group) for launch in manifest.launches]
        self._program, self._steps = None, []
        if manifest.program is None:
            self._steps = ready_launches(manifest, kernels, sizes)
        else:
            self._program = HostProgram(device, manifest, kernels, sizes, self._in_place)
            self._checks = []
        self._testing = self._steps_to_flags()
        self._small: SmallCall | None = None
        self._calls_on_host = 0

    def _steps_to_flags(self) -> int:
        """After how many launches all the flags are known, or 0 if only after the last one."""
        flags = {self._results[position][0] for position, _ in self._checks}
        uses = (k for k, step in enumerate(self._steps) if any(s in flags for _, s in step.buffers))
        count = max(uses, default=-1) + 1
        return count if count < len(self._steps) else 0

    def _constant(self, port: PortEntry, value: Any) -> Any:
        if port.scalar:
            return scalar_encoder(port)(value)
        return DeviceData.upload(self._device, value, port.storage, "a captured array").buffer

    def __call__(self, arguments: Sequence[Any], on_device: bool) -> list[Any]:
        """Takes arrays, numbers or `DeviceData`, and gives `DeviceData` or else NumPy arrays."""
        if cl.forked:
            refuse_after_fork()
        try:
            if on_device or self._small is None or (results := self._small(arguments)) is None:
                results = self._run(arguments, on_device)
        except Error:
            raise
        except (cl.Error, MemoryError) as error:
            results = self._retry(error, arguments, on_device)
        for position, raises in self._checks:
            check_result(raises, results[position])
        return results

    def _retry(self, error: Exception, arguments: Sequence[Any], on_device: bool) -> list[Any]:
        """Drivers allocate late, so a lack of memory can show at a launch or at a copy."""
        device = self._device
        if is_out_of_memory(error):
            error.__traceback__ = None  # its frames hold the first attempt's buffers
            try:
                device.pool.free()
                return self._run(arguments, on_device)
            except (cl.Error, MemoryError) as again:
                error = again
        if _lacks_resources(error):
            raise DeviceError(self._too_demanding()) from error
        if is_out_of_memory(error):
            raise device.pool.exhausted(sum(self._bytes)) from error
        raise DeviceError(f"{device.name} could not run the kernel: {error}") from error

    def _too_demanding(self) -> str:
        device = self._device
        group = max(group for _, group in self._kernels)
        local = max(
            drivers.limits_of(kernel.handle, device.queue.device).local_needed
            for kernel, _ in self._kernels
        )
        return (
            f"{device.name} lacks the resources to launch a kernel, and does not say which: the "
            f"kernels take groups of up to {group} work-items, {amount(local)} of local memory "
            f"and {amount(sum(self._bytes))} of arrays"
        )

    def _run(self, arguments: Sequence[Any], on_device: bool) -> list[Any]:
        device, slots, host = self._device, self._slots.copy(), None
        for slot, source, storage, port in self._arrays:
            value = arguments[source]
            if type(value) is DeviceData and value.device is device and value.storage == storage:
                slots[slot] = value.buffer
            else:
                host = host or HostArguments(device, self._in_place)
                slots[slot] = host.buffer(port, value, self._shapes[slot])
        for slot, source, encode in self._scalars:
            slots[slot] = encode(arguments[source])

        if self._in_place and not on_device:
            self._calls_on_host += 1
            if self._calls_on_host == 2:  # sizes that come only once would not repay it
                self._small = self._small_call(arguments)
        if self._program is not None:
            return self._run_program(self._program, slots, host, on_device)
        if self._in_place and not on_device:
            return self._run_in_place(slots)
        results = []
        for slot, shape, storage in self._results:
            buffer = slots[slot] = device.pool.buffer(self._bytes[slot])
            results.append(DeviceData(device, buffer, shape, storage))
        try:
            if on_device and self._testing:
                self._enqueue_and_test(slots, results)
            else:
                enqueue(device, self._steps, slots)
            device.backlog.room -= len(self._steps)
            if device.backlog.room < 0:
                device.backlog.catch_up(device.queue)
            if self._flushes:  # the caller may not wait for the results
                device.queue.flush()
        finally:
            if host and host.borrowed:  # the caller may change or free that memory
                device.finish()
        return results if on_device else [result.download() for result in results]

    def _enqueue_and_test(self, slots: list[Any], results: list[Any]) -> None:
        """Reads the flags into `results` while the later launches run, which so never wait."""
        device = self._device
        tested = enqueue(device, self._steps[: self._testing], slots)
        enqueue(device, self._steps[self._testing :], slots)
        for position, _ in self._checks:
            flag, results[position] = (
                results[position],
                np.empty(results[position].nbytes, np.uint8),
            )
            device.transfers.read_after(tested, flag.buffer, results[position])

    def _small_call(self, arguments: Sequence[Any]) -> SmallCall | None:
        arrays = [port for _, _, _, port in self._arrays]
        work = self._steps if self._program is None else self._program
        layout = Layout(self._slots, self._bytes, arrays, self._scalars, self._results)
        return small_call(self._device, layout, work, arguments)

    def _run_program(
        self, program: HostProgram, slots: list[Any], host: HostArguments | None, on_device: bool
    ) -> list[Any]:
        device = self._device
        if self._in_place and not on_device:
            return program.into_memory(slots)
        try:
            results = program.into_buffers(slots)
            if self._flushes:
                device.queue.flush()
        finally:
            if host and host.borrowed:
                device.finish()
        return results if on_device else [result.download() for result in results]

    def _run_in_place(self, slots: list[Any]) -> list[Any]:
        device, memories = self._device, []
        for slot, _, _ in self._results:
            memory: Bytes = device.pool.host(self._bytes[slot])
            memories.append(memory)
            if memory.size:
                slots[slot] = device.lend(memory, cl.mem_flags.READ_WRITE)
            else:
                slots[slot] = device.pool.buffer(0)
        try:
            if (event := enqueue(device, self._steps, slots)) is not None:
                device.wait(event)
        except BaseException:  # a Ctrl-C too: kernels are using memory that is about to be freed
            device.finish()
            raise
        return [
            storage.decode(memory, shape)
            for memory, (_, shape, storage) in zip(memories, self._results)
        ]
