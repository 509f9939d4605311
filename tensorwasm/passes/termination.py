"""Finds out which of the user's loops surely end, and marks each loop's header with the answer.

NVIDIA's assembler takes C's view of a loop. It assumes that the loop ends, so it deletes one that has no side effect.
When it unrolls one, it also assumes that neither the counter nor its distance from the bound overflows. Wasm promises
none of this, so only a loop that is shown to be that regular is left to the assembler. `make_loops_counted` and
`add_polls` protect the others.

The marks are made once, before code is copied into kernels. The compiler's own loops come later, and have none.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..analysis.loops import Loop, find_loops
from ..analysis.polynomial import ITERATION, Polynomial, combine
from ..analysis.ranges import Range, Ranges
from ..ir import ops
from ..ir.cfg import Dominators, defining_blocks, incoming_edges
from ..ir.core import Block, Edge, Effect, Function, Termination, Value
from ..ir.folding import implied_conditions, mirrored, opposite, split_constant
from ..ir.types import BITS, I32, I64
from .state import Compilation

MAX_STEP = 1 << 20  # the assembler multiplies a step by its unroll factor, and ignores an overflow
_MAX_DEPTH = 8  # of the expressions that are looked into
_MAX_TERMS, _MAX_DEGREE = 8, 3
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


def classify_loops(c: Compilation) -> None:
    for function in c.functions():
        if _has_a_cycle(function):
            analysis = LoopAnalysis(function)
            for loop in analysis.loops:
                loop.header.termination = analysis.classify(loop)
            for block in analysis.irreducible_heads():
                block.termination = Termination.UNKNOWN


def _has_a_cycle(function: Function) -> bool:
    order = {block: position for position, block in enumerate(function.blocks)}
    return any(order[edge.target] <= order[block] for block in function.blocks for edge in block.edges)


def marked_headers(function: Function) -> list[Block]:
    """A kernel's copy of one iteration keeps the mark of the loop that it came from, but not the way back."""
    marked = [block for block in function.blocks if block.termination]
    incoming = incoming_edges(function.blocks) if marked else {}
    return [block for block in marked if len(incoming[block]) > 1]


def _inside(loop: Loop) -> set[Block]:
    """Where an edge from one of the loop's own blocks may lead without leaving it."""
    return {*loop.own_blocks, *(child.header for child in loop.children)}


class LoopAnalysis:
    """The function's blocks are in dominance order."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._dominators = Dominators(function)
        self._home = defining_blocks(function.blocks)
        self.loops = find_loops(function)
        self._sources = {edge: block for block in function.blocks for edge in block.edges}

    @cached_property
    def _ranges(self) -> Ranges:
        return Ranges(self._function)

    def irreducible_heads(self) -> list[Block]:
        """A block on each cycle that is no natural loop. Only IR that a user has built can have those."""
        order = {block: position for position, block in enumerate(self._dominators.reverse_postorder)}
        backward = ((edge.target, block) for edge, block in self._sources.items() if order[edge.target] <= order[block])
        return [target for target, block in backward if not self._dominators.dominates(target, block)]

    def classify(self, loop: Loop) -> Termination:
        tests, evolution = self.exit_tests(loop), _Evolution(self, loop)
        verdicts = [self._by_counter(evolution, test) for test in tests]
        if Termination.COUNTED in verdicts:
            return Termination.COUNTED if self.has_one_exit(loop) else Termination.FINITE
        if Termination.FINITE in verdicts or any(self._ends_soon(loop, test) for test in tests):
            return Termination.FINITE
        return Termination.UNKNOWN

    def counter(self, loop: Loop) -> Counter | None:
        """Only if its number of iterations can be found without a division."""
        if len(loop.entry_edges) > 1 or not self.has_one_exit(loop):
            return None
        evolution = _Evolution(self, loop)
        for test in self.exit_tests(loop):
            is_plain = split_constant(test.left)[0] in loop.header.params and self.is_outside(loop, test.right)
            if is_plain and (step := evolution.step_of(test.left)) and abs(step) <= MAX_STEP:
                is_ordered = test.kind.startswith("l" if step > 0 else "g") and abs(step).bit_count() == 1
                if test.kind == "ne" or is_ordered:
                    return Counter(test, step, self._by_counter(evolution, test) is not Termination.UNKNOWN)
        return None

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

    def _by_counter(self, evolution: _Evolution, test: ExitTest) -> Termination:
        counter, bound = evolution[test.left], evolution[test.right]
        step = evolution.step_of(test.left)
        if not step or not counter or not bound or bound.step.terms:
            return Termination.UNKNOWN
        if test.kind == "ne":
            # Modulo a power of two, a counter comes to every distance that its step's lowest set bit divides.
            ends, is_regular = bool((bound - counter.start).divided(step & -step)), True
        elif test.kind.startswith("l" if step > 0 else "g"):
            ends, is_regular = self._stays_in_range(test, step), self._is_small(evolution, test)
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

    def _is_small(self, evolution: _Evolution, test: ExitTest) -> bool:
        """Whether the counter's start and its bound are so near zero that nothing between them can overflow."""
        counter, offset = split_constant(test.left)
        header, limit = evolution.loop.header, 1 << BITS[counter.type] - 3
        if counter not in header.params:
            return False
        starts = [self._ranges[edge.args[header.params.index(counter)]] for edge in evolution.loop.entry_edges]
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


