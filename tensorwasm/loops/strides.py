"""Guesses how each access of a nest moves with each loop, whatever LLVM has made of the inner ones.

A guess sorts accesses into groups, and says what to subtract from their addresses to compare one iteration with
another. The run-time test measures the true addresses, so a wrong guess can only make a nest fall back.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from ..analysis.flows import closure
from ..analysis.polynomial import ITERATION, Monomial, Polynomial
from ..analysis.scalar_evolution import Guess
from ..ir import ops
from ..ir.core import Inst, Value
from .footprints import Access


class Strides:
    """Its polynomials all have the `width` of an address."""

    def __init__(self, guess: Guess, width: int) -> None:
        self.guess = guess
        self.width = width
        self._parts: dict[Access, dict[int | None, Polynomial]] = {}

    def __getitem__(self, value: Value) -> Polynomial:
        found = self.guess[value]
        return found if found.width == self.width else Polynomial.of(self.width, found.signed_terms())

    def place(self, access: Access) -> Polynomial:
        return self[access.address] + Polynomial.number(self.width, access.offset)

    def parts(self, access: Access) -> dict[int | None, Polynomial]:
        """The address's step for each unknown that varies, and its start under None."""
        if access not in self._parts:
            self._parts[access] = self._split(self.place(access))
        return dict(self._parts[access])

    def _split(self, address: Polynomial) -> dict[int | None, Polynomial]:
        terms: defaultdict[int | None, list[tuple[Monomial, int]]] = defaultdict(list, {None: []})
        for monomial, coefficient in address.terms:
            match [unknown for unknown in monomial if unknown <= ITERATION]:
                case []:
                    terms[None].append((monomial, coefficient))
                case [loop]:
                    terms[loop].append((monomial[1:], coefficient))
        return {loop: Polynomial.of(self.width, found) for loop, found in terms.items()}

    def pointer_loads(self, access: Access) -> list[Inst]:
        """The loads of what seem to be pointers on the way to its address: two for `a[i][j][k]`."""
        sources = (value.inst for value in closure([access.address], self._summands) if value.inst)
        return [inst for inst in sources if isinstance(inst.op, ops.LoadUnified) and self._gives_a_pointer(inst)]

    @cached_property
    def _summands(self) -> dict[Value, list[Value]]:
        merges = {param: [*merge.forward, *merge.back] for param, merge in self.guess.merges.items() if merge.block}
        return merges | {inst.result: inst.args for inst in self.guess.function.insts() if self._gives_a_pointer(inst)}

    def _gives_a_pointer(self, inst: Inst) -> bool:
        """If an operand is one."""
        op = inst.op
        return isinstance(op, ops.VecAdd | ops.VecSub | ops.Select) or (
            isinstance(op, ops.LoadUnified) and op.size * 8 == self.width
        )
