"""The state of lowering one function: its frame, the current basic block, and the places where it can stop.

A function becomes `i64 f(Thread *, Frame *)`, returning a `Stop`. Registers live in the frame. Within a basic block
they are held as LLVM values, and written back at its end. So a stopped thread is nothing but its frames: it resumes
through a switch on `Frame.resume`, and can do so in code that has been recompiled meanwhile.
"""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from ..errors import PtxError
from ..native.dialect import WORD, Record, field_types, slot_address
from ..native.lone import count_access, count_run
from ..native.memory import generic_pointer, global_pointer, local_pointer
from ..native.state import Frame, Function, Segment, Stop, Thread
from ..native.steps import Step
from ..native.translate import symbol_of
from ..parser import TYPE_BITS, Instruction, Label, Signature, Variable
from .operands import is_literal, literal_bits
from .value import Code, Value

Routine = Callable[..., Any]

_INLINED = (global_pointer, local_pointer, generic_pointer, count_run, count_access)  # in optimised code
_KINDS = {name: "f" if name in ("f32", "f64") else "s" if name[0] == "s" else "u" for name in TYPE_BITS}
_SPECIAL_REGISTERS = {
    "%laneid": "lane",
    "%dynamic_smem_size": "launch.layout.dynamic_shared_size",
    **{f"%tid.{axis}": axis for axis in "xyz"},
    **{f"%ntid.{axis}": f"launch.layout.{axis}" for axis in "xyz"},
    **{f"%ctaid.{axis}": f"block.{axis}" for axis in "xyz"},
    **{f"%nctaid.{axis}": f"launch.grid_{axis}" for axis in "xyz"},
}
_DERIVED_REGISTERS: dict[str, Callable[[Builder], Value]] = {
    "%warpid": lambda b: (b.field("index") >> 5).resize(32),
    "%lanemask_eq": lambda b: (b.constant(1) << b.field("lane")).resize(32),
    "%lanemask_lt": lambda b: ~(b.constant(-1) << b.field("lane")).resize(32),
    "%lanemask_le": lambda b: ~(b.constant(-2) << b.field("lane")).resize(32),
    "%lanemask_ge": lambda b: (b.constant(-1) << b.field("lane")).resize(32),
    "%lanemask_gt": lambda b: (b.constant(-2) << b.field("lane")).resize(32),
    "%globaltimer": lambda b: b.host_time(),
}


class Context(Protocol):
    """What lowering needs to know of the module."""

    @property
    def architecture(self) -> int: ...

    @property
    def target(self) -> str: ...

    def callee(self, name: str) -> tuple[Function, Signature]: ...

    def symbol_index(self, variable: Variable) -> int: ...


@dataclass
class Lowered:
    """A function as LLVM IR, and what it needs in order to run. The dictionaries are ordered sets."""

    text: str = ""  # all that follows the function's name
    declarations: set[str] = field(default_factory=set)
    instructions: int = 0
    frame_size: int = Frame.SIZE
    transfer_size: int = 4 * WORD
    callees: dict[str, None] = field(default_factory=dict)
    variables: dict[Variable, None] = field(default_factory=dict)
    routines: dict[Routine, None] = field(default_factory=dict)
    inlined: dict[Routine, None] = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)  # that the code points to


class Recorder:
    """Adds code for the profile at each of these events. This one, for a simulator that keeps none, adds nothing."""

    def enter(self, segment: Segment) -> None:
        """A segment starts."""

    def access(self, address: Value) -> None:
        """The segment's next use has this address."""

    def skip(self) -> None:
        """The guard of the instruction that was lowered last is false."""

    def stop(self) -> None:
        """The function gives control back."""


