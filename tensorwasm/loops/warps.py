"""Maps one iteration of a nest to a team of threads, such as a warp, whose lanes share the loops inside it.

Take `for (i...) { for (j...) sum += a[i][j] * x[j]; y[i] = sum; }`. With a thread for each `i`, neighbouring threads
would read a row apart. With a warp for each, lane `l` takes `j = l, l + 32, ...`, and shuffles combine the sums. If the
sum must keep its order, the lanes share only its terms (`chains.py`). Each such inner loop gets a guard like that of a
launch, which falls back to the serial loop if its test fails. `teams.py` has the shapes that a team may have.

Everywhere else the lanes all compute the same values, so nothing has to be passed between them. They meet before each
store, which they all make, so that none overwrites what another has yet to load. That works for any shape of nest: a
vector loop beside its remainder, several phases in a row, or a serial loop in between.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from ..analysis.loops import Loop
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.core import Function, Inst, Module, Value, constant
from ..ir.types import I32, PRED, WARP, ElemType
from ..ir.words import VECTOR, WORD, word_count
from ..support.records import Record
from .candidates import Candidates
from .chains import Chain, ChainedLoop, find_chain
from .coalescing import find_coalescing
from .dependence import find_reductions
from .footprints import Access, AccessGroup, build_tests, find_groups, promoted_groups
from .guards import GiveUpIf, Job, add_guards
from .histograms import find_histograms
from .iteration import Carried, Held, Iteration
from .load_motion import hoist_loads
from .monoids import Operator
from .normalise import normalise
from .plan import Plan
from .reasons import TOO_SHORT, Serial
from .reductions import Argmax, OperatorReduction
from .rerolling import Rerolled, build_rerolled, reroll
from .speculation import defer_nan_exits
from .teams import MOST_EXCHANGED, Room, Team
from .tiles import find_tiles

_FEWEST_TRIPS = 2  # to be worth a test
_PLAIN_TRIPS = 6  # that it costs to share a loop
_SHORT = 8  # iterations; a loop that never has as many is left to every lane
_ARGMAX_TRIPS = 12  # with the shuffles that find the best element
_LONGEST_STEP = 128  # bytes, of an unrolled loop along a row
_COARSENED_OPS, _COARSENING = 16, 4
_MOST_TRIPS = 1 << 24  # so that the bytes of all of them, re-rolled, can be counted in 32 bits


class WarpMapping(Record):
    """Loads are named by their offsets. An inspector says whether they read anything that the nest writes."""

    unknown_loads: frozenset[int | None]  # no guard covers them, so they must not
    distant_loads: frozenset[int | None]  # if they do not, the guards need not test them
    coalesces: bool
    has_whole_vectors: bool  # a loop that does not coalesce has some, and so gains where they are aligned
    has_tiles: bool  # for misaligned data
    sharing_trips: int  # see `LoopLaunch.warp_trips`
    room: Room
    chain_ops: int  # see `Workload`, as for the next two
    unroll_factor: int
    coarsening: int


class Nest(NamedTuple):
    """What is known of the nest whose loops are to be shared."""

    fast_math: bool
    may_trap: bool  # a lane may, in its share of a loop. The rest of its team then ends after that loop
    fills_the_card: bool  # with a thread for each iteration, so that a chain down a column would gain nothing
    has_histograms: bool
    is_tested: bool = True  # so that its accesses are in bounds


class _Flags(NamedTuple):
    is_apart: Value  # the distant loads need no test
    is_coalesced: Value
    is_tiled: Value


class Sharing(NamedTuple):
    """`apply` rewrites the body, which then takes a `Team` and `_Flags` too."""

    mapping: WarpMapping
    apply: Callable[[], None]


def find_sharing(module: Module, body: Function, nest: Nest) -> Sharing | None:
    """There is one only if it leaves the lanes no long loop to repeat."""
    candidates = Candidates(module, body)
    team, flags = Team.of_parameters(), _Flags(Value(PRED), Value(PRED), Value(PRED))
    loops: dict[Loop, _SharedLoop] = {}
    pending = [loop for loop in candidates.loops if not loop.parent]
    while pending:
        loop = pending.pop()
        found = _share(candidates.iteration(loop), nest, team, flags)
        if isinstance(found, _SharedLoop):
            loops[loop] = found
        elif loop.children or found is TOO_SHORT:
            pending += loop.children
        else:
            return None
    if not loops:
        return None

    def apply() -> None:
        body.params.extend([*team, *flags])
        jobs = [Job(loop, own.plan, partial(own.share, nest), _MOST_TRIPS) for loop, own in loops.items()]
        add_guards(module, body, jobs)
        shared = {inst for own in loops.values() for inst in own.insts}
        writers = ops.StoreUnified, ops.MemoryOp, ops.Atomic
        rewrite(module, body, writers, lambda b, inst: None if inst in shared else _repeat(b, inst, team))

    mapping = WarpMapping(
        frozenset(access.inst.offset for own in loops.values() for access in own.tests.unknown),
        frozenset(access.inst.offset for own in loops.values() for access in own.tests.distant),
        any(own.coalescing for own in loops.values()),
        any(a.alignment == VECTOR for own in loops.values() if not own.coalescing for a in own.plan.accesses),
        any(own.tiles and not own.tiles.are_always_wanted for own in loops.values()),
        _ARGMAX_TRIPS
        if any(isinstance(r, Argmax) for own in loops.values() for r in own.plan.reductions)
        else _PLAIN_TRIPS,
        reduce(operator.or_, (own.room for own in loops.values())),
        -(-sum(own.chained.chain.ordered.size() + 1 for own in loops.values() if own.chained) // len(loops)),
        max(own.unroll_factor for own in loops.values()),
        _COARSENING if any(own.coarsened for own in loops.values()) else 1,
    )
    return Sharing(mapping, apply)


def _share(iteration: Iteration, nest: Nest, team: Team, flags: _Flags) -> _SharedLoop | Serial:
    """Only if a guard can test its stores."""
    plan = normalise(iteration, _SHORT, is_launched=False)
    if isinstance(plan, Serial):
        return plan
    has_failed, chain = _without_nan_exits(plan), None
    if isinstance(reductions := find_reductions(plan, nest.fast_math), Serial):
        if (nest.fills_the_card and _goes_down_a_column(plan)) or not (chain := find_chain(plan)):
            return reductions
        reductions = [chain, *chain.notes]
    plan.use_reductions(reductions)
    if not chain and not has_failed and (flag := _without_nan_exits(plan)):  # a maximum may have added such exits
        has_failed = flag
        plan.use_reductions([*reductions, OperatorReduction(flag, Operator(ops.Binary(ElemType.I32, 1, "or")))])
    counters = [] if plan.inner_loops or chain or nest.has_histograms else _own_counters(plan, nest.fast_math)
    if counters is None:
        return Serial("its stores go to addresses that depend on data")
    if plan.trips.unsettled:
        return Serial("its data may end it early")
    # The updates of a histogram commute, and the host uses warps only if nothing else reaches its counters.
    tested = [access for access in plan.accesses if not access.histogram]
    known = [a for a in tested if a.writes or (plan.evolution.affine(a.address) and a.length.bits)]
    groups = _groups(plan, known)
    if groups is None or any(g.writes and not g.is_promoted and not g.address.step.terms for g in groups):
        return Serial("its stores do not move by a fixed step")
    tests = _Tests.of(plan, known, groups, counters)
    if not tests.unknown:
        hoist_loads(plan, groups, tests.near)
    if not all(chain.take_stores() for chain in reductions if isinstance(chain, Chain)):
        return Serial("it loads after it has stored a running value")
    return _SharedLoop(plan, team, flags, tests, has_failed.next if has_failed else None)


def _without_nan_exits(plan: Plan) -> Carried | None:
    flag = defer_nan_exits(plan.evolution, plan.trips.unsettled) if plan.trips.unsettled else None
    if flag:
        plan.analyse()
    return flag


def _own_counters(plan: Plan, fast_math: bool) -> list[AccessGroup] | None:
    """Makes atomic the updates of a histogram that belongs to one iteration of the nest, if its keys have a range.

    Gives its counters, or None if the updates do not commute with each other.
    """
    keyed = [access for access in plan.accesses if access.writes and not plan.evolution.affine(access.address)]
    groups = find_groups(plan.evolution, keyed)
    if not groups or any(group.address.step.terms for group in groups):
        return []
    if find_histograms(plan.evolution, {store.address for store in keyed}, fast_math):
        plan.analyse()
    for group in groups:  # like a promoted scalar, it may meet itself and nothing else
        group.is_promoted = True
    return groups if len({access.histogram for access in plan.accesses} - {""}) == 1 else None


def _goes_down_a_column(plan: Plan) -> bool:
    steps = (address.step.as_number for a in plan.accesses if (address := plan.evolution.affine(a.address)))
    return any(step is None or abs(step) > _LONGEST_STEP for step in steps)


def _groups(plan: Plan, accesses: list[Access]) -> list[AccessGroup] | None:
    groups = find_groups(plan.evolution, accesses)
    return None if groups is None else [*groups, *promoted_groups(plan.evolution, plan.promoted)]


class _Tests(NamedTuple):
    """The `groups` are of the accesses that have a closed form. The `near` ones leave out the `distant` loads."""

    groups: list[AccessGroup]
    near: list[AccessGroup]
    distant: list[Access]
    unknown: list[Access]  # the other loads

    @staticmethod
    def of(plan: Plan, known: list[Access], groups: list[AccessGroup], counters: list[AccessGroup]) -> _Tests:
        unknown = [access for access in plan.accesses if access not in known and not access.writes]
        written = [group.address for group in (*groups, *counters) if group.writes]
        distant = [a for a in known if not a.writes and not _is_near(plan.evolution.affine(a.address), written)]
        near = _groups(plan, [access for access in known if access not in distant])
        near = groups if near is None else near
        return _Tests([*groups, *counters], [*near, *counters], distant if written else [], unknown)


class _SharedLoop:
    """See `defer_nan_exits` for `has_failed`."""

    def __init__(self, plan: Plan, team: Team, flags: _Flags, tests: _Tests, has_failed: Held | None) -> None:
        self.plan, self._team, self._flags, self.tests, self._has_failed = plan, team, flags, tests, has_failed
        chain = next((reduction for reduction in plan.reductions if isinstance(reduction, Chain)), None)
        rerolled = reroll(plan)
        self.unroll_factor = rerolled.factor if rerolled else 1
        self.chained = chain and ChainedLoop(plan, chain, rerolled)
        if self.chained:
            self._body = self.chained.body
        else:
            self._body = build_rerolled(plan, rerolled) if rerolled else plan.without_side_exits("shared")
        own = {access.inst: op for access in plan.accesses if isinstance(op := access.inst.op, ops.MemoryAccess)}
        self.tiles = None if rerolled or chain else find_tiles(plan, own)
        self.coalescing = find_coalescing(plan, self._body, self.unroll_factor)
        # With one byte or two in flight for each thread, memory would mostly stand idle.
        loads = [op for op in own.values() if isinstance(op, ops.LoadUnified)]
        is_light = rerolled and len(rerolled.insts) <= _COARSENED_OPS and not plan.reductions
        self.coarsened = rerolled if is_light and loads and all(op.size < WORD for op in loads) else None
        self.insts: list[Inst] = []  # those that `share` has built for the lanes to share

    @property
    def room(self) -> Room:
        room = Room(WORD * min(sum(word_count(identity.type) for identity in self.plan.identities), MOST_EXCHANGED))
        if user := self.chained or self.tiles:
            room |= user.room
        return room | Room(fewest_lanes=WARP) if self.coalescing else room

    def share(self, nest: Nest, scope: Scope, count: Value, give_up_if: GiveUpIf) -> tuple[Value, Sequence[Value]]:
        b, plan, team = scope.b, self.plan, self._team
        trips = b.resize(count, I32)
        is_empty = b.apply("eq", trips, 0) if plan.trips.exits else constant(PRED, 0)
        give_up_if(b.any(b.negate(team.is_several(b)), is_empty))

        def test(groups: list[AccessGroup]) -> list[Value]:
            give_up_if(b.apply("lt_u", trips, _FEWEST_TRIPS))
            tests = build_tests(plan.evolution, scope.extended(), groups, count)
            give_up_if(b.negate(b.all(tests.in_bounds, tests.independent)))
            return []

        groups, near, *_ = self.tests
        if self._has_failed is not None or not nest.is_tested:
            test(groups)
        elif any(group.writes for group in groups):  # the launch's own test has seen to the bounds
            is_plain = _are_plainly_independent(near)
            b.either(self._flags.is_apart, lambda: [] if is_plain else test(near), lambda: test(groups))
        team.meet(b)
        first_new = len(b.function.blocks)
        state = self._run(scope, b.mul(trips, self.unroll_factor))
        self.insts += (inst for block in b.function.blocks[first_new:] for inst in block.insts)
        team.meet(b)
        if state:
            state = plan.settled(b, team.combined(b, state, plan.combine))
            if nest.may_trap:
                team.end_if_broken(b)
        if self._has_failed is not None:
            give_up_if(b.apply("ne", plan.outputs(scope, count, state, [self._has_failed])[self._has_failed], 0))
        return count, state

    def _run(self, scope: Scope, count: Value) -> list[Value]:
        b, plan, team, tiles = scope.b, self.plan, self._team, self.tiles
        if self.chained:
            return self.chained.run(scope.extended(), team, count)

        def plain() -> list[Value]:
            first = self._run_coarsened(scope, self.coarsened, count) if self.coarsened else team.lane
            return plan.run_each(scope.extended(), self._body, (first, count, team.size))

        def coalesced() -> list[Value]:
            assert self.coalescing
            self.coalescing.run(scope, team.lane, count, team.size)
            return []

        def untiled() -> list[Value]:
            return b.either(self._flags.is_coalesced, coalesced, plain) if self.coalescing else plain()

        if not tiles:
            return untiled()
        tiled = partial(tiles.run, scope.extended(), team, (constant(I32, 0), count, team.size))
        return tiled() if tiles.are_always_wanted else b.either(self._flags.is_tiled, tiled, untiled)

    def _run_coarsened(self, scope: Scope, rerolled: Rerolled, count: Value) -> Value:
        """Runs the whole rounds. Gives the lane's next iteration."""
        b, team = scope.b, self._team
        body = build_rerolled(self.plan, rerolled, coarsening=_COARSENING, is_for_team=True)
        each = b.mul(team.size, _COARSENING)
        whole = b.apply("and", count, b.sub(constant(I32, 0), each))
        with b.count(team.lane, whole, each) as first:
            self.plan.run(scope.extended(), body, first, (), team.size)
        return b.add(whole, team.lane)


def _is_near(address: Polynomial | None, others: list[Polynomial]) -> bool:
    return any(address and address.width == x.width and (address - x).as_number is not None for x in others)


def _are_plainly_independent(groups: list[AccessGroup]) -> bool:
    """A long step could come round to the same address, past iterations whose accesses are skipped."""
    if not any(group.writes for group in groups):
        return True
    first, width = groups[0], max(group.high for group in groups) - min(group.low for group in groups)
    is_one_place = all((group.memory, group.address) == (first.memory, first.address) for group in groups)
    return is_one_place and width <= abs(first.address.step.as_number or 0) <= (1 << 32) // _MOST_TRIPS


def _repeat(b: Builder, inst: Inst, team: Team) -> list[Value] | None:
    def meet() -> None:
        with b.when(team.is_several(b)):
            team.meet(b)

    if isinstance(inst.op, ops.MemoryOp) and inst.op.kind == "size":
        return None
    meet()
    if isinstance(inst.op, ops.StoreUnified):
        return None
    # An update, or a copy that overlaps itself, cannot be made twice.
    with b.when(b.apply("eq", team.lane, 0)):
        b.do(inst.op, *inst.args)
    meet()
    return [constant(result.type, 0) for result in inst.results]  # nothing reads a histogram's old count
