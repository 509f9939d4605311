"""The engine without tensor cores: each thread keeps a tile of sums in registers, and adds to it in rising k."""

from __future__ import annotations

from collections.abc import Iterator

from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Value, constant
from ..ir.types import I32, V128
from .design import FMA_LANE_COLUMNS, FMA_LANE_ROWS, Design
from .engine import Engine, NextStage
from .indices import Seat, advance, divide, lanes_of
from .staging import CHUNK


class FmaEngine(Engine):
    def __init__(self, b: Builder, design: Design, seat: Seat) -> None:
        super().__init__(b, design, seat)
        self._elem, tile = design.inputs, design.tile
        places = zip("ab", divide(b, seat.lane, FMA_LANE_COLUMNS), strict=True)
        # A lane's rows and columns within its warp's part: the first, and how far each is from that.
        self._first = {role: b.mul(place, design.fma_run(role)) for role, place in places}
        self._spread = {
            role: [at for at in range(extent) if at % (lanes * design.fma_run(role)) < design.fma_run(role)]
            for role, lanes, extent in (("a", FMA_LANE_ROWS, tile.wm), ("b", FMA_LANE_COLUMNS, tile.wn))
        }
        zero = constant(self._elem.scalar, 0)
        self._sums = {(i, j): Variable(b, zero) for i in self._spread["a"] for j in self._spread["b"]}

    def start(self, stage: Value) -> None:
        """It reads nothing ahead: its sums leave no registers for that."""

    def step(self, stage: Value, next_stage: NextStage) -> None:
        self._add_terms(stage, constant(I32, self.design.tile.bk), CHUNK // self._elem.bytes)
        next_stage()

    def finish(self, stage: Value, depth: Value) -> None:
        """Adds the first `depth` terms of a stage and no more, since adding a padded zero would turn -0.0 into 0.0."""
        self._add_terms(stage, depth, 1)

    def _add_terms(self, stage: Value, depth: Value, at_once: int) -> None:
        b, rows, columns = self.b, self._spread["a"], self._spread["b"]
        update = ops.AddOuterProduct(self._elem, len(rows), len(columns), fused=not self.design.ordered)
        with b.count(0, depth, at_once) as along_k:
            left, right = (self._read(role, stage, along_k, at_once) for role in "ab")
            sums = [total.get() for total in self._sums.values()]
            for k in range(at_once):
                sums = b.emit_all(update, *(left[i, k] for i in rows), *(right[j, k] for j in columns), *sums)
            for total, value in zip(self._sums.values(), sums, strict=True):
                total.set(value)

    def _read(self, role: str, stage: Value, along_k: Value, depth: int) -> dict[tuple[int, int], Value]:
        """The lane's elements, by their row or column and their k."""
        b, elem, staging, k_major = self.b, self._elem, self.design.staging(role), self.design.k_major(role)
        outer = b.add(self.seat.row if role == "a" else self.seat.column, self._first[role])
        row, column = (outer, along_k) if k_major else (along_k, outer)
        pointer = advance(b, stage, staging.place(b, row, b.mul(column, elem.bytes))[0])
        run = depth if k_major else self.design.fma_run(role)
        rows, columns = (self._spread[role], [0]) if k_major else (range(depth), self._spread[role][::run])
        elements = {}
        for r in rows:
            for c in columns:
                offset = self.design.start(role) + r * staging.pitch + c * elem.bytes
                value = b.load(V128 if run > 1 else elem.scalar, pointer, offset, "shared")
                for at, element in enumerate(lanes_of(b, elem, value) if run > 1 else [value], c):
                    elements[(r, at) if k_major else (at, r)] = element
        return elements

    def write_strip(self, number: int, strip: Value) -> None:
        for total, pointer, offset in self._strip(number, strip):
            self.b.store(total.get(), pointer, offset, "shared")

    def read_strip(self, number: int, strip: Value) -> None:
        for total, pointer, offset in self._strip(number, strip):
            total.set(self.b.load(self._elem.scalar, pointer, offset, "shared"))

    def _strip(self, number: int, strip: Value) -> Iterator[tuple[Variable, Value, int]]:
        b, layout, size = self.b, self.design.strip, self._elem.bytes
        pointer = advance(b, strip, layout.place(b, self._first["a"], b.mul(self._first["b"], size))[0])
        for (i, j), total in self._sums.items():
            if i // layout.rows == number:
                yield total, pointer, i % layout.rows * layout.pitch + j * size
