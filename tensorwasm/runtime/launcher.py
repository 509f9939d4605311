"""Launches one entry: fills in its ambients and parameters, and turns the record that it leaves into a trap."""

from __future__ import annotations

import math
import struct
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto

from .. import abi
from ..abi import traps
from ..abi.costs import WARP
from ..abi.declarations import VALUE_BYTES
from ..abi.manifest import Entry, Manifest
from ..errors import DeviceError, Trap
from .context import Context
from .device import Buffer, Device, LoopGraph, Shape
from .recording import Move, Queued, Reading, Recording

_TRAP_RECORD = struct.Struct("<8I")  # the code, the offset, the block and the thread
_MOST_SCRATCH_BYTES = 1 << 30
_NO_TIMEOUT = 1 << 62
_ROW = (abi.GRID_THREADS, 1, 1)
_CLEAN_HEAD = bytes(abi.MAILBOX)
_CODES = {4: "I", 8: "Q", 16: "16s"}

Packer = Callable[[Mapping[str, int], Sequence[int]], bytes]  # of the ambients, and the bits of the arguments


def packer(entry: Entry) -> Packer:
    """Packs an entry's parameter buffer, by a layout that is worked out once."""
    names, sizes = entry.ambients, [VALUE_BYTES[type] for type in entry.params]
    layout = "<" + "Q" * len(names)
    for size in sizes:
        layout += "x" * (-struct.calcsize(layout) % size) + _CODES[size]
    pack = struct.Struct(layout).pack

    def with_vectors(ambients: Mapping[str, int], args: Sequence[int]) -> bytes:
        values = (bits.to_bytes(16, "little") if size == 16 else bits for size, bits in zip(sizes, args, strict=True))
        return pack(*map(ambients.__getitem__, names), *values)

    return with_vectors if 16 in sizes else lambda ambients, args: pack(*map(ambients.__getitem__, names), *args)


class _Writer(Enum):
    """The latest launch in the queue that has the context record, and so may write to it."""

    MAY_TRAP = auto()
    VOUCHED_FOR = auto()  # a kernel that will not trap
    FORESEEN = auto()  # serial code that ends at a request


