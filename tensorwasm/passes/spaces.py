"""Guesses which window each address leads to, and proves the accesses whose place is a constant.

A guess only picks the fast path. A wrong one, or a pointer that went through memory or a call, is slow but right.
"""

from __future__ import annotations

from ..abi.declarations import PAGE_BYTES
from ..analysis.provenance import Provenance
from ..ir import ops
from ..ir.core import Function, Inst, Value
from ..ir.folding import split_constant
from .state import Compilation


def trace_spaces(c: Compilation) -> None:
    for function in c.functions():
        spaces = _spaces(c, function) if function.traits.threaded and c.has_windows else {}
        for inst in function.insts():
            op = inst.op
            if isinstance(op, (ops.MemoryAccess, ops.Atomic, ops.FragmentAccess)):
                if inst.args[0] in spaces and getattr(op, "memory", 0) == 0:
                    inst.op = op.but(space=spaces[inst.args[0]])
                if isinstance(inst.op, ops.MemoryAccess) and _is_safe(c, function, inst, inst.op):
                    inst.op = inst.op.but(proven=inst.op.size)


def _spaces(c: Compilation, function: Function) -> dict[Value, str]:
    windows = {inst.result: inst.op.space for inst in function.insts() if isinstance(inst.op, ops.WindowAddress)}
    pointers = Provenance(function).stack_pointers(c.stack_pointer, windows)
    return {value: windows.get(pointer.root, "stack") for value, pointer in pointers.items()}


def _is_safe(c: Compilation, function: Function, inst: Inst, op: ops.MemoryAccess) -> bool:
    base, offset = split_constant(inst.args[0])
    if base.bits is not None:
        offset, start, end = base.bits, 0, c.module.declarations.memories[op.memory].pages * PAGE_BYTES
    elif isinstance(base.op, ops.WindowAddress) and base.op.space == op.space:
        traits = function.traits
        start, end = (0, traits.shared_bytes) if op.space == "shared" else (-traits.stack_bytes, 0)
    else:
        return False
    return start <= offset and offset + op.offset + op.size <= end and (offset + op.offset) % op.size == 0
