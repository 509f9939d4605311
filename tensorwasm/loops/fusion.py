"""Loop fusion: adjacent parallel loops that go through one array run as one launch, which then reads it only once.

    for (i...) y[i] = a * x[i];   for (i...) sum += y[i];      becomes      for (i...) sum += y[i] = a * x[i];

LLVM unrolls each loop in its own way, so an iteration of the fused loop has as many iterations of each *member* as keep
them in step. The fused loop is built as a function of its own, and is planned like any other. Its iterations keep the
order of the members, so fusing is right if those iterations are independent, and if the later members may pass the
serial code in between (`look_ahead.py`). If not, each loop runs on its own.

The first member's guard launches the fused loop. It leaves each later guard the count of iterations that have run, and
the totals of its reductions. So all the serial code still runs, and computes whatever lives on after the loops.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from ..abi.costs import FEWEST_TRIPS
from ..analysis.flows import closure
from ..analysis.loops import Loop
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder, splice
from ..ir.core import Block, Effect, Function, Inst, Value, constant, signed
from ..ir.types import BITS, I32, I64
from ..passes.simplify import simplify
from .distances import reads_ahead
from .footprints import accesses_of
from .grid import GridRun, Inside
from .guards import GiveUpIf, ParallelRun, RunResult
from .load_motion import hoist_loads
from .look_ahead import LookAhead, Member, Stream, array_of, look_ahead
from .plan import Plan
from .planner import Planner
from .promote import NEARBY
from .reductions import OperatorReduction

_MOST_MEMBERS, _MOST_REPEATS = 4, 16
_MOST_OPS = 600  # of a fused iteration. A longer one is not bound by memory, and would take long to compile
_MOST_WAY_OPS = 1000
_FOLLOWED = (ops.MemoryAccess, ops.TrapIf, ops.Jump, ops.Branch, ops.Switch)  # beside what has no effect


class Fusion:
    """The `loops` are in the order in which they run."""

    def __init__(self, loops: Sequence[Loop], members: Sequence[Member], ahead: LookAhead, fused: _Fused) -> None:
        self.loops = loops
        self._members, self._ahead, self._fused = members, ahead, fused

    def run(
        self, loop: Loop, name: str, alone: ParallelRun, scope: Scope, count: Value, give_up_if: GiveUpIf
    ) -> RunResult:
        """Builds the parallel run of one member. `alone` is what it does if it is not fused."""
        b, place = scope.b, self.loops.index(loop)
        nothing = [constant(I64, 0), *self._members[place].plan.identities]
        if place == 0:
            self._launch(b, name)
        names = [(self, place, number) for number in range(len(nothing))]
        b.variables.initial.update(zip(names, nothing, strict=True))
        left = [b.variables.read(own, b.block, value.type) for own, value in zip(names, nothing, strict=True)]
        b.variables.write(names[0], b.block, nothing[0])

        def unfused() -> list[Value]:
            done, totals = alone(scope.extended(), count, give_up_if)
            return [done, *totals]

        done, *totals = b.either(b.apply("ne", left[0], 0), lambda: left, unfused)
        return done, totals

    def _launch(self, b: Builder, name: str) -> None:
        """Leaves each member its count and its totals, unless it declines."""
        (function, run, results), after = self._fused, b.new_block()
        plan = run.plan

        def decline_if(condition: Value) -> None:
            b.leave_if(condition, after)

        count, *inputs = splice(b, *self._ahead)[0]
        decline_if(b.apply("eq", count, 0))
        arguments = Scope(b, dict(zip(function.params, (count, *inputs), strict=True)))
        scope = Scope(b, {param: arguments(value) for param, value in plan.iteration.inputs.items()})
        decline_if(b.apply("ne", plan.trips.count(scope, run.most_trips), count))
        _, accumulators = run.build_launch(f"{name}$fused", FEWEST_TRIPS, Inside(), scope, count, decline_if)
        outputs = plan.outputs(scope, count, accumulators, results)
        totals = map(outputs.__getitem__, results)
        for place, member in enumerate(self._members):
            left = [b.mul(count, member.repeats), *(next(totals) for _ in member.plan.identities)]
            for number, value in enumerate(left):
                b.variables.write((self, place, number), b.block, value)
        b.fall_into(after)


def find_fusions(planner: Planner, siblings: Sequence[Loop], runs: Mapping[Loop, GridRun]) -> Iterator[Fusion]:
    """Among loops that have the same parent. Those with `runs` are parallel as they stand."""
    plans = {loop: run.plan for loop, run in runs.items() if _may_be_fused(run.plan)}
    siblings = sorted(siblings, key=lambda loop: planner.candidates.position(loop.header))
    for place, first in enumerate(siblings):
        chain = _find_chain(planner, siblings[place:], plans) if first in plans else []
        # A loop that keeps the others from being fused may yet start a chain of its own.
        attempts = (_fuse(planner, chain[:length]) for length in range(len(chain), 1, -1))
        if fusion := next(filter(None, attempts), None):
            yield fusion
            plans = {loop: plan for loop, plan in plans.items() if loop not in fusion.loops}


def _may_be_fused(plan: Plan) -> bool:
    iteration = plan.iteration
    is_plain = not (plan.inner_loops or plan.promoted or plan.globals or iteration.predictions or iteration.limits)
    reduces_plainly = all(isinstance(reduction, OperatorReduction) for reduction in plan.reductions)
    is_affine = all(plan.is_table(access) or plan.evolution.affine(access.address) for access in plan.accesses)
    return is_plain and reduces_plainly and is_affine and plan.groups is not None


class _Link(NamedTuple):
    loop: Loop
    pace: Fraction  # its iterations for each of the first loop's
    way: list[Block]


def _find_chain(planner: Planner, siblings: Sequence[Loop], plans: Mapping[Loop, Plan]) -> list[_Link]:
    chain = [_Link(siblings[0], Fraction(1), [])]
    for loop in siblings[1:]:
        last = chain[-1].loop
        paces = ((link, _pace(plans[link.loop], plans[loop])) for link in chain if loop in plans)
        if pace := next((link.pace * own for link, own in paces if own), None):
            if len(chain) == _MOST_MEMBERS or not (way := _way_between(planner, last, plans[last], loop)):
                break
            chain.append(_Link(loop, pace, way))
        elif not _carries_on(planner, last, loop):
            break
    return chain


def _pace(one: Plan, other: Plan) -> Fraction | None:
    """The other's iterations for each of the one's, if that keeps them in step through an array that both reach."""
    for first, second in ((a.address, b.address) for a in one.groups or () for b in other.groups or ()):
        steps = first.step.as_number or 0, second.step.as_number or 0
        is_near = abs(first.constant_term - second.constant_term) <= NEARBY
        if steps[0] * steps[1] > 0 and is_near and array_of(one, first) == array_of(other, second):
            return Fraction(*steps)
    return None


def _carries_on(planner: Planner, before: Loop, loop: Loop) -> bool:
    """Whether its start depends on how far the loops since that one have come, as a remainder's does."""
    params = {param for block in planner.candidates.between(before.header, loop.header) for param in block.params}
    return not params.isdisjoint(backward_slice(loop.entry_edges[0].args, ())[1])


