"""Inlining. What to inline is decided from sizes first, and then done from the top down, so no code is copied twice."""

from __future__ import annotations

from collections import Counter

from ..abi.limits import FUNCTION_OPS
from ..analysis.calls import CallGraph, drop_unreachable
from ..errors import Unsupported
from ..ir import ops
from ..ir.builder import copy_blocks, make_jump
from ..ir.cfg import sort_blocks
from ..ir.core import Block, Edge, Function, Inst, Module, Value
from ..ir.ssa import remove_trivial_params
from .state import Compilation

_SMALL = 60  # ops; worth inlining at every call
_LARGE = 4000  # ops; a function stops growing here, since the assembler's time grows faster than size


def inline_calls(c: Compilation) -> None:
    graph = CallGraph(c.module)
    for function, callees in graph.callees.items():
        if function.traits.index is not None:
            indices = (callee.traits.index for callee in callees)
            c.callees.setdefault(function.traits.index, set()).update(index for index in indices if index is not None)
    chosen = _choose(c, graph)
    # Callers first: a function is still as it was written when it is copied into them.
    needed = set(c.module.entries())
    for component in reversed(graph.components):
        if not needed.isdisjoint(component):
            for function in component:
                is_changed = not chosen.isdisjoint(function.insts())
                needed.update(inline_into(c.module, function, chosen) if is_changed else graph.callees[function])
    drop_unreachable(c.module)


def _choose(c: Compilation, graph: CallGraph) -> set[Inst]:
    calls = {
        f: [(i, c.module.functions[i.op.callee]) for i in f.insts() if isinstance(i.op, ops.Call)]
        for f in graph.callees
    }
    sites = Counter((callee, f.traits.threaded) for f, found in calls.items() for _, callee in found)
    # Fragments and shared areas are resolved within one function.
    required = graph.reaching(lambda function: function.has((ops.FragmentOp, ops.ResultRegister, ops.SharedArea)))
    required |= _handle_passers(graph) if required else set()
    sizes: dict[Function, int] = {}
    chosen = set()
    for function in graph.functions:
        if function in required and function in graph.recursive:
            raise _refusal(c, function, "a recursive function cannot reach frag.*, mma.* or shared; call them outside")
        size = function.size()
        for inst, callee in calls[function]:
            if callee in graph.recursive:
                continue
            is_only_call = sites[callee, function.traits.threaded] == 1
            cheap = sizes[callee] <= _SMALL or (is_only_call and size + sizes[callee] <= _LARGE)
            if cheap or callee in required or (function.traits.role != "function" and sizes[callee] <= _LARGE):
                chosen.add(inst)
                size += sizes[callee]
        if size > FUNCTION_OPS and size > function.size() * _SMALL:
            raise _refusal(
                c, function, f"inlining what reaches frag.* or shared passes the limit of {FUNCTION_OPS:,} ops"
            )
        sizes[function] = size
    return chosen


def _handle_passers(graph: CallGraph) -> set[Function]:
    """Unoptimised helpers beside fragment code, which may pass a handle on without using it."""
    users = graph.reaching(lambda function: function.has(ops.FragmentOp))
    nearby = (callee for function in users for callee in graph.callees[function])
    return {callee for callee in nearby if not graph.callees[callee] and callee.size() <= 8 * _SMALL}


def _refusal(c: Compilation, function: Function, message: str) -> Unsupported:
    index = function.traits.index
    return Unsupported(message, None if index is None else c.module.declarations.functions[index].name)


def inline_into(module: Module, function: Function, chosen: set[Inst]) -> set[Function]:
    """Returns the functions that are still called."""
    still_called = set()
    replacements: dict[Value, Value] = {}
    pending = [(block, [inst in chosen for inst in block.insts]) for block in function.blocks]
    while pending:
        block, flags = pending.pop()
        insts, block.insts = block.insts, []
        for inst, inlined in zip(insts, flags, strict=True):
            if not inlined:
                block.insts.append(inst)
                if isinstance(inst.op, ops.Call):
                    still_called.add(module.functions[inst.op.callee])
                continue
            assert isinstance(inst.op, ops.Call)
            callee = module.functions[inst.op.callee]
            after = Block(callee.results)
            copies = _copy_body(callee, inst, after)
            pending += [(copy, [old in chosen for old in original.insts]) for original, copy in copies.items()]
            block.insts.append(Inst(ops.Jump(), (), (), inst.offset, [Edge(copies[callee.entry], inst.args)]))
            replacements.update(zip(inst.results, after.params, strict=True))
            block = after
    sort_blocks(function)
    remove_trivial_params(function, replacements)  # now, so that one round of folding sees the arguments
    return still_called


def _copy_body(callee: Function, call: Inst, after: Block) -> dict[Block, Block]:
    copies = copy_blocks(callee.blocks, {})
    for block in copies.values():
        for inst in block.insts:
            if isinstance(inst.op, ops.Return):
                make_jump(inst, Edge(after, inst.args))
            elif isinstance(inst.op, ops.Call):
                inst.op = inst.op.but(tail=False)
            if inst.offset is None:
                inst.offset = call.offset
    return copies
