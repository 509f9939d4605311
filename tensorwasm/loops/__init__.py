"""Spreads loops and loop nests over the grid, where a run-time test shows that this cannot change the result.

Every loop of a nest gets a guard of its own. So where an outer loop is too short or fails its test, it runs serially,
and those inside it are tried.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

from .. import abi
from ..abi.manifest import LoopRemark
from ..analysis.calls import CallGraph
from ..analysis.loops import Loop, find_loops
from ..ir import ops
from ..ir.core import Function, Value
from ..passes.entries import copy_for_threads
from ..passes.host_calls import mark_exits
from ..passes.simplify import merge_blocks
from ..passes.state import Compilation
from ..support.records import changed
from .bulk import loop_over_bulk_memory, may_move_much, move_on_host
from .calls import Callees, absorb_calls, cut_stack_arrays, returning_blocks
from .candidates import Candidates
from .collapse import collapse
from .grid import GridRun
from .guards import Job, add_guards
from .matmul import recognise
from .plan import Plan
from .privatise import privatise_frame, stack_addresses
from .reasons import NoScratch, SharesCounters, StaysSerial, TooShort
from .reentry import Reentry
from .remarks import judge
from .witnesses import Surroundings, refuse_shared_accesses, refuse_witnessed_dependence

_FEWEST_TRIPS = 64  # fewer are not worth stopping for a launch
_FEWEST_ROWS = 4  # where each iteration has loops of its own
_MAX_HEIGHT = 6  # of a nest whose outer loop is tried


def parallelise_loops(c: Compilation) -> None:
    if not c.entries("call"):
        return
    mark_exits(c)
    loop_over_bulk_memory(c, [] if c.options.serial else _warm_calls(c).functions)
    graph = _warm_calls(c)
    callees = Callees(c, graph)
    # Every loop is copied out, with what it calls, before any gets a guard.
    planners = {f: _Planner(c, callees, f) for f in graph.functions if find_loops(f)}
    judge(c, graph, {function: planner.verdicts for function, planner in planners.items()})
    moving = [] if c.options.serial else list(filter(may_move_much, graph.functions))
    asking = {*moving, *(function for function, planner in planners.items() if planner.jobs)}
    copy_for_threads(c, CallGraph(c.module), asking.__contains__)
    for function, planner in planners.items():
        if planner.jobs:
            add_guards(c.module, function, planner.jobs)
        else:
            merge_blocks(function)  # takes out the preheaders
    for function in moving:
        move_on_host(c, function)


def judge_alone(c: Compilation, is_at: Callable[[int], bool]) -> list[LoopRemark]:
    """On the loops at those offsets, with no time spent on the others. It takes the place of `parallelise_loops`."""
    mark_exits(c)
    loop_over_bulk_memory(c, _warm_calls(c).functions)
    graph = _warm_calls(c)
    callees = Callees(c, graph)
    planners = [_Planner(c, callees, function, is_at) for function in graph.functions if find_loops(function)]
    return [verdict for planner in planners for verdict in planner.verdicts.values() if verdict]


def _warm_calls(c: Compilation) -> CallGraph:
    """Leaves out what only a panic calls. Rust's allocator is recursive with that, and not without."""
    return CallGraph(c.module, c.entries("call"), returning_blocks)


