"""Each scalar instruction on edge cases, against Python's integers and NumPy's floats.

Every case runs twice, since unoptimised and optimised host code must agree.
"""

import itertools
import math
import operator
import struct
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tensorwasm.sim import PtxError, Simulator, program

from .harness import launch, module_text, per_thread, run

NAN32 = 0x7FFFFFFF
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
REALS = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, -0.75, 1.5, 2.5, -2.5, 300.7, 65520.0, 1e-40, -1e-7, 3e38, 1e300, 5e-324]
REALS += [2.0**31, -(2.0**31), 2.0**32, 2.0**63, -1e19, 2.0**64, 1 + 2.0**-11 + 2.0**-40, math.inf, -math.inf, math.nan]
COUNTS = [0, 1, 7, 15, 16, 31, 32, 33, 63, 64, 260, 2**32 - 1]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def width(kind):
    return {"pred": 1, "count": 32}.get(kind) or int(kind.lstrip("busf"))


def wrap(value, kind):
    bits = width(kind)
    value %= 1 << bits
    return value - (value >> bits - 1 << bits) if kind[0] == "s" else value


def samples(kind):
    if kind in FLOATS:
        return list(np.array(REALS).astype(FLOATS[kind]))
    if kind in ("pred", "count"):
        return [0, 1] if kind == "pred" else COUNTS
    top = 1 << width(kind) - 1
    return [wrap(x, kind) for x in (0, 1, -1, 7, -7, 200, top, top - 1, top + 1, 0x8123456789ABCDEF, 0x1000003)]


def bits_of(value, kind):
    if kind in FLOATS and not isinstance(value, int):
        if value != value:
            return "nan" if kind == "f64" else (1 << width(kind) - 1) - 1
        return int.from_bytes(np.array(value).astype(FLOATS[kind]).tobytes(), "little")
    return int(value) % (1 << width(kind))


def evaluate(opcode, kinds, rows, monkeypatch, extra=""):
    """The result's bits for each row of operands."""
    names = [
        f"%{'p' if kind == 'pred' else {64: 'rd', 32: 'r'}.get(width(kind), 'h')}{10 + i}"
        for i, kind in enumerate(kinds)
    ]
    body = f"mad.wide.u32 %rd0, %r0, {8 * len(kinds)}, %rd0;"
    for i, (name, kind) in list(enumerate(zip(names, kinds, strict=True)))[1:]:
        load = f"ld.global.b{max(width(kind), 8)} {'%r1' if kind == 'pred' else name}, [%rd0+{8 * i}];"
        body += f"{load} setp.ne.u32 {name}, %r1, 0;" if kind == "pred" else load
    body += f"\n{opcode} {', '.join(names)}{extra};\n"
    if kinds[0] == "pred":
        body += f"selp.u32 %r1, 1, 0, {names[0]}; st.global.b32 [%rd0], %r1;"
    else:
        body += f"st.global.b{width(kinds[0])} [%rd0], {names[0]};"

    def raw(value, kind):
        return int.from_bytes(value.tobytes(), "little") if kind in FLOATS else bits_of(value, kind)

    table = np.array([[0, *map(raw, row, kinds[1:])] for row in rows], np.uint64)
    sim, again = Simulator(), table.copy()
    module = sim.load(module_text(body, target="sm_90"))
    launch(sim, module, "k", [table], grid=len(rows))
    monkeypatch.setattr(program, "HOT_BASE", -(10**12))
    module._program.optimise_hot(module._program.kernel("k"), 0)
    monkeypatch.undo()
    launch(sim, module, "k", [again], grid=len(rows))
    results = [
        ["nan" if kinds[0] == "f64" and x % 2**63 > 0x7FF << 52 else x for x in t[:, 0].tolist()]
        for t in (table, again)
    ]
    assert results[0] == results[1]
    return results[0]