class _Evolution:
    """A loop's integers as polynomials in the number of the iteration and in values that the loop does not change."""

    def __init__(self, analysis: LoopAnalysis, loop: Loop) -> None:
        self.loop = loop
        self._analysis = analysis
        self._found: dict[Value, Polynomial] = {}
        self._unknowns: list[Value | None] = [None]  # by number, after the iteration
        self._varying: set[int] = set()

    def __getitem__(self, value: Value) -> Polynomial | None:
        found = self._expand(value)
        for number in sorted(found.unknowns & self._varying):
            if not (recurrence := self._recurrence(number)):
                return None
            if not (found := found.substituted(number, recurrence)).is_affine:
                return None
        return found

    def step_of(self, value: Value) -> int | None:
        """If it is a constant."""
        return found.step.as_number if (found := self[value]) else None

    def _recurrence(self, number: int) -> Polynomial | None:
        """Start plus iteration times step, if the unknown is a counter."""
        param, loop = self._unknowns[number], self.loop
        if param is None or param not in loop.header.params:
            return None
        position, own = loop.header.params.index(param), self._expand(param)
        step, *others = dict.fromkeys(self._expand(edge.args[position]) - own for edge in loop.back_edges)
        if others or not self._varying.isdisjoint(step.unknowns):
            return None
        starts = [edge.args[position] for edge in loop.entry_edges]
        first = self._expand(starts[0]) if len(set(starts)) == 1 else self._unknown(Value(param.type))
        return first + Polynomial.unknown(own.width, ITERATION) * step

    def _expand(self, value: Value, depth: int = _MAX_DEPTH) -> Polynomial:
        """In terms of the header's parameters, too."""
        if value.bits is not None:
            return Polynomial.number(BITS[value.type], value.bits)
        if value not in self._found:
            self._found[value] = self._of_operands(value, depth) or self._unknown(value)
            if not self._is_invariant(value, depth):
                self._varying.update(n for n in self._found[value].unknowns if self._unknowns[n] is value)
        return self._found[value]

    def _of_operands(self, value: Value, depth: int) -> Polynomial | None:
        if (
            not depth
            or not isinstance(op := value.op, ops.Lanewise)
            or len(value.args) != 2
            or value.type not in (I32, I64)
        ):
            return None
        left, right = (self._expand(arg, depth - 1) for arg in value.args)
        if op.operation == "and" and (mask := value.args[1].bits):
            return self._unknown(value) * Polynomial.number(left.width, mask & -mask)
        found = combine(op.operation, left, right, op.elem.bits)
        return found if found and found.is_within(_MAX_TERMS, _MAX_DEGREE) else None

    def _unknown(self, value: Value) -> Polynomial:
        self._unknowns.append(value)
        return Polynomial.unknown(BITS[value.type], len(self._unknowns) - 1)

    def _is_invariant(self, value: Value, depth: int) -> bool:
        if self._analysis.is_outside(self.loop, value):
            return True
        if not depth or not value.op or value.op.effect is not Effect.PURE:
            return False
        return all(
            arg.type in BITS and self._varying.isdisjoint(self._expand(arg, depth - 1).unknowns) for arg in value.args
        )
