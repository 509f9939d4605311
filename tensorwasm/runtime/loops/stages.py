"""Launches the stages of a distributed loop, which fill its temporaries. `loops/stages.py` says what they are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate

from ... import abi
from ...abi import traps
from ...abi.costs import WARP
from ...abi.loop_launch import StageLaunch
from ...abi.manifest import Request
from ...errors import Trap
from ..launcher import Launcher
from ..workspace import Workspace

_ALIGNMENT = 256
_SHORTEST_CHUNK = 32


class StageRunner:
    """For one request. The stages of some rows serve for fewer too, so they run only when more are asked for."""

    def __init__(self, launcher: Launcher, workspace: Workspace, request: Request, inputs: Sequence[int]) -> None:
        self._launcher, self._workspace, self._request, self._inputs = launcher, workspace, request, inputs
        self._rows = 0

    def cover(self, rows: int) -> bool:
        """Says if it could. A stage stores nothing that the module can see, so its traps do not count."""
        launch = self._request.loop_launch
        if not launch or not launch.stages or rows <= self._rows:
            return True
        sizes = (abi.round_up(size * abi.temporary_length(rows), _ALIGNMENT) for size in launch.temporaries)
        *starts, total = accumulate(sizes, initial=0)
        address = self._workspace.reserve("temporaries", total).address
        self._launcher.temporaries = {abi.temporary(n): address + start for n, start in enumerate(starts)}
        try:
            for stage in launch.stages:
                self._queue(stage, rows)
            self._launcher.finish()
        except Trap as trap:
            if trap.kind == traps.TIMEOUT:
                raise
            return False
        self._rows = rows
        return True

    def _queue(self, stage: StageLaunch, rows: int) -> None:
        queue, args = self._launcher.queue_threads, [rows, 1, *self._inputs]
        first, *others = self._request.entries[stage.entry :]
        if stage.kind == "chunked":
            length = max(math.isqrt(rows), _SHORTEST_CHUNK)  # one thread takes each, and one goes from each to the next
            queue(first, -(-rows // length), [rows, length, *self._inputs], block=WARP)
            queue(others[0], 1, [rows, length, *self._inputs])
            return
        if stage.kind != "scan":
            queue(first, rows if stage.kind == "map" else 1, args)
            return
        up, down, *_ = others
        queue(first, length := rows + 1, args)
        start = 0
        while length > WARP:
            end = abi.round_up(length, WARP)
            start, length = start + end, end // WARP
            queue(up, length, [length, start])
        queue(down, rows + 1, args)
