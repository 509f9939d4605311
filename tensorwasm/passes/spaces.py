"""Guesses which window each address leads to, and proves the accesses whose place is a constant.

A guess only picks the fast path. A wrong one, or a pointer that went through memory or a call, is slow but right.
"""

from __future__ import annotations

from collections import defaultdict

from ..abi.declarations import PAGE_BYTES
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
    """Spreads from the windows' addresses through pointer arithmetic and merges. The first space to arrive stays."""
    flows_to: defaultdict[Value, list[Value]] = defaultdict(list)
    spaces = {}
    for inst in function.insts():
        op = inst.op
        carried: list[Value] = []
        if isinstance(op, ops.WindowAddress):
            spaces[inst.result] = op.space
        elif isinstance(op, ops.GlobalGet) and op.index == c.stack_pointer:
            spaces[inst.result] = "stack"
        elif isinstance(op, (ops.VecAdd, ops.Select)) or (isinstance(op, ops.Binary) and op.kind == "or"):
            carried = inst.args
        elif isinstance(op, ops.VecSub) or (isinstance(op, ops.Binary) and op.kind == "and" and _aligns(inst.args[1])):
            carried = inst.args[:1]
        for arg in carried:
            flows_to[arg].append(inst.result)
        for edge in inst.edges:
            for arg, param in zip(edge.args, edge.target.params, strict=True):
                flows_to[arg].append(param)
    reached = list(spaces)
    for value in reached:
        for user in flows_to[value]:
            difference = user.inst and isinstance(user.op, ops.VecSub) and user.inst.args[1] in spaces
            if user not in spaces and not difference:
                spaces[user] = spaces[value]
                reached.append(user)
    return spaces


def _aligns(mask: Value) -> bool:
    return mask.bits is not None and mask.bits >= 1 << 31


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
