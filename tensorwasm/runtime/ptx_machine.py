"""Runs compiled PTX on a device. A call is a sequence of launches: serial code stops whenever it needs the host."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import abi
from ..abi import traps
from ..abi.declarations import VALUE_BYTES
from ..abi.host_programs import Evaluator, evaluator
from ..abi.limits import SERIAL_CALL_DEPTH
from ..abi.manifest import CompiledFunction, Entry, Manifest, Request
from ..errors import Trap
from .arrays.gpu_array import GpuArray, layout_of
from .context import Context
from .costs.recorder import Recorder
from .costs.timeline import Timeline
from .device import Buffer, Device, Pin, Shape, Stats
from .growable import Growable
from .launcher import Launcher
from .loops.runner import LoopRunner
from .machine import Column, Linkage, MatmulCall
from .matmul.multiplier import Multiplier, output_bytes, trap_of
from .mover import Mover
from .prologues import Prologue
from .time_loops.replayer import Replayer, Watcher

_ONE = (1, 1, 1)
_COLUMN_ALIGNMENT = 256
_REQUEST_AND_FALLBACK = struct.Struct("<II")


class _Suspended(NamedTuple):
    """What a call needs to carry on, and another run of the same code would overwrite."""

    frames: bytearray
    scratch: Buffer | None


class PtxMachine:
    def __init__(
        self,
        ptx: str,
        manifest: Manifest,
        device: Device,
        linkage: Linkage,
        lent: Growable | None = None,
        recorder: Recorder | None = None,
        is_lazy: bool = True,
    ) -> None:
        """Unless it `is_lazy`, every entry is assembled now."""
        self.device = device.name
        self.backend: Device | None = device
        self.linkage = linkage
        self.after_matmul: Callable[[MatmulCall], None] | None = None
        self.watcher: Watcher | None = None
        self.ran_in_parallel = False  # whether the last call did any work on more than one thread
        self.is_blocking = True  # or else a run that has nothing to give need not wait for its kernels
        self.one_run = recorder or Recorder(device)
        self.bytes_to_device = self.bytes_to_host = 0  # of the columns of its maps
        self._manifest = manifest
        self._functions = {function.index: function for function in manifest.functions}
        self._prologues: dict[int, Evaluator] = {}
        self._launch_tests: dict[int, Evaluator] = {}
        self._waiting: list[_Suspended | None] = []  # calls that are in a host function; None until that runs more
        self._device = device
        self._mover = Mover(device)
        self._context = Context(manifest, device, linkage, lent)
        self._launcher = Launcher(ptx, manifest, device, self._context, is_lazy)
        self._multiplier = Multiplier(self._launcher, device, manifest.arch)
        self._loops = LoopRunner(manifest, device, self._context, self._launcher, self._multiplier)
        self._replayer = Replayer(
            ptx, manifest, device, self._context, self._launcher, (self._loops.workspace, self._multiplier)
        )

    @property
    def stats(self) -> Stats | None:
        return self.one_run.stats

    @property
    def timeline(self) -> Timeline | None:
        return self.one_run.timeline

    @property
    def launches_and_waits(self) -> tuple[int, int]:
        """Since it was made, on any device."""
        return self._launcher.launches, self._launcher.waits

    @property
    def linking_seconds(self) -> float:
        """That it has spent on preparing time loops, which their later runs will not."""
        return self._replayer.linking_seconds

    def synchronize(self) -> None:
        """Waits for the runs that have not waited, and raises the first of their traps."""
        self._launcher.finish_deferred()

    def report_fallbacks_to(self, listener: Callable[[int | None, str], None]) -> None:
        """It gets the offset of each loop that fails its test, and what happened, and then there is no warning."""
        self._loops.on_fallback = listener

    def memory_size(self, memory: int) -> int:
        return self._context.memories[memory].shown

    @property
    def hidden(self) -> range:
        return self._context.memories[0].hidden

    def hide(self, hidden: range) -> None:
        self._context.hide(hidden)

    def show_memory(self, size: int) -> None:
        """Sets what `memory.size` gives of a lent memory."""
        if self._context.memories:
            self._context.publish_hidden_bytes(self._context.memories[0].size - size)

    def memory_base(self, memory: int) -> int:
        return self._context.memories[memory].buffer.address

    def memory_buffer(self, memory: int) -> Buffer:
        return self._context.memories[memory].buffer

    def pin_memory(self, memory: int) -> Pin:
        return self._context.memories[memory].pin()

    def grow_memory(self, memory: int, pages: int) -> bool:
        return self._context.grow_memory(memory, pages) >= 0

    def read(self, memory: int, address: int, into: memoryview) -> None:
        self._context.memories[memory].buffer.read(address, into)

    def write(self, memory: int, address: int, data: bytes | memoryview) -> None:
        self._context.memories[memory].buffer.write(address, data)

    def get_global(self, index: int) -> int:
        return self._context.get_global(index)

    def set_global(self, index: int, bits: int) -> None:
        self._context.set_global(index, bits)

    def close(self) -> None:
        self._replayer.close()
        self._launcher.close()
        self._device.close()

    def _begin(self, entry: Entry | None) -> Entry:
        assert entry, "the caller has checked the kind of the function"
        if self.is_blocking:
            self._launcher.finish_deferred()
        for memory in self._context.memories:
            memory.buffer.prefetch()
        self._launcher.is_serving = False
        if self._waiting:  # it is a part of the outer call, with that one's counts and deadline
            self._waiting[-1] = self._waiting[-1] or self._suspend()
            return entry
        self._launcher.start_run(self.linkage.timeout)
        self._loops.start_call()
        self.ran_in_parallel = False
        return entry

    @property
    def _may_return_early(self) -> bool:
        """With a timeout, the record holds a deadline that must be cleared before the next launch."""
        return not (self.is_blocking or self._waiting or self._launcher.has_deadline)

    def call(self, function: int, args: Sequence[int]) -> list[int]:
        compiled = self._functions[function]
        with self.one_run:
            entry = self._begin(compiled.call)
            start = self._start(compiled, entry, args)
            request, panics = self._run_serial_code(entry, args, *start) if start else None, 0
            while request:
                if request.kind == "import":
                    self._call_host(request)
                    request = self._run_serial_code(entry, args, abi.CARRY_ON)
                    continue
                if (panics := panics + 1) > SERIAL_CALL_DEPTH:  # each one is called by the one before
                    raise self._launcher.trap(traps.STACK_EXHAUSTED, None)
                (entry,), args, self._launcher.is_serving = request.entries, (), False
                request = self._run_serial_code(entry, args, abi.START)
        return self._mailbox(compiled.signature.results)

    def _start(self, compiled: CompiledFunction, entry: Entry, args: Sequence[int]) -> tuple[int, int] | None:
        """Runs the prologue. Gives how the entry is to resume and its reply, or None if the call needs no entry."""
        launcher = self._launcher
        prologue = Prologue(self._manifest, launcher, self._replayer, self._serve, entry, args)
        self._replayer.start_call()
        try:
            if not self._run_prologue(compiled, args, prologue) or prologue.needs_entry:
                launcher.finish_deferred()
                return prologue.resumption
            if self._may_return_early:
                launcher.defer()
            else:
                launcher.finish()
        except Trap as trap:
            trap.block = trap.thread = None
            launcher.finish()  # for the loops before a matmul that traps
            raise
        return None

    def _run_serial_code(self, entry: Entry, args: Sequence[int], resume: int, reply: int = 0) -> Request | None:
        """Until it ends, asks for a host function, or panics."""
        launcher = self._launcher
        if entry.scratch_bytes:
            launcher.reserve_scratch(entry.scratch_bytes)
        try:
            launcher.launch(entry, _ONE, _ONE, args, {abi.RESUME: resume, abi.REPLY: reply})
            while True:
                number, fallback = _REQUEST_AND_FALLBACK.unpack_from(launcher.head, abi.REQUEST)
                if fallback:
                    self._loops.tell(*divmod(fallback, abi.FALLBACK_REASONS))
                launcher.is_serving = number > 0 and not self._manifest.leaves_requests
                request = self._manifest.requests[number - 1] if number else None
                if request is None or request.kind in ("import", "panic"):
                    return request
                if self.watcher:
                    self.watcher.check()
                inputs = self._mailbox(request.params)
                if not self._replayer.replay(entry, number, inputs, fallback, self.watcher):
                    reply = self._replayer.record(number, inputs, fallback, partial(self._serve, number, inputs))
                    launcher.launch(entry, _ONE, _ONE, args, {abi.RESUME: abi.CARRY_ON, abi.REPLY: reply % 2**64})
        except Trap as trap:
            trap.block = trap.thread = None
            raise

    def _call_host(self, request: Request) -> None:
        """The arguments are in the mailbox, and the results go there."""
        if not (function := self.linkage.functions.get(request.index)):
            source = self._manifest.declarations.functions[request.index].imported
            assert source
            raise self._launcher.trap(traps.unresolved_import(source.module, source.name), request.offset)
        self._replayer.note_host_function()
        self._waiting.append(None)
        try:
            results = function(self, self._mailbox(request.params))
        finally:
            if suspended := self._waiting.pop():
                self._context.record.write(self._context.layout.frames, memoryview(suspended.frames))
                self._launcher.swap_scratch(suspended.scratch)
        if results:
            self._context.record.write(abi.MAILBOX, b"".join(bits.to_bytes(abi.SLOT, "little") for bits in results))

    def _suspend(self) -> _Suspended:
        start = self._context.layout.frames
        frames = bytearray(self._manifest.context_bytes - start)
        self._context.record.read(start, memoryview(frames))
        return _Suspended(frames, self._launcher.swap_scratch(None))

    def _run_prologue(self, compiled: CompiledFunction, args: Sequence[int], prologue: Prologue) -> bool:
        """Says if it has come to the end of the call."""
        if not compiled.prologue:
            return False
        if not (run := self._prologues.get(compiled.index)):
            run = self._prologues[compiled.index] = evaluator(compiled.prologue)
        return run([*args, *[memory.size for memory in self._context.memories]], prologue.serve) is not None

    def _mailbox(self, types: Sequence[str]) -> list[int]:
        if not types:
            return []
        head, starts = self._launcher.head, range(abi.MAILBOX, len(self._launcher.head), abi.SLOT)
        return [int.from_bytes(head[at : at + VALUE_BYTES[t]], "little") for t, at in zip(types, starts, strict=False)]

    def _serve(self, number: int, args: Sequence[int]) -> int:
        """Does what serial code has asked for, and gives the reply."""
        request = self._manifest.requests[number - 1]
        if not (timeline := self._device.timeline):
            return self._reply(request, args)
        timeline.offset = request.offset or None
        try:
            return self._reply(request, args)
        finally:
            timeline.offset = None

    def _reply(self, request: Request, args: Sequence[int]) -> int:
        match request.kind:
            case "grow_memory":
                return self._context.grow_memory(request.index, *args)
            case "grow_table":
                return self._context.grow_table(request.index, *args)
            case "loop":
                iterations = self._loops.run(request, args)
                self.ran_in_parallel |= iterations > 0
                return iterations
            case "move":
                memory, (to, source, length) = self._context.memories[request.index], args
                self._mover.move(memory.buffer, to, source, length)
                memory.note_store(to, length)
                self.ran_in_parallel = True
            case "matmul":
                self._multiply(request, args)
        return 0

    def _multiply(self, request: Request, args: Sequence[int]) -> None:
        matmul, memories = self._manifest.matmuls[request.index], self._context.memories
        m, n, k, a, lda, b, ldb, c, ldc, accumulate = args
        call = MatmulCall(matmul.name, m, n, k, a, lda, b, ldb, c, ldc, accumulate != 0)
        if kind := trap_of(call, memories[0].size if memories else 0):
            raise self._launcher.trap(kind, request.offset)
        if not m * n:
            return
        self._multiplier.run(matmul, call, memories[0].buffer.address)
        memories[0].note_store(c, output_bytes(call))
        self.ran_in_parallel = True
        if self.after_matmul:
            self.after_matmul(call)

    def entry_for(self, kernel: CompiledFunction, grid: Shape, block: Shape, args: Sequence[int]) -> Entry | None:
        """The proven one, if the launch passes its tests."""
        if not (kernel.launch and kernel.proven and kernel.launch_test):
            return kernel.launch
        if not (test := self._launch_tests.get(kernel.index)):
            test = self._launch_tests[kernel.index] = evaluator(kernel.launch_test)
        # The tests may stand in for the only code that reads where the windows are.
        has_windows = abi.WINDOWS in kernel.proven.ambients or abi.WINDOWS in kernel.launch.ambients
        windows = self._launcher.windows() if has_windows else 0
        values = *block, *grid, windows, *[memory.size for memory in self._context.memories], *args
        return kernel.proven if test(values) == (True,) else kernel.launch

    def launch(self, function: int, grid: Shape, block: Shape, args: Sequence[int]) -> None:
        with self.one_run:
            self._launch(function, grid, block, args)

    def _launch(self, function: int, grid: Shape, block: Shape, args: Sequence[int]) -> None:
        if 0 in grid:
            self._begin(self._functions[function].launch)
            return
        entry = self._begin(self.entry_for(self._functions[function], grid, block, args))
        if self._may_return_early and not entry.scratch_bytes:
            self._launcher.queue(entry, grid, block, args)
            self._launcher.defer()
            return
        self._launcher.finish_deferred()
        if not entry.scratch_bytes:
            self._launcher.launch(entry, grid, block, args)
            return
        for first, count in self._launcher.waves(entry, math.prod(grid), math.prod(block)):
            ambients = {abi.FIRST_BLOCK: first, **dict(zip(abi.GRID_DIMS, grid, strict=True))}
            try:
                self._launcher.launch(entry, (count, 1, 1), block, args, ambients)
            except Trap as trap:
                if trap.block:
                    z, y, x = map(int, np.unravel_index(first + trap.block[0], grid[::-1]))
                    trap.block = x, y, z
                raise

    def map(self, function: int, count: int, columns: Sequence[Column | GpuArray]) -> list[Column]:
        with self.one_run:
            return self._map(self._functions[function], count, columns)

    def _count_columns(self, to_device: int = 0, to_host: int = 0) -> None:
        self.bytes_to_device += to_device
        self.bytes_to_host += to_host
        if stats := self._device.stats:
            stats.bytes_to_device += to_device
            stats.bytes_to_host += to_host

    def _map(self, compiled: CompiledFunction, count: int, columns: Sequence[Column | GpuArray]) -> list[Column]:
        self._launcher.finish_deferred()
        entry = self._begin(compiled.map)
        results = [np.empty(count, f"u{VALUE_BYTES[type]}") for type in compiled.signature.results]
        layouts = [layout_of(column) for column in columns]
        *starts, size = np.cumsum([0, *(abi.round_up(c.nbytes, _COLUMN_ALIGNMENT) for c in (*layouts, *results))])
        buffer = self._device.allocate(int(size))
        inputs = list(zip(map(int, starts), layouts, strict=False))
        outputs = list(zip(map(int, starts[len(columns) :]), results, strict=True))
        try:
            for (start, _), source in zip(inputs, columns, strict=True):
                if isinstance(source, GpuArray):
                    source.copy_to(buffer.address + start)
                else:
                    buffer.write(start, source.data)
                    self._count_columns(to_device=source.nbytes)
            for first_block, blocks in self._launcher.waves(entry, _blocks(count), abi.GRID_THREADS):
                first = first_block * abi.GRID_THREADS
                args = [count - first]
                for start, column in inputs:
                    stride = column.itemsize if column.size > 1 else 0
                    args += [buffer.address + start + first * stride, stride]
                args += [buffer.address + start + first * column.itemsize for start, column in outputs]
                self._map_wave(entry, first, blocks, args)
            for start, column in outputs:
                buffer.read(start, column.data)
                self._count_columns(to_host=column.nbytes)
        finally:
            buffer.free()
        return results

    def _map_wave(self, entry: Entry, first: int, blocks: int, args: list[int]) -> None:
        try:
            self._launcher.launch_threads(entry, blocks * abi.GRID_THREADS, args)
        except Trap as trap:
            if trap.block and trap.thread:
                trap.element = first + trap.block[0] * abi.GRID_THREADS + trap.thread[0]
            trap.block = trap.thread = None
            raise


def _blocks(threads: int) -> int:
    return -(-threads // abi.GRID_THREADS)
