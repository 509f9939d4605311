"""Finds panics, and ends a thread of a launch or map where it starts one. `lower/panic_entry.py` has those of calls.

Rust's `std` formats a panic's message on the heap, drops it, and executes `unreachable`. That code is large, and it
recurses, since formatting can panic in turn. Each kernel with an index check would carry it along, and with it 150
registers for every thread and a stack too deep for local memory. A stripped module has no names, so a panic is known
by its shape: a function that never returns, and that reaches much code, some of it recursive.

If it leads to no import, none of its work can be seen. The thread never comes back from the call, and memory after a
trap in a launch or map is left open. So the call becomes the trap itself. The one difference is that a fault on the
way, such as a message that points out of bounds, is reported as `unreachable` too.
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

_LEAST_OPS = 1000  # of a panic, with all that it calls


def trap_at_panics(c: Compilation) -> None:
    """Threads have their own copies by now, and their calls of the host are still calls."""
    graph = CallGraph(c.module, c.entries("launch", "map"))
    panics = {function.name for function in _silent_panics(graph, c.entries("launch", "map"))}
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


def find_panics(graph: CallGraph, entries: list[Function]) -> list[Function]:
    """Callees first. An export that never returns is a whole program, and no panic."""
    exports = {entry.traits.index for entry in entries}
    recursing = graph.reaching(lambda function: function in graph.recursive)
    sizes = {function: function.size() for function in graph.functions}
    return [
        function
        for function in graph.functions
        if function in recursing
        and not function.has(ops.Return)
        and function.traits.index not in exports
        and sum(sizes[reached] for reached in graph.reachable([function])) >= _LEAST_OPS
    ]


def _silent_panics(graph: CallGraph, entries: list[Function]) -> set[Function]:
    """Those that lead to no import, and are in the cycle or call nothing but other panics on their way to it."""
    silent: set[Function] = set()
    for function in find_panics(graph, entries):
        only_panics = function in graph.recursive or silent.issuperset(graph.callees[function])
        if only_panics and not any(reached.has(ops.HostCall) for reached in graph.reachable([function])):
            silent.add(function)
    return silent
