"""Measures how much a profile slows the simulator. Arguments choose the cases whose names contain one of them.

Runs with and without a profile take turns, so that both meet the same load, and the least CPU time of each counts.
"""

from __future__ import annotations

import struct
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.cases import CASES
from fuzzing.tools import compile_c
from sim_speed import BARRIERS, HEADER, MATMUL, SAXPY, SERIAL, entry

import tensorwasm as tw
from tensorwasm.sim import Simulator

RUNS = 8
MB = 1 << 18  # in words
N = 1 << 21
ACCESSES = Path(__file__).with_name("benchmarks") / "accesses.c"

ARITHMETIC = """mov.u32 %r1, %tid.x; mov.u32 %r2, 0;
    L: mul.rn.f32 %r4, %r1, %r1; add.rn.f32 %r1, %r4, 0f3E000000; sub.rn.f32 %r1, %r1, %r4;
    add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 2000; @%p0 bra L; st.global.u32 [%rd0], %r1;"""

RANDOM = """mov.u32 %r1, %ctaid.x; mov.u32 %r3, %tid.x; mad.lo.u32 %r1, %r1, 256, %r3; mov.u32 %r2, 0;
    L: mad.lo.u32 %r1, %r1, 1664525, 1013904223; shr.u32 %r3, %r1, {shift}; mad.wide.u32 %rd1, %r3, 4, %rd0;
    {use} add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 200; @%p0 bra L;"""
HISTOGRAM = RANDOM.format(shift=24, use="red.global.add.u32 [%rd1], 1;")
GATHER = RANDOM.format(shift=10, use="ld.global.u32 %r4, [%rd1]; xor.b32 %r1, %r1, %r4;")
DIVERGENT = RANDOM.format(
    shift=31, use="setp.eq.u32 %p1, %r3, 0; @%p1 bra S; ld.global.u32 %r4, [%rd1]; xor.b32 %r1, %r1, %r4; S:"
)

ALONE = SERIAL.replace("100000000", "5000000")
FIRST_LANE = f"mov.u32 %r1, %tid.x; setp.ne.u32 %p0, %r1, 0; @%p0 ret; {ALONE}"

Run = Callable[[], object]


@contextmanager
def from_ptx(body: str, grid: tuple[int, int, int], threads: int, profile: bool) -> Iterator[Run]:
    sim = Simulator(profile=profile)
    memory, module = sim.allocate(128 << 20), sim.load(HEADER + entry(body))
    yield partial(module.launch, "k", grid, (threads, 1, 1), struct.pack("Q", memory.address))


@contextmanager
def from_c(export: str, arguments: Callable[[], list[Any]], profile: bool) -> Iterator[Run]:
    program = tw.compile(compile_c(ACCESSES.read_text(), ["-O2"]), exports=[export])
    with program.instantiate("sim", profile=profile) as instance:
        yield partial(instance.function(export), *on_device(instance, arguments()))


@contextmanager
def from_workload(name: str, arguments: str, profile: bool) -> Iterator[Run]:
    case = replace(CASES[name], args=tuple(arguments.split()))
    with case.compile().instantiate("sim", profile=profile) as instance:
        yield partial(case.function(instance), *on_device(instance, case.arguments()))


def on_device(instance: tw.Instance, arguments: list[Any]) -> list[Any]:
    return [instance.array(item) if isinstance(item, np.ndarray) else item for item in arguments]


def ones(words: int) -> Any:
    return np.ones(words, np.uint32)


def distinct(words: int) -> Any:
    """At most N indices, so that a scatter may run in parallel."""
    return np.random.default_rng(0).choice(words, min(words, N), replace=False).astype(np.uint32)


def chase(words: int) -> list[Any]:
    """One cycle through all the words."""
    order, following = np.random.default_rng(0).permutation(words), ones(words)
    following[order] = np.roll(order, -1)
    return [N, following]


def gather(words: int) -> list[Any]:
    return [len(index := distinct(words)), index, ones(words), ones(len(index))]


def scatter(words: int) -> list[Any]:
    return [len(index := distinct(words)), index, ones(len(index)), ones(words)]


def tally(bins: int) -> list[Any]:
    return [N, np.random.default_rng(0).integers(bins, size=N, dtype=np.uint32), ones(bins)]


SETUPS: dict[str, Callable[[bool], Any]] = {
    "C: chase, 16 KB": partial(from_c, "chase", partial(chase, MB // 64)),
    "C: chase, 512 KB": partial(from_c, "chase", partial(chase, MB // 2)),
    "C: chase, 4 MB": partial(from_c, "chase", partial(chase, 4 * MB)),
    "C: recurrence": partial(from_c, "recur", lambda: [N, ones(N), ones(N)]),
    "C: gather, 4 MB": partial(from_c, "gather", partial(gather, 4 * MB)),
    "C: gather, 100 MB": partial(from_c, "gather", partial(gather, 100 * MB)),
    "C: scatter, 4 MB": partial(from_c, "scatter", partial(scatter, 4 * MB)),
    "C: scatter, 100 MB": partial(from_c, "scatter", partial(scatter, 100 * MB)),
    "C: histogram, 256 bins": partial(from_c, "tally", partial(tally, 256)),
    "C: histogram, 4 MB": partial(from_c, "tally", partial(tally, 4 * MB)),
    "workload: saxpy": partial(from_workload, "saxpy", f"{N} 2.5 f32:{N} f32:{N}"),
    "workload: jacobi": partial(from_workload, "jacobi", "4 1024 1024 f32:1024x1024 f32:1024x1024:zeros"),
    "workload: hypot_f64": partial(from_workload, "hypot_f64", f"{N} f64:{N} f64:{N} f64:{N}:zeros"),
    "workload: apply_lut": partial(from_workload, "apply_lut", f"{N} u8:256 u8:{N} u8:{N}:zeros"),
    "workload: histogram": partial(from_workload, "histogram", f"{N} u8:{N} u32:256:zeros"),
    "workload: sgemm": partial(from_workload, "sgemm", "256 256 256 f32:256x256 f32:256x256 f32:256x256:zeros"),
    "PTX: arithmetic": partial(from_ptx, ARITHMETIC, (64, 1, 1), 256),
    "PTX: wmma": partial(from_ptx, MATMUL, (16, 16, 1), 32),
    "PTX: barriers": partial(from_ptx, BARRIERS, (32, 1, 1), 256),
    "PTX: saxpy": partial(from_ptx, SAXPY, (16384, 1, 1), 256),
    "PTX: a branch at random": partial(from_ptx, DIVERGENT, (128, 1, 1), 256),
    "PTX: gathers": partial(from_ptx, GATHER, (128, 1, 1), 256),
    "PTX: atomics": partial(from_ptx, HISTOGRAM, (256, 1, 1), 256),
    "PTX: one thread": partial(from_ptx, ALONE, (1, 1, 1), 1),
    "PTX: one lane of a warp": partial(from_ptx, FIRST_LANE, (1, 1, 1), 32),
}


def seconds(run: Run) -> float:
    started = time.process_time()
    run()
    return time.process_time() - started


def main() -> None:
    warnings.filterwarnings("ignore", "(chase|recur) is serial")
    for name, setup in SETUPS.items():
        if any(word in name for word in sys.argv[1:] or [""]):
            with setup(False) as without, setup(True) as with_profile:
                plain, profiled = map(
                    min, zip(*[(seconds(without), seconds(with_profile)) for _ in range(RUNS)], strict=True)
                )
            print(f"{name:<28}{profiled / plain:.1f} times as long ({plain * 1e3:.0f} ms without)", flush=True)


if __name__ == "__main__":
    main()
