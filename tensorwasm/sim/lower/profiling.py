"""The code that a function gains for the profile. What it tracks stays in host registers until the function stops."""

from __future__ import annotations

from collections.abc import Iterator

from ..native.dialect import WORD
from ..native.lone import count_access, count_run
from ..native.state import Chain, Segment, Thread, Use, Warp
from .builder import Builder, Recorder
from .value import Value


def _declare(b: Builder, name: str, value: Value) -> None:
    b.lines.append(f"{name} = alloca i64")
    b.store(name, 0, value)


class Logger(Recorder):
    """Writes the log that `native.replay` reads."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._depth = b.load("%thread", Thread.OFFSETS["depth"])
        _declare(b, "%log", b.load("%thread", Thread.OFFSETS["log"]))

    def enter(self, segment: Segment) -> None:
        """An access whose guard is false leaves its word zero."""
        b = self._b
        self._start, size = b.load("%log"), (1 + segment.use_count) * WORD
        b.store("%log", 0, self._start + size)
        b.store(self._start, 0, self._depth + segment.address)
        for index in range(segment.use_count):
            if segment.uses[index].is_guarded:
                b.store(self._start, (1 + index) * WORD, b.constant(0))
        self._offsets = iter(range(WORD, size, WORD))

    def access(self, address: Value) -> None:
        self._b.store(self._start, next(self._offsets), address)

    def stop(self) -> None:
        self._b.set_field("log", self._b.load("%log"))


class LoneCounter(Recorder):
    """Counts on the spot, with `native.lone`, for a thread that has its warp to itself."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._profile, self._warp, self._chain = map(b.field, ("launch.profile", "warp", "warp.chain"))
        self._totals = {
            "%steps": (self._chain, Chain.OFFSETS["steps"]),
            "%instructions": (self._warp, Warp.OFFSETS["instructions"]),
        }
        for name, place in self._totals.items():
            _declare(b, name, b.load(*place))
        self._guarded: list[Use] = []  # the accesses of the instruction that was lowered last

    def enter(self, segment: Segment) -> None:
        b = self._b
        b.store("%steps", 0, b.load("%steps") + segment.steps)
        b.store("%instructions", 0, b.load("%instructions") + segment.instructions)
        self._weight = b.call(count_run, self._profile, segment.address)
        self._uses: Iterator[Use] = (segment.uses[index] for index in range(segment.use_count))

    def access(self, address: Value) -> None:
        use = next(self._uses)
        self._count(use, address)
        if use.is_guarded:
            self._guarded.append(use)

    def skip(self) -> None:
        for use in self._guarded:
            self._count(use, 0)
        self._guarded.clear()

    def stop(self) -> None:
        for name, place in self._totals.items():
            self._b.store(*place, self._b.load(name))

    def _count(self, use: Use, address: Value | int) -> None:
        constants = use.space, use.way, use.size, use.is_awaited, use.opens_round
        self._b.call(count_access, self._profile, self._warp, self._chain, address, self._weight, *constants)
