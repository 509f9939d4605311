"""Chooses a transformation for a loop whose dependence graph still has edges.

| the edges that are left | transformation |
|---|---|
| recurrences; loads of what another statement or a later iteration stores | `distribution`, with `scans` |
| every iteration overwrites one array, and then reads it | `privatise` |
| one iteration stores what all read, or each what a far later one does | index-set splitting, with `short_runs` |
| any, if the loops inside are parallel | `interchange` |
| any between rows | `wavefront` |
| a recurrence that none of those suits | `single_team` or `team_nests`, which are still serial |

They are tried in that order, which is from the most parallel to the least. Each costs launches or checks, so none is
tried in a loop that is parallel already, and `break_even` keeps each from running where it would lose.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

from ..abi.costs import FEWEST_ROWS, FEWEST_TRIPS, SHORT_RUNS, Gpu
from ..abi.loop_launch import CHUNKED
from ..analysis.loops import Loop, find_loops
from ..analysis.scalar_evolution import INTEGERS
from .break_even import Original, outside_seconds
from .calls import exit_at_stack_arrays
from .candidates import looping_insts
from .dependence import DependenceGraph
from .distances import reads_across, reads_ahead, reads_far_behind
from .distribution import distribute_recurrences, distribute_statements, has_hopeless_recurrence
from .evolution import Evolution
from .footprints import accesses_of, from_memory
from .forwarding import find_forwarding
from .grid import GridRun, find_grid_run
from .interchange import interchange
from .iteration import Iteration
from .normalise import normalise
from .plan import Plan
from .planner import Outcome, Planner
from .privatise import find_heap_scratch, make_private
from .reasons import Serial
from .schedule import Parallel, Schedule, are_all_parallel
from .short_runs import suits_short_runs
from .single_team import find_single_team
from .speculation import slow_paths_of_appends
from .subscripts import Kind
from .team_nests import find_team_nest
from .wavefront import find_wavefront

_MOST_UNROLLING = 8
_MOST_OPS_FOR_A_TEAM = 1000
FEWEST_FOR_CHUNKS = 2048  # iterations. With fewer, to guess and then give up would cost a third as much as the loop

Restructured = tuple[Parallel, DependenceGraph] | None


def may_be_restructured(loop: Loop, outcome: Outcome) -> bool:
    """A parallel loop may be, if its test would most likely fail."""
    if not (graph := outcome.graph):
        return False
    if isinstance(outcome.result, Serial):
        return True
    plan, groups = graph.plan, graph.groups
    if plan.inner_loops:
        return False
    apart = [*reads_ahead(plan, groups), *reads_far_behind(plan, groups)]
    if not loop.parent:
        return bool(apart or reads_across(plan, groups))
    # Inside another loop, the distance between two places in one array is most likely some rows, unless that varies.
    return any(map(graph.is_placed_irregularly, apart))


class Restructurer:
    """For one loop. `children` say how the loops directly inside it run without it."""

    def __init__(self, planner: Planner, loop: Loop, children: Sequence[Schedule]) -> None:
        self._planner, self._loop = planner, loop
        self._serial_rows = [child for child in children if child.remark and not child.remark.parallel]
        self._has_parallel_rows = are_all_parallel(children)
        deepest = [child for child in children if child.loop.height == loop.height - 1]
        self._has_parallel_nests = loop.height > 2 and are_all_parallel(deepest)  # each launch has a plane to work on

    def restructure(self, outcome: Outcome) -> Restructured:
        """`outcome` is that of the loop as it stands. It is used up."""
        if not (graph := outcome.graph) or not may_be_restructured(self._loop, outcome):
            return None
        outside = outside_seconds(Gpu.nearest(self._planner.c.options.arch), graph.plan)
        if found := self._transformed(outcome, graph):
            found[0].run.original = Original(found[0].plan, outside)
        return found

    def _transformed(self, outcome: Outcome, graph: DependenceGraph) -> Restructured:
        if isinstance(outcome.result, GridRun) and not reads_ahead(graph.plan, graph.groups):
            fresh = self._planner.plan(self._loop).graph  # a kernel may have reordered the accesses of this one
            return self._in_runs(fresh.plan) if fresh else None
        if isinstance(outcome.result, GridRun) or graph.plan.iteration.frame:
            return self._distributed()
        if not graph.plan.is_free_of_recurrences:
            if inside_out := self._interchanged(graph):
                return inside_out
            return self._around_a_recurrence(outcome.result, graph.plan)
        if not graph.plan.inner_loops:
            found = self._distributed() or self._split(graph)
            if not found and graph.plan.groups is not None and find_forwarding(graph.plan.evolution):
                return self._in_order(outcome.result, may_chain=True, may_stage=True)
            return found
        edges = list(graph.through_memory())
        if not edges:
            return None
        is_between_statements = all(edge.distance for edge in edges)
        found = self._privatised(graph) or self._split(graph)
        if not found and is_between_statements:
            found = self._distributed()
        if found or graph.plan.iteration.has_reloads:
            return found
        return self._interchanged(graph) or self._pipelined(graph)

    def _fresh_iteration(self) -> Iteration | None:
        iteration = self._planner.outline(self._loop)
        return None if exit_at_stack_arrays(iteration, self._planner.c.stack_pointer) else iteration

    def _plan_to_distribute(self, spare: Plan | None) -> Plan | None:
        """With no reloads and no slow paths. Most serial loops have neither, so the plan that they have will do."""
        if spare and not (
            spare.iteration.has_reloads or find_forwarding(spare.evolution) or slow_paths_of_appends(spare.evolution)
        ):
            return spare
        if not (iteration := self._fresh_iteration()):
            return None
        if slow := slow_paths_of_appends(Evolution(iteration)):
            iteration.cut(slow.__contains__)
        plan = normalise(iteration, FEWEST_ROWS if find_loops(iteration.function) else FEWEST_TRIPS, reloads=False)
        return None if isinstance(plan, Serial) else plan

    def _distributed(self, spare: Plan | None = None, takes_light_terms: bool = False) -> Restructured:
        planner, plan = self._planner, self._plan_to_distribute(spare)
        if not plan or not distribute_recurrences(plan, planner.c.options.fast_math, takes_light_terms):
            return None
        result, graph = planner.remove_edges(plan)
        if not graph or not plan.is_free_of_recurrences:
            return None
        if isinstance(result, Serial) or reads_ahead(graph.plan, graph.groups):
            if not distribute_statements(plan, graph):
                return None
            graph = planner.graph_of(plan)
            result = find_grid_run(planner.c, plan, graph.groups)
        # An update that a stage reads must stay a load and a store.
        if isinstance(result, Serial) or not set(plan.iteration.function.insts()).issuperset(plan.phases):
            return None
        is_chunked = not plan.inner_loops and any(stage.kind in CHUNKED for stage in plan.stages)
        few = FEWEST_TRIPS if self._has_parallel_rows else plan.fewest_trips  # with fewer, the loops inside do better
        return Parallel(result, FEWEST_FOR_CHUNKS if is_chunked else few), graph

    def _around_a_recurrence(self, obstacle: Serial, plan: Plan) -> Restructured:
        """A single team is quicker than an ordered stage, unless the terms are long enough to need the whole card."""
        is_hopeless, is_plain = has_hopeless_recurrence(plan), plan.groups is not None
        if plan.inner_loops:
            return (None if is_hopeless else self._distributed(plan)) or self._in_one_team(obstacle, plan)
        if is_hopeless:
            return self._chained(obstacle, plan) if is_plain else None
        may_exit = bool(plan.trips.unsettled)
        suits = is_plain and plan.is_exact and plan.iteration.function.size() <= _MOST_OPS_FOR_A_TEAM
        are_floats = all(carried.param.type not in INTEGERS for carried in plan.evolution.unsteady)
        if not (found := self._distributed(plan)):
            return None if may_exit else self._in_order(obstacle, is_plain, may_stage=are_floats)
        if suits and any(stage.kind == "ordered" for stage in found[0].plan.stages):
            return self._chained(None) or found
        return found

    def _in_order(self, obstacle: Serial, may_chain: bool, may_stage: bool) -> Restructured:
        """For a recurrence with light terms, in a loop that runs to its end. In a hosted run, the CPU does better."""
        if self._planner.c.is_offloaded:
            return None
        found = self._chained(obstacle) if may_chain else None
        if not found and may_stage and (found := self._distributed(takes_light_terms=True)):
            found[0].run.obstacle = obstacle
        return found

    def _chained(self, obstacle: Serial | None, spare: Plan | None = None) -> Restructured:
        """Only if the team would at least halve its time. In a hosted run, the CPU does better still.

        Without an `obstacle`, the terms are most of the work, and so the loop counts as parallel.
        """
        planner = self._planner
        if planner.c.is_offloaded or not (plan := self._plan_to_distribute(spare)):
            return None
        gpu = Gpu.nearest(planner.c.options.arch)
        loads = sum(not access.writes for access in plan.accesses)
        serial = gpu.serial_seconds(plan.iteration.function.size(), loads)
        run = find_single_team(planner.c, graph := planner.graph_of(plan))
        if not run or (saved := serial - gpu.serial_seconds(run.ordered_ops)) < serial / 2:
            return None
        run.obstacle = obstacle
        return Parallel(run, math.ceil(gpu.host_seconds(launches=2, waits=1) / saved)), graph

    def _in_one_team(self, obstacle: Serial, spent: Plan) -> Restructured:
        planner = self._planner
        if planner.c.is_offloaded or self._loop.height != 2 or spent.trips.unsettled or not self._serial_rows:
            return None
        if not all(map(self._suits_a_team, self._serial_rows)):
            return None
        iteration = self._fresh_iteration()
        plan = normalise(iteration, FEWEST_ROWS, reloads=False, promotes_stores=False) if iteration else None
        if not isinstance(plan, Plan):
            return None
        graph = planner.graph_of(plan)
        if not (run := find_team_nest(planner.c, graph, [each.offset for each in self._serial_rows])):
            return None
        run.obstacle = obstacle
        return Parallel(run, FEWEST_ROWS), graph

    def _suits_a_team(self, row: Schedule) -> bool:
        """A dependence through memory would always fail the team's guard, and a scan does better on the whole card."""
        outcome = self._planner.plan(row.loop)
        if not outcome.graph or outcome.graph.first_through_memory:
            return False
        alone = Restructurer(self._planner, row.loop, row.children).restructure(outcome)
        return not (alone and alone[0].fills_the_card)

    def _privatised(self, graph: DependenceGraph) -> Restructured:
        still = {group.base for group in graph.groups if group.writes and not group.steps[0].terms}
        iteration = self._fresh_iteration() if len(still) == 1 else None
        if not iteration or not (layout := find_heap_scratch(iteration)):
            return None
        result, wider = self._planner.widened(self._planner.plan_iteration(iteration, make_private(iteration, layout)))
        if isinstance(result, Serial) or not wider:
            return None
        result.has_heap_scratch = True
        return Parallel(result, FEWEST_TRIPS), wider  # with fewer, the loops that fill the array do better

    def _split(self, graph: DependenceGraph) -> Restructured:
        plan = graph.plan
        edges = list(graph.through_memory())
        if edges and suits_short_runs(plan) and all((edge.distance or 0) in SHORT_RUNS for edge in edges):
            return self._in_runs(plan)
        if not edges or not all(edge.is_from_one for edge in edges):
            return None
        loaded = from_memory(plan.iteration.function)
        if any(edge.store.args[0] in loaded for edge in edges):
            return None  # the host finds the iteration from the strides, and these stores have none
        return self._in_runs(plan) if any(edge.other for edge in edges) else None  # a promoted load is made only once

    def _in_runs(self, plan: Plan) -> Restructured:
        plan.is_split = True
        return self._on_the_grid(plan, 2 * plan.fewest_trips) if plan.may_be_split else None

    def _interchanged(self, graph: DependenceGraph) -> Restructured:
        planner, rows = self._planner, self._without_promoted_stores(graph) if self._has_parallel_rows else None
        if not rows or _passes_between_loops(rows) or _slides(rows):
            return None
        if not (found := interchange(rows.plan)):
            return None
        inner = Planner(planner.c, planner.callees, found.nest)
        result, wider = inner.widened(inner.plan_iteration(inner.outline(inner.candidates.loops[-1])))
        if isinstance(result, Serial) or not wider or result.plan.reductions:
            return None
        result.is_whole = True
        # Even one column gains from a team. But a store to a promoted scalar may show only as a conflict between two.
        if result.uses_warps:
            result.plan.fewest_trips = 2 if rows.plan.promoted else 1
        return Parallel(result, result.plan.fewest_trips, interchange=found), wider

    def _pipelined(self, graph: DependenceGraph) -> Restructured:
        """Not for a time loop, whose sweeps each need the whole of the one before. Its stores do not move with it."""
        plan, moving = graph.plan, [group for group in graph.groups if group.steps[0].terms]
        sums_columns = moving and self._loop.height == 2 and not self._has_parallel_rows
        if self._has_parallel_nests or not (sums_columns or any(group.writes for group in moving)):
            return None
        edges, looping = list(graph.through_memory()), looping_insts(plan.iteration.function)
        if all(edge.is_from_one for edge in edges) or _scatters(graph):
            return None  # these do not keep near the diagonal
        if any(edge.kind is Kind.FLOW and edge.distance == 1 and edge.store not in looping for edge in edges):
            return None  # a row starts with what the one before has ended with
        rows = self._without_promoted_stores(graph)
        if not rows or not (wavefront := find_wavefront(self._planner.c, rows.plan, rows.groups)):
            return None
        rows.plan.is_pipelined = True
        found = self._on_the_grid(rows.plan, FEWEST_TRIPS // 4)
        if found:
            found[0].run.wavefront = wavefront
        return found

    def _without_promoted_stores(self, graph: DependenceGraph) -> DependenceGraph | None:
        """If it then has no recurrence. The first or last elements of a row that all rows share look like scalars."""
        if not any(promoted.writes for promoted in graph.plan.promoted):
            return graph if graph.plan.is_free_of_recurrences else None
        iteration = self._fresh_iteration()
        plan = normalise(iteration, FEWEST_ROWS, reloads=False, promotes_stores=False) if iteration else None
        found = self._planner.remove_edges(plan).graph if isinstance(plan, Plan) else None
        return found if found and found.plan.is_free_of_recurrences else None

    def _on_the_grid(self, plan: Plan, fewest: int) -> Restructured:
        plan.analyse()
        graph = self._planner.graph_of(plan)
        result = find_grid_run(self._planner.c, plan, graph.groups)
        return None if isinstance(result, Serial) else (Parallel(result, fewest), graph)


def _slides(graph: DependenceGraph) -> bool:
    """Whether a row reaches a stored array further along than another, as `y[i + j]` or `y[j - w[i]]` does.

    Columns then meet too.
    """
    plan, stored = graph.plan, {group.array for group in graph.groups if group.writes}
    inner = {plan.evolution.unknowns.number(loop.header) for loop in plan.inner_loops}
    for access in (access for group in graph.groups if group.array in stored for access in group.accesses):
        steps = {by: abs(step.as_number or 0) for by, step in plan.strides.parts(access).items() if by is not None}
        for along, down in product(
            (steps[by] for by in inner & steps.keys()), (steps[by] for by in steps.keys() - inner)
        ):
            if 0 < down <= along <= _MOST_UNROLLING * down:
                return True
    return False


def _scatters(graph: DependenceGraph) -> bool:
    """Whether data chooses where a store goes, other than through a pointer to its row."""
    loaded = from_memory(graph.plan.iteration.function)
    stores = (access for group in graph.groups if not group.tables for access in group.accesses if access.writes)
    return any(store.address in loaded for store in stores)


def _passes_between_loops(graph: DependenceGraph) -> bool:
    """Whether an inner loop reads an array that only another stores, as the two sweeps of a stencil do."""
    arrays = {(access.inst, access.writes): group.array for group in graph.groups for access in group.accesses}
    stored = {group.array for group in graph.groups if group.writes}
    for loop in (loop for loop in graph.plan.inner_loops if not loop.parent):
        accesses = list(accesses_of(inst for block in loop.blocks() for inst in block.insts))
        read, own = ({arrays.get((a.inst, writes)) for a in accesses if a.writes == writes} for writes in (False, True))
        if (read & stored) - own:
            return True
    return False
