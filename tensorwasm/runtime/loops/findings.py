"""Judges a nest by the regions that it touches: are they within memory, and are its iterations independent?

The regions come from a closed form, which the host evaluates, or from the table that an inspector has filled in.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import NamedTuple

from ... import abi
from ...abi.host_programs import Evaluator
from ...abi.loop_launch import BoundedGroup, ClosedForm, GroupRules, Inspection
from ...abi.regions import Dimension, Region, Relation, are_independent, relate
from ..recording import MOVE_GRAIN

_SPARE_RUNS, _ROWS_FOR_A_RUN = 6, 256  # a split loop may have this many runs, plus one for each 256 rows
_MOST_SPLIT_ROWS = 1 << 31  # so that no thread's number wraps


class Footprint(NamedTuple):
    """An access group's bytes. They lie from `low` up to `high`, and each of the `regions` takes in all of them."""

    group: GroupRules
    low: int
    high: int
    regions: tuple[Region, ...]
    keeps_to_slots: bool = False  # of a cursor, so that no two iterations meet in it

    def may_meet(self, other: Footprint) -> bool:
        """They must be in the same memory."""
        return self.low < other.high and other.low < self.high

    def may_come_before(self, other: Footprint) -> bool:
        """Whether, in the serial order, it may reach some byte before the other does."""
        ways = Relation.FORWARD | Relation.SAME_ITERATION if self.group.since < other.group.until else Relation.FORWARD
        return all(relate(*pair) & ways for pair in zip(self.regions, other.regions, strict=False))

    def of_rows(self, rows: range) -> Footprint:
        """For a loop with one level, and more than one row."""
        regions = []
        for region in self.regions:
            ((step, _),) = region.outer
            regions.append(region._replace(base=region.base + rows.start * step, outer=_outer([step], [len(rows)])))
        return Footprint(self.group, *regions[0].bounds(), tuple(regions)) if regions else self


class Doubts(NamedTuple):
    """The addresses where iterations may meet, and whether any load is in doubt."""

    low: int
    high: int
    has_loads: bool


class FrameTable:
    """What the iterations do with their private copies of a stack frame."""

    def __init__(self, table: bytearray, grains: int) -> None:
        writers, are_read = struct.unpack_from(f"<{grains}I", table, abi.FRAME_WRITERS), table[-grains:]
        self.is_shared = any(writer and is_read for writer, is_read in zip(writers, are_read, strict=True))
        struct.pack_into("<I", table, abi.FRAME_IS_READ, any(are_read))
        struct.pack_into("<I", table, abi.FRAME_FIRST_WRITER, min(filter(None, writers), default=2**32 - 1))
        self.for_kernel = bytes(table).ljust(abi.round_up(len(table), MOVE_GRAIN), b"\0")
        used = (number for number, marks in enumerate(zip(writers, are_read, strict=True), start=1) if any(marks))
        self.used = Fraction(max(used, default=0), grains)  # the part up to the last grain that is reached


