"""Free ranges of addresses: best fit, with neighbours joined as they are released."""

from __future__ import annotations

import bisect


class FreeList:
    def __init__(self) -> None:
        self.total = 0
        self._by_size: list[tuple[int, int]] = []  # (size, start), in order
        self._size_from: dict[int, int] = {}  # by start
        self._size_until: dict[int, int] = {}  # by end

    def size_from(self, start: int) -> int:
        """The size of the free range that starts there, or 0."""
        return self._size_from.get(start, 0)

    def size_until(self, end: int) -> int:
        return self._size_until.get(end, 0)

    def fits(self, size: int) -> bool:
        return bool(self._by_size) and self._by_size[-1][0] >= size

    def take(self, size: int) -> int:
        """The start of the smallest range that `fits`, or of the lowest of several."""
        found, start = self._by_size[bisect.bisect_left(self._by_size, (size, 0))]
        self._remove(start, found)
        self._insert(start + size, found - size)
        return start

    def release(self, start: int, size: int) -> None:
        before, after = self.size_until(start), self.size_from(start + size)
        self._remove(start - before, before)
        self._remove(start + size, after)
        self._insert(start - before, before + size + after)

    def _insert(self, start: int, size: int) -> None:
        if size:
            bisect.insort(self._by_size, (size, start))
            self._size_from[start] = self._size_until[start + size] = size
            self.total += size

    def _remove(self, start: int, size: int) -> None:
        if size:
            del self._by_size[bisect.bisect_left(self._by_size, (size, start))]
            del self._size_from[start], self._size_until[start + size]
            self.total -= size
