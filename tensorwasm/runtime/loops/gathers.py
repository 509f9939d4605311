"""Runs a loop that gathers or scatters with no inspector, and undoes it if that fails.

A loop is tried in this way only once its inspector has passed it whole, so a search that always ends early never is.
After each failure, the inspector must pass it twice as often as before. `loops/gathers.py` has the kernel.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from functools import partial

from ... import abi
from ...abi.manifest import Request
from ...errors import OutOfMemory
from ...support.records import changed
from ..context import Context
from ..launcher import Launcher
from ..workspace import Workspace
from .backup import Backup, stored_ranges
from .choice import Chooser, Nest
from .findings import Findings, Footprint
from .grids import Grids, Layout
from .inspectors import InspectorRunner, without

_WORD_BITS = 32
_MOST_INSPECTED = 4  # a time loop may go round so many arrays


def _hull(footprints: Sequence[Footprint]) -> Footprint | None:
    low, high = min((one.low for one in footprints), default=0), max((one.high for one in footprints), default=0)
    return Footprint(footprints[0].group, low, high, ()) if footprints else None


class GatherRunner:
    """For one loop."""

    def __init__(
        self, request: Request, context: Context, launcher: Launcher, workspace: Workspace, chooser: Chooser
    ) -> None:
        assert request.loop_launch and request.loop_launch.gather
        self._context, self._launcher, self._workspace = context, launcher, workspace
        self._how = how = request.loop_launch.gather
        self._entry = request.entries[how.entry]
        self._launch = changed(
            request.loop_launch,
            batch=how.batch,
            unroll_factor=how.unroll_factor,
            coarsening=how.coarsening,
            fits_any_block=how.coarsening == 1,
        )
        self._grids = Grids(launcher, chooser, self._launch)
        self._passes, self._passes_needed = 0, 1
        # Only the inspector can count loops whose bounds are loaded, and find where a scatter goes. The latest is last.
        self._inspected: deque[tuple[list[int], Findings]] = deque(maxlen=_MOST_INSPECTED)

    def note_pass(self, findings: Findings, inputs: Sequence[int]) -> None:
        """For one in which no two iterations met."""
        if self._how.grain or not findings.objection:
            self._passes += 1
            self._inspected.append((self._deciding(inputs), findings))

    def _deciding(self, inputs: Sequence[int]) -> list[int]:
        return without(inputs, self._launch.inspector.ignored if self._launch.inspector else ())

    def run(self, inspectors: InspectorRunner, counts: Sequence[int], inputs: Sequence[int]) -> bool:
        """Says if it has run all the iterations. If not, memory is as it was."""
        if not self._inspected or self._passes < self._passes_needed:
            return False
        findings, count = inspectors.evaluate(self._how.closed_form, counts, inputs), math.prod(counts)
        if not findings or findings.objection or findings.version != abi.ALIGNED:
            return False
        deciding = self._deciding(inputs)
        own = (found for earlier, found in reversed(self._inspected) if earlier == deciding)
        nest = Nest.of(counts, inspected := next(own, self._inspected[-1][1]))
        if not (shape := self._grids.shape_for(self._entry, nest, findings.allows_warps, findings.is_apart)):
            return False
        target = _hull([one for one in inspected.footprints if one.group.is_scattered])
        if self._how.grain and (not target or any(map(target.may_meet, findings.footprints))):
            return False
        memory, footprints = self._context.memories[0], [*findings.footprints, *filter(None, [target])]
        ranges = stored_ranges(footprints, self._how.ranges, memory.size)
        if not target and not self._grids.chooser.backup_pays(nest, sum(map(len, ranges))):
            return False  # a scatter's inspector would need as many bytes of marks
        ambients = {name: 0 for number in range(self._how.ranges) for name in abi.watched(number)}
        try:
            ambients |= self._marks(target) if target else {}
            backup = Backup(memory, self._workspace, self._launcher, ranges)
        except OutOfMemory:  # the inspector needs no room
            return False
        for number, span in enumerate(ranges):
            low, size, _ = abi.watched(number)
            ambients |= {low: span.start, size: len(span)}
        layout, ambients = Layout.of(self._launch, shape, findings, count), ambients | {abi.FIRST_ROW: 0}
        queue = partial(self._grids.queue, self._entry, range(count), inputs, layout, ambients)
        return not self._launcher.attempt(queue, partial(self._undo, backup))

    def _undo(self, backup: Backup) -> None:
        backup.restore()
        if self._launch.totals:
            self._launcher.start_totals(self._launch.totals)
        self._passes, self._passes_needed = 0, 2 * self._passes_needed

    def _marks(self, target: Footprint) -> dict[str, int]:
        """A clear bit for each whole grain."""
        grains = (target.high - target.low) // self._how.grain
        return {
            abi.MARKS: self._workspace.cleared("marks", abi.round_up(grains, _WORD_BITS) // 8, self._launcher),
            abi.MARKS_LOW: target.low,
            abi.MARKS_HIGH: target.low + grains * self._how.grain,
        }
