"""Lets the neighbouring accesses of a parallel loop share one pointer, with their distances in their instructions.

Wasm adds in 32 bits, so the assembler must take it that `p + 1` may have wrapped, and builds each pointer anew. But if
both accesses are in bounds, and less than a page apart, that can only happen in a memory that fills its address space.
The host does not launch such a kernel then.
"""

from __future__ import annotations

from ..abi.declarations import PAGE_BYTES
from ..ir import ops
from ..ir.core import Block, Value, signed
from ..ir.types import BITS
from .state import Compilation, update_traits

_DEEPEST_SUM = 5

_Sum = tuple[tuple[int, ...], int]  # the identities of the values that it adds up, and a constant


def share_pointers(c: Compilation) -> None:
    for kernel in c.entries("grid"):
        for block in kernel.blocks:
            if _share(block):
                update_traits(kernel, shares_pointers=True)


def _share(block: Block) -> bool:
    """Says if it has taken a 32-bit sum not to wrap."""
    anchors: dict[tuple[int, tuple[int, ...]], tuple[Value, int]] = {}
    may_wrap = False
    for inst in block.insts:
        if isinstance(op := inst.op, ops.MemoryAccess) and op.proven and op.space == "linear" and not op.summand:
            terms, start = _as_sum(address := inst.args[0], _DEEPEST_SUM)
            anchor, anchor_start = anchors.setdefault((op.memory, terms), (address, start))
            width = BITS[address.type]
            if abs(distance := signed((start - anchor_start) % 2**width, width)) > PAGE_BYTES:
                anchors[op.memory, terms] = address, start
            elif anchor is not address and terms:
                inst.op, inst.args[0] = op.but(summand=distance), anchor
                may_wrap |= distance != 0 and width == 32
    return may_wrap


def _as_sum(value: Value, depth: int) -> _Sum:
    if value.bits is not None:
        return (), value.bits
    if not depth or not isinstance(op := value.op, ops.VecAdd) or op.lanes != 1:
        return (id(value),), 0
    (left, first), (right, second) = _as_sum(value.args[0], depth - 1), _as_sum(value.args[1], depth - 1)
    return tuple(sorted(left + right)), first + second
