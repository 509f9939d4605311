"""wasmtime's Python binding, and every place where its public API falls short and we reach past it."""

from __future__ import annotations

import ctypes
import queue
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import wasmtime
from wasmtime import _ffi as ffi

from ..abi import traps
from ..abi.declarations import Memory, Signature
from ..errors import OutOfMemory, Trap
from ..runtime.values import NDArray
from ..wasm.validation import supported_config

_T = TypeVar("_T")

_HOST_STACK_BYTES = 4 << 20  # for Python and NumPy, under the deepest Wasm frame
_FRAMES_PER_NESTING = 16  # of Python, at most, on the thread of Wasm for each host function that calls an export
_RAW_VALUE_BYTES = ctypes.sizeof(ffi.wasmtime_val_raw_t)
_RAW_WIDTHS = {"i32": 4, "f32": 4, "externref": 4, "i64": 8, "f64": 8, "funcref": 8, "v128": 16}
_RawCallback = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_NO_FINALIZER = ctypes.cast(0, ctypes.CFUNCTYPE(None, ctypes.c_void_p))

_this_thread = threading.local()
_stack_size_lock = threading.Lock()


class HostFunction(NamedTuple):
    """Takes and gives raw bits, with one result at most. What it raises is kept for `take_host_error`."""

    signature: Signature
    run: Callable[..., int | None]


class _Job(Generic[_T]):
    """Work that one thread does for another."""

    def __init__(self, work: Callable[[], _T]) -> None:
        self.done = threading.Event()
        self.requests: queue.SimpleQueue[_Job[Any] | None] = queue.SimpleQueue()  # that it makes; None at its end
        self.errors: list[BaseException] = []
        self.is_answered = self.is_cancelled = False
        self._work = work
        self._results: list[_T] = []

    def run(self) -> None:
        try:
            self._results.append(self._work())
        except BaseException as error:
            self.errors.append(error)
        finally:
            self.done.set()
            self.requests.put(None)

    def outcome(self) -> _T:
        if self.errors:
            raise self.errors.pop()  # or the traceback would hold itself
        return self._results[0]


class Engine(wasmtime.Engine):
    """Deterministic and interruptible. Interrupting stops all its stores, so no two machines share one."""

    def __init__(self, wasm_stack_bytes: int, memory_bytes: int | None = None) -> None:
        """With `memory_bytes`, each memory has that much address space, and never grows out of it."""
        self._stack_bytes = wasm_stack_bytes + _HOST_STACK_BYTES
        self._running: list[_Job[Any]] = []  # each but the last waits for a host function
        self._orders: queue.SimpleQueue[_Job[Any] | None] = queue.SimpleQueue()  # None only wakes the thread
        self._supervisor: threading.Thread | None = None
        self._deadline: float | None = None
        config = supported_config()
        config.cranelift_nan_canonicalization = True
        config.wasm_relaxed_simd_deterministic = True
        config.epoch_interruption = True
        config.shared_memory = True
        config.parallel_compilation = False  # its thread pool does not survive a fork
        if memory_bytes is not None:
            config.memory_reservation = memory_bytes
            config.memory_may_move = False
        config.max_wasm_stack = wasm_stack_bytes
        ffi.wasmtime_config_async_stack_size_set(config.ptr(), self._stack_bytes)  # unused, but it must be the larger
        super().__init__(config)

    def start_thread(self, work: Callable[[], object]) -> threading.Thread:
        """One whose stack is as deep as this engine lets Wasm go."""
        thread = threading.Thread(target=work, name="wasmtime", daemon=True)
        with _stack_size_lock:
            usual = threading.stack_size(self._stack_bytes)
            try:
                thread.start()
            except RuntimeError as error:
                raise OutOfMemory(f"cannot start a thread for wasmtime: {error}") from None
            finally:
                threading.stack_size(usual)
        return thread

    def supervise(self, work: Callable[[], _T], timeout: float | None) -> _T:
        """Runs Wasm on another thread, so that this one can interrupt it at the timeout or on Ctrl-C.

        Meanwhile this thread does what that one `ask`s. If that includes more Wasm, it goes to the same thread, since
        wasmtime keeps the bounds of one stack for a store, and it has the first deadline.
        """
        if len(self._running) * _FRAMES_PER_NESTING > sys.getrecursionlimit():  # ctypes cannot pass that error on
            raise RecursionError("host functions and exports have called each other too deeply")
        job = _Job(work)
        if not self._running:
            self._deadline = None if timeout is None else time.monotonic() + timeout
            self._orders, self._supervisor = queue.SimpleQueue(), threading.current_thread()
        self._running.append(job)
        try:
            if len(self._running) == 1:
                self.start_thread(job.run)
            else:
                self._orders.put(job)
            self._serve(job)
        finally:
            self._running.pop()
        return job.outcome()

    def _serve(self, job: _Job[Any]) -> None:
        try:
            while not job.done.is_set() and (request := job.requests.get(timeout=self._time_left())):
                request.run()
                if self._time_left() == 0 and not request.errors:
                    request.errors.append(Trap(traps.TIMEOUT))
                request.is_answered = True
                self._orders.put(None)
        except queue.Empty:
            pass
        finally:
            job.is_cancelled = True
            while not job.done.is_set():  # again and again, since the work may only now be setting its deadline
                self.increment_epoch()
                self._orders.put(None)
                job.done.wait(0.01)

    def _time_left(self) -> float | None:
        if self._deadline is None:
            return None
        return min(max(self._deadline - time.monotonic(), 0), threading.TIMEOUT_MAX)

    def ask(self, work: Callable[[], _T]) -> _T:
        """Has the supervising thread run a host function. That thread holds the instance's lock, and gets signals."""
        job, request = self._running[-1], _Job(work)
        job.requests.put(request)
        while not request.is_answered:
            if job.is_cancelled:
                raise Trap(traps.TIMEOUT)
            if nested := self._orders.get():
                nested.run()
        return request.outcome()

    def enter(self, work: Callable[[], _T]) -> _T:
        """Runs Wasm in the store of calls, on the thread that it has to be."""
        is_host_function = self._running and threading.current_thread() is self._supervisor
        return self.supervise(work, None) if is_host_function else work()


