"""Takes the conditions of legality out one at a time, and shows that a near miss of `test_legality.py` then fails."""

import inspect
import re
import sys
import textwrap

import pytest
from fuzzing.differential import Mismatch

from tensorwasm.errors import DeviceError
from tensorwasm.loops import (
    chains,
    column_sums,
    distribution,
    forwarding,
    fusion,
    histograms,
    interchange,
    look_ahead,
    monoids,
    nest_tests,
    restructuring,
    scans,
    short_runs,
    wavefront,
)
from tensorwasm.loops.chunks import ChunkedStage
from tensorwasm.loops.plan import Plan
from tensorwasm.loops.stages import Stage
from tensorwasm.runtime.loops import findings, wavefronts
from tensorwasm.runtime.loops.findings import Findings
from tensorwasm.runtime.loops.runner import LoopRunner
from tensorwasm.runtime.loops.stages import StageRunner
from tensorwasm.runtime.time_loops import chaining
from tensorwasm.runtime.time_loops.chaining import Chain
from tensorwasm.runtime.time_loops.replayer import Replayer
from tensorwasm.runtime.time_loops.steps import Steps

from . import test_chunks as chunks
from . import test_cursors as cursors
from . import test_fusion as fused
from . import test_legality as legality
from . import test_nest_tests as drifting
from . import test_patterns as patterns
from . import test_restructuring as restructured
from . import test_sweeps as sweeps

pytestmark = [pytest.mark.slow, pytest.mark.no_assemble]


def mutate(monkeypatch, function, old, new):
    """Gives the function the code that it would have with `new` in place of `old`, wherever it is imported."""
    function = getattr(function, "fget", function)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1
    scope = {}
    text = "from __future__ import annotations\n" + re.sub(r"^@\w*property\n", "", source.replace(old, new))
    exec(text, vars(sys.modules[function.__module__]), scope)
    monkeypatch.setattr(function, "__code__", scope[function.__name__].__code__)


def refused(name):
    return legality.test_a_loop_that_no_transformation_suits_stays_serial, name


def declined(case):
    return legality.test_a_call_that_the_transformation_does_not_suit_runs_in_order, case


def among(cases, test, name):
    return test, *next(getattr(case, "values", case) for case in cases if getattr(case, "values", case)[0] == name)


def parallel(name):
    return among(restructured.RESTRUCTURED, restructured.test_a_restructured_loop_runs_in_parallel_in_any_order, name)


def exits(name):
    return among(restructured.EXITS, restructured.test_an_exit_leaves_only_what_came_before_it, name)


def unfused(case):
    return fused.test_a_call_that_fusion_does_not_suit_runs_each_loop_alone, case


def going_wrong(case):
    return drifting.test_the_graph_ends_at_a_sweep_that_fails, case


