"""Prices a restructured loop against the schedules that it would replace: running in order, or launching its rows.

The counts are known only at run time, so a `Price` is a sum over them. The guard works it out, and a loop that would
lose does not even ask the host. Only where an inspector must count the inner loops is that left to the host.

It is the price of a first run, with all its tests. The host remembers their results, but there may be no second.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from ..abi.costs import FEWEST_TRIPS, WARP, Gpu
from ..abi.loop_launch import STAGE_LAUNCHES, LoopLaunch, Price
from ..analysis.loops import Loop
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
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
_TEAM_SPEEDUP = 256  # over one thread, in a loop that is parallel
LEAST_SAVED_SECONDS = 50e-6  # for a few rows: a launch and a wait, and an inspector if need be
_MOST_COUNTED = 1 << 28  # more would change no choice, and might overflow


class Counts(NamedTuple):
    """A guess at how much there is to do."""

    rows: Value
    longest: Value  # the count of the longest loop inside a row
    work: Value  # and of all together
    cycles: Value  # that those take in order


class Original(NamedTuple):
    """The loop that a priced run stands for."""

    plan: Plan  # the run's own, unless it is interchanged
    outside: float  # `outside_seconds`, from before the plan was distributed
    has_lone_rows: bool = False  # one thread goes along each, even if the kernel has teams


def outside_seconds(gpu: Gpu, plan: Plan) -> float:
    """Of an iteration in order, but for its loops. A block that may be skipped counts half."""
    function, looping = plan.iteration.function, {block for loop in plan.inner_loops for block in loop.own_blocks}
    dominators, last = Dominators(function), next(b for b in function.blocks if isinstance(b.insts[-1].op, ops.Return))
    outside = (block for block in function.blocks if block not in looping)
    return sum(_serial_seconds(gpu, block.insts) / (1 if dominators.dominates(block, last) else 2) for block in outside)


def price(gpu: Gpu, original: Original, plan: Plan, launch: LoopLaunch) -> Price:
    serial = original.plan
    bodies = [_body(loop) for loop in serial.inner_loops]
    fixed, row, step = _overhead_seconds(gpu, plan, launch), 0.0, 0.0
    lightest, memory = min(bodies, key=count_instructions, default=[]), gpu.memory_cycles / gpu.hertz
    is_shared = launch.warp_trips and not original.has_lone_rows
    if launch.wavefront:
        ops = count_instructions(lightest) + _MEETING_OPS + _STAMP_OPS * len(list(accesses_of(lightest)))
        step = gpu.serial_seconds(ops) + 2 * memory  # it waits for its data, and then for its stamps
        fixed, row = fixed + WARP * step, (launch.wavefront.skew + 1) * step  # a warp is a tile behind the one before
    elif bodies and not is_shared:  # one thread goes all the way along a row, or down a column
        waiting = gpu.serial_seconds(count_instructions(lightest)) + memory * bool(_count_loads(lightest))
        row, step = (0, waiting) if serial is plan else (waiting, 0)
    # The host weighs a nest with teams against its inner loops, as it chooses their shape.
    sweep = launch.sweep_seconds(gpu) if launch.inner_loops_parallel and (launch.is_whole or not is_shared) else 0
    terms = fixed, row, step, original.outside, _trip_seconds(gpu, serial), sweep
    return Price(*(round(seconds * gpu.hertz) for seconds in terms))


def count(gpu: Gpu, plan: Plan, scope: Scope, levels: Sequence[Value]) -> Counts | None:
    """Builds them, given the count of each level of the grid. None if data decides them."""
    b, costs = scope.b, {loop: _cycles(gpu, loop) for loop in plan.inner_loops}
    found = count_trips(plan, costs, scope, levels) if costs else [constant(I64, 0)] * 3
    if not found and plan.is_triangular:
        found = [levels[0], levels[0], b.mul(levels[0], round(_trip_seconds(gpu, plan) * gpu.hertz))]
    if not found:
        return None
    return Counts(*(b.apply("min_u", each, _MOST_COUNTED) for each in (reduce(b.mul, levels), *found)))


def would_lose(b: Builder, price: Price, counts: Counts) -> Value:
    """Builds `Price.loses`, with each inner loop at its own cost."""
    other = b.add(counts.cycles, price.outside)
    if price.sweep:
        loops = b.apply("div_u", b.add(counts.work, b.apply("shr_u", counts.longest, 1)), b.add(counts.longest, 1))
        launched = b.mul(loops, price.sweep)
        other = b.select(b.apply("gt_u", counts.longest, FEWEST_TRIPS), b.apply("min_u", other, launched), other)
    own = b.add(b.add(b.mul(counts.rows, price.row), b.mul(counts.work, price.step)), price.fixed)
    return b.apply("gt_u", own, b.mul(counts.rows, other))


def teams_pay(gpu: Gpu, plan: Plan, is_serial: Callable[[Loop], bool], scope: Scope, rows: Value) -> Value:
    """For a nest with too few rows to be launched otherwise.

    A team shortens the loops that would stay serial. But it has one multiprocessor for those that would get the card.
    """
    b, cycles = scope.b, {loop: _cycles(gpu, loop) for loop in plan.inner_loops}
    saved = {loop: own // 2 if is_serial(loop) else -own // _TEAM_SPEEDUP for loop, own in cycles.items()}
    if not (found := count_trips(plan, saved, scope, [rows])):
        return constant(PRED, 0)
    return b.apply("gt_s", b.mul(rows, found[-1]), round(LEAST_SAVED_SECONDS * gpu.hertz))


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


def _trip_seconds(gpu: Gpu, plan: Plan) -> float:
    """The least for an iteration of an inner loop. A triangle's mean row is half as long as its longest."""
    lightest = min((_serial_seconds(gpu, _body(loop)) for loop in plan.inner_loops), default=0)
    return lightest / (2 if plan.is_triangular else 1)


def _cycles(gpu: Gpu, loop: Loop) -> int:
    return round(_serial_seconds(gpu, _body(loop)) * gpu.hertz)


def _body(loop: Loop) -> list[Inst]:
    return [inst for block in loop.own_blocks for inst in block.insts]


def _serial_seconds(gpu: Gpu, insts: list[Inst]) -> float:
    return gpu.serial_seconds(count_instructions(insts), _count_loads(insts))


def _count_loads(insts: list[Inst]) -> int:
    return sum(not access.writes for access in accesses_of(insts))
