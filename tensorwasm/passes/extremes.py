"""Recognises libm's `fmaxf` and its like by what they compute, and rewrites them with no branches.

A loop over such a function is then straight-line code, and can be a reduction (`loops/not_nan.py`).

No name is needed, since the proof is by exhaustion. A function that only compares its two floats, looks at their signs
and returns one of them can tell nothing but their order, their signs and which is a NaN. So if it agrees with another
such function on a sample of each case, it agrees on all.
"""

from __future__ import annotations

import enum
import itertools
import operator
import struct
from collections.abc import Container, Iterator
from functools import partial

from ..analysis.flows import closure, forward_flows
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Module, Value, constant, signed
from ..ir.types import BITS, F32, F64, LANES, ElemType, ValueType
from .nans import CANONICAL_NAN, INFINITY
from .state import Compilation

_MOST_OPS = 40
_FORMATS: dict[ValueType, tuple[str, str]] = {F32: ("<f", "<I"), F64: ("<d", "<Q")}  # of a float, and of its bits
_SIGN_TESTS = {("lt_s", 0), ("ge_s", 0), ("gt_s", -1), ("le_s", -1)}
_NAN_TESTS = {("gt_u", 0), ("le_u", 0), ("ge_u", 1), ("lt_u", 1)}  # of a magnitude, with infinity's bits plus so many
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}


class _Zeros(enum.Enum):
    """Which of -0.0 and 0.0 is chosen. C leaves that to the library."""

    BY_SIGN = enum.auto()
    FIRST = enum.auto()
    SECOND = enum.auto()


def simplify_extremes(c: Compilation) -> None:
    for function in filter(_sees_only_order, c.functions()):
        answers = list(_answers(function))
        for kind, zeros in itertools.product(("max", "min"), _Zeros):
            if answers == list(_answers(_build(c.module, function, kind, zeros))):
                function.blocks = _build(c.module, function, kind, None if c.options.fast_math else zeros).blocks
                break


def _build(module: Module, like: Function, kind: str, zeros: _Zeros | None) -> Function:
    """It passes over a NaN, and of two gives the second. Without `zeros`, it is a reduction even from a NaN."""
    (type,), beats = like.results, "gt" if kind == "max" else "lt"
    b = Builder(module, Function(like.name, (type, type), (type,)))
    b.offset, (x, y) = like.entry.insts[0].offset, b.function.params
    are_nans = [b.apply("ne", each, each) for each in (x, y)]
    if zeros:
        worst = constant(type, INFINITY[LANES[type][0]] | (kind == "max") << BITS[type] - 1)
        left, right = (b.select(is_nan, worst, each) for is_nan, each in zip(are_nans, (x, y), strict=True))
        if zeros is _Zeros.SECOND:
            left, right = right, left
        best = (
            b.apply(kind, left, right)
            if zeros is _Zeros.BY_SIGN
            else b.select(b.apply(beats, right, left), right, left)
        )
        b.return_(b.select(b.all(*are_nans), y, best))
    else:
        b.return_(b.select(b.any(b.apply(beats, y, x), are_nans[0]), y, x))
    return b.finish()


def _sees_only_order(function: Function) -> bool:
    types = [param.type for param in function.params]
    if function.results not in ((F32,), (F64,)) or types != [*function.results] * 2 or function.size() > _MOST_OPS:
        return False
    casts = (inst.result for inst in function.insts() if isinstance(inst.op, ops.Bitcast))
    raw = closure(casts, forward_flows(function, lambda inst: not (isinstance(inst.op, ops.Compare) or _is_sign(inst))))
    return all(_is_blind_to_values(inst, types[0], raw) for inst in function.insts())


