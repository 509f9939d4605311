"""What an inspector's threads note, and how it gets to the table in the context record. `abi` has the layout.

For each access group the table has up to three address ranges, which the host turns into regions:

| range | bounds |
|---|---|
| all | every byte that the group touches |
| first | the bytes of each iteration, moved back to the first iteration by the guessed steps |
| row | those, also moved by a multiple of the `period` into one row, for a group that goes down columns |

A store that follows a *cursor*, as in `if (keep) out[count++] = x`, has no steps. Each iteration then has a *slot*,
from where the cursor stands at its start to where it stands at its end. In that case `first` bounds how far the bytes
lie from each end of their slot, and `row` bounds how far the cursor moves. If it never turns back, and all bytes keep
to their slots, then no two iterations meet. That spares a filter the shadow-array test.

Each end is kept as the largest of some unsigned number, so that threads can merge theirs with one kind of atomic.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from .. import abi
from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Value, constant
from ..ir.types import I64, ElemType
from ..passes.state import Compilation
from .footprints import MAX_ADDRESS, MAX_STEP, Access, Footprint, misalignment


class Largest:
    """The largest unsigned number that any thread notes. The table starts at 0."""

    def __init__(self, b: Builder, offset: int) -> None:
        self._b = b
        self.offset = offset
        self.own = Variable(b, constant(I64, 0))
        self.is_noted = False

    def note(self, value: Value) -> None:
        self.is_noted |= value.bits != 0
        self.own.set(self._b.apply("max_u", self.own.get(), value))

    def read(self, context: Value) -> Value:
        return self._b.emit(ops.RawLoad(ElemType.I64, offset=self.offset, volatile=True), context)


def publish(b: Builder, numbers: Iterable[Largest]) -> None:
    """Most threads have nothing new, and loads, all in flight at once, are much cheaper than contended atomics."""
    if noted := [number for number in numbers if number.is_noted]:
        own = [number.own.get() for number in noted]
        with b.when(b.apply("ne", reduce(partial(b.apply, "or"), own), 0)):
            context = b.ambient(abi.CONTEXT)
            for number, value, seen in zip(noted, own, [number.read(context) for number in noted], strict=True):
                b.do(ops.RaiseMaximum(number.offset), value, seen)


class _Interval:
    """Signed bounds, both kept as the largest of something positive."""

    def __init__(self, b: Builder, group: int, name: str) -> None:
        self._b = b
        self.ends = [Largest(b, abi.inspector_field(group, f"{name}_{end}")) for end in ("low", "high")]

    def note(self, low: Value, high: Value) -> None:
        self.ends[0].note(self._b.sub(constant(I64, abi.INSPECTOR_BIAS), low))
        self.ends[1].note(self._b.add(high, abi.INSPECTOR_BIAS))


class AddressRanges:
    """Those of one access group, by its number in the table."""

    def __init__(
        self,
        c: Compilation,
        b: Builder,
        group: int,
        start: Value,
        steps: Sequence[Value],
        periods: Sequence[Value],
        has_cursor: bool,
    ) -> None:
        self._b = b
        self._slot: list[Value] = []  # of the current iteration
        self._start = b.apply("min_u", start, MAX_ADDRESS)
        self._steps = [b.apply("max_s", b.apply("min_s", step, MAX_STEP // 4), -MAX_STEP // 4) for step in steps]
        self._period = constant(I64, 0)
        longest_step = reduce(partial(b.apply, "max_u"), (_magnitude(b, step) for step in self._steps))
        for length in (_magnitude(b, period) for period in periods):
            counts = b.all(b.apply("gt_u", length, longest_step), b.apply("lt_u", length, MAX_STEP))
            self._period = b.emit(c.support("gcd", (I64, I64), (I64,), _gcd), self._period, b.select(counts, length, 0))
        self._group = group
        has_rows, moves = periods or has_cursor, any(step.bits != 0 for step in steps)
        names = ("all", "first", "row") if has_rows else ("all", "first") if moves else ("all",)
        self._intervals = {name: _Interval(b, group, name) for name in names}

    def note_cursor(self, before: Value, after: Value) -> None:
        """At the start of an iteration, as distances in bytes."""
        b = self._b
        self._intervals["row"].note(move := b.sub(after, before), move)
        self._slot = [b.apply("min_s", before, after), b.apply("max_s", before, after)]

    def note_access(self, place: Sequence[Value], access: Access) -> tuple[Value, Value]:
        """Gives its misalignment."""
        b = self._b
        address, length = (b.apply("min_u", b.resize(v, I64), MAX_ADDRESS) for v in (access.address, access.length))
        low = b.add(address, access.offset)
        self._note(place, (low, high := b.add(low, length)), (low, high), constant(I64, 0))
        return misalignment(b, low, constant(I64, 0), [(0, access.alignment, access.grain)])

    def note_loop(self, place: Sequence[Value], footprint: Footprint) -> None:
        self._note(place, (footprint.low, footprint.high), (footprint.first_low, footprint.first_high), footprint.speed)

    def note_all(self, footprint: Footprint, last: Value) -> None:
        """For a group of the grid's only loop, whose extremes are in its first and its last iteration."""
        b, zero = self._b, constant(I64, 0)
        with b.when(b.negate(footprint.is_sane)):
            self._intervals["all"].note(constant(I64, -1), zero)
        with b.when(footprint.is_sane):
            for number in (zero, last):
                moved = b.mul(number, footprint.step)
                ends = b.add(footprint.first_low, moved), b.add(footprint.first_high, moved)
                self._note([number], ends, ends, zero)

    def _note(self, place: Sequence[Value], whole: Sequence[Value], piece: Sequence[Value], speed: Value) -> None:
        """`whole` is made of copies of `piece`, `speed` bytes apart."""
        b = self._b
        self._intervals["all"].note(*whole)
        if self._slot:
            self._intervals["first"].note(*map(b.sub, whole, self._slot))
            return
        moved = b.add(*(b.mul(number, step) for number, step in zip(place, self._steps, strict=True)))
        if "first" in self._intervals:
            self._intervals["first"].note(*(b.sub(end, moved) for end in whole))
        if "row" in self._intervals:
            with b.when(b.apply("ne", self._period, 0)):
                is_column = b.apply("eq", b.apply("rem_u", speed, self._period), 0)
                low, high = (b.sub(b.select(is_column, *ends), moved) for ends in zip(piece, whole, strict=True))
                # Any multiple of the period would be right. The nearest to the start keeps the group together.
                distance = b.sub(low, self._start)
                half = b.apply("shr_u", self._period, 1)
                rounded = b.add(distance, b.select(b.apply("lt_s", distance, 0), b.sub(constant(I64, 0), half), half))
                rows = b.mul(b.apply("div_s", rounded, self._period), self._period)
                self._intervals["row"].note(b.sub(low, rows), b.sub(high, rows))

    def exceed(self, size: Value) -> Value:
        return self._b.apply("gt_u", self._intervals["all"].ends[1].own.get(), self._b.add(size, abi.INSPECTOR_BIAS))

    def publish(self) -> None:
        b = self._b
        publish(b, (end for interval in self._intervals.values() for end in interval.ends))
        with b.when(
            b.apply("eq", b.apply("or", *(b.emit(ops.GridQuery(q)) for q in ("thread_id.x", "block_id.x"))), 0)
        ):
            for name, value in zip(("period", *abi.INSPECTOR_STEPS), (self._period, *self._steps), strict=False):
                b.store(value, b.ambient(abi.CONTEXT), abi.inspector_field(self._group, name))

    @staticmethod
    def publish_fixed(b: Builder, group: int, footprint: Footprint) -> None:
        interval = _Interval(b, group, "all")
        interval.note(b.select(footprint.is_sane, footprint.low, -1), b.select(footprint.is_sane, footprint.high, 0))
        publish(b, interval.ends)


def _magnitude(b: Builder, value: Value) -> Value:
    return b.apply("max_s", value, b.sub(constant(I64, 0), value))


def _gcd(b: Builder, left: Value, right: Value) -> None:
    header = b.new_block([I64, I64])
    left, right = b.fall_into(header, [left, right])
    with b.when(b.apply("eq", right, 0)):
        b.return_(left)
    b.jump(header, [right, b.apply("rem_u", left, right)])
