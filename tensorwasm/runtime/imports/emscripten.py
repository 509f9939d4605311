"""What Emscripten's JavaScript would do for the imports that copy memory and grow the heap."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ...abi import traps
from ...abi.declarations import PAGE_BYTES, Declarations
from ...abi.emscripten import HeapImport, heap_import, is_memory_copy
from ...errors import Trap
from ..machine import HostFunction, Machine, is_in_reach


def emscripten_functions(declarations: Declarations) -> dict[int, HostFunction]:
    """By the index of each such import."""
    functions: dict[int, HostFunction] = {}
    for index, function in enumerate(declarations.functions if declarations.memories else ()):
        if is_memory_copy(function):
            functions[index] = functools.partial(_copy, len(function.signature.results))
        elif kind := heap_import(function):
            functions[index] = functools.partial(_serve, declarations, kind)
    return functions


def _copy(results: int, machine: Machine, args: Sequence[int]) -> Sequence[int]:
    to, source, size = args
    if not (is_in_reach(machine, to, size) and is_in_reach(machine, source, size)):
        raise Trap(traps.MEMORY_BOUNDS)
    if size:
        content = memoryview(bytearray(size))
        machine.read(0, source, content)
        machine.write(0, to, content)
    return args[:results]


def _serve(declarations: Declarations, kind: HeapImport, machine: Machine, args: Sequence[int]) -> Sequence[int]:
    match kind:
        case "resize":
            missing = args[0] - machine.memory_size(0)
            return [int(missing <= 0 or machine.grow_memory(0, -(-missing // PAGE_BYTES)))]
        case "size":
            return [machine.memory_size(0)]
        case "max":  # a page short of all addresses, so that it fits in a size_t
            addressable = 2 ** (64 if declarations.memories[0].is_64 else 32)
            return [min(machine.linkage.memory_limit(declarations, 0), addressable - PAGE_BYTES)]
        case "notify":
            return []
