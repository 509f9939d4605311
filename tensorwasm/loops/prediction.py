"""Gives a step to an integer that inner loops advance, such as the pointer of `*out++ = pixel` (stride prediction).

The guard works out how far the first iteration would move it, stepping over each inner loop in one go. That is only a
guess. An iteration that would move it by any other amount is a side exit, which the inspector finds.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..analysis.flows import closure, forward_flows
from ..analysis.loops import find_loops
from ..analysis.slices import Scope, is_pure
from ..ir import ops
from ..ir.builder import Builder, copy_function, make_jump
from ..ir.cfg import incoming_edges
from ..ir.core import Function, Inst, Module, Value
from ..ir.types import I32, I64
from ..passes.simplify import simplify
from ..passes.slicing import keep_only
from .candidates import Candidates
from .evolution import Evolution
from .footprints import accesses_of
from .iteration import MISPREDICTED, Carried, Iteration, Prediction
from .trips import Trips


def predict_steps(evolution: Evolution) -> bool:
    """Says if it changed the iteration. One that leads to no address is left, to be treated as any other sum."""
    iteration = evolution.iteration
    unsteady = [c for c in evolution.unsteady if c.param.type in (I32, I64)]
    if not unsteady or not find_loops(iteration.function):
        return False
    flows = forward_flows(iteration.function, is_pure)
    addresses = {access.address for access in accesses_of(iteration.function.insts())}
    leading = (carried for carried in unsteady if not addresses.isdisjoint(closure([carried.param], flows)))
    additions = forward_flows(iteration.function, lambda inst: isinstance(inst.op, ops.VecAdd))
    cursors = [carried for carried in leading if _is_only_added_to(iteration, carried, unsteady, additions)]
    while len(steps := {each: probe for each in cursors if (probe := _probe(evolution, each, cursors))}) < len(cursors):
        cursors = list(steps)  # the others may have relied on the one that is dropped

    def check(b: Builder, end: Inst) -> None:
        for carried, (function, args) in steps.items():
            step = iteration.new_param(carried.param)
            iteration.predictions.append(Prediction(step, function, tuple(map(iteration.hold, args))))
            actual, predicted = iteration[carried.next], b.add(carried.param, step)
            b.trap_if(b.apply("ne", actual, predicted), MISPREDICTED)
            end.args = [predicted if value is actual else value for value in end.args]

    if steps:
        iteration.rewrite(ops.Return, check)
    return bool(steps)


def _is_only_added_to(
    iteration: Iteration, carried: Carried, unsteady: list[Carried], additions: Mapping[Value, list[Value]]
) -> bool:
    """What is added must not be another value that changes from one iteration to the next."""
    function = iteration.function
    if iteration[carried.next] in closure((other.param for other in unsteady if other is not carried), additions):
        return False
    sums, incoming = closure([carried.param], additions), incoming_edges(function.blocks)
    return iteration[carried.next] in sums and all(
        edge.args[index] in sums
        for block in function.blocks
        for index, param in enumerate(block.params)
        if param is iteration[carried.next]
        for _, edge in incoming[block]
    )


def _probe(evolution: Evolution, carried: Carried, cursors: list[Carried]) -> tuple[Function, list[Value]] | None:
    """A function without loops that gives the first step, and its arguments. The step must not depend on data.

    It may depend on the other `cursors`, as where one of them ends a loop. LLVM's test for aliasing also compares them
    with induction variables, which may decide nothing else.
    """
    iteration = evolution.iteration
    starts = {cursor.param: iteration[cursor.start] for cursor in (*cursors, *evolution.steps)}
    probe = copy_function(iteration.function, "probe")
    originals = dict(zip(probe.params, iteration.function.params, strict=True))
    own = probe.params[iteration.function.params.index(carried.param)]
    last = next(block for block in probe.blocks if isinstance(block.insts[-1].op, ops.Return))
    b, after = Builder(iteration.module, probe), last.insts.pop().args[carried.next]
    b.block, probe.results = last, (after.type,)
    b.return_(b.sub(after, own))
    keep_only(b.finish(), lambda _: False)
    simplify(probe)
    used = {value for inst in probe.insts() for value in inst.uses()}
    probe.params[:] = [param for param in probe.params if param in used]
    is_fixed = all(originals[param] in starts or evolution.is_invariant(originals[param]) for param in probe.params)
    if not is_fixed or not all(is_pure(inst) for block in probe.blocks for inst in block.insts[:-1]):
        return None
    while find_loops(probe):
        if not _step_over_a_loop(iteration.module, probe):
            return None
    flows = forward_flows(probe)
    counting, moving = ({each.param for each in own} for own in (evolution.steps, cursors))
    counted, moved = (closure((p for p in probe.params if originals[p] in own), flows) for own in (counting, moving))
    for end in (block.insts[-1] for block in probe.blocks):
        if not counted.keys().isdisjoint(end.args) and not (end.edges and end.args[0] in moved):
            return None
    return probe, [starts.get(originals[param], originals[param]) for param in probe.params]


def _step_over_a_loop(module: Module, probe: Function) -> bool:
    """Leaves only the last iteration of an innermost one, if that is counted."""
    candidates = Candidates(module, probe)
    loop = candidates.loops[0]
    inside = set(loop.blocks())
    exits = [(block, edge) for block in loop.blocks() for edge in block.edges if edge.target not in inside]
    evolution = Evolution(inner := candidates.iteration(loop))
    trips = Trips(evolution)
    if len(exits) != 1 or not trips.counters or len(evolution.steps) < len(inner.carried):
        return False
    b = Builder(module, probe)
    b.block = next(block for block in probe.blocks if loop.entry_edges[0] in block.edges)
    b.block.insts.pop()
    scope = Scope(b, dict(inner.inputs))
    last = b.sub(trips.count(scope), int(inner.last_test is not None))
    b.jump(loop.header, [evolution.at(scope, carried, last) for carried in inner.carried])
    ((block, exit),) = exits
    make_jump(block.insts[-1], exit)
    simplify(b.finish())
    return True
