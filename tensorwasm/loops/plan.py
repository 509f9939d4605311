"""All that is known about one loop that can run in parallel."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from ..analysis.loops import find_loops
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder, copy_function, splice
from ..ir.core import Function, Inst, TensorWasmOp, Value, constant
from ..ir.types import BITS, I32, I64
from ..support.records import Record
from .argmax import Argmax
from .carried import find_reductions
from .evolution import Evolution, invariants
from .footprints import accesses_of, find_groups, from_memory, is_small_table, promoted_groups
from .histograms import find_histograms
from .inductions import close_float_inductions, close_polynomial_inductions
from .iteration import Held, Iteration
from .prediction import predict_steps
from .promote import PromotedRange, forward_reloads, promote_globals, promote_memory
from .reasons import StaysSerial, TooShort
from .recurrences import recompute_recurrences
from .replay import choose_replayed, replay
from .speculation import assume_no_stale_reads
from .steady import assume_full_steps
from .strides import Strides
from .trips import Trips


class Level(Record):
    """An inner loop that is part of the grid."""

    number: Value  # the parameter that says which of its iterations to run
    width: Value  # the input that says how many the grid has
    count: Held  # how many this row needs


class Plan:
    """Making one raises StaysSerial unless the loop is counted and its registers carry nothing in order.

    What it does to memory is left to a run-time test. `groups` has that in closed form, if there is one. It may take
    in more than the loop touches, unless `is_exact`.
    """

    def __init__(
        self,
        iteration: Iteration,
        fewest_trips: int,
        fast_math: bool,
        frame: PromotedRange | None = None,
        is_launched: bool = True,
    ) -> None:
        self.iteration = iteration
        self.fewest_trips = fewest_trips
        self.is_launched = is_launched  # or else the lanes of a warp share it
        self.globals = promote_globals(iteration)
        self.promoted: list[PromotedRange] = [*filter(None, [frame]), *promote_memory(iteration)]
        self.levels: list[Level] = []
        self.has_histograms = False
        _hoist_invariants(iteration)
        forward_reloads(iteration, self.promoted)
        self._analyse_registers()
        if not self.trips.last_test_is_counted:
            iteration.give_up_last_test()
            self._analyse_registers()
        if not self.trips.counters and assume_full_steps(self.evolution):
            self._analyse_registers()
        if not self.trips.counters:
            raise StaysSerial("its number of iterations is not known when it starts")
        if self.trips.looks_below(fewest_trips):
            raise TooShort("it has few iterations")
        for remove_dependences in (
            close_polynomial_inductions,
            predict_steps,
            recompute_recurrences,
            assume_no_stale_reads,
        ):
            if remove_dependences(self.evolution):
                self._analyse_registers()
        may_replay = is_launched and bool(find_loops(iteration.function))
        if close_float_inductions(self.evolution, takes_any_step=not may_replay):
            self._analyse_registers()
        self.replayed = choose_replayed(self.evolution) if may_replay else []
        if self.replayed:
            self._analyse_registers()
        self.reductions = find_reductions(self.evolution, self.replayed, fast_math)
        self.identities = [identity for reduction in self.reductions for identity in reduction.identities]
        if any(isinstance(reduction, Argmax) for reduction in self.reductions):
            self._analyse_registers()  # it may have added stops
        self._analyse_memory()

    def use_histograms(self, fast_math: bool) -> None:
        self.has_histograms = find_histograms(self.iteration, from_memory(self.iteration.function), fast_math)
        self.analyse()

    def analyse(self) -> None:
        self._analyse_registers()
        self._analyse_memory()

    def _analyse_registers(self) -> None:
        self.evolution = Evolution(self.iteration)
        self.trips = Trips(self.evolution)

    def _analyse_memory(self) -> None:
        function, evolution = self.iteration.function, self.evolution
        self.inner_loops = find_loops(function)
        self._strides: Strides | None = None
        self.accesses = list(accesses_of(function.insts()))
        needs_inspector = self.trips.unsettled or self.levels or self.iteration.frame or self.has_histograms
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
            self._strides = Strides(self.evolution, [level.number for level in self.levels], width)
        return self._strides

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

    def across_warp(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        pairs = zip(self.reductions, self.share_out(state), strict=True)
        return [value for reduction, own in pairs for value in reduction.across_warp(b, own)]

    def run(self, scope: Scope, body: Function, number: Value, state: Sequence[Value], *extra: Value) -> list[Value]:
        """Builds one iteration from `body`, a reshaped copy of the iteration's function. Gives the new accumulators.

        If the body has a parameter to spare, it gets the number.
        """
        used = {value for inst in body.insts() for value in inst.uses()}
        unused = [
            own for own, param in zip(self.iteration.function.params, body.params, strict=False) if param not in used
        ]
        args = [*self.arguments(scope, number, state, unused), *extra]
        results, _, _ = splice(scope.b, body, [*args, scope.b.resize(number, I64)][: len(body.params)])
        pairs = zip(self.reductions, self.share_out(state), strict=True)
        return [value for reduction, own in pairs for value in reduction.update(scope.b, own, results, number)]

    def run_each(self, scope: Scope, body: Function, numbers: tuple[Value, Value, Value], *extra: Value) -> list[Value]:
        """Builds a loop over `numbers`, which are a start, a stop and a step. Gives the accumulators after it."""
        b, (start, stop, step) = scope.b, numbers
        header, after = b.new_block(value.type for value in (start, *self.identities)), b.new_block()
        number, *state = b.fall_into(header, [start, *self.identities])
        b.leave_if(b.apply("ge_u", number, stop), after)
        updated = self.run(scope.extended(), body, number, state, *extra)
        b.jump(header, [b.add(number, step), *updated])
        b.block = after
        return state

    def outputs(self, scope: Scope, count: Value, totals: Sequence[Value], wanted: Sequence[Held]) -> dict[Held, Value]:
        """What the last of `count` iterations would have left."""
        b, iteration, evolution = scope.b, self.iteration, self.evolution
        last = b.sub(count, 1)
        scope = scope.extended()
        known: dict[Value, Value] = {}
        for reduction, own in zip(self.reductions, self.share_out(totals), strict=True):
            starts = [scope(iteration[carried.start]) for carried in reduction.carried]
            known.update(
                zip(map(iteration.__getitem__, reduction.outputs), reduction.finals(b, starts, own), strict=True)
            )
        for value in map(iteration.__getitem__, wanted):
            if value not in known and (affine := evolution.affine(value)):
                start, step = (evolution.evaluate(scope, part) for part in (affine.start, affine.step))
                known[value] = b.add(b.mul(b.resize(last, value.type), step), start)
        needed = backward_slice(map(iteration.__getitem__, wanted), known, lambda _: True)[1]
        known |= {c.param: evolution.at(scope, c, last) for c in evolution.steps if c.param in needed}
        at_last = scope.extended(known.items())
        return {held: at_last(iteration[held]) for held in wanted}

    def without_side_exits(self, name: str, changed: Mapping[Inst, TensorWasmOp] | None = None) -> Function:
        """A copy of the iteration's function, for the iterations that are known to be whole, with some ops changed."""
        body = copy_function(self.iteration.function, name)
        for original, inst in zip(self.iteration.function.insts(), body.insts(), strict=True):
            inst.op = changed.get(original, inst.op) if changed else inst.op
        for block in body.blocks:
            block.insts = [inst for inst in block.insts if not isinstance(inst.op, ops.TrapIf)]
        return body


def _hoist_invariants(iteration: Iteration) -> None:
    """Out of inner loops, where they would seem to be something that the loop leaves behind."""
    fixed, function = invariants(iteration), iteration.function
    if find_loops(function):
        hoisted = [inst for inst in function.insts() if inst.results and inst.result in fixed]
        for block in function.blocks:
            block.insts = [inst for inst in block.insts if not inst.results or inst.result not in fixed]
        function.entry.insts[:0] = hoisted
