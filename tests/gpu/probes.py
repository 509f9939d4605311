"""Small PTX programs that ask a device about behaviour that the manual leaves open or that is easy to misread.

Each runs on the device and on the simulator, and the bits must agree. The compiler canonicalises NaNs itself, so where
two NaNs differ only in their bits, that is a note for whoever keeps the simulator, and no failure.
"""

import itertools
import math
import struct
from contextlib import closing
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tensorwasm.abi.targets import Target
from tensorwasm.runtime.devices import native_arch, open_device

THREADS = 64
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def _floats(kind, nans):
    limits = ml_dtypes.finfo(DTYPES[kind])
    magnitudes = [0, 0.5, 1.5, 2.5, 1 / 3, 65520, 2**31, 2**32, 2**63, 2**64, math.inf]
    magnitudes += [limits.smallest_subnormal, limits.smallest_normal, limits.max]
    with np.errstate(over="ignore"):
        values = np.array([sign * float(x) for x in magnitudes for sign in (1, -1)]).astype(DTYPES[kind])
    return [*values.view(f"u{values.itemsize}").tolist(), *nans]


OPERANDS = {
    "f16": _floats("f16", [0x7E00, 0xFC01]),
    "f32": _floats("f32", [0x7FC00000, 0xFFC12345, 0x7F800001]),
    "f64": _floats("f64", [0x7FF8 << 48, 0xFFF81234 << 32 | 5, 0x7FF0 << 48 | 1]),
    "b32": [0, 1, 7, 0x7F, 0x8000, 0x1000001, 0x7FFFFFFF, 0x80000000, 0x89ABCDEF, 0xFFFFFFFF],
    "b64": [0, 1, 2**32, 2**53 + 1, 2**63 - 1, 2**63, 2**63 + 2**39 + 1, 2**64 - 1],
    "count32": [0, 1, 31, 32, 33, 63, 64, 65, 256, 0xFFFFFFFF],
    "divisor32": [1, 2, 7, 0x80000000, 0xFFFFFFF9],
}


@dataclass(frozen=True)
class Probe:
    """`body` finds its thread's 64-bit inputs at [%in], and leaves its result at [%out]."""

    title: str
    body: str
    inputs: np.ndarray  # a row for each thread
    result: str = "b32"
    threads: int = THREADS
    since: int = 75


def instruction(name, result, *operands, since=75):
    """One instruction, on every combination of awkward operands."""
    registers = [f"%b{kind[-2:]}_{i}" for i, kind in enumerate((result, *operands))]
    loads = [f"ld.global.b{kind[-2:]} {registers[i + 1]}, [%in+{8 * i}];" for i, kind in enumerate(operands)]
    body = [*loads, f"{name} {', '.join(registers)};", f"st.global.b{result[-2:]} [%out], {registers[0]};"]
    rows = list(itertools.product(*(OPERANDS[kind] for kind in operands)))
    return Probe(name, "\n".join(body), np.array(rows, np.uint64), result, since=since)


def float_arithmetic():
    for kind in ("f32", "f64"):
        for name in ("add.rn", "sub.rn", "mul.rn", "div.rn", "min", "max", "copysign"):
            yield instruction(f"{name}.{kind}", kind, kind, kind)
        yield instruction(f"fma.rn.{kind}", kind, kind, kind, kind)
        for name in ("sqrt.rn", "neg", "abs", *(f"cvt.{mode}.{kind}" for mode in ("rni", "rzi", "rmi", "rpi"))):
            yield instruction(f"{name}.{kind}", kind, kind)
    for name in ("min.NaN.f32", "max.NaN.f32"):
        yield instruction(name, "f32", "f32", "f32", since=80)
    body = """
        ld.global.b32 %b32_1, [%in];  ld.global.b32 %b32_2, [%in+8];
        st.global.b32 [%out], %b32_1;
        atom.global.add.f32 %b32_0, [%out], %b32_2;"""
    yield Probe("atom.global.add.f32", body, instruction("add", "f32", "f32", "f32").inputs, "f32")


def conversions():
    for floating, sign, width in itertools.product(("f32", "f64"), "su", (32, 64)):
        yield instruction(f"cvt.rzi.{sign}{width}.{floating}", f"b{width}", floating)
        yield instruction(f"cvt.rn.{floating}.{sign}{width}", floating, f"b{width}")
    yield instruction("cvt.f64.f32", "f64", "f32")
    yield instruction("cvt.rn.f32.f64", "f32", "f64")
    yield instruction("cvt.f32.f16", "f32", "f16")
    yield instruction("cvt.rn.f16.f32", "f16", "f32")
    yield instruction("cvt.rn.bf16.f32", "bf16", "f32", since=80)
    for name in ("cvt.sat.s16.s32", "cvt.sat.u16.s32"):
        yield instruction(name, "b16", "b32")


