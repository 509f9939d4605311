"""Finds room for arrays in linear memory, where no allocator of the module reaches them.

An allocator learns what is its own from `memory.size` and `memory.grow`, and many take all that lies below that size.
So a module that uses either instruction is never shown the pages of its arrays. They are hidden far beyond its size,
and its heap grows towards them. The same goes for a module with a host function that could measure or grow the memory
on its behalf. Any other module cannot tell, and its memory simply grows for them.
"""

from __future__ import annotations

import weakref
from collections import deque

from ... import abi
from ...abi import wasi
from ...abi.declarations import PAGE_BYTES
from ...abi.emscripten import is_memory_copy
from ...errors import Unsupported, UsageError
from ..machine import Machine
from ..memory import Memory
from .free_list import FreeList

ALIGNMENT = 256

# Where hidden pages end by default, by whether the memory is 64-bit. Under 2 GiB, an address is positive as an i32.
_TOPS = {False: abi.below_windows(abi.WINDOW_PLACES[False][0]), True: 16 << 30}
_LEAST_HEAP_BYTES = 16 << 20
_CURE = "reserve room through the module and place the array there with instance.array(x, at=address)"

_by_machine: weakref.WeakKeyDictionary[Machine, weakref.ref[Arena]] = weakref.WeakKeyDictionary()


class Arena:
    def __init__(self, memory: Memory, heap_size: int | None = None) -> None:
        self.memory = memory
        self.heap_size = heap_size  # where hidden pages start, if that has been chosen
        self._floor = 0  # the heap keeps the addresses below it, while there are others
        self._free = FreeList()
        # (address, size) of freed arrays. A collection may add one at any moment, so it cannot touch the list itself.
        self.returned: deque[tuple[int, int]] = deque()
        _by_machine[memory.store.machine] = weakref.ref(self)

    @staticmethod
    def of(machine: Machine) -> Arena:
        """The way from the machine that a host function is given to the rest of its instance."""
        arena = _by_machine[machine]()
        assert arena, "the function that is running holds it"
        return arena

    def allocate(self, size: int) -> int:
        self.take_back()
        size = rounded(size)
        if not self._free.fits(size):
            if self._may_have_heap():
                self._hide_pages(size)
            else:
                self._add_pages(size)
        return self._free.take(size)

    def release(self, address: int, size: int) -> None:
        self._free.release(address, rounded(size))
        machine = self.memory.store.machine
        if machine.hidden and self._free.total == len(machine.hidden):  # the heap need not stop short of them any more
            machine.hide(range(0))
            self._free = FreeList()

    def take_back(self) -> None:
        while self.returned:
            self.release(*self.returned.popleft())

    def _may_have_heap(self) -> bool:
        """A minified name says nothing, so any host function counts but those of WASI and Emscripten's copies."""
        manifest, linkage = self.memory.store.manifest, self.memory.store.machine.linkage
        if manifest.reads_memory_size or manifest.grows_memory:
            return True
        served = (manifest.declarations.functions[index] for index in linkage.functions)
        return any(f.imported and f.imported.module not in wasi.MODULES and not is_memory_copy(f) for f in served)

    def _add_pages(self, size: int) -> None:
        old_end = self.memory.size
        start = max(old_end, ALIGNMENT)  # address 0 would be a null pointer
        missing = start + size - self._free.size_until(old_end) - old_end
        if self.memory.grow(_whole_pages(missing) // PAGE_BYTES) < 0:
            raise UsageError(
                f"the memory cannot grow from {old_end:,} bytes to hold {size:,} more for an array; "
                f"raise its limit, or {_CURE}"
            )
        self._free.release(start, self.memory.size - start)

    def _hide_pages(self, size: int) -> None:
        """Later pages go below the first, where nothing need move for them, until the heap's room is halved."""
        store = self.memory.store
        if reason := store.manifest.no_arrays_reason:
            raise Unsupported(f"arrays cannot be placed safely, since {reason}, or {_CURE}")
        machine = store.ready()
        hidden, ceiling = machine.hidden, self._ceiling()
        below = range(hidden.start - _whole_pages(size - self._free.size_from(hidden.start)), hidden.start)
        above = range(hidden.stop, hidden.stop + _whole_pages(size - self._free.size_until(hidden.stop)))
        if not hidden:
            start = min(self._heap_end(len(above)), ceiling - len(above))
            added = range(start, start + len(above))
            self._floor = start // 2 if self.heap_size is None else start
        elif below.start >= max(self._floor, 2 * self.memory.size) or above.stop > ceiling:
            added = below
        else:
            added = above
        if added.start < max(self.memory.size, PAGE_BYTES):
            raise UsageError(
                f"the memory cannot grow past {ceiling:,} bytes, which leaves no room for {size:,} more for an array; "
                f"raise its limit, or {_CURE}"
            )
        machine.hide(range(min(added.start, hidden.start), max(added.stop, hidden.stop)) if hidden else added)
        self._free.release(added.start, len(added))

    def _ceiling(self) -> int:
        """The module's own maximum does not count, so that one whose memory is fixed takes arrays too."""
        store = self.memory.store
        addressable = abi.below_windows(abi.WINDOW_PLACES[self.memory.address_type == "i64"][-1])
        limit = store.machine.linkage.max_memory
        return min(addressable, addressable if limit is None else limit) // PAGE_BYTES * PAGE_BYTES

    def _heap_end(self, array_bytes: int) -> int:
        """How far the module's memory may grow beside the first arrays."""
        store, size = self.memory.store, self.memory.size
        end = self.heap_size
        if end is None:
            top = _TOPS[self.memory.address_type == "i64"]
            end = max(top - array_bytes, top // 2, 2 * size)
            if device := store.machine.backend:  # a GPU has to allocate all of it
                end = min(end, max(device.room_to_grow(size + array_bytes) - array_bytes, size + _LEAST_HEAP_BYTES))
        end = min(end, store.machine.linkage.memory_limit(store.manifest.declarations, 0))
        return _whole_pages(max(end, size, 1))


def rounded(size: int) -> int:
    """An empty array takes room too, so that it has an address of its own."""
    return abi.round_up(max(size, 1), ALIGNMENT)


def _whole_pages(size: int) -> int:
    return abi.round_up(size, PAGE_BYTES)
