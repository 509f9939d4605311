"""A hosted module as a `Machine`, so that an `Instance` can give it arrays and Python values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace

import numpy as np

from ..abi.declarations import PAGE_BYTES
from ..abi.manifest import CompiledFunction, Entry, Manifest, Parameter
from ..errors import Error, OutOfMemory, Unsupported, printable
from ..runtime.arrays.gpu_array import GpuArray, on_host
from ..runtime.costs.timeline import Timeline
from ..runtime.device import Device, Pin, Shape, Stats
from ..runtime.machine import Column, Linkage, MatmulCall, heap_meets_arrays
from ..runtime.values import NUMBER_TYPES, clear
from . import mailbox
from .imports import define_imports, host_bytes
from .offloader import Offloader
from .process import Process
from .threads import Threads, find_kernels

_ENTRY = Entry("")  # a hosted export has none until it is launched or mapped


class HostedMachine:
    one_run = nullcontext()  # its arguments are copied within the host

    def __init__(self, process: Process, offloader: Offloader, linkage: Linkage) -> None:
        self.device = offloader.device
        self.is_blocking = True
        self.after_matmul: Callable[[MatmulCall], None] | None = None
        self._process, self._offloader = process, offloader
        self._declarations = declarations = process.module.declarations
        self._names = {export.index: export.name for export in declarations.exports if export.kind == "function"}
        self._threads = Threads(process, offloader, linkage)
        self._before = replace(offloader.counts)
        self._depth = 0
        self.linkage = linkage
        define_imports(process, offloader, self, linkage)
        process.instantiate(offloader.on_guard, self._grow_for_module)
        offloader.attach(process)
        self.sampler = process.sampler

    @property
    def manifest(self) -> Manifest:
        kernels, functions = find_kernels(self._process), []
        for index in self._names:
            signature = self._declarations.functions[index].signature
            can_map = (
                signature.params and signature.results and {*signature.params, *signature.results} <= {*NUMBER_TYPES}
            )
            entries = {"launch": _ENTRY} if index in kernels else {"call": _ENTRY, "map": _ENTRY if can_map else None}
            functions.append(CompiledFunction(index, signature, **entries))
        measures = self._process.hooked.measures_memory
        return Manifest(self._offloader.options.arch, self._declarations, tuple(functions), reads_memory_size=measures)

    @property
    def backend(self) -> Device | None:
        return (
            self._offloader.backend.device if self.device.startswith("cuda") and not self._offloader.failure else None
        )

    @property
    def stats(self) -> Stats | None:
        if self.device != "sim":
            return None
        counts = self._offloader.counts.since(self._before)
        names = [field.name for field in fields(Stats) if self._offloader.profile or field.default is not None]
        return Stats(**{name: getattr(counts, name) for name in names})

    @property
    def timeline(self) -> Timeline | None:
        return self._offloader.timeline

    def describe(self, function: int) -> tuple[Parameter, ...]:
        from ..pipeline import parameters_of

        try:
            return parameters_of(self._process.module, self._names[function])
        except Error:  # it reaches what only wasmtime can run, so its arrays go unchecked
            return ()

    def memory_size(self, memory: int) -> int:
        return self._process.memory_bounds(memory)[1] if memory else self._process.shown_bytes

    @property
    def hidden(self) -> range:
        return self._process.hidden

    def hide(self, hidden: range) -> None:
        """wasmtime's memory cannot shrink, so what was hidden once stays in reach."""
        if not self._extend(0, hidden.stop):
            raise OutOfMemory(f"wasmtime cannot grow the memory to {hidden.stop:,} bytes")
        self._process.hidden = hidden

    def memory_base(self, memory: int) -> int:
        return self._process.memory_bounds(memory)[0]

    def pin_memory(self, memory: int) -> Pin:
        return Pin(self.memory_base(memory), self._process.store, on_host=True)

    def grow_memory(self, memory: int, pages: int) -> bool:
        before = self.memory_size(memory)
        size = before + pages * PAGE_BYTES
        if size > self.linkage.memory_limit(self._declarations, memory):
            return False
        if memory:
            return self._extend(memory, size)
        if self.hidden and size > self.hidden.start:
            raise heap_meets_arrays(size, self.hidden)
        clear(host_bytes(self._process, 0)[before:size])
        if has_grown := self._extend(0, size):
            self._process.mailbox[mailbox.SHOWN_PAGES] = size // PAGE_BYTES
        return has_grown

    def _grow_for_module(self, args: Sequence[int]) -> list[int]:
        before, is_64 = self.memory_size(0) // PAGE_BYTES, self._declarations.memories[0].is_64
        return [before if self.grow_memory(0, args[0]) else 2 ** (64 if is_64 else 32) - 1]

    def _extend(self, index: int, size: int) -> bool:
        """Grows wasmtime's memory to that size, unless hidden pages have taken it further."""
        missing = (size - self._process.memory_bounds(index)[1]) // PAGE_BYTES
        return missing <= 0 or self._process.grow_memory(index, missing)

    def read(self, memory: int, address: int, into: memoryview) -> None:
        np.frombuffer(into, np.uint8)[:] = host_bytes(self._process, memory)[address : address + into.nbytes]

    def write(self, memory: int, address: int, data: bytes | memoryview) -> None:
        content = np.frombuffer(data, np.uint8)
        host_bytes(self._process, memory)[address : address + content.size] = content

    def get_global(self, index: int) -> int:
        return self._process.get_global(self._numeric(index))

    def set_global(self, index: int, bits: int) -> None:
        self._process.set_global(self._numeric(index), bits)

    def _numeric(self, index: int) -> int:
        if (declared := self._declarations.globals[index]).type.endswith("ref"):
            raise Unsupported(f"the host cannot reach the global {printable(declared.name)}, which holds a reference")
        return index

    def start(self) -> None:
        self._begin()
        self._process.start(self.linkage.timeout)

    def _begin(self) -> None:
        if not self._depth:
            self._before = replace(self._offloader.counts)
            self._offloader.begin_call(self.linkage.timeout)

    def call(self, function: int, args: Sequence[int]) -> list[int]:
        signature = self._declarations.functions[function].signature
        if "anyref" in signature.params + signature.results:
            raise Unsupported(f"{printable(self._names[function])} has a typed reference, which the host cannot pass")
        self._begin()
        self._depth += 1
        try:
            return self._process.call(self._names[function], signature, args, self.linkage.timeout)
        finally:
            self._depth -= 1

    def launch(self, function: int, grid: Shape, block: Shape, args: Sequence[int]) -> None:
        self._begin()
        with self._threads.running(self._names[function]) as machine:
            machine.launch(function, grid, block, args)

    def map(self, function: int, count: int, columns: Sequence[Column | GpuArray]) -> list[Column]:
        self._begin()
        with self._threads.running(self._names[function]) as machine:
            return machine.map(function, count, [on_host(column) for column in columns])

    def synchronize(self) -> None:
        """Every run has ended when it returns."""

    def close(self) -> None:
        """wasmtime's store goes when it is collected, which a view may put off."""
        self._offloader.close()
