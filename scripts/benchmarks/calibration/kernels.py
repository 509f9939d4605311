"""Kernels in PTX that each lean on one part of a GPU. They work on zeroed memory, and leave it zero."""

from __future__ import annotations

import struct
from typing import NamedTuple

from tensorwasm.sim import LaunchStats, Simulator

ENTRY = "probe"
LINE_BYTES, F64_BYTES, WARP = 128, 8, 32
TWO_BLOCKS_BYTES = 80 << 10  # of shared memory: an A100 or an H100 then has room for two blocks on a multiprocessor
UNROLLED = 8

#: For each streaming kernel: how many arrays it moves, and its body. The arrays lie `gap` bytes apart.
_NEXT = "add.u64 %at, %at, {gap};"
STREAMS = {
    "init": (1, "st.global.f64 [%at], %d0;"),
    "read": (1, "ld.global.f64 %d0, [%at];"),
    "scale": (2, f"ld.global.f64 %d0, [%at]; mul.rn.f64 %d0, %d0, 1.5; {_NEXT} st.global.f64 [%at], %d0;"),
    "triad": (
        3,
        f"""ld.global.f64 %d0, [%at]; {_NEXT} ld.global.f64 %d1, [%at]; fma.rn.f64 %d0, %d0, 1.5, %d1;
        {_NEXT} st.global.f64 [%at], %d0;""",
    ),
    "3-point": (
        2,
        f"""ld.global.f64 %d0, [%at+-8]; ld.global.f64 %d1, [%at]; ld.global.f64 %d2, [%at+8];
        add.rn.f64 %d0, %d0, %d2; fma.rn.f64 %d0, %d0, 0.5, %d1; {_NEXT} st.global.f64 [%at], %d0;""",
    ),
}


class Kernel(NamedTuple):
    body: str  # %at starts one line into the memory, %id is the thread's number, and %zero is zero
    blocks: int
    threads: int
    memory_bytes: int = 0  # that it uses from %at on
    shared_bytes: int = 0

    @property
    def ptx(self) -> str:
        """The last store is never made, but it keeps the assembler from dropping the work."""
        return f""".version 7.0
.target {"sm_80" if self.shared_bytes > 64 << 10 else "sm_75"}
.address_size 64
.visible .entry {ENTRY}(.param .u64 memory, .param .u64 zero) {{
.reg .pred %p; .reg .b32 %id, %trip, %r<2>; .reg .b64 %at, %zero, %d<{UNROLLED + 1}>; .reg .b32 %f<{UNROLLED + 1}>;
ld.param.u64 %at, [memory]; ld.param.u64 %zero, [zero]; mov.b64 %d0, %zero; cvt.u32.u64 %f0, %zero;
mov.u32 %r0, %ctaid.x; mov.u32 %id, %tid.x; mad.lo.u32 %id, %r0, {self.threads}, %id;
{self.body}
cvt.u32.u64 %r0, %d0; or.b32 %r0, %r0, %f0; setp.eq.u32 %p, %r0, 12345; @%p st.global.u32 [%at], %r0;
ret;
}}
"""

    @property
    def allocation_bytes(self) -> int:
        return self.memory_bytes + 2 * LINE_BYTES

    def launch_arguments(self, address: int) -> tuple[str, tuple[int, int, int], tuple[int, int, int], bytes, int]:
        parameters = struct.pack("<2Q", address + LINE_BYTES, 0)
        return ENTRY, (self.blocks, 1, 1), (self.threads, 1, 1), parameters, self.shared_bytes

    def record(self) -> LaunchStats:
        simulator = Simulator(profile=True)
        memory = simulator.allocate(self.allocation_bytes)
        return simulator.load(self.ptx).launch(*self.launch_arguments(memory.address))


def _loop(body: str, trips: int) -> str:
    return f"mov.u32 %trip, 0; L: {body} add.u32 %trip, %trip, 1; setp.lt.u32 %p, %trip, {trips}; @%p bra L;"


def empty() -> Kernel:
    return Kernel("", 1, WARP)


def stream(name: str, elements: int, threads: int = 256, shared_bytes: int = 0) -> Kernel:
    """One thread for each f64. The elements are rounded up to whole blocks."""
    (arrays, body), blocks = STREAMS[name], -(-elements // threads)
    gap = blocks * threads * F64_BYTES
    return Kernel(f"mad.wide.u32 %at, %id, 8, %at; {body.format(gap=gap)}", blocks, threads, arrays * gap, shared_bytes)


def sparse_read(elements: int, stride: int) -> Kernel:
    """Reads every so many f32, one to a thread."""
    body = f"mad.wide.u32 %at, %id, {4 * stride}, %at; ld.global.f32 %f0, [%at];"
    return Kernel(body, elements // 256, 256, 4 * stride * elements)


def cached_reads(size: int, stride: int, trips: int) -> Kernel:
    """One full block reads floats of that size from the L1 cache, with lanes so many elements apart."""
    kind, name = (f"f{8 * size}", "%f" if size == 4 else "%d")
    loads = "".join(f"ld.global.{kind} {name}{n + 1}, [%at+{4 * n * size}];" for n in range(UNROLLED))
    sums = "".join(f"fma.rn.{kind} {name}0, {name}{n + 1}, {name}{n + 2}, {name}0;" for n in range(0, UNROLLED, 2))
    start = f"and.b32 %r0, %id, 63; mad.wide.u32 %at, %r0, {size * stride}, %at;"
    return Kernel(start + _loop(f"add.u64 %at, %at, %zero; {loads} {sums}", trips), 1, 1024, size * (64 * stride + 32))


def l2_reads(blocks: int, trips: int) -> Kernel:
    """Every block reads the same megabyte, past the L1 cache."""
    loads = "".join(f"ld.global.cg.f64 %d{n + 1}, [%d0+{n << 17}];" for n in range(UNROLLED))
    sums = "".join(f"xor.b64 %zero, %zero, %d{n + 1};" for n in range(UNROLLED))
    place = "mad.lo.u32 %r0, %trip, 256, %id; and.b32 %r0, %r0, 16383; mad.wide.u32 %d0, %r0, 8, %at;"
    return Kernel(f"{_loop(place + loads + sums, trips)} mov.b64 %d0, %zero;", blocks, 256, 1 << 20)


def chase(lines: int, loads: int) -> Kernel:
    """One thread goes round so many lines, a power of two, in long hops. Each address needs the last load."""
    hop = f"add.u32 %r0, %r0, %f0; add.u32 %r0, %r0, 4099; and.b32 %r0, %r0, {lines - 1};"
    load = f"mad.wide.u32 %d1, %r0, {LINE_BYTES}, %at; ld.global.u32 %f0, [%d1];"
    return Kernel(_loop(hop + load, loads), 1, 1, lines * LINE_BYTES)


def arithmetic(instruction: str, blocks: int, threads: int, trips: int) -> Kernel:
    """Each thread has one chain of the instruction, which takes and gives %f0 or %d0."""
    return Kernel(_loop(128 * instruction, trips), blocks, threads)


def contended_atomics(blocks: int, trips: int) -> Kernel:
    """It adds floats, since the assembler would sum a warp's integers first."""
    return Kernel(_loop("red.global.add.f32 [%at], %f0;", trips), blocks, 256, 4)
