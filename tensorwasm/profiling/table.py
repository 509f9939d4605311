"""A profile: the steps of a run, summed by source loop."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..diagnostics.places import Place
from ..runtime.costs.timeline import Event
from .advice import MANY_LAUNCHES, advise
from .cpu import Loops
from .steps import COPIES, OVERHEAD, Step

NOTABLE_SHARE = 0.05


@dataclass(frozen=True)
class Row:
    place: Place
    where: str
    seconds: float
    launches: int
    limit: str
    wasmtime_seconds: float
    remark: str
    advice: str


@dataclass(frozen=True)
class Profile:
    """`seconds` leaves out `copy_seconds`, the time to copy an export's arguments in and out."""

    device: str
    is_estimated: bool
    rows: Sequence[Row]  # from the longest down
    steps: Sequence[Step]
    loops: Loops
    wasmtime_seconds: float

    @property
    def seconds(self) -> float:
        return math.fsum(step.seconds for step in self.steps if step.offset is not None)

    @property
    def copy_seconds(self) -> float:
        return math.fsum(step.seconds for step in self.steps if step.offset is None)


def make_rows(
    steps: Sequence[Step], loops: Loops, wasmtime: Mapping[Hashable, float], remarks: Mapping[Hashable, str]
) -> list[Row]:
    """Code that is in no loop and has no remark gets a row only if it takes a notable share of the time."""
    by_loop = defaultdict[Hashable, list[Step]](list)
    for step in steps:
        if step.offset is not None:
            by_loop[loops.key(step.offset)].append(step)
    total, rows = math.fsum(step.seconds for own in by_loop.values() for step in own), []
    for key, own in by_loop.items():
        seconds = math.fsum(step.seconds for step in own)
        offset = own[0].offset or 0
        is_loop = bool(loops.places.loop_around(offset))
        if not is_loop and key not in remarks and seconds < NOTABLE_SHARE * total:
            continue
        places = [where for where, part in _ranked(own, lambda step: step.where) if part >= NOTABLE_SHARE * seconds]
        kernels = [step.event for step in own if step.event and step.event.kind == "kernel"]
        limit = _limit(own, kernels)
        remark = remarks.get(key, "it was not considered" if is_loop else "it is code in no loop")
        advice = advise(limit, remark, _serial_loop_around(key, loops, remarks), kernels)
        place = loops.place(offset)
        where, on_cpu = " and ".join(places), wasmtime.get(key, 0.0)
        rows.append(Row(place, where, seconds, len(kernels), limit, on_cpu, remark, advice))
    return sorted(rows, key=lambda row: -row.seconds)


def _limit(steps: Sequence[Step], kernels: Sequence[Event]) -> str:
    """The fixed cost of a few launches is nothing that a user could change, so a kernel's own limit says more."""
    if len(kernels) < MANY_LAUNCHES and any(
        step.where == "GPU" and step.limit not in (OVERHEAD, COPIES) for step in steps
    ):
        steps = [step for step in steps if step.limit != OVERHEAD]
    return _ranked(steps, lambda step: step.limit)[0][0]


def _ranked(steps: Iterable[Step], by: Callable[[Step], str]) -> list[tuple[str, float]]:
    seconds = defaultdict[str, float](float)
    for step in steps:
        seconds[by(step)] += step.seconds
    return sorted(seconds.items(), key=lambda item: -item[1])


def _serial_loop_around(key: Hashable, loops: Loops, remarks: Mapping[Hashable, str]) -> tuple[Place, str] | None:
    offset = loops.around.get(key)
    return None if offset is None else (loops.place(offset), remarks.get(loops.key(offset), ""))
