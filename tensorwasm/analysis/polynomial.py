"""Polynomials in numbered unknowns, modulo 2**width or exact."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

from ..ir.core import signed

Monomial = tuple[int, ...]  # the sorted numbers of its unknowns
ITERATION = 0  # the unknown that counts a parallel loop's iterations
EXACT = 0  # as a width: no modulus
_COEFFICIENT = itemgetter(1)  # of a term
_ONE = (((), 1),)  # as terms


@dataclass(unsafe_hash=True)  # never changed, but a frozen one takes twice as long to make
class Polynomial:
    width: int
    terms: tuple[tuple[Monomial, int], ...]  # sorted, and no coefficient is zero

    @staticmethod
    def of(width: int, terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
        totals: dict[Monomial, int] = {}
        mask = (1 << width) - 1 if width else -1
        for monomial, coefficient in terms:
            totals[monomial] = (totals.get(monomial, 0) + coefficient) & mask
        return Polynomial(width, tuple(sorted(filter(_COEFFICIENT, totals.items()))))

    @staticmethod
    def number(width: int, value: int) -> Polynomial:
        value = value % (1 << width) if width else value
        return Polynomial(width, (((), value),) if value else ())

    @staticmethod
    def unknown(width: int, number: int) -> Polynomial:
        return Polynomial(width, (((number,), 1),))

    def __add__(self, other: Polynomial) -> Polynomial:
        if len(other.terms) == 1 and not other.terms[0][0]:  # most sums only add a number
            return self._plus(other.terms[0][1])
        return self._plus_multiple(other, 1) if other.terms else self

    def __sub__(self, other: Polynomial) -> Polynomial:
        if len(other.terms) == 1 and not other.terms[0][0]:
            return self._plus(-other.terms[0][1])
        return self._plus_multiple(other, -1) if other.terms else self

    def _plus(self, number: int) -> Polynomial:
        rest = self.terms
        if rest and not rest[0][0]:
            number, rest = number + rest[0][1], rest[1:]
        number = number % (1 << self.width) if self.width else number
        return Polynomial(self.width, (((), number), *rest) if number else rest)

    def _plus_multiple(self, other: Polynomial, factor: int) -> Polynomial:
        totals = dict(self.terms)
        mask = (1 << self.width) - 1 if self.width else -1
        for monomial, coefficient in other.terms:
            if total := (totals.pop(monomial, 0) + factor * coefficient) & mask:
                totals[monomial] = total
        return Polynomial(self.width, tuple(sorted(totals.items())))

    def __neg__(self) -> Polynomial:
        mask = (1 << self.width) - 1 if self.width else -1
        return Polynomial(self.width, tuple([(monomial, -c & mask) for monomial, c in self.terms]))

    def __mul__(self, other: Polynomial) -> Polynomial:
        if self.terms == _ONE and self.width == other.width:
            return other
        if len(other.terms) == 1 and not other.terms[0][0]:  # the terms stay in order
            mask, factor = (1 << self.width) - 1 if self.width else -1, other.terms[0][1]
            return Polynomial(self.width, tuple([(m, c * factor & mask) for m, c in self.terms if c * factor & mask]))
        products = [(tuple(sorted(m + n)), a * b) for m, a in self.terms for n, b in other.terms]
        return Polynomial.of(self.width, products)

    @property
    def unknowns(self) -> set[int]:
        return {unknown for monomial, _ in self.terms for unknown in monomial}

    @property
    def varies(self) -> bool:
        """Whether it has an unknown with a negative number. Those come first, after any constant."""
        for monomial, _ in self.terms:
            if monomial:
                return monomial[0] < 0
        return False

    @cached_property
    def last_unknown(self) -> int:
        """The highest number among them, or -1."""
        return max((monomial[-1] for monomial, _ in self.terms if monomial), default=-1)

    @cached_property
    def looks_positive(self) -> bool:
        """A guess, which takes its unknowns to be large and positive."""
        return bool(self.terms) and max(self.signed_terms(), key=lambda term: (len(term[0]), term[0][::-1]))[1] > 0

    def split(self, unknown: int) -> tuple[Polynomial, Polynomial] | None:
        """What multiplies the unknown, and the rest, unless it has a higher power of it."""
        slope = [(tuple(u for u in m if u != unknown), c) for m, c in self.terms if m.count(unknown) == 1]
        rest = tuple(term for term in self.terms if unknown not in term[0])
        is_linear = len(slope) + len(rest) == len(self.terms)
        return (Polynomial.of(self.width, slope), Polynomial(self.width, rest)) if is_linear else None

    def substituted(self, unknown: int, replacement: Polynomial) -> Polynomial:
        terms: list[tuple[Monomial, int]] = []
        for monomial, coefficient in self.terms:
            product = Polynomial(self.width, ((tuple(u for u in monomial if u != unknown), coefficient),))
            for _ in range(monomial.count(unknown)):
                product *= replacement
            terms += product.terms
        return Polynomial.of(self.width, terms)

    @property
    def constant_term(self) -> int:
        if not self.terms or self.terms[0][0]:
            return 0
        return signed(self.terms[0][1], self.width) if self.width else self.terms[0][1]

    @property
    def as_number(self) -> int | None:
        return None if self.terms and self.terms[-1][0] else self.constant_term

    @property
    def is_affine(self) -> bool:
        """Whether it is `start` + iteration * `step`."""
        return all(monomial.count(ITERATION) <= 1 for monomial, _ in self.terms)

    @property
    def start(self) -> Polynomial:
        return Polynomial(self.width, tuple(term for term in self.terms if ITERATION not in term[0]))

    @property
    def step(self) -> Polynomial:
        terms = [(m[1:], c) for m, c in self.terms if ITERATION in m]
        return Polynomial.of(self.width, terms) if len(terms) > 1 else Polynomial(self.width, tuple(terms))

    def signed_terms(self) -> list[tuple[Monomial, int]]:
        return [(monomial, signed(c, self.width) if self.width else c) for monomial, c in self.terms]

    def is_within(self, terms: int, degree: int) -> bool:
        for monomial, _ in self.terms:
            if len(monomial) > degree:
                return False
        return len(self.terms) <= terms

    def divided(self, divisor: int) -> Polynomial | None:
        if any(coefficient % divisor for _, coefficient in self.signed_terms()):
            return None
        return Polynomial.of(self.width, ((monomial, c // divisor) for monomial, c in self.signed_terms()))


def combine(operation: str, left: Polynomial | None, right: Polynomial | None, bits: int) -> Polynomial | None:
    """The result of an instruction on integers of so many bits, where that is a polynomial."""
    if not left or not right:
        return None
    match operation, right.as_number:
        case "add", _:
            return left + right
        case "sub", _:
            return left - right
        case "mul", _:
            return left * right
        case "shl", int(count):
            return left * Polynomial.number(left.width, 1 << count % bits)
        case "xor", -1:
            return right - left
    return None
