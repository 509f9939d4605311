"""Arithmetic on 32- and 64-bit lanes, and on predicates. The tables note where PTX and Wasm disagree.

In a template `d` is the result, `a`, `b` and `c` are the operands, and `#` is the lane's width.
"""

from __future__ import annotations

import functools
import itertools

from ..ir import ops
from ..ir.core import Inst
from ..ir.types import F32, ElemType
from .code import Code, Operand, Words, selects
from .division import by_constant
from .lanes import read_lane, writing_lane
from .narrow import narrow_lanewise
from .registers import shape_of

_DIVISIONS = frozenset(("div_s", "div_u", "rem_s", "rem_u"))
_CONDITIONS = ("lt", "gt", "le", "ge")
BITWISE = {
    "and": "and.b# d, a, b",
    "or": "or.b# d, a, b",
    "xor": "xor.b# d, a, b",
    "not": "not.b# d, a",
    "andnot": "not.b# @, b; and.b# d, a, @",
}

# `@` is a scratch register as wide as a lane. A shift's count has already been taken modulo that width.
INTEGER = {
    **BITWISE,
    "add": "add.s# d, a, b",
    "sub": "sub.s# d, a, b",
    "mul": "mul.lo.s# d, a, b",
    "fma": "mad.lo.s# d, a, b, c",
    "abs": "abs.s# d, a",
    "neg": "neg.s# d, a",
    **{f"{kind}_{sign}": f"{kind}.{sign}# d, a, b" for kind in ("min", "max", "div", "rem", "shr") for sign in "su"},
    "rem_s": "setp.eq.s# p, b, -1; selp.b# @, 1, b, p; rem.s# d, a, @",  # the lowest number over -1 is undefined
    "shl": "shl.b# d, a, b",
    **{kind: f"setp.{kind}.s# d, a, b" for kind in ("eq", "ne")},
    **{f"{kind}_{sign}": f"setp.{kind}.{sign}# d, a, b" for kind in _CONDITIONS for sign in "su"},
}
_FLOAT = {
    # Without .rn, the assembler fuses a multiplication and an addition.
    **{kind: f"{kind}.rn.f# d, a, b" for kind in ("add", "sub", "mul", "div")},
    "fma": "fma.rn.f# d, a, b, c",
    "sqrt": "sqrt.rn.f# d, a",
    "ceil": "cvt.rpi.f#.f# d, a",
    "floor": "cvt.rmi.f#.f# d, a",
    "trunc": "cvt.rzi.f#.f# d, a",
    "nearest": "cvt.rni.f#.f# d, a",
    # PTX's neg and abs do not keep a NaN's bits, and its min and max drop a NaN.
    "neg": "xor.b# d, a, SIGN",
    "abs": "and.b# d, a, MAGNITUDE",
    "copysign": "xor.b# @, a, b; and.b# @, @, SIGN; xor.b# d, a, @",
    **{kind: f"{kind}.f# @, a, b; setp.nan.f# p, a, b; selp.b# d, NAN, @, p" for kind in ("min", "max")},
    "pmin": "setp.lt.f# p, b, a; selp.b# d, b, a, p",
    "pmax": "setp.lt.f# p, a, b; selp.b# d, b, a, p",
    "canonicalize": "setp.nan.f# p, a, a; selp.b# d, NAN, a, p",
    **{kind: f"setp.{kind}.f# d, a, b" for kind in ("eq", *_CONDITIONS)},
    "ne": "setp.neu.f# d, a, b",
}
_BY_TYPE = {
    ElemType.I32: {
        "popcnt": "popc.b32 d, a",
        "clz": "clz.b32 d, a",
        "ctz": "brev.b32 t, a; clz.b32 d, t",
        "rotl": "shf.l.wrap.b32 d, a, a, b",
        "rotr": "shf.r.wrap.b32 d, a, a, b",
    },
    ElemType.I64: {
        "popcnt": "popc.b64 t, a; cvt.u64.u32 d, t",
        "clz": "clz.b64 t, a; cvt.u64.u32 d, t",
        "ctz": "brev.b64 T, a; clz.b64 t, T; cvt.u64.u32 d, t",
        "rotl": "sub.s32 t, 64, b; shl.b64 T, a, b; shr.u64 U, a, t; or.b64 d, T, U",
        "rotr": "sub.s32 t, 64, b; shr.u64 T, a, b; shl.b64 U, a, t; or.b64 d, T, U",
    },
    ElemType.F32: {
        "exp2": "ex2.approx.f32 d, a",
        "log2": "lg2.approx.f32 d, a",
        **{kind: f"{kind}.approx.f32 d, a" for kind in ("sin", "cos", "rsqrt", "tanh")},
    },
    ElemType.F64: {},
}
# From sm_80 on, the assembler takes `x > 1 ? 1 : x` for a minimum, which changes the bits of a NaN in x. It cannot
# do that if the condition also depends on `o`, which is `Code.opaque_true`.
_EXACT_F32 = {
    "pmin": "setp.lt.and.f32 p, b, a, o; selp.b32 d, b, a, p",
    "pmax": "setp.lt.and.f32 p, a, b, o; selp.b32 d, b, a, p",
}
_FAST_MATH = {kind: f"{kind}.f# d, a, b" for kind in ("add", "sub", "mul")}
_FAST_MATH_F32 = {"div": "div.full.f32 d, a, b", "sqrt": "sqrt.approx.f32 d, a"}
_SM_80_F32 = {kind: f"{kind}.NaN.f32 d, a, b" for kind in ("min", "max")}
_SYMBOLS = {
    32: {"#": "32", "@": "t", "SIGN": "0x80000000", "MAGNITUDE": "0x7fffffff", "NAN": "0x7fc00000"},
    64: {
        "#": "64",
        "@": "T",
        "SIGN": "0x8000000000000000",
        "MAGNITUDE": "0x7fffffffffffffff",
        "NAN": "0x7ff8000000000000",
    },
}


