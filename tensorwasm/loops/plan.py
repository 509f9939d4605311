"""A loop that can run in parallel, as code generation sees it."""

from __future__ import annotations

import copy
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

from ..analysis.loops import find_loops
from ..analysis.polynomial import ITERATION
from ..analysis.scalar_evolution import INTEGERS, Guess
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder, copy_function, splice
from ..ir.core import Block, Function, Inst, TensorWasmOp, Value, constant
from ..ir.types import BITS, I32, I64, WARP, ValueType
from ..support.records import Record
from .evolution import Evolution
from .footprints import Access, accesses_of, find_groups, is_small_table, promoted_groups
from .iteration import Carried, Held
from .promote import LoopGlobal, PromotedRange
from .reductions import Argmax, Reduction, read_lane
from .rematerialise import replay
from .strides import Strides
from .temporaries import Temporary
from .trips import Trips

if TYPE_CHECKING:
    from .stages import Stage

_BYTES_IN_FLIGHT, _MOST_IN_FLIGHT, _MOST_OPS_IN_FLIGHT = 64, 8, 128  # for a thread


class Level(Record):
    """An inner loop that is part of the grid."""

    number: Value  # the parameter that says which of its iterations to run
    width: Value  # the input that says how many the grid has
    count: Held  # how many this row needs


