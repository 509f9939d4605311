"""Follows each sector of global memory through a launch, to say which level of the memory system supplies it.

Every 128-byte line has a word in a table. It says which of the line's four sectors the launch has used, which it has
written, which are in the L1 cache, and when the line entered that cache. The cache is first in, first out, so a line is
still there if few enough have entered since. Blocks run in a shuffled order and all use the one cache, so it keeps a
table that every block reads, but not what neighbouring blocks have in common. The L2 cache starts empty, and keeps all.
"""

from __future__ import annotations

from typing import cast

from .dialect import WORD, Array, inline, prefetch, routine
from .state import SHARED_WINDOW, Level, Profile, Way

SECTOR_BITS, LINE_BITS = 5, 7
L1_LINES = 1024
USED, WRITTEN, CACHED = 0x1, 0x10, 0x100  # the bits of a line's first sector; the others' follow each
NEARBY = 1 << 14  # bytes between the ends of a request, within which its lines are not worth fetching ahead
STAMP = 12  # where the clock starts in a line's word


@routine
def find_region(profile: Profile, line: int) -> bool:
    """There is none if the access is about to fault."""
    if not profile.region_count:
        return False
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
    return profile.first_line <= line <= profile.last_line


def select_region(profile: Profile, line: int) -> bool:
    return profile.first_line <= line <= profile.last_line or find_region(profile, line)


def marks_of(way: int) -> int:
    """What an access leaves true of its sector."""
    return USED | (CACHED if way <= Way.WRITE else 0) | (WRITTEN if way == Way.WRITE or way == Way.ATOMIC else 0)


@inline
def mark(profile: Profile, address: int, marks: int) -> int:
    """Returns the level that had the sector."""
    line = address >> LINE_BITS
    if not select_region(profile, line):
        return Level.L1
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


@routine
def mark_apart(profile: Profile, address: int, marks: int) -> int:
    """As `mark`, for callers that must stay short."""
    return mark(profile, address, marks)


def has_marks(word: int, address: int, marks: int, clock: int) -> bool:
    """Whether an access would change nothing."""
    return word >> (address >> SECTOR_BITS & 3) & marks == marks and word >= clock - L1_LINES + 1 << STAMP


@inline
def visit(profile: Profile, address: int, marks: int) -> int:
    """As `mark`, but quick where nothing changes."""
    line = address >> LINE_BITS
    if profile.first_line <= line <= profile.last_line:
        if has_marks(profile.line_words[line], address, marks, profile.clock):
            return Level.L1 + (marks < CACHED)
    elif address >= SHARED_WINDOW:  # a generic address that is not global
        return Level.L1
    return mark_apart(profile, address, marks)


def logged(logs: Array[int], member: int, offset: int) -> int:
    return cast(Array[int], logs[member])[offset]


def prefetch_lines(profile: Profile, logs: Array[int], members: int, offset: int) -> None:
    """Lets the host fetch the words of a request's lines at once, where it would wait for one after another."""
    select_region(profile, logged(logs, 0, offset) >> LINE_BITS)
    for member in range(members):
        prefetch(cast(int, profile.line_words) + (logged(logs, member, offset) >> LINE_BITS) * WORD)


@inline
def visit_each(profile: Profile, logs: Array[int], members: int, offset: int, marks: int, skips_repeats: int) -> int:
    level = member = hits = last = 0
    while member < members:
        # The lanes that change nothing have a loop with no store or call, so all that it needs stays in registers.
        first_line = profile.first_line
        lines = max(profile.last_line + 1 - first_line, 0)
        words = profile.line_words
        clock = profile.clock
        while member < members:
            address = logged(logs, member, offset)
            member += 1
            if skips_repeats and address >> SECTOR_BITS == last:
                continue
            last = address >> SECTOR_BITS
            line = address >> LINE_BITS
            if 0 <= line - first_line < lines and has_marks(words[line], address, marks, clock):
                hits = 1
            elif address:
                level = max(level, Level.L1 if address >= SHARED_WINDOW else mark(profile, address, marks))
                break
    return max(level, Level.L1 + (marks < CACHED)) if hits else level


@inline
def visit_all(profile: Profile, logs: Array[int], members: int, offset: int, marks: int) -> int:
    """Visits each address at an offset in these logs, unless it is zero. Returns the farthest level."""
    first = logged(logs, 0, offset)
    if members == 1:
        return visit(profile, first, marks) if first else 0
    if 0 <= logged(logs, 1, offset) - first < 1 << SECTOR_BITS:  # neighbours are likely to share sectors
        return visit_each(profile, logs, members, offset, marks, True)
    if not -NEARBY <= logged(logs, members - 1, offset) - first <= NEARBY:
        prefetch_lines(profile, logs, members, offset)
    return visit_each(profile, logs, members, offset, marks, False)


@routine
def count_bulk(profile: Profile, start: int, end: int, way: int) -> None:
    """A row of a bulk copy."""
    profile.bulk_bytes += end - start
    for sector in range(start >> SECTOR_BITS, (end - 1 >> SECTOR_BITS) + 1):
        visit(profile, sector << SECTOR_BITS, marks_of(way))
        profile.l2_sectors += 1
