"""Small pieces of the WAT that the support and driver modules are written in."""

from __future__ import annotations

from ..abi.declarations import Declarations, Global, Signature
from .layout import address_type

SCRATCH = '(memory $scratch (import "host" "scratch") 0 65536 shared)'


def function_type(signature: Signature) -> str:
    return f"(param {' '.join(signature.params)}) (result {' '.join(signature.results)})"


def global_type(declared: Global) -> str:
    return f"(mut {declared.type})" if declared.mutable else declared.type


def memory_imports(declarations: Declarations, shared: bool) -> list[str]:
    """They are named $m0, $m1 and so on, and accept a memory of any size."""
    return [
        f'(memory $m{index} (import "host" "memory {index}") {address_type(declarations, index)} 0'
        + (f" {largest_memory(memory.is_64)} shared)" if shared else ")")
        for index, memory in enumerate(declarations.memories)
    ]


def largest_memory(is_64: bool) -> int:
    """In pages."""
    return 1 << (48 if is_64 else 16)


def widened(type_: str, value: str) -> str:
    return value if type_ == "i64" else f"(i64.extend_i32_u {value})"


def narrowed(type_: str, value: str) -> str:
    return value if type_ == "i64" else f"(i32.wrap_i64 {value})"


def located(type_: str, address: str, offset: int, size: str) -> str:
    """The address operand of an access to memory 0, translated through the windows. `size` is an i64."""
    return narrowed(type_, f"(call $locate {widened(type_, address)} (i64.const {offset}) {size})")
