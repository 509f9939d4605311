"""Moves an iteration's loads ahead of its stores, where the run-time test keeps the two apart.

LLVM must keep `y[0] = f(x[0]); y[1] = f(x[1])` in that order, since the arrays may overlap. On a GPU each load then
waits for the one before, and the iteration can be neither re-rolled nor tiled. But the test passes only arrays that lie
apart, or that keep within one step of each other. For most pairs of accesses, neither leaves a way to meet.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.polynomial import Polynomial
from ..analysis.slices import backward_slice
from ..ir import ops
from .footprints import Access, AccessGroup
from .plan import Plan


def hoist_loads(plan: Plan, *tests: Sequence[AccessGroup]) -> None:
    """Its kernel runs only if the groups of one of the `tests` pass. A load that one leaves out meets no store."""
    function = plan.iteration.function
    accesses = plan.accesses if len(function.blocks) == 1 else []
    stores, hoisted = list[Access](), list[Access]()
    for access in accesses:
        if access.writes:
            stores.append(access)
        elif stores and _can_pass(plan, access, stores, tests):
            hoisted.append(access)
    if not hoisted:
        return
    insts = function.entry.insts
    needed, leaves = backward_slice((load.address for load in hoisted), ())
    if any(leaf.inst for leaf in leaves):
        return
    moved, first = {*needed, *(load.inst for load in hoisted)}, insts.index(stores[0].inst)
    insts[first:] = sorted(insts[first:], key=lambda inst: inst not in moved)
    plan.accesses.sort(key=lambda access: insts.index(access.inst))


def _can_pass(plan: Plan, load: Access, stores: Sequence[Access], tests: Sequence[Sequence[AccessGroup]]) -> bool:
    is_plain = isinstance(load.inst.op, ops.LoadUnified) and plan.evolution.affine(load.address) is not None
    return is_plain and not any(_may_meet(plan, load, store, groups) for store in stores for groups in tests)


def _may_meet(plan: Plan, load: Access, store: Access, groups: Sequence[AccessGroup]) -> bool:
    """Within one iteration."""
    source, target = (next((group for group in groups if own in group.accesses), None) for own in (load, store))
    if not target:  # the update of a histogram, which no guard tests
        return True
    if not source or load.memory != store.memory:
        return False
    step, other_step = source.address.step.as_number, target.address.step.as_number
    if step is None or other_step is None or not plan.evolution.affine(store.address):
        return True
    if step != other_step:
        return False
    # The gaps from the first byte of the load's group to that of the store's, with which the test would pass.
    gaps = range(source.high - source.low - abs(step), abs(step) - (target.high - target.low) + 1)
    read, written = _bytes_in(plan, source, load), _bytes_in(plan, target, store)
    lows = Polynomial.number(source.address.width, target.low - source.low)
    if (gap := (target.address - source.address + lows).as_number) is not None:
        gaps = range(gap, gap + 1)
    return bool(gaps) and read.start - written.stop < gaps[-1] and gaps[0] < read.stop - written.start


def _bytes_in(plan: Plan, group: AccessGroup, access: Access) -> range:
    start = (plan.evolution[access.address] - group.address).constant_term + access.offset - group.low
    return range(start, start + (access.length.bits or 0))
