"""Carries the key by which a best element is judged, so that `if (fabs(x[i]) > fabs(best)) best = x[i];` is an argmax.

The loop computes the key of its best element afresh each time. But a pure function of a choice is the choice between
that function's results: f(c ? a : b) = c ? f(a) : f(b). So a second carried value can follow the same choices, and the
element becomes its payload.
"""

from __future__ import annotations

from collections.abc import Container
from functools import cache

from ..analysis.flows import closure, forward_flows
from ..analysis.slices import Scope, backward_slice, is_pure
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value
from .evolution import Evolution
from .iteration import Carried

_MOST_OPS = 32  # of a key


def carry_keys(evolution: Evolution) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    chosen = (carried for carried in iteration.carried if isinstance(iteration[carried.next].op, ops.Select))
    return any(_carry_key(evolution, carried) for carried in chosen)


def _carry_key(evolution: Evolution, carried: Carried) -> bool:
    iteration, best = evolution.iteration, carried.param
    web = closure([best], forward_flows(iteration.function))
    if not (choices := _choices(best, iteration[carried.next], web)):
        return False
    template = next((side for side in choices[0].args[0].args if side in web), best)
    insts, leaves = backward_slice([template], {best})
    if not 0 < len(insts) <= _MOST_OPS or not all(map(evolution.is_invariant, leaves)):
        return False
    pairs = ((choice, arm, side) for choice in choices for arm in choice.args[1:] for side in choice.args[0].args)
    keys = {(choice, arm): side for choice, arm, side in pairs if _is_key(side, arm, template, best)}
    if len(keys) < 2 * len(choices):
        return False
    carried_keys = {best: iteration.new_param(template)}

    def follow(b: Builder, inst: Inst) -> None:
        if inst in choices:
            condition, *arms = inst.args
            own = [carried_keys.get(arm) or keys[inst, arm] for arm in arms]
            b.replacements.update({keys[inst, arm]: carried_keys[arm] for arm in arms if arm in web})
            carried_keys[inst.result] = b.select(condition, *own)
        elif iteration.is_end(inst):
            scope = Scope.within(b, iteration.function.params)
            start = scope.extended([(best, scope(iteration[carried.start]))])(template)
            helds = map(iteration.hold, (start, carried_keys[iteration[carried.next]]))
            iteration.carried.append(Carried(carried_keys[best], *helds))

    iteration.rewrite((ops.Select, ops.Return), follow)
    return True


def _choices(best: Value, last: Value, web: Container[Value]) -> list[Inst]:
    """The selects that lead from one to the other, in order, if each compares and takes a candidate or not."""
    choices: list[Inst] = []
    while last is not best:
        kept = [arm for arm in last.args[1:] if arm in web]
        if not last.inst or not isinstance(last.op, ops.Select) or len(kept) != 1:
            return []
        if not isinstance(last.args[0].op, ops.Compare):
            return []
        choices.insert(0, last.inst)
        (last,) = kept
    return choices


def _is_key(key: Value, element: Value, template: Value, best: Value) -> bool:
    """Whether the key is computed from the element just as the template is from the best."""

    @cache
    def matches(own: Value, other: Value) -> bool:
        if other is best:
            return own is element
        if not other.inst or not is_pure(other.inst):
            return own is other
        return own.op == other.op and all(map(matches, own.args, other.args))

    return matches(key, template)
