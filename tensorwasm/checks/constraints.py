"""Gathers the inequalities that hold of a kernel's unknowns, each as a polynomial that is at least zero.

They have three sources. A branch constrains the blocks that its edge dominates, as in ABCD (Bodik, Gupta and Sarkar,
"Eliminating array bounds checks on demand"). A loop's exit test constrains its iteration number, by induction. An
unknown that stands for a quotient, a remainder or a mask is bounded by its operands.

A polynomial is only congruent to its value, and a comparison is of values. So most constraints have premises, which
say that nothing has wrapped. A constraint may be used only together with a proof of its premises.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from ..analysis.loops import Loop
from ..analysis.polynomial import EXACT, Polynomial
from ..ir import ops
from ..ir.cfg import Dominators
from ..ir.core import Block, Edge, Value, signed
from ..ir.folding import implied_conditions, mirrored, opposite
from ..ir.types import BITS, WARP
from .symbols import Symbols, Unknown, number

_MOST_KNOWN = 24  # the nearest constraints on the way to a block
_MOST_CASES = 8
_WIDEST_RANGE = 1 << 12  # a table with a wider index is seldom as large as that could reach
_EXTENTS = {"thread_id": "block_dim", "block_id": "grid_dim"}
ONE = number(1)


@dataclass(frozen=True, eq=False)
class Constraint:
    """`holds` is at least zero, if each of the `premises` is. Those are to be proved from `known`."""

    holds: Polynomial
    premises: tuple[Polynomial, ...] = ()
    known: Known = ()
    divisor: int = 1  # the premises must be multiples of it too
    is_guess: bool = False  # it is only worth using if the premises hold in every launch
    skips_first_iteration: bool = False  # of the loop that its last unknown counts

    @cached_property
    def slope(self) -> Polynomial | None:
        """What multiplies its last unknown."""
        parts = self.holds.split(self.holds.last_unknown)
        return parts[0] if parts else None


Known = tuple[Constraint, ...]
_Bounds = tuple[tuple[Polynomial, ...], tuple[Polynomial, ...]]  # and their premises


@dataclass(frozen=True)
class Case:
    """One of the things that a merge may equal, if the premises hold."""

    equals: Polynomial
    premises: tuple[Polynomial, ...]
    known: Known


@dataclass(frozen=True)
class Relation:
    kind: str  # never a "gt" or "ge"
    left: Polynomial
    right: Polynomial
    half: int  # of the values of their type

    @property
    def gap(self) -> Polynomial:
        return self.right - self.left - number(self.kind.startswith("lt"))


def half_of(value: Value) -> int:
    return 1 << BITS[value.type] - 1


def within(polynomial: Polynomial, low: int, end: int) -> tuple[Polynomial, Polynomial]:
    return polynomial - number(low), number(end - 1) - polynomial


class Constraints:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self._dominators = Dominators(symbols.function)
        self._own: dict[int, Known] = {}
        self._entering: defaultdict[Block, list[Relation]] = defaultdict(list)
        for block, edges in symbols.incoming.items():
            forward = [(source, edge) for source, edge in edges if not self._dominators.dominates(block, source)]
            if len(forward) == 1:
                self._entering[block] = self._along(*forward[0])
        self.at: dict[Block, Known] = {symbols.function.entry: ()}
        for block in symbols.function.blocks[1:]:
            known = _extended(self.at[self._dominators.parents[block]], self._entering[block])
            if loop := symbols.loops.get(block):
                known += tuple(self._of_iterations(loop, known))
            self.at[block] = known[-_MOST_KNOWN:]

    # Branches

    def _along(self, source: Block, edge: Edge) -> list[Relation]:
        branch = source.insts[-1]
        return self._if(branch.args[0], edge is branch.edges[0]) if isinstance(branch.op, ops.Branch) else []

    def _if(self, condition: Value, holds: bool) -> list[Relation]:
        found: list[Relation] = []
        for part, is_true in implied_conditions(condition, holds, 2 * _MOST_KNOWN, self.symbols.at_launch):
            if truth := self.symbols.at_launch(part):
                found.append(Relation("le_s", ONE, truth if is_true else ONE - truth, 1 << 31))
            elif isinstance(op := part.op, ops.Compare) and not op.elem.is_float:
                found.append(self.relation(op.kind if is_true else opposite(op.kind), *part.args))
        return found

    def relation(self, kind: str, left: Value, right: Value) -> Relation:
        if kind.startswith("g"):
            kind, left, right = mirrored(kind), right, left
        sides, half = (self.symbols[left], self.symbols[right]), half_of(left)
        # LLVM asks whether `a - b` is at most -4, unsigned. Such a test is of two negative numbers.
        is_negative = kind.endswith("_u") and any((side.as_number or 0) < 0 for side in sides)
        lift = number(2 * half if is_negative else 0)
        return Relation(kind, sides[0] + lift, sides[1] + lift, half)

    # Loops

    def _passed(self, loop: Loop) -> list[Relation]:
        """The last tests of an iteration that another follows."""
        if len(loop.back_edges) > 1:
            return []
        block = self.symbols.source_of(loop.back_edges[0])
        passed = self._along(block, loop.back_edges[0])
        while block is not loop.header:
            passed += self._entering[block]
            block = self._dominators.parents[block]
        return passed

    def _of_iterations(self, loop: Loop, known: Known) -> Iterator[Constraint]:
        """From the tests that every iteration before this one has passed."""
        index = self.symbols.iterations[loop]
        iteration = Polynomial.unknown(EXACT, index)
        for relation in self._passed(loop):
            parts = relation.gap.split(index)
            if not parts or not parts[0].terms or max(relation.left.last_unknown, relation.right.last_unknown) > index:
                continue
            step, start = parts
            if relation.kind == "ne" and (speed := step.as_number):
                # A distance that shrinks by a divisor of itself cannot get past zero unseen.
                distance = start if speed < 0 else -start
                yield Constraint(distance - number(abs(speed)) * iteration, (distance,), known, abs(speed))
            elif relation.kind.startswith("l") and not step.looks_positive:
                # By induction: nothing wraps in an iteration if the iterations before it passed.
                earlier = Constraint(relation.gap - step, skips_first_iteration=True)
                yield replace(earlier, premises=_unwrapped(relation), known=(*known, earlier))

    # Unknowns

    def about(self, index: int) -> Known:
        """What holds of an unknown wherever it exists. Each constraint has it as its last unknown."""
        if index not in self._own:
            self._own[index] = tuple(self._about(self.symbols.unknowns[index], Polynomial.unknown(EXACT, index)))
        return self._own[index]

    def _about(self, unknown: Unknown, symbol: Polynomial) -> Iterator[Constraint]:
        query, _, axis = unknown.name.partition(".")
        if not (value := unknown.value) or not unknown.block:
            yield Constraint(symbol)
            if query:
                yield Constraint(
                    (self.symbols.named(f"{_EXTENTS[query]}.{axis}") if axis else number(WARP)) - ONE - symbol
                )
            return
        own, (low, high), half = symbol * number(unknown.scale), self.symbols.ranges[value], half_of(value)
        if high - low > _WIDEST_RANGE:
            low, high = -half if low < 0 else 0, half - 1
        yield from map(Constraint, within(own, low, high + 1))
        bounds, premises = self._derivation(value, own, unknown.block)
        yield from (Constraint(bound, premises, self.at[unknown.block]) for bound in bounds)

    def _derivation(self, value: Value, own: Polynomial, block: Block) -> _Bounds:
        """In terms of what the value is made from."""
        symbols, op, half = self.symbols, value.op, half_of(value)
        if not op:
            loop = symbols.loops.get(block)
            return self._of_stride(value, own, loop) if loop and len(loop.entry_edges) == 1 else ((), ())
        if isinstance(op, ops.Convert) and not op.source.is_float and op.source.bits < op.to.bits:
            source, size = symbols[value.args[0]], 1 << op.source.bits
            lowest = -size // 2 if op.signed else 0
            return (own - source, source - own), within(source, lowest, lowest + size)
        if not isinstance(op, ops.Binary | ops.Shift):
            return (), ()
        left, right = (symbols[arg] for arg in value.args)
        natural = within(left, 0, half)
        if divisor := _divisor(value, right):
            rest = left - own * divisor
            return (own, rest, divisor - ONE - rest), (*natural, *within(divisor, 1, half))
        if op.kind.startswith("rem"):
            positive = within(right, 1, half)
            return (own, right - ONE - own), positive + natural if op.kind == "rem_s" else positive
        if op.kind == "and" and (bits := value.args[1].bits):
            cleared = (bits & -bits) - 1
            if (bits | cleared) % half == half - 1:  # it rounds down
                return (left - own, own + number(cleared) - left), natural
            return (left - own,), natural[:1]
        return (), ()

    def _of_stride(self, param: Value, own: Polynomial, loop: Loop) -> _Bounds:
        """For the stride of a reduction tree or a scan, which each iteration divides or multiplies by a constant."""
        position, half = loop.header.params.index(param), half_of(param)
        start = self.symbols[loop.entry_edges[0].args[position]]
        laters = [edge.args[position] for edge in loop.back_edges]
        if all(self._divides(later, param) for later in laters):
            return (own, start - own), within(start, 0, half)
        factor = _ratio(self.symbols[laters[0]], own)
        if factor <= 1:
            return (), ()
        for test in self._passed(loop):
            tested, end = _ratio(test.left, own), test.right
            if test.kind.startswith("l") and tested in (1, factor) and end.last_unknown < self.symbols.iterations[loop]:
                # By induction: a stride below this limit does not wrap, so its test keeps the next one below it too.
                limit = (test.gap + test.left) * number(factor // tested)
                unwrapped = start, limit - start, number(half - 1) - limit * number(factor)
                # The limit itself would be twice too wide for a tree, and the launch would fail its tests.
                return (own - start, number(half // 2) - own), (*unwrapped, *within(end, 0, half))
        return (), ()

    def _divides(self, later: Value, param: Value) -> bool:
        if not isinstance(later.op, ops.Binary | ops.Shift) or later.args[0] is not param:
            return False
        divisor = _divisor(later, self.symbols[later.args[1]])
        return divisor is not None and 0 < (divisor.as_number or 0) < half_of(param)

    def factor_of(self, index: int, block: Block) -> int:
        """What an unknown is a multiple of. After `if (t % 32 == 0)`, LLVM writes `4 * (t / 32)` as `t >> 3`."""
        value = self.symbols.unknowns[index].value
        if not value or not isinstance(value.op, ops.Shift) or not value.op.kind.startswith("shr"):
            return 1
        source, count = value.args
        while count.bits is not None and block in self._dominators.parents:
            for test in self._entering[block]:
                if test.kind == "eq" and not test.right.terms and (mask := self._mask(test.left, source)):
                    return max(((mask + 1) & ~mask) >> count.bits % BITS[value.type], 1)
            block = self._dominators.parents[block]
        return 1

    def _mask(self, polynomial: Polynomial, source: Value) -> int | None:
        """If the polynomial stands for `source` and a constant."""
        index = polynomial.last_unknown
        value = self.symbols.unknowns[index].value if polynomial == Polynomial.unknown(EXACT, index) else None
        is_masked = value and isinstance(value.op, ops.Binary) and value.op.kind == "and" and value.args[0] is source
        return value.args[1].bits if value and is_masked else None

    def cases(self, index: int, known: Known) -> list[Case]:
        """Empty unless the unknown is a merge. `known` is what holds where it is used."""
        unknown = self.symbols.unknowns[index]
        value, block = unknown.value, unknown.block
        if not value or not block:
            return []
        ways: list[tuple[Value, Known, list[Relation]]] = []
        match value.op:
            case None if block not in self.symbols.loops:
                position, edges = block.params.index(value), self.symbols.incoming[block]
                ways = [(edge.args[position], self.at[source], self._along(source, edge)) for source, edge in edges]
            case ops.Select():
                condition, *arms = value.args
                ways = [(arm, known, self._if(condition, not position)) for position, arm in enumerate(arms)]
            case ops.Binary(kind=kind) if kind[:3] in ("min", "max"):
                order = ("le" if kind.startswith("min") else "ge") + kind[3:]
                ways = [(pair[0], known, [self.relation(order, *pair)]) for pair in (value.args, value.args[::-1])]
        if len(ways) > _MOST_CASES:
            return []
        half = half_of(value)
        return [
            Case(self.symbols[source], within(self.symbols[source], -half, half), _extended(before, relations))
            for source, before, relations in ways
        ]


def _divisor(value: Value, right: Polynomial) -> Polynomial | None:
    assert isinstance(value.op, ops.Binary | ops.Shift)
    if value.op.kind.startswith("shr") and (count := value.args[1].bits) is not None:
        return number(1 << signed(count, 32) % BITS[value.type])
    return right if value.op.kind.startswith("div") else None


def _ratio(polynomial: Polynomial, symbol: Polynomial) -> int:
    """The constant that makes one of the other, or 0."""
    factor = polynomial.terms[0][1] if polynomial.terms else 0
    return factor if polynomial == symbol * number(factor) else 0


def _unwrapped(relation: Relation) -> tuple[Polynomial, ...]:
    """The smaller side's polynomial is no more than its value, and the larger side's no less."""
    lowest = -relation.half if relation.kind.endswith("_s") else 0
    return number(lowest + 2 * relation.half - 1) - relation.left, relation.right - number(lowest)


def _extended(known: Known, relations: list[Relation]) -> Known:
    for relation in relations:
        left, right, half = relation.left, relation.right, number(relation.half)
        if relation.kind == "ne":
            known += tuple(Constraint(gap - ONE, (gap,), known, is_guess=True) for gap in (left - right, right - left))
        elif relation.kind != "eq":
            found = [Constraint(relation.gap, _unwrapped(relation), known)]
            if relation.kind.endswith("_u"):  # one such test stands for two
                found.append(Constraint(left, (left + half, right, half - ONE - right), known))
            known += tuple(found)
    return known
