"""Launches inspectors and shadow-array tests, and remembers findings that depend only on their arguments."""

from __future__ import annotations

from collections.abc import Sequence

from ... import abi
from ...abi import traps
from ...abi.loop_launch import Inspection, ShadowTest
from ...abi.manifest import Entry
from ...errors import OutOfMemory, Trap
from ..context import Context
from ..device import Device
from ..launcher import Launcher
from .findings import Doubts, Findings, FrameTable

MOST_STRIDING_THREADS = 1 << 17  # where each thread ends with atomics; about what a large GPU holds at once
FEW_ITERATIONS = 1 << 14  # with fewer, lanes that idle cost nothing
_FEWEST_THREADS = 1 << 11  # so few cost nothing, and a batch would only make them take longer
_WARP = 32
_MARK_BYTES = 4
_MOST_REMEMBERED = 256


class InspectorRunner:
    def __init__(self, device: Device, context: Context, launcher: Launcher) -> None:
        self._device = device
        self._context = context
        self._launcher = launcher
        self._remembered: dict[tuple[str, tuple[int, ...]], Findings] = {}  # the least recently used comes first

    def measure(self, entry: Entry, how: Inspection, count: int, inputs: Sequence[int]) -> Findings | Trap:
        """An inspector stores nothing, so a trap in it only means that the real loop must be left to find out."""
        key = entry.name, (count, *inputs, *(memory.size for memory in self._context.memories))
        findings = self._remembered.pop(key, None) or self._launch(entry, how, count, inputs)
        if how.is_repeatable and isinstance(findings, Findings):
            self._remembered[key] = findings
            if len(self._remembered) > _MOST_REMEMBERED:
                del self._remembered[next(iter(self._remembered))]
        return findings

    def _launch(self, entry: Entry, how: Inspection, count: int, inputs: Sequence[int]) -> Findings | Trap:
        table = bytearray(abi.inspector_field(len(how.groups), abi.INSPECTOR_FIELDS[0]) - abi.INSPECTOR)
        lanes = _WARP if how.uses_warps and count < FEW_ITERATIONS else 1
        threads = min(max(-(-count // how.batch), min(count, _FEWEST_THREADS)) * lanes, MOST_STRIDING_THREADS)
        self._context.record.write(abi.INSPECTOR, bytes(len(table)))
        pad = bytearray(abi.frame_table_bytes(how.grains))
        if how.grains:
            self._context.record.write(abi.FRAME_TABLE, bytes(pad))
        try:
            self._launcher.launch_threads(entry, threads, [count, lanes, *inputs])
        except Trap as trap:
            if trap.kind == traps.TIMEOUT:
                raise
            return trap
        self._context.record.read(abi.INSPECTOR, memoryview(table))
        if how.grains:
            self._context.record.read(abi.FRAME_TABLE, memoryview(pad))
        return Findings(table, how, FrameTable(pad, how.grains) if how.grains else None)

    def shadow_test(self, entry: Entry, how: ShadowTest, doubts: Doubts, count: int, inputs: Sequence[int]) -> int:
        """How many iterations come before the first that conflicts with an earlier one. 0 if it cannot tell."""
        low, high = doubts.low - doubts.low % how.grain, doubts.high
        try:
            marks = self._device.allocate(-(-(high - low) // how.grain) * _MARK_BYTES)
        except OutOfMemory:
            return 0
        ambients, answer = {abi.MARKS: marks.address, abi.MARKS_LOW: low, abi.MARKS_HIGH: high}, bytearray(8)
        lanes = _WARP if how.uses_warps and count < FEW_ITERATIONS else 1
        self._context.record.write(abi.FIRST_CONFLICT, bytes(answer))
        try:
            for is_marking in (True, False) if doubts.has_loads else (True,):
                ambients[abi.IS_MARKING] = is_marking
                self._launcher.launch_threads(entry, count * lanes, [count, lanes, *inputs], ambients)
        except Trap as trap:
            if trap.kind == traps.TIMEOUT:
                raise
            return 0
        finally:
            marks.free()
        self._context.record.read(abi.FIRST_CONFLICT, memoryview(answer))
        return min(int.from_bytes(answer, "little") ^ 0xFFFF_FFFF, count)
