"""Turns `counts[key] += x`, where the key comes from data and nothing else sees the count, into an atomic update.

Such updates commute, so iterations may share a counter. The inspector shows that no other access reaches the counters.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container

from ..abi import traps
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Value, constant
from .footprints import accesses_of
from .iteration import INSPECTED_EXIT, Iteration

_KINDS = ("add", "sub", "and", "or", "xor")
_MOST_OFFSET = 1 << 30

_Update = tuple[Inst, ops.Lanewise, Value]  # the load of a store's old value, what is done to it, and with what


def find_updates(function: Function, loaded: Container[Value], fast_math: bool) -> dict[Inst, _Update]:
    """For each store to one of these addresses that only changes what was there."""
    uses = Counter(value for inst in function.insts() for value in inst.uses())
    updates = {}
    for block in function.blocks:
        since_a_store: set[Inst] = set()
        for inst in block.insts:
            if not any(access.writes for access in accesses_of([inst])):
                since_a_store.add(inst)
                continue
            found = _as_update(inst, fast_math) if inst.args[0] in loaded else None
            if found and found[0] in since_a_store and uses[found[0].result] == uses[inst.args[1]] == 1:
                updates[inst] = found
            since_a_store = set()
    return updates


def find_histograms(iteration: Iteration, loaded: Container[Value], fast_math: bool) -> bool:
    """Says if it changed the iteration."""
    updates = find_updates(iteration.function, loaded, fast_math)
    loads = {load for load, _, _ in updates.values()}

    def replace(b: Builder, inst: Inst) -> list[Value] | None:
        if inst in loads:
            return [constant(inst.result.type, 0)]
        if inst not in updates:
            return None
        (_, op, operand), store, address = updates[inst], inst.op, inst.args[0]
        assert isinstance(store, ops.StoreUnified)
        if op.operation == "sub":
            operand = b.emit(ops.Unary(op.elem, 1, "neg"), operand)
        b.trap_if(b.apply("ne", b.apply("and", address, store.size - 1), 0), INSPECTED_EXIT)
        b.do(ops.Atomic(op.operation.replace("sub", "add"), op.elem, store.offset, store.memory), address, operand)
        return []

    if updates:
        iteration.rewrite(ops.MemoryAccess, replace)
    return bool(updates)


def _as_update(inst: Inst, fast_math: bool) -> _Update | None:
    store, update = inst.op, inst.args[1].inst
    if not isinstance(store, ops.StoreUnified) or not update or not isinstance(op := update.op, ops.Lanewise):
        return None
    is_whole = op.lanes == 1 and op.elem is store.elem and store.offset % store.size == 0
    if (
        not is_whole
        or store.offset > _MOST_OFFSET
        or op.operation not in _KINDS
        or (op.elem.is_float and not fast_math)
    ):
        return None
    for old, operand in (update.args, update.args[::-1])[: 1 if op.operation == "sub" else 2]:
        if (load := old.inst) and isinstance(load.op, ops.LoadUnified) and load.args[0] is inst.args[0]:
            is_same = (load.op.size, load.op.offset, load.op.memory) == (store.size, store.offset, store.memory)
            return (load, op, operand) if is_same else None
    return None


def lower_histogram(b: Builder, inst: Inst) -> list[Value]:
    """Its address was loaded, so it keeps a check."""
    op, (address, operand) = inst.op, inst.args
    assert isinstance(op, ops.Atomic)
    is_inside = b.emit(ops.InRegion("linear", op.memory, op.elem.bytes, op.offset + op.elem.bytes), address)
    b.trap_if(b.negate(is_inside), traps.MEMORY_BOUNDS)
    pointer = b.add(b.emit(ops.RegionPointer("linear", op.memory), address), op.offset)
    return [b.emit(ops.RawAtomic(op.kind, op.elem), pointer, operand)]
