"""Which element of a matrix each lane holds for `mma.sync`, as data that Python can read and the IR can compute.

Each bit of a lane's number, and of an element's, moves along one axis. So a coordinate is a sum of bit fields.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import NamedTuple

from ..errors import UsageError
from ..ir.builder import Builder, Operand, as_value
from ..ir.core import Value, constant
from ..ir.tensor_forms import SCALE_BLOCKS, lane_operands
from ..ir.types import I32, WARP, ElemType
from ..support.records import Record


class _Field(NamedTuple):
    """The term `number // unit % size * step`, where the number is the lane's or the element's."""

    of_lane: bool
    unit: int
    size: int
    step: int


_GROUP = _Field(True, 4, 8, 1)  # lanes work in eight groups of four


class LaneLayout(Record):
    """How a `rows` x `columns` matrix is spread over a warp: a lane has `elements` of it, in `registers`."""

    rows: int
    columns: int
    elements: int
    registers: int
    _row: tuple[_Field, ...]
    _column: tuple[_Field, ...]

    @staticmethod
    def of(role: str, shape: str, elem: str) -> LaneLayout:
        """As in `of("a", "m16n8k16", "f16")`. `role` is "a", "b", "c", "ct" (C transposed), "sa" or "sb" (scales)."""
        if (layout := all_layouts().get(f"{role}.{shape}.{elem}")) is None:
            others = [name for name in all_layouts() if name.startswith(f"{role}.") and name.endswith(f".{elem}")]
            offer = f"there are {', '.join(others)}" if others else "`tensorwasm features` lists the shapes and types"
            raise UsageError(f"mma.sync has no operand {role}.{shape}.{elem}; {offer}")
        return layout

    @property
    def transposed(self) -> LaneLayout:
        """The same registers, read as the transposed matrix."""
        return replace(self, rows=self.columns, columns=self.rows, _row=self._column, _column=self._row)

    def position(self, lane: int, element: int) -> tuple[int, int]:
        """The row and column of a lane's element. Elements fill its registers in order, from the low bits up."""
        if not (0 <= lane < WARP and 0 <= element < self.elements):
            raise UsageError(f"a lane is 0 to 31 and an element 0 to {self.elements - 1}, not {lane} and {element}")
        row, column = (
            sum((lane if f.of_lane else element) // f.unit % f.size * f.step for f in fields)
            for fields in (self._row, self._column)
        )
        return row, column

    def __repr__(self) -> str:
        return f"<LaneLayout {self.rows} x {self.columns}: {self.elements} elements in {self.registers} registers>"


def coordinate(b: Builder, layout: LaneLayout, axis: str, lane: Value, element: Operand) -> Value:
    """Computes the "row" or "col" of a lane's element, from i32s. Both wrap around."""
    total = constant(I32, 0)
    fields = layout._row if axis == "row" else layout._column
    for field in fields:
        shifted = b.apply("shr_u", lane if field.of_lane else as_value(element, I32), field.unit.bit_length() - 1)
        total = b.add(total, b.mul(b.apply("and", shifted, field.size - 1), field.step))
    return total


@functools.cache
def all_layouts() -> dict[str, LaneLayout]:
    """By names such as "a.m16n8k16.f16"."""
    return {name: _layout(*key) for name, key in lane_operands().items()}


def _layout(role: str, m: int, n: int, k: int, elem: str) -> LaneLayout:
    """B and its scales lie as A and its scales would, transposed."""
    rows = n if role.endswith("b") else m
    if role.startswith("s"):
        layout = _scales(rows, k // SCALE_BLOCKS[elem])
    else:
        bits = ElemType(elem).bits
        layout = _sums(m, n, bits) if role.startswith("c") else _inputs(rows, k, bits)
    return layout.transposed if role in ("b", "sb", "ct") else layout


def _scales(rows: int, count: int) -> LaneLayout:
    """Several lanes have the same place. The hardware reads the first of them."""
    return LaneLayout(rows, count, count, 1, (_GROUP, _Field(True, 1, rows // 8, 8)), (_Field(False, 1, count, 1),))


def _inputs(rows: int, k: int, bits: int) -> LaneLayout:
    """A, or B transposed. A register holds a run along k; registers go down the rows first, then along k."""
    packed, halves, elements = max(32 // bits, 1), rows // 8, rows * k // WARP
    row = (_GROUP, _Field(False, packed, halves, 8))
    further = _Field(False, packed * halves, k // (4 * packed), 4 * packed)
    column = (_Field(True, 1, 4, packed), _Field(False, 1, packed, 1), further)
    return LaneLayout(rows, k, elements, elements // packed, row, column)


def _sums(m: int, n: int, bits: int) -> LaneLayout:
    elements = m * n // WARP
    row, column = (_GROUP, _Field(False, 2, m // 8, 8)), (_Field(True, 1, 4, 2), _Field(False, 1, 2, 1))
    return LaneLayout(m, n, elements, elements // max(32 // bits, 1), row, column)
