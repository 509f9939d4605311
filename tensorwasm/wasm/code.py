"""Walks function bodies and constant expressions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..abi.declarations import ConstantExpression, Function, ValueType
from .opcodes import OPCODES, PREFIXES, Opcode
from .reader import Reader

Instruction = tuple[int, Opcode, Any]  # its offset in the module, what it is, and its immediate


def _taking(read_immediate: object) -> list[Opcode | None]:
    """For each first byte, the opcode if it is all of one with that kind of immediate."""
    opcodes = (OPCODES.get(code) for code in range(256))
    return [opcode if opcode and opcode.read_immediate is read_immediate else None for opcode in opcodes]


_PLAIN, _INDEXED = _taking(None), _taking(Reader.unsigned)


def read_body(binary: bytes, function: Function) -> tuple[list[tuple[int, ValueType]], Iterator[Instruction]]:
    """The runs of declared locals, as (count, type), and the instructions."""
    reader = Reader(binary, function.start)
    runs = list(reader.vector(lambda: (reader.unsigned(), reader.value_type())))
    return runs, _instructions(reader, function.end)


def instructions_of(binary: bytes, function: Function) -> Iterator[Instruction]:
    """An imported function has none."""
    return iter(()) if function.imported else read_body(binary, function)[1]


def read_constant_expression(reader: Reader) -> ConstantExpression:
    steps = []
    for _, (name, _, _), immediate in _instructions(reader, len(reader.binary)):
        if name == "end":
            break
        if name in ("ref.func", "ref.null"):
            steps.append(("const", immediate + 1 if name == "ref.func" else 0))
        else:
            steps.append(("const" if name.endswith(".const") else name, immediate or 0))
    return tuple(steps)


def _instructions(reader: Reader, end: int) -> Iterator[Instruction]:
    """Most have no immediate, or an index of one byte. Those are read in line, which saves a call for each."""
    binary, offset = reader.binary, reader.position
    while offset < end:
        code = binary[offset]
        if opcode := _PLAIN[code]:
            reader.position = following = offset + 1
            yield offset, opcode, None
        elif (opcode := _INDEXED[code]) and (index := binary[offset + 1]) < 0x80:
            reader.position = following = offset + 2
            yield offset, opcode, index
        else:
            reader.position = offset + 1
            opcode = OPCODES[code << 16 | reader.unsigned() if code in PREFIXES else code]
            immediate, following = opcode.read_immediate(reader) if opcode.read_immediate else None, reader.position
            yield offset, opcode, immediate
        offset = following
