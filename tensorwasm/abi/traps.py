"""The kinds of trap: the specification's words, then those of this runtime and its custom ops."""

from __future__ import annotations

from ..errors import printable

UNREACHABLE = "unreachable"
MEMORY_BOUNDS = "out of bounds memory access"
TABLE_BOUNDS = "out of bounds table access"
DIVIDE_BY_ZERO = "integer divide by zero"
INTEGER_OVERFLOW = "integer overflow"
INVALID_CONVERSION = "invalid conversion to integer"
UNDEFINED_ELEMENT = "undefined element"
UNINITIALIZED_ELEMENT = "uninitialized element"
INDIRECT_CALL_TYPE = "indirect call type mismatch"
STACK_EXHAUSTED = "call stack exhausted"
UNALIGNED_ATOMIC = "unaligned atomic"
UNSHARED_WAIT = "expected shared memory"
UNCAUGHT_EXCEPTION = "uncaught exception"

TIMEOUT = "timeout"
UNRESOLVED_IMPORT = "call to unresolved import"  # and then its name
INSPECTOR_GAVE_UP = "the inspector gave up"  # the user never sees it: the loop runs serially
SPECULATION_FAILED, OUT_OF_ORDER = "a speculation failed", "a wavefront was out of order"  # nor these
SERIAL_WORK = "too much serial work"  # nor this: the nest goes back to the CPU
TOO_SLOW = "slower than the CPU"  # and so it does after this
ENDLESS_WAIT = "atomic wait that no other thread can end"
MATMUL_OVERLAP = "matmul output overlaps an input"
FRAGMENT_WARP = "fragment op not reached by a whole warp"
FRAGMENT_ARGUMENTS = "fragment arguments differ across the warp"
FRAGMENT_POINTER = "fragment pointer is not 32-byte aligned"
FRAGMENT_STRIDE = "fragment stride is not a multiple of 16 bytes"
FRAGMENT_STACK = "fragment pointer is on a private stack"
FRAGMENT_INDEX = "fragment element index out of range"
MATRIX_ROW_ALIGNMENT = "matrix row is not 16-byte aligned"
MATRIX_ROW_SPACE = "matrix row is not in shared memory"


def unresolved_import(module: str, name: str) -> str:
    return f"{UNRESOLVED_IMPORT} {printable(module)}.{printable(name)}"
