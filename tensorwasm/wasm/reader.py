"""The binary format's smallest pieces. The bytes have been validated, so nothing here checks them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ..abi.declarations import ValueType

_T = TypeVar("_T")

VALUE_TYPES: dict[int, ValueType] = {
    0x7F: "i32",
    0x7E: "i64",
    0x7D: "f32",
    0x7C: "f64",
    0x7B: "v128",
    0x70: "funcref",
    0x6F: "externref",
}
_NULLABLE, _NOT_NULL = 0x63, 0x64  # references, followed by a heap type
_CATCH_ALL = 2
_EMPTY_BLOCK = 0x40
_NAMES_A_MEMORY = 0x40


class MemoryArgument(NamedTuple):
    memory: int
    offset: int
    lane: int = 0


class Reader:
    def __init__(self, binary: bytes, position: int = 0) -> None:
        self.binary = binary
        self.position = position

    def byte(self) -> int:
        self.position += 1
        return self.binary[self.position - 1]

    def take(self, count: int) -> bytes:
        self.position += count
        return self.binary[self.position - count : self.position]

    def bits(self, count: int) -> int:
        return int.from_bytes(self.take(count), "little")

    def unsigned(self) -> int:
        if (first := self.binary[self.position]) < 0x80:  # as most are
            self.position += 1
            return first
        value = shift = 0
        while (byte := self.byte()) & 0x80:
            value |= (byte & 0x7F) << shift
            shift += 7
            if shift >= 70:  # only in bytes that validation skips; reading on would take quadratic time
                raise IndexError("a number is longer than ten bytes")
        return value | byte << shift

    def signed(self) -> int:
        start = self.position
        value = self.unsigned()
        width = 7 * (self.position - start)
        return value - (value >> (width - 1) << width)

    def vector(self, read_item: Callable[[], _T]) -> tuple[_T, ...]:
        return tuple(read_item() for _ in range(self.unsigned()))

    def name(self) -> str:
        return self.take(self.unsigned()).decode(errors="replace")

    def value_type(self) -> ValueType:
        """Every reference type that only wasmtime can run reads as anyref."""
        code = self.byte()
        if code in (_NULLABLE, _NOT_NULL):
            heap_type = self.signed()
            code = heap_type & 0x7F if code == _NULLABLE and heap_type < 0 else code
        return VALUE_TYPES.get(code, "anyref")

    def catch_label(self) -> int:
        if self.byte() < _CATCH_ALL:
            self.unsigned()  # the tag
        return self.unsigned()

    def cast_label(self) -> int:
        _flags, label, _source, _target = self.byte(), self.unsigned(), self.signed(), self.signed()
        return label

    def block_type(self) -> int | tuple[ValueType, ...]:
        """The index of a signature, or the results of a block with no parameters."""
        first = self.binary[self.position]
        if first == _EMPTY_BLOCK:
            self.position += 1
            return ()
        return (self.value_type(),) if first & 0xC0 == 0x40 else self.signed()

    def memory_argument(self, with_lane: bool = False) -> MemoryArgument:
        alignment_hint = self.unsigned()  # it promises nothing, so it is dropped
        memory = self.unsigned() if alignment_hint & _NAMES_A_MEMORY else 0
        return MemoryArgument(memory, self.unsigned(), self.byte() if with_lane else 0)
