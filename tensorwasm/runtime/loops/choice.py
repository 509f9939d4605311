"""Chooses how a nest is to run, once its counts are known, by a rough form of the cost model.

The candidates are one launch with each shape of team, a launch for each inner loop, and no launch at all. A launch is
charged for its slowest thread, for the instructions that all its warps issue, and for the sectors that they ask for.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ... import abi
from ...abi.costs import SCHEDULERS, WARP, Gpu
from ...abi.loop_launch import ALONE, FAR, WHOLE_WARP, LoopLaunch, Shape
from .findings import Findings

_RESIDENT_WARPS = 64  # on a multiprocessor
_SHAPES = [Shape(lanes, abreast) for abreast in (1, 4, 8) for lanes in (8, 32, 64, 128, 256, 512, 1024)]
_OPS_PER_TRIP = 8  # of a plain loop, in which `LoopLaunch.warp_trips` counts what it costs to share one
_EXCHANGE_OPS = 8
_BARRIER_OPS, _BARRIER_STEPS = 4, 16  # it holds a warp up for longer than it takes to issue
_TILED_SHARE = 0.3  # of a plain product's time that the tiled kernels take, as estimated for f32
_ATOMIC_CYCLES = 8  # for each warp and accumulator, with the shuffles before it
_INSPECTOR_OPS = 80  # for an iteration
_UNKNOWN_WORK = 128  # for loops that the test could not count


class Nest(NamedTuple):
    """The counts of one request."""

    rows: int  # of its outermost loop
    iterations: int  # of all the levels of its grid
    work: int  # the iterations of all the loops in one of those
    longest: int  # and of the longest such loop

    @staticmethod
    def of(counts: Sequence[int], findings: Findings) -> Nest:
        return Nest(counts[0], math.prod(counts), findings.totals["work"], max(findings.totals["longest"], 1))

    @property
    def loops(self) -> int:
        """How often an iteration enters a loop."""
        return max(round(self.work / self.longest), 1)


class Chooser:
    """For one loop."""

    def __init__(self, gpu: Gpu, launch: LoopLaunch) -> None:
        self._gpu, self._launch, self._workload = gpu, launch, launch.workload
        self.best_shape = lru_cache(maxsize=64)(self._best_shape)  # a time loop asks again and again

    def shapes(self) -> list[Shape]:
        """Those that its kernel can run, if the test allows teams."""
        workload = self._workload
        if not self._launch.warp_trips or not workload.fewest_lanes:
            return [ALONE, WHOLE_WARP] if self._launch.warp_trips else [ALONE]
        fitting = (shape for shape in _SHAPES if WARP <= shape.threads <= workload.largest_block)
        fitting = (shape for shape in fitting if workload.may_interleave or shape.abreast == 1 or shape.threads == WARP)
        return [ALONE, *(shape for shape in fitting if shape.lanes >= workload.fewest_lanes)]

    def _best_shape(
        self, nest: Nest, allows_teams: bool, is_apart: bool = True, largest_block: float = math.inf
    ) -> Shape | None:
        """None if the inner loops should be launched instead."""
        nest = nest if nest.work else nest._replace(work=_UNKNOWN_WORK, longest=_UNKNOWN_WORK)
        # Each warp repeats the code outside the loops, so a team has no more of them than the longest loop can fill.
        # Unless the loads are apart from the stores, a loop may fail its own test, and then each repeats that too.
        longest = nest.longest * self._workload.unroll_factor if is_apart else WARP
        most_lanes = max(longest, WARP) if allows_teams else 1
        if nest.iterations > self._gpu.multiprocessors:  # a large block pays only with a multiprocessor to itself
            largest_block = abi.GRID_THREADS
        fitting = (shape for shape in self.shapes() if shape.lanes <= most_lanes and shape.threads <= largest_block)
        seconds = {shape: self._launch_seconds(nest, shape) for shape in fitting}
        best = min(seconds, key=seconds.__getitem__)
        return (
            best if seconds[best] <= min(self._inner_seconds(nest), self._tiled_seconds(nest, seconds[best])) else None
        )

    def block_size(self, threads: int, shape: Shape, is_full: bool) -> int:
        """Small enough that every multiprocessor gets some blocks, unless its kernel needs one that `is_full`."""
        if shape.threads > WARP:
            return shape.threads  # its barriers should hold up no other team
        size = abi.GRID_THREADS
        while not is_full and size > WARP and threads < 2 * self._gpu.multiprocessors * size:
            size //= 2
        return size

    def reducing_threads(self, iterations: int) -> int:
        """With fewer, each waits for more loads in a row. With more, their atomics on the totals take longer."""
        atomics = _ATOMIC_CYCLES * max(len(self._launch.totals) // 8, 1)
        return min(math.isqrt(iterations * WARP * round(self._gpu.memory_cycles) // atomics), iterations)

    def backup_pays(self, nest: Nest, size: int) -> bool:
        """Whether to save so many bytes is quicker than to inspect. An inspector with a batch skips the inner loops."""
        gpu, inspector = self._gpu, self._launch.inspector
        visits = nest.iterations * (1 if inspector and inspector.batch > 1 else max(nest.work, 1))
        inspecting = gpu.host_seconds(launches=1, waits=1) + gpu.rough_kernel_seconds(visits * _INSPECTOR_OPS, 0)
        return 2 * size / gpu.memory_bytes_per_second <= inspecting

    def _inner_seconds(self, nest: Nest) -> float:
        """They need no wait between them."""
        gpu = self._gpu
        if not self._launch.inner_loops_parallel or self._launch.is_whole:
            return math.inf
        instructions = nest.iterations * nest.work * self._workload.trip_ops
        return nest.iterations * nest.loops * self._launch.sweep_seconds(gpu) + gpu.rough_kernel_seconds(
            instructions, 0
        )

    def _tiled_seconds(self, nest: Nest, untiled: float) -> float:
        """Of a batch whose products run one by one. Each is launched between two parts of the serial code."""
        if not self._launch.is_batch or not self._launch.inner_loops_parallel or self._launch.is_whole:
            return math.inf
        return nest.rows * self._gpu.host_seconds(launches=3, waits=2) + untiled * _TILED_SHARE

    def _launch_seconds(self, nest: Nest, shape: Shape) -> float:
        gpu, workload, warps = self._gpu, self._workload, nest.iterations * shape.lanes / WARP
        ops: float
        if shape is ALONE:
            trips, chain, meetings, latency = nest.work, 0, 0, gpu.l2_cycles
            ops, requests = workload.ops + trips * workload.trip_ops, float(trips)
        else:
            trips = nest.loops * math.ceil(nest.longest * workload.unroll_factor / shape.lanes)
            requests = trips / workload.unroll_factor
            chain, latency = nest.work * workload.chain_ops, gpu.memory_cycles / workload.coarsening
            meetings = (shape.threads > WARP) * (nest.loops + trips * bool(chain))
            sharing = self._launch.warp_trips * _OPS_PER_TRIP + _EXCHANGE_OPS * shape.lanes.bit_length()
            per_trip = workload.trip_ops / workload.unroll_factor + _OPS_PER_TRIP
            ops = workload.ops + nest.loops * sharing + trips * per_trip
        waves = max(warps / (gpu.multiprocessors * _RESIDENT_WARPS), 1)
        slowest = waves * ((ops + chain + meetings * _BARRIER_STEPS) * gpu.step_cycles + trips * latency)
        issued = (warps * (ops + meetings * _BARRIER_OPS) + nest.iterations / shape.abreast * chain) / SCHEDULERS
        adjacent = WARP // shape.abreast
        sectors = sum(_sectors(a, shape.abreast) * _sectors(b, adjacent) * count for a, b, count in workload.strides)
        return (slowest + (issued + warps * requests * sectors) / gpu.multiprocessors) / gpu.hertz


def _sectors(stride: int, lanes: int) -> int:
    return max(math.ceil(lanes * stride / FAR), 1)
