"""Decides how each loop of a function is to run.

First `planner` takes each loop as it stands. Then `restructuring` takes the serial loops that no grid or team shares,
since it needs to know how the loops inside them would run on their own. Both go from the outside in. Last, `fusion`
joins neighbours.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext

from ..abi.costs import FEWEST_ROWS, FEWEST_TRIPS, Gpu
from ..analysis.loops import Loop
from ..analysis.scalar_evolution import INTEGERS
from ..ir.core import Block, Function, Value
from ..passes.state import Compilation
from ..support.records import changed
from .break_even import Original, outside_seconds
from .calls import Callees, returning_blocks
from .dependence import DependenceGraph
from .fusion import find_fusions
from .grid import GridRun
from .plan import Plan
from .planner import Outcome, Planner
from .reasons import Serial
from .reentry import Reentry
from .restructuring import Restructurer, may_be_restructured
from .schedule import Collapsed, Parallel, Schedule, are_all_parallel


def schedule_loops(
    c: Compilation, callees: Callees, function: Function, is_at: Callable[[int], bool], shows_graphs: bool
) -> list[Schedule]:
    """Every node of the function's trees, inner ones first. Only the loops at the chosen offsets need be tried."""
    return _Scheduler(Planner(c, callees, function), shows_graphs).schedule(set(returning_blocks(function)), is_at)


class _Scheduler:
    def __init__(self, planner: Planner, shows_graphs: bool) -> None:
        self._planner, self._shows_graphs = planner, shows_graphs
        self._loops = planner.candidates.loops
        self._offsets = {loop: loop.offset(planner.c.module.declarations) for loop in self._loops}
        self._outcomes: dict[Loop, Outcome] = {}
        self._decisions: dict[Loop, Parallel | Collapsed | Serial] = {}
        self._graphs: dict[Loop, str] = {}

    def schedule(self, warm: set[Block], is_at: Callable[[int], bool]) -> list[Schedule]:
        chosen = [loop for loop in reversed(self._loops) if loop.header in warm and is_at(self._offsets[loop] or 0)]
        self._plan_all(chosen)
        in_parallel: set[Loop | None] = set()
        for loop in chosen:
            if loop.parent not in in_parallel:
                self._restructure(loop, warm)
            elif loop.parent and loop.parent.parent not in in_parallel and not loop.children:
                self._restructure_row(loop, self._decisions[loop.parent], warm)
            if loop.parent in in_parallel or not isinstance(self._decisions[loop], Serial):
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
        for reentry in self._ways_back(loop):
            with reentry.from_anywhere() if reentry else nullcontext():
                outcome = planner.widened(planner.plan(loop))
            if isinstance(outcome.result, GridRun):
                break
        self._outcomes[loop] = outcome
        self._note_graph(loop, outcome.graph)
        if isinstance(run := outcome.result, Serial):
            return run
        return Parallel(run, FEWEST_ROWS if run.plan.inner_loops else FEWEST_TRIPS, planner.calls_host(loop), reentry)

    def _ways_back(self, loop: Loop) -> list[Reentry | None]:
        """A loop that calls the host should come back to the grid, but may be parallel only from its start."""
        return [Reentry(loop), None] if self._planner.calls_host(loop) else [None]

    def _restructure_row(self, loop: Loop, around: Parallel | Collapsed | Serial, warm: set[Block]) -> None:
        """If one thread of the loop `around` it would run it all. A few long rows are better launched one by one."""
        if not isinstance(around, Parallel) or not around.is_by_rows or not (outcome := self._outcomes.get(loop)):
            return
        run, gpu = around.run, Gpu.nearest(self._planner.c.options.arch)
        edge = outcome.graph.first_through_memory if outcome.graph else None
        is_shared = run.uses_warps and (not edge or edge.is_from_one)  # or else the team's own test would fail
        if not is_shared and self._restructure(loop, warm, must_fill_the_card=True):
            original = run.original or Original(run.plan, outside_seconds(gpu, run.plan))
            run.original = original._replace(has_lone_rows=True)

    def _restructure(self, loop: Loop, warm: set[Block], must_fill_the_card: bool = False) -> bool:
        outcome = self._outcomes.pop(loop, None)
        if not outcome or not may_be_restructured(loop, outcome):
            return False
        self._plan_all([child for child in loop.children if child.header in warm and child not in self._decisions])
        restructurer = Restructurer(self._planner, loop, self._children(loop))
        for reentry in self._ways_back(loop):
            with reentry.from_anywhere() if reentry else nullcontext():
                found = restructurer.restructure(self._planner.plan(loop) if reentry else outcome)
            if found and (found[0].fills_the_card or not must_fill_the_card):
                self._decisions[loop] = changed(found[0], calls_host=self._planner.calls_host(loop), reentry=reentry)
                self._note_graph(loop, found[1])
                return True
        return False

    def _fuse(self, siblings: list[Loop]) -> None:
        parallel = {loop: own for loop in siblings if isinstance(own := self._decisions.get(loop), Parallel)}
        plain = (loop for loop, own in parallel.items() if not own.calls_host and not own.run.original)
        for fusion in find_fusions(self._planner, siblings, {loop: parallel[loop].run for loop in plain}):
            self._decisions |= {loop: changed(parallel[loop], fusion=fusion) for loop in fusion.loops}

    def _note_graph(self, loop: Loop, graph: DependenceGraph | None) -> None:
        self._graphs[loop] = str(graph) if graph and self._shows_graphs else ""
