"""Builds the kernel that compares iterations element by element, where address ranges cannot tell them apart.

This is the shadow-array test of Rauchwerger and Padua (LRPD, 1995), made before the loop runs. A table has a mark for
each grain of what is written. In a first launch each store leaves the number of its iteration there, and the earliest
stays. In a second, each load looks. To find another iteration's mark is a conflict, and the first one is reported.

The inspector has already shown that every iteration is whole and in bounds. A load that steers either kernel may follow
a store of its own iteration, which they have not made. For such a load, the iteration's own mark is a conflict too.

In a distributed loop, a mark also has the rank of its store within the iteration. A load that a stage makes conflicts
only with a store that would have come before it.

Where stores conflict only with each other, the last must win. Then the latest mark stays, and the loop's kernel makes
only the stores that find their own (`keep_last_writes`).
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from .. import abi
from ..abi.loop_launch import EARLY
from ..ir import ops
from ..ir.builder import Builder, Variable, rewrite
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I32, I64, INTEGER_OF_BYTES, PRED, ElemType
from ..ir.words import from_words, to_words
from ..passes.state import Compilation
from .address_ranges import Largest, publish
from .footprints import Access, AccessGroup, Footprint
from .plan import Plan
from .traversal import Shortcut, Traversal

_MARK = 4  # bytes for the complement of an iteration's number, so that the earliest is the largest and 0 is none
_KEEP_LARGEST = ops.RawAtomic("max_u", ElemType.I32)

_Marks = Literal["any", "earlier", "foreign"]  # those that an access conflicts with; the last are other iterations'


class ShadowKernel(Traversal[Access]):
    """It follows the `accesses`, and the `fixed` groups, which are only read."""

    def __init__(
        self,
        c: Compilation,
        plan: Plan,
        kernel: Function,
        accesses: Sequence[Access],
        fixed: Sequence[AccessGroup],
        stale: Container[Inst],
        grain: int,
        skips: Mapping[Inst, int],
        shortcuts: Sequence[Shortcut[Access]],
    ) -> None:
        super().__init__(c.module, plan, kernel, shortcuts, skips)
        self._c, b = c, self.b
        self._accesses = {(access.inst, access.writes) for access in accesses}
        self._fixed, self._stale, self._grain = fixed, stale, grain
        self._shared = {inst for shortcut in shortcuts if shortcut.groups is None for inst in shortcut.insts}
        self._keeps_latest = b.apply("ne", b.ambient(abi.MARKS_LATEST), 0)
        self.rank_bits = rank_bits(plan)
        self._own = self._mark(0)
        self._conflict = Largest(b, abi.FIRST_CONFLICT)

    def _mark(self, rank: int) -> Value:
        b = self.b
        number = b.apply("shl", b.resize(self.threads.first, I32), self.rank_bits)
        return b.select(self._keeps_latest, b.add(number, 1 << self.rank_bits), b.apply("xor", b.add(number, rank), -1))

    def build(self) -> None:
        b, threads, done = self.b, self.threads, self.b.new_block()
        with b.when(b.apply("eq", threads.first, 0)):
            for group in self._fixed:
                footprint = Footprint(self.plan.evolution, threads.scope.extended(), group, constant(I64, 1))
                self._touch(footprint.low, footprint.high, None, in_warp=True)
        with b.when(threads.has_work()):
            self.visit(threads.scope, threads.first)
        b.jump(done)
        b.block = self.side_exit
        self._conflict.note(b.select(self._keeps_latest, constant(I64, abi.PARTIAL_MARK), b.resize(self._own, I64)))
        b.fall_into(done)
        publish(b, [self._conflict])

    def note_access(self, original: Inst, access: Access) -> None:
        if (original, access.writes) in self._accesses:
            b = self.b
            start = b.add(b.resize(access.address, I64), access.offset)
            in_warp = access.length.bits is None and original not in self._shared
            self._touch(start, b.add(start, b.resize(access.length, I64)), replace(access, inst=original), in_warp)

    def note_loop(self, group: Access, footprint: Footprint, trips: Value) -> None:
        b = self.b
        trips = b.select(b.apply("eq", footprint.step, 0), constant(I64, 1), trips)
        first, step = self._share(group.inst not in self._shared)
        with b.when(_is_due(b, footprint.low, footprint.high, group.writes)), b.count(first, trips, step) as number:
            moved = b.mul(number, footprint.step)
            start, end = b.add(footprint.first_low, moved), b.add(footprint.first_high, moved)
            self._touch(start, end, group, in_warp=False)

    def _share(self, in_warp: bool) -> tuple[Value, Value]:
        """Where a thread starts and how it steps, in work that all the lanes of its warp come to alike, or not."""
        return (self.threads.lane, self.threads.lanes) if in_warp else (constant(I64, 0), constant(I64, 1))

    def _touch(self, start: Value, end: Value, access: Access | None, in_warp: bool) -> None:
        """A fixed group has no access."""
        own = self._mark(self.plan.order[access.inst][not access.writes]) if access and self.rank_bits else self._own
        touch = _Touch(bool(access and access.writes), self._conflicting(access), self._grain, self.rank_bits)
        call = self._c.support(touch.name, (I64, I64, I32, I64, I64), (I64,), touch.build)
        self._conflict.note(self.b.emit(call, start, end, own, *self._share(in_warp)))

    def _conflicting(self, access: Access | None) -> _Marks:
        if not access or (not access.writes and access.inst in self._stale):
            return "any"
        return "earlier" if self.plan.phase_of(access) == EARLY else "foreign"


class _Touch(NamedTuple):
    """A function that marks the grains of one access, or looks at their marks, and gives its first conflict or 0."""

    writes: bool
    conflicting: _Marks
    grain: int
    rank_bits: int

    @property
    def name(self) -> str:
        return f"{'mark' if self.writes else 'look'}_{self.conflicting}_{self.grain}_{self.rank_bits}"

    def build(self, b: Builder, start: Value, end: Value, own: Value, lane: Value, step: Value) -> None:
        conflict, shift = Variable(b, constant(I64, 0)), self.grain.bit_length() - 1
        with b.when(_is_due(b, start, end, self.writes)):
            if self.writes:
                keeps_latest = b.apply("ne", b.ambient(abi.MARKS_LATEST), 0)
                is_partial = b.apply("ne", b.apply("and", start, self.grain - 1), 0)
                conflict.set(b.select(b.all(keeps_latest, is_partial), constant(I64, abi.PARTIAL_MARK), 0))
            low, high = b.ambient(abi.MARKS_LOW), b.ambient(abi.MARKS_HIGH)
            first = b.apply("shr_u", b.sub(b.apply("max_u", start, low), low), shift)
            after = b.apply("shr_u", b.sub(b.add(b.apply("min_u", end, high), self.grain - 1), low), shift)
            with b.count(b.add(first, lane), after, step) as number:
                pointer = b.add(b.ambient(abi.MARKS), b.mul(number, _MARK))
                mark = b.emit(_KEEP_LARGEST, pointer, own) if self.writes else b.load(I32, pointer)
                later = b.select(self._conflicts(b, mark, own), b.apply("min_u", mark, own), 0)
                conflict.set(b.apply("max_u", conflict.get(), b.resize(later, I64)))
        b.return_(conflict.get())

    def _conflicts(self, b: Builder, mark: Value, own: Value) -> Value:
        """If there is a mark at all."""
        if self.conflicting == "any":
            return constant(PRED, 1)
        if self.conflicting == "earlier":
            return b.apply("gt_u", mark, own)
        return b.apply("ge_u", b.apply("xor", mark, own), 1 << self.rank_bits)


def _is_due(b: Builder, start: Value, end: Value, writes: bool) -> Value:
    is_its_launch = b.apply("ne" if writes else "eq", b.ambient(abi.IS_MARKING), 0)
    is_marked = b.apply("lt_u", start, b.ambient(abi.MARKS_HIGH)), b.apply("gt_u", end, b.ambient(abi.MARKS_LOW))
    return b.all(is_its_launch, *is_marked)


def rank_bits(plan: Plan) -> int:
    return (2 * len(plan.order)).bit_length() if plan.is_distributed else 0


def keep_last_writes(plan: Plan, grain: int, body: Function) -> None:
    """Makes each store go grain by grain, unless a later iteration has marked it. The body then takes its number."""
    body.params.append(number := Value(I64))
    elem, bits = INTEGER_OF_BYTES[grain], rank_bits(plan)

    def store_if_last(b: Builder, inst: Inst) -> list[Value]:
        op, (address, value) = inst.op, inst.args
        assert isinstance(op, ops.StoreUnified)
        low, high, own = b.ambient(abi.MARKS_LOW), b.ambient(abi.MARKS_HIGH), b.add(b.resize(number, I32), 1)
        words = to_words(b, value)
        for at in range(0, op.size, grain):
            distance, done = b.sub(b.add(b.resize(address, I64), op.offset + at), low), b.new_block()
            with b.when(b.apply("lt_u", distance, b.sub(high, low))):
                mark = b.load(I32, b.add(b.ambient(abi.MARKS), b.mul(b.apply("div_u", distance, grain), _MARK)))
                b.leave_if(b.apply("ne", mark, b.apply("shl", own, bits)), done)
            part = from_words(b, elem.scalar, words[at // 4 :][: max(grain // 4, 1)])
            b.do(op.but(elem=elem, lanes=1, offset=op.offset + at), address, b.apply("shr_u", part, at % 4 * 8))
            b.fall_into(done)
        return []

    rewrite(plan.iteration.module, body, ops.StoreUnified, store_if_last)
