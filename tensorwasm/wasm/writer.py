"""Writes the pieces of a binary module."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence

from ..abi.declarations import ExternKind, Signature, ValueType
from .decoder import CUSTOM, EXTERN_KINDS, SECTION_ORDER
from .opcodes import OPCODES
from .reader import VALUE_TYPES, Reader

HEADER = b"\0asm\1\0\0\0"
EMPTY_BLOCK = b"\x40"

_TYPE_CODES = {name: bytes([code]) for code, name in VALUE_TYPES.items()}
_FUNCTION_TYPE = b"\x60"
_NAMES_A_MEMORY = 0x40
_ACTIVE_IN_MEMORY = b"\2"


def unsigned(value: int) -> bytes:
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + unsigned(value >> 7)


def signed(value: int) -> bytes:
    if -0x40 <= value < 0x40:
        return bytes([value & 0x7F])
    return bytes([value & 0x7F | 0x80]) + signed(value >> 7)


_ENCODINGS = {
    opcode.name: bytes([code >> 16]) + unsigned(code & 0xFFFF) if code >> 16 else bytes([code])
    for code, opcode in reversed(OPCODES.items())
}


@functools.lru_cache(4096)
def op(name: str, *indices: int) -> bytes:
    """An instruction, with those of its immediates that are unsigned numbers."""
    return _ENCODINGS[name] + b"".join(map(unsigned, indices))


@functools.lru_cache(4096)
def const(type_: str, bits: int) -> bytes:
    if type_ in ("i32", "i64"):
        width = int(type_[1:])
        return op(f"{type_}.const") + signed((bits + (1 << width - 1)) % (1 << width) - (1 << width - 1))
    return op(f"{type_}.const") + bits.to_bytes(int(type_[1:]) // 8, "little")


@functools.lru_cache(4096)
def access(name: str, memory: int, offset: int) -> bytes:
    return op(name, _NAMES_A_MEMORY, memory, offset)


def branch_table(labels: Sequence[int]) -> bytes:
    """The last is the default."""
    return op("br_table", len(labels) - 1, *labels)


def value_type(type_: ValueType) -> bytes:
    return _TYPE_CODES[type_]


def function_type(signature: Signature) -> bytes:
    return _FUNCTION_TYPE + vector(map(value_type, signature.params)) + vector(map(value_type, signature.results))


def limits(least: int, most: int | None = None, is_64: bool = False, shared: bool = False) -> bytes:
    flags = (most is not None) | shared << 1 | is_64 << 2
    return bytes([flags]) + unsigned(least) + (b"" if most is None else unsigned(most))


def global_(type_: ValueType, is_mutable: bool, bits: int) -> bytes:
    """A reference starts as null."""
    initial = op("ref.null") + value_type(type_) if type_.endswith("ref") else const(type_, bits)
    return value_type(type_) + bytes([is_mutable]) + initial + op("end")


def data_segment(memory: int, address_type: ValueType, content: bytes) -> bytes:
    """An active one, at address 0."""
    return _ACTIVE_IN_MEMORY + unsigned(memory) + const(address_type, 0) + op("end") + sized(content)


def name(text: str) -> bytes:
    return sized(text.encode())


def extern(text: str, kind: ExternKind) -> bytes:
    """The name and kind of an import or export."""
    return name(text) + bytes([EXTERN_KINDS.index(kind)])


def sized(content: bytes) -> bytes:
    return unsigned(len(content)) + content


def vector(items: Iterable[bytes]) -> bytes:
    return appended(None, list(items))


def appended(existing: bytes | None, items: Sequence[bytes]) -> bytes:
    """A vector with more items."""
    reader = Reader(existing or b"\0")
    return unsigned(reader.unsigned() + len(items)) + reader.binary[reader.position :] + b"".join(items)


def branch_hints(likely: Mapping[int, Sequence[int]]) -> bytes:
    """The custom section that marks branches as usually taken. They are offsets in each function's body, in order."""
    hints = (unsigned(index) + vector(unsigned(at) + sized(b"\1") for at in places) for index, places in likely.items())
    return bytes([CUSTOM]) + sized(name("metadata.code.branch_hint") + vector(hints))


def module(sections: Mapping[int, bytes], custom: bytes = b"") -> tuple[bytes, dict[int, int]]:
    """The binary, and where the content of each section starts. The only custom sections are those of `custom`."""
    binary, starts = bytearray(HEADER + custom), {}
    for section in filter(sections.__contains__, SECTION_ORDER):
        binary += bytes([section]) + unsigned(len(sections[section]))
        starts[section] = len(binary)
        binary += sections[section]
    return bytes(binary), starts
