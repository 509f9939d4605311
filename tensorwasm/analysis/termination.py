"""Shows that a loop ends, and whether it is regular enough to be left to NVIDIA's assembler.

It looks at each exit test that dominates the back edges, as LLVM does for a backedge-taken count.

- One side may be a counter with a constant step, and the other fixed. Under `!=` the counter meets its bound if the
  distance is a multiple of the step's lowest set bit, since the step's odd part has an inverse modulo a power of two.
  Under `<` and its like it ends if the ranges show that the last step does not wrap.
- A value that is shifted, multiplied or divided is followed as a range, for as many iterations as it has bits.

The answer is `COUNTED` for a loop with one exit whose counter cannot overflow, `FINITE` for any other that surely ends,
and `UNKNOWN` otherwise. `UNKNOWN` is always safe: it only makes the loop poll, and stay rolled.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ..ir import ops
from ..ir.cfg import Dominators, defining_blocks
from ..ir.core import Block, Edge, Effect, Function, Termination, Value
from ..ir.folding import evaluate, implied_conditions, mirrored, opposite, split_constant
from ..ir.types import BITS
from .loops import Loop, find_loops
from .polynomial import Polynomial
from .ranges import Range
from .scalar_evolution import ScalarEvolution

MAX_STEP = 1 << 20  # the assembler multiplies a step by its unroll factor, and ignores an overflow
_MAX_DEPTH = 6  # of the expressions that are looked into
_MAX_CONDITIONS = 8  # of one branch
_FEW_ITERATIONS = 65  # enough to shift out every bit


@dataclass(frozen=True)
class ExitTest:
    """Every iteration that another follows has found `left kind right` to hold, and gone `onward` from `block`."""

    kind: str
    left: Value
    right: Value
    block: Block
    onward: Edge


@dataclass(frozen=True)
class Counter:
    """The left side of a loop's only test is a parameter plus a constant, and the right side is from outside."""

    test: ExitTest
    step: int
    meets_bound: bool  # for certain, and without wrapping if the test is ordered


def _inside(loop: Loop) -> set[Block]:
    """Where an edge from one of the loop's own blocks may lead without leaving it."""
    return {*loop.own_blocks, *(child.header for child in loop.children)}


