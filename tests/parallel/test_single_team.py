"""A loop that stays serial runs as one team's chain, with wasmtime's bits."""

import numpy as np
import pytest

import tensorwasm as tw

from .check import run_on_memory
from .test_restructuring import (
    END,
    MODULE,
    ORDERS,
    A,
    C,
    Call,
    N,
    compared,
    compile_export,
    loops_of,
    random_memory,
    run,
    words,
)

LONG = 2500  # more than two rounds
NAN = {A + 400: words([np.nan], np.float32)}
CHAINS = "float_dot float_sum_in_memory float_sum_at_times float_sum_of_updates float_sum_and_last compensated_sum"
CHAINS += " float_prefix"


@pytest.mark.parametrize("name", CHAINS.split())
def test_a_serial_loop_is_run_by_one_team_at_any_alignment(name):
    program = compile_export(name)
    (loop,) = loops_of(program, name)
    assert not loop.parallel and "stays serial" in loop.reason
    moved = dict.fromkeys((A + 1, C + 2), random_memory()[: 4 * LONG])
    calls = Call(LONG, k=3), Call(data=NAN), Call(LONG, a=A + 1, c=C + 2, data=moved)
    for order in ORDERS:
        runs = compared(program, name, *calls, order=order)
        assert [(found.chained, found.launched, found.warnings) for found in runs] == [([c.n], [], []) for c in calls]


@pytest.mark.no_assemble
def test_a_team_is_estimated_to_sum_ten_times_as_fast_as_serial_code():
    seconds = []
    for serial in (False, True):
        with compile_export("float_dot", serial=serial).instantiate("sim", profile=True) as instance:
            instance.exports.float_dot(*Call(14_000)[:-1])
            seconds.append(instance.stats.estimated_seconds)
    assert 10 * seconds[0] < seconds[1]


@pytest.mark.no_assemble
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("float_dot", Call(100)),  # too short to pay for the launch
        ("float_dot", Call(a=END - 4 * N + 4)),
        ("float_prefix", Call(c=END - 4 * N + 4)),
        ("float_prefix", Call(c=A + 4)),
        ("float_sum_in_memory", Call(c=A + 400)),
        ("float_sum_of_updates", Call(c=A + 8)),
    ],
)
def test_serial_code_runs_what_is_short_or_fails_the_test_and_says_nothing(name, call):
    found = run(name, call)
    assert (found.chained, found.warnings) == ([], [])


@pytest.mark.no_assemble
def test_a_hosted_run_leaves_it_to_the_cpu():
    with tw.instantiate(MODULE, "sim", offload="always") as instance:
        instance.exports.float_dot(*Call(14_000)[:-1])
        assert instance.stats.launches == 0


@pytest.mark.no_assemble
def test_a_nest_that_a_hosted_run_offloads_gets_no_single_team(monkeypatch):
    monkeypatch.setenv("TENSORWASM_CACHE", "off")
    with tw.instantiate(MODULE, "sim", offload="always", profile=True) as instance:
        instance.exports.ordered_sum(*Call(14_000)[:-1])
        assert any("$stage" in event.name for event in instance.timeline.events)


@pytest.mark.no_assemble
def test_a_team_with_long_terms_counts_as_parallel_and_so_tells_of_a_failed_test():
    assert run("ordered_sum", Call()).stats.launches <= 2
    (warning,) = run("ordered_sum", Call(c=A + 4)).warnings
    assert "ran in order" in warning


@pytest.mark.no_assemble
@pytest.mark.parametrize("name", ["two_running_sums", "crossed_running_sums", "wide_and_narrow_sums"])
def test_running_values_that_go_to_one_array_keep_their_order(name):
    found = run(name, Call(LONG, d=C))
    is_one_team = found.stats.launches <= 2  # or else stages compute the values, and a last kernel stores them
    assert found.chained == [LONG] and is_one_team == (name == "two_running_sums")


VECTOR_SUMS = """(module (memory (export "memory") 4)
  (func (export "f") (param $i i32) (local $x v128) (local $y v128) (local $z v128)
    (loop
      (local.set $x (f32x4.add (local.get $x) (v128.load (local.get $i))))
      (local.set $y (f32x4.add (local.get $y) (local.get $x)))
      (local.set $z (f32x4.add (local.get $z) (local.get $y)))
      (v128.store offset=65536 (local.get $i) (local.get $x))
      (v128.store offset=131072 (local.get $i) (local.get $y))
      (v128.store offset=196608 (local.get $i) (local.get $z))
      (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 16))) (i32.const 32000))))))"""


@pytest.mark.filterwarnings("ignore:f is serial")
def test_the_widest_rows_fit_the_shared_memory_of_the_smallest_card():
    assert run_on_memory(tw.compile(VECTOR_SUMS, "sm_75"), (0,), random_memory()[:32000]).stats.launches > 1
