"""Proves that a value is a first one plus every product that was computed on the way to it, each exactly once.

It goes backwards from the value, keeping the set of lanes that it is the sum of so far. Every path must agree on that
set. A float sum must also be one chain, so that its order is the order in which the additions run.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...analysis.flows import closure, forward_flows
from ...ir import ops
from ...ir.core import Block, Function, Inst, Value
from ...ir.types import ElemType
from .terms import Term, terms, uncanonicalised

_Lane = tuple[Value, int]
_Lanes = frozenset[_Lane]
_Places = dict[Inst, tuple[Block, int]]


class _NotASum(Exception):
    pass


@dataclass(frozen=True)
class Sum:
    value: Value
    first: Value | None  # None for zero
    terms: dict[Block, list[Term]]  # in the order of their additions


def find_sum(function: Function, uses: list[tuple[Value, Block]]) -> Sum | None:
    """The first value that is such a sum where it is used. Every path runs that block once."""
    flows, webs = forward_flows(function), {}
    places = {inst: (block, index) for block in function.blocks for index, inst in enumerate(block.insts)}
    for value, block in dict.fromkeys(uses):
        if (elem := ElemType(str(value.type))) not in webs:
            products = (inst.result for inst in function.insts() if inst.results and terms(inst.result, elem, 0))
            webs[elem] = closure(products, flows)
        if value in (web := webs[elem]):
            try:
                return _Proof(function, places, value, elem, web).run(block)
            except _NotASum:
                continue
    return None


class _Proof:
    def __init__(
        self, function: Function, places: _Places, value: Value, elem: ElemType, web: dict[Value, None]
    ) -> None:
        self.function, self.places, self.value, self.elem, self.web = function, places, value, elem, web
        self.at_start: dict[Block, _Lanes] = {}  # in terms of the block's parameters
        self.terms: dict[Block, list[Term]] = {}

    def run(self, home: Block) -> Sum:
        blocks = self.function.blocks
        before = blocks[: blocks.index(home)]
        self.at_start[home] = self._through(home, self._gathered([(self.value, 0)]))
        for _ in range(3):  # a loop that tests first is known only after its header, and the last round checks
            for block in reversed(before):
                ways = {self._along(edge.target, edge.args) for edge in block.edges if edge.target in self.at_start}
                if len(ways) > 1:
                    raise _NotASum
                for lanes in ways:
                    self.at_start[block] = self._through(block, lanes)
        left = [value for value, _ in self.at_start.get(self.function.entry, ())]
        is_whole = all(block in self.at_start for block in before) and any(self.terms.values())
        if not is_whole or len(left) > 1 or any(v in self.web or v.type is not self.value.type for v in left):
            raise _NotASum
        return Sum(self.value, left[0] if left else None, {b: found for b, found in self.terms.items() if found})

    def _along(self, target: Block, args: list[Value]) -> _Lanes:
        passed = {param: arg for param, arg in zip(target.params, args, strict=True) if param in self.web}
        return self._gathered([(passed.get(value, value), lane) for value, lane in self.at_start[target]])

    def _gathered(self, lanes: list[_Lane]) -> _Lanes:
        """Zeros drop out. For floats that is +0.0, where an ordered product starts too."""
        bits = self.elem.bits
        kept = [(uncanonicalised(v), lane) for v, lane in lanes if v.bits is None or (v.bits >> lane * bits) % 2**bits]
        firsts = [v for v, _ in kept if v not in self.web and not isinstance(v.op, ops.ExtractLane | ops.ReplaceLane)]
        if len(set(kept)) < len(kept) or len(firsts) > 1:
            raise _NotASum
        return frozenset(kept)

    def _through(self, block: Block, lanes: _Lanes) -> _Lanes:
        """Visits only the instructions that the lanes come from, the last first, since many values may be tried."""
        found: list[Term] = []
        end = len(block.insts)
        while True:
            places = (self.places[value.inst] for value, _ in lanes if value.inst)
            end = max((index for home, index in places if home is block and index < end), default=-1)
            if end < 0:
                break
            inst = block.insts[end]
            own = sorted((lane for value, lane in lanes if value.inst is inst), reverse=True)
            others = [(value, lane) for value, lane in lanes if value.inst is not inst]
            lanes = self._gathered(others + [source for lane in own for source in self._sources(inst, lane, found)])
        self.terms[block] = found[::-1]
        return lanes

    def _sources(self, inst: Inst, lane: int, found: list[Term]) -> list[_Lane]:
        """The lanes that this one is the sum of, apart from the terms that it adds to `found`."""
        op, args, elem = inst.op, inst.args, self.elem
        if not elem.is_float and (own := terms(inst.result, elem, lane)):
            found += own[::-1]
            return []
        match op:
            case ops.ExtractLane() if op.elem is elem:
                return [(args[0], op.lane)]
            case ops.ReplaceLane() if op.elem is elem:
                return [(args[1], 0) if lane == op.lane else (args[0], lane)]
            case _ if inst.result not in self.web:
                return [(inst.result, lane)]
            case ops.Permute(picks):
                first = picks[lane * elem.bytes]
                if first % elem.bytes == 0 and picks[lane * elem.bytes :][: elem.bytes] == (
                    *range(first, first + elem.bytes),
                ):
                    return [(args[first // 16], first % 16 // elem.bytes)]
            case ops.VecAdd() if op.elem is elem and not elem.is_float:
                return [(arg, lane) for arg in args]
            case ops.VecAdd() if op.elem is elem:
                for product, chain in (args, args[::-1]):
                    if own := terms(uncanonicalised(product), elem, lane):
                        found += own
                        return [(chain, lane)]
        raise _NotASum
