"""Any value as 32-bit words, and back."""

from __future__ import annotations

from collections.abc import Sequence

from . import ops
from .builder import Builder
from .core import Value, constant
from .types import BITS, F32, I32, I64, PRED, V128, ElemType, Type, ValueType

WORD, VECTOR = 4, 16  # bytes


def word_count(type: ValueType) -> int:
    return max(BITS[type] // 32, 1)


def to_words(b: Builder, value: Value) -> list[Value]:
    if value.type is PRED:
        return [b.select(value, constant(I32, 1), 0)]
    if value.type is V128:
        return [b.emit(ops.ExtractLane(ElemType.I32, lane), value) for lane in range(4)]
    if value.type in (I32, F32):
        return [b.bitcast(value, I32)]
    wide = b.bitcast(value, I64)
    return [b.resize(wide, I32), b.resize(b.apply("shr_u", wide, 32), I32)]


def from_words(b: Builder, type: ValueType, words: Sequence[Value]) -> Value:
    assert isinstance(type, Type)
    if type is PRED:
        return b.apply("ne", words[0], 0)
    if type is V128:
        vector = constant(V128, 0)
        for lane, word in enumerate(words):
            vector = b.emit(ops.ReplaceLane(ElemType.I32, lane), vector, word)
        return vector
    if len(words) == 1:
        return b.bitcast(words[0], type)
    return b.bitcast(b.apply("or", b.resize(words[0], I64), b.apply("shl", b.resize(words[1], I64), 32)), type)
