"""Integer arithmetic and bit manipulation."""

from __future__ import annotations

import functools
import operator

from ..errors import PtxError
from .builder import Builder
from .forms import BITS, INT, form, formulas
from .operands import integer
from .value import Value, concatenate

SIGNED = r"(?P<type>s(?:16|32|64))"
NARROW = r"(?P<type>[us](?:16|32))"
WORDS = r"(?P<type>[us](?:32|64))"
LOGICAL = r"(?P<type>pred|b(?:16|32|64))"
WIDE_BITS = r"(?P<type>b32|b64)"

UNDEFINED = 0x5EEDBAD5_DEADBEA7  # what a division without an answer gives


def wide_product(a: Value, b: Value) -> Value:
    return a.resize(2 * a.bits) * b.resize(2 * a.bits)


def high_product(a: Value, b: Value) -> Value:
    return wide_product(a, b).field(a.bits, a.bits)


def divide(name: str, a: Value, b: Value) -> Value:
    undefined = b.equals(0)
    if a.kind == "s":
        undefined |= a.equals(1 << a.bits - 1) & b.equals(-1)
    return a.apply(name, b.unless(undefined, 1)).unless(undefined, UNDEFINED)


def shift(name: str, a: Value, count: Value) -> Value:
    """Counts are clamped to the width, not wrapped."""
    if a.kind == "s":
        return a >> count.at_most(a.bits - 1).resize(a.bits)
    if count.text.isdigit():
        return a.apply(name, int(count.text)) if int(count.text) < a.bits else a.like(0)
    return a.apply(name, count.resize(a.bits)).unless(count >= a.bits, 0)


def funnel_left(low: Value, high: Value, count: Value) -> Value:
    return (concatenate([low, high]) << count.resize(64)).field(32, 32)


def funnel_right(low: Value, high: Value, count: Value) -> Value:
    return (concatenate([low, high]) >> count.resize(64)).resize(32)


def leading_zeros(a: Value) -> Value:
    return a.intrinsic("ctlz", a.code.constant(0, 1)).view("u").resize(32)


def highest_bit(a: Value) -> Value:
    """Of a negative number, the highest zero; all ones if there is none."""
    zeros = leading_zeros(a.unless(a < 0, ~a))
    return zeros.like(a.bits - 1) - zeros


def low_mask(like: Value, length: Value) -> Value:
    return ~shift("shl", like.view("u").like(-1), length)


def extract_field(a: Value, start: Value, length: Value) -> Value:
    start, length = start & 0xFF, length & 0xFF
    mask = low_mask(a, length)
    field = shift("shr", a, start) & mask
    if a.kind == "u":
        return field
    negative = (shift("shr", a, start + length - 1) & 1).differs(0) & length.differs(0)
    return field.unless(negative, field | ~mask)


def insert_field(a: Value, into: Value, start: Value, length: Value) -> Value:
    mask = shift("shl", low_mask(a, length & 0xFF), start & 0xFF)
    return into & ~mask | shift("shl", a, start & 0xFF) & mask


def permute(a: Value, b: Value, selector: Value) -> Value:
    """Each nibble of the selector picks one of eight bytes; its top bit asks for that byte's sign instead."""
    pool = concatenate([a, b])

    def pick(nibble: int) -> Value:
        if selector.text.isdigit():  # the usual case, and a third of the code
            choice = int(selector.text) >> 4 * nibble
            byte = pool.field(8 * (choice & 7), 8)
            return byte.view("s") >> 7 if choice & 8 else byte
        control = selector >> 4 * nibble
        byte = (pool >> ((control & 7) << 3).resize(64)).resize(8)
        return byte.unless((control & 8).differs(0), byte.view("s") >> 7)

    return concatenate([pick(nibble) for nibble in range(4)])


