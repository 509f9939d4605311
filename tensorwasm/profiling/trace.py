"""Writes a profile in the Trace Event format, which Perfetto opens."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from .steps import Step
from .table import Profile

_TRACKS = ("CPU", "copies", "kernels")
_TRACK_OF = {"wait": 0, "upload": 1, "download": 1, "kernel": 2}
_MICROSECONDS = 1e6


def trace_of(profile: Profile) -> dict[str, Any]:
    title = f"{profile.device} (estimated)" if profile.is_estimated else profile.device
    names = [{"name": "process_name", "ph": "M", "pid": 1, "args": {"name": title}}]
    names += [
        {"name": "thread_name", "ph": "M", "pid": 1, "tid": number, "args": {"name": name}}
        for number, name in enumerate(_TRACKS, start=1)
    ]
    return {"traceEvents": [*names, *_slices(profile)], "otherData": {"estimated": profile.is_estimated}}


def _slices(profile: Profile) -> Iterator[dict[str, Any]]:
    """One after another, since nothing in a run overlaps. Neighbouring samples of one loop are joined."""

    def identity(numbered: tuple[int, Step]) -> object:
        number, step = numbered
        return number if step.event else (step.where, profile.loops.key(step.offset or 0))

    now = 0.0
    for _, group in itertools.groupby(enumerate(profile.steps), identity):
        steps = [step for _, step in group]
        (offset, where, limit, _, event), length = steps[0], _MICROSECONDS * sum(step.seconds for step in steps)
        source = "the arguments" if offset is None else str(profile.loops.place(offset))
        kind = event.kind if event else "cpu" if where == "CPU" else "kernel"
        details: dict[str, object] = {"source": source, "limit": limit}
        details |= (
            {name: value for name, value in (("entry", event.name), ("bytes", event.bytes)) if value} if event else {}
        )
        name = source if kind in ("cpu", "kernel") else kind
        track = 1 + _TRACK_OF.get(kind, 0)
        yield {"name": name, "cat": kind, "ph": "X", "pid": 1, "tid": track, "ts": now, "dur": length, "args": details}
        now += length
