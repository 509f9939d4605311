"""Loop collapsing: makes the next level of a nest part of the grid, so that an iteration runs one iteration of it.

There may be several such loops, as LLVM's unswitching leaves them, if only one ever runs. The code around them runs
once for each of their iterations, so it must neither store nor add to a reduction. The grid is as wide as the widest
row. Threads past the end of a shorter row skip it, and a row that is wider is a side exit.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from ..analysis.flows import closure, forward_flows
from ..analysis.loops import Loop
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder, make_jump, rewrite
from ..ir.cfg import Dominators, defining_blocks, incoming_edges
from ..ir.core import Block, Edge, Function, Inst, Value, constant
from ..ir.types import I64, PRED
from ..support.records import Record
from .candidates import Candidates
from .evolution import Evolution, can_rebuild
from .footprints import accesses_of
from .iteration import INSPECTED_EXIT, SIDE_EXIT
from .plan import Level, Plan
from .reductions import OperatorReduction
from .trips import MAX_TRIPS, Comparison, ConditionsToStay

_FEWEST_TRIPS = 4

_Web = dict[Value, None]  # the running values of one reduction


class Row(Record):
    """A counted loop with one exit, in its first block or at its end. It carries only inductions and accumulators."""

    loop: Loop
    evolution: Evolution
    counter: Comparison
    exit_block: Block
    exit: Edge
    accumulators: list[int]  # their places among the parameters
    results: dict[Value, int]  # what is used after it, each with the place of its accumulator
    finals: dict[Value, Polynomial]  # the counters that are used after it
    conditions: list[tuple[Value, bool]]  # on which it is reached
    ends_midway: bool  # in its last iteration, as where LLVM has unrolled a fixed count that does not divide evenly

    @property
    def works_before_test(self) -> bool:
        """Whether the iteration that fails the test counts too."""
        return self.ends_midway or self.evolution.iteration.last_test is not None

    def count(self, scope: Scope) -> tuple[Value, Value]:
        """Its number of iterations, and whether it would go further all the same, as where its counter wraps."""
        b, passes = scope.b, self.counter.passes(self.evolution, scope)
        # A 64-bit count could wrap to 0. No grid is as wide as this.
        count = b.add(b.apply("min_u", passes, MAX_TRIPS + 1), int(self.works_before_test))
        return count, self.counter.holds_at(self.evolution, scope, passes)


def collapse(original: Plan) -> Plan | None:
    """A plan with one more level, if the nest is perfect enough."""
    if not all(isinstance(reduction, OperatorReduction) for reduction in original.reductions):
        return None
    plan = original.copy()
    iteration, function = plan.iteration, plan.iteration.function
    candidates = Candidates(iteration.module, function)
    loops = [loop for loop in candidates.loops if not loop.parent]
    flows = forward_flows(function)
    webs = [closure((carried.param for carried in reduction.carried), flows) for reduction in plan.reductions]
    if not _is_perfect(plan, loops, webs):
        return None
    known = {*plan.inputs, *iteration.varying, *(carried.param for carried in plan.evolution.steps)}
    rows = [row for loop in loops if (row := as_row(function, candidates, loop, known, webs))]
    if len(rows) < len(loops) or any(row.ends_midway for row in rows):  # that would seem to run into the next row
        return None

    number, width = (iteration.new_param(constant(I64, 0)) for _ in range(2))
    iteration.varying.append(number)
    b = Builder(iteration.module, function)
    counts = [run_one(b, row, plan.inputs, number, width) for row in rows]
    if backward_slice(counts, known, can_rebuild)[1]:  # a count depends on data
        return None
    b.finish()

    def hold_count(b: Builder) -> None:
        scope, widest = Scope.within(b, known), constant(I64, 0)
        for count in counts:
            widest = b.apply("max_u", scope(count), widest)
        plan.levels.append(Level(number, width, iteration.hold(widest)))

    iteration.prepend(hold_count)
    plan.analyse()
    return plan if iteration.comes_round else None


def run_whole_rows(plan: Plan) -> None:
    """Lets the iterations past the end of a short row run too. A kernel then needs `keep_to_its_row`."""
    (level,), iteration = plan.levels, plan.iteration

    def go_on(b: Builder, inst: Inst) -> list[Value] | None:
        assert isinstance(inst.op, ops.Compare)
        if inst.op.kind != "ge_u" or inst.args[0] is not level.number:
            return None
        widest = Scope.within(b, iteration.function.params)(iteration[level.count])
        b.trap_if(b.apply("ne", inst.args[1], widest), SIDE_EXIT)
        return [constant(PRED, 0)]

    iteration.rewrite(ops.Compare, go_on)
    plan.analyse()


def keep_to_its_row(plan: Plan, body: Function) -> None:
    """Makes a copy of the iteration's function do nothing past the end of its row."""
    (level,), iteration = plan.levels, plan.iteration

    def skip(b: Builder) -> None:
        scope = Scope(b, dict(zip(iteration.function.params, body.params, strict=True)))
        with b.when(b.apply("ge_u", scope(level.number), scope(iteration[level.count]))):
            b.return_(*(constant(type, 0) for type in body.results))

    rewrite(iteration.module, body, (), lambda *_: None, skip)


