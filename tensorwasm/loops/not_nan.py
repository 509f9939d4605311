"""Takes the tests for a NaN off a running minimum or maximum, such as `best = fmaxf(best, x[i])`.

`fmaxf` passes over a NaN, so a best value that is not a NaN never becomes one. Its own tests for that are then false,
and what is left is Wasm's maximum, which is a monoid. The proof is by induction over the iterations: all floats that
might be *numbers* are taken to be, and those that do not follow from the others are struck off until the rest do. That
the first value is a number is tested.
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from ..analysis.flows import closure, forward_flows
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value, constant
from ..ir.folding import mirrored, opposite
from ..ir.types import F32, F64, LANES, PRED
from ..passes.nans import has_no_nan
from .evolution import Evolution


def assume_numbers(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    floats = [carried for carried in iteration.carried if carried.param.type in (F32, F64)]
    if not floats or not any(_tested(inst.results) for inst in iteration.function.insts()):
        return False
    nexts = {each.param: [iteration[each.next]] for each in floats if not _is_nan(iteration[each.start])}
    merges = {param: [*merge.forward, *merge.back] for param, merge in evolution.merges.items() if merge.block}
    numbers = _find_numbers(list(iteration.function.insts()), nexts | merges)
    tests = {inst for inst in iteration.function.insts() if _tested(inst.results) in numbers}
    choices = {inst: found for inst in iteration.function.insts() if (found := _as_one_choice(inst, numbers))}
    if not tests and not choices:
        return False
    flows = forward_flows(iteration.function)
    for each in floats:
        flows.setdefault(iteration[each.next], []).append(each.param)
    assumed = [
        each
        for each in floats
        if each.param in numbers
        and any(value.inst in tests or value.inst in choices for value in closure([each.param], flows))
    ]

    def test_starts(b: Builder) -> None:
        scope = Scope.within(b, iteration.function.params)
        for start in (scope(iteration[each.start]) for each in assumed):
            if start.bits is None:
                iteration.assume_not(b, b.apply("ne", start, start))

    def simplified(b: Builder, inst: Inst) -> list[Value] | None:
        if inst in choices:
            kind, offer, best = choices[inst]
            return [b.select(b.apply(kind, offer, best), offer, best)]
        return [constant(PRED, 0)] if inst in tests else None

    iteration.rewrite((ops.Compare, ops.Select), simplified)
    iteration.prepend(test_starts)
    return True


def _as_one_choice(inst: Inst, numbers: Container[Value]) -> tuple[str, Value, Value] | None:
    """Rust's `max` first lets the best stand in for an offer that is a NaN. One comparison that a NaN fails does both.

    Gives the kind of the comparison by which the offer wins, the offer, and the best.
    """
    if not isinstance(inst.op, ops.Select) or not isinstance(compare := inst.args[0].op, ops.Compare):
        return None
    operands, arms = inst.args[0].args, inst.args[1:]
    for filtered, best in (arms, arms[::-1]) if {*operands} == {*arms} and compare.kind[0] in "lg" else ():
        match filtered:
            case Value(ops.Select(), [test, stand_in, offer]) if _tested([test]) is offer and stand_in is best:
                kind = compare.kind if operands[0] is filtered else mirrored(compare.kind)
                return (kind if arms[0] is filtered else opposite(kind), offer, best) if best in numbers else None
    return None


def _find_numbers(insts: list[Inst], merges: Mapping[Value, list[Value]]) -> set[Value]:
    """Of the results and the merges, those that are never a NaN."""
    numbers = {value for value in (*merges, *(r for inst in insts for r in inst.results)) if value.type in (F32, F64)}
    while doubtful := [value for value in numbers if not _follows(value, merges, numbers)]:
        numbers.difference_update(doubtful)
    return numbers


def _follows(value: Value, merges: Mapping[Value, list[Value]], numbers: Container[Value]) -> bool:
    def is_number(source: Value) -> bool:
        return source in numbers or (source.bits is not None and not _is_nan(source))

    match value:
        case Value(ops.Select(), [condition, chosen, otherwise]):
            is_logic_and = condition.op == ops.Logic("and")
            if any(_tested([part]) in numbers for part in (condition.args if is_logic_and else [condition])):
                return is_number(otherwise)
            return is_number(chosen) and (is_number(otherwise) or _tested([condition]) is otherwise)
        case Value(ops.Unary(kind="canonicalize") | ops.Binary(kind="min" | "max" | "pmin" | "pmax"), operands):
            return all(map(is_number, operands))
    return value in merges and all(map(is_number, merges[value]))


def _tested(conditions: list[Value]) -> Value | None:
    """The float that a condition tests for a NaN."""
    match conditions:
        case [Value(ops.Compare(lanes=1, kind="ne"), [left, right])] if left is right:
            return left
    return None


def _is_nan(value: Value) -> bool:
    return value.bits is not None and not has_no_nan(value, LANES[value.type][0])
