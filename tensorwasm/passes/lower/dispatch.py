"""Turns `call_indirect` into a search among direct calls.

A table holds function numbers, never code addresses, so no value in it can send control anywhere but to a function of
the right type. It also leaves the call graph complete, which recursion, stacks and host requests rely on.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

from ...abi import traps
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Edge, Function, Inst, Value
from ...ir.types import I32
from ..state import Compilation

_Types = tuple[tuple[str, ...], tuple[str, ...]]  # of parameters and results


def dispatch_indirect_calls(c: Compilation) -> None:
    declarations = c.module.declarations
    by_index = {function.traits.index: function for function in c.functions()}
    table_ops = (inst.op for function in c.functions() for inst in function.insts() if isinstance(inst.op, ops.TableOp))
    written = {op.index for op in table_ops if op.writes}
    exported = [export.index for export in declarations.exports if export.kind == "function"]
    anywhere = sorted({*declarations.referenced_functions(), *exported})
    numbers: dict[tuple[int, _Types], int] = {}

    @functools.cache
    def targets(table: int) -> dict[_Types, list[Function]]:
        """The functions that the table may hold, by signature."""
        found: defaultdict[_Types, list[Function]] = defaultdict(list)
        held = anywhere if table in written else declarations.referenced_functions(table)
        for index in held:
            signature = declarations.functions[index].signature
            found[signature.params, signature.results].append(by_index[index])
        return found

    def call_dispatcher(b: Builder, inst: Inst) -> list[Value]:
        op = inst.op
        assert isinstance(op, ops.CallIndirect)
        number = numbers.setdefault((op.table, (op.params, op.results)), len(numbers))
        params, results = op.signature(c.module)
        candidates = targets(op.table).get((op.params, op.results), [])
        call = c.support(
            f"call_indirect{number}",
            (I32, *params),
            results,
            lambda b, site, *args: _dispatch(b, op.table, candidates, site, args[:-1], args[-1]),
        )
        return b.emit_all(ops.Call(call.callee, op.tail), b.site(), *inst.args)

    for function in c.functions():
        rewrite(c.module, function, ops.CallIndirect, call_dispatcher)


def _dispatch(b: Builder, table: int, targets: list[Function], site: Value, args: Sequence[Value], slot: Value) -> None:
    b.trap_if(b.apply("ge_u", slot, b.emit(ops.TableOp("size", table))), traps.UNDEFINED_ELEMENT, site)
    reference = b.emit(ops.TableOp("get", table), slot)
    b.trap_if(b.apply("eq", reference, 0), traps.UNINITIALIZED_ELEMENT, site)
    pending = [(b.block, targets)]
    while pending:
        b.block, candidates = pending.pop()
        if len(candidates) > 1:
            half = len(candidates) // 2
            low, high = b.new_block(), b.new_block()
            b.end(ops.Branch(), [b.apply("lt_u", reference, _reference(candidates[half]))], [Edge(low), Edge(high)])
            pending += [(low, candidates[:half]), (high, candidates[half:])]
        elif candidates:
            b.trap_if(b.apply("ne", reference, _reference(candidates[0])), traps.INDIRECT_CALL_TYPE, site)
            b.return_(*b.emit_all(ops.Call(candidates[0].name, tail=True), *args))
        else:
            b.trap(traps.INDIRECT_CALL_TYPE, site)


def _reference(function: Function) -> int:
    assert function.traits.index is not None
    return function.traits.index + 1
