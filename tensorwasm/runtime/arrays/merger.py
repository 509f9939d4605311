"""A kernel that compares two arrays on a device, and stores the words that differ to a third."""

from __future__ import annotations

import struct

from ... import abi
from ..device import Device

_PARAMETERS = struct.Struct("<4Q")

_HEAD = ".version 6.3\n.target sm_75\n.address_size 64\n"
_ENTRY = """
.visible .entry merge{size}(.param .b64 target, .param .b64 now, .param .b64 before, .param .b64 count)
{{
\t.reg .pred %p;
\t.reg .b32 %block, %thread;
\t.reg .b64 %index, %count, %offset, %pointer, %now, %before;
\tmov.u32 %block, %ctaid.x;
\tmov.u32 %thread, %tid.x;
\tcvt.u64.u32 %index, %thread;
\tmad.wide.u32 %index, %block, {threads}, %index;
\tld.param.b64 %count, [count];
\tsetp.ge.u64 %p, %index, %count;
\t@%p ret;
\tmul.lo.u64 %offset, %index, {size};
\tld.param.b64 %pointer, [now];
\tadd.u64 %pointer, %pointer, %offset;
\tld.global.u{bits} %now, [%pointer];
\tld.param.b64 %pointer, [before];
\tadd.u64 %pointer, %pointer, %offset;
\tld.global.u{bits} %before, [%pointer];
\tsetp.eq.u64 %p, %now, %before;
\t@%p ret;
\tld.param.b64 %pointer, [target];
\tadd.u64 %pointer, %pointer, %offset;
\tst.global.u{bits} [%pointer], %now;
\tret;
}}
"""
PTX = _HEAD + "".join(_ENTRY.format(size=size, bits=8 * size, threads=abi.GRID_THREADS) for size in (1, 2, 4, 8))


class Merger:
    """`now`, `before` and `target` are device addresses, each of `count` aligned words of `word_bytes`."""

    def __init__(self, device: Device) -> None:
        self._module = device.load(PTX)

    def merge(self, target: int, now: int, before: int, word_bytes: int, count: int) -> None:
        if count:
            grid, block = (-(-count // abi.GRID_THREADS), 1, 1), (abi.GRID_THREADS, 1, 1)
            parameters = _PARAMETERS.pack(target, now, before, count)
            self._module.launch(f"merge{word_bytes}", grid, block, parameters, 0)
