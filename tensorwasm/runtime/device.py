"""What the runtime needs of something that runs PTX. `cuda` and `sim` stand behind this."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from .costs.timeline import Timeline
from .values import NDArray

Shape = tuple[int, int, int]
LINE_BYTES = 256  # what `Device.compare` gives one flag for


def host_memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else sys.maxsize


@dataclass
class Stats:
    """Counts from the simulator's last run. A diagnostic: the figures may change between releases."""

    instructions: int = 0
    span: int = 0
    launches: int = 0
    mma: int = 0
    global_sectors: int | None = None
    bank_conflicts: int | None = None
    waits: int = 0  # times that the host waited for kernels to end
    bytes_to_device: int = 0  # of linear memory and of a map's columns, as is the next
    bytes_to_host: int = 0
    estimated_seconds: float | None = None  # of the kernels, waits and copies together, when profiling


@dataclass(frozen=True, eq=False)
class Pin:
    """Keeps the memory at `address` allocated for as long as it lives, whatever is freed or closed meanwhile."""

    address: int
    owner: object
    on_host: bool  # whether the host may touch that memory directly
    host_views: list[range] = field(default_factory=list)  # the bytes that it has been given a view of


class TiledTensor(NamedTuple):
    """A tensor that is copied a box at a time. Axes go from the innermost out.

    What lies outside it reads as zero. A store writes 16 bytes at a time, so it passes the end of a row that is not a
    multiple of that.
    """

    address: int
    element_bytes: int
    sizes: Sequence[int]  # in elements, as is `box`
    strides: Sequence[int]  # in bytes, without the innermost axis
    box: Sequence[int]
    swizzle: int  # 0, 32, 64 or 128 bytes


class Buffer(Protocol):
    """Memory that kernels reach at `address`, which is 256-byte aligned. It is freed on `free` or when collected."""

    @property
    def address(self) -> int: ...

    @property
    def size(self) -> int: ...

    def read(self, offset: int, into: memoryview) -> None: ...

    def write(self, offset: int, data: bytes | memoryview) -> None: ...

    def copy_from(self, source: Buffer, size: int, start: int = 0, to: int = 0) -> None:
        """Copies `size` bytes from `start` in another buffer of this device, to the offset `to` in this one."""

    def zero(self, offset: int = 0, size: int | None = None) -> None:
        """By default, to its end."""

    def prefetch(self) -> None:
        """A hint that kernels are about to use what the host has touched."""

    def pin(self) -> Pin: ...

    def free(self) -> None: ...


class Launch(NamedTuple):
    entry: str
    grid: Shape
    block: Shape
    params: bytes
    shared_bytes: int
    offset: int | None = None  # in the Wasm, for a timeline


class LoopGraph(Protocol):
    """Launches that run in order, and then again for as long as the graph's condition is set. It starts out set."""

    def queue(self) -> None: ...

    def free(self) -> None: ...


class LoadedModule(Protocol):
    def launch(self, entry: str, grid: Shape, block: Shape, params: bytes, shared_bytes: int) -> None:
        """Runs an entry to its end. `params` is its whole parameter buffer, each value at its natural alignment."""

    def queue(self, entry: str, grid: Shape, block: Shape, params: bytes, shared_bytes: int) -> None:
        """Like `launch`, but it may return at once. Launches and copies run in order."""

    def wait(self, source: Buffer | None = None, into: memoryview | None = None) -> None:
        """Returns when all launches have ended. It may bring back the first bytes of a buffer, as they left them."""

    def loop_graph(self, launches: Sequence[Launch]) -> LoopGraph:
        """The first 8 bytes of each launch's parameters are replaced by the handle for `cudaGraphSetConditional`."""

    def registers(self, entry: str) -> int:
        """Of each thread, or 0 if the device has no limit on them."""

    def free(self) -> None: ...


class Device(Protocol):
    """Every failure is a DeviceError, and lack of memory an OutOfMemory."""

    name: str  # "sim" or "cuda:N"
    model: str | None  # a GPU's make and driver, for which timings hold
    multiprocessors: int
    stats: Stats | None  # launches add to it, on the simulator
    timeline: Timeline | None  # launches, copies and waits add to it, when profiling
    has_loop_graphs: bool

    @property
    def transfers(self) -> int:
        """How many times it has been asked to copy or clear memory."""

    @property
    def is_measuring(self) -> bool:
        """Whether it times each kernel for its timeline, which it cannot do inside a graph."""

    def use_stream(self, handle: int) -> None:
        """Later work goes to that CUDA stream, and still comes after all earlier work. 0 is the default stream."""

    def load(self, ptx: str, lazily: bool = False) -> LoadedModule:
        """The compiler's own PTX can be loaded `lazily`: each entry is assembled when it is first used."""

    def allocate(self, size: int, linear: bool = False) -> Buffer:
        """Zeroed memory. A Wasm memory is `linear`, which a GPU keeps in managed memory unless told otherwise."""

    def compare(self, now: Buffer, start: int, before: Buffer, size: int) -> NDArray:
        """For each line of `size` bytes from `start` in `now`, whether it differs from that line of `before`.

        `start` and `size` are whole lines. Like a copy within the device, it counts in the timeline but as no launch.
        """

    def tensor_map(self, tensor: TiledTensor) -> bytes:
        """The 128 bytes that describe it to the bulk copies of sm_90, for a kernel to find 64-byte aligned."""

    def free_bytes(self) -> int: ...

    def room_to_grow(self, size: int) -> int:
        """How large a buffer to give a memory of this size so that it can grow in place, under its views."""

    def close(self) -> None: ...
