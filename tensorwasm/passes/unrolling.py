"""Complete unrolling of short inner loops, such as one over three coordinates or a 3 x 3 window.

LLVM does this itself, unless it is building for size. Rolled, such a loop indexes small arrays on the stack, and hides
that the loop around it is the one to share among threads. Unrolled, those arrays are scalars at fixed places.

Each iteration but the last becomes a copy, and the last keeps the loop's own blocks. So the code after the loop still
finds the values that it uses.
"""

from __future__ import annotations

from ..analysis.calls import CallGraph
from ..analysis.loops import Loop, find_loops
from ..analysis.termination import ExitTest, LoopAnalysis
from ..ir.builder import copy_blocks, make_jump
from ..ir.cfg import defining_blocks, incoming_edges, live_in
from ..ir.core import Block, Function
from .simplify import simplify
from .state import Compilation

_MOST_TRIPS = 8
_MOST_OPS = 320  # of all the iterations together


def unroll_short_loops(c: Compilation) -> None:
    for function in [] if c.options.serial else CallGraph(c.module, c.entries("call")).functions:
        while _unroll_innermost(function):
            simplify(function)


def _unroll_innermost(function: Function) -> bool:
    """Says if there was any such loop."""
    if not any(map(_is_candidate, find_loops(function))):
        return False
    analysis, is_changed = LoopAnalysis(function), False
    counts = {loop: analysis.fixed_trips(loop, _MOST_TRIPS) for loop in analysis.loops if _is_candidate(loop)}
    for loop, (test, trips) in ((loop, found) for loop, found in counts.items() if found):
        blocks = _blocks_to_copy(function, loop, test)
        if blocks and trips * sum(len(block.insts) for block in blocks) <= _MOST_OPS:
            _unroll(function, loop, blocks, test, trips)
            is_changed = True
    return is_changed


def _is_candidate(loop: Loop) -> bool:
    return bool(loop.parent) and not loop.children


def _blocks_to_copy(function: Function, loop: Loop, test: ExitTest) -> list[Block] | None:
    """With the dead ends, such as panics, that only the loop leads to. None if another exit needs its values."""
    inside, incoming = set(loop.own_blocks), incoming_edges(function.blocks)
    exits = {edge.target for block in inside - {test.block} for edge in block.edges} - inside
    dead_ends = {block for block in exits if not block.edges and len(incoming[block]) == 1}
    if onward := exits - dead_ends:
        defined, live = defining_blocks(loop.own_blocks), live_in(function)
        if any(not defined.keys().isdisjoint(live[block]) for block in onward):
            return None
    return [block for block in function.blocks if block in inside or block in dead_ends]


def _unroll(function: Function, loop: Loop, blocks: list[Block], test: ExitTest, trips: int) -> None:
    ways_in = [edge for _, edge in incoming_edges(function.blocks)[loop.header] if edge not in loop.back_edges]
    branch, copied = test.block.insts[-1], list[Block]()
    stays = branch.edges.index(test.onward)
    for _ in range(trips - 1):
        copies = copy_blocks(blocks, {})
        twin = copies[test.block].insts[-1]
        make_jump(twin, twin.edges[stays])
        for edge in ways_in:
            edge.target = copies[loop.header]
        ways_in = [edge for copy in copies.values() for edge in copy.edges if edge.target is copies[loop.header]]
        copied += copies.values()
    for edge in ways_in:
        edge.target = loop.header
    make_jump(branch, branch.edges[1 - stays])
    place = function.blocks.index(loop.header)
    function.blocks[place:place] = copied
