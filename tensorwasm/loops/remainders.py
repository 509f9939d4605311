"""Guesses which loops only finish what a vector loop has left over, so that no kernels are built for them.

LLVM starts such a loop at `n & ~3`, or at 0 if `n < 4`. So its count is small on each way to it, although no one range
shows that. A scalar loop that also stands in for the vector loop where arrays overlap has a third way, and may be long.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..analysis.loops import Loop
from ..analysis.polynomial import Polynomial
from ..analysis.scalar_evolution import INTEGERS, ScalarEvolution
from ..ir import ops
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Edge, Function, Value
from .nest_flow import integer_comparison

_MOST_LEFT = 64  # elements
_MOST_WAYS, _MOST_TERMS = 8, 8
_LOW_BITS = 1 << 24  # a mask that rounds a count down keeps these, but for the very lowest


class Remainders:
    """For one function, whose blocks are in dominance order."""

    def __init__(self, function: Function) -> None:
        self._evolution = ScalarEvolution(function)
        self._incoming = incoming_edges(function.blocks)

    def __contains__(self, loop: Loop) -> bool:
        return all(self._ways(loop))

    def stands_in(self, loop: Loop) -> bool:
        """Whether a loop that is not only a remainder is one on some way to it."""
        return any(self._ways(loop))

    def _ways(self, loop: Loop) -> Iterator[bool]:
        """For each way to the loop, whether its count is then small."""
        latch, edge = next(way for way in self._incoming[loop.header] if way[1] in loop.back_edges)
        is_flat = not loop.children and not any(type(inst.op) is ops.Call for inst in loop.own_insts())
        if not is_flat or len(loop.back_edges) > 1 or not (test := _test_for(latch, edge)):
            return iter([False])
        evolution = self._evolution
        parts = (evolution[test[2]] - evolution[test[1]]).split(evolution.unknowns.number(loop.header))
        if not parts or not (step := parts[0].as_number):
            return iter([False])
        return self._are_below(parts[1] if step < 0 else -parts[1], _MOST_LEFT * abs(step))

    def _are_below(self, distance: Polynomial, limit: int) -> Iterator[bool]:
        """It goes back through one merge after another, until each way has shown that or leads no further."""
        pending = [distance]
        for _ in range(_MOST_WAYS):
            distance = pending.pop()
            if distance.is_within(_MOST_TERMS, 2) and (block := self._latest_merge(distance)):
                for source, edge in self._incoming[block]:
                    if self._is_below(own := self._along(edge, distance), limit, source, edge):
                        yield True
                    else:
                        pending.append(own)
            else:
                yield False
            if not pending:
                return
        yield False

    def _latest_merge(self, polynomial: Polynomial) -> Block | None:
        evolution = self._evolution
        values = (evolution.unknowns[unknown] for unknown in polynomial.unknowns)
        merges = (evolution.merges.get(value) for value in values if isinstance(value, Value))
        blocks = [merge.block for merge in merges if merge and merge.block and not merge.back]
        return max(blocks, key=evolution.function.blocks.index, default=None)

    def _along(self, edge: Edge, polynomial: Polynomial) -> Polynomial:
        evolution = self._evolution
        for param, arg in zip(edge.target.params, edge.args, strict=True):
            if param.type in INTEGERS:
                polynomial = polynomial.substituted(evolution.unknowns.number(param), evolution[arg])
        return polynomial

    def _is_below(self, distance: Polynomial, limit: int, source: Block, edge: Edge) -> bool:
        """Either it is what a rounding has dropped, or the branch has found it small."""
        if distance.as_number is not None:
            return 0 <= distance.as_number < limit
        distance = self._unrounded(distance)
        match _test_for(source, edge):
            case "lt_u" | "le_u", count, Value(bits=int(bound)) if distance.as_number is None and bound <= _MOST_LEFT:
                own = self._unrounded(self._evolution[count])
                factor = max(_leading(distance) // (_leading(own) or 1), 0)
                distance += (Polynomial.number(own.width, bound) - own) * Polynomial.number(own.width, factor)
        return distance.as_number is not None and abs(distance.as_number) < limit

    def _unrounded(self, polynomial: Polynomial) -> Polynomial:
        evolution = self._evolution
        for unknown in sorted(polynomial.unknowns):
            match evolution.unknowns[unknown]:
                case Value(ops.Binary(kind="and"), [count, Value(bits=int(mask))]):
                    if (mask | _MOST_LEFT - 1) % _LOW_BITS == _LOW_BITS - 1:
                        polynomial = polynomial.substituted(unknown, evolution[count])
        return polynomial


def _test_for(source: Block, edge: Edge) -> tuple[str, Value, Value] | None:
    """The comparison that holds on the edge."""
    branch = source.insts[-1]
    return integer_comparison(branch.args[0], edge is branch.edges[0]) if isinstance(branch.op, ops.Branch) else None


def _leading(polynomial: Polynomial) -> int:
    return next((coefficient for monomial, coefficient in polynomial.signed_terms() if monomial), 0)
