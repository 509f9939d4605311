"""Runs a nest that must stay in order as one team, as where an exact float sum goes through the rows of a grid.

A launch for each row would take longer than a row of some hundred elements does. So one block takes the rows in turn,
and shares the loops inside each as any team does (`warps.py`). The rows keep their order, so the nest needs no test of
its own. Instead every access keeps its check, and the guard of each shared loop tests all that the loop touches.
"""

from __future__ import annotations

from collections.abc import Collection

from .. import abi
from ..abi.loop_launch import LoopLaunch, Workload
from ..analysis.slices import Scope
from ..ir.builder import Builder, Variable
from ..ir.core import Function, Value, constant
from ..ir.types import I64, PRED
from ..passes.state import Compilation, update_traits
from .accumulators import GridAccumulators
from .break_even import Original, teams_pay
from .dependence import DependenceGraph
from .grid import GridRun, find_grid_run
from .guards import GiveUpIf
from .reductions import InOrder, outputs_to_carry
from .teams import Team
from .threads import input_scope, new_kernel
from .warps import Nest, Sharing, find_sharing

ROW_SECONDS = 0.6e-6  # that a row must save: a team has its test, a wait for memory and some barriers to pay for


def find_team_nest(c: Compilation, graph: DependenceGraph, serial: Collection[int | None]) -> TeamNest | None:
    """`serial` has the offsets of the inner loops that are no parallel ones. It uses the graph's plan up."""
    plan = graph.plan
    # Rows that have run cannot be undone, and a trap must find every store and every global up to date.
    is_assumed = plan.promoted and any(access.writes for access in plan.accesses)
    if plan.trips.unsettled or is_assumed or plan.globals or plan.replayed or plan.iteration.has_reloads:
        return None
    carried = plan.evolution.unsteady
    outputs = [*(each.next for each in carried), *outputs_to_carry(plan.evolution, [each.next for each in carried])]
    plan.use_reductions([InOrder(plan.iteration, carried, outputs)])
    body = plan.without_side_exits("row")
    nest = Nest(c.options.fast_math, c.options.timeout is not None, False, has_histograms=True, is_tested=False)
    if not (sharing := find_sharing(c.module, body, nest)) or not sharing.mapping.chain_ops:
        return None
    if sharing.mapping.unknown_loads or not isinstance(run := find_grid_run(c, plan, graph.groups, TeamNest), TeamNest):
        return None
    run.body, run.sharing, run.serial = body, sharing, serial
    return run


class TeamNest(GridRun):
    """Its plan's only reduction is all that the rows carry."""

    body: Function
    sharing: Sharing
    serial: Collection[int | None]

    most_trips = 1 << 31
    uses_warps = False

    def _add_kernels(self, name: str) -> tuple[list[str], LoopLaunch]:
        plan, (in_order,) = self.plan, self.plan.reductions
        b = Builder(self._c.module, new_kernel(self._c.module, plan, name))
        b.offset, scope, team = plan.iteration.offset, input_scope(b, plan), Team.of_block(b)
        starts = {each.next: scope(plan.iteration[each.start]) for each in in_order.carried}
        state = [Variable(b, starts.get(*pair)) for pair in zip(in_order.outputs, plan.identities, strict=True)]
        self.sharing.apply()
        with b.count(0, b.function.params[0]) as row:
            now, flags = [variable.get() for variable in state], [constant(PRED, 0)] * 3
            for variable, new in zip(
                state, plan.run(scope.extended(), self.body, row, now, *team, *flags), strict=True
            ):
                variable.set(new)
        GridAccumulators(plan.reductions).add(b, [variable.get() for variable in state])
        b.return_()
        update_traits(b.finish(), warp_shared_bytes=self.sharing.mapping.room.per_warp)
        return [name] * abi.INSPECT_FIRST, LoopLaunch(1, most_threads=abi.GRID_THREADS)

    def _workload(self) -> Workload:
        return Workload()

    def _priced(
        self, launch: LoopLaunch, original: Original, scope: Scope, counts: list[Value], give_up_if: GiveUpIf
    ) -> LoopLaunch:
        give_up_if(scope.b.negate(teams_pay(self._gpu, self.plan, self.serial, scope, counts[0], ROW_SECONDS)))
        return launch

    def _test(self, scope: Scope, counts: list[Value], give_up_if: GiveUpIf) -> Value:
        return constant(I64, abi.UNALIGNED)
