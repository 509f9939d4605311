"""The simulator as a `Device`."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..errors import DeviceError, OutOfMemory, warn
from ..sim import Allocation, LaunchStats, Module, SimError, Simulator, tensor_map
from .device import Buffer, Pin, Shape, Stats, TiledTensor, host_memory_bytes
from .values import clear


class SimDevice:
    name = "sim"
    model: str | None = None
    multiprocessors = 132  # an H100's

    def __init__(self, seed: int = 0, profile: bool = False) -> None:
        self.stats: Stats | None = Stats()
        self._buffers: weakref.WeakSet[SimBuffer] = weakref.WeakSet()
        with _as_device_error():
            self._simulator = Simulator(seed=seed, profile=profile)

    def load(self, ptx: str) -> SimModule:
        with _as_device_error():
            return SimModule(self, self._simulator.load(ptx))

    def allocate(self, size: int, linear: bool = False) -> SimBuffer:
        if size > (free := self.free_bytes()):
            raise OutOfMemory(f"the simulator cannot allocate {size:,} bytes: this computer has {free:,}")
        try:
            buffer = SimBuffer(self._simulator.allocate(size))
        except MemoryError:
            raise OutOfMemory(f"the simulator cannot allocate {size:,} bytes: the system refused") from None
        self._buffers.add(buffer)
        return buffer

    def tensor_map(self, tensor: TiledTensor) -> bytes:
        with _as_device_error():
            return tensor_map(*tensor)

    def free_bytes(self) -> int:
        """All of the host's memory, since a page costs nothing until it is touched."""
        return host_memory_bytes()

    def room_to_grow(self, size: int) -> int:
        return self.free_bytes()

    def close(self) -> None:
        for buffer in list(self._buffers):
            buffer.free()

    def record(self, run: LaunchStats) -> None:
        if (stats := self.stats) is None:
            return
        stats.launches += 1
        stats.instructions += run.instructions
        stats.span += run.span
        stats.mma += run.mma
        if run.global_sectors is not None and run.bank_conflicts is not None:
            stats.global_sectors = (stats.global_sectors or 0) + run.global_sectors
            stats.bank_conflicts = (stats.bank_conflicts or 0) + run.bank_conflicts


class SimBuffer:
    def __init__(self, allocation: Allocation) -> None:
        self.address = allocation.address
        self.size = allocation.size
        self._allocation = allocation
        self._is_freed = False

    def read(self, offset: int, into: memoryview) -> None:
        if into.nbytes:
            into.cast("B")[:] = self._window(offset, into.nbytes)

    def write(self, offset: int, data: bytes | memoryview) -> None:
        if (view := memoryview(data)).nbytes:
            self._window(offset, view.nbytes)[:] = view.cast("B")

    def copy_from(self, source: Buffer, size: int, start: int = 0, to: int = 0) -> None:
        source.read(start, self._window(to, size))

    def zero(self, offset: int = 0, size: int | None = None) -> None:
        window = self._window(offset, self.size - offset if size is None else size)
        if len(window) == self.size:
            self._allocation.zero()
        else:
            clear(np.frombuffer(window, np.uint8))

    def prefetch(self) -> None:
        """There is only one memory."""

    def pin(self) -> Pin:
        return Pin(self.address, self._window(0, self.size), on_host=True)

    def free(self) -> None:
        self._is_freed = True
        self._allocation.free()

    def _window(self, offset: int, size: int) -> memoryview:
        self._check(offset, size)
        return self._allocation.view[offset : offset + size]

    def _check(self, offset: int, size: int) -> None:
        if self._is_freed:
            raise DeviceError("this memory has been freed")
        if not 0 <= offset <= self.size - size:
            raise DeviceError(f"{size} bytes at offset {offset} are outside a buffer of {self.size}")


class SimModule:
    def __init__(self, device: SimDevice, module: Module) -> None:
        self._device = device
        self._module: Module | None = module

    def launch(self, entry: str, grid: Shape, block: Shape, params: bytes, shared_bytes: int) -> None:
        if self._module is None:
            raise DeviceError("this module has been unloaded")
        with _as_device_error():
            run = self._module.launch(entry, grid, block, params, shared=shared_bytes)
        self._device.record(run)
        for race in run.races:
            warn(f"the simulator saw a race: {race}")

    queue = launch

    def wait(self, source: Buffer | None = None, into: memoryview | None = None) -> None:
        if source and into:
            source.read(0, into)

    def free(self) -> None:
        self._module = None


@contextmanager
def _as_device_error() -> Iterator[None]:
    try:
        yield
    except SimError as error:
        raise DeviceError(f"the simulator stopped: {error}") from error
    except MemoryError as error:
        raise OutOfMemory(f"the simulator ran out of memory: {error}") from error
