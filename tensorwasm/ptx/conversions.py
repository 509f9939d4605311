"""Conversions between the types of lanes."""

from __future__ import annotations

from ..ir import ops
from ..ir.core import Inst
from ..ir.types import ElemType
from .code import Code, selects
from .lanes import read_lane, selector, widening_picks, writing_lane

_F16, _BF16, _F32, _F64 = ElemType.F16, ElemType.BF16, ElemType.F32, ElemType.F64

# The hardware's own NaN is replaced by the canonical one. bf16 is rounded by hand, since sm_75 cannot.
_BETWEEN_FLOATS = {
    (_F64, _F32): "cvt.f64.f32 d, a",
    (_F32, _F64): "cvt.rn.f32.f64 d, a",
    (_F32, _F16): "cvt.u16.u32 h, a; cvt.f32.f16 d, h",
    (_F16, _F32): "cvt.rn.f16.f32 h, a; cvt.u32.u16 t, h; setp.nan.f32 p, a, a; selp.b32 d, 0x7e00, t, p",
    (_F32, _BF16): "shl.b32 d, a, 16",
    (_BF16, _F32): (
        "bfe.u32 t, a, 16, 1; add.s32 t, t, a; add.s32 t, t, 0x7fff; shr.u32 t, t, 16; "
        "setp.nan.f32 p, a, a; selp.b32 d, 0x7fc0, t, p"
    ),
}


def _between_integers(op: ops.Convert) -> str:
    sign = "s" if op.signed else "u"
    return f"cvt.{sign}{op.to.bits}.{sign}{op.source.bits}"


def _template(op: ops.Convert) -> str:
    to, source, sign = op.to, op.source, "s" if op.signed else "u"
    if to.is_float and source.is_float:
        return _BETWEEN_FLOATS[to, source]
    if to.is_float:
        return f"cvt.rn.{to}.{sign}{source.bits} d, a"
    if not source.is_float:
        return f"{_between_integers(op)} d, a"
    truncate = f"cvt.rzi.{sign}{to.bits}.{source}"
    if to.bits == source.bits == 32:
        return f"{truncate} d, a"
    number = "t" if to.bits == 32 else "T"  # with a 64-bit type on either side, a NaN does not give 0
    return f"{truncate} {number}, a; setp.nan.{source} p, a, a; selp.b{to.bits} d, 0, {number}, p"


@selects(ops.Convert)
def _convert(code: Code, op: ops.Convert, inst: Inst) -> None:
    if op.lanes == 1 and not (op.to.is_float or op.source.is_float):
        code.op_for(_between_integers(op), inst)
        return
    result, operand = code.words(inst.result), code.words(inst.args[0])
    if op.lanes == 1:
        code.run(_template(op), d=result[0], a=operand[0])
        return
    filled = op.lanes * op.to.bytes // 4
    if op.source.bits < 32:
        lanes_per_word = 4 // op.to.bytes
        for number, word in enumerate(result[:filled]):
            index, first = divmod((op.first + number * lanes_per_word) * op.source.bytes, 4)
            starts = range(first, first + lanes_per_word * op.source.bytes, op.source.bytes)
            picks = [pick for at in starts for pick in widening_picks(at, op.source.bytes, op.to.bytes, op.signed)]
            code.op("prmt.b32", word, operand[index], 0, selector(picks))
    else:
        for lane in range(op.lanes):
            value = read_lane(code, operand, op.source, op.first + lane)
            with writing_lane(code, result, op.to, lane) as register:
                code.run(_template(op), d=register, a=value)
    for word in result[filled:]:
        code.move("b32", word, 0)