class Launcher:
    def __init__(self, ptx: str, manifest: Manifest, device: Device, context: Context, lazily: bool = True) -> None:
        self._manifest = manifest
        self._device = device
        self._context = context
        self._module = device.load(ptx, lazily)
        self._scratch: Buffer | None = None
        self._deadline: float | None = None
        self._packers: dict[str, Packer] = {}
        self._memory_names = [(abi.memory_base(n), abi.memory_size(n), m) for n, m in enumerate(context.memories)]
        self._is_waiting = False  # for a launch that is queued
        self._writer: _Writer | None = None
        self._head_is_clean = True
        self._head_is_known = True  # `head` is as the device has it
        self._is_deferred = False  # an earlier run has returned without waiting
        self._recording: Recording | None = None
        self.is_serving = False  # a request is pending, and the serial code will clear it when it carries on
        self.temporaries: dict[str, int] = {}  # the ambients of the distributed loop that is running
        self.launches = self.waits = 0
        self._repeatable = 0  # waits and transfers that a graph makes for itself, or has no need of
        # The start of the context record, as the last launch left it.
        self.head = bytearray(max(context.layout.mailbox_end, abi.INSPECTOR))
        self._head_view = memoryview(self.head)

    def start_run(self, timeout: float | None) -> None:
        self._deadline = None if timeout is None else time.monotonic() + timeout
        if not self._is_deferred:
            self._is_waiting, self._writer = False, None  # Ctrl-C may have ended the last run

    @property
    def has_deadline(self) -> bool:
        return self._deadline is not None

    @property
    def may_trap(self) -> bool:
        """Whether what has been queued may, with nothing having looked for that yet."""
        return self._writer is _Writer.MAY_TRAP

    def vouch(self) -> None:
        """Says that what is queued will not trap, although it may have the code to."""
        if self.may_trap:
            self._writer = _Writer.VOUCHED_FOR

    def launch(
        self, entry: Entry, grid: Shape, block: Shape, args: Sequence[int], ambients: Mapping[str, int] | None = None
    ) -> None:
        """A trap names the block and thread of this launch."""
        self._queue(entry, grid, block, args, ambients)
        self.finish()

    def queue(
        self, entry: Entry, grid: Shape, block: Shape, args: Sequence[int], ambients: Mapping[str, int] | None = None
    ) -> None:
        """Like `launch`, but a trap comes from `finish`, or from the next launch, which must look for one."""
        self._queue(entry, grid, block, args, ambients)
        if self._deadline is not None:  # the next launch must be told what time is left
            self._repeatable += 1
            self.finish()

    def queue_foreseen(self, entry: Entry, args: Sequence[int], ambients: Mapping[str, int]) -> None:
        """Serial code that is known to come to a request without a trap. That request may be served at once."""
        self._queue(entry, (1, 1, 1), (1, 1, 1), args, ambients)
        self.is_serving, self._writer = True, _Writer.FORESEEN

    def queue_threads(
        self,
        entry: Entry,
        threads: int,
        args: Sequence[int],
        ambients: Mapping[str, int] | None = None,
        block: int = abi.GRID_THREADS,
    ) -> None:
        """At least so many, in a row."""
        self.queue(entry, (-(-threads // block), 1, 1), (block, 1, 1), args, ambients)

    def _queue(
        self, entry: Entry, grid: Shape, block: Shape, args: Sequence[int], ambients: Mapping[str, int] | None
    ) -> None:
        if not (pack := self._packers.get(entry.name)):
            self._assemble(entry)
            pack = self._packers[entry.name] = packer(entry)
        known = self.ambients(entry)
        if ambients:
            known.update(ambients)
        shared_bytes = entry.shared_bytes
        if entry.warp_shared_bytes:
            warps = -(-math.prod(block) // WARP)
            shared_bytes = abi.round_up(shared_bytes, abi.SHARED_ALIGNMENT) + warps * entry.warp_shared_bytes

        if self._recording:
            self._recording.actions.append(Queued(entry, grid, block, list(args), dict(ambients or {}), shared_bytes))
        # Without the record it can neither trap nor answer, and nothing need be read back.
        self._prepare(has_record=abi.CONTEXT in entry.ambients)
        self.launches += 1
        self._module.queue(entry.name, grid, block, pack(known, args), shared_bytes)

    def _assemble(self, entry: Entry) -> None:
        """That can take seconds, and is no part of the run, so it does not count towards a timeout."""
        start = time.monotonic()
        self.registers(entry)  # which a device knows only once it has the machine code
        if self._deadline is not None:
            self._deadline += time.monotonic() - start

    def queue_graph(self, graph: LoopGraph, state: bytes) -> None:
        """The graph starts with that `state` in the chain's words. The caller counts its launches."""
        self._upload(abi.CHAIN, state)
        self._prepare(has_record=True)
        graph.queue()

    def _prepare(self, has_record: bool) -> None:
        if not self._head_is_clean and not self._writer and not self._holds_only_the_request():
            head = bytearray(_CLEAN_HEAD)
            if self.is_serving:  # a graph that cannot serve the request leaves it to the host
                head[abi.REQUEST : abi.FALLBACK] = self.head[abi.REQUEST : abi.FALLBACK]
            self._upload(0, bytes(head))
            self._head_is_clean = not any(head)
        if has_record:
            self._head_is_clean, self._head_is_known, self._writer = False, False, _Writer.MAY_TRAP
        self._is_waiting = True

    def _holds_only_the_request(self) -> bool:
        others = self.head[: abi.REQUEST] + self.head[abi.FALLBACK : abi.MAILBOX]
        return self.is_serving and self._head_is_known and not any(others)

    def start_totals(self, totals: bytes) -> None:
        """Sets the accumulators of a loop's reductions, unless serial code has left them so."""
        are_set = self._head_is_known and self.head.startswith(totals, abi.TOTALS)
        if not are_set and self._writer is not _Writer.FORESEEN:
            self._upload(abi.TOTALS, totals)

    def _upload(self, offset: int, data: bytes) -> None:
        self._context.record.write(offset, data)
        self.head[offset : offset + len(data)] = data
        self._repeatable += 1

    @contextmanager
    def recording(self) -> Iterator[Recording]:
        recording = self._recording = Recording()
        before = self._round_trips
        try:
            yield recording
        finally:
            self._recording = None
        recording.is_whole &= self._round_trips == before

    @property
    def _round_trips(self) -> int:
        return self.waits + self._device.transfers - self._repeatable

    def move(self, move: Move) -> None:
        before = self._device.transfers
        move.run()
        self._repeatable += self._device.transfers - before
        if self._recording:
            self._recording.actions.append(move)

    def attempt(
        self, queue: Callable[[], None], undo: Callable[[], None] = lambda: None, record: memoryview | None = None
    ) -> Trap | None:
        """Waits for launches whose traps are not the module's, but for a timeout. After any trap they are undone."""
        recording = self._recording or Recording()
        first = len(recording.actions)
        try:
            queue()
            if record:
                self._is_waiting, self._writer = True, _Writer.MAY_TRAP
            self._repeatable += self._is_waiting
            self.finish(record)
        except Trap as trap:
            recording.is_whole = False
            undo()
            if trap.kind == traps.TIMEOUT:
                raise
            return trap
        for action in recording.actions[first:]:
            if isinstance(action, Queued):
                action.undo = undo
        return None

    def inspect(self, queue: Callable[[], None], size: int) -> bytes | Trap:
        """An attempt that gives so many bytes of the inspector's table. They come with the wait, and cost no copy."""
        record = memoryview(bytearray(max(abi.INSPECTOR + size, len(self.head))))
        if trap := self.attempt(queue, record=record):
            return trap
        findings = bytes(record[abi.INSPECTOR : abi.INSPECTOR + size])
        if self._recording:
            self._recording.actions.append(Reading(self._context.record, findings))
        return findings

    def has_launched(self, entry: Entry) -> bool:
        return entry.name in self._packers

    def registers(self, entry: Entry) -> int:
        return self._module.registers(entry.name)

    def defer(self) -> None:
        """Ends a run without waiting for what it has queued. A trap then comes from a later `finish`."""
        self._is_deferred = self._is_waiting

    def finish_deferred(self) -> None:
        if self._is_deferred:
            self.finish()

    def finish(self, record: memoryview | None = None) -> None:
        """Waits for what is queued."""
        if not self._is_waiting:
            return
        self._is_waiting = self._is_deferred = False
        self.waits += 1
        if not self._writer:
            self._module.wait()
            return
        self._writer = None
        self._module.wait(self._context.record, record or self._head_view)
        if record:
            self._head_view[:] = record[: len(self.head)]
        self._head_is_known = True
        self._head_is_clean = self.head.startswith(_CLEAN_HEAD)
        if self._head_is_clean:
            return
        code, offset, *place = _TRAP_RECORD.unpack_from(self.head, abi.TRAP_CODE)
        if code:
            trap = self.trap(self._manifest.traps[code - 1], offset or None)
            trap.block, trap.thread = tuple(place[:3]), tuple(place[3:])
            raise trap

    def launch_threads(
        self, entry: Entry, threads: int, args: Sequence[int], ambients: Mapping[str, int] | None = None
    ) -> None:
        """Like `queue_threads`, but it waits."""
        self.launch(entry, (-(-threads // abi.GRID_THREADS), 1, 1), _ROW, args, ambients)

    def trap(self, kind: str, offset: int | None) -> Trap:
        return self._manifest.places.trap(kind, offset)

    def waves(self, entry: Entry, blocks: int, threads: int) -> Iterator[tuple[int, int]]:
        """The first block and the count of each launch, for an entry whose threads' scratch may not fit at once."""
        per_block = entry.scratch_bytes * threads
        budget = min(_MOST_SCRATCH_BYTES, self._device.free_bytes() // 4) if per_block else 0
        at_once = min(blocks, max(1, budget // per_block)) if per_block else blocks
        for first in range(0, blocks, at_once):
            if not self.reserve_scratch(at_once * per_block) and per_block and self._scratch:
                self._scratch.zero()
            yield first, min(at_once, blocks - first)

    def swap_scratch(self, scratch: Buffer | None) -> Buffer | None:
        """A call that waits for a host function has its call stack there, so other runs need another buffer."""
        old, self._scratch = self._scratch, scratch
        return old

    def reserve_scratch(self, size: int) -> bool:
        """Says if the buffer is new, and so zeroed."""
        if size <= (self._scratch.size if self._scratch else 0):
            return False
        self._scratch = None  # so that it is freed first
        self._scratch = self._device.allocate(size)
        return True

    def ambients(self, entry: Entry) -> dict[str, int]:
        ambients = {abi.CONTEXT: self._context.record.address, abi.TIMEOUT: _NO_TIMEOUT, **self.temporaries}
        for base, size, memory in self._memory_names:
            ambients[base], ambients[size] = memory.buffer.address, memory.size
        if abi.STORED_PAGES in entry.ambients and (pages := self._context.memories[0].stored_pages):
            ambients[abi.STORED_PAGES] = pages.address
        if self._scratch:
            ambients[abi.SCRATCH] = self._scratch.address
        if abi.WINDOWS in entry.ambients:
            ambients[abi.WINDOWS] = self.windows()
        if self._deadline is not None:
            ambients[abi.TIMEOUT] = self.nanoseconds_left()
        return ambients

    def nanoseconds_left(self) -> int:
        """Traps if there are none."""
        left = _NO_TIMEOUT if self._deadline is None else (self._deadline - time.monotonic()) * 1e9
        if left < 1:
            raise Trap(traps.TIMEOUT)
        return int(min(left, _NO_TIMEOUT))

    def windows(self) -> int:
        memories = self._manifest.declarations.memories
        size = self._context.memories[0].size if memories else 0
        is_64 = bool(memories) and memories[0].is_64
        for place in abi.WINDOW_PLACES[is_64]:
            if size <= abi.below_windows(place):
                return place
        raise DeviceError(f"a memory of {size:,} bytes leaves no addresses for shared memory and stacks; use memory64")

    def close(self) -> None:
        self._module.free()
