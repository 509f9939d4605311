"""The device's side of a hosted instance: it loads compiled nests, runs them on the mirror, and counts."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from ..abi import costs, traps
from ..abi.manifest import Manifest
from ..errors import Trap
from ..options import Options
from ..runtime.costs.recorder import Recorder
from ..runtime.device import Device
from ..runtime.devices import open_device
from ..runtime.machine import Linkage
from ..runtime.ptx_machine import PtxMachine
from .compiling import CompiledNest, in_module_terms
from .counts import Counts
from .expressions import Frame
from .mirror import Mirror
from .outlining import ALLOWED, EXPORT, STEPS
from .process import Process

_HOST_SECONDS = 50e-6  # of Python for each offload, which an estimate must add
_GRACE_SECONDS = 0.01  # for the start of a run, which loads kernels and makes inspectors
_SIMULATED = ("instructions", "span", "mma", "global_sectors", "bank_conflicts", "estimated_seconds")


class Backend:
    def __init__(
        self, process: Process, device: str, options: Options, seed: int, counts: Counts, profile: bool
    ) -> None:
        self._process = process
        self._gpu = costs.Gpu.of(options.arch)
        self.device = open_device(device, options.memory, profile, seed, options.arch)
        self._recorder = Recorder(self.device, restarts_timeline=False)
        self.mirror = Mirror(process, self.device)
        self._counts = counts
        self.deadline: float | None = None

    def load(self, ptx: str, manifest: Manifest, linkage: Linkage | None = None) -> PtxMachine:
        lent = self.mirror.memory if manifest.declarations.memories else None
        # A nest is assembled now, by the thread that has compiled it, so that the program does not wait for that.
        return PtxMachine(ptx, manifest, self.device, linkage or Linkage(), lent, self._recorder, is_lazy=False)

    @contextmanager
    def counting(self, machine: PtxMachine) -> Iterator[None]:
        """Around one run of that machine, with its copies."""
        counts, before = self._counts, self._traffic(machine)
        if self.deadline is not None:
            machine.linkage = replace(machine.linkage, timeout=max(self.deadline - time.monotonic(), 1e-9))
        try:
            with self._recorder:
                yield
        finally:
            launches, waits, sent, fetched = (
                new - old for new, old in zip(self._traffic(machine), before, strict=True)
            )
            counts.add(launches=launches, waits=waits, bytes_to_device=sent, bytes_to_host=fetched)
            if stats := self._recorder.stats:
                counts.add(**{name: getattr(stats, name) or 0 for name in _SIMULATED})
                seconds = self._gpu.rough_kernel_seconds(stats.instructions, stats.span)
                copies = 2 if fetched else 1  # of the marks, and of the pages
                seconds += self._gpu.host_seconds(launches, waits, copies, sent + fetched)
                counts.rough_seconds += seconds + _HOST_SECONDS

    def _traffic(self, machine: PtxMachine) -> tuple[int, int, int, int]:
        sent = self.mirror.bytes_to_device + machine.bytes_to_device
        return *machine.launches_and_waits, sent, self.mirror.bytes_to_host + machine.bytes_to_host

    def run(
        self,
        nest: CompiledNest,
        machine: PtxMachine,
        args: Sequence[int],
        allowed: int,
        frame: Frame | None,
        pace: float = math.inf,
    ) -> Attempt:
        """Runs a nest for at most `allowed` serial iterations, and while they take `pace` seconds each at most.

        The host's state changes only if the attempt has `results`.
        """
        process, outline, attempt = self._process, nest.outline, Attempt()
        machine.report_fallbacks_to(_noting(attempt, nest))
        with self.counting(machine):
            self.mirror.upload()
            for number, index, _ in outline.globals:
                pushed = frame.size if frame and frame.is_pushed and index == frame.pointer else 0
                machine.set_global(number, process.get_global(index) + pushed)  # the nest makes its frame again
            machine.set_global(ALLOWED, allowed)
            machine.set_global(STEPS, 0)
            machine.watcher = _Pacemaker(machine, self.device, self._gpu, allowed, pace) if allowed else None
            try:
                results = machine.call(nest.manifest.exported_functions()[EXPORT].index, args)
            except Trap as trap:
                self.mirror.discard()
                if trap.kind == traps.TIMEOUT:
                    raise Trap(trap.kind) from None
                attempt.trap = Trap(trap.kind, offset=trap.offset and outline.offsets.original(trap.offset))
                attempt.iterations = max(allowed - machine.get_global(ALLOWED) - 1, 0)
                return attempt
            if not machine.ran_in_parallel:  # the CPU does such work faster
                self.mirror.discard()
                return attempt
            attempt.iterations = allowed - machine.get_global(ALLOWED) if allowed else 0
            after = {index: machine.get_global(number) for number, index, is_set in outline.globals if is_set}
            self.mirror.commit()
        for index, bits in after.items():
            process.set_global(index, bits)
        attempt.results = results
        return attempt


class _Pacemaker:
    """One run may make any number of launches, so it is not left to end before it is judged."""

    def __init__(self, machine: PtxMachine, device: Device, gpu: costs.Gpu, allowed: int, pace: float) -> None:
        self._machine, self._device, self._gpu = weakref.proxy(machine), device, gpu  # the machine holds this
        self._allowed, self._pace = allowed, pace
        self._start = time.perf_counter() - machine.linking_seconds
        self._launches, self._waits = machine.launches_and_waits
        self._limit = _GRACE_SECONDS + pace

    def check(self) -> None:
        if self._elapsed() > self._limit and self.headroom() < 0:  # only then is the count of iterations worth a read
            raise Trap(traps.TOO_SLOW)

    def headroom(self) -> float:
        iterations = self._allowed - self._machine.get_global(ALLOWED)
        self._limit = _GRACE_SECONDS + self._pace * max(iterations, 1)
        return self._limit / self._elapsed() - 1

    def _elapsed(self) -> float:
        if not (stats := self._device.stats):
            return float(time.perf_counter() - self._machine.linking_seconds - self._start)
        launches, waits = self._machine.launches_and_waits
        host = self._gpu.host_seconds(launches - self._launches, waits - self._waits)
        return host + self._gpu.rough_kernel_seconds(stats.instructions, stats.span)


class Attempt:
    def __init__(self) -> None:
        self.results: list[int] | None = None
        self.trap: Trap | None = None
        self.iterations = 0  # serial ones, that were whole
        self.fallback = ""  # what a failed run-time test has said


def _noting(attempt: Attempt, nest: CompiledNest) -> Callable[[int | None, str], None]:
    def note(offset: int | None, explanation: str) -> None:
        loop = f"the loop at offset {offset:#x}" if offset else "a long fill or copy"
        attempt.fallback = in_module_terms(nest.outline, f"{loop} {explanation}")

    return note
