"""Compiles the support, guest and driver modules, links them in a store, and turns wasmtime's traps into ours."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import wasmtime
from wasmtime import ValType

from ..abi import traps
from ..abi.declarations import VALUE_BYTES, Signature
from ..abi.limits import TABLE_ELEMENTS
from ..errors import DeviceError, Trap, printable
from ..runtime.machine import Linkage
from ..runtime.values import NDArray
from ..source_map import SourceMap
from ..wasm import Module, trap_codes
from . import layout
from .driver import driver_text
from .engine import Engine, HostFunction, Linker, SharedMemory, take_host_error
from .hooks import RAISED, Hooks, Threading
from .reach import CallGraph
from .rewrite import rewrite
from .support import ATOMIC_ACCESS, support_text

TABLE_WRITES = frozenset({"table.set", "table.grow", "table.fill", "table.copy", "table.init"})

Supplier = Callable[[str], Callable[..., int | None] | None]  # from the name of a "tensorwasm" import to its code


class PassThrough(Exception):
    """Carries out of Wasm, unchanged, what one of the instance's host functions raised. That may be a trap."""

    def __init__(self, error: BaseException) -> None:
        self.errors = [error]


class Compiled:
    """The three modules, for calls or else for the launch or map that `threading` describes."""

    def __init__(
        self,
        engine: Engine,
        module: Module,
        graph: CallGraph,
        linkage: Linkage,
        functions: Iterable[int],
        threading: Threading | None = None,
    ) -> None:
        self.engine = engine
        self.module = module
        declarations = module.declarations
        self.moves_tables = not TABLE_WRITES.isdisjoint(graph.instructions)
        tables = list(declarations.tables)
        for index, given in linkage.tables.items():
            tables[index] = replace(tables[index], size=given.size, max_size=given.max_size)
        for index, size in enumerate(threading.table_sizes if threading else ()):
            tables[index] = replace(tables[index], size=size)

        self._guest = rewrite(module, graph, Hooks(declarations, threading), tables, shared=threading is not None)
        served = [] if threading else sorted(linkage.functions)
        sources: dict[str, str | bytes] = {
            "support": support_text(declarations, linkage.globals, served, threading),
            "guest": self._guest.binary,
            "driver": driver_text(declarations, self._guest.hooks, functions, served, threading, self.moves_tables),
        }
        try:
            self.modules = {name: wasmtime.Module(engine, source) for name, source in sources.items()}
        except wasmtime.WasmtimeError as error:
            raise DeviceError(f"wasmtime cannot compile this module: {printable(error):.400}") from None

    def linker(self, supplier: Supplier, **runtime: Callable[..., int | None]) -> Linker:
        """`runtime` has what the hooks call: `dropped`, `wait`, `give_way` and `leave`, and for imports `serve`."""
        numbers = {0: 0}  # of funcrefs, by address
        no_values = Signature((), ())
        functions = {
            "trap": HostFunction(Signature(("i32",), ()), lambda kind: _raise(RAISED[kind])),
            "dropped": HostFunction(Signature(("i32",), ()), runtime.get("dropped", _nothing)),
            "wait": HostFunction(no_values, runtime.get("wait", lambda: _raise(traps.ENDLESS_WAIT))),
            "give way": HostFunction(no_values, runtime.get("give_way", _nothing)),
            "leave": HostFunction(no_values, runtime.get("leave", _nothing)),
            "serve": HostFunction(Signature(("i32",), ()), runtime.get("serve", _nothing)),
            "name funcref": HostFunction(Signature(("funcref", "i32"), ()), numbers.__setitem__),
            "from funcref": HostFunction(Signature(("funcref",), ("i32",)), numbers.__getitem__),
        }
        for index, function in enumerate(self.module.declarations.functions):
            if source := function.imported:
                supplied = self._supplied(source.name, supplier) if source.module == "tensorwasm" else None
                unresolved = _raiser(traps.unresolved_import(source.module, source.name))
                functions[f"function {index}"] = HostFunction(function.signature, supplied or unresolved)

        linker = Linker(self.engine)
        linker.define_host_functions(self.modules["support"], functions)
        linker.define_host_functions(self.modules["driver"], functions)
        number, reference = [ValType.i32()], [ValType.externref()]
        linker.define_func("host", "to externref", wasmtime.FuncType(number, reference), lambda n: n or None)
        linker.define_func("host", "from externref", wasmtime.FuncType(reference, number), lambda n: n or 0)
        return linker

    def _supplied(self, name: str, supplier: Supplier) -> Callable[..., int | None] | None:
        if ATOMIC_ACCESS.fullmatch(name) and not self.module.declarations.memories:  # else it is WAT
            return _raiser(traps.MEMORY_BOUNDS)
        return supplier(name)

    def new_store(self) -> wasmtime.Store:
        store = wasmtime.Store(self.engine)
        store.set_limits(table_elements=TABLE_ELEMENTS)
        return store

    def link(
        self, linker: Linker, store: wasmtime.Store, scratch: SharedMemory, memories: Sequence[Any]
    ) -> LinkedGuest:
        """Instantiates the three, which applies the guest's active segments."""
        store.set_epoch_deadline(1)
        linker.define(store, "host", "scratch", scratch)
        for index, memory in enumerate(memories):
            linker.define(store, "host", f"memory {index}", memory)
        try:
            for name, module in self.modules.items():
                instance = linker.instantiate(store, module)
                linker.define_instance(store, name, instance)
        except wasmtime.Trap as trap:
            raise Trap(self.translate(trap).kind) from None
        except wasmtime.WasmtimeError as error:
            raise DeviceError(f"wasmtime cannot instantiate this module: {printable(error):.400}") from None
        return LinkedGuest(self, store, instance.exports(store), linker)

    def translate(self, error: wasmtime.Trap) -> Trap:
        """Raises instead what a host function raised, if that was no trap."""
        from_host = take_host_error()
        if isinstance(from_host, PassThrough):
            raise from_host.errors.pop()
        if from_host is not None and not isinstance(from_host, Trap):
            raise from_host
        kind = from_host.kind if from_host else trap_codes.KINDS.get(error.trap_code)
        if kind is None:
            raise DeviceError(f"wasmtime failed: {printable(error):.400}")
        frame = next((frame for frame in error.frames if frame.module_name is None), None)  # the guest has no name
        if frame is None or (offset := trap_codes.offset_of(frame)) is None:
            return Trap(kind)
        offset = self._guest.offsets.original(offset)
        kind = trap_codes.kind_at(kind, self.module.binary[offset])
        return self._source_map.trap(kind, offset)

    @functools.cached_property
    def _source_map(self) -> SourceMap:
        return SourceMap(self.module)


