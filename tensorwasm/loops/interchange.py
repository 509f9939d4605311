"""Loop interchange: brings the parallel loops inside a serial one outside it, so that the nest is one launch.

    for (t...) for (i...) y[i] += w[t] * x[i + t];      becomes      for (i...) for (t...) y[i] += w[t] * x[i + t];

The new nest is built as a function of its own, and its outer loop is planned like any other. Its iteration `j`, a
*column*, runs the whole of the old outer loop, but only the iteration `j` of each loop directly inside. So LLVM's
vector loop and its remainder need not be put together again. Whatever is stored outside those loops goes to column 0.

A column keeps the serial order. So the interchange is right exactly if the columns are independent, which is what the
new loop's run-time test shows. Only the whole of it stands for the old nest, so the host may not run a part.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

from ..analysis.flows import find_merges
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder, splice
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I32, I64
from ..passes.simplify import simplify
from ..support.records import Record
from .candidates import Candidates
from .collapse import Row, as_row, run_one
from .column_sums import Separated, emit_if, only_in_column_0, separate_parts
from .evolution import can_rebuild
from .footprints import accesses_of
from .guards import GiveUpIf, ParallelRun, RunResult, load_inputs
from .iteration import Iteration
from .plan import Plan
from .stages import Slice
from .trips import MAX_TRIPS

_LONGEST_WAY = 1 << 30  # of a counter. One that would go further has wrapped, in a loop that is skipped

_Rows = tuple[Value, Value, Value]  # a start, a stop and a step


class Interchange(Record):
    """`nest` has the new loops. Its parameters are the `outer` plan's inputs, its count, and that of the columns."""

    outer: Plan
    nest: Function
    widths: Function  # from the same inputs, a guess at the count of each inner loop
    are_separate: bool = False  # the loops have a column for each of their iterations, and then the counts are exact

    def run(self, plan: Plan, launch: ParallelRun, scope: Scope, count: Value, give_up_if: GiveUpIf) -> RunResult:
        """Builds the guard of the new outer loop, whose `plan` this is, inside that of the old."""
        b, inputs = scope.b, [scope(value) for value in self.outer.inputs]
        give_up_if(b.apply("lt_u", count, self.outer.fewest_trips))
        width = reduce(partial(b.apply, "add" if self.are_separate else "max_u"), splice(b, self.widths, inputs)[0])
        give_up_if(b.apply("gt_u", width, MAX_TRIPS))
        arguments = Scope(b, dict(zip(self.nest.params, (*inputs, count, width), strict=True)))
        known = {param: arguments(value) for param, value in plan.iteration.inputs.items()}
        known |= zip(self.outer.inputs, inputs, strict=True)  # the old nest is priced from these
        inner = load_inputs(Scope(b, known), plan, give_up_if)
        give_up_if(b.apply("ne", plan.trips.count(inner), width))
        launch(inner, width, give_up_if)
        return count, ()


def interchange(outer: Plan) -> Interchange | None:
    """If every loop directly inside is counted, carries only counters, and is as long in each row."""
    carries = any(each.carried for each in outer.globals) or any(promoted.writes for promoted in outer.promoted)
    if carries or outer.reductions or outer.replayed or outer.iteration.frame or outer.has_histograms:
        return None
    plan = outer.copy()
    iteration, function = plan.iteration, plan.iteration.function
    # The latches stay, so that a loop which may never end is not sliced away.
    iteration.slice((), {*plan.trips.unsettled, *(access.inst for access in plan.accesses), *plan.latches})
    candidates = Candidates(iteration.module, function)
    loops = [loop for loop in candidates.loops if not loop.parent]
    rows = [row for loop in loops if (row := as_row(function, candidates, loop, set(), ()))]
    if not rows or len(rows) < len(loops):
        return None
    plan.analyse()
    if separated := separate_parts(outer, plan, rows):
        return Interchange(outer, _build_nest(outer, partial(_run_own_part, outer, separated)), separated.counts, True)
    if not (widths := _guess_widths(plan, rows)):
        return None
    alone = _for_one_column(iteration, {inst for loop in loops for inst in candidates.insts(loop)})
    inputs = plan.inputs
    b, (column, width) = Builder(iteration.module, function), (iteration.new_param(constant(I64, 0)) for _ in range(2))
    for row in rows:  # where there are several, the longest sets the width
        run_one(b, row, inputs if len(rows) == 1 else (), column, width)
    b.finish()

    def in_column_0(b: Builder, inst: Inst) -> list[Value] | None:
        if inst not in alone:
            return None
        if isinstance(inst.op, ops.MemoryAccess):
            inst.args[0] = only_in_column_0(b, inst.args[0], column)
        return emit_if(b, b.apply("eq", column, 0), inst, inst.args)

    iteration.rewrite((ops.MemoryAccess, ops.MemoryOp), in_column_0)

    def run_all_parts(scope: Scope, rows: _Rows, column: Value, width: Value) -> None:
        outer.run_each(scope, function, rows, column, width)

    return Interchange(outer, _build_nest(outer, run_all_parts), widths)