def _is_perfect(plan: Plan, loops: Sequence[Loop], webs: Sequence[_Web]) -> bool:
    blocks = plan.iteration.function.blocks
    inside = {block for loop in loops for block in loop.blocks()}
    outside = [inst for block in blocks if block not in inside for inst in block.insts]

    def has_an_effect(inst: Inst) -> bool:
        adds = not plan.iteration.is_end(inst) and any(arg in web for arg in inst.args for web in webs)
        return adds or isinstance(inst.op, ops.RawAccess) or any(access.writes for access in accesses_of([inst]))

    successors = {block: [edge.target for edge in block.edges] for block in blocks}
    follow = any(b.header in closure([a.header], successors) for a in loops for b in loops if a is not b)
    return bool(loops) and not follow and not any(map(has_an_effect, outside))


def as_row(
    function: Function, candidates: Candidates, loop: Loop, known: set[Value], webs: Sequence[_Web]
) -> Row | None:
    inside = set(loop.blocks())
    exits = [(block, edge) for block in inside for edge in block.edges if edge.target not in inside]
    if len(exits) != 1 or len(loop.back_edges) != 1:
        return None
    ((block, exit),), (back,) = exits, loop.back_edges
    tests_last = back in block.edges
    work = [] if tests_last else [inst for inst in block.insts[:-1] if not can_rebuild(inst)]
    if not isinstance(block.insts[-1].op, ops.Branch) or not (block is loop.header or tests_last):
        return None

    defined = defining_blocks(candidates.blocks(loop))
    accumulators = _accumulators(loop, defined, webs)
    if accumulators is None or (work and accumulators) or not all(isinstance(i.op, ops.MemoryAccess) for i in work):
        return None
    leaving = {(back.args if tests_last else loop.header.params)[place]: place for place in accumulators}
    used_after = [value for value in (*exit.args, *candidates.live[exit.target]) if value in defined]
    evolution = Evolution(inner := candidates.iteration(loop))
    if inner.last_test:
        twins = {value: inner[held] for value, held in inner.last_test.outputs.items()}
    else:
        twins = {param: carried.param for param, carried in zip(loop.header.params, inner.carried, strict=True)}
    counters = (value for value in used_after if value in twins and not any(value in web for web in webs))
    finals = {value: found for value in counters if (found := evolution.affine(twins[value]))}
    if any(value not in leaving and value not in finals for value in used_after):
        return None
    if any(each not in evolution.steps and at not in accumulators for at, each in enumerate(inner.carried)):
        return None
    if not (counter := _counter(evolution)):
        return None
    results = {value: leaving[value] for value in used_after if value not in finals}
    conditions = _conditions(function, loop, known)
    return Row(loop, evolution, counter, block, exit, accumulators, results, finals, conditions, bool(work))


