"""Turns a goal about every thread and turn into a claim about the launch, by eliminating unknowns, the last first.

To eliminate one is to subtract a multiple of a fact that cancels it: if what is left is at least zero, so was the goal.
The choice of fact can only lose a proof, never make a wrong one. So each that fits is tried, and the host takes any.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator

from ..analysis.polynomial import EXACT, Polynomial
from ..ir.core import Block
from .claims import ALWAYS, Claim, Claims
from .facts import ONE, Case, Fact, Facts, Known
from .symbols import is_workable, number

_MOST_STEPS = 4000  # for a kernel; what is left unproved then keeps its checks
_MOST_DEPTH = 40
_MOST_TRIED = 3  # of the facts on the way, for one unknown
_FAR = 1 << 26  # a test that needs the launch to make up for more than this would all but never pass


class Prover:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.symbols = facts.symbols
        self.claims = Claims()
        self._proved: dict[tuple[Polynomial, Known], Claim] = {}
        self._valid: dict[Fact, Claim] = {}
        self._steps = self._depth = 0

    def rely_on(self, goals: Iterable[Polynomial], block: Block) -> bool:
        """Says whether the launch can be tested for all of them, and if so has it tested."""
        return self.require(self.all(goals, self.facts.at[block]), block)

    def require(self, claim: Claim, block: Block) -> bool:
        """It need not hold in a launch that never gets there."""
        return self.claims.require(self._unless_unreached(claim, self.facts.at[block]))

    def all(self, goals: Iterable[Polynomial], known: Known) -> Claim:
        return self.claims.all(self.at_least_zero(goal, known) for goal in goals)

    def at_least_zero(self, goal: Polynomial, known: Known) -> Claim:
        if goal.last_unknown < 0:
            return ALWAYS if goal.constant_term >= 0 else None
        is_far = any(monomial and coefficient <= -_FAR for monomial, coefficient in goal.terms)
        if is_far or not is_workable(goal := _tightened(goal)):
            return None
        if self.symbols.is_known_at_launch(goal):
            return self._at_launch(goal)
        key = goal, tuple(fact for fact in known if fact.holds.last_unknown <= goal.last_unknown)
        if key not in self._proved and self._steps < _MOST_STEPS and self._depth < _MOST_DEPTH:
            self._steps, self._depth = self._steps + 1, self._depth + 1
            self._proved[key] = self.claims.any(self._eliminations(*key))
            self._depth -= 1
        return self._proved.get(key)

    def multiple(self, polynomial: Polynomial, divisor: int, depth: int = 0) -> Claim:
        """The polynomial itself is meant, and not its value."""
        rest = Polynomial.of(EXACT, (term for term in polynomial.terms if term[1] % divisor))
        if self.symbols.is_known_at_launch(rest):
            return self.claims.multiple(rest, divisor)
        is_affordable = self._steps < _MOST_STEPS and depth <= _MOST_DEPTH // 4 and is_workable(rest)
        if not is_affordable or not (parts := rest.split(rest.last_unknown)):
            return None
        slope, others = parts
        self._steps += 1
        # A merge is only congruent to what it merges.
        cases = self.facts.cases(rest.last_unknown, ()) if (1 << 32) % divisor == 0 else []
        simpler = [(slope * case.equals + others, case.known) for case in cases] or [(slope, ()), (others, ())]
        return self.claims.all(self._unless_unreached(self.multiple(p, divisor, depth + 1), at) for p, at in simpler)

    def _unless_unreached(self, claim: Claim, known: Known) -> Claim:
        """The claim, or that the launch's values alone keep every thread from a place."""
        if claim in (None, ALWAYS):
            return claim
        fixed = (fact for fact in known if self.symbols.is_known_at_launch(fact.holds) and not fact.is_guess)
        denials = ((fact, -fact.holds - ONE) for fact in fixed)
        refutations = (
            self.claims.all((self._validity(fact), self.claims.at_least_zero(_tightened(denial))))
            for fact, denial in denials
            if self.symbols.bounds_at_launch(denial)[1] >= 0
        )
        return self.claims.any((claim, *refutations))

    def _at_launch(self, goal: Polynomial) -> Claim:
        lowest, highest = self.symbols.bounds_at_launch(goal)
        if lowest >= 0:
            return ALWAYS
        coefficients = [coefficient for _, coefficient in goal.terms]
        if highest < 0 or max(coefficients) < 0 or min(coefficients) <= -_FAR:
            return None
        return self.claims.at_least_zero(goal)

    def _validity(self, fact: Fact) -> Claim:
        if not fact.premises:
            return ALWAYS
        if fact not in self._valid:
            multiples = (self.multiple(premise, fact.divisor) for premise in fact.premises if fact.divisor > 1)
            claim = self.claims.all((self.all(fact.premises, fact.known), *multiples))
            self._valid[fact] = None if fact.is_guess and claim != ALWAYS else claim
        return self._valid[fact]

    def _eliminations(self, goal: Polynomial, known: Known) -> Iterator[Claim]:
        index = goal.last_unknown
        if not (parts := goal.split(index)):
            return
        slope, rest = parts
        rises = slope.looks_positive

        def fitting(facts: Iterable[Fact]) -> Iterator[tuple[Fact, Polynomial]]:
            for fact in facts:
                if fact.holds.last_unknown == index and fact.slope and fact.slope.looks_positive == rises:
                    yield fact, fact.slope

        on_the_way = itertools.islice(fitting(reversed(known)), _MOST_TRIED)
        for fact, its_slope in (*fitting(self.facts.about(index)), *on_the_way):
            yield self.claims.all(self._steps_with(fact, _weights(slope, its_slope), goal, known))
        if cases := self.facts.cases(index, known):
            yield self.claims.all(self._in_case(case, slope * case.equals + rest, known) for case in cases)
        elif self.symbols.unknowns[index].value:
            yield from itertools.islice(self._exchanges(goal, known), 1)

    def _in_case(self, case: Case, goal: Polynomial, known: Known) -> Claim:
        claim = self.all((goal, *case.premises), tuple(dict.fromkeys(known + case.known)))
        return self._unless_unreached(claim, tuple(fact for fact in case.known if fact not in known))

    def _exchanges(self, goal: Polynomial, known: Known) -> Iterator[Claim]:
        """Puts the last unknown in place of an earlier one that it bounds, as for `thread + stride` in a tree."""
        index = goal.last_unknown
        for fact in reversed(known):
            earlier = max(fact.holds.unknowns - {index}, default=-1)
            if fact.holds.last_unknown != index or earlier < self.symbols.first_varying:
                continue
            ours, its = goal.split(earlier), fact.holds.split(earlier)
            if ours and its and ours[0].terms and ours[0].looks_positive == its[0].looks_positive:
                yield self.claims.all(self._steps_with(fact, _weights(ours[0], its[0]), goal, known))

    def _steps_with(
        self, fact: Fact, weights: tuple[Polynomial, Polynomial], goal: Polynomial, known: Known
    ) -> Iterator[Claim]:
        """A whole number whose positive multiple is above minus the factor is at least zero."""
        factor, weight = weights
        if factor == ONE:
            yield self.at_least_zero(goal - weight * fact.holds, known)
        else:
            yield self.at_least_zero(factor * goal - weight * fact.holds + factor - ONE, known)
            yield self.at_least_zero(factor - ONE, known)
        yield self.at_least_zero(weight, known)
        yield self._validity(fact)
        if fact.skips_first_turn:
            yield self.at_least_zero(goal.substituted(fact.holds.last_unknown, number(0)), known)


