"""Gives back its index to an access that LLVM has moved to a fixed place, since it runs in only one iteration.

In `if (x == w - 1) out[x] = 0; else out[x] = ...`, LLVM stores to `out[w - 1]`. That looks like a scalar which every
iteration may write, in the middle of the array. Where `x - (w - 1)` is zero, any multiple of it may be added to an
address, so this adds the one that brings the access in step with another of the loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..analysis.loops import Loop, find_loops
from ..analysis.polynomial import Polynomial
from ..analysis.scalar_evolution import ScalarEvolution
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Function, Inst, Value
from .state import Compilation

_Arms = Mapping[Block, Sequence[Value]]


class _Term(NamedTuple):
    """A multiple of the difference of two values that are equal."""

    factor: int
    equals: Sequence[Value]


def restore_indices(c: Compilation) -> None:
    for function in c.functions():
        if not function.traits.threaded and (terms := _find_terms(function)):
            _add_terms(c, function, terms)


def _add_terms(c: Compilation, function: Function, terms: dict[Inst, _Term]) -> None:
    def add(b: Builder, inst: Inst) -> None:
        if term := terms.get(inst):
            inst.args[0] = b.add(inst.args[0], b.mul(b.sub(*term.equals), term.factor))

    rewrite(c.module, function, ops.MemoryAccess, add)


def _find_terms(function: Function) -> dict[Inst, _Term]:
    arms = dict(_arms_of_equalities(function))
    loops = [loop for loop in find_loops(function) if not arms.keys().isdisjoint(loop.own_blocks)] if arms else []
    if not loops:
        return {}
    evolution = ScalarEvolution(function)
    return {inst: term for loop in loops for inst, term in _terms_in(loop, arms, evolution)}


def _arms_of_equalities(function: Function) -> Iterator[tuple[Block, Sequence[Value]]]:
    """The blocks that reach memory, and that run only if two integers are equal."""
    incoming = incoming_edges(function.blocks)
    for block in function.blocks:
        match block.insts[-1]:
            case Inst(ops.Branch(), [Value(ops.Compare(elem, 1, "eq" | "ne" as kind), operands)]) if not elem.is_float:
                arm = block.edges[kind == "ne"].target
                if len(incoming[arm]) == 1 and any(isinstance(inst.op, ops.MemoryAccess) for inst in arm.insts):
                    yield arm, operands


def _terms_in(loop: Loop, arms: _Arms, evolution: ScalarEvolution) -> Iterator[tuple[Inst, _Term]]:
    counter = evolution.unknowns.number(loop.header)
    fixed: list[tuple[Inst, Polynomial, Sequence[Value]]] = []
    streams: defaultdict[int, list[Polynomial]] = defaultdict(list)  # the addresses that move, by their stride
    for block in loop.own_blocks:
        for inst in block.insts:
            if isinstance(inst.op, ops.MemoryAccess):
                base = evolution[inst.args[0]]
                address = base + Polynomial.number(base.width, inst.op.offset)
                if stride := _stride(address, counter):
                    streams[stride].append(address)
                elif block in arms and counter not in address.unknowns and arms[block][0].type is inst.args[0].type:
                    fixed.append((inst, address, arms[block]))
    for inst, address, equals in fixed:
        zero = evolution[equals[0]] - evolution[equals[1]]
        if step := _stride(zero, counter):
            for stride, others in streams.items():
                moved = address + zero * Polynomial.number(zero.width, stride // step)
                if any((gap := (moved - other).as_number) is not None and abs(gap) < abs(stride) for other in others):
                    yield inst, _Term(stride // step, equals)
                    break


def _stride(polynomial: Polynomial, counter: int) -> int | None:
    return parts[0].as_number if (parts := polynomial.split(counter)) else None
