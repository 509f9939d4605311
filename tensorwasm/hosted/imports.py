"""Gives a hosted module what it imports besides WASI: what the user supplies, and the custom ops."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import wasmtime

from ..abi import traps, wasi
from ..abi.declarations import ExternKind, Function, Global, Import, Memory, Signature, Table, ValueType
from ..abi.emscripten import is_memory_copy
from ..errors import Trap, Unsupported, printable
from ..runtime.machine import Linkage, Machine
from ..runtime.values import NDArray, array_at, from_bits, to_bits
from ..wasm import decoder, writer
from . import binding
from .hooking import lifted_maximum
from .offloader import Offloader
from .process import InstructionTrap, Process
from .sites import CUSTOM_OPS


def define_imports(process: Process, offloader: Offloader, machine: Machine, linkage: Linkage) -> None:
    _define_state(process, linkage)
    signatures: dict[Import, Signature] = {}
    for index, function in enumerate(process.module.declarations.functions):
        if not (source := function.imported):
            break
        types = function.signature.params + function.signature.results
        is_overloaded = signatures.setdefault(source, function.signature) != function.signature
        if source.module == CUSTOM_OPS:
            process.supplied["function", index] = _custom_op(process, offloader, index, function)
        elif index in linkage.functions:
            _check_plain(source, *types)
            run: binding.Function = functools.partial(linkage.functions[index], machine)
            run = _as_instruction(run) if is_memory_copy(function) else run
            process.supplied["function", index] = process.store.function(function.signature, run)
        elif is_overloaded and source.module not in wasi.MODULES:  # the linker has a trap for the first type only
            _check_plain(source, *types)
            run = functools.partial(_unresolved, source)
            process.supplied["function", index] = process.store.function(function.signature, run)


def _unresolved(source: Import, _args: Sequence[int]) -> NoReturn:
    raise Trap(traps.unresolved_import(source.module, source.name))


def _define_state(process: Process, linkage: Linkage) -> None:
    """Memories, tables and globals. A module makes them, since wasmtime's binding cannot make every type."""
    declarations, store = process.module.declarations, process.store
    kinds: dict[ExternKind, Sequence[Memory | Table | Global]] = {
        "memory": declarations.memories,
        "table": declarations.tables,
        "global": declarations.globals,
    }
    wanted = [(kind, i, item) for kind, items in kinds.items() for i, item in enumerate(items) if item.imported]
    if not wanted:
        return
    exports = [writer.extern(f"{kind} {index}", kind) + writer.unsigned(index) for kind, index, _ in wanted]
    binary, _ = writer.module(_state_sections(process, linkage) | {decoder.EXPORT: writer.vector(exports)})
    with process.instantiating():
        provider = wasmtime.Instance(store, wasmtime.Module(store.engine, binary), [])
    process.supplied |= {(kind, index): store.export(provider, f"{kind} {index}") for kind, index, _ in wanted}


def _state_sections(process: Process, linkage: Linkage) -> dict[int, bytes]:
    """Imports come first among their kind, so each keeps its index."""
    declarations = process.module.declarations
    memories, tables, globals_, data = [], [], [], []
    for index, memory in linkage.memories.items():
        declared = declarations.memories[index]
        most = lifted_maximum(declared) if index == 0 and process.hides_arrays else memory.max_pages
        memories.append(writer.limits(memory.pages, most, declared.is_64, declared.shared))
        data.append(writer.data_segment(index, "i64" if declared.is_64 else "i32", memory.data))
    for index, table in linkage.tables.items():
        like = declarations.tables[index]
        _check_plain(like.imported, like.type)
        tables.append(writer.value_type(like.type) + writer.limits(table.size, table.max_size, like.is_64))
    for index, bits in linkage.globals.items():
        global_ = declarations.globals[index]
        _check_plain(global_.imported, global_.type)
        globals_.append(writer.global_(global_.type, global_.mutable, bits))
    sections = {decoder.MEMORY: memories, decoder.TABLE: tables, decoder.GLOBAL: globals_, decoder.DATA: data}
    return {section: writer.vector(items) for section, items in sections.items()}


def _check_plain(source: Import | None, *types: ValueType) -> None:
    if source and "anyref" in types:
        name = printable(f"{source.module}.{source.name}")
        raise Unsupported(f"the import {name} has a typed reference, which cannot come from the host")


def _as_instruction(run: binding.Function) -> binding.Function:
    """Its traps are the module's own, so they say where it was called."""

    def run_as_instruction(args: Sequence[int]) -> Sequence[int]:
        try:
            return run(args)
        except Trap as trap:
            raise InstructionTrap(trap.kind) from None

    return run_as_instruction


def host_bytes(process: Process, index: int) -> NDArray:
    """A view that is good until the memory grows."""
    base, size = process.memory_bounds(index)
    return array_at(base, np.dtype(np.uint8), (size,), process)


def is_per_thread(process: Process, function: Function) -> bool:
    """Refuses a custom op that is unknown, or has the wrong type."""
    from .. import ir  # few modules have custom ops, and these take time to import
    from ..frontend.imports import find_custom_op

    assert function.imported
    return find_custom_op(ir.Module(process.module.declarations), function.imported.name, function.signature).per_thread


def _custom_op(process: Process, offloader: Offloader, index: int, function: Function) -> wasmtime.Func:
    from .. import linker

    assert function.imported
    name, signature = function.imported.name, function.signature
    per_thread = is_per_thread(process, function)
    if name in linker.NUMBER_IMPORTS:
        return linker.number_function(process.store, name, binding.function_type(signature))

    def run(args: Sequence[int]) -> list[int]:
        if per_thread:  # only a launch can reach it
            raise Trap(traps.unresolved_import(CUSTOM_OPS, name))
        if name in linker.APPROXIMATIONS:
            return [linker.APPROXIMATIONS[name](*args)]
        if name == "atomic_fence":
            return []
        if name.startswith("matmul."):
            if not offloader.call_import(index, args):
                linker.run_matmul(name, host_bytes(process, 0), *args)
            return []
        operands: list[Any] = [
            from_bits(type_, bits) if type_.startswith("f") else bits
            for type_, bits in zip(signature.params, args, strict=True)
        ]
        old = linker.run_atomic(name, host_bytes(process, 0), *operands)
        return [to_bits(type_, old) for type_ in signature.results]

    return process.store.function(signature, _as_instruction(run))