@functools.cache
def _template(kind: str, elem: ElemType, gives_mask: bool, fast_math: bool, capability: int) -> str:
    table = (_FLOAT if elem.is_float else INTEGER) | _BY_TYPE[elem]
    if elem is ElemType.F32 and capability >= 80:
        table |= _SM_80_F32
    if elem.is_float and fast_math:
        table |= _FAST_MATH | (_FAST_MATH_F32 if elem is ElemType.F32 else {})
    elif elem is ElemType.F32:
        table |= _EXACT_F32
    template = table[kind].replace(" d,", " p,") + "; selp.b# d, -1, 0, p" if gives_mask else table[kind]
    return _spelt_out(template, elem.bits)


@functools.cache
def _mnemonic(kind: str, elem: ElemType, fast_math: bool, capability: int) -> str | None:
    """Where the op of one lane is one instruction on the same operands, with nothing more to see to."""
    mnemonic, operands = _template(kind, elem, False, fast_math, capability).split(" ", 1)
    return mnemonic if operands in ("d, a", "d, a, b", "d, a, b, c") and kind not in (*_DIVISIONS, "tanh") else None


def _spelt_out(template: str, width: int) -> str:
    for symbol, text in _SYMBOLS[width].items():
        template = template.replace(symbol, text)
    return template


@selects(ops.VecAdd, ops.VecSub, ops.VecMul, ops.VecFma, ops.Unary, ops.Binary, ops.Shift, ops.Compare)
def _lanewise(code: Code, op: ops.Lanewise, inst: Inst) -> None:
    unit = code.unit
    mnemonic = op.lanes == 1 and _mnemonic(op.operation, op.elem, unit.options.fast_math, unit.target.capability)
    may_wrap = type(op) is ops.Shift and ((count := inst.args[1].bits) is None or count >= op.elem.bits)
    if mnemonic and not may_wrap:
        code.op_for(mnemonic, inst)
    else:
        _by_template(code, op, inst)


@selects(ops.AddOuterProduct)
def _add_outer_product(code: Code, op: ops.AddOuterProduct, inst: Inst) -> None:
    fma, mul, add = (
        _mnemonic(kind, op.elem, code.unit.options.fast_math, code.unit.target.capability)
        for kind in ("fma", "mul", "add")
    )
    kind = shape_of(op.elem.scalar)[0]
    operands, product = [code.in_register(code.one(arg), kind) for arg in inst.args], code.scratch(kind)
    column, row, sums = operands[: op.rows], operands[op.rows : op.rows + op.columns], operands[op.rows + op.columns :]
    for (x, y), old, new in zip(itertools.product(column, row), sums, map(code.one, inst.results), strict=True):
        if op.fused:
            code.lines.append(f"\t{fma} {new}, {x}, {y}, {old};")
        else:
            code.lines.append(f"\t{mul} {product}, {x}, {y};\n\t{add} {new}, {old}, {product};")


