"""Scalar evolution: each integer of a function as a polynomial in the counters of its loops.

In `for (j = 0; j < n; j++) a[i * n + j] = 0`, the address is `a + 4*i*n + 4*k`, where `k` counts how often the loop has
come round. Sums and products are followed back through the SSA graph. A loop's parameter that changes by the same step
each time is its start plus the counter times that step: an add recurrence, as in Bachmann, Wang and Zima, "Chains of
recurrences" (1994). Whatever is none of these, such as a load, is an unknown that stands for itself.

Invariants:

- A polynomial equals its value modulo the size of the value's type, so wrapping does no harm. A user that needs
  to compare two values must show by itself that neither has wrapped.
- An unknown means the latest value of what it stands for. After a loop, its counter is that of the last iteration.
- An unknown has a positive number if it is an invariant, and a negative one if it is not.

`Guess` gives up exactness to see through more, as LLVM's predicated scalar evolution does. What it says is good for
choosing a run-time test, and never stands in for one.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property

from ..ir import ops
from ..ir.core import Block, Function, Inst, Value, constant
from ..ir.types import BITS, I32, I64, ElemType
from .flows import Merge, find_merges, postorder
from .polynomial import ITERATION, Polynomial, combine
from .ranges import Ranges
from .slices import Scope

INTEGERS = (I32, I64)
_ARITHMETIC = ("add", "sub", "mul", "shl", "or", "xor")
_WRAP = ops.Convert(ElemType.I32, ElemType.I64)
_WIDE_MASK = 1 << 24  # a mask this large only rounds a little, or drops bits that are not there

Lookup = Callable[[Value], Polynomial]


class Unknowns:
    """Numbers the values that stand for themselves, and the loops' counters, which go by their headers."""

    def __init__(self, invariants: Container[Value | Block]) -> None:
        self._invariants = invariants
        self._numbers: dict[Value | Block, int] = {}
        self._meanings: dict[int, Value | Block] = {}
        self._lowest = self._highest = ITERATION

    def number(self, meaning: Value | Block) -> int:
        if meaning not in self._numbers:
            if meaning in self._invariants:
                number = self._highest = self._highest + 1
            else:
                number = self._lowest = self._lowest - 1
            self._numbers[meaning], self._meanings[number] = number, meaning
        return self._numbers[meaning]

    def __getitem__(self, number: int) -> Value | Block:
        return self._meanings[number]

    def value(self, number: int) -> Value:
        meaning = self._meanings[number]
        assert isinstance(meaning, Value), "a counter is no value of the function"
        return meaning


