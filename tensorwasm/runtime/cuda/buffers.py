"""Memory on a card, and the host memory that the driver reads for a launch.

The runtime reaches even managed memory only through the driver's copies. Touching it directly would crash on a card
without concurrent managed access whenever any library's kernel is running.
"""

from __future__ import annotations

import ctypes
import functools
import weakref

from ...abi.limits import PARAMETER_BYTES
from ...errors import DeviceError
from ..costs.timeline import COPY, ZERO
from ..device import Buffer, Pin
from .context import MANAGED_PAGE
from .stream import Stream

_PARAM_END, _PARAM_BUFFER_POINTER, _PARAM_BUFFER_SIZE = 0, 1, 2  # CU_LAUNCH_PARAM_*


class CudaBuffer:
    def __init__(self, stream: Stream, size: int, managed: bool) -> None:
        context = stream.context
        self.size = size
        self.address = context.allocate(max(size, 1), managed)  # the driver refuses an empty allocation
        self._stream = stream
        self._prefetches = managed and context.card.can_prefetch
        self._touched: set[int] = set()  # the managed pages that may have left the card since the last prefetch
        self._touch(0, max(size, 1))
        self._pins: weakref.WeakSet[Pin] = weakref.WeakSet()
        self._host_views: list[tuple[weakref.ref[Pin], list[range]]] = []  # of each pin alive since the last prefetch
        self._release = stream.release_with(self, functools.partial(context.free, self.address))

    def read(self, offset: int, into: memoryview) -> None:
        if self._has_bytes(offset, into.nbytes):
            with self._stream.step("download", size=into.nbytes):
                self._stream.download(self.address + offset, into.cast("B"))

    def write(self, offset: int, data: bytes | memoryview) -> None:
        view = memoryview(data)
        if self._has_bytes(offset, view.nbytes):
            with self._stream.step("upload", size=view.nbytes):
                self._stream.upload(self.address + offset, view.cast("B"))
            self._touch(offset, view.nbytes)

    def copy_from(self, source: Buffer, size: int, start: int = 0, to: int = 0) -> None:
        assert isinstance(source, CudaBuffer)
        if self._has_bytes(to, size) and source._has_bytes(start, size):
            with self._stream.step("kernel", COPY, size):
                self._stream.transfer("cuMemcpyDtoDAsync", self.address + to, source.address + start, size)

    def zero(self, offset: int = 0, size: int | None = None) -> None:
        size = self.size - offset if size is None else size
        if self._has_bytes(offset, size):
            with self._stream.step("kernel", ZERO, size):
                self._stream.transfer("cuMemsetD8Async", self.address + offset, 0, size)

    def prefetch(self) -> None:
        for _, views in self._host_views:  # using one moves pages without a word to us
            for view in views:
                self._touch(view.start, len(view))
        self._host_views = [(pin, views) for pin, views in self._host_views if views and pin()]
        if not self._touched or not self._release.alive:
            return
        for pages in _consecutive(self._touched):
            start, end = pages.start * MANAGED_PAGE, min(pages.stop * MANAGED_PAGE, max(self.size, 1))
            self._stream.prefetch(self.address + start, end - start)
        self._touched.clear()

    def _touch(self, offset: int, size: int) -> None:
        if self._prefetches:
            self._touched.update(range(offset // MANAGED_PAGE, (offset + size - 1) // MANAGED_PAGE + 1))

    def pin(self) -> Pin:
        self.check(0, 0)
        pin = Pin(self.address, self, on_host=self._prefetches)  # that is, managed and with concurrent access
        self._pins.add(pin)
        self._host_views.append((weakref.ref(pin), pin.host_views))
        return pin

    def free(self) -> None:
        if not self._pins:  # or else it is collected with the last of them
            self._release()

    def _has_bytes(self, offset: int, size: int) -> bool:
        self.check(offset, size)
        return size > 0

    def check(self, offset: int, size: int) -> None:
        """The driver would let a stray range land in a neighbouring buffer."""
        if not self._release.alive:
            raise DeviceError("this memory has been freed")
        if not 0 <= offset <= offset + size <= self.size:
            raise DeviceError(f"{size} bytes at offset {offset} are outside a buffer of {self.size}")


def _consecutive(numbers: set[int]) -> list[range]:
    runs: list[range] = []
    for number in sorted(numbers):
        first = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(first, number + 1))
    return runs


class ParameterBuffer:
    """The `extra` of cuLaunchKernel, which has copied the parameters by the time that it returns."""

    def __init__(self) -> None:
        self._bytes, self._size = ctypes.create_string_buffer(PARAMETER_BYTES), ctypes.c_size_t()
        pointer, size = ctypes.addressof(self._bytes), ctypes.addressof(self._size)
        self._extra = (ctypes.c_void_p * 5)(_PARAM_BUFFER_POINTER, pointer, _PARAM_BUFFER_SIZE, size, _PARAM_END)
        self._address = ctypes.addressof(self._extra)

    def holding(self, params: bytes) -> int:
        self._bytes.raw = params
        self._size.value = len(params)
        return self._address if params else 0
