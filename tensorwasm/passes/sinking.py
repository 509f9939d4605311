"""Computes after a merge what each way into it has computed alike.

To remove a partial redundancy, LLVM may copy the `y + 1` of a loop's latch into the arm of a branch that lacks it, and
merge the two. The loop's next counter then seems to depend on that branch, and could not be computed from its number.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.slices import is_pure
from ..ir.cfg import incoming_edges
from ..ir.core import Inst, Value
from .simplify import simplify
from .state import Compilation

_MOST_DEPTH = 4


def sink_common_values(c: Compilation) -> None:
    for function in c.functions():
        incoming, replacements = incoming_edges(function.blocks), dict[Value, Value]()
        for block in function.blocks[1:]:
            for param, *sources in zip(block.params, *(edge.args for _, edge in incoming[block]), strict=True):
                copies: list[Inst] = []
                if common := _common(sources, copies, _MOST_DEPTH):
                    block.insts[:0], replacements[param] = copies, common
        if replacements:
            function.substitute(replacements)
            simplify(function)


def _common(values: Sequence[Value], copies: list[Inst], depth: int) -> Value | None:
    """One value for them all, which those `copies` compute. An operand that they all have dominates the merge."""
    first = values[0]
    if all(value is first for value in values):
        return first
    inst = first.inst
    if not depth or not inst or not is_pure(inst) or len(inst.results) > 1 or any(v.op != inst.op for v in values):
        return None
    operands = []
    for alike in zip(*(value.args for value in values), strict=True):
        if not (operand := _common(alike, copies, depth - 1)):
            return None
        operands.append(operand)
    copies.append(copy := Inst(inst.op, operands, [first.type], inst.offset))
    return copy.result