class ScalarEvolution:
    """The blocks must be in dominance order. Each value is worked out when it is first asked for.

    The function may itself be one iteration of a loop, whose counter is then the unknown `ITERATION`. `carried` gives
    the start and the next value of each parameter that this loop changes, and `invariants` has what it does not change.
    """

    most_terms, most_degree = 32, 5  # a larger polynomial is an unknown

    def __init__(
        self,
        function: Function,
        carried: Mapping[Value, tuple[Value, Value]] | None = None,
        invariants: Container[Value | Block] = (),
    ) -> None:
        self.function = function
        self.unknowns = Unknowns(invariants)
        self.merges = find_merges(function)
        self.merges |= {param: Merge(None, [start], [after]) for param, (start, after) in (carried or {}).items()}
        self.ranges = Ranges(function, self.merges)
        self._order = {block: position for position, block in enumerate(function.blocks)}
        self._known: dict[Value, Polynomial] = {}
        self._within_iteration: dict[Value, Polynomial] = {}
        self._steps: dict[Value, Polynomial | None] = {}

    def __getitem__(self, value: Value) -> Polynomial:
        return self._known.get(value) or self._solve(value, self._known, self._needs, self._rule)

    def increment(self, param: Value) -> Polynomial | None:
        """What each iteration adds to a loop's parameter, with the parameters of all loops as unknowns."""
        nexts = {self._in_terms_of_parameters(value) for value in self.merges[param].back}
        return nexts.pop() - self.leaf(param) if len(nexts) == 1 else None

    def counter(self, header: Block | None, width: int) -> Polynomial:
        return Polynomial.unknown(width, self.unknowns.number(header) if header else ITERATION)

    def leaf(self, value: Value) -> Polynomial:
        """For a value that nothing more is known of."""
        if value.bits is not None:
            return Polynomial.number(BITS[value.type], value.bits)
        return Polynomial.unknown(BITS[value.type], self.unknowns.number(value))

    def is_fixed_in(self, header: Block | None, polynomial: Polynomial) -> bool:
        """Whether a loop leaves all the unknowns alone. They must be those of a value that reaches its back edge."""
        if not header:
            return all(unknown > ITERATION for unknown in polynomial.unknowns)
        meanings = (self.unknowns[unknown] for unknown in polynomial.unknowns if unknown != ITERATION)
        return all(self._positions.get(meaning, len(self._order)) < self._order[header] for meaning in meanings)

    def evaluate(self, scope: Scope, polynomial: Polynomial) -> Value:
        """Builds a polynomial that has no counter in it."""
        b, type = scope.b, I32 if polynomial.width == 32 else I64
        total = constant(type, 0)
        for monomial, coefficient in reversed(polynomial.terms):
            product = constant(type, coefficient)
            for unknown in monomial:
                product = b.mul(b.resize(scope(self.unknowns.value(unknown)), type), product)
            total = b.add(total, product)
        return total

    @cached_property
    def _positions(self) -> dict[Value | Block, int]:
        positions: dict[Value | Block, int] = dict.fromkeys(self.function.params, 0)
        for block, position in self._order.items():
            positions[block] = position
            for param in block.params:
                positions[param] = position
            for inst in block.insts:
                for result in inst.results:
                    positions[result] = position
        return positions

    def _solve(
        self,
        root: Value,
        known: dict[Value, Polynomial],
        needs: Callable[[Value], Sequence[Value]],
        rule: Callable[[Value, Lookup], Polynomial | None],
    ) -> Polynomial:
        def lookup(value: Value) -> Polynomial:
            return known.get(value) or self.leaf(value)  # one that is still being worked out stands for itself

        for value in postorder(root, needs, known):
            found = rule(value, lookup)
            known[value] = found if found and found.is_within(self.most_terms, self.most_degree) else self.leaf(value)
        return known[root]

    def _in_terms_of_parameters(self, value: Value) -> Polynomial:
        return self._solve(value, self._within_iteration, self._operands, self._arithmetic)

    def _operands(self, value: Value) -> Sequence[Value]:
        if merge := self.merges.get(value):
            return () if merge.back else merge.forward
        if not (inst := value.inst):
            return ()
        is_followed = inst.op.operation in _ARITHMETIC if isinstance(inst.op, ops.Lanewise) else inst.op == _WRAP
        return inst.args if is_followed else ()

    def _arithmetic(self, value: Value, of: Lookup) -> Polynomial | None:
        """The rules for all but a loop's parameters."""
        if not (operands := self._operands(value)):
            return None
        if not value.inst:
            merged = set(map(of, operands))
            return merged.pop() if len(merged) == 1 else None
        if isinstance(value.inst.op, ops.Convert):
            return Polynomial.of(32, of(operands[0]).terms)
        return self._binary(value.inst, of)

    def _binary(self, inst: Inst, of: Lookup) -> Polynomial | None:
        assert isinstance(inst.op, ops.Lanewise)
        operation, width, (left, right) = inst.op.operation, inst.op.elem.bits, map(of, inst.args)
        if operation == "or" and (self._fits_below(left, inst.args[1]) or self._fits_below(right, inst.args[0])):
            operation = "add"  # LLVM writes `or` for an addition that cannot carry
        if operation in ("shl", "mul") and (factor := right.as_number):
            lost_bits = factor % width if operation == "shl" else self.low_zeros(right)
            left = self._complement(inst.args[0], of, lost_bits) or left
        return combine(operation, left, right, width) or self._complement(inst.result, of, 0)

    def _complement(self, value: Value, of: Lookup, lost_bits: int) -> Polynomial | None:
        """LLVM writes `xor` for a subtraction that cannot borrow, with zeros in the top bits that a product loses."""
        match value:
            case Value(ops.Binary(kind="xor"), [operand, Value(bits=int(mask))]):
                found = of(operand)
                if ~mask % 2 ** (found.width - lost_bits) < 1 << self.low_zeros(found):
                    return Polynomial.number(found.width, mask) - found
        return None

    def _fits_below(self, polynomial: Polynomial, other: Value) -> bool:
        if not (zeros := self.low_zeros(polynomial)):
            return False
        low, high = self.ranges[other]
        return low >= 0 and high < 1 << zeros

    def low_zeros(self, polynomial: Polynomial) -> int:
        """How many of its lowest bits are sure to be 0."""

        def of_term(monomial: tuple[int, ...], coefficient: int) -> int:
            masks = (_mask(self.unknowns[unknown]) for unknown in monomial if unknown != ITERATION)
            return sum(max((factor & -factor).bit_length() - 1, 0) for factor in (coefficient, *masks))

        return min((of_term(*term) for term in polynomial.terms), default=polynomial.width)

    def _needs(self, value: Value) -> Sequence[Value]:
        merge = self.merges.get(value)
        if not merge or not merge.back:
            return self._operands(value)
        if (step := self._fixed_step(value)) is not None:
            return [*merge.forward, *map(self.unknowns.value, sorted(step.unknowns))]
        return [*merge.forward, *merge.back]

    def _rule(self, value: Value, of: Lookup) -> Polynomial | None:
        merge = self.merges.get(value)
        if not merge or not merge.back:
            return self._arithmetic(value, of)
        if len(starts := set(map(of, merge.forward))) > 1:
            return None
        start = starts.pop()
        if (step := self._fixed_step(value)) is not None:
            return start + self.counter(merge.block, start.width) * self._expanded(step, of)
        return self._wrap_around(merge, start, of)

    def _fixed_step(self, param: Value) -> Polynomial | None:
        if param not in self._steps:
            step = self.increment(param)
            self._steps[param] = step if step and self.is_fixed_in(self.merges[param].block, step) else None
        return self._steps[param]

    def _expanded(self, polynomial: Polynomial, of: Lookup) -> Polynomial:
        """With each unknown in terms of counters, if that does not make it too large."""
        for unknown in sorted(polynomial.unknowns):
            if (parts := polynomial.split(unknown)) and len(polynomial.terms) <= self.most_terms:
                polynomial = parts[0] * of(self.unknowns.value(unknown)) + parts[1]
        return polynomial

    def _wrap_around(self, merge: Merge, start: Polynomial, of: Lookup) -> Polynomial | None:
        """It takes over what another counter was. LLVM makes one of `i` where `i + 8` has an overflow check."""
        nexts, (counter,) = set(map(of, merge.back)), self.counter(merge.block, start.width).unknowns
        if len(nexts) > 1 or not (parts := (after := nexts.pop()).split(counter)):
            return None
        step, first = parts
        is_regular = step.terms and first - step == start and self.is_fixed_in(merge.block, step)
        return after - step if is_regular else None


