"""A hooked module under wasmtime: its calls, its traps, and the parts of it that the host reaches.

This is all that a program needs until a nest is hot, so it imports neither NumPy nor the compiler.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import pickle
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import wasmtime

from .. import wasm
from ..abi import traps
from ..abi.declarations import PAGE_BYTES, ExternKind, Import, Signature
from ..diagnostics.places import demangled
from ..errors import InvalidModule, OutOfMemory, Trap, Unsupported, printable
from ..support import cache
from ..wasm.trap_codes import kind_of, offset_of
from ..wasm.validation import validate_for
from . import mailbox
from .binding import Function, Store, follow_branch_hints
from .edits import GROW, GUARD, SAMPLE
from .hooking import GUARD_SIGNATURE, MEMORY64_BYTES, PREFIX, Hooked, Hooking, grow_signature, hook
from .sampling import Sampler
from .system_calls import SystemCalls

if TYPE_CHECKING:
    from ..source_map import SourceMap

_ALL_FUEL = 1 << 62
_NO_VALUES = Signature((), ())
_FIRST_PROCESS = os.getpid()


class InstructionTrap(Trap):
    """From a host function that stands for an instruction. It comes out as a `Trap` with the place of the call."""


@dataclass(frozen=True)
class Engine:
    """wasmtime's defaults, but for these. Each slows the CPU down, so it is off unless it is asked for."""

    exact_nans: bool = False
    counts_operators: bool = False
    is_interruptible: bool = False
    pins_memory: bool = False

    def make(self) -> wasmtime.Engine:
        config = wasmtime.Config()
        config.cranelift_nan_canonicalization = config.wasm_relaxed_simd_deterministic = self.exact_nans
        config.consume_fuel = self.counts_operators
        config.epoch_interruption = self.is_interruptible
        config.shared_memory = True
        config.parallel_compilation = os.getpid() == _FIRST_PROCESS  # its thread pool does not survive a fork
        config.wasm_stack_switching = False  # it can abort the process
        follow_branch_hints(config)
        if self.pins_memory:
            config.memory_reservation, config.memory_may_move = MEMORY64_BYTES, False
        return wasmtime.Engine(config)


