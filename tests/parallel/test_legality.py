"""Each test of legality has a near miss: a loop, or a call of one, that would go wrong without that test."""

from unittest import mock

import numpy as np
import pytest
from fuzzing.differential import Mismatch

import tensorwasm as tw
from tensorwasm.ir.core import constant
from tensorwasm.ir.types import PRED
from tensorwasm.loops import closed_form, distribution, footprints, grid, scans, traversal
from tensorwasm.loops.inspector import Inspector
from tensorwasm.loops.shadow_arrays import _Touch
from tensorwasm.loops.wavefront import _Stamps
from tensorwasm.runtime.loops.findings import Findings, Footprint
from tensorwasm.runtime.loops.inspectors import InspectorRunner

from .check import run_on_memory
from .test_restructuring import END, OUT_OF_BOUNDS, STOP, A, B, C, Call, D, N, compared, compile_export, loops_of, words

pytestmark = pytest.mark.no_assemble

STEPS = np.arange(N)
TABLE = Call(40, 40)
EMPTY_TABLE = TABLE._replace(data={C: bytes(6400)})  # an inspector that goes by its cells sees only zeros
FILTER = Call(8, 48)  # a row is too short to be launched on its own
ROWS = Call(70, 16)


def steered(n, row, ahead):
    """One row reads so far ahead in the row above."""
    return Call(n, 80, 25, data={B: words(ahead * (np.arange(n) == row))})


# Each must stay serial, and has a call that would go wrong otherwise.
REFUSED = {
    "cycle": Call(),
    "swapping": FILTER,
    "gated": Call(),
    "ordered_steering": Call(),
    "ordered_lookup": Call(),
    "ordered_lookup_at_times": Call(),
    "sum_of_counters": Call(),
    "squares": Call(),
    "shifted_by_itself": Call(),
    "flipped": Call(),
    "gapped_mask": Call(),
    "early_mask": Call(),
    "halved": Call(),
    "chosen_by_itself": Call(),
    "hops": Call(),
    "switched": Call(),
    "fed_by_squares": Call(),
    "suffix_now_and_then": Call(),
    "suffix_and_a_byte": Call(),
    "residue_of_nine": Call(),
    "collatz": Call(),  # from state 1, which never occurs, its inner loop would not end
    "lowered_to_another": Call(),
    "latest_vector": Call(),
    "latest_bytes": Call(),
    "latest_by_itself": Call(),
    "float_prefix": Call(),
    "float_peak_or_nan": Call(data={A + 400: words([np.nan], np.float32)}),
    "best_of_other": Call(),
    "best_but_next": Call(),
    "best_while_storing": Call(c=A),
    "best_of_two": Call(),
    "best_of_moving": Call(),
    "filter_and_sum": FILTER,
    "filter_and_total": FILTER,
    "filter_and_tally": FILTER,
    "filter_by_sums": FILTER,
    "filter_triangle": FILTER,
    "table_and_fill": TABLE._replace(k=4),
    "paths_and_best": Call(70, 70, 2),
}

