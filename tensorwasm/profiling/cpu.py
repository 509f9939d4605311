"""Turns samples into the time that each loop takes on the CPU."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from ..hosted.sampling import Sample
from ..source_map import SourceMap

_SHORTEST_TIMED = 0.02  # seconds. In a shorter run the samples take longer than the code between them


class Loops:
    """Tells the loops of the source apart, of which a compiler makes many copies."""

    def __init__(self, places: SourceMap) -> None:
        self.places = places
        self.key = functools.cache(self._key)
        self.place = functools.cache(lambda offset: places.loop_place(self._start(offset)))
        self.around: dict[Hashable, int] = {}  # the loop that each was last seen to run in

    def _key(self, offset: int) -> Hashable:
        """Code in no loop, such as a loop that became a `memory.copy`, is known by its line if it has one."""
        if not self.places.loop_around(offset) and (place := self.place(offset)).line:
            return place.file, place.line
        return self.places.source_loop(self._start(offset))

    def _start(self, offset: int) -> int:
        """The compiler knows a loop by its first instruction, and a sample by the `loop` itself."""
        loop = self.places.loop_around(offset)
        return loop.start if loop else offset

    def charge(self, sample: Sample, parallel: Mapping[Hashable, float]) -> int:
        """Of the parallel loops that it is in, the one with the most time on the device, or the outermost.

        If there is none, the innermost that is the user's.
        """
        for outer, inner in zip(sample.loops, sample.loops[1:], strict=False):
            if self.key(outer) != self.key(inner):
                self.around[self.key(inner)] = outer
        if offloaded := [offset for offset in sample.loops if self.key(offset) in parallel]:
            return max(offloaded, key=lambda offset: parallel[self.key(offset)])
        inside_out = [*reversed(sample.loops), sample.offset]
        return next((offset for offset in inside_out if self.place(offset).is_users), inside_out[0])

    def totals(self, charges: Iterable[tuple[int | None, float]]) -> Counter[Hashable]:
        totals = Counter[Hashable]()
        for offset, amount in charges:
            if offset is not None:
                totals[self.key(offset)] += amount  # type: ignore[assignment]
        return totals


class Calibration:
    """Sampling slows a program down, so its times are scaled to those of a run with no samples."""

    def __init__(self, samples: Sequence[Sample], unsampled_seconds: float) -> None:
        self._is_timed = unsampled_seconds >= _SHORTEST_TIMED
        self._overhead = min((sample.seconds for sample in samples), default=0)
        self._scale = unsampled_seconds / (sum(map(self._weight, samples)) or 1)

    def _weight(self, sample: Sample) -> float:
        return max(sample.seconds - self._overhead, 0) if self._is_timed else sample.instructions

    def seconds(self, sample: Sample) -> float:
        return self._scale * self._weight(sample)
