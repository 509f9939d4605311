"""Builds a C, C++, Zig or Rust file into a module, and keeps the result in the compile cache.

What a build depends on is only known once it has run, since a source may include other files. So the cache's key is
the command, and the entry lists the files and variables that the build read. It serves only while they are unchanged.
"""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import tempfile
import time
from pathlib import Path

from ...errors import InvalidModule, UsageError, printable, warn
from ...support import cache
from ..source import LANGUAGES, Flags, language_of
from . import c, rust, zig
from .job import Inputs, Job

_TOOLCHAINS = {"C": c.TOOLCHAIN, "C++": c.TOOLCHAIN, "Zig": zig.TOOLCHAIN, "Rust": rust.TOOLCHAIN}
_CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time may lag the clock


def build(source: str | os.PathLike[str], flags: Flags = ()) -> bytes:
    """The module for a source file. `flags` go to its compiler after ours, as a list or as a shell has them."""
    if not isinstance(source, str | os.PathLike) or (language := language_of(source)) is None:
        raise UsageError(f"a source file's name ends in one of {' '.join(LANGUAGES)}; {printable(source):.80} does not")
    path, words, toolchain = _as_operand(os.fspath(source)), _words(flags), _TOOLCHAINS[language]
    try:
        Path(path).open("rb").close()
    except (OSError, ValueError) as error:
        raise InvalidModule(f"cannot read {printable(source)}: {getattr(error, 'strerror', error)}") from None

    entry = cache.path_for(b"source", (os.getcwd(), path, words, toolchain.identify()))
    if not entry or not (found := _recall(entry)):
        started = time.time_ns()
        with tempfile.TemporaryDirectory(prefix="tensorwasm-") as scratch:
            job = Job(path, words, Path(scratch))
            inputs = toolchain.build(job)
            found = job.product(job.module), job.messages
        if entry and inputs:
            _remember(entry, inputs, started, *found)
    binary, messages = found
    if messages:
        warn(f"from building {printable(source)}:\n{messages.rstrip()}")
    return binary


def _as_operand(path: str) -> str:
    """Or a compiler would take the name for a flag, or for a file of flags."""
    return os.path.join(os.curdir, path) if path.startswith(("-", "@")) else path


def _words(flags: Flags) -> list[str]:
    try:
        return shlex.split(flags) if isinstance(flags, str) else list(map(os.fsdecode, flags))
    except (TypeError, ValueError) as error:
        raise UsageError(f"cannot read the compiler's flags, {flags!r:.80}: {error}") from None


def _recall(entry: Path) -> tuple[bytes, str] | None:
    if (body := cache.read_body(entry)) is None:
        return None
    header, _, binary = body.partition(b"\n")
    inputs, state, messages = json.loads(header)
    return (binary, messages) if _state(Inputs(*inputs)) == state else None


def _remember(entry: Path, inputs: Inputs, started: int, binary: bytes, messages: str) -> None:
    state = _state(inputs)
    # A file that was saved while the compiler ran may not be what it read.
    if all(os.path.isfile(file) and os.stat(file).st_ctime_ns < started - _CLOCK_TICK for file in inputs.files):
        cache.write_body(entry, json.dumps([inputs, state, messages]).encode() + b"\n" + binary)


def _state(inputs: Inputs) -> list[str | None]:
    return [*map(_digest, [*inputs.files, *inputs.rivals]), *map(os.environ.get, inputs.variables)]


def _digest(file: str) -> str | None:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return None
