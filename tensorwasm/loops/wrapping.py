"""Turns a counter that wraps round, as in `if (++k == n) k = 0`, into a remainder of the iteration's number.

The formula is only a guess: the counter may start outside its range, or the range may be empty. So each iteration tests
that its own code gives what the formula does for the next. By induction, the formula holds up to the first that fails.
"""

from __future__ import annotations

from typing import NamedTuple

from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value, constant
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


class _Counter(NamedTuple):
    wrap: _Wrap
    step: int  # of a whole iteration
    late: int  # the part of that after its last chance to wrap, as in Rust's `cycle`


def close_wrapping_counters(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    unsteady = (c for c in iteration.carried if c not in evolution.steps and c.param.type is I32)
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
    b, (wrap, step, late) = scope.b, counter
    first, direction = scope(wrap.first), 1 if step > 0 else -1
    ends = b.add(scope(wrap.bound), wrap.beyond), start
    period, place = (b.resize(b.mul(b.sub(end, first), direction), I64) for end in ends)
    place, period = b.add(place, period, -abs(late), b.mul(number, abs(step))), b.apply("max_u", period, 1)
    remainders = (b.resize(b.apply("rem_u", each, period), I32) for each in (place, b.add(place, abs(step))))
    return [b.add(first, b.mul(remainder, direction), late) for remainder in remainders]


def _as_counter(evolution: Evolution, carried: Carried) -> _Counter | None:
    """One that is unrolled may wrap several times, all alike."""
    value, steps, wraps = evolution.iteration[carried.next], list[int](), dict[_Wrap, int]()
    while value is not carried.param:
        earlier, step = split_constant(value)
        if step:
            steps.append(step)
        elif found := _wrap(evolution, value):
            earlier, wrap = found
            wraps.setdefault(wrap, sum(steps))
        else:
            return None
        value = earlier
    if len(wraps) != 1 or set(steps) not in ({1}, {-1}):
        return None
    wrap, late = wraps.popitem()
    return _Counter(wrap, sum(steps), late)


def _wrap(evolution: Evolution, value: Value) -> tuple[Value, _Wrap] | None:
    """If it is another value, unless that has come to its bound."""
    match value:
        case Value(ops.Binary(kind="rem_u" | "rem_s"), [counter, bound]) if evolution.is_invariant(bound):
            return counter, _Wrap(constant(I32, 0), bound, 0)
        case Value(ops.Select(), [condition, *arms]) if sum(map(evolution.is_invariant, arms)) == 1:
            wraps_if = evolution.is_invariant(arms[0])
            first, counter = arms if wraps_if else arms[::-1]
            if not (comparison := integer_comparison(condition, wraps_if)):
                return None
            kind, tested, bound = comparison
            if evolution.is_invariant(tested):
                kind, tested, bound = mirrored(kind), bound, tested
            (base, summand), (tested_base, tested_summand) = split_constant(counter), split_constant(tested)
            if kind != "ne" and base is tested_base and evolution.is_invariant(bound):
                beyond = summand - tested_summand + {"gt": 1, "lt": -1}.get(kind[:2], 0)
                return counter, _Wrap(first, bound, beyond)
    return None