class Process:
    """Fill in `supplied`, then call `instantiate` and `start`. Any other import is looked up by name in `linker`."""

    def __init__(
        self, binary: bytes, settings: Engine, hooking: Hooking, wasi: wasmtime.WasiConfig, max_memory: int | None
    ) -> None:
        self.settings = settings
        self._engine = settings.make()
        validate_for(self._engine, binary)
        self.module = wasm.with_launch_hints(wasm.decode(binary))
        memories = self.module.declarations.memories
        if hooking.hides_arrays and memories and memories[0].is_64:
            self.settings = replace(settings, pins_memory=True)
            self._engine = self.settings.make()
        self.unhooked_reason = ""
        self.sampler: Sampler | None = None
        self._compiled, self.hooked = self._compile(hooking)
        self.store = Store(self._engine)
        if max_memory is not None:
            self.store.set_limits(memory_size=max(max_memory, self.hooked.mailbox_pages * PAGE_BYTES))
        if settings.counts_operators:
            self.store.set_fuel(_ALL_FUEL)
        self.store.set_wasi(wasi)
        self.linker = wasmtime.Linker(self._engine)
        self.supplied: dict[tuple[ExternKind, int], Any] = {}  # by index, since two imports may have one name
        SystemCalls(self)
        self.deadline: float | None = None  # of the call that is running
        self.hidden = range(0)  # the pages of arrays, beyond what the module is shown of memory 0
        self.hides_arrays = hooking.hides_arrays
        self._exports: dict[str, Any] = {}
        self._depth = 0  # of calls into Wasm

    def _compile(self, hooking: Hooking) -> tuple[wasmtime.Module, Hooked]:
        version = getattr(wasmtime, "__version__", None) or os.stat(wasmtime.__file__).st_mtime_ns
        path = cache.path_for(self.module.binary, ("hosted", version, self.settings, hooking))
        if path and (body := cache.read_body(path)):
            code, hooked, self.unhooked_reason = pickle.loads(body)  # the cache is trusted, as it holds machine code
            with contextlib.suppress(wasmtime.WasmtimeError):  # it may be for another CPU
                return wasmtime.Module.deserialize(self._engine, code), hooked
        if any(memory.shared for memory in self.module.declarations.memories[:1]):
            hooking, self.unhooked_reason = replace(hooking, has_guards=False), "its memory is shared"
        binary, hooked = hook(self.module, hooking)
        try:
            compiled = wasmtime.Module(self._engine, binary)
        except wasmtime.WasmtimeError as error:
            complaint = printable(re.sub(r"\s+", " ", str(error)))[:300]
            if not hooking.has_guards:
                raise Unsupported(f"wasmtime cannot compile this module for hosting: {complaint}") from None
            unhooked = self._compile(replace(hooking, has_guards=False))  # the guards may pass one of its limits
            self.unhooked_reason = f"wasmtime refused it with guards: {complaint}"
            return unhooked
        if path:
            cache.write_body(path, pickle.dumps((bytes(compiled.serialize()), hooked, self.unhooked_reason)))
        return compiled, hooked

    def instantiate(self, on_guard: Callable[[int], None], grow: Function | None = None) -> None:
        """Applies the active segments, and runs no code."""
        with self.instantiating():
            self.linker.define_unknown_imports_as_traps(self._compiled)
            imports = [self._resolve(*item) for item in self.module.imports]
            self._instance = wasmtime.Instance(self.store, self._compiled, imports)
        self.mailbox = mailbox.Mailbox(*self._bounds(self.export(f"{PREFIX}mailbox")))
        self.mailbox[mailbox.SHOWN_PAGES] = self.memory_bounds(0)[1] // PAGE_BYTES

        def guard(args: Sequence[int]) -> Sequence[int]:
            with self.unsampled():
                on_guard(*args)
            return ()

        def sample(args: Sequence[int]) -> Sequence[int]:
            assert self.sampler
            self.sampler.take(*args)
            return ()

        hooks = self.export(f"{PREFIX}hooks")
        hooks.set(self.store, GUARD, self.store.function(GUARD_SIGNATURE, guard))
        if self.hooked.scopes:
            self.sampler = Sampler(self.hooked.scopes, self.mailbox)
            hooks.set(self.store, SAMPLE, self.store.function(GUARD_SIGNATURE, sample))
        if grow:
            hooks.set(self.store, GROW, self.store.function(grow_signature(self.module), grow))

    def unsampled(self) -> contextlib.AbstractContextManager[None]:
        """Around the work of compiling and offloading, which is not the module's."""
        return self.sampler.paused() if self.sampler else contextlib.nullcontext()

    def _resolve(self, source: Import, kind: ExternKind, index: int) -> Any:
        if (kind, index) in self.supplied:
            return self.supplied[kind, index]
        if kind != "function":
            name = printable(f"{source.module}.{source.name}")
            raise Unsupported(f"cannot instantiate the module: the imported {kind} {name} cannot be supplied")
        return self.linker.get(self.store, source.module, source.name)

    @contextlib.contextmanager
    def instantiating(self) -> Iterator[None]:
        """Only a segment that is out of bounds is a trap."""
        self.store.set_epoch_deadline(1)
        try:
            with self._translated():
                yield
        except Trap as trap:
            if trap.kind in (traps.MEMORY_BOUNDS, traps.TABLE_BOUNDS):
                raise
            is_full = re.search("minimum size|mmap|allocate", trap.kind)
            raise (OutOfMemory if is_full else InvalidModule)(f"cannot instantiate the module: {trap.kind}") from None

    def start(self, timeout: float | None) -> None:
        """Runs the start function, and a reactor's `_initialize`."""
        if self.module.declarations.start is not None:
            self.call(f"{PREFIX}start", _NO_VALUES, (), timeout)
        if (signature := self.module.declarations.exported_signatures().get("_initialize")) and not signature.params:
            self.call("_initialize", signature, (), timeout)

    def export(self, name: str) -> Any:
        if name not in self._exports:
            self._exports[name] = self.store.export(self._instance, name)
        return self._exports[name]

    def call(self, name: str, signature: Signature, args: Sequence[int], timeout: float | None) -> list[int]:
        with self.running(timeout):
            return self.store.call(self.export(name), signature, args)

    @contextlib.contextmanager
    def running(self, timeout: float | None) -> Iterator[None]:
        """A host function may call in again, and that has no timeout of its own."""
        timer = None
        if timeout is not None and not self._depth:
            self.store.set_epoch_deadline(1)
            self.deadline = time.monotonic() + timeout
            timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), self._engine.increment_epoch)
            timer.daemon = True
            timer.start()
        self._depth += 1
        try:
            with self._translated():
                yield
            if (
                self.deadline is not None and time.monotonic() > self.deadline
            ):  # in a host function, after the last test
                raise Trap(traps.TIMEOUT)
        finally:
            self._depth -= 1
            if timer:
                self.deadline = None
                timer.cancel()
                timer.join()

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except wasmtime.Trap as error:
            _raise_alone(self._trap(error))
        except wasmtime.WasmtimeError as error:
            self.store.drop_exception()
            _raise_alone(Trap(kind_of(error)))

    def _trap(self, error: wasmtime.Trap) -> BaseException:
        raised = self.store.take_error()
        if raised is not None and not isinstance(raised, InstructionTrap):
            return raised
        functions = self.module.declarations.functions
        frames = [frame for frame in error.frames if frame.func_index < len(functions)]  # the module's own
        offsets = (None if at is None else self.hooked.offsets.original(at) for at in map(offset_of, frames))
        offset = next(offsets, None)
        kind = raised.kind if raised else kind_of(error, None if offset is None else self.module.binary[offset])
        if offset is None and frames:
            return Trap(kind, demangled(functions[frames[0].func_index].name))
        return self.source_map.trap(kind, offset, filter(None, offsets))

    @functools.cached_property
    def source_map(self) -> SourceMap:
        from ..source_map import SourceMap

        return SourceMap(self.module)

    @property
    def operators(self) -> int:
        """The fuel that wasmtime has used."""
        return _ALL_FUEL - self.store.get_fuel()

    def memory(self, index: int) -> Any:
        return self.export(f"{PREFIX}memory {index}")

    def grow_memory(self, index: int, pages: int) -> bool:
        memory = self.memory(index)
        try:
            if isinstance(memory, wasmtime.SharedMemory):
                memory.grow(pages)
            else:
                memory.grow(self.store, pages)
        except wasmtime.WasmtimeError:
            return False
        return True

    def memory_bounds(self, index: int) -> tuple[int, int]:
        """Its address in this process and its size, hidden pages and all."""
        return self._bounds(self.memory(index)) if self.module.declarations.memories else (0, 0)

    def _bounds(self, memory: wasmtime.Memory | wasmtime.SharedMemory) -> tuple[int, int]:
        if isinstance(memory, wasmtime.SharedMemory):
            pointer, size = memory.data_ptr(), memory.data_len()
        else:
            pointer, size = memory.data_ptr(self.store), memory.data_len(self.store)
        return ctypes.cast(pointer, ctypes.c_void_p).value or 0, size

    @property
    def shown_bytes(self) -> int:
        """Of memory 0."""
        return self.mailbox[mailbox.SHOWN_PAGES] * PAGE_BYTES if self.hides_arrays else self.memory_bounds(0)[1]

    def get_global(self, index: int) -> int:
        return self.store.get_global(
            self.export(f"{PREFIX}global {index}"), self.module.declarations.globals[index].type
        )

    def set_global(self, index: int, bits: int) -> None:
        self.store.set_global(
            self.export(f"{PREFIX}global {index}"), self.module.declarations.globals[index].type, bits
        )


def _raise_alone(error: BaseException) -> NoReturn:
    """Raises `error` with no link to wasmtime's own, which does not pickle: Dask sends the whole chain."""
    context = error.__context__
    try:
        raise error
    finally:
        error.__context__ = context