class Findings:
    """They hold for one set of counts, inputs and sizes of memory. `totals` has each of `abi.INSPECTOR_TOTALS`."""

    def __init__(
        self,
        totals: dict[str, int],
        footprints: Sequence[Footprint],
        memory_sizes: Sequence[int],
        frame: FrameTable | None = None,
        is_mispredicted: bool = False,
    ) -> None:
        self.totals = totals
        self.frame = frame
        self.is_mispredicted = is_mispredicted  # the first side exit is over a carried value
        self.independent: int | None = None  # iterations before the first conflict, by the last shadow-array test
        self.footprints = footprints
        self._memory_sizes = memory_sizes
        self._runs: dict[int, list[range] | None] = {}

    @property
    def version(self) -> int:
        if self.totals["misaligned_words"]:
            return abi.UNALIGNED
        return abi.IN_WORDS if self.totals["misaligned"] else abi.ALIGNED

    @cached_property
    def allows_warps(self) -> bool:
        """Lanes make a histogram's updates in any order, so its counters must be reached in no other way.

        A shadow-array test lets them be, within one iteration.
        """
        pairs = (pair for stores, array in self._written_arrays for pair in product(stores, array))
        if any(store.group.histogram != other.group.histogram and store.may_meet(other) for store, other in pairs):
            return False
        return not any(one.group.is_isolated_in_warps for one in self._meeting_stores)

    @cached_property
    def is_apart(self) -> bool:
        return not any(one.group.is_distant for one in self._meeting_stores)

    def admit(self, version: int, is_apart: bool) -> bool:
        """Whether teams may run all the iterations with that version of the kernel."""
        is_safe = not self.totals["side_exit"] and not self.objection and self.allows_warps
        return is_safe and version >= self.version and (self.is_apart or not is_apart)

    @cached_property
    def _meeting_stores(self) -> list[Footprint]:
        return [one for stores, array in self._written_arrays for one in array if any(map(one.may_meet, stores))]

    @cached_property
    def _written_arrays(self) -> list[tuple[list[Footprint], list[Footprint]]]:
        """The stores, and all the footprints, of each stretch of memory that is written. No two stretches overlap."""
        arrays: list[list[Footprint]] = []
        end = (-1, 0)  # a memory and an address
        for one in sorted(self.footprints, key=lambda one: (one.group.memory, one.low)):
            if (one.group.memory, one.low) >= end:
                arrays.append([])
            arrays[-1].append(one)
            end = max(end, (one.group.memory, one.high))
        return [(stores, array) for array in arrays if (stores := [one for one in array if one.group.writes])]

    @cached_property
    def objection(self) -> int | None:
        if any(one.low < 0 or one.high > self._memory_sizes[one.group.memory] for one in self.footprints):
            return abi.OUT_OF_BOUNDS
        return abi.OVERLAP if (self.frame and self.frame.is_shared) or any(self._conflicts()) else None

    @cached_property
    def doubts(self) -> Doubts | None:
        """None unless a shadow-array test can settle all that is against the iterations."""
        conflicts = list(self._conflicts(if_shadowed=True))
        if (self.frame and self.frame.is_shared) or not all(one.group.is_shadowed for c in conflicts for one in c):
            return None
        low = min(max(store.low, other.low) for store, other in conflicts)
        high = max(min(store.high, other.high) for store, other in conflicts)
        return Doubts(low, high, any(not other.group.writes for _, other in conflicts))

    def independent_runs(self, rows: int) -> list[range] | None:
        """Index-set splitting: cuts the rows wherever one would meet an earlier one of its run, if that is seldom."""
        if rows not in self._runs:
            self._runs[rows] = self._split(rows)
        return self._runs[rows]

    def run_length(self, rows: int) -> int:
        """So many rows are independent wherever they start. It is 0 unless all that meet move in step."""
        pairs = self._meeting_regions
        is_steady = pairs is not None and all(one.outer == other.outer for one, other in pairs)
        return _run_from(range(rows), pairs or []) if is_steady else 0

    @cached_property
    def _meeting_regions(self) -> list[tuple[Region, Region]] | None:
        """An inspector that has gone by what another run stores has seen the wrong addresses."""
        conflicts = list(self._conflicts())
        have_regions = all(one.regions and one.regions[0].outer for pair in conflicts for one in pair)
        if not have_regions or any(one.group.steers for one in self._meeting_stores):
            return None
        return [(store.regions[0], other.regions[0]) for store, other in conflicts]

    def _split(self, rows: int) -> list[range] | None:
        if rows > _MOST_SPLIT_ROWS or (pairs := self._meeting_regions) is None:
            return None
        runs: list[range] = []
        while rest := range(runs[-1].stop if runs else 0, rows):
            if len(runs) >= _SPARE_RUNS + rows // _ROWS_FOR_A_RUN:
                return None
            runs.append(rest[: max(_run_from(rest, pairs), 1)])
        # A row that is on its own may still break a rule, as where a promoted scalar is stored to.
        alone = ([one.of_rows(run) for one in self.footprints] for run in runs if len(run) == 1)
        return None if any(any(Findings(self.totals, own, self._memory_sizes)._conflicts()) for own in alone) else runs

    def _conflicts(self, if_shadowed: bool = False) -> Iterator[tuple[Footprint, Footprint]]:
        def is_isolated(one: Footprint) -> bool:
            return one.group.is_isolated or (if_shadowed and one.group.is_isolated_if_shadowed)

        for stores, array in self._written_arrays:
            is_plain = not any(is_isolated(one) or one.group.histogram or one.group.phase for one in array)
            if is_plain and _keep_to_their_rows(array):
                continue
            for store, other in product(stores, array):
                if not store.may_meet(other) or (other is store and store.keeps_to_slots):
                    continue
                if store.group.histogram or other.group.histogram:
                    is_safe = store.group.histogram == other.group.histogram
                elif is_isolated(store) or is_isolated(other):
                    is_safe = other is store
                elif store.group.phase != other.group.phase:
                    earlier, later = sorted((store, other), key=lambda one: one.group.phase)
                    is_safe = not later.may_come_before(earlier)
                else:
                    is_safe = any(map(are_independent, store.regions, other.regions))
                if not is_safe:
                    yield store, other


def _run_from(rows: range, pairs: Sequence[tuple[Region, Region]]) -> int:
    """For how many of the rows, from the first on, each pair keeps apart."""
    apart = (max(_rows_apart(one, other, rows), _rows_apart(other, one, rows)) for one, other in pairs)
    return min(apart, default=len(rows))


def _rows_apart(lower: Region, upper: Region, rows: range) -> int:
    """For how many of the rows, from the first on, all bytes of the one stay below all bytes of the other."""
    (step, _), (upper_step, _) = lower.outer[0], upper.outer[0]
    gap = upper.first_bounds()[0] - lower.first_bounds()[1] + (upper_step - step) * rows.start
    closing = max(step, 0) - min(upper_step, 0)
    return 0 if gap < 0 else gap // closing + 1 if closing else len(rows)


