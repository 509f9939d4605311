"""Looks ahead from the start of a loop, to see whether the loops that follow it may run along with it (`fusion.py`).

Serial code lies between two loops: the iterations that are left over from the fused ones, a remainder loop, and the
tests that LLVM has put before the next loop. Fusing moves the later loop ahead of all that. So the guard first goes
through a copy of that code which touches no memory, and only notes which bytes it would touch. The loops are fused if:

- The copy arrives at the next loop within a few steps, and nothing on the way would trap.
- Each loop passes its own test, and has at least its share of the fused iterations, and not many more.
- No later loop stores where earlier code loads or stores, nor loads where earlier code stores. Only the accesses that
  go through one array in step are exempt, since the fused loop's own test sees to those.

If any of this depends on a value that is loaded or summed on the way, there is no look-ahead, and so no fusion.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from ..abi.costs import FEWEST_TRIPS
from ..analysis.flows import closure
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, Variable, copy_blocks, rewrite
from ..ir.core import Block, Edge, Function, Inst, Termination, Value, constant
from ..ir.types import I32, I64, PRED
from ..passes.addresses import effective_address, fits, memory_size
from ..passes.simplify import simplify
from ..passes.slicing import keep_only
from .footprints import MAX_ADDRESS, Access, Footprint, accesses_of, build_tests
from .iteration import SIDE_EXIT
from .plan import Plan

_MOST_LEFT = 16  # iterations of a loop, which one thread runs after the fused ones
_MOST_STEPS = FEWEST_TRIPS // 2  # iterations of all the loops on the way, so that none of them is launched

Stream = tuple[Hashable, int]  # an array, and by how many bytes a fused iteration moves through it


def array_of(plan: Plan, address: Polynomial) -> Hashable:
    """Where the address starts, but for a constant. It is in the function's own values, so loops can be compared."""
    inputs, unknowns = plan.iteration.inputs, plan.evolution.unknowns

    def factors(monomial: Iterable[int]) -> Hashable:
        return frozenset(Counter(inputs.get(value, value) for value in map(unknowns.value, monomial)).items())

    return frozenset((factors(monomial), coefficient) for monomial, coefficient in address.start.terms if monomial)


class Member(NamedTuple):
    """One of the loops to fuse. Its plan is flat, carries nothing but reductions, and is tested by its guard."""

    plan: Plan
    repeats: int  # so many of its iterations make one of the fused loop
    way: list[Block]  # from the exit of the loop before it to its own preheader, in dominance order

    def stream(self, memory: int, address: Polynomial) -> Stream | None:
        step = address.step.as_number
        return ((memory, array_of(self.plan, address)), step * self.repeats) if step else None


class LookAhead(NamedTuple):
    """The `function` gives the count of fused iterations, or 0, and then the wanted values."""

    function: Function
    arguments: list[Value]  # from before the first loop


def look_ahead(members: Sequence[Member], wanted: Sequence[Value]) -> LookAhead | None:
    """The `wanted` values are those that the loops take in."""
    found = _Builder(members[0].plan).build(members, wanted)
    return None if found.function.has(ops.Unknown) else found


class _Touched(NamedTuple):
    """Bytes that earlier code reaches. There are none if `low` is MAX_ADDRESS."""

    memory: int
    writes: bool
    low: Value
    high: Value
    stream: Stream | None = None


class _Span:
    """The lowest and the highest address of some accesses that are like this one."""

    def __init__(self, b: Builder, like: Access) -> None:
        self._b, self._like = b, like
        self._lowest, self._highest = Variable(b, constant(I64, MAX_ADDRESS)), Variable(b, constant(I64, 0))

    def note(self, access: Inst) -> list[Value]:
        """In place of the access."""
        assert isinstance(access.op, ops.MemoryAccess)
        b, address = self._b, effective_address(self._b, access.args[0], access.op.offset)
        self._lowest.set(b.apply("min_u", self._lowest.get(), address))
        self._highest.set(b.apply("max_u", self._highest.get(), address))
        return [b.emit(ops.Unknown(result.type)) for result in access.results]

    def is_in_bounds(self) -> Value:
        return fits(self._b, self._highest.get(), self._like.length, memory_size(self._b, self._like.memory))

    def touched(self) -> _Touched:
        high = self._b.add(self._highest.get(), self._like.length)
        return _Touched(self._like.memory, self._like.writes, self._lowest.get(), high)


def _sources(start: Edge, way: list[Block]) -> dict[Value, list[Value]]:
    """What each value that is defined on the way comes from."""
    sources = {result: inst.args for block in way for inst in block.insts for result in inst.results}
    sources |= {param: [] for block in way for param in block.params}
    for edge in (start, *(edge for block in way for edge in block.edges)):
        for param, arg in zip(edge.target.params, edge.args, strict=True):
            sources.get(param, []).append(arg)
    return sources


