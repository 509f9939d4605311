"""Argmax and histogram reductions, scatters and private arrays run in parallel, and leave wasmtime's bits."""

import numpy as np
import pytest

import tensorwasm as tw

from .check import FOLDER, arguments_of, compiled, run, run_checked, run_on_memory

COUNT = 20_001
OVERLAP = "may write what another reads or writes"


def floats(dtype, **places):
    values = -np.random.default_rng(0).integers(1, 9, COUNT).astype(dtype)
    for name, where in places.items():
        values[where] = {"nan": np.nan, "zero": 0.0, "minus_zero": -0.0}[name]
    return values


@pytest.mark.parametrize(
    ("places", "index"), [({"minus_zero": 7001, "zero": [7002, 19_000], "nan": 9}, 7001), ({"nan": 0}, 0)]
)
def test_the_first_of_equals_wins_and_a_nan_never_does(places, index, device):
    done = run_checked("idioms", "first_largest", lambda: [COUNT, floats(np.float32, **places)], device)
    assert done.outcome == index
    assert device != "sim" or done.parallelism > 100


def test_the_last_of_equals_wins():
    assert run_checked("idioms", "last_least", f"{COUNT} i32:{COUNT}:0..99").parallelism > 100


@pytest.mark.parametrize("places", [{"zero": 5, "minus_zero": 9000}, {"nan": 0}, {"zero": 5, "nan": 19_900}])
def test_a_nan_that_wipes_out_the_best_is_a_side_exit(places):
    done = run_checked("idioms", "largest", lambda: [COUNT, floats(np.float64, **places), np.zeros(1)])
    assert done.parallelism > 100


def test_fast_math_parallelises_fmaxf():
    program = compiled("idioms", "largest_by_libm", fast_math=True)
    done = run(program, "largest_by_libm", [COUNT, floats(np.float32, nan=[0, 77], zero=50)], "sim")
    assert done.outcome == 0 and done.parallelism > 100


@pytest.mark.parametrize("kind", ["min", "max"])
def test_the_minimum_and_maximum_of_wasm_are_exact(kind):
    program = tw.compile(f"""(module (memory 1) (func (export "f") (param $n i32) (param $x i32) (result i32)
      (local $best f32) (local.set $best (f32.load (local.get $x)))
      (loop
        (local.set $best (f32.{kind} (local.get $best) (f32.load (local.get $x))))
        (local.set $x (i32.add (local.get $x) (i32.const 4)))
        (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
      (i32.reinterpret_f32 (local.get $best))))""")
    for places in ({}, {"zero": 5, "minus_zero": 9000}, {"nan": 9000}):
        ours, theirs = (run(program, "f", [COUNT, floats(np.float32, **places)], on) for on in ("sim", "wasmtime"))
        assert ours.outcome == theirs.outcome and ours.parallelism > 100


def test_a_histogram(device):
    done = run_checked("idioms", "histogram", f"{COUNT} u8:{COUNT} i32:256", device)
    assert not done.warnings and (device != "sim" or done.parallelism > 100)


def test_a_histogram_of_its_own_counts_runs_in_order():
    def make():
        (counts,) = arguments_of("i32:256")
        return [1024, counts.view(np.uint8), counts]

    assert OVERLAP in run_checked("idioms", "histogram", make).warnings[0]


@pytest.mark.parametrize("has_twins", [False, True])
def test_a_scatter_is_parallel_whether_or_not_its_places_differ(has_twins, device):
    def make():
        places = np.random.default_rng(0).permutation(5000).astype(np.int32)
        places[4000] = places[17 if has_twins else 4000]
        return [5000, places, *arguments_of("f32:5000 f32:5000")]

    done = run_checked("idioms", "scatter", make, device)
    assert not done.warnings and (device != "sim" or done.parallelism > 100)


@pytest.mark.parametrize("name", ["push_positive", "collect_positive"])
@pytest.mark.slow
def test_an_append_to_a_rust_vector_is_a_compaction(name):
    done = run_checked("appends", name, "50000 i32:50000 i32:50000")
    assert not done.warnings and done.parallelism > 30


def test_each_iteration_has_its_own_scratch(device):
    done = run_checked("idioms", "row_medians", "2000 9 i32:2000x9 i32:2000", device)
    assert not done.warnings and (device != "sim" or done.parallelism > 100)


def test_scratch_that_outlives_an_iteration_is_shared():
    assert OVERLAP in run_checked("idioms", "last_seen", "500 u8:500 i32:500").warnings[0]


@pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")
def test_a_state_on_the_stack_is_not_taken_for_scratch():
    program = tw.compile(FOLDER.parent / "workloads" / "sha256.wasm")
    assert program.manifest.exported_functions()["sha256"].verdict.startswith("serial")


def test_scratch_that_is_filled_at_constant_offsets_and_then_indexed():
    word = "(i32.load offset={} (i32.shl (local.get $i) (i32.const 2)))".format
    fill = " ".join(f"(i32.store offset={at} (local.get $frame) {word(4096 + at)})" for at in range(0, 32, 4))
    program = tw.compile(f"""(module (memory (export "memory") 1) (global $__stack_pointer (mut i32) (i32.const 1024))
      (func (export "f") (param $n i32) (local $i i32) (local $frame i32)
        (local.set $frame (i32.and (i32.sub (global.get $__stack_pointer) (i32.const 32)) (i32.const -32)))
        (loop {fill}
          (i32.store offset=32768 (i32.shl (local.get $i) (i32.const 2))
            (i32.load (i32.add (local.get $frame) (i32.and {word(4096)} (i32.const 28)))))
          (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))""")
    done = run_on_memory(program, [5000], np.random.default_rng(0).bytes(32768))
    assert done.parallelism > 50 and not done.warnings


def test_rusts_inclusive_ranges_with_constant_ends_are_counted():
    def up_to_90(counter, body):
        at_end = f"(i32.eq (local.get {counter}) (i32.const 90))"
        step = f"(select (i32.const 90) (i32.add (local.get {counter}) (i32.const 1)) {at_end})"
        return f"""(local.set {counter} (i32.const 1))
            (block (loop {body} {step} (br_if 1 {at_end})
              (br_if 0 (i32.le_u (local.tee {counter}) (i32.const 90)))))"""

    cell = "(i32.add (i32.mul (local.get $y) (i32.const 400)) (i32.shl (local.get $x) (i32.const 2)))"
    nest = up_to_90("$y", up_to_90("$x", f"(i32.store (i32.add (local.get $out) {cell}) (local.get $x))"))
    program = tw.compile(
        f'(module (memory 1) (func (export "f") (param $out i32) (local $x i32) (local $y i32) {nest}))'
    )
    table, expected = np.zeros((100, 100), np.int32), np.zeros((100, 100), np.int32)
    expected[1:91, 1:91] = np.arange(1, 91)
    assert run(program, "f", [table], "sim").parallelism > 100
    np.testing.assert_array_equal(table, expected)
