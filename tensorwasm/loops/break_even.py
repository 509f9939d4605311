"""Prices a restructured loop against the schedules that it would replace: running in order, or launching its rows.

The counts are known only at run time, so a `Price` is a sum over them. The guard works it out, and a loop that would
lose does not even ask the host. Only where an inspector must count the inner loops is that left to the host.

It is the price of a first run, with all its tests. The host remembers their results, but there may be no second.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from ..abi.costs import FEWEST_TRIPS, WARP, Gpu
from ..abi.loop_launch import STAGE_LAUNCHES, LoopLaunch, Price
from ..analysis.loops import Loop
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.cfg import Dominators
from ..ir.core import Inst, Value, constant
from ..ir.types import I64, PRED
from .closed_form import count_trips
from .footprints import accesses_of
from .plan import Plan
from .workload import count_instructions

_FEWEST_RUNS = 3  # of a loop that is split: before the iteration that all others read, that one, and after it
_GRAIN_OPS = 24  # to clear, publish and write back each grain of a private frame
_MEETING_OPS, _STAMP_OPS = 20, 12  # that a step of a wavefront adds, and that each of its accesses adds to check it
_MOST_COUNTED = 1 << 28  # more would change no choice, and might overflow


class Original(NamedTuple):
    """The loop that a restructured run stands for."""

    plan: Plan  # the run's own, unless it is interchanged
    outside: float  # `outside_seconds`, from before the plan was distributed
    has_parallel_rows: bool  # each of its inner loops can be one launch


def outside_seconds(gpu: Gpu, plan: Plan) -> float:
    """Of an iteration in order, but for its loops. A block that may be skipped counts half."""
    function, looping = plan.iteration.function, {block for loop in plan.inner_loops for block in loop.own_blocks}
    dominators, last = Dominators(function), next(b for b in function.blocks if isinstance(b.insts[-1].op, ops.Return))
    outside = (block for block in function.blocks if block not in looping)
    return sum(_serial_seconds(gpu, block.insts) / (1 if dominators.dominates(block, last) else 2) for block in outside)


def price(gpu: Gpu, original: Original, plan: Plan, launch: LoopLaunch) -> Price:
    serial = original.plan
    bodies = [_body(loop) for loop in serial.inner_loops]
    trip = min((_serial_seconds(gpu, body) for body in bodies), default=0) / (2 if serial.is_triangular else 1)
    fixed, row, step = _overhead_seconds(gpu, plan, launch), 0.0, 0.0
    lightest, memory = min(bodies, key=count_instructions, default=[]), gpu.memory_cycles / gpu.hertz
    if launch.wavefront:
        ops = count_instructions(lightest) + _MEETING_OPS + _STAMP_OPS * len(list(accesses_of(lightest)))
        step = gpu.serial_seconds(ops) + 2 * memory  # it waits for its data, and then for its stamps
        fixed, row = fixed + WARP * step, (launch.wavefront.skew + 1) * step  # a warp is a tile behind the one before
    elif bodies and not launch.warp_trips:  # one thread goes all the way along a row, or down a column
        waiting = gpu.serial_seconds(count_instructions(lightest)) + memory
        row, step = (0, waiting) if serial is plan else (waiting, 0)
    # The host weighs any other nest against its inner loops, as it chooses the shape of the launch.
    sweep = gpu.sweep_seconds if original.has_parallel_rows and (launch.wavefront or launch.is_whole) else 0
    return Price(*(round(seconds * gpu.hertz) for seconds in (fixed, row, step, original.outside, trip, sweep)))


def would_lose(gpu: Gpu, serial: Plan, price: Price, scope: Scope, counts: Sequence[Value]) -> Value | None:
    """Builds `Price.loses`, with each inner loop at its own cost. None if data decides their counts."""
    b = scope.b
    costs = {loop: round(_serial_seconds(gpu, _body(loop)) * gpu.hertz) for loop in serial.inner_loops}
    found = count_trips(serial, costs, scope, counts) if costs else [constant(I64, 0)] * 3
    if not found:
        if not serial.is_triangular:
            return None
        found = [counts[0], counts[0], b.mul(counts[0], price.trip)]
    rows, longest, work, inside = (b.apply("min_u", each, _MOST_COUNTED) for each in (reduce(b.mul, counts), *found))
    are_launched = b.apply("gt_u", longest, FEWEST_TRIPS) if price.sweep else constant(PRED, 0)
    other = b.select(are_launched, constant(I64, price.sweep), b.add(inside, price.outside))
    own = b.add(b.add(b.mul(rows, price.row), b.mul(work, price.step)), price.fixed)
    return b.apply("gt_u", own, b.mul(rows, other))


def _overhead_seconds(gpu: Gpu, plan: Plan, launch: LoopLaunch) -> float:
    """A copy or a clearing on the device counts as a launch, and so does the serial code that goes on afterwards."""
    launches = sum(STAGE_LAUNCHES[stage.kind] for stage in launch.stages) + len(launch.parts) + 1
    launches += _FEWEST_RUNS if plan.is_split else 1
    waits, copies, frame = 1 + any(stage.may_give_up for stage in launch.stages), 0, 0.0
    if launch.wavefront:
        launches += 3  # a backup, the stamps and the progress
    if launch.inspector and (plan.groups is None or plan.trips.unsettled):  # or else the guard's test should do
        launches, waits = launches + 3, waits + 1  # a clearing, and a kernel that takes as long as its launch
        if launch.inspector.shadow_test:
            launches, waits = launches + 5, waits + 1
        if grains := launch.inspector.grains:
            copies, frame = 1, grains * gpu.serial_seconds(_GRAIN_OPS, loads=3)
    return gpu.host_seconds(launches, waits, copies) + frame


def _body(loop: Loop) -> list[Inst]:
    return [inst for block in loop.own_blocks for inst in block.insts]


def _serial_seconds(gpu: Gpu, insts: list[Inst]) -> float:
    return gpu.serial_seconds(count_instructions(insts), sum(not access.writes for access in accesses_of(insts)))
