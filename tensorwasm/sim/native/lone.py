"""Profiles a thread that is alone in its warp: serial code, or a lane that has outlived the others.

It has no lanes to be put together with, so it needs no log: its code calls these routines as it goes. Optimised code
has them inline, with all that is known of an access folded in. The counts are those that `replay` would give.
"""

from __future__ import annotations

from .caches import marks_of, visit
from .dialect import routine
from .memory import space_of
from .replay import end_round, next_weight
from .requests import count_request
from .state import Chain, Level, Profile, Segment, Space, Warp


@routine
def count_run(profile: Profile, segment: Segment) -> int:
    """Returns how many runs this one's requests stand for."""
    segment.runs += 1
    return next_weight(profile, segment) if segment.runs > segment.counted_runs else 0


@routine
def count_lone_request(profile: Profile, address: int, space: int, way: int, size: int, weight: int) -> None:
    profile.addresses[0] = address
    profile.lanes[0] = 0
    count_request(profile, space_of(address) if space == Space.GENERIC else space, way, size, 1, weight)


@routine
def count_access(
    profile: Profile,
    warp: Warp,
    chain: Chain,
    address: int,
    weight: int,
    space: int,
    way: int,
    size: int,
    is_awaited: int,
    opens_round: int,
) -> None:
    """The address is zero if the guard was false. The rest is as in a `Use`."""
    if weight and address:
        count_lone_request(profile, address, space, way, size, weight)
    level = 0
    if space >= Space.SHARED:
        level = Level.L1
    elif address:
        level = visit(profile, address, marks_of(way))
    if opens_round:
        end_round(chain, warp.level)
        warp.level = level
    elif is_awaited:
        warp.level = max(warp.level, level)
