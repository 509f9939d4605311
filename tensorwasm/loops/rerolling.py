"""Loop re-rolling, which undoes LLVM's unrolling, and thread coarsening, which unrolls again in a way that suits a GPU.

LLVM unrolls `y[i] = f(x[i])` into an iteration that handles `i`, `i + 1`, `i + 2` and `i + 3`. With a thread for each
such iteration, neighbouring threads would be four elements apart. Re-rolling finds that the iteration is four *copies*
of one body, so that the kernel can run each copy as an iteration of its own, and neighbouring threads reach
neighbouring bytes.

The method is that of LLVM's former LoopReroll pass, done by value numbering. The *roots* of an iteration are its stores
and what it adds to each reduction. For a factor of n, every affine integer is moved on by k/n of its step, and the
iteration is numbered again for each k. The first copy's roots, moved on by k/n, must then get the numbers of the
roots of copy k, and every root must belong to exactly one copy.

The copies are independent if the iterations are. The run-time test keeps all accesses that meet within one step of each
other, and what is left of a step beside the other copies is one copy's share.

A thread's start and its pointers cost more than a light iteration does. A coarsened thread (Volkov and Demmel, 2008)
runs several iterations, a block of threads apart, with their instructions interleaved. It pays for its start once and
has all its loads in flight together, while neighbouring threads still reach neighbouring bytes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import accumulate, chain

from .. import abi
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I32, I64, INTEGER_OF_BYTES
from ..support.records import Record
from .plan import Plan

_FACTORS = (8, 4, 2)
_MAX_OFFSET = 1 << 20  # well within what an instruction holds

_Root = Inst | Value  # a store, or an addend of a reduction


class Rerolled(Record):
    """What the first of `factor` copies does. `build_rerolled` makes any copy from that."""

    factor: int
    insts: list[Inst]
    addends: list[list[list[Value]]]  # for each reduction, those of each copy
    affine: dict[Value, Polynomial]  # the integers that move by a step, and are computed afresh


def reroll(plan: Plan, may_be_whole: bool = False) -> Rerolled | None:
    """With `may_be_whole`, an iteration that is not unrolled counts as one copy, so that it can be coarsened."""
    function = plan.iteration.function
    if len(function.blocks) > 1 or function.has(ops.MemoryOp) or not _has_independent_copies(plan):
        return None
    # The stores come first, and then each reduction.
    roots: list[list[_Root]] = [[access.inst for access in plan.accesses if access.writes]]
    for reduction in plan.reductions:
        if (addends := reduction.addends(plan.iteration)) is None:
            return None
        roots.append([*addends])
    if not any(roots):
        return None
    for factor in (*_FACTORS, 1) if may_be_whole else _FACTORS:
        if all(len(own) % factor == 0 for own in roots) and (found := _Matcher(plan, factor).match(roots)):
            return found
    return None


def _has_independent_copies(plan: Plan) -> bool:
    """With no stores, or only the updates of one histogram, they are so whatever the addresses are."""
    if plan.groups is not None and plan.is_exact:
        return True
    kinds = {access.histogram for access in plan.accesses if access.writes}
    is_reshaped = plan.levels or plan.iteration.frame or plan.is_distributed or plan.is_split or plan.replayed
    return not is_reshaped and len(kinds) <= 1 and all(kinds)


class _Matcher:
    """Tries one factor."""

    def __init__(self, plan: Plan, factor: int) -> None:
        self.plan, self.factor = plan, factor
        self.insts = plan.iteration.function.entry.insts
        self._numbers: dict[Hashable, int] = {}
        self._in_copies: dict[Value, list[Polynomial]] = {}
        self._affine = {arg: found for inst in self.insts for arg in inst.args if (found := self._moved(arg, 0))}

    def match(self, roots: list[list[_Root]]) -> Rerolled | None:
        by_copy = self._split(roots) if self.factor > 1 else [roots]
        if not by_copy or (insts := self._slice(by_copy[0])) is None:
            return None
        by_reduction = list(zip(*by_copy, strict=True))[1:]
        addends = [[[root for root in own if isinstance(root, Value)] for own in copies] for copies in by_reduction]
        return Rerolled(self.factor, insts, addends, self._affine)

    def _split(self, roots: list[list[_Root]]) -> list[list[list[_Root]]] | None:
        """The roots of each copy."""
        numberings = [self._number_values(copy) for copy in range(self.factor)]
        by_kind = []
        for own in roots:
            if (dealt := _deal_out(own, numberings)) is None:
                return None
            by_kind.append(dealt)
        by_copy = [list(own) for own in zip(*by_kind, strict=True)]
        return by_copy if all(map(self._keeps_order, by_copy)) else None

    def _keeps_order(self, roots: list[list[_Root]]) -> bool:
        """A copy's accesses may meet. So its loads must come first, and its stores in the order of the first copy's."""
        if (insts := self._slice(roots)) is None:
            return False
        stores = [self.insts.index(store) for store in roots[0] if isinstance(store, Inst)]
        loads = [self.insts.index(inst) for inst in insts if isinstance(inst.op, ops.LoadUnified)]
        return stores == sorted(stores) and max(loads, default=-1) <= min(stores, default=len(self.insts))

    def _slice(self, roots: list[list[_Root]]) -> list[Inst] | None:
        """What the roots need, in order, back to the affine integers. None if they need any other carried value."""
        flat = [root for own in roots for root in own]
        values = [value for root in flat for value in (root.args if isinstance(root, Inst) else [root])]
        insts, leaves = backward_slice(values, self._affine, lambda _: True)
        if not all(map(self.plan.evolution.is_invariant, leaves)):
            return None
        wanted = {*insts, *flat}
        return [inst for inst in self.insts if inst in wanted]

    def _moved(self, value: Value, copy: int, offset: int = 0) -> Polynomial | None:
        """What an affine integer is so many copies later."""
        if value not in self._in_copies:
            self._in_copies[value] = self._in_each_copy(value)
        found = self._in_copies[value]
        if found and offset:
            return found[copy] + Polynomial.number(found[copy].width, offset)
        return found[copy] if found else None

    def _in_each_copy(self, value: Value) -> list[Polynomial]:
        affine = self.plan.evolution.affine(value)
        if not affine or not (fraction := affine.step.divided(self.factor)):
            return []
        return list(accumulate([fraction] * (self.factor - 1), initial=affine))

    def _number_values(self, copy: int) -> dict[_Root, int]:
        """A thing's number here is another's number for copy 0 if, so many copies later, it computes the same."""
        numbers: dict[_Root, int] = {}

        def of(value: Value, offset: int = 0) -> Hashable:
            return self._moved(value, copy, offset) or (numbers.get(value, value), offset)

        for inst in self.insts:
            op, operands = inst.op, [of(arg) for arg in inst.args]
            if isinstance(op, ops.MemoryAccess):
                op, operands[0] = op.but(offset=0, proven=0), of(inst.args[0], op.offset)
                op = op.but(elem=INTEGER_OF_BYTES[op.size]) if op.lanes == 1 else op
            elif isinstance(op, ops.Bitcast) and isinstance(inst.args[0].op, ops.LoadUnified):
                numbers[inst.result] = numbers[inst.args[0]]  # LLVM loads the first float of a vector as an integer
                continue
            is_symmetric = isinstance(op, (ops.VecAdd, ops.VecMul))
            key = op, frozenset(operands) if is_symmetric else tuple(operands)
            numbers[inst] = self._numbers.setdefault(key, len(self._numbers))
            if inst.results and not self.plan.evolution.is_invariant(inst.result):
                numbers[inst.result] = numbers[inst]
        return numbers


def _deal_out(roots: list[_Root], numberings: list[dict[_Root, int]]) -> list[list[_Root]] | None:
    """For each copy, its roots in the order of the first's. None unless each root goes to exactly one copy."""
    if any(root not in numberings[0] for root in roots):
        return None
    by_number = {numberings[0][root]: root for root in roots}
    successors = {numberings[1][root] for root in roots}
    first = [root for root in roots if numberings[0][root] not in successors]
    wanted = [[numbers[root] for root in first] for numbers in numberings]
    if len(by_number) < len(roots) or sorted(chain.from_iterable(wanted)) != sorted(by_number):
        return None
    return [[by_number[number] for number in own] for own in wanted]


