"""A copy of all that a speculative launch may store to, so that the launch can be undone."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from ... import abi
from ..growable import Growable
from ..launcher import Launcher
from ..recording import Move
from ..workspace import Workspace
from .findings import Footprint

_ALIGNMENT = 16  # of a range


class Backup:
    """Saves these ranges, which lie one after another in the copy, from the `starts` on. Raises OutOfMemory."""

    def __init__(self, memory: Growable, workspace: Workspace, launcher: Launcher, ranges: list[range]) -> None:
        *self.starts, self.size = accumulate(map(len, ranges), initial=0)
        saved = workspace.reserve("saved", self.size)
        self._returns = []
        for span, start in zip(ranges, self.starts, strict=True):
            launcher.move(Move(saved, start, len(span), memory.buffer, span.start))
            self._returns.append(Move(memory.buffer, span.start, len(span), saved, start))

    def restore(self) -> None:
        for move in self._returns:
            move.run()


def stored_ranges(footprints: Sequence[Footprint], most: int, memory_size: int) -> list[range]:
    """No two overlap. If there are too many, the nearest are joined."""
    stores = sorted((max(one.low, 0), min(one.high, memory_size)) for one in footprints if one.group.writes)
    ranges: list[range] = []
    for low, high in ((low - low % _ALIGNMENT, abi.round_up(high, _ALIGNMENT)) for low, high in stores if low < high):
        joined = ranges.pop() if ranges and low <= ranges[-1].stop else range(low, high)
        ranges.append(range(joined.start, max(joined.stop, high)))
    while len(ranges) > most:
        at = min(range(1, len(ranges)), key=lambda at: ranges[at].start - ranges[at - 1].stop)
        ranges[at - 1 : at + 1] = [range(ranges[at - 1].start, ranges[at].stop)]
    return ranges
