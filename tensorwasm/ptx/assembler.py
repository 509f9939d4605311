"""NVIDIA's assembler, ptxas: PTX to machine code with no GPU, and what each entry costs.

It assembles a whole program, as the driver does. nvJitLink makes relocatable code, which has other calls and registers.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import DeviceError, Error

_HOW_TO_INSTALL = "install TensorWasm with its `cubin` extra, as in `pip install '.[cubin]'`"

_ENTRY = re.compile(r"Compiling entry function '(\S+)'")


class AssemblerMissing(DeviceError):
    """ptxas is not installed."""


class AssemblyError(Error):
    """The assembler rejected the PTX."""


@dataclass(frozen=True, slots=True)
class Resources:
    """What one thread of an entry needs, and the static shared memory of its block. All but `registers` are bytes."""

    registers: int
    spill_stores: int
    spill_loads: int
    stack_bytes: int
    shared_bytes: int


@dataclass(frozen=True, slots=True)
class Cubin:
    image: bytes
    log: str
    entries: Mapping[str, Resources]


def find_tool(name: str) -> str | None:
    """A program of NVIDIA's, from its wheel or else from PATH."""
    wheels = [os.path.join(folder, "nvidia", "cu13", "bin") for folder in sys.path if folder]
    return shutil.which(name, path=os.pathsep.join([*wheels, *os.get_exec_path()]))


def why_no_assembler() -> str | None:
    return None if find_tool("ptxas") else f"NVIDIA's assembler (ptxas) is missing; {_HOW_TO_INSTALL}"


def assemble(ptx: str, arch: str, line_info: bool = False, flags: Sequence[str] = ()) -> Cubin:
    """With `line_info`, `nvdisasm -gp` tells which line of the PTX each instruction came from."""
    if not (ptxas := find_tool("ptxas")):
        raise AssemblerMissing(str(why_no_assembler()))
    command = [ptxas, f"-arch={arch}", *flags, "-v", "module.ptx", "-o", "module.cubin"]
    if line_info:
        command.append("-lineinfo")
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "module.ptx").write_text(ptx, "utf-8")
            done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            log = done.stdout.decode(errors="replace").strip()
            if done.returncode:
                cause = log or f"it ended with status {done.returncode}"
                raise AssemblyError(f"NVIDIA's assembler rejected the PTX for {arch}:\n{cause}")
            return Cubin(Path(folder, "module.cubin").read_bytes(), log, _resources(log))
    except OSError as error:
        raise AssemblyError(f"cannot run {ptxas}: {error.strerror or error}") from None


def _resources(log: str) -> dict[str, Resources]:
    _, *parts = _ENTRY.split(log)
    return {name: _entry_resources(text) for name, text in zip(parts[::2], parts[1::2], strict=True)}


def _entry_resources(text: str) -> Resources:
    """An entry's part of the log covers the functions that it calls too."""

    def figures(what: str) -> list[int]:
        return [int(number) for number in re.findall(rf"(\d+) (?:bytes )?{what}", text)]

    stack = max(figures("stack frame") + figures("cumulative stack size"))
    spills = sum(figures("spill stores")), sum(figures("spill loads"))
    return Resources(figures("registers")[0], *spills, stack, sum(figures("smem")))
