"""Decides how each loop of a function is to run, from its dependence graph.

For one loop it outlines an iteration, normalises it, and then takes the graph's edges away one kind at a time:

1. Each recurrence must be a monoid, which becomes a reduction.
2. Updates at an address that data chooses become atomic, as a histogram.
3. If the iterations share an array on the stack, each gets a private copy.

If no edge is left, the loop is parallel. Inner loops then join the grid for as long as that still holds, and a nest
that is a matrix product is marked as one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from .. import abi
from ..analysis.loops import Loop, find_loops
from ..ir import ops
from ..ir.core import Function, Value
from ..passes.state import Compilation
from ..support.records import changed
from .calls import Callees, absorb_calls, exit_at_stack_arrays, returning_blocks
from .candidates import Candidates
from .collapse import collapse
from .dependence import DependenceGraph, find_reductions, reason_for
from .footprints import from_memory
from .grid import GridRun, find_grid_run
from .histograms import find_histograms
from .iteration import Iteration
from .matmul import recognise
from .normalise import normalise
from .plan import Plan
from .privatise import find_private_frame, indexes_promoted_scalars, make_private, stack_addresses
from .promote import PromotedRange
from .reasons import TOO_SHORT, Serial
from .reentry import Reentry
from .schedule import Collapsed, Parallel, Schedule, are_all_parallel
from .subscripts import Kind, Surroundings

_FEWEST_TRIPS = 64  # fewer are not worth stopping for a launch
_FEWEST_ROWS = 4  # where each iteration has loops of its own
_MAX_HEIGHT = 6  # of a nest whose outer loop is tried

_Decided = tuple[Parallel | Serial, str]  # with the text of its graph


class _Outcome(NamedTuple):
    result: GridRun | Serial
    graph: DependenceGraph | None = None


def schedule_loops(
    c: Compilation, callees: Callees, function: Function, is_at: Callable[[int], bool], shows_graphs: bool
) -> list[Schedule]:
    """Every node of the function's trees, inner ones first. Only the loops at the chosen offsets are tried."""
    scheduler, warm = _Scheduler(c, callees, function, shows_graphs), set(returning_blocks(function))
    loops = scheduler.candidates.loops
    offsets = {loop: loop.offset(c.module.declarations) for loop in loops}
    tried = {loop for loop in loops if loop.header in warm and is_at(offsets[loop] or 0)}

    # From the outside in, so that no time is spent on a middle loop that the grid around it has collapsed.
    decided: dict[Loop, _Decided] = {}
    levels_left: dict[Loop | None, int] = {}  # how many levels below a loop are part of one grid with it
    for loop in (loop for loop in reversed(loops) if loop in tried):
        if levels_left.get(loop.parent) and loop.children and not scheduler.may_be_matmul(loop):
            levels_left[loop] = levels_left[loop.parent] - 1
        else:
            decision, _ = decided[loop] = scheduler.decide(loop)
            levels_left[loop] = len(decision.run.plan.levels) if isinstance(decision, Parallel) else 0

    schedules: dict[Loop, Schedule] = {}
    for loop in loops:
        children = tuple(sorted((schedules[child] for child in loop.children), key=lambda child: child.offset or 0))
        if loop not in tried:
            schedules[loop] = Schedule(loop, offsets[loop], None, "", children)
        elif loop not in decided and are_all_parallel(children):
            schedules[loop] = Schedule(loop, offsets[loop], Collapsed(), "", children)
        else:
            decision, graph = decided.get(loop) or scheduler.decide(loop)
            if isinstance(decision, Parallel) and loop.height > 2 and are_all_parallel(children):
                decision = changed(decision, fewest_trips=_FEWEST_TRIPS)  # with few rows, the loops inside do better
            schedules[loop] = Schedule(loop, offsets[loop], decision, graph, children)
    return list(schedules.values())