class Plan:
    """A normalised iteration with its analyses. It builds the code of any iteration from that one's number.

    What the loop does to memory is left to a run-time test. `groups` has that in closed form, if the loop is flat
    enough to have one. It may take in more than the loop touches, unless `is_exact`.
    """

    def __init__(
        self,
        evolution: Evolution,
        fewest_trips: int,
        is_launched: bool,
        globals: list[LoopGlobal],
        promoted: list[PromotedRange],
        replayed: list[Carried],
    ) -> None:
        self.iteration = evolution.iteration
        self.fewest_trips = fewest_trips
        self.is_launched = is_launched  # or else the lanes of a warp share it
        self.globals = globals
        self.promoted = promoted
        self.replayed = replayed
        self.levels: list[Level] = []
        self.reductions: Sequence[Reduction] = []
        self.identities: list[Value] = []
        self.is_free_of_recurrences = False  # but for those reductions
        self.has_histograms = False
        self.is_split = False  # it is known to need what `may_be_split` allows
        self.is_pipelined = False  # as a wavefront
        self.stages: list[Stage] = []
        self.phases: dict[Inst, int] = {}  # of the accesses of a distributed loop, unless 0
        self.temporaries: list[Temporary] = []
        self._row_number: Value | None = None
        self._analyse(evolution)

    def copy(self) -> Plan:
        """Its iteration may be changed without changing this one's."""
        twin = copy.copy(self)
        twin.iteration, twin.levels = self.iteration.copy(), list(self.levels)
        if self.phases:
            twins = dict(zip(self.iteration.function.insts(), twin.iteration.function.insts(), strict=True))
            twin.phases = {twins[inst]: phase for inst, phase in self.phases.items()}
        twin.analyse()
        return twin

    @property
    def is_distributed(self) -> bool:
        return bool(self.stages or self.phases)

    @property
    def may_be_split(self) -> bool:
        """Whether the host may cut its iterations into runs, and launch each on its own."""
        if self.levels or self.iteration.frame or self.is_distributed or self.is_pipelined:
            return False
        if self.iteration.has_reloads:
            return False
        has_slots = any(isinstance(reduction, Argmax) for reduction in self.reductions)
        return not has_slots and (self.is_split or (bool(self.inner_loops) and self.groups is None))

    @property
    def only_searches(self) -> bool:
        """Whether nothing is left to do once its inspector has found the first side exit."""
        has_effects = self.reductions or self.iteration.frame or any(access.writes for access in self.accesses)
        return bool(self.trips.unsettled) and not has_effects and not self.inner_loops

    def is_table(self, access: Access) -> bool:
        """Whether it is tested as one small place that nothing may store to. In a restructured loop, something may."""
        return is_small_table(self.evolution, access) and not (self.is_split or self.is_distributed)

    def phase_of(self, access: Access) -> int:
        return self.phases.get(access.inst, 0)

    @property
    def earlier_phases(self) -> list[int]:
        """Those with stores, before the last."""
        return sorted({self.phase_of(access) for access in self.accesses if access.writes} - {0})

    @property
    def order(self) -> dict[Inst, tuple[int, int]]:
        """The `since` and `until` of each access; see `GroupRules`. One in a loop may come before all in that loop."""
        if not self._order:
            outermost = {block: loop.header for loop in self.inner_loops if not loop.parent for block in loop.blocks()}
            starts: dict[Block, int] = {}
            for block in self.iteration.function.blocks:
                starts[block] = 2 * len(self._order)
                for access in accesses_of(block.insts):
                    until = self._order.get(access.inst, (0, 2 * len(self._order) + 1))[1]
                    self._order[access.inst] = starts[outermost[block]] if block in outermost else until, until
        return self._order

    def new_temporary(self, type: ValueType) -> Temporary:
        self.temporaries.append(Temporary(len(self.temporaries), type))
        return self.temporaries[-1]

    def row_number(self) -> Value:
        """A parameter that counts the iterations from 0. The iteration gets one when it is first asked for."""

        def count(b: Builder) -> None:
            self._row_number = self.iteration.new_counter(b, I64)

        if not self._row_number:
            self.iteration.prepend(count)
            self.analyse()
        assert self._row_number
        return self._row_number

    def use_reductions(self, reductions: Sequence[Reduction]) -> None:
        self.reductions, self.is_free_of_recurrences = reductions, True
        self.identities = [identity for reduction in reductions for identity in reduction.identities]
        if any(isinstance(reduction, Argmax) for reduction in reductions):
            self.analyse()  # it may have added side exits

    def analyse(self) -> None:
        """After each change to the iteration."""
        self._analyse(Evolution(self.iteration))

    def _analyse(self, evolution: Evolution) -> None:
        function = self.iteration.function
        self.evolution = evolution
        self.trips = Trips(evolution)
        self.inner_loops = find_loops(function)
        self._strides: Strides | None = None
        self._is_triangular: bool | None = None
        self._order: dict[Inst, tuple[int, int]] = {}
        self.accesses = list(accesses_of(function.insts()))
        needs_inspector = self.trips.unsettled or self.levels or self.iteration.frame or function.has(ops.Atomic)
        needs_inspector = needs_inspector or self.is_distributed or self.is_split or self.is_pipelined
        groups = None if needs_inspector else find_groups(evolution, self.accesses)
        self.groups = None if groups is None else [*groups, *promoted_groups(evolution, self.promoted)]
        always = self.iteration.always_run()
        self.is_exact = all(
            is_small_table(evolution, access) or (access.inst in always and evolution.affine(access.address))
            for access in self.accesses
        )

    @property
    def strides(self) -> Strides:
        if not self._strides:
            width = max((BITS[access.address.type] for access in self.accesses), default=32)
            self._strides = Strides(Guess(self.evolution), width)
        return self._strides

    @property
    def latches(self) -> list[Inst]:
        """The branches and jumps that repeat an inner loop."""
        back_edges = {edge for loop in self.inner_loops for edge in loop.back_edges}
        ends = (block.insts[-1] for block in self.iteration.function.blocks)
        return [inst for inst in ends if not back_edges.isdisjoint(inst.edges)]

    @property
    def is_triangular(self) -> bool:
        """Whether an inner loop seems to end at a place that moves with the rows."""
        if self._is_triangular is None:
            tests = (inst.args[0] for inst in self.latches if inst.args and isinstance(inst.args[0].op, ops.Compare))
            sides = ([self.strides[arg] for arg in test.args] for test in tests if test.args[0].type in INTEGERS)
            self._is_triangular = any(ITERATION in (left - right).unknowns for left, right in sides)
        return self._is_triangular

    @property
    def inputs(self) -> list[Value]:
        """The iteration's parameters that are the same in all of them."""
        return [param for param in self.iteration.function.params if self.evolution.is_invariant(param)]

    def widths(self, scope: Scope, count: Value) -> list[Value]:
        """Sets each level's width to the larger of what the first and the last row need."""
        b, evolution = scope.b, self.evolution
        corners = [
            {carried.param: evolution.at(scope, carried, number) for carried in evolution.steps}
            for number in (constant(I64, 0), b.sub(count, 1))
        ]
        for level in self.levels:
            counts = [scope.extended(corner.items())(self.iteration[level.count]) for corner in corners]
            scope.known[level.width] = b.apply("max_u", *counts)
            corners[0][level.number], corners[1][level.number] = constant(I64, 0), b.sub(counts[1], 1)
        return [scope(level.width) for level in self.levels]

    def split(self, scope: Scope, number: Value) -> list[Value]:
        """The iteration of the outer loop and of each level. The last changes fastest, and all fit 32 bits together."""
        b, numbers = scope.b, []
        for level in reversed(self.levels):
            flat, width = b.resize(number, I32), b.resize(scope(level.width), I32)
            number = b.apply("div_u", flat, width)
            numbers.append(b.sub(flat, b.mul(number, width)))
        return [b.resize(value, I64) if self.levels else value for value in (number, *reversed(numbers))]

    def arguments(
        self, scope: Scope, number: Value, state: Sequence[Value], unused: Container[Value] = ()
    ) -> list[Value]:
        """For the iteration of that number, given the thread's accumulators."""
        row, *inner = self.split(scope, number)
        known = {param: scope(param) for param in self.inputs}
        known |= {level.number: value for level, value in zip(self.levels, inner, strict=True)}
        known |= {c.param: self.evolution.at(scope, c, row) for c in self.evolution.steps if c.param not in unused}
        known |= replay(self.evolution, scope, self.replayed, row) if self.replayed else {}
        for reduction, own in zip(self.reductions, self.share_out(state), strict=True):
            known.update(zip((carried.param for carried in reduction.carried), reduction.arguments(own), strict=True))
        return [known.get(param) or constant(param.type, 0) for param in self.iteration.function.params]

    def share_out(self, state: Sequence[Value]) -> list[list[Value]]:
        values = iter(state)
        return [[next(values) for _ in reduction.identities] for reduction in self.reductions]

    def combine(self, b: Builder, one: Sequence[Value], other: Sequence[Value]) -> list[Value]:
        each = zip(self.reductions, self.share_out(one), self.share_out(other), strict=True)
        return [value for reduction, *states in each for value in reduction.combine(b, *states)]

    def settled(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        pairs = zip(self.reductions, self.share_out(state), strict=True)
        return [value for reduction, own in pairs for value in reduction.settled(b, own)]

    def across_warp(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        """Combines the accumulators of a whole warp, by a butterfly."""
        lane = b.emit(ops.GridQuery("lane_id"))
        for level in range(WARP.bit_length() - 1):
            partner = b.apply("xor", lane, 1 << level)
            state = self.combine(b, state, [read_lane(b, partner, value) for value in state])
        return self.settled(b, state)

    def run(self, scope: Scope, body: Function, number: Value, state: Sequence[Value], *extra: Value) -> list[Value]:
        """Like `results_of`, but gives the new accumulators."""
        return self.updated(scope.b, state, self.results_of(scope, body, number, state, *extra), number)

    def results_of(
        self, scope: Scope, body: Function, number: Value, state: Sequence[Value], *extra: Value
    ) -> list[Value]:
        """Builds one iteration from `body`, a reshaped copy of the iteration's function.

        If the body has a parameter to spare, it gets the number.
        """
        used = {value for inst in body.insts() for value in inst.uses()}
        unused = [
            own for own, param in zip(self.iteration.function.params, body.params, strict=False) if param not in used
        ]
        args = [*self.arguments(scope, number, state, unused), *extra]
        return splice(scope.b, body, [*args, scope.b.resize(number, I64)][: len(body.params)])[0]

    def updated(self, b: Builder, state: Sequence[Value], results: Sequence[Value], number: Value) -> list[Value]:
        pairs = zip(self.reductions, self.share_out(state), strict=True)
        return [value for reduction, own in pairs for value in reduction.update(b, own, results, number)]

    def run_each(self, scope: Scope, body: Function, numbers: tuple[Value, Value, Value], *extra: Value) -> list[Value]:
        """Builds a loop over `numbers`, which are a start, a stop and a step. Gives the accumulators after it."""
        b, (number, stop, step), state = scope.b, numbers, list(self.identities)
        for at_once in dict.fromkeys((self._iterations_in_flight(body), 1)):
            header, after = b.new_block(value.type for value in (number, *state)), b.new_block()
            number, *state = b.fall_into(header, [number, *state])
            b.leave_if(b.apply("ge_u", b.add(number, b.mul(step, at_once - 1)), stop), after)
            following, updated = number, state
            for _ in range(at_once):
                following, updated = (
                    b.add(following, step),
                    self.run(scope.extended(), body, following, updated, *extra),
                )
            b.jump(header, [following, *updated])
            b.block = after
        return state

    def _iterations_in_flight(self, body: Function) -> int:
        """A thread that waits for each small load in turn leaves memory idle. Only loads can overlap, past no store."""
        accesses = [inst.op for inst in body.insts() if isinstance(inst.op, ops.MemoryAccess)]
        if len(body.blocks) > 1 or not accesses or any(access.writes for access in self.accesses):
            return 1
        wanted = min(_BYTES_IN_FLIGHT // sum(op.size for op in accesses), _MOST_OPS_IN_FLIGHT // body.size())
        return max(min(wanted, _MOST_IN_FLIGHT), 1)

    def outputs(
        self, scope: Scope, count: Value, accumulators: Sequence[Value], wanted: Sequence[Held]
    ) -> dict[Held, Value]:
        """What the last of `count` iterations would have left."""
        b, iteration, evolution = scope.b, self.iteration, self.evolution
        last = b.sub(count, 1)
        scope = scope.extended()
        known: dict[Value, Value] = {}
        for reduction, own in zip(self.reductions, self.share_out(accumulators), strict=True):
            starts = [scope(iteration[carried.start]) for carried in reduction.carried]
            known.update(
                zip(map(iteration.__getitem__, reduction.outputs), reduction.finals(b, starts, own), strict=True)
            )
        for value in map(iteration.__getitem__, wanted):
            if value not in known and (affine := evolution.affine(value)):
                known[value] = evolution.value_at(scope, affine, last)
        needed = backward_slice(map(iteration.__getitem__, wanted), known, lambda _: True)[1]
        known |= {c.param: evolution.at(scope, c, last) for c in evolution.steps if c.param in needed}
        at_last = scope.extended(known.items())
        return {held: at_last(iteration[held]) for held in wanted}

    def without_side_exits(
        self, name: str, changed: Mapping[Inst, TensorWasmOp] | None = None, keeping: Container[Inst] = ()
    ) -> Function:
        """A copy of the iteration's function, for the iterations that are known to be whole, with some ops changed."""
        body = copy_function(self.iteration.function, name)
        twins = dict(zip(self.iteration.function.insts(), body.insts(), strict=True))
        for original, op in (changed or {}).items():
            twins[original].op = op
        dropped = {twin for inst, twin in twins.items() if isinstance(inst.op, ops.TrapIf) and inst not in keeping}
        if self.phases:  # it is the last phase, and a load whose value is not used is another's
            used = {value for inst in body.insts() for value in inst.uses()}
            others = (twins[inst] for inst, phase in self.phases.items() if phase or inst.results)
            dropped.update(inst for inst in others if used.isdisjoint(inst.results))
        for block in body.blocks:
            block.insts = [inst for inst in block.insts if inst not in dropped]
        return body
