"""The loops of a function, ready to be copied out."""

from __future__ import annotations

from functools import cached_property

from ..analysis.loops import Loop, find_loops
from ..ir import ops
from ..ir.cfg import live_in, sort_blocks
from ..ir.core import Block, Edge, Function, Inst, Module, Value
from .iteration import Iteration


class Candidates:
    """Gives every loop a preheader: a block of its own that only jumps to it. `loops` has inner ones first."""

    def __init__(self, module: Module, function: Function) -> None:
        self._module = module
        self._function = function
        for loop in find_loops(function):
            _add_preheader(loop)
        sort_blocks(function)
        self.loops = find_loops(function)
        self._order = {block: position for position, block in enumerate(function.blocks)}

    @cached_property
    def live(self) -> dict[Block, dict[Value, None]]:
        return live_in(self._function)

    @cached_property
    def _loop_of(self) -> dict[Inst, Loop]:
        return {inst: loop for loop in self.loops for inst in loop.own_insts()}

    def blocks(self, loop: Loop) -> list[Block]:
        return sorted(loop.blocks(), key=self._order.__getitem__)

    def position(self, block: Block) -> int:
        return self._order[block]

    def between(self, first: Block, stop: Block) -> list[Block]:
        """In dominance order, from the first up to the other."""
        return self._function.blocks[self._order[first] : self._order[stop]]

    def insts(self, loop: Loop) -> list[Inst]:
        return [inst for block in self.blocks(loop) for inst in block.insts]

    def iteration(self, loop: Loop) -> Iteration:
        around: list[Loop | None] = [loop]
        while inner := around[-1]:
            around.append(inner.parent)

        def is_in_sight(inst: Inst) -> bool:
            """Another loop's guard may skip it, and then gives only the values that were used after it."""
            return self._loop_of.get(inst) in around

        return Iteration(self._module, self._function.traits, loop, self.blocks(loop), self.live, is_in_sight)


def looping_insts(function: Function) -> set[Inst]:
    return {inst for loop in find_loops(function) for inst in loop.own_insts()}


def _add_preheader(loop: Loop) -> None:
    """With one way in, it takes no parameters, so that what the loop starts with stays in sight."""
    first, *others = loop.entry_edges
    preheader = Block(param.type for param in (loop.header.params if others else ()))
    onward = Edge(loop.header, preheader.params if others else first.args)
    preheader.insts.append(Inst(ops.Jump(), offset=loop.header.insts[0].offset, edges=[onward]))
    for edge in loop.entry_edges:
        edge.target, edge.args = preheader, edge.args if others else []
