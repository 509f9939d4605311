"""Lets each iteration of a nest work out a cheap recurrence, such as `y += dy` or a random seed, from its start.

That is exact, and the time of the last iteration grows with their number. So it is only for iterations that have loops
of their own to outweigh it, and only for so many.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.flows import closure, forward_flows
from ..analysis.slices import Scope, backward_slice, is_pure
from ..ir.builder import Builder, Variable
from ..ir.core import Value, constant
from ..ir.types import I32
from .evolution import Evolution
from .footprints import accesses_of
from .iteration import SIDE_EXIT, Carried

_MAX_OPS = 16
_MOST_TRIPS = 1 << 14


def choose_replayed(evolution: Evolution) -> list[Carried]:
    """Limits the count if there are any. It leaves what may be a reduction, and swapped pointers."""
    iteration, function = evolution.iteration, evolution.iteration.function
    if not (unsteady := {c.param: c for c in iteration.carried if c not in evolution.steps}):
        return []
    known = {value for value in function.params if value not in unsteady}
    known.update(inst.result for inst in function.insts() if inst.results and evolution.is_invariant(inst.result))
    flows, pure_flows = forward_flows(function), forward_flows(function, is_pure)
    acted_on = {
        arg for inst in function.insts() if not inst.results and not iteration.is_end(inst) for arg in inst.args
    }
    stored_to = {access.address for access in accesses_of(function.insts()) if access.writes}
    needs = {}
    for param, carried in unsteady.items():
        insts, leaves = backward_slice([iteration[carried.next]], known)
        if len(insts) <= _MAX_OPS and stored_to.isdisjoint(closure([param], pure_flows)):
            needs[param] = leaves
    chosen: dict[Value, None] = {}
    for param in needs:
        if needs.keys() >= (group := closure([param], needs)).keys() and not acted_on.isdisjoint(
            closure([param], flows)
        ):
            chosen |= group

    def limit(b: Builder) -> None:
        b.offset = iteration.offset
        b.trap_if(b.apply("ge_u", iteration.new_counter(b, I32), _MOST_TRIPS), SIDE_EXIT)
        iteration.limits.append(iteration.hold(constant(I32, _MOST_TRIPS)))

    if chosen:
        iteration.rewrite((), lambda *_: None, limit)
    return [unsteady[param] for param in chosen]


def replay(evolution: Evolution, scope: Scope, replayed: Sequence[Carried], number: Value) -> dict[Value, Value]:
    """What they are when the iteration of that number starts."""
    b, iteration = scope.b, evolution.iteration
    state = {carried: Variable(b, scope(iteration[carried.start])) for carried in replayed}
    with b.count(0, b.resize(number, I32)) as earlier:
        inner = scope.extended((carried.param, variable.get()) for carried, variable in state.items())
        inner.known |= {carried.param: evolution.at(inner, carried, earlier) for carried in evolution.steps}
        for carried, value in [(carried, inner(iteration[carried.next])) for carried in replayed]:
            state[carried].set(value)
    return {carried.param: variable.get() for carried, variable in state.items()}