class Builder(Code):
    instruction: Instruction

    def __init__(self, context: Context, signature: Signature, *, is_entry: bool, optimise: bool) -> None:
        super().__init__()
        self.context, self.signature, self.is_entry, self.optimise = context, signature, is_entry, optimise
        self.result = Lowered()
        self.resumes: list[str] = []  # the label for each value of Frame.resume, from 1 up
        self.uncounted = 0  # instructions since Thread.count was last updated
        self.carry = Variable("carry", "reg", "pred", 1, 1)
        self.steps: list[Step] = []  # tensor instructions that the next stop will run
        self.temporaries: dict[tuple[str, int], Variable] = {}  # their operands that are not registers
        self.register_fences: list[Step] = []
        self.fenced_places: dict[int, None] = {}  # of the registers that wgmma uses
        self.recorder = Recorder()
        self._slots: dict[Variable, int] = {}
        self._held: dict[Variable, Value] = {}
        self._dirty: dict[Variable, None] = {}
        self._pointers: dict[tuple[str, int], str] = {}
        self._fields: dict[str, Value] = {}

    def require_architecture(self, first: int) -> None:
        if self.context.architecture < first:
            raise PtxError(f"this instruction needs sm_{first}")

    # Operands

    def operands(self, *counts: int) -> list[str]:
        operands = self.instruction.operands
        if len(operands) not in counts:
            raise PtxError(f"expected {' or '.join(map(str, counts))} operands")
        return operands

    def find(self, name: str) -> Variable:
        found = self.instruction.scope.find(name)
        if not isinstance(found, Variable):
            raise PtxError(f"{name} is not declared")
        return found

    def find_label(self, name: str) -> Label:
        found = self.instruction.scope.find(name)
        if not isinstance(found, Label):
            raise PtxError(f"{name} is not a label")
        return found

    def register(self, name: str, ptx_type: str, wider: bool) -> Variable:
        variable, bits = self.find(name), TYPE_BITS[ptx_type]
        if variable.space != "reg" or not (variable.bits == bits or (wider and variable.bits > bits)):
            raise PtxError(f"{name} is a .{variable.space} .{variable.type}, which cannot hold a .{ptx_type}")
        return variable

    def read(self, operand: str, ptx_type: str, *, wider: bool = False) -> Value:
        """`wider` accepts a larger register, as ld, st and cvt do."""
        bits = TYPE_BITS[ptx_type]
        if is_literal(operand):
            value = self.constant(literal_bits(operand, ptx_type), bits)
        elif operand[0] == "!" and ptx_type == "pred":
            value = ~self.get(self.register(operand[1:], ptx_type, False))
        elif operand in _SPECIAL_REGISTERS or operand in _DERIVED_REGISTERS:
            value = self._special(operand)
            if value.bits < bits:
                raise PtxError(f"{operand} has only {value.bits} bits")
        else:
            value = self.get(self.register(operand, ptx_type, wider))
        return value.resize(bits).view(_KINDS[ptx_type])

    def write(self, operand: str, ptx_type: str, value: Value, *, wider: bool = False) -> None:
        if operand != "_":
            variable = self.register(operand, ptx_type, wider)
            value = value.view("s" if ptx_type[0] == "s" else "u")
            self.set(variable, value.resize(variable.bits).view("u"))

    def _special(self, name: str) -> Value:
        if not self.instruction.opcode.startswith(("mov.", "cvt.")):
            raise PtxError(f"only mov and cvt can read {name}")
        if name in _DERIVED_REGISTERS:
            return _DERIVED_REGISTERS[name](self)
        return self.field(_SPECIAL_REGISTERS[name]).resize(32)

    def host_time(self) -> Value:
        timespec = self.field("launch.scratch")
        clock_gettime = self.constant(ctypes.cast(ctypes.CDLL(None).clock_gettime, ctypes.c_void_p).value or 0)
        self.emit(f"call i32 {self.pointer(clock_gettime)}(i32 {time.CLOCK_MONOTONIC}, {timespec})")
        return self.load(timespec) * 10**9 + self.load(timespec, WORD)

    # Registers

    def slot(self, variable: Variable) -> int:
        """The variable's offset in the frame."""
        if variable not in self._slots:
            self._slots[variable] = self.result.frame_size
            self.result.frame_size += whole_words(variable.size)
        return self._slots[variable]

    def get(self, register: Variable) -> Value:
        if register not in self._held:
            bits = register.bits
            self._held[register] = self.load("%frame", self.slot(register), max(bits, 8)).resize(bits)
        return self._held[register]

    def set(self, register: Variable, value: Value) -> None:
        self._held[register] = value
        self._dirty[register] = None

    # Host memory. A base is an integer Value, or the name of an LLVM pointer.

    def pointer(self, base: Value | str, offset: int = 0) -> str:
        key = str(base), offset
        if key not in self._pointers:
            if offset:
                self._pointers[key] = self.emit(f"getelementptr i8, ptr {self.pointer(base)}, i64 {offset}")
            else:
                self._pointers[key] = base if isinstance(base, str) else self.emit(f"inttoptr {base} to ptr")
        return self._pointers[key]

    def load(self, base: Value | str, offset: int = 0, bits: int = 64) -> Value:
        return Value(self, self.emit(f"load i{bits}, ptr {self.pointer(base, offset)}, align 1"), bits)

    def store(self, base: Value | str, offset: int, value: Value) -> None:
        self.lines.append(f"store {value}, ptr {self.pointer(base, offset)}, align 1")

    def field(self, path: str) -> Value:
        """A field that stays the same while the thread runs, by its path from the Thread, as in "block.x"."""
        if path not in self._fields:
            *owners, name = path.split(".")
            record: Any = Thread
            for owner in owners:
                record = field_types(record)[owner]
            self._fields[path] = self.load(self.field(".".join(owners)) if owners else "%thread", record.OFFSETS[name])
        return self._fields[path]

    def set_field(self, name: str, value: Value | int) -> None:
        self.store("%thread", Thread.OFFSETS[name], self.constant(value) if isinstance(value, int) else value)

    def send(self, offset: int, value: Value) -> None:
        """Put a value in the thread's transfer area."""
        self.reserve_transfer(offset + value.bits // 8)
        self.store(self.field("transfer"), offset, value)

    def receive(self, offset: int, bits: int = 64) -> Value:
        self.reserve_transfer(offset + bits // 8)
        return self.load(self.field("transfer"), offset, bits)

    def reserve_transfer(self, size: int) -> None:
        self.result.transfer_size = max(self.result.transfer_size, whole_words(size))

    def call(self, routine: Routine, *arguments: Value | int) -> Value:
        self.result.routines[routine] = None
        if self.optimise and routine in _INLINED:
            self.result.inlined[routine] = None
            target = f"@{symbol_of(routine)}"
        else:
            target = self.emit(f"load ptr, ptr inttoptr (i64 {slot_address(routine)} to ptr)")
        words = (f"i64 {int(item)}" if isinstance(item, int) else str(item.resize(64)) for item in arguments)
        return Value(self, self.emit(f"call i64 {target}({', '.join(words)})"), 64)

    @property
    def thread(self) -> Value:
        return Value(self, "%thread.address", 64)

    def log_address(self, address: Value) -> Value:
        self.recorder.access(address)
        return address

    # Basic blocks

    def new_label(self, purpose: str) -> str:
        return f"{purpose}{len(self.lines)}"

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self._held.clear()
        self._pointers.clear()
        self._fields.clear()

    def end(self, terminator: str, *, keep_registers: bool = True) -> None:
        if keep_registers:
            for register in self._dirty:
                self.store("%frame", self.slot(register), self._held[register].resize(max(register.bits, 8)))
        self._dirty.clear()
        if self.uncounted:
            self.set_field("count", self.load("%thread", Thread.OFFSETS["count"]) + self.uncounted)
            self.uncounted = 0
        self.lines.append(terminator)

    def stop(self, reason: Stop, resume: str | None = None) -> None:
        """Return to the scheduler, to go on at a label, or else right here."""
        label = resume or self.new_label("resume")
        self.resumes.append(label)
        self.store("%frame", Frame.OFFSETS["resume"], self.constant(len(self.resumes)))
        self.recorder.stop()
        self.end(f"ret i64 {reason.value}")
        if not resume:
            self.start(label)

    def leave(self, reason: Stop) -> None:
        """Return to the scheduler for good. Whatever follows is unreachable until the next label."""
        self.recorder.stop()
        self.end(f"ret i64 {reason.value}", keep_registers=False)
        self.start(self.new_label("unreachable"))


def whole_words(size: int) -> int:
    return -(-size // WORD) * WORD


def parameter_offsets(parameters: list[Variable]) -> list[int]:
    """Where each of an entry's parameters is in the launch's buffer."""
    offsets, end = [], 0
    for parameter in parameters:
        offsets.append(-(-end // parameter.align) * parameter.align)
        end = offsets[-1] + parameter.size
    return offsets
