"""Turns the simulator's record of a launch into an estimate of its time on a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple

from .. import costs

if TYPE_CHECKING:
    from ..sim import LaunchStats

Limit = Literal[
    "launch overhead",
    "memory bandwidth",
    "L2 cache",
    "L1 cache",
    "shared memory",
    "instruction issue",
    "f64 arithmetic",
    "special functions",
    "tensor cores",
    "atomics",
    "latency",
]


class Estimate(NamedTuple):
    seconds: float  # with the cost of the launch
    limit: Limit
    limits: dict[Limit, float]  # the seconds that each would take if it were the only one


def estimate(launch: LaunchStats, gpu: costs.Gpu) -> Estimate:
    """The time of one launch of any PTX, from the record of a simulator that was profiling."""
    limits: dict[Limit, float] = {
        "launch overhead": costs.LAUNCH_SECONDS,
        "memory bandwidth": 32 * (launch.global_sectors or 0) / gpu.memory_bytes_per_second,
        "instruction issue": launch.instructions / (128 * gpu.multiprocessors * gpu.hertz),
        "latency": launch.span * 8 / gpu.hertz,
    }
    busiest = max(seconds for limit, seconds in limits.items() if limit != "launch overhead")
    return Estimate(costs.LAUNCH_SECONDS + busiest, max(limits, key=limits.__getitem__), limits)
