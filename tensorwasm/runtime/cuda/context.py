"""A card's primary context, which PyTorch and CuPy use too, and the account of the card's free memory.

There is one for each card, kept until the process exits, since making a context takes a good part of a second.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ...errors import OutOfMemory
from ..device import Shape
from .driver import Card, ContextRuined, bindings, call, error_of, find_card

DEFAULT_STREAM = 0
MANAGED_PAGE = 2 << 20  # managed memory moves to the card in pieces of this size

_NOT_READY = 600  # CUDA_ERROR_NOT_READY
_SPIN_SECONDS = 0.002
_LONGEST_NAP_SECONDS = 0.005

_contexts: dict[int, CudaContext] = {}
_lock = threading.RLock()


class CudaContext:
    @staticmethod
    def of(card: Card) -> CudaContext:
        with _lock:
            if card.ordinal not in _contexts:
                _contexts[card.ordinal] = CudaContext(card)
            return _contexts[card.ordinal]

    @staticmethod
    def numbered(ordinal: int) -> CudaContext:
        return _contexts.get(ordinal) or CudaContext.of(find_card(ordinal))

    @staticmethod
    def named(device: str) -> CudaContext | None:
        """None if the device is no GPU."""
        return CudaContext.numbered(int(device.removeprefix("cuda:"))) if device.startswith("cuda:") else None

    def __init__(self, card: Card) -> None:
        self.card = card
        self.handle = call("cuDevicePrimaryCtxRetain", card.handle)
        self._driver = bindings()
        self.launch_kernel: Callable[..., Any] = self._driver.cuLaunchKernel  # a stopwatch wraps it, and the next
        self.launch_graph: Callable[[Any, Any], None] = self._launch_graph
        self.default_stream = self.stream(DEFAULT_STREAM)
        self._process = os.getpid()
        self._not_resident: dict[int, int] = {}  # the size of each managed allocation that is not yet on the card
        self._interrupted: Any = None  # the stream whose wait Ctrl-C ended, where a kernel may still be running
        self._has_launched = False  # since the last wait
        self._postponed: deque[Callable[[], object]] = deque()
        self.release_with(self, lambda: call("cuDevicePrimaryCtxRelease", card.handle))

    def stream(self, handle: int) -> Any:
        """Made once, or the bindings would at each call."""
        return self._driver.CUstream(handle)

    def _launch_graph(self, graph: Any, stream: Any) -> None:
        self.call("cuGraphLaunch", graph, stream)

    def call(self, function: str, *args: Any) -> Any:
        if self._interrupted is not None:
            self.wait(self._interrupted)  # here, where Ctrl-C works, rather than inside the driver
        with self.current():
            return call(function, *args)

    # Every call of an export comes through the next two, so they use the bindings directly.

    def launch(self, kernel: Any, grid: Shape, block: Shape, shared_bytes: int, stream: Any, extra: int) -> None:
        """Only queues it."""
        if self._interrupted is not None:
            self.wait(self._interrupted)
        driver = self._driver
        if status := driver.cuCtxPushCurrent(self.handle)[0]:
            raise error_of("cuCtxPushCurrent", status)
        try:
            (status,) = self.launch_kernel(kernel, *grid, *block, shared_bytes, stream, None, extra)
        except KeyboardInterrupt:
            self._interrupted = stream
            raise
        finally:
            driver.cuCtxPopCurrent()
        if status:
            raise error_of("cuLaunchKernel", status)
        self._has_launched = True

    def finish(self, stream: Any, copy: tuple[int, int, int] | None) -> None:
        """Waits for the launches. A `copy` (to pinned memory, from the card's, a size) is queued behind them first."""
        driver = self._driver
        if status := driver.cuCtxPushCurrent(self.handle)[0]:
            raise error_of("cuCtxPushCurrent", status)
        try:
            if copy and (status := driver.cuMemcpyDtoHAsync(*copy, stream)[0]):
                raise error_of("cuMemcpyDtoHAsync", status)
            self._poll(stream)
        except KeyboardInterrupt:
            self._interrupted = stream
            raise
        finally:
            driver.cuCtxPopCurrent()
        if self._has_launched and not self.card.can_prefetch:
            self._not_resident.clear()  # such a card takes all managed memory at each launch
        self._has_launched = False

    def wait(self, stream: Any = DEFAULT_STREAM) -> None:
        with self.current():
            self._poll(stream)

    def _poll(self, stream: Any) -> None:
        """Polls until the stream is idle, since Ctrl-C cannot interrupt cuStreamSynchronize.

        A short launch is over before the spinning is. After that, naps add about 2% to the wait at most.
        """
        start = time.monotonic()
        while self._is_busy(stream):
            if (waited := time.monotonic() - start) > _SPIN_SECONDS:
                time.sleep(min(waited / 50, _LONGEST_NAP_SECONDS))
        if self._interrupted is not None and int(stream) == int(self._interrupted):
            self._interrupted = None
            while self._postponed:
                self._release(self._postponed.popleft())

    def _is_busy(self, stream: Any) -> bool:
        (status,) = self._driver.cuStreamQuery(stream)
        if status and status != _NOT_READY:
            raise error_of("cuStreamQuery", status)
        return bool(status)

    def free_bytes(self) -> int:
        """The driver counts managed memory only once it is on the card, and would promise the same bytes twice."""
        free, _ = self.call("cuMemGetInfo")
        return max(int(free) - sum(self._not_resident.copy().values()), 0)

    def allocate(self, size: int, managed: bool) -> int:
        """Never asks for more than is free: oversubscribed managed memory thrashes, and can hang the card."""
        needed = -(-size // MANAGED_PAGE) * MANAGED_PAGE if managed else size
        with _lock:
            if needed > (free := self.free_bytes()):
                raise OutOfMemory(f"cannot allocate {size:,} bytes: the {self.card.name} has {free:,} free")
            if not managed:
                return int(self.call("cuMemAlloc", size))
            any_stream = bindings().CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL.value
            address = int(self.call("cuMemAllocManaged", size, any_stream))
            self._not_resident[address] = needed
            return address

    def free(self, address: int) -> None:
        self._not_resident.pop(address, None)
        self.call("cuMemFree", address)

    def prefetch(self, address: int, size: int, stream: Any) -> None:
        """Starts to move managed memory to the card. The first move of an allocation is of all of it."""
        driver = bindings()
        place = driver.CUmemLocation()
        place.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        place.id = self.card.ordinal
        self.call("cuMemPrefetchAsync", address, size, place, 0, stream)
        if address in self._not_resident:
            self.wait(stream)
            self._not_resident.pop(address, None)

    def release_with(self, owner: object, release: Callable[[], object]) -> weakref.finalize[..., object]:
        """Calls `release` once: when the result is called, on whichever thread collects `owner`, or at exit."""
        return weakref.finalize(owner, self._release, release)

    def _release(self, release: Callable[[], object]) -> None:
        if os.getpid() != self._process:  # a forked child does not own what it inherited
            return
        with suppress(ContextRuined):  # everything went with the context
            if self._interrupted is not None:
                with self.current():
                    if self._is_busy(self._interrupted):  # freeing would block until the kernel ends, if ever
                        self._postponed.append(release)
                        return
            release()

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes the context current on this thread, then restores whichever was, as other libraries expect."""
        call("cuCtxPushCurrent", self.handle)
        try:
            yield
        finally:
            call("cuCtxPopCurrent")
