"""Finds the loaded elements that a lane of a value is the product of, through extensions and moves between lanes."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir import ops
from ...ir.core import Inst, Value, constant
from ...ir.types import I64, ElemType
from ..footprints import Access

_ZERO = "zero"
_MAX_DEPTH = 24
_VECTOR = 16  # bytes

Byte = tuple[Inst, int, bool] | str | None  # a load's byte, or with True its sign; or zero; or anything


@dataclass(frozen=True)
class Element:
    load: Inst
    at: int  # bytes into what it loads
    type: ElemType

    @property
    def access(self) -> Access:
        op = self.load.op
        assert isinstance(op, ops.MemoryAccess)
        size = constant(I64, self.type.bytes)
        return Access(self.load, self.load.args[0], op.offset + self.at, size, op.memory, False)


Term = tuple[Element, Element]


def _byte(value: Value, at: int) -> Byte:
    """Follows one byte back to a load. It has one source at each step, however many operands a shuffle has."""
    is_sign = False  # it only repeats the sign of the byte that is now followed
    for _ in range(_MAX_DEPTH):
        if value.bits is not None:
            return None if (value.bits >> 8 * at) & 0xFF else _ZERO
        args = value.args
        match op := value.op:
            case ops.LoadUnified() if value.inst:
                if at >= op.size and not op.signed:
                    return _ZERO
                return value.inst, min(at, op.size - 1), is_sign or at >= op.size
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
                value, at = args[picks[at] // _VECTOR], picks[at] % _VECTOR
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
                return None
    return None


def element(value: Value, elem: ElemType, lane: int) -> Element | None:
    """A lane that is all one loaded number, or an integer lane that is one loaded byte, widened."""
    own = [_byte(value, lane * elem.bytes + at) for at in range(elem.bytes)]
    if not isinstance(first := own[0], tuple) or first[2]:
        return None
    load, at, _ = first
    if own == [(load, at + byte, False) for byte in range(elem.bytes)]:
        return Element(load, at, elem)
    for type, filler in ((ElemType.I8, (load, at, True)), (ElemType.U8, _ZERO)):
        if not elem.is_float and all(byte == filler for byte in own[1:]):
            return Element(load, at, type)
    return None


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
        left, right = (element(arg, elem, lane) for arg in inst.args)
        if not left or not right or left.type is not right.type or not (elem.is_float or left.type.bits == 8):
            return None
        found.append((left, right))
    return found if len({left.type for left, _ in found}) == 1 else None
