"""Records how the host serves a call's requests, and leaves those that repeat to the device.

A request can be replayed if serving it took only launches, copies and clearings on the device. The host may have
waited for a test or a speculation too, since a graph ends if one of those turns out otherwise.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from ... import abi
from ...abi import traps
from ...abi.costs import BLOCK_REGISTERS
from ...abi.manifest import Entry, Manifest
from ...errors import DeviceError, Trap, warn
from ..context import Context
from ..device import Buffer, Device, LoadedModule, LoopGraph
from ..launcher import Launcher
from ..ptx_text import PtxText
from .chaining import Chain
from .linking import ENTRY, NOBODY, STATE, Code
from .periods import LONGEST_PERIOD, coming_period
from .steps import Key, Step, Steps, are_near, is_tested_by_guard

_FIRST_REQUESTS = 4  # that the host serves for the entry in any case
_PROLOGUE_REQUESTS = 64  # and for a prologue, before it looks for a period
# Long serial code takes seconds to assemble again, which only many sweeps repay: one for each so many bytes of its PTX.
_SHORT_SERIAL_BYTES, _BYTES_FOR_A_REQUEST = 1 << 20, 4
_GRAPH_SECONDS = 0.5  # nothing can stop a graph, so it ends about this often, and Ctrl-C takes effect
_MOST_STEPS = 1 << 30
_MOST_KNOWN, _MOST_GRAPHS = 1024, 16
_REGISTERS = 64
_KINDS = "loop", "matmul"  # of request


class Watcher(Protocol):
    """Judges a call while it runs."""

    def check(self) -> None:
        """Before each request that the host sees. It may end the call with a trap."""

    def headroom(self) -> float:
        """How long the call may go on without a check, as a multiple of the time that it has taken so far."""


class Owner(Protocol):
    """Of buffers whose addresses a step may hold."""

    @property
    def freed(self) -> int: ...


class _Graph(NamedTuple):
    graph: LoopGraph
    constants: Buffer | None

    def free(self) -> None:
        self.graph.free()
        if self.constants:
            self.constants.free()


class Replayer:
    def __init__(
        self,
        ptx: str,
        manifest: Manifest,
        device: Device,
        context: Context,
        launcher: Launcher,
        owners: Sequence[Owner],
    ) -> None:
        self._ptx, self._manifest, self._device, self._context = ptx, manifest, device, context
        self._launcher, self._owners = launcher, owners
        totals = [len(request.loop_launch.totals) for request in manifest.requests if request.loop_launch]
        has_room = context.layout.mailbox_end <= abi.TOTALS <= abi.CHAIN - max(totals, default=0)  # for its words
        self._is_enabled = device.has_loop_graphs and has_room and not manifest.leaves_requests
        self.linking_seconds = 0.0  # in all, with assembling
        self._prologue_keys: deque[Key] = deque(maxlen=LONGEST_PERIOD)  # the latest
        self._text: PtxText | None = None
        self._first_requests: dict[str, int] = {}  # by the serial entry
        self._modules: dict[tuple[Code, int], LoadedModule] = {}  # by their registers too
        self._graphs: dict[tuple[object, ...], _Graph] = {}  # the least recently used comes first
        self._known = Steps(manifest.requests, launcher, len(context.memories))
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
        request, key = self._manifest.requests[number - 1], self._known.key(number, args, 0)
        # A nest that drifts costs the host a whole test for each sweep.
        may_drift = request.loop_launch and request.loop_launch.has_nest_test and is_tested_by_guard(request, args)
        is_repeated = any(key == other or (may_drift and are_near(key, other)) for other in self._prologue_keys)
        self._prologue_keys.append(key)
        return is_repeated

    def note_host_function(self) -> None:
        self._history.append(None)

    def record(self, number: int, args: Sequence[int], fallback: int, serve: Callable[[], int]) -> int:
        """Has the host serve a request, and gives the reply."""
        request, launcher = self._manifest.requests[number - 1], self._launcher
        self._served += 1
        if not self._is_enabled or request.kind not in _KINDS:
            self._history.append(None)
            return serve()
        self._forget_if_stale()
        with launcher.recording() as recording:
            reply = serve()
        if len(self._known) >= _MOST_KNOWN:
            self._forget()
        if step := self._known.add(self._known.key(number, args, fallback), request, args, recording, reply):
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
        if not steps or not self._is_worth_linking(serial) or not (graph := self._graph(chain := Chain(serial, steps))):
            return False
        start = time.perf_counter()
        served = self._run(graph, chain, steps, watcher)
        self._served += served
        self._pause = 2 * self._pause + 1 if served < 2 else 0  # a graph that serves one step gains nothing
        self._resume_at = self._served + self._pause
        if not self._known:  # an attempt has failed
            return True
        if served >= len(steps):
            self._note_seconds(steps, (time.perf_counter() - start) / served)
        self._history.extend(steps[place % len(steps)] for place in range(served)[-3 * LONGEST_PERIOD :])
        return True

    def coming_steps(self, number: int, args: Sequence[int], fallback: int) -> list[Step]:
        """The period that this request starts, if it does."""
        self._forget_if_stale()
        if self._served < max(_FIRST_REQUESTS, self._resume_at) or not self._known or not self._is_enabled:
            return []
        if self._manifest.requests[number - 1].kind not in _KINDS or self._device.is_measuring:
            return []
        first = self._known.find(self._known.key(number, args, fallback))
        return coming_period([*self._history, first]) if first else []

    def _forget_if_stale(self) -> None:
        """The host's tests have gone by the sizes of memories, and steps hold the addresses of buffers."""
        now = [owner.freed for owner in self._owners]
        now += (number for memory in self._context.memories for number in (memory.size, memory.buffer.address))
        if now != self._circumstances:
            self._forget()
            self._circumstances = now

    def _note_seconds(self, steps: Sequence[Step], seconds: float) -> None:
        self._seconds |= {step: min(self._seconds.get(step, math.inf), seconds) for step in steps}

    def _forget(self) -> None:
        self._known.clear()
        self._history.clear()
        self._seconds.clear()
        self._untimed.clear()

    def _is_worth_linking(self, serial: Entry) -> bool:
        if serial.name not in self._first_requests:
            self._text = self._text or PtxText(self._ptx)
            size = len(self._text.for_entry(serial.name))
            self._first_requests[serial.name] = max(size - _SHORT_SERIAL_BYTES, 0) // _BYTES_FOR_A_REQUEST
        return self._served >= self._first_requests[serial.name] and not serial.shared_bytes

    def _graph(self, chain: Chain) -> LoopGraph | None:
        identity = chain.code, chain.constants, *chain.launches(self._launcher.ambients, 0)
        start = time.perf_counter()
        try:
            graph = self._graphs.pop(identity, None) or self._new_graph(chain)
        except DeviceError as error:
            self._is_enabled = False
            warn(f"time loops will wait for the host after each sweep, since the device refused their graph: {error}")
            return None
        finally:
            self.linking_seconds += time.perf_counter() - start
        self._graphs[identity] = graph
        if len(self._graphs) > _MOST_GRAPHS:
            self._graphs.pop(next(iter(self._graphs))).free()
        return graph.graph

    def _new_graph(self, chain: Chain) -> _Graph:
        constants = self._device.allocate(len(chain.constants)) if chain.constants else None
        if constants:
            constants.write(0, chain.constants)
        launches = chain.launches(self._launcher.ambients, constants.address if constants else 0)
        threads = max(launch.block[0] for launch in launches if launch.entry == ENTRY)
        most = BLOCK_REGISTERS // abi.round_up(threads, 128) // 8 * 8
        # Serial code may spill, but must not cost the loops their occupancy.
        registers = min(max([_REGISTERS, *map(self._launcher.registers, chain.code.kernels)]), most)
        if (key := (chain.code, registers)) not in self._modules:
            assert self._text
            self._modules[key] = self._device.load(chain.code.link(self._text, registers))
        return _Graph(self._modules[key].loop_graph(launches), constants)

    def _run(self, graph: LoopGraph, chain: Chain, steps: Sequence[Step], watcher: Watcher | None) -> int:
        """Gives the number of steps that were served."""
        launcher, most = self._launcher, watcher.headroom() * self._served if watcher else math.inf
        if not self._device.stats:  # the simulator can be stopped at any time
            most = min(most, len(steps) * _GRAPH_SECONDS / sum(self._seconds[step] for step in steps))
        allowed = abi.round_up(int(min(max(most, 1), _MOST_STEPS)), len(steps))
        if chain.first_move:
            launcher.move(chain.first_move)
        launcher.queue_graph(graph, STATE.pack(0, 0, allowed, 0, launcher.nanoseconds_left()))
        trap = None
        try:
            launcher.finish()
        except Trap as raised:
            trap = raised
        turn, served, *_ = STATE.unpack_from(launcher.head, abi.CHAIN)
        rounds = -(-(served + (turn != NOBODY)) // len(steps))  # a node that has failed keeps the turn
        launcher.launches += rounds * sum(1 + len(node.foreign) for node in chain.nodes)
        failed = None if turn == NOBODY else chain.nodes[turn]  # its request is still pending, for the host to serve
        undo = failed.launch.undo if failed and failed.launch else None
        if undo:
            undo()
        if failed:
            self._forget()
        if trap and (not undo or trap.kind == traps.TIMEOUT):
            raise trap
        return int(served)

    def close(self) -> None:
        for graph in self._graphs.values():
            graph.free()
        for module in self._modules.values():
            module.free()
