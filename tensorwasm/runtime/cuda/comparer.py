"""A kernel that compares two ranges of a card's memory, for `Device.compare`.

A warp takes one line of 256 bytes, with eight for each lane. It votes on whether any differ, and stores a flag.
"""

from __future__ import annotations

import struct

import numpy as np

from ..costs.timeline import COMPARE
from ..device import LINE_BYTES, Device
from ..values import NDArray

_THREADS, _THREAD_BYTES = 256, 8
_PARAMETERS = struct.Struct("<4Q")

PTX = f""".version 6.3
.target sm_75
.address_size 64

.visible .entry {COMPARE}(.param .b64 now, .param .b64 before, .param .b64 size, .param .b64 flags)
{{
\t.reg .pred %p;
\t.reg .b32 %block, %thread, %flag;
\t.reg .b64 %offset, %size, %pointer, %now, %before;
\tmov.u32 %block, %ctaid.x;
\tmov.u32 %thread, %tid.x;
\tmul.wide.u32 %offset, %thread, {_THREAD_BYTES};
\tmad.wide.u32 %offset, %block, {_THREADS * _THREAD_BYTES}, %offset;
\tld.param.b64 %size, [size];
\tsetp.ge.u64 %p, %offset, %size;
\t@%p ret;
\tld.param.b64 %pointer, [now];
\tadd.u64 %pointer, %pointer, %offset;
\tld.global.u64 %now, [%pointer];
\tld.param.b64 %pointer, [before];
\tadd.u64 %pointer, %pointer, %offset;
\tld.global.u64 %before, [%pointer];
\tsetp.ne.u64 %p, %now, %before;
\tvote.sync.any.pred %p, %p, 0xffffffff;
\tselp.u32 %flag, 1, 0, %p;
\tand.b32 %thread, %thread, 31;
\tsetp.ne.u32 %p, %thread, 0;
\t@%p ret;
\tld.param.b64 %pointer, [flags];
\tshr.u64 %offset, %offset, {LINE_BYTES.bit_length() - 1};
\tadd.u64 %pointer, %pointer, %offset;
\tst.global.u8 [%pointer], %flag;
\tret;
}}
"""


class Comparer:
    def __init__(self, device: Device) -> None:
        self._module = device.load(PTX)
        self._flags = device.allocate(0)

    def compare(self, device: Device, now: int, before: int, size: int) -> NDArray:
        """`now` and `before` are addresses. It keeps no reference to the device, which owns it."""
        flags = np.empty(size // LINE_BYTES, bool)
        if self._flags.size < flags.size:
            self._flags = device.allocate(2 * flags.size)
        grid = (-(-size // (_THREADS * _THREAD_BYTES)), 1, 1)
        self._module.queue(COMPARE, grid, (_THREADS, 1, 1), _PARAMETERS.pack(now, before, size, self._flags.address), 0)
        self._flags.read(0, flags.view(np.uint8).data)
        return flags
