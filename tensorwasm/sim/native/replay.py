"""Puts a warp back together for the profile.

Lanes run one after another, and each logs the segments that it enters and the addresses that it uses. After the warp's
turn the logs are replayed side by side. The lanes whose next segment is the most preferred go on together, and the
others wait, as on a GPU. So a branch that splits a warp costs both of its sides, and addresses that are used together
form one request.
"""

from __future__ import annotations

from typing import cast

from .caches import logged, visit_all
from .dialect import WORD, Array, inline, routine
from .memory import space_of
from .requests import count_request
from .state import (
    CALL_DEPTH,
    LANES,
    LOG_BACKLOG,
    Block,
    Chain,
    Level,
    Profile,
    Segment,
    Space,
    Use,
    Warp,
)
from .waiting import lowest

NO_KEY = 1 << 62
# Taking a request apart is slow. After so many runs of a segment in one launch, one run stands for the next few: as
# many as the runs so far, shifted right. A count of requests that are all alike is then 0.4% too high at most.
EXACT_RUNS, SAMPLE_SHIFT = 1 << 11, 8
# Rough cycles, which serve only to say which of two warps is the slower.
STEP_CYCLES, L1_CYCLES, L2_CYCLES, MEMORY_CYCLES = 4, 35, 235, 585


@routine
def count_requests(profile: Profile, segment: Segment, members: int, offset: int, weight: int) -> None:
    """A lane whose guard was false has logged zero. Generic addresses make a request in each space that they reach."""
    for index in range(segment.use_count):
        use = segment.uses[index]
        is_generic = use.space == Space.GENERIC
        for space in range(Space.GLOBAL if is_generic else use.space, (Space.LOCAL if is_generic else use.space) + 1):
            count = 0
            for member in range(members):
                address = logged(profile.logs, member, offset + 1 + index)
                if address and (not is_generic or space_of(address) == space):
                    profile.addresses[count] = address
                    profile.lanes[count] = profile.members[member]
                    count += 1
            if count:
                count_request(profile, space, use.way, use.size, count, weight)


@routine
def next_weight(profile: Profile, segment: Segment) -> int:
    """For a run that no earlier one has stood for."""
    if segment.runs == 1:
        segment.next = profile.visited
        profile.visited = segment
    weight = 1 if segment.runs <= EXACT_RUNS else segment.runs >> SAMPLE_SHIFT
    segment.counted_runs += weight
    return weight


def end_round(chain: Chain, level: int) -> None:
    """A round of loads takes as long as the slowest of them."""
    cast(Array[int], chain)[level] += 1


def all_agree(logs: Array[int], members: int, offset: int, key: int) -> bool:
    member = 1
    while member < members and logged(logs, member, offset) == key:
        member += 1
    return member == members


@inline
def run_together(profile: Profile, warp: Warp, members: int, room: int, rival: int) -> int:
    """Replays the members until they part or the rival overtakes them. Returns how many words of each log that took.

    It takes one word at a time, so that the host can read ahead without waiting to learn how long a segment is.
    """
    logs = profile.logs
    log = cast(Array[int], logs[0])
    chain = warp.chain
    level = warp.level
    offset = steps = instructions = uses_left = 0
    use = cast(Use, 0)
    while offset < room:
        if uses_left:
            reached = visit_all(profile, logs, members, offset, use.marks) if use.space < Space.SHARED else Level.L1
            if use.opens_round:
                end_round(chain, level)
                level = reached
            elif use.is_awaited:
                level = max(level, reached)
            use = cast(Array[Use], use)[1]
            uses_left -= 1
        else:
            key = log[offset]
            if key >= rival or (offset and not all_agree(logs, members, offset, key)):
                break
            segment = cast(Segment, key & CALL_DEPTH - 1)
            segment.runs += 1
            if segment.runs > segment.counted_runs:
                count_requests(profile, segment, members, offset, next_weight(profile, segment))
            steps += segment.steps
            instructions += segment.instructions
            use = segment.uses[0]
            uses_left = segment.use_count
        offset += 1
    chain.steps += steps
    warp.instructions += instructions
    warp.level = level
    return offset


