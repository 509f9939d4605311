"""Evaluates closed forms, launches inspectors and shadow-array tests, and remembers the findings that stay true."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from functools import partial

from ... import abi
from ...abi.costs import WARP
from ...abi.host_programs import Evaluator, evaluator
from ...abi.loop_launch import ClosedForm, Inspection, ShadowTest
from ...abi.manifest import Entry
from ...errors import Trap
from ..context import Context
from ..launcher import Launcher
from ..recording import MOVE_GRAIN, Move
from ..workspace import Workspace
from .findings import Doubts, Findings, FrameTable, evaluate_closed_form, read_table

MOST_STRIDING_THREADS = 1 << 17  # where each thread ends with atomics; about what a large GPU holds at once
FEW_ITERATIONS = 1 << 14  # with fewer, lanes that idle cost nothing
_FEWEST_THREADS = 1 << 11  # so few cost nothing, and a batch would only make them take longer
_MARK_BYTES = 4
_MOST_REMEMBERED = 256


def in_batches(count: int, batch: int) -> int:
    """The threads for so many iterations."""
    return max(-(-count // batch), min(count, _FEWEST_THREADS))


def without(inputs: Sequence[int], ignored: Container[int]) -> list[int]:
    return [bits for place, bits in enumerate(inputs) if place not in ignored]


class InspectorRunner:
    def __init__(self, context: Context, launcher: Launcher, workspace: Workspace) -> None:
        self._workspace = workspace
        self._context = context
        self._launcher = launcher
        self.passed: set[str] = set()  # the shadow-array tests that have found no conflict at some time
        self._programs: dict[int, Evaluator] = {}  # by the identity of a closed form, which the manifest keeps alive
        self._remembered: dict[tuple[int, ...], Findings] = {}  # the least recently used comes first

    def evaluate(self, form: ClosedForm, counts: Sequence[int], inputs: Sequence[int]) -> Findings | None:
        if id(form) not in self._programs:
            self._programs[id(form)] = evaluator(form.program)
        sizes = self._memory_sizes()
        key = id(form), *counts, *inputs, *sizes
        findings = self._remembered.pop(key, None)
        if findings := findings or evaluate_closed_form(form, self._programs[id(form)], counts, inputs, sizes):
            self._remember(key, findings)
        return findings

    def measure(self, entry: Entry, how: Inspection, counts: Sequence[int], inputs: Sequence[int]) -> Findings | Trap:
        """An inspector stores nothing, so a trap in it only means that the real loop must be left to find out."""
        key = id(how), *counts, *without(inputs, how.ignored), *self._memory_sizes()
        findings = self._remembered.pop(key, None) or self._launch(entry, how, counts, inputs)
        if how.is_repeatable and isinstance(findings, Findings):
            self._remember(key, findings)
        return findings

    def _memory_sizes(self) -> list[int]:
        return [memory.size for memory in self._context.memories]

    def _remember(self, key: tuple[int, ...], findings: Findings) -> None:
        self._remembered[key] = findings
        if len(self._remembered) > _MOST_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]

    def _launch(self, entry: Entry, how: Inspection, counts: Sequence[int], inputs: Sequence[int]) -> Findings | Trap:
        count = math.prod(counts)
        table_end = abi.inspector_field(len(how.groups), abi.INSPECTOR_FIELDS[0])
        end = abi.FRAME_TABLE + abi.frame_table_bytes(how.grains) if how.grains else table_end
        lanes = WARP if how.uses_warps and count < FEW_ITERATIONS else 1
        threads = min(in_batches(count, how.batch) * lanes, MOST_STRIDING_THREADS)
        found = self._find(partial(self._launcher.queue_threads, entry, threads, [count, lanes, *inputs]), end)
        if isinstance(found, Trap):
            return found
        frame = found[abi.FRAME_TABLE - abi.INSPECTOR : end - abi.INSPECTOR]
        frames = FrameTable(bytearray(frame), how.grains) if how.grains else None
        return read_table(found[: table_end - abi.INSPECTOR], how, counts, self._memory_sizes(), frames)

    def _find(self, queue: Callable[[], None], end: int) -> bytes | Trap:
        """What those launches leave in a clear table, up to that offset in the record."""
        size = abi.round_up(end - abi.INSPECTOR, MOVE_GRAIN)
        self._launcher.move(Move(self._context.record, abi.INSPECTOR, size))
        return self._launcher.inspect(queue, size)

    def shadow_test(self, entry: Entry, how: ShadowTest, doubts: Doubts, count: int, inputs: Sequence[int]) -> int:
        """How many iterations come before the first that conflicts with an earlier one. 0 if it cannot tell."""
        found = self._mark(entry, how, doubts, count, inputs, keeps_latest=False)
        return min((found[0] ^ 0xFFFF_FFFF) >> how.rank_bits, count) if found else 0

    def last_writers(
        self, entry: Entry, how: ShadowTest, doubts: Doubts, count: int, inputs: Sequence[int]
    ) -> dict[str, int] | None:
        """The ambients of the kernel that goes by the marks; none if no stores conflict. None if marks will not do."""
        match self._mark(entry, how, doubts, count, inputs, keeps_latest=True):
            case (conflict, ambients) if conflict != abi.PARTIAL_MARK:
                return ambients if conflict else {}
        return None

    def _mark(
        self, entry: Entry, how: ShadowTest, doubts: Doubts, count: int, inputs: Sequence[int], keeps_latest: bool
    ) -> tuple[int, dict[str, int]] | None:
        """Gives what the kernel has left at FIRST_CONFLICT, and where its marks are."""
        low, high = doubts.low - doubts.low % how.grain, abi.round_up(doubts.high, how.grain)
        if count + 1 << how.rank_bits >= 1 << 32:
            return None
        marks = self._workspace.cleared("marks", (high - low) // how.grain * _MARK_BYTES, self._launcher)
        ambients = {abi.MARKS: marks, abi.MARKS_LOW: low, abi.MARKS_HIGH: high, abi.MARKS_LATEST: keeps_latest}
        lanes = WARP if how.uses_warps and count < FEW_ITERATIONS else 1

        def queue() -> None:
            for is_marking in (True, False) if doubts.has_loads else (True,):
                ambients[abi.IS_MARKING] = is_marking
                self._launcher.queue_threads(entry, count * lanes, [count, lanes, *inputs], ambients)

        found = self._find(queue, abi.FIRST_CONFLICT + 8)
        return None if isinstance(found, Trap) else (int.from_bytes(found, "little"), ambients)