class Guess(ScalarEvolution):
    """What each integer most likely is, whatever LLVM has made of the loops. It shares the unknowns of `exact`.

    It takes one side of each choice, and leaves out roundings and extensions. So a vector loop, its remainder and its
    scalar copy all seem to start at the same address.
    """

    most_terms, most_degree = 64, 6

    def __init__(self, exact: ScalarEvolution) -> None:
        vars(self).update(vars(exact))  # it differs only in its answers
        self._exact = exact
        self._known = {}

    def _is_settled(self, value: Value) -> bool:
        return not self._exact[value].varies

    def _needs(self, value: Value) -> Sequence[Value]:
        if self._is_settled(value):
            return ()
        if merge := self.merges.get(value):
            # A remainder loop starts at 0 or where the vector loop ended. Taking 0 puts both in one place.
            start = next((value for value in merge.forward if value.bits is not None), merge.forward[0])
            step = self._fixed_step(value) if merge.back else None
            return [start, *map(self.unknowns.value, sorted(step.unknowns) if step else ())]
        match value:
            case Value(ops.Convert() | ops.Select(), [*_, last]) if last.type in INTEGERS:
                return [last]
            case Value(ops.Binary(kind="and"), [operand, Value(bits=int(mask))]) if mask >= _WIDE_MASK:
                return [operand]
        return self._operands(value)

    def _rule(self, value: Value, of: Lookup) -> Polynomial | None:
        if self._is_settled(value):
            return self._exact[value]
        if not (operands := self._needs(value)):
            return None
        first = Polynomial.of(BITS[value.type], of(operands[0]).signed_terms())
        if merge := self.merges.get(value):
            step = self._fixed_step(value) if merge.back else None
            return first + self.counter(merge.block, first.width) * self._expanded(step, of) if step else first
        if len(operands) == 1:
            return first
        assert isinstance(value.op, ops.Lanewise)
        operation = "add" if value.op.operation == "or" else value.op.operation
        return combine(operation, first, of(operands[1]), first.width)


def _mask(meaning: Value | Block) -> int:
    """The bits that may be set."""
    match meaning:
        case Value(ops.Binary(kind="and"), [_, Value(bits=int(mask))]):
            return mask
    return -1
