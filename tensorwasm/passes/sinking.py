"""Computes after a merge what each way into it has computed alike.

To remove a partial redundancy, LLVM may copy the `y + 1` of a loop's latch into the arm of a branch that lacks it, and
merge the two. The loop's next counter then seems to depend on that branch, and could not be computed from its number.

It may also merge both `x` and `x + 1` where a vector loop's remainder starts. The second is then made from the first,
so that the two are seen to keep in step.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.slices import is_pure
from ..ir import ops
from ..ir.builder import lanewise
from ..ir.cfg import incoming_edges
from ..ir.core import Function, Inst, Value, constant
from ..ir.folding import split_constant
from ..ir.types import I32, I64, LANES
from .simplify import simplify
from .state import Compilation

_MOST_DEPTH, _MOST_ROUNDS = 4, 3

_Merged = dict[tuple[object, ...], tuple[Value, int]]  # by what its sources are but for one constant, which it gives


def sink_common_values(c: Compilation) -> None:
    for function in c.functions():
        for _ in range(_MOST_ROUNDS):
            if not _sink(function):
                break


def _sink(function: Function) -> bool:
    """Says if it did. That may show what the ways into a later merge have in common."""
    incoming, replacements = incoming_edges(function.blocks), dict[Value, Value]()
    for block in function.blocks[1:]:
        merged: _Merged = {}
        for param, *sources in zip(block.params, *(edge.args for _, edge in incoming[block]), strict=True):
            copies: list[Inst] = []  # of no use unless a common value is found
            if common := _common(sources, copies, _MOST_DEPTH) or _beside(param, sources, copies, merged):
                block.insts[:0], replacements[param] = copies, common
    if replacements:
        function.substitute(replacements)
        simplify(function)
    return bool(replacements)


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


def _beside(param: Value, sources: Sequence[Value], copies: list[Inst], merged: _Merged) -> Value | None:
    """An earlier merge plus a constant, if that is what it is on every way."""
    if param.type not in (I32, I64):
        return None
    sums = list(map(_as_sum, sources))
    key = param.type, *((base, summand - sums[0][1]) for base, summand in sums)
    earlier, summand = merged.setdefault(key, (param, sums[0][1]))
    if earlier is param:
        return None
    distance = constant(param.type, sums[0][1] - summand)
    copies[:] = [Inst(lanewise("add", *LANES[param.type]), [earlier, distance], [param.type])]
    return copies[0].result


def _as_sum(value: Value) -> tuple[Value | None, int]:
    match value:
        case Value(bits=int(bits)):
            return None, bits
        case Value(
            ops.Binary(kind="or"),
            [Value(ops.Binary(kind="and"), [_, Value(bits=int(mask))]) as base, Value(bits=int(bits))],
        ):
            return (value, 0) if mask & bits else (base, bits)
    return split_constant(value)
