"""Removes carried values by having each iteration compute them again.

LLVM turns `x[i - 1] + x[i]` into one load and a carried value (predictive commoning). Loading both again makes the
iterations independent. That works for any value that depends on only the last few iterations.

A cheap recurrence that reaches back to the start, such as `y += dy` or a random seed, can be *replayed* from there.
That is exact, but the time of the last iteration grows with their number. So it is only for iterations that have loops
of their own to outweigh it, and only for so many.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.flows import closure, forward_flows
from ..analysis.slices import Scope, backward_slice, is_pure
from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Inst, Value, constant
from ..ir.types import I32, I64
from .evolution import Evolution, can_rebuild
from .footprints import accesses_of
from .iteration import SIDE_EXIT, Carried

_MAX_DEPTH = 4  # iterations back
_MAX_OPS = 64  # for each


def recompute_recurrences(evolution: Evolution, reloads: bool) -> bool:
    """Says if it changed the iteration."""
    iteration = evolution.iteration
    always = iteration.always_run()
    by_param = {carried.param: carried for carried in iteration.carried}

    def can_repeat(inst: Inst) -> bool:
        return can_rebuild(inst) or (reloads and isinstance(inst.op, ops.LoadUnified) and inst in always)

    needs: dict[Carried, list[Carried]] = {}  # other carried values, for its next one
    for carried in iteration.carried:
        insts, leaves = backward_slice([iteration[carried.next]], (), can_repeat)
        if carried not in evolution.steps and len(insts) <= _MAX_OPS and set(leaves) <= set(iteration.function.params):
            needs[carried] = [by_param[leaf] for leaf in leaves if leaf in by_param]
    solved = set(evolution.steps)
    for _ in range(_MAX_DEPTH):
        solved |= {carried for carried, others in needs.items() if solved.issuperset(others)}
    used = {value for inst in iteration.function.insts() for value in inst.uses()}
    chosen = [carried for carried in needs if carried in solved and carried.param in used]
    if not chosen:
        return False

    fixed = {param: param for param in iteration.function.params if param not in by_param}

    def earlier(b: Builder, number: Value, wanted: list[Carried], back: int) -> dict[Value, Value]:
        """Their values at the start of the iteration so many before this one.

        Each iteration back is built once for all that need it, so this recurses at most `_MAX_DEPTH` times.
        """
        scope, recomputed = Scope(b, dict(fixed)), [carried for carried in wanted if carried not in evolution.steps]
        values = {
            carried.param: evolution.moved(scope, carried, carried.param, constant(I64, -back))
            for carried in wanted
            if carried in evolution.steps
        }

        def from_the_start() -> list[Value]:
            first = scope.extended()
            return [first(iteration[carried.start]) for carried in recomputed]

        def from_the_one_before() -> list[Value]:
            needed = dict.fromkeys(other for carried in recomputed for other in needs[carried])
            before = Scope(b, fixed | earlier(b, number, list(needed), back + 1))
            return [before(iteration[carried.next]) for carried in recomputed]

        if recomputed:
            results = b.either(b.apply("eq", number, back), from_the_start, from_the_one_before)
            values.update(zip((carried.param for carried in recomputed), results, strict=True))
        return values

    def prologue(b: Builder) -> None:
        b.replacements.update(earlier(b, iteration.new_counter(b, I64), chosen, 0))

    repeated, _ = backward_slice([iteration[carried.next] for carried in chosen], (), can_repeat)
    iteration.has_reloads |= any(isinstance(inst.op, ops.LoadUnified) for inst in repeated)
    iteration.prepend(prologue)
    return True


_MAX_OPS = 16
_MOST_TRIPS = 1 << 14


def choose_replayed(evolution: Evolution) -> list[Carried]:
    """Limits the count if there are any. It leaves what may be a reduction, and swapped pointers."""
    iteration, function = evolution.iteration, evolution.iteration.function
    if not (unsteady := {c.param: c for c in evolution.unsteady}):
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
        b.trap_if(b.apply("ge_u", iteration.new_counter(b, I32), _MOST_TRIPS), SIDE_EXIT)
        iteration.limits.append(iteration.hold(constant(I32, _MOST_TRIPS)))

    if chosen:
        iteration.prepend(limit)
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
