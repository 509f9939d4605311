"""The estimated time and the parallelism of every workload, corpus loop and whole program, and whether they got worse.

Each case runs at the size that its tests use. Times come from the cost model of docs/internals/costs.md, for an A100.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tensorwasm as tw
from tensorwasm.abi.costs import CPU_INSTRUCTION_SECONDS
from tensorwasm.abi.wasi import Streams
from tensorwasm.cli.arguments import parse_arguments
from tensorwasm.hosted.command import Command
from tensorwasm.hosted.settings import Settings

from . import commands
from .cases import ROOT, WORKLOADS
from .tables import markdown

RECORD = Path(__file__).with_name("corpus.json")
_LOOPS = ROOT / "tests" / "parallel"
_MOST_TIME = 1.1  # times the recorded figure, as is the next
_MOST_SPAN = 2  # a loop that falls back to one thread multiplies the span by far more


class Figures(NamedTuple):
    first: float  # µs of the first call, or of a whole program
    again: float  # µs of a second call with the same arguments, which may reuse the first one's run-time tests
    span: int  # the instructions that run one after another
    instructions: int
    launches: int
    tensor_instructions: int


@dataclass(frozen=True)
class Export:
    """A function that is called or mapped, with its arrays on the device."""

    file: Path
    name: str
    args: tuple[str, ...]
    is_mapped: bool = False
    launch: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # the grid and the block of a kernel

    def compile(self) -> tw.Program:
        with warnings.catch_warnings(action="ignore"):
            return tw.compile(self.file, "sm_80", exports=[self.name])

    def measure(self) -> Figures:
        program = self.compile()
        signature = program.manifest.declarations.exported_signatures()[self.name]
        args = parse_arguments(self.args, signature, 0, self.is_mapped)
        with program.instantiate("sim", profile=True) as instance, warnings.catch_warnings(action="ignore"):
            function = instance.function(self.name)
            run = function[self.launch] if self.launch else function.map if self.is_mapped else function
            if not self.is_mapped:
                args = [instance.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
            run(*args)
            first = instance.stats
            run(*args)
            assert first and first.estimated_seconds and instance.stats and instance.stats.estimated_seconds
            times = _microseconds(first.estimated_seconds), _microseconds(instance.stats.estimated_seconds)
        return Figures(*times, first.span, first.instructions, first.launches, first.mma)


@dataclass(frozen=True)
class WholeProgram:
    """It runs under `--offload always`. What stays on the CPU adds to its time and its span."""

    program: commands.Program

    def measure(self) -> Figures:
        program = self.program
        with tempfile.TemporaryDirectory() as name:
            given, stdin = commands.write_input(program, Path(name))
            wasi = tw.Wasi([program.path.name, *program.args], dirs={given: "."})
            settings = Settings(
                "sim", wasi, "always", streams=Streams(str(stdin), os.devnull, os.devnull), profile=True
            )
            command = Command(program.path.read_bytes(), settings, is_interruptible=False, is_reported=True)
            with contextlib.closing(command):
                with contextlib.suppress(tw.Trap):  # as some are meant to
                    command.run()
                counts, report = command.counts, command.report()
        assert report
        on_cpu = report["cpu_operators"]
        time = _microseconds(counts.estimated_seconds + on_cpu * CPU_INSTRUCTION_SECONDS)
        return Figures(time, time, counts.span + on_cpu, counts.instructions + on_cpu, counts.launches, counts.mma)


def _microseconds(seconds: float) -> float:
    return round(1e6 * seconds, 1)


def _cases() -> Iterator[tuple[str, Export | WholeProgram]]:
    for row in json.loads((WORKLOADS / "cases.json").read_bytes()):
        launch = (tuple(row["grid"]), tuple(row["block"])) if row["group"] == "kernel" else None
        export = Export(WORKLOADS / row["file"], row["export"], tuple(row["args"]), row["group"] == "map", launch)
        yield f"workloads/{row['name']}", export
    for module, exports in json.loads((_LOOPS / "cases.json").read_bytes()).items():
        for name, args in exports.items():
            yield f"{module}/{name}", Export(_LOOPS / f"{module}.wasm", name, tuple(args.split()))
    for program in commands.PROGRAMS:
        yield f"programs/{program.group}/{program.name}", WholeProgram(program)


CASES = dict(_cases())


def measure(name: str) -> Figures:
    return CASES[name].measure()


def read_record() -> dict[str, Figures]:
    return {name: Figures(**figures) for name, figures in json.loads(RECORD.read_bytes()).items()}


def write_record(record: Mapping[str, Figures]) -> None:
    lines = [f"{json.dumps(name)}: {json.dumps(record[name]._asdict())}" for name in CASES if name in record]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def regressions(name: str, now: Figures, record: Mapping[str, Figures]) -> Iterator[str]:
    if (before := record.get(name)) is None:
        yield f"{name} has no record"
        return
    if now.span > _MOST_SPAN * before.span:
        yield f"{name} lost parallelism: its span rose from {before.span:,} to {now.span:,}"
    if before.tensor_instructions and not now.tensor_instructions:
        yield f"{name} no longer runs on tensor cores"
    if now.first > _MOST_TIME * before.first:
        yield f"{name}: the estimate for a first call rose from {before.first:,} to {now.first:,} µs"
    elif now.again > _MOST_TIME * before.again:
        yield f"{name}: the estimate for a second call rose from {before.again:,} to {now.again:,} µs"


def table(cases: Mapping[str, Figures], record: Mapping[str, Figures]) -> str:
    rows = []
    for name, now in cases.items():
        before = record.get(name, now)
        cells = [f"{new:,} ({new / old:.2f})" for new, old in zip(now[:3], before[:3], strict=True)]
        rows.append([name, *cells, f"{now.instructions / now.span:,.0f}", f"{now.launches} ({before.launches})"])
    return markdown(["Case", "First call, µs", "Second call, µs", "Span", "Parallelism", "Launches"], rows)
