"""Finds the loaded elements that a lane of a value is the product of, through extensions and moves between lanes."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ...ir import ops
from ...ir.core import Inst, Value, constant
from ...ir.types import I64, ElemType
from ...ir.words import VECTOR
from ...passes.nans import uncanonicalised
from ..footprints import Access

_ZERO = "zero"
_MAX_DEPTH = 24

Byte = tuple[Value, int, bool] | str | None  # a value's byte, or with True its sign; or zero; or anything


@dataclass(frozen=True)
class Element:
    load: Inst
    at: int  # bytes into what it loads
    type: ElemType
    scale: Value | None = None  # a float that it is first multiplied by

    @property
    def access(self) -> Access:
        op = self.load.op
        assert isinstance(op, ops.MemoryAccess)
        size = constant(I64, self.type.bytes)
        return Access(self.load, self.load.args[0], op.offset + self.at, size, op.memory, False)


Term = tuple[Element, Element]


def _byte(value: Value, at: int) -> Byte:
    """Follows one byte back to where it was made. It has one source at each step, even through a shuffle."""
    is_sign = False  # it only repeats the sign of the byte that is now followed
    for _ in range(_MAX_DEPTH):
        if value.bits is not None:
            return (value, at, is_sign) if (value.bits >> 8 * at) & 0xFF else _ZERO
        args = value.args
        match op := value.op:
            case ops.LoadUnified():
                if at >= op.size and not op.signed:
                    return _ZERO
                return value, min(at, op.size - 1), is_sign or at >= op.size
            case ops.Bitcast():
                value = args[0]
            case ops.Splat(elem):
                value, at = args[0], at % elem.bytes
            case ops.ExtractLane(elem, lane):
                if at >= elem.bytes and not op.signed:
                    return _ZERO
                is_sign |= at >= elem.bytes
                value, at = args[0], lane * elem.bytes + min(at, elem.bytes - 1)
            case ops.ReplaceLane(elem, lane):
                value, at = (args[1], at % elem.bytes) if at // elem.bytes == lane else (args[0], at)
            case ops.Permute(picks):
                value, at = args[picks[at] // VECTOR], picks[at] % VECTOR
            case ops.Convert(to, source) if not to.is_float and not source.is_float:
                lane, at = divmod(at, to.bytes)
                if lane >= op.lanes or (at >= source.bytes and not op.signed):
                    return _ZERO
                is_sign |= at >= source.bytes
                value, at = args[0], (op.first + lane) * source.bytes + min(at, source.bytes - 1)
            case ops.Binary(kind="and") if (mask := args[1].bits) is not None:
                if (kept := (mask >> 8 * at) & 0xFF) != 0xFF:
                    return None if kept else _ZERO
                value = args[0]
            case _:
                return value, at, is_sign
    return None


def _origin(value: Value, elem: ElemType, lane: int) -> tuple[Value, int] | None:
    """Where a lane was made as a whole: a value, and how many bytes into it."""
    own = [_byte(value, lane * elem.bytes + at) for at in range(elem.bytes)]
    if not isinstance(first := own[0], tuple):
        return None
    return first[:2] if own == [(first[0], first[1] + byte, False) for byte in range(elem.bytes)] else None


def element(value: Value, elem: ElemType, lane: int) -> Element | None:
    """A lane that is all one loaded number, or an integer lane that is one loaded byte, widened."""
    if origin := _origin(value, elem, lane):
        return _loaded(*origin, elem)
    first, *others = (_byte(value, lane * elem.bytes + at) for at in range(elem.bytes))
    if elem.is_float or not isinstance(first, tuple) or first[2]:
        return None
    for type, filler in ((ElemType.I8, (*first[:2], True)), (ElemType.U8, _ZERO)):
        if all(byte == filler for byte in others):
            return _loaded(*first[:2], type)
    return None


def _loaded(value: Value, at: int, type: ElemType) -> Element | None:
    return Element(value.inst, at, type) if value.inst and isinstance(value.op, ops.LoadUnified) else None


def _factor(value: Value, elem: ElemType, lane: int) -> Element | None:
    """An element, or a float element times a number, as in `alpha * a[i][k]`."""
    origin = _origin(uncanonicalised(value), elem, lane) if elem.is_float else None
    product = uncanonicalised(origin[0]) if origin else value
    if not origin or not isinstance(product.op, ops.VecMul) or product.op.elem is not elem or origin[1] % elem.bytes:
        return element(value, elem, lane)
    lane = origin[1] // elem.bytes
    for left, right in (product.args, product.args[::-1]):
        if (found := element(left, elem, lane)) and (scale := _scalar(right, elem, lane)):
            return replace(found, scale=scale)
    return None


def _scalar(value: Value, elem: ElemType, lane: int) -> Value | None:
    """The constant or the scalar that a lane is."""
    if value.bits is not None:
        return constant(elem.scalar, (value.bits >> lane * elem.bits) % 2**elem.bits)
    origin = _origin(value, elem, lane)
    return origin[0] if origin and origin[0].type is elem.scalar else None


def terms(value: Value, elem: ElemType, lane: int) -> list[Term] | None:
    """The products that a lane of `elem` is exactly the sum of, if it is."""
    if not (inst := value.inst):
        return None
    match op := inst.op:
        case ops.VecMul() if op.elem is elem:
            return _products(inst, elem, [lane])
        case ops.Dot(ElemType.I16) if elem is ElemType.I32:
            return _products(inst, ElemType.I16, [2 * lane, 2 * lane + 1])
        case ops.Convert(ElemType.I32, ElemType.I16) | ops.PairwiseAdd(ElemType.I16) if elem is ElemType.I32:
            # The product of two bytes fits 16 bits.
            narrow = [op.first + lane] if isinstance(op, ops.Convert) else [2 * lane, 2 * lane + 1]
            source = inst.args[0].inst
            found = (
                _products(source, ElemType.I16, narrow) if source and source.op == ops.VecMul(ElemType.I16, 8) else None
            )
            return found if found and (found[0][0].type is ElemType.I8) == op.signed else None
    return None


def _products(inst: Inst, elem: ElemType, lanes: list[int]) -> list[Term] | None:
    found = []
    for lane in lanes:
        left, right = (_factor(arg, elem, lane) for arg in inst.args)
        if not left or not right or left.type is not right.type or not (elem.is_float or left.type.bits == 8):
            return None
        found.append((left, right))
    return found if len({left.type for left, _ in found}) == 1 else None
