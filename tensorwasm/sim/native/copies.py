"""cp.async. A copy spoils its destination when it is issued, and lands only when its thread waits for it."""

from __future__ import annotations

from typing import cast

from .dialect import U8, U32, Array, routine
from .faults import Cause, fault
from .garbage import draw
from .memory import global_pointer, shared_pointer
from .races import note_issue, note_landing
from .state import Access, Copy, Thread


def source_pointer(thread: Thread, address: int, size: int, supplied: int, line: int) -> int:
    """Only the bytes that are read need to exist."""
    if supplied == size:
        return global_pointer(thread, address, size, Access.READ, line)
    if supplied > size:
        return fault(thread, Cause.BAD_SOURCE_SIZE, line, supplied, size)
    if address & size - 1:
        return fault(thread, Cause.MISALIGNED, line, address, size)
    if supplied:
        global_pointer(thread, address + supplied - 1, 1, Access.READ, line)
        global_pointer(thread, address, 1, Access.READ, line)
    return address


@routine
def issue(thread: Thread, destination: int, source: int, size: int, supplied: int, line: int) -> None:
    launch = thread.launch
    block = thread.block
    source = source_pointer(thread, source, size, supplied, line)
    pointer = shared_pointer(thread, destination, size, Access.ATOMIC, line)
    if not block.free_copy and block.copies_used == launch.layout.copy_count:
        fault(thread, Cause.OVERLAPPING_COPIES, line, 0, 0)
    if launch.cause:
        return
    copy = block.free_copy
    if copy:
        block.free_copy = copy.next
    else:
        copy = block.copies[block.copies_used]
        block.copies_used += 1
    copy.next = cast(Copy, 0)
    copy.destination = pointer
    copy.source = source
    copy.size = size
    copy.supplied = supplied
    copy.line = line
    copy.group = thread.groups
    if thread.oldest_copy:
        thread.newest_copy.next = copy
    else:
        thread.oldest_copy = copy
    thread.newest_copy = copy
    note_issue(thread, pointer - block.shared, size, line)
    garbage = draw(launch)
    for word in range(size // 4):
        cast(Array[U32], pointer)[word] = garbage >> 8 * word


@routine
def commit(thread: Thread) -> None:
    thread.groups += 1


@routine
def wait(thread: Thread, pending: int) -> None:
    """Land all but the newest `pending` groups. Copies that have not been committed stay in flight too."""
    block = thread.block
    copy = thread.oldest_copy
    while copy and copy.group < thread.groups - pending:
        for word in range(copy.size // 4):
            whole = 4 * word + 4 <= copy.supplied
            cast(Array[U32], copy.destination)[word] = cast(Array[U32], copy.source)[word] if whole else 0
        for byte in range(copy.supplied & ~3, copy.supplied):
            cast(Array[U8], copy.destination)[byte] = cast(Array[U8], copy.source)[byte]
        note_landing(thread, copy.destination - block.shared, copy.size, copy.line)
        thread.oldest_copy = copy.next
        copy.next = block.free_copy
        block.free_copy = copy
        copy = thread.oldest_copy
