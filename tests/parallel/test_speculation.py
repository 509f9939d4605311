"""Carried values that only look like recurrences, and the inputs for which they are one after all."""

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
    bound = f"(i32.const {trips})" if isinstance(trips, int) else trips
    step = f"(local.tee ${index} (i32.add (local.get ${index}) (i32.const 1)))"
    return f"(local.set ${index} (i32.const 0)) (loop {body} (br_if 0 (i32.ne {step} {bound})))"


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
    "correlated": f"{SET} (if (i32.ne {KEY} (i32.const 7)) (then {OUT}))",
    "inner loop": counted(PICK, "j", 100) + OUT,
}


@functools.cache
def with_local(body):
    return tw.compile(f"""(module (memory (export "memory") 1)
      (func (export "f") (param $t i32) (result i32) (local $i i32) (local $j i32) {counted(body)} (local.get $t)))""")


def test_a_local_that_every_iteration_reads_may_last_from_an_earlier_one():
    keys = np.arange(TRIPS, dtype=np.int32) % 50 // 20
    done = run_on_memory(with_local(SET + OUT), (99,), keys.tobytes())
    assert done.parallelism > 100 and not done.warnings


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("gap", [None, 0, 1500, TRIPS - 1])
def test_a_local_that_is_set_before_it_is_read_carries_nothing(name, gap):
    keys = np.arange(1, TRIPS + 1, dtype=np.int32) % 50 + 1
    if gap is not None:
        keys[gap] = 0
    done = run_on_memory(with_local(BODIES[name]), (99,), keys.tobytes())
    assert [warning.endswith(CARRIED) for warning in done.warnings] == ([] if gap is None else [True])
    assert gap is not None or done.parallelism > 100


def test_a_sum_that_is_sometimes_reset_is_a_scan():
    body = f"{SET} (local.set $t (i32.add (local.get $t) (i32.const 1))) {OUT}"
    keys = (np.arange(TRIPS, dtype=np.int32) % 700 == 5) * np.int32(3)
    done = run_on_memory(with_local(body), (99,), keys.tobytes())
    assert not done.warnings and done.parallelism > 30


@functools.cache
def function(body, params="", type="i32"):
    return tw.compile(f"""(module (memory (export "memory") 1) (func (export "f") {params} (result {type})
      (local $i i32) (local $j i32) (local $k i32) {body}))""")


def added(local, term, type="i32"):
    return f"(local.set ${local} ({type}.add (local.get ${local}) {term}))"


@pytest.mark.parametrize("type", ["i32", "i64"])
def test_sums_of_sums_are_polynomials_even_where_they_wrap(type):
    params = " ".join(f"(param ${name} {type})" for name in "abcd")
    store = f"({type}.store (i32.shl (local.get $i) (i32.const 3)) (local.get $a))"
    sums = "".join(added(to, f"(local.get ${term})", type) for to, term in ("ab", "bc", "cd"))
    done = run_on_memory(
        function(counted(store + sums) + "(local.get $b)", params, type), (5, -7, 2**31 - 1, 123456789)
    )
    assert done.parallelism > 100
    quartic = function(counted(store + sums + added("d", f"({type}.const 1)", type)) + "(local.get $b)", params, type)
    assert run_on_memory(quartic, (5, -7, 2**31 - 1, 123456789)).parallelism > 30  # by a scan


WIDTH = "(i32.load (local.get $image))"


def rows(row):
    """As LLVM has it where a byte's store may alias the width: `$w` is the copy that was loaded last."""
    pixel = "(i32.add (i32.mul (local.get $i) (local.get $w)) (local.get $j))"
    inner = counted(f"(i32.store8 offset=64 {pixel} {row}) (local.set $w {WIDTH})", "j", "(local.get $w)")
    body = counted(f"(if (i32.gt_s (local.get $w) (i32.const 0)) (then {inner}))", trips=100)
    return function(body.replace("i32.ne", "i32.lt_s") + "(local.get $w)", "(param $image i32) (param $w i32)")


@pytest.mark.parametrize(
    ("image", "copy", "warning"),
    [(0, 40, None), (0, 39, CARRIED), (0, 0, CARRIED), (2064, 40, "reads or writes"), (1 << 20, 0, "may leave memory")],
)
def test_a_width_that_is_loaded_again_and_again_is_fixed(image, copy, warning):
    done = run_on_memory(rows("(i32.const 0)"), (image, copy), np.full(1000, 40, np.int32).tobytes())
    assert done.warnings[0].endswith(warning) if warning else not done.warnings and done.parallelism > 100


def test_a_reloaded_field_is_not_mistaken_for_pointers_that_are_swapped():
    swap = "(local.get $a) (local.set $a (local.get $b)) (local.set $b)"
    pick = f"(if (result i32) (i32.and (local.get $i) (i32.const 4)) (then {WIDTH}) (else (local.get $a)))"
    store = f"(i32.store offset=64 (i32.shl (local.get $i) (i32.const 2)) (i32.load {pick}))"
    program = function(counted(store + swap) + "(local.get $a)", "(param $image i32) (param $a i32) (param $b i32)")
    run_on_memory(program, (0, 8, 12), np.arange(4, 20, dtype=np.int32).tobytes())


def cursor(after=""):
    put = f"(i32.store8 (local.get $p) (local.get $i)) {added('p', '(i32.const 1)')}"
    row = counted(counted(put, "k", "(local.get $depth)"), "j", 20)
    return function(counted(row + after, trips=100) + "(local.get $p)", "(param $p i32) (param $depth i32)")


def test_a_pointer_that_inner_loops_advance_has_a_step():
    done = run_on_memory(cursor(), (16, 3))
    assert not done.warnings and done.parallelism > 30


def test_a_predicted_step_is_tested_in_every_iteration():
    skip = f"(if (i32.eq (local.get $p) (i32.const 3000)) (then {added('p', '(i32.const 5)')}))"
    assert not run_on_memory(cursor(skip), (1, 3)).warnings
    assert run_on_memory(cursor(skip), (0, 3)).warnings[0].endswith(CARRIED)


@pytest.mark.parametrize(("trips", "warns"), [(200, False), (2**14 + 1, True)])
def test_a_nest_replays_a_cheap_recurrence_for_so_many_rows(trips, warns):
    value, width = "(i32.xor (i32.reinterpret_f32 (local.get $y)) (local.get $seed))", "(local.get $width)"
    row = counted(f"(i32.store8 (i32.add (i32.shl (local.get $i) (i32.const 1)) (local.get $j)) {value})", "j", width)
    steps = added("y", "(local.get $dy)", "f32") + added("seed", "(i32.mul (local.get $seed) (local.get $i))")
    params = "(param $y f32) (param $dy f32) (param $seed i32) (param $n i32) (param $width i32)"
    program = function(counted(row + steps, trips="(local.get $n)") + "(local.get $y)", params, "f32")
    done = run_on_memory(program, (-1.3, 0.01, 7, trips, 2))
    assert done.parallelism > 20 and [warning.endswith(CARRIED) for warning in done.warnings] == [True] * warns
