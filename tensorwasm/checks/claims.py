"""Collects the tests of a launch's values that proofs rest on. A claim is a test's number, or None for "never"."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..abi.launch_tests import Derived, LaunchTest, LaunchTests, places_in
from ..analysis.flows import closure
from ..analysis.polynomial import Polynomial
from ..support.records import changed

Claim = int | None
ALWAYS = 0


class Claims:
    def __init__(self) -> None:
        self._numbers = {LaunchTest("all"): ALWAYS}
        self._required: list[int] = []

    def require(self, claim: Claim) -> bool:
        """Makes it a condition of the launch, unless it never holds."""
        if claim is not None:
            self._required.append(claim)
        return claim is not None

    def _add(self, test: LaunchTest) -> int:
        return self._numbers.setdefault(test, len(self._numbers))

    def at_least_zero(self, polynomial: Polynomial) -> Claim:
        return self._add(LaunchTest("at_least_zero", terms=polynomial.terms))

    def multiple(self, polynomial: Polynomial, divisor: int) -> Claim:
        terms = tuple((monomial, c % divisor) for monomial, c in polynomial.terms if c % divisor)
        if not any(monomial for monomial, _ in terms):
            return None if terms else ALWAYS
        return self._add(LaunchTest("multiple", terms=terms, divisor=divisor))

    def all(self, claims: Iterable[Claim]) -> Claim:
        """It stops taking claims at the first that never holds."""
        parts: dict[int, None] = {}
        for claim in claims:
            if claim is None:
                return None
            if claim != ALWAYS:
                parts[claim] = None
        return self._add(LaunchTest("all", tuple(parts))) if len(parts) > 1 else next(iter(parts), ALWAYS)

    def any(self, claims: Iterable[Claim]) -> Claim:
        """It stops taking claims at the first that always holds."""
        parts: dict[int, None] = {}
        for claim in claims:
            if claim == ALWAYS:
                return ALWAYS
            if claim is not None:
                parts[claim] = None
        return self._add(LaunchTest("any", tuple(parts))) if len(parts) > 1 else next(iter(parts), None)

    def table(self, derived: Sequence[Derived]) -> LaunchTests:
        """The tests that the required claims need, numbered afresh, and the values that those need."""
        claim = self.all(self._required)
        assert claim is not None
        tests = list(self._numbers)
        needed = sorted(closure([claim], {number: test.parts for number, test in enumerate(tests)}))
        place = {number: position for position, number in enumerate(needed)}
        kept = tuple(changed(tests[n], parts=tuple(place[part] for part in tests[n].parts)) for n in needed)
        sources = {value.place: places_in(*value.operands) for value in derived}
        used = closure(places_in(*(test.terms for test in kept)), sources)
        return LaunchTests(kept, tuple(value for value in derived if value.place in used))