# A function, a part of its source, what takes the place of that part, and the test that then fails.
MUTATIONS = {
    "a stage knows all that it reads": (distribution._is_known, "known.issuperset(params)", "True", refused("gated")),
    "a guess is tested": (
        distribution._solve_ahead,
        "if summaries.is_guess",
        "if False",
        (restructured.test_a_guessed_scan_holds_until_it_overflows, "residue", restructured.OVERFLOWS["residue"]),
    ),
    "an ordered recurrence does not steer": (
        distribution._in_order,
        "inst.args[0] in web",
        "False",
        refused("ordered_steering"),
    ),
    "an ordered recurrence loads nothing": (
        distribution._in_order,
        "ordered.function.has(ops.LoadUnified)",
        "False",
        refused("ordered_lookup_at_times"),
    ),
    "statements form no cycle": (distribution._order, "if phases[-1] or any(", "if False and any(", refused("cycle")),
    "only edges with a distance are ordered": (
        distribution.distribute_statements,
        "edge.kind is Kind.UPDATE or not edge.other or edge.distance is None",
        "False",
        refused("sum_of_counters"),
    ),
    "a stage stays within memory": (
        Stage.finish_kernel,
        "within_memory(b, load.op, load.args[0])",
        "load.args[0]",
        exits("sum_of_lookups"),
    ),
    "a stage's trap counts": (
        StageRunner.run,
        "return abi.CARRIED if",
        "abi.CARRIED if",
        (legality.test_a_stage_that_gives_up_leaves_the_loop_in_order,),
    ),
    "a scan does not steer": (
        scans._as_affine,
        "not all(map(iteration.is_end, dataflow.effects(web)))",
        "False",
        refused("switched"),
    ),
    "a scan's mask comes last": (scans._as_affine, "if mask and", "if False and", refused("early_mask")),
    "a scan's mask has no gaps": (scans._low_mask, "mask & mask + 1 == 0", "True", refused("gapped_mask")),
    "a scan does not square": (scans._keeps_affine, "not all(inside)", "True", parallel("ordered_squares")),
    "a scan does not shift by itself": (scans._keeps_affine, "not inside[-1]", "True", refused("shifted_by_itself")),
    "a scan's extreme keeps no NaN": (
        scans.find_summaries,
        "replaces_nans=False, fails_at_nans=False",
        "",
        refused("float_peak_or_nan"),
    ),
    "a forwarded store is made on every path": (
        forwarding._follow,
        " if each in available]",
        "] + available",
        refused("suffix_now_and_then"),
    ),
    "a store ends what it overlaps": (
        forwarding._follow,
        "not -stored.size < gap.as_number < element.size",
        "gap.as_number != 0",
        refused("suffix_and_a_byte"),
    ),
    "a store to another array is tested": (
        forwarding.forward_stores,
        "in found.apart",
        "in ()",
        declined("a store to another array reaches a forwarded element"),
    ),
    "a table has every state": (scans.find_transitions, "highest_next <= high", "True", parallel("residue_of_five")),
    "a wrong guess is put right": (
        ChunkedStage._repair,
        "_differ(b, state, load_all(b, self._guesses, chunk))",
        "_differ(b, state, state)",
        (chunks.test_a_few_wrong_guesses_are_put_right,),
    ),
    "an extreme stores what it compares": (
        histograms._extreme_stored,
        "new is not store.args[1] or not any(load.result is old",
        "not any(load.result in (left, right)",
        refused("lowered_to_another"),
    ),
    "an extreme compares what it replaces": (
        histograms._extreme_stored,
        "not any(load.result is old for load in loads)",
        "False",
        parallel("scatter_if_lower"),
    ),
    "a word is chosen whole": (monoids.chooses_words, ">= WORD", "> 0", refused("latest_bytes")),
    "columns have no sums": (interchange.interchange, "outer.reductions", "False", refused("filter_and_total")),
    "columns change no global": (interchange.interchange, "if carries", "if False", refused("filter_and_tally")),
    "columns keep their side exits": (
        interchange.interchange,
        "*plan.trips.unsettled, ",
        "",
        declined("a row stops the nest"),
    ),
    "columns test their scalars": (
        interchange._build_nest,
        "in outer.promoted",
        "in ()",
        declined("a column stores to a scalar"),
    ),
    "parts make every load and test": (
        column_sums.separate_parts,
        "not around.is_covered()",
        "False",
        exits("filter_until_after"),
    ),
    "a filter skips every part": (
        column_sums._IfConverted.is_covered,
        "in self._filters",
        "in ()",
        parallel("filter_at_times_and_count"),
    ),
    "what is assumed of a row is tested": (
        column_sums._IfConverted.__init__,
        "+= exits",
        "+= []",
        declined("a row goes another way than the first"),
    ),
    "parts have the same counts in every row": (
        column_sums.separate_parts,
        "not _are_steady(plan, counts)",
        "False",
        refused("filter_triangle"),
    ),
    "a chain that looks at bits is canonical": (
        chains._defer_canonicalising,
        "held not in params or",
        "True or",
        (patterns.test_a_chain_that_looks_at_bits_sees_a_canonical_nan_at_each_step,),
    ),
    "columns run all or none": (
        LoopRunner._run,
        "launch.is_whole and",
        "False and",
        declined("late columns leave memory"),
    ),
    "a wavefront has only loads and stores": (
        wavefront.find_wavefront,
        "not is_plain",
        "False",
        refused("table_and_fill"),
    ),
    "a wavefront stores to no promoted scalar": (
        restructuring.Restructurer._without_promoted_stores,
        "not any(promoted.writes for promoted in graph.plan.promoted)",
        "True",
        declined("a wavefront counts in memory"),
    ),
    "a wavefront's scalars are not stored to": (
        wavefronts.WavefrontRunner.run,
        "if one.group.is_promoted",
        "if False",
        declined("a wavefront stores to a scalar"),
    ),
    "a wavefront is checked for other data": (
        wavefronts.WavefrontRunner.run,
        "if how.is_repeatable",
        "if True",
        declined("a checked wavefront gets other data"),
    ),
    "a wavefront is checked for other arguments": (
        wavefronts.WavefrontRunner.run,
        "rows, *without(inputs, how.ignored), *(",
        "*(",
        declined("a checked wavefront gets other arguments"),
    ),
    "a wavefront is undone": (
        wavefronts.WavefrontRunner.run,
        "backup.restore()",
        "pass",
        declined("a row comes to a cell before the row above"),
    ),
    "split runs have no argmax": (Plan.may_be_split, "not has_slots and", "", refused("paths_and_best")),
    "a cursor's stores keep to their slots": (
        findings.read_table,
        "fits_its_slot and never",
        "never",
        (cursors.test_a_store_that_strays_from_its_slot_is_tested_by_its_elements, "it stores beyond its slot"),
    ),
    "a stage's load may leave memory by its offset": (
        Stage.may_give_up,
        "may_stray or",
        "",
        (cursors.test_a_stage_s_trap_after_the_exit_is_not_the_call_s,),
    ),
    "a cursor never turns back": (
        findings.read_table,
        " and never_turns_back",
        "",
        (cursors.test_a_store_that_strays_from_its_slot_is_tested_by_its_elements, "it turns back"),
    ),
    "a speculation that fails in a graph is undone": (
        Replayer._run,
        "if undo:",
        "if False:",
        (sweeps.test_a_sweep_that_fails_in_the_graph_is_undone, (fused.B - fused.A) // 4 + 2, None, ""),
    ),
    "a graph compares what its inspector finds": (
        Chain._add_nodes,
        "compares=True",
        "compares=False",
        (sweeps.test_a_sweep_whose_inspector_finds_something_else_goes_back_to_the_host, "-500"),
    ),
    "a graph compares what its shadow-array test finds": (
        Chain._add_nodes,
        "latest.expects = data",
        "pass",
        (sweeps.test_a_sweep_whose_stores_come_to_meet_goes_back_to_the_host,),
    ),
    "an elastic step keeps to its counts": (
        chaining._of_transition,
        "following.rows or range(2**64)",
        "range(2**64)",
        (sweeps.test_a_count_that_drifts_needs_no_wait_until_it_jumps,),
    ),
    "a step goes by the inputs that its wavefront was checked for": (
        Steps._deciding_arguments,
        "place in read or any(",
        "False and any(",
        (sweeps.test_a_checked_wavefront_is_checked_again_when_an_array_moves,),
    ),
    "fused loops pass their own tests": (
        look_ahead._Builder._test,
        "self._require(tests.in_bounds, tests.independent)",
        "pass",
        unfused("the rest of the first loop traps"),
    ),
    "fused loops have enough iterations": (
        look_ahead._Builder._test,
        'b.apply("le_u", b.sub(count, done), _MOST_LEFT)',
        "constant(PRED, 1)",
        unfused("the second loop is shorter"),
    ),
    "a fused loop passes no store that it loads": (
        look_ahead._Builder._test,
        "other.writes or group.writes",
        "group.writes",
        unfused("the second loop loads what is stored between"),
    ),
    "a fused loop passes no load that it stores": (
        look_ahead._Builder._test,
        "other.writes or group.writes",
        "other.writes",
        unfused("the second loop stores what is loaded between"),
    ),
    "a fused loop minds the iterations that are left": (
        look_ahead._Builder.build,
        "if following and done is not count",
        "if False",
        unfused("the second loop stores where the rest of the first loads"),
    ),
    "a fused loop passes no access that traps": (
        look_ahead._Builder._follow,
        "self._require(span.is_in_bounds())",
        "pass",
        unfused("a store between traps"),
    ),
    "a fused loop is sure to be reached": (
        look_ahead._Builder._follow,
        "b.trap_if(constant(PRED, 1), SIDE_EXIT)",
        "pass",
        unfused("the call returns between"),
    ),
    "a fused load stays behind the store that it meets": (
        fusion._sink_stores,
        "if any(places[store].may_meet(place) for store in waiting)",
        "if False",
        (fused.test_adjacent_loops_are_one_launch_and_one_wait, "words and bytes", "-O2"),
    ),
    "a drifting nest keeps to its rows": (
        nest_tests._Outline.__init__,
        "if may_meet_itself else",
        "if False else",
        going_wrong("its rows come to overlap"),
    ),
    "a drifting nest stays below the end of memory": (
        nest_tests._Outline.__init__,
        'b.apply("le_s", high, size)',
        "_TRUE",
        going_wrong("it leaves memory at the top"),
    ),
    "a drifting nest stays above its start": (
        nest_tests._Outline.__init__,
        'b.all(b.apply("ge_s", low, max(bounded.offset, 0)), b.apply("le_s", high, size))',
        'b.apply("le_s", high, size)',
        going_wrong("it leaves memory at the bottom"),
    ),
    "a drifting nest's regions are independent": (
        nest_tests.build_nest_test,
        "b.all(meet, b.negate(are_plainly_independent(b, first, second)))",
        "_FALSE",
        going_wrong("a row that all read comes among those stored"),
    ),
    "a drifting nest's scalars are isolated": (
        nest_tests.build_nest_test,
        "meet if is_isolated",
        "_FALSE if is_isolated",
        going_wrong("a total that it keeps comes among its loads"),
    ),
    "a drifting nest's distant loads are apart": (
        nest_tests.build_nest_test,
        "b.any(*distant_meetings)",
        "_FALSE",
        going_wrong("its loads come up behind its stores"),
    ),
    "a drifting nest is aligned": (
        nest_tests.build_nest_test,
        "b.any(_FALSE, *are_stray)",
        "_FALSE",
        going_wrong("it loses its alignment"),
    ),
    "a drifting nest takes no side exit": (
        nest_tests._evaluate,
        "scope(may_exit)",
        "_FALSE",
        going_wrong("it takes a side exit"),
    ),
    "short runs wait for each other": (
        short_runs.build_short_runs,
        "b.do(ops.Barrier())",
        "pass",
        (restructured.test_short_runs_have_the_length_of_the_nearest_dependence,),
    ),
    "short runs move in step": (
        Findings.run_length,
        "one.outer == other.outer",
        "True",
        (restructured.test_short_runs_have_the_length_of_the_nearest_dependence,),
    ),
    "split runs are not steered": (
        Findings._meeting_regions.func,
        "one.group.steers",
        "False",
        declined("the pivot row steers"),
    ),
}


OTHER_FAILURES = {
    "columns have no sums": RuntimeError,  # the guard cannot be built
    "a drifting nest stays above its start": DeviceError,
    "a drifting nest stays below the end of memory": DeviceError,
    "a drifting nest is aligned": DeviceError,
}


@pytest.mark.parametrize("rule", MUTATIONS)
def test_a_test_fails_without_a_condition(monkeypatch, rule):
    *mutation, (test, *args) = MUTATIONS[rule]
    if test is legality.test_a_loop_that_no_transformation_suits_stays_serial:
        # The quick look only saves time, and must not stand in for a condition.
        monkeypatch.setattr(restructuring, "has_hopeless_recurrence", lambda plan: False)
        test(*args)
    mutate(monkeypatch, *mutation)
    with pytest.raises(OTHER_FAILURES.get(rule, (Mismatch, AssertionError))):
        test(*args)
