"""Gives a hosted module what it imports besides WASI: what the user supplies, and the custom ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np
import wasmtime

from .. import traps
from ..declarations import Function, Import
from ..errors import Trap, Unsupported, printable
from ..runtime.machine import Linkage, Machine
from ..runtime.values import NDArray, array_at, from_bits, to_bits
from . import binding
from .offloader import Offloader
from .process import Process
from .sites import CUSTOM_OPS


def define_imports(process: Process, offloader: Offloader, machine: Machine, linkage: Linkage) -> None:
    declarations, store = process.module.declarations, process.store

    def define(source: Import | None, item: wasmtime.Func | wasmtime.Memory | wasmtime.Table | wasmtime.Global) -> None:
        assert source
        process.linker.define(store, source.module, source.name, item)

    for index, given in linkage.memories.items():
        declared = declarations.memories[index]
        if declared.shared:
            raise Unsupported("a hosted module cannot import a shared memory, since it gets no threads")
        most = None if index == 0 and declared.max_pages is None else given.max_pages  # see `HostedMachine.hide`
        memory = wasmtime.Memory(store, wasmtime.MemoryType(wasmtime.Limits(given.pages, most), declared.is_64))
        memory.write(store, given.data) if given.data else None
        define(declared.imported, memory)
    for index, table in linkage.tables.items():
        declared_table = declarations.tables[index]
        if declared_table.type == "anyref" or declared_table.is_64:
            raise Unsupported("a hosted module can import only a 32-bit table of funcref or externref")
        type_ = wasmtime.TableType(
            getattr(wasmtime.ValType, declared_table.type)(), wasmtime.Limits(table.size, table.max_size)
        )
        define(declared_table.imported, wasmtime.Table(store, type_, None))
    for index, bits in linkage.globals.items():
        declared_global = declarations.globals[index]
        _check_plain(declared_global.imported, (declared_global.type,))
        define(declared_global.imported, store.new_global(declared_global.type, declared_global.mutable, bits))
    for index, function in enumerate(declarations.functions):
        if function.imported and function.imported.module == CUSTOM_OPS:
            define(function.imported, _custom_op(process, offloader, index, function))
        elif index in linkage.functions:
            _check_plain(function.imported, function.signature.params + function.signature.results)
            run = functools.partial(linkage.functions[index], machine)
            define(function.imported, store.function(function.signature, run))


def _check_plain(source: Import | None, types: Sequence[str]) -> None:
    if source and "anyref" in types:
        name = printable(f"{source.module}.{source.name}")
        raise Unsupported(f"the import {name} has a typed reference, which cannot come from the host")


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
    name, signature, store = function.imported.name, function.signature, process.store
    per_thread = is_per_thread(process, function)
    if name in linker.NUMBER_IMPORTS:
        return linker.number_function(store, name, binding.function_type(signature))

    def refuse(_: Sequence[int]) -> list[int]:
        raise Trap(traps.unresolved_import(CUSTOM_OPS, name))  # only a launch can reach it

    def multiply(args: Sequence[int]) -> list[int]:
        if not offloader.call_import(index, args):
            linker.run_matmul(name, host_bytes(process, 0), *args)
        return []

    def update(args: Sequence[int]) -> list[int]:
        operands = (from_bits(t, bits) if t[0] == "f" else bits for t, bits in zip(signature.params, args, strict=True))
        old = linker.run_atomic(name, host_bytes(process, 0), *operands)  # type: ignore[arg-type]
        return [to_bits(type_, old) for type_ in signature.results]

    run: Callable[[Sequence[int]], list[int]] = update
    if per_thread:
        run = refuse
    elif name in linker.APPROXIMATIONS:
        run = lambda args: [linker.APPROXIMATIONS[name](*args)]  # noqa: E731
    elif name == "atomic_fence":
        run = lambda _: []  # noqa: E731
    elif name.startswith("matmul."):
        run = multiply
    return store.function(signature, run)