class _Builder:
    """A `TrapIf` stands for giving up, until the function is complete."""

    def __init__(self, first: Plan) -> None:
        self._b = b = Builder(first.iteration.module, Function("look_ahead", (), ()))
        b.offset = first.iteration.offset
        self._values: dict[Value, Value] = {}  # for each of the original function's
        self._arguments: list[Value] = []
        self._touched: list[_Touched] = []
        self._steps = Variable(b, constant(I32, 0))

    def build(self, members: Sequence[Member], wanted: Sequence[Value]) -> LookAhead:
        b, fused = self._b, None
        for member, following in zip(members, (*members[1:], None), strict=True):
            scope = Scope(b, {param: self._own(value) for param, value in member.plan.iteration.inputs.items()})
            count = member.plan.trips.count(scope)
            fused = fused or b.apply("div_u", count, member.repeats)
            self._test(member, scope, count, done := b.mul(fused, member.repeats))
            if following and done is not count:
                self._note_rest(member, scope, count, done)
            if following:
                self._follow(self._leave(member.plan, scope, count), following.way)
        assert fused
        results = [fused, *map(self._own, wanted)]
        b.return_(*results)
        function, nothing = b.finish(), Block()
        function.results = tuple(value.type for value in results)
        nothing.insts.append(Inst(ops.Return(), [constant(type, 0) for type in function.results]))

        def give_up(b: Builder, inst: Inst) -> list[Value]:
            b.leave_if(inst.args[0], nothing)
            return []

        rewrite(b.module, function, ops.TrapIf, give_up)
        keep_only(function, lambda inst: isinstance(inst.op, ops.Return))
        simplify(function)
        return LookAhead(function, self._arguments)

    def _own(self, value: Value) -> Value:
        """Whatever is not computed on the way comes from before the first loop."""
        if value.bits is None and value not in self._values:
            self._b.function.params.append(self._values.setdefault(value, Value(value.type)))
            self._arguments.append(value)
        return self._values.get(value, value)

    def _require(self, *conditions: Value) -> None:
        self._b.trap_if(self._b.negate(self._b.all(*conditions)), SIDE_EXIT)

    def _test(self, member: Member, scope: Scope, count: Value, done: Value) -> None:
        b, plan, earlier = self._b, member.plan, list(self._touched)
        self._require(b.apply("ne", done, 0), b.apply("le_u", b.sub(count, done), _MOST_LEFT))
        tests = build_tests(plan.evolution, scope, plan.groups or (), count)
        self._require(tests.in_bounds, tests.independent)
        for group in plan.groups or ():
            own, stream = Footprint(plan.evolution, scope, group, done), member.stream(group.memory, group.address)
            for other in earlier:
                is_exempt = other.memory != group.memory or (stream and stream == other.stream)
                if (other.writes or group.writes) and not is_exempt:
                    self._require(b.any(b.apply("le_u", own.high, other.low), b.apply("le_u", other.high, own.low)))
            self._touched.append(_Touched(group.memory, group.writes, own.low, own.high, stream))

    def _note_rest(self, member: Member, scope: Scope, count: Value, done: Value) -> None:
        """The bytes of the iterations that are left over."""
        b, plan = self._b, member.plan
        for group in plan.groups or ():
            whole = Footprint(plan.evolution, scope, group, count)
            travel = b.mul(done, whole.step)
            low, high = b.add(whole.low, b.apply("max_s", travel, 0)), b.add(whole.high, b.apply("min_s", travel, 0))
            low = b.select(b.apply("eq", done, count), constant(I64, MAX_ADDRESS), low)
            self._touched.append(_Touched(group.memory, group.writes, low, high))

    def _leave(self, plan: Plan, scope: Scope, count: Value) -> Edge:
        """Steps over a loop, which must end at its last test. Gives the edge by which it does."""
        b, test = self._b, plan.iteration.last_test
        assert test
        totals = [b.emit(ops.Unknown(identity.type)) for identity in plan.identities]
        outputs = plan.outputs(scope, count, totals, [test.goes_on, *test.outputs.values()])
        self._require(b.negate(outputs[test.goes_on]))
        self._values |= {value: outputs[held] for value, held in test.outputs.items()}
        return test.exit

    def _follow(self, start: Edge, way: list[Block]) -> None:
        b, inside, sources = self._b, set(way), _sources(start, way)
        for value in (value for block in way for inst in block.insts for value in inst.uses() if value not in sources):
            self._own(value)
        args = [*map(self._own, start.args)]
        copies, astray, arrived = copy_blocks(way, self._values), b.new_block(), b.new_block()
        for block, copy in copies.items():
            ends = zip(block.edges, copy.edges, strict=True)
            elsewhere = arrived if block is way[-1] else astray
            copy.insts[-1].edges = [new if old.target in inside else Edge(elsewhere) for old, new in ends]
        b.function.blocks += copies.values()
        spans: dict[Hashable, _Span] = {}
        span_of: dict[Inst, _Span] = {}
        twins = {old: new for block in way for old, new in zip(block.insts, copies[block].insts, strict=True)}
        for access in accesses_of(twins):
            # Addresses that are computed from the same values are most likely in one array.
            roots = frozenset(v for v in closure([access.address], sources) if v not in sources and v.bits is None)
            key = roots, access.memory, access.writes, access.length
            span_of[twins[access.inst]] = spans.get(key) or spans.setdefault(key, _Span(b, access))
        b.jump(copies[start.target], args)

        for header in (copy for copy in copies.values() if copy.termination):
            self._count_steps(header)
        b.rewrite_blocks(list(copies.values()), ops.MemoryAccess, lambda _, inst: span_of[inst].note(inst))
        b.block = astray
        b.trap_if(constant(PRED, 1), SIDE_EXIT)
        b.fall_into(arrived)
        for span in spans.values():
            self._require(span.is_in_bounds())
            self._touched.append(span.touched())

    def _count_steps(self, header: Block) -> None:
        b, body = self._b, header.insts
        b.block, header.insts, header.termination = header, [], Termination.FINITE
        self._steps.set(steps := b.add(self._steps.get(), 1))
        self._require(b.apply("le_u", steps, _MOST_STEPS))
        header.insts += body
