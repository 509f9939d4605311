"""Measures the simulator: start-up, compile time, launch overhead and instructions per second.

Times are CPU time, so that other work on the machine disturbs them less. Throughput includes compiling.
"""

from __future__ import annotations

import statistics
import struct
import time
from collections.abc import Callable
from functools import partial

from tensorwasm.sim import LaunchStats, Module, Simulator

ONE = (1, 1, 1)
HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n.shared .align 16 .b8 tile[1024];\n"

SERIAL = """mov.u32 %r1, 1; mov.u32 %r2, 0;
    L: and.b32 %r3, %r1, 0xfffc; cvt.u64.u32 %rd1, %r3; add.u64 %rd1, %rd1, %rd0; ld.global.u32 %r4, [%rd1];
    mad.lo.u32 %r1, %r1, 1664525, 1013904223; xor.b32 %r4, %r4, %r1; st.global.u32 [%rd1], %r4;
    add.u32 %r2, %r2, 1; setp.lt.u32 %p0, %r2, 100000000; @%p0 bra L;"""

SAXPY = """mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ntid.x; mov.u32 %r3, %tid.x; mad.lo.u32 %r1, %r1, %r2, %r3;
    setp.ge.u32 %p0, %r1, 16777216; @%p0 ret;
    mul.wide.u32 %rd1, %r1, 4; add.u64 %rd1, %rd1, %rd0;
    ld.global.f32 %r4, [%rd1]; ld.global.f32 %r5, [%rd1+67108864];
    mul.rn.f32 %r4, %r4, 0f40000000; add.rn.f32 %r4, %r4, %r5; st.global.f32 [%rd1], %r4;"""

BARRIERS = """mov.u32 %r1, %tid.x; mov.u32 %r2, tile; mad.lo.u32 %r2, %r1, 4, %r2;
    xor.b32 %r3, %r2, 128; mov.u32 %r4, 0;
    L: st.shared.u32 [%r2], %r1; barrier.sync 0; ld.shared.u32 %r5, [%r3]; add.u32 %r1, %r1, %r5; barrier.sync 0;
    add.u32 %r4, %r4, 1; setp.lt.u32 %p0, %r4, 200; @%p0 bra L;"""

A, B, C = ("{" + ", ".join(f"%r{first + i}" for i in range(8)) + "}" for first in (8, 16, 24))
MATMUL = f"""mov.u32 %r1, %ctaid.y; mov.u32 %r2, %ctaid.x; mov.u32 %r3, 0;
    mad.wide.u32 %rd1, %r1, 16384, %rd0; mad.wide.u32 %rd2, %r2, 32, %rd0;
    mad.wide.u32 %rd3, %r1, 32768, %rd0; mad.wide.u32 %rd3, %r2, 64, %rd3;
    wmma.load.c.sync.aligned.row.m16n16k16.global.f32 {C}, [%rd3+1048576], 512;
    L: wmma.load.a.sync.aligned.row.m16n16k16.global.f16 {A}, [%rd1], 512;
    wmma.load.b.sync.aligned.row.m16n16k16.global.f16 {B}, [%rd2+524288], 512;
    wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32 {C}, {A}, {B}, {C};
    add.u64 %rd1, %rd1, 32; add.u64 %rd2, %rd2, 16384; add.u32 %r3, %r3, 1; setp.lt.u32 %p0, %r3, 32; @%p0 bra L;
    wmma.store.d.sync.aligned.row.m16n16k16.global.f32 [%rd3+1048576], {C}, 512;"""

MANUAL = """ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r8, %r9, %r10, %r11}, [tile];
    mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%r4, %r5, %r6, %r7}, {%r8, %r9, %r10, %r11}, {%r8, %r9},
    {%r4, %r5, %r6, %r7};"""


def entry(body: str, name: str = "k") -> str:
    registers = ".reg .pred %p<2>; .reg .b32 %r<32>; .reg .b64 %rd<4>;"
    return f".entry {name}(.param .u64 memory) {{ {registers} ld.param.u64 %rd0, [memory];\n{body}\nret; }}\n"


def tangle(blocks: int) -> str:
    """Five instructions to a block, with branches that are never taken but make the control flow irreducible."""
    return "\n".join(
        f"B{i}: ld.global.u32 %r{i % 32}, [%rd0]; add.u32 %r{(i + 1) % 32}, %r{i % 32}, {i};\n"
        f"st.global.u32 [%rd0+4], %r{(i + 1) % 32}; setp.eq.u32 %p0, %r{i % 32}, -1; @%p0 bra B{i * 7919 % blocks};"
        for i in range(blocks)
    )


def timed(launch: Callable[[], LaunchStats]) -> tuple[float, LaunchStats]:
    started = time.process_time()
    stats = launch()
    return time.process_time() - started, stats


def main() -> None:
    sim = Simulator()
    memory = sim.allocate(128 << 20)
    parameters = struct.pack("Q", memory.address)

    def load(body: str) -> Module:
        return sim.load(HEADER + entry(body))

    def once(module: Module, name: str = "k") -> float:
        return timed(partial(module.launch, name, ONE, ONE, parameters))[0]

    def report(what: str, figure: str) -> None:
        print(f"{what:<52}{figure}", flush=True)

    report("first launch in a process", f"{once(load(tangle(1))) * 1e3:.0f} ms")
    small = sim.load(HEADER + "".join(entry(tangle(10), f"k{i}") for i in range(200)))
    first = statistics.median(once(small, name) for name in small.entries)
    report("first launch of an entry of 50 instructions", f"{first * 1e3:.1f} ms")
    report("later launches of it", f"{statistics.mean(once(small, 'k0') for _ in range(5000)) * 1e6:.0f} us")
    for blocks in 2_000, 20_000:
        report(f"first launch of an entry of {5 * blocks:,} instructions", f"{once(load(tangle(blocks))):.1f} s")

    for what, body, grid, threads in (
        ("one thread, a loop with a load and a store", SERIAL, 1, 1),
        ("saxpy, 16 million threads", SAXPY, 65536, 256),
        ("shared memory, a barrier every four instructions", BARRIERS, 256, 256),
    ):
        seconds, stats = timed(partial(load(body).launch, "k", (grid, 1, 1), (threads, 1, 1), parameters))
        report(what, f"{stats.instructions / seconds / 1e6:,.0f} million instructions/s")

    memory.zero()
    memory.view[: 1 << 20] = struct.pack("4e", 1.5, -0.3, 7.0, 0.01) * (1 << 17)
    product = partial(load(MATMUL).launch, "k", (32, 32, 1), (32, 1, 1), parameters)
    report("512 x 512 x 512 product in f16, through wmma", f"{timed(product)[0]:.2f} s")
    report("the same product again", f"{timed(product)[0]:.2f} s")
    seconds, _ = timed(partial(load(MANUAL * 500).launch, "k", ONE, (32, 1, 1), parameters))
    report("first launch of 500 ldmatrix and 500 mma", f"{seconds * 1e3:.0f} ms")


if __name__ == "__main__":
    main()
