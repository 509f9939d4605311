"""Decides how each loop of a function is to run.

First `planner` takes each loop as it stands. Then `restructuring` takes the serial loops that no grid or team shares,
since it needs to know how the loops inside them would run on their own. Both go from the outside in. Last, `fusion`
joins neighbours.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from contextlib import nullcontext
from typing import cast

from ..abi.costs import FEWEST_ROWS, FEWEST_TRIPS, Gpu
from ..analysis.flows import closure, forward_flows
from ..analysis.loops import Loop
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import is_pure
from ..ir.core import Block, Function, Value
from ..passes.state import Compilation
from ..support.records import changed
from .break_even import Original, outside_seconds, trips_of_a_launch
from .calls import Callees, returning_blocks
from .dependence import DependenceGraph
from .fusion import find_fusions
from .grid import GridRun
from .plan import Plan
from .planner import Outcome, Planner
from .reasons import Serial
from .reentry import Delay, Reentry
from .restructuring import Restructurer, may_be_restructured
from .schedule import Collapsed, Parallel, Schedule, are_all_parallel


def schedule_loops(
    c: Compilation, callees: Callees, function: Function, is_at: Callable[[int], bool], shows_graphs: bool
) -> list[Schedule]:
    """Every node of the function's trees, inner ones first. Only the loops at the chosen offsets need be tried."""
    return _Scheduler(Planner(c, callees, function), function, shows_graphs).schedule(is_at)


