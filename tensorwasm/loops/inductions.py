"""Turns carried values that follow a formula into induction variables, which each iteration computes from its number.

- LLVM's strength reduction turns `i * i` into a sum of sums. Newton's forward-difference formula gives such a
  polynomial back, exactly, even where it wraps.
- It also turns `i % 2` into a value that each iteration flips with an xor. That is a choice by the number's last bit.
- LLVM makes a float counter where an integer one is converted. If the start and the steps are all multiples of a power
  of two, so is every sum, and a sum is exact while it has no more digits than the type. Past that is a side exit.
- Rust's `chunks` moves by `min(left, size)`, and its `a..=b` by `i < b`. Only the last iteration takes another step
  than the rest, so that becomes a side exit, and the step is fixed.
"""

from __future__ import annotations

import struct
from collections import Counter
from functools import partial, reduce
from itertools import pairwise

from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, lanewise
from ..ir.core import Inst, Value, constant
from ..ir.types import F32, F64, I32, I64, LANES, ElemType, ValueType
from .evolution import Evolution
from .iteration import SIDE_EXIT, Carried

_MAX_DEGREE = 3
_DIGITS: dict[ValueType, int] = {F32: 24, F64: 53}
_FORMATS: dict[ValueType, str] = {F32: "<f", F64: "<d"}
_SPARE_DIGITS = 10  # a constant step with fewer, such as 0.1, would round almost at once

Term = tuple[Value, bool]  # an invariant, and whether it is subtracted


