"""Lets the serial loop come to its guard in the middle, where to ask at its start is not enough, or is too soon.

A call of the host is a side exit, but unlike a trap it does not end the loop. So the serial loop *comes back* to its
guard, and two rules keep the guard's cost in proportion to the loop's:

- After each attempt that gets nowhere, the serial loop runs twice as long before the next (exponential backoff).
- An attempt looks only a few times as far ahead as the last one got.

The count of a search is only a bound, and one that is entered again and again, as in a tokeniser, may well end at once.
So unless the last one went far, there is a *delay*: the serial loop first runs for as long as a launch would take.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..analysis.loops import Loop
from ..analysis.slices import Scope
from ..ir.builder import Builder, Variable
from ..ir.core import Termination, Value, constant
from ..ir.types import I64
from .guards import GiveUpIf, ParallelRun, RunResult
from .trips import MAX_TRIPS

_WINDOW_GROWTH = 8
_LEAST_WINDOW = 64  # times the fewest iterations that are worth a launch


class Delay(NamedTuple):
    """In iterations. What a search has learnt lasts as long as the call of its function."""

    break_even: int  # so many pay for a launch
    first: int  # before the first attempt of a call


class Reentry:
    """For one loop, which has a preheader. Plan it `from_anywhere`, then `build` the way back, then its guard."""

    def __init__(self, loop: Loop, comes_back: bool) -> None:
        self._loop, self._comes_back = loop, comes_back
        self._starts = [Value(param.type) for param in loop.header.params]
        self.delay: Delay | None = None

    @contextmanager
    def from_anywhere(self) -> Iterator[None]:
        """Hides what the loop starts with, so that a plan holds from any iteration on."""
        (way_in,) = self._loop.entry_edges
        first, way_in.args = way_in.args, list(self._starts)
        try:
            yield
        finally:
            way_in.args = first

    def build(self, b: Builder) -> None:
        """`b.block` is the preheader. The loop gets a new one, which its back edges may lead to as well."""
        loop, (way_in,) = self._loop, self._loop.entry_edges
        jump = b.block.insts.pop()
        b.offset = jump.offset
        # The serial iterations after the next attempt, should it fail. With 0 there is no other.
        self._patience = Variable(b, constant(I64, self._comes_back))
        self._window = Variable(b, constant(I64, MAX_TRIPS))
        preheader, b.block = b.block, b.function.entry
        self._delay = Variable(b, constant(I64, self.delay.first if self.delay else 0))
        b.block = preheader
        self._countdown = Variable(b, self._delay.get() if self.delay else constant(I64, 0))
        if self.delay:
            b.leave_if(b.apply("ne", self._countdown.get(), 0), loop.header, way_in.args)

        guard = b.new_block()
        guard.params = list(self._starts)
        b.fall_into(guard, way_in.args)
        # An attempt that gives up goes straight to the serial loop, so each expects to fail.
        self._countdown.set(self._patience.get())
        self._patience.set(b.mul(self._patience.get(), 2))
        if self.delay:
            self._delay.set(b.add(b.mul(self._delay.get(), 2), self.delay.break_even))
        way_in.args = list(self._starts)
        guard.insts.append(jump)

        b.block = latch = b.new_block(start.type for start in self._starts)
        for edge in loop.back_edges:
            edge.target = latch
        self._countdown.set(b.sub(self._countdown.get(), 1))
        b.leave_if(b.apply("eq", self._countdown.get(), 0), guard, latch.params)
        b.jump(loop.header, latch.params)
        if loop.header.termination is Termination.COUNTED:  # it has a second exit now
            loop.header.termination = Termination.FINITE

    def run(self, run: ParallelRun, fewest: int, scope: Scope, count: Value, give_up_if: GiveUpIf) -> RunResult:
        b = scope.b
        done, accumulators = run(scope, b.apply("min_u", count, self._window.get()), give_up_if)
        if self._comes_back:
            self._window.set(b.apply("max_u", b.mul(done, _WINDOW_GROWTH), _LEAST_WINDOW * fewest))
            is_short = b.apply("lt_u", done, fewest)
            self._countdown.set(b.select(is_short, self._countdown.get(), 1))
            self._patience.set(b.select(is_short, self._patience.get(), 1))
        if self.delay:
            self._delay.set(b.select(b.apply("lt_u", done, self.delay.break_even), self._delay.get(), 0))
        return done, accumulators
