"""Protects loops from NVIDIA's assembler, which takes C's view of them.

It assumes that a loop ends, so it deletes one that has no side effect. When it unrolls one, it also assumes that
neither the counter nor its distance from the bound overflows. Wasm promises none of this.

`classify_loops` marks each header with what `analysis/termination.py` can show. It runs once, before code is copied
into kernels. The compiler's own loops come later, and have no mark.

`make_loops_counted` rewrites a loop that is not regular into the one form that the assembler unrolls rightly, or else
asks it to leave the loop rolled. That form is `i != last`, with a `last` that the counter is sure to reach (linear
function test replacement). Where the counter might skip its bound or wrap, the loop runs as far as is sure. The
original test then decides whether to start it again, and only that outer loop has to poll.
"""

from __future__ import annotations

from ..analysis.loops import Loop
from ..analysis.termination import Counter, LoopAnalysis
from ..ir import ops
from ..ir.builder import Builder
from ..ir.cfg import incoming_edges, sort_blocks
from ..ir.core import Block, Edge, Function, Inst, Module, Termination, Value
from ..ir.folding import split_constant
from .simplify import remove_dead_code
from .state import Compilation

_UNCOUNTED = (Termination.FINITE, Termination.UNKNOWN)


def classify_loops(c: Compilation) -> None:
    for function in c.functions():
        if _has_a_cycle(function):
            analysis = LoopAnalysis(function)
            for loop in analysis.loops:
                loop.header.termination = analysis.classify(loop)
            for block in analysis.irreducible_heads():
                block.termination = Termination.UNKNOWN


def _has_a_cycle(function: Function) -> bool:
    order = {block: position for position, block in enumerate(function.blocks)}
    return any(order[edge.target] <= order[block] for block in function.blocks for edge in block.edges)


def marked_headers(function: Function) -> list[Block]:
    """A kernel's copy of one iteration keeps the mark of the loop that it came from, but not the way back."""
    marked = [block for block in function.blocks if block.termination]
    incoming = incoming_edges(function.blocks) if marked else {}
    return [block for block in marked if len(incoming[block]) > 1]


def make_loops_counted(c: Compilation) -> None:
    for function in c.functions():
        if _uncounted(function):
            _replace_tests(c.module, function)
            for header in _uncounted(function):
                header.insts.insert(0, Inst(ops.KeepRolled(), offset=header.insts[0].offset))


def _uncounted(function: Function) -> list[Block]:
    return [header for header in marked_headers(function) if header.termination in _UNCOUNTED]


def _replace_tests(module: Module, function: Function) -> None:
    b, analysis = Builder(module, function), LoopAnalysis(function)
    open_loops = [loop for loop in analysis.loops if loop.header.termination in _UNCOUNTED]
    counters = {loop: counter for loop in open_loops if (counter := analysis.counter(loop))}
    chosen = [loop for loop, own in counters.items() if own.meets_bound or own.test.onward in loop.back_edges]
    for loop in chosen:
        _replace_test(b, loop, counters[loop])
    if chosen:
        sort_blocks(function)
        remove_dead_code(function)


def _replace_test(b: Builder, loop: Loop, counter: Counter) -> None:
    header, test, (way_in,) = loop.header, counter.test, loop.entry_edges
    branch = test.block.insts.pop()
    (way_out,) = (edge for edge in branch.edges if edge is not test.onward)

    b.offset = branch.offset
    b.block = way_in.target = start = b.new_block(param.type for param in header.params)
    param, offset = split_constant(test.left)
    last = _last_value(b, counter, b.add(start.params[header.params.index(param)], offset))
    b.jump(header, start.params)
    header.termination = Termination.COUNTED

    if not counter.meets_bound:
        b.block = test_again = b.new_block()
        b.end(ops.Branch(), [b.apply(test.kind, test.left, test.right)], [Edge(start, test.onward.args), way_out])
        start.termination, way_out = Termination.UNKNOWN, Edge(test_again)
    b.block = test.block
    b.end(ops.Branch(), [b.apply("ne", test.left, last)], [test.onward, way_out])


def _last_value(b: Builder, counter: Counter, first: Value) -> Value:
    """A value that the counter comes to from `first`. All those before it pass the test."""
    kind, bound, step = counter.test.kind, counter.test.right, counter.step
    grain = step & -step
    if kind == "ne":
        return b.add(first, b.apply("and", b.sub(bound, first), -grain))
    if kind[1] == "e":
        bound = b.add(bound, 1 if step > 0 else -1)
    end = b.apply(("max" if step > 0 else "min") + kind[2:], first, bound)
    if grain == 1:
        return end
    rounding = grain - 1 if step > 0 else 0  # away from `first`
    return b.add(first, b.apply("and", b.add(b.sub(end, first), rounding), -grain))
