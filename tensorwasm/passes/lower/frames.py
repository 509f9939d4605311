"""Saves the values that are live across a call, for a call that becomes a jump."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ... import abi
from ...ir import ops
from ...ir.builder import Builder
from ...ir.cfg import live_in, live_out
from ...ir.core import Function, Inst, Value, constant
from ...ir.types import BITS, I32, PRED

_TRANSFERS = (ops.Call, ops.Return)


class Frame:
    """Room for the values live across one call, widest first so that each is aligned, and a 32-bit tag at its end."""

    def __init__(self, b: Builder, values: Sequence[Value]) -> None:
        self._b = b
        self._offsets: dict[Value, int] = {}
        used = 0
        for value in sorted(values, key=lambda value: -BITS[value.type]):
            self._offsets[value] = used
            used += max(BITS[value.type], 32) // 8
        self.size = abi.round_up(used + 4, abi.SLOT)

    def save(self, pointer: Value, start: int, space: str) -> None:
        b = self._b
        for name, offset in self._offsets.items():
            value = b.variables.read(name, b.block, name.type)
            b.store(
                b.select(value, constant(I32, 1), 0) if name.type is PRED else value, pointer, start + offset, space
            )

    def restore(self, pointer: Value, start: int, space: str) -> None:
        b = self._b
        for name, offset in self._offsets.items():
            value = b.load(I32 if name.type is PRED else name.type, pointer, start + offset, space)
            b.variables.write(name, b.block, b.apply("ne", value, 0) if name.type is PRED else value)


def rewrite_with_frames(
    b: Builder,
    function: Function,
    needs_frame: Callable[[Inst], bool],
    rule: Callable[[Inst, Frame], Sequence[Value] | None],
) -> None:
    """Like `builder.rewrite`, with `rule` called at each call and return. The caller finishes the builder.

    A value that is live across a frame becomes a variable, which `Frame.restore` assigns again.
    """
    live_across = _live_across(function, needs_frame)
    crossing = {value for values in live_across.values() for value in values}
    no_frame = Frame(b, ())

    def current(values: list[Value]) -> list[Value]:
        return [b.variables.read(value, b.block, value.type) if value in crossing else value for value in values]

    def define(names: Sequence[Value], values: Sequence[Value]) -> None:
        for name, value in zip(names, values, strict=True):
            if name in crossing:
                b.variables.write(name, b.block, value)
            elif name is not value:
                b.replacements[name] = value

    for b.block in list(function.blocks):
        insts, b.block.insts = b.block.insts, []
        define(b.block.params, b.block.params)
        for inst in insts:
            if not crossing.isdisjoint(inst.args):
                inst.args = current(inst.args)
            for edge in inst.edges:
                edge.args = current(edge.args)
            results = None
            if isinstance(inst.op, _TRANSFERS):
                b.offset = inst.offset
                results = rule(inst, Frame(b, live_across[inst]) if inst in live_across else no_frame)
            if results is not None:
                define(inst.results, results)
                continue
            b.block.insts.append(inst)
            if not crossing.isdisjoint(inst.results):
                define(inst.results, inst.results)


def _live_across(function: Function, needs_frame: Callable[[Inst], bool]) -> dict[Inst, list[Value]]:
    framed = {inst for inst in function.insts() if isinstance(inst.op, _TRANSFERS) and needs_frame(inst)}
    live_at_start = live_in(function) if framed else {}
    found = {}
    for block in function.blocks:
        if not framed.isdisjoint(block.insts):
            live = live_out(block, live_at_start)
            for inst in reversed(block.insts):
                for result in inst.results:
                    live.pop(result, None)
                if inst in framed:
                    found[inst] = list(live)
                for value in inst.uses():
                    if value.bits is None:
                        live[value] = None
    return found