def integers():
    for name, width in itertools.product(("shl.b", "shr.u", "shr.s"), (32, 64)):
        yield instruction(f"{name}{width}", f"b{width}", f"b{width}", "count32")
    for name in ("shf.l.wrap.b32", "shf.r.wrap.b32", "shf.l.clamp.b32"):
        yield instruction(name, "b32", "b32", "b32", "count32")
    for name in ("div.s32", "rem.s32", "div.u32", "rem.u32"):
        yield instruction(name, "b32", "b32", "divisor32")
    for name in ("prmt.b32", "dp4a.s32.s32", "dp4a.u32.u32", "dp2a.lo.s32.s32", "dp2a.hi.s32.u32"):
        yield instruction(name, "b32", "b32", "b32", "b32")
    for name in ("bfe.s32", "bfe.u32"):
        yield instruction(name, "b32", "b32", "count32", "count32")


def _numbered(title, body):
    """Each thread has its own number in %b32_1, and leaves its result in %b32_0."""
    inputs = np.arange(1000, 1000 + THREADS, dtype=np.uint64).reshape(-1, 1)
    return Probe(title, f"ld.global.b32 %b32_1, [%in];\n{body}\nst.global.b32 [%out], %b32_0;", inputs)


def warps():
    for (mode, clamp), offset in itertools.product({"up": 0, "down": 31, "bfly": 31, "idx": 31}.items(), (5, 37)):
        shuffle = f"shfl.sync.{mode}.b32"
        yield _numbered(f"{shuffle} by {offset}", f"{shuffle} %b32_0, %b32_1, {offset}, {clamp}, -1;")
    some_exit = "mov.u32 %b32_2, %laneid;  setp.ge.u32 %p, %b32_2, 20;  @%p ret;\n"
    odd = "and.b32 %b32_3, %b32_1, 1;  setp.ne.u32 %p, %b32_3, 0;\n"
    shuffle, ballot = "shfl.sync.bfly.b32 %b32_0, %b32_1, 3, 31, -1;", "vote.sync.ballot.b32 %b32_0, %p, -1;"
    yield _numbered("shuffle after lanes exit", some_exit + shuffle)
    yield _numbered("ballot after lanes exit", some_exit + odd + ballot)
    vote_all = "vote.sync.all.pred %p, !%p, -1;  selp.b32 %b32_0, 1, 2, %p;"
    yield _numbered("vote.all after lanes exit", some_exit + vote_all)
    for title, meeting in (("shuffle", shuffle), ("ballot", ballot)):
        yield _numbered(f"{title} from two places", odd + _from_two_places(meeting))


def barriers():
    """Each thread reads what its neighbour, or a thread of the other warp, stored before the barrier."""
    for distance, exits in itertools.product((1, 33), (False, True)):
        before = f"""
            mov.u32 %b32_2, %laneid;  setp.ge.u32 %p, %b32_2, {20 if exits else 32};  @%p ret;
            mov.u32 %b32_2, %tid.x;  mov.u32 %b32_4, slots;
            mad.lo.u32 %b32_3, %b32_2, 4, %b32_4;
            xor.b32 %b32_2, %b32_2, {distance};  mad.lo.u32 %b32_4, %b32_2, 4, %b32_4;
            and.b32 %b32_2, %b32_2, 1;  setp.ne.u32 %p, %b32_2, 0;"""
        meeting = "st.shared.b32 [%b32_3], %b32_1;  barrier.sync 0;  ld.shared.b32 %b32_0, [%b32_4];"
        title = f"barrier.sync from two places, partner {distance} away{', after lanes exit' * exits}"
        yield _numbered(title, before + _from_two_places(meeting))


def _from_two_places(meeting):
    """The stores around each copy differ, so that the assembler has a reason to keep both."""
    sides = [
        f"st.volatile.global.{kind} [%out+4], 0;\n{meeting}\nst.volatile.global.{kind} [%out+4], 0;"
        for kind in ("b32", "b16")
    ]
    return f"\n@%p bra ODD;\n{sides[0]}\nbra JOIN;\nODD:\n{sides[1]}\nJOIN:"


def _wmma(element, registers, matrices, since=75):
    """Each block is a warp, whose rows of input hold A, B and C. Lane i gives element 7i of D."""
    accumulator = "s32" if element == "s8" else "f32"
    a, b, c = (
        "{" + ", ".join(f"%b32_{first + i}" for i in range(count)) + "}"
        for first, count in ((0, registers), (8, registers), (16, 8))
    )
    types = "f32.f32" if element == "f16" else f"{accumulator}.{element}.{element}.{accumulator}"
    body = f"""
        mov.u32 %b32_24, %tid.x;  mul.wide.u32 %b64_0, %b32_24, 64;  sub.u64 %in, %in, %b64_0;
        wmma.load.a.sync.aligned.row.m16n16k16.global.{element} {a}, [%in], 16;
        wmma.load.b.sync.aligned.col.m16n16k16.global.{element} {b}, [%in+512], 16;
        wmma.load.c.sync.aligned.row.m16n16k16.global.{accumulator} {c}, [%in+1024], 16;
        wmma.mma.sync.aligned.row.col.m16n16k16.{types} {c}, {a}, {b}, {c};
        wmma.store.d.sync.aligned.row.m16n16k16.shared.{accumulator} [slots], {c}, 16;
        barrier.sync 0;
        mov.u32 %b32_25, slots;  mad.lo.u32 %b32_25, %b32_24, 28, %b32_25;
        ld.shared.b32 %b32_0, [%b32_25];  st.global.b32 [%out], %b32_0;"""
    warps = [b"".join(matrix.tobytes().ljust(512, b"\0") for matrix in matrices()) for _ in range(64)]
    inputs = np.frombuffer(b"".join(warps), np.uint64).reshape(-1, 8)
    return Probe(f"wmma {element}", body, inputs, "b32" if element == "s8" else "f32", 32, since)


