"""Bulk tensor copies, which happen as late as they may.

A load spoils its destination when it is issued, and lands when a thread waits for its mbarrier. A store reads shared
memory, and writes, when its thread waits for its group.
"""

from __future__ import annotations

from typing import cast

from ..tensor_maps import BOX_BITS, MAGIC, MAP_BYTES, MAX_RANK
from .dialect import U8, WORD, Array, Record, invoke, routine
from .faults import Cause, fault
from .garbage import scramble
from .memory import global_pointer, in_window
from .proxy import CHUNK, begin, begin_read, chunk_offset, end_read, swizzled
from .races import note_issue, note_landing
from .state import MAX_BULKS, MAX_MAPS, PARAMETER_WINDOW, Access, Block, Bulk, Mbarrier, Thread, Way
from .waiting import wake

MAP_ALIGNMENT = 64
BOX_ALIGNMENT = 128
BULK_SIZE = Bulk.SIZE + MAP_BYTES + MAX_RANK * WORD  # its map and its coordinates follow the record


class TensorMap(Record):
    """As `tensor_maps` packs it. An `Axis` for each dimension follows."""

    magic: int
    base: int
    rank: int
    swizzle: int


class Axis(Record):
    extents: int
    stride: int


def map_of(bulk: Bulk) -> TensorMap:
    return cast(TensorMap, cast(int, bulk) + Bulk.SIZE)


def axes_of(bulk: Bulk) -> Array[Axis]:
    return cast(Array[Axis], cast(int, bulk) + Bulk.SIZE + TensorMap.SIZE)


def corner_of(bulk: Bulk) -> Array[int]:
    return cast(Array[int], cast(int, bulk) + Bulk.SIZE + MAP_BYTES)


def side(axis: Axis) -> int:
    return axis.extents & (1 << BOX_BITS) - 1


def locate(bulk: Bulk, address: int, size: int) -> int:
    return global_pointer(bulk.thread, address, size, Access.READ, bulk.line)


def acquired_maps(thread: Thread) -> Array[int]:
    return cast(Array[int], cast(int, thread.block) + thread.launch.layout.maps)


def has_acquired(thread: Thread, address: int) -> bool:
    index = 0
    while index < thread.block.maps_acquired and acquired_maps(thread)[index] != address:
        index += 1
    return index < thread.block.maps_acquired


@routine
def acquire_map(thread: Thread, address: int, line: int) -> None:
    """Until some thread of a block has, a GPU may give it the map that lay at this address before."""
    if has_acquired(thread, address):
        return
    if thread.block.maps_acquired == MAX_MAPS:
        fault(thread, Cause.TOO_MANY_IN_FLIGHT, line, MAX_MAPS, 0)
        return
    acquired_maps(thread)[thread.block.maps_acquired] = address
    thread.block.maps_acquired += 1


