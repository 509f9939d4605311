"""Local simplification of one instruction. Only integers and predicates fold: floats are the device's to compute."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from . import ops
from .core import Inst, Value, constant, signed
from .types import BITS, I32, PRED, ElemType

# A kind that ends in _s sees signed operands.
_EVALUATE: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "div": lambda a, b: abs(a) // abs(b or 1) * (-1 if (a < 0) != (b < 0) else 1),  # a zero divisor has trapped
    "min": min,
    "max": max,
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "gt": operator.gt,
    "le": operator.le,
    "ge": operator.ge,
}
_COMMUTATIVE = frozenset(("add", "mul", "and", "or", "xor", "eq", "ne"))
_RIGHT_IDENTITY = {
    "add": 0,
    "or": 0,
    "xor": 0,
    "mul": 1,
    "and": -1,
    "div_u": 1,
    "div_s": 1,
    "max_u": 0,
} | dict.fromkeys(("shl", "shr_s", "shr_u", "rotl", "rotr"), 0)
_SCALAR_ADD = {elem: ops.VecAdd(elem, 1) for elem in ElemType}
_OF_CONDITIONS = frozenset((("and", 1), ("ne", 0), ("eq", 0), ("ne", 1), ("eq", 1)))
_OF_EQUALS = {"sub": 0, "xor": 0, "eq": 1, "ne": 0}
_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


def opposite(kind: str) -> str:
    """The integer comparison that holds when this one does not."""
    return _OPPOSITE[kind[:2]] + kind[2:]


def mirrored(kind: str) -> str:
    """The same comparison with its operands swapped."""
    return _MIRRORED[kind[:2]] + kind[2:]


def evaluate(kind: str, width: int, left: int, right: int) -> int | None:
    """An operation on the bits of two integers, if it is one that folds. The result is yet to be wrapped."""
    if not (operation := _EVALUATE.get(kind.removesuffix("_s").removesuffix("_u"))):
        return None
    return operation(signed(left, width), signed(right, width)) if kind.endswith("_s") else operation(left, right)


def fold(inst: Inst) -> list[Value] | None:
    """Existing values that can stand for the results, or None. It may also put `inst` in a simpler form."""
    op = inst.op
    if rule := _RULES.get(type(op)):
        result = rule(inst, op)
        return [result] if result else None
    return [] if type(op) is ops.TrapIf and inst.args[0].bits == 0 else None


def split_constant(value: Value) -> tuple[Value, int]:
    """A scalar integer as another plus a signed constant."""
    inst = value.inst
    if inst and isinstance(inst.op, ops.VecAdd) and inst.op.lanes == 1 and inst.args[1].bits is not None:
        return inst.args[0], signed(inst.args[1].bits, inst.op.elem.bits)
    return value, 0


def implied_conditions(
    condition: Value, holds: bool, most: int, is_whole: Callable[[Value], object] = lambda _: False
) -> list[tuple[Value, bool]]:
    """The parts of a predicate whose truth follows from its own, each with that truth. It looks at `most` values."""
    found, pending = [], [(condition, holds)]
    seen: set[tuple[Value, bool]] = set()
    while pending and len(seen) < most:
        if (part := pending.pop()) in seen:
            continue
        seen.add(part)
        value, truth = part
        if not isinstance(op := value.op, ops.Logic) or is_whole(value):
            found.append(part)
        elif op.kind == "not":
            pending.append((value.args[0], not truth))
        elif (op.kind == "and") == truth:
            pending += [(arg, truth) for arg in value.args]
    return found


def _arithmetic(inst: Inst, op: ops.Lanewise) -> Value | None:
    left, right = inst.args
    if (left.bits is None and right.bits is None and left is not right) or op.lanes != 1 or op.elem.is_float:
        return None
    kind, width = op.operation, op.elem.bits
    if left.bits is not None and right.bits is None and kind in _COMMUTATIVE:
        inst.args.reverse()
        left, right = inst.args
    number = right.bits
    if number is None:
        if left is right and kind in _OF_EQUALS:
            return constant(inst.result.type, _OF_EQUALS[kind])
        return left if left is right and kind[:3] in ("and", "or", "min", "max") else None
    if isinstance(op, ops.Shift):
        number %= width
    if left.bits is not None and (bits := evaluate(kind, width, left.bits, number)) is not None:
        return constant(inst.result.type, bits)
    if kind in ("add", "sub"):
        left, inner = split_constant(left)
        if kind == "sub" or left is not inst.args[0]:
            kind, number = "add", (inner + (number if kind == "add" else -number)) % (1 << width)
            inst.op, inst.args = _SCALAR_ADD[op.elem], [left, constant(left.type, number)]
    if kind in _RIGHT_IDENTITY and number == _RIGHT_IDENTITY[kind] % (1 << width):
        return left
    if number == 0 and kind in ("mul", "and"):
        return right
    if width == 64 and left.inst and left.inst.op.as_key == _WIDENINGS[0] and kind[:2] in ("lt", "gt", "le", "ge"):
        at_zero, at_most = (evaluate(kind, width, end, number) for end in (0, 2**32 - 1))
        return constant(PRED, bool(at_zero)) if at_zero == at_most else None
    if (kind, number) in _OF_CONDITIONS and (condition := as_condition(left)):
        if (kind, number) in (("eq", 0), ("ne", 1)):
            inst.op, inst.args = ops.Logic("not"), [condition]
            return _logic(inst, inst.op)
        return left if kind == "and" else condition
    return None


def as_condition(value: Value) -> Value | None:
    """The predicate that this value is the 1 or 0 of."""
    inst = value.inst
    if inst and isinstance(inst.op, ops.Select) and value.type is I32 and [a.bits for a in inst.args[1:]] == [1, 0]:
        return inst.args[0]
    return None


def _logic(inst: Inst, op: ops.Logic) -> Value | None:
    if op.kind != "not":
        for known, other in (inst.args, inst.args[::-1]):
            if known.bits is not None:
                return other if known.bits == (op.kind == "and") else known
        return None
    (operand,) = inst.args
    source = operand.inst
    if operand.bits is not None:
        return constant(PRED, 1 - operand.bits)
    if source and source.op == op:
        return source.args[0]
    if source and isinstance(source.op, ops.Compare) and not source.op.elem.is_float:
        inst.op, inst.args = source.op.but(kind=opposite(source.op.kind)), list(source.args)
    return None


def _select(inst: Inst, op: ops.Select) -> Value | None:
    condition, chosen, otherwise = inst.args
    if condition.bits is not None:
        return chosen if condition.bits else otherwise
    test = condition.inst
    if test and isinstance(test.op, ops.Compare) and "_" in test.op.kind and set(test.args) == {chosen, otherwise}:
        takes_less = (test.op.kind[0] == "l") == (chosen is test.args[0])
        inst.op = ops.Binary(test.op.elem, 1, ("min" if takes_less else "max") + test.op.kind[2:])
        inst.args = list(test.args)
    return chosen if chosen is otherwise else None


def _convert(inst: Inst, op: ops.Convert) -> Value | None:
    (operand,) = inst.args
    if op.lanes != 1 or op.to.is_float or op.source.is_float or op.to.bits < 32:
        return None
    if operand.bits is not None:
        bits = operand.bits % 2**op.source.bits
        return constant(inst.result.type, signed(bits, op.source.bits) if op.signed else bits)
    source = operand.inst
    if source and op.to.bits == 32 and source.op.as_key in _WIDENINGS:
        return source.args[0]
    return None


def _bitcast(inst: Inst, op: ops.Bitcast) -> Value | None:
    (operand,) = inst.args
    return None if operand.bits is None else constant(op.to, operand.bits)


def _splat(inst: Inst, op: ops.Splat) -> Value | None:
    bits, width = inst.args[0].bits, op.elem.bits
    if bits is None:
        return None
    return constant(inst.result.type, sum(bits % 2**width << at for at in range(0, BITS[inst.result.type], width)))


def _extract_lane(inst: Inst, op: ops.ExtractLane) -> Value | None:
    (vector,), width = inst.args, op.elem.bits
    if vector.bits is None:
        return None
    bits = (vector.bits >> op.lane * width) % 2**width
    return constant(inst.result.type, signed(bits, width) if op.signed else bits)


def _permute(inst: Inst, op: ops.Permute) -> None:
    """Any vector at hand may have been given for an operand that is not picked from, which would seem to be needed."""
    if len(sides := {pick // 16 for pick in op.picks}) == 1:
        inst.args = [inst.args[sides.pop()]] * 2


_WIDENINGS = [ops.Convert(ElemType.I64, ElemType.I32, signed).as_key for signed in (False, True)]
_RULES: dict[type, Callable[[Inst, Any], Value | None]] = {
    **dict.fromkeys((ops.VecAdd, ops.VecSub, ops.VecMul, ops.Binary, ops.Shift, ops.Compare), _arithmetic),
    ops.Logic: _logic,
    ops.Select: _select,
    ops.Convert: _convert,
    ops.Bitcast: _bitcast,
    ops.Splat: _splat,
    ops.Permute: _permute,
    ops.ExtractLane: _extract_lane,
}
