"""Lowers scalar numeric, parametric, reference and global instructions."""

from __future__ import annotations

import struct

from ..abi import traps
from ..ir import ops
from ..ir.builder import Builder, lanewise
from ..ir.core import Value, constant
from ..ir.types import F32, I32, ElemType, Type, type_of
from .rules import SCALAR, Rule, as_wasm, direct, lowers


@lowers(r"(\w+)\.const")
def _const(type: str) -> Rule:
    ir_type = Type(type)
    return 0, lambda b, bits: constant(ir_type, bits)


@lowers("(nop|drop)")
def _nothing(name: str) -> Rule:
    return int(name == "drop"), lambda *_: None


@lowers("select")
def _select() -> Rule:
    return 3, lambda b, _, chosen, otherwise, condition: b.select(b.apply("ne", condition, 0), chosen, otherwise)


@lowers(r"i32\.eqz|i64\.eqz|ref\.is_null")
def _is_zero() -> Rule:
    return 1, lambda b, _, value: as_wasm(b, b.apply("eq", value, 0))


@lowers(r"ref\.null")
def _null() -> Rule:
    return 0, lambda b, _: constant(I32, 0)


@lowers(r"ref\.func")
def _function_reference() -> Rule:
    return 0, lambda b, index: constant(I32, index + 1)


@lowers(r"global\.get")
def _global_get() -> Rule:
    def lower(b: Builder, index: int) -> Value:
        declared = b.module.declarations.globals[index]
        match declared.initial:
            case (("const", bits),) if not declared.mutable:
                return constant(type_of(declared.type), bits)
        return b.emit(ops.GlobalGet(index))

    return 0, lower


@lowers(r"global\.set")
def _global_set() -> Rule:
    return 1, lambda b, index, value: b.do(ops.GlobalSet(index), value)


@lowers(r"(i32|i64)\.((?:div|rem)_[su])")
def _division(type: str, kind: str) -> Rule:
    def lower(b: Builder, _: None, dividend: Value, divisor: Value) -> Value:
        b.trap_if(b.apply("eq", divisor, 0), traps.DIVIDE_BY_ZERO)
        if kind == "div_s":
            lowest = 1 << (ElemType(type).bits - 1)
            b.trap_if(b.all(b.apply("eq", divisor, -1), b.apply("eq", dividend, lowest)), traps.INTEGER_OVERFLOW)
        return b.apply(kind, dividend, divisor)

    return 2, lower


@lowers(r"i64\.(shl|shr_[su]|rot[lr])")
def _wide_shift(kind: str) -> Rule:
    return 2, lambda b, _, value, count: b.apply(kind, value, b.resize(count, I32))


@lowers(r"(i32|i64)\.trunc_(f32|f64)_([su])")
def _truncation(to: str, source: str, sign: str) -> Rule:
    op = ops.Convert(ElemType(to), ElemType(source), sign == "s")
    # Only for i32 from f64 are there floats between the lowest integer and the one below it.
    top = 2.0 ** (op.to.bits - op.signed)
    inclusive = op.signed and not (to == "i32" and source == "f64")
    bottom = -top if inclusive else -top - 1 if op.signed else -1.0

    def lower(b: Builder, _: None, value: Value) -> Value:
        b.trap_if(b.apply("ne", value, value), traps.INVALID_CONVERSION)
        too_low = b.apply("lt" if inclusive else "le", value, _float(op.source, bottom))
        b.trap_if(b.any(too_low, b.apply("ge", value, _float(op.source, top))), traps.INTEGER_OVERFLOW)
        return b.emit(op, value)

    return 1, lower


def _float(elem: ElemType, number: float) -> Value:
    return constant(elem.scalar, int.from_bytes(struct.pack("<f" if elem.scalar is F32 else "<d", number), "little"))


@lowers(rf"{SCALAR}\.(?:wrap|extend|trunc_sat|convert|demote|promote)_{SCALAR}(?:_([su]))?")
def _conversion(to: str, source: str, sign: str | None) -> Rule:
    return direct(1, ops.Convert(ElemType(to), ElemType(source), sign == "s"))


@lowers(rf"{SCALAR}\.reinterpret_{SCALAR}")
def _reinterpretation(to: str, source: str) -> Rule:
    return direct(1, ops.Bitcast(Type(to), Type(source)))


@lowers(r"(i32|i64)\.extend(\d+)_s")
def _sign_extension(type: str, bits: str) -> Rule:
    op = ops.Convert(ElemType(type), ElemType(f"i{bits}"), signed=True)
    return 1, lambda b, _, value: b.emit(op, b.resize(value, I32))


@lowers(rf"{SCALAR}\.(?!load|store)(\w+)")
def _arithmetic(type: str, kind: str) -> Rule:
    op = lanewise(kind, ElemType(type), 1)
    return direct(op.arity, op)