def advance(profile: Profile, warp: Warp, pending: int) -> int:
    """Replays the most preferred lanes for as long as they stay so. Returns the lanes with more to do."""
    logs = profile.logs
    key = rival = room = NO_KEY
    members = 0
    left = pending
    while left:
        thread = warp.threads[lowest(left)]
        left &= left - 1
        own = thread.replayed[0]
        if own < key:
            rival = key
            key = own
            room = NO_KEY
            members = 0
        if own == key:
            logs[members] = cast(int, thread.replayed)
            profile.members[members] = thread.lane
            room = min(room, (thread.log - logs[members]) // WORD)
            members += 1
        else:
            rival = min(rival, own)
    if members == 1:  # this copy is faster, since its loops over lanes fold away
        offset = run_together(profile, warp, 1, room, rival)
    else:
        offset = run_together(profile, warp, members, room, rival)
    for member in range(members):
        thread = warp.threads[profile.members[member]]
        thread.replayed = cast(Array[int], logs[member] + offset * WORD)
        if cast(int, thread.replayed) == thread.log:
            thread.log = thread.log_start
            thread.replayed = cast(Array[int], thread.log_start)
            pending ^= 1 << thread.lane
    return pending


def make_room(warp: Warp, pending: int) -> None:
    """Moves what is left of each long log to its start."""
    while pending:
        thread = warp.threads[lowest(pending)]
        pending &= pending - 1
        if thread.log - thread.log_start > LOG_BACKLOG * WORD:
            words = (thread.log - cast(int, thread.replayed)) // WORD
            for index in range(words):
                cast(Array[int], thread.log_start)[index] = thread.replayed[index]
            thread.replayed = cast(Array[int], thread.log_start)
            thread.log = thread.log_start + words * WORD


@routine
def lend_logs(profile: Profile, warp: Warp) -> None:
    """A warp holds a set of logs only until they are empty, so most use the first, which stays in the host's cache."""
    chosen = profile.free_logs & -profile.free_logs
    profile.free_logs ^= chosen
    warp.holds_logs = True
    if chosen != warp.log_set:
        warp.log_set = chosen
        for lane in range(warp.present.bit_length()):
            thread = warp.threads[lane]
            thread.log = thread.log_start = profile.log_area + (lowest(chosen) * LANES + lane) * profile.log_size
            thread.replayed = cast(Array[int], thread.log)


@routine
def replay(profile: Profile, warp: Warp, awaited: int) -> None:
    """The `awaited` lanes have only run out of time, so the others wait for them, unless they get too far ahead."""
    pending = 0
    for lane in range(warp.present.bit_length()):
        backlog = warp.threads[lane].log - cast(int, warp.threads[lane].replayed)
        pending |= (backlog != 0) << lane
        if backlog > LOG_BACKLOG * WORD:
            awaited = 0
    while pending and not awaited & ~pending:
        pending = advance(profile, warp, pending)
    make_room(warp, pending)
    if not pending and warp.holds_logs:
        warp.holds_logs = False
        profile.free_logs |= warp.log_set


def rough_cycles(chain: Chain) -> int:
    waiting = chain.l1_loads * L1_CYCLES + chain.l2_loads * L2_CYCLES + chain.memory_loads * MEMORY_CYCLES
    return chain.steps * STEP_CYCLES + waiting


def add_chain(total: Chain, chain: Chain) -> None:
    total.steps += chain.steps
    total.l1_loads += chain.l1_loads
    total.l2_loads += chain.l2_loads
    total.memory_loads += chain.memory_loads


def clear_chain(chain: Chain) -> None:
    chain.steps = chain.l1_loads = chain.l2_loads = chain.memory_loads = 0


@routine
def finish_block(profile: Profile, block: Block, warps: int) -> None:
    """A block keeps its place on a multiprocessor until its slowest warp ends."""
    slowest = block.warps[0].chain
    instructions = 0
    for index in range(warps):
        warp = block.warps[index]
        end_round(warp.chain, warp.level)
        instructions += warp.instructions
        if rough_cycles(warp.chain) > rough_cycles(slowest):
            slowest = warp.chain
    profile.busiest_block = max(profile.busiest_block, instructions)
    add_chain(profile.all_blocks, slowest)
    if rough_cycles(slowest) > rough_cycles(profile.slowest_block):
        clear_chain(profile.slowest_block)
        add_chain(profile.slowest_block, slowest)
    for index in range(warps):
        clear_chain(block.warps[index].chain)
        block.warps[index].instructions = block.warps[index].level = 0


@routine
def sum_segments(profile: Profile, totals: Array[int], counters: int) -> None:
    """Also readies the segments for the next launch."""
    for index in range(counters):
        totals[index] = 0
    while profile.visited:
        segment = profile.visited
        for index in range(counters):
            totals[index] += segment.runs * segment.counts[index]
        segment.runs = segment.counted_runs = 0
        profile.visited = segment.next
