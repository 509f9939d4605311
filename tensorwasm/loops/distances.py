"""Guesses at dependences whose distance is long, or is known only at run time, as in `x[i] = x[i + k]`.

`subscripts` finds no edge for those, so the loop seems parallel, but its run-time test would most likely fail. A load
that runs ahead of the store wants a snapshot. One that follows far behind it wants the loop split into runs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..analysis.polynomial import Polynomial
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.core import Inst, Value, signed
from ..ir.types import BITS
from .array_groups import ArrayGroup, are_near
from .footprints import from_memory
from .plan import Plan
from .trips import Comparison


def reads_ahead(plan: Plan, groups: Sequence[ArrayGroup]) -> list[Inst]:
    """The loads that seem to run ahead of a store in the same array, by a distance that is long or not a constant."""

    def is_ahead(load: ArrayGroup, store: ArrayGroup) -> bool:
        own, step, gap = load.steps[0].as_number, store.steps[0].as_number, load.start - store.start
        if step is None or _starts_behind(load, store):
            return False
        if own == step and gap.as_number is not None:
            return not plan.inner_loops and any(_spans(plan, test, gap.as_number, step) for test in plan.trips.counters)
        if load.origin != store.origin:
            return False
        if own == step:
            return all(len(monomial) < 2 for monomial, _ in gap.terms)
        if own is None:  # it takes every so many
            return step > 0 and not gap.terms and not plan.inner_loops
        return 0 <= step / own < 1 or step < own < 0  # it packs the array from its start, or spreads it from its end

    loads = dict.fromkeys(load for load, store in _passing(plan, groups) if is_ahead(load, store))
    return [access.inst for load in loads for access in load.accesses]


def reads_far_behind(plan: Plan, groups: Sequence[ArrayGroup]) -> list[Inst]:
    """The loads that seem to follow a store, as in an echo, or in a tree that is built from its leaves.

    If the loop is no longer than the distance, it only fills one part of an array from another. A loop that gathers or
    scatters is left out, since a split loop gets neither a shadow-array test nor a kernel that checks itself.
    """

    def is_reached(load: ArrayGroup, store: ArrayGroup, test: Comparison) -> bool:
        own, step, gap = load.steps[0].as_number or 0, store.steps[0].as_number or 0, load.start - store.start
        if own != step:
            return own * step > 0 and load.origin == store.origin
        if gap.as_number is None:
            return load.origin == store.origin and not _sources(plan, _length(test))[0] <= _sources(plan, gap)[0]
        return _spans(plan, test, gap.as_number, step)

    pairs = [pair for pair in _passing(plan, groups) if _starts_behind(*pair)]
    if not pairs or _gathers_or_scatters(plan):
        return []
    loads = (load for load, store in pairs if any(is_reached(load, store, test) for test in plan.trips.counters))
    return [access.inst for load in loads for access in load.accesses]


def reads_across(plan: Plan, groups: Sequence[ArrayGroup]) -> list[Inst]:
    """The loads that come from the other end of a store's array, and pass it, unless the loop stops halfway."""
    loads = [load for load, store in _passing(plan, groups) if load.steps[0] == -store.steps[0]]
    if not loads or _gathers_or_scatters(plan):
        return []
    insts = (inst for test in plan.trips.counters for inst in _computing(plan, _length(test))[0])
    is_halved = any(isinstance(inst.op, ops.Lanewise) and inst.op.operation[:3] in ("shr", "div") for inst in insts)
    return [] if is_halved else [load.accesses[0].inst for load in loads]


def _length(test: Comparison) -> Polynomial:
    return (test.bound - test.moving).start


def _spans(plan: Plan, test: Comparison, gap: int, step: int) -> bool:
    """Whether the loop seems to be longer than a constant gap, so that it lies within one array."""
    length, speed = _length(test), (test.bound - test.moving).step.as_number or 1
    if length.as_number is not None:
        return abs(gap * speed) < abs(length.as_number * step)
    # It leaves out that distance, as `for (i = 4410; i < n; i++)` does. Its test may be of the next index.
    return any(abs(n * step) - abs(gap * speed) in (0, abs(step * speed)) for n in _sources(plan, length)[1])


def _gathers_or_scatters(plan: Plan) -> bool:
    loaded = from_memory(plan.iteration.function)
    irregular = (access for access in plan.accesses if not plan.evolution.affine(access.address))
    return any(access.writes or (access.address in loaded and not plan.is_table(access)) for access in irregular)


def _sources(plan: Plan, polynomial: Polynomial) -> tuple[set[Value], set[int]]:
    """The values that the code before the loop computes it from, and the numbers that it adds on the way."""
    insts, leaves = _computing(plan, polynomial)
    sums = (inst for inst in insts if isinstance(inst.op, ops.VecAdd | ops.VecSub))
    operands = (arg for inst in sums for arg in inst.args if arg.type in INTEGERS)
    numbers = {signed(arg.bits, BITS[arg.type]) for arg in operands if arg.bits is not None}
    return set(leaves), {polynomial.constant_term, *numbers}


def _computing(plan: Plan, polynomial: Polynomial) -> tuple[list[Inst], list[Value]]:
    """The backward slice of its unknowns, on into the code before the loop."""
    inside, params = backward_slice(map(plan.evolution.unknowns.value, sorted(polynomial.unknowns)), ())
    before, leaves = backward_slice(filter(None, map(plan.iteration.inputs.get, params)), ())
    return inside + before, leaves


def _passing(plan: Plan, groups: Sequence[ArrayGroup]) -> Iterator[tuple[ArrayGroup, ArrayGroup]]:
    """Each load that moves, and is not of an update in place, with each store through the same pointers."""

    def base(group: ArrayGroup) -> tuple[object, ...]:
        """An index of bytes looks like a pointer. One that says how long the loop is, as in `n - k`, is none."""
        if len(group.pointers) < 2:
            return group.base
        counts = {value for test in plan.trips.counters for value in _sources(plan, _length(test))[0]}
        sources = {each: _sources(plan, Polynomial.unknown(group.start.width, each))[0] for each in group.pointers}
        pointers = tuple(each for each, values in sources.items() if not values <= counts)
        return group.memory, pointers or group.pointers, group.tables

    bases = {group: base(group) for group in groups}
    for load in (group for group in groups if not group.writes and group.steps[0].terms):
        stores = [store for store in groups if store.writes and bases[store] == bases[load] and not store.histogram]
        if not any(store.steps == load.steps and are_near(store.start, load.start) for store in stores):
            yield from ((load, store) for store in stores)


def _starts_behind(load: ArrayGroup, store: ArrayGroup) -> bool:
    gap = load.start - store.start
    return bool(gap.terms) and gap.looks_positive != load.steps[0].looks_positive
