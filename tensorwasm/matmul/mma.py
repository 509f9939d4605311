"""The engine of `ldmatrix` and `mma.sync`.

A slice is 32 bytes of K. A lane's register holds its share of a core: 8 rows of A or columns of B, by 16 bytes of K.
Every shape of `mma.sync` takes a list of such cores, so one reading serves all types. An f64 core is the whole slice.
"""

from __future__ import annotations

from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Value, constant
from ..ir.types import F64, ElemType
from .design import Design
from .engine import TensorEngine
from .indices import Seat, advance, divide
from .layouts import LaneLayout, coordinate
from .staging import CHUNK
from .tile import FRAGMENT

SLICE_BYTES = 32
_CORE = 8


class MmaEngine(TensorEngine):
    def __init__(self, b: Builder, design: Design, seat: Seat) -> None:
        super().__init__(b, design, seat)
        self.depth = SLICE_BYTES // design.inputs.bytes
        self._op = op = ops.ManualMma(*design.shape, design.inputs, design.sums)
        self._is_wide = design.inputs is ElemType.F64
        self._extents = {"a": design.tile.wm, "b": design.tile.wn}
        self._zeros = [constant(type, 0) for type in op.registers("c")]
        corners = ((i, j) for i in range(0, design.tile.wm, op.m) for j in range(0, design.tile.wn, op.n))
        self._sums = {corner: [Variable(b, zero) for zero in self._zeros] for corner in corners}
        # Made here, so that no address but the stage's is computed in the loop.
        self._places = {
            along_k: [
                (role, *self._place(role, outer, along_k))
                for role in "ab"
                for outer in range(0, self._extents[role], _CORE if self._is_wide else FRAGMENT)
            ]
            for along_k in range(0, design.tile.bk, self.depth)
        }

    def _place(self, role: str, outer: int, along_k: int) -> tuple[Value, int]:
        """What this lane points at, to read the cores from there."""
        b, size, k_major = self.b, self.design.inputs.bytes, self.design.k_major(role)
        if self._is_wide:
            own_outer, own_k = divide(b, self.seat.lane, 4)
        else:
            matrix, line = divide(b, self.seat.lane, _CORE)
            high, low = divide(b, matrix, 2)
            # The four matrices come in the order of the instruction's registers, which the assembler keeps adjacent.
            down, deep = (low, high) if role == "a" else (high, low)
            own_outer, own_k = b.mul(down, _CORE), b.mul(deep, CHUNK // size)
            own_outer, own_k = (b.add(own_outer, line), own_k) if k_major else (own_outer, b.add(own_k, line))
        own_outer = b.add(own_outer, self.seat.row if role == "a" else self.seat.column)
        staging = self.design.staging(role)
        if k_major:
            near, far = staging.place(b, own_outer, b.mul(own_k, size), outer, along_k * size)
        else:
            near, far = staging.place(b, own_k, b.mul(own_outer, size), along_k, outer * size)
        return near, far + self.design.start(role)

    def read(self, stage: Value, along_k: int) -> list[Value]:
        b, cores = self.b, []
        for role, near, far in self._places[along_k]:
            pointer = advance(b, stage, near)
            if self._is_wide:
                cores.append(b.load(F64, pointer, far, "shared"))
            else:
                cores += b.emit_all(ops.LdMatrix(4, not self.design.k_major(role), raw=True, offset=far), pointer)
        return cores

    def multiply(self, operands: list[Value]) -> None:
        b, op = self.b, self._op
        halves = 1 if self._is_wide else SLICE_BYTES // CHUNK
        at_once = halves * op.k // self.depth
        first_of_b = self._extents["a"] // _CORE * halves

        def of_a(row: int, half: int) -> Value:
            pair, which = divmod(row // _CORE, 2)
            return operands[(pair * halves + half) * 2 + which]

        for first in range(0, halves, at_once):
            deep = range(first, first + at_once)
            for (i, j), sums in self._sums.items():
                left = [of_a(row, half) for half in deep for row in range(i, i + op.m, _CORE)]
                right = [operands[first_of_b + j // _CORE * halves + half] for half in deep]
                inputs = [b.bitcast(core, self.design.inputs.scalar) for core in left + right]
                for total, new in zip(sums, self._added(inputs, [total.get() for total in sums]), strict=True):
                    total.set(new)

    def _added(self, inputs: list[Value], sums: list[Value]) -> list[Value]:
        """Promoting after every instruction needs no second set of sums, so the same tiles fit in the registers."""
        if not self.design.promotes:
            return self.b.emit_all(self._op, *inputs, *sums)
        partials = self.b.emit_all(self._op, *inputs, *self._zeros)
        return [self.b.add(total, partial) for total, partial in zip(sums, partials, strict=True)]

    def write_strip(self, number: int, strip: Value) -> None:
        b, staging, size = self.b, self.design.strip, self.design.sums.bytes
        layout = LaneLayout.of("c", self._op.form.shape, self.design.sums)
        row, column = (coordinate(b, layout, axis, self.seat.lane, 0) for axis in ("row", "col"))
        pointer = advance(b, strip, staging.place(b, row, b.mul(column, size))[0])
        for (i, j), sums in self._sums.items():
            if i // staging.rows == number:
                for element, total in enumerate(sums):
                    down, across = layout.position(0, element)
                    offset = (i % staging.rows + down) * staging.pitch + (j + across) * size
                    b.store(total.get(), pointer, offset, "shared")
