"""Lowers the instructions on whole memories, tables and segments. Each checks all its ranges before it writes."""

from __future__ import annotations

from ... import abi
from ...abi import traps
from ...abi.declarations import PAGE_BYTES
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Inst, Value, constant
from ...ir.types import I32, I64, ElemType
from ..addresses import fits, locate, memory_size
from ..state import Compilation

_REFERENCE_BYTES = 4
_LENGTH = 8  # where a table's or segment's length is in its slot
_WIDTHS = ((ElemType.I32, 4), (ElemType.I32, 1), (ElemType.I8, 1))


def lower_storage(c: Compilation) -> None:
    def lower(b: Builder, inst: Inst) -> list[Value]:
        op = inst.op
        assert isinstance(op, ops.StorageOp)
        if op.kind == "grow":
            return [_grow(b, op, inst)]
        if op.kind == "drop":
            segments = c.layout.data if isinstance(op, ops.MemoryOp) else c.layout.elements
            b.store(constant(I64, 0), b.ambient(abi.CONTEXT), segments + op.source * abi.SLOT + _LENGTH)
            return []
        result = (_memory if isinstance(op, ops.MemoryOp) else _table)(c, b, op, [b.resize(a, I64) for a in inst.args])
        return [b.resize(result, inst.result.type)] if result else []

    for function in c.functions():
        rewrite(c.module, function, ops.StorageOp, lower)


def _grow(b: Builder, op: ops.StorageOp, inst: Inst) -> Value:
    type = inst.result.type
    if b.function.traits.threaded:
        return constant(type, -1)
    kind = "grow_memory" if isinstance(op, ops.MemoryOp) else "grow_table"
    return b.emit(ops.HostRequest(kind, tuple(arg.type for arg in inst.args), (type,), op.index), *inst.args)


def _memory(c: Compilation, b: Builder, op: ops.StorageOp, args: list[Value]) -> Value | None:
    if op.kind == "size":
        size = memory_size(b, op.index)
        if op.index == 0:
            c.reads_memory_size = True
            size = b.sub(size, b.load(I64, b.ambient(abi.CONTEXT), c.layout.hidden_bytes))
        return b.apply("shr_u", size, PAGE_BYTES.bit_length() - 1)
    to, source, length = args
    target = locate(c, b, op.index, to, length, b.site())
    if op.kind == "fill":
        _fill(c, b, target, b.mul(b.apply("and", b.resize(source, I32), 0xFF), 0x0101_0101), length)
    elif op.kind == "copy":
        _move(c, b, target, locate(c, b, op.source, source, length, b.site()), length)
    else:
        _move(c, b, target, _span(b, c.layout.data, op.source, source, length, 1, traps.MEMORY_BOUNDS), length)
    return None


def _table(c: Compilation, b: Builder, op: ops.StorageOp, args: list[Value]) -> Value | None:
    def references(records: int, index: int, start: Value, count: Value) -> Value:
        return _span(b, records, index, start, count, _REFERENCE_BYTES, traps.TABLE_BOUNDS)

    if op.kind == "size":
        return b.load(I64, b.ambient(abi.CONTEXT), c.layout.tables + op.index * abi.SLOT + _LENGTH)
    count = args[2] if len(args) == 3 else constant(I64, 1)
    target = references(c.layout.tables, op.index, args[0], count)
    if op.kind == "get":
        return b.load(I32, target)
    if op.kind == "set":
        b.store(b.resize(args[1], I32), target)
    elif op.kind == "fill":
        _fill(c, b, target, b.resize(args[1], I32), b.mul(count, _REFERENCE_BYTES))
    else:
        source = references(c.layout.tables if op.kind == "copy" else c.layout.elements, op.source, args[1], count)
        _move(c, b, target, source, b.mul(count, _REFERENCE_BYTES))
    return None


def _span(b: Builder, records: int, index: int, start: Value, count: Value, item_bytes: int, trap: str) -> Value:
    """A pointer to `count` items of a table or segment."""
    context, record = b.ambient(abi.CONTEXT), records + index * abi.SLOT
    b.trap_if(b.negate(fits(b, start, count, b.load(I64, context, record + _LENGTH))), trap)
    return b.add(b.load(I64, context, record), b.mul(start, item_bytes))


def _is_aligned(b: Builder, pointer: Value, size: int) -> Value:
    return b.apply("eq", b.apply("and", pointer, size - 1), 0)


def _fill(c: Compilation, b: Builder, target: Value, word: Value, length: Value) -> None:
    """Repeats a word. Unless its four bytes are alike, the target and length must be multiples of four."""

    def body(b: Builder, target: Value, word: Value, length: Value) -> None:
        vector = b.emit(ops.Splat(ElemType.I32), word)
        header = b.new_block([I64])
        end = b.add(target, length)
        (at,) = b.fall_into(header, [target])
        for elem, lanes in _WIDTHS:
            size = elem.bytes * lanes
            with b.when(b.all(_is_aligned(b, at, size), b.apply("le_u", b.add(at, size), end))):
                b.do(ops.RawStore(elem, lanes, space="generic"), at, vector if lanes > 1 else word)
                b.jump(header, [b.add(at, size)])
        b.return_()

    b.do(c.support("fill", (I64, I32, I64), (), body), target, word, length)


def _move(c: Compilation, b: Builder, target: Value, source: Value, length: Value) -> None:
    """Copies bytes that may overlap, from the end if the target starts inside the source."""

    def body(b: Builder, target: Value, source: Value, length: Value) -> None:
        backward = b.apply("lt_u", b.sub(target, source), length)
        header = b.new_block([I64])
        (left,) = b.fall_into(header, [length])
        for elem, lanes in _WIDTHS:
            size = elem.bytes * lanes
            at = b.select(backward, b.sub(left, size), b.sub(length, left))
            to, from_ = b.add(target, at), b.add(source, at)
            with b.when(b.all(_is_aligned(b, b.apply("or", to, from_), size), b.apply("ge_u", left, size))):
                piece = b.emit(ops.RawLoad(elem, lanes, space="generic"), from_)
                b.do(ops.RawStore(elem, lanes, space="generic"), to, piece)
                b.jump(header, [b.sub(left, size)])
        b.return_()

    b.do(c.support("move", (I64, I64, I64), (), body), target, source, length)
