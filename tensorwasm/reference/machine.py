"""The machine that runs the user's module under wasmtime."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import wasmtime

from ..abi.declarations import PAGE_BYTES, Memory, Signature
from ..abi.manifest import Manifest
from ..errors import OutOfMemory, Unsupported
from ..runtime.arrays.gpu_array import GpuArray, on_host
from ..runtime.device import Device, Pin, Shape
from ..runtime.machine import Column, Linkage, MatmulCall, heap_meets_arrays
from ..runtime.values import NDArray, clear
from ..wasm import Module
from . import layout, matmul
from .approximations import APPROXIMATIONS
from .engine import Engine, HostFunction, SharedMemory, memory_bytes, new_memory
from .grid import Grid, Snapshot, needs_lockstep
from .hooks import Threading
from .layout import Windows
from .linked import TABLE_WRITES, Compiled, PassThrough, read_slots, write_slots
from .reach import CallGraph

# Room for the call depths in `limits`, at a generous 2 to 4 KiB a frame.
_CALL_STACK_BYTES = 64 << 20
_THREAD_STACK_BYTES = 4 << 20
# A memory must never move under its views. wasmtime reserves all of a 32-bit one anyway; a 64-bit one gets this much.
_MEMORY64_BYTES = 256 << 30
_SEARCHED_BYTES = 64 << 20  # past the size of memory, for stores; to search a whole gigabyte takes too long


class WasmtimeMachine:
    """It takes only facts about the module from the manifest: what is exported, and where the C stack is."""

    device = "wasmtime"
    backend: Device | None = None
    stats = timeline = None
    one_run = nullcontext()

    def __init__(self, module: Module, manifest: Manifest, linkage: Linkage) -> None:
        self.is_blocking = True
        self.after_matmul: Callable[[MatmulCall], None] | None = None
        self.settle_matmul: Callable[[matmul.Product], NDArray] = matmul.Product.rounded  # what to store in C
        self.graph = CallGraph(module)
        self._module = module
        self._declarations = declarations = module.declarations
        self._manifest = manifest
        self.linkage = linkage
        self.hidden = range(0)
        self._dropped: set[int] = set()
        self._threaded: dict[Threading, Compiled] = {}
        self._pins: weakref.WeakSet[Pin] = weakref.WeakSet()

        functions = {function.index for function in manifest.functions}
        if declarations.start is not None:
            functions.add(declarations.start)
        reserved = _MEMORY64_BYTES if any(memory.is_64 for memory in declarations.memories) else None
        compiled = Compiled(Engine(_CALL_STACK_BYTES, reserved), module, self.graph, linkage, sorted(functions))
        self._store = compiled.new_store()
        self._scratch = SharedMemory(compiled.engine, layout.scratch_pages(declarations))
        self._memories = [new_memory(self._store, self._limits(index)) for index in range(len(declarations.memories))]
        self._shown_pages = np.frombuffer(self._scratch.bytes, "u8", 1, layout.SHOWN_PAGES)
        self._shown_pages[0] = self._memories[0].size(self._store) if self._memories else 0
        for index, given in linkage.memories.items():
            self.write(index, 0, given.data)
        linker = compiled.linker(self._supply, dropped=self._dropped.add, serve=self._serve)
        grow = HostFunction(Signature(("i64",), ("i64",)), self._grow_for_module)
        linker.define_host_functions(compiled.modules["driver"], {"grow": grow})
        self._guest = compiled.link(linker, self._store, self._scratch, self._memories)

    def _limits(self, index: int) -> Memory:
        """Hidden pages may lie beyond the module's maximum, so `grow_memory` keeps that."""
        declared = self._declarations.memories[index]
        pages = self.linkage.memories.get(index, declared).pages
        most = self._most_pages(index) if index else None
        return replace(declared, pages=pages, max_pages=most)

    def _most_pages(self, index: int) -> int | None:
        declared = self._declarations.memories[index]
        allowed = None if self.linkage.max_memory is None else self.linkage.max_memory // PAGE_BYTES
        limits = (self.linkage.memories.get(index, declared).max_pages, allowed)
        addressable = (1 << 48) - 1 if declared.is_64 else 1 << 16
        return min((limit for limit in limits if limit is not None and limit < addressable), default=None)

    def _supply(self, name: str) -> Callable[..., int | None] | None:
        return functools.partial(self._matmul, name) if matmul.is_matmul(name) else APPROXIMATIONS.get(name)

    def _matmul(self, name: str, *args: int) -> None:
        m, n, k, a, lda, b, ldb, c, ldc, accumulate = args
        call = MatmulCall(name, m, n, k, a, lda, b, ldb, c, ldc, bool(accumulate))
        matmul.run(call, self._bytes(0) if self._memories else np.empty(0, np.uint8), self.settle_matmul)
        if self.after_matmul:
            self.after_matmul(call)

    def _serve(self, function: int) -> None:
        args = read_slots(self._scratch.bytes, layout.VALUES, self._declarations.functions[function].signature.params)
        try:
            results = self._guest.compiled.engine.ask(lambda: self.linkage.functions[function](self, args))
        except BaseException as error:
            raise PassThrough(error) from None
        write_slots(self._scratch.bytes, layout.VALUES, results)

    def _bytes(self, memory: int) -> NDArray:
        return memory_bytes(self._store, self._memories[memory])

    def memory_size(self, memory: int) -> int:
        return self._memories[memory].data_len(self._store) if memory else int(self._shown_pages[0]) * PAGE_BYTES

    @property
    def has_measured(self) -> bool:
        """Whether a call has told the module the size of memory 0, all of which it may then take for its own."""
        return bool(self._scratch.bytes[layout.HAS_MEASURED])

    def stray_store(self) -> int | None:
        """An address between the size of memory 0 and its hidden pages that is not zero, if there is one."""
        start = self.memory_size(0)
        between = self._bytes(0)[start : min(self.hidden.start, start + _SEARCHED_BYTES)]
        return start + int((between != 0).argmax()) if between.any() else None

    def hide(self, hidden: range) -> None:
        """wasmtime's memory cannot shrink, so what was hidden once stays in reach."""
        if not self._extend(0, hidden.stop // PAGE_BYTES):
            raise OutOfMemory(f"wasmtime cannot grow the memory to {hidden.stop:,} bytes")
        self.hidden = hidden

    def memory_base(self, memory: int) -> int:
        return self._bytes(memory).ctypes.data

    def pin_memory(self, memory: int) -> Pin:
        pin = Pin(self.memory_base(memory), self._store, on_host=True)
        self._pins.add(pin)
        return pin

    def grow_memory(self, memory: int, pages: int) -> bool:
        before, most = self.memory_size(memory), self._most_pages(memory)
        pages += before // PAGE_BYTES
        if most is not None and pages > most:
            return False
        if memory:
            return self._extend(memory, pages)
        size = pages * PAGE_BYTES
        if self.hidden and self.hidden.start < size <= self.linkage.memory_ceiling(self._declarations, 0):
            raise heap_meets_arrays(size, self.hidden)
        used_before = self._bytes(0)[before:size]
        if not self._extend(0, pages):
            return False
        clear(used_before)
        self._shown_pages[0] = pages
        return True

    def _grow_for_module(self, pages: int) -> int:
        before = int(self._shown_pages[0])
        return before if self.grow_memory(0, pages) else 2**64 - 1

    def _extend(self, memory: int, pages: int) -> bool:
        """Grows wasmtime's memory to at least so many pages."""
        if pages >> 48:  # ctypes would wrap it
            return False
        try:
            self._memories[memory].grow(self._store, max(pages - self._memories[memory].size(self._store), 0))
        except wasmtime.WasmtimeError:
            return False
        return True

    def read(self, memory: int, address: int, into: memoryview) -> None:
        np.frombuffer(into, np.uint8)[:] = self._bytes(memory)[address : address + into.nbytes]

    def write(self, memory: int, address: int, data: bytes | memoryview) -> None:
        content = np.frombuffer(data, np.uint8)
        self._bytes(memory)[address : address + content.size] = content

    def _globals(self) -> list[int]:
        self._guest.invoke("save globals")
        return read_slots(
            self._scratch.bytes, layout.GLOBALS, (declared.type for declared in self._declarations.globals)
        )

    def get_global(self, index: int) -> int:
        return self._globals()[index]

    def set_global(self, index: int, bits: int) -> None:
        self._guest.invoke("save globals")
        write_slots(self._scratch.bytes, layout.GLOBALS + layout.SLOT_BYTES * index, [bits])
        self._guest.invoke("load globals")

    def call(self, function: int, args: Sequence[int]) -> list[int]:
        write_slots(self._scratch.bytes, layout.VALUES, args)
        work = functools.partial(self._guest.invoke, f"call {function}")
        self._guest.compiled.engine.supervise(work, self.linkage.timeout)
        return read_slots(self._scratch.bytes, layout.VALUES, self._declarations.functions[function].signature.results)

    def launch(self, function: int, grid: Shape, block: Shape, args: Sequence[int]) -> None:
        if 0 not in grid:
            self._grid(function, launching=True).launch(grid, block, args)

    def map(self, function: int, count: int, columns: Sequence[Column | GpuArray]) -> list[Column]:
        return self._grid(function, launching=False).map(count, [on_host(column) for column in columns])

    def _grid(self, function: int, launching: bool) -> Grid:
        reach = self.graph.reach(function)
        lockstep = launching and needs_lockstep(reach)
        writes_tables = not TABLE_WRITES.isdisjoint(reach.instructions - {"table.grow"})
        if lockstep and writes_tables:
            raise Unsupported("wasmtime cannot run a kernel that writes to a table and whose threads also synchronise")

        stack_pointer = self._manifest.stack_pointer
        stack_bytes = next(compiled.stack_bytes for compiled in self._manifest.functions if compiled.index == function)
        stack_bytes = 0 if stack_pointer is None else -(-stack_bytes // 32) * 32
        address_bits = 64 if layout.address_type(self._declarations) == "i64" else 32
        windows = Windows(address_bits, stack_bytes, has_areas="shared" in reach.imports)
        has_windows = bool(self._memories) and (windows.stack_bytes or windows.has_areas)

        globals_, tables = self._globals(), self._guest.tables()
        if stack_pointer is not None and has_windows and windows.stack_bytes:
            globals_[stack_pointer] = windows.stack_top
        sizes = tuple(map(len, tables))
        threading = Threading(function, windows if has_windows else None, lockstep, sizes, frozenset(self._dropped))
        if threading not in self._threaded:
            engine = Engine(_THREAD_STACK_BYTES)
            self._threaded[threading] = Compiled(engine, self._module, self.graph, self.linkage, (), threading)
        memories = [self._bytes(index) for index in range(len(self._memories))]
        snapshot = Snapshot(memories, self.memory_size(0), self.hidden, globals_, tables)
        keep_tables = self._guest.set_tables if writes_tables else None
        return Grid(self._threaded[threading], threading, snapshot, keep_tables, self.linkage.timeout)

    def synchronize(self) -> None:
        """Every run has ended when it returns."""

    def close(self) -> None:
        if not self._pins:  # or else it is collected with the last of them
            self._store.close()
        self._scratch.close()
