"""Uniformity analysis: finds the values that all the lanes of a warp share, in a launch whose warps are full.

It follows Coutinho, Sampaio, Pereira and Meira, "Divergence analysis and optimizations". Everything starts uniform, and
divergence flows from the thread's indices and from memory to a fixed point. A branch on a divergent value makes the
blocks up to its post-dominator divergent, with all that they compute. The scalar evolution keeps the likes of
`thread / 32` uniform, under a predicate that the launch test then includes.

If no barrier, shuffle or fragment op is in a divergent block, the whole warp reaches each of them together, and none
needs a convergence vote.
"""

from __future__ import annotations

from ..analysis.polynomial import Polynomial
from ..ir import ops
from ..ir.cfg import post_dominators
from ..ir.core import Block, Effect, Inst, Value
from ..ir.types import BITS, WARP
from .constraints import ONE, half_of, within
from .predicates import ALWAYS, Predicate
from .prover import Prover
from .symbols import number

_IN_A_ROW = ("thread_id.y", "thread_id.z")


class Uniformity:
    """With `in_rows`, each warp is to lie in one row of its block. `predicate` is what the answers rest on."""

    def __init__(self, prover: Prover, in_rows: bool) -> None:
        self._prover = prover
        self._constraints, self._symbols, self._predicates = prover.constraints, prover.symbols, prover.predicates
        self._in_rows = in_rows
        self._joins = post_dominators(self._symbols.function)
        self.divergent: set[Value] = set()
        self._divergent_blocks: set[Block] = set()  # that some lanes may run without the others
        self._resting_on: dict[Value, Predicate] = {}
        while self._propagate():
            pass
        x, y, z = (self._symbols.named(f"block_dim.{axis}") for axis in "xyz")
        resting = (predicate for value, predicate in self._resting_on.items() if value not in self.divergent)
        self.predicate = self._predicates.all((self._predicates.multiple(x if in_rows else x * y * z, WARP), *resting))

    @property
    def stay_whole(self) -> bool:
        return not any(isinstance(inst.op, ops.Collective) for block in self._divergent_blocks for inst in block.insts)

    def _propagate(self) -> bool:
        """One sweep. Says if it found anything new."""
        before = len(self.divergent), len(self._divergent_blocks)
        for block in self._symbols.function.blocks:
            for _, edge in self._symbols.incoming[block]:
                pairs = zip(block.params, edge.args, strict=True)
                self.divergent.update(
                    param for param, arg in pairs if arg in self.divergent or block in self._divergent_blocks
                )
            for inst in block.insts:
                if inst.results and inst.result not in self.divergent and self._is_divergent(inst, block):
                    self.divergent.update(inst.results)
            if (
                block.edges
                and block not in self._divergent_blocks
                and not self.divergent.isdisjoint(block.insts[-1].args)
            ):
                self._diverge_at(block)
        return before != (len(self.divergent), len(self._divergent_blocks))

    def _diverge_at(self, branch: Block) -> None:
        join, reached = self._joins[branch], {branch}
        pending = [branch]
        while pending:
            for target in (edge.target for edge in pending.pop().edges if edge.target is not join):
                self._divergent_blocks.add(target)
                if target not in reached:
                    reached.add(target)
                    pending.append(target)
        self.divergent.update(join.params if join else ())

    def _is_divergent(self, inst: Inst, block: Block) -> bool:
        op = inst.op
        if isinstance(op, ops.GridQuery):
            return op.name.startswith(("lane", "thread")) and not (self._in_rows and op.name in _IN_A_ROW)
        if block in self._divergent_blocks or op.effect is not Effect.PURE or op.per_thread:
            return True
        if self.divergent.isdisjoint(inst.args):
            return False
        self._resting_on[inst.result] = self._drops_the_lane(inst, block) if self._in_rows else None
        return self._resting_on[inst.result] is None

    def _drops_the_lane(self, inst: Inst, block: Block) -> Predicate:
        """For the likes of `thread / 32` and `thread < 64`."""
        op, known = inst.op, self._constraints.at[block]
        if not isinstance(op, ops.Binary | ops.Shift | ops.Compare) or op.lanes > 1 or op.elem.is_float:
            return None
        value, bits = inst.args[0], inst.args[1].bits
        if bits is None or not (start := self._start_of_warp(value)):
            return None
        natural = within(self._symbols[value], 0, half_of(value))
        if isinstance(op, ops.Compare) and op.kind not in ("eq", "ne"):
            threshold = number(bits) + ONE if op.kind[:2] in ("le", "gt") else number(bits)
            is_between_warps = self._is_aligned(threshold - start) and bits < half_of(value)
            return self._prover.all(natural, known) if is_between_warps else None
        if not self._is_aligned(start):
            return None
        if op.kind.startswith("shr"):
            return ALWAYS if 1 << bits % BITS[value.type] >= WARP else None
        if op.kind in ("and", "div_u", "div_s") and bits % WARP == 0:
            return self._prover.all(natural, known) if op.kind == "div_s" else ALWAYS
        return None

    def _start_of_warp(self, value: Value) -> Polynomial | None:
        """What is left of a value that counts along the lanes, without the thread's number."""
        start = self._symbols[value] - self._symbols.named("thread_id.x")
        for unknown in map(self._symbols.unknowns.__getitem__, start.unknowns):
            is_late = unknown.loop and unknown.loop.header in self._divergent_blocks
            if is_late or unknown.value in self.divergent or unknown.name in ("lane_id", "thread_id.x"):
                return None
        return start

    def _is_aligned(self, polynomial: Polynomial) -> bool:
        width = self._symbols.named("block_dim.x").last_unknown
        return all(width in monomial or coefficient % WARP == 0 for monomial, coefficient in polynomial.terms)