def check(opcode, signature, reference, monkeypatch, extra=""):
    """A reference gives None where PTX leaves the result open."""
    kinds = signature.split()
    rows = list(itertools.product(*map(samples, kinds[1:])))
    rows = rows[:: 1 + len(rows) // 3000 * 2]
    for row, result in zip(rows, evaluate(opcode, kinds, rows, monkeypatch, extra), strict=True):
        if (expected := reference(*row)) is not None:
            assert result == bits_of(expected, kinds[0]), (opcode, row)


def cases(table):
    """A row is an opcode, its types T, a signature (W is twice as wide), and a function of T and the operands."""
    for opcode, types, signature, reference in table:
        for kind in types.split():
            wide = f"{kind[0]}{2 * width(kind)}"
            name = f"{opcode}.{kind}"
            yield pytest.param(name, signature.replace("T", kind).replace("W", wide), kind, reference, id=name)


def quotient(kind, a, b):
    return None if b == 0 or (b == -1 and a == -(1 << width(kind) - 1)) else int(Fraction(a, b))


def extract(kind, a, start, length):
    start, length, top = start & 255, length & 255, width(kind) - 1
    sign = kind[0] == "s" and length and a >> min(start + length - 1, top) & 1
    return sum((a >> start + i & 1 if i < length and start + i <= top else sign) << i for i in range(top + 1))


def insert(kind, a, b, start, length):
    mask = (1 << (length & 255)) - 1 << (start & 255)
    return b & ~mask | a << (start & 255) & mask


def permute(kind, a, b, selector):
    pool = struct.pack("<II", a, b)
    picks = (selector >> 4 * i & 15 for i in range(4))
    return int.from_bytes(bytes(255 * (pool[n & 7] >> 7) if n & 8 else pool[n] for n in picks), "little")


def dot(formats, a, b, c, first=0):
    xs, ys = (struct.unpack(f, wrap(v, "u32").to_bytes(4, "little")) for f, v in zip(formats, (a, b), strict=True))
    return c + sum(map(operator.mul, xs, ys[first:]))


def extreme(pick, a, b):
    numbers = [x for x in (a, b) if x == x]
    return pick(numbers, key=lambda x: (x, math.copysign(1, x))) if numbers else math.nan


def round_to(exact, kind, mode):
    """An exact number, rounded to a float of this type."""
    if exact == 0 or not math.isfinite(exact):
        return float(exact)
    info, size = ml_dtypes.finfo(FLOATS[kind]), abs(Fraction(exact))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent - (size < Fraction(2) ** exponent), int(info.minexp)) - int(info.nmant))
    away = mode == ("rm" if exact < 0 else "rp")
    size = (round if mode == "rn" else math.ceil if away else math.floor)(size / unit) * unit
    if size > float(info.max):
        size = math.inf if away or mode == "rn" else float(info.max)
    return math.copysign(size, -1 if exact < 0 else 1)


def fused(kind, a, b, c):
    if not all(map(math.isfinite, (a, b, c))):
        return None
    exact = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return round_to(exact, kind, "rn") if 0 < abs(exact) < 1e308 else None


def flushed(x):
    return x * 0 if abs(x) < 2.0**-126 else x


