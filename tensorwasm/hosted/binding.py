"""Calls between Python and wasmtime, as raw bits. The binding's own lose NaN payloads, and cost ten times as much."""

from __future__ import annotations

import contextlib
import ctypes
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import wasmtime
from wasmtime import _extern
from wasmtime import _ffi as ffi

from ..abi.declarations import VALUE_BYTES, Signature, ValueType
from ..errors import OutOfMemory, Unsupported

Function = Callable[[Sequence[int]], Sequence[int]]

_SLOT = ctypes.sizeof(ffi.wasmtime_val_raw_t)
_Callback = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_NO_FINALIZER = ctypes.cast(0, ctypes.CFUNCTYPE(None, ctypes.c_void_p))
_KINDS = {"i32": 0, "i64": 1, "f32": 2, "f64": 3, "v128": 4, "externref": 128, "funcref": 129}  # in the C API
_RAW_BYTES = VALUE_BYTES | {"funcref": 8}


def follow_branch_hints(config: wasmtime.Config) -> None:
    """The binding has no property for this."""
    ffi.wasmtime_config_wasm_branch_hinting_set(config.ptr(), True)


class _SharedMemory(wasmtime.SharedMemory):
    """The binding's own cannot be imported by a module, as it passes a pointer to its pointer."""

    def _as_extern(self) -> ffi.wasmtime_extern_t:
        union = ffi.wasmtime_extern_union(sharedmemory=self.ptr())
        return ffi.wasmtime_extern_t(ffi.WASMTIME_EXTERN_SHAREDMEMORY, union)