class _Planner:
    def __init__(
        self, c: Compilation, callees: Callees, function: Function, is_at: Callable[[int], bool] = lambda offset: True
    ) -> None:
        self._c = c
        self._callees = callees
        self._function = function
        self._candidates = Candidates(c.module, function)
        self.jobs: list[Job] = []
        self.verdicts: dict[Loop, LoopRemark | None] = {}
        warm = set(returning_blocks(function))
        for loop in self._candidates.loops:
            offset = loop.offset(c.module.declarations)
            is_tried = loop.header in warm and is_at(offset or 0)
            try:
                verdict = LoopRemark(offset, True, self._spread(loop)) if is_tried else None
            except TooShort:
                verdict = None
            except StaysSerial as reason:
                verdict = LoopRemark(offset, False, f"stays serial: {reason}")
            self.verdicts[loop] = verdict if offset is not None else None

    def _spread(self, loop: Loop) -> str:
        if self._c.options.serial:
            raise StaysSerial("--serial was given")
        if loop.height > _MAX_HEIGHT:
            raise StaysSerial("it heads too deep a nest")
        self._callees.check(loop.header, self._candidates.blocks(loop))
        if any(map(self._callees.may_call_host, self._candidates.insts(loop))):
            reentry = Reentry(loop)
            with suppress(StaysSerial), reentry.from_anywhere():
                verdict = self._add_job(loop)
                job = self.jobs.pop()
                spread = partial(reentry.spread, job.spread, job.plan.fewest_trips)
                self.jobs.append(changed(job, spread=spread, prepare=reentry.build))
                return f"{verdict}, between its calls of the host"
            return f"{self._add_job(loop)}, until it calls the host"
        return self._add_job(loop)

    def _add_job(self, loop: Loop) -> str:
        run = self._first_run(loop)
        refuse_witnessed_dependence(run.plan, self._surroundings)
        plan_again = partial(
            self._plan, loop, is_private=bool(run.plan.iteration.frame), histograms=run.plan.has_histograms
        )
        while self._is_worth_collapsing(run):
            try:
                run = GridRun(self._c, plan_again(len(run.plan.levels) + 1))
            except StaysSerial:
                break
        plan = run.plan
        run.product = recognise(plan, partial(plan_again, len(plan.levels)), self._c.options)

        children = [verdict for child in loop.children if (verdict := self.verdicts[child])]
        children_parallel = bool(children) and all(verdict.parallel for verdict in children)
        is_heavy = plan.inner_loops and not (children_parallel and loop.height > 2)
        name = f"{self._function.name}$loop{len(self.jobs)}"
        fewest = _FEWEST_ROWS if is_heavy else _FEWEST_TRIPS
        self.jobs.append(Job(loop, plan, partial(run.spread, name, fewest, children_parallel), run.most_trips))
        if run.product:
            return f"is {run.product.description}"
        levels = 1 + len(plan.levels) + bool(run.kernel.warps)
        return "is parallel" if levels == 1 else f"is parallel, {levels} levels deep"

    def _first_run(self, loop: Loop) -> GridRun:
        """Private copies of the stack and atomic updates are only for a loop that cannot be spread without."""
        try:
            return GridRun(self._c, self._plan(loop, 0))
        except TooShort:
            raise
        except StaysSerial as reason:
            if self._may_use_stack(loop):
                with suppress(NoScratch):
                    return GridRun(self._c, self._plan(loop, 0, is_private=True))
            if isinstance(reason, SharesCounters):
                return GridRun(self._c, self._plan(loop, 0, histograms=True))
            raise

    @cached_property
    def _surroundings(self) -> Surroundings:
        return Surroundings(self._function)

    @cached_property
    def _on_stack(self) -> dict[Value, int]:
        return stack_addresses(self._function, self._c.stack_pointer)

    def _may_use_stack(self, loop: Loop) -> bool:
        insts, on_stack = self._candidates.insts(loop), self._on_stack.keys()
        callees = {inst.op.callee for inst in insts if isinstance(inst.op, ops.Call)}
        return bool(callees & self._callees.using_stack) or any(not on_stack.isdisjoint(i.uses()) for i in insts)

    def _is_worth_collapsing(self, run: GridRun) -> bool:
        """A warp does more for a row of innermost loops: it needs no inspector of each element."""
        plan, warps = run.plan, run.kernel.warps
        is_enough = warps and not warps.unknown_loads and not any(loop.children for loop in plan.inner_loops)
        return bool(plan.inner_loops) and len(plan.levels) + 1 < abi.GRID_LEVELS and not is_enough

    def _plan(self, loop: Loop, levels: int, is_private: bool = False, histograms: bool = False) -> Plan:
        c, iteration = self._c, self._candidates.iteration(loop)
        absorb_calls(c, self._callees, iteration)
        with suppress(*[StaysSerial] * is_private):
            cut_stack_arrays(iteration, c.stack_pointer)
        frame = privatise_frame(iteration, c.stack_pointer, self._on_stack) if is_private else None
        fewest = _FEWEST_ROWS if find_loops(iteration.function) else _FEWEST_TRIPS
        plan = Plan(iteration, fewest, c.options.fast_math, frame)
        if histograms:
            plan.use_histograms(c.options.fast_math)
        for _ in range(levels):
            collapse(plan)
        refuse_shared_accesses(plan)
        return plan