@dataclass(frozen=True)
class LinkedGuest:
    compiled: Compiled
    store: wasmtime.Store
    exports: Mapping[str, Any]  # the driver's
    linker: Linker  # it keeps the host functions alive

    def invoke(self, name: str, *args: int) -> Any:
        return self.compiled.engine.enter(functools.partial(self._invoke, name, args))

    def _invoke(self, name: str, args: Sequence[int]) -> Any:
        self.store.set_epoch_deadline(1)
        try:
            return self.exports[name](self.store, *args)
        except wasmtime.Trap as error:
            trap = self.compiled.translate(error)
        raise trap

    def tables(self) -> list[list[int]]:
        """Empty if no code can change them."""
        count = len(self.compiled.module.declarations.tables) if self.compiled.moves_tables else 0
        sizes = [self.invoke(f"table size {table}") for table in range(count)]
        return [[self.invoke(f"table get {table}", i) for i in range(size)] for table, size in enumerate(sizes)]

    def set_tables(self, tables: list[list[int]]) -> None:
        for table, elements in enumerate(tables):
            for index, element in enumerate(elements):
                self.invoke(f"table set {table}", index, element)


def write_slots(scratch: NDArray, start: int, values: Iterable[int]) -> None:
    raw = b"".join(bits.to_bytes(layout.SLOT_BYTES, "little") for bits in values)
    scratch.data[start : start + len(raw)] = raw


def read_slots(scratch: NDArray, start: int, types: Iterable[str]) -> list[int]:
    places = ((start + layout.SLOT_BYTES * index, VALUE_BYTES[type_]) for index, type_ in enumerate(types))
    return [int.from_bytes(scratch.data[at : at + size], "little") for at, size in places]


def _raise(kind: str) -> NoReturn:
    raise Trap(kind)


def _raiser(kind: str) -> Callable[..., None]:
    return lambda *_: _raise(kind)


def _nothing(*_: int) -> None:
    pass
