"""Ends a thread of a launch or map where it starts to panic.

Rust's `std` formats a panic's message on the heap, drops it, and executes `unreachable`. That code is large, and it
recurses, since formatting can panic in turn. Each kernel with an index check would carry it along, and with it 150
registers for every thread and a stack too deep for local memory.

None of its work can be seen. The thread never comes back from the call, it cannot reach the host, and memory after a
trap in a launch or map is left open. So the call becomes the trap itself. The one difference is that a fault on the
way, such as a message that points out of bounds, is reported as `unreachable` too.

A stripped module has no names, so a panic is known by its shape: a function that never returns, in a cycle of calls
that is large and leads to no import. So is one that never returns and calls nothing but panics, unless it is the export
itself. Smaller cycles cost little, and are left as they are.
"""

from __future__ import annotations

from ..abi import traps
from ..analysis.calls import CallGraph
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import PRED
from .simplify import simplify
from .state import Compilation

_LEAST_OPS = 1000  # of a cycle with all that it calls


def trap_at_panics(c: Compilation) -> None:
    """Threads have their own copies by now, and their calls of the host are still calls."""
    graph = CallGraph(c.module, c.entries("launch", "map"))
    panics = {function.name for function in _find_panics(graph, c.entries("launch", "map"))}
    if not panics:
        return

    def trap(b: Builder, inst: Inst) -> list[Value] | None:
        assert isinstance(inst.op, ops.Call)
        if inst.op.callee not in panics:
            return None
        b.trap_if(constant(PRED, 1), traps.UNREACHABLE)
        return [constant(result.type, 0) for result in inst.results]

    for function in graph.functions:
        if function.name not in panics and any(callee.name in panics for callee in graph.callees[function]):
            rewrite(c.module, function, ops.Call, trap)
            simplify(function)


def _find_panics(graph: CallGraph, entries: list[Function]) -> set[Function]:
    exports = {callee for entry in entries for callee in graph.callees[entry]}
    panics: set[Function] = set()
    for component in graph.components:
        callees = graph.callees[component[0]]
        if component[0] in graph.recursive or (callees and panics.issuperset(callees)):
            never_return = [function for function in component if not function.has(ops.Return)]
            reached = graph.reachable(never_return)
            if sum(f.size() for f in reached) >= _LEAST_OPS and not any(f.has(ops.HostCall) for f in reached):
                panics.update(function for function in never_return if function not in exports)
    return panics
