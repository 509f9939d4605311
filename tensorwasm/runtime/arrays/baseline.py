"""Finds what a run has changed in its arguments, without bringing them to the host.

A device compares its own memory a hundred times as fast as it sends it. So once the arguments are in linear memory,
the device keeps a second copy of them, the *baseline*. After the run it flags each line of 256 bytes that differs, and
only those lines need a closer look. The run's own kernels know nothing of this, so it finds stray stores too.
"""

from __future__ import annotations

import numpy as np

from ...errors import OutOfMemory
from ..device import LINE_BYTES, Buffer, Device
from ..memory import Memory
from ..store import OnDevice

_LEAST_GAP_BYTES = 128 << 10  # between two copies. A shorter one takes less time to copy than a copy takes to start
_MOST_KEPT_BYTES = 256 << 20  # of a buffer that waits for the next run


class Baseline:
    """Of a block of whole lines of linear memory. Spans are ranges of addresses within that block."""

    def __init__(self, memory: Memory, block: range, device: Device, buffer: Buffer) -> None:
        self._memory = memory
        self._block = block
        self._device = device
        self._buffer = buffer
        self._flags = np.zeros(len(block) // LINE_BYTES, bool)

    @staticmethod
    def of(memory: Memory, block: range) -> Baseline | None:
        """None if the memory is on the host already, or the device has no room to spare."""
        store = memory.store
        if not isinstance(store.machine, OnDevice):
            return None
        device = store.machine.backend
        buffer, store.spare_baseline = store.spare_baseline, None  # a host function may start another run meanwhile
        if buffer and buffer.size >= len(block):
            return Baseline(memory, block, device, buffer)
        if buffer:
            buffer.free()
        if 2 * len(block) > device.free_bytes():
            return None
        try:
            return Baseline(memory, block, device, device.allocate(len(block)))
        except OutOfMemory:
            return None

    def take(self) -> None:
        """Before the run."""
        self._buffer.copy_from(self._linear(), len(self._block), start=self._block.start)

    def compare(self) -> None:
        """After the run, and before any question about it."""
        self._flags = self._device.compare(self._linear(), self._block.start, self._buffer, len(self._block))

    def release(self) -> None:
        store = self._memory.store
        if store.spare_baseline or self._buffer.size > _MOST_KEPT_BYTES:
            self._buffer.free()
        else:
            store.spare_baseline = self._buffer

    def address_of(self, address: int) -> int:
        """Where on the device the baseline has the byte at this address of linear memory."""
        return self._buffer.address + address - self._block.start

    def changed_parts(self, span: range) -> list[range]:
        """They hold every byte of the span that has changed. Parts that are near one another are joined."""
        first, end = (span.start - self._block.start) // LINE_BYTES, -((self._block.start - span.stop) // LINE_BYTES)
        edges = np.flatnonzero(np.diff(self._flags[first:end], prepend=False, append=False))
        if not edges.size:
            return []
        starts, stops = (
            np.clip(self._block.start + (first + edges) * LINE_BYTES, span.start, span.stop).reshape(-1, 2).T
        )
        gaps = np.flatnonzero(starts[1:] - stops[:-1] >= _LEAST_GAP_BYTES)
        return list(map(range, starts[[0, *gaps + 1]].tolist(), stops[[*gaps, -1]].tolist()))

    def has_changed(self, span: range) -> bool:
        """A line at either end of the span may be flagged for a byte outside it, so its own bytes decide."""
        return any(self._differs(part) for part in self.changed_parts(span))

    def _differs(self, part: range) -> bool:
        before = bytearray(len(part))
        self._buffer.read(part.start - self._block.start, memoryview(before))
        return self._memory.read(part.start, len(part)) != before

    def _linear(self) -> Buffer:
        """The memory may move during the run."""
        machine = self._memory.store.ready()
        assert isinstance(machine, OnDevice)
        return machine.memory_buffer(self._memory.index)
