"""Lets running code notice that it should stop: its time is up, or another thread has trapped.

A poll has a second job. Its volatile load is a side effect that PTX promises to keep, so the assembler cannot delete a
loop that polls. Without a timeout, a loop therefore polls if it may not end, or if it can wait on a thread that may
trap.
"""

from __future__ import annotations

from .. import abi
from ..abi import traps
from ..analysis.calls import CallGraph
from ..analysis.flows import closure, forward_flows
from ..analysis.loops import Loop, find_loops
from ..ir import ops
from ..ir.builder import Builder, Variable, rewrite
from ..ir.core import Block, Effect, Function, Inst, Termination, constant
from ..ir.types import I32, ElemType
from .state import Compilation
from .termination import marked_headers

_ITERATIONS_PER_POLL = 64
_ITERATIONS_PER_FENCE = 4096  # a fence empties the cache of every thread nearby
_MAX_HEIGHT = 6  # of a nest that is looked into


class Poller:
    """Builds the polls of one function. It is made at the function's start."""

    def __init__(self, c: Compilation, b: Builder, in_grid: bool) -> None:
        self._b = b
        self._is_timed = c.options.timeout is not None
        self._in_grid = in_grid
        self._ticks = Variable(b, constant(I32, 0))

    def poll(self) -> None:
        b = self._b
        if self._is_timed:
            b.trap_if(b.apply("gt_u", b.emit(ops.Clock()), b.ambient(abi.DEADLINE)), traps.TIMEOUT)
        if self._in_grid or not self._is_timed:
            code = b.emit(ops.RawLoad(ElemType.I32, offset=abi.TRAP_CODE, volatile=True), b.ambient(abi.CONTEXT))
            with b.when(b.apply("ne", code, 0)):
                b.end(ops.Exit())

    def tick(self, may_spin: bool) -> None:
        """Counts an iteration, and polls now and then.

        A loop that `may_spin` on a plain load needs a fence too, or it could read a register or a stale cache for ever.
        """
        b = self._b
        self._ticks.set(ticks := b.add(self._ticks.get(), 1))
        with b.when(b.apply("eq", b.apply("and", ticks, _ITERATIONS_PER_POLL - 1), 0)):
            self.poll()
            if may_spin:
                with b.when(b.apply("eq", b.apply("and", ticks, _ITERATIONS_PER_FENCE - 1), 0)):
                    b.do(ops.Fence())


def add_polls(c: Compilation) -> None:
    timed = c.options.timeout is not None
    graph = CallGraph(c.module)
    in_grid = set(graph.reachable(c.entries("launch", "map", "grid")))
    in_threads = set(graph.reachable(c.entries("launch", "map")))
    atomic = graph.reaching(lambda function: function in in_threads and any(map(_is_atomic, function.insts())))
    waiting_maps = atomic.intersection(c.entries("map"))  # only by atomics can their elements wait on each other
    cooperating = set(graph.reachable([*filter(may_trap, c.entries("launch")), *waiting_maps]))
    for function in graph.functions:
        marked = marked_headers(function)
        if function.traits.index is None and not marked:  # the dispatcher of a table may have inlined a user's loop
            continue
        endless = {header for header in marked if header.termination is Termination.UNKNOWN}
        heads, at_start = endless, function in graph.recursive and function in cooperating
        if timed:
            heads = {*marked, *(loop.header for loop in find_loops(function))}
            # A function that loops or calls may be called without end by one that never comes round its own loop.
            at_start = bool(heads or graph.callees[function] or function.traits.role != "function")
        elif function in cooperating:
            heads = endless | {loop.header for loop in _waiting(function, find_loops(function))}
        if heads or at_start:
            spinning = endless if function in in_threads else set()
            _poll_in(c, function, {head: head in spinning for head in heads}, at_start, function in in_grid)


def may_trap(function: Function) -> bool:
    """Once its atomics, fragments and bulk operations are lowered."""
    unproven = (isinstance(inst.op, ops.MemoryAccess) and not inst.op.proven for inst in function.insts())
    return function.has((ops.Trap, ops.TrapIf, ops.Call)) or any(unproven)


def _is_atomic(inst: Inst) -> bool:
    return isinstance(inst.op, ops.RawAtomic) or (isinstance(inst.op, ops.RawAccess) and inst.op.volatile)


def _poll_in(c: Compilation, function: Function, may_spin: dict[Block, bool], at_start: bool, in_grid: bool) -> None:
    """`may_spin` has the header of each loop that is to poll."""
    heads = {next(i for i in header.insts if not isinstance(i.op, ops.KeepRolled)): header for header in may_spin}
    pollers: list[Poller] = []

    def start(b: Builder) -> None:
        if function.traits.index is not None:
            b.offset = c.module.declarations.functions[function.traits.index].start or None
        pollers.append(Poller(c, b, in_grid))
        if at_start:
            pollers[0].poll()

    def tick(b: Builder, inst: Inst) -> None:
        if inst in heads:
            pollers[0].tick(may_spin[heads[inst]])

    rewrite(c.module, function, tuple({type(inst.op) for inst in heads}), tick, start)


def _waiting(function: Function, loops: list[Loop]) -> list[Loop]:
    """The loops whose number of iterations may depend on memory or on other threads."""
    reading = (i for i in function.insts() if i.op.effect is not Effect.PURE and not isinstance(i.op, ops.Ambient))
    foreign = closure((result for inst in reading for result in inst.results), forward_flows(function))

    def counts(loop: Loop) -> bool:
        """Whether every iteration tests each of its exits, on values that no branch within it can steer."""
        inside = set(loop.blocks())
        latches = [block for block in loop.own_blocks if any(edge.target is loop.header for edge in block.edges)]
        exits = [block for block in inside if any(edge.target not in inside for edge in block.edges)]
        if len(loop.back_edges) > 1 or not exits or not {loop.header, *latches}.issuperset(exits):
            return False
        sources = {result: inst.args for block in inside for inst in block.insts for result in inst.results}
        sources |= {param: [arg] for param, arg in zip(loop.header.params, loop.back_edges[0].args, strict=True)}
        merges = {param for block in inside - {loop.header} for param in block.params}
        tests = [closure(block.insts[-1].args, sources) for block in exits]
        steered = any(value in foreign or value in merges for test in tests for value in test)
        return not steered and any(param in test for test in tests for param in loop.header.params)

    def listens(loop: Loop) -> bool:
        """Whether it can learn anything from another thread. Its own stack tells it nothing."""
        own = (inst for block in loop.blocks() for inst in block.insts if inst.results)
        return any(i.op.effect is not Effect.PURE and getattr(i.op, "space", None) != "stack" for i in own)

    return [loop for loop in loops if loop.height > _MAX_HEIGHT or (listens(loop) and not counts(loop))]
