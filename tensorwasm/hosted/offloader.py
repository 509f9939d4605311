"""Serves the guards of a hosted module: it asks the policy, has nests compiled, and runs them on the device."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ..abi import costs, traps
from ..abi.costs import WARP
from ..errors import DeviceError, Error, OutOfMemory, Trap, warn
from ..options import Options
from ..runtime.costs.timeline import Event, Timeline
from . import mailbox
from .counts import Counts
from .expressions import Relation
from .outlining import EXPORT, Callees, StaysOnCpu, outline_import, outline_site
from .policy import Action, Always, Arrival, Outcome, Policy, Profit
from .process import Process
from .sites import Site

if TYPE_CHECKING:
    from ..runtime.ptx_machine import PtxMachine
    from .backend import Attempt, Backend
    from .compiling import CompiledNest

_UNLIMITED = 1 << 62
_MOST_DISCARDS = 3  # of a serial loop's runs, each of which has cost its work and an upload
_FEWEST_REPLAYED = 4


@dataclass(eq=False)
class Nest:
    site: Site  # less the frame and the relations that have turned out not to hold
    why: str = ""
    fallback: str = ""  # what its test said, the last time that it failed
    is_retired: bool = False  # it stays on the CPU for good
    device_runs: int = 0
    whole_runs: int = 0  # of those, the ones that reached an exit
    build: Future[tuple[CompiledNest, PtxMachine]] | None = field(default=None, repr=False)
    in_order: bool = False  # its own loop is to run serially on the device, and launch those inside it
    may_run_in_order: bool = True
    allowed: int = _UNLIMITED  # iterations of that
    discards: int = 0
    compile_seconds: float = 0


class Offload(NamedTuple):
    """What the device did for one call of a guard, for a profile. Offsets are the module's."""

    samples_before: int
    offset: int | None  # of the nest; None for a custom op
    serial_entry: str
    events: list[Event]


