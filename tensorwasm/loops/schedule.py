"""The schedule tree: for each loop of a function, how it is to run, with the loops inside it as its children.

A child's schedule applies whenever its parent runs in order, as it does when it is short or fails its run-time test.
The tree is all that the scheduler decides. Guards and kernels are built from it, and so are the remarks.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..abi.manifest import LoopRemark
from ..analysis.loops import Loop
from ..support.records import Record, changed
from .dependence import DependenceGraph
from .grid import GridRun
from .reasons import TOO_SHORT, Serial
from .reentry import Reentry


class Parallel(Record):
    """The iterations run on the grid, if there are at least `fewest_trips` and the run-time test holds."""

    run: GridRun
    fewest_trips: int
    has_kernels: bool = True  # or else only the grid of a loop around it runs it in parallel
    calls_host: bool = False  # that is a side exit
    reentry: Reentry | None = None  # the way back to the grid after such a call

    @property
    def depth(self) -> int:
        """How many loops of the nest have their iterations on different threads."""
        return 1 + len(self.run.plan.levels) + bool(self.run.kernel.warps)

    def __str__(self) -> str:
        if not self.has_kernels:
            return "a level of the grid around it"
        plan, product = self.run.plan, self.run.matmul
        parts = [f"grid of {1 + len(plan.levels)}, a {'warp' if self.run.kernel.warps else 'thread'} each"]
        if product:
            parts.append(f"matmul {product.op.inputs}")
        if plan.reductions:
            parts.append(f"reduce {len(plan.reductions)}")
        if plan.has_histograms:
            parts.append("histogram")
        if plan.iteration.frame:
            parts.append(f"privatise {plan.iteration.frame.size} bytes")
        if self.reentry:
            parts.append("re-enter")
        return "; ".join([*parts, f"at least {self.fewest_trips}"])


class Schedule(Record):
    """`decision` is None for a loop that was not tried, as on the way to a panic."""

    loop: Loop
    offset: int | None
    decision: Parallel | Serial | None
    graph: DependenceGraph | None  # what it was decided from, if it got that far
    children: tuple[Schedule, ...]

    @property
    def remark(self) -> LoopRemark | None:
        """None where the user need not be told."""
        decision = self.decision
        if self.offset is None or decision is None or decision is TOO_SHORT:
            return None
        if isinstance(decision, Serial):
            return LoopRemark(self.offset, False, f"stays serial: {decision.reason}")
        if decision.run.matmul:
            reason = f"is {decision.run.matmul.description}"
        else:
            reason = "is parallel" if decision.depth == 1 else f"is parallel, {decision.depth} levels deep"
        if decision.calls_host:
            reason += ", between its calls of the host" if decision.reentry else ", until it calls the host"
        return LoopRemark(self.offset, True, reason)

    def walk(self) -> Iterator[Schedule]:
        """Its nodes, inner ones first."""
        for child in self.children:
            yield from child.walk()
        yield self

    def lines(self, with_graphs: bool = False) -> Iterator[str]:
        decision = f"serial: {self.decision.reason}" if isinstance(self.decision, Serial) else self.decision
        yield f"loop{'' if self.offset is None else f' @{self.offset:#x}'}: {decision or 'not tried'}"
        if with_graphs and self.graph:
            yield from (f"  | {line}" for line in str(self.graph).splitlines())
        for child in self.children:
            yield from (f"  {line}" for line in child.lines(with_graphs))

    def __str__(self) -> str:
        return "\n".join(self.lines())


def are_all_parallel(schedules: tuple[Schedule, ...]) -> bool:
    """Of those that matter, if there are any."""
    remarks = [remark for schedule in schedules if (remark := schedule.remark)]
    return bool(remarks) and all(remark.parallel for remark in remarks)


def without_middle_kernels(schedules: tuple[Schedule, ...], levels: int) -> tuple[Schedule, ...]:
    """For the children of a loop that has collapsed so many levels.

    Such a level's own kernels would run only if the outer test failed. If the loops inside it are parallel, those do.
    """

    def pruned(schedule: Schedule) -> Schedule:
        decision = schedule.decision
        if not levels or not isinstance(decision, Parallel) or not are_all_parallel(schedule.children):
            return schedule
        children = without_middle_kernels(schedule.children, levels - 1)
        return changed(schedule, decision=changed(decision, has_kernels=False), children=children)

    return tuple(map(pruned, schedules))
