"""The kernel of a split loop whose runs are too short for a launch each, as an echo with a short delay has.

One block takes the runs in turn, with a barrier after each. Its second parameter is their length.
"""

from __future__ import annotations

from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Module
from ..passes.simplify import simplify
from .plan import Plan
from .threads import Threads, new_kernel


def suits_short_runs(plan: Plan) -> bool:
    return not (plan.inner_loops or plan.reductions or plan.has_histograms)


def build_short_runs(module: Module, plan: Plan, name: str) -> Function:
    """Its accesses keep their checks, so one version serves for every alignment."""
    threads = Threads(b := Builder(module, new_kernel(module, plan, name)), plan, uses_warps=False)
    body, length = plan.without_side_exits("body"), threads.lanes
    with b.count(0, threads.count, length) as start:
        stop = b.apply("min_u", b.add(start, length), threads.count)
        plan.run_each(threads.scope.extended(), body, (b.add(start, threads.first), stop, threads.step))
        b.do(ops.Barrier())
    b.return_()
    simplify(kernel := b.finish())
    return kernel
