"""Writes the instructions of one function: operands, templates, scratch registers, and code off the main path."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..abi.targets import Target
from ..errors import Unsupported
from ..ir.core import Block, Function, Inst, Module, TensorWasmOp, Value
from ..ir.types import PRED, V128
from ..options import Options
from .registers import Allocation

Operand = str | int  # a register, or the bits of an immediate
Words = tuple[Operand, ...]  # in an instruction, a vector in braces

SCRATCH_PREFIXES = {"pred": "%tp", "b16": "%th", "b32": "%t", "b64": "%td"}
# In a template, these letters are scratch registers.
_SCRATCH_NAMES = {"p": "pred", "q": "pred", "h": "b16", "t": "b32", "u": "b32", "v": "b32", "T": "b64", "U": "b64"}


@dataclass
class Unit:
    """What the functions of one PTX file share."""

    module: Module
    options: Options
    target: Target
    version: tuple[int, int]
    context_bytes: int  # frames are added at the end of the record
    traps: dict[str, int] = field(default_factory=dict)  # each kind's code
    ambients: dict[str, tuple[str, ...]] = field(default_factory=dict)  # those that each function is passed
    uses_shared: bool = False
    selected: dict[tuple[object, ...], tuple[str, Rule]] = field(default_factory=dict)  # each op's text and rule


class Code:
    def __init__(self, unit: Unit, function: Function, allocation: Allocation) -> None:
        self.unit = unit
        self.function = function
        self.labels = {block: f"$b{number}" for number, block in enumerate(function.blocks)}
        self.next_block: Block | None = None  # the one that is laid out after this
        self.directives: dict[str, None] = {}  # of an entry
        self.start: list[str] = []
        self.lines: list[str] = []
        self.cold: list[str] = []
        self.named: dict[str, str] = {}  # registers outside the allocation, with their classes
        self.pointers: dict[object, str] = {}  # those of them that hold a pointer until the block ends
        self.ambients: dict[str, None] = {}  # those that it reads
        self.defined_at: dict[str, int] = {}  # the line that defines an ambient
        self.scratch_counts = dict.fromkeys(SCRATCH_PREFIXES, 0)
        self.allocation, self.registers = allocation, allocation.registers
        self._scratch_in_use: dict[str, int] = {}
        self._label_count = 0

    def words(self, value: Value) -> Words:
        if value.bits is None:
            return self.registers[value]
        if value.type is V128:
            return tuple(value.bits >> at & 0xFFFF_FFFF for at in range(0, 128, 32))
        return (self.in_register(value.bits, "pred") if value.type is PRED else value.bits,)

    def one(self, value: Value) -> Operand:
        return self.registers[value][0] if value.bits is None else self.words(value)[0]

    def in_register(self, operand: Operand, kind: str) -> str:
        if isinstance(operand, str):
            return operand
        self.op(f"mov.{kind}", register := self.scratch(kind), operand)
        return register

    def begin(self, op_text: str, offset: int | None) -> None:
        """Starts the code of an op. Scratch registers hold nothing from here on."""
        self.lines.append(f"\t// {op_text}" if offset is None else f"\t// {op_text} @{hex(offset)}")
        if self._scratch_in_use:
            self._scratch_in_use = {}

    def scratch(self, kind: str = "b32") -> str:
        number = self._scratch_in_use.get(kind, 0)
        self._scratch_in_use[kind] = number + 1
        if number == self.scratch_counts[kind]:
            self.scratch_counts[kind] += 1
        return f"{SCRATCH_PREFIXES[kind]}{number}"

    def op(self, mnemonic: str, *operands: Operand | Words) -> None:
        line, separator = f"\t{mnemonic}", " "
        for operand in operands:
            line = f"{line}{separator}{operand if type(operand) is str else _spelt(mnemonic[-3:], operand)}"
            separator = ", "
        self.lines.append(f"{line};")

    def op_for(self, mnemonic: str, inst: Inst) -> None:
        """One instruction on the result and the operands of `inst`, which are scalar numbers, in their order."""
        registers = self.registers
        line = f"\t{mnemonic} {registers[inst.results[0]][0]}"
        for arg in inst.args:
            line = f"{line}, {registers[arg][0] if arg.bits is None else _spelt(mnemonic[-3:], arg.bits)}"
        self.lines.append(f"{line};")

    def compute(self, mnemonic: str, *operands: Operand | Words, kind: str = "b32") -> str:
        """One instruction, into a new scratch register."""
        self.op(mnemonic, result := self.scratch(kind), *operands)
        return result

    def move(self, kind: str, target: Operand, source: Operand) -> None:
        if target != source:
            self.op(f"mov.{kind}", target, source)

    def run(self, template: str, **names: Operand) -> None:
        """Writes instructions such as "and.b32 t, b, 31; shl.b32 d, a, t". A single letter is a name or a scratch."""
        self.run_on(template, (), names)

    def run_on(self, template: str, scalars: Sequence[Value], names: dict[str, Operand]) -> None:
        """The same, where `scalars` are d, a, b and c."""
        for name, value in zip("dabc", scalars, strict=False):
            names[name] = self.one(value)
        text, operands, types, scratch_names = _parse(template)
        for name in scratch_names:
            if name not in names:
                names[name] = self.scratch(_SCRATCH_NAMES[name])
        given = map(names.get, operands, operands)
        self.lines.append(text.format(*map(_spelt, types, given)))

    def new_label(self) -> str:
        self._label_count += 1
        return f"$l{self._label_count}"

    def place(self, label: str) -> None:
        self.lines.append(f"{label}:")

    @contextmanager
    def out_of_line(self, label: str | None = None) -> Iterator[str]:
        """Writes code that seldom runs, after the rest of the function."""
        label = label or self.new_label()
        main, self.lines = self.lines, []
        self.place(label)
        yield label
        self.cold += self.lines
        self.lines = main

    def ambient(self, name: str) -> str:
        self.ambients[name] = None
        return f"%{name}"

    def derived(self, name: str, kind: str, template: str, ambient: str) -> str:
        """A register `d` that is computed once from the ambient `a`, as soon as that has its value."""
        register = f"%{name}"
        if register not in self.named:
            self.named[register] = kind
            main, self.lines = self.lines, []
            self.run(template, d=register, a=self.ambient(ambient), T="%derived")
            self.named["%derived"] = "b64"
            derivation, self.lines = self.lines, main
            if ambient in self.defined_at:
                self.lines[self.defined_at[ambient]] += "".join(f"\n{line}" for line in derivation)
            else:
                self.start += derivation
        return register

    def opaque_true(self) -> str:
        """A predicate that always holds, which the assembler cannot know."""
        register = "%opaque_true"
        if register not in self.named:
            self.named |= {register: "pred", "%opaque": "b32"}
            self.start += ["\tmov.u32 %opaque, %dynamic_smem_size;", f"\tsetp.ne.s32 {register}, %opaque, -1;"]
        return register

    def require(self, inst: Inst, what: str, capability: int = 0, version: tuple[int, int] = (0, 0)) -> None:
        target = self.unit.target
        if target.capability < capability:
            function = self.unit.module.declarations.function_at(inst.offset)
            raise Unsupported(f"{what} needs sm_{capability}, and the target is {target.name}", function, inst.offset)
        self.unit.version = max(self.unit.version, version)


def address(base: Operand, offset: int = 0) -> str:
    return f"[{base}+{offset}]" if offset else f"[{base}]"


@functools.lru_cache(maxsize=4096)
def _spelt(type: str, operand: Operand | Words) -> str:
    if isinstance(operand, tuple):
        return f"{{{', '.join(_spelt(type, word) for word in operand)}}}"
    return operand if isinstance(operand, str) else _immediate(type, operand)


def _immediate(type: str, bits: int) -> str:
    """The assembler converts a literal to the instruction's type, so floats must be written as floats."""
    if type in ("f32", "f64"):
        return f"0f{bits:08X}" if type == "f32" else f"0d{bits:016X}"
    if type in ("s32", "s64") and bits >> int(type[1:]) - 1 == 1:
        bits -= 1 << int(type[1:])
    return str(bits) if bits < 4096 else hex(bits)


@functools.lru_cache(maxsize=4096)
def _parse(template: str) -> tuple[str, list[str], list[str], list[str]]:
    """The lines with a gap for each operand, the operands, their instructions' types, and those that may be scratch."""
    split = [re.split(r",? ", text.strip()) for text in template.split(";")]
    lines = (f"\t{mnemonic} {', '.join(['{}'] * len(own))}".rstrip() + ";" for mnemonic, *own in split)
    operands = [name for _, *own in split for name in own]
    types = [mnemonic[-3:] for mnemonic, *own in split for _ in own]
    return "\n".join(lines), operands, types, [name for name in operands if name in _SCRATCH_NAMES]


Rule = Callable[[Code, Any, Inst], None]
RULES: dict[type[TensorWasmOp], Rule] = {}
_AnyRule = TypeVar("_AnyRule", bound=Rule)


def selects(*op_classes: type[TensorWasmOp]) -> Callable[[_AnyRule], _AnyRule]:
    """Registers `rule(code, op, inst)` as the way to write these ops."""

    def register(rule: _AnyRule) -> _AnyRule:
        RULES.update(dict.fromkeys(op_classes, rule))
        return rule

    return register
