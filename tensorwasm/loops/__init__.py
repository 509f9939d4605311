"""The paralleliser: runs loops and loop nests on the grid, where a run-time test shows that this changes no result.

`scheduler` decides how each loop is to run, and gives a `schedule` tree. Each parallel loop in it then gets a guard,
which counts its iterations, tests them, asks the host for a launch and rejoins the serial loop. Every loop of a nest
has a guard of its own. So where an outer loop is too short or fails its test, those inside it are still tried.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from ..abi.manifest import LoopRemark
from ..analysis.calls import CallGraph
from ..analysis.loops import find_loops
from ..ir.core import Function
from ..passes.entries import copy_for_threads
from ..passes.host_calls import mark_exits
from ..passes.simplify import merge_blocks
from ..passes.state import Compilation
from .bulk import loop_over_bulk_memory, may_move_much, move_on_host
from .calls import Callees, returning_blocks
from .guards import Job, ParallelRun, add_guards
from .remarks import judge
from .schedule import Parallel, Schedule
from .scheduler import schedule_loops


def parallelise_loops(c: Compilation) -> None:
    if not c.entries("call"):
        return
    graph, schedules = _schedule(c)  # every loop is copied out, with what it calls, before any gets a guard
    judge(c, graph, {function: {each.loop: each.remark for each in own} for function, own in schedules.items()})
    jobs = {function: list(_jobs(function, own)) for function, own in schedules.items()}
    moving = [] if c.options.serial else list(filter(may_move_much, graph.functions))
    asking = {*moving, *(function for function, own in jobs.items() if own)}
    copy_for_threads(c, CallGraph(c.module), asking.__contains__)
    for function, own in jobs.items():
        if own:
            add_guards(c.module, function, own)
        else:
            merge_blocks(function)  # takes out the preheaders
    for function in moving:
        move_on_host(c, function)


def judge_alone(c: Compilation, is_at: Callable[[int], bool]) -> list[LoopRemark]:
    """On the loops at those offsets, with no time spent on the others. It takes the place of `parallelise_loops`."""
    _, schedules = _schedule(c, is_at)
    remarks = (schedule.remark for own in schedules.values() for schedule in own)
    return [remark for remark in remarks if remark and is_at(remark.offset or 0)]


def explain_loops(c: Compilation) -> str:
    """Each function's schedule tree, with the graph behind each node. It takes the place of `parallelise_loops`."""
    lines = []
    for function, own in _schedule(c, shows_graphs=True)[1].items():
        lines.append(f"{function.name}:")
        for root in sorted((each for each in own if not each.loop.parent), key=lambda each: each.offset or 0):
            lines += [f"  {line}" for line in root.lines()]
    return "".join(f"{line}\n" for line in lines)


def _schedule(
    c: Compilation, is_at: Callable[[int], bool] = lambda offset: True, shows_graphs: bool = False
) -> tuple[CallGraph, Mapping[Function, list[Schedule]]]:
    mark_exits(c)
    loop_over_bulk_memory(c, [] if c.options.serial else _warm_calls(c).functions)
    graph = _warm_calls(c)
    callees = Callees(c, graph)
    return graph, {f: schedule_loops(c, callees, f, is_at, shows_graphs) for f in graph.functions if find_loops(f)}


def _warm_calls(c: Compilation) -> CallGraph:
    """Leaves out what only a panic calls. Rust's allocator is recursive with that, and not without."""
    return CallGraph(c.module, c.entries("call"), returning_blocks)


def _jobs(function: Function, schedules: Sequence[Schedule]) -> Iterator[Job]:
    parallel = ((each, each.decision) for each in schedules if isinstance(each.decision, Parallel))
    for number, (schedule, decision) in enumerate(parallel):
        run, reentry, name = decision.run, decision.reentry, f"{function.name}$loop{number}"
        launch: ParallelRun = partial(run.build_launch, name, decision.fewest_trips, schedule.inside)
        if decision.interchange:
            launch = partial(decision.interchange.run, run.plan, launch)
        if decision.fusion:
            launch = partial(decision.fusion.run, schedule.loop, name, launch)
        if reentry:
            launch = partial(reentry.run, launch, run.plan.fewest_trips)
        yield Job(schedule.loop, decision.plan, launch, run.most_trips, reentry.build if reentry else None)
