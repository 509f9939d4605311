"""The CUDA twins: their PTX, which is committed so that counting needs no C++ compiler, and how to launch one."""

from __future__ import annotations

import re
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorwasm.runtime.device import Device

from .cases import WORKLOADS, Case

SOURCE = WORKLOADS / "src" / "twins.cu"
PTX = WORKLOADS / "twins.ptx"


def nvcc(source: Path, output: Path) -> None:
    command = ["nvcc", "-w", "-ptx", "-arch=sm_80", "-fmad=false", str(source), "-o", str(output)]
    subprocess.run(command, check=True)


def rebuild() -> None:
    nvcc(SOURCE, PTX)


def ptx_of(entry: str) -> str:
    """A module of that entry alone."""
    text = PTX.read_text("utf-8")
    found = re.search(rf"^\.visible \.entry {entry}\(.*?^\}}", text, re.MULTILINE | re.DOTALL)
    assert found, f"{PTX.name} has no {entry}; run bench.py --rebuild-twins"
    return f"{text[text.index('.version') : text.index('// .globl')]}\n{found[0]}\n"


class Twin:
    """A twin with its arguments on a device. Calling it runs it once."""

    def __init__(self, case: Case, device: Device, args: Sequence[Any]) -> None:
        self._case, self._args = case, args
        self._module = device.load(ptx_of(case.twin))
        self._buffers = {at: device.allocate(arg.nbytes) for at, arg in enumerate(args) if isinstance(arg, np.ndarray)}
        for at, buffer in self._buffers.items():
            buffer.write(0, args[at].tobytes())
        codes = ["P" if at in self._buffers else "f" if isinstance(arg, float) else "i" for at, arg in enumerate(args)]
        values = [self._buffers[at].address if at in self._buffers else arg for at, arg in enumerate(args)]
        if case.twin.endswith("_step"):  # so many steps, between two arrays that change places
            steps, *sizes, a, b = values
            pairs = [(b, a) if step % 2 else (a, b) for step in range(steps)]
            self._launches = [struct.pack("".join(codes[1:]), *sizes, *pair) for pair in pairs]
        else:
            self._launches = [struct.pack("".join(codes), *values)]

    def __call__(self) -> None:
        for params in self._launches:
            self._module.queue(self._case.twin, self._case.grid, self._case.block, params, 0)
        self._module.wait()

    def arguments(self) -> list[Any]:
        """As they are now."""
        args = list(self._args)
        for at, buffer in self._buffers.items():
            args[at] = np.empty_like(args[at])
            buffer.read(0, args[at].data)
        return args
