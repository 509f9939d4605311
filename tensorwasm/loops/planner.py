"""Plans one loop as it stands, from its dependence graph.

It outlines an iteration, normalises it, and then takes the graph's edges away one kind at a time:

1. Each recurrence must be a monoid, which becomes a reduction.
2. Updates at an address that data chooses become atomic, as a histogram.
3. If the iterations share an array on the stack, each gets a private copy.

If no edge is left, the loop is parallel. Inner loops then join the grid for as long as that still holds, and a nest
that is a matrix product is marked as one. The edges that are left are for `restructuring`.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from .. import abi
from ..abi.costs import FEWEST_ROWS, FEWEST_TRIPS
from ..analysis.loops import Loop, find_loops
from ..ir import ops
from ..ir.core import Function, Value
from ..passes.state import Compilation
from .calls import Callees, absorb_calls, exit_at_stack_arrays
from .candidates import Candidates
from .collapse import collapse
from .dependence import DependenceGraph, find_reductions, reason_for
from .footprints import from_memory
from .grid import GridRun, find_grid_run
from .histograms import find_histograms, store_extremes_always
from .iteration import Iteration
from .matmul import recognise
from .normalise import normalise
from .plan import Plan
from .privatise import find_private_frame, indexes_promoted_scalars, make_private, stack_addresses
from .promote import PromotedRange
from .reasons import TOO_SHORT, Serial
from .remainders import Remainders
from .subscripts import Kind, Surroundings

_MAX_HEIGHT = 6  # of a nest whose outer loop is tried


class Outcome(NamedTuple):
    """There is a graph if the loop could be counted."""

    result: GridRun | Serial
    graph: DependenceGraph | None = None


class Planner:
    """For the loops of one function."""

    def __init__(self, c: Compilation, callees: Callees, function: Function) -> None:
        self.c = c
        self.callees = callees
        self._function = function
        self.candidates = Candidates(c.module, function)

    @cached_property
    def surroundings(self) -> Surroundings:
        return Surroundings(self._function)

    @cached_property
    def _on_stack(self) -> dict[Value, int]:
        return stack_addresses(self._function, self.c.stack_pointer)

    @cached_property
    def remainders(self) -> Remainders:
        return Remainders(self._function)

    def may_be_matmul(self, loop: Loop) -> bool:
        """Such a loop needs kernels of its own even in a batch, since long products are better launched one by one."""
        ops_in_it = {type(inst.op) for inst in self.candidates.insts(loop)}
        return ops.Call in ops_in_it or (loop.height == 3 and not ops_in_it.isdisjoint((ops.VecMul, ops.Dot)))

    def calls_host(self, loop: Loop) -> bool:
        return any(map(self.callees.may_call_host, self.candidates.insts(loop)))

    def obstacle(self, loop: Loop) -> Serial | None:
        """What keeps it from being outlined."""
        if self.c.options.serial:
            return Serial("--serial was given")
        if loop.height > _MAX_HEIGHT:
            return Serial("it heads too deep a nest")
        if loop in self.remainders:
            return TOO_SHORT
        return self.callees.obstacle_in(loop.header, self.candidates.blocks(loop))

    def outline(self, loop: Loop) -> Iteration:
        absorb_calls(self.c, self.callees, iteration := self.candidates.iteration(loop))
        return iteration

    def plan(self, loop: Loop) -> Outcome:
        """A private frame costs more than promoted slots, so it is only for a loop that needs one."""
        iteration = self.outline(loop)
        spare = iteration.copy() if self._may_use_stack(loop) else None
        obstacle = exit_at_stack_arrays(iteration, self.c.stack_pointer)
        outcome = Outcome(obstacle) if obstacle else self.plan_iteration(iteration)
        is_serial = isinstance(outcome.result, Serial)
        if not spare or outcome.result is TOO_SHORT:
            return outcome
        if isinstance(outcome.result, GridRun) and not indexes_promoted_scalars(outcome.result.plan):
            return outcome
        private = self._with_private_frame(spare)
        return private if private and (is_serial or isinstance(private.result, GridRun)) else outcome

    def _with_private_frame(self, iteration: Iteration) -> Outcome | None:
        exit_at_stack_arrays(iteration, self.c.stack_pointer)
        layout = find_private_frame(iteration, self.c.stack_pointer, self._on_stack)
        if isinstance(layout, Serial):
            return Outcome(layout)
        return self.plan_iteration(iteration, make_private(iteration, layout)) if layout else None

    def _may_use_stack(self, loop: Loop) -> bool:
        insts, on_stack = self.candidates.insts(loop), self._on_stack.keys()
        callees = {inst.op.callee for inst in insts if isinstance(inst.op, ops.Call)}
        return bool(callees & self.callees.using_stack) or any(not on_stack.isdisjoint(i.uses()) for i in insts)

    def plan_iteration(self, iteration: Iteration, frame: PromotedRange | None = None) -> Outcome:
        plan = normalise(iteration, FEWEST_ROWS if find_loops(iteration.function) else FEWEST_TRIPS, frame)
        return Outcome(plan) if isinstance(plan, Serial) else self.remove_edges(plan)

    def remove_edges(self, plan: Plan) -> Outcome:
        fast_math, graph = self.c.options.fast_math, self.graph_of(plan)
        reductions = find_reductions(plan, fast_math)
        if isinstance(reductions, Serial):
            return Outcome(reductions, graph)
        plan.use_reductions(reductions)
        if (counters := _shared_addresses(graph)) and store_extremes_always(plan.iteration, counters):
            plan.analyse()
            counters = _shared_addresses(graph := self.graph_of(plan))
        if counters and find_histograms(plan.evolution, counters, fast_math):
            plan.has_histograms = True
            plan.analyse()
            graph = self.graph_of(plan)
        return self._on_the_grid(graph)

    def graph_of(self, plan: Plan) -> DependenceGraph:
        return DependenceGraph(plan, self.surroundings)

    def _on_the_grid(self, graph: DependenceGraph) -> Outcome:
        edge = graph.first_through_memory
        return Outcome(reason_for(edge) if edge else find_grid_run(self.c, graph.plan, graph.groups), graph)

    def widened(self, outcome: Outcome) -> Outcome:
        """With all the inner loops that should join the grid, and as a matmul if it is one."""
        while isinstance(run := outcome.result, GridRun):
            plan = collapse(run.plan) if _is_worth_collapsing(run) else None
            if not plan or isinstance((wider := self._on_the_grid(self.graph_of(plan))).result, Serial):
                run.matmul = recognise(run.plan, self.c.options)
                break
            outcome = wider
        return outcome


def _shared_addresses(graph: DependenceGraph) -> Collection[Value]:
    """Where iterations may update one counter: at a key that is loaded, or that is computed, as `i / 32` is."""
    plan, edge = graph.plan, graph.first_through_memory
    if edge and edge.kind is Kind.UPDATE:
        return from_memory(plan.iteration.function)
    if edge and edge.other is edge.store and not plan.inner_loops:
        return {access.address for access in plan.accesses if not plan.evolution.affine(access.address)}
    return ()


def _is_worth_collapsing(run: GridRun) -> bool:
    """A warp does more for a row of innermost loops, unless their loads would each need inspecting."""
    plan = run.plan
    if not plan.inner_loops or len(plan.levels) + 1 >= abi.GRID_LEVELS:
        return False
    if any(loop.children for loop in plan.inner_loops):
        return True
    return not run.kernel.warps or bool(run.kernel.warps.unknown_loads)
