"""Calls of host functions. Serial code stops and asks the host; a thread of a launch or map cannot, and traps."""

from __future__ import annotations

from ..abi import traps, wasi
from ..analysis.calls import CallGraph
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.core import Inst, Value, constant
from ..ir.types import PRED
from .simplify import simplify
from .state import Compilation


def trap_in_threads(c: Compilation) -> None:
    """This comes early, so that the code after such a call costs a kernel nothing."""

    def trap(b: Builder, inst: Inst) -> list[Value]:
        assert isinstance(inst.op, ops.HostCall)
        source = c.module.declarations.functions[inst.op.index].imported
        assert source
        b.trap_if(constant(PRED, 1), traps.unresolved_import(source.module, source.name))
        return [constant(result.type, 0) for result in inst.results]

    for function in c.functions():
        if function.traits.threaded and rewrite(c.module, function, ops.HostCall, trap):
            simplify(function)


def mark_exits(c: Compilation) -> None:
    """Tells a path that ends in `exit(0)` from one that panics, though neither returns. `exit(1)` counts as a panic."""
    sources = {index: function.imported for index, function in enumerate(c.module.declarations.functions)}
    exits = {
        i for i, source in sources.items() if source and source.module in wasi.MODULES and source.name == "proc_exit"
    }
    if not exits:
        return
    exiting: set[str] = set()
    for function in CallGraph(c.module).functions:
        may_return = function.has(ops.Return)
        for inst in function.insts():
            op = inst.op
            ends = (
                op.index in exits if isinstance(op, ops.HostCall) else isinstance(op, ops.Call) and op.callee in exiting
            )
            if ends and not (len(inst.args) == 1 and inst.args[0].bits):
                inst.op = op.but(exits=True)
                if not may_return:
                    exiting.add(function.name)


def request_host_calls(c: Compilation) -> None:
    def request(b: Builder, inst: Inst) -> list[Value]:
        assert isinstance(inst.op, ops.HostCall)
        params, results = inst.op.signature(c.module)
        return b.emit_all(ops.HostRequest("import", tuple(params), tuple(results), inst.op.index), *inst.args)

    for function in c.functions():
        rewrite(c.module, function, ops.HostCall, request)