class SharedMemory(wasmtime.SharedMemory):
    """A memory of fixed size that many stores can import."""

    def __init__(self, engine: Engine, pages: int, is_64: bool = False) -> None:
        try:
            super().__init__(engine, wasmtime.MemoryType(wasmtime.Limits(pages, pages), is_64, shared=True))
        except wasmtime.WasmtimeError as error:
            raise _no_room(pages, error) from None
        self.bytes = _view(self.data_ptr(), self.data_len())

    def _as_extern(self) -> ffi.wasmtime_extern_t:  # the binding's takes one pointer too many
        union = ffi.wasmtime_extern_union(sharedmemory=self.ptr())
        return ffi.wasmtime_extern_t(ffi.WASMTIME_EXTERN_SHAREDMEMORY, union)


def new_memory(store: wasmtime.Store, memory: Memory) -> wasmtime.Memory:
    try:
        limits = wasmtime.Limits(memory.pages, memory.max_pages)
        return wasmtime.Memory(store, wasmtime.MemoryType(limits, memory.is_64))
    except wasmtime.WasmtimeError as error:
        raise _no_room(memory.pages, error) from None


def memory_bytes(store: wasmtime.Store | wasmtime.Caller, memory: wasmtime.Memory) -> NDArray:
    """A view that is good until the memory grows."""
    return _view(memory.data_ptr(store), memory.data_len(store))


class Linker(wasmtime.Linker):
    """Links one store after another: each instance shadows its namesake from the last store."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self.allow_shadowing = True
        self._callbacks: list[Any] = []  # wasmtime holds only their addresses

    def define_host_functions(self, importer: wasmtime.Module, functions: Mapping[str, HostFunction]) -> None:
        """The binding's own host functions lose NaN payloads, cannot take a v128, and cost five times as much."""
        for wanted in importer.imports:
            if wanted.module == "host" and wanted.name and wanted.name in functions:
                callback = _raw_callback(functions[wanted.name])
                self._callbacks.append(callback)
                name, type_ = wanted.name.encode(), wanted.type
                pointer = ctypes.cast(callback, ffi.wasmtime_func_unchecked_callback_t)
                error = ffi.wasmtime_linker_define_func_unchecked(
                    self.ptr(), b"host", len("host"), name, len(name), type_.ptr(), pointer, None, _NO_FINALIZER
                )
                assert not error


def take_host_error() -> BaseException | None:
    """What a host function raised, if that is why Wasm has just trapped on this thread."""
    error: BaseException | None = vars(_this_thread).pop("error", None)
    return error


def _raw_callback(function: HostFunction) -> Any:
    params, results = function.signature.params, function.signature.results
    slots = [slice(i * _RAW_VALUE_BYTES, i * _RAW_VALUE_BYTES + _RAW_WIDTHS[type_]) for i, type_ in enumerate(params)]

    def callback(_environment: int, _caller: int, values: int, count: int) -> int:
        try:
            raw = ctypes.string_at(values, count * _RAW_VALUE_BYTES) if params else b""
            result = function.run(*[int.from_bytes(raw[slot], "little") for slot in slots])
            if results:
                ctypes.c_uint64.from_address(values).value = result or 0
        except BaseException as error:
            _this_thread.error = error
            # Only a trap with a code comes back as a trap, with its frames. Which code does not matter.
            return ctypes.addressof(ffi.wasmtime_trap_new_code(wasmtime.TrapCode.UNREACHABLE.value).contents)
        return 0

    return _RawCallback(callback)


def _view(pointer: Any, size: int) -> NDArray:
    if not size:
        return np.empty(0, np.uint8)
    return np.asarray((ctypes.c_ubyte * size).from_address(ctypes.addressof(pointer.contents)))


def _no_room(pages: int, error: Exception) -> OutOfMemory:
    return OutOfMemory(f"wasmtime cannot make a memory of {pages:,} pages: {str(error).splitlines()[0]}")
