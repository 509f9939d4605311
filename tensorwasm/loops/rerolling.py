"""Undoes LLVM's unrolling, so that neighbouring threads reach neighbouring bytes.

An iteration that is several like pieces, each a fraction of a step after the last, runs as that many iterations of the
first. They are independent if the iterations are: the guard keeps all groups that meet within one step of each other,
and what is left of a step beside the other pieces is one piece's share.

Builds the code of a piece afresh from its number, or of a *bundle*: several pieces, a block of threads apart.

A thread's start and its pointers cost more than a light piece does. A bundle pays for them once, and has all its loads
in flight together, while neighbouring threads still reach neighbouring bytes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from itertools import accumulate

from .. import abi
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I64, INTEGER_OF_BYTES
from ..support.records import Record
from .plan import Plan
from .reductions import Monoid

_COUNTS = (8, 4, 2)


class _Unlike(Exception):
    pass


class Rerolled(Record):
    """What the first of `count` pieces does. `piecework` builds any from that."""

    count: int
    insts: list[Inst]
    addends: list[list[Value]]  # for each fold
    moving: dict[Value, Polynomial]  # the integers that move by a step, and are computed afresh


def reroll(plan: Plan, may_be_whole: bool = False) -> Rerolled | None:
    function = plan.iteration.function
    is_plain = plan.groups is not None and plan.is_exact and len(function.blocks) == 1
    if not is_plain or any(isinstance(inst.op, ops.MemoryOp) for inst in function.insts()):
        return None
    if not all(isinstance(reduction, Monoid) for reduction in plan.reductions):
        return None
    # What a piece is there for: its stores, and what it adds to each fold.
    goals: list[list[Inst | Value]] = [[access.inst for access in plan.accesses if access.writes]]
    goals += [[*_addends(plan, reduction)] for reduction in plan.reductions if isinstance(reduction, Monoid)]
    for count in _COUNTS + (1,) * may_be_whole:
        if any(goals) and all(len(own) % count == 0 for own in goals):
            try:
                return _Splitter(plan, count).split(goals)
            except _Unlike:
                continue
    return None


def _addends(plan: Plan, fold: Monoid) -> list[Value]:
    """The leaves of its tree of operations. A value with several uses is a leaf, so that none is visited twice.

    A leaf that depends on the fold's own value matches no other, so it spoils a split.
    """
    uses = Counter(arg for inst in plan.iteration.function.insts() for arg in inst.args)
    root = plan.iteration[fold.outputs[0]]
    leaves, pending = [], [root]
    while pending:
        value = pending.pop()
        if value.op == fold.op and (value is root or uses[value] == 1):
            pending += value.args
        elif value is not fold.carried[0].param:
            leaves.append(value)
    return leaves


class _Splitter:
    def __init__(self, plan: Plan, count: int) -> None:
        self.plan, self.count = plan, count
        self.insts = plan.iteration.function.entry.insts
        self._names: dict[Hashable, int] = {}
        self._in_pieces: dict[Value, list[Polynomial]] = {}
        self._moving = {arg: found for inst in self.insts for arg in inst.args if (found := self._moved(arg, 0))}
        self._shapes = [self._all_shapes(piece) for piece in range(count)] if count > 1 else []

    def _moved(self, value: Value, piece: int, offset: int = 0) -> Polynomial | None:
        """What an integer that moves by a step is so many pieces later."""
        if value not in self._in_pieces:
            self._in_pieces[value] = self._in_each_piece(value)
        found = self._in_pieces[value]
        if found and offset:
            return found[piece] + Polynomial.number(found[piece].width, offset)
        return found[piece] if found else None

    def _in_each_piece(self, value: Value) -> list[Polynomial]:
        affine = self.plan.evolution.affine(value)
        if not affine or not (fraction := affine.step.divided(self.count)):
            return []
        return list(accumulate([fraction] * (self.count - 1), initial=affine))

    def _all_shapes(self, piece: int) -> dict[Inst | Value, int]:
        """Numbers that are equal for two things if one, so many pieces later, computes the same as the other."""
        shapes: dict[Inst | Value, int] = {}

        def of(value: Value, offset: int = 0) -> Hashable:
            return self._moved(value, piece, offset) or (shapes.get(value, value), offset)

        for inst in self.insts:
            op, operands = inst.op, [of(arg) for arg in inst.args]
            if isinstance(op, ops.MemoryAccess):
                op, operands[0] = op.but(offset=0, proven=0), of(inst.args[0], op.offset)
                op = op.but(elem=INTEGER_OF_BYTES[op.size]) if op.lanes == 1 else op
            elif isinstance(op, ops.Bitcast) and isinstance(inst.args[0].op, ops.LoadUnified):
                shapes[inst.result] = shapes[inst.args[0]]  # LLVM loads the first float of a vector as an integer
                continue
            is_symmetric = isinstance(op, (ops.VecAdd, ops.VecMul))
            shape = op, frozenset(operands) if is_symmetric else tuple(operands)
            shapes[inst] = self._names.setdefault(shape, len(self._names))
            if inst.results and not self.plan.evolution.is_invariant(inst.result):
                shapes[inst.result] = shapes[inst]
        return shapes

    def split(self, goals: list[list[Inst | Value]]) -> Rerolled:
        if self.count == 1:
            return self._describe(goals)
        if any(goal not in self._shapes[0] for own in goals for goal in own):
            raise _Unlike
        pieces = [self._deal_out(own) for own in goals]
        for piece, stores in enumerate(pieces[0]):
            places = [self.insts.index(store) for store in stores if isinstance(store, Inst)]
            needed = self._needed([goal for own in pieces for goal in own[piece]])
            loads = [self.insts.index(inst) for inst in needed if isinstance(inst.op, ops.LoadUnified)]
            # Within a piece they may be at one address, so their order must be that of the first piece.
            if places != sorted(places) or max(loads, default=-1) > min(places, default=len(self.insts)):
                raise _Unlike
        return self._describe([own[0] for own in pieces])

    def _describe(self, goals: list[list[Inst | Value]]) -> Rerolled:
        addends = [[addend for addend in own if isinstance(addend, Value)] for own in goals[1:]]
        return Rerolled(self.count, self._needed([goal for own in goals for goal in own]), addends, self._moving)

    def _deal_out(self, goals: list[Inst | Value]) -> list[list[Inst | Value]]:
        """For each piece, its goals in the order of the first's."""
        by_shape = {self._shapes[0][goal]: goal for goal in goals}
        later = {self._shapes[1][goal] for goal in goals}
        first = [goal for goal in goals if self._shapes[0][goal] not in later]
        dealt = [[by_shape.get(shapes[goal]) for goal in first] for shapes in self._shapes]
        found = [goal for piece in dealt for goal in piece]
        if len(found) != len(goals) or set(found) != set(goals) or len(by_shape) < len(goals):
            raise _Unlike
        return [[goal for goal in piece if goal] for piece in dealt]

    def _needed(self, goals: list[Inst | Value]) -> list[Inst]:
        """In order. It stops at the integers that move by a step, which are computed afresh."""
        values = [value for goal in goals for value in (goal.args if isinstance(goal, Inst) else [goal])]
        insts, leaves = backward_slice(values, self._moving, lambda _: True)
        if not all(map(self.plan.evolution.is_invariant, leaves)):
            raise _Unlike
        wanted = {*insts, *goals}
        return [inst for inst in self.insts if inst in wanted]


