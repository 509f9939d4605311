"""Reads machine code into basic blocks whose instructions know their line of PTX."""

from __future__ import annotations

import re
import subprocess
import tempfile
from dataclasses import dataclass, field

from tensorwasm.ptx.assembler import find_tool

_ROW = re.compile(r'^(\S+):$|^\s+//## File ".*", line (\d+)|^\s+/\*[0-9a-f]+\*/\s+(.*?)\s*;', re.MULTILINE)
_SECTION = re.compile(r"^\s+\.section\s+\.text\.([^,]+),.*$", re.MULTILINE)
_TARGET = re.compile(r"`\((\S+?)\)|(\.L_x_\d+)")
_JUMPS = ("BRA", "BRX", "JMP", "CALL", "RET", "EXIT")


@dataclass(frozen=True)
class Instruction:
    text: str
    line: int

    @property
    def is_guarded(self) -> bool:
        return self.text.startswith("@")

    @property
    def opcode(self) -> str:
        return self.text.split()[self.is_guarded]

    @property
    def mnemonic(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def operands(self) -> str:
        return self.text.partition(self.opcode)[2]


@dataclass(eq=False)
class Block:
    labels: list[str] = field(default_factory=list)
    code: list[Instruction] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list, repr=False)
    callee: Block | None = field(default=None, repr=False)  # a function of the PTX that its last instruction calls


def disassemble(cubin: bytes) -> dict[str, list[Block]]:
    """Each entry's blocks, in the order of their addresses, with those of the functions that it calls."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [find_tool("nvdisasm") or "nvdisasm", "-c", "-gp", file.name]
        _, *parts = _SECTION.split(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    return {entry: _connect(_blocks(text)) for entry, text in zip(parts[::2], parts[1::2], strict=True)}


def _blocks(listing: str) -> list[Block]:
    blocks, line = [Block()], 0
    for label, number, text in _ROW.findall(listing):
        if label:
            blocks += [Block()] if blocks[-1].code else []
            blocks[-1].labels.append(label)
        elif number:
            line = int(number)
        else:
            blocks[-1].code.append(Instruction(text, line))
            blocks += [Block()] if blocks[-1].code[-1].mnemonic in _JUMPS else []
    return [block for block in blocks if block.code]


def _connect(blocks: list[Block]) -> list[Block]:
    named = {label: block for block in blocks for label in block.labels}
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        last = block.code[-1]
        labels = ["".join(found) for found in _TARGET.findall(last.text)] if last.mnemonic in _JUMPS else []
        targets = [named[label] for label in labels if label in named]
        falls_through = last.mnemonic not in _JUMPS or last.is_guarded
        if last.mnemonic == "CALL" and "(.L_" not in last.text:  # one to a label is a long branch
            block.callee = targets[0] if targets and "__internal" not in last.text else None
            falls_through = True
        elif last.opcode.startswith("BRA.DIV"):  # warps are taken to be converged
            falls_through = True
        elif last.mnemonic != "RET":
            block.successors = targets
            falls_through |= last.opcode != "BRA.CONV" and last.mnemonic == "BRA" and "," in last.operands
        block.successors += [following] if following and falls_through else []
    return blocks
