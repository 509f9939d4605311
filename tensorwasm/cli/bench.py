"""`tensorwasm bench`."""

from __future__ import annotations

import json
import os
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from typing import Any

from ..errors import counted, printable
from ..program import Program
from ..reference.tolerance import check_given
from ..runtime.cuda.context import CudaContext
from ..runtime.cuda.events import Stopwatch
from ..runtime.devices import describe_device
from ..runtime.function import Function
from ..runtime.shapes import LaunchShape
from .progress import duration, show_progress
from .run import compare_as_asked, prepare, program_for, save_outputs

_COUNTS = ("instructions", "span", "launches", "mma", "global_sectors", "bank_conflicts")
_WARM_UPS = 2
_PATIENCE_SECONDS = 5  # after so long on one device, the runs so far must do

Sample = dict[str, float]  # the seconds of each part of one run


def bench_command(request: Namespace) -> bool:
    check_given(rtol=request.rtol, atol=request.atol)
    shape = LaunchShape.if_given(request.grid, request.block, request.map)
    start = time.perf_counter()
    program = program_for(request)
    compile_seconds = time.perf_counter() - start
    device, args = prepare(request, program)

    check = compare_as_asked(request, program, device, args)
    save_outputs(request, args, check)
    report = {name: value for name, value in check.to_plain().items() if name != "stats"}
    if not check.match or check.trap:
        print(json.dumps(report) if request.json else f"{check}\nso nothing was timed")
        return False

    report["compile_seconds"] = compile_seconds
    with show_progress(f"measuring on {device}"), _silenced():
        if device == "sim":
            report["stats"] = _count(program, request, args, shape)
        elif device != "wasmtime":
            report["gpu"] = _time(program, device, request, args, shape)
        report["wasmtime"] = _time(program, "wasmtime", request, args, shape)
    is_kernel = program.manifest.exported_functions()[request.export].launch is not None
    print(json.dumps(report) if request.json else "\n".join([str(check), *_lines(report, is_kernel)]))
    return True


@contextmanager
def _silenced() -> Iterator[None]:
    """The comparison has shown what the module prints, and the timed runs would only repeat it."""
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
        yield


def _count(program: Program, request: Namespace, args: list[Any], shape: LaunchShape | None) -> dict[str, int]:
    with program.instantiate("sim", request.imports, profile=True, seed=request.seed) as instance:
        _run_once(instance.function(request.export), args, shape, request.map, None)
        assert instance.stats
        return {name: getattr(instance.stats, name) or 0 for name in _COUNTS}


def _time(
    program: Program, device: str, request: Namespace, args: list[Any], shape: LaunchShape | None
) -> dict[str, Any]:
    start = time.perf_counter()
    with program.instantiate(device, request.imports) as instance:
        loaded = time.perf_counter()
        function, context = instance.function(request.export), CudaContext.named(device)
        samples: list[Sample] = []
        while len(samples) < _WARM_UPS + request.runs:
            samples.append(_run_once(function, args, shape, request.map, context))
            if len(samples) > 1 and time.perf_counter() - loaded > _PATIENCE_SECONDS:
                break
    samples = samples[min(_WARM_UPS, len(samples) - 1) :]
    parts = {f"{part}_seconds": _summary([sample[part] for sample in samples]) for part in samples[0]}
    return {"runs": len(samples), "load_seconds": loaded - start, **parts}


def _run_once(
    function: Function, args: list[Any], shape: LaunchShape | None, mapped: bool, context: CudaContext | None
) -> Sample:
    """Leaves `args` as they are, so that every run has the same input."""
    stopwatch, sample = Stopwatch(context) if context else None, {}
    start = time.perf_counter()
    if mapped:  # it makes its own copies
        with stopwatch or nullcontext():
            function.map_columns(args)
            sample["call"] = time.perf_counter() - start
    else:
        with function.staged(args, shape) as (staging, run):
            with stopwatch or nullcontext():
                placed = time.perf_counter()
                run()
                sample["call"] = time.perf_counter() - placed
            returned = time.perf_counter()
            for array in staging.arrays.values():
                array.numpy()
            sample["copy"] = placed - start + time.perf_counter() - returned
    return sample | ({"kernel": stopwatch.seconds} if stopwatch else {})


def _summary(seconds: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(seconds), "min": min(seconds), "max": max(seconds)}


def _lines(report: dict[str, Any], is_kernel: bool) -> Iterator[str]:
    yield f"compile: {duration(report['compile_seconds'])}"
    if stats := report.get("stats"):
        yield "sim gives counts, and no times: its speed says nothing about a GPU's"
        yield from (f"  {name.replace('_', ' '):16}{count:>14,}" for name, count in stats.items())
    gpu, cpu = report.get("gpu"), report["wasmtime"]
    if gpu:
        yield from _times(printable(describe_device(report["device"])), gpu)
    yield from _times(
        "wasmtime on the CPU, emulating the kernel's threads" if is_kernel else "wasmtime on the CPU", cpu
    )
    if gpu and not is_kernel:
        ratio = cpu["call_seconds"]["median"] / gpu["call_seconds"]["median"]
        yield f"a call on {report['device']} has {ratio:.3g} times the speed of one under wasmtime"


def _times(where: str, times: dict[str, Any]) -> Iterator[str]:
    yield f"{where}: the median of {counted(times['runs'], 'run')}, and their range"
    yield f"  {'load':8}{duration(times['load_seconds']):>10}"
    for part in ("copy", "call", "kernel"):
        if seconds := times.get(f"{part}_seconds"):
            median, least, most = (duration(seconds[name]) for name in ("median", "min", "max"))
            yield f"  {part:8}{median:>10}   {least} to {most}"
