"""Gives back its index to an access that LLVM has moved to a fixed place, since it runs in only one iteration.

In `if (x == w - 1) out[x] = 0; else out[x] = ...`, LLVM stores to `out[w - 1]`. That looks like a scalar which every
iteration may write, in the middle of the array. Where `x - (w - 1)` is zero, any multiple of it may be added to an
address, so this adds the one that brings the access in step with another of the loop.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..analysis.loops import Loop, find_loops
from ..analysis.polynomial import Polynomial
from ..analysis.scalar_evolution import ScalarEvolution
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Function, Inst, Value
from .state import Compilation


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
    return {
        inst: _Term(factor, arms[arm])
        for loop in loops
        for arm in loop.own_blocks
        if arm in arms
        for inst, factor in _factors(evolution, loop, arm, arms[arm])
    }


def _arms_of_equalities(function: Function) -> Iterator[tuple[Block, Sequence[Value]]]:
    """The blocks that reach memory, and that run only if two integers are equal."""
    incoming = incoming_edges(function.blocks)
    for block in function.blocks:
        match block.insts[-1]:
            case Inst(ops.Branch(), [Value(ops.Compare(elem, 1, "eq" | "ne" as kind), operands)]) if not elem.is_float:
                arm = block.edges[kind == "ne"].target
                if len(incoming[arm]) == 1 and any(isinstance(inst.op, ops.MemoryAccess) for inst in arm.insts):
                    yield arm, operands


def _factors(evolution: ScalarEvolution, loop: Loop, arm: Block, equals: Sequence[Value]) -> Iterator[tuple[Inst, int]]:
    zero, counter = evolution[equals[0]] - evolution[equals[1]], evolution.unknowns.number(loop.header)
    if not (parts := zero.split(counter)) or not (step := parts[0].as_number):
        return
    addresses = {
        inst: evolution[inst.args[0]] + Polynomial.number(zero.width, inst.op.offset)
        for block in loop.own_blocks
        for inst in block.insts
        if isinstance(inst.op, ops.MemoryAccess) and inst.args[0].type is equals[0].type
    }
    moving = [address for address in addresses.values() if counter in address.unknowns]
    for inst in (inst for inst in arm.insts if inst in addresses and counter not in addresses[inst].unknowns):
        for other in moving:
            stride = (own[0].as_number or 0) if (own := other.split(counter)) else 0
            moved = addresses[inst] + zero * Polynomial.number(zero.width, stride // step)
            if (moved - other).as_number is not None:
                yield inst, stride // step
                break
