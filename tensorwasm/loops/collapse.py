"""Makes the next level of a nest part of the grid: an iteration then runs just one iteration of the loop inside it.

There may be several such loops, as LLVM's unswitching leaves them, if only one ever runs. Nothing else may store. The
grid is as wide as the widest row; threads past the end of a shorter one skip it, and a row that is wider is a stop.
"""

from __future__ import annotations

from ..analysis.flows import closure
from ..analysis.loops import Loop
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder
from ..ir.cfg import Dominators, incoming_edges
from ..ir.core import Block, Edge, Value, constant
from ..ir.types import I64, PRED
from .candidates import Candidates
from .evolution import Evolution, can_rebuild
from .footprints import accesses_of
from .iteration import INSPECTED_EXIT
from .plan import Level, Plan
from .reasons import StaysSerial
from .trips import MAX_TRIPS, Comparison, ConditionsToStay

_FEWEST_TRIPS = 4


def collapse(plan: Plan) -> None:
    """Raises StaysSerial if it cannot. The plan is then of no more use."""
    iteration = plan.iteration
    function = iteration.function
    candidates = Candidates(iteration.module, function)
    loops = [loop for loop in candidates.loops if not loop.parent]
    inside = {block for loop in loops for block in loop.blocks()}
    outside = [inst for block in function.blocks if block not in inside for inst in block.insts]
    stores = any(a.writes for a in accesses_of(outside)) or any(isinstance(i.op, ops.RawAccess) for i in outside)
    successors = {block: [edge.target for edge in block.edges] for block in function.blocks}
    follow = any(b.header in closure([a.header], successors) for a in loops for b in loops if a is not b)
    if not loops or follow or plan.reductions or stores:
        raise StaysSerial("it is not a perfect nest")

    known = {*plan.inputs, *iteration.varying, *(carried.param for carried in plan.evolution.steps)}
    rows = [_Row(plan, candidates, loop, known) for loop in loops]
    number, width = (iteration.new_param(constant(I64, 0)) for _ in range(2))
    iteration.varying.append(number)
    b = Builder(iteration.module, function)
    counts = [row.run_one(b, number, width) for row in rows]
    if backward_slice(counts, known, can_rebuild)[1]:
        raise StaysSerial("the count of its inner loop depends on its data")
    b.finish()

    def hold_count(b: Builder) -> None:
        scope, widest = Scope(b, {param: param for param in known}), constant(I64, 0)
        for count in counts:
            widest = b.apply("max_u", scope(count), widest)
        plan.levels.append(Level(number, width, iteration.hold(widest)))

    iteration.rewrite((), lambda *_: None, hold_count)
    plan.analyse()


class _Row:
    """A loop that is counted, and whose one exit, at its very end or start, takes nothing out of it."""

    def __init__(self, plan: Plan, candidates: Candidates, loop: Loop, known: set[Value]) -> None:
        self.loop, self.inputs = loop, plan.inputs
        self.exit_block, self.exit = _only_exit(candidates, loop)
        self.inner = inner = candidates.iteration(loop)
        self.evolution = Evolution(inner)
        stops = [inst.args[0] for inst in inner.function.entry.insts if isinstance(inst.op, ops.TrapIf)]
        test = inner[inner.last_test.goes_on] if inner.last_test else [*stops, constant(PRED, 0)][0]
        found = ConditionsToStay(self.evolution, [(test, inner.last_test is not None)])
        is_plain = not found.uncounted and len(self.evolution.steps) == len(inner.carried)
        match found.conditions:
            case [Comparison() as counter] if is_plain and counter.kind != "eq":
                self.counter = counter
                if self.counter.looks_below(self.evolution, _FEWEST_TRIPS):
                    raise StaysSerial("its inner loop is short")
            case _:
                raise StaysSerial("its inner loop is not simply counted")
        function = plan.iteration.function
        self.preheader = block = next(block for block in function.blocks if loop.entry_edges[0] in block.edges)
        # Where the loop is skipped, its count may be nonsense, and huge.
        self.conditions: list[tuple[Value, bool]] = []
        incoming, parents = incoming_edges(function.blocks), Dominators(function).parents
        while block in parents:
            (source, edge), *others = incoming[block]
            if not others and isinstance((branch := source.insts[-1]).op, ops.Branch):
                missing = backward_slice(branch.args, known, can_rebuild)[1]
                self.conditions += [] if missing else [(branch.args[0], edge is branch.edges[0])]
            block = parents[block]

    def run_one(self, b: Builder, number: Value, width: Value) -> Value:
        """Leaves only the iteration of that number. Gives how many there were."""
        b.block, b.offset = self.preheader, self.inner.offset
        b.block.insts.pop()
        scope = Scope(b, dict(self.inner.inputs))
        passes = self.counter.passes(self.evolution, scope)
        # A 64-bit count could wrap to 0. No grid is as wide as this.
        count = b.add(b.apply("min_u", passes, MAX_TRIPS + 1), int(self.inner.last_test is not None))
        is_fixed = not backward_slice([count], self.inputs, can_rebuild)[1]
        b.trap_if(
            b.any(
                self.counter.holds_at(self.evolution, scope, passes),
                b.apply("ne" if is_fixed else "gt_u", count, width),
            ),
            INSPECTED_EXIT,
        )
        is_reached = b.all(
            constant(PRED, 1), *(value if holds else b.negate(value) for value, holds in self.conditions)
        )
        needed = b.select(is_reached, count, 0)
        if not is_fixed:
            b.leave_if(b.apply("ge_u", number, count), self.exit.target, self.exit.args)
        b.jump(self.loop.header, [self.evolution.at(scope, carried, number) for carried in self.inner.carried])

        branch, (back,) = self.exit_block.insts[-1], self.loop.back_edges
        branch.op, branch.args, branch.edges = ops.Jump(), [], [edge for edge in branch.edges if edge is not self.exit]
        back.target, back.args = self.exit.target, list(self.exit.args)
        return needed


def _only_exit(candidates: Candidates, loop: Loop) -> tuple[Block, Edge]:
    inside = set(loop.blocks())
    defined = {value for block in inside for value in (*block.params, *(r for i in block.insts for r in i.results))}
    match [(block, edge) for block in inside for edge in block.edges if edge.target not in inside]:
        case [(block, exit)] if isinstance(block.insts[-1].op, ops.Branch) and len(loop.back_edges) == 1:
            is_first = block is loop.header and all(map(can_rebuild, block.insts[:-1]))
            takes_nothing = defined.isdisjoint((*exit.args, *candidates.live[exit.target]))
            if (is_first or loop.back_edges[0] in block.edges) and takes_nothing:
                return block, exit
    raise StaysSerial("its inner loop has no plain exit")
