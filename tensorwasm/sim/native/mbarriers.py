"""mbarrier. The word in shared memory only names a record, so a stray store or a missing init is found out."""

from __future__ import annotations

from typing import cast

from .bulk import land_one
from .dialect import WORD, Array, routine
from .faults import Cause, fault
from .memory import shared_pointer
from .races import acquire, note_write, release
from .state import HORIZON, Access, Block, Mbarrier, Thread
from .waiting import wake

MBARRIER_SIZE = Mbarrier.SIZE + 2 * HORIZON * WORD  # its horizons follow the record
MAX_COUNT = (1 << 20) - 1
KEY = 0x6D62617272696572


def numbered(thread: Thread, number: int) -> Mbarrier:
    return cast(Mbarrier, cast(int, thread.block) + thread.launch.layout.mbarriers + number * MBARRIER_SIZE)


def set_word(thread: Thread, address: int, value: int, line: int) -> None:
    pointer = shared_pointer(thread, address, WORD, Access.WRITE, line)
    cast(Array[int], pointer)[0] = value
    note_write(thread, pointer, WORD, line)


@routine
def initialise(thread: Thread, address: int, count: int, line: int) -> None:
    block = thread.block
    number = 0
    while number < block.mbarriers_used and numbered(thread, number).location != address:
        number += 1
    set_word(thread, address, number ^ KEY, line)
    if not 1 <= count <= MAX_COUNT:
        fault(thread, Cause.BAD_COUNT, line, count, MAX_COUNT)
    if thread.launch.cause:
        return
    block.mbarriers_used = max(block.mbarriers_used, number + 1)
    barrier = numbered(thread, number)
    barrier.location = address
    barrier.count = barrier.pending = count
    barrier.phase = barrier.bytes_due = 0
    barrier.horizon = cast(Array[int], cast(int, barrier) + Mbarrier.SIZE)
    barrier.completed = cast(Array[int], cast(int, barrier.horizon) + HORIZON * WORD)
    for index in range(HORIZON):
        barrier.horizon[index] = barrier.completed[index] = 0


@routine
def find(thread: Thread, address: int, line: int) -> Mbarrier:
    """This counts as a read, so that it races with init and inval. After a fault the result is not a record."""
    number = cast(Array[int], shared_pointer(thread, address, WORD, Access.READ, line))[0] ^ KEY
    if 0 <= number < thread.block.mbarriers_used and numbered(thread, number).location == address:
        return numbered(thread, number)
    return cast(Mbarrier, fault(thread, Cause.NOT_AN_MBARRIER, line, address, 0))


@routine
def invalidate(thread: Thread, address: int, line: int) -> None:
    find(thread, address, line)
    set_word(thread, address, 0, line)


def advance(block: Block, barrier: Mbarrier) -> None:
    if barrier.pending:
        return
    wake(block)  # even if bytes are due: it takes a wait to land them
    if not barrier.bytes_due:
        barrier.phase += 1
        barrier.pending = barrier.count
        for index in range(HORIZON):
            barrier.completed[index] = barrier.horizon[index]


@routine
def expect(thread: Thread, barrier: Mbarrier, size: int, line: int) -> None:
    if thread.launch.cause:
        return
    barrier.bytes_due += size
    if barrier.bytes_due > MAX_COUNT:
        fault(thread, Cause.BAD_COUNT, line, barrier.bytes_due, MAX_COUNT)


@routine
def arrive(thread: Thread, barrier: Mbarrier, count: int, line: int) -> int:
    """Returns the phase that it arrived in."""
    if not 1 <= count <= barrier.pending:
        fault(thread, Cause.BAD_COUNT, line, count, barrier.pending)
    if thread.launch.cause:
        return 0
    phase = barrier.phase
    release(thread.warp, barrier.horizon)
    barrier.pending -= count
    advance(thread.block, barrier)
    return phase


@routine
def has_passed(thread: Thread, barrier: Mbarrier, parity: int) -> bool:
    """Whether the current phase is the one after a phase of this parity."""
    if thread.launch.cause:
        return False
    while not (barrier.phase ^ parity) & 1:
        if barrier.pending or not land_one(thread.block, barrier):
            return False
        advance(thread.block, barrier)
    acquire(thread.warp, barrier.completed)
    return True
