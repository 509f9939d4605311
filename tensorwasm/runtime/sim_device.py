"""The simulator as a `Device`."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..abi import costs
from ..errors import DeviceError, OutOfMemory, warn
from ..options import Options
from ..sim import Allocation, LaunchStats, Module, SimError, Simulator, tensor_map
from .costs.cost_model import Limit, estimate, estimate_streaming
from .costs.timeline import COMPARE, COPY, ZERO, Kind, Timeline
from .device import LINE_BYTES, Buffer, Launch, Pin, Shape, Stats, TiledTensor, host_memory_bytes
from .values import NDArray, clear


class SimDevice:
    name = "sim"
    model: str | None = None
    multiprocessors = 132  # an H100's
    has_loop_graphs = True
    is_measuring = False

    def __init__(self, seed: int = 0, profile: bool = False, arch: str = Options.arch) -> None:
        self.stats: Stats | None = Stats()
        self.timeline = Timeline(is_estimated=True) if profile else None
        self.transfers = 0
        self._gpu = costs.Gpu.of(arch)
        self._buffers: weakref.WeakSet[SimBuffer] = weakref.WeakSet()
        with _as_device_error():
            self._simulator = Simulator(seed=seed, profile=profile)

    def use_stream(self, handle: int) -> None:
        """It has no streams, since all its work has ended when it is queued."""

    def load(self, ptx: str, lazily: bool = False) -> SimModule:
        """The simulator compiles each function when it is first used, in any case."""
        with _as_device_error():
            return SimModule(self, self._simulator.load(ptx))

    def allocate(self, size: int, linear: bool = False) -> SimBuffer:
        if size > (free := self.free_bytes()):
            raise OutOfMemory(f"the simulator cannot allocate {size:,} bytes: this computer has {free:,}")
        try:
            buffer = SimBuffer(self, self._simulator.allocate(size), linear)
        except MemoryError:
            raise OutOfMemory(f"the simulator cannot allocate {size:,} bytes: the system refused") from None
        self._buffers.add(buffer)
        return buffer

    def compare(self, now: Buffer, start: int, before: Buffer, size: int) -> NDArray:
        assert isinstance(now, SimBuffer) and isinstance(before, SimBuffer)
        differs = np.frombuffer(now.window(start, size), np.uint64) != np.frombuffer(before.window(0, size), np.uint64)
        self.note_fill(COMPARE, size)
        self.note_copy("download", size // LINE_BYTES, is_linear=False)
        return np.asarray(differs.view(np.uint64).reshape(-1, LINE_BYTES // 64).any(axis=1))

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

    def note_launch(self, entry: str, run: LaunchStats) -> None:
        for race in run.races:
            warn(f"the simulator saw a race: {race}")
        if self.timeline:
            seconds, limit, _ = estimate(run, self._gpu)
            self._note("kernel", seconds, entry, limit=limit, launch=run)
        if (stats := self.stats) is None:
            return
        stats.launches += 1
        stats.instructions += run.instructions
        stats.span += run.span
        stats.mma += run.mma
        if run.global_sectors is not None and run.bank_conflicts is not None:
            stats.global_sectors = (stats.global_sectors or 0) + run.global_sectors
            stats.bank_conflicts = (stats.bank_conflicts or 0) + run.bank_conflicts

    def note_wait(self) -> None:
        if self.stats:
            self.stats.waits += 1
        self._note("wait", self._gpu.wait_seconds)

    def note_copy(self, kind: Kind, size: int, is_linear: bool) -> None:
        self.transfers += 1
        if self.stats and is_linear:
            self.stats.bytes_to_device += size if kind == "upload" else 0
            self.stats.bytes_to_host += size if kind == "download" else 0
        self._note(kind, self._gpu.host_seconds(copies=1, copied_bytes=size), size=size)

    def note_fill(self, name: str, size: int) -> None:
        """A copy, a comparison or a clearing within the device."""
        self.transfers += 1
        if self.timeline:
            seconds, limit, _ = estimate_streaming(size if name == ZERO else 2 * size, self._gpu)
            self._note("kernel", seconds, name, size, limit)

    def _note(
        self,
        kind: Kind,
        seconds: float,
        name: str = "",
        size: int = 0,
        limit: Limit | None = None,
        launch: LaunchStats | None = None,
    ) -> None:
        if self.timeline and self.stats:
            self.timeline.add(kind, seconds, name, size, limit, launch)
            self.stats.estimated_seconds = (self.stats.estimated_seconds or 0) + seconds


class SimBuffer:
    def __init__(self, device: SimDevice, allocation: Allocation, is_linear: bool) -> None:
        self.address = allocation.address
        self.size = allocation.size
        self._device = device
        self._allocation = allocation
        self._is_linear = is_linear
        self._is_freed = False

    def read(self, offset: int, into: memoryview) -> None:
        if into.nbytes:
            into.cast("B")[:] = self.window(offset, into.nbytes)
            self._device.note_copy("download", into.nbytes, self._is_linear)

    def write(self, offset: int, data: bytes | memoryview) -> None:
        if (view := memoryview(data)).nbytes:
            self.window(offset, view.nbytes)[:] = view.cast("B")
            self._device.note_copy("upload", view.nbytes, self._is_linear)

    def copy_from(self, source: Buffer, size: int, start: int = 0, to: int = 0) -> None:
        assert isinstance(source, SimBuffer)
        if target := self.window(to, size):
            target[:] = source.window(start, size)
            self._device.note_fill(COPY, size)

    def zero(self, offset: int = 0, size: int | None = None) -> None:
        window = self.window(offset, self.size - offset if size is None else size)
        if len(window) == self.size:
            self._allocation.zero()
        else:
            clear(np.frombuffer(window, np.uint8))
        if window:
            self._device.note_fill(ZERO, len(window))

    def prefetch(self) -> None:
        """There is only one memory."""

    def pin(self) -> Pin:
        return Pin(self.address, self.window(0, self.size), on_host=True)

    def free(self) -> None:
        self._is_freed = True
        self._allocation.free()

    def window(self, offset: int, size: int) -> memoryview:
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
        self.queue(entry, grid, block, params, shared_bytes)
        self.wait()

    def queue(self, entry: str, grid: Shape, block: Shape, params: bytes, shared_bytes: int) -> None:
        with _as_device_error():
            run = self._loaded().launch(entry, grid, block, params, shared=shared_bytes)
        self._device.note_launch(entry, run)

    def loop_graph(self, launches: Sequence[Launch]) -> SimGraph:
        return SimGraph(self._device, self._loaded(), launches)

    def registers(self, entry: str) -> int:
        return 0

    def _loaded(self) -> Module:
        if self._module is None:
            raise DeviceError("this module has been unloaded")
        return self._module

    def wait(self, source: Buffer | None = None, into: memoryview | None = None) -> None:
        if source and into:
            assert isinstance(source, SimBuffer)
            into[:] = source.window(0, into.nbytes)
        self._device.note_wait()

    def free(self) -> None:
        self._module = None


class SimGraph:
    def __init__(self, device: SimDevice, module: Module, launches: Sequence[Launch]) -> None:
        self._device, self._module, self._launches = device, module, launches

    def queue(self) -> None:
        timeline = self._device.timeline or Timeline(is_estimated=True)
        outer, condition = timeline.offset, self._module.simulator.condition()
        handle = condition.handle.to_bytes(8, "little")
        condition.start()
        try:
            with _as_device_error():
                while condition.is_set:
                    for entry, grid, block, params, shared_bytes, offset in self._launches:
                        timeline.offset = offset
                        run = self._module.launch(entry, grid, block, handle + params[8:], shared_bytes)
                        self._device.note_launch(entry, run)
        finally:
            condition.end()
            timeline.offset = outer

    def free(self) -> None:
        """It holds nothing of the device's."""


@contextmanager
def _as_device_error() -> Iterator[None]:
    try:
        yield
    except SimError as error:
        raise DeviceError(f"the simulator stopped: {error}") from error
    except MemoryError as error:
        raise OutOfMemory(f"the simulator ran out of memory: {error}") from error
