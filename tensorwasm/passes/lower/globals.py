"""Lowers globals. In a call they live in the context record; in a launch or map, each thread has its own.

An entry keeps a thread's globals in registers, and puts them in the thread's private storage only around a call of a
function that uses them.
"""

from __future__ import annotations

from collections.abc import Mapping

from ... import abi
from ...analysis.calls import CallGraph
from ...ir import ops
from ...ir.builder import Builder, Variable, rewrite
from ...ir.core import Function, Inst, Value
from ...ir.types import type_of
from ..promote import global_accesses, promote
from ..simplify import simplify
from ..state import Compilation


def privatise_globals(c: Compilation) -> None:
    if not c.module.declarations.globals:
        return
    graph = CallGraph(c.module, c.entries("launch", "map"))
    private = {inst.op.index for f in graph.functions for inst in f.insts() if isinstance(inst.op, ops.GlobalSet)}
    if c.stack_pointer is not None:
        private.add(c.stack_pointer)
    c.private_globals = {index: -abi.SLOT * position for position, index in enumerate(sorted(private), start=1)}
    used: dict[str, set[int]] = {}
    for component in graph.components:
        accesses = (i.op for f in component for i in f.insts() if isinstance(i.op, (ops.GlobalGet, ops.GlobalSet)))
        found = {op.index for op in accesses if op.index in private}
        found = found.union(*(used.get(callee.name, ()) for f in component for callee in graph.callees[f]))
        used.update((function.name, found) for function in component)
    for entry in c.entries("launch", "map"):
        if used[entry.name]:
            _keep_in_registers(c, entry, used)
            simplify(entry)


def _keep_in_registers(c: Compilation, entry: Function, used: dict[str, set[int]]) -> None:
    indices = sorted(used[entry.name])

    def initial(b: Builder) -> dict[int, Value]:
        return {
            index: b.emit(ops.WindowAddress("stack")) if index == c.stack_pointer else _read(c, b, index, False)
            for index in indices
        }

    def spill_around(b: Builder, call: Inst, variables: Mapping[int, Variable]) -> list[Value] | None:
        assert isinstance(call.op, ops.Call)
        if not (shared := sorted(used[call.op.callee])):
            return None
        for index in shared:
            _write(c, b, index, True, variables[index].get())
        results = b.emit_all(call.op, *call.args)
        for index in shared:
            variables[index].set(_read(c, b, index, True))
        return results

    promote(c.module, entry, global_accesses(entry, indices), initial, ops.Call, spill_around)


def lower_globals(c: Compilation) -> None:
    def lower(b: Builder, inst: Inst) -> list[Value]:
        assert isinstance(inst.op, (ops.GlobalGet, ops.GlobalSet))
        index = inst.op.index
        is_private = b.function.traits.threaded and index in c.private_globals
        if isinstance(inst.op, ops.GlobalGet):
            return [_read(c, b, index, is_private)]
        _write(c, b, index, is_private, inst.args[0])
        return []

    for function in c.functions():
        rewrite(c.module, function, (ops.GlobalGet, ops.GlobalSet), lower)


def is_private_global(inst: Inst) -> bool:
    """Whether it is a lowered access to one. No other generic access has a negative offset."""
    return isinstance(inst.op, ops.RawAccess) and inst.op.space == "generic" and inst.op.offset < 0


def _place(c: Compilation, b: Builder, index: int, is_private: bool) -> tuple[Value, int, str]:
    if is_private:
        return b.ambient(abi.PRIVATE), c.private_globals[index], "generic"
    return b.ambient(abi.CONTEXT), c.layout.globals + index * abi.SLOT, "global"


def _read(c: Compilation, b: Builder, index: int, is_private: bool) -> Value:
    return b.load(type_of(c.module.declarations.globals[index].type), *_place(c, b, index, is_private))


def _write(c: Compilation, b: Builder, index: int, is_private: bool, value: Value) -> None:
    b.store(value, *_place(c, b, index, is_private))