INTEGERS = [
    ("add", "s16 u32 s64", "T T T", lambda t, a, b: a + b),
    ("sub", "u64", "T T T", lambda t, a, b: a - b),
    ("add.sat", "s32", "T T T", lambda t, a, b: max(-(2**31), min(a + b, 2**31 - 1))),
    ("mul.lo", "s32", "T T T", lambda t, a, b: a * b),
    ("mul.hi", "u32 s32 u64 s64", "T T T", lambda t, a, b: a * b >> width(t)),
    ("mul.wide", "s16 u32 s32", "W T T", lambda t, a, b: a * b),
    ("mad.lo", "s64", "T T T T", lambda t, a, b, c: a * b + c),
    ("mad.hi", "s32", "T T T T", lambda t, a, b, c: (a * b >> 32) + c),
    ("mad.wide", "s32", "W T T W", lambda t, a, b, c: a * b + c),
    ("sad", "s32", "T T T T", lambda t, a, b, c: abs(a - b) + c),
    ("div", "s16 u32 s32 u64 s64", "T T T", quotient),
    ("rem", "u32 s32 s64", "T T T", lambda t, a, b: None if (q := quotient(t, a, b)) is None else a - q * b),
    ("neg", "s32", "T T", lambda t, a: -a),
    ("abs", "s16 s64", "T T", lambda t, a: abs(a)),
    ("min", "u32 s64", "T T T", lambda t, a, b: min(a, b)),
    ("max", "s32 u16", "T T T", lambda t, a, b: max(a, b)),
    ("and", "pred b32", "T T T", lambda t, a, b: a & b),
    ("or", "pred b64", "T T T", lambda t, a, b: a | b),
    ("xor", "pred b16", "T T T", lambda t, a, b: a ^ b),
    ("not", "pred b32", "T T", lambda t, a: ~a),
    ("cnot", "b32", "T T", lambda t, a: not a),
    ("shl", "b16 b32 b64", "T T count", lambda t, a, n: a << min(n, 64)),
    ("shr", "s16 b32 s32 u64 s64", "T T count", lambda t, a, n: a >> n),
    ("shf.l.wrap", "b32", "T T T count", lambda t, a, b, n: (b << 32 | a) << n % 32 >> 32),
    ("shf.l.clamp", "b32", "T T T count", lambda t, a, b, n: (b << 32 | a) << min(n, 32) >> 32),
    ("shf.r.wrap", "b32", "T T T count", lambda t, a, b, n: (b << 32 | a) >> n % 32),
    ("shf.r.clamp", "b32", "T T T count", lambda t, a, b, n: (b << 32 | a) >> min(n, 32)),
    ("popc", "b32 b64", "u32 T", lambda t, a: a.bit_count()),
    ("clz", "b32 b64", "u32 T", lambda t, a: width(t) - a.bit_length()),
    ("bfind", "u32 s64", "u32 T", lambda t, a: max(a, ~a).bit_length() - 1),
    ("brev", "b32 b64", "T T", lambda t, a: int(f"{a:0{width(t)}b}"[::-1], 2)),
    ("bfe", "u32 s32 u64 s64", "T T count count", extract),
    ("bfi", "b32 b64", "T T T count count", insert),
    ("prmt", "b32", "T T T T", permute),
    ("dp4a.s32", "u32", "T T T T", lambda t, *xs: dot(("4b", "4B"), *xs)),
    ("dp4a.u32", "s32", "T T T T", lambda t, *xs: dot(("4B", "4b"), *xs)),
    ("dp2a.lo.s32", "s32", "T T T T", lambda t, *xs: dot(("2h", "4b"), *xs)),
    ("dp2a.hi.u32", "u32", "T T T T", lambda t, *xs: dot(("2H", "4B"), *xs, 2)),
    ("selp", "b64", "T T T pred", lambda t, a, b, p: a if p else b),
    ("setp.lt", "s32 u64", "pred T T", lambda t, a, b: a < b),
    ("setp.hs", "u16", "pred T T", lambda t, a, b: a >= b),
    ("setp.ne.or", "b32", "pred T T pred", lambda t, a, b, p: a != b or p),
    ("setp.gt.and", "s64", "pred T T pred", lambda t, a, b, p: a > b and p),
    ("set.le.u32", "s16", "u32 T T", lambda t, a, b: -(a <= b)),
]

