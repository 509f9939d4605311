"""Prices a restructured loop against the schedules that it would replace: running in order, or launching its rows.

The counts are known only at run time, so a `Price` is a sum over them. The guard works it out, and a loop that would
lose does not even ask the host. Only where an inspector must count the inner loops is that left to the host.

It is the price of a first run, with all its tests. The host remembers their results, but there may be no second.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from functools import reduce
from typing import NamedTuple

from ..abi.costs import WARP, Gpu
from ..abi.loop_launch import STAGE_LAUNCHES, LoopLaunch, Price
from ..analysis.loops import Loop
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.cfg import Dominators
from ..ir.core import Inst, Value, constant
from ..ir.types import I64, PRED
from .closed_form import Effort, count_trips
from .footprints import accesses_of
from .guards import GiveUpIf
from .plan import Plan
from .workload import count_instructions

_FEWEST_RUNS = 3  # of a loop that is split: before the iteration that all others read, that one, and after it
_GRAIN_OPS = 24  # to clear, publish and write back each grain of a private frame
_MEETING_OPS, _STAMP_OPS = 20, 12  # that a step of a wavefront adds, and that each of its accesses adds to check it
_TEAM_SPEEDUP = 256  # over one thread, in a loop that is parallel
LEAST_SAVED_SECONDS = 50e-6  # for a few rows: a launch and a wait, and an inspector if need be
_GUARDED_SHARE, _INSPECTED_SHARE = 0.1, 0.5  # of that, for a loop that is no search
_GUESSED_TRIPS = 16  # of an inner loop
_MOST_COUNTED = 1 << 28  # more would change no choice, and might overflow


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


def build_price_test(
    gpu: Gpu, found: Price, original: Plan, scope: Scope, counts: Sequence[Value], give_up_if: GiveUpIf
) -> bool:
    """Builds the guard's test that the launch pays, and says if it could. `counts` has one for each level."""
    b = scope.b
    if effort := _guess_effort(gpu, original, scope, counts):
        rows, longest, work, cycles = (
            b.apply("min_u", each, _MOST_COUNTED) for each in (reduce(b.mul, counts), *effort)
        )
        give_up_if(found.loses(b, rows, longest, work, cycles))
    return bool(effort)


def price(gpu: Gpu, original: Original, plan: Plan, launch: LoopLaunch) -> Price:
    serial, is_interchanged = original.plan, original.plan is not plan
    lightest = min(map(Loop.own_insts, serial.inner_loops), key=count_instructions, default=[])
    fixed, row, step = _overhead_seconds(gpu, plan, launch), 0.0, 0.0
    memory, is_shared = gpu.memory_cycles / gpu.hertz, launch.warp_trips and not original.has_lone_rows
    if launch.wavefront:
        ops = count_instructions(lightest) + _MEETING_OPS + _STAMP_OPS * len(list(accesses_of(lightest)))
        step = gpu.serial_seconds(ops) + 2 * memory  # it waits for its data, and then for its stamps
        fixed, row = fixed + WARP * step, (launch.wavefront.skew + 1) * step  # a warp is a tile behind the one before
    elif not is_shared:  # one thread goes all the way down a column, or along a row
        waiting = gpu.serial_seconds(count_instructions(lightest)) + memory * bool(_count_loads(lightest))
        row, step = (waiting, 0) if is_interchanged else (0, waiting)
    # The host weighs a nest with teams against its inner loops, as it chooses their shape.
    sweep = launch.sweep_seconds(gpu) if launch.inner_loops_parallel and (is_interchanged or not is_shared) else 0
    terms = {"fixed": fixed, "row": row, "step": step, "outside": original.outside, "trip": _trip_seconds(gpu, serial)}
    return Price(
        sweep=round(sweep * gpu.hertz), **{name: round(seconds * gpu.hertz) for name, seconds in terms.items()}
    )


def _guess_effort(gpu: Gpu, plan: Plan, scope: Scope, counts: Sequence[Value]) -> Effort | None:
    """Its cost is in cycles. A triangle is taken to be half a square. None if data decides the counts."""
    if not plan.inner_loops:
        return Effort(*[constant(I64, 0)] * 3)
    found, rows = count_trips(plan, {loop: _cycles(gpu, loop) for loop in plan.inner_loops}, scope, counts), counts[0]
    if not found and plan.is_triangular:
        return Effort(longest=rows, work=rows, cost=scope.b.mul(rows, round(_trip_seconds(gpu, plan) * gpu.hertz)))
    return found


def trips_of_a_launch(gpu: Gpu, plan: Plan) -> int:
    """How many iterations run in order in the time that it takes to test and launch them, in a loop around them."""
    if plan.trips.unsettled:
        launch = LEAST_SAVED_SECONDS
    else:  # where an inspector keeps finding the same, a graph needs no wait for it
        launch = LEAST_SAVED_SECONDS * (_GUARDED_SHARE if plan.groups is not None else _INSPECTED_SHARE)
    inner = sum(_serial_seconds(gpu, loop.own_insts()) for loop in plan.inner_loops)
    return math.ceil(launch / (outside_seconds(gpu, plan) + _GUESSED_TRIPS * inner))


def teams_pay(
    gpu: Gpu, plan: Plan, serial: Container[int | None], scope: Scope, rows: Value, row_seconds: float = 0
) -> Value:
    """For a nest that would not be launched otherwise. `serial` has the offsets of the loops in it that stay so.

    A team shortens those. But it has one multiprocessor for the others, which would get the card.
    """
    b, cycles = scope.b, {loop: _cycles(gpu, loop) for loop in plan.inner_loops}
    offsets = {loop: loop.offset(plan.iteration.module.declarations) for loop in cycles}
    saved = {loop: own // 2 if offsets[loop] in serial else -own // _TEAM_SPEEDUP for loop, own in cycles.items()}
    if not (found := count_trips(plan, saved, scope.extended(), [rows])):
        return constant(PRED, 0)
    in_a_row = b.sub(found.cost, round(row_seconds * gpu.hertz))
    return b.apply("gt_s", b.mul(rows, in_a_row), round(LEAST_SAVED_SECONDS * gpu.hertz))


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
    lightest = min((_serial_seconds(gpu, loop.own_insts()) for loop in plan.inner_loops), default=0)
    return lightest / (2 if plan.is_triangular else 1)


def _cycles(gpu: Gpu, loop: Loop) -> int:
    return round(_serial_seconds(gpu, loop.own_insts()) * gpu.hertz)


def _serial_seconds(gpu: Gpu, insts: list[Inst]) -> float:
    return gpu.serial_seconds(count_instructions(insts), _count_loads(insts))


def _count_loads(insts: list[Inst]) -> int:
    return sum(not access.writes for access in accesses_of(insts))
