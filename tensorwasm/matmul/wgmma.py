"""The engine of `wgmma`: four warps multiply tiles straight from shared memory, while they go on to the next."""

from __future__ import annotations

from collections.abc import Callable

from ..ir import hopper_ops
from ..ir.builder import Builder, Variable
from ..ir.core import Value, constant
from ..ir.types import I64
from .design import Design
from .warpgroups import LINE, PATTERN, SLAB

_UNIT = 16  # bytes; a descriptor counts in these
_ADDRESS_MASK = (1 << 14) - 1
_SWIZZLE_128 = 1 << 62


def descriptor_bits(k_major: bool) -> int:
    """All but the address. The stride (bit 32) is from eight lines to the next eight.

    The leading offset (bit 16) is from a box to the next along M or N. Where lines run along K it is not read.
    """
    leading = 0 if k_major else SLAB * LINE
    return _SWIZZLE_128 | PATTERN // _UNIT << 32 | leading // _UNIT << 16


class WgmmaEngine:
    """Holds a consumer's sums for one tile, from zero. `row` and `column` are of its part within the tile."""

    def __init__(self, b: Builder, design: Design, row: Value, column: Value) -> None:
        self._b, self._design, self._groups = b, design, design.warpgroups
        self._starts = {"a": b.mul(row, LINE), "b": b.mul(b.add(column, design.tile.bm), LINE)}
        zero, count = constant(design.sums.scalar, 0), self._groups.columns // 2
        self._slabs = [[Variable(b, zero) for _ in range(count)] for _ in range(self._groups.rows // SLAB)]

    def step(self, stage: Value, release: Callable[[], None], release_previous: Callable[[], None]) -> None:
        """Adds the product of a stage's tiles, and releases the stage that the tensor cores have then done with."""
        b, promotes = self._b, self._design.promotes
        slabs = self._start_products(stage, [[] for _ in self._slabs] if promotes else self._sums())
        b.do(hopper_ops.AwaitProducts(0 if promotes else 1))
        (release if promotes else release_previous)()
        for variables, values in zip(self._slabs, slabs, strict=True):
            for total, value in zip(variables, values, strict=True):
                total.set(b.add(total.get(), value) if promotes else value)

    def finish(self, release_previous: Callable[[], None]) -> list[list[Value]]:
        """This thread's sums, for each 64 rows."""
        if not self._design.promotes:
            self._b.do(hopper_ops.AwaitProducts(0))
            release_previous()
        return self._sums()

    def _sums(self) -> list[list[Value]]:
        return [[total.get() for total in slab] for slab in self._slabs]

    def _start_products(self, stage: Value, slabs: list[list[Value]]) -> list[list[Value]]:
        b, design = self._b, self._design
        depth, size = design.shape[2], design.inputs.bytes
        first = {role: self._descriptor(role, stage) for role in "ab"}

        def descriptor(role: str, outer: int, along_k: int) -> Value:
            return b.add(first[role], (outer * LINE + along_k * (size if design.k_major(role) else LINE)) // _UNIT)

        b.do(hopper_ops.FenceSums())
        for along_k in range(0, design.tile.bk, depth):
            for number, sums in enumerate(slabs):
                form = self._groups.columns, depth, design.inputs, design.sums
                operands = descriptor("a", number * SLAB, along_k), descriptor("b", 0, along_k)
                slabs[number] = b.emit_all(hopper_ops.WarpgroupMma(*form, design.layout, not sums), *operands, *sums)
        b.do(hopper_ops.CommitProducts())
        return slabs

    def _descriptor(self, role: str, stage: Value) -> Value:
        b = self._b
        address = b.apply("and", b.apply("div_u", b.add(stage, self._starts[role]), _UNIT), _ADDRESS_MASK)
        return b.apply("or", b.resize(address, I64), descriptor_bits(self._design.k_major(role)))
