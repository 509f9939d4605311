"""Runs a nest as a wavefront, and undoes it if that fails. `loops/wavefront.py` says how its kernel works."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ... import abi
from ...abi import traps
from ...abi.costs import WARP
from ...abi.manifest import Entry, Request
from ..context import Context
from ..launcher import Launcher
from ..workspace import Workspace
from .backup import Backup, stored_ranges
from .findings import Findings
from .inspectors import without

_WIDER_SKEWS = (4, 16)  # to try in turn, after the compiler's guess
_MOST_REMEMBERED = 256


class WavefrontRunner:
    def __init__(self, context: Context, launcher: Launcher, workspace: Workspace) -> None:
        self._context, self._launcher, self._workspace = context, launcher, workspace
        self._skews: dict[str, int] = {}  # that last worked for each entry
        self._checked: dict[tuple[object, ...], int] = {}  # the skew, for arguments that need no checking again

    def run(self, request: Request, findings: Findings, rows: int, inputs: Sequence[int]) -> int | None:
        """Gives the reason if it has not run. Memory is then as it was."""
        launch, entry, memory = request.loop_launch, request.entries[0], self._context.memories[0]
        assert launch and launch.wavefront
        how = launch.wavefront
        key = entry.name, rows, *without(inputs, how.ignored), *(each.size for each in self._context.memories)
        ranges = stored_ranges(findings.footprints, how.ranges, memory.size)
        promoted = (one for one in findings.footprints if one.group.is_promoted)
        if any(one.low < span.stop and span.start < one.high for one in promoted for span in ranges):
            return abi.OVERLAP  # even if it has been checked, since the key leaves out the address of such a scalar
        ambients = {abi.SPARE_STAMPS: 0} | {name: 0 for number in range(how.ranges) for name in abi.watched(number)}
        if skew := self._checked.get(key):
            self._queue(entry, rows, skew, inputs, ambients | {abi.IS_CHECKED: False})
            self._launcher.vouch()
            return None

        backup = Backup(memory, self._workspace, self._launcher, ranges)

        def undo() -> None:
            backup.restore()
            if launch.totals:
                self._launcher.start_totals(launch.totals)

        first = self._skews.get(entry.name, how.skew)
        for skew in (first, *(wider for wider in _WIDER_SKEWS if wider > first)):
            grains = backup.size // how.grain
            stamps = self._workspace.cleared("stamps", (grains + rows) * abi.STAMP_BYTES, self._launcher)
            ambients[abi.SPARE_STAMPS] = stamps + grains * abi.STAMP_BYTES
            for number, (span, start) in enumerate(zip(ranges, backup.starts, strict=True)):
                values = span.start, len(span), stamps + start // how.grain * abi.STAMP_BYTES
                ambients.update(zip(abi.watched(number), values, strict=True))
            queue = partial(self._queue, entry, rows, skew, inputs, ambients | {abi.IS_CHECKED: True})
            if not (trap := self._launcher.attempt(queue, undo)):
                self._remember(entry.name, key if how.is_repeatable else None, skew)
                return None
            if trap.kind != traps.OUT_OF_ORDER:
                return abi.NOT_A_WAVEFRONT
        return abi.OVERLAP

    def _queue(self, entry: Entry, rows: int, skew: int, inputs: Sequence[int], ambients: dict[str, int]) -> None:
        ambients[abi.PROGRESS] = self._workspace.cleared("progress", 4 * (1 + -(-rows // WARP)), self._launcher)
        self._launcher.queue_threads(entry, rows, [rows, skew, *inputs], ambients, block=WARP)

    def _remember(self, entry: str, key: tuple[object, ...] | None, skew: int) -> None:
        self._skews[entry] = skew
        if key:
            self._checked[key] = skew
        if len(self._checked) > _MOST_REMEMBERED:
            del self._checked[next(iter(self._checked))]