def _accumulators(loop: Loop, defined: Container[Value], webs: Sequence[_Web]) -> list[int] | None:
    """Their places among the loop's parameters. Each reduction must come in by one alone, or the loop is no sum."""
    used = [value for block in loop.blocks() for inst in block.insts for value in inst.uses()]
    places = []
    for web in webs:
        own = [place for place, param in enumerate(loop.header.params) if param in web]
        if len(own) > 1 or any(value in web and value not in defined for value in used):
            return None
        places += own
    return places


def _counter(evolution: Evolution) -> Comparison | None:
    inner = evolution.iteration
    exits = [inst.args[0] for inst in inner.function.entry.insts if isinstance(inst.op, ops.TrapIf)]
    test = inner[inner.last_test.goes_on] if inner.last_test else [*exits, constant(PRED, 0)][0]
    found = ConditionsToStay(evolution, [(test, inner.last_test is not None)])
    match found.conditions:
        case [Comparison() as counter] if not found.uncounted and counter.kind != "eq":
            return None if counter.looks_below(evolution, _FEWEST_TRIPS) else counter
    return None


def _conditions(function: Function, loop: Loop, known: set[Value]) -> list[tuple[Value, bool]]:
    """Where the loop is skipped, its count may be nonsense, and huge."""
    conditions, block = [], _preheader(function, loop)
    incoming, parents = incoming_edges(function.blocks), Dominators(function).parents
    while block in parents:
        (source, edge), *others = incoming[block]
        branch = source.insts[-1]
        if not others and isinstance(branch.op, ops.Branch) and not backward_slice(branch.args, known, can_rebuild)[1]:
            conditions.append((branch.args[0], edge is branch.edges[0]))
        block = parents[block]
    return conditions


def _preheader(function: Function, loop: Loop) -> Block:
    return next(block for block in function.blocks if loop.entry_edges[0] in block.edges)


def run_one(b: Builder, row: Row, inputs: Sequence[Value], number: Value, width: Value) -> Value:
    """Leaves only the iteration of that number. Gives how many there were.

    If the `inputs` alone say how many, that must be just the `width`.
    """
    loop, evolution, inner = row.loop, row.evolution, row.evolution.iteration
    starts, (back,) = loop.entry_edges[0].args, loop.back_edges
    after = _after(b, row)
    b.block, b.offset = _preheader(b.function, loop), inner.offset
    b.block.insts.pop()
    scope = Scope(b, dict(inner.inputs))
    count, goes_further = row.count(scope)
    is_fixed = bool(inputs) and not backward_slice([count], inputs, can_rebuild)[1]
    last = b.sub(count, int(row.works_before_test))
    finals = [evolution.value_at(scope, final, last) for final in row.finals.values()]
    b.trap_if(b.any(goes_further, b.apply("ne" if is_fixed else "gt_u", count, width)), INSPECTED_EXIT)
    is_reached = b.all(constant(PRED, 1), *(value if holds else b.negate(value) for value, holds in row.conditions))
    needed = b.select(is_reached, count, 0)
    if not is_fixed:
        b.leave_if(b.apply("ge_u", number, count), after, [*(starts[place] for place in row.results.values()), *finals])
    # An accumulator that adds a fixed amount is an induction variable too, but each thread must add only its own share.
    args = [
        starts[place] if place in row.accumulators else evolution.at(scope, carried, number)
        for place, carried in enumerate(inner.carried)
    ]
    b.jump(loop.header, args)

    branch = row.exit_block.insts[-1]
    if row.ends_midway:
        row.exit.target, row.exit.args = after, list(finals)
    else:
        make_jump(branch, next(edge for edge in branch.edges if edge is not row.exit))
    back.target, back.args = after, [*(back.args[place] for place in row.results.values()), *finals]
    return needed


def _after(b: Builder, row: Row) -> Block:
    """A block that takes the loop's results, and goes on where its exit did."""
    leaving = [*row.results, *row.finals]
    b.block = after = b.new_block(value.type for value in leaving)
    b.jump(row.exit.target, row.exit.args)
    inside, params = set(row.loop.blocks()), dict(zip(leaving, after.params, strict=True))
    for block in (block for block in b.function.blocks if block not in inside):
        for users in (block.insts, block.edges):
            for user in users:
                user.args = [params.get(arg, arg) for arg in user.args]
    return after