class Store(wasmtime.Store):
    """What a host function raises comes out of the call into Wasm that led to it."""

    def __init__(self, engine: wasmtime.Engine) -> None:
        super().__init__(engine)
        self._callbacks: list[Any] = []  # wasmtime holds only their addresses
        self._externrefs: dict[int, Any] = {}
        self._error: BaseException | None = None
        self._is_in_wasm = self._is_interrupted = False

    def function(self, signature: Signature, run: Function) -> wasmtime.Func:
        """Values are as a `Machine` has them. The only funcref that can cross is null."""

        def callback(_environment: int, _caller: int, values: int, count: int) -> int:
            try:
                with self._outside_wasm():
                    results = run(self._unpack(ctypes.string_at(values, count * _SLOT), signature.params))
                    ctypes.memmove(values, self._pack(results, signature.results), _SLOT * len(results))
            except BaseException as error:
                self._error = error
                # Only a trap with a code comes back as a trap, with its frames. Which code does not matter.
                return ctypes.addressof(ffi.wasmtime_trap_new_code(wasmtime.TrapCode.UNREACHABLE.value).contents)
            return 0

        self._callbacks.append(pointer := _Callback(callback))
        raw, unchecked = ffi.wasmtime_func_t(), ctypes.cast(pointer, ffi.wasmtime_func_unchecked_callback_t)
        type_ = function_type(signature)
        ffi.wasmtime_func_new_unchecked(self._context(), type_.ptr(), unchecked, None, _NO_FINALIZER, ctypes.byref(raw))
        return wasmtime.Func._from_raw(raw)

    def call(self, function: wasmtime.Func, signature: Signature, args: Sequence[int]) -> list[int]:
        """It raises wasmtime's own errors."""
        count = max(len(signature.params), len(signature.results), 1)
        values, trap = (ffi.wasmtime_val_raw_t * count)(), ctypes.POINTER(ffi.wasm_trap_t)()
        ctypes.memmove(values, self._pack(args, signature.params), _SLOT * len(args))
        target = ctypes.byref(function._func)
        with self.inside_wasm():
            error = ffi.wasmtime_func_call_unchecked(self._context(), target, values, count, ctypes.byref(trap))
            if error or trap:
                raise wasmtime.Trap._from_ptr(trap) if trap else wasmtime.WasmtimeError._from_ptr(error)
        return self._unpack(bytes(values), signature.results)

    def _pack(self, values: Sequence[int], types: Sequence[ValueType]) -> bytes:
        raw = (self._to_raw(t, bits) if t.endswith("ref") else bits for t, bits in zip(types, values, strict=True))
        return b"".join([bits.to_bytes(_SLOT, "little") for bits in raw])

    def _unpack(self, raw: bytes, types: Sequence[ValueType]) -> list[int]:
        values = [int.from_bytes(raw[_SLOT * i : _SLOT * i + _RAW_BYTES[t]], "little") for i, t in enumerate(types)]
        return [self._from_raw(t, bits) if t.endswith("ref") else bits for t, bits in zip(types, values, strict=True)]

    def _to_raw(self, type_: ValueType, handle: int) -> int:
        """An externref holds its handle as its data. It stays rooted, as its object lives as long as the instance."""
        _check_reference(type_, handle)
        if handle and handle not in self._externrefs:
            reference = ffi.wasmtime_externref_t()
            if not ffi.wasmtime_externref_new(self._context(), handle, _NO_FINALIZER, ctypes.byref(reference)):
                raise OutOfMemory("wasmtime has no room for another externref")
            self._externrefs[handle] = reference
        return handle and int(ffi.wasmtime_externref_to_raw(self._context(), ctypes.byref(self._externrefs[handle])))

    def _from_raw(self, type_: ValueType, raw: int) -> int:
        _check_reference(type_, raw)
        if not raw:
            return 0
        reference = ffi.wasmtime_externref_t()
        ffi.wasmtime_externref_from_raw(self._context(), raw, ctypes.byref(reference))
        handle: Any = ffi.wasmtime_externref_data(self._context(), ctypes.byref(reference))
        ffi.wasmtime_externref_unroot(ctypes.byref(reference))
        if handle not in self._externrefs:
            raise Unsupported("an externref that the module has made of an object of its own cannot go to the host")
        return int(handle)

    def take_error(self) -> BaseException | None:
        """What a host function raised, if that is why Wasm has just trapped."""
        error, self._error = self._error, None
        return error

    def drop_exception(self) -> None:
        """Forgets a Wasm exception that has gone uncaught."""
        exception = ffi.wasmtime_exnref_t()
        if ffi.wasmtime_context_take_exception(self._context(), ctypes.byref(exception)):
            ffi.wasmtime_exnref_unroot(ctypes.byref(exception))

    @contextlib.contextmanager
    def inside_wasm(self) -> Iterator[None]:
        """Python would raise KeyboardInterrupt as a callback starts, where ctypes swallows it. So it is held back."""
        is_main = threading.current_thread() is threading.main_thread()
        takes_over = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if takes_over:
            signal.signal(signal.SIGINT, self._interrupt)
        self._is_in_wasm = True
        try:
            yield
        finally:
            self._is_in_wasm = False
            if takes_over:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            self._raise_if_interrupted()

    @contextlib.contextmanager
    def _outside_wasm(self) -> Iterator[None]:
        try:
            self._is_in_wasm = False
            self._raise_if_interrupted()
            yield
        finally:
            self._is_in_wasm = True

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        if not self._is_in_wasm:
            self._raise_if_interrupted()

    def _raise_if_interrupted(self) -> None:
        if self._is_interrupted:
            self._is_interrupted = False
            raise KeyboardInterrupt

    def export(self, instance: wasmtime.Instance, name: str) -> Any:
        """None if there is none. Asking for them all would take quadratic time."""
        item, text = ffi.wasmtime_extern_t(), name.encode()
        handle = ctypes.byref(instance._instance)
        found = ffi.wasmtime_instance_export_get(self._context(), handle, text, len(text), ctypes.byref(item))
        if found and int(item.kind) == ffi.WASMTIME_EXTERN_SHAREDMEMORY.value:
            return _SharedMemory._from_ptr(item.of.sharedmemory)
        return _extern.wrap_extern(item) if found else None

    def get_global(self, global_: wasmtime.Global, type_: ValueType) -> int:
        value = ffi.wasmtime_val_t()
        ffi.wasmtime_global_get(self._context(), ctypes.byref(global_._global), ctypes.byref(value))
        return int.from_bytes(bytes(value.of)[: VALUE_BYTES[type_]], "little")

    def set_global(self, global_: wasmtime.Global, type_: ValueType, bits: int) -> None:
        value = _value(type_, bits)
        error = ffi.wasmtime_global_set(self._context(), ctypes.byref(global_._global), ctypes.byref(value))
        assert not error


def function_type(signature: Signature) -> wasmtime.FuncType:
    """The binding's own constructor aborts the process on a v128."""
    sides = []
    for types in (signature.params, signature.results):
        sides.append(side := ffi.wasm_valtype_vec_t())
        ffi.wasm_valtype_vec_new_uninitialized(ctypes.byref(side), len(types))
        for place, type_ in enumerate(types):
            made = ffi.wasmtime_wasm_valtype_v128() if type_ == "v128" else ffi.wasm_valtype_new(_KINDS[type_])
            side.data[place] = made
    return wasmtime.FuncType._from_ptr(ffi.wasm_functype_new(*map(ctypes.byref, sides)), None)


def _value(type_: ValueType, bits: int) -> Any:
    value: Any = ffi.wasmtime_val_t()
    value.kind = _KINDS[type_]
    ctypes.memmove(ctypes.byref(value.of), bits.to_bytes(_SLOT, "little"), _SLOT)
    return value


def _check_reference(type_: ValueType, bits: int) -> None:
    if type_ == "funcref" and bits:
        raise Unsupported("in a hosted instance, the only funcref that can pass to or from the host is None")
