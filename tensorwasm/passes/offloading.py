"""Prepares a nest that a hosted instance offloads, which is known by its `Checkpoint`. It runs after the paralleliser.

The host keeps the memory that the nest started from, so the nest is always free to give up. It must do three things:

- End at its checkpoint when the host says so, with what the CPU needs to carry on from there.
- Give up rather than do much work on one thread.
- Mark each page that it stores to, so that only those are copied back.
"""

from __future__ import annotations

from .. import abi
from ..abi import traps
from ..analysis.calls import CallGraph
from ..analysis.loops import find_loops
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.core import Function, Inst, TensorWasmOp, Value, constant
from ..ir.folding import split_constant
from ..ir.types import I32, I64, PRED, ElemType
from .state import Compilation

# Iterations of serial loops since the last launch. After the first number, the next checkpoint ends the call.
_ENOUGH_STEPS, _MOST_STEPS = 1 << 9, 1 << 12
_WRITERS = ops.StoreUnified, ops.Atomic, ops.RawAtomic, ops.RawStore, ops.MemoryOp
_PAGE_BITS = abi.STORED_PAGE_BYTES.bit_length() - 1


def prepare_for_offloading(c: Compilation) -> None:
    found = (
        i.op for f in c.functions() if f.has(ops.Checkpoint) for i in f.insts() if isinstance(i.op, ops.Checkpoint)
    )
    if not (checkpoint := next(found, None)):
        return
    for function in CallGraph(c.module, c.entries("call")).functions:
        _limit_serial_work(c, function, checkpoint.steps)
    for function in c.functions():
        rewrite(c.module, function, ops.Checkpoint, _lower_checkpoint)
        rewrite(c.module, function, _WRITERS, _mark_pages)


def _limit_serial_work(c: Compilation, function: Function, steps: int) -> None:
    heads = {loop.header.insts[0] for loop in find_loops(function)}

    def count(b: Builder, inst: Inst) -> None:
        if inst in heads:
            b.do(ops.GlobalSet(steps), taken := b.add(b.emit(ops.GlobalGet(steps)), 1))
            b.trap_if(b.apply("gt_u", taken, _MOST_STEPS), traps.SERIAL_WORK)

    def restart(b: Builder, inst: Inst) -> list[Value]:
        """A loop that the host has declined, with a reply of 0, is serial work."""
        results = b.emit_all(inst.op, *inst.args)
        with b.when(b.apply("ne", results[0], 0) if results else constant(PRED, 1)):
            b.do(ops.GlobalSet(steps), constant(I64, 0))
        return results

    if heads:
        rewrite(c.module, function, TensorWasmOp, count)
    rewrite(c.module, function, (ops.HostRequest, ops.MatrixProduct), restart)


def _lower_checkpoint(b: Builder, inst: Inst) -> list[Value]:
    op = inst.op
    assert isinstance(op, ops.Checkpoint)
    allowed, steps = b.emit(ops.GlobalGet(op.allowed)), b.emit(ops.GlobalGet(op.steps))
    with b.when(b.any(b.apply("eq", allowed, 0), b.apply("gt_u", steps, _ENOUGH_STEPS))):
        for slot, value in enumerate(inst.args):
            b.store(value, b.ambient(abi.CONTEXT), abi.MAILBOX + slot * abi.SLOT)
        b.end(ops.Exit())
    b.do(ops.GlobalSet(op.allowed), b.sub(allowed, 1))
    return []


def _mark_pages(b: Builder, inst: Inst) -> list[Value] | None:
    """The mark comes after the store, when the address is known to be in bounds."""
    op, address = inst.op, inst.args[0] if inst.args else None
    if isinstance(op, ops.RawAtomic | ops.RawStore):  # of a histogram or a tile, or else outside linear memory
        pointer, offset = split_constant(inst.args[0])
        address = pointer.args[0] if isinstance(pointer.op, ops.RegionPointer) else None
    elif isinstance(op, ops.MemoryOp):
        address, offset = address if op.kind in ("fill", "copy") else None, 0
    else:
        assert isinstance(op, (ops.StoreUnified, ops.Atomic))
        offset = op.offset
    if address is None:
        return None
    results = b.emit_all(op, *inst.args)
    start = b.add(b.resize(address, I64), offset)
    if not isinstance(op, ops.MemoryOp):
        _mark(b, b.apply("shr_u", start, _PAGE_BITS))
        return results
    end = b.add(start, b.resize(inst.args[2], I64), abi.STORED_PAGE_BYTES - 1)
    with b.count(b.apply("shr_u", start, _PAGE_BITS), b.apply("shr_u", end, _PAGE_BITS)) as page:
        _mark(b, page)
    return results


def _mark(b: Builder, page: Value) -> None:
    """It looks first, or a whole grid would be storing to the same few bytes."""
    pointer = b.add(b.ambient(abi.STORED_PAGES), page)
    with b.when(b.apply("eq", b.emit(ops.RawLoad(ElemType.I8), pointer), 0)):
        b.do(ops.RawStore(ElemType.I8), pointer, constant(I32, 1))
