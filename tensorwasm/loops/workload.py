"""Sums a nest up for the cost model, which the host asks once it knows the counts (`runtime/loops/choice.py`)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from ..abi.loop_launch import FAR, Workload
from ..analysis.loops import Loop
from ..analysis.polynomial import Polynomial
from ..ir import ops
from ..ir.core import Inst, Value
from ..ir.words import word_count
from .footprints import Access, accesses_of
from .plan import Plan
from .warps import WarpMapping

_LONGEST_NEAR_STEP = 64  # bytes, of an unrolled or vectorised loop along a row


def describe_workload(plan: Plan, warps: WarpMapping | None) -> Workload:
    """Which of the inner loops will run is not known, so it goes by their mean."""
    loops = plan.inner_loops
    bodies = [loop.own_insts() for loop in loops]
    inside, factor = sum(map(count_instructions, bodies)), warps.unroll_factor if warps else 1
    found = Counter(
        _strides(plan, loop, access, factor)
        for loop, body in zip(loops, bodies, strict=True)
        for access in accesses_of(body)
    )
    strides = tuple((*pair, round(count / len(loops), 2)) for pair, count in found.items())
    ops = count_instructions(plan.iteration.function.insts()) - inside, inside // len(loops)
    if not warps:
        return Workload(*ops, strides)
    # A thread that has ended its iterations waits for the others, which must not then be at the barrier of a team.
    may_interleave = not plan.reductions and not plan.has_histograms
    return Workload(*ops, strides, warps.chain_ops, factor, warps.coarsening, warps.room.fewest_lanes, may_interleave)


def count_instructions(insts: Iterable[Inst]) -> int:
    """Arithmetic on a vector takes one for each lane, and any other op on one takes one for each word."""

    def of(inst: Inst) -> int:
        if isinstance(inst.op, (ops.Lanewise, ops.Convert)):
            return inst.op.lanes
        return max((word_count(value.type) for value in inst.results), default=1)

    return sum(map(of, insts))


def _strides(plan: Plan, loop: Loop, access: Access, factor: int) -> tuple[int, int]:
    """An index that is no counter, such as a clamped one, is taken to move with the rows."""
    steps, unknowns, levels = plan.strides.parts(access), plan.evolution.unknowns, len(plan.levels)
    has_data = any(
        isinstance(unknowns[unknown], Value) for unknown in steps if unknown is not None and unknown < -levels
    )
    across, along = (_length(steps.get(unknown)) for unknown in (-levels, unknowns.number(loop.header)))
    along = along if along > _LONGEST_NEAR_STEP else max(along // factor, min(along, access.alignment))
    return FAR if has_data else min(across, FAR), min(along, FAR)


def _length(step: Polynomial | None) -> int:
    if not step:
        return 0
    return 2 * _LONGEST_NEAR_STEP if step.as_number is None else abs(step.as_number)
