"""Gives the custom ops to a user's own wasmtime linker, so that a module's ordinary exports also run on a CPU host.

The meanings are the reference's. Conversions and `fma` are Wasm in the user's store, since loops call them for each
element and a call into Python costs microseconds. The rest are Python, and find memory as WASI's functions do.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import struct
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import wasmtime

from . import ir
from .abi import traps
from .abi.declarations import Declarations, Memory, Signature
from .errors import Trap, UsageError
from .frontend.imports import MODULE, find_custom_op
from .reference import matmul
from .reference.approximations import APPROXIMATIONS
from .reference.engine import memory_bytes
from .reference.support import ATOMIC_ACCESS, NUMBER_IMPORTS, number_text
from .runtime.machine import MatmulCall
from .runtime.values import NDArray

__all__ = ["APPROXIMATIONS", "NUMBER_IMPORTS", "define_imports", "number_function", "run_atomic", "run_matmul"]

_MEMORY = "memory"
# For x = 1 + this, x * x - (2 * x - 1) is 0 if the product is rounded first.
_FMA_PROBES = {"fma.f32": 2.0**-13, "fma.f64": 2.0**-27}
# What each atomic leaves in memory, from the old value and its operands.
_UPDATES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": np.minimum,
    "max": np.maximum,
    "xchg": lambda old, value: value,
    "cmpxchg": lambda old, expected, value: value if old == expected else old,
    "load": lambda old: old,
    "store": lambda old, value: value,
}


def define_imports(linker: wasmtime.Linker, store: wasmtime.Store, module: wasmtime.Module) -> None:
    """Defines what `module` imports from "tensorwasm", for its instances in `store`."""
    for given, kind in ((linker, wasmtime.Linker), (store, wasmtime.Store), (module, wasmtime.Module)):
        if not isinstance(given, kind):
            raise UsageError(f"expected a wasmtime.{kind.__name__}, not {type(given).__name__}")
    memories = {e.name: type_ for e in module.exports if isinstance(type_ := e.type, wasmtime.MemoryType)}
    memory = memories.get(_MEMORY)
    wanted = {
        i.name or "": t for i in module.imports if i.module == MODULE and isinstance(t := i.type, wasmtime.FuncType)
    }

    # Every import is checked before any is defined, so that a refusal leaves the linker as it was.
    functions = {name: _host_function(name, type_, memory) for name, type_ in wanted.items()}
    for name, function in functions.items():
        if function is None:
            linker.define(store, MODULE, name, number_function(store, name, wanted[name]))
        else:
            linker.define_func(MODULE, name, wanted[name], _trapping(function), access_caller=True)


def _host_function(
    name: str, type_: wasmtime.FuncType, memory: wasmtime.MemoryType | None
) -> Callable[..., Any] | None:
    """It takes the caller, then the import's arguments. None is for an import that is written in Wasm."""
    params, results = ([str(value) for value in side] for side in (type_.params, type_.results))
    addresses = params[:1] if ATOMIC_ACCESS.fullmatch(name) else params + results  # elsewhere, any i64 is one
    is_64 = memory.is_64 if memory else "i64" in addresses
    signature = Signature(tuple(params), tuple(results))  # type: ignore[arg-type]
    op = find_custom_op(ir.Module(Declarations(memories=(Memory(0, is_64=is_64),))), name, signature)
    if op.per_thread:
        return functools.partial(_refuse, name)
    if name in NUMBER_IMPORTS:
        return None
    if name in APPROXIMATIONS:
        return functools.partial(_approximate, APPROXIMATIONS[name])
    if name == "atomic_fence":
        return _fence
    if memory is None or memory.is_shared:
        raise UsageError(f'to use {MODULE}.{name} here, the module must export an unshared memory 0 as "{_MEMORY}"')
    masks = [(1 << int(param[1:])) - 1 if param[0] == "i" else None for param in params]
    run = run_matmul if matmul.is_matmul(name) else run_atomic

    def on_memory(caller: wasmtime.Caller, *args: Any) -> Any:
        exported = caller.get(_MEMORY)
        if not isinstance(exported, wasmtime.Memory):
            raise Trap(f'the caller of {MODULE}.{name} exports no "{_MEMORY}"')
        unsigned = [arg & mask if mask else arg for arg, mask in zip(args, masks, strict=True)]
        return run(name, memory_bytes(caller, exported), *unsigned)

    return on_memory


