"""Sees through stack slots at constant offsets, where unoptimised code and small arrays keep their values."""

from __future__ import annotations

from collections.abc import Mapping

from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Function, Inst, Module, Value, constant
from ..ir.folding import split_constant
from ..ir.types import I32
from ..ir.words import WORD
from .promote import promote

UNKNOWN = constant(I32, -1)


def _stack_offset(inst: Inst) -> int | None:
    """Where a memory access is, counted from the top of the stack, if that is a constant."""
    assert isinstance(inst.op, ops.MemoryAccess)
    base, offset = split_constant(inst.args[0])
    return offset + inst.op.offset if base.op == ops.WindowAddress("stack") and inst.op.memory == 0 else None


def slot_of(inst: Inst) -> int | None:
    """The same, for a load or store of one i32."""
    if isinstance(inst.op, ops.MemoryAccess) and inst.op.type is I32 and inst.op.size == WORD:
        return _stack_offset(inst)
    return None


def trace_slots(module: Module, function: Function) -> dict[Inst, Value]:
    """For each load of a slot, the value last stored there at a constant offset, or UNKNOWN.

    A store through a computed address may have changed the slot since, so this is only for values that the interface
    does not let such a store touch.
    """
    slots = {inst: slot for inst in function.insts() if (slot := slot_of(inst)) is not None}

    def forget_overlapped(b: Builder, inst: Inst, variables: Mapping[int, Variable]) -> None:
        assert isinstance(inst.op, ops.StoreUnified)
        if (offset := _stack_offset(inst)) is not None:
            for slot in variables.keys() & range(offset - WORD + 1, offset + inst.op.size):
                variables[slot].set(UNKNOWN)

    zeros = dict.fromkeys(slots.values(), constant(I32, 0))
    return promote(module, function, slots, lambda _: zeros, ops.StoreUnified, forget_overlapped, keeps_accesses=True)
