"""Lays out each kernel's shared areas in the shared window. Inlining has brought them all into the entry."""

from __future__ import annotations

from ... import abi
from ...abi.targets import Target
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Function, Inst, Value
from ..simplify import simplify
from ..state import Compilation, update_traits


def place_shared_areas(c: Compilation) -> None:
    for entry in c.entries("launch"):
        if requests := [inst for inst in entry.insts() if isinstance(inst.op, ops.SharedArea)]:
            _place(c, entry, requests)


def _place(c: Compilation, entry: Function, requests: list[Inst]) -> None:
    sizes: dict[int | None, int] = {}
    for inst in requests:
        area, size = (arg.bits for arg in inst.args)
        if area is None or size is None:
            raise c.refuse("the id and size given to shared must be constants; pass literals, or optimise", inst)
        sizes[area] = max(size, sizes.get(area, 0))
    offsets, total = {}, 0
    for area, size in sizes.items():
        offsets[area] = abi.round_up(total, abi.SHARED_ALIGNMENT)
        total = abi.round_up(offsets[area] + size, abi.SLOT)
    target = Target.of(c.options.arch)
    if total > target.shared_bytes:
        message = f"the kernel needs {total:,} bytes of shared memory, and {target.name} has {target.shared_bytes:,}"
        raise c.refuse(message, requests[-1])

    def address(b: Builder, inst: Inst) -> list[Value]:
        return [b.add(b.emit(ops.WindowAddress("shared")), offsets[inst.args[0].bits])]

    rewrite(c.module, entry, ops.SharedArea, address)
    update_traits(entry, shared_bytes=total)
    simplify(entry)
