"""Builds one Rust file, with the rustc that the user has installed."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

from ...errors import BuildError
from ...guest import get_include
from .job import PROGRAM_STACK_BYTES, Inputs, Job, Toolchain, prerequisites

LIBRARY_TARGET, PROGRAM_TARGET = "wasm32-unknown-unknown", "wasm32-wasip1"

_FLAGS = ("-Copt-level=3", "-Cpanic=abort", "-Cdebuginfo=2", "-Ctarget-feature=+simd128")
_MAIN = re.compile(r"^(pub\s+)?fn\s+main\s*\(", re.MULTILINE)
_VARIABLE = re.compile(r"^# env-dep:([^=\r\n]+)", re.MULTILINE)


def executable() -> str:
    if not (path := shutil.which("rustc")):
        raise BuildError(f"building Rust needs rustc: install Rust, and run `rustup target add {LIBRARY_TARGET}`")
    return path


def version() -> str:
    """The file says nothing of it, since rustup's is a proxy."""
    return _ask("--version")


def has_target(target: str) -> bool:
    return os.path.isdir(_ask("--target", target, "--print", "target-libdir"))


def _ask(*question: str) -> str:
    done = subprocess.run([executable(), *question], input="", capture_output=True, text=True, check=False)
    return done.stdout.strip()


def _build(job: Job) -> Inputs | None:
    is_program = _MAIN.search(Path(job.source).read_text(encoding="utf-8-sig", errors="replace"))
    defaults = {
        "--edition": "2021",
        "--target": PROGRAM_TARGET if is_program else LIBRARY_TARGET,
        "--crate-type": "bin" if is_program else "cdylib",
        "--crate-name": job.name,
    }
    given = {flag.partition("=")[0] for flag in job.flags}  # rustc refuses to be given one of these twice
    flags = [*_FLAGS, *(f"{name}={value}" for name, value in defaults.items() if name not in given)]
    if is_program:
        flags.append(f"-Clink-arg=-zstack-size={PROGRAM_STACK_BYTES}")
    rules = job.scratch / "inputs.d"
    outputs = [f"--emit=dep-info={rules},link={job.module}", "--out-dir", str(job.scratch)]
    job.run(executable(), *flags, *job.flags, *outputs, job.source, variables={"TENSORWASM_INCLUDE": get_include()})
    if not rules.exists() or any(flag.startswith(("--extern", "-L", "-l", "@")) for flag in job.flags):
        return None  # rustc does not list libraries
    return Inputs(prerequisites(rules), _VARIABLE.findall(os.fsdecode(rules.read_bytes())))


TOOLCHAIN = Toolchain(version, _build)