def _way_between(planner: Planner, before: Loop, plan: Plan, loop: Loop) -> list[Block] | None:
    """The blocks on the paths from the one's last test to the other's preheader that a look-ahead can follow."""
    if not (test := plan.iteration.last_test):
        return None
    own, between = set(before.blocks()), planner.candidates.between(before.header, loop.header)
    blocks = [block for block in between if block not in own and all(map(_can_follow, block.insts))]
    successors = {block: [edge.target for edge in block.edges] for block in blocks}
    predecessors: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        for target in filter(predecessors.__contains__, successors[block]):
            predecessors[target].append(block)
    preheaders = [block for block in blocks if loop.entry_edges[0] in block.edges]
    onward, back = closure([test.exit.target], successors), closure(preheaders, predecessors)
    way = [block for block in blocks if block in onward and block in back]
    return way if sum(len(block.insts) for block in way) <= _MOST_WAY_OPS else None


def _can_follow(inst: Inst) -> bool:
    return inst.op.effect is Effect.PURE or isinstance(inst.op, _FOLLOWED)


class _Fused(NamedTuple):
    """The `function` has the fused loop. Its `run` has the members' totals as these `results`."""

    function: Function
    run: GridRun
    results: list[int]


def _fuse(planner: Planner, chain: Sequence[_Link]) -> Fusion | None:
    members, scale = [], math.lcm(*(link.pace.denominator for link in chain))
    for link in chain:
        run = planner.plan(link.loop).result  # afresh, since a kernel may have reordered the accesses
        assert isinstance(run, GridRun)
        hoist_loads(run.plan, run.plan.groups or ())
        members.append(Member(run.plan, int(link.pace * scale), link.way))
    size = sum(member.repeats * member.plan.iteration.function.size() for member in members)
    if size > _MOST_OPS or any(member.repeats > _MOST_REPEATS for member in members):
        return None
    inputs = list(dict.fromkeys(value for member in members for value in member.plan.iteration.inputs.values()))
    fused = _plan_fused(planner, _build_fused(members, inputs))
    ahead = look_ahead(members, inputs) if fused else None
    return Fusion([link.loop for link in chain], members, ahead, fused) if fused and ahead else None


def _plan_fused(outer: Planner, function: Function) -> _Fused | None:
    planner = Planner(outer.c, outer.callees, function)
    (loop,) = planner.candidates.loops
    run, graph = planner.plan_iteration(planner.outline(loop))
    if (
        not isinstance(run, GridRun)
        or not graph
        or not _may_be_fused(run.plan)
        or reads_ahead(graph.plan, graph.groups)
    ):
        return None
    run.is_optional = True
    nexts = {param: own.next for param, own in zip(loop.header.params, run.plan.iteration.locals, strict=True)}
    totals = next(inst.args for inst in function.insts() if isinstance(inst.op, ops.Return))
    return _Fused(function, run, [nexts[total] for total in totals]) if all(t in nexts for t in totals) else None