def _keep_to_their_rows(footprints: Sequence[Footprint]) -> bool:
    """One test that mostly saves testing each pair: whether their joint outline is independent of itself."""
    regions = [one.regions[0] for one in footprints if one.regions]
    if len(regions) < len(footprints) or any(region.outer != regions[0].outer for region in regions):
        return False
    lows, highs = zip(*(region.first_bounds() for region in regions), strict=True)
    outline = Region(min(lows), max(highs) - min(lows), regions[0].outer)
    return are_independent(outline, outline)


def evaluate_closed_form(
    form: ClosedForm, program: Evaluator, counts: Sequence[int], inputs: Sequence[int], memory_sizes: Sequence[int]
) -> Findings | None:
    """None if some inner loop cannot be counted. `loops/closed_form.py` builds the program."""
    totals = dict.fromkeys(abi.INSPECTOR_TOTALS, 0)
    reached: dict[tuple[int, ...], BoundedGroup] = {}  # by its results, which are mostly the same for every choice
    efforts = []
    for choices in range(1 << form.choices):
        if (results := program([choices, *counts, *inputs, *memory_sizes])) is None:
            return None
        (may_exit, longest, work, *measures), groups = form.split(results)
        totals["side_exit"] |= may_exit
        efforts.append((work, longest))
        for name, measure in zip(form.measures, measures, strict=True):
            totals[name] = max(totals[name], measure)
        for place, (bounded, (is_reached, *own)) in enumerate(zip(form.groups, groups, strict=True)):
            if is_reached:
                reached[place, *own] = bounded

    footprints = []
    for (_, base, width, *steps), bounded in reached.items():
        outer = _outer([_signed(step) for step in steps[: form.levels]], counts)
        pairs = zip(steps[form.levels :: 2], steps[form.levels + 1 :: 2], strict=True)
        inner = tuple([(_signed(stride), last + 1) for stride, last in pairs if stride and last])
        region = Region(base + bounded.offset, width, outer, inner)
        low, high = region.bounds()
        # An address wraps before its instruction's offset is added, so it must not be negative itself.
        footprints.append(Footprint(bounded.group, low if low >= bounded.offset else -1, high, (region,)))
        moves = 0
        for stride, _ in outer + inner:
            moves |= stride
        for start, size, grain in bounded.alignments:
            totals["misaligned"] |= (base + start | moves) % size
            totals["misaligned_words"] |= (base + start | moves) % grain
    totals = {name: _signed(total) for name, total in totals.items()}
    # Arrays seldom alias, so the quickest version of a loop is the one that will run.
    totals["work"], totals["longest"] = min((effort for effort in efforts if effort[0]), default=(0, 0))
    return Findings(totals, footprints, memory_sizes)


def read_table(
    table: bytes | bytearray,
    how: Inspection,
    counts: Sequence[int],
    memory_sizes: Sequence[int],
    frame: FrameTable | None,
) -> Findings:
    """`loops/address_ranges.py` says what an inspector's fields mean."""
    numbers = [number for (number,) in struct.iter_unpack("<q", table)]
    totals = dict(zip(abi.INSPECTOR_TOTALS, numbers, strict=False))
    totals["side_exit"], is_mispredicted = divmod(totals["side_exit"], 1 + how.flags_mispredictions)
    footprints = []
    for index, group in enumerate(how.groups):
        start = (abi.inspector_field(index, abi.INSPECTOR_FIELDS[0]) - abi.INSPECTOR) // 8
        fields = dict(zip(abi.INSPECTOR_FIELDS, numbers[start:], strict=False))
        whole, first, row = (_address_range(fields, name) for name in ("all", "first", "row"))
        if not whole:
            continue
        if group.has_cursor:
            fits_its_slot = first is not None and first[1] <= first[0]
            never_turns_back = row is not None and row[0] * row[1] >= 0
            footprints.append(Footprint(group, *whole, (), fits_its_slot and never_turns_back))
            continue
        outer, regions = _outer([fields[name] for name in abi.INSPECTOR_STEPS], counts), []
        if first:
            regions.append(Region(first[0], first[1] - first[0], outer))
        if first and row:
            regions.append(_in_every_row(Region(row[0], row[1] - row[0], outer), fields["period"], *whole))
        low, high = whole
        if frame and group.is_private and low >= 0:
            high = low + int((high - low) * frame.used)
        footprints.append(Footprint(group, low, high, tuple(regions)))
    return Findings(totals, footprints, memory_sizes, frame, bool(is_mispredicted))


def _outer(steps: Sequence[int], counts: Sequence[int]) -> tuple[Dimension, ...]:
    return tuple([(step, count) for step, count in zip(steps, counts, strict=False) if count > 1])


def _in_every_row(region: Region, period: int, low: int, high: int) -> Region:
    """Repeated at each multiple of the period that may put some of it between `low` and `high`."""
    start, end = region.bounds()
    first, last = (low - end) // period, (high - start) // period
    return region._replace(base=region.base + first * period, inner=((period, last - first + 1),))


def _address_range(fields: dict[str, int], name: str) -> tuple[int, int] | None:
    low, high = (fields[f"{name}_{end}"] % 2**64 for end in ("low", "high"))
    return (abi.INSPECTOR_BIAS - low, high - abi.INSPECTOR_BIAS) if low else None


def _signed(bits: int) -> int:
    return bits - (bits >> 63 << 64)
