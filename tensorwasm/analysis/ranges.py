"""The range of each scalar integer, as a signed number, from the instructions alone."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping

from ..ir import ops
from ..ir.core import Function, Inst, Value, signed
from ..ir.types import BITS, I32, I64, WARP
from .flows import Merge, find_merges, postorder

Range = tuple[int, int]  # the lowest and the highest
_MOST_THREADS = 1024  # in a block


def _signed(bits: int) -> Range:
    return -(1 << bits - 1), (1 << bits - 1) - 1


def _of_element(bits: int, is_signed: bool) -> Range:
    return _signed(bits) if is_signed else (0, (1 << bits) - 1)


def _unsigned(own: Range, bits: int) -> Range:
    return own if own[0] >= 0 else _of_element(bits, False)


def _hull(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _at_most(*ranges: Range) -> Range | None:
    """For a result that is, unsigned, no larger than any of these."""
    return min(((0, high) for low, high in ranges if low >= 0), default=None)


def _product(a: Range, b: Range) -> Range:
    return _hull(*((x * y, x * y) for x in a for y in b))


def _truncated(dividend: int, divisor: int) -> Range:
    quotient = dividend // divisor if dividend >= 0 else -(-dividend // divisor)
    return quotient, quotient


def _bitwise(a: Range, b: Range) -> Range | None:
    return (0, (1 << max(a[1], b[1]).bit_length()) - 1) if min(a[0], b[0]) >= 0 else None


# Before wrapping. A shift has become a multiplication or division by then.
_BINARY: dict[str, Callable[[Range, Range], Range | None]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": _product,
    "and": _at_most,
    "min_u": _at_most,
    "or": _bitwise,
    "xor": _bitwise,
    "min_s": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max_s": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "rem_u": lambda a, b: (0, b[1] - 1) if b[0] > 0 else None,
    "rem_s": lambda a, b: (0 if a[0] >= 0 else 1 - b[1], b[1] - 1) if b[0] > 0 else None,
    "div_s": lambda a, b: _hull(*(_truncated(x, y) for x in a for y in b)) if b[0] > 0 else None,
}


class Ranges:
    """Interval analysis, on demand. The blocks must be in dominance order. What a loop carries may be anything."""

    def __init__(self, function: Function, merges: Mapping[Value, Merge] | None = None) -> None:
        self._merges = find_merges(function) if merges is None else merges
        self._found: dict[Value, Range] = {}

    def __getitem__(self, value: Value) -> Range:
        if value not in self._found:
            for needed in postorder(value, self._operands, self._found):
                self._found[needed] = self._range(needed)
        return self._found[value]

    def _operands(self, value: Value) -> list[Value]:
        if merge := self._merges.get(value):
            return [] if merge.back else merge.forward
        return [] if isinstance(value.op, ops.LoadUnified) else [arg for arg in value.args if arg.type in (I32, I64)]

    def _range(self, value: Value) -> Range:
        if value.bits is not None:
            return (number := signed(value.bits, BITS[value.type])), number
        if value.inst and value is value.inst.result and value.type in (I32, I64):
            return self._wrapped(value.inst)
        sources = [] if value.inst or value.type not in (I32, I64) else self._operands(value)
        return _hull(*map(self.__getitem__, sources)) if sources else _signed(BITS[value.type])

    def assuming(self, value: Value, assumed: Range) -> Ranges:
        """A fresh analysis, for a proof by induction."""
        ranges = copy.copy(self)
        ranges._found = {value: assumed}
        return ranges

    def given(self, value: Value, operand: Value, assumed: Range) -> Range:
        """The range of a value, were one of its instruction's operands in a narrower range than is known."""
        self[value]  # so that its other operands are known before the assumption is made
        known, self._found[operand] = self[operand], assumed
        found = self._wrapped(value.inst) if value.inst and len(value.inst.results) == 1 else self[value]
        self._found[operand] = known
        return found

    def _wrapped(self, inst: Inst) -> Range:
        whole, found = _signed(BITS[inst.result.type]), self._of(inst)
        return found if found and whole[0] <= found[0] and found[1] <= whole[1] else whole

    def _of(self, inst: Inst) -> Range | None:
        match op := inst.op:
            case ops.LoadUnified() | ops.ExtractLane() if op.elem.bits < 32:
                return _of_element(op.elem.bits, op.signed)
            case ops.GridQuery(name) if name.startswith(("lane", "thread", "block_dim")):
                return (0, WARP - 1) if name == "lane_id" else (0, _MOST_THREADS - name.startswith("thread"))
            case ops.Select():
                return _hull(self[inst.args[1]], self[inst.args[2]])
            case ops.Convert() if not op.source.is_float:
                own, whole = self[inst.args[0]], _of_element(op.source.bits, op.signed or op.to.bits < op.source.bits)
                return own if whole[0] <= own[0] and own[1] <= whole[1] else whole
            case ops.Shift() if inst.args[1].bits is not None:
                return self._shifted(op, self[inst.args[0]], inst.args[1].bits % op.elem.bits)
            case ops.Binary(kind="div_u") if (divisor := self[inst.args[1]])[0] > 0:
                low, high = _unsigned(self[inst.args[0]], op.elem.bits)
                return low // divisor[1], high // divisor[0]
            case ops.Lanewise() if op.operation in _BINARY:
                return _BINARY[op.operation](self[inst.args[0]], self[inst.args[1]])
        return None

    def _shifted(self, op: ops.Shift, own: Range, count: int) -> Range | None:
        if op.kind == "shl":
            return own[0] << count, own[1] << count
        low, high = own if op.kind == "shr_s" else _unsigned(own, op.elem.bits)
        return (low >> count, high >> count) if op.kind.startswith("shr") else None