FLOATING = [
    ("add.rn", "f32 f64", "T T T", lambda t, a, b: a + b),
    ("sub", "f32", "T T T", lambda t, a, b: a - b),
    ("mul.rn", "f32 f64", "T T T", lambda t, a, b: a * b),
    ("mul.rn.ftz", "f32", "T T T", lambda t, a, b: flushed(flushed(a) * flushed(b))),
    ("div.rn", "f32 f64", "T T T", lambda t, a, b: a / b),
    ("sqrt.rn", "f32 f64", "T T", lambda t, a: np.sqrt(a)),
    ("rcp.rn", "f32", "T T", lambda t, a: 1 / a),
    ("fma.rn", "f32 f64", "T T T T", fused),
    ("neg", "f32 f64", "T T", lambda t, a: -a),
    ("abs", "f32 f64", "T T", lambda t, a: abs(a)),
    ("copysign", "f32 f64", "T T T", lambda t, a, b: np.copysign(b, a) if b == b else None),
    ("min", "f32 f64", "T T T", lambda t, a, b: extreme(min, a, b)),
    ("max", "f32 f64", "T T T", lambda t, a, b: extreme(max, a, b)),
    ("min.NaN", "f32", "T T T", lambda t, a, b: extreme(min, a, b) if a == a and b == b else NAN32),
    ("max.NaN", "f32", "T T T", lambda t, a, b: extreme(max, a, b) if a == a and b == b else NAN32),
    ("testp.finite", "f32", "pred T", lambda t, a: math.isfinite(a)),
    ("testp.infinite", "f64", "pred T", lambda t, a: math.isinf(a)),
    ("testp.notanumber", "f64", "pred T", lambda t, a: a != a),
    ("testp.subnormal", "f32 f64", "pred T", lambda t, a: 0 < abs(a) < np.finfo(a.dtype).tiny),
    ("testp.normal", "f32", "pred T", lambda t, a: a == 0 or 2.0**-126 <= abs(a) < math.inf),
    ("setp.ne", "f32", "pred T T", lambda t, a, b: a < b or a > b),
    ("setp.neu", "f32", "pred T T", lambda t, a, b: a != b),
    ("setp.le", "f64", "pred T T", lambda t, a, b: a <= b),
    ("setp.geu", "f64", "pred T T", lambda t, a, b: not a < b),
    ("setp.nan", "f32", "pred T T", lambda t, a, b: a != a or b != b),
    ("setp.num", "f64", "pred T T", lambda t, a, b: a == a and b == b),
    ("set.eq.f32", "f64", "f32 T T", lambda t, a, b: float(a == b)),
]


def to_integer(rounding, target):
    def convert(source, a):
        bits, a = width(target), float(a)
        if a != a:
            return 1 << bits - 1 if source == "f64" or bits == 64 else 0
        low = -(1 << bits - 1) if target[0] == "s" else 0
        return max(low, min(rounding(max(-1e30, min(a, 1e30))), low + (1 << bits) - 1))

    return convert


