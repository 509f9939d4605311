"""Carried values that are assumed to be harmless: float counters, and locals that only seem to be live."""

import functools
import math

import numpy as np
import pytest

import tensorwasm as tw

from .check import run_on_memory

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")

CARRIED = "ran in order, because an iteration needs a value from the one before"
TRIPS = 3000


def counted(body, index="i", trips=TRIPS):
    step = f"(local.tee ${index} (i32.add (local.get ${index}) (i32.const 1)))"
    return f"(local.set ${index} (i32.const 0)) (loop {body} (br_if 0 (i32.ne {step} (i32.const {trips}))))"


def verdict(program):
    return program.manifest.exported_functions()["f"].verdict


@functools.cache
def ramp(type, after="({0}.add (local.get $x) (local.get $step))"):
    body = f"({type}.store (i32.shl (local.get $i) (i32.const 3)) (local.get $x)) (local.set $x {after.format(type)})"
    return tw.compile(f"""(module (memory (export "memory") 1)
      (func (export "f") (param $x {type}) (param $step {type}) (result {type}) (local $i i32)
        {counted(body)} (local.get $x)))""")


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize(("start", "step"), [(0, 1), (-100.5, 0.25), (-0.0, 0.0), (-0.0, -0.0), (9, -3), (0, 2**-149)])
def test_a_float_counter_that_never_rounds_is_parallel(type, start, step):
    done = run_on_memory(ramp(type), (start, step))
    assert not done.warnings and done.parallelism > 100


@pytest.mark.parametrize(
    ("type", "start", "step"),
    [
        ("f64", 0, 0.1),
        ("f64", 0.1, 1),
        ("f64", 2**53 - 1000, 1),
        ("f32", 2**23 - 1000, 1),
        ("f32", 0, 12345),
        ("f32", -(2.0**127), 2.0**120),
        ("f64", 1, 2**-60),
        ("f64", math.inf, 1),
        ("f64", 1, -math.inf),
        ("f32", math.nan, 1),
        ("f32", 0, math.nan),
    ],
)
def test_a_float_counter_runs_in_order_from_where_it_may_round(type, start, step):
    (warning,) = run_on_memory(ramp(type), (start, step)).warnings
    assert warning.endswith(CARRIED)


def test_every_partial_sum_of_an_unrolled_float_counter_must_be_exact():
    program = ramp(
        "f32", "(f32.sub (f32.add (f32.add (local.get $x) (local.get $step)) (f32.const 1)) (local.get $step))"
    )
    assert not run_on_memory(program, (0.5, 8)).warnings
    assert run_on_memory(program, (0.5, 2**24)).warnings


def test_a_constant_step_that_rounds_is_serial():
    assert verdict(ramp("f64", "(f64.add (local.get $x) (f64.const 0.1))")).startswith("serial")


KEY = "(i32.load (i32.shl (local.get $i) (i32.const 2)))"
OUT = "(i32.store offset=32768 (i32.shl (local.get $i) (i32.const 2)) (local.get $t))"
SET = f"(if {KEY} (then (local.set $t (i32.mul {KEY} (i32.const 3)))))"
PICK = f"(local.set $t (select (local.get $j) (local.get $t) (i32.gt_u {KEY} (local.get $j))))"
BODIES = {
    "merge": SET + OUT,
    "correlated": f"{SET} (if (i32.ne {KEY} (i32.const 7)) (then {OUT}))",
    "inner loop": counted(PICK, "j", 100) + OUT,
}


@functools.cache
def with_local(body):
    return tw.compile(f"""(module (memory (export "memory") 1)
      (func (export "f") (param $t i32) (result i32) (local $i i32) (local $j i32) {counted(body)} (local.get $t)))""")


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("gap", [None, 0, 1500, TRIPS - 1])
def test_a_local_that_is_set_before_it_is_read_carries_nothing(name, gap):
    keys = np.arange(1, TRIPS + 1, dtype=np.int32) % 50 + 1
    if gap is not None:
        keys[gap] = 0
    done = run_on_memory(with_local(BODIES[name]), (99,), keys.tobytes())
    assert [warning.endswith(CARRIED) for warning in done.warnings] == ([] if gap is None else [True])
    assert gap is not None or done.parallelism > 100


def test_a_sum_that_is_sometimes_reset_is_a_recurrence():
    body = f"{SET} (local.set $t (i32.add (local.get $t) (i32.const 1))) {OUT}"
    assert verdict(with_local(body)).startswith("serial")
