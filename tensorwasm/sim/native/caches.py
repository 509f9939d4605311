"""Follows each sector of global memory through a launch, to say which level of the memory system supplies it.

Every 128-byte line has a word in a table. It says which of the line's four sectors the launch has used, which it has
written, which are in the L1 cache, and when the line entered that cache. The cache is first in, first out, so a line is
still there if few enough have entered since. Blocks run in a shuffled order and all use the one cache, so it keeps a
table that every block reads, but not what neighbouring blocks have in common. The L2 cache starts empty, and keeps all.
"""

from __future__ import annotations

from typing import cast

from .dialect import WORD, Array, routine
from .state import SHARED_WINDOW, Level, Profile, Way

SECTOR_BITS, LINE_BITS = 5, 7
L1_LINES = 1024
USED, WRITTEN, CACHED = 0x1, 0x10, 0x100  # the bits of a line's first sector; the others' follow each
STAMP = 12  # where the clock starts in a line's word


def find_region(profile: Profile, line: int) -> None:
    """There is one, since the access has not faulted."""
    low = 0
    high = profile.region_count - 1
    while low < high:
        middle = (low + high + 1) // 2
        if profile.regions[middle].start >> LINE_BITS <= line:
            low = middle
        else:
            high = middle - 1
    profile.first_line = profile.regions[low].start >> LINE_BITS
    profile.last_line = profile.regions[low].end - 1 >> LINE_BITS
    profile.line_words = cast(Array[int], profile.line_tables[low] - profile.first_line * WORD)


def marks_of(way: int) -> int:
    """What an access leaves true of its sector."""
    return USED | (CACHED if way <= Way.WRITE else 0) | (WRITTEN if way == Way.WRITE or way == Way.ATOMIC else 0)


@routine
def mark(profile: Profile, address: int, marks: int) -> int:
    """Returns the level that had the sector."""
    line = address >> LINE_BITS
    if not profile.first_line <= line <= profile.last_line:
        find_region(profile, line)
    sector = address >> SECTOR_BITS & 3
    word = profile.line_words[line]
    if word >> STAMP <= profile.clock - L1_LINES:
        profile.clock += 1
        word = profile.clock << STAMP | (word & CACHED - 1 if word >> STAMP > profile.epoch else 0)
    profile.line_words[line] = word | marks << sector
    fresh = marks & ~(word >> sector)
    is_read = marks != USED | WRITTEN | CACHED
    profile.sectors_read += fresh & USED & is_read
    profile.sectors_written += (fresh & WRITTEN) != 0
    profile.l2_sectors += is_read & (fresh >= CACHED)
    return Level.L1 + ((fresh >= CACHED) | (marks < CACHED)) + (fresh & USED)


def visit(profile: Profile, address: int, marks: int) -> int:
    """As `mark`, but quick where nothing changes, and kept short so that it is inlined."""
    line = address >> LINE_BITS
    if profile.first_line <= line <= profile.last_line:
        word = profile.line_words[line]
        if word >> (address >> SECTOR_BITS & 3) & marks == marks and word >> STAMP > profile.clock - L1_LINES:
            return Level.L1 + (marks < CACHED)
    elif address >= SHARED_WINDOW:  # a generic address that is not global
        return Level.L1
    return mark(profile, address, marks)


@routine
def count_bulk(profile: Profile, start: int, end: int, way: int) -> None:
    """A row of a bulk copy."""
    profile.bulk_bytes += end - start
    for sector in range(start >> SECTOR_BITS, (end - 1 >> SECTOR_BITS) + 1):
        visit(profile, sector << SECTOR_BITS, marks_of(way))
        profile.l2_sectors += 1
