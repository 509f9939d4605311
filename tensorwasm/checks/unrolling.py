"""Unrolls the short loops whose step is only known at run time, like a grid-stride loop. The assembler unrolls others.

Several turns are made at once while a later one is sure to follow. So the loop itself still makes the last, and nothing
after it changes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..analysis.loops import Loop
from ..analysis.slices import Scope, backward_slice, is_pure
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Edge, Inst, Value
from ..ir.folding import opposite
from .accesses import Proof
from .facts import half_of, within
from .prover import Prover
from .steps import Movement, evaluate, movement, region_of, stride, through_pointer
from .symbols import number

_TURNS = 4
_MAX_OPS = 32


@dataclass(frozen=True)
class _Test:
    """The loop goes on while `kind` holds of the two `sides`."""

    kind: str
    sides: list[tuple[Value, Movement]]


def unroll(b: Builder, prover: Prover, loop: Loop, proofs: Mapping[Inst, Proof]) -> bool:
    """Says whether it did."""
    block = loop.header
    is_short = len(loop.blocks()) == len(loop.back_edges) == 1 and len(block.insts) <= _MAX_OPS
    if not is_short or any(isinstance(inst.op, ops.Collective | ops.Call) for inst in block.insts):
        return False
    if test := _test(prover, loop):
        _Unroller(b, prover, loop, proofs).build(test)
    return bool(test)


class _Unroller:
    def __init__(self, b: Builder, prover: Prover, loop: Loop, proofs: Mapping[Inst, Proof]) -> None:
        self.b, self.symbols, self.loop, self.proofs = b, prover.symbols, loop, proofs
        self.block = loop.header
        self.counters = {param: moves for param in self.block.params if (moves := movement(self.symbols, loop, param))}
        self.moving: dict[Inst, Movement] = {}
        for inst, proof in proofs.items():
            moves, half = movement(self.symbols, loop, proof.base), half_of(proof.base)
            if moves and region_of(inst.op, proof) and prover.rely_on(within(moves.step, -half, half), self.block):
                self.moving[inst] = moves

    def build(self, test: _Test) -> None:
        b, block, (way_in,) = self.b, self.block, self.loop.entry_edges
        b.block = way_in.target = b.new_block()
        start, way_in.args = way_in.args, []
        _, outer = backward_slice([side for side, _ in test.sides], block.params, block.insts.__contains__)
        at_start = Scope(b, {value: value for value in outer} | dict(zip(block.params, start, strict=True)))
        ahead = [self._later(at_start(side), moves, _TURNS - 1) for side, moves in test.sides]
        unrolled = b.new_block(value.type for value in (*ahead, *start))
        unrolled.termination = block.termination

        def repeat_or_leave(ahead: list[Value], state: list[Value]) -> None:
            b.end(ops.Branch(), [b.apply(test.kind, *ahead)], [Edge(unrolled, [*ahead, *state]), Edge(block, state)])

        repeat_or_leave(ahead, start)
        b.block = unrolled
        ahead, state = unrolled.params[:2], self._turns(unrolled.params[2:])
        repeat_or_leave([self._later(v, moves, _TURNS) for v, (_, moves) in zip(ahead, test.sides, strict=True)], state)

    def _later(self, value: Value, moves: Movement, turns: int) -> Value:
        return self.b.add(value, self.b.mul(evaluate(self.b, self.symbols, moves.step, value.type), turns))

    def _turns(self, first: list[Value]) -> list[Value]:
        b, params, state = self.b, self.block.params, first
        pointers: dict[Inst, Value] = {}
        for turn in range(1, _TURNS + 1):
            values = dict(zip(params, state, strict=True))
            for inst in self.block.insts[:-1]:
                b.offset, args = inst.offset, [values.get(arg, arg) for arg in inst.args]
                if inst in self.moving and (region := region_of(inst.op, proof := self.proofs[inst])):
                    if earlier := pointers.get(inst):
                        pointers[inst] = b.add(
                            earlier, stride(b, self.symbols, self.moving[inst].step, proof.base.type)
                        )
                    else:
                        pointers[inst] = b.emit(region, values.get(proof.base, proof.base))
                    results = through_pointer(b, inst, pointers[inst], proof.summand, args[1:])
                else:
                    results = b.emit_all(inst.op, *args)
                values.update(zip(inst.results, results, strict=True))
            state = [
                self._later(start, self.counters[param], turn) if param in self.counters else values.get(arg, arg)
                for param, start, arg in zip(params, first, self.loop.back_edges[0].args, strict=True)
            ]
        return state


def _test(prover: Prover, loop: Loop) -> _Test | None:
    """The comparison that keeps the loop going, if it holds in the turns before any in which it holds."""
    symbols, block = prover.symbols, loop.header
    branch = block.insts[-1]
    if not isinstance(branch.op, ops.Branch):
        return None
    op, values = branch.args[0].op, branch.args[0].args
    if not isinstance(op, ops.Compare) or "_" not in op.kind:
        return None
    sides = [(value, moves) for value in values if (moves := movement(symbols, loop, value))]
    needed, _ = backward_slice(values, block.params, block.insts.__contains__)
    if len(sides) < 2 or not all(map(is_pure, needed)):
        return None
    kind = op.kind if branch.edges[0].target is block else opposite(op.kind)
    left, right = (moves.step for _, moves in sides)
    closing = left - right if kind.startswith("l") else right - left
    # An unsigned counter that falls is near zero at the end, where looking ahead would wrap.
    falls = any(step.terms and not step.looks_positive for step in (left, right))
    if closing.as_number is not None or (falls and kind.endswith("_u")):
        return None
    half = half_of(values[0])
    lowest = -half if kind.endswith("_s") else 0
    ends = [symbols[value] + moves.step * number(turns) for value, moves in sides for turns in (0, _TURNS - 1)]
    goals = [closing, *(goal for end in ends for goal in within(end, lowest, lowest + 2 * half))]
    return _Test(kind, sides) if prover.rely_on(goals, block) else None
