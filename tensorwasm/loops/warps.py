"""Maps one iteration of a nest to a whole warp, whose lanes share the loops inside it.

Take `for (i...) { for (j...) sum += a[i][j] * x[j]; y[i] = sum; }`. With a thread for each `i`, neighbouring threads
would read a row apart. With a warp for each, lane `l` takes `j = l, l + 32, ...`, and shuffles combine the sums. Each
such inner loop gets a guard like that of a launch, which falls back to the serial loop if its test fails.

Everywhere else the lanes all compute the same values, so nothing has to be passed between them. They meet before each
store, which they all make, so that none overwrites what another has yet to load. That works for any shape of nest: a
vector loop beside its remainder, several phases in a row, or a serial loop in between.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..analysis.loops import Loop
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.core import Function, Inst, Module, Value, constant
from ..ir.types import I32, PRED, WARP
from ..support.records import Record
from .candidates import Candidates
from .coalescing import find_coalescing
from .dependence import find_reductions
from .footprints import Access, AccessGroup, build_tests, find_groups, promoted_groups
from .guards import GiveUpIf, Job, add_guards
from .iteration import Iteration
from .normalise import normalise
from .plan import Plan
from .reasons import TOO_SHORT, Serial
from .reductions import Argmax
from .rerolling import build_rerolled, reroll

_FEWEST_TRIPS = 2  # to be worth a test
_SHORT = 8  # iterations; a loop that never has as many is left to every lane
_ARGMAX_TRIPS = 128  # to outweigh the shuffles that find the best element
_MOST_TRIPS = 1 << 24  # so that the bytes of all of them, re-rolled, can be counted in 32 bits


class WarpMapping(Record):
    """Loads are named by their offsets. An inspector says whether they read anything that the nest writes."""

    unknown_loads: frozenset[int | None]  # no guard covers them, so they must not
    distant_loads: frozenset[int | None]  # if they do not, the guards need not test them
    coalesces: bool
    worthwhile_trips: int  # of an inner loop, where the GPU would be full without warps


class _Flags(NamedTuple):
    is_warp: Value  # if not, each lane has its own iteration
    is_apart: Value  # the distant loads need no test
    is_coalesced: Value


def share_inner_loops(module: Module, body: Function, fast_math: bool) -> WarpMapping | None:
    """Does so only if that leaves the lanes no long loop to repeat. The body then has `_Flags` as more parameters."""
    candidates = Candidates(module, body)
    flags = _Flags(Value(PRED), Value(PRED), Value(PRED))
    loops: dict[Loop, _SharedLoop] = {}
    pending = [loop for loop in candidates.loops if not loop.parent]
    while pending:
        loop = pending.pop()
        found = _share(candidates.iteration(loop), fast_math, flags)
        if isinstance(found, _SharedLoop):
            loops[loop] = found
        elif loop.children or found is TOO_SHORT:
            pending += loop.children
        else:
            return None
    if not loops:
        return None
    body.params.extend(flags)
    add_guards(module, body, [Job(loop, own.plan, own.share, _MOST_TRIPS) for loop, own in loops.items()])
    shared = {inst for own in loops.values() for inst in own.insts}
    writers = ops.StoreUnified, ops.MemoryOp, ops.Atomic
    rewrite(module, body, writers, lambda b, inst: None if inst in shared else _repeat(b, inst, flags.is_warp))
    return WarpMapping(
        frozenset(access.inst.offset for own in loops.values() for access in own.unknown),
        frozenset(access.inst.offset for own in loops.values() for access in own.distant),
        any(own.coalescing for own in loops.values()),
        _ARGMAX_TRIPS if any(isinstance(r, Argmax) for own in loops.values() for r in own.plan.reductions) else _SHORT,
    )


def _meet(b: Builder, is_warp: Value) -> None:
    with b.when(is_warp):
        b.do(ops.WarpSync())


def _share(iteration: Iteration, fast_math: bool, flags: _Flags) -> _SharedLoop | Serial:
    """Only if a guard can test its stores."""
    plan = normalise(iteration, _SHORT, is_launched=False)
    if isinstance(plan, Serial):
        return plan
    if isinstance(reductions := find_reductions(plan, fast_math), Serial):
        return reductions
    plan.use_reductions(reductions)
    if plan.trips.unsettled:
        return Serial("its data may end it early")
    # The updates of a histogram commute, and the host uses warps only if nothing else reaches its counters.
    tested = [access for access in plan.accesses if not access.histogram]
    known = [a for a in tested if a.writes or (plan.evolution.affine(a.address) and a.length.bits)]
    groups = _groups(plan, known)
    if groups is None or any(g.writes and not g.is_promoted and not g.address.step.terms for g in groups):
        return Serial("its stores do not move by a fixed step")
    return _SharedLoop(plan, flags, known, groups)


def _groups(plan: Plan, accesses: list[Access]) -> list[AccessGroup] | None:
    groups = find_groups(plan.evolution, accesses)
    return None if groups is None else [*groups, *promoted_groups(plan.evolution, plan.promoted)]


class _SharedLoop:
    """`groups` are those of the `known` accesses, which have a closed form."""

    def __init__(self, plan: Plan, flags: _Flags, known: list[Access], groups: list[AccessGroup]) -> None:
        self.plan, self._flags, self._groups, evolution = plan, flags, groups, plan.evolution
        self.unknown = [access for access in plan.accesses if access not in known and not access.writes]
        written = [group.address for group in self._groups if group.writes]
        distant = [a for a in known if not a.writes and not _is_near(evolution.affine(a.address), written)]
        near = _groups(plan, [access for access in known if access not in distant])
        near = groups if near is None else near
        self._near = [] if _are_plainly_independent(near) else near
        self.distant = distant if written else []

        rerolled = reroll(plan)
        self._unroll_factor = rerolled.factor if rerolled else 1
        self._body = build_rerolled(plan, rerolled) if rerolled else plan.without_side_exits("shared")
        self.coalescing = find_coalescing(plan, self._body, self._unroll_factor)
        self.insts: list[Inst] = []  # those that `share` has built for the lanes to share

    def share(self, scope: Scope, count: Value, give_up_if: GiveUpIf) -> tuple[Value, Sequence[Value]]:
        b, flags = scope.b, self._flags
        trips = b.resize(count, I32)
        is_empty = b.apply("eq", trips, 0) if self.plan.trips.exits else constant(PRED, 0)
        give_up_if(b.any(b.negate(flags.is_warp), is_empty))

        def test(groups: list[AccessGroup]) -> list[Value]:
            give_up_if(b.apply("lt_u", trips, _FEWEST_TRIPS))
            tests = build_tests(self.plan.evolution, scope.extended(), groups, count)
            give_up_if(b.negate(b.all(tests.in_bounds, tests.independent)))
            return []

        b.either(flags.is_apart, lambda: test(self._near) if self._near else [], lambda: test(self._groups))
        b.do(ops.WarpSync())
        first_new = len(b.function.blocks)
        state = self._run(scope, b.mul(trips, self._unroll_factor))
        self.insts += (inst for block in b.function.blocks[first_new:] for inst in block.insts)
        b.do(ops.WarpSync())
        return count, self.plan.across_warp(b, state)

    def _run(self, scope: Scope, count: Value) -> list[Value]:
        b, lane = scope.b, scope.b.emit(ops.GridQuery("lane_id"))

        def plain() -> list[Value]:
            return self.plan.run_each(scope.extended(), self._body, (lane, count, constant(I32, WARP)))

        def coalesced() -> list[Value]:
            assert self.coalescing
            self.coalescing.run(scope, lane, count)
            return []

        return b.either(self._flags.is_coalesced, coalesced, plain) if self.coalescing else plain()


def _is_near(address: Polynomial | None, others: list[Polynomial]) -> bool:
    return any(address and address.width == x.width and (address - x).as_number is not None for x in others)


def _are_plainly_independent(groups: list[AccessGroup]) -> bool:
    """A long step could come round to the same address, past iterations whose accesses are skipped."""
    if not any(group.writes for group in groups):
        return True
    first, width = groups[0], max(group.high for group in groups) - min(group.low for group in groups)
    is_one_place = all((group.memory, group.address) == (first.memory, first.address) for group in groups)
    return is_one_place and width <= abs(first.address.step.as_number or 0) <= (1 << 32) // _MOST_TRIPS


def _repeat(b: Builder, inst: Inst, is_warp: Value) -> list[Value] | None:
    if isinstance(inst.op, ops.MemoryOp) and inst.op.kind == "size":
        return None
    _meet(b, is_warp)
    if isinstance(inst.op, ops.StoreUnified):
        return None
    # An update, or a copy that overlaps itself, cannot be made twice.
    with b.when(b.any(b.negate(is_warp), b.apply("eq", b.emit(ops.GridQuery("lane_id")), 0))):
        b.do(inst.op, *inst.args)
    _meet(b, is_warp)
    return [constant(result.type, 0) for result in inst.results]  # nothing reads a histogram's old count
