"""`tensorwasm profile`. The text is drawn from the JSON, so the two cannot disagree."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..abi import costs
from ..errors import Trap, UsageError, printable
from ..hosted.settings import Settings
from ..options import Options
from ..profiling.exports import Call, profile_export
from ..profiling.programs import profile_program
from ..profiling.table import NOTABLE_SHARE, Profile, Row
from ..profiling.trace import trace_of
from ..program import choose_device
from ..runtime.devices import describe_device
from ..runtime.shapes import LaunchShape
from .exec import TRAPPED, check_report, read_all_input, read_program, wasi_of, with_scratch, write_report
from .files import check_writable, write_file
from .progress import duration, say
from .run import prepare, program_for, progress_of, run_and_save

Plain = dict[str, Any]

_SHOWN_ROWS, _SHOWN_SHARE = 12, 0.001
_WIDTH = 118


def profile_command(request: Namespace) -> None:
    check_writable(request.trace, request.input, "the trace")
    shape = LaunchShape.if_given(request.grid, request.block, request.map)
    program = program_for(request)
    device, args = prepare(request, program)
    _check_device(device)
    call = Call(program, request.export, args, shape, request.map, request.imports)
    copies = [arg.copy(order="K") if isinstance(arg, np.ndarray) else arg for arg in args]
    with (
        progress_of(program, f"profiling on {device}"),
        contextlib.redirect_stdout(sys.stderr if request.json else sys.stdout),
        program.instantiate(device, request.imports, profile=True, seed=request.seed) as instance,
    ):
        profile = profile_export(call, instance, lambda: run_and_save(request, instance, copies))
    _show(request, profile, program.manifest.arch)


def profile_exec_command(request: Namespace, owns_process: bool) -> int:
    device = _check_device(choose_device(request.device))
    given, options = wasi_of(request), request.options
    settings = Settings(device, given, request.offload, request.exact_nans, request.seed, options)
    binary = read_program(request)
    check_report(request)
    check_writable(request.trace, request.input, "the trace")
    stdin = read_all_input(request, binary)
    with _output_to_stderr() if request.json else contextlib.nullcontext():
        ending = with_scratch(lambda scratch: profile_program(binary, settings, stdin, scratch), owns_process)
    if isinstance(ending.status, Trap):
        say(f"trap: {ending.status}")
    write_report(request, ending.report)
    _show(request, ending.profile, Options.of(**options).arch)
    return TRAPPED if isinstance(ending.status, Trap) else ending.status


def _check_device(device: str) -> str:
    if device == "wasmtime":
        raise UsageError("a profile sets a GPU beside wasmtime; choose the device cuda or sim")
    return device


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """wasmtime writes to the descriptor itself."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _show(request: Namespace, profile: Profile, arch: str) -> None:
    report = {
        "estimated": profile.is_estimated,
        "gpu": costs.Gpu.of(arch).name if profile.is_estimated else describe_device(profile.device),
        "seconds": profile.seconds,
        "copy_seconds": profile.copy_seconds,
        "wasmtime_seconds": profile.wasmtime_seconds,
        "loops": list(map(_plain, profile.rows)),
    }
    print(json.dumps(report) if request.json else "\n".join(map(printable, _lines(report))))
    if request.trace:
        write_file(request.trace, json.dumps(trace_of(profile)).encode())


def _plain(row: Row) -> Plain:
    place = {"source": str(row.place), "function": row.place.function, "offset": row.place.offset}
    return place | {name: value for name, value in vars(row).items() if name != "place"}


def _lines(report: Plain) -> Iterator[str]:
    seconds = report["seconds"]
    loops = [loop for loop in report["loops"][:_SHOWN_ROWS] if loop["seconds"] >= _SHOWN_SHARE * seconds]
    how = f"estimated for an {report['gpu']}, not measured" if report["estimated"] else f"measured on {report['gpu']}"
    yield f"{duration(seconds)}, {how}. Under wasmtime on this CPU it takes {duration(report['wasmtime_seconds'])}."
    if report["copy_seconds"]:
        yield f"Copying the arguments adds {duration(report['copy_seconds'])}, unless the arrays stay on the GPU."
    if not loops:
        return
    table = [
        ["estimate" if report["estimated"] else "time", "share", "wasmtime", "launches", "loop", "ran on", "limit"]
    ]
    for loop in loops:
        times = duration(loop["seconds"]), f"{loop['seconds'] / (seconds or 1):.0%}", duration(loop["wasmtime_seconds"])
        table.append([*times, f"{loop['launches']:,}", loop["source"], loop["where"], loop["limit"]])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield ""
    for row in table:
        yield "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, ">>>><<<", widths, strict=True)
        ).rstrip()
    if hidden := len(report["loops"]) - len(loops):
        yield f"and {hidden} shorter, which --json lists"
    for loop in loops:
        if loop["seconds"] >= NOTABLE_SHARE * seconds:
            text = ". ".join(filter(None, [f"{loop['source']}: {loop['remark']}", loop["advice"]]))
            yield from ("", *textwrap.wrap(f"{text}.", _WIDTH, subsequent_indent="  ", break_on_hyphens=False))
