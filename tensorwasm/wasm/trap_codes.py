"""The kind of trap that each of wasmtime's errors stands for."""

from __future__ import annotations

import contextlib
import ctypes
import re

import wasmtime
from wasmtime import TrapCode

from ..abi import traps
from ..errors import printable

KINDS: dict[TrapCode | None, str] = {
    TrapCode.STACK_OVERFLOW: traps.STACK_EXHAUSTED,
    TrapCode.MEMORY_OUT_OF_BOUNDS: traps.MEMORY_BOUNDS,
    TrapCode.HEAP_MISALIGNED: traps.UNALIGNED_ATOMIC,
    TrapCode.TABLE_OUT_OF_BOUNDS: traps.TABLE_BOUNDS,
    TrapCode.INDIRECT_CALL_TO_NULL: traps.UNINITIALIZED_ELEMENT,
    TrapCode.BAD_SIGNATURE: traps.INDIRECT_CALL_TYPE,
    TrapCode.INTEGER_OVERFLOW: traps.INTEGER_OVERFLOW,
    TrapCode.INTEGER_DIVISION_BY_ZERO: traps.DIVIDE_BY_ZERO,
    TrapCode.BAD_CONVERSION_TO_INTEGER: traps.INVALID_CONVERSION,
    TrapCode.UNREACHABLE: traps.UNREACHABLE,
    TrapCode.INTERRUPT: traps.TIMEOUT,
}
_INDIRECT_CALLS = (0x11, 0x13)
_NO_OFFSET = ctypes.c_size_t(-1).value


def offset_of(frame: wasmtime.Frame) -> int | None:
    """In the binary that wasmtime compiled. There is none for a test of the clock, nor for some merged instructions."""
    return None if frame.module_offset == _NO_OFFSET else frame.module_offset


def kind_at(kind: str, opcode: int | None) -> str:
    """wasmtime reports the "undefined element" of an indirect call as a table access out of bounds."""
    return traps.UNDEFINED_ELEMENT if kind == traps.TABLE_BOUNDS and opcode in _INDIRECT_CALLS else kind


def kind_of(error: wasmtime.Trap | wasmtime.WasmtimeError, opcode: int | None = None) -> str:
    """Where we have no name for it, wasmtime's own words. `opcode` starts the instruction that trapped."""
    message = str(error)
    with contextlib.suppress(ValueError):  # the binding does not know every code
        if isinstance(error, wasmtime.Trap) and (kind := KINDS.get(error.trap_code)):
            return kind_at(kind, opcode)
    if unknown := re.search(r"unknown import: `(.*?)::(.*)` has not been defined", message, re.DOTALL):
        return traps.unresolved_import(*unknown.groups())
    cause = re.sub(r"^\d+: |wasm trap: ", "", message.strip().rpartition("\n")[2].strip())
    return traps.UNCAUGHT_EXCEPTION if "thrown Wasm exception" in cause else printable(cause)


def kind_in(binary: bytes, trap: wasmtime.Trap) -> str:
    """For a trap of the binary that wasmtime compiled."""
    offset = offset_of(trap.frames[0]) if trap.frames else None
    return kind_of(trap, None if offset is None else binary[offset])
