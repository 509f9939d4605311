"""Turns a counter that wraps round, as in `if (++k == n) k = 0`, into a remainder of the iteration's number.

The formula is only a guess: the counter may start outside its range, or the range may be empty. So each iteration tests
that its own code gives what the formula does for the next. By induction, the formula holds up to the first that fails.
"""

from __future__ import annotations

from typing import NamedTuple

from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value, constant, signed
from ..ir.folding import mirrored, split_constant
from ..ir.types import I32, I64
from .evolution import Evolution
from .iteration import MISPREDICTED, Carried
from .nest_flow import integer_comparison


class _Wrap(NamedTuple):
    """Where the counter would come to `bound` plus `beyond`, it starts again from `first`."""

    first: Value
    bound: Value
    beyond: int
    keeps_excess: bool = True  # or else it must move by ones


class _Counter(NamedTuple):
    wrap: _Wrap
    step: Value
    steps: int  # in a whole iteration
    late: int  # so many of them come after its last chance to wrap, as in Rust's `cycle`
    direction: int


def close_wrapping_counters(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    unsteady = (c for c in evolution.unsteady if c.param.type is I32)
    counters = {carried: found for carried in unsteady if (found := _as_counter(evolution, carried))}
    if not counters:
        return False
    guesses: dict[Carried, Value] = {}

    def prologue(b: Builder) -> None:
        scope, number = Scope.within(b, iteration.function.params), iteration.new_counter(b, I32)
        for carried, counter in counters.items():
            start = scope(iteration[carried.start])
            now, guesses[carried] = _guesses(scope, counter, start, b.resize(number, I64))
            b.replacements[carried.param] = b.select(b.apply("eq", number, 0), start, now)

    def check(b: Builder, end: Inst) -> None:
        for carried, guess in guesses.items():
            b.trap_if(b.apply("ne", iteration[carried.next], guess), MISPREDICTED)
            iteration.replace_next(carried, guess)

    iteration.rewrite(ops.Return, check, prologue)
    return True


def _guesses(scope: Scope, counter: _Counter, start: Value, number: Value) -> list[Value]:
    """What the iteration of that number starts with, and what the next does."""
    b, wrap, direction = scope.b, counter.wrap, counter.direction

    def distance(difference: Value) -> Value:
        return b.resize(b.mul(difference, direction), I64)

    first, step = scope(wrap.first), scope(counter.step)
    last = b.add(scope(wrap.bound), wrap.beyond - direction)
    period = b.add(distance(b.sub(last, first)), 1)  # up to 2^32, and never zero
    stride, late = distance(b.mul(step, counter.steps)), b.mul(step, counter.late)
    place = b.add(distance(b.sub(start, first)), b.sub(period, distance(late)), b.mul(number, stride))
    remainders = (b.apply("rem_u", each, period) for each in (place, b.add(place, stride)))
    return [b.add(first, b.mul(b.resize(each, I32), direction), late) for each in remainders]


def _as_counter(evolution: Evolution, carried: Carried) -> _Counter | None:
    """One that is unrolled may wrap several times, all alike."""
    value, steps, wraps = evolution.iteration[carried.next], list[Value](), dict[_Wrap, int]()
    while value is not carried.param:
        if isinstance(value.op, ops.VecAdd) and sum(map(evolution.is_invariant, value.args)) == 1:
            value, step = sorted(value.args, key=evolution.is_invariant)
            steps.append(step)
        elif found := _wrap(evolution, value):
            value, wrap = found
            wraps.setdefault(wrap, len(steps))
        else:
            return None
    if len(wraps) != 1 or len(set(steps)) != 1:
        return None
    wrap, late = wraps.popitem()
    number = None if steps[0].bits is None else signed(steps[0].bits, 32)
    suits = (number is None or number > 0) if wrap.keeps_excess else number in (1, -1)
    return _Counter(wrap, steps[0], len(steps), late, -1 if number == -1 else 1) if suits else None


def _wrap(evolution: Evolution, value: Value) -> tuple[Value, _Wrap] | None:
    """If it is another value, unless that has come to its bound."""
    match value:
        case Value(ops.Binary(kind="rem_u" | "rem_s"), [counter, bound]) if evolution.is_invariant(bound):
            return counter, _Wrap(constant(I32, 0), bound, 0)
        case Value(ops.Binary(kind="and"), [counter, mask]) if evolution.is_invariant(mask) and mask.bits is None:
            return counter, _Wrap(constant(I32, 0), mask, 1)
        case Value(ops.VecSub(), [counter, Value(ops.Select(), [condition, *arms])]) if counter in condition.args:
            bounds = [arm for arm in arms if arm.bits != 0 and evolution.is_invariant(arm) and arm in condition.args]
            if len(bounds) == 1 and constant(I32, 0) in arms:
                return counter, _Wrap(constant(I32, 0), bounds[0], 0)
        case Value(ops.Select(), [condition, *arms]) if sum(map(evolution.is_invariant, arms)) == 1:
            wraps_if = evolution.is_invariant(arms[0])
            first, counter = arms if wraps_if else arms[::-1]
            if not (comparison := integer_comparison(condition, wraps_if)):
                return None
            kind, tested, bound = comparison
            if evolution.is_invariant(tested):
                kind, tested, bound = mirrored(kind), bound, tested
            (base, summand), (tested_base, tested_summand) = split_constant(counter), split_constant(tested)
            saturates = first is bound
            if kind != "ne" and base is tested_base and evolution.is_invariant(bound) and not saturates:
                beyond = summand - tested_summand + {"gt": 1, "lt": -1}.get(kind[:2], 0)
                return counter, _Wrap(first, bound, beyond, keeps_excess=False)
    return None
