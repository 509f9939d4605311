"""Where the reductions of a whole grid meet: accumulators in the context record.

The host sets each accumulator to its identity. One lane of each warp adds the warp's state with an atomic instruction,
and the guard reads the totals after the launch.

No atomic instruction is wide enough for an argmax with its payload. So each warp writes its state to a slot of its
own, and the accumulator holds the number of the best slot so far, which the warps agree on by compare-and-swap.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from .. import abi
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Value
from ..ir.types import BITS, I32, I64, INTEGER_OF_BYTES, WARP, ElemType, Type, ValueType
from ..ir.words import WORD, from_words, to_words, word_count
from ..support.records import Record
from .monoids import Operator
from .reductions import Argmax, Elementwise, InOrder, Reduction

_ACCUMULATOR_BYTES = 8
_MOST_SLOT_BYTES = 96
_MOST_MULTIPLYING_WARPS = 512  # only one wins each round of their compare-and-swap, so it may take the square of this


class GridAccumulators:
    def __init__(self, reductions: Sequence[Reduction]) -> None:
        self._slot_bytes = sum(_bytes_of(reduction) for reduction in reductions if isinstance(reduction, Argmax))
        self._parts: list[_AtomicAccumulator | _ArgmaxAccumulator | _ChainAccumulator] = []
        offsets, slot = itertools.count(abi.TOTALS, _ACCUMULATOR_BYTES), abi.ARGMAX_SLOTS
        for reduction in reductions:
            if isinstance(reduction, Argmax):
                self._parts.append(_ArgmaxAccumulator(reduction, next(offsets), slot, self._slot_bytes))
                slot += _bytes_of(reduction)
                continue
            if isinstance(reduction, InOrder):
                for value in reduction.identities:
                    places = list(itertools.islice(offsets, word_count(value.type)))
                    self._parts.append(_ChainAccumulator(value.type, places))
                continue
            assert isinstance(reduction, Elementwise)
            for operator in reduction.operators:
                self._parts.append(_AtomicAccumulator(operator, list(itertools.islice(offsets, operator.op.lanes))))
        self.fit = next(offsets) <= abi.TOTALS + abi.TOTALS_BYTES and self._slot_bytes <= _MOST_SLOT_BYTES

    @property
    def most_threads(self) -> int | None:
        """In whole blocks. An argmax needs a slot for each warp, and a product must have few warps."""
        warps = [abi.ARGMAX_SLOTS_BYTES // self._slot_bytes] if self._slot_bytes else []
        if any(isinstance(part, _AtomicAccumulator) and part.operator.op.operation == "mul" for part in self._parts):
            warps.append(_MOST_MULTIPLYING_WARPS)
        return min(warps) * WARP // abi.GRID_THREADS * abi.GRID_THREADS if warps else None

    def identities(self, b: Builder) -> bytes:
        """What the host fills the accumulators with before the launch. Constants fold, so it builds nothing."""
        numbers = [number for part in self._parts for number in part.identities(b)]
        return b"".join(number.to_bytes(_ACCUMULATOR_BYTES, "little") for number in numbers)

    def add(self, b: Builder, state: Sequence[Value]) -> None:
        """The whole warp must come here, with what it has combined."""
        values = iter(state)
        with b.when(b.apply("eq", b.emit(ops.GridQuery("lane_id")), 0)):
            for part in self._parts:
                part.add(b, values)

    def read(self, b: Builder) -> list[Value]:
        return [total for part in self._parts for total in part.read(b)]


def _bytes_of(argmax: Argmax) -> int:
    return WORD * sum(word_count(value.type) for value in argmax.identities)


class _AtomicAccumulator(Record):
    """Each lane of a vector has an accumulator of its own, since atomics start at 32 bits."""

    operator: Operator
    offsets: list[int]

    @property
    def _is_keyed(self) -> bool:
        """There is no atomic minimum or maximum of floats, so they go by an integer in the same order."""
        return self.operator.op.elem.is_float and self.operator.is_idempotent

    def _lanes(self, b: Builder, value: Value) -> list[Value]:
        op = self.operator.op
        if op.lanes == 1:
            return [value]
        is_signed = op.elem.bits < 32 and op.operation.endswith("_s")
        return [b.emit(ops.ExtractLane(op.elem, lane, is_signed), value) for lane in range(op.lanes)]

    def identities(self, b: Builder) -> list[int]:
        return [0 if self._is_keyed else lane.bits or 0 for lane in self._lanes(b, self.operator.identity)]

    def add(self, b: Builder, state: Iterator[Value]) -> None:
        op = self.operator.op
        for lane, offset in zip(self._lanes(b, next(state)), self.offsets, strict=True):
            kind, value = ("max_u", _key(b, op, lane)) if self._is_keyed else (op.operation, lane)
            if kind == "mul":
                _multiply(b, b.add(b.ambient(abi.CONTEXT), offset), value)
            else:
                b.do(ops.RawAtomic(kind, ElemType(str(value.type))), b.add(b.ambient(abi.CONTEXT), offset), value)

    def read(self, b: Builder) -> list[Value]:
        op, total = self.operator.op, self.operator.identity
        for number, offset in enumerate(self.offsets):
            lane = b.load(op.elem.scalar, b.ambient(abi.CONTEXT), offset)
            lane = _from_key(b, op, lane) if self._is_keyed else lane
            total = lane if op.lanes == 1 else b.emit(ops.ReplaceLane(op.elem, number), total, lane)
        return [total]


class _ChainAccumulator(Record):
    """One value of a recurrence that is kept in order. Each warp has either that or zeros."""

    type: ValueType
    offsets: list[int]  # of its words

    def identities(self, b: Builder) -> list[int]:
        return [0] * len(self.offsets)

    def add(self, b: Builder, state: Iterator[Value]) -> None:
        for word, offset in zip(to_words(b, next(state)), self.offsets, strict=True):
            b.do(ops.RawAtomic("or", ElemType.I32), b.add(b.ambient(abi.CONTEXT), offset), word)

    def read(self, b: Builder) -> list[Value]:
        return [from_words(b, self.type, [b.load(I32, b.ambient(abi.CONTEXT), offset) for offset in self.offsets])]


class _ArgmaxAccumulator(Record):
    argmax: Argmax
    offset: int  # of the best slot's number, which counts from 1
    first_slot: int
    slot_step: int

    def identities(self, b: Builder) -> list[int]:
        return [0]

    def add(self, b: Builder, states: Iterator[Value]) -> None:
        argmax, state = self.argmax, [next(states) for _ in self.argmax.identities]
        block, size, thread = (b.emit(ops.GridQuery(query)) for query in ("block_id.x", "block_dim.x", "thread_id.x"))
        own = b.add(b.apply("div_u", b.add(b.mul(block, size), thread), WARP), 1)
        leader, done = b.add(b.ambient(abi.CONTEXT), self.offset), b.new_block()
        b.leave_if(b.negate(argmax.has_candidate(b, state)), done)
        pointer = self._slot(b, own)
        for number, word in enumerate(word for value in state for word in to_words(b, value)):
            b.store(word, pointer, WORD * number)
        b.do(ops.Fence())
        header = b.new_block([I32])
        (seen,) = b.fall_into(header, [b.emit(ops.RawLoad(ElemType.I32, volatile=True), leader)])
        with b.when(b.apply("ne", seen, 0)):
            b.do(ops.Fence())
            b.leave_if(b.negate(argmax.beats(b, state, self._read_slot(b, seen))), done)
        found = b.emit(ops.RawAtomic("cas", ElemType.I32), leader, seen, own)
        b.leave_if(b.apply("ne", found, seen), header, [found])
        b.fall_into(done)

    def read(self, b: Builder) -> list[Value]:
        leader = b.load(I32, b.ambient(abi.CONTEXT), self.offset)
        return b.either(b.apply("ne", leader, 0), lambda: self._read_slot(b, leader), lambda: self.argmax.identities)

    def _slot(self, b: Builder, number: Value) -> Value:
        distance = b.resize(b.mul(number, self.slot_step), I64)
        return b.add(b.ambient(abi.CONTEXT), distance, self.first_slot - self.slot_step)

    def _read_slot(self, b: Builder, number: Value) -> list[Value]:
        pointer, offsets = self._slot(b, number), range(0, _bytes_of(self.argmax), WORD)
        words = (b.emit(ops.RawLoad(ElemType.I32, 1, at, volatile=True), pointer) for at in offsets)
        types = (value.type for value in self.argmax.identities)
        return [from_words(b, type, [next(words) for _ in range(word_count(type))]) for type in types]


def _multiply(b: Builder, pointer: Value, factor: Value) -> None:
    """No atomic instruction does, so it takes a compare-and-swap."""
    assert isinstance(factor.type, Type)
    word = INTEGER_OF_BYTES[BITS[factor.type] // 8]
    header, done = b.new_block([word.scalar]), b.new_block()
    (seen,) = b.fall_into(header, [b.emit(ops.RawLoad(word, volatile=True), pointer)])
    product = b.bitcast(b.mul(b.bitcast(seen, factor.type), factor), word.scalar)
    found = b.emit(ops.RawAtomic("cas", word), pointer, seen, product)
    b.leave_if(b.apply("ne", found, seen), header, [found])
    b.fall_into(done)


def _key(b: Builder, op: ops.Lanewise, value: Value) -> Value:
    """A NaN is the largest."""
    bits, top = _bits(b, value)
    is_flipped = b.apply("lt_s" if op.operation.endswith("max") else "ge_s", bits, 0)
    magnitude = b.apply("or", bits, top)
    key = b.select(is_flipped, b.apply("xor", magnitude, -1), magnitude)
    return b.select(b.apply("eq", value, value), key, -1)


def _from_key(b: Builder, op: ops.Lanewise, stored: Value) -> Value:
    key, top = _bits(b, stored)
    value = b.select(b.apply("lt_s", key, 0), b.apply("xor", key, top), b.apply("xor", key, -1))
    assert isinstance(stored.type, Type)
    return b.bitcast(value if op.operation.endswith("max") else b.apply("xor", value, top), stored.type)


def _bits(b: Builder, value: Value) -> tuple[Value, int]:
    """And the sign's bit."""
    return b.bitcast(value, I32 if BITS[value.type] == 32 else I64), 1 << BITS[value.type] - 1
