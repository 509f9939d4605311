"""Sets `tensorwasm exec` beside plain wasmtime, on whole programs. The device is the simulator."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from . import commands
from .cases import ROOT
from .commands import PROGRAMS, Program
from .growth import module_of
from .tables import against_targets, markdown

LEAST_GAIN, MOST_UPLOADS = 20, 4
_LAUNCH_OPERATORS = 3000
_COLD_FACTOR, _START_SECONDS = 1.1, 0.3
_LARGE_BYTES = 1_000_000
_RUNS = 5
# A process inherits its parent's peak, so a small one stands between.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        # An installed package has its bytecode, which the first run writes here.
        installed = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": name}
        return {
            "cases": [count(program) | _long_run(program) for program in PROGRAMS],
            "cold": {program.name: _times(program, installed) for program in PROGRAMS if program.group == "cold"},
            "start": _start(Path(name), installed),
        }


def count(program: Program) -> dict[str, Any]:
    """All that does not depend on a clock."""
    plain = commands.plain(program, "operators")
    runs = {offload: commands.hosted(program, offload) for offload in ("always", "auto", "never")}
    report = runs["always"].figures
    work = report["cpu_operators"] + report["span"] + _LAUNCH_OPERATORS * report["launches"]
    return {
        "name": program.name,
        "group": program.group,
        "differs": [offload for offload, run in runs.items() if run != plain],
        "gain": plain.figures["operators"] / work,
        "launches": report["launches"],
        "uploads": report["bytes_to_device"] / plain.figures["memory_bytes"],
    }


def faults(case: Mapping[str, Any]) -> Iterator[str]:
    for offload in case["differs"]:
        yield f"{case['name']} differs from wasmtime under --offload {offload}"
    if case["group"] == "hot" and case["gain"] < LEAST_GAIN:
        yield f"{case['name']} gains {case['gain']:.1f} times, and not {LEAST_GAIN}"
    if case["group"] == "hot" and case["uploads"] > MOST_UPLOADS:
        yield f"{case['name']} sends its memory to the device {case['uploads']:.1f} times"


def _long_run(program: Program) -> dict[str, Any]:
    if not program.long:
        return {}
    plain, run = commands.plain(program.lengthened()), commands.hosted(program.lengthened(), "auto")
    device_runs = sum(nest["device_runs"] for nest in run.figures["nests"])
    return {"long": {"seconds": plain.figures["seconds"], "device_runs": device_runs, "is_same": run == plain}}


def _times(program: Program, env: Mapping[str, str]) -> dict[str, float]:
    """They take turns, and the least of each counts, since a busy machine only adds time."""
    rounds = [
        (commands.plain(program).figures["seconds"], commands.hosted(program, "auto", False, env).seconds)
        for _ in range(_RUNS)
    ]
    return dict(zip(("plain", "ours"), map(min, zip(*rounds, strict=True)), strict=True))


def _start(folder: Path, env: Mapping[str, str]) -> dict[str, Any]:
    tenth, large = (Program(name, "cold", folder=folder) for name in ("tenth", "large"))
    tenth.path.write_bytes(module_of(_LARGE_BYTES // 10))
    large.path.write_bytes(module_of(_LARGE_BYTES))
    return {
        "first": _times(large, env),
        "cached": _times(large, {**env, "TENSORWASM_CACHE": str(folder / "cache")}),
        "peaks": [_peak_bytes(program) for program in (tenth, large)],
    }


def _peak_bytes(program: Program) -> int:
    command = [sys.executable, "-m", "tensorwasm", "exec", "--device", "sim", str(program.path)]
    return int(subprocess.check_output([sys.executable, "-c", _PEAK, *command], cwd=ROOT))


def table(cases: list[dict[str, Any]]) -> str:
    def row(case: Mapping[str, Any]) -> list[str]:
        long = case.get("long")
        is_same = not case["differs"] and (not long or long["is_same"])
        counts = [f"{case['gain']:.1f}", str(case["launches"]), f"{case['uploads']:.2f}"]
        lengthened = f"{long['device_runs']}, at {long['seconds']:.1f} s" if long else ""
        return [case["name"], case["group"], "yes" if is_same else "no", *counts, lengthened]

    headings = ["Program", "Group", "Same", "Gain", "Launches", "Uploads", "Offloads under `auto`"]
    return markdown(headings, list(map(row, cases)))


def report(measured: Mapping[str, Any]) -> str:
    def within(what: str, times: Mapping[str, float], factor: float, more: float) -> tuple[str, str, str, bool]:
        limit = factor * times["plain"] + more
        return (
            what,
            f"{times['ours']:.2f} s",
            f"{limit:.2f} s; wasmtime takes {times['plain']:.2f}",
            times["ours"] <= limit,
        )

    start = measured["start"]
    tenth, large = start["peaks"]
    verdicts = [within(f"`{name}`", times, _COLD_FACTOR, _START_SECONDS) for name, times in measured["cold"].items()]
    verdicts += [
        within("A 1 MB module starts", start["first"], 2, 0),
        within("The same, from the cache", start["cached"], 1, _START_SECONDS),
        ("Ten times the code: peak memory", f"{large / tenth:.1f} times", "at most 10", large <= 10 * tenth),
    ]
    return f"{table(measured['cases'])}\n\n{against_targets(verdicts)}"
