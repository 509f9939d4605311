"""Reduces a goal about every thread and iteration to a predicate on the launch, by Fourier-Motzkin elimination.

A goal is a polynomial that should be at least zero. Its last unknown is eliminated by subtracting a multiple of a
constraint that cancels it: if what is left is at least zero, so was the goal. For example, the constraint
`n - 1 - i` turns the goal `size - y - 4*i - 4` into `size - y - 4*n`, which the host can test. A multiplier may be a
polynomial, whose sign is then a further goal. Goals are tightened over the integers, as in Pugh's Omega test.

The choice of constraint can only lose a proof, never make a wrong one. So each that fits is tried, and the host
accepts any of them. A goal that is still open when the budget runs out gives None, and its check stays.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator

from ..analysis.polynomial import EXACT, Polynomial
from ..ir.core import Block
from .constraints import ONE, Case, Constraint, Constraints, Known
from .predicates import ALWAYS, Predicate, Predicates
from .symbols import is_workable, number

_MOST_STEPS = 4000  # for a kernel; what is left unproved then keeps its checks
_MOST_DEPTH = 40
_MOST_TRIED = 3  # of the constraints on the way, for one unknown
_FAR = 1 << 26  # a test that needs the launch to make up for more than this would all but never pass


class Prover:
    def __init__(self, constraints: Constraints) -> None:
        self.constraints = constraints
        self.symbols = constraints.symbols
        self.predicates = Predicates()
        self._proved: dict[tuple[Polynomial, Known], Predicate] = {}
        self._valid: dict[Constraint, Predicate] = {}
        self._steps = self._depth = 0

    def rely_on(self, goals: Iterable[Polynomial], block: Block) -> bool:
        """Says whether the launch can be tested for all of them, and if so has it tested."""
        return self.require(self.all(goals, self.constraints.at[block]), block)

    def require(self, predicate: Predicate, block: Block) -> bool:
        """It need not hold in a launch that never gets there."""
        return self.predicates.require(self._unless_unreached(predicate, self.constraints.at[block]))

    def all(self, goals: Iterable[Polynomial], known: Known) -> Predicate:
        return self.predicates.all(self.at_least_zero(goal, known) for goal in goals)

    def at_least_zero(self, goal: Polynomial, known: Known) -> Predicate:
        if goal.last_unknown < 0:
            return ALWAYS if goal.constant_term >= 0 else None
        is_far = any(monomial and coefficient <= -_FAR for monomial, coefficient in goal.terms)
        if is_far or not is_workable(goal := _tightened(goal)):
            return None
        if self.symbols.is_known_at_launch(goal):
            return self._at_launch(goal)
        key = goal, tuple(constraint for constraint in known if constraint.holds.last_unknown <= goal.last_unknown)
        if key not in self._proved and self._steps < _MOST_STEPS and self._depth < _MOST_DEPTH:
            self._steps, self._depth = self._steps + 1, self._depth + 1
            self._proved[key] = self.predicates.any(self._eliminations(*key))
            self._depth -= 1
        return self._proved.get(key)

    def multiple(self, polynomial: Polynomial, divisor: int, depth: int = 0) -> Predicate:
        """The polynomial itself is meant, and not its value."""
        rest = Polynomial.of(EXACT, (term for term in polynomial.terms if term[1] % divisor))
        if self.symbols.is_known_at_launch(rest):
            return self.predicates.multiple(rest, divisor)
        is_affordable = self._steps < _MOST_STEPS and depth <= _MOST_DEPTH // 4 and is_workable(rest)
        if not is_affordable or not (parts := rest.split(rest.last_unknown)):
            return None
        slope, others = parts
        self._steps += 1
        # A merge is only congruent to what it merges.
        cases = self.constraints.cases(rest.last_unknown, ()) if (1 << 32) % divisor == 0 else []
        simpler = [(slope * case.equals + others, case.known) for case in cases] or [(slope, ()), (others, ())]
        return self.predicates.all(
            self._unless_unreached(self.multiple(p, divisor, depth + 1), at) for p, at in simpler
        )

    def _unless_unreached(self, predicate: Predicate, known: Known) -> Predicate:
        """The predicate, or that the launch's values alone keep every thread from a place."""
        if predicate in (None, ALWAYS):
            return predicate
        fixed = (
            constraint
            for constraint in known
            if self.symbols.is_known_at_launch(constraint.holds) and not constraint.is_guess
        )
        denials = ((constraint, -constraint.holds - ONE) for constraint in fixed)
        refutations = (
            self.predicates.all((self._validity(constraint), self.predicates.at_least_zero(_tightened(denial))))
            for constraint, denial in denials
            if self.symbols.bounds_at_launch(denial)[1] >= 0
        )
        return self.predicates.any((predicate, *refutations))

    def _at_launch(self, goal: Polynomial) -> Predicate:
        lowest, highest = self.symbols.bounds_at_launch(goal)
        if lowest >= 0:
            return ALWAYS
        coefficients = [coefficient for _, coefficient in goal.terms]
        if highest < 0 or max(coefficients) < 0 or min(coefficients) <= -_FAR:
            return None
        return self.predicates.at_least_zero(goal)

    def _validity(self, constraint: Constraint) -> Predicate:
        if not constraint.premises:
            return ALWAYS
        if constraint not in self._valid:
            multiples = (
                self.multiple(premise, constraint.divisor) for premise in constraint.premises if constraint.divisor > 1
            )
            predicate = self.predicates.all((self.all(constraint.premises, constraint.known), *multiples))
            self._valid[constraint] = None if constraint.is_guess and predicate != ALWAYS else predicate
        return self._valid[constraint]

    def _eliminations(self, goal: Polynomial, known: Known) -> Iterator[Predicate]:
        index = goal.last_unknown
        if not (parts := goal.split(index)):
            return
        slope, rest = parts
        rises = slope.looks_positive

        def fitting(constraints: Iterable[Constraint]) -> Iterator[tuple[Constraint, Polynomial]]:
            for constraint in constraints:
                if (
                    constraint.holds.last_unknown == index
                    and constraint.slope
                    and constraint.slope.looks_positive == rises
                ):
                    yield constraint, constraint.slope

        on_the_way = itertools.islice(fitting(reversed(known)), _MOST_TRIED)
        for constraint, its_slope in (*fitting(self.constraints.about(index)), *on_the_way):
            yield self.predicates.all(self._steps_with(constraint, _weights(slope, its_slope), goal, known))
        if cases := self.constraints.cases(index, known):
            yield self.predicates.all(self._in_case(case, slope * case.equals + rest, known) for case in cases)
        elif self.symbols.unknowns[index].value:
            yield from itertools.islice(self._exchanges(goal, known), 1)

    def _in_case(self, case: Case, goal: Polynomial, known: Known) -> Predicate:
        predicate = self.all((goal, *case.premises), tuple(dict.fromkeys(known + case.known)))
        return self._unless_unreached(
            predicate, tuple(constraint for constraint in case.known if constraint not in known)
        )

    def _exchanges(self, goal: Polynomial, known: Known) -> Iterator[Predicate]:
        """Puts the last unknown in place of an earlier one that it bounds, as for `thread + stride` in a tree."""
        index = goal.last_unknown
        for constraint in reversed(known):
            earlier = max(constraint.holds.unknowns - {index}, default=-1)
            if constraint.holds.last_unknown != index or earlier < self.symbols.first_varying:
                continue
            ours, its = goal.split(earlier), constraint.holds.split(earlier)
            if ours and its and ours[0].terms and ours[0].looks_positive == its[0].looks_positive:
                yield self.predicates.all(self._steps_with(constraint, _weights(ours[0], its[0]), goal, known))

    def _steps_with(
        self, constraint: Constraint, weights: tuple[Polynomial, Polynomial], goal: Polynomial, known: Known
    ) -> Iterator[Predicate]:
        """A whole number whose positive multiple is above minus the factor is at least zero."""
        factor, weight = weights
        if factor == ONE:
            yield self.at_least_zero(goal - weight * constraint.holds, known)
        else:
            yield self.at_least_zero(factor * goal - weight * constraint.holds + factor - ONE, known)
            yield self.at_least_zero(factor - ONE, known)
        yield self.at_least_zero(weight, known)
        yield self._validity(constraint)
        if constraint.skips_first_iteration:
            yield self.at_least_zero(goal.substituted(constraint.holds.last_unknown, number(0)), known)