def _by_template(code: Code, op: ops.Lanewise, inst: Inst) -> None:
    kind, elem, args = op.operation, op.elem, inst.args
    named: dict[str, Operand] = {}
    if isinstance(op, ops.Shift):  # Wasm wraps the count, and PTX clamps it
        args, count = args[:1], code.one(args[1])
        named["b"] = count % elem.bits if isinstance(count, int) else code.compute("and.b32", count, elem.bits - 1)
    elif kind == "tanh":
        code.require(inst, "tanh", version=(7, 0))
    elif kind in _EXACT_F32 and elem is ElemType.F32:
        named["o"] = code.opaque_true()
    if op.lanes > 1:
        _vector(code, op, code.words(inst.result), dict(zip("abc", map(code.words, args), strict=False)), named)
        return
    template = _template(kind, elem, False, code.unit.options.fast_math, code.unit.target.capability)
    if kind in _DIVISIONS and (divisor := args[1].bits) is not None:
        template = _spelt_out(by_constant(kind, elem.bits, divisor) or template, elem.bits)
    code.run_on(template, inst.results + args, named)


def _vector(
    code: Code, op: ops.Lanewise, result: Words, operands: dict[str, Words], shared: dict[str, Operand]
) -> None:
    kind = op.operation
    elem = ElemType.I32 if kind in BITWISE else op.elem
    if elem.bits < 32:
        narrow_lanewise(code, kind, elem, result, operands, shared)
        return
    gives_mask = isinstance(op, ops.Compare)
    mnemonic = _mnemonic(kind, elem, code.unit.options.fast_math, code.unit.target.capability)
    if mnemonic and elem.bits == 32 and not gives_mask and not shared:
        for words in zip(result, *operands.values(), strict=True):
            code.op(mnemonic, *words)
        return
    template = _template(kind, elem, gives_mask, code.unit.options.fast_math, code.unit.target.capability)
    for lane in range(128 // elem.bits):
        values = {name: read_lane(code, words, elem, lane) for name, words in operands.items()}
        with writing_lane(code, result, elem, lane) as register:
            code.run(template, d=register, **values, **shared)


@selects(ops.Logic)
def _logic(code: Code, op: ops.Logic, inst: Inst) -> None:
    code.op(f"{op.kind}.pred", code.one(inst.result), *map(code.one, inst.args))


@selects(ops.Select)
def _select(code: Code, op: ops.Select, inst: Inst) -> None:
    kind, condition = shape_of(op.type)[0], code.one(inst.args[0])
    if _may_pass_for_a_clamp(inst) and not code.unit.options.fast_math:  # see `_EXACT_F32`
        condition = code.compute("and.pred", condition, code.opaque_true(), kind="pred")
    for d, a, b in zip(code.words(inst.result), *map(code.words, inst.args[1:]), strict=True):
        if kind == "pred":
            code.run("and.pred p, c, a; not.pred q, c; and.pred q, q, b; or.pred d, p, q", d=d, a=a, b=b, c=condition)
        else:
            code.op(f"selp.{kind}", d, a, b, condition)


def _may_pass_for_a_clamp(select: Inst) -> bool:
    """Whether it might choose an f32 that its condition has found to be a NaN."""
    condition, chosen, otherwise = select.args
    if condition.op == ops.Logic("not"):
        condition, otherwise = condition.args[0], chosen
    if isinstance(condition.op, ops.Compare):
        return condition.op.elem is ElemType.F32 and (otherwise.bits is None or condition.op.kind == "ne")
    return select.result.type is F32


@selects(ops.Bitcast, ops.FragmentFromWords, ops.FragmentToWords)
def _copy(code: Code, op: ops.Bitcast | ops.FragmentFromWords | ops.FragmentToWords, inst: Inst) -> None:
    targets, sources = (
        [word for value in values for word in code.words(value)] for values in (inst.results, inst.args)
    )
    for target, source in zip(targets, sources, strict=True):
        code.move(shape_of(inst.result.type)[0], target, source)
