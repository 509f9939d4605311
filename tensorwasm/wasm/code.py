"""Walks function bodies and constant expressions."""

from __future__ import annotations

from typing import Any

from ..abi.declarations import ConstantExpression, Function, ValueType
from .opcodes import OPCODES, PREFIXES, Opcode
from .reader import Reader

Instruction = tuple[int, Opcode, Any]  # its offset in the module, what it is, and its immediate


def _taking(*readers: object) -> list[Opcode | None]:
    """For each first byte, the opcode if it is all of one with such an immediate."""
    opcodes = (OPCODES.get(code) for code in range(256))
    return [opcode if opcode and opcode.read_immediate in readers else None for opcode in opcodes]


_PLAIN, _INDEXED, _ACCESSES = _taking(None), _taking(Reader.unsigned), _taking(Reader.memory_argument)
_MOST_KNOWN = 1 << 15
_known: dict[bytes, tuple[Opcode, Any]] = {}  # by their bytes


def read_body(binary: bytes, function: Function) -> tuple[list[tuple[int, ValueType]], list[Instruction]]:
    """The runs of declared locals, as (count, type), and the instructions."""
    reader = Reader(binary, function.start)
    runs = [(reader.unsigned(), reader.value_type()) for _ in range(reader.unsigned())]
    return runs, _instructions(reader, function.end)


def instructions_of(binary: bytes, function: Function) -> list[Instruction]:
    """An imported function has none."""
    return [] if function.imported else read_body(binary, function)[1]


def read_constant_expression(reader: Reader) -> ConstantExpression:
    steps: list[tuple[str, int]] = []
    while True:
        (name, _, _), immediate = _read_instruction(reader)
        if name == "end":
            return tuple(steps)
        if name in ("ref.func", "ref.null"):
            steps.append(("const", immediate + 1 if name == "ref.func" else 0))
        else:
            steps.append(("const" if name.endswith(".const") else name, immediate or 0))


def _read_instruction(reader: Reader) -> tuple[Opcode, Any]:
    code = reader.byte()
    opcode = OPCODES[code << 16 | reader.unsigned() if code in PREFIXES else code]
    return opcode, opcode.read_immediate(reader) if opcode.read_immediate else None


def _instructions(reader: Reader, end: int) -> list[Instruction]:
    """Most have no immediate, or an index of one byte. Most others end with one number, and have come before."""
    binary, offset = reader.binary, reader.position
    instructions: list[Instruction] = []
    while offset < end:
        code = binary[offset]
        if (opcode := _PLAIN[code]) is not None:
            instructions.append((offset, opcode, None))
            offset += 1
        elif (opcode := _INDEXED[code]) is not None and (index := binary[offset + 1]) < 0x80:
            instructions.append((offset, opcode, index))
            offset += 2
        else:
            following = offset + 3 if _ACCESSES[code] else offset + 2  # the alignment comes first
            while binary[following - 1] >= 0x80:
                following += 1
            if not (found := _known.get(binary[offset:following])):
                reader.position = offset
                found = _read_instruction(reader)
                if reader.position == following and len(_known) < _MOST_KNOWN:
                    _known[binary[offset:following]] = found
                following = reader.position
            instructions.append((offset, found[0], found[1]))
            offset = following
    return instructions