def tensor_cores():
    """Exponents are spread out, so that how each product is cut and rounded shows in the sum."""
    random = np.random.default_rng(0)

    def floats(element):
        spread = random.normal(size=(3, 256)) * 2.0 ** random.integers(-6, 6, (3, 256))
        return [*spread[:2].astype(DTYPES[element]), spread[2].astype(np.float32)]

    def whole_numbers():
        return [*random.integers(-128, 128, (2, 256), np.int8), random.integers(-(2**31), 2**31, 256, np.int32)]

    yield _wmma("f16", 8, lambda: floats("f16"))
    yield _wmma("bf16", 4, lambda: floats("bf16"), since=80)
    yield _wmma("s8", 2, whole_numbers)


GROUPS = {group.__name__: group for group in (float_arithmetic, conversions, integers, warps, barriers, tensor_cores)}


def to_ptx(probes, target):
    header = ".version {}.{}\n.target {}\n.address_size 64\n".format(*max(target.ptx_version, (7, 0)), target.name)
    return header + "".join(
        f"""
.visible .entry probe{number}(.param .u64 inputs, .param .u64 results)  // {probe.title}
{{
    .reg .pred %p;
    .reg .b16 %b16_<4>;
    .reg .b32 %b32_<26>;
    .reg .b64 %b64_<4>, %in, %out;
    .shared .align 32 .b8 slots[1024];
    ld.param.u64 %in, [inputs];  ld.param.u64 %out, [results];
    mov.u32 %b32_0, %ctaid.x;  mov.u32 %b32_1, %tid.x;  mad.lo.u32 %b32_0, %b32_0, {probe.threads}, %b32_1;
    setp.ge.u32 %p, %b32_0, {len(probe.inputs)};  @%p ret;
    mad.wide.u32 %in, %b32_0, {8 * probe.inputs.shape[1]}, %in;  mad.wide.u32 %out, %b32_0, 8, %out;
{probe.body}
    ret;
}}
"""
        for number, probe in enumerate(probes)
    )


def run(probes, ptx, device_name):
    """A column of results for each probe."""
    with closing(open_device(device_name)) as device:
        module, columns = device.load(ptx), []
        for number, probe in enumerate(probes):
            column = np.empty(len(probe.inputs), np.uint64)
            inputs, results = device.allocate(probe.inputs.nbytes), device.allocate(column.nbytes)
            inputs.write(0, probe.inputs.tobytes())
            grid, block = (-(-len(column) // probe.threads), 1, 1), (probe.threads, 1, 1)
            module.launch(f"probe{number}", grid, block, struct.pack("<QQ", inputs.address, results.address), 0)
            results.read(0, column.data)
            columns.append(column)
        return columns


def check(name, device):
    """Gives a note on NaN bits, if there is one."""
    target = Target.of(native_arch(device) or "sm_80")
    probes = [probe for probe in GROUPS[name]() if probe.since <= target.capability]
    ptx = to_ptx(probes, target)
    faults, notes = [], []
    for probe, real, simulated in zip(probes, run(probes, ptx, device), run(probes, ptx, "sim"), strict=True):
        both_nan = _is_nan(real, probe.result) & _is_nan(simulated, probe.result)
        for findings, among in ((faults, ~both_nan), (notes, both_nan)):
            if len(rows := np.flatnonzero((real != simulated) & among)):
                operands = ", ".join(map(hex, probe.inputs[rows[0], :3]))
                findings.append(
                    f"{probe.title} ({operands}) is {real[rows[0]]:#x} on {device} and {simulated[rows[0]]:#x} on sim; "
                    f"{len(rows)} of {len(real)} differ"
                )
    assert not faults, "\n".join(faults + notes)
    return "\n".join([f"NaN bits differ in {len(notes)} instructions", *notes]) if notes else None


def _is_nan(column, kind):
    if kind not in DTYPES:
        return np.zeros(len(column), bool)
    with np.errstate(invalid="ignore"):
        return np.isnan(column.astype(f"u{np.dtype(DTYPES[kind]).itemsize}").view(DTYPES[kind]))
