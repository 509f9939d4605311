"""Counts what one request to memory costs: the addresses that the lanes of a warp use in one instruction.

A request that stands for others, which were not looked at, has a `weight` above one.
"""

from __future__ import annotations

from .caches import LINE_BITS, SECTOR_BITS, marks_of, visit
from .dialect import routine
from .state import Profile, Space, Way

LINES_IN_A_PASS = 4  # that the L1 cache looks up at once
BANKS, BANK_BYTES = 32, 4
ATOMIC_COUNTERS = 1 << 16  # words that far apart share one, and so do sectors


def phase_shift(size: int) -> int:
    """Lanes whose numbers agree but for this many low bits ask for 128 bytes together."""
    return 5 if size <= BANK_BYTES else 8 - size.bit_length()


def bank_passes(profile: Profile, size: int, count: int, merges: int) -> int:
    """A pass serves 128 bytes of a request, and one word from each bank. Lanes that want one word may share it.

    Accesses are aligned and of one size, so two of them collide in their first words or not at all.
    """
    addresses = profile.addresses
    depths = profile.depths
    words = profile.bank_words
    shift = phase_shift(size)
    passes = deepest = used = 0
    phase = -1
    for index in range(count):
        if profile.lanes[index] >> shift != phase:
            phase = profile.lanes[index] >> shift
            passes += deepest
            deepest = 1
            used = 0
        word = addresses[index] // BANK_BYTES
        bank = word % BANKS
        depth = depths[bank] if used >> bank & 1 else 0
        used |= 1 << bank
        earlier = depth - 1 if merges else -1
        while earlier >= 0 and words[earlier * BANKS + bank] != word:
            earlier -= 1
        if earlier < 0:
            words[depth * BANKS + bank] = word
            depths[bank] = depth + 1
            deepest = max(deepest, depth + 1)
    return passes + deepest


def count_shared(profile: Profile, way: int, size: int, count: int, weight: int) -> None:
    passes = bank_passes(profile, size, count, 1)
    phases = 0
    for index in range(count):
        phases |= 1 << (profile.lanes[index] >> phase_shift(size))
    profile.bank_conflicts += weight * (passes - phases.bit_count())
    profile.shared_passes += weight * (bank_passes(profile, size, count, 0) if way == Way.ATOMIC else passes)


def gather_lines(profile: Profile, count: int) -> int:
    """Lists the distinct lines, each with a mask of its sectors. Returns how many there are."""
    lines = profile.line_numbers
    masks = profile.line_sectors
    found = seen = at = 0
    last = -1
    for index in range(count):
        address = profile.addresses[index]
        line = address >> LINE_BITS
        if line != last:
            last = line
            bit = 1 << (line * 0x2545F4914F6CDD1D >> 58 & 63)  # a Bloom filter, which spares most searches
            at = found - 1 if seen & bit else -1
            seen |= bit
            while at >= 0 and lines[at] != line:
                at -= 1
            if at < 0:
                at = found
                found += 1
                lines[at] = line
                masks[at] = 0
        masks[at] |= 1 << (address >> SECTOR_BITS & 3)
    return found


def contend(profile: Profile, counter: int, weight: int) -> None:
    """A counter starts from the launch's base, which is above whatever earlier launches have left."""
    turns = max(profile.atomic_counters[counter], profile.atomic_base) + weight
    profile.atomic_counters[counter] = turns
    profile.atomic_contention = max(profile.atomic_contention, turns - profile.atomic_base)


def count_atomics(profile: Profile, count: int, lines: int, weight: int) -> None:
    """Requests to one sector take turns, and so do lanes with one address."""
    for index in range(count):
        contend(profile, profile.addresses[index] // BANK_BYTES % ATOMIC_COUNTERS, weight)
    for index in range(lines):
        for sector in range(4):
            if profile.line_sectors[index] >> sector & 1:
                number = 4 * profile.line_numbers[index] + sector
                contend(profile, ATOMIC_COUNTERS + number % ATOMIC_COUNTERS, weight)
                profile.atomic_sectors += weight


def count_global(profile: Profile, way: int, size: int, count: int, weight: int) -> None:
    lines = gather_lines(profile, count)
    sectors = 0
    for index in range(lines):
        sectors += profile.line_sectors[index].bit_count()
    passes = 1 if lines == 1 and size <= BANK_BYTES else bank_passes(profile, size, count, 1)
    profile.requests += weight
    profile.lines += weight * lines
    profile.global_sectors += weight * sectors
    profile.l1_passes += weight * max(passes, (lines + LINES_IN_A_PASS - 1) // LINES_IN_A_PASS)
    if way != Way.READ:  # which alone may end at L1
        profile.l2_sectors += weight * sectors
    if way == Way.ATOMIC:
        count_atomics(profile, count, lines, weight)
    elif way == Way.COPY:
        profile.async_bytes += weight * count * size


@routine
def count_request(profile: Profile, space: int, way: int, size: int, count: int, weight: int) -> None:
    """Of the first `count` of the profile's `addresses` and `lanes`."""
    if space == Space.GLOBAL:
        count_global(profile, way, size, count, weight)
    elif space == Space.SHARED:
        count_shared(profile, way, size, count, weight)
    else:  # the lanes' words are interleaved, so that equal offsets are neighbours
        profile.l1_passes += weight * max(size // BANK_BYTES, 1)


@routine
def count_tile(profile: Profile, space: int, way: int, size: int, count: int) -> None:
    count_request(profile, space, way, size, count, 1)
    for index in range(count if space == Space.GLOBAL else 0):
        visit(profile, profile.addresses[index], marks_of(way))
