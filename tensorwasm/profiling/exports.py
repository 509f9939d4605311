"""Profiles one call, launch or map of a compiled export."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..abi.wasi import Streams
from ..errors import Trap
from ..hosted.instance import start
from ..hosted.sampling import Sample
from ..hosted.settings import Settings
from ..program import Program
from ..runtime.costs.timeline import Timeline
from ..runtime.imports.linking import Imports
from ..runtime.instance import Instance
from ..runtime.ptx_machine import PtxMachine
from ..runtime.shapes import LaunchShape
from ..source_map import SourceMap
from .cpu import Calibration, Loops
from .steps import COPIES, ONE_THREAD, OVERHEAD, Step, device_steps, loop_launches
from .table import Profile, make_rows

_MOST_RUNS, _ENOUGH_SECONDS = 5, 0.2
_LEFT_TO_SERIAL_CODE = 1e-3  # of a parallel loop's work: its remainder, and the iterations that stop it


@dataclass(frozen=True)
class Call:
    program: Program
    export: str
    args: Sequence[Any]
    shape: LaunchShape | None
    is_map: bool
    imports: Imports


def profile_export(call: Call, instance: Instance, run: Callable[[], object]) -> Profile:
    """`instance` keeps a timeline, and `run` runs the export on it. It must leave the call's `args` as they are."""
    fallbacks: dict[int | None, str] = {}
    assert isinstance(instance.machine, PtxMachine)
    instance.machine.report_fallbacks_to(lambda offset, text: fallbacks.update({offset: text}))
    run()
    assert call.program.module
    timeline, loops = instance.timeline, Loops(SourceMap(call.program.module))
    assert timeline
    is_kernel = call.is_map or instance.function(call.export).is_kernel
    steps, wasmtime, remarks = (
        _of_kernel(call, timeline, loops) if is_kernel else _of_call(call, timeline, loops, fallbacks)
    )
    rows = make_rows(steps, loops, wasmtime, remarks)
    return Profile(instance.device, timeline.is_estimated, rows, steps, loops, sum(wasmtime.values()))


_Findings = tuple[list[Step], dict[Hashable, float], dict[Hashable, str]]  # with wasmtime's times, and the remarks


def _of_kernel(call: Call, timeline: Timeline, loops: Loops) -> _Findings:
    """It is one launch, so it has one row. Under wasmtime, its threads run one after another."""
    offset = _start_of(call)
    steps = [
        step if step.limit == COPIES else step._replace(offset=offset) for step in device_steps(timeline.events, None)
    ]
    with call.program.instantiate("wasmtime", call.imports) as instance:
        seconds = _least_seconds(call, instance)
    remark = "it runs once for each element" if call.is_map else "it is a kernel"
    return steps, {loops.key(offset): seconds}, {loops.key(offset): remark}


def _of_call(call: Call, timeline: Timeline, loops: Loops, fallbacks: dict[int | None, str]) -> _Findings:
    compiled = call.program.manifest.exported_functions()[call.export]
    assert compiled.call
    requests = call.program.manifest.requests
    in_order = {each.entries[0].name for each in requests if each.loop_launch and each.loop_launch.is_serial}
    steps = list(device_steps(timeline.events, compiled.call.name, in_order))
    told = {loops.key(offset): f"it {text}" for offset, text in fallbacks.items() if offset}
    launched = loops.totals(loop_launches(steps))
    on_device = {key: seconds for key, seconds in launched.items() if "ran in order" not in told.get(key, "")}

    samples, seconds = _under_wasmtime(call)
    charged, calibration = [loops.charge(sample, on_device) for sample in samples], Calibration(samples, seconds)
    wasmtime = loops.totals(zip(charged, map(calibration.seconds, samples), strict=True))

    # A GPU cannot say where its one thread spent its time, so that is shared out by the instructions that each ran.
    work: dict[int, float] = {}
    for offset, sample in zip(charged, samples, strict=True):
        share = _LEFT_TO_SERIAL_CODE if loops.key(offset) in on_device else 1
        work[offset] = work.get(offset, 0) + share * sample.instructions
    steps = list(_shared_out(steps, work or {_start_of(call): 1}))

    remarks = {loops.key(offset): "it is too short to launch" for sample in samples for offset in sample.loops}
    remarks |= dict.fromkeys(launched, "it is parallel")
    matmuls = (request.offset for request in requests if request.kind == "matmul")
    remarks |= {loops.key(offset): "it is a matrix product" for offset in matmuls if offset}
    remarks |= {
        loops.key(at): f"it {found.reason}" for found in call.program.remarks(call.export) for at in found.offsets
    }
    return steps, dict(wasmtime), {key: loops.places.with_lines(text) for key, text in (remarks | told).items()}


def _shared_out(steps: Sequence[Step], work: dict[int, float]) -> Iterator[Step]:
    total = sum(work.values())
    busiest, *others = sorted(work, key=lambda offset: -work[offset])
    serial_seconds = 0.0
    for step in steps:
        if step.offset is not None or step.limit == COPIES:
            yield step
        elif step.limit == ONE_THREAD:
            serial_seconds += step.seconds
            yield step._replace(offset=busiest, seconds=step.seconds * work[busiest] / total)
        else:  # there was no parallel loop
            yield step._replace(offset=busiest, where="one GPU thread" if step.limit == OVERHEAD else step.where)
    if serial_seconds:
        yield from (Step(at, "one GPU thread", ONE_THREAD, serial_seconds * work[at] / total) for at in others)


def _start_of(call: Call) -> int:
    manifest = call.program.manifest
    return manifest.declarations.functions[manifest.exported_functions()[call.export].index].start


def _under_wasmtime(call: Call) -> tuple[list[Sample], float]:
    """The samples of one run, and the time of a run with none. It has no input, and what it prints is dropped."""
    assert call.program.module
    binary, given = call.program.module.binary, call.program.options
    options = {"max_memory": given.max_memory, "heap_size": given.heap_size, "timeout": given.timeout}
    settings = Settings("wasmtime", offload="never", options=options, streams=Streams(*[os.devnull] * 3))
    with (sampled := start(binary, replace(settings, is_sampled=True), call.imports)):
        assert sampled.sampler
        _seconds(call, sampled, sampled.sampler.restart)
    with start(binary, settings, call.imports) as instance:
        return sampled.sampler.samples, _least_seconds(call, instance)


def _least_seconds(call: Call, instance: Instance) -> float:
    times = [_seconds(call, instance)]
    while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS:
        times.append(_seconds(call, instance))
    return min(times)


def _seconds(call: Call, instance: Instance, when_ready: Callable[[], None] = lambda: None) -> float:
    function = instance.function(call.export)
    with contextlib.ExitStack() as afterwards:
        if call.is_map:
            run: Callable[[], object] = lambda: function.map_columns(call.args)  # noqa: E731
        else:
            _, run = afterwards.enter_context(function.staged(call.args, call.shape))
        when_ready()
        begun = time.perf_counter()
        with contextlib.suppress(Trap):  # the device's run ended well, but it may have had other input
            run()
        return time.perf_counter() - begun
