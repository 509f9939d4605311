"""The schedule tree: for each loop of a function, how it is to run, with the loops inside it as its children.

A child's schedule applies whenever its parent runs in order, as it does when it is short or fails its run-time test.
The tree is all that the scheduler decides. Guards and kernels are built from it, and so are the remarks.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..abi.manifest import LoopRemark
from ..analysis.loops import Loop
from ..support.records import Record
from .chunks import ForgetfulStage
from .fusion import Fusion
from .grid import GridRun, Inside
from .interchange import Interchange
from .plan import Plan
from .reasons import TOO_SHORT, Serial
from .reentry import Reentry
from .single_team import SingleTeam


class Parallel(Record):
    """The iterations run on the grid, if there are at least `fewest_trips` and the run-time test holds."""

    run: GridRun
    fewest_trips: int
    calls_host: bool = False  # that is a side exit
    reentry: Reentry | None = None  # how the serial loop comes to the guard, as after such a call
    interchange: Interchange | None = None  # then the `run` is of the new outer loop
    fusion: Fusion | None = None  # it runs along with its neighbours if it can

    @property
    def plan(self) -> Plan:
        """Of the loop itself."""
        return self.interchange.outer if self.interchange else self.run.plan

    @property
    def is_by_rows(self) -> bool:
        """Whether a thread or a team runs each iteration of the loop as it stands."""
        return not (self.run.plan.levels or self.run.matmul or self.interchange)

    @property
    def fills_the_card(self) -> bool:
        """Or else one thread may still go through all its iterations."""
        kinds = {stage.kind for stage in self.plan.stages}
        return not isinstance(self.run, SingleTeam) and kinds.isdisjoint(("ordered", "forgetful"))

    @property
    def transformations(self) -> list[str]:
        plan, kinds = self.run.plan, {stage.kind for stage in self.run.plan.stages}
        applies = {
            "interchanged": self.interchange,
            "fused": self.fusion,
            "as a wavefront": plan.is_pipelined,
            "split into runs": plan.is_split,
            "with a scan": kinds & {"scan", "linear"},
            "with a recurrence in order": "ordered" in kinds or isinstance(self.run, SingleTeam),
            "in chunks": "forgetful" in kinds,
            "with a snapshot": kinds == {"map"},
            f"distributed in {len(plan.earlier_phases) + 1}": plan.earlier_phases,
        }
        return [text for text, holds in applies.items() if holds]

    @property
    def remark(self) -> str:
        depth = self.run.depth
        remark = "is parallel" if depth == 1 else f"is parallel, {depth} levels deep"
        if self.run.matmul:
            remark = f"is {self.run.matmul.description}"
        remark = ", ".join([remark, *self.transformations])
        if self.calls_host:
            remark += ", between its calls of the host" if self.reentry else ", until it calls the host"
        return remark

    def __str__(self) -> str:
        if self.run.obstacle:
            return f"in order, by one team: {self.run.obstacle.reason}; at least {self.fewest_trips}"
        plan = self.run.plan
        parts = [
            f"grid of {1 + len(plan.levels)}, a {'warp' if self.run.uses_warps else 'thread'} each",
            *self.transformations,
        ]
        if self.run.matmul:
            parts.append(f"matmul {self.run.matmul.op.inputs}")
        if plan.reductions:
            parts.append(f"reduce {len(plan.reductions)}")
        if plan.has_histograms:
            parts.append("histogram")
        if plan.iteration.frame:
            parts.append(f"privatise {plan.iteration.frame.size} bytes")
        if self.reentry:
            parts.append("re-enter")
        return "; ".join([*parts, f"at least {self.fewest_trips}{', if that pays' if self.run.original else ''}"])


class Collapsed(Record):
    """A middle loop that is a level of the grid around it, and that has only parallel loops inside it.

    Kernels of its own would run only if the outer test failed. They are not built, since those inner loops do then.
    """

    remark = "is parallel"

    def __str__(self) -> str:
        return "a level of the grid around it"


class Schedule(Record):
    """`decision` is None for a loop that was not tried, as on the way to a panic."""

    loop: Loop
    offset: int | None
    decision: Parallel | Collapsed | Serial | None
    graph: str  # what it was decided from, if that was asked for
    children: tuple[Schedule, ...]

    @property
    def remark(self) -> LoopRemark | None:
        """None where the user need not be told."""
        if self.offset is None or self.decision is None or self.decision is TOO_SHORT:
            return None
        match self.decision:
            case Serial(reason) | Parallel(run=GridRun(obstacle=Serial(reason))):
                return LoopRemark(self.offset, False, f"stays serial: {reason}")
        stages = self.decision.plan.stages if isinstance(self.decision, Parallel) else ()
        if doubtful := next((stage for stage in stages if isinstance(stage, ForgetfulStage)), None):
            text = f"stays serial: {doubtful.obstacle.reason}, unless that value soon forgets its past"
            return LoopRemark(self.offset, False, text)
        return LoopRemark(self.offset, True, self.decision.remark)

    @property
    def inside(self) -> Inside:
        runs = [child.decision.run for child in self.children if isinstance(child.decision, Parallel)]
        nodes = list(self.children)
        for node in nodes:
            nodes += node.children
        innermost = (node for node in nodes if not node.children)
        serial = {node.offset for node in innermost if (remark := node.remark) and not remark.parallel}
        return Inside(runs, are_all_parallel(self.children), serial)

    def lines(self) -> Iterator[str]:
        pending = [(self, "")]
        while pending:
            node, indent = pending.pop()
            decision = f"serial: {node.decision.reason}" if isinstance(node.decision, Serial) else node.decision
            yield f"{indent}loop{'' if node.offset is None else f' @{node.offset:#x}'}: {decision or 'not tried'}"
            yield from (f"{indent}  | {line}" for line in node.graph.splitlines())
            pending += [(child, f"{indent}  ") for child in reversed(node.children)]

    def __str__(self) -> str:
        return "\n".join(self.lines())


def are_all_parallel(schedules: Iterable[Schedule]) -> bool:
    """Of those that matter, if there are any."""
    remarks = [remark for schedule in schedules if (remark := schedule.remark)]
    return bool(remarks) and all(remark.parallel for remark in remarks)