def build_rerolled(
    plan: Plan,
    rerolled: Rerolled,
    proven: Mapping[Inst, ops.MemoryAccess] | None = None,
    coarsening: int = 1,
    is_for_team: bool = False,
) -> Function:
    """Like the iteration's function, with the number of the re-rolled iteration as one more parameter.

    `proven` has each access's op for a run of at least the plan's fewest trips, whose groups have passed their test.
    A team's coarsened iterations are its size apart, which is then the parameter before the number.
    """
    return _BodyBuilder(plan, rerolled, proven or {}, is_for_team).build(coarsening)


class _BodyBuilder:
    """A *slot* is one of the iterations of a coarsened thread."""

    def __init__(
        self, plan: Plan, rerolled: Rerolled, proven: Mapping[Inst, ops.MemoryAccess], is_for_team: bool
    ) -> None:
        self.plan, self.rerolled, self.proven = plan, rerolled, proven
        original = plan.iteration.function
        types = [*(param.type for param in original.params), *[I32] * is_for_team, I64]
        self.b = Builder(plan.iteration.module, Function("rerolled", types, original.results))
        *params, self.number = self.b.function.params
        self.spacing = params.pop() if is_for_team else constant(I32, abi.GRID_THREADS)
        self.scope = Scope(self.b, dict(zip(original.params, params, strict=True)))
        self.built: dict[tuple[Polynomial, int], Value] = {}  # by the slot
        self.places = self._find_places()

    def _find_places(self) -> dict[Inst, tuple[Polynomial, int]]:
        """For each access that moves by a step: an address that the loop really reaches, and an offset from there.

        Any other address might have wrapped. Accesses that are nearer to each other than the shortest run takes them
        share the lowest: with the top of the address space between them, that one would run into it.
        """
        together: defaultdict[tuple[int, Polynomial], list[tuple[Inst, Polynomial]]] = defaultdict(list)
        for inst in self.rerolled.insts:
            operand = self.rerolled.affine.get(inst.args[0]) if inst.args else None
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
        slots: list[dict[Value, Value]] = [{} for _ in range(coarsening)]
        for inst in self.rerolled.insts:
            b.offset, op = inst.offset, self.proven.get(inst, inst.op)
            for slot, values in enumerate(slots):
                if inst in self.places:
                    data = [self._value(arg, slot, values) for arg in inst.args[1:]]
                    address, offset = self._address(inst, slot, coarsening)
                    results = b.emit_all(op.but(offset=offset), address, *data)
                else:
                    results = b.emit_all(op, *(self._value(arg, slot, values) for arg in inst.args))
                values.update(zip(inst.results, results, strict=True))
        results = [constant(type, 0) for type in b.function.results]
        for reduction, (addends, *_) in zip(self.plan.reductions, self.rerolled.addends, strict=True):
            assert coarsening == 1
            own = [(addend, self._value(addend, 0, slots[0])) for addend in addends]
            for held, value in reduction.add_up(self.scope, own).items():
                results[held] = value
        b.return_(*results)
        return b.finish()

    def _value(self, value: Value, slot: int, values: dict[Value, Value]) -> Value:
        if value not in values and value in self.rerolled.affine:
            values[value] = self._at(self.rerolled.affine[value], slot)
        return values.get(value) or self.scope(value)

    def _address(self, inst: Inst, slot: int, coarsening: int) -> tuple[Value, int]:
        """The slots of an access share one pointer, since a block of threads has whole iterations."""
        address, offset = self.places[inst]
        gap = (address.step.as_number or 0) // self.rerolled.factor * (self.spacing.bits or 0)
        if not 0 < abs(gap) * coarsening <= _MAX_OFFSET:
            return self._at(address, slot), offset
        lowest = coarsening - 1 if gap < 0 else 0
        return self._at(address, lowest), offset + (slot - lowest) * gap

    def _at(self, affine: Polynomial, slot: int) -> Value:
        if (affine, slot) not in self.built:
            b, fraction = self.b, affine.step.divided(self.rerolled.factor)
            assert fraction
            start, step = (self.plan.evolution.evaluate(self.scope, part) for part in (affine.start, fraction))
            number, spacing = (b.resize(value, start.type) for value in (self.number, self.spacing))
            self.built[affine, slot] = b.add(b.mul(b.add(number, b.mul(spacing, slot)), step), start)
        return self.built[affine, slot]