class _Place(NamedTuple):
    """Where an access of the fused iteration comes from, and the bytes that it reaches in its stream."""

    member: Member
    repeat: int
    stream: Stream | None
    start: int
    size: int
    width: int  # of its address, in bits

    def distance_to(self, other: _Place) -> int | None:
        """In bytes, if both are in one stream."""
        is_known = self.stream and self.stream == other.stream
        return signed((other.start - self.start) % 2**self.width, self.width) if is_known else None

    def is_same(self, other: _Place) -> bool:
        return self.distance_to(other) == 0 and self.size == other.size

    def may_meet(self, other: _Place) -> bool:
        """Once the look-ahead has passed, the iterations of a member are independent, and other streams lie apart."""
        if self.member is other.member:
            return self.repeat == other.repeat
        return (distance := self.distance_to(other)) is not None and -other.size < distance < self.size


def _build_fused(members: Sequence[Member], inputs: Sequence[Value]) -> Function:
    """Its parameters are the count and those inputs. It gives the state of each reduction."""
    first, identities = members[0].plan.iteration, [value for member in members for value in member.plan.identities]
    types = [I64, *(value.type for value in inputs)], [value.type for value in identities]
    b = Builder(first.module, Function("fused", *types, first.function.traits))
    b.offset, (count, *params) = first.offset, b.function.params
    counter = I64 if any(member.plan.strides.width == 64 for member in members) else I32  # so addresses stay affine
    own, stop = dict(zip(inputs, params, strict=True)), b.resize(count, counter)
    header, after = b.new_block([counter, *types[1]]), b.new_block()
    number, *totals = b.fall_into(header, [constant(counter, 0), *identities])
    b.leave_if(b.apply("ge_u", number, stop), after)
    places: dict[Inst, _Place] = {}
    states, updated = iter(totals), []
    for member in members:
        plan, body = member.plan, member.plan.without_side_exits("member")
        scope = Scope(b, {param: own[value] for param, value in plan.iteration.inputs.items()})
        state = [next(states) for _ in plan.identities]
        for repeat in range(member.repeats):
            start, row = len(b.function.blocks), b.add(b.mul(number, member.repeats), repeat)
            state = plan.run(scope.extended(), body, row, state)
            built = accesses_of(inst for block in b.function.blocks[start:] for inst in block.insts)
            places.update(zip((access.inst for access in built), _places_of(member, repeat), strict=True))
        updated += state
    b.jump(header, [b.add(number, 1), *updated])
    b.block = after
    b.return_(*totals)
    simplify(function := b.finish())
    straight = (block for block in function.blocks if places.keys() <= set(block.insts))
    if (block := next(straight, None)) and all(isinstance(inst.op, ops.MemoryAccess) for inst in places):
        function.substitute(_sink_stores(block, places))
    return function


def _places_of(member: Member, repeat: int) -> Iterator[_Place]:
    for access in member.plan.accesses:
        address, size = member.plan.evolution.affine(access.address), access.length.bits or 0
        width = BITS[access.address.type]
        if not address or not (stream := member.stream(access.memory, address)):
            yield _Place(member, repeat, None, 0, size, width)
        else:
            moved = repeat * (address.step.as_number or 0)
            yield _Place(member, repeat, stream, address.constant_term + access.offset + moved, size, width)


def _sink_stores(block: Block, places: Mapping[Inst, _Place]) -> dict[Value, Value]:
    """Moves the stores behind the loads, so that those are in flight together and the iteration can be re-rolled.

    A store that is overwritten goes, and so does a load of what is known already. Gives the values of those loads.
    """
    insts, waiting, loads, forwarded = list[Inst](), list[Inst](), list[Inst](), {}
    for inst in block.insts[:-1]:
        if not (place := places.get(inst)):
            insts.append(inst)
        elif not inst.results:
            waiting = [*(store for store in waiting if not places[store].is_same(place)), inst]
        elif known := _known_value(inst, places, loads, waiting):
            forwarded[inst.result] = known
        else:
            if any(places[store].may_meet(place) for store in waiting):
                insts, waiting, loads = insts + waiting, [], []
            insts.append(inst)
            loads.append(inst)
    block.insts[:-1] = insts + waiting
    return forwarded


def _known_value(load: Inst, places: Mapping[Inst, _Place], loads: list[Inst], stores: list[Inst]) -> Value | None:
    """What it would get after those loads and then those stores."""
    place, type = places[load], load.result.type
    met = [store for store in stores if places[store].may_meet(place)]
    source = met[-1] if met else next((other for other in loads if places[other].is_same(place)), None)
    if not source or not places[source].is_same(place) or BITS[type] != 8 * place.size:
        return None
    value = source.result if source.results else source.args[1]
    return value if value.type is type else None
