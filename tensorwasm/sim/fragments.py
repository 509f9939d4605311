"""Which lane holds which element of a matrix, as data for the tensor instructions in `native`.

PTX does not say so for wmma, so each kind of wmma fragment gets a layout of its own, scrambled: code that relies on
one, or mixes two, gets wrong answers.
"""

from __future__ import annotations

import functools
import random
import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from .native.dialect import Array, Record
from .native.softfloat import FORMATS
from .native.state import LANES, Access, Space
from .native.steps import Fragment
from .native.tiles import CHUNK, Tile, Transposition

R = TypeVar("R", bound=Record)

ELEMENT_BITS = {
    "b1": 1,
    **dict.fromkeys(("s4", "u4", "e2m1"), 4),
    **dict.fromkeys(("s8", "u8", "e4m3", "e5m2", "e3m2", "e2m3"), 8),
    **dict.fromkeys(("f16", "bf16"), 16),
    **dict.fromkeys(("tf32", "f32", "s32"), 32),
    "f64": 64,
}
#: The bits below the number, by its type and the width of its container.
PADDING = {("tf32", 32): 13, ("e2m1", 8): 2}

_records: list[Record] = []


def permanent(record: R) -> R:
    """Compiled code points to cached records, and two threads may both miss a cache."""
    _records.append(record)
    return record


@functools.cache
def dimensions(shape: str) -> tuple[int, int, int]:
    m, n, k = map(int, re.findall(r"\d+", shape))
    return m, n, k


class Matrix(NamedTuple):
    """One operand of a product."""

    family: str  # "wmma" or "mma"
    role: str  # "a", "b", or "c" for either accumulator
    shape: str
    type: str
    layout: str  # "row" or "col"
    container: int = 0  # bits, where an element takes more than its type's

    @property
    def extent(self) -> tuple[int, int]:
        m, n, k = dimensions(self.shape)
        return {"a": (m, k), "b": (k, n), "c": (m, n)}[self.role]

    @property
    def line_length(self) -> int:
        """The elements in one row, or column, in memory."""
        rows, columns = self.extent
        return columns if self.layout == "row" else rows

    @property
    def bits(self) -> int:
        return self.container or ELEMENT_BITS[self.type]

    @property
    def register_bits(self) -> int:
        return max(32, self.bits)

    @property
    def registers(self) -> int:
        if (self.family, self.type) == ("wmma", "f16") and self.role != "c":
            return 8  # elements are held more than once
        rows, columns = self.extent
        return rows * columns * self.bits // (self.register_bits * LANES)

    def fragment(self, cell: Callable[[int, int], int]) -> Fragment:
        """`cell` gives a number to each row and column."""
        rows, columns = self.extent
        per_register = self.register_bits // self.bits
        slots = range(self.registers * per_register * LANES)
        if self.family == "mma":
            places = [self._mma_place(slot % LANES, slot // LANES) for slot in slots]
        else:
            places = [divmod(slot % (rows * columns), columns) for slot in slots]
            # An accumulator has one layout in registers, however it lies in memory.
            random.Random(str(self._replace(layout="") if self.role == "c" else self)).shuffle(places)
        fragment = _fragment([cell(*place) for place in places], self.bits)
        fragment.signed = self.type[0] == "s"
        if self.type in FORMATS and self.type != "f64":
            fragment.form = FORMATS[self.type]
        return fragment

    def _mma_place(self, lane: int, element: int) -> tuple[int, int]:
        """A quad of lanes shares a row of A or C, or a column of B. Registers go down the rows first, eight apart."""
        quad, member = divmod(lane, 4)
        if self.role == "c":
            return quad + 8 * (element // 2), 2 * member + element % 2
        per_register = self.register_bits // self.bits
        register, slot = divmod(element, per_register)
        along, down = divmod(register, self.extent[0] // 8 if self.role == "a" else 1)
        k = (4 * along + member) * per_register + slot
        return (quad + 8 * down, k) if self.role == "a" else (k, quad)


def _fragment(cells: list[int], bits: int) -> Fragment:
    per_register = max(1, 32 // bits)
    return Fragment(
        cells=Array.of(cells),
        cell_count=max(cells) + 1,
        registers=len(cells) // (LANES * per_register),
        per_register=per_register,
        bits=bits,
    )


@functools.cache
def strided_tile(matrix: Matrix, space: Space, access: Access) -> Tile:
    """For wmma.load and wmma.store."""
    rows, columns = matrix.extent
    by_rows = matrix.layout == "row"
    tile = Tile(
        fragment=matrix.fragment(lambda row, column: row * columns + column if by_rows else column * rows + row),
        lines=rows * columns // matrix.line_length,
        line_size=matrix.line_length * matrix.bits // 8,
        alignment=16 if matrix.bits <= 8 else 32,  # nvcc steps along 8-bit rows by 16 bytes
        space=space,
        access=access,
    )
    return permanent(tile)


def _squares(count: int, transposed: bool) -> Fragment:
    """8 x 8 matrices of 16-bit elements, one to a register."""
    if not transposed:  # pairs stay together, so the lanes' registers are the words of the matrix in order
        return _fragment(list(range(count * LANES)), 32)
    slots = [(square, slot, *divmod(lane, 4)) for square in range(count) for slot in range(2) for lane in range(LANES)]
    return _fragment([64 * square + 8 * (2 * member + slot) + quad for square, slot, quad, member in slots], 16)


@functools.cache
def pointed_tile(count: int, transposed: bool, space: Space, access: Access, architecture: int) -> Tile:
    """For ldmatrix and stmatrix."""
    tile = Tile(fragment=_squares(count, transposed), lines=8 * count, line_size=CHUNK, space=space, access=access)
    tile.pointers = LANES if architecture < 80 else tile.lines
    return permanent(tile)


@functools.cache
def transposition() -> Transposition:
    """For movmatrix."""
    source = _fragment([2 * lane + slot for slot in range(2) for lane in range(LANES)], 16)
    return permanent(Transposition(source=source, result=_squares(1, True)))
