"""The stream that one device's work goes to: the default one, or the caller's.

Launches are only queued. So is a transfer on the default stream. One on another stream is waited for, because the
copies of other libraries' arrays go to the default stream, and must find it done.

A large copy to or from the host is staged through two pinned buffers, so that the card moves one while the host fills
or empties the other.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from ..costs.timeline import Kind, Timeline
from ..device import Shape
from .context import DEFAULT_STREAM, CudaContext
from .events import Stopwatch

STAGE_BYTES = 2 << 20
_LEAST_STAGED_BYTES = 256 << 10  # the driver stages a smaller copy for less than pinning a buffer costs
_NO_TIMING = 2  # CU_EVENT_DISABLE_TIMING
_UNTIMED = contextlib.nullcontext()


class PinnedBuffer:
    """A copy to this can be queued behind a launch. One to pageable memory would block, and be a second wait."""

    def __init__(self, context: CudaContext, size: int) -> None:
        self.size = size
        self.address = int(context.call("cuMemAllocHost", size))
        self.free = context.release_with(self, functools.partial(context.call, "cuMemFreeHost", self.address))
        self.view = memoryview((ctypes.c_char * size).from_address(self.address)).cast("B")


class Stream:
    def __init__(self, context: CudaContext, timeline: Timeline | None = None) -> None:
        self.context = context
        self.timeline = timeline  # while there is one, each step is timed, and ends before the next is queued
        self.handle = context.default_stream
        self.transfers = 0
        self._is_busy = False  # work has been queued since the last wait
        self._stages: PinnedBuffer | None = None
        self._lock = threading.Lock()  # for the stages

    def switch(self, handle: int) -> None:
        """Later work goes to that stream, and comes after all work on the old one. The host does not wait.

        That includes other libraries' work, which may still use a dropped view whose room the next array takes.
        """
        if handle == int(self.handle):
            return
        context = self.context
        event = context.call("cuEventCreate", _NO_TIMING)
        try:
            context.call("cuEventRecord", event, self.handle)
            context.call("cuStreamWaitEvent", handle, event, 0)
        finally:
            context.call("cuEventDestroy", event)
        self.handle = context.stream(handle)

    def launch(self, kernel: Any, grid: Shape, block: Shape, shared_bytes: int, extra: int) -> None:
        self._is_busy = True
        self.context.launch(kernel, grid, block, shared_bytes, self.handle, extra)

    def launch_graph(self, graph: Any) -> None:
        self._is_busy = True
        self.context.launch_graph(graph, self.handle)

    def finish(self, copy: tuple[int, int, int] | None = None) -> None:
        """Waits for all its work. A `copy` (to pinned memory, from the card's, a size) is queued behind that first."""
        self.context.finish(self.handle, copy)
        self._is_busy = False

    def prefetch(self, address: int, size: int) -> None:
        self._is_busy = True
        self.context.prefetch(address, size, self.handle)

    def transfer(self, function: str, *args: Any) -> None:
        """Calls one of the driver's asynchronous functions, whose last argument is the stream."""
        self._queue(function, *args)
        if int(self.handle) != DEFAULT_STREAM:
            self.finish()

    def _queue(self, function: str, *args: Any) -> None:
        self.transfers += 1
        self._is_busy = True
        self.context.call(function, *args, self.handle)

    def upload(self, address: int, data: memoryview) -> None:
        """It has finished with `data` when it returns."""
        self._drain()  # a copy from or to pageable memory may block, where Ctrl-C does not work
        if len(data) < _LEAST_STAGED_BYTES:
            self.transfer("cuMemcpyHtoDAsync", address, data, len(data))
            return
        with self._lock:
            for start, part, stage, staged in self._parts(data):
                staged[:] = part
                # For the copy from the other stage. `_is_busy` cannot tell, since any release may have cleared it.
                self.finish()
                self._queue("cuMemcpyHtoDAsync", address + start, stage, len(part))
            self.finish()

    def download(self, address: int, into: memoryview) -> None:
        self._drain()
        if len(into) < _LEAST_STAGED_BYTES:
            self._queue("cuMemcpyDtoHAsync", into, address, len(into))
            self.finish()
            return
        with self._lock:
            landed: tuple[memoryview, memoryview] | None = None
            for start, part, stage, staged in self._parts(into):
                self._queue("cuMemcpyDtoHAsync", stage, address + start, len(part))
                if landed:
                    landed[0][:] = landed[1]
                self.finish()
                landed = part, staged
            part[:] = staged

    def _parts(self, data: memoryview) -> Iterator[tuple[int, memoryview, int, memoryview]]:
        """Each part with its offset, and the address and a view of the stage that it goes through."""
        stages = self._stages = self._stages or PinnedBuffer(self.context, 2 * STAGE_BYTES)
        for start in range(0, len(data), STAGE_BYTES):
            part, at = data[start : start + STAGE_BYTES], start % stages.size
            yield start, part, stages.address + at, stages.view[at : at + len(part)]

    def _drain(self) -> None:
        if self._is_busy:
            self.finish()

    def release_with(self, owner: object, release: Callable[[], object]) -> weakref.finalize[..., object]:
        """As the context's, but work that is still queued may need what is released."""

        def drain_and_release() -> None:
            try:
                self._drain()
            finally:
                release()

        return self.context.release_with(owner, drain_and_release)

    def step(self, kind: Kind, name: str = "", size: int = 0) -> contextlib.AbstractContextManager[None]:
        return self._timed(self.timeline, kind, name, size) if self.timeline else _UNTIMED

    @contextlib.contextmanager
    def _timed(self, timeline: Timeline, kind: Kind, name: str, size: int) -> Iterator[None]:
        with Stopwatch(self.context, times_launches=False) as stopwatch, stopwatch.span(self.handle):
            yield
        timeline.add(kind, stopwatch.seconds, name, size)

    def close(self) -> None:
        if self._stages:
            self._stages.free()
            self._stages = None
