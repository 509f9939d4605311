"""Scalar evolution as the paralleliser asks for it: how values change from one iteration of its loop to the next.

A value is *affine* if it is a start plus the number of the iteration times a step, where the loop changes neither. A
carried value that is affine is an induction variable: each thread can work it out from the number of its iteration.
"""

from __future__ import annotations

from functools import cached_property

from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.ranges import Range
from ..analysis.scalar_evolution import INTEGERS, ScalarEvolution
from ..analysis.slices import Scope, is_pure
from ..ir import ops
from ..ir.core import Inst, Value
from ..ir.types import ElemType
from .iteration import Carried, Iteration

_MAX_SPREAD = 1 << 24  # of a value that is known only by its range

Step = Polynomial | tuple[ElemType, Value]  # or a vector to add


def can_rebuild(inst: Inst) -> bool:
    """The globals that an iteration sets have become its parameters."""
    return is_pure(inst) or isinstance(inst.op, ops.GlobalGet)


def invariants(iteration: Iteration) -> set[Value]:
    found = set(iteration.function.params).difference(iteration.varying, (c.param for c in iteration.carried))
    for inst in iteration.function.insts():
        for arg in inst.args:
            if arg.bits is None and arg not in found:
                break
        else:
            if can_rebuild(inst):
                found.update(inst.results)
    return found


class Evolution(ScalarEvolution):
    """It holds until the iteration is changed. `steps` has the induction variables.

    The unknowns -1, -2 and so on are the iteration's `varying` parameters, in order.
    """

    def __init__(self, iteration: Iteration) -> None:
        self.iteration = iteration
        self._invariants = invariants(iteration)
        carried = {each.param: (iteration[each.start], iteration[each.next]) for each in iteration.carried}
        super().__init__(iteration.function, carried, self._invariants)
        for param in iteration.varying:
            self.unknowns.number(param)
        self._bounded: dict[Value, tuple[Polynomial, Range] | None] = {}
        self.steps = {carried: step for carried in iteration.carried if (step := self._step(carried))}

    @property
    def unsteady(self) -> list[Carried]:
        """The carried values that are no induction variables."""
        return [carried for carried in self.iteration.carried if carried not in self.steps]

    @cached_property
    def increments(self) -> dict[Carried, Polynomial]:
        """What is added to each carried integer, in terms of the carried values and whatever else it depends on."""
        integers = (carried for carried in self.iteration.carried if carried.param.type in INTEGERS)
        return {carried: found for carried in integers if (found := self.increment(carried.param))}

    def is_invariant(self, value: Value) -> bool:
        return value.bits is not None or value in self._invariants

    def affine(self, value: Value) -> Polynomial | None:
        found = self.bounded(value)
        return found[0] if found and found[1] == (0, 0) else None

    def bounded(self, value: Value) -> tuple[Polynomial, Range] | None:
        """The value as an affine part plus something in a known range, such as a table's index."""
        if value not in self._bounded:
            self._bounded[value] = self._bound(self[value]) if value.type in INTEGERS else None
        return self._bounded[value]

    def _bound(self, polynomial: Polynomial) -> tuple[Polynomial, Range] | None:
        if not polynomial.is_affine:
            return None
        if not polynomial.varies:
            return polynomial, (0, 0)
        terms, low, high = [], 0, 0
        for monomial, coefficient in polynomial.signed_terms():
            if not monomial or monomial[0] >= ITERATION:
                terms.append((monomial, coefficient))
            elif len(monomial) == 1 and isinstance(value := self.unknowns[monomial[0]], Value):
                ends = [coefficient * end for end in self.ranges[value]]
                low, high = low + min(ends), high + max(ends)
            else:
                return None
        return (Polynomial.of(polynomial.width, terms), (low, high)) if max(-low, high) <= _MAX_SPREAD else None

    def at(self, scope: Scope, carried: Carried, number: Value) -> Value:
        """What an induction variable is when the iteration of that number starts."""
        return self.moved(scope, carried, scope(self.iteration[carried.start]), number)

    def moved(self, scope: Scope, carried: Carried, start: Value, times: Value) -> Value:
        b, step = scope.b, self.steps[carried]
        if isinstance(step, Polynomial):
            return b.add(b.mul(b.resize(times, start.type), self.evaluate(scope, step)), start)
        elem, addend = step
        lanes, repeats = 16 // elem.bytes, b.emit(ops.Splat(elem), b.resize(times, elem.scalar))
        return b.emit(ops.VecFma(elem, lanes), repeats, scope(addend), start)

    def value_at(self, scope: Scope, affine: Polynomial, number: Value) -> Value:
        start, step = (self.evaluate(scope, part) for part in (affine.start, affine.step))
        return scope.b.add(scope.b.mul(scope.b.resize(number, start.type), step), start)

    def looks_below(self, polynomial: Polynomial, limit: int) -> bool:
        """A guess, for what is not worth a guard: a small constant, or the masked count of a remainder loop."""
        bound = 0
        for monomial, coefficient in polynomial.signed_terms():
            for unknown in monomial:
                coefficient *= max(map(abs, self.ranges[self.unknowns.value(unknown)]))
            bound += abs(coefficient)
        return bound < limit

    def _step(self, carried: Carried) -> Step | None:
        if carried.param.type in INTEGERS:
            found = self[carried.param]
            return None if found.varies else found.step
        match self.iteration[carried.next]:
            case Value(ops.VecAdd(elem), operands) if not elem.is_float:
                for param, addend in (operands, operands[::-1]):
                    if param is carried.param and self.is_invariant(addend):
                        return elem, addend
        return None
