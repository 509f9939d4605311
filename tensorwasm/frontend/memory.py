"""Lowers loads, stores, atomics, and the instructions on whole memories and tables."""

from __future__ import annotations

import functools
from typing import Any

from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Value, constant
from ..ir.types import LANES, V128, ElemType, Type
from ..wasm.reader import MemoryArgument
from .rules import SCALAR, Rule, lowers

_STORAGE_OPERANDS = {"size": 0, "drop": 0, "get": 1, "grow": 1, "set": 2, "fill": 3, "copy": 3, "init": 3}

# A module's accesses are many, and few of them differ.
_load_op = functools.lru_cache(maxsize=1024)(ops.LoadUnified)
_store_op = functools.lru_cache(maxsize=1024)(ops.StoreUnified)


def _load(
    b: Builder, at: MemoryArgument, address: Value, elem: ElemType, lanes: int = 1, signed: bool = False
) -> Value:
    return b.emit(_load_op(elem, lanes, at.offset, at.memory, signed=signed and elem.bits < 32), address)


def _store(b: Builder, at: MemoryArgument, address: Value, value: Value, elem: ElemType, lanes: int = 1) -> None:
    b.do(_store_op(elem, lanes, at.offset, at.memory), address, value)


@lowers(r"(\w+)\.load")
def _whole_load(type: str) -> Rule:
    return 1, lambda b, at, address: _load(b, at, address, *LANES[Type(type)])


@lowers(r"(\w+)\.store")
def _whole_store(type: str) -> Rule:
    return 2, lambda b, at, address, value: _store(b, at, address, value, *LANES[Type(type)])


@lowers(r"(i32|i64)\.load(\d+)_([su])")
def _narrow_load(type: str, bits: str, sign: str) -> Rule:
    elem, signed = ElemType(f"i{bits}"), sign == "s"
    return 1, lambda b, at, address: b.resize(_load(b, at, address, elem, signed=signed), Type(type), signed)


@lowers(r"(?:i32|i64)\.store(\d+)")
def _narrow_store(bits: str) -> Rule:
    elem = ElemType(f"i{bits}")
    return 2, lambda b, at, address, value: _store(b, at, address, b.resize(value, elem.scalar), elem)


@lowers(r"v128\.load(\d+)x(\d)_([su])")
def _extending_load(bits: str, lanes: str, sign: str) -> Rule:
    extend = ops.Convert(ElemType(f"i{2 * int(bits)}"), ElemType(f"i{bits}"), sign == "s", int(lanes))
    return 1, lambda b, at, address: b.emit(
        extend, b.emit(ops.Splat(ElemType.I64), _load(b, at, address, ElemType.I64))
    )


@lowers(r"v128\.load(\d+)_splat")
def _splat_load(bits: str) -> Rule:
    elem = ElemType(f"i{bits}")
    return 1, lambda b, at, address: b.emit(ops.Splat(elem), _load(b, at, address, elem))


@lowers(r"v128\.load(\d+)_(lane|zero)")
def _lane_load(bits: str, into: str) -> Rule:
    elem = ElemType(f"i{bits}")

    def lower(b: Builder, at: MemoryArgument, address: Value, vector: Value | None = None) -> Value:
        return b.emit(ops.ReplaceLane(elem, at.lane), vector or constant(V128, 0), _load(b, at, address, elem))

    return 2 if into == "lane" else 1, lower


@lowers(r"v128\.store(\d+)_lane")
def _lane_store(bits: str) -> Rule:
    elem = ElemType(f"i{bits}")
    return 2, lambda b, at, address, vector: _store(
        b, at, address, b.emit(ops.ExtractLane(elem, at.lane), vector), elem
    )


@lowers(rf"{SCALAR}\.atomic\.(load|store|rmw)(\d*)(?:\.([a-z]+))?(?:_u)?")
def _atomic(type: str, family: str, bits: str, operation: str | None) -> Rule:
    elem, kind = ElemType(f"i{bits}" if bits else type), operation or family

    def lower(b: Builder, at: MemoryArgument, address: Value, *operands: Value) -> Value | None:
        narrowed = [b.resize(operand, elem.scalar) for operand in operands]
        results = b.emit_all(ops.Atomic(kind, elem, at.offset, at.memory), address, *narrowed)
        return b.resize(results[0], Type(type)) if results else None

    return {"load": 1, "cmpxchg": 3}.get(kind, 2), lower


@lowers(r"memory\.atomic\.(wait|notify)(\d*)")
def _wait_or_notify(kind: str, bits: str) -> Rule:
    elem = ElemType(f"i{bits or 32}")
    return 3 if kind == "wait" else 2, lambda b, at, *args: b.emit(ops.Atomic(kind, elem, at.offset, at.memory), *args)


@lowers(r"atomic\.fence")
def _fence() -> Rule:
    return 0, lambda b, _: b.do(ops.Fence())


@lowers(r"(memory|data|table|elem)\.(\w+)")
def _storage(what: str, kind: str) -> Rule:
    op_class = ops.MemoryOp if what in ("memory", "data") else ops.TableOp

    def lower(b: Builder, immediate: Any, *operands: Value) -> Value | None:
        match kind:
            case "copy":
                indices = immediate
            case "init":
                indices = immediate[::-1]
            case "drop":
                indices = 0, immediate
            case _:
                indices = immediate, 0
        results = b.emit_all(op_class(kind, *indices), *operands)
        return results[0] if results else None

    return _STORAGE_OPERANDS[kind] + (what == "table" and kind == "grow"), lower
