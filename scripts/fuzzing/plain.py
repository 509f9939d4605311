"""A module under wasmtime with its code untouched. It only gains an export for each memory and global."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import wasmtime

from tensorwasm.errors import Trap
from tensorwasm.hosted.binding import Store
from tensorwasm.wasm import Module, decoder, writer
from tensorwasm.wasm.trap_codes import kind_in, kind_of

_SECONDS = 5.0


class Plain:
    """It has the methods of a `Machine` that the fuzzer uses. `host` serves every imported function."""

    def __init__(self, module: Module, host: Callable[[Plain, Sequence[int]], Sequence[int]]) -> None:
        config = wasmtime.Config()
        config.cranelift_nan_canonicalization = config.wasm_relaxed_simd_deterministic = True
        config.epoch_interruption = config.shared_memory = True
        self._binary, self._declarations = _with_exports(module), module.declarations
        self._store = store = Store(wasmtime.Engine(config))
        compiled = wasmtime.Module(store.engine, self._binary)
        imported = (function for function in self._declarations.functions if function.imported)
        imports = [store.function(function.signature, functools.partial(host, self)) for function in imported]
        with self._running():
            self._instance = wasmtime.Instance(store, compiled, imports)

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        self._store.set_epoch_deadline(1)
        timer = threading.Timer(_SECONDS, self._store.engine.increment_epoch)
        timer.start()
        try:
            yield
        except wasmtime.Trap as trap:
            raise self._store.take_error() or Trap(kind_in(self._binary, trap)) from None
        except wasmtime.WasmtimeError as error:
            self._store.drop_exception()
            raise Trap(kind_of(error)) from None
        finally:
            timer.cancel()

    def _export(self, kind: str, index: int) -> Any:
        return self._store.export(self._instance, f"\0{kind} {index}")

    def call(self, function: int, args: Sequence[int]) -> list[int]:
        name = next(e.name for e in self._declarations.exports if (e.kind, e.index) == ("function", function))
        with self._running():
            signature = self._declarations.functions[function].signature
            return self._store.call(self._store.export(self._instance, name), signature, args)

    def _bytes(self, index: int) -> memoryview:
        memory = self._export("memory", index)
        owner = () if isinstance(memory, wasmtime.SharedMemory) else (self._store,)
        address = ctypes.cast(memory.data_ptr(*owner), ctypes.c_void_p).value or 0
        return memoryview((ctypes.c_char * memory.data_len(*owner)).from_address(address)).cast("B")

    def memory_size(self, memory: int) -> int:
        return len(self._bytes(memory))

    def read(self, memory: int, address: int, into: memoryview) -> None:
        into[:] = self._bytes(memory)[address : address + len(into)]

    def write(self, memory: int, address: int, data: bytes | memoryview) -> None:
        self._bytes(memory)[address : address + len(data)] = data

    def get_global(self, index: int) -> int:
        return self._store.get_global(self._export("global", index), self._declarations.globals[index].type)

    def close(self) -> None:
        self._store.close()


def _with_exports(module: Module) -> bytes:
    declarations = module.declarations
    items = [writer.extern(f"\0memory {i}", "memory") + writer.unsigned(i) for i in range(len(declarations.memories))]
    for index, declared in enumerate(declarations.globals):
        if not declared.type.endswith("ref"):
            items.append(writer.extern(f"\0global {index}", "global") + writer.unsigned(index))
    sections = {section.id: module.binary[section.start : section.end] for section in module.sections}
    return writer.module(sections | {decoder.EXPORT: writer.appended(sections.get(decoder.EXPORT), items)})[0]