CONVERSIONS = [
    ("cvt.u64", "s8 s32 u16", "u64 T", lambda t, a: a),
    ("cvt.s8", "u64", "s16 T", lambda t, a: wrap(a, "s8")),
    ("cvt.u8", "s32", "u32 T", lambda t, a: a & 255),
    ("cvt.sat.u8", "s16 s32", "u32 T", lambda t, a: max(0, min(a, 255))),
    ("cvt.sat.s16", "u32 s64", "s32 T", lambda t, a: max(-32768, min(a, 32767))),
    ("cvt.sat.u64", "s32", "u64 T", lambda t, a: max(0, a)),
    ("cvt.rn.f32", "s32 u32 s64 u64", "f32 T", lambda t, a: round_to(a, "f32", "rn")),
    ("cvt.rn.f64", "u64", "f64 T", lambda t, a: round_to(a, "f64", "rn")),
    ("cvt.rz.f32", "u64", "f32 T", lambda t, a: round_to(a, "f32", "rz")),
    ("cvt.rm.f64", "s64", "f64 T", lambda t, a: round_to(a, "f64", "rm")),
    ("cvt.rp.f16", "s32", "f16 T", lambda t, a: round_to(a, "f16", "rp")),
    ("cvt.rzi.s32", "f16 f32 f64", "s32 T", to_integer(math.trunc, "s32")),
    ("cvt.rzi.u32", "f32 f64", "u32 T", to_integer(math.trunc, "u32")),
    ("cvt.rzi.u64", "f32 f64", "u64 T", to_integer(math.trunc, "u64")),
    ("cvt.rni.s64", "f32", "s64 T", to_integer(round, "s64")),
    ("cvt.rmi.s16", "f32", "s16 T", to_integer(math.floor, "s16")),
    ("cvt.rpi.u8", "f32", "u16 T", to_integer(math.ceil, "u8")),
    ("cvt.rni.f32", "f32", "T T", lambda t, a: np.rint(a)),
    ("cvt.rzi.f64", "f64", "T T", lambda t, a: np.trunc(a)),
    ("cvt.rmi.f32", "f32", "T T", lambda t, a: np.floor(a)),
    ("cvt.rpi.f64", "f64", "T T", lambda t, a: np.ceil(a)),
    ("cvt.sat.f32", "f32", "T T", lambda t, a: min(a, 1.0) if a > 0 else 0.0),
    ("cvt.f64", "f16 f32", "f64 T", lambda t, a: float(a)),
    ("cvt.f32", "f16", "f32 T", lambda t, a: float(a)),
    ("cvt.f32", "bf16", "f32 T", lambda t, a: int(np.array(a).view(np.uint16)) << 16),
    ("cvt.rn.f32", "f64", "f32 T", lambda t, a: round_to(float(a), "f32", "rn")),
    ("cvt.rp.f32", "f64", "f32 T", lambda t, a: round_to(float(a), "f32", "rp")),
    ("cvt.rn.f16", "f32 f64", "f16 T", lambda t, a: round_to(float(a), "f16", "rn")),
    ("cvt.rz.f16", "f32", "f16 T", lambda t, a: round_to(float(a), "f16", "rz")),
    ("cvt.rn.bf16", "f32", "bf16 T", lambda t, a: round_to(float(a), "bf16", "rn")),
    ("cvt.rn.f16x2", "f32", "b32 T T", lambda t, a, b: bits_of(a, "f16") << 16 | bits_of(b, "f16")),
    ("cvt.rn.bf16x2", "f32", "b32 T T", lambda t, a, b: bits_of(a, "bf16") << 16 | bits_of(b, "bf16")),
    ("cvt.rna.tf32", "f32", "b32 T", lambda t, a: bits_of(a, "f32") + 0x1000 & ~0x1FFF if a == a else None),
]


@pytest.mark.parametrize(("opcode", "signature", "kind", "reference"), list(cases(INTEGERS + FLOATING + CONVERSIONS)))
def test_instruction(opcode, signature, kind, reference, monkeypatch):
    check(opcode, signature, lambda *row: reference(kind, *row), monkeypatch)


def test_lop3(monkeypatch):
    table = 0xF0 & 0xCC | ~0xAA & 0xFF
    check("lop3.b32", "b32 b32 b32 b32", lambda a, b, c: a & b | ~c, monkeypatch, f", {table}")


@pytest.mark.parametrize("selector", [0x0123, 0x9F84, 0x7650])
def test_prmt_with_a_constant(selector, monkeypatch):
    check("prmt.b32", "b32 b32 b32", lambda a, b: permute("b32", a, b, selector), monkeypatch, f", {selector}")


@pytest.mark.parametrize("count", [5, 32, -1])
def test_shift_by_a_constant(count, monkeypatch):
    check("shr.u32", "u32 u32", lambda a: a >> count % 2**32, monkeypatch, f", {count}")