class LoopAnalysis:
    """The function's blocks are in dominance order."""

    def __init__(self, function: Function) -> None:
        self._evolution = _Evolution(function)
        self._ranges = self._evolution.ranges
        self._dominators = Dominators(function)
        self._home = defining_blocks(function.blocks)
        self.loops = find_loops(function, self._dominators)
        self._sources = {edge: block for block in function.blocks for edge in block.edges}

    def irreducible_heads(self) -> list[Block]:
        """A block on each cycle that is no natural loop. Only IR that a user has built can have those."""
        order = {block: position for position, block in enumerate(self._dominators.reverse_postorder)}
        backward = ((edge.target, block) for edge, block in self._sources.items() if order[edge.target] <= order[block])
        return [target for target, block in backward if not self._dominators.dominates(target, block)]

    def classify(self, loop: Loop) -> Termination:
        tests = self.exit_tests(loop)
        found = [self._by_counter(loop, test) for test in tests]
        if Termination.COUNTED in found:
            return Termination.COUNTED if self.has_one_exit(loop) else Termination.FINITE
        if Termination.FINITE in found or any(self._ends_soon(loop, test) for test in tests):
            return Termination.FINITE
        return Termination.UNKNOWN

    def counter(self, loop: Loop) -> Counter | None:
        """Only if its number of iterations can be found without a division."""
        if len(loop.entry_edges) > 1 or not self.has_one_exit(loop):
            return None
        for test in self.exit_tests(loop):
            is_plain = split_constant(test.left)[0] in loop.header.params and self.is_outside(loop, test.right)
            if is_plain and (step := self._evolution.constant_step(loop.header, test.left)) and abs(step) <= MAX_STEP:
                is_ordered = test.kind.startswith("l" if step > 0 else "g") and abs(step).bit_count() == 1
                if test.kind == "ne" or is_ordered:
                    return Counter(test, step, self._by_counter(loop, test) is not Termination.UNKNOWN)
        return None

    def fixed_trips(self, loop: Loop, most: int) -> tuple[ExitTest, int] | None:
        """A test that is a whole branch, and how often it runs at most, if that is a constant."""
        for test in self.exit_tests(loop):
            if test.block.insts[-1].args[0].args == [test.left, test.right]:
                answers = self._answers(loop, test, most)
                if False in answers:
                    return test, answers.index(False) + 1
        return None

    def _answers(self, loop: Loop, test: ExitTest, count: int) -> list[bool]:
        """Whether the test holds in each of the first iterations. Empty unless all are known."""
        evolution, width = self._evolution, BITS[test.left.type]
        sides = [evolution[test.left], evolution[test.right]]
        if test.kind in ("eq", "ne"):
            sides = [sides[0] - sides[1], Polynomial.number(width, 0)]
        counter = evolution.unknowns.number(loop.header)
        if any(side.unknowns - {counter} for side in sides):
            return []

        def bits(side: Polynomial, iteration: int) -> int:
            return side.substituted(counter, Polynomial.number(width, iteration)).constant_term % (1 << width)

        return [bool(evaluate(test.kind, width, *(bits(side, number) for side in sides))) for number in range(count)]

    def is_outside(self, loop: Loop, value: Value) -> bool:
        """For a value that the loop uses."""
        return value.bits is not None or not self._dominators.dominates(loop.header, self._home[value])

    # Exits

    def _exits(self, loop: Loop) -> list[Block]:
        inside = _inside(loop)
        return [block for block in loop.own_blocks if any(edge.target not in inside for edge in block.edges)]

    def has_one_exit(self, loop: Loop) -> bool:
        """On one comparison. With more, the assembler might count the iterations by another test than ours."""
        ends = [block.insts[-1] for block in self._exits(loop)]
        return len(ends) == 1 and isinstance(ends[0].args[0].op, ops.Compare)

    def exit_tests(self, loop: Loop) -> list[ExitTest]:
        """Each comes twice, once with either side on the left."""
        inside, tests = _inside(loop), []
        last = self._dominators.common_dominator(self._sources[edge] for edge in loop.back_edges)
        for block in self._exits(loop):
            branch = block.insts[-1]
            if isinstance(branch.op, ops.Branch) and self._dominators.dominates(block, last):
                stays_if_taken = branch.edges[0].target in inside
                onward = branch.edges[0 if stays_if_taken else 1]
                for condition, holds in implied_conditions(branch.args[0], stays_if_taken, _MAX_CONDITIONS):
                    if isinstance(op := condition.op, ops.Compare) and not op.elem.is_float:
                        kind, (left, right) = op.kind if holds else opposite(op.kind), condition.args
                        tests.append(ExitTest(kind, left, right, block, onward))
                        tests.append(ExitTest(mirrored(kind), right, left, block, onward))
        return tests

    # Counters that move by a constant

    def _by_counter(self, loop: Loop, test: ExitTest) -> Termination:
        evolution = self._evolution
        step = evolution.constant_step(loop.header, test.left)
        if not step or evolution.constant_step(loop.header, test.right) != 0:
            return Termination.UNKNOWN
        if test.kind == "ne":
            # Modulo a power of two, a counter comes to every distance that its step's lowest set bit divides.
            distance = evolution[test.right] - evolution[test.left]
            ends, is_regular = 1 << evolution.low_zeros(distance) >= step & -step, True
        elif test.kind.startswith("l" if step > 0 else "g"):
            ends, is_regular = self._stays_in_range(test, step), self._is_small(loop, test)
        else:
            return Termination.UNKNOWN
        if not ends:
            return Termination.UNKNOWN
        return Termination.COUNTED if is_regular and abs(step) <= MAX_STEP else Termination.FINITE

    def _stays_in_range(self, test: ExitTest, step: int) -> bool:
        """Whether the last value that can pass an ordered test takes one more step without wrapping."""
        low, high = _read_as(test, self._ranges[test.right])
        lowest, highest = _limits(test)
        overshoot = abs(step) - 1 if test.kind[1] == "t" else abs(step)
        return high + overshoot <= highest if step > 0 else low - overshoot >= lowest

    def _is_small(self, loop: Loop, test: ExitTest) -> bool:
        """Whether the counter's start and its bound are so near zero that nothing between them can overflow."""
        counter, offset = split_constant(test.left)
        header, limit = loop.header, 1 << BITS[counter.type] - 3
        if counter not in header.params:
            return False
        starts = [self._ranges[edge.args[header.params.index(counter)]] for edge in loop.entry_edges]
        ends = [*self._ranges[test.right], *(end + more for start in starts for end in start for more in (0, offset))]
        return max(-limit, _limits(test)[0]) <= min(ends) and max(ends) <= limit

    # Other values

    def _ends_soon(self, loop: Loop, test: ExitTest) -> bool:
        """Follows the range of a value that each iteration shifts, multiplies or divides, until it fails the test."""
        for position, param in enumerate(loop.header.params):
            later, *others = dict.fromkeys(edge.args[position] for edge in loop.back_edges)
            if not others and test.left in (param, later):
                starts = (self._ranges[edge.args[position]] for edge in loop.entry_edges)
                ranges = (self._tested_ranges(param, later, start, test) for start in starts)
                return all(any(_fails(test, own, self._ranges[test.right]) for own in each) for each in ranges)
        return False

    def _tested_ranges(self, param: Value, later: Value, current: Range, test: ExitTest) -> Iterator[Range]:
        for _ in range(_FEW_ITERATIONS):
            following = self._ranges.given(later, param, current)
            yield current if test.left is param else following
            if following == current:
                return
            current = following