class _Scheduler:
    def __init__(self, c: Compilation, callees: Callees, function: Function, shows_graphs: bool) -> None:
        self._shows_graphs = shows_graphs
        self._c = c
        self._callees = callees
        self._function = function
        self.candidates = Candidates(c.module, function)

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self._function)

    @cached_property
    def _on_stack(self) -> dict[Value, int]:
        return stack_addresses(self._function, self._c.stack_pointer)

    def may_be_matmul(self, loop: Loop) -> bool:
        """Such a loop needs kernels of its own even in a batch, since long products are better launched one by one."""
        ops_in_it = {type(inst.op) for inst in self.candidates.insts(loop)}
        return ops.Call in ops_in_it or (loop.height == 3 and not ops_in_it.isdisjoint((ops.VecMul, ops.Dot)))

    def decide(self, loop: Loop) -> _Decided:
        if obstacle := self._obstacle(loop):
            return obstacle, ""
        calls_host = any(map(self._callees.may_call_host, self.candidates.insts(loop)))
        reentry = Reentry(loop) if calls_host else None
        if reentry:
            with reentry.from_anywhere():
                outcome = self._parallelise(loop)
        if not reentry or isinstance(outcome.result, Serial):
            reentry, outcome = None, self._parallelise(loop)
        if isinstance(outcome.result, Serial):
            return outcome.result, self._text(outcome.graph)
        run, graph = self._widened(outcome.result, outcome.graph)
        run.matmul = recognise(run.plan, self._c.options)
        fewest_trips = _FEWEST_ROWS if run.plan.inner_loops else _FEWEST_TRIPS
        return Parallel(run, fewest_trips, calls_host, reentry), self._text(graph)

    def _text(self, graph: DependenceGraph | None) -> str:
        """The graph itself would keep the iteration of every serial loop in memory."""
        return str(graph) if graph and self._shows_graphs else ""

    def _obstacle(self, loop: Loop) -> Serial | None:
        if self._c.options.serial:
            return Serial("--serial was given")
        if loop.height > _MAX_HEIGHT:
            return Serial("it heads too deep a nest")
        return self._callees.obstacle_in(loop.header, self.candidates.blocks(loop))

    def _parallelise(self, loop: Loop) -> _Outcome:
        """A private frame costs more than promoted slots, so it is only for a loop that needs one."""
        c, iteration = self._c, self.candidates.iteration(loop)
        absorb_calls(c, self._callees, iteration)
        spare = iteration.copy() if self._may_use_stack(loop) else None
        obstacle = exit_at_stack_arrays(iteration, c.stack_pointer)
        outcome = _Outcome(obstacle) if obstacle else self._remove_edges(iteration)
        is_serial = isinstance(outcome.result, Serial)
        if not spare or outcome.result is TOO_SHORT:
            return outcome
        if isinstance(outcome.result, GridRun) and not indexes_promoted_scalars(outcome.result.plan):
            return outcome
        private = self._with_private_frame(spare)
        return private if private and (is_serial or isinstance(private.result, GridRun)) else outcome

    def _with_private_frame(self, iteration: Iteration) -> _Outcome | None:
        exit_at_stack_arrays(iteration, self._c.stack_pointer)
        layout = find_private_frame(iteration, self._c.stack_pointer, self._on_stack)
        if isinstance(layout, Serial):
            return _Outcome(layout)
        return self._remove_edges(iteration, make_private(iteration, layout)) if layout else None

    def _may_use_stack(self, loop: Loop) -> bool:
        insts, on_stack = self.candidates.insts(loop), self._on_stack.keys()
        callees = {inst.op.callee for inst in insts if isinstance(inst.op, ops.Call)}
        return bool(callees & self._callees.using_stack) or any(not on_stack.isdisjoint(i.uses()) for i in insts)

    def _remove_edges(self, iteration: Iteration, frame: PromotedRange | None = None) -> _Outcome:
        fast_math = self._c.options.fast_math
        plan = normalise(iteration, _FEWEST_ROWS if find_loops(iteration.function) else _FEWEST_TRIPS, frame)
        if isinstance(plan, Serial):
            return _Outcome(plan)
        graph = DependenceGraph(plan, self._surroundings)
        reductions = find_reductions(plan, fast_math)
        if isinstance(reductions, Serial):
            return _Outcome(reductions, graph)
        plan.use_reductions(reductions)
        edge = next(graph.through_memory(), None)
        if edge and edge.kind is Kind.UPDATE and find_histograms(iteration, from_memory(iteration.function), fast_math):
            plan.has_histograms = True
            plan.analyse()
            return self._on_the_grid(plan)
        return _Outcome(reason_for(edge) if edge else find_grid_run(self._c, plan, graph.groups), graph)

    def _on_the_grid(self, plan: Plan) -> _Outcome:
        graph = DependenceGraph(plan, self._surroundings)
        edge = next(graph.through_memory(), None)
        return _Outcome(reason_for(edge) if edge else find_grid_run(self._c, plan, graph.groups), graph)

    def _widened(self, run: GridRun, graph: DependenceGraph | None) -> tuple[GridRun, DependenceGraph | None]:
        while _is_worth_collapsing(run) and (plan := collapse(run.plan)):
            wider = self._on_the_grid(plan)
            if isinstance(wider.result, Serial):
                break
            run, graph = wider.result, wider.graph
        return run, graph


def _is_worth_collapsing(run: GridRun) -> bool:
    """A warp does more for a row of innermost loops, unless their loads would each need inspecting."""
    plan = run.plan
    if not plan.inner_loops or len(plan.levels) + 1 >= abi.GRID_LEVELS:
        return False
    if any(loop.children for loop in plan.inner_loops):
        return True
    return not run.kernel.warps or bool(run.kernel.warps.unknown_loads)
