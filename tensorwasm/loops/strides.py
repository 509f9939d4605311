"""Guesses how each access of a nest moves with the outer loops, whatever LLVM has made of the inner ones.

A guess sorts accesses into groups, and says what to subtract from their addresses to compare one iteration with
another. The inspector measures the true addresses, so a wrong guess can only make a nest fall back.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..analysis.flows import closure
from ..analysis.loops import find_loops
from ..analysis.polynomial import ITERATION, Monomial, Polynomial, combine
from ..ir import ops
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Inst, Value
from ..ir.types import I32, I64
from .evolution import Evolution
from .footprints import Access

_MAX_ADDENDS = 8
_WIDE_MASK = 1 << 24  # one as large only rounds a little, or drops bits that are not there
_MAX_TERMS = 64
_MAX_DEGREE = 6


class Strides:
    """The unknown -1 stands for the first collapsed level, and so on down through the levels and the inner loops."""

    def __init__(self, evolution: Evolution, levels: Sequence[Value], width: int) -> None:
        self._evolution = evolution
        self.width = width
        self.function = evolution.iteration.function
        self._guesses = {number: Polynomial.unknown(width, -depth) for depth, number in enumerate(levels, start=1)}
        self._inner_loops = -len(levels)
        self.counters: dict[Block, int] = {}  # the unknown of the loop that a block heads, if it does
        blocks = evolution.iteration.function.blocks
        self.has_loops = bool(find_loops(evolution.iteration.function))
        incoming, seen = incoming_edges(blocks), set()
        self._summands = {
            param: [edge.args[index] for _, edge in incoming[block]]
            for block in blocks
            for index, param in enumerate(block.params)
        } | {inst.result: inst.args for inst in self.function.insts() if self._gives_a_pointer(inst)}
        for block in blocks:
            counter = self._new_unknown()
            self.counters[block] = self._inner_loops
            for index, param in enumerate(block.params if incoming[block] else ()):
                if param.type in (I32, I64):
                    forward = [edge.args[index] for source, edge in incoming[block] if source in seen]
                    back = [edge.args[index] for source, edge in incoming[block] if source not in seen]
                    self._guesses[param] = self._merged(param, forward, back, counter)
            seen.add(block)
            for inst in block.insts:
                if inst.results and inst.result.type in (I32, I64) and not evolution.is_invariant(inst.result):
                    self._guesses[inst.result] = self._result(inst)

    def _result(self, inst: Inst) -> Polynomial:
        op, found = inst.op, self._evolution.affine(inst.result)
        if isinstance(op, ops.Convert | ops.Select) and inst.args[-1].type in (I32, I64):
            found = self[inst.args[-1]]
        elif isinstance(op, ops.Binary) and op.kind == "and" and (inst.args[1].bits or 0) >= _WIDE_MASK:
            found = self[inst.args[0]]
        elif isinstance(op, ops.Lanewise) and len(inst.args) == 2 and not found:
            found = combine(
                "add" if op.operation == "or" else op.operation, self[inst.args[0]], self[inst.args[1]], op.elem.bits
            )
        # Anything else may move, like the counter of some inner loop.
        is_usable = found and found.is_within(_MAX_TERMS, _MAX_DEGREE)
        return Polynomial.of(self.width, found.signed_terms()) if found and is_usable else self._new_unknown()

    def _new_unknown(self) -> Polynomial:
        self._inner_loops -= 1
        return Polynomial.unknown(self.width, self._inner_loops)

    def __getitem__(self, value: Value) -> Polynomial:
        found = self._guesses.get(value) or self._evolution.affine(value)
        return Polynomial.of(self.width, found.signed_terms() if found else ())

    def _merged(self, param: Value, forward: list[Value], back: list[Value], counter: Polynomial) -> Polynomial:
        """A remainder loop starts at 0 or where the vector loop ended. Taking 0 puts both in one stream."""
        guess = self[next((value for value in forward if value.bits is not None), forward[0])]
        value, step = back[0] if back else param, Polynomial.number(self.width, 0)
        for _ in range(_MAX_ADDENDS):
            if value.inst and isinstance(value.op, ops.VecAdd):
                addend, value = sorted(value.inst.args, key=self._evolution.is_invariant)[::-1]
                step += self[addend]
        return guess + counter * step if value is param else guess

    def _gives_a_pointer(self, inst: Inst) -> bool:
        """If an operand is one."""
        op = inst.op
        return isinstance(op, ops.VecAdd | ops.VecSub | ops.Select) or (
            isinstance(op, ops.LoadUnified) and op.size * 8 == self.width
        )

    def pointer_loads(self, access: Access) -> list[Inst]:
        """The loads of what seem to be pointers on the way to its address: two for `a[i][j][k]`."""
        sources = (value.inst for value in closure([access.address], self._summands) if value.inst)
        return [i for i in sources if isinstance(i.op, ops.LoadUnified) and self._gives_a_pointer(i)]

    def place(self, access: Access) -> Polynomial:
        return self[access.address] + Polynomial.number(self.width, access.offset)

    def parts(self, access: Access) -> dict[int | None, Polynomial]:
        """The address's step for each loop, and its start under None."""
        terms: defaultdict[int | None, list[tuple[Monomial, int]]] = defaultdict(list, {None: []})
        for monomial, coefficient in self.place(access).terms:
            match [unknown for unknown in monomial if unknown <= ITERATION]:
                case []:
                    terms[None].append((monomial, coefficient))
                case [loop]:
                    terms[loop].append((monomial[1:], coefficient))
        return {loop: Polynomial.of(self.width, found) for loop, found in terms.items()}
