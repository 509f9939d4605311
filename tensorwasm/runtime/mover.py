"""Copies between overlapping ranges of one memory, through a buffer, since the driver's copies may not overlap."""

from __future__ import annotations

from .device import Buffer, Device

_LARGEST_PART = 16 << 20


class Mover:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._between: Buffer | None = None

    def move(self, memory: Buffer, to: int, source: int, length: int) -> None:
        part = min(length, _LARGEST_PART)
        if not self._between or self._between.size < part:
            self._between = self._device.allocate(1 << (part - 1).bit_length())
        starts = range(0, length, part)
        if to > source:  # so that no part overwrites one that is still to go
            starts = starts[::-1]
        for start in starts:
            size = min(part, length - start)
            self._between.copy_from(memory, size, start=source + start)
            memory.copy_from(self._between, size, to=to + start)
