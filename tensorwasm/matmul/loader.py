"""Copies the tiles of one operand from global memory into the stages of shared memory, 16 bytes at a time.

The host sees to it that each row starts 16-byte aligned. Whole steps along K test no edge: a chunk past the end of M
or N is read from the last one inside, since what it adds to is never stored. So a read can pass the end of a row, but
never the end of the aligned chunk that holds it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Value, constant
from ..ir.types import I32, I64, PRED, V128, ElemType
from .design import Design
from .indices import advance, divide, lanes_of, remaining, vector_of
from .staging import CHUNK

Landing = Callable[[], None]  # finishes copies that pass through registers


class Source(NamedTuple):
    """The block's part of A or B. `extent` is M or N, `origin` the tile's start along that, and `first_k` along K."""

    pointer: Value
    stride: Value
    extent: Value
    origin: Value
    first_k: Value


class _Chunk(NamedTuple):
    exists: Value  # a tile may have fewer chunks than the block has threads
    along_k: Value  # its first element
    column: Value  # a pointer into the first step's first row
    row: Value  # times the bytes of an element
    target: Value  # within a stage, with `offset`
    offset: int


class Loader:
    def __init__(self, b: Builder, design: Design, role: str, source: Source, thread: Value) -> None:
        self._b, self._design, self._source = b, design, source
        self._k_major, self._size = design.k_major(role), design.inputs.bytes
        step_bytes = design.tile.bk * self._size
        self._step = constant(I64, step_bytes) if self._k_major else b.mul(source.stride, step_bytes)
        self._chunks = list(self._divide_tile(role, thread))
        self._cursors = {chunk.column: Variable(b, chunk.column) for chunk in self._chunks}

    def _divide_tile(self, role: str, thread: Value) -> Iterator[_Chunk]:
        b, source, size = self._b, self._source, self._size
        staging, threads = self._design.staging(role), self._design.tile.threads
        total, outer = staging.rows * staging.chunks, staging.rows if self._k_major else staging.row_bytes // size
        last = b.sub(remaining(b, source.extent, source.origin, outer), 1)
        first_row, first_column = (source.origin, source.first_k)[:: 1 if self._k_major else -1]
        corner = b.add(source.pointer, b.mul(b.add(b.mul(first_row, source.stride), first_column), size))
        regular = threads % (8 * staging.chunks) == 0  # a thread's chunks are in one column, a multiple of 8 rows apart
        columns: list[Value] = []
        for first in range(0, total, threads):
            position, column = divide(b, b.add(thread, 0 if regular else first), staging.chunks)
            row, byte = staging.copied_row(b, position), b.mul(column, CHUNK)
            more_rows = first // staging.chunks if regular else 0
            target, offset = staging.place(b, row, byte, more_rows)
            row = b.add(row, more_rows)
            if self._k_major:
                along_k, row = b.apply("div_u", byte, size), b.apply("min_u", row, last)
            else:
                along_k, byte = row, b.apply("min_u", byte, b.apply("and", b.mul(last, size), -CHUNK))
            columns.append(columns[0] if regular and columns else advance(b, corner, byte))
            exists = constant(PRED, 1) if first + threads <= total else b.apply("lt_u", thread, total - first)
            yield _Chunk(exists, along_k, columns[-1], b.mul(row, size), target, offset + self._design.start(role))

    def copy_next(self, stage: Value, wanted: Value) -> Landing:
        """Starts on the next whole step, if it is `wanted`."""
        b, fetched = self._b, []
        for chunk in self._chunks:
            pointer, condition = self._pointer(chunk, self._cursors[chunk.column].get()), b.all(wanted, chunk.exists)
            if self._design.copies_async:
                b.do(ops.AsyncCopy(chunk.offset), condition, advance(b, stage, chunk.target), pointer)
            else:
                fetched.append((chunk, self._load_if(condition, pointer)))
        for cursor in self._cursors.values():
            cursor.set(b.add(cursor.get(), self._step))

        def land() -> None:
            for chunk, value in fetched:
                self._store(stage, chunk, value)

        return land

    def copy_ragged(self, stage: Value, step: Value, depth: Value) -> None:
        """Copies the first `depth` along K of that step, with zeros after them."""
        b, distance = self._b, self._b.mul(self._b.resize(step, I64), self._step)
        for chunk in self._chunks:
            inside = b.all(chunk.exists, b.apply("lt_u", chunk.along_k, depth))
            size = constant(I32, CHUNK)
            if self._k_major:
                size = b.apply("min_u", b.mul(b.sub(depth, chunk.along_k), self._size), CHUNK)
            pointer = self._pointer(chunk, b.add(chunk.column, distance))
            if self._design.copies_async:
                target, source = advance(b, stage, chunk.target), b.select(inside, pointer, self._source.pointer)
                b.do(ops.AsyncCopy(chunk.offset, True), chunk.exists, target, source, b.select(inside, size, 0))
            else:
                self._store(stage, chunk, self._first_bytes(self._load_if(inside, pointer), size))

    def _pointer(self, chunk: _Chunk, column: Value) -> Value:
        return self._b.emit(ops.Stride(), column, chunk.row, self._b.resize(self._source.stride, I32))

    def _load_if(self, condition: Value, pointer: Value) -> Value:
        return self._b.either(condition, lambda: [self._b.load(V128, pointer)], lambda: [constant(V128, 0)])[0]

    def _store(self, stage: Value, chunk: _Chunk, value: Value) -> None:
        with self._b.when(chunk.exists):
            self._b.store(value, advance(self._b, stage, chunk.target), chunk.offset, "shared")

    def _first_bytes(self, vector: Value, size: Value) -> Value:
        if size.bits == CHUNK:
            return vector
        b, words = self._b, []
        for number, word in enumerate(lanes_of(b, ElemType.I32, vector)):
            kept = b.mul(remaining(b, size, constant(I32, 4 * number), 4), 8)
            words.append(b.apply("and", word, b.resize(b.sub(b.apply("shl", constant(I64, 1), kept), 1), I32)))
        return vector_of(b, ElemType.I32, words)
