"""The device's copy of a hosted memory.

The host's memory is the truth. It changes only when a run on the device has ended well and all that it stored has been
fetched, so a run can always be discarded. Only pages that differ are sent, and only pages that were stored to come
back.
"""

from __future__ import annotations

import numpy as np

from .. import abi
from ..abi.declarations import PAGE_BYTES
from ..runtime.device import Device
from ..runtime.growable import Growable
from ..runtime.values import NDArray, array_at
from .process import Process
from .writes import ShadowWrites, Writes, chunks, differing_pages, runs, watcher

_NO_LIMIT = 1 << 64


class Mirror:
    def __init__(self, process: Process, device: Device) -> None:
        self._process = process
        self._device = device
        self.memory = Growable(device, 0, _NO_LIMIT, _NO_LIMIT, linear=True)
        self.bytes_to_device = self.bytes_to_host = 0
        self._base = 0  # of the host's memory, which a 64-bit one may outgrow
        self._writes: Writes = watcher()
        self._is_watched = np.zeros(0, bool)  # for each page of Wasm
        self._stale: list[range] = []  # pages that the device has wrong, though the CPU may not have written them
        self._may_have_run = False  # since the last upload, with neither a commit nor a discard

    @property
    def is_cold(self) -> bool:
        return not self._is_watched.any()

    def _host(self) -> NDArray:
        base, size = self._process.memory_bounds(0)
        return array_at(base, np.dtype(np.uint8), (size,), self._process)

    def _spans_in_use(self) -> list[range]:
        """The addresses between the module's memory and its arrays are many, and no program's business."""
        return [span for span in (range(self._process.shown_bytes), self._process.hidden) if span]

    def upload(self) -> None:
        """Makes the device's copy the same as the host's. After a failure it can be tried again."""
        if self._may_have_run:  # and was cut short, as by a full card or Ctrl-C
            self.discard()
        host = self._host()
        self._resize(host.size)
        if not host.size:
            return
        if host.ctypes.data != self._base:
            self._start_again(watcher() if self._base else self._writes)
            self._base = host.ctypes.data
        try:
            self._find_changes(host)
        except OSError:  # the system has stopped keeping count
            self._start_again(ShadowWrites())
            self._find_changes(host)
        self._stale = _joined(self._stale)
        while self._stale:
            pages = self._stale[-1]
            self.memory.buffer.write(pages.start, host[pages.start : pages.stop].data)
            self.bytes_to_device += len(self._stale.pop())
        self._may_have_run = True

    def _start_again(self, writes: Writes) -> None:
        self._stale += runs(self._is_watched, PAGE_BYTES)
        self._writes, self._is_watched = writes, np.zeros_like(self._is_watched)

    def _resize(self, size: int) -> None:
        marks = size // abi.STORED_PAGE_BYTES + 1
        if not self.memory.stored_pages or self.memory.stored_pages.size < marks:
            self.memory.stored_pages = self._device.allocate(2 * marks)
        self.memory.resize(size)
        self._is_watched = np.pad(self._is_watched, (0, size // PAGE_BYTES - self._is_watched.size))

    def _find_changes(self, host: NDArray) -> None:
        is_new = self._pages_of(self._spans_in_use() + self._stale)
        for span in runs(self._is_watched, PAGE_BYTES):
            self._stale += self._writes.written(host, span)
        for span in runs(is_new & ~self._is_watched, PAGE_BYTES):  # where the device has zeros
            self._writes.watch(host, span)
            self._stale += (pages for chunk in chunks(span) for pages in differing_pages(host[chunk], 0, chunk.start))
        self._is_watched |= is_new

    def _pages_of(self, spans: list[range]) -> NDArray:
        """A flag for each page of Wasm."""
        flags = np.zeros_like(self._is_watched)
        for span in spans:
            flags[span.start // PAGE_BYTES : -(-span.stop // PAGE_BYTES)] = True
        return flags

    def _take_stored(self) -> list[range]:
        """What the device has stored to, which is stale until it has all been copied back."""
        marks, size = self.memory.stored_pages, self.memory.size
        assert marks
        flags = np.empty(size // abi.STORED_PAGE_BYTES, bool)
        marks.read(0, flags.view(np.uint8).data)
        marked = [range(run.start, min(run.stop + abi.SLOT, size)) for run in runs(flags, abi.STORED_PAGE_BYTES)]
        stored = _joined(marked + self.memory.stored_ranges)
        self._stale += stored
        if marked:
            marks.zero()
        self.memory.stored_ranges, self._may_have_run = [], False
        return stored

    def commit(self) -> None:
        """Copies back what the device has stored."""
        stored = self._take_stored()
        fetched = [np.empty(len(span), np.uint8) for span in stored]
        for span, content in zip(stored, fetched, strict=True):
            self.memory.buffer.read(span.start, content.data)
        host = self._host()
        for span, content in zip(stored, fetched, strict=True):
            self._writes.store(host, span.start, content)
        self.bytes_to_host += sum(map(len, stored))
        # A stray store lands between the memory and its arrays. The memory may grow there, and must then find zeros.
        self._stale = runs(self._pages_of(stored) & ~self._is_watched, PAGE_BYTES)

    def discard(self) -> None:
        """Forgets a run. What it stored is sent again before the next."""
        self._take_stored()

    def note_untracked_stores(self) -> None:
        """For code that marks no pages."""
        for span in self._spans_in_use():
            self.memory.note_store(span.start, len(span))


def _joined(spans: list[range]) -> list[range]:
    joined: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return joined
