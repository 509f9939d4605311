"""The bytes of a memory or table on a device."""

from __future__ import annotations

import contextlib
import gc
import weakref

from ..errors import OutOfMemory, Trap, warn
from .device import Buffer, Device, Pin
from .machine import heap_meets_arrays

_MOST_SPARE_BYTES = 256 << 20


class Growable:
    """Zeroed bytes that move to a larger buffer when they outgrow theirs, though never from under a view.

    The module is shown the first `shown` bytes. The `hidden` ones lie further on, and code can reach all up to `size`.
    """

    def __init__(self, device: Device, size: int, limit: int, ceiling: int, linear: bool) -> None:
        """`limit` bounds the shown bytes, and `ceiling` the hidden ones too."""
        self._device = device
        self._linear = linear
        self._limit = limit
        self._ceiling = ceiling
        self.size = self.shown = size
        self.hidden = range(0)
        self.buffer = device.allocate(max(size, 1), linear)
        self._zero_from = size  # no code has been able to store from here on
        self._pins: weakref.WeakSet[Pin] = weakref.WeakSet()
        self._has_made_room = False
        # Only the mirror of a hosted instance's memory keeps track of stores. See `abi.STORED_PAGES`.
        self.stored_pages: Buffer | None = None
        self.stored_ranges: list[range] = []

    def grow(self, extra: int) -> bool:
        shown = self.shown + extra
        if shown > self._limit:
            return False
        if self.hidden and shown > self.hidden.start:
            raise heap_meets_arrays(shown, self.hidden)
        if shown > self.buffer.size:
            self._check_free_to_move(shown)
            try:
                self._enlarge(shown, min(2 * self.buffer.size, self._limit))
            except OutOfMemory as error:
                warn(f"growing to {shown:,} bytes failed: {error}")
                return False
        if self._zero_from > self.shown:
            self.buffer.zero(self.shown, min(shown, self._zero_from) - self.shown)
        self._resize(shown, self.hidden)
        return True

    def hide(self, hidden: range) -> None:
        if hidden.stop > self.buffer.size:
            self._check_free_to_move(hidden.stop)
            self._enlarge(hidden.stop, min(hidden.stop + len(self.hidden), self._ceiling))
        self._resize(self.shown, hidden)

    def resize(self, size: int) -> None:
        """For a mirror, which follows a memory that has grown already. It raises OutOfMemory."""
        if size > self.buffer.size:
            self._enlarge(size, min(2 * self.buffer.size, size + _MOST_SPARE_BYTES))
        self._resize(size, range(0))

    def _resize(self, shown: int, hidden: range) -> None:
        self.shown, self.hidden, self.size = shown, hidden, max(shown, hidden.stop)
        self._zero_from = max(self._zero_from, self.size)

    def pin(self) -> Pin:
        """The first pin moves the bytes to where they have room to grow, while nothing can see them move."""
        if not self._has_made_room:
            roomy = min(self._device.room_to_grow(self.size), self._ceiling if self.hidden else self._limit)
            if roomy > self.buffer.size:
                with contextlib.suppress(OutOfMemory):
                    self._move(roomy)
            self._has_made_room = True
        pin = self.buffer.pin()
        self._pins.add(pin)
        return pin

    def _check_free_to_move(self, size: int) -> None:
        if self._pins:
            gc.collect()  # a view may be garbage already
        if self._pins:
            raise OutOfMemory(
                f"linear memory must move to reach {size:,} bytes, and it cannot while views of its arrays exist; "
                "drop the views, or place arrays and grow memory before taking them"
            )

    def _enlarge(self, needed: int, wanted: int) -> None:
        self._move(max(needed, min(wanted, self._device.free_bytes() // 2)))
        self._has_made_room = False

    def _move(self, capacity: int) -> None:
        buffer = self._device.allocate(capacity, self._linear)
        buffer.copy_from(self.buffer, self.shown)
        buffer.copy_from(self.buffer, len(self.hidden), self.hidden.start, self.hidden.start)
        self.buffer = buffer
        self._zero_from = self.size

    def note_store(self, start: int, size: int) -> None:
        """For what the host has the device store, by a copy or a matrix product, since that marks no page."""
        if self.stored_pages:
            self.stored_ranges.append(range(start, start + size))

    def initialise(self, start: int, content: bytes, trap: str) -> None:
        if start + len(content) > self.size:
            raise Trap(trap)
        self.buffer.write(start, content)
