"""Picks the one change that would most help a loop, from what limits it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..diagnostics.places import Place
from ..diagnostics.remarks import advice_for
from ..runtime.costs.timeline import Event
from .steps import COPIES, CPU, ONE_THREAD, OVERHEAD, UNKNOWN

MANY_LAUNCHES = 16
_ENOUGH_THREADS = 1 << 15  # for a large card to hide its latencies
_COALESCED_LINES = 5  # for each request of a warp. 32 vectors in a row take four, or five if they are not aligned

_BY_LIMIT = {
    OVERHEAD: "Give it a larger input, since it takes less time than its launch",
    COPIES: "Do more with the data on the GPU between the CPU's uses of it",
    UNKNOWN: "Profile a smaller input with --device sim, which can tell what limits it",
    "memory bandwidth": "Move fewer bytes: use a narrower type, or join it with a loop over the same data",
    "L2 cache": "Reuse what an iteration has loaded, or work on a tile at a time",
    "L1 cache": "Load less often: keep what is reused in variables, or load vectors",
    "shared memory": "Pad the rows in shared memory, so that a warp's lanes use different banks",
    "instruction issue": "Do less arithmetic for each element; --fast-math may help with floats",
    "f32 arithmetic": "Pass --fast-math to fuse multiplications and additions, or use matmul if it is a product",
    "block scheduling": "Use fewer and larger blocks",
    "f64 arithmetic": "Use f32 where it is precise enough",
    "special functions": "Take divisions, roots and conversions out of it; --fast-math makes some cheaper",
    "tensor cores": "Use a narrower input type",
    "atomics": "Spread the updates over more counters, or sum within each block first",
    "latency": "Shorten the chain of loads and arithmetic in which each step needs the last",
}
_FOR_MEMORY = ("memory bandwidth", "L2 cache", "L1 cache")


def advise(limit: str, remark: str, around: tuple[Place, str] | None, kernels: Sequence[Event]) -> str:
    """`around` is the loop that it runs in, with its remark."""
    is_serial = limit in (CPU, ONE_THREAD)
    is_cut_short = limit in (OVERHEAD, COPIES) and len(kernels) >= MANY_LAUNCHES
    own = advice_for(remark) if is_serial else ""
    if around and (is_cut_short or (is_serial and not own)) and (outer := advice_for(around[1])):
        return f"Make the loop around it at {around[0]} parallel. {outer}"
    if is_serial:
        return own
    if limit == OVERHEAD and is_cut_short:
        return "Give it more work in fewer runs, since each takes less time than its launch"
    launch = max(kernels, key=lambda kernel: kernel.seconds).launch if kernels else None
    if launch and launch.work:
        if limit in _FOR_MEMORY and launch.work.lines > _COALESCED_LINES * launch.work.requests:
            return "Make neighbouring iterations or threads reach neighbouring addresses"
        if limit == "latency" and (threads := math.prod(launch.grid + launch.block)) < _ENOUGH_THREADS:
            return f"Split the work more finely, since {threads:,} threads leave most of the GPU idle"
    return _BY_LIMIT[limit]