formulas(
    [
        (rf"add\.{INT}", "T T T", operator.add),
        (rf"sub\.{INT}", "T T T", operator.sub),
        (r"add\.sat\.s32", "s32 s32 s32", lambda a, b: a.intrinsic("sadd.sat", b)),
        (r"sub\.sat\.s32", "s32 s32 s32", lambda a, b: a.intrinsic("ssub.sat", b)),
        (rf"mul\.lo\.{INT}", "T T T", operator.mul),
        (rf"mul\.hi\.{INT}", "T T T", high_product),
        (rf"mul\.wide\.{NARROW}", "W T T", wide_product),
        (rf"mad\.lo\.{INT}", "T T T T", lambda a, b, c: a * b + c),
        (rf"mad\.hi\.{INT}", "T T T T", lambda a, b, c: high_product(a, b) + c),
        (rf"mad\.wide\.{NARROW}", "W T T W", lambda a, b, c: wide_product(a, b) + c),
        (rf"sad\.{INT}", "T T T T", lambda a, b, c: a.at_least(b) - a.at_most(b) + c),
        (rf"div\.{INT}", "T T T", functools.partial(divide, "div")),
        (rf"rem\.{INT}", "T T T", functools.partial(divide, "rem")),
        (rf"neg\.{SIGNED}", "T T", operator.neg),
        (rf"abs\.{SIGNED}", "T T", lambda a: a.unless(a < 0, -a)),
        (rf"min\.{INT}", "T T T", Value.at_most),
        (rf"max\.{INT}", "T T T", Value.at_least),
        (rf"and\.{LOGICAL}", "T T T", operator.and_),
        (rf"or\.{LOGICAL}", "T T T", operator.or_),
        (rf"xor\.{LOGICAL}", "T T T", operator.xor),
        (rf"not\.{LOGICAL}", "T T", operator.invert),
        (rf"cnot\.{BITS}", "T T", lambda a: a.equals(0).resize(a.bits)),
        (rf"shl\.{BITS}", "T T u32", functools.partial(shift, "shl")),
        (r"shr\.([bus](?:16|32|64))", "T T u32", functools.partial(shift, "shr")),
        (r"shf\.l\.wrap\.b32", "b32 b32 b32 u32", lambda a, b, n: funnel_left(a, b, n & 31)),
        (r"shf\.r\.wrap\.b32", "b32 b32 b32 u32", lambda a, b, n: funnel_right(a, b, n & 31)),
        (r"shf\.l\.clamp\.b32", "b32 b32 b32 u32", lambda a, b, n: funnel_left(a, b, n.at_most(32))),
        (r"shf\.r\.clamp\.b32", "b32 b32 b32 u32", lambda a, b, n: funnel_right(a, b, n.at_most(32))),
        (rf"popc\.{WIDE_BITS}", "u32 T", lambda a: a.intrinsic("ctpop").resize(32)),
        (rf"clz\.{WIDE_BITS}", "u32 T", leading_zeros),
        (rf"bfind\.{WORDS}", "u32 T", highest_bit),
        (rf"brev\.{WIDE_BITS}", "T T", lambda a: a.intrinsic("bitreverse")),
        (rf"bfe\.{WORDS}", "T T u32 u32", extract_field),
        (rf"bfi\.{WIDE_BITS}", "T T T u32 u32", insert_field),
        (r"prmt\.b32", "b32 b32 b32 b32", permute),
    ]
)


@form(r"lop3\.b32")
def lookup_logic(b: Builder) -> None:
    destination, *sources, table = b.operands(5)
    truth = integer(table)
    if not 0 <= truth <= 0xFF:
        raise PtxError("the truth table must fit in a byte")
    x, y, z = ((~value, value) for value in [b.read(source, "b32") for source in sources])
    terms = (x[row >> 2] & y[row >> 1 & 1] & z[row & 1] for row in range(8) if truth >> row & 1)
    b.write(destination, "b32", functools.reduce(operator.or_, terms, b.constant(0, 32)))


@form(r"dp4a()\.([us]32)\.([us]32)")
@form(r"dp2a\.(lo|hi)\.([us]32)\.([us]32)")
def dot_product(b: Builder, half: str, left_type: str, right_type: str) -> None:
    destination, left, right, addend = b.operands(4)
    x, y, total = b.read(left, left_type), b.read(right, right_type), b.read(addend, "b32")
    bits, first_byte = {"lo": (16, 0), "hi": (16, 2)}[half] if half else (8, 0)
    for index in range(32 // bits):
        total += x.field(index * bits, bits).resize(32) * y.field((first_byte + index) * 8, 8).resize(32)
    b.write(destination, "b32", total)


@form(rf"(add|sub|addc|subc)(\.cc)?\.{WORDS}")
def with_carry(b: Builder, mnemonic: str, sets_carry: str | None, ptx_type: str) -> None:
    destination, *sources = b.operands(3)
    x, y = (b.read(source, ptx_type).view("u") for source in sources)
    exact = x.resize(2 * x.bits).apply(mnemonic[:3], y.resize(2 * x.bits))
    if mnemonic.endswith("c"):
        exact = exact.apply(mnemonic[:3], b.get(b.carry).resize(exact.bits))
    if sets_carry:
        b.set(b.carry, exact.field(x.bits, 1))
    b.write(destination, ptx_type, exact.resize(x.bits))
