"""Launches the stages of a distributed loop, which fill its temporaries. `loops/stages.py` says what they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, cycle

from ... import abi
from ...abi import traps
from ...abi.costs import WARP
from ...abi.loop_launch import CHUNKED, STAGE_LAUNCHES, StageLaunch
from ...abi.manifest import Request
from ..launcher import Launcher
from ..workspace import Workspace

_ALIGNMENT = 256
_SHORTEST_CHUNK = 32


class StageRunner:
    """For one request. The stages of some rows serve for fewer too, so they run only when more are asked for."""

    def __init__(self, launcher: Launcher, workspace: Workspace, request: Request, inputs: Sequence[int]) -> None:
        self._launcher, self._workspace, self._request, self._inputs = launcher, workspace, request, inputs
        self._rows = 0

    def run(self, rows: int) -> int | None:
        """Gives the reason if it could not. The module sees none of a stage's stores, and so none of its traps."""
        launch = self._request.loop_launch
        if not launch or not launch.stages or rows <= self._rows:
            return None
        sizes = (abi.round_up(size * abi.temporary_length(rows), _ALIGNMENT) for size in launch.temporaries)
        *starts, total = accumulate(sizes, initial=0)
        address = self._workspace.reserve("temporaries", total).address
        self._launcher.temporaries = {abi.temporary(n): address + start for n, start in enumerate(starts)}
        if not any(stage.may_give_up for stage in launch.stages):
            self._queue_all(launch.stages, rows)
        elif trap := self._launcher.attempt(partial(self._queue_all, launch.stages, rows)):
            return abi.CARRIED if trap.kind == traps.SPECULATION_FAILED else abi.UNMEASURED
        self._rows = rows
        return None

    def _queue_all(self, stages: Sequence[StageLaunch], rows: int) -> None:
        for stage in stages:
            self._queue(stage, rows)

    def _queue(self, stage: StageLaunch, rows: int) -> None:
        queue, args = self._launcher.queue_threads, [rows, 1, *self._inputs]
        first, *others = self._request.entries[stage.entry :]
        if stage.kind in CHUNKED:
            length = max(math.isqrt(rows), _SHORTEST_CHUNK)  # a thread takes each, and then one goes through them all
            entries, sizes = (first, *others)[: STAGE_LAUNCHES[stage.kind]], cycle((-(-rows // length), WARP))
            for entry, threads in zip(entries, sizes, strict=False):
                queue(entry, threads, [rows, length, *self._inputs], block=WARP)
            return
        if stage.kind != "scan":
            queue(first, rows if stage.kind == "map" else 1, args)
            return
        up, down, *_ = others
        queue(first, length := rows + 1, args)
        start = 0
        while length > abi.GRID_THREADS:
            end = abi.round_up(length, abi.GRID_THREADS)
            start, length = start + end, end // abi.GRID_THREADS
            queue(up, length, [length, start])
        queue(down, rows + 1, args)
