"""Sorts PTX instructions by the part of a multiprocessor that they keep busy, for the profile."""

from __future__ import annotations

import functools
import math
import re
from enum import StrEnum

from .fragments import ELEMENT_BITS


class Pipe(StrEnum):
    MOVE = "move"  # an assembler removes most of these
    INTEGER = "integer"
    WIDE_INTEGER = "wide integer"  # of 64 bits, which takes two instructions of 32
    F32 = "f32"
    F64 = "f64"
    SPECIAL = "special"  # approximate functions, conversions of floats, and counts of bits
    DIVISION = "division"  # and square roots, each of which becomes a short routine
    WIDE_DIVISION = "wide division"
    MEMORY = "memory"
    EXCHANGE = "exchange"  # between the lanes of a warp
    CONTROL = "control"
    TENSOR = "tensor"


#: Roughly how long a warp waits for each result, in steps. A step is the latency of an integer addition.
STEPS = dict.fromkeys(Pipe, 1) | {
    Pipe.MOVE: 0,
    Pipe.WIDE_INTEGER: 2,
    Pipe.F64: 2,
    Pipe.SPECIAL: 5,
    Pipe.DIVISION: 15,
    Pipe.WIDE_DIVISION: 28,
    Pipe.EXCHANGE: 6,
    Pipe.CONTROL: 3,
    Pipe.TENSOR: 8,
}

#: The first row whose pattern matches the start of an opcode gives its pipe. The rest is integer arithmetic.
_ROWS = (
    (r"mov\.|cvta|(ld|st)\.param|cvt\.[us](32|64)\.[us](32|64)$|createpolicy", Pipe.MOVE),
    (r"mma|wmma\.mma|wgmma\.mma", Pipe.TENSOR),
    (r"ld|st|atom|red\.|cp\.|wmma|prefetch|mbarrier", Pipe.MEMORY),
    (r"shfl|vote|match|activemask|elect|movmatrix", Pipe.EXCHANGE),
    (r"bra|brx|call|ret|exit|trap|bar|nanosleep|membar|fence|wgmma|setmaxnreg", Pipe.CONTROL),
    (r".*\.approx|popc|clz|bfind|brev|cvt.*f\d", Pipe.SPECIAL),
    (r"(div|rem|sqrt|rcp)\..*64", Pipe.WIDE_DIVISION),
    (r"div|rem|sqrt|rcp", Pipe.DIVISION),
    (r"(?!selp).*\.f64", Pipe.F64),
    (r"(?!selp).*\.f32", Pipe.F32),
    (r".*64$", Pipe.WIDE_INTEGER),
)


@functools.cache
def pipe_of(opcode: str) -> Pipe:
    return next((pipe for pattern, pipe in _ROWS if re.match(pattern, opcode)), Pipe.INTEGER)


@functools.cache
def tensor_work(opcode: str) -> tuple[int, int]:
    """The bits of an input element, and the multiply-adds of one warp, in a matrix product."""
    modifiers = opcode.split(".")
    shape = math.prod(
        int(size) for name in modifiers if re.fullmatch(r"m\d+n\d+k\d+", name) for size in re.split("[nk]", name[1:])
    )
    types = [name for name in modifiers if name in ELEMENT_BITS]
    bits = ELEMENT_BITS[types[1]] if len(types) > 2 else 16  # wmma does not name inputs of f16
    return bits, shape // 4 if modifiers[0] == "wgmma" else shape