def _weights(slope: Polynomial, constraint_slope: Polynomial) -> tuple[Polynomial, Polynomial]:
    """What to multiply a goal and a constraint by, to make their slopes equal. Both should be positive."""
    if not slope.looks_positive:
        slope, constraint_slope = -slope, -constraint_slope
    if constraint_slope == ONE:  # as for most
        return ONE, slope
    terms = slope.terms + constraint_slope.terms
    common = math.gcd(*(coefficient for _, coefficient in terms))
    shared = [u for u in sorted(constraint_slope.unknowns) if all(u in monomial for monomial, _ in terms)]

    def reduced(polynomial: Polynomial) -> Polynomial:
        kept = (
            (tuple(u for at, u in enumerate(m) if u not in shared or m.index(u) < at), c) for m, c in polynomial.terms
        )
        return Polynomial.of(EXACT, ((monomial, coefficient // common) for monomial, coefficient in kept))

    return reduced(constraint_slope), reduced(slope)


def _tightened(goal: Polynomial) -> Polynomial:
    """The same goal in its lowest terms. Its unknowns are whole numbers, so the constant is rounded down."""
    common = math.gcd(*(coefficient for monomial, coefficient in goal.terms if monomial))
    return goal if common <= 1 else Polynomial.of(EXACT, ((monomial, c // common) for monomial, c in goal.terms))
