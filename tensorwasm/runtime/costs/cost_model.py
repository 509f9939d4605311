"""Turns the simulator's record of a launch into an estimate of its time on a GPU.

This is a roofline with more roofs. Each part of the card is given the time that it would need for its share of the
work if nothing else held it up. The parts overlap, so the launch takes the longest of those times, and its own cost.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal, NamedTuple

from ...abi.costs import SCHEDULERS, WARP, Gpu

if TYPE_CHECKING:
    from ...sim import Chain, LaunchStats, Work

Limit = Literal[
    "launch overhead",
    "memory bandwidth",
    "L2 cache",
    "L1 cache",
    "shared memory",
    "atomics",
    "instruction issue",
    "f32 arithmetic",
    "f64 arithmetic",
    "special functions",
    "tensor cores",
    "block scheduling",
    "latency",
]

SECTOR_BYTES = 32
_RESIDENT_WARPS, _RESIDENT_BLOCKS = 64, 32  # on a multiprocessor

#: The machine instructions that one of PTX becomes, by its pipe, where that is not one.
_MACHINE_INSTRUCTIONS = {"move": 0.25, "wide integer": 2, "division": 12, "wide division": 24}
_F64_IN_A_DIVISION = 8


class Estimate(NamedTuple):
    seconds: float  # with the cost of the launch
    limit: Limit
    limits: dict[Limit, float]  # the seconds that each would take if it were the only one


def estimate(launch: LaunchStats, gpu: Gpu) -> Estimate:
    """The time of one launch of any PTX. The simulator must have been profiling."""
    work, blocks = launch.work, math.prod(launch.grid)
    if work is None:
        raise ValueError("an estimate needs the record that a simulator keeps with profile=True")
    # The share of the work that falls to the busiest multiprocessor. With few blocks, the others stand idle.
    share = max(math.ceil(blocks / gpu.multiprocessors) / blocks, work.busiest_block / max(sum(work.pipes.values()), 1))
    cycles = {limit: share * total for limit, total in _multiprocessor_cycles(work, gpu).items()}
    cycles["atomics"] = work.atomic_contention * gpu.atomic_cycles
    cycles["block scheduling"] = blocks / gpu.blocks_per_cycle
    cycles["latency"] = _latency_cycles(launch, work, gpu)
    limits = {limit: count / gpu.hertz for limit, count in cycles.items()}
    limits["memory bandwidth"] = _memory_seconds((work.sectors_read + work.sectors_written) * SECTOR_BYTES, gpu)
    return _longest(limits, gpu)


def estimate_streaming(size: int, gpu: Gpu) -> Estimate:
    """A kernel that does nothing but read or write so many bytes."""
    return _longest({"memory bandwidth": _memory_seconds(size, gpu)}, gpu)


def _longest(limits: dict[Limit, float], gpu: Gpu) -> Estimate:
    seconds = gpu.launch_seconds + max(limits.values())
    limits["launch overhead"] = gpu.launch_seconds
    return Estimate(seconds, max(limits, key=limits.__getitem__), limits)


def _memory_seconds(size: int, gpu: Gpu) -> float:
    return size / (gpu.memory_bytes_per_second * gpu.memory_efficiency)


def _multiprocessor_cycles(work: Work, gpu: Gpu) -> dict[Limit, float]:
    """For each of its parts, if one multiprocessor did it all."""
    pipes = {str(pipe): count for pipe, count in work.pipes.items()}
    issued = sum(count * _MACHINE_INSTRUCTIONS.get(pipe, 1) for pipe, count in pipes.items())
    shared = work.shared_passes + pipes["exchange"]
    tensor = (
        count / gpu.tensor_f64_per_cycle if bits == 64 else count * bits / 16 / gpu.tensor_f16_per_cycle
        for bits, count in work.tensor_products.items()
    )
    return {
        "instruction issue": issued / SCHEDULERS,
        "f32 arithmetic": WARP * pipes["f32"] / gpu.f32_per_cycle,
        "f64 arithmetic": WARP * (pipes["f64"] + _F64_IN_A_DIVISION * pipes["wide division"]) / gpu.f64_per_cycle,
        "special functions": WARP * (pipes["special"] + pipes["division"]) / gpu.special_per_cycle,
        "tensor cores": sum(tensor),
        # These two are one memory, so the one that has more of its passes is charged with them all.
        "L1 cache": work.l1_passes + (shared if work.l1_passes >= shared else 0),
        "shared memory": shared + (work.l1_passes if shared > work.l1_passes else 0),
        "L2 cache": work.l2_sectors * SECTOR_BYTES / gpu.l2_bytes_per_cycle,
    }


def _latency_cycles(launch: LaunchStats, work: Work, gpu: Gpu) -> float:
    """Resident blocks run side by side, each as slowly as its slowest warp, and then the next take their places."""

    def cycles(chain: Chain) -> float:
        loads = chain.l1_loads * gpu.l1_cycles + chain.l2_loads * gpu.l2_cycles + chain.memory_loads * gpu.memory_cycles
        return chain.steps * gpu.step_cycles + loads

    warps = math.ceil(math.prod(launch.block) / WARP)
    resident = min(_RESIDENT_BLOCKS, _RESIDENT_WARPS // warps, gpu.shared_bytes // max(work.shared_bytes, 1))
    places, blocks = max(resident, 1) * gpu.multiprocessors, math.prod(launch.grid)
    turnover = max(blocks - places, 0) * gpu.block_cycles
    return max(cycles(work.slowest_block), (cycles(work.all_blocks) + turnover) / places)
