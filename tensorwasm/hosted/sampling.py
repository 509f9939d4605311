"""A sampling profiler for the CPU's part of a run.

Each loop and function advances a clock by its size in instructions, and calls the host when that passes a limit. So a
run of any length gets its samples, at the same places each time. A loop marks itself while it is in a call, and a
sample's stack is those marks.
"""

from __future__ import annotations

import bisect
import contextlib
import time
from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from ..abi.declarations import Function
from ..wasm.writer import const, op
from . import mailbox
from .bodies import Body, Construct
from .edits import BLOCK, END, SAMPLE, Edit, HostAccess
from .sites import CUSTOM_OPS

_SHORTEST, _LONGEST, _SHARE = 64, 4_000_000, 100  # instructions between samples, and as a part of those so far


class Scope(NamedTuple):
    """A loop, the part of a function that is in no loop, or a call of `matmul`."""

    offset: int
    parent: int | None  # the number of the loop around it, in the same function
    is_loop: bool


class Sample(NamedTuple):
    loops: tuple[int, ...]  # the offsets of those that were running, from the outermost in
    offset: int  # of the innermost scope
    instructions: int  # since the sample before
    seconds: float


def ticks(body: Body, scopes: list[Scope], host: HostAccess) -> Iterator[Edit]:
    """Adds the function's scopes to the list."""
    numbers = {loop: len(scopes) + 1 + place for place, loop in enumerate(body.loops)}
    outermost = [loop for loop in body.loops if not loop.loop]
    scopes.append(Scope(body.function.start, None, False))
    yield _tick(body.instructions[0][0], len(scopes) - 1, len(body.instructions) - _size(outermost), host)
    for loop, number in numbers.items():
        scopes.append(Scope(body.instructions[loop.start][0], numbers[loop.loop] if loop.loop else None, True))
        yield _tick(body.span(loop.start)[1], number, _size([loop]) - _size(loop.inner), host)

    starts = [loop.start for loop in body.loops]
    for position in body.calls:
        around: Construct | None = body.loops[at - 1] if (at := bisect.bisect(starts, position)) else None
        while around and around.end < position:
            around = around.loop
        (start, end), (_, (name, _, _), callee) = body.span(position), body.instructions[position]
        if name == "call" and _is_matmul(body.module.declarations.functions[callee]):  # it takes time, and no ticks
            scopes.append(Scope(start, None, False))
            yield Edit(end, end, const("i32", len(scopes) - 1) + host.call(SAMPLE))
        if around and not name.startswith("return"):
            mark = mailbox.calling_since(numbers[around])
            yield Edit(start, start, host.store("i64", mark, host.load("i64", mailbox.CLOCK)))
            yield Edit(end, end, host.store("i64", mark, const("i64", 0)))


def _is_matmul(function: Function) -> bool:
    source = function.imported
    return bool(source and source.module == CUSTOM_OPS and source.name.startswith("matmul."))


def _size(loops: Sequence[Construct]) -> int:
    return sum(loop.end - loop.start for loop in loops)


def _tick(offset: int, number: int, size: int, host: HostAccess) -> Edit:
    is_early = host.load("i64", mailbox.CLOCK) + host.load("i64", mailbox.NEXT_SAMPLE) + op("i64.lt_s")
    sample = const("i32", number) + host.call(SAMPLE) + END
    return Edit(offset, offset, host.add(mailbox.CLOCK, size) + BLOCK + is_early, sample)


class Sampler:
    """The host's side."""

    def __init__(self, scopes: Sequence[Scope], box: mailbox.Mailbox) -> None:
        self._scopes, self._box = scopes, box
        self._loops = [number for number, scope in enumerate(scopes) if scope.is_loop]
        self.restart()

    def restart(self) -> None:
        self.samples: list[Sample] = []
        self._jitter = Random(0)  # or the samples could fall in step with a loop
        self._box[mailbox.CLOCK] = self._box[mailbox.NEXT_SAMPLE] = self._clock = 0
        self._time = time.perf_counter()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start, before = time.perf_counter(), self._time
        try:
            yield
        finally:
            self._time = before + time.perf_counter() - start

    def take(self, number: int) -> None:
        seconds, clock = time.perf_counter() - self._time, self._box[mailbox.CLOCK]
        marks = self._box.marks(len(self._scopes))
        calling = sorted(filter(marks.__getitem__, self._loops), key=marks.__getitem__)
        loops = tuple(offset for scope in (*calling, number) for offset in self._loops_around(scope))
        self.samples.append(Sample(loops, self._scopes[number].offset, clock - self._clock, seconds))
        interval = min(max(clock // _SHARE, _SHORTEST), _LONGEST)
        self._box[mailbox.NEXT_SAMPLE] = clock + self._jitter.randint(interval // 2, interval * 3 // 2)
        self._clock, self._time = clock, time.perf_counter()

    def _loops_around(self, number: int | None) -> list[int]:
        offsets = []
        while number is not None and (scope := self._scopes[number]).is_loop:
            offsets.append(scope.offset)
            number = scope.parent
        return offsets[::-1]