# Each is restructured, and its run-time test must turn down the last of these calls.
DECLINED = {
    "a scan reads what an earlier iteration stores": ("sum_before", Call(c=A + 8)),
    "a scan reads what its own iteration has stored": ("sum_before", Call(c=A)),
    "a scan reads a table that is stored to": ("sum_of_table", Call(c=A)),
    "a load beside a scan's is stored over": ("sum_and_next", Call(d=A)),
    "a scan's load beside another is stored over": ("sum_and_next", Call(c=A + 4)),
    "an inspected load beside a scan's is stored over": ("sum_and_next_until", Call(d=A)),
    "an inspected scan reads what is stored": ("sum_and_next_until", Call(c=A + 4)),
    "a scan would not end after its exit": (
        "sum_of_chains",
        Call(m=STOP, data={B: words([1] * 300 + [STOP]), A: words([0, 0, 0, 3])}),
    ),
    "a store to another array reaches a forwarded element": ("crossed", Call(d=C)),
    "both partners of a swap make it": ("exchanged", Call(m=-9, k=1)),
    "an update looks at the next counter": ("lowered_by_another", Call()),
    "a snapshot reads behind": ("shift_by", Call(k=-3)),
    "the last phase feeds a later iteration": ("reordered", Call(b=C - 4)),
    "the last phase feeds its own iteration": ("reordered", Call(b=C)),
    "two phases share a load that the first stores over": ("reordered_sharing", Call(b=D)),
    "a scatter feeds an earlier phase": ("reordered_scatter", Call(b=C, data={A: words(STEPS)})),
    "an earlier phase stores the reason to stop": ("reordered_until", Call(k=STOP, data={B + 1200: words([STOP])})),
    "a cursor overtakes what steers it": ("spread", Call(c=A + 8)),
    "a cursor stores what steers it in the same iteration": (
        "spread",
        Call(c=A, data={B: words([1] * N), A: words([0] * N)}),
    ),
    "a cursor overtakes what it copies": ("spread", Call(c=B + 8)),
    "a scatter stores over its values": ("scatter", Call(m=255, b=C)),
    "a scatter's stores overlap in part": ("scatter_bytewise", Call(m=63)),
    "a scatter fills": ("scatter_and_fill", Call(m=63, k=3)),
    "the first best is outside memory": ("best", Call(k=END // 4)),
    "columns feed each other": ("filter", FILTER._replace(a=C - 8)),
    "a few columns feed all": ("filter", Call(4, 48, b=C + 160)),
    "late columns leave memory": ("filter", FILTER._replace(c=END - 160)),
    "a column stores to a scalar": (
        "filter_by_scalar",
        FILTER._replace(b=C + 160, data={C + 160: words([0]), A: words(STEPS % 2 + 1)}),
    ),
    "a row is longer than was guessed": ("filter_further", FILTER._replace(m=50)),
    "a remainder is negative": ("periodic", Call(m=N, k=-20, c=A - 4 * N)),
    "a remainder reaches its last element": ("periodic_unsigned", Call(m=10, c=A + 36)),
    "a mask reaches its last element": ("periodic_by_mask", Call(m=7, c=A + 28)),
    "a row goes another way than the first": ("filter_by_place", FILTER._replace(b=A + 16)),
    "two parts share a column": ("two_filters", FILTER._replace(k=20, d=C)),
    "a row stops the nest": ("filter_until", FILTER._replace(k=STOP, data={B + 20: words([STOP])})),
    "a row comes to a cell before the row above": ("steered", steered(30, 10, 25)),
    "a row comes to a cell with no meeting after the row above": ("steered", steered(40, 33, 25)),
    "a checked wavefront gets other arguments": ("slanted", Call(30, 80), Call(30, 80, 25)),
    "a checked wavefront gets other data": ("steered", steered(30, 10, 0), steered(30, 10, 25)),
    "a wavefront stores where it was not expected to": ("table_and_marks", EMPTY_TABLE),
    "a wavefront leaves memory unexpectedly": ("table_and_lookup", EMPTY_TABLE._replace(b=D)),
    "a wavefront stops unexpectedly": (
        "table_until",
        EMPTY_TABLE._replace(data={C: bytes(6400), B: words(range(1, 41))}),
    ),
    "a wavefront stores to a scalar": (
        "table_by_scalar",
        TABLE._replace(b=C + 2000, data={C: bytes(6400), A: words([0] * 20 + [1] + [0] * 30)}),
    ),
    "a wavefront counts in memory": ("table_and_count", TABLE),
    "a wavefront is misaligned": ("alignment", TABLE._replace(c=C + 2)),
    "split rows feed each other": ("paths_from", Call(40, 40, 2, a=C - 160)),
    "the pivot row steers": (
        "paths_steered",
        Call(40, 40, 1, a=B, b=A, data={C: bytes(160), B: bytes(160), A: words([(C - B) // 4 + 800] * 40)}),
    ),
    "scratch is too long": ("scratch_strided", ROWS._replace(k=300)),
    "scratch is misaligned": ("scratch_bytewise", ROWS._replace(k=2)),
    "scratch keeps old values": ("scratch_in_part", ROWS),
    "scratch is read as another array": ("scratch", ROWS._replace(b=D + 32)),
    "scratch leaves memory": ("scratch", ROWS._replace(d=END - 32)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_loop_that_no_transformation_suits_stays_serial(name):
    program = compile_export(name)
    assert not loops_of(program, name)[0].parallel
    assert not compared(program, name, REFUSED[name])[0].launched


@pytest.mark.parametrize("case", DECLINED)
def test_a_call_that_the_transformation_does_not_suit_runs_in_order(case):
    name, *calls = DECLINED[case]
    program = compile_export(name)
    assert any(loop.parallel for loop in loops_of(program, name))
    *earlier, last = compared(program, name, *calls)
    assert all(found.launched for found in earlier) and not last.launched


# The same arguments give other addresses, so what the inspector has found in the first call does not hold.
OTHER_DATA = "keep_eagerly", Call(data={A: words([1] * N)}), Call(data={A: words(STEPS % 2)})


def test_a_cursor_is_inspected_again_for_other_data():
    name, *calls = OTHER_DATA
    assert [found.launched for found in compared(compile_export(name), name, *calls)] == [[N], [N]]


def test_a_stage_that_gives_up_leaves_the_loop_in_order():
    with mock.patch.multiple(traversal, _MOST_ITERATIONS=1 << 10, _ITERATIONS_PER_POLL=1 << 10):
        short, long = compared(compile_export("sum_of_runs"), "sum_of_runs", Call(70, 100), Call(70, 3000))
    assert short.launched == [70] and 70 not in long.launched


def test_the_best_element_is_not_carried_where_loading_it_would_trap():
    """A candidate has no offset. The best has one, and an address that is negative for the first few indices."""
    element = "(i32.add (local.get $a) (i32.shl (local.get $i) (i32.const 2)))"
    best = "(i32.add (i32.sub (local.get $a) (i32.const 1024)) (i32.shl (local.get $p) (i32.const 2)))"
    module = f"""(module (memory (export "memory") 1)
      (func (export "f") (param $n i32) (param $a i32) (param $p i32) (result i32) (local $i i32)
        (loop (local.set $p (select (local.get $i) (local.get $p)
                                    (i32.gt_s (i32.load {element}) (i32.load offset=1024 {best}))))
              (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
        (local.get $p)))"""
    program, rising = (
        tw.compile(module, "sm_80"),
        words(np.minimum(np.arange(1000), 700) - 1000 * (np.arange(1000) == 399)),
    )
    assert run_on_memory(program, (N, 1024, N - 1), rising).parallelism > 10
    assert run_on_memory(program, (N, 0, N - 1), rising).outcome == OUT_OF_BOUNDS


def always(answer):
    return lambda *_, **__: answer


def refused(name):
    return name, REFUSED[name]


def joining(evolution, accesses, joins):
    return footprints.find_runs(evolution, accesses, joins=True)


# What is replaced, what takes its place, and the case that then goes wrong.
SABOTAGES = {
    "a snapshot's loads are tested": (distribution, "_copy_loads", always(None), DECLINED["a snapshot reads behind"]),
    "a shared load is tested in each phase": (
        distribution,
        "_copy_loads",
        always(None),
        DECLINED["two phases share a load that the first stores over"],
    ),
    "phases keep the order of iterations": (
        Footprint,
        "may_come_before",
        always(False),
        DECLINED["the last phase feeds a later iteration"],
    ),
    "phases keep the order of statements": (
        Footprint,
        "may_come_before",
        always(False),
        DECLINED["a scan reads what its own iteration has stored"],
    ),
    "loads of two phases are two regions": (
        closed_form,
        "find_runs",
        joining,
        DECLINED["a load beside a scan's is stored over"],
    ),
    "an inspector may miss an earlier phase": (
        Inspector,
        "_stale",
        always(set()),
        DECLINED["an earlier phase stores the reason to stop"],
    ),
    "marks know nothing of phases": (
        Inspector,
        "may_need_shadow_test",
        True,
        DECLINED["a scatter feeds an earlier phase"],
    ),
    "temporaries may change between calls": (Inspector, "_is_repeatable", always(True), OTHER_DATA),
    "marks have ranks": (
        _Touch,
        "_conflicts",
        always(constant(PRED, 0)),
        DECLINED["a cursor stores what steers it in the same iteration"],
    ),
    "a scan's step is affine": (scans, "_keeps_affine", always(True), refused("flipped")),
    "only the last writer stores": (grid, "keep_last_writes", lambda plan, grain, body: None, ("scatter", Call(m=63))),
    "last writers store whole grains": (
        InspectorRunner,
        "last_writers",
        always({}),
        DECLINED["a scatter's stores overlap in part"],
    ),
    "a wavefront checks its stamps": (
        _Stamps,
        "swap",
        always(None),
        DECLINED["a row comes to a cell before the row above"],
    ),
    "split runs are independent": (
        Findings,
        "_split",
        lambda self, rows: [range(1), range(1, rows)],
        DECLINED["the pivot row steers"],
    ),
}


@pytest.mark.parametrize("rule", SABOTAGES)
def test_a_near_miss_goes_wrong_without_its_test(monkeypatch, rule):
    owner, attribute, replacement, (name, *calls) = SABOTAGES[rule]
    monkeypatch.setattr(owner, attribute, replacement)
    program = compile_export(name)
    with pytest.raises(Mismatch):
        compared(program, name, *calls)
