"""Proves what a kernel would otherwise test as it runs: that each access is in bounds and aligned.

The accesses of a block at constant distances from one base form a group, with one goal for each end of its address
range. An access gets a `Proof` only once the predicate that it rests on is part of the launch test.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from .. import abi
from ..analysis.polynomial import EXACT, Polynomial
from ..ir import ops
from ..ir.core import Block, Inst, Value
from ..ir.folding import split_constant
from ..ir.words import WORD
from ..passes.lower.fragments import MAX_STRIDE_BYTES, POINTER_ALIGNMENT, STRIDE_ALIGNMENT
from ..passes.lower.manual import ROW_BYTES
from .constraints import within
from .predicates import Predicate
from .prover import Prover
from .symbols import number
from .uniformity import Uniformity

_FRAGMENT_ACCESS = (ops.FragmentAccess, ops.MatrixMove)
ACCESSES = (ops.MemoryAccess, ops.Atomic, *_FRAGMENT_ACCESS)
_MAX_REACH = 1 << 23  # of an instruction's own offset


@dataclass(frozen=True)
class Proof:
    """The access is at `base` plus its offset and `summand`, and no sum wraps."""

    base: Value
    summand: int
    alignment: int


class Accesses:
    """`uniformity` is given if the warps stay whole."""

    def __init__(self, prover: Prover, uniformity: Uniformity | None, memories: int) -> None:
        self._prover = prover
        self._constraints, self._symbols, self._predicates = prover.constraints, prover.symbols, prover.predicates
        self._uniformity = uniformity
        self._memories = memories

    def prove(self) -> Iterator[tuple[Inst, Proof]]:
        for block in self._symbols.function.blocks:
            groups: defaultdict[tuple[Value, str, int], list[Inst]] = defaultdict(list)
            for inst in block.insts:
                op = inst.op
                if isinstance(op, ops.Atomic) and op.space == "stack":
                    continue  # PTX has no atomics there, so it needs the slow path
                if isinstance(op, ops.MemoryAccess | ops.Atomic) and not op.proven and op.offset < _MAX_REACH:
                    groups[self._split(inst)[0], op.space, op.memory].append(inst)
                elif isinstance(op, _FRAGMENT_ACCESS) and self._prover.require(
                    self._of_fragment(op, inst, block), block
                ):
                    yield inst, Proof(inst.args[0], 0, 0)
            for (base, space, memory), insts in groups.items():
                yield from self._of_group(block, base, space, memory, insts)

    def _split(self, inst: Inst) -> tuple[Value, int]:
        base, summand = split_constant(inst.args[0])
        return (base, summand) if abs(summand) < _MAX_REACH else (inst.args[0], 0)

    def _of_group(
        self, block: Block, base: Value, space: str, memory: int, insts: list[Inst]
    ) -> Iterator[tuple[Inst, Proof]]:
        """Accesses at constant distances from one base share the proof of their bounds."""
        spans = {inst: (self._split(inst)[1], *_offset_and_size(inst)) for inst in insts}
        low, high = min(span[0] for span in spans.values()), max(map(sum, spans.values()))
        if space == "linear":
            low, high = min(low, 0), max(high, 1)  # so that the base alone does not wrap either
        start = self._symbols[base]
        if (inside := self._inside(start + number(low), number(high - low), space, memory, block)) is None:
            return
        for inst, (summand, offset, size) in spans.items():
            alignments = (size, WORD) if size == 16 else (size,)
            for alignment in alignments:
                aligned = self._aligned(start + number(summand + offset), alignment, block)
                if self._prover.require(self._predicates.all((inside, aligned)), block):
                    yield inst, Proof(base, summand, alignment)
                    break

    def _inside(self, start: Polynomial, length: Polynomial, space: str, memory: int, block: Block) -> Predicate:
        symbols, traits = self._symbols, self._symbols.function.traits
        if space == "linear":
            if memory >= self._memories:
                return None
            first, size = number(0), symbols.named(abi.memory_size(memory))
        elif space == "shared":
            first, size = symbols.window(space), number(traits.shared_bytes)
        else:
            first, size = symbols.window(space) - number(traits.stack_bytes), number(traits.stack_bytes)
        if not size.terms:
            return None
        return self._prover.all((first + size - start - length, start - first), self._constraints.at[block])

    def _aligned(self, address: Polynomial, alignment: int, block: Block) -> Predicate:
        """A launch is not asked for a misaligned pointer, even where that would make up for a constant."""
        for index in sorted(address.unknowns):
            if index >= self._symbols.first_varying and (factor := self._constraints.factor_of(index, block)) > 1:
                address = address.substituted(index, Polynomial.unknown(EXACT, index) * number(factor))
        return None if address.constant_term % alignment else self._prover.multiple(address, alignment)

    def _of_fragment(self, op: ops.FragmentAccess | ops.MatrixMove, inst: Inst, block: Block) -> Predicate:
        if not self._uniformity:
            return None
        address = self._symbols[inst.args[0]]
        if isinstance(op, ops.MatrixMove):
            inside = self._inside(address, number(ROW_BYTES), "shared", 0, block)
            return self._predicates.all((inside, self._aligned(address, ROW_BYTES, block)))
        if op.space == "stack" or not self._uniformity.divergent.isdisjoint(inst.args[:2]):
            return None
        (runs, run_length), size = op.type.extent(op.layout), number(op.type.elem.bytes)
        stride = self._symbols[inst.args[1]] * size
        needs = (
            self._inside(address, stride * number(runs - 1) + size * number(run_length), op.space, 0, block),
            self._prover.all(within(stride, 0, MAX_STRIDE_BYTES + 1), self._constraints.at[block]),
            self._aligned(address, POINTER_ALIGNMENT, block),
            self._aligned(stride, STRIDE_ALIGNMENT, block),
        )
        return self._predicates.all(needs)

    def is_idle_trap(self, inst: Inst, block: Block) -> bool:
        """For the likes of a division by something that the host knows."""
        return isinstance(inst.op, ops.TrapIf) and self._prover.require(self._never_holds(inst.args[0]), block)

    def _never_holds(self, condition: Value, depth: int = 2) -> Predicate:
        if truth := self._symbols.at_launch(condition):
            return self._predicates.at_least_zero(-truth)
        if condition.op == ops.Logic("and") and depth:
            return self._predicates.any(self._never_holds(arg, depth - 1) for arg in condition.args)
        return None


def _offset_and_size(inst: Inst) -> tuple[int, int]:
    op = inst.op
    assert isinstance(op, ops.MemoryAccess | ops.Atomic)
    return op.offset, op.size if isinstance(op, ops.MemoryAccess) else op.elem.bytes
