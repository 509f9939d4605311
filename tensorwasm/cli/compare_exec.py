"""`tensorwasm compare --exec`."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..abi.wasi import Streams, Wasi
from ..hosted.command import Command
from ..hosted.settings import Settings
from ..linker import define_imports
from ..options import Options
from ..program import choose_device
from ..reference.programs import Answers, compare_program, plain_runner
from ..reference.report import Report
from .exec import check_report, read_all_input, read_program, wasi_of, with_scratch, write_report
from .progress import show_progress


def compare_exec_command(request: Namespace, owns_process: bool) -> bool:
    given, options = wasi_of(request), Options.of(**request.options)
    binary = read_program(request)
    check_report(request)
    settings = Settings(choose_device(request.device), given, request.offload, True, request.seed, request.options)
    report = Report(request.input, settings.device or "")
    stdin = read_all_input(request, binary)

    def hosted(copies: Wasi, streams: Streams, answers: Answers) -> int:
        command = Command(binary, replace(settings, wasi=copies, streams=streams), "timeout" in request.options, True)
        answers(command.linker)
        try:
            return command.run()
        finally:
            if found := command.report():
                write_report(request, found)
                offloaded = sum(bool(nest["device_runs"]) for nest in found["nests"])
                report.notes.append(f"nests that ran on the device: {offloaded}, in {found['launches']:,} launches")
            command.close()

    def work(scratch: Path) -> None:
        plain = plain_runner(binary, options.timeout, options.max_memory, define_imports)
        with show_progress(f"comparing {report.device} with wasmtime"):
            compare_program(report, hosted, plain, given, stdin, scratch)

    with_scratch(work, owns_process)
    print(json.dumps(report.to_plain()) if request.json else report)
    return report.match
