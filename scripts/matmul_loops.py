"""Measures the main loop of the f16 matmul kernels in machine code, and their bank conflicts on the simulator.

It needs NVIDIA's assembler and `nvdisasm`, but no GPU. docs/internals/matmul-kernels.md has its output.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
import time
from typing import NamedTuple

import numpy as np

import tensorwasm as tw
from tensorwasm.ptx.assembler import assemble, find_tool

CASES = (
    ("mma", "128x256x64:2x4:3"),
    ("mma", "128x128x32:2x2:4"),
    ("wmma", "128x128x32:2x2:4"),
)
_NVDISASM = find_tool("nvdisasm") or "nvdisasm"
_LINE = re.compile(r"^(\.L_\w+):|^\s+/\*[0-9a-f]+\*/\s+(.*?)\s*;", re.MULTILINE)


class Loop(NamedTuple):
    instructions: int
    hmma: int
    registers: int  # of the whole kernel, as are the spills
    spill_bytes: int


def source(name: str) -> str:
    params = f"(param{' i32' * 10})"
    arguments = "".join(f"(local.get {number})" for number in range(10))
    return f"""(module (import "tensorwasm" "matmul.{name}" (func $multiply {params})) (memory 1)
      (func (export "f") {params} (call $multiply {arguments})))"""


def main_loop(engine: str, tile: str, name: str = "f16.f32.nn", nvdisasm: str = _NVDISASM) -> Loop:
    """The shortest stretch from a label to a branch back to it that holds every HMMA."""
    cubin = assemble(tw.compile(source(name), arch="sm_80", engine=engine, tile=tile).ptx, "sm_80")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin.image)
        file.flush()
        listing = subprocess.run([nvdisasm, "-c", file.name], capture_output=True, text=True, check=True).stdout
    code: list[str] = []
    labels, loops = {}, []
    for label, instruction in _LINE.findall(listing):
        if label:
            labels[label] = len(code)
            continue
        code.append(instruction)
        if (target := re.search(r"BRA.*\((\.L_\w+)\)", instruction)) and target[1] in labels:
            loops.append(code[labels[target[1]] :])
    hmma = listing.count("HMMA")
    length = min(len(loop) for loop in loops if sum("HMMA" in line for line in loop) == hmma)
    (used,) = (resources for entry, resources in cubin.entries.items() if entry.startswith("$matmul"))
    return Loop(length, hmma, used.registers, used.spill_stores + used.spill_loads)


def loop_conflicts(engine: str, tile: str, name: str = "f16.f32.nn") -> int:
    """The bank conflicts that more steps along K add to one block, once its pipeline is full."""
    shape = tw.WmmaTile.parse(tile)
    instance = tw.compile(source(name), engine=engine, tile=tile).instantiate("sim", profile=True)
    counts = []
    for k in (4 * shape.bk, 6 * shape.bk):
        a, b = np.ones(shape.bm * k, np.float16), np.ones(k * shape.bn, np.float16)
        lda, ldb = k if name[-2] == "n" else shape.bm, shape.bn if name[-1] == "n" else k
        instance.exports.f(shape.bm, shape.bn, k, a, lda, b, ldb, np.zeros(shape.bm * shape.bn, "f4"), shape.bn, 0)
        assert instance.stats and instance.stats.bank_conflicts is not None
        counts.append(instance.stats.bank_conflicts)
    return counts[1] - counts[0]


def main() -> None:
    print("| Engine | Tile | Instructions | HMMA | For each HMMA | Registers | Spilled bytes | Bank conflicts |")
    print("|---" * 8 + "|")
    for engine, tile in CASES:
        loop = main_loop(engine, tile)
        figures = (*loop[:2], f"{loop.instructions / loop.hmma:.2f}", *loop[2:], loop_conflicts(engine, tile))
        print(f"| `{engine}` | `{tile}` | {' | '.join(map(str, figures))} |")
    start = time.process_time()
    tw.emit(tw.lower(source("f16.f32.nn")))
    print(f"\nBuilding all the kernels of matmul.f16.f32.nn takes {time.process_time() - start:.2f} s of CPU time.")


if __name__ == "__main__":
    main()
