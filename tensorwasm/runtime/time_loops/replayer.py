"""Records how the host serves a call's requests, and leaves those that repeat to the device.

A request can be replayed if serving it only queued the loop's own kernels: the host did not wait, copy or clear. It may
have waited to see a speculation pass, since a trap ends a graph too. What the host did then depends only on the
request's *key*: its number, and the arguments that the host has looked at. Those are the version and the counts, and
any inputs that a test on the host has read. The other inputs, such as a step's number or a coefficient, only pass
through to the kernel, and may change from one sweep to the next.
"""

from __future__ import annotations

import math
import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from ... import abi
from ...abi import traps
from ...abi.costs import BLOCK_REGISTERS
from ...abi.declarations import VALUE_BYTES
from ...abi.manifest import Entry, Manifest, Request
from ...errors import DeviceError, Trap, warn
from ..context import Context
from ..device import Device, Launch, LoadedModule, LoopGraph
from ..launcher import Launcher, Queued
from ..ptx_text import PtxText
from ..workspace import Workspace
from .chaining import NOBODY, STATE, Chain, Key, Step
from .periods import LONGEST_PERIOD, coming_period

_FIRST_REQUESTS = 4  # that the host serves for the entry in any case
_PROLOGUE_REQUESTS = 64  # and for a prologue, before it looks for a period
# Long serial code takes seconds to assemble again, which only many sweeps repay: one for each so many bytes of its PTX.
_SHORT_SERIAL_BYTES, _BYTES_FOR_A_REQUEST = 1 << 20, 4
_GRAPH_SECONDS = 0.5  # nothing can stop a graph, so it ends about this often, and Ctrl-C takes effect
_MOST_STEPS = 1 << 30
_MOST_KNOWN, _MOST_GRAPHS = 1024, 16
_REGISTERS = 64
_WORD = 2**64 - 1


class Watcher(Protocol):
    """Judges a call while it runs."""

    def check(self) -> None:
        """Before each request that the host sees. It may end the call with a trap."""

    def headroom(self) -> float:
        """How long the call may go on without a check, as a multiple of the time that it has taken so far."""


