"""Moves a call's panics to an entry of their own, which the device assembles only if one happens.

Rust's `std` formats a panic's message on the heap before it traps. That code is large and recursive, and is most of
what a typical export reaches. A call must run it, since its stores and its output can be seen. But it never returns, so
nothing of the caller needs to be kept. So serial code leaves the callee's number and arguments in the mailbox, and
ends. The host then launches the module's one panic entry, which makes the call.

`passes/panics.py` says what counts as a panic. Only its calls from functions that may return are moved. That leaves a
panic's own chain of calls whole, and breaks the cycles that lead back to it, as through the allocator.
"""

from __future__ import annotations

from ... import abi
from ...analysis.calls import CallGraph
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Function, Inst, Traits, Value, constant
from ...ir.types import I32
from ..panics import find_panics
from ..state import Compilation

_ENTRY = "$panic$call"


def make_panic_entry(c: Compilation) -> None:
    graph = CallGraph(c.module, c.entries("call"))
    panics = {f.name for f in find_panics(graph, c.entries("call")) if len(f.params) < abi.MIN_MAILBOX_SLOTS}
    if not panics:
        return
    in_threads = set(CallGraph(c.module, c.entries("launch", "map", "grid")).functions)
    numbers: dict[str, int] = {}  # of the panics whose calls have been moved

    def stop(b: Builder, inst: Inst) -> list[Value] | None:
        op = inst.op
        assert isinstance(op, ops.Call)
        if op.callee not in panics or op.tail or op.exits:
            return None
        context, number = b.ambient(abi.CONTEXT), numbers.setdefault(op.callee, len(numbers))
        b.store(constant(I32, len(c.requests) + 1), context, abi.REQUEST)
        for slot, value in enumerate([constant(I32, number), *inst.args]):
            b.store(value, context, abi.MAILBOX + slot * abi.SLOT)
        b.end(ops.Exit())
        return [constant(result.type, 0) for result in inst.results]

    for function in graph.functions:
        calls_one = any(callee.name in panics for callee in graph.callees[function])
        if calls_one and function.has(ops.Return) and function not in in_threads:
            rewrite(c.module, function, ops.Call, stop)
    if numbers:
        _add_entry(c, numbers)
        c.requests.append((ops.HostRequest("panic", (), entries=(_ENTRY,)), None))


def _add_entry(c: Compilation, numbers: dict[str, int]) -> None:
    b = Builder(c.module, c.module.add(Function(_ENTRY, (), (), Traits(role="call", threads=1))))
    context = b.ambient(abi.CONTEXT)
    chosen = b.load(I32, context, abi.MAILBOX)
    for name, number in numbers.items():
        with b.when(b.apply("eq", chosen, number)):
            params = enumerate(c.module.functions[name].params, start=1)
            b.emit_all(ops.Call(name), *(b.load(p.type, context, abi.MAILBOX + slot * abi.SLOT) for slot, p in params))
            b.end(ops.Exit())
    b.return_()
    b.finish()