@pytest.mark.parametrize(
    ("name", "reference"),
    {"ex2": np.exp2, "lg2": np.log2, "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "rsqrt": lambda x: x**-0.5}.items(),
)
def test_approximations(name, reference, monkeypatch):
    xs = np.linspace(0.1, 3, 20, dtype=np.float32)
    bits = evaluate(f"{name}.approx.f32", ["f32", "f32"], [(x,) for x in xs], monkeypatch)
    np.testing.assert_allclose(np.array(bits, np.uint32).view(np.float32), reference(xs), rtol=1e-6)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mov.b32 %r1, -0x10;", 2**32 - 16),
        ("mov.u32 %r1, 010;", 8),
        ("mov.u32 %r1, 4294967295U;", 2**32 - 1),
        ("mov.b32 %r1, 0fFFC00001;", 0xFFC00001),
        ("add.f32 %r1, 1.5, 0d3FF0000000000000;", 0x40200000),
        ("add.rn.f32 %r1, 0f7FA00001, 0f00000000;", NAN32),
        ("copysign.f32 %r1, 0f80000000, 0f7FA00001;", 0xFFA00001),
        ("abs.f64 %rd1, 0dFFF8000000000000; mov.b64 {_, %r1}, %rd1;", 0xFFF80000),
        ("mov.b64 %rd1, {7, 0x3F800000}; mov.b64 {%h0, %h1, %h2, %h3}, %rd1; mov.b32 %r1, {%h3, %h0};", 0x73F80),
        ("mov.b64 %rd1, {%r0, 0f3F800000}; mov.b64 {_, %r1}, %rd1;", 0x3F800000),
        ("mov.pred %p0, 1; mov.pred %p1, 0; setp.lt.and.s32 %p2|%p3, 1, 0, !%p1; selp.u32 %r1, 1, 2, %p3;", 1),
        ("mov.b32 %r2, 0x1280; cvt.s32.s8 %r1, %r2;", 0xFFFFFF80),
        ("add.cc.u32 %r2, -1, 1; addc.cc.u32 %r2, -1, 0; addc.u32 %r1, 4, 0;", 5),
        ("sub.cc.u32 %r2, 0, 1; subc.u32 %r1, 4, 1;", 2),
    ],
)
def test_operands(body, expected):
    assert per_thread(body, block=1) == [expected]


@pytest.mark.parametrize(
    "instruction",
    [
        "frobnicate.u32 %r1, %r2",
        "add.u32.hi %r1, %r2, %r3",
        "add.b32 %r1, %r2, %r3",
        "add.rz.f32 %r1, %r2, %r3",
        "mul.u32 %r1, %r2, %r3",
        "div.f32 %r1, %r2, %r3",
        "min.NaN.f64 %rd1, %rd2, %rd3",
        "add.u32 %r1, %r2",
        "add.u32 %r1, %r2, %r3,",
        "add.u32 %r1, %r2, %rd3",
        "add.u32 %r1, %r2, %r64",
        "add.u32 1, %r2, %r3",
        "add.u32 %r1, %r2, 0f3F800000",
        "add.f32 %r1, %r2, 1",
        "shl.b64 %rd1, %rd2, %rd3",
        "setp.ltu.s32 %p0, %r1, %r2",
        "setp.lt.b32 %p0, %r1, %r2",
        "cvt.f32.s32 %r1, %r2",
        "cvt.f32.f64 %r1, %rd2",
        "cvt.rn.f64.f32 %rd1, %r2",
        "cvt.sat.s64.s32 %rd1, %r2",
        "mov.u64 %rd1, %tid.x",
        "mov.b64 %rd1, {7, 0f3F800000}",
        "mov.u32 %r1, %smid",
        "add.u32 %r1, %tid.x, 1",
        "@%r1 exit",
        "ld.global.fast.u32 %r1, [%rd0]",
        "ld.acquire.global.u32 %r1, [%rd0]",
        "ld.global.u64 %r1, [%rd0]",
        "ld.global.u32 %r1, [%r2]",
        "ld.global.v2.u32 {%r1}, [%rd0]",
        "ld.param.u64 %rd1, [p0+8]",
        "st.param.u64 [p0], %rd1",
        "atom.global.add.b32 %r1, [%rd0], 1",
        "atom.local.add.u32 %r1, [%rd0], 1",
        "bar.sync 0, 48",
    ],
)
def test_refusals(instruction):
    with pytest.raises(PtxError, match="PTX line 9: "):
        run(f"exit;\n{instruction};", np.zeros(1))
