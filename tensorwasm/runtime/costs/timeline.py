"""What a device has done, in order, and how long each step took or is estimated to take."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from ...sim import LaunchStats
    from .cost_model import Limit

Kind = Literal["kernel", "upload", "download", "wait"]
COPY, ZERO = "copy", "zero"  # the names of the driver's own kernels, which move and clear bytes on the device
COMPARE = "compare"  # the kernel of `Device.compare`


class Event(NamedTuple):
    kind: Kind
    name: str  # of a kernel's entry; empty for the other kinds
    seconds: float  # a kernel's include the cost of launching it
    limit: Limit | None  # what bounds a kernel. A GPU does not say
    offset: int | None  # in the Wasm, of the loop or other request that was being served
    bytes: int  # that were copied or cleared
    launch: LaunchStats | None  # the simulator's record of a kernel


@dataclass
class Timeline:
    is_estimated: bool  # or else the seconds were measured on a GPU
    events: list[Event] = field(default_factory=list)
    offset: int | None = None  # for the events that are added next

    @property
    def seconds(self) -> float:
        return math.fsum(event.seconds for event in self.events)

    def add(
        self,
        kind: Kind,
        seconds: float,
        name: str = "",
        size: int = 0,
        limit: Limit | None = None,
        launch: LaunchStats | None = None,
    ) -> None:
        self.events.append(Event(kind, name, seconds, limit, self.offset, size, launch))
