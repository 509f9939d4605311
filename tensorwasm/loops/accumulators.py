"""The places in the context record where the reductions of a whole grid meet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .. import abi
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Value
from ..ir.types import BITS, I32, I64, WARP, ElemType, Type
from .argmax import Argmax
from .reductions import Accumulator, LastValue, Monoid

Reduction = Monoid | LastValue | Argmax

_CELL_BYTES = 8
_MOST_SLOT_BYTES = 96


class GridAccumulators:
    """Each lane of an accumulator has a cell, and so has each winner."""

    def __init__(self, reductions: Sequence[Reduction]) -> None:
        self._reductions = reductions
        self._slot_bytes = sum(reduction.bytes for reduction in reductions if isinstance(reduction, Argmax))

    def _parts(self) -> Iterator[tuple[Accumulator | Argmax, range, tuple[int, int]]]:
        """Each with its cells, and the start and the step of its slots."""
        cell, slot = abi.TOTALS, abi.ARGMAX_SLOTS
        for reduction in self._reductions:
            parts: Sequence[Accumulator | Argmax] = (
                [reduction] if isinstance(reduction, Argmax) else reduction.accumulators
            )
            for part in parts:
                count, size = (1, part.bytes) if isinstance(part, Argmax) else (part.op.lanes, 0)
                yield part, range(cell, cell := cell + _CELL_BYTES * count, _CELL_BYTES), (slot, self._slot_bytes)
                slot += size

    @property
    def fit(self) -> bool:
        cells = sum(len(cells) for _, cells, _ in self._parts())
        return cells * _CELL_BYTES <= abi.TOTALS_BYTES and self._slot_bytes <= _MOST_SLOT_BYTES

    @property
    def most_threads(self) -> int | None:
        """For there to be a slot for each warp, in whole blocks."""
        if not self._slot_bytes:
            return None
        return abi.ARGMAX_SLOTS_BYTES // self._slot_bytes * WARP // abi.GRID_THREADS * abi.GRID_THREADS

    def identities(self, b: Builder) -> bytes:
        """What the host fills the cells with before the launch. Constants fold, so it builds nothing."""
        numbers = []
        for part, _, _ in self._parts():
            is_zero = isinstance(part, Argmax) or _is_keyed(part)
            lanes = [0] if isinstance(part, Argmax) else [lane.bits or 0 for lane in part.lanes(b, part.identity)]
            numbers += [0] * len(lanes) if is_zero else lanes
        return b"".join(number.to_bytes(_CELL_BYTES, "little") for number in numbers)

    def add(self, b: Builder, state: Sequence[Value]) -> None:
        """The whole warp must come here, with what it has combined."""
        values = iter(state)
        with b.when(b.apply("eq", b.emit(ops.GridQuery("lane_id")), 0)):
            for part, cells, slots in self._parts():
                if isinstance(part, Argmax):
                    part.enter(b, [next(values) for _ in part.identities], cells[0], slots)
                    continue
                for lane, cell in zip(part.lanes(b, next(values)), cells, strict=True):
                    kind, value = ("max_u", _key(b, part, lane)) if _is_keyed(part) else (part.op.operation, lane)
                    b.do(ops.RawAtomic(kind, ElemType(str(value.type))), b.add(b.ambient(abi.CONTEXT), cell), value)

    def read(self, b: Builder) -> list[Value]:
        totals = []
        for part, cells, slots in self._parts():
            if isinstance(part, Argmax):
                totals += part.read(b, cells[0], slots)
                continue
            op, total = part.op, part.identity
            for number, cell in enumerate(cells):
                lane = b.load(op.elem.scalar, b.ambient(abi.CONTEXT), cell)
                lane = _from_key(b, part, lane) if _is_keyed(part) else lane
                total = lane if op.lanes == 1 else b.emit(ops.ReplaceLane(op.elem, number), total, lane)
            totals.append(total)
        return totals


def _is_keyed(accumulator: Accumulator) -> bool:
    """There is no atomic minimum or maximum of floats, so they go by an integer in the same order."""
    return accumulator.op.elem.is_float and accumulator.op.operation != "add"


def _key(b: Builder, accumulator: Accumulator, value: Value) -> Value:
    """A NaN is the largest."""
    bits, top = _bits(b, value)
    is_flipped = b.apply("lt_s" if accumulator.op.operation.endswith("max") else "ge_s", bits, 0)
    magnitude = b.apply("or", bits, top)
    key = b.select(is_flipped, b.apply("xor", magnitude, -1), magnitude)
    return b.select(b.apply("eq", value, value), key, -1)


def _from_key(b: Builder, accumulator: Accumulator, cell: Value) -> Value:
    key, top = _bits(b, cell)
    value = b.select(b.apply("lt_s", key, 0), b.apply("xor", key, top), b.apply("xor", key, -1))
    assert isinstance(cell.type, Type)
    return b.bitcast(value if accumulator.op.operation.endswith("max") else b.apply("xor", value, top), cell.type)


def _bits(b: Builder, value: Value) -> tuple[Value, int]:
    """And the sign's bit."""
    return b.bitcast(value, I32 if BITS[value.type] == 32 else I64), 1 << BITS[value.type] - 1
