"""Profiles a whole hosted program."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from .. import wasm
from ..abi.wasi import Streams
from ..errors import Error, Trap
from ..hosted.command import Command
from ..hosted.compiling import compile_nest, in_module_terms, why_serial
from ..hosted.hooking import Hooking, hook
from ..hosted.offloader import Offload
from ..hosted.outlining import EXPORT, Callees, StaysOnCpu, outline_site
from ..hosted.sampling import Sample
from ..hosted.settings import Settings
from ..hosted.sites import Site
from ..options import Options
from ..reference.programs import check_size, copy_folders
from ..runtime.devices import native_arch
from ..source_map import SourceMap
from .cpu import Calibration, Loops
from .steps import CPU, Step, device_steps, loop_launches
from .table import NOTABLE_SHARE, Profile, make_rows


class Ending(NamedTuple):
    status: int | Trap
    report: dict[str, Any] | None
    profile: Profile


class _Run(NamedTuple):
    status: int | Trap
    report: dict[str, Any] | None
    seconds: float
    samples: list[Sample]
    offloads: list[Offload]


def profile_program(binary: bytes, settings: Settings, stdin: bytes, scratch: Path) -> Ending:
    """It runs twice under wasmtime alone, with copies of its folders in `scratch`, and then once in earnest."""
    check_size(settings.wasi)
    (scratch / "stdin").write_bytes(stdin)
    silent = Streams(str(scratch / "stdin"), os.devnull, os.devnull)
    alone = replace(settings, device="wasmtime", offload="never", streams=silent)
    plain = _run(binary, replace(alone, wasi=copy_folders(scratch / "plain", settings.wasi)))
    sampled = _run(binary, replace(alone, wasi=copy_folders(scratch / "sampled", settings.wasi), is_sampled=True))
    hosted = _run(binary, replace(settings, streams=Streams(silent.stdin), is_sampled=True, profile=True))

    module = wasm.decode(binary)
    loops, calibration = Loops(SourceMap(module)), Calibration(sampled.samples, plain.seconds)
    runs = [(offload.samples_before, list(_offloaded(offload, hosted.samples))) for offload in hosted.offloads]
    on_device = loops.totals(loop_launches(step for _, steps in runs for step in steps))
    judged = _judged(module, settings, loops, _busy_loops(sampled.samples, loops, on_device))
    parallel = {key: 0.0 for key, why in judged.items() if not why} | on_device
    charged = [(loops.charge(sample, parallel), sample) for sample in sampled.samples]
    wasmtime = loops.totals((offset, calibration.seconds(sample)) for offset, sample in charged)
    instructions = loops.totals((offset, sample.instructions) for offset, sample in charged)

    def on_cpu(sample: Sample) -> Step:
        """At the pace that its loop has under wasmtime, since the simulator disturbs the times of this run."""
        key = loops.key(offset := loops.charge(sample, parallel))
        pace = wasmtime[key] / instructions[key] if instructions[key] else plain.seconds / (instructions.total() or 1)
        return Step(offset, "CPU", CPU, pace * sample.instructions)

    steps, done = list[Step](), 0
    for before, offloaded in [*runs, (len(hosted.samples), [])]:
        steps += [*map(on_cpu, hosted.samples[done:before]), *offloaded]
        done = before

    nests = hosted.report["nests"] if hosted.report else []
    launchers = {
        offload.offset
        for offload in hosted.offloads
        for event in offload.events
        if offload.offset and event.offset and loops.key(event.offset) != loops.key(offload.offset)
    }
    remarks = dict.fromkeys(on_device, "it is parallel") | _launched_inside(module, settings, loops, launchers)
    for nest in sorted(nests, key=lambda nest: (nest["device_runs"], nest["cpu_runs"])):  # the main copy comes last
        remarks[loops.key(nest["offset"])] = nest["why"]
    if settings.offload != "always":  # a nest that was never compiled only says that it was too short
        remarks |= {
            key: why or f"it is parallel, but {remarks.get(key, 'offloading is off')}" for key, why in judged.items()
        }
    rows, device = make_rows(steps, loops, wasmtime, remarks), settings.device or ""
    return Ending(hosted.status, hosted.report, Profile(device, device == "sim", rows, steps, loops, plain.seconds))


def _busy_loops(samples: Sequence[Sample], loops: Loops, on_device: Container[Hashable]) -> set[int]:
    """Those that are running for a notable share of the time, and never reached the device."""
    counts, total = Counter[int](), sum(sample.instructions for sample in samples)
    for sample in samples:
        counts.update(dict.fromkeys(sample.loops, sample.instructions))
    return {at for at, count in counts.items() if count >= NOTABLE_SHARE * total and loops.key(at) not in on_device}


def _judged(module: wasm.Module, settings: Settings, loops: Loops, offsets: set[int]) -> dict[Hashable, str]:
    """Why each stays serial, or nothing if it is parallel."""
    callees, options = Callees(module, settings.exact_nans), _options(settings)
    remarks: dict[Hashable, str] = {}
    for site in _sites_at(module, offsets):
        try:
            why = why_serial(outline_site(callees, site, site.relations), site, options)
        except (StaysOnCpu, Error) as reason:
            why = str(reason)
        remarks[loops.key(site.offset)] = loops.places.with_lines(why)
    return remarks


def _launched_inside(module: wasm.Module, settings: Settings, loops: Loops, offsets: set[int]) -> dict[Hashable, str]:
    """What became of the parallel loops in these nests, which the report leaves out. The cache has their compiles."""
    callees, options = Callees(module, settings.exact_nans), _options(settings)
    remarks: dict[Hashable, str] = {}
    for site in _sites_at(module, offsets):
        with contextlib.suppress(StaysOnCpu, Error):  # the run may have compiled it with fewer assumptions
            outline = outline_site(callees, site, site.relations)
            for loop in compile_nest(outline, site, options).manifest.exported_functions()[EXPORT].loops:
                if loop.parallel and loop.offset:
                    key = loops.key(outline.offsets.original(loop.offset))
                    remarks.setdefault(key, loops.places.with_lines(in_module_terms(outline, f"it {loop.reason}")))
    return remarks


def _options(settings: Settings) -> Options:
    """Those that the run compiles with."""
    return Options.of(**{"arch": native_arch(settings.device or "sim") or Options.arch} | dict(settings.options))


def _sites_at(module: wasm.Module, offsets: set[int]) -> list[Site]:
    sites = hook(module, Hooking(guards_all=True))[1].sites if offsets else ()
    return [site for site in sites if site.guard and site.offset in offsets]


def _run(binary: bytes, settings: Settings) -> _Run:
    with contextlib.closing(Command(binary, settings, "timeout" in settings.options, settings.profile)) as command:
        try:
            status: int | Trap = command.run()
        except Trap as trap:
            status = trap
        return _Run(status, command.report(), command.seconds, command.samples, command.offloads)


def _offloaded(offload: Offload, samples: Sequence[Sample]) -> Iterator[Step]:
    """A custom op is no nest, so it is charged to the code that was running."""
    offset = offload.offset or samples[max(offload.samples_before - 1, 0)].offset
    for step in device_steps(offload.events, offload.serial_entry):
        yield step._replace(offset=step.offset or offset)