def _weights(slope: Polynomial, fact_slope: Polynomial) -> tuple[Polynomial, Polynomial]:
    """What to multiply a goal and a fact by, to make their slopes equal. Both should be positive."""
    if not slope.looks_positive:
        slope, fact_slope = -slope, -fact_slope
    if fact_slope == ONE:  # as for most
        return ONE, slope
    terms = slope.terms + fact_slope.terms
    common = math.gcd(*(coefficient for _, coefficient in terms))
    shared = [u for u in sorted(fact_slope.unknowns) if all(u in monomial for monomial, _ in terms)]

    def reduced(polynomial: Polynomial) -> Polynomial:
        kept = (
            (tuple(u for at, u in enumerate(m) if u not in shared or m.index(u) < at), c) for m, c in polynomial.terms
        )
        return Polynomial.of(EXACT, ((monomial, coefficient // common) for monomial, coefficient in kept))

    return reduced(fact_slope), reduced(slope)


def _tightened(goal: Polynomial) -> Polynomial:
    """The same goal in its lowest terms. Its unknowns are whole numbers, so the constant is rounded down."""
    common = math.gcd(*(coefficient for monomial, coefficient in goal.terms if monomial))
    return goal if common <= 1 else Polynomial.of(EXACT, ((monomial, c // common) for monomial, c in goal.terms))
