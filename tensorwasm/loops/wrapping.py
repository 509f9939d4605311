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


def close_wrapping_counters(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    unsteady = (c for c in iteration.carried if c not in evolution.steps and c.param.type is I32)
    counters = {carried: found for carried in unsteady if (found := _as_counter(evolution, carried))}
    if not counters:
        return False
    guesses: dict[Carried, Value] = {}

    def prologue(b: Builder) -> None:
        scope, number = Scope.within(b, iteration.function.params), b.resize(iteration.new_counter(b, I32), I64)
        for carried, (wrap, step) in counters.items():
            first, direction = scope(wrap.first), 1 if step > 0 else -1
            ends = b.add(scope(wrap.bound), wrap.beyond), scope(iteration[carried.start])
            period, start = (b.resize(b.mul(b.sub(end, first), direction), I64) for end in ends)
            places = (b.add(start, b.mul(b.add(number, later), abs(step))) for later in (0, 1))
            remainders = (b.resize(b.apply("rem_u", place, b.apply("max_u", period, 1)), I32) for place in places)
            now, guesses[carried] = (b.add(first, b.mul(remainder, direction)) for remainder in remainders)
            iteration.assume_not(b, b.apply("ge_u", start, period))
            b.replacements[carried.param] = now

    def check(b: Builder, end: Inst) -> None:
        for carried, guess in guesses.items():
            b.trap_if(b.apply("ne", iteration[carried.next], guess), MISPREDICTED)
            iteration.replace_next(carried, guess)

    iteration.rewrite(ops.Return, check, prologue)
    return True


def _as_counter(evolution: Evolution, carried: Carried) -> tuple[_Wrap, int] | None:
    """With how far an iteration moves it. One that is unrolled may wrap several times, all alike."""
    value, steps, wraps = evolution.iteration[carried.next], [], set()
    while value is not carried.param:
        earlier, step = split_constant(value)
        if step:
            steps.append(step)
        elif found := _wrap(evolution, value):
            earlier = found[0]
            wraps.add(found[1])
        else:
            return None
        value = earlier
    return (wraps.pop(), sum(steps)) if len(wraps) == 1 and set(steps) in ({1}, {-1}) else None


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
