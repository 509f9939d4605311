"""Runs the whole programs of tests/hosted/programs, each in a process and a folder of its own."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import Any

from .cases import ROOT

FOLDER = ROOT / "tests" / "hosted" / "programs"
_PLAIN = Path(__file__).with_name("plain_wasmtime.py")


@dataclass(frozen=True)
class Program:
    """`stdin` and each of `files` are counts of random bytes. `long` replaces fields, for a run of some seconds."""

    name: str
    group: str
    args: Sequence[str] = ()
    stdin: int = 0
    files: Mapping[str, int] = field(default_factory=dict)
    long: Mapping[str, Any] | None = None
    folder: Path = FOLDER

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}.wasm"

    def lengthened(self) -> Program:
        return replace(self, **self.long or {})


PROGRAMS = [Program(**case) for case in json.loads((FOLDER / "cases.json").read_bytes())]


@dataclass(frozen=True)
class Run:
    """Two runs are equal if a user could not tell them apart."""

    status: int
    stdout: bytes
    files: Mapping[str, bytes]
    figures: Mapping[str, Any] = field(compare=False)
    seconds: float = field(compare=False)  # of CPU time, for the whole process


def plain(program: Program, measure: str = "seconds") -> Run:
    return _run(program, [str(_PLAIN), "{figures}", measure], {})


def hosted(
    program: Program, offload: str, is_reported: bool = True, env: Mapping[str, str] | None = None, device: str = "sim"
) -> Run:
    command = ["-m", "tensorwasm", "exec", "--device", device, "--offload", offload, "--dir", "."]
    return _run(program, [*command, "--report", "{figures}"] if is_reported else command, env or {})


def write_input(program: Program, scratch: Path) -> tuple[Path, Path]:
    """Gives the folder that the program may use, and the file for its standard input."""
    given, stdin = scratch / "given", scratch / "stdin"
    given.mkdir()
    for path, size in [(stdin, program.stdin), *((given / file, size) for file, size in program.files.items())]:
        path.write_bytes(Random(size).randbytes(size))
    return given, stdin


def _run(program: Program, command: Sequence[str], env: Mapping[str, str]) -> Run:
    with tempfile.TemporaryDirectory() as name:
        given, stdin = write_input(program, Path(name))
        figures, stdout = Path(name, "figures"), Path(name, "stdout")
        words = [sys.executable, *(word.replace("{figures}", str(figures)) for word in command)]
        search = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        with stdin.open("rb") as source, stdout.open("wb") as sink:
            child = subprocess.Popen(
                [*words, program.path, *program.args],
                stdin=source,
                stdout=sink,
                stderr=subprocess.DEVNULL if program.group == "fails" else None,
                cwd=given,
                env={**os.environ, "PYTHONPATH": search, **env},
            )
            _, ending, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(ending)
        return Run(
            child.returncode,
            stdout.read_bytes(),
            {path.name: path.read_bytes() for path in given.iterdir()},
            json.loads(figures.read_bytes()) if figures.exists() else {},
            usage.ru_utime + usage.ru_stime,
        )