class Replayer:
    def __init__(
        self, ptx: str, manifest: Manifest, device: Device, context: Context, launcher: Launcher, workspace: Workspace
    ) -> None:
        self._ptx, self._manifest, self._device, self._context = ptx, manifest, device, context
        self._launcher, self._workspace = launcher, workspace
        # Arguments or results that overflow the mailbox would cover the chain's words.
        has_room = context.layout.mailbox_end <= abi.TOTALS
        self._is_enabled = device.has_loop_graphs and has_room and not manifest.leaves_requests
        self.linking_seconds = 0.0  # in all, with assembling
        self._prologue_keys: deque[Key | None] = deque(maxlen=LONGEST_PERIOD)  # the latest; None for a matmul
        self._text: PtxText | None = None
        self._first_requests: dict[str, int] = {}  # by the serial entry
        self._closed_form_inputs: dict[int, set[int]] = {}  # by the request's number
        self._modules: dict[object, LoadedModule] = {}  # by a chain's layout and its registers
        self._graphs: dict[tuple[object, ...], LoopGraph] = {}  # the least recently used comes first
        memories = range(len(context.memories))
        self._lasting_ambients = {abi.CONTEXT, abi.TIMEOUT, abi.STORED_PAGES, abi.WINDOWS}
        self._lasting_ambients |= {name(index) for name in (abi.memory_base, abi.memory_size) for index in memories}
        self._known: dict[Key, Step] = {}
        self._history: deque[Step | None] = deque(maxlen=3 * LONGEST_PERIOD)
        self._circumstances: list[int] = []
        self._served = self._resume_at = self._pause = 0
        self._seconds: dict[Step, float] = {}  # the least that each is known to have taken
        self._untimed: dict[Step, float] = {}  # when each was served, if the host has not waited for it yet

    def start_call(self) -> None:
        if self._served:
            self._forget()
            self._served = self._resume_at = self._pause = 0

    def takes_over(self, number: int, args: Sequence[int], served: int) -> bool:
        """Whether a call's prologue, which has `served` so many requests, should leave this one to the entry.

        A prologue needs no waits either, unless there is a timeout. But a launch costs the host more than it costs a
        graph, which tells in a long time loop.
        """
        if self._launcher.has_deadline or served == _MOST_STEPS:
            return True
        if served < _PROLOGUE_REQUESTS or not self._is_enabled or self._device.is_measuring:
            return False
        if served == _PROLOGUE_REQUESTS:
            self._prologue_keys.clear()
        key = self._key(number, args, 0) if self._manifest.requests[number - 1].kind == "loop" else None
        is_repeated = key is not None and key in self._prologue_keys and None not in self._prologue_keys
        self._prologue_keys.append(key)
        return is_repeated

    def note_host_function(self) -> None:
        self._history.append(None)

    def record(self, number: int, args: Sequence[int], fallback: int, serve: Callable[[], int]) -> int:
        """Has the host serve a request, and gives the reply."""
        request, launcher = self._manifest.requests[number - 1], self._launcher
        self._served += 1
        if not self._is_enabled or request.kind != "loop":
            self._history.append(None)
            return serve()
        self._forget_if_stale()
        key, before = self._key(number, args, fallback), launcher.round_trips
        with launcher.recording() as recording:
            reply = serve()
        launches, inputs, step = recording.launches, args[abi.FIRST_INPUT :], None
        is_quiet = before == launcher.round_trips
        if is_quiet and launches and all(self._can_chain(launch, request, inputs) for launch in launches):
            if len(self._known) >= _MOST_KNOWN:
                self._forget()
            step = Step(key, launches, len(inputs), reply, request.offset or None, recording.undo)
            step = self._known.setdefault(key, step)
            self._untimed[step] = time.perf_counter()
        self._history.append(step)
        return reply

    def replay(self, serial: Entry, number: int, args: Sequence[int], fallback: int, watcher: Watcher | None) -> bool:
        """If this request starts a period, the device serves it, and all that follow as foreseen.

        Says if it did. Then the context record is as after a launch of the serial entry.
        """
        while self._untimed:
            step, start = self._untimed.popitem()
            self._note_seconds([step], time.perf_counter() - start)
        steps = self.coming_steps(number, args, fallback)
        if not steps or not self._is_worth_linking(serial) or not (graph := self._graph(serial, steps)):
            return False
        start = time.perf_counter()
        served = self._run(graph, steps, watcher)
        self._served += served
        if not self._known:  # a speculation has failed
            return True
        if served >= len(steps):
            self._note_seconds(steps, (time.perf_counter() - start) / served)
        self._history.extend(steps[place % len(steps)] for place in range(served)[-3 * LONGEST_PERIOD :])
        self._pause = 2 * self._pause + 1 if served < 2 else 0  # a graph that serves one step gains nothing
        self._resume_at = self._served + self._pause
        return True

    def coming_steps(self, number: int, args: Sequence[int], fallback: int) -> list[Step]:
        """The period that this request starts, if it does."""
        self._forget_if_stale()
        if self._served < max(_FIRST_REQUESTS, self._resume_at) or not self._known or not self._is_enabled:
            return []
        if self._manifest.requests[number - 1].kind != "loop" or self._device.is_measuring:
            return []
        first = self._known.get(self._key(number, args, fallback))
        return coming_period([*self._history, first]) if first else []

    def _forget_if_stale(self) -> None:
        """The host's tests have gone by the sizes of memories, and a speculation has an address in the workspace."""
        if (now := [self._workspace.freed, *(memory.size for memory in self._context.memories)]) != self._circumstances:
            self._forget()
            self._circumstances = now

    def _note_seconds(self, steps: Sequence[Step], seconds: float) -> None:
        self._seconds |= {step: min(self._seconds.get(step, math.inf), seconds) for step in steps}

    def _forget(self) -> None:
        self._known.clear()
        self._history.clear()
        self._seconds.clear()
        self._untimed.clear()

    def _key(self, number: int, args: Sequence[int], fallback: int) -> Key:
        """A fallback that comes before the request is part of it, since the user has been told of that one."""
        request = self._manifest.requests[number - 1]
        words = [(abi.REQUEST, _WORD, number | fallback << 32)]
        for place in self._deciding_arguments(number, request, args):
            mask = 256 ** VALUE_BYTES[request.params[place]] - 1
            for shift in range(0, mask.bit_length(), 64):
                offset = abi.MAILBOX + place * abi.SLOT + shift // 8
                words.append((offset, mask >> shift & _WORD, args[place] >> shift & _WORD))
        return tuple(words)

    def _deciding_arguments(self, number: int, request: Request, args: Sequence[int]) -> Sequence[int]:
        if args[0] != abi.INSPECT_FIRST:
            return range(abi.FIRST_INPUT)
        launch = request.loop_launch
        assert launch
        # What an inspector has found is remembered by all the arguments, if it is remembered at all.
        is_repeatable = launch.inspector and launch.inspector.is_repeatable
        if launch.matmul or (is_repeatable and self._launcher.has_launched(request.entries[abi.INSPECT_FIRST])):
            return range(len(args))
        if number not in self._closed_form_inputs:  # their variables are numbered as the arguments are
            forms = filter(None, (launch.closed_form, launch.gather.closed_form if launch.gather else None))
            text = " ".join(step for form in forms for block in form.program.blocks for step in block)
            self._closed_form_inputs[number] = set(map(int, re.findall(r"\bv(\d+)", text)))
        read = self._closed_form_inputs[number]
        return [place for place in range(len(args)) if place < abi.FIRST_INPUT or place in read]

    def _can_chain(self, launch: Queued, request: Request, inputs: Sequence[int]) -> bool:
        """It must end with the inputs as they are, have one dimension, and use no buffer that may be gone next time."""
        entry, first = launch.entry, len(launch.args) - len(inputs)
        return (
            any(entry is own for own in request.entries)
            and (entry.params[first:], launch.args[first:]) == (request.params[abi.FIRST_INPUT :], inputs)
            and "v128" not in entry.params[:first]
            and launch.grid[1:] == launch.block[1:] == (1, 1)
            and all(name in self._lasting_ambients or name in launch.ambients for name in entry.ambients)
        )

    def _is_worth_linking(self, serial: Entry) -> bool:
        if serial.name not in self._first_requests:
            self._text = self._text or PtxText(self._ptx)
            size = len(self._text.for_entry(serial.name))
            self._first_requests[serial.name] = max(size - _SHORT_SERIAL_BYTES, 0) // _BYTES_FOR_A_REQUEST
        return self._served >= self._first_requests[serial.name] and not serial.shared_bytes

    def _graph(self, serial: Entry, steps: Sequence[Step]) -> LoopGraph | None:
        chain = Chain(serial, steps)
        launches = chain.launches(self._launcher.ambients)
        identity = chain.layout, *launches
        start = time.perf_counter()
        try:
            graph = self._graphs.pop(identity, None) or self._new_graph(chain, steps, launches)
        except DeviceError as error:
            self._is_enabled = False
            warn(f"time loops will wait for the host after each sweep, since the device refused their graph: {error}")
            return None
        finally:
            self.linking_seconds += time.perf_counter() - start
        self._graphs[identity] = graph
        if len(self._graphs) > _MOST_GRAPHS:
            self._graphs.pop(next(iter(self._graphs))).free()
        return graph

    def _new_graph(self, chain: Chain, steps: Sequence[Step], launches: Sequence[Launch]) -> LoopGraph:
        most = BLOCK_REGISTERS // abi.round_up(max(launch.block[0] for launch in launches), 128) // 8 * 8
        # Serial code may spill, but must not cost the loops their occupancy.
        needed = (self._launcher.registers(launch.entry) for step in steps for launch in step.launches)
        key = chain.layout, (registers := min(max(_REGISTERS, *needed), most))
        if key not in self._modules:
            assert self._text
            self._modules[key] = self._device.load(chain.link(self._text, registers))
        return self._modules[key].loop_graph(launches)

    def _run(self, graph: LoopGraph, steps: Sequence[Step], watcher: Watcher | None) -> int:
        """Gives the number of steps that were served."""
        launcher, most = self._launcher, watcher.headroom() * self._served if watcher else math.inf
        if not self._device.stats:  # the simulator can be stopped at any time
            most = min(most, len(steps) * _GRAPH_SECONDS / sum(self._seconds[step] for step in steps))
        allowed = abi.round_up(int(min(max(most, 1), _MOST_STEPS)), len(steps))
        launcher.queue_graph(graph, STATE.pack(0, 0, allowed, 0, launcher.nanoseconds_left()))
        try:
            launcher.finish()
        except Trap as trap:
            turn, *_ = STATE.unpack_from(launcher.head, abi.CHAIN)
            if turn == NOBODY or not (undo := steps[turn].undo) or trap.kind == traps.TIMEOUT:
                raise  # a timeout may have cut short the saving
            undo()  # its request is still pending, and the host will serve it
            self._forget()
        finally:
            turn, served, *_ = STATE.unpack_from(launcher.head, abi.CHAIN)
            rounds = -(-(served + (turn != NOBODY)) // len(steps))  # a step whose kernel has trapped keeps the turn
            launcher.launches += rounds * sum(len(step.launches) for step in steps)
        return int(served)

    def close(self) -> None:
        for graph in self._graphs.values():
            graph.free()
        for module in self._modules.values():
            module.free()