def read_map(bulk: Bulk, address: int) -> None:
    launch = bulk.thread.launch
    if address & MAP_ALIGNMENT - 1:
        fault(bulk.thread, Cause.MISALIGNED, bulk.line, address, MAP_ALIGNMENT)
    is_parameter = in_window(address, PARAMETER_WINDOW)
    is_parameter = is_parameter and address - PARAMETER_WINDOW + MAP_BYTES <= launch.parameter_size
    for offset in range(0, MAP_BYTES, WORD):
        pointer = launch.parameters + address - PARAMETER_WINDOW + offset
        if not is_parameter:
            pointer = locate(bulk, address + offset, WORD)
        cast(Array[int], map_of(bulk))[offset // WORD] = cast(Array[int], pointer)[0]


def describe(bulk: Bulk, address: int, rank: int) -> None:
    """The coordinates are in the thread's transfer area."""
    thread = bulk.thread
    read_map(bulk, address)
    if map_of(bulk).magic != MAGIC or map_of(bulk).rank != rank:
        fault(thread, Cause.BAD_TENSOR_MAP, bulk.line, address, rank)
        return
    if not in_window(address, PARAMETER_WINDOW) and not has_acquired(thread, address):
        fault(thread, Cause.NO_MAP_FENCE, bulk.line, address, 0)
    axes = axes_of(bulk)
    bulk.size = axes[0].stride
    for axis in range(rank):
        coordinate = corner_of(bulk)[axis] = thread.transfer[axis]
        bulk.size *= side(axes[axis])
        if (coordinate < 0 and not bulk.barrier) or coordinate * axes[axis].stride & CHUNK - 1:
            fault(thread, Cause.BAD_COORDINATE, bulk.line, coordinate & 0xFFFFFFFF, 0)
    if bulk.box & BOX_ALIGNMENT - 1:
        fault(thread, Cause.MISALIGNED, bulk.line, bulk.box, BOX_ALIGNMENT)


def box_offset(bulk: Bulk, byte: int) -> int:
    return chunk_offset(bulk.thread, swizzled(bulk.box + byte, map_of(bulk).swizzle), bulk.line)


@routine
def issue(thread: Thread, box: int, tensor_map: int, rank: int, barrier: Mbarrier, line: int) -> None:
    """A store has no barrier."""
    launch = thread.launch
    block = thread.block
    if not block.free_bulk and block.bulks_used == MAX_BULKS:
        fault(thread, Cause.TOO_MANY_IN_FLIGHT, line, MAX_BULKS, 0)
    if launch.cause:
        return
    bulk = block.free_bulk
    if bulk:
        block.free_bulk = bulk.next
    else:
        bulk = cast(Bulk, cast(int, block) + launch.layout.bulks + block.bulks_used * BULK_SIZE)
        block.bulks_used += 1
    bulk.next = block.newest_bulk
    block.newest_bulk = bulk
    bulk.thread = thread
    bulk.barrier = barrier
    bulk.box = box
    bulk.line = line
    bulk.group = thread.bulk_groups
    bulk.began = begin(thread, line)
    bulk.size = 0
    describe(bulk, tensor_map, rank)
    checked = 0
    for byte in range(0, bulk.size, CHUNK):
        offset = box_offset(bulk, byte)
        if launch.cause:
            return
        if barrier:
            note_issue(thread, offset, CHUNK, line)
            scramble(launch, block.shared + offset, CHUNK)
        else:
            checked = begin_read(thread, offset, checked, line)
    launch.work += bulk.size
    wake(block)


def row_address(bulk: Bulk, row: int) -> int:
    """Where a row of the box starts in the tensor; zero if it lies outside."""
    address = map_of(bulk).base
    for index in range(1, map_of(bulk).rank):
        axis = axes_of(bulk)[index]
        coordinate = corner_of(bulk)[index] + row % side(axis)
        if not 0 <= coordinate < axis.extents >> BOX_BITS:
            return 0
        address += coordinate * axis.stride
        row //= side(axis)
    return address


def move_chunk(bulk: Bulk, shared: int, address: int, inside: int) -> None:
    """Only the first `inside` bytes belong to the tensor. A store writes the others too, as Triton's users found."""
    if bulk.barrier:
        cast(Array[int], shared)[0] = cast(Array[int], shared)[1] = 0
    if inside <= 0:
        return
    if not bulk.barrier:
        inside = CHUNK
    if inside < CHUNK:
        locate(bulk, address + inside - 1, 1)
    pointer = locate(bulk, address, CHUNK if inside == CHUNK else 1)
    target = shared if bulk.barrier else pointer
    source = pointer if bulk.barrier else shared
    for word in range(inside // WORD):
        cast(Array[int], target)[word] = cast(Array[int], source)[word]
    for byte in range(inside & -WORD, inside):
        cast(Array[U8], target)[byte] = cast(Array[U8], source)[byte]


@routine
def carry_out(block: Block, bulk: Bulk) -> None:
    """Move the data, and take the copy off the block's list."""
    profile = bulk.thread.launch.profile
    way = Way.COHERENT_READ if bulk.barrier else Way.WRITE
    inner = axes_of(bulk)[0]
    width = side(inner) * inner.stride
    left = corner_of(bulk)[0] * inner.stride
    end = (inner.extents >> BOX_BITS) * inner.stride
    for row in range(bulk.size // width):
        start = row_address(bulk, row)
        for x in range(left, left + width, CHUNK):
            offset = box_offset(bulk, row * width + x - left)
            move_chunk(bulk, block.shared + offset, start + x, min(CHUNK, end - x) if start and x >= 0 else 0)
            if bulk.barrier:
                note_landing(block.copier, offset, CHUNK, bulk.line)
            else:
                end_read(bulk.thread, offset, CHUNK, bulk.began)
        if profile and start and max(left, 0) < min(left + width, end) and not bulk.thread.launch.cause:
            invoke(profile.count_bulk[0], profile, start + max(left, 0), start + min(left + width, end), way)
    if block.newest_bulk == bulk:
        block.newest_bulk = bulk.next
    else:
        newer = block.newest_bulk
        while newer.next != bulk:
            newer = newer.next
        newer.next = bulk.next
    bulk.next = block.free_bulk
    block.free_bulk = bulk


def land_one(block: Block, barrier: Mbarrier) -> bool:
    """Complete the oldest load that reports to this mbarrier, if there is one."""
    oldest = cast(Bulk, 0)
    bulk = block.newest_bulk
    while bulk:
        if bulk.barrier == barrier:
            oldest = bulk
        bulk = bulk.next
    if not oldest:
        return False
    carry_out(block, oldest)
    block.clock += 1
    barrier.horizon[block.copier.warp.index] = block.clock
    barrier.bytes_due -= oldest.size
    return True


@routine
def commit(thread: Thread) -> None:
    thread.bulk_groups += 1


@routine
def wait(thread: Thread, pending: int) -> None:
    """Complete all but the newest `pending` groups of stores. Within one wait they have no order."""
    bulk = thread.block.newest_bulk
    while bulk and not thread.launch.cause:
        older = bulk.next
        if bulk.thread == thread and not bulk.barrier and bulk.group < thread.bulk_groups - pending:
            carry_out(thread.block, bulk)
        bulk = older
