"""Runs a call's prologue on the host, which queues the kernels of one request after another and waits for none.

While the prologue is only arithmetic, the serial code need not run at all. Once it has passed a load or store, the
serial entry is queued before each request too. The prologue has shown that it will make that very request.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from .. import abi
from ..abi.host_programs import ACCESS
from ..abi.manifest import Entry, Manifest
from .launcher import Launcher
from .time_loops.replayer import Replayer

# The accesses that the host will go past. With more, a serial loop is running, and to follow it would take too long.
_FIRST_ACCESSES, _LATER_ACCESSES = 8, 64


class Prologue:
    """For one call of that `entry`. `serve` does what a request asks for, and gives the reply."""

    def __init__(
        self,
        manifest: Manifest,
        launcher: Launcher,
        replayer: Replayer,
        serve: Callable[[int, Sequence[int]], int],
        entry: Entry,
        args: Sequence[int],
    ) -> None:
        self._manifest, self._launcher, self._replayer, self._serve = manifest, launcher, replayer, serve
        self._entry, self._args = entry, args
        self._served = self._reply = self._accesses = 0
        self._accesses_before: dict[int, int] = {}  # each request, the last time that it was made
        self._was_whole = True
        self._has_entered = False
        self._first_waits = launcher.waits

    @property
    def needs_entry(self) -> bool:
        """Even if the prologue has come to the end of the call."""
        return self._has_entered or self._accesses > 0 or not self._served

    @property
    def resumption(self) -> tuple[int, int]:
        """How the entry is to go on, and the reply to its last request."""
        catch_up = abi.CATCH_UP + self._served - 1 if self._served else abi.START
        return abi.CARRY_ON if self._has_entered else catch_up, self._reply

    def serve(self, number: int, args: Sequence[int]) -> int | None:
        """None if the prologue is to leave the rest to the entry."""
        launcher, replayer = self._launcher, self._replayer
        # Only the entry looks for a trap between two loops, and it can only be told the last reply.
        if self._served and (not self._was_whole or launcher.may_trap):
            return None
        if number == ACCESS:
            self._accesses += 1
            return 0 if self._accesses <= (_LATER_ACCESSES if self._served else _FIRST_ACCESSES) else None
        is_loop = self._manifest.requests[number - 1].kind == "loop"
        if self._has_entered or self._accesses:
            # While a remainder changes, the count of its loop soon will, which only an elastic step would survive.
            is_steady = self._accesses_before.get(number) == self._accesses
            if launcher.has_deadline or any(is_steady or step.rows for step in replayer.coming_steps(number, args, 0)):
                return None
            self._accesses_before[number] = self._accesses
            self._enter()
        elif self._served and (replayer.takes_over(number, args, self._served) or self._would_wait(number, args)):
            return None
        elif not is_loop or args[0] == abi.INSPECT_FIRST:
            launcher.finish_deferred()  # a run-time test would take an earlier trap for its own
        if self._has_entered or self._has_waited:
            reply = replayer.record(number, args, 0, partial(self._serve, number, args))
        else:
            reply = self._serve(number, args)
        self._served, self._reply, self._was_whole = self._served + 1, reply, not is_loop or reply == args[abi.ROWS]
        return reply

    @property
    def _has_waited(self) -> bool:
        """Until it has, it does as well as a graph, and need not spend time on recording."""
        return self._launcher.waits != self._first_waits

    def _would_wait(self, number: int, args: Sequence[int]) -> bool:
        """Whether the host would wait for a test or a speculation in every period, which a graph does not."""
        return self._has_waited and any(step.waits for step in self._replayer.coming_steps(number, args, 0))

    def _enter(self) -> None:
        launcher, (resume, reply) = self._launcher, self.resumption
        launcher.finish_deferred()
        launcher.reserve_scratch(self._entry.scratch_bytes)
        launcher.queue_foreseen(self._entry, self._args, {abi.RESUME: resume, abi.REPLY: reply % 2**64})
        self._has_entered, self._accesses = True, 0
