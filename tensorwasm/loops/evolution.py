"""How a loop's integers change from one iteration to the next. All of this is exact; `strides` only guesses."""

from __future__ import annotations

from ..analysis.polynomial import ITERATION, Polynomial, combine
from ..analysis.ranges import Range, Ranges
from ..analysis.slices import Scope, is_pure
from ..ir import ops
from ..ir.cfg import incoming_edges
from ..ir.core import Inst, Value, constant
from ..ir.types import BITS, I32, I64, ElemType
from .iteration import Carried, Iteration

_MAX_TERMS = 16
_MAX_DEGREE = 4
_MAX_SPREAD = 1 << 24  # of a value that is known only by its range
_WRAP = ops.Convert(ElemType.I32, ElemType.I64)


def can_rebuild(inst: Inst) -> bool:
    """The globals that an iteration sets have become its parameters."""
    return is_pure(inst) or isinstance(inst.op, ops.GlobalGet)


def invariants(iteration: Iteration) -> set[Value]:
    found = set(iteration.function.params).difference(iteration.varying, (c.param for c in iteration.carried))
    for inst in iteration.function.insts():
        if can_rebuild(inst) and all(arg.bits is not None or arg in found for arg in inst.args):
            found.update(inst.results)
    return found


class Evolution:
    """A snapshot. `steps` has the carried values that move by a fixed amount: a polynomial, or a vector to add.

    `increments` has what is added to each integer, in terms of the carried values and whatever else it depends on.
    """

    def __init__(self, iteration: Iteration) -> None:
        self.iteration = iteration
        self._invariants = invariants(iteration)
        self._ranges = Ranges(iteration.function)
        self.unknowns: list[Value] = [constant(I64, 0)]  # the first stands for the iteration
        self._numbers: dict[Value, int] = {}
        self._known: dict[Value, Polynomial] = {}
        self._bounded: dict[Value, tuple[Polynomial, Range] | None] = {}

        # First in terms of the parameters, to find their steps, and then in terms of the iteration.
        self._trace({c.param: self.unknown(c.param) for c in iteration.carried if c.param.type in (I32, I64)})
        self.increments = {
            carried: after - self.unknown(carried.param)
            for carried in iteration.carried
            if (after := self.polynomial(iteration[carried.next]))
        }
        self.steps = {carried: step for carried in iteration.carried if (step := self._step(carried))}
        moving = {
            carried.param: start + Polynomial.unknown(step.width, ITERATION) * step
            for carried, step in self.steps.items()
            if isinstance(step, Polynomial) and (start := self.polynomial(iteration[carried.start]))
        }
        self._trace(moving)
        if lagging := self._lagging():
            self.steps |= {carried: polynomial.step for carried, polynomial in lagging.items()}
            self._trace(moving | {carried.param: polynomial for carried, polynomial in lagging.items()})

    def _lagging(self) -> dict[Carried, Polynomial]:
        """Those that take over what another counter was. LLVM makes one of `i` where `i + 8` has an overflow check."""
        found = {}
        for carried in self.iteration.carried:
            after = carried not in self.steps and self.affine(self.iteration[carried.next])
            if after and after.step.terms and after.start - after.step == self.affine(self.iteration[carried.start]):
                found[carried] = after - after.step
        return found

    def is_invariant(self, value: Value) -> bool:
        return value.bits is not None or value in self._invariants

    def affine(self, value: Value) -> Polynomial | None:
        """The value as a start plus the iteration times a step."""
        found = self.bounded(value)
        return found[0] if found and found[1] == (0, 0) else None

    def bounded(self, value: Value) -> tuple[Polynomial, Range] | None:
        """The value as such a polynomial plus something in a known range, such as a table's index."""
        if value not in self._bounded:
            self._bounded[value] = self._bound(value)
        return self._bounded[value]

    def _bound(self, value: Value) -> tuple[Polynomial, Range] | None:
        polynomial = self.polynomial(value)
        if not polynomial or not polynomial.is_affine:
            return None
        terms, low, high = [], 0, 0
        for monomial, coefficient in polynomial.signed_terms():
            if all(self.is_invariant(self.unknowns[unknown]) for unknown in monomial):
                terms.append((monomial, coefficient))
            elif len(monomial) > 1:
                return None
            else:
                ends = [coefficient * end for end in self._ranges[self.unknowns[monomial[0]]]]
                low, high = low + min(ends), high + max(ends)
        return (Polynomial.of(polynomial.width, terms), (low, high)) if max(-low, high) <= _MAX_SPREAD else None

    def evaluate(self, scope: Scope, polynomial: Polynomial) -> Value:
        """Builds a polynomial that is free of the iteration."""
        b, type = scope.b, I32 if polynomial.width == 32 else I64
        total = constant(type, 0)
        for monomial, coefficient in reversed(polynomial.terms):
            product = constant(type, coefficient)
            for unknown in monomial:
                product = b.mul(b.resize(scope(self.unknowns[unknown]), type), product)
            total = b.add(total, product)
        return total

    def at(self, scope: Scope, carried: Carried, number: Value) -> Value:
        """What a value in `steps` is when the iteration of that number starts."""
        return self.moved(scope, carried, scope(self.iteration[carried.start]), number)

    def moved(self, scope: Scope, carried: Carried, start: Value, times: Value) -> Value:
        b, step = scope.b, self.steps[carried]
        if isinstance(step, Polynomial):
            return b.add(b.mul(b.resize(times, start.type), self.evaluate(scope, step)), start)
        elem, addend = step
        lanes, repeats = 16 // elem.bytes, b.emit(ops.Splat(elem), b.resize(times, elem.scalar))
        return b.emit(ops.VecFma(elem, lanes), repeats, scope(addend), start)

    def looks_below(self, polynomial: Polynomial, limit: int) -> bool:
        """A guess, for what is not worth a guard: a small constant, or the masked count of a remainder loop."""
        bound = 0
        for monomial, coefficient in polynomial.signed_terms():
            for unknown in monomial:
                coefficient *= max(map(abs, self._ranges[self.unknowns[unknown]]))
            bound += abs(coefficient)
        return bound < limit

    def _step(self, carried: Carried) -> Polynomial | tuple[ElemType, Value] | None:
        value = self.iteration[carried.next]
        if value.type in (I32, I64):
            step = self.increments.get(carried)
            return step if step and all(self.is_invariant(self.unknowns[n]) for n in step.unknowns) else None
        if value.inst and isinstance(value.op, ops.VecAdd) and not value.op.elem.is_float:
            for param, addend in (value.inst.args, value.inst.args[::-1]):
                if param is carried.param and self.is_invariant(addend):
                    return value.op.elem, addend
        return None

    def _trace(self, carried: dict[Value, Polynomial]) -> None:
        function, self._bounded = self.iteration.function, {}
        self._known = {p: self.unknown(p) for p in function.params if p in self._invariants and p.type in (I32, I64)}
        self._known |= carried
        incoming = incoming_edges(function.blocks)
        for block in function.blocks:
            for index, param in enumerate(block.params if incoming[block] else ()):
                merged = {self.polynomial(edge.args[index]) for _, edge in incoming[block]}
                self._note(param, merged.pop() if len(merged) == 1 else None)
            for inst in block.insts:
                if inst.results and inst.result.type in (I32, I64):
                    self._note(inst.result, self._result(inst))

    def _result(self, inst: Inst) -> Polynomial | None:
        if inst.op == _WRAP:
            wide = self.polynomial(inst.args[0])
            return wide and Polynomial.of(32, wide.terms)
        if not isinstance(inst.op, ops.Lanewise) or len(inst.args) != 2:
            return None
        operation, (left, right) = inst.op.operation, map(self.polynomial, inst.args)
        if (
            operation == "or"
            and left
            and right
            and (self._fits_below(left, inst.args[1]) or self._fits_below(right, inst.args[0]))
        ):
            operation = "add"  # LLVM writes `or` for an addition that cannot carry
        if not left and operation in ("shl", "mul") and right and (factor := right.as_number):
            lost_bits = factor % inst.op.elem.bits if operation == "shl" else self._low_zeros(right)
            left = self._complement(inst.args[0], lost_bits)
        result = combine(operation, left, right, inst.op.elem.bits) or self._complement(inst.result)
        return result if result and result.is_within(_MAX_TERMS, _MAX_DEGREE) else None

    def _complement(self, value: Value, lost_bits: int = 0) -> Polynomial | None:
        """LLVM writes `xor` for a subtraction that cannot borrow, with zeros in the top bits that a product loses."""
        match value:
            case Value(ops.Binary(kind="xor"), [operand, Value(bits=int(mask))]) if found := self.polynomial(operand):
                if ~mask % 2 ** (found.width - lost_bits) < 1 << self._low_zeros(found):
                    return Polynomial.number(found.width, mask) - found
        return None

    def _fits_below(self, polynomial: Polynomial, other: Value) -> bool:
        low, high = self._ranges[other]
        return low >= 0 and high < 1 << self._low_zeros(polynomial)

    def _note(self, value: Value, polynomial: Polynomial | None) -> None:
        if polynomial:
            self._known[value] = polynomial
        elif value.type in (I32, I64) and (value in self._invariants or self._spread(value) <= _MAX_SPREAD):
            self._known[value] = self.unknown(value)

    def _spread(self, value: Value) -> int:
        low, high = self._ranges[value]
        return high - low

    def polynomial(self, value: Value) -> Polynomial | None:
        if value.bits is not None and value.type in (I32, I64):
            return Polynomial.number(BITS[value.type], value.bits)
        return self._known.get(value)

    def unknown(self, value: Value) -> Polynomial:
        if value not in self._numbers:
            self._numbers[value] = len(self.unknowns)
            self.unknowns.append(value)
        return Polynomial.unknown(BITS[value.type], self._numbers[value])

    def _low_zeros(self, polynomial: Polynomial) -> int:
        def of_term(monomial: tuple[int, ...], coefficient: int) -> int:
            factors = [coefficient, *(_mask(self.unknowns[unknown]) for unknown in monomial)]
            return sum(max((factor & -factor).bit_length() - 1, 0) for factor in factors)

        return min((of_term(*term) for term in polynomial.terms), default=polynomial.width)


def _mask(value: Value) -> int:
    """The bits that may be set."""
    inst = value.inst
    if inst and isinstance(inst.op, ops.Binary) and inst.op.kind == "and" and inst.args[1].bits is not None:
        return inst.args[1].bits
    return (1 << BITS[value.type]) - 1
