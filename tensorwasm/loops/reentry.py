"""Lets a loop that calls the host now and then go back to the grid after each call.

Such a call is a side exit, but unlike a trap it does not end the loop. So the serial loop comes back to its guard, and
two rules keep the guard's cost in proportion to the loop's:

- After each attempt that gets nowhere, the serial loop runs twice as long before the next (exponential backoff).
- An attempt looks only a few times as far ahead as the last one got.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..analysis.loops import Loop
from ..analysis.slices import Scope
from ..ir.builder import Builder, Variable
from ..ir.core import Termination, Value, constant
from ..ir.types import I64
from .guards import GiveUpIf, ParallelRun
from .trips import MAX_TRIPS

_WINDOW_GROWTH = 8
_LEAST_WINDOW = 64  # times the fewest iterations that are worth a launch


class Reentry:
    """For one loop, which has a preheader. Plan it `from_anywhere`, then `build` the way back, then its guard."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._starts = [Value(param.type) for param in loop.header.params]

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
        self._patience = Variable(b, constant(I64, 1))  # serial iterations after the next attempt, should it fail
        self._window = Variable(b, constant(I64, MAX_TRIPS))
        guard = b.new_block()
        guard.params = list(self._starts)
        b.fall_into(guard, way_in.args)
        self._countdown = Variable(b, self._patience.get())
        self._patience.set(b.mul(self._patience.get(), 2))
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

    def run(
        self, run: ParallelRun, fewest: int, scope: Scope, count: Value, give_up_if: GiveUpIf
    ) -> tuple[Value, Sequence[Value]]:
        b = scope.b
        done, accumulators = run(scope, b.apply("min_u", count, self._window.get()), give_up_if)
        self._window.set(b.apply("max_u", b.mul(done, _WINDOW_GROWTH), _LEAST_WINDOW * fewest))
        is_short = b.apply("lt_u", done, fewest)
        self._countdown.set(b.select(is_short, self._countdown.get(), 1))
        self._patience.set(b.select(is_short, self._patience.get(), 1))
        return done, accumulators
