"""Runs a loop that must stay in order as a chain (`chains.py`) of one team, so that it need not wait for its loads.

Serial code that sums an array of floats spends nearly all its time waiting for memory, one load after another. In a
chain, the lanes of a block load a round of terms together and make the loop's other stores, and the first lane only
adds. A loop with light terms is still serial, and the user is told so. But a step takes a few cycles, not a hundred.

The guard tests it like any parallel loop, since the loads and stores of a round run in any order.
"""

from __future__ import annotations

from functools import cached_property

from .. import abi
from ..abi.loop_launch import LoopLaunch
from ..ir import ops
from ..ir.builder import Builder
from ..ir.types import I32
from ..passes.state import Compilation, update_traits
from .accumulators import GridAccumulators
from .chains import Chain, ChainedLoop, find_chain
from .dependence import DependenceGraph
from .grid import GridRun, find_grid_run
from .load_motion import hoist_loads
from .rerolling import reroll
from .teams import Team
from .threads import input_scope, new_kernel

_MOST_STEPS = 1 << 31  # of the re-rolled loop, which the team counts in 32 bits


def find_single_team(c: Compilation, graph: DependenceGraph) -> SingleTeam | None:
    """It uses the graph's plan up."""
    plan = graph.plan
    if plan.groups is None or graph.first_through_memory:
        return None
    for access in plan.accesses:  # the lanes have time to spare, so one version serves for every alignment
        if isinstance(op := access.inst.op, ops.MemoryAccess) and plan.evolution.affine(access.address):
            access.inst.op = op.but(proven=1)
    if not (chain := find_chain(plan)):
        return None
    plan.use_reductions([chain, *chain.notes])
    if plan.groups is None or not isinstance(run := find_grid_run(c, plan, graph.groups, SingleTeam), SingleTeam):
        return None
    hoist_loads(plan, plan.groups)
    return run if chain.take_stores() else None


class SingleTeam(GridRun):
    """Its plan's first reduction is the chain."""

    _asks_host = False

    @cached_property
    def _loop(self) -> ChainedLoop:
        chain = self.plan.reductions[0]
        assert isinstance(chain, Chain)
        return ChainedLoop(self.plan, chain, reroll(self.plan))

    @property
    def ordered_ops(self) -> int:
        return self._loop.chain.ordered.size()

    @property
    def most_trips(self) -> int:
        return _MOST_STEPS // self._loop.unroll_factor

    @property
    def uses_warps(self) -> bool:
        return False

    def _add_kernels(self, name: str) -> tuple[list[str], LoopLaunch]:
        plan, loop = self.plan, self._loop
        b = Builder(self._c.module, new_kernel(self._c.module, plan, name))
        b.offset = plan.iteration.offset
        state = loop.run(input_scope(b, plan), Team.of_block(b), b.resize(b.function.params[0], I32))
        GridAccumulators(plan.reductions).add(b, plan.across_warp(b, state))
        b.return_()
        update_traits(b.finish(), warp_shared_bytes=loop.room.per_warp)
        launch = LoopLaunch(1, unroll_factor=loop.unroll_factor, most_threads=abi.GRID_THREADS)
        return [name] * abi.INSPECT_FIRST, launch
