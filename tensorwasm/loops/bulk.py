"""Turns a long `memory.fill` or `memory.copy` into a loop over vectors, which is parallelised like any other.

The loop is a function of its own, and is called only where the bytes are in bounds and do not overlap. Anywhere else
the original instruction runs, so traps stay exact. No grid can copy between ranges that overlap, so a long copy of that
kind is asked of the host.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I64, ElemType
from ..ir.words import VECTOR
from ..passes.addresses import fits, memory_size
from ..passes.state import Compilation

_LONG = 64  # bytes
_WORTH_STOPPING = 64 * _LONG
_PREFIX = "long_"


def is_bulk_loop(function: Function) -> bool:
    return function.traits.index is None and _PREFIX in function.name


def loop_over_bulk_memory(c: Compilation, functions: Iterable[Function]) -> None:
    def split(b: Builder, inst: Inst) -> list[Value] | None:
        op = inst.op
        assert isinstance(op, ops.MemoryOp)
        if op.kind not in ("fill", "copy") or _is_short(inst):
            return None
        memories = [op.index, op.source] if op.kind == "copy" else [op.index]
        if len({b.module.address_type(memory) for memory in memories}) > 1:
            return None
        to, source, length = inst.args
        conditions = [b.apply("ge_u", length, _LONG), *_in_bounds(b, inst, memories)]
        if op.kind == "copy" and op.source == op.index:
            conditions += [b.apply("ge_u", b.sub(*pair), length) for pair in ((to, source), (source, to))]
        name, types = f"{op.kind}_{'_'.join(map(str, memories))}", [arg.type for arg in inst.args]
        call = c.support(_PREFIX + name, types, (), partial(_in_vectors, op))
        # `closed_form` knows a long fill by this shape: one branch between two ways to write the same bytes.
        b.either(b.all(*conditions), lambda: b.emit_all(call, *inst.args), lambda: b.emit_all(op, *inst.args))
        return []

    for function in functions:
        rewrite(c.module, function, ops.MemoryOp, split)


def may_move_much(function: Function) -> bool:
    return function.has(ops.MemoryOp) and not is_bulk_loop(function) and any(map(_is_long_move, function.insts()))


def move_on_host(c: Compilation, function: Function) -> None:
    """For serial code, once its loops have been copied out: a request in a loop would keep that loop serial."""

    def ask(b: Builder, inst: Inst) -> list[Value] | None:
        if not isinstance(op := inst.op, ops.MemoryOp) or not _is_long_move(inst):
            return None
        request = ops.HostRequest("move", tuple(arg.type for arg in inst.args), index=op.index)
        is_wanted = b.all(b.apply("ge_u", inst.args[2], _WORTH_STOPPING), *_in_bounds(b, inst, [op.index, op.source]))
        b.either(is_wanted, lambda: b.emit_all(request, *inst.args), lambda: b.emit_all(op, *inst.args))
        return []

    rewrite(c.module, function, ops.MemoryOp, ask)


def _is_short(inst: Inst) -> bool:
    return (inst.args[2].bits or 0) in range(1, _WORTH_STOPPING)


def _is_long_move(inst: Inst) -> bool:
    op = inst.op
    return isinstance(op, ops.MemoryOp) and op.kind == "copy" and op.index == op.source and not _is_short(inst)


def _in_bounds(b: Builder, inst: Inst, memories: list[int]) -> list[Value]:
    size = b.resize(inst.args[2], I64)
    return [fits(b, b.resize(a, I64), size, memory_size(b, m)) for a, m in zip(inst.args, memories, strict=False)]


def _in_vectors(op: ops.MemoryOp, b: Builder, to: Value, source: Value, length: Value) -> None:
    """The bytes are in bounds and do not overlap. Those before and after the aligned vectors are left to `op`."""
    head = b.apply("and", b.sub(constant(to.type, 0), to), VECTOR - 1)
    end = b.add(head, b.apply("and", b.sub(length, head), -VECTOR))
    b.do(op, to, source, head)
    with b.count(head, end, VECTOR) as at:
        if op.kind == "copy":
            vector = b.emit(ops.LoadUnified(ElemType.I32, 4, memory=op.source), b.add(source, at))
        else:
            vector = b.emit(ops.Splat(ElemType.I8), source)
        b.do(ops.StoreUnified(ElemType.I32, 4, memory=op.index), b.add(to, at), vector)
    b.do(op, b.add(to, end), b.add(source, end) if op.kind == "copy" else source, b.sub(length, end))
    b.return_()