_MAX_OFFSET = 1 << 20  # well within what an instruction holds


def build_rerolled(
    plan: Plan, pieces: Rerolled, proven: Mapping[Inst, ops.MemoryAccess] | None = None, coarsening: int = 1
) -> Function:
    """Like the iteration's function, with the number of the first piece as one more parameter.

    `proven` has each access's op for a run of at least the plan's fewest trips, whose groups have passed their test.
    """
    return _Piecework(plan, pieces, proven or {}).build(coarsening)


class _Piecework:
    def __init__(self, plan: Plan, pieces: Rerolled, proven: Mapping[Inst, ops.MemoryAccess]) -> None:
        self.plan, self.pieces, self.proven = plan, pieces, proven
        original = plan.iteration.function
        self.b = Builder(plan.iteration.module, Function("piece", [*(p.type for p in original.params), I64], ()))
        self.b.function.results = original.results
        *params, self.number = self.b.function.params
        self.scope = Scope(self.b, dict(zip(original.params, params, strict=True)))
        self.places = self._find_places()

    def _find_places(self) -> dict[Inst, tuple[Polynomial, int]]:
        """For each access that moves by a step: an address that the loop really reaches, and an offset from there.

        Any other address might have wrapped. Accesses that are nearer to each other than the shortest run takes them
        share the lowest: with the top of the address space between them, that one would run into it.
        """
        together: defaultdict[tuple[int, Polynomial], list[tuple[Inst, Polynomial]]] = defaultdict(list)
        for inst in self.pieces.insts:
            operand = self.pieces.moving.get(inst.args[0]) if inst.args else None
            if isinstance(op := inst.op, ops.MemoryAccess) and operand and operand.step.terms:
                address = operand + Polynomial.number(operand.width, op.offset)
                base = address - Polynomial.number(address.width, address.constant_term)
                together[op.memory, base].append((inst, address))
        places: dict[Inst, tuple[Polynomial, int]] = {}
        for (_, base), group in together.items():
            travel = abs(base.step.as_number or 0) * (self.plan.fewest_trips - 1) if self.proven else 0
            group.sort(key=lambda member: member[1].constant_term)
            lowest = group[0][1]
            for inst, address in group:
                if address.constant_term - lowest.constant_term > min(travel, _MAX_OFFSET):
                    lowest = address
                places[inst] = lowest, address.constant_term - lowest.constant_term
        return places

    def build(self, coarsening: int) -> Function:
        b = self.b
        copies: list[dict[Value, Value]] = [{} for _ in range(coarsening)]
        for inst in self.pieces.insts:
            b.offset, op = inst.offset, self.proven.get(inst, inst.op)
            for copy, values in enumerate(copies):
                own, args = op, [self._value(arg, copy, values) for arg in inst.args[inst in self.places :]]
                if inst in self.places:
                    address, offset = self._address(inst, copy, coarsening)
                    own, args = op.but(offset=offset), [address, *args]
                values.update(zip(inst.results, b.emit_all(own, *args), strict=True))
        results = [constant(type, 0) for type in b.function.results]
        for fold, addends in zip(self.plan.reductions, self.pieces.addends, strict=True):
            assert isinstance(fold, Monoid) and coarsening == 1
            total = self.scope(fold.carried[0].param)
            for addend in addends:
                total = b.emit(fold.op, total, self._value(addend, 0, copies[0]))
            results[fold.outputs[0]] = total
        b.return_(*results)
        return b.finish()

    def _value(self, value: Value, copy: int, values: dict[Value, Value]) -> Value:
        if value not in values and value in self.pieces.moving:
            values[value] = self._at(self.pieces.moving[value], copy)
        return values.get(value) or self.scope(value)

    def _address(self, inst: Inst, copy: int, coarsening: int) -> tuple[Value, int]:
        """The copies of an access are in one stream, since a block has whole iterations."""
        address, offset = self.places[inst]
        step = address.step.as_number
        if step is None or abs(gap := step // self.pieces.count * abi.GRID_THREADS) * coarsening > _MAX_OFFSET:
            return self._at(address, copy), offset
        lowest = coarsening - 1 if gap < 0 else 0
        return self._at(address, lowest), offset + (copy - lowest) * gap

    def _at(self, affine: Polynomial, copy: int) -> Value:
        b, fraction = self.b, affine.step.divided(self.pieces.count)
        assert fraction
        start, step = (self.plan.evolution.evaluate(self.scope, part) for part in (affine.start, fraction))
        return b.add(b.mul(b.add(b.resize(self.number, start.type), copy * abi.GRID_THREADS), step), start)
