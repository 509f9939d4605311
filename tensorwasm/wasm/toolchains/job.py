"""One build of a source file: what each language's toolchain is given, and what it gives back."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...errors import BuildError, printable
from ..source import MAGIC

# A program gets the stack that it would have on Linux. Every instance pays for it, so a library gets less.
PROGRAM_STACK_BYTES = 8 << 20
LIBRARY_STACK_BYTES = 1 << 20


class Inputs(NamedTuple):
    """All that a build has read."""

    files: Sequence[str]
    variables: Sequence[str] = ()
    rivals: Sequence[str] = ()  # paths where a new file would be found before one of `files`


@dataclass
class Job:
    source: str
    flags: list[str]  # the user's
    scratch: Path
    messages: str = ""  # what the compiler has said so far

    @property
    def module(self) -> Path:
        return self.scratch / f"{self.name}.wasm"

    @property
    def name(self) -> str:
        """The source's, as an identifier. Zig and Rust put it before each function's, and rustc warns of `__` in it."""
        return re.sub(r"[\W_]+|^(?=\d)", "_", Path(self.source).stem, flags=re.ASCII)

    def run(self, *command: str | Path, variables: Mapping[str, str] | None = None) -> None:
        """The compiler runs in the user's folder, so that relative paths mean what the user meant by them."""
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,  # which belongs to the program that is being built
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **(variables or {})},
                encoding="utf-8",
                errors="replace",
                check=False,
            )
        except (OSError, ValueError) as error:
            raise BuildError(f"cannot run {printable(command[0])}: {error}") from None
        self.messages += done.stdout
        if done.returncode:
            said = self.messages.rstrip() or f"the compiler ended with status {done.returncode}"
            raise BuildError(f"cannot build {printable(self.source)}:\n{said}")

    def product(self, path: Path) -> bytes:
        """A Wasm file that the compiler was asked for."""
        content = path.read_bytes() if path.exists() else b""
        if not content.startswith(MAGIC):
            flags = printable(" ".join(self.flags))
            raise BuildError(f"with the flags `{flags}`, the compiler made no WebAssembly of {printable(self.source)}")
        return content


class Toolchain(NamedTuple):
    identify: Callable[[], object]  # something that differs for each release of the compiler
    build: Callable[[Job], Inputs | None]  # writes `job.module`. None means that the inputs are not all known


def prerequisites(rules: Path) -> list[str]:
    """The files that the first rule of a Makefile depends on. Compilers list what they have read in this form."""
    rule = os.fsdecode(rules.read_bytes()).replace("\r\n", "\n").replace("\\\n", " ").partition("\n")[0]
    words = re.findall(r"(?:\\ |[^ ])+", rule.partition(": ")[2])
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
