"""An instance of a program on one device, and its exports."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from typing import Any

from ..abi.manifest import Manifest
from ..errors import Unsupported, UsageError, missing_export, printable
from .arrays.arena import Arena
from .arrays.array import Array
from .arrays.foreign import adopt, dtype_of
from .costs.timeline import Timeline
from .device import Stats
from .function import Function, decode, encode
from .machine import Machine
from .memory import Memory
from .store import Store
from .values import as_numpy


class Instance:
    """Made by `Program.instantiate`. It frees its device memory on `close`, after a `with`, or when collected."""

    def __init__(self, manifest: Manifest, machine: Machine, heap_size: int | None) -> None:
        self._store = Store(manifest, machine)
        self._arena = Arena(Memory(self._store, 0), heap_size)
        self.device = machine.device
        self.memories = tuple(Memory(self._store, index) for index in range(len(manifest.declarations.memories)))
        self.exports = Exports(self._arena)

    @property
    def memory(self) -> Memory:
        """Memory 0, exported or not. Arrays are placed in it."""
        if not self.memories:
            raise UsageError("the module has no memory")
        return self.memories[0]

    @property
    def stats(self) -> Stats | None:
        """Counts from the last run, on the simulator."""
        return self.machine.stats

    @property
    def timeline(self) -> Timeline | None:
        """With `profile=True`, the kernels, copies and waits of the last run, or of all a hosted instance's runs."""
        return self.machine.timeline

    @property
    def stream(self) -> Any:
        """A CUDA stream, or None. Kernels and copies are queued on it, behind the work that is there."""
        stream = self._store.stream
        return stream[0] if stream else None

    @stream.setter
    def stream(self, stream: Any) -> None:
        self._store.use_stream(stream)

    @property
    def blocking(self) -> bool:
        """If false, a launch on resident arrays returns once it is queued. Its trap is raised by the next wait."""
        return self.machine.is_blocking

    @blocking.setter
    def blocking(self, blocking: bool) -> None:
        if not isinstance(blocking, bool):
            raise UsageError(f"blocking is True or False, not {blocking!r:.60}")
        with self._store.lock:
            self.machine.is_blocking = blocking

    def synchronize(self) -> None:
        """Waits for the runs that have not waited, and raises the first of their traps."""
        with self._store.lock:
            self.machine.synchronize()

    @property
    def machine(self) -> Machine:
        """The instance as raw bits, with no checks on arguments."""
        return self._store.machine

    def hide_arrays_from(self, address: int) -> None:
        """Makes the next hidden pages start there, as another instance's do."""
        self._arena.heap_size = address

    def function(self, name: str) -> Function:
        """The export of that name, which must be a function."""
        functions = self._store.manifest.exported_functions()
        if name not in functions:
            raise missing_export(name, {name: function.shown_signature for name, function in functions.items()})
        return Function(self._arena, functions[name].index, name)

    def array(self, content: Any, at: int | None = None) -> Array:
        """Copies an array into linear memory, where it stays: in pages added for it, or else `at` an address."""
        memory = self.memory
        source = content.numpy() if isinstance(content, Array) else adopt(content, self.device)
        if source is None:
            source = as_numpy(content)
        return Array.allocate(self._arena, source) if at is None else Array.place(memory, at, source)

    def empty(self, shape: int | Sequence[int], dtype: Any = "float32") -> Array:
        """An array in linear memory whose elements are not set. It lasts as long as it, or any view of it, is held."""
        sizes = tuple(shape) if isinstance(shape, Sequence) else (shape,)
        if not all(isinstance(size, numbers.Integral) and int(size) >= 0 for size in sizes):
            raise UsageError(f"a shape is an integer from 0 up, or a tuple of them, not {shape!r:.60}")
        if not self.memories:
            raise UsageError("the module has no memory")
        return Array.reserve(self._arena, dtype_of(dtype), tuple(map(int, sizes)))

    def zeros(self, shape: int | Sequence[int], dtype: Any = "float32") -> Array:
        """Like `empty`, but cleared."""
        array = self.empty(shape, dtype)
        self.memory.zero(array.ptr, array.nbytes)
        return array

    def close(self) -> None:
        self._store.close()

    def __enter__(self) -> Instance:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<instance on {self.device}>"


class Global:
    def __init__(self, arena: Arena, index: int) -> None:
        self._arena = arena
        self._store = arena.memory.store
        self._index = index
        declared = self._store.manifest.declarations.globals[index]
        self.name, self.type, self.mutable = declared.name, declared.type, declared.mutable

    @property
    def value(self) -> Any:
        with self._store.lock:
            return decode(self._arena, self.type, self._store.machine.get_global(self._index))

    @value.setter
    def value(self, value: Any) -> None:
        if not self.mutable:
            raise UsageError(f"the global {printable(self.name)} is immutable")
        with self._store.lock:
            self._store.machine.set_global(self._index, encode(self._store, self.type, value))

    def __repr__(self) -> str:
        return f"<global {printable(self.name)}: {self.type}>"


class Exports:
    """Functions, memories and globals, as `exports.name` or `exports["any name"]`. Iterating gives the names.

    It has no public attribute of its own, since any could hide an export.
    """

    def __init__(self, arena: Arena) -> None:
        manifest = arena.memory.store.manifest
        functions = manifest.exported_functions()
        self.__arena = arena
        self.__functions: dict[str, Function] = {}
        self.__signatures = {name: function.shown_signature for name, function in functions.items()}
        self.__exports = {
            export.name: export
            for export in manifest.declarations.exports
            if export.kind != "function" or export.name in functions
        }

    def __getitem__(self, name: str) -> Any:
        if name in self.__functions:
            return self.__functions[name]
        if name not in self.__exports:
            raise missing_export(name, self.__signatures)
        export = self.__exports[name]
        match export.kind:
            case "function":
                return self.__functions.setdefault(name, Function(self.__arena, export.index, name))
            case "memory":
                return Memory(self.__arena.memory.store, export.index)
            case "global":
                return Global(self.__arena, export.index)
        raise Unsupported(f"{printable(name)} is a {export.kind}, and the host cannot reach into {export.kind}s")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_Exports__"):  # asked for before __init__, as copy and pickle do
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self.__exports

    def __iter__(self) -> Iterator[str]:
        return iter(self.__exports)

    def __len__(self) -> int:
        return len(self.__exports)

    def __dir__(self) -> list[str]:
        return list(self.__exports)

    def __repr__(self) -> str:
        return f"<exports {', '.join(map(printable, self.__exports))}>"
