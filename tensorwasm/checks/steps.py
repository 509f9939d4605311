"""How proven addresses move round a loop, and the means to follow them with pointers."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .. import abi
from ..analysis.loops import Loop
from ..analysis.polynomial import Polynomial
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, TensorWasmOp, Value, constant
from ..ir.types import I32, I64, ElemType, ValueType
from .accesses import Proof
from .symbols import Symbols, Unknown

_PTX_SPACES = {"linear": "global", "shared": "shared", "stack": "stack"}  # `set_up_threads` settles the last


@dataclass(frozen=True)
class Movement:
    start: Polynomial
    step: Polynomial


def movement(symbols: Symbols, loop: Loop, value: Value) -> Movement | None:
    """Only if `evaluate` can build the step before the loop."""
    if value.type not in (I32, I64):
        return None
    polynomial, turn = symbols[value], symbols.turns[loop]
    if polynomial.last_unknown > turn or not (parts := polynomial.split(turn)):
        return None
    has_values = all(_is_at_hand(symbols.unknowns[index], loop) for index in parts[0].unknowns)
    return Movement(parts[1], parts[0]) if has_values else None


def _is_at_hand(unknown: Unknown, loop: Loop) -> bool:
    if unknown.value:  # one that the host derives is numbered early, wherever it is computed
        return unknown.scale == 1 and unknown.block not in loop.blocks()
    return not unknown.loop and unknown.name != abi.WINDOWS


def evaluate(b: Builder, symbols: Symbols, step: Polynomial, type: ValueType) -> Value:
    total = constant(type, 0)
    arguments = {abi.argument(n): param for n, param in enumerate(b.function.params)}
    for monomial, coefficient in step.terms:
        product = constant(type, coefficient)
        for unknown in map(symbols.unknowns.__getitem__, monomial):
            value = unknown.value or arguments.get(unknown.name) or b.emit(ops.GridQuery(unknown.name))
            product = b.mul(b.resize(value, type), product)
        total = b.add(total, product)
    return total


def stride(b: Builder, symbols: Symbols, step: Polynomial, type: ValueType) -> Value:
    """A step that fits its type, in 64 bits."""
    if type is I64 or step.as_number is not None:
        return evaluate(b, symbols, step, I64)
    size = math.gcd(*(coefficient for _, coefficient in step.terms), 1 << 16)
    count = step.divided(size)
    assert count
    return b.emit(ops.Distance(size), evaluate(b, symbols, count, type))


def region_of(op: TensorWasmOp, proof: Proof) -> ops.RegionPointer | None:
    """For an access that can go through a pointer."""
    if isinstance(op, ops.MemoryAccess):
        return ops.RegionPointer(op.space, op.memory) if op.size == proof.alignment else None
    if isinstance(op, ops.FragmentAccess | ops.MatrixMove):
        return ops.RegionPointer(getattr(op, "space", "shared"), 0)
    return None


def through_pointer(b: Builder, inst: Inst, pointer: Value, offset: int, others: list[Value]) -> list[Value]:
    """Builds a proven access afresh. `others` are its operands after the address."""
    match op := inst.op:
        case ops.MatrixMove():
            return b.emit_all(op.but(raw=True), b.add(pointer, offset), *others)
        case ops.FragmentAccess():
            return b.emit_all(op.but(raw=True, space=_PTX_SPACES[op.space]), b.add(pointer, offset), *others)
        case ops.StoreUnified():
            return b.emit_all(
                ops.RawStore(op.elem, op.lanes, offset + op.offset, _PTX_SPACES[op.space]), pointer, *others
            )
    assert isinstance(op, ops.LoadUnified)
    loaded = b.emit(ops.RawLoad(op.elem, op.lanes, offset + op.offset, _PTX_SPACES[op.space]), pointer)
    return [b.emit(ops.Convert(ElemType.I32, op.elem, signed=True), loaded) if op.signed and op.size < 4 else loaded]
