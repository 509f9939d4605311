"""wasmtime's own WASI, with what a hosted module needs besides.

wasmtime finds the caller's memory by the name "memory", so the host can only call WASI through a small module that
exports one. That detour serves a module which does not export its memory so, or which passes an i64 in halves, as
Emscripten's do. It also lets a timeout end a wait: the same wait is first made with a clock for the deadline added.
"""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import wasmtime

from ..abi import traps, wasi
from ..abi.declarations import PAGE_BYTES, Export, Function, Memory
from ..errors import Exit, Trap
from ..wasm.trap_codes import kind_of

if TYPE_CHECKING:
    from .process import Process

_WAITING = ("poll_oneoff", "fd_read")


class SystemCalls:
    """Making one defines them in the process's linker."""

    def __init__(self, process: Process) -> None:
        self._process, self._store = process, process.store
        self._declarations = process.module.declarations
        exported = (e.index for e in self._declarations.exports if (e.kind, e.name) == ("memory", "memory"))
        self._memory = next(exported, 0)
        self._callers: dict[str, wasmtime.Func] = {}
        wasi.define(process.linker, self._store)
        self._originals = {name: process.linker.get(self._store, wasi.PREVIEW_1, name) for name in wasi.PARAMETERS}
        for function in filter(wasi.is_function, self._declarations.functions):
            assert function.imported
            module, name = function.imported.module, function.imported.name
            if name == "proc_exit" or self._needs_detour(function):
                run = _exit if name == "proc_exit" else functools.partial(self._forward, name)
                process.linker.define(self._store, module, name, self._store.function(function.signature, run))

    def _needs_detour(self, function: Function) -> bool:
        source = function.imported
        if not source or (source.module == wasi.UNSTABLE and source.name in wasi.OTHERWISE_IN_UNSTABLE):
            return False
        return (
            Export("memory", "memory", self._memory) not in self._declarations.exports
            or function.signature != wasi.signature(source.name)
            or (source.name in _WAITING and self._process.settings.is_interruptible)
        )

    def _forward(self, name: str, args: Sequence[int]) -> list[int]:
        process, memories, args = self._process, self._declarations.memories, wasi.whole_arguments(name, args)
        try:
            if name not in self._callers:
                memory = (memories[self._memory], process.memory(self._memory)) if memories else None
                self._callers[name] = self._store.export(self._caller(name, memory), "call")
            if name in _WAITING and process.deadline is not None:
                self._wait(self._subscriptions(name, args), process.deadline)
            return self._store.call(self._callers[name], wasi.signature(name), args)
        except (wasmtime.Trap, wasmtime.WasmtimeError) as error:
            raise Trap(kind_of(error)) from None

    def _caller(self, name: str, lent: tuple[Memory, Any] | None) -> wasmtime.Instance:
        """It exports "call" and "memory". The memory is its own, and empty, unless one is `lent`."""
        params, memory, imports = wasi.signature(name).params, "0", [self._originals[name]]
        if lent:
            declared = lent[0]
            memory = f'(import "" "") {"i64" if declared.is_64 else "i32"} 0'
            memory += f" {declared.max_pages} shared" if declared.shared else ""
            imports.append(lent[1])
        type_ = f"(param {' '.join(params)}) (result i32)"
        text = f"""(module
          (func (import "" "") {type_})
          (memory (export "memory") {memory})
          (func (export "call") {type_} {" ".join(f"local.get {i}" for i in range(len(params)))} call 0))"""
        return wasmtime.Instance(self._store, wasmtime.Module(self._store.engine, text), imports)

    def _subscriptions(self, name: str, args: Sequence[int]) -> bytes:
        """What the call would wait for. Nothing, if its pointer is bad."""
        if name == "fd_read":
            return wasi.SUBSCRIPTION.pack(0, wasi.READ_EVENT, args[0], 0, 0, 0)
        address, length = args[0], args[2] * wasi.SUBSCRIPTION.size
        base, size = self._process.memory_bounds(self._memory)
        return ctypes.string_at(base + address, length) if 0 < length <= size - address else b""

    def _wait(self, subscriptions: bytes, deadline: float) -> None:
        """Returns once the real call is sure to end in time."""
        left = min(max(int((deadline - time.monotonic()) * 1e9), 0), 2**63)
        for _, kind, _, nanoseconds, _, flags in wasi.SUBSCRIPTION.iter_unpack(subscriptions):
            if kind == wasi.CLOCK_EVENT and not flags & wasi.IS_ABSOLUTE and nanoseconds < left:
                return
        if not subscriptions:
            return
        subscriptions += wasi.SUBSCRIPTION.pack(0, wasi.CLOCK_EVENT, wasi.MONOTONIC, left, 0, 0)
        poll, memory = self._poller
        size = len(subscriptions)  # the events need less, and their count follows them
        memory.grow(self._store, max(2 * size // PAGE_BYTES + 1 - memory.size(self._store), 0))
        memory.write(self._store, subscriptions)
        self._store.call(poll, wasi.signature("poll_oneoff"), [0, size, size // wasi.SUBSCRIPTION.size, 2 * size - 4])
        if time.monotonic() >= deadline:
            raise Trap(traps.TIMEOUT)

    @functools.cached_property
    def _poller(self) -> tuple[wasmtime.Func, wasmtime.Memory]:
        instance = self._caller("poll_oneoff", None)
        return self._store.export(instance, "call"), self._store.export(instance, "memory")


def _exit(args: Sequence[int]) -> list[int]:
    """wasmtime's own refuses a status from 126 up, such as C's -1."""
    raise Exit(args[0] - (args[0] >> 31 << 32))
