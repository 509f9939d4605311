"""What the parts of an instance share: its machine, and the references that have crossed into it."""

from __future__ import annotations

import functools
import threading
from typing import Any, Protocol, runtime_checkable

from ..abi.manifest import CompiledFunction, Manifest, Parameter
from ..errors import UsageError
from .arrays.foreign import stream_handle
from .arrays.merger import Merger
from .cuda.context import CudaContext
from .device import Buffer, Device
from .machine import Machine


@runtime_checkable
class Hosting(Protocol):
    """A machine whose memory is on the host. It looks into an export only when that is first given arrays."""

    def describe(self, function: int) -> tuple[Parameter, ...]: ...


@runtime_checkable
class OnDevice(Protocol):
    """A machine whose memory is on its device."""

    backend: Device

    def memory_buffer(self, memory: int) -> Buffer: ...


class Store:
    """Functions, memories and arrays hold this and not the instance, so the last of them to go frees the device."""

    def __init__(self, manifest: Manifest, machine: Machine) -> None:
        self.manifest = manifest
        self.lock = threading.RLock()  # a machine does one thing at a time
        self.device = "wasmtime" if isinstance(machine, Hosting) else machine.device  # which holds the memory
        self.gpu = CudaContext.named(self.device)
        self.stream: tuple[Any, int] | None = None  # the user's object, which keeps it alive, and its handle
        self.host_calls = 0  # of the user's host functions, how many are running
        self.spare_baseline: Buffer | None = None  # which the last run with arrays has left for the next
        self._machine: Machine | None = machine
        self._objects: list[Any] = [None]
        self._handles: dict[int, int] = {id(None): 0}

    @property
    def machine(self) -> Machine:
        if self._machine is None:
            raise UsageError("this instance is closed")
        return self._machine

    @property
    def is_open(self) -> bool:
        return self._machine is not None

    def ready(self) -> Machine:
        """The machine, once its own work and all else that was queued on the user's stream has ended."""
        machine, stream = self.machine, self.stream
        machine.synchronize()
        if stream and self.gpu:
            self.gpu.wait(stream[1])
        return machine

    def use_stream(self, stream: Any) -> None:
        with self.lock:
            handle = 0 if stream is None else stream_handle(stream)
            if self.gpu and (device := self.machine.backend):
                device.use_stream(handle)
            self.stream = None if stream is None else (stream, handle)

    def parameters(self, function: CompiledFunction) -> tuple[Parameter, ...]:
        return self._machine.describe(function.index) if isinstance(self._machine, Hosting) else function.parameters

    @functools.cached_property
    def merger(self) -> Merger:
        assert self.machine.backend, "only arrays on the instance's own GPU are merged"
        return Merger(self.machine.backend)

    def handle_of(self, host_object: Any) -> int:
        """The externref that stands for a Python object, which then lives as long as the store."""
        with self.lock:
            if id(host_object) not in self._handles:
                self._handles[id(host_object)] = len(self._objects)
                self._objects.append(host_object)
            return self._handles[id(host_object)]

    def object_of(self, handle: int) -> Any:
        return self._objects[handle]

    def close(self) -> None:
        with self.lock:
            if self.host_calls:
                raise UsageError("a host function cannot close the instance that is waiting for it")
            machine, self._machine = self._machine, None
            if machine is not None:
                try:
                    machine.synchronize()
                finally:
                    machine.close()