class Offloader:
    """`device` is resolved. Nothing is imported or opened for it until a nest is hot."""

    def __init__(self, device: str, options: Options, seed: int, policy: str | Policy, profile: bool = False) -> None:
        self.device = device
        self.options = options
        self.profile = profile
        self.counts = Counts()
        self.nests: dict[int, Nest] = {}
        self.failure = ""  # of the device, after which nothing more is offloaded
        self.offloads: list[Offload] = []  # if the process is sampled
        self._seed = seed
        self._gpu = costs.Gpu.of(options.arch)
        self._time_saved = 0.0  # on the simulator: its own time, less that which a GPU would have taken
        if isinstance(policy, str):
            policy = Always() if policy == "always" else Profit(self._clock, time.process_time, self._gpu)
        self.policy: Policy = policy
        self._backend: Backend | None = None
        self._imports: dict[int, tuple[CompiledNest, PtxMachine]] = {}
        self._lock = threading.RLock()  # for compiling, and for opening the device
        self._deadline: float | None = None

    def attach(self, process: Process) -> None:
        self._process = process
        self._callees = Callees(process.module, allows_relaxed=process.settings.exact_nans)
        for number, site in enumerate(process.hooked.sites):
            if site.guard:
                self._arm(number, site)

    def _clock(self) -> float:
        return time.perf_counter() - self._time_saved

    def _arm(self, number: int, site: Site) -> None:
        nest = self.nests.get(number)
        box, is_retired = self._process.mailbox, self.failure or (nest and nest.is_retired)
        box[mailbox.budget(number)] = mailbox.NEVER if is_retired else min(self.policy.budget(site), mailbox.NEVER)

    def begin_call(self, timeout: float | None) -> None:
        self._deadline = None if timeout is None else time.monotonic() + timeout
        for site in self.policy.forgive():
            self._arm(self._process.hooked.sites.index(site), site)

    def on_guard(self, number: int) -> None:
        site = self._process.hooked.sites[number]
        nest = self.nests.get(number) or self.nests.setdefault(number, Nest(site))
        try:
            if not self.failure:
                self._serve(nest, site, number)
        except StaysOnCpu as reason:
            nest.why, nest.is_retired = str(reason), True
            self.policy.waste(nest.compile_seconds)
        except (OutOfMemory, MemoryError) as error:
            nest.why, nest.is_retired = f"there was no room for it: {error}", True
        except DeviceError as error:
            nest.why = self._give_up(error)
        self._arm(number, site)

    def _entries(self, number: int) -> int:
        """Unless all are counted, a guard at an entry knows only of the long runs."""
        box, site = self._process.mailbox, self._process.hooked.sites[number]
        return box[mailbox.entries(number)] or (box[mailbox.askings(number)] if site.guard == "entry" else 0)

    def _give_up(self, error: DeviceError) -> str:
        self.failure = f"the device failed: {error}"
        warn(f"the rest runs on the CPU, since {self.failure}")
        return self.failure

    def _serve(self, nest: Nest, site: Site, number: int) -> None:
        box = self._process.mailbox
        args = box.inputs(type_ for _, type_ in site.inputs)
        values = {local: bits for (local, _), bits in zip(site.inputs, args, strict=True)}
        built = nest.build.result() if nest.build and nest.build.done() else None
        remaining = site.count.remaining(values) if site.count else None
        if site.may_end_early and remaining and remaining > self._process.memory_bounds(0)[1]:
            remaining = None  # as in `strnlen(s, INT_MAX)`, such a count means that there is no limit
        threads = _UNLIMITED if nest.in_order else WARP / 4 if built and built[0].is_deep else 1
        is_cold = not self._backend or self._backend.mirror.is_cold
        cold_bytes = self._process.shown_bytes + len(self._process.hidden) if is_cold else 0
        arrival = Arrival(site, remaining, self._entries(number), bool(built), threads, cold_bytes)
        action = self.policy.decide(arrival)
        if action is Action.DEMOTE:
            raise StaysOnCpu(self.policy.why[site] + (f"; {nest.why}" if nest.why else ""))
        if action is Action.STAY:
            return
        self._drop_false_assumptions(nest, values)
        if not nest.build:
            nest.build, nest.may_run_in_order = Future(), action is not Action.COMPILE_IF_PARALLEL
            if action is not Action.OFFLOAD:
                threading.Thread(target=self._build, args=[nest], name="compiler").start()
            else:
                self._build(nest)
        if action is Action.OFFLOAD:
            self.policy.learn(arrival, self._offload(nest, values, arrival))

    def _drop_false_assumptions(self, nest: Nest, values: Mapping[int, int]) -> None:
        site, frame = nest.site, nest.site.frame
        relations: Sequence[Relation] = [r for r in site.relations if r.value.evaluate(values) == values[r.local]]
        if frame and values[frame.local] != self._process.get_global(frame.pointer) - (
            0 if frame.is_pushed else frame.size
        ):
            frame = None
        if len(relations) < len(site.relations) or frame != site.frame:
            if nest.build:
                nest.build.exception()  # which waits for it
            nest.site, nest.build = site._replace(relations=tuple(relations), frame=frame), None

    def _build(self, nest: Nest) -> None:
        assert nest.build
        try:
            with self._lock:
                nest.build.set_result(self._compile(nest))
        except BaseException as error:
            nest.build.set_exception(error)
            if not isinstance(error, Exception):  # Ctrl-C
                nest.build = None
                raise

    def _compile(self, nest: Nest) -> tuple[CompiledNest, PtxMachine]:
        if self.failure:
            raise StaysOnCpu(self.failure)
        outline = outline_site(self._callees, nest.site, nest.site.relations)
        from .compiling import compile_nest, why_serial

        start = time.thread_time()
        try:
            must_be_parallel = not (nest.may_run_in_order or nest.site.is_flat)
            if must_be_parallel and (why := why_serial(outline, nest.site, self.options)):
                raise StaysOnCpu(f"{why}; its iterations are too short to launch the loops inside them")
            compiled = compile_nest(outline, nest.site, self.options)
        except Error as error:
            raise StaysOnCpu(f"it cannot be compiled: {error}") from None
        except (StaysOnCpu, MemoryError):
            raise
        except Exception as error:  # a bug of ours need not end the user's program
            loop = self._process.source_map.name_loop(nest.site.offset)
            warn(f"{loop} stays on the CPU, since the compiler failed on it: {error!r}")
            raise StaysOnCpu(f"it cannot be compiled: {error!r}") from None
        finally:
            nest.compile_seconds += time.thread_time() - start
        nest.in_order, nest.why = not compiled.is_parallel, compiled.remark
        return compiled, self.backend.load(compiled.ptx, compiled.manifest)

    @property
    def backend(self) -> Backend:
        with self._lock:
            if not self._backend:
                from .backend import Backend

                self._backend = Backend(self._process, self.device, self.options, self._seed, self.counts, self.profile)
        return self._backend

    @property
    def timeline(self) -> Timeline | None:
        """Of all runs so far. Asking for it does not open the device."""
        if self._backend:
            return self._backend.device.timeline
        return Timeline(is_estimated=self.device == "sim") if self.profile else None

    @contextlib.contextmanager
    def _noted(self, compiled: CompiledNest, offset: int | None) -> Iterator[None]:
        sampler, timeline = self._process.sampler, self.timeline
        first = len(timeline.events) if timeline else 0
        yield
        if sampler and timeline and (entry := compiled.manifest.exported_functions()[EXPORT].call):
            original = compiled.outline.offsets.original if offset else lambda _: None
            events = [
                event._replace(offset=event.offset and original(event.offset)) for event in timeline.events[first:]
            ]
            self.offloads.append(Offload(len(sampler.samples), offset, entry.name, events))

    def _offload(self, nest: Nest, values: dict[int, int], arrival: Arrival) -> Outcome:
        assert nest.build
        (compiled, machine), site, backend = nest.build.result(), nest.site, self._backend
        assert backend
        backend.deadline, pace = self._deadline, self.policy.pace(arrival.site)
        real, estimated, sent = time.perf_counter(), self.counts.rough_seconds, self.counts.bytes_to_device
        linking = machine.linking_seconds

        def attempt(allowed: int) -> Attempt:
            with self._noted(compiled, site.offset):
                return backend.run(compiled, machine, list(values.values()), allowed, site.frame, pace)

        try:
            last = attempt(nest.allowed if nest.in_order else 0)
            if nest.may_run_in_order and not nest.in_order and not last.results:
                # As for a time loop, which only its test shows to be serial.
                nest.in_order = compiled.may_be_time_loop or (compiled.has_parallel_inside and bool(last.fallback))
                last = attempt(nest.allowed) if nest.in_order else last
            if last.trap and last.trap.kind == traps.TOO_SLOW:
                raise StaysOnCpu("it fell behind the CPU's pace on the device, and was demoted")
            if last.trap and nest.in_order:
                nest.discards += 1
                if last.iterations >= _FEWEST_REPLAYED:  # the same may come as often again, as progress reports do
                    nest.allowed = last.iterations
                    last = attempt(nest.allowed)
        finally:
            seconds = time.perf_counter() - real
            if backend.device.stats:
                self._time_saved += seconds - (self.counts.rough_seconds - estimated)
                seconds = self.counts.rough_seconds - estimated
            else:
                seconds -= machine.linking_seconds - linking  # the next offload will not pay for that
        if arrival.cold_bytes:
            seconds = max(seconds - (self.counts.bytes_to_device - sent) / self._gpu.copy_bytes_per_second, 0)
        return self._conclude(nest, values, arrival, last, seconds, compiled.remark)

    def _conclude(
        self, nest: Nest, values: dict[int, int], arrival: Arrival, last: Attempt, seconds: float, remark: str
    ) -> Outcome:
        site = nest.site
        if nest.discards >= _MOST_DISCARDS:
            nest.is_retired = True
        if not last.results:
            nest.fallback = last.fallback or nest.fallback
            nest.why = _why_not(last) if not nest.device_runs or nest.is_retired else nest.why
            return Outcome(False, 0, seconds, bool(last.fallback))
        self._process.mailbox.answer(last.results)
        nest.device_runs, nest.why = nest.device_runs + 1, remark
        iterations = last.iterations if nest.in_order and last.iterations > 1 else arrival.remaining
        if last.results[0] != mailbox.RESUME:
            nest.whole_runs += 1
        elif site.count and arrival.remaining is not None:
            after = values | {local: bits for (local, _), bits in zip(site.outputs, last.results[1:], strict=False)}
            iterations = arrival.remaining - (site.count.remaining(after) or 0)
        return Outcome(True, iterations, seconds)

    def call_import(self, index: int, args: Sequence[int]) -> bool:
        """Runs a custom op that gives no result on the device. Says if it did; if not, nothing has been stored."""
        from .compiling import compile_nest

        try:
            if self.failure:
                return False
            if index not in self._imports:
                with self._lock, self._process.unsampled():
                    compiled = compile_nest(outline_import(self._callees, index), None, self.options)
                    self._imports[index] = compiled, self.backend.load(compiled.ptx, compiled.manifest)
            self.backend.deadline = self._deadline
            with self._process.unsampled(), self._noted(self._imports[index][0], None):
                return self.backend.run(*self._imports[index], args, 0, None).results is not None
        except DeviceError as error:
            self._give_up(error)
            return False

    def close(self) -> None:
        self.failure = self.failure or "the instance was closed"
        with self._lock:
            if self._backend:
                self._backend.device.close()
            self._backend = None  # whose count of writes holds descriptors

    def report(self) -> dict[str, Any]:
        process, counts = self._process, self.counts
        nests, places = [], process.source_map
        for number, site in enumerate(process.hooked.sites):
            nest, entries = self.nests.get(number) or Nest(site), self._entries(number)
            if entries:
                is_settled = nest.device_runs or nest.is_retired or (nest.why and self.policy.guards_all)
                why = site.reason or (nest.why if is_settled else self.policy.why.get(site, nest.why)) or self.failure
                if nest.device_runs and nest.fallback and not nest.is_retired:
                    why += f"; at other times {nest.fallback}"
                place = (places.loop_place if site.is_loop else places.place)(site.offset)
                nests.append(
                    {
                        "function": place.function,
                        "source": str(place),
                        "offset": site.offset,
                        "device_runs": nest.device_runs,
                        "cpu_runs": entries - nest.whole_runs,
                        "why": places.with_lines(why) or "each run of it is too short to pay for a launch",
                    }
                )
        nests.sort(key=lambda nest: not nest["device_runs"])
        names = ["launches", "waits", "bytes_to_device", "bytes_to_host"]
        names += ["instructions", "span"] if self.device == "sim" else []
        return {"nests": nests} | {name: getattr(counts, name) for name in names}


def _why_not(attempt: Attempt) -> str:
    if attempt.fallback:
        return attempt.fallback
    if not attempt.trap:
        return "it had too few iterations, or the loops inside it make better use of the device"
    if attempt.trap.kind == traps.SERIAL_WORK:
        return "it has too much serial work between its parallel loops, which are tried on their own"
    trap: Trap = attempt.trap
    return f"it traps or needs the CPU at offset {trap.offset or 0:#x}, so the loops inside it are tried on their own"
