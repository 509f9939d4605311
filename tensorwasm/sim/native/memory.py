"""Checks an address of each state space, and turns it into a host pointer."""

from __future__ import annotations

from .dialect import routine
from .faults import Cause, fault
from .races import note_read, prepare_write
from .state import (
    LOCAL_START,
    LOCAL_WINDOW,
    RECENT_REGIONS,
    SHARED_START,
    SHARED_WINDOW,
    WINDOW_BITS,
    Access,
    Space,
    Thread,
)


@routine
def search_regions(thread: Thread, address: int, size: int, line: int) -> int:
    launch = thread.launch
    if launch.cause or address & (size - 1):
        return fault(thread, Cause.MISALIGNED, line, address, size)
    low = 0
    high = launch.region_count
    while low < high:
        middle = (low + high) // 2
        region = launch.regions[middle]
        if address < region.start:
            high = middle
        elif address > region.end - size:
            low = middle + 1
        else:
            recent = launch.recent[line % RECENT_REGIONS]
            recent.start = region.start
            recent.end = region.end
            return address
    return fault(thread, Cause.UNOWNED, line, address, size)


@routine
def global_pointer(thread: Thread, address: int, size: int, access: int, line: int) -> int:
    recent = thread.launch.recent[line % RECENT_REGIONS]
    if recent.start <= address <= recent.end - size and not address & (size - 1):
        return address
    return search_regions(thread, address, size, line)


@routine
def shared_pointer(thread: Thread, address: int, size: int, access: int, line: int) -> int:
    offset = address - SHARED_START
    if address & (size - 1):
        return fault(thread, Cause.MISALIGNED, line, address, size)
    if not 0 <= offset <= thread.launch.layout.shared_size - size:
        return fault(thread, Cause.OUTSIDE_SHARED, line, address, size)
    pointer = thread.block.shared + offset
    if access == Access.READ:
        note_read(thread, offset, size, line)
    elif access == Access.WRITE:
        prepare_write(thread, pointer, size)
    return pointer


@routine
def local_pointer(thread: Thread, address: int, size: int, access: int, line: int) -> int:
    offset = address - LOCAL_START
    if 0 <= offset <= thread.launch.layout.local_size - size and not address & (size - 1):
        return thread.local + offset
    return fault(thread, Cause.MISALIGNED if address & (size - 1) else Cause.OUTSIDE_LOCAL, line, address, size)


def in_window(address: int, window: int) -> bool:
    return address >> WINDOW_BITS == window >> WINDOW_BITS


def space_of(address: int) -> int:
    if in_window(address, SHARED_WINDOW):
        return Space.SHARED
    return Space.LOCAL if in_window(address, LOCAL_WINDOW) else Space.GLOBAL


@routine
def generic_pointer(thread: Thread, address: int, size: int, access: int, line: int) -> int:
    if in_window(address, SHARED_WINDOW):
        return shared_pointer(thread, address - SHARED_WINDOW, size, access, line)
    if in_window(address, LOCAL_WINDOW):
        return local_pointer(thread, address - LOCAL_WINDOW, size, access, line)
    return global_pointer(thread, address, size, access, line)


@routine
def generic_atomic_pointer(thread: Thread, address: int, size: int, access: int, line: int) -> int:
    if in_window(address, LOCAL_WINDOW):
        return fault(thread, Cause.LOCAL_ATOMIC, line, address, size)
    return generic_pointer(thread, address, size, access, line)