def _is_blind_to_values(inst: Inst, type: ValueType, raw: Container[Value]) -> bool:
    """Every float is then one of the parameters. Only the `raw` integers hold their bits, and nothing moves those."""
    if any(value.bits is not None and value.type is type for value in inst.uses()):
        return False
    match inst:
        case Inst(ops.Jump() | ops.Branch() | ops.Return() | ops.Select() | ops.Logic()):
            return True
        case Inst(ops.Bitcast(), [operand]):
            return operand.type is type
        case Inst(ops.Convert(ElemType.I32, ElemType.I64), [operand]):
            return operand not in raw
        case Inst(ops.Compare(), [left, right]) if left.type is type or (left not in raw and right not in raw):
            return True
        case Inst(ops.Compare(kind=kind), [left, Value(bits=int(bits))]):
            beyond_infinity = bits - INFINITY[LANES[type][0]]
            is_nan_test = _is_magnitude(left) and (kind, beyond_infinity) in _NAN_TESTS
            return is_nan_test or (kind, signed(bits, BITS[left.type])) in _SIGN_TESTS
        case Inst(ops.Binary(lanes=1, kind=kind), [left, _]):
            return kind in (("min", "max") if left.type is type else _BITWISE)
    return _is_sign(inst)


def _is_sign(inst: Inst) -> bool:
    match inst:
        case Inst(ops.Shift(lanes=1, kind="shr_u"), [left, Value(bits=int(distance))]):
            return distance == BITS[left.type] - 1
    return False


def _is_magnitude(value: Value) -> bool:
    match value:
        case Value(ops.Binary(kind="and"), [Value(ops.Bitcast()), Value(bits=int(mask))]):
            return mask == (1 << BITS[value.type] - 1) - 1
    return False


def _answers(function: Function) -> Iterator[int | None]:
    """Its result for each pair of samples. The two NaNs of a pair have different bits."""
    (type,) = function.results
    sign, nan = 1 << BITS[type] - 1, CANONICAL_NAN[LANES[type][0]]
    for *magnitudes, x_sign, y_sign in itertools.product((0, 1, 2, nan), (0, 1, 2, nan + 1), (0, sign), (0, sign)):
        yield _run(function, magnitudes[0] | x_sign, magnitudes[1] | y_sign)


def _run(function: Function, *args: int) -> int | None:
    """Floats are their bits. Gives None if it computes a NaN, whose bits are open, or if it loops."""
    known, block = dict(zip(function.params, args, strict=True)), function.entry

    def bits_of(values: list[Value]) -> list[int]:
        return [known[value] if value.bits is None else value.bits for value in values]

    for _ in function.blocks:
        *insts, last = block.insts
        for inst in insts:
            if (result := _evaluate(inst, bits_of(inst.args))) is None:
                return None
            known[inst.result] = result
        if not last.edges:
            return bits_of(last.args)[0]
        edge = last.edges[0] if all(bits_of(last.args)) else last.edges[1]
        known.update(zip(edge.target.params, bits_of(edge.args), strict=True))
        block = edge.target
    return None


def _evaluate(inst: Inst, args: list[int]) -> int | None:
    type = inst.args[0].type
    match op := inst.op:
        case ops.Select():
            return args[1] if args[0] else args[2]
        case ops.Logic():
            return {"and": all(args), "or": any(args), "not": not args[0]}[op.kind]
        case ops.Compare():
            return bool(getattr(operator, op.kind[:2])(*map(partial(_number, type, op.kind), args)))
        case ops.Shift():
            return args[0] >> args[1]
        case ops.Convert():
            return args[0] % (1 << 32)
        case ops.Binary() if op.kind in _BITWISE:
            return int(_BITWISE[op.kind](*args))
        case ops.Binary():
            x, y = (_number(type, op.kind, bits) for bits in args)
            if x != x or y != y:
                return None
            if x == y:  # -0.0 is the lesser
                return args[0] & args[1] if op.kind == "max" else args[0] | args[1]
            return args[1] if (x < y) == (op.kind == "max") else args[0]
    return args[0]


def _number(type: ValueType, kind: str, bits: int) -> float:
    """As an op of that kind takes it."""
    if type in _FORMATS:
        as_float, as_bits = _FORMATS[type]
        return float(struct.unpack(as_float, struct.pack(as_bits, bits))[0])
    return signed(bits, BITS[type]) if kind.endswith("_s") else bits
