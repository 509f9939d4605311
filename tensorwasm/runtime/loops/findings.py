"""Judges a nest by the footprints that its inspector has measured: are they in bounds, and independent?"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ... import abi
from ...abi.loop_launch import InspectedGroup, Inspection


class _Span(NamedTuple):
    low: int
    high: int

    def overlaps(self, other: _Span) -> bool:
        return self.low < other.high and other.low < self.high

    def joint_width(self, other: _Span, shift: int = 0) -> int:
        return max(self.high, other.high + shift) - min(self.low, other.low + shift)


@dataclass(frozen=True)
class _Footprint:
    """Every address is in `first` plus so many of each of the `steps`; and in `row` plus those and some `period`s."""

    stream: InspectedGroup
    whole: _Span
    first: _Span | None
    row: _Span | None
    steps: tuple[int, ...]
    period: int

    def shares_bytes_with(self, other: _Footprint) -> bool:
        return self.stream.memory == other.stream.memory and self.whole.overlaps(other.whole)

    def keeps_step_with(self, other: _Footprint, counts: Sequence[int]) -> bool:
        """Whether each iteration has bytes of its own, which hold all that it touches through either."""
        if self.steps != other.steps or not self.first or not other.first:
            return False
        if self._tiled(self.first.joint_width(other.first), counts) is not None:
            return True
        if self.period != other.period or not self.row or not other.row:
            return False
        shift = round((self.row.low - other.row.low) / self.period) * self.period
        width = self._tiled(self.row.joint_width(other.row, shift), counts)
        return width is not None and width <= self.period

    def _tiled(self, width: int, counts: Sequence[int]) -> int | None:
        """The width of all iterations' bytes, if each step clears all that the shorter steps cover."""
        for step, count in sorted(zip(map(abs, self.steps), counts, strict=True)):
            if count > 1 and step < width:
                return None
            width += step * (count - 1)
        return width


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
        self.for_kernel = bytes(table)


class Findings:
    def __init__(self, table: bytes | bytearray, how: Inspection, pad: FrameTable | None = None) -> None:
        self.pad = pad
        self.independent: int | None = None  # how many iterations come before the first conflict, by the last trace
        numbers = [number for (number,) in struct.iter_unpack("<q", table)]
        self.totals = dict(zip(abi.INSPECTOR_TOTALS, numbers, strict=False))
        self.totals["stop"], self.is_mispredicted = divmod(self.totals["stop"], 1 + how.flags_mispredictions)
        self._footprints = []
        for index, stream in enumerate(how.groups):
            start = (abi.inspector_field(index, abi.INSPECTOR_FIELDS[0]) - abi.INSPECTOR) // 8
            fields = dict(zip(abi.INSPECTOR_FIELDS, numbers[start:], strict=False))
            whole, first, row = (_span(fields, name) for name in ("all", "first", "row"))
            if whole:
                steps = tuple(fields[name] for name in abi.INSPECTOR_STEPS)
                self._footprints.append(_Footprint(stream, whole, first, row, steps, fields["period"]))

    @property
    def version(self) -> int:
        if self.totals["misaligned_words"]:
            return abi.UNALIGNED
        return abi.IN_WORDS if self.totals["misaligned"] else abi.ALIGNED

    @property
    def allows_warps(self) -> bool:
        return not any(self._meets_a_store(one) for one in self._footprints if one.stream.is_isolated_in_warps)

    @property
    def is_apart(self) -> bool:
        return not any(self._meets_a_store(one) for one in self._footprints if one.stream.is_distant)

    def _meets_a_store(self, one: _Footprint) -> bool:
        return any(other.stream.writes and one.shares_bytes_with(other) for other in self._footprints)

    def objection(self, memory_sizes: Sequence[int], counts: Sequence[int]) -> int | None:
        if any(f.whole.low < 0 or f.whole.high > memory_sizes[f.stream.memory] for f in self._footprints):
            return abi.OUT_OF_BOUNDS
        return abi.OVERLAP if (self.pad and self.pad.is_shared) or any(self._clashes(counts)) else None

    def doubts(self, counts: Sequence[int]) -> Doubts | None:
        """Gives None unless a trace can settle all that is against the iterations."""
        clashes = list(self._clashes(counts, if_shadowed=True))
        if (self.pad and self.pad.is_shared) or not all(one.stream.is_shadowed for pair in clashes for one in pair):
            return None
        low = min(max(written.whole.low, other.whole.low) for written, other in clashes)
        high = max(min(written.whole.high, other.whole.high) for written, other in clashes)
        return Doubts(low, high, any(not other.stream.writes for _, other in clashes))

    def _clashes(self, counts: Sequence[int], if_shadowed: bool = False) -> Iterator[tuple[_Footprint, _Footprint]]:
        for written in (footprint for footprint in self._footprints if footprint.stream.writes):
            for other in filter(written.shares_bytes_with, self._footprints):
                groups = written.stream, other.stream
                if written.stream.histogram or other.stream.histogram:
                    is_safe = written.stream.histogram == other.stream.histogram
                elif any(stream.is_isolated or (if_shadowed and stream.is_isolated_if_shadowed) for stream in groups):
                    is_safe = other is written
                else:
                    is_safe = written.keeps_step_with(other, counts)
                if not is_safe:
                    yield written, other


def _span(fields: dict[str, int], name: str) -> _Span | None:
    low, high = (fields[f"{name}_{end}"] % 2**64 for end in ("low", "high"))
    return _Span(abi.INSPECTOR_BIAS - low, high - abi.INSPECTOR_BIAS) if low else None
