"""Finds the instructions that keep a running integer within a bound, in the forms that LLVM gives them.

    min(x + 1, t)                     as it stands
    x < t ? x + 1 : t                 the same, with the comparison moved before the addition
    x + a < x ? UINT_MAX : x + a      a saturating sum, which tests for overflow
    (short)x                          at the start of an iteration, where the other clamps have made it fit

These are guesses, for `guessed_scans`. A sum that is reset at a bound, as in `x > t ? 0 : x`, is not among them.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from typing import NamedTuple

from ..analysis.polynomial import Polynomial
from ..analysis.scalar_evolution import ScalarEvolution
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.core import Function, Inst, Value
from .iteration import Iteration

EXTREMES = ("min_s", "min_u", "max_s", "max_u")


class Clamp(NamedTuple):
    kind: str  # one of `EXTREMES`, "overflow_s", "overflow_u" or "narrow"
    operands: list[Value]  # those in the web that it may give. Within its bound, it gives the first


def find_clamps(function: Function, web: Container[Value]) -> dict[Inst, Clamp]:
    """`web` is what the running integer leads to."""
    evolution, found = ScalarEvolution(function), dict[Inst, Clamp]()

    def unclamped(value: Value) -> Polynomial:
        polynomial = evolution[value]
        for inst, clamp in reversed(found.items()):
            polynomial = polynomial.substituted(evolution.unknowns.number(inst.result), evolution[clamp.operands[0]])
        return polynomial

    for inst in (inst for inst in function.insts() if inst.results and inst.result in web):
        if isinstance(inst.op, ops.Binary) and inst.op.kind in EXTREMES:
            found[inst] = Clamp(inst.op.kind, [arg for arg in inst.args if arg in web])
        elif inst.args[0] in function.params and inst.args[0] in web and _narrows(inst):
            found[inst] = Clamp("narrow", inst.args[:1])
        elif isinstance(inst.op, ops.Select) and (
            clamp := _as_overflow(inst, web) or _as_extreme(inst, web, unclamped)
        ):
            found[inst] = clamp
    return found


def without_clamps(iteration: Iteration, clamps: Mapping[Inst, Clamp]) -> Function:
    copy = iteration.copy().function
    twins = dict(zip(iteration.function.insts(), copy.insts(), strict=True))
    places = {inst: inst.args.index(clamp.operands[0]) for inst, clamp in clamps.items()}
    copy.substitute({twins[inst].result: twins[inst].args[place] for inst, place in places.items()})
    return copy


def passes_on(inst: Inst, web: Container[Value]) -> bool:
    """Whether its result is the running integer plus something, or something else altogether."""
    inside = [arg in web for arg in inst.args]
    if isinstance(inst.op, ops.Select):
        return not inside[0]
    return {"add": not all(inside), "sub": not inside[-1]}.get(operation_of(inst), False)


def operation_of(inst: Inst) -> str:
    return inst.op.operation if isinstance(inst.op, ops.Lanewise) else ""


def _as_extreme(select: Inst, web: Container[Value], of: Callable[[Value], Polynomial]) -> Clamp | None:
    """Its two arms must be as good as equal where its comparison changes."""
    condition, *arms = select.args
    if not (sign := _sign_of_order(condition)) or not isinstance(condition.op, ops.Compare):
        return None
    (left, right), (chosen, other) = ([arg in web for arg in args] for args in (condition.args, arms))
    if left == right or chosen == other or select.result.type is not condition.args[0].type:
        return None
    (running, bound), (kept, replacement) = condition.args[:: 1 if left else -1], arms[:: 1 if chosen else -1]
    jump = (of(kept) - of(running)) - (of(replacement) - of(bound))
    if jump.as_number not in (-1, 0, 1):
        return None
    holds_if_small = condition.op.kind.startswith("l") == left
    return Clamp(f"{'min' if holds_if_small == chosen else 'max'}_{sign}", [kept])


def _as_overflow(select: Inst, web: Container[Value]) -> Clamp | None:
    """It compares a sum with one of its operands. A signed sum's bound is made from its sign, with an `xor`."""
    condition, *arms = select.args
    sums = [arm for arm in arms if arm in web and isinstance(arm.op, ops.VecAdd | ops.VecSub)]
    if len(sums) != 1 or not all(arm in sums or arm.bits is not None or _is_xor(arm) for arm in arms):
        return None
    (total,), tests = sums, backward_slice([condition], sums, lambda inst: inst.result in web)[0]
    for test in tests:
        is_with_operand = total in test.args and not set(test.args).isdisjoint(total.args)
        if is_with_operand and (sign := _sign_of_order(test.result)):
            return Clamp(f"overflow_{sign}", sums)
    return None


def _narrows(inst: Inst) -> bool:
    match inst:
        case Inst(ops.Convert(), [operand]):
            return inst.result.type is operand.type
        case Inst(ops.Binary(kind="and"), [_, Value(bits=0xFF | 0xFFFF)]):
            return True
    return False


def _is_xor(value: Value) -> bool:
    return isinstance(value.op, ops.Binary) and value.op.kind == "xor"


def _sign_of_order(condition: Value) -> str:
    """Gives "s" or "u", if it asks which of two integers is the less."""
    return condition.op.kind.partition("_")[2] if isinstance(condition.op, ops.Compare) else ""