def _run_own_part(outer: Plan, separated: Separated, scope: Scope, rows: _Rows, column: Value, _: Value) -> None:
    b = scope.b
    counts = splice(b, separated.counts, [scope(value) for value in outer.inputs])[0]
    for body, count in zip(separated.bodies, counts, strict=True):
        with b.when(b.all(b.apply("ne", count, 0), b.apply("lt_u", column, count))):  # a closed form knows the first
            outer.run_each(scope.extended(), body, rows, column)
        column = b.sub(column, count)


def _for_one_column(iteration: Iteration, looping: set[Inst]) -> set[Inst]:
    """The accesses outside the loops, but for the loads that the loops need."""
    shared = Slice(iteration, (), looping).loads
    return {access.inst for access in accesses_of(iteration.function.insts())}.difference(looping, shared)


def _guess_widths(plan: Plan, rows: Sequence[Row]) -> Function | None:
    """A remainder loop is taken to start at 0. A loop that is longer than every guess is a side exit."""
    merges = find_merges(plan.iteration.function)
    b = Builder(plan.iteration.module, Function("widths", (value.type for value in plan.inputs), [I64] * len(rows)))
    scope = Scope(b, dict(zip(plan.inputs, b.function.params, strict=True)))

    def guess(values: Iterable[Value]) -> bool:
        for leaf in backward_slice(values, scope.known, can_rebuild)[1]:
            if not (merge := merges.get(leaf)) or merge.back:
                return False
            start = next((value for value in merge.forward if value.bits is not None), merge.forward[0])
            if not guess([start]):
                return False
            scope.known[leaf] = scope(start)
        return True

    counts = []
    for row in rows:
        inputs = {param: row.evolution.iteration.inputs[param] for param in row.counter.inputs(row.evolution)}
        if not guess(inputs.values()):
            return None
        count, goes_further = row.count(Scope(b, {param: scope(value) for param, value in inputs.items()}))
        most = _LONGEST_WAY // abs((row.counter.bound - row.counter.moving).step.as_number or 1)
        counts.append(b.select(b.any(goes_further, b.apply("gt_u", count, most)), constant(I64, 0), count))
    b.return_(*counts)
    return b.finish()


def _build_nest(outer: Plan, run_column: Callable[[Scope, _Rows, Value, Value], None]) -> Function:
    types = [*(value.type for value in outer.inputs), I64, I64]
    b = Builder(outer.iteration.module, Function("interchanged", types, (), outer.iteration.function.traits))
    b.offset, (*inputs, count, width) = outer.iteration.offset, b.function.params
    scope = Scope(b, dict(zip(outer.inputs, inputs, strict=True)))
    with b.count(0, b.resize(width, I32)) as column:
        scope = scope.extended()
        for promoted in outer.promoted:  # so that the test sees to it that nothing stores there
            for scalar in promoted.scalars:
                b.do(scalar.load, b.add(scope(outer.iteration[promoted.base]), scalar.start))
        rows = constant(I32, 0), b.resize(count, I32), constant(I32, 1)
        run_column(scope, rows, b.resize(column, I64), width)
    b.return_()
    simplify(b.finish())
    return b.function