class _Scheduler:
    def __init__(self, planner: Planner, function: Function, shows_graphs: bool) -> None:
        self._planner, self._function, self._shows_graphs = planner, function, shows_graphs
        self._gpu, self._is_called = Gpu.nearest(planner.c.options.arch), function.traits.role == "function"
        self._warm = set(returning_blocks(function))
        self._loops = planner.candidates.loops
        self._offsets = {loop: loop.offset(planner.c.module.declarations) for loop in self._loops}
        self._outcomes: dict[Loop, Outcome] = {}
        self._decisions: dict[Loop, Parallel | Collapsed | Serial] = {}
        self._graphs: dict[Loop, str] = {}

    def schedule(self, is_at: Callable[[int], bool]) -> list[Schedule]:
        warm = (loop for loop in reversed(self._loops) if loop.header in self._warm)
        chosen = [loop for loop in warm if is_at(self._offsets[loop] or 0)]
        self._plan_all(chosen)
        in_parallel: set[Loop | None] = set()
        for loop in chosen:
            if loop.parent not in in_parallel:
                self._restructure(loop)
            elif loop.parent and loop.parent.parent not in in_parallel and not loop.children:
                self._restructure_row(loop, self._decisions[loop.parent])
            if loop.parent in in_parallel or not _stays_serial(self._decisions[loop]):
                in_parallel.add(loop)
            if loop.parent and isinstance(own := self._decisions[loop], Parallel):
                own.run.drifting = self._drifting_inputs(own.plan) if own.plan.inner_loops else set()
                own.run.is_rare = loop.parent in in_parallel and self._planner.remainders.stands_in(loop)
        for parent in dict.fromkeys(loop.parent for loop in chosen if loop.parent not in in_parallel):
            self._fuse(parent.children if parent else [loop for loop in self._loops if not loop.parent])
        schedules: dict[Loop, Schedule] = {}
        for loop in self._loops:
            children = sorted(map(schedules.__getitem__, loop.children), key=lambda child: child.offset or 0)
            decision = self._decisions.get(loop)
            has_parallel_nests = loop.height > 2 and are_all_parallel(children)  # with few rows, those do better
            if isinstance(decision, Parallel) and has_parallel_nests and not decision.interchange:
                decision = changed(decision, fewest_trips=max(decision.fewest_trips, FEWEST_TRIPS))
            schedules[loop] = Schedule(loop, self._offsets[loop], decision, self._graphs.get(loop, ""), tuple(children))
        return list(schedules.values())

    def _plan_all(self, loops: list[Loop]) -> None:
        """Outer ones come first, so that no time is spent on a middle loop that the grid around it has collapsed."""
        levels_left: dict[Loop | None, int] = {}  # how many levels below a loop are part of one grid with it
        for loop in loops:
            if levels_left.get(loop.parent) and loop.children and not self._planner.may_be_matmul(loop):
                levels_left[loop] = levels_left[loop.parent] - 1
            else:
                decision = self._decisions[loop] = self._plan(loop)
                levels_left[loop] = len(decision.run.plan.levels) if isinstance(decision, Parallel) else 0
        for loop in (loop for loop in reversed(loops) if loop not in self._decisions):
            self._decisions[loop] = Collapsed() if are_all_parallel(self._children(loop)) else self._plan(loop)

    def _drifting_inputs(self, plan: Plan) -> set[Value]:
        around, inputs = self._planner.surroundings, plan.iteration.inputs.items()
        return {param for param, value in inputs if value.type in INTEGERS and around.counters_in(around[value])}

    def _children(self, loop: Loop) -> list[Schedule]:
        return [Schedule(child, self._offsets[child], self._decisions.get(child), "", ()) for child in loop.children]

    def _plan(self, loop: Loop) -> Parallel | Serial:
        planner = self._planner
        if obstacle := planner.obstacle(loop):
            return obstacle

        def attempt(reentry: Reentry | None) -> Parallel | None:
            outcome = planner.widened(planner.plan(loop))
            if isinstance(run := outcome.result, GridRun) or not reentry:
                self._outcomes[loop] = outcome
                self._note_graph(loop, outcome.graph)
            if isinstance(run, Serial):
                return None
            if run.plan.inner_loops:
                return Parallel(run, FEWEST_ROWS)
            least = trips_of_a_launch(self._gpu, run.plan) if self._is_repeated(loop) and not run.plan.levels else 0
            return Parallel(run, max(FEWEST_TRIPS, least))

        return self._with_reentry(loop, attempt) or cast(Serial, self._outcomes[loop].result)

    def _with_reentry(self, loop: Loop, attempt: Callable[[Reentry | None], Parallel | None]) -> Parallel | None:
        """A loop that should have one may yet be parallel only from its start."""

        def planned(reentry: Reentry | None) -> Parallel | None:
            with reentry.from_anywhere() if reentry else nullcontext():
                found = attempt(reentry)
            return found and changed(found, calls_host=calls_host, reentry=reentry)

        calls_host = self._planner.calls_host(loop)
        reentry = Reentry(loop, comes_back=calls_host)
        if not (found := (calls_host and planned(reentry)) or planned(None)):
            return None
        reentry.delay = self._delay(loop, found.plan)
        return (planned(reentry) if reentry.delay and not calls_host else None) or found

    def _is_repeated(self, loop: Loop) -> bool:
        """Whether one call may enter it often, so that even a small loss adds up."""
        return bool(loop.parent) or self._is_called

    def _delay(self, loop: Loop, plan: Plan) -> Delay | None:
        """A nest starts with none, as each of its rows may be long."""
        if not (plan.trips.unsettled and self._is_repeated(loop) and _is_search(self._function, loop, self._warm)):
            return None
        break_even = trips_of_a_launch(self._gpu, plan)
        return Delay(break_even, break_even if self._is_called and not loop.children else 0)

    def _restructure_row(self, loop: Loop, around: Parallel | Collapsed | Serial) -> None:
        """If one thread of the loop `around` it would run it all. A few long rows are better launched one by one."""
        if not isinstance(around, Parallel) or not around.is_by_rows or not (outcome := self._outcomes.get(loop)):
            return
        run = around.run
        edge = outcome.graph.first_through_memory if outcome.graph else None
        is_shared = run.uses_warps and (not edge or edge.is_from_one)  # or else the team's own test would fail
        if not is_shared and self._restructure(loop, must_fill_the_card=True):
            original = run.original or Original(run.plan, outside_seconds(self._gpu, run.plan))
            run.original = original._replace(has_lone_rows=True)

    def _restructure(self, loop: Loop, must_fill_the_card: bool = False) -> bool:
        outcome = self._outcomes.pop(loop, None)
        if not outcome or not may_be_restructured(loop, outcome):
            return False
        self._plan_all([each for each in loop.children if each.header in self._warm and each not in self._decisions])
        restructurer = Restructurer(self._planner, loop, self._children(loop))

        def attempt(reentry: Reentry | None) -> Parallel | None:
            found = restructurer.restructure(self._planner.plan(loop) if reentry else outcome)
            if not found or (must_fill_the_card and not found[0].fills_the_card):
                return None
            self._note_graph(loop, found[1])
            return found[0]

        if decision := self._with_reentry(loop, attempt):
            self._decisions[loop] = decision
        return bool(decision)

    def _fuse(self, siblings: list[Loop]) -> None:
        parallel = {loop: own for loop in siblings if isinstance(own := self._decisions.get(loop), Parallel)}
        plain = (loop for loop, own in parallel.items() if not (own.calls_host or own.reentry or own.run.original))
        for fusion in find_fusions(self._planner, siblings, {loop: parallel[loop].run for loop in plain}):
            self._decisions |= {loop: changed(parallel[loop], fusion=fusion) for loop in fusion.loops}

    def _note_graph(self, loop: Loop, graph: DependenceGraph | None) -> None:
        self._graphs[loop] = str(graph) if graph and self._shows_graphs else ""


def _stays_serial(decision: Parallel | Collapsed | Serial) -> bool:
    return isinstance(decision, Serial) or (isinstance(decision, Parallel) and decision.run.obstacle is not None)


def _is_search(function: Function, loop: Loop, warm: Container[Block]) -> bool:
    """Whether what it loads may end it, other than by a trap or a panic."""
    blocks = loop.blocks()
    loads = (result for block in blocks for inst in block.insts if not is_pure(inst) for result in inst.results)
    loaded, inside = closure(loads, forward_flows(function, blocks=blocks)), set(blocks)
    exits = (
        block for block in blocks if any(edge.target in warm and edge.target not in inside for edge in block.edges)
    )
    return any(not loaded.keys().isdisjoint(block.insts[-1].args) for block in exits)
