"""The one opcode table: each instruction's encoding, name and immediates.

A row gives the opcode of its first name, and the rest follow on. `{a,b}` multiplies a name out, and `-` is a gap.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .reader import Reader


class Opcode(NamedTuple):
    name: str
    read_immediate: Callable[[Reader], Any] | None
    proposal: str | None = None  # set where that proposal is not supported


GC, MISC, SIMD, ATOMIC = PREFIXES = (0xFB, 0xFC, 0xFD, 0xFE)

_IMMEDIATES: dict[str, Callable[[Reader], Any] | None] = {
    "": None,
    "block": Reader.block_type,
    "index": Reader.unsigned,
    "two indices": lambda reader: (reader.unsigned(), reader.unsigned()),
    "labels": lambda reader: (*reader.vector(reader.unsigned), reader.unsigned()),
    "types": lambda reader: reader.vector(reader.value_type),
    "heap type": Reader.signed,
    "catches": lambda reader: (reader.block_type(), reader.vector(reader.catch_label)),
    "cast": Reader.cast_label,
    "memory": Reader.memory_argument,
    "memory, lane": lambda reader: reader.memory_argument(with_lane=True),
    "byte": Reader.byte,
    "16 lanes": lambda reader: tuple(reader.take(16)),
    "i32": lambda reader: reader.signed() % 2**32,
    "i64": lambda reader: reader.signed() % 2**64,
    "f32": lambda reader: reader.bits(4),
    "f64": lambda reader: reader.bits(8),
    "v128": lambda reader: reader.bits(16),
}

_INTEGER_TESTS = "eq,ne,lt_s,lt_u,gt_s,gt_u,le_s,le_u,ge_s,ge_u"
_FLOAT_TESTS = "eq,ne,lt,gt,le,ge"
_READ_MODIFY_WRITE = " ".join(
    f"{{i32,i64}}.atomic.rmw.{op} i32.atomic.rmw{{8,16}}.{op}_u i64.atomic.rmw{{8,16,32}}.{op}_u"
    for op in ("add", "sub", "and", "or", "xor", "xchg", "cmpxchg")
)

# prefix, first opcode, immediates, names
_SUPPORTED = (
    (0, 0x00, "", "unreachable nop"),
    (0, 0x02, "block", "block loop if"),
    (0, 0x05, "", "else - - - - - end"),
    (0, 0x0C, "index", "br br_if - - call - return_call"),
    (0, 0x0E, "labels", "br_table"),
    (0, 0x0F, "", "return"),
    (0, 0x11, "two indices", "call_indirect - return_call_indirect"),
    (0, 0x1A, "", "drop select"),
    (0, 0x1C, "types", "select"),
    (0, 0x20, "index", "local.{get,set,tee} {global,table}.{get,set}"),
    (0, 0x28, "memory", "{i32,i64,f32,f64}.load i32.load{8,16}_{s,u} i64.load{8,16,32}_{s,u}"),
    (0, 0x36, "memory", "{i32,i64,f32,f64}.store i32.store{8,16} i64.store{8,16,32}"),
    (0, 0x3F, "index", "memory.{size,grow}"),
    (0, 0x41, "i32", "i32.const"),
    (0, 0x42, "i64", "i64.const"),
    (0, 0x43, "f32", "f32.const"),
    (0, 0x44, "f64", "f64.const"),
    (0, 0x45, "", f"{{i32,i64}}.{{eqz,{_INTEGER_TESTS}}} {{f32,f64}}.{{{_FLOAT_TESTS}}}"),
    (
        0,
        0x67,
        "",
        "{i32,i64}.{clz,ctz,popcnt,add,sub,mul,div_s,div_u,rem_s,rem_u,and,or,xor,shl,shr_s,shr_u,rotl,rotr}",
    ),
    (0, 0x8B, "", "{f32,f64}.{abs,neg,ceil,floor,trunc,nearest,sqrt,add,sub,mul,div,min,max,copysign}"),
    (0, 0xA7, "", "i32.wrap_i64 i32.trunc_{f32,f64}_{s,u} i64.extend_i32_{s,u} i64.trunc_{f32,f64}_{s,u}"),
    (0, 0xB2, "", "f32.convert_{i32,i64}_{s,u} f32.demote_f64 f64.convert_{i32,i64}_{s,u} f64.promote_f32"),
    (0, 0xBC, "", "i32.reinterpret_f32 i64.reinterpret_f64 f32.reinterpret_i32 f64.reinterpret_i64"),
    (0, 0xC0, "", "i32.extend{8,16}_s i64.extend{8,16,32}_s"),
    (0, 0xD0, "heap type", "ref.null"),
    (0, 0xD1, "", "ref.is_null"),
    (0, 0xD2, "index", "ref.func"),
    (MISC, 0x00, "", "{i32,i64}.trunc_sat_{f32,f64}_{s,u}"),
    (MISC, 0x08, "two indices", "memory.init - memory.copy - table.init - table.copy"),
    (MISC, 0x09, "index", "data.drop - memory.fill - elem.drop - table.{grow,size,fill}"),
    (SIMD, 0x00, "memory", "v128.load v128.load{8x8,16x4,32x2}_{s,u} v128.load{8,16,32,64}_splat v128.store"),
    (SIMD, 0x0C, "v128", "v128.const"),
    (SIMD, 0x0D, "16 lanes", "i8x16.shuffle"),
    (SIMD, 0x0E, "", "i8x16.swizzle {i8x16,i16x8,i32x4,i64x2,f32x4,f64x2}.splat"),
    (SIMD, 0x15, "byte", "{i8x16,i16x8}.{extract_lane_s,extract_lane_u,replace_lane}"),
    (SIMD, 0x1B, "byte", "{i32x4,i64x2,f32x4,f64x2}.{extract,replace}_lane"),
    (SIMD, 0x23, "", f"{{i8x16,i16x8,i32x4}}.{{{_INTEGER_TESTS}}} {{f32x4,f64x2}}.{{{_FLOAT_TESTS}}}"),
    (SIMD, 0x4D, "", "v128.{not,and,andnot,or,xor,bitselect,any_true}"),
    (SIMD, 0x54, "memory, lane", "v128.{load,store}{8,16,32,64}_lane"),
    (SIMD, 0x5C, "memory", "v128.load{32,64}_zero"),
    (SIMD, 0x5E, "", "f32x4.demote_f64x2_zero f64x2.promote_low_f32x4"),
    (SIMD, 0x60, "", "i8x16.{abs,neg,popcnt,all_true,bitmask} i8x16.narrow_i16x8_{s,u}"),
    (SIMD, 0x67, "", "f32x4.{ceil,floor,trunc,nearest} i8x16.{shl,shr_s,shr_u} i8x16.{add,sub}{,_sat_s,_sat_u}"),
    (SIMD, 0x74, "", "f64x2.{ceil,floor} i8x16.{min,max}_{s,u} f64x2.trunc i8x16.avgr_u"),
    (SIMD, 0x7C, "", "i16x8.extadd_pairwise_i8x16_{s,u} i32x4.extadd_pairwise_i16x8_{s,u}"),
    (SIMD, 0x80, "", "i16x8.{abs,neg,q15mulr_sat_s,all_true,bitmask} i16x8.narrow_i32x4_{s,u}"),
    (SIMD, 0x87, "", "i16x8.extend_{low,high}_i8x16_s i16x8.extend_{low,high}_i8x16_u i16x8.{shl,shr_s,shr_u}"),
    (SIMD, 0x8E, "", "i16x8.{add,sub}{,_sat_s,_sat_u} f64x2.nearest i16x8.mul i16x8.{min,max}_{s,u} - i16x8.avgr_u"),
    (SIMD, 0x9C, "", "i16x8.extmul_{low,high}_i8x16_s i16x8.extmul_{low,high}_i8x16_u"),
    (SIMD, 0xA0, "", "i32x4.{abs,neg} - i32x4.{all_true,bitmask}"),
    (SIMD, 0xA7, "", "i32x4.extend_{low,high}_i16x8_s i32x4.extend_{low,high}_i16x8_u i32x4.{shl,shr_s,shr_u,add}"),
    (SIMD, 0xB1, "", "i32x4.sub - - - i32x4.mul i32x4.{min,max}_{s,u} i32x4.dot_i16x8_s"),
    (SIMD, 0xBC, "", "i32x4.extmul_{low,high}_i16x8_s i32x4.extmul_{low,high}_i16x8_u"),
    (SIMD, 0xC0, "", "i64x2.{abs,neg} - i64x2.{all_true,bitmask}"),
    (SIMD, 0xC7, "", "i64x2.extend_{low,high}_i32x4_s i64x2.extend_{low,high}_i32x4_u i64x2.{shl,shr_s,shr_u,add}"),
    (SIMD, 0xD1, "", "i64x2.sub - - - i64x2.{mul,eq,ne,lt_s,gt_s,le_s,ge_s}"),
    (SIMD, 0xDC, "", "i64x2.extmul_{low,high}_i32x4_s i64x2.extmul_{low,high}_i32x4_u"),
    (SIMD, 0xE0, "", "f32x4.{abs,neg} - f32x4.{sqrt,add,sub,mul,div,min,max,pmin,pmax}"),
    (SIMD, 0xEC, "", "f64x2.{abs,neg} - f64x2.{sqrt,add,sub,mul,div,min,max,pmin,pmax}"),
    (SIMD, 0xF8, "", "i32x4.trunc_sat_f32x4_{s,u} f32x4.convert_i32x4_{s,u}"),
    (SIMD, 0xFC, "", "i32x4.trunc_sat_f64x2_{s,u}_zero f64x2.convert_low_i32x4_{s,u}"),
    (SIMD, 0x100, "", "i8x16.relaxed_swizzle i32x4.relaxed_trunc_f32x4_{s,u} i32x4.relaxed_trunc_f64x2_{s,u}_zero"),
    (SIMD, 0x105, "", "{f32x4,f64x2}.relaxed_{madd,nmadd} {i8x16,i16x8,i32x4,i64x2}.relaxed_laneselect"),
    (SIMD, 0x10D, "", "{f32x4,f64x2}.relaxed_{min,max} i16x8.relaxed_q15mulr_s"),
    (SIMD, 0x112, "", "i16x8.relaxed_dot_i8x16_i7x16_s i32x4.relaxed_dot_i8x16_i7x16_add_s"),
    (ATOMIC, 0x00, "memory", "memory.atomic.{notify,wait32,wait64}"),
    (ATOMIC, 0x03, "byte", "atomic.fence"),
    (ATOMIC, 0x10, "memory", "{i32,i64}.atomic.load i32.atomic.load{8,16}_u i64.atomic.load{8,16,32}_u"),
    (ATOMIC, 0x17, "memory", "{i32,i64}.atomic.store i32.atomic.store{8,16} i64.atomic.store{8,16,32}"),
    (ATOMIC, 0x1E, "memory", _READ_MODIFY_WRITE),
)

# Only wasmtime runs these: prefix, first opcode, proposal, immediates, names.
_TYPED = "typed function references"
_FOREIGN = (
    (0, 0x06, "exceptions", "", "try catch - rethrow throw_ref"),
    (0, 0x08, "exceptions", "index", "throw"),
    (0, 0x18, "exceptions", "", "delegate catch_all"),
    (0, 0x1F, "exceptions", "catches", "try_table"),
    (0, 0x14, _TYPED, "index", "call_ref return_call_ref"),
    (0, 0xD3, "GC", "", "ref.eq"),
    (0, 0xD4, _TYPED, "", "ref.as_non_null"),
    (0, 0xD5, _TYPED, "index", "br_on_null br_on_non_null"),
    (GC, 0x00, "GC", "index", "struct.new{,_default} - - - - array.new{,_default} - - - array.{get,get_s,get_u,set}"),
    (GC, 0x02, "GC", "two indices", "struct.{get,get_s,get_u,set} - - array.new_{fixed,data,elem}"),
    (GC, 0x0F, "GC", "", "array.len"),
    (GC, 0x10, "GC", "index", "array.fill"),
    (GC, 0x11, "GC", "two indices", "array.{copy,init_data,init_elem}"),
    (GC, 0x14, "GC", "heap type", "ref.{test,test,cast,cast}"),
    (GC, 0x18, "GC", "cast", "br_on_cast{,_fail}"),
    (GC, 0x1A, "GC", "", "any.convert_extern extern.convert_any ref.i31 i31.get_{s,u}"),
    (MISC, 0x13, "wide arithmetic", "", "i64.{add128,sub128,mul_wide_s,mul_wide_u}"),
)


def expand(patterns: str) -> Iterator[str]:
    """The names that `{a,b}` patterns stand for, the leftmost choice varying slowest."""
    for pattern in patterns.split():
        choices = (part.split(",") for part in re.split(r"[{}]", pattern))
        yield from map("".join, itertools.product(*choices))


def _numbered(prefix: int, first: int, names: str) -> Iterator[tuple[int, str]]:
    return ((prefix << 16 | code, name) for code, name in enumerate(expand(names), start=first) if name != "-")


# Keyed by prefix << 16 | opcode.
OPCODES = {
    code: Opcode(name, _IMMEDIATES[immediates])
    for prefix, first, immediates, names in _SUPPORTED
    for code, name in _numbered(prefix, first, names)
} | {
    code: Opcode(name, _IMMEDIATES[immediates], proposal)
    for prefix, first, proposal, immediates, names in _FOREIGN
    for code, name in _numbered(prefix, first, names)
}
