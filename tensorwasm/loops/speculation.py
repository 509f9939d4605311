"""Assumes that an iteration never reads a carried value that it only seems to read, and makes such a read a side exit.

Where C leaves a variable undefined on some path, LLVM lets the local keep whatever it held. That looks like a value
from the iteration before, although a correct program never uses it. So it gets a shadow flag, which follows it through
each merge and is tested wherever the result is used. What remains of the carried value is a last-value reduction.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile

from ..analysis.flows import closure, forward_flows
from ..analysis.loops import find_loops
from ..ir import ops
from ..ir.builder import Builder
from ..ir.cfg import Dominators, incoming_edges
from ..ir.core import Function, Inst, TensorWasmOp, Value, constant
from ..ir.types import I32, PRED
from .evolution import Evolution
from .footprints import accesses_of
from .iteration import MISPREDICTED, SIDE_EXIT, Carried, Iteration
from .reductions import shadow_merges

_SLOWER = 4  # times the instructions of the fast path


def assume_no_stale_reads(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    # LLVM does not compute with an undefined value, nor choose one: it only passes it on.
    insts = [inst for inst in iteration.function.insts() if not iteration.is_end(inst)]
    passed_on = {arg for inst in insts for edge in inst.edges for arg in edge.args}
    passed_on.difference_update(arg for inst in insts for arg in inst.args)
    is_changed = False
    for carried in iteration.locals:
        if carried.param in passed_on and carried not in evolution.steps and carried.param.type is not PRED:
            is_changed |= _speculate(iteration, carried)
    return is_changed


def slow_paths_of_appends(evolution: Evolution) -> set[Inst]:
    """What `push_back` and the like do when there is no room. All of it should be a side exit.

    That path allocates, which is a side exit already. But LLVM leaves ways round the call, and they change the cursor.
    """
    function, carried = evolution.iteration.function, evolution.iteration.carried
    if not any(inst.op == ops.TrapIf(SIDE_EXIT) for block in function.blocks[1:] for inst in block.insts):
        return set()
    cursors = closure((each.param for each in carried if each not in evolution.steps), forward_flows(function))
    dominators, incoming = Dominators(function), incoming_edges(function.blocks)
    slow: set[Inst] = set()
    for branch in (block.insts[-1] for block in function.blocks):
        if not isinstance(branch.op, ops.Branch) or branch.args[0] not in cursors or branch in slow:
            continue
        starts = [edge.target for edge in branch.edges if len(incoming[edge.target]) == 1]
        sides = ([i for b in function.blocks if dominators.dominates(start, b) for i in b.insts] for start in starts)
        match sorted(sides, key=len):
            case [short, long] if len(long) > _SLOWER * len(short) and any(a.writes for a in accesses_of(short)):
                slow.update(long if any(inst.op == ops.TrapIf(SIDE_EXIT) for inst in long) else ())
    return slow


def defer_nan_exits(evolution: Evolution, exits: Sequence[Inst]) -> Carried | None:
    """Lets a loop that stores nothing run past its exits at a NaN, which LLVM gives to a vectorised `fmaxf`.

    Gives a flag that is not 0 if one should have been taken. The run must then be thrown away, which is why this is
    only for exits that are rare. The caller must test the bounds of the loads, all of which move by a fixed step.
    """
    iteration, always = evolution.iteration, evolution.iteration.always_run()
    for access in accesses_of(iteration.function.insts()):
        step = address.step.as_number if (address := evolution.affine(access.address)) else None
        if access.writes or step is None or step % access.alignment or access.inst not in always:
            return None
    if not always.issuperset(exits) or not all(_tests_for_nan(inst.args[0]) for inst in exits):
        return None
    for inst in dropwhile(lambda inst: inst not in exits, iteration.function.insts()):
        if isinstance(inst.op, ops.LoadUnified):  # the launch's test may never have got here to see its alignment
            inst.op = inst.op.but(proven=0)
    flags = [iteration.new_param(zero := constant(I32, 0))]

    def note(b: Builder, inst: Inst) -> list[Value] | None:
        if inst in exits:
            flags.append(b.apply("or", flags[-1], b.select(inst.args[0], constant(I32, 1), 0)))
            return []
        if iteration.is_end(inst):
            iteration.carried.append(Carried(flags[0], iteration.hold(zero), iteration.hold(flags[-1])))
        return None

    iteration.rewrite((ops.TrapIf, ops.Return), note)
    return iteration.carried[-1]


def _tests_for_nan(condition: Value) -> bool:
    match condition.args[0] if isinstance(condition.op, ops.AnyTrue) else condition:
        case Value(ops.Compare(kind="ne"), [left, right]):
            return left is right
    return False


def _speculate(iteration: Iteration, carried: Carried) -> bool:
    function = iteration.function
    web = closure([carried.param], forward_flows(function, lambda inst: isinstance(inst.op, ops.Select)))
    reads = {i: read for i in function.insts() if not iteration.is_end(i) and (read := _read_by(i, web))}
    unreplaced = _unreplaced(function, carried.param)
    if not reads or any(value in unreplaced for read in reads.values() for value in read):
        return False
    if not find_loops(function) and not iteration.always_run().isdisjoint(reads):
        return False  # it is meant to last, as the state of a trigger is
    results = [result for inst in reads for result in inst.results]
    if iteration[carried.next] in closure(results, forward_flows(function)):  # a true recurrence
        return False
    is_stale = shadow_merges(function, list(web), constant(I32, 1), lambda _: constant(I32, 0))
    fresh = shadow_merges(function, list(web), constant(carried.param.type, 0), lambda value: value)

    def test(b: Builder, inst: Inst) -> None:
        for value in reads.get(inst, ()):
            b.trap_if(b.apply("ne", is_stale[value], 0), MISPREDICTED)
            inst.args = [fresh[value] if arg is value else arg for arg in inst.args]

    iteration.rewrite(TensorWasmOp, test)
    return True


def _read_by(inst: Inst, web: dict[Value, None]) -> list[Value]:
    return [] if isinstance(inst.op, ops.Select) else [arg for arg in inst.args if arg in web]


def _unreplaced(function: Function, old: Value) -> set[Value]:
    """The merges that are sure to be the old value when they are first reached."""
    found, incoming, seen = {old}, incoming_edges(function.blocks), set()
    for block in function.blocks:
        forward = [edge for source, edge in incoming[block] if source in seen]
        for index, param in enumerate(block.params if forward else ()):
            if all(edge.args[index] in found for edge in forward):
                found.add(param)
        seen.add(block)
    return found