def _trapping(function: Callable[..., Any]) -> Callable[..., Any]:
    """The host already handles wasmtime's traps, so ours become those."""

    def run(*args: Any) -> Any:
        try:
            return function(*args)
        except Trap as trap:
            raise wasmtime.Trap(trap.kind) from None

    return run


def _refuse(name: str, *_: Any) -> None:
    raise Trap(f"{MODULE}.{name} is per-thread, and a wasmtime linker cannot run a kernel; launch it with TensorWasm")


def _approximate(on_bits: Callable[[int], int], _: wasmtime.Caller, value: float) -> Any:
    return struct.unpack("<f", struct.pack("<I", on_bits(*struct.unpack("<I", struct.pack("<f", value)))))[0]


def run_matmul(name: str, memory: NDArray, *args: int) -> None:
    m, n, k, a, lda, b, ldb, c, ldc, accumulate = args
    matmul.run(MatmulCall(name, m, n, k, a, lda, b, ldb, c, ldc, bool(accumulate)), memory, matmul.Product.rounded)


def _fence(_: wasmtime.Caller) -> None:
    """The imports reach only an unshared memory, so there is nothing to order."""


@np.errstate(all="ignore")
def run_atomic(name: str, memory: NDArray, address: int, *operands: float) -> Any:
    """No other thread can reach an unshared memory. Integer operands come unsigned, and the result goes signed."""
    operation, type_ = name.removeprefix("atomic_").split(".")
    size = int(type_[1:]) // 8
    dtype, is_float = np.dtype(f"{type_[0]}{size}"), type_.startswith("f")
    if address % size:
        raise Trap(traps.UNALIGNED_ATOMIC)
    if address + size > memory.size:
        raise Trap(traps.MEMORY_BOUNDS)
    cell = memory[address : address + size].view(dtype)
    old = cell.copy()
    new = _UPDATES[operation](old, *np.array(operands, dtype if is_float else f"u{size}").view(dtype))
    cell[...] = matmul.narrow(new, dtype) if is_float else new
    if operation == "store":
        return None
    return old.item() if is_float else old.view(f"i{size}").item()


def number_function(store: wasmtime.Store, name: str, type_: wasmtime.FuncType) -> wasmtime.Func:
    if name not in _FMA_PROBES:
        return _instantiate(store, name)
    # The user's engine may refuse relaxed SIMD, or round twice on this CPU. Then an engine of ours does the work.
    with contextlib.suppress(wasmtime.WasmtimeError, wasmtime.Trap):
        function, x = _instantiate(store, name), 1 + _FMA_PROBES[name]
        if function(store, x, x, 1 - 2 * x):
            return function
    return wasmtime.Func(store, type_, _fma_elsewhere(name))


@functools.cache
def _fma_elsewhere(name: str) -> Callable[..., Any]:
    config = wasmtime.Config()
    config.wasm_relaxed_simd_deterministic = True
    config.parallel_compilation = False  # its thread pool does not survive a fork
    store, lock = wasmtime.Store(wasmtime.Engine(config)), threading.Lock()
    function = _instantiate(store, name)

    def run(*args: float) -> Any:
        with lock:
            return function(store, *args)

    return run


def _instantiate(store: wasmtime.Store, name: str) -> wasmtime.Func:
    function = wasmtime.Instance(store, wasmtime.Module(store.engine, number_text(name)), []).exports(store)[name]
    assert isinstance(function, wasmtime.Func)
    return function
