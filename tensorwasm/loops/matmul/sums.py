"""Proves that a value is a first one plus every product that was computed on the way to it, each exactly once.

This is the backward walk of `monoids`, with products as the addends. It allows no choices: all paths must have the same
state at each place, so a block adds its terms whenever it runs. A float sum must also be one chain, so that its order
is the order in which the additions run.
"""

from __future__ import annotations

from collections.abc import Container

from ...ir import ops
from ...ir.core import Block, Function, Inst, Value
from ...ir.types import ElemType
from ...passes.nans import uncanonicalised
from ...support.records import Record
from ..monoids import Dataflow, Lane, Operator, OperatorTrace, State
from .terms import Term, terms


class Sum(Record):
    value: Value
    first: Value | None  # None for zero
    terms: dict[Block, list[Term]]  # in the order of their additions


def find_sum(function: Function, uses: list[tuple[Value, Block]]) -> Sum | None:
    """The first value that is such a sum where it is used. Every path runs that block once."""
    dataflow, webs = Dataflow(function), {}
    for value, block in dict.fromkeys(uses):
        if (elem := ElemType(str(value.type))) not in webs:
            products = (inst.result for inst in function.insts() if inst.results and terms(inst.result, elem, 0))
            webs[elem] = dataflow.web(*products)
        if value in webs[elem] and (found := _SumTrace(dataflow, elem, webs[elem]).prove(value, block)):
            return found
    return None


class _SumTrace(OperatorTrace):
    """The web is what depends on any product. What lies outside it stays in the state, as the first value."""

    allows_choices = False

    def __init__(self, dataflow: Dataflow, elem: ElemType, web: Container[Value]) -> None:
        super().__init__(dataflow, Operator(ops.VecAdd(elem, 1)), web)
        self._elem = elem
        self._terms: dict[Inst, dict[int, list[Term]]] = {}  # that each lane of an instruction adds

    def prove(self, value: Value, home: Block) -> Sum | None:
        if not (states := self.run(home, [(value, 0)])) or not self._terms:
            return None
        (state,) = states
        first = next((first for first, _ in state), None)
        if len(state) > 1 or (first and (first in self.web or first.type is not value.type)):
            return None
        found: dict[Block, list[Term]] = {}
        for inst, (block, _) in self.dataflow.places.items():
            for _, own in sorted(self._terms.get(inst, {}).items()):
                found.setdefault(block, []).extend(own)
        return Sum(value, first, found)

    def follows(self, value: Value) -> bool:
        """LLVM puts the first value into one lane of a vector of zeros."""
        is_move = isinstance(op := value.op, ops.ExtractLane | ops.ReplaceLane) and op.elem is self._elem
        return is_move or value in self.web or uncanonicalised(value) is not value

    def is_addend(self, value: Value, lane: int) -> bool:
        """Only zeros drop out. For floats that is +0.0, where an ordered product starts too."""
        return value.bits is not None and (value.bits >> lane * self._elem.bits) % 2**self._elem.bits == 0

    def settle(self, lanes: list[Lane], block: Block) -> State | None:
        state = super().settle(lanes, block)
        return state if state is not None and sum(not self.follows(value) for value, _ in state) <= 1 else None

    def sources(self, inst: Inst, lane: int) -> list[Lane] | None:
        op, elem = inst.op, self._elem
        if not elem.is_float and (own := terms(inst.result, elem, lane)):
            self._terms.setdefault(inst, {})[lane] = own
            return []
        if elem.is_float and isinstance(op, ops.VecAdd) and op.elem is elem:
            for product, chain in (inst.args, inst.args[::-1]):
                if own := terms(uncanonicalised(product), elem, lane):
                    self._terms.setdefault(inst, {})[lane] = own
                    return [(chain, lane)]
            return None
        return None if isinstance(op, ops.VecSub | ops.VecFma) else super().sources(inst, lane)
