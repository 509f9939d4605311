"""Gives each export its entries: `call` and maybe `map`, or `launch` for a kernel.

Code that runs in a launch or map means something else than in a call: globals are private, pointers may lead to a
window, memory cannot grow, and a host call traps. So a function that could tell the difference gets a threaded copy.
So does one whose loops are parallelised later, since a thread cannot stop for the host. Calls and threads share the
rest.
"""

from __future__ import annotations

import difflib
from collections.abc import Callable

from .. import abi
from ..analysis.calls import CallGraph, drop_unreachable
from ..errors import Unsupported, UsageError, printable
from ..ir import ops
from ..ir.builder import Builder, copy_function
from ..ir.core import Function, Inst, Traits, Value
from ..ir.types import I64, LANES
from .host_calls import trap_in_threads
from .panics import trap_at_panics
from .state import Compilation, update_traits

_MAPPABLE = {"i32", "i64", "f32", "f64"}
_MAX_MAP_COLUMNS = 128


def make_entries(c: Compilation) -> None:
    declarations = c.module.declarations
    by_index = {function.traits.index: function for function in c.functions()}
    exported = [by_index[index] for index in _chosen_exports(c)]
    roots = list(dict.fromkeys(exported + ([] if declarations.start is None else [by_index[declarations.start]])))
    graph = CallGraph(c.module, roots)
    kernels = graph.reaching(lambda f: f.traits.per_thread or any(inst.op.per_thread for inst in f.insts()))
    multiplying = graph.reaching(lambda function: function.has(ops.MatrixProduct))
    c.has_windows = c.stack_pointer is not None or any(f.has(ops.SharedArea) for f in graph.functions)

    for function in roots:
        index = function.traits.index
        assert index is not None
        name = declarations.functions[index].name
        if function not in kernels:
            call = _call_entry(c, function)
            if reason := _why_no_map(c, index, function, function in multiplying):
                c.no_map_reasons[index] = reason
            elif c.options.no_maps:
                c.no_map_reasons[index] = "it was compiled with no_maps (--no-maps)"
                c.mappable.append(call)
            else:
                c.mappable.append(_map_entry(c, function))
        elif index == declarations.start:
            raise Unsupported("the start function reaches a per-thread import, which only a launch can run", name)
        elif function in multiplying:
            raise Unsupported("a kernel cannot call matmul.*, which uses the whole GPU; use frag.* there", name)
        else:
            b = _new_entry(c, function, Traits(index, "launch", threaded=True))
            b.do(ops.Call(function.name), *b.function.params)
            b.return_()
            b.finish()
    graph = CallGraph(c.module, c.entries("launch", "map"))
    copy_for_threads(c, graph, lambda f: f in graph.recursive or any(_differs_in_threads(c, i) for i in f.insts()))
    trap_at_panics(c)
    trap_in_threads(c)
    drop_unreachable(c.module)


def _chosen_exports(c: Compilation) -> list[int]:
    indices = {export.name: export.index for export in c.module.declarations.exports if export.kind == "function"}
    if c.options.exports is None:
        return list(indices.values())
    for name in c.options.exports:
        if name not in indices:
            nearest = difflib.get_close_matches(str(name), indices, 8, cutoff=0)
            there_are = f"the module exports {', '.join(map(printable, nearest))}" if nearest else "the module has none"
            raise UsageError(f"there is no exported function {printable(name)}; {there_are}")
    return [index for name, index in indices.items() if name in c.options.exports or name == "_initialize"]


def _why_no_map(c: Compilation, index: int, function: Function, multiplies: bool) -> str | None:
    signature = c.module.declarations.functions[index].signature
    reasons = (
        (not signature.params, "it takes no arguments"),
        (not signature.results, "it returns nothing"),
        (not _MAPPABLE.issuperset(signature.params + signature.results), "it takes or returns what is no number"),
        (len(signature.params + signature.results) > _MAX_MAP_COLUMNS, "it has too many parameters and results"),
        (function.has(ops.Checkpoint), "it is an offloaded nest"),
        (multiplies, "it calls matmul.*, which uses the whole GPU"),
    )
    return next((reason for holds, reason in reasons if holds), None)


def _new_entry(c: Compilation, function: Function, traits: Traits, params: list[Value] | None = None) -> Builder:
    types = [param.type for param in params or function.params]
    return Builder(c.module, c.module.add(Function(f"{function.name}${traits.role}", types, (), traits)))


def _call_entry(c: Compilation, function: Function) -> Function:
    b = _new_entry(c, function, Traits(function.traits.index, "call", threads=1))
    for slot, result in enumerate(b.emit_all(ops.Call(function.name), *b.function.params)):
        b.store(result, b.ambient(abi.CONTEXT), abi.MAILBOX + slot * abi.SLOT)
    b.return_()
    return b.finish()


def _map_entry(c: Compilation, function: Function) -> Function:
    """Parameters: the count, a pointer and a stride in bytes for each argument, and a pointer for each result."""
    traits = Traits(function.traits.index, "map", threaded=True, threads=abi.GRID_THREADS)
    b = _new_entry(
        c, function, traits, [Value(I64) for _ in range(1 + 2 * len(function.params) + len(function.results))]
    )
    params = iter(b.function.params)
    index = grid_index(b, next(params))
    args = [b.load(param.type, b.add(next(params), b.mul(index, next(params)))) for param in function.params]
    for result in b.emit_all(ops.Call(function.name), *args):
        b.store(result, b.add(next(params), b.mul(index, LANES[result.type][0].bytes)))
    b.return_()
    return b.finish()


def grid_index(b: Builder, count: Value) -> Value:
    """The thread's number in a one-dimensional grid. Threads from `count` on return."""
    block, thread = (b.resize(b.emit(ops.GridQuery(name)), I64) for name in ("block_id.x", "thread_id.x"))
    index = b.add(b.mul(block, abi.GRID_THREADS), thread)
    with b.when(b.apply("ge_u", index, count)):
        b.return_()
    return index


def _differs_in_threads(c: Compilation, inst: Inst) -> bool:
    op = inst.op
    if isinstance(op, ops.MemoryAccess):
        return c.has_windows
    if isinstance(op, (ops.GlobalGet, ops.GlobalSet)):
        return c.module.declarations.globals[op.index].mutable
    if isinstance(op, ops.StorageOp) and op.kind == "grow":
        return True
    if isinstance(op, ops.MemoryOp):  # there are windows, or it becomes a loop that may stop for the host
        return c.has_windows or not c.options.serial
    return op.per_thread or isinstance(op, (ops.Atomic, ops.Fence, ops.HostCall))


def copy_for_threads(c: Compilation, graph: CallGraph, differs: Callable[[Function], bool]) -> None:
    """Gives launches and maps their own copy of each such function that they reach, and of those that call it."""
    in_threads = set(graph.reachable(c.entries("launch", "map")))
    differing = graph.reaching(lambda function: function in in_threads and differs(function))
    copies = {}
    for function in graph.functions:
        if function in in_threads and function in differing and not function.traits.threaded:
            copies[function.name] = c.module.add(copy_function(function, f"{function.name}$threaded"))
            update_traits(copies[function.name], threaded=True)
    if not copies:
        return
    for function in c.functions():
        if not function.traits.threaded:
            continue
        for inst in function.insts():
            if isinstance(inst.op, ops.Call) and inst.op.callee in copies:
                inst.op = inst.op.but(callee=copies[inst.op.callee].name)
