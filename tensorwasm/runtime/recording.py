"""What the host has done to serve one request, in a form that the device can repeat. See `time_loops/replayer.py`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..abi.manifest import Entry
from .device import Buffer, Shape

MOVE_GRAIN = 8  # bytes


@dataclass
class Queued:
    """A launch, with the `ambients` that its caller gave.

    If it has an `undo`, it is tentative: a trap in it is not the module's, and calls only for that.
    """

    entry: Entry
    grid: Shape
    block: Shape
    args: Sequence[int]
    ambients: Mapping[str, int]
    shared_bytes: int
    undo: Callable[[], None] | None = field(default=None, compare=False)
    is_foreign: bool = False  # it is no kernel of the loop's own, but a matmul's


class Move(NamedTuple):
    """Fills some bytes of a buffer from another, from the host, or else with zeros. They are whole grains."""

    target: Buffer
    to: int
    size: int
    source: Buffer | bytes | None = None
    start: int = 0

    def run(self) -> None:
        if self.source is None:
            self.target.zero(self.to, self.size)
        elif isinstance(self.source, bytes):
            self.target.write(self.to, self.source)
        else:
            self.target.copy_from(self.source, self.size, start=self.start, to=self.to)


class Reading(NamedTuple):
    """The start of the inspector's table, which the host has gone by. Nothing of the module's has changed before it."""

    record: Buffer
    data: bytes


Action = Queued | Move | Reading


@dataclass
class Recording:
    """Unless it `is_whole`, the host has waited for something else, or an attempt has failed."""

    actions: list[Action] = field(default_factory=list)
    is_whole: bool = True
