"""A kernel that compares two arrays on a device, and stores the words that differ to a third."""

from __future__ import annotations

import struct

from ... import abi
from ..device import Device

_PARAMETERS = struct.Struct("<5Q")

_HEAD = ".version 6.3\n.target sm_75\n.address_size 64\n"
_ENTRY = """
.visible .entry merge{size}(
\t.param .b64 target, .param .b64 now, .param .b64 before, .param .b64 count, .param .b64 flag)
{{
\t.reg .pred %p;
\t.reg .b32 %block, %thread, %one;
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
\tsetp.eq.u64 %p, %pointer, 0;
\t@%p bra REPORT;
\tadd.u64 %pointer, %pointer, %offset;
\tst.global.u{bits} [%pointer], %now;
\tret;
REPORT:
\tld.param.b64 %pointer, [flag];
\tatom.global.exch.b32 %one, [%pointer], 1;
\tret;
}}
"""
PTX = _HEAD + "".join(_ENTRY.format(size=size, bits=8 * size, threads=abi.GRID_THREADS) for size in (1, 2, 4, 8))


class Merger:
    """`now`, `before` and `target` are device addresses, each of `count` aligned words of `word_bytes`."""

    def __init__(self, device: Device) -> None:
        self._module = device.load(PTX)
        self._flag = device.allocate(4)

    def merge(self, target: int, now: int, before: int, word_bytes: int, count: int) -> None:
        if count:
            grid, block = (-(-count // abi.GRID_THREADS), 1, 1), (abi.GRID_THREADS, 1, 1)
            parameters = _PARAMETERS.pack(target, now, before, count, self._flag.address)
            self._module.launch(f"merge{word_bytes}", grid, block, parameters, 0)

    def differs(self, now: int, before: int, word_bytes: int, count: int) -> bool:
        self._flag.zero()
        self.merge(0, now, before, word_bytes, count)
        self._flag.read(0, found := memoryview(bytearray(self._flag.size)))
        return any(found)
