"""Moves matrices between memory and registers. The warp accesses memory as one, in pieces of up to 16 bytes."""

from __future__ import annotations

from typing import cast

from .dialect import U32, WORD, Array, Record, invoke, routine, unsigned_shift
from .faults import Cause, fault
from .memory import generic_pointer, global_pointer, in_window, shared_pointer, space_of
from .races import note_write
from .state import LANES, LOCAL_WINDOW, SHARED_WINDOW, Access, Profile, Space, Thread, Warp, Way
from .steps import Fragment, Step, address_in, gather, register, scatter, work_area

CHUNK = 16
BAND = 8  # lines whose chunks go through the banks together


class Tile(Record):
    """A load or a store. The fragment's cells count along the lines of memory, be they rows or columns."""

    fragment: Fragment
    lines: int
    line_size: int
    alignment: int
    space: int
    access: int
    pointers: int  # the lanes that must point to a line; none in wmma, whose stride follows the fragment in the places


class Transposition(Record):
    source: Fragment
    result: Fragment


def locate(thread: Thread, space: int, address: int, size: int, access: int, line: int) -> Array[U32]:
    if space == Space.GLOBAL:
        return cast(Array[U32], global_pointer(thread, address, size, access, line))
    if space == Space.SHARED:
        return cast(Array[U32], shared_pointer(thread, address, size, access, line))
    return cast(Array[U32], generic_pointer(thread, address, size, access, line))


def find_strided_lines(step: Step, warp: Warp, tile: Tile, starts: Array[int]) -> None:
    first = warp.threads[0]
    place = step.places[tile.fragment.registers]
    address = address_in(warp, 0, step)
    elements = register(warp, 0, place) << 32 >> 32
    for lane in range(LANES):
        if address_in(warp, lane, step) != address or register(warp, lane, place) << 32 >> 32 != elements:
            fault(warp.threads[lane], Cause.UNEQUAL_ARGUMENTS, step.line, 0, 0)
    stride = elements * tile.fragment.bits >> 3
    if address & tile.alignment - 1:
        fault(first, Cause.MISALIGNED, step.line, address, tile.alignment)
    if elements * tile.fragment.bits & 8 * CHUNK - 1:
        fault(first, Cause.BAD_STRIDE, step.line, stride, 0)
    if in_window(address, LOCAL_WINDOW):
        fault(first, Cause.LOCAL_MATRIX, step.line, address, 0)
    for line in range(tile.lines):
        starts[line] = address + line * stride


def find_pointed_lines(step: Step, warp: Warp, tile: Tile, starts: Array[int]) -> None:
    for lane in range(tile.pointers):
        starts[lane] = address_in(warp, lane, step)
        if tile.space == Space.GENERIC and not in_window(starts[lane], SHARED_WINDOW):
            fault(warp.threads[lane], Cause.OUTSIDE_SHARED, step.line, starts[lane], CHUNK)
        elif lane >= tile.lines:  # checked, but neither read nor counted
            locate(warp.threads[lane], tile.space, starts[lane], CHUNK, Access.ATOMIC, step.line)


def copy_lines(step: Step, warp: Warp, tile: Tile, starts: Array[int], packed: Array[U32]) -> None:
    chunk = min(CHUNK, tile.line_size)
    access = tile.access
    whole = warp.whole
    for band in range(0, tile.lines, BAND):
        for column in range(0, tile.line_size, chunk):
            for line in range(band, min(band + BAND, tile.lines)):
                memory = locate(whole, tile.space, starts[line] + column, chunk, access, step.line)
                start = (line * tile.line_size + column) // 4
                for word in range(chunk // 4):
                    if access == Access.READ:
                        packed[start + word] = memory[word]
                    else:
                        memory[word] = packed[start + word]
                if access == Access.WRITE:
                    note_write(whole, cast(int, memory), chunk, step.line)


def count_lines(profile: Profile, tile: Tile, starts: Array[int]) -> None:
    """The profile sees one chunk to a lane, as in ldmatrix."""
    chunk = min(CHUNK, tile.line_size)
    space = space_of(starts[0]) if tile.space == Space.GENERIC else tile.space
    way = Way.READ if tile.access == Access.READ else Way.WRITE
    count = 0
    for band in range(0, tile.lines, BAND):
        for column in range(0, tile.line_size, chunk):
            for line in range(band, min(band + BAND, tile.lines)):
                if count == LANES:
                    invoke(profile.count_tile[0], profile, space, way, chunk, count)
                    count = 0
                profile.addresses[count] = starts[line] + column
                profile.lanes[count] = count
                count += 1
    invoke(profile.count_tile[0], profile, space, way, chunk, count)


@routine
def move_tile(step: Step, warp: Warp) -> None:
    tile = cast(Tile, step.detail)
    starts = work_area(warp, 0)
    packed = work_area(warp, 1)
    matrix = work_area(warp, 2)
    bits = tile.fragment.bits
    if tile.pointers:
        find_pointed_lines(step, warp, tile, starts)
    else:
        find_strided_lines(step, warp, tile, starts)
    if warp.whole.launch.cause:
        return
    if tile.access == Access.WRITE:
        gather(warp, tile.fragment, step.places, matrix)
        for word in range(tile.lines * tile.line_size // WORD):
            packed[word] = 0
        for cell in range(tile.fragment.cell_count):
            packed[cell * bits >> 6] |= (matrix[cell] & unsigned_shift(-1, 64 - bits)) << (cell * bits & 63)
    copy_lines(step, warp, tile, starts, packed)
    if warp.whole.launch.profile and not warp.whole.launch.cause:
        count_lines(warp.whole.launch.profile, tile, starts)
    if tile.access == Access.READ:
        for cell in range(tile.fragment.cell_count):
            matrix[cell] = packed[cell * bits >> 6] >> (cell * bits & 63)
        scatter(warp, tile.fragment, step.places, matrix)
    warp.whole.launch.work += tile.fragment.cell_count


@routine
def transpose(step: Step, warp: Warp) -> None:
    layouts = cast(Transposition, step.detail)
    matrix = work_area(warp, 0)
    scatter(warp, layouts.result, gather(warp, layouts.source, step.places, matrix), matrix)
