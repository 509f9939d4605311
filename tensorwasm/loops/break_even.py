"""How much work a restructured loop must have for its launches to pay, by the cost model.

The compiler can work that out as a count of iterations for a flat loop. The inner loops of a nest are only as long as
its arguments make them, so its guard does the sum. A loop that falls short then runs in order without asking the host.
"""

from __future__ import annotations

import math
from itertools import chain

from ..abi.costs import Gpu
from ..abi.loop_launch import STAGE_LAUNCHES, LoopLaunch
from ..ir.builder import Builder
from ..ir.core import Value
from .plan import Plan
from .workload import count_instructions, describe_workload

_FEWEST_RUNS = 3  # of a loop that is split: before the iteration that all others read, that one, and after it


def overhead_seconds(gpu: Gpu, plan: Plan, tests: int) -> float:
    """Of a first run, whose `tests` are kernels. The host remembers their results, but there may be no second."""
    launches = sum(STAGE_LAUNCHES[stage.kind] for stage in plan.stages) + len(plan.earlier_phases)
    launches += _FEWEST_RUNS if plan.is_split else 1
    return gpu.host_seconds(launches + 1 + 2 * tests, waits=1 + bool(plan.stages) + tests)


def _tests_of_data(plan: Plan) -> int:
    """An inspector, and after it a shadow-array test if data places a store."""
    unknown = [access for access in plan.accesses if not plan.evolution.bounded(access.address)]
    return bool(unknown or plan.trips.unsettled) + any(access.writes for access in unknown)


def fewest_trips(gpu: Gpu, plan: Plan) -> int:
    """Of a flat loop."""
    loads = sum(not access.writes for access in plan.accesses)
    saved = gpu.serial_seconds(count_instructions(plan.iteration.function.insts()), loads)
    return math.ceil(overhead_seconds(gpu, plan, _tests_of_data(plan)) / saved)


def would_lose(b: Builder, gpu: Gpu, plan: Plan, launch: LoopLaunch, iterations: Value, work: Value) -> Value:
    """For a nest, in each of whose `iterations` the inner loops make `work` iterations in all.

    Those are of the longest version of each loop, which is the scalar one, so it goes by the lightest body.
    """
    workload = describe_workload(plan, None)
    bodies = (
        chain.from_iterable(block.insts for block in loop.own_blocks) for loop in plan.inner_loops if not loop.children
    )
    trip = gpu.serial_seconds(min(map(count_instructions, bodies)), loads=1)
    tests = 1 + bool(launch.inspector.shadow_test) if launch.inspector else 0
    enough, outside = round(overhead_seconds(gpu, plan, tests) / trip), round(gpu.serial_seconds(workload.ops) / trip)
    each = b.add(b.apply("min_u", work, enough), outside)  # so that the product cannot overflow
    return b.apply("lt_u", b.mul(iterations, each), enough)
