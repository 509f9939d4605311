"""The predicates on a launch's values that proofs rest on, and the host program that tests them.

A predicate is a node in a hash-consed graph of `all`, `any` and tests of polynomials, or None for "never holds". A
node's parts have lower numbers than the node. Only what the required predicates reach gets into the launch test.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..abi.host_programs import HostProgram, Operand, step
from ..analysis.flows import closure
from ..analysis.polynomial import Polynomial
from ..ir.types import BITS
from ..passes.host_programs import host_operation
from .symbols import READINGS, Symbols

Predicate = int | None
ALWAYS = 0


class _Test(NamedTuple):
    """`operation` is a host program's. It applies to the earlier tests `parts`, or else to a polynomial."""

    operation: str
    parts: tuple[int, ...] = ()
    polynomial: Polynomial | None = None
    divisor: int | None = None


class Predicates:
    def __init__(self) -> None:
        self._numbers = {_Test("all"): ALWAYS}
        self._required: list[int] = []

    def require(self, predicate: Predicate) -> bool:
        """Makes it a condition of the launch, unless it never holds."""
        if predicate is not None:
            self._required.append(predicate)
        return predicate is not None

    def _add(self, test: _Test) -> int:
        return self._numbers.setdefault(test, len(self._numbers))

    def at_least_zero(self, polynomial: Polynomial) -> Predicate:
        return self._add(_Test("at_least_zero", polynomial=polynomial))

    def multiple(self, polynomial: Polynomial, divisor: int) -> Predicate:
        terms = tuple((monomial, c % divisor) for monomial, c in polynomial.terms if c % divisor)
        if not any(monomial for monomial, _ in terms):
            return None if terms else ALWAYS
        return self._add(_Test("is_multiple", polynomial=Polynomial(polynomial.width, terms), divisor=divisor))

    def all(self, predicates: Iterable[Predicate]) -> Predicate:
        """It stops taking predicates at the first that never holds."""
        parts: dict[int, None] = {}
        for predicate in predicates:
            if predicate is None:
                return None
            if predicate != ALWAYS:
                parts[predicate] = None
        return self._add(_Test("all", tuple(parts))) if len(parts) > 1 else next(iter(parts), ALWAYS)

    def any(self, predicates: Iterable[Predicate]) -> Predicate:
        """It stops taking predicates at the first that always holds."""
        parts: dict[int, None] = {}
        for predicate in predicates:
            if predicate == ALWAYS:
                return ALWAYS
            if predicate is not None:
                parts[predicate] = None
        return self._add(_Test("any", tuple(parts))) if len(parts) > 1 else next(iter(parts), None)

    def program(self, symbols: Symbols) -> HostProgram:
        """The launch test. Its one result says whether every required predicate holds."""
        predicate = self.all(self._required)
        assert predicate is not None
        tests, writer = list(self._numbers), _Writer(symbols)
        names: dict[int, str] = {}
        for number in sorted(closure([predicate], {number: test.parts for number, test in enumerate(tests)})):
            test = tests[number]
            operands: list[Operand] = [names[part] for part in test.parts]
            if test.polynomial:
                operands.append(writer.sum(test.polynomial))
            if test.divisor:
                operands.append(test.divisor)
            names[number] = writer.emit(test.operation, *operands)
        return HostProgram(len(symbols.inputs), ((*writer.steps, step("return", names[predicate])),))


class _Writer:
    """Writes polynomials as the steps of a host program, with the unknowns that they need and no others."""

    def __init__(self, symbols: Symbols) -> None:
        self.steps: list[str] = []
        self._symbols = symbols
        self._unknowns: dict[int, str] = {}

    def emit(self, operation: str, *operands: Operand) -> str:
        result = f"v{len(self._symbols.inputs) + len(self.steps)}"
        self.steps.append(step(operation, *operands, result=result))
        return result

    def sum(self, polynomial: Polynomial) -> str:
        products = []
        for monomial, coefficient in polynomial.terms:
            factors = [self._unknown(index) for index in monomial]
            products.append("*".join(factors if factors and coefficient == 1 else [str(coefficient), *factors]))
        return self.emit("sum", *products)

    def _unknown(self, index: int) -> str:
        if index not in self._unknowns:
            self._unknowns[index] = self._derived(index) if index in self._symbols.derived else self._input(index)
        return self._unknowns[index]

    def _input(self, index: int) -> str:
        lowest, highest = self._symbols.inputs[index]
        return self._reading(f"v{index}", lowest, highest) if lowest < 0 else f"v{index}"

    def _derived(self, index: int) -> str:
        value, scale = self._symbols.derived[index], self._symbols.unknowns[index].scale
        operation = host_operation(value.inst.op) if value.inst else None
        assert operation
        operands = [self.emit(f"wrap.{BITS[arg.type]}", self.sum(self._symbols[arg])) for arg in value.args]
        result = self._reading(self.emit(operation, *operands), *READINGS[BITS[value.type]])
        return result if scale == 1 else self.emit("floor_div", result, scale)

    def _reading(self, bits: str, lowest: int, highest: int) -> str:
        """The number between the two that has those bits."""
        if lowest == 0:
            return bits
        return self.emit("sum", self.emit(f"sub.{(highest - lowest).bit_length()}", bits, lowest), lowest)