def _limits(test: ExitTest) -> Range:
    size = 1 << BITS[test.left.type]
    return (0, size - 1) if test.kind.endswith("_u") else (-size // 2, size // 2 - 1)


def _read_as(test: ExitTest, signed_range: Range) -> Range:
    """A range of signed numbers, as the test sees them."""
    return _limits(test) if test.kind.endswith("_u") and signed_range[0] < 0 else signed_range


def _fails(test: ExitTest, left: Range, right: Range) -> bool:
    """For every value in the two ranges."""
    (left_low, left_high), (right_low, right_high) = _read_as(test, left), _read_as(test, right)
    return {
        "ne": left_low == left_high == right_low == right_high,
        "lt": left_low >= right_high,
        "le": left_low > right_high,
        "gt": left_high <= right_low,
        "ge": left_high < right_low,
    }.get(test.kind[:2], False)


class _Evolution(ScalarEvolution):
    """Nothing has been hoisted out of these loops, so a pure function of what a loop leaves alone counts as fixed."""

    def is_fixed_in(self, header: Block | None, polynomial: Polynomial) -> bool:
        assert header
        return all(self._is_fixed(header, self.unknowns[unknown]) for unknown in polynomial.unknowns)

    def _is_fixed(self, header: Block, meaning: Value | Block, depth: int = _MAX_DEPTH) -> bool:
        if isinstance(meaning, Value) and meaning.bits is not None:
            return True
        if self._positions[meaning] < self._order[header]:
            return True
        if isinstance(meaning, Block) or not depth or not meaning.op or meaning.op.effect is not Effect.PURE:
            return False
        return all(self._is_fixed(header, arg, depth - 1) for arg in meaning.args)

    def constant_step(self, header: Block, value: Value) -> int | None:
        """What each iteration adds to a value, if that is a constant."""
        polynomial, step = self[value], 0
        for monomial, coefficient in polynomial.terms:
            meanings = [self.unknowns[unknown] for unknown in monomial]
            if all(self._is_fixed(header, meaning) for meaning in meanings):
                continue
            match meanings:
                case [Block() as counted] if counted is header:
                    step += coefficient
                # A parameter with several starts stays an unknown, though it moves as a counter does.
                case [Value() as param] if param in header.params and (increment := self.increment(param)):
                    if increment.as_number is None:
                        return None
                    step += coefficient * increment.as_number
                case _:
                    return None
        return Polynomial.number(polynomial.width, step).constant_term
