"""Reshapes an outlined iteration until all that it carries is an induction variable or a true recurrence.

LLVM hides independent iterations behind carried values: a bound that is loaded again, `i * i` as a sum of sums, or
`x[i - 1]` kept from the iteration before. Each step here takes one such disguise off. Where a step rests on an
assumption, it adds a side exit that tests it, so the iteration still means the same.
"""

from __future__ import annotations

from functools import partial

from ..analysis.flows import closure, forward_flows
from ..analysis.loops import find_loops
from ..ir import ops
from ..ir.core import Inst
from ..passes.predicates import merge_by_selects
from .evolution import Evolution, invariants
from .forwarding import forward_stores
from .inductions import assume_full_steps, close_float_inductions, close_polynomial_inductions, close_toggles
from .iteration import Iteration
from .keys import carry_keys
from .mirrors import drop_mirrors, merge_twins
from .not_nan import assume_numbers
from .plan import Plan
from .prediction import predict_steps
from .promote import PromotedRange, forward_reloads, promote_globals, promote_memory, split_pairs_of_words
from .reasons import TOO_SHORT, Serial
from .rematerialise import choose_replayed, recompute_recurrences
from .selected_arrays import separate_selected_arrays
from .selected_loads import carry_selected_loads
from .speculation import assume_no_stale_reads
from .trips import Trips
from .wrapping import close_wrapping_counters


def normalise(
    iteration: Iteration,
    fewest_trips: int,
    frame: PromotedRange | None = None,
    is_launched: bool = True,
    reloads: bool = True,
    promotes_stores: bool = True,
) -> Plan | Serial:
    """The plan has no reductions yet. A loop that is not launched is for the lanes of a warp to share.

    Without `reloads`, a value that was loaded in an earlier iteration stays carried, since a store may have come
    between, and one that was stored there becomes carried.
    """
    promoted_globals = promote_globals(iteration)
    promoted = [frame] if frame else []
    promoted += promote_memory(iteration, promotes_stores)
    # With a callee's result in a register, what is left of a path that allocates may be sure to exit.
    if promoted and any(map(_always_exits, iteration.function.insts())):
        iteration.cut(_always_exits)
    _hoist_invariants(iteration)
    forward_reloads(iteration, promoted)
    drop_mirrors(iteration, promoted)

    trips = _counted(iteration)
    if not iteration.comes_round:
        return Serial("it never comes round")
    if not trips.counters:
        return Serial("its number of iterations is not known when it starts")
    if trips.looks_below(fewest_trips):
        return TOO_SHORT

    evolution = trips.evolution
    while selected := carry_selected_loads(evolution):
        promoted, evolution = promoted + selected, Evolution(iteration)
    if forwarded := [] if reloads else forward_stores(evolution):
        promoted, evolution = promoted + forwarded, Evolution(iteration)
    recompute = partial(recompute_recurrences, reloads=reloads)
    counters = close_polynomial_inductions, close_toggles, predict_steps, _convert_ifs, close_wrapping_counters
    recurrences = recompute, assume_no_stale_reads, assume_numbers, carry_keys
    accesses = separate_selected_arrays, split_pairs_of_words
    for step in (*counters, *recurrences, *accesses, _leave_the_last_iteration):
        if step(evolution):
            evolution = Evolution(iteration)
    may_replay = is_launched and bool(find_loops(iteration.function))
    if close_float_inductions(evolution, takes_any_step=not may_replay):
        evolution = Evolution(iteration)
    if replayed := choose_replayed(evolution) if may_replay else []:
        evolution = Evolution(iteration)
    return Plan(evolution, fewest_trips, is_launched, promoted_globals, promoted, replayed)


def _always_exits(inst: Inst) -> bool:
    return isinstance(inst.op, ops.TrapIf) and bool(inst.args[0].bits)


def _counted(iteration: Iteration) -> Trips:
    trips = Trips(Evolution(iteration))
    if not trips.counters and merge_twins(iteration):
        trips = Trips(Evolution(iteration))
    if not trips.last_test_is_counted:
        iteration.give_up_last_test()
        trips = Trips(Evolution(iteration))
    if not trips.counters and assume_full_steps(trips.evolution):
        trips = Trips(Evolution(iteration))
    return trips


def _convert_ifs(evolution: Evolution) -> bool:
    """If a recurrence decides a branch. With its store promoted, `if (x > *most) *most = x` needs none."""
    iteration, function, is_changed = evolution.iteration, evolution.function, False
    unsteady = [carried.param for carried in evolution.unsteady]
    while unsteady and len(function.blocks) > 1:
        web = closure(unsteady, forward_flows(function))
        if not any(len(block.edges) == 2 and block.insts[-1].args[0] in web for block in function.blocks):
            break
        has_gone, is_changed = merge_by_selects(iteration.module, function), True
        iteration.tidy()
        if not has_gone:
            break
    return is_changed


def _leave_the_last_iteration(evolution: Evolution) -> bool:
    """To the serial loop, if the code after it takes a value that is on the way to a total. Says if it does.

    That value would make a scan of a reduction. LLVM keeps one for a vector loop's exit at a NaN.
    """
    iteration = evolution.iteration
    totals = evolution.unsteady
    if not totals or not iteration.last_test or find_loops(iteration.function):
        return False
    web = closure((carried.param for carried in totals), forward_flows(iteration.function))
    outputs = {iteration[held] for held in iteration.last_test.outputs.values()}
    if web.keys().isdisjoint(outputs.difference(iteration[carried.next] for carried in totals)):
        return False
    iteration.give_up_last_test()
    return True


def _hoist_invariants(iteration: Iteration) -> None:
    """Out of inner loops, where they would seem to be something that the loop leaves behind."""
    function = iteration.function
    if find_loops(function):
        fixed = invariants(iteration)
        hoisted = [inst for inst in function.insts() if inst.results and inst.result in fixed]
        for block in function.blocks:
            block.insts = [inst for inst in block.insts if not inst.results or inst.result not in fixed]
        function.entry.insts[:0] = hoisted
