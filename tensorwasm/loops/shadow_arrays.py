"""Builds the kernel that compares iterations element by element, where address ranges cannot tell them apart.

This is the shadow-array test of Rauchwerger and Padua (LRPD, 1995), made before the loop runs. A table has a mark for
each grain of what is written. In a first launch each store leaves the number of its iteration there, and the earliest
stays. In a second, each load looks. To find another iteration's mark is a conflict, and the first one is reported.

The inspector has already shown that every iteration is whole and in bounds. A load that steers either kernel may follow
a store of its own iteration, which they have not made. For such a load, the iteration's own mark is a conflict too.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from .. import abi
from ..ir import ops
from ..ir.core import Function, Inst, Module, Value, constant
from ..ir.types import I32, I64, ElemType
from .address_ranges import Largest, publish
from .footprints import Access, AccessGroup, Footprint
from .plan import Plan
from .traversal import Shortcut, Traversal

_MARK = 4  # bytes for the complement of an iteration's number, so that the earliest is the largest and 0 is none


class ShadowKernel(Traversal[Access]):
    """It follows the `accesses`, and the `fixed` groups, which are only read."""

    def __init__(
        self,
        module: Module,
        plan: Plan,
        kernel: Function,
        accesses: Sequence[Access],
        fixed: Sequence[AccessGroup],
        stale: Container[Inst],
        grain: int,
        shortcuts: Sequence[Shortcut[Access]],
    ) -> None:
        super().__init__(module, plan, kernel, shortcuts)
        b = self.b
        self._accesses = {(access.inst, access.writes) for access in accesses}
        self._fixed, self._stale, self._grain = fixed, stale, grain
        self._shared = {inst for shortcut in shortcuts if shortcut.groups is None for inst in shortcut.insts}
        self._low, self._high = b.ambient(abi.MARKS_LOW), b.ambient(abi.MARKS_HIGH)
        self._is_marking = b.apply("ne", b.ambient(abi.IS_MARKING), 0)
        self._own = b.apply("xor", b.resize(self.threads.first, I32), -1)
        self._conflict = Largest(b, abi.FIRST_CONFLICT)

    def build(self) -> None:
        b, threads, done = self.b, self.threads, self.b.new_block()
        with b.when(b.apply("eq", threads.first, 0)):
            for group in self._fixed:
                footprint = Footprint(self.plan.evolution, threads.scope.extended(), group, constant(I64, 1))
                self._touch(footprint.low, footprint.high, writes=False, is_stale=True, in_warp=True)
        with b.when(threads.has_work()):
            self.visit(threads.scope, threads.first)
        b.jump(done)
        b.block = self.side_exit
        self._conflict.note(b.resize(self._own, I64))
        b.fall_into(done)
        publish(b, [self._conflict])

    def note_access(self, original: Inst, access: Access) -> None:
        if (original, access.writes) in self._accesses:
            b, is_stale = self.b, not access.writes and original in self._stale
            start = b.add(b.resize(access.address, I64), access.offset)
            in_warp = access.length.bits is None and original not in self._shared
            self._touch(start, b.add(start, b.resize(access.length, I64)), access.writes, is_stale, in_warp)

    def note_loop(self, group: Access, footprint: Footprint, trips: Value) -> None:
        b, is_stale = self.b, not group.writes and group.inst in self._stale
        trips = b.select(b.apply("eq", footprint.step, 0), constant(I64, 1), trips)
        first, step = self._share(group.inst not in self._shared)
        with b.when(self._is_due(footprint.low, footprint.high, group.writes)), b.count(first, trips, step) as number:
            moved = b.mul(number, footprint.step)
            start, end = b.add(footprint.first_low, moved), b.add(footprint.first_high, moved)
            self._touch(start, end, group.writes, is_stale, in_warp=False)

    def _share(self, in_warp: bool) -> tuple[Value, Value]:
        """Where a thread starts and how it steps, in work that all the lanes of its warp come to alike, or not."""
        return (self.threads.lane, self.threads.lanes) if in_warp else (constant(I64, 0), constant(I64, 1))

    def _is_due(self, start: Value, end: Value, writes: bool) -> Value:
        b = self.b
        is_its_launch = self._is_marking if writes else b.negate(self._is_marking)
        return b.all(is_its_launch, b.apply("lt_u", start, self._high), b.apply("gt_u", end, self._low))

    def _touch(self, start: Value, end: Value, writes: bool, is_stale: bool, in_warp: bool) -> None:
        b, shift = self.b, self._grain.bit_length() - 1
        with b.when(self._is_due(start, end, writes)):
            first = b.apply("shr_u", b.sub(b.apply("max_u", start, self._low), self._low), shift)
            after = b.apply("shr_u", b.sub(b.add(b.apply("min_u", end, self._high), self._grain - 1), self._low), shift)
            lane, step = self._share(in_warp)
            with b.count(b.add(first, lane), after, step) as number:
                pointer = b.add(b.ambient(abi.MARKS), b.mul(number, _MARK))
                mark = (
                    b.emit(ops.RawAtomic("max_u", ElemType.I32), pointer, self._own) if writes else b.load(I32, pointer)
                )
                later = b.apply("min_u", mark, self._own)
                self._conflict.note(
                    b.resize(later if is_stale else b.select(b.apply("ne", mark, self._own), later, 0), I64)
                )