def close_polynomial_inductions(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration, degrees = evolution.iteration, _degrees(evolution)
    if not (
        curved := [carried for carried, degree in degrees.items() if degree > 1 and carried not in evolution.steps]
    ):
        return False

    def prologue(b: Builder) -> None:
        scope = Scope.within(b, iteration.function.params)
        states = [{carried.param: scope(iteration[carried.start]) for carried in degrees}]
        for _ in range(_MAX_DEGREE):
            now = scope.extended(states[-1].items())
            states.append(
                {c.param: b.add(now(c.param), evolution.evaluate(now, evolution.increments[c])) for c in degrees}
            )
        number = b.resize(iteration.new_counter(b, I32), I64)
        pairs = b.apply("shr_u", b.mul(number, b.sub(number, 1)), 1)
        binomials = constant(I64, 1), number, pairs, b.mul(b.mul(pairs, b.sub(number, 2)), pow(3, -1, 1 << 64))
        for carried in curved:
            differences, terms = [state[carried.param] for state in states], []
            for binomial in binomials[: degrees[carried] + 1]:
                terms.append(b.mul(differences[0], b.resize(binomial, carried.param.type)))
                differences = [b.sub(later, earlier) for earlier, later in pairwise(differences)]
            b.replacements[carried.param] = b.add(*terms)

    iteration.prepend(prologue)
    return True


def _degrees(evolution: Evolution) -> dict[Carried, int]:
    """Of the carried integers that are polynomials in the number of the iteration."""
    degrees: dict[Value, int] = {}

    def degree_of(value: Value) -> int:
        return 0 if evolution.is_invariant(value) else degrees.get(value, _MAX_DEGREE)

    for _ in range(_MAX_DEGREE):
        for carried, increment in evolution.increments.items():
            factors = ([evolution.unknowns.value(unknown) for unknown in monomial] for monomial, _ in increment.terms)
            if (degree := 1 + max((sum(map(degree_of, values)) for values in factors), default=0)) <= _MAX_DEGREE:
                degrees[carried.param] = degree
    return {carried: degrees[carried.param] for carried in evolution.increments if carried.param in degrees}


def close_toggles(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration, masks = evolution.iteration, {}
    for carried in iteration.carried:
        value = iteration[carried.next]
        if isinstance(value.op, ops.Binary) and value.op.kind == "xor" and carried.param.type in (I32, I64):
            for toggled, mask in (value.args, value.args[::-1]):
                if toggled is carried.param and evolution.is_invariant(mask):
                    masks[carried] = mask
    if not masks:
        return False

    def prologue(b: Builder) -> None:
        scope = Scope.within(b, iteration.function.params)
        is_odd = b.apply("and", iteration.new_counter(b, I32), 1)
        for carried, mask in masks.items():
            flipped = b.mul(scope(mask), b.resize(is_odd, mask.type))
            b.replacements[carried.param] = b.apply("xor", scope(iteration[carried.start]), flipped)

    iteration.prepend(prologue)
    return True


def close_float_inductions(evolution: Evolution, takes_any_step: bool) -> bool:
    """Says if it changed the iteration. One that nothing else reads is left, to be treated as any other sum."""
    iteration = evolution.iteration
    if not (floats := [carried for carried in iteration.carried if carried.param.type in _DIGITS]):
        return False
    uses = Counter(value for inst in iteration.function.insts() if not iteration.is_end(inst) for value in inst.uses())
    inductions = {}
    for carried in floats:
        chain, terms = _additions(evolution, carried)
        is_read = sum(uses[value] for value in chain) >= len(chain)
        if (
            terms
            and is_read
            and all(takes_any_step if term.bits is None else _is_short(term.bits) for term, _ in terms)
        ):
            inductions[carried] = terms
    if not inductions:
        return False

    def prologue(b: Builder) -> None:
        number = iteration.new_counter(b, I32)
        scope, limits = Scope.within(b, iteration.function.params), []
        for carried, terms in inductions.items():
            start = scope(iteration[carried.start])
            steps = [_unary(b, "neg", scope(term)) if is_subtracted else scope(term) for term, is_subtracted in terms]
            times = b.emit(ops.Convert(LANES[start.type][0], ElemType.I32), number)
            moved = b.add(start, b.mul(times, b.add(*steps)))
            b.replacements[carried.param] = b.select(b.apply("eq", number, 0), start, moved)  # which keeps a -0
            limits.append(_exact_trips(b, start, steps))
        limit = reduce(partial(b.apply, "min_u"), limits)
        b.trap_if(b.apply("ge_u", number, limit), SIDE_EXIT)
        iteration.limits.append(iteration.hold(limit))

    iteration.prepend(prologue)
    return True


def _additions(evolution: Evolution, carried: Carried) -> tuple[list[Value], list[Term]]:
    """The values on the way from the carried one to its next, and the terms. There are none if it is no induction."""
    chain, terms = [evolution.iteration[carried.next]], []
    while (value := chain[-1]) is not carried.param:
        match value.op, value.args:
            case ops.Unary(kind="canonicalize"), [earlier]:
                pass
            case ops.VecAdd() | ops.VecSub(), [earlier, term] if evolution.is_invariant(term):
                terms.append((term, isinstance(value.op, ops.VecSub)))
            case ops.VecAdd(), [term, earlier] if evolution.is_invariant(term):
                terms.append((term, False))
            case _:
                return [], []
        chain.append(earlier)
    return chain, terms


def _is_short(bits: int) -> bool:
    return bits % (1 << _SPARE_DIGITS) == 0


def _exact_trips(b: Builder, start: Value, steps: list[Value]) -> Value:
    """One digit is kept spare, so that this may round itself. An infinity or a NaN anywhere gives 0."""
    scale = 2.0 ** (_DIGITS[start.type] - 1)
    unit = reduce(partial(b.apply, "min"), (_last_digit(b, value) for value in (start, *steps)))
    unit = b.apply("min", unit, _number(start.type, scale))  # so that no sum overflows
    room = b.sub(b.mul(unit, _number(start.type, scale)), _unary(b, "abs", start))
    trips = b.apply("div", room, b.add(*(_unary(b, "abs", step) for step in steps)))
    return b.emit(ops.Convert(ElemType.I32, LANES[start.type][0]), trips)


def _last_digit(b: Builder, value: Value) -> Value:
    """The largest power of two that it is a multiple of. For 0 that is infinity."""
    size = _unary(b, "abs", value)
    bits = b.bitcast(size, I32 if value.type is F32 else I64)
    is_power = b.apply("eq", b.apply("and", bits, (1 << _DIGITS[value.type] - 1) - 1), 0)
    without = b.bitcast(b.apply("and", bits, b.sub(bits, 1)), F32 if value.type is F32 else F64)
    digit = b.select(is_power, size, b.sub(size, without))
    return b.select(b.apply("eq", bits, 0), _number(value.type, float("inf")), digit)


def _unary(b: Builder, kind: str, value: Value) -> Value:
    return b.emit(lanewise(kind, *LANES[value.type]), value)


def _number(type: ValueType, number: float) -> Value:
    return constant(type, int.from_bytes(struct.pack(_FORMATS[type], number), "little"))


def assume_full_steps(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    unsteady = {c.param for c in evolution.unsteady if c.param.type in (I32, I64)}

    def limits(moving: Value, fixed: Value) -> bool:
        return moving in unsteady and evolution.is_invariant(fixed)

    def is_step(inst: Inst) -> bool:
        match inst.op:
            case ops.Binary(kind="min_u" | "min_s"):
                return limits(*inst.args) or limits(*inst.args[::-1])
            case ops.Select() if [arg.bits for arg in inst.args[1:]] == [1, 0]:
                test = inst.args[0].inst
                return bool(test and isinstance(test.op, ops.Compare) and limits(*test.args))
        return False

    def full_step(b: Builder, inst: Inst) -> list[Value] | None:
        if inst not in steps:
            return None
        if isinstance(inst.op, ops.Binary):
            left, size = inst.args if inst.args[0] in unsteady else inst.args[::-1]
            b.trap_if(b.apply(inst.op.kind.replace("min", "lt"), left, size), SIDE_EXIT)
            return [size]
        b.trap_if(b.negate(inst.args[0]), SIDE_EXIT)
        return [inst.args[1]]

    if steps := set(filter(is_step, iteration.always_run())):
        iteration.rewrite((ops.Binary, ops.Select), full_step)
    return bool(steps)
