"""A loop that calls the host now and then is parallel before, between and after those calls."""

import contextlib
import functools

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.devices import native_arch

pytestmark = pytest.mark.filterwarnings("ignore:a call of these imports", "ignore:.* is serial")

COUNT = 20_000
ELEMENT = "(i32.load (i32.add (local.get $x) (i32.shl (local.get $i) (i32.const 2))))"
ASKS = {
    "directly": "(call $fix (local.get $i) (local.get $sum))",
    "through a function that is not inlined": "(call $padded (local.get $i) (local.get $sum))",
    "through a recursion": "(call $deep (local.get $i) (local.get $sum) (i32.const 2))",
    "through a table": "(call_indirect (param i32 i32) (result i32) (local.get $i) (local.get $sum) (i32.const 0))",
}


@functools.cache
def program(ask, arch, condition="(i32.lt_s (local.get $v) (i32.const 0))"):
    """y = 3 * x, with the host's answer in place of each negative element. It gives the sum of those taken."""
    padding = "(local.set 0 (i32.rotl (local.get 0) (i32.const 1)))" * 64
    source = f"""(module (import "env" "fix" (func $fix (param i32 i32) (result i32))) (memory 1)
      (table funcref (elem $fix))
      (func $padded (param i32 i32) (result i32) {padding} (call $fix (local.get 0) (local.get 1)))
      (func (export "other user") (drop (call $padded (i32.const 0) (i32.const 0))))
      (func $deep (param i32 i32 i32) (result i32)
        (if (result i32) (local.get 2)
          (then (call $deep (local.get 0) (local.get 1) (i32.sub (local.get 2) (i32.const 1))))
          (else (call $fix (local.get 0) (local.get 1)))))
      (func (export "f") (param $n i32) (param $x i32) (param $y i32) (result i32)
        (local $i i32) (local $v i32) (local $sum i32)
        (loop $next
          (local.set $v {ELEMENT})
          (if {condition} (then (local.set $v {ASKS[ask]})))
          (i32.store (i32.add (local.get $y) (i32.shl (local.get $i) (i32.const 2)))
            (i32.mul (local.get $v) (i32.const 3)))
          (local.set $sum (i32.add (local.get $sum) (local.get $v)))
          (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
        (local.get $sum)))"""
    return tw.compile(source, arch)


def run(device, negative, ask="directly", count=COUNT):
    """Checks the results, and the sums that the host was told. Gives the simulator's counts."""
    x, y, seen = np.arange(count, dtype=np.int32) % 100, np.zeros(count, np.int32), []
    wanted = x.copy()
    x[negative], wanted[negative] = -1, 7
    imports = {"env": {"fix": lambda i, total: seen.append((i, total)) or 7}}
    instance = program(ask, native_arch(device) or "sm_80").instantiate(device, imports)
    assert instance.exports.f(count, x, y) == wanted.sum()
    assert (y == 3 * wanted).all()
    assert seen == [(i, wanted[:i].sum()) for i in negative]
    return instance.stats


@pytest.mark.parametrize("ask", ASKS)
@pytest.mark.parametrize("negative", [[], [0], [COUNT - 1], [5, 6, 7, 9000, 9001, 15000]])
def test_the_serial_part_stays_short(device, ask, negative):
    stats = run(device, negative, ask)
    assert not stats or stats.span < COUNT  # serial code needs over ten instructions for each element


def test_a_dense_stretch_costs_few_launches_besides_its_calls(device):
    stats = run(device, dense := list(range(100, 700, 2)))
    assert not stats or (stats.launches < len(dense) + 80 and stats.span < 4 * COUNT)


def test_many_calls_do_not_make_the_work_quadratic(device):
    short, long = (run(device, list(range(0, count, 400)), count=count) for count in (COUNT, 3 * COUNT))
    assert not short or long.instructions < 4 * short.instructions


def test_a_loop_that_calls_the_host_in_every_iteration_says_so():
    always = program("directly", "sm_80", "(i32.const 1)")
    assert "stays serial: every iteration calls the host at offset" in always.manifest.exported_functions()["f"].verdict
    exports = always.instantiate("sim", {"env": {"fix": lambda i, _: i}}).exports
    assert exports.f(100, np.zeros(100, np.int32), y := np.zeros(100, np.int32)) == 4950
    assert (y == 3 * np.arange(100)).all()


def test_iterations_after_a_call_see_what_the_host_has_stored(device):
    def fix(i, _):
        instance.memory.write(x.ptr + 4 * (i + 1), np.full(COUNT - i - 1, 2, np.int32))
        return 2

    instance = program("directly", native_arch(device) or "sm_80").instantiate(device, {"env": {"fix": fix}})
    x, y = instance.array(np.where(np.arange(COUNT) < 500, 1, -1).astype(np.int32)), np.zeros(COUNT, np.int32)
    assert instance.exports.f(COUNT, x, y) == 2 * COUNT - 500
    assert (y[:500] == 3).all() and (y[500:] == 6).all()


@pytest.mark.parametrize(("status", "is_parallel"), [(0, True), (1, False)])
def test_a_loop_before_a_normal_exit_is_parallel_and_a_failure_is_left_alone(status, is_parallel):
    padding = "(local.set 0 (i32.rotl (local.get 0) (local.get 0)))" * 64
    source = f"""(module (import "wasi_snapshot_preview1" "proc_exit" (func $proc_exit (param i32))) (memory 2)
      (func $exit (export "exit") (param i32) {padding} (loop (call $proc_exit (local.get 0)) (br 0)))
      (func (export "other user") (call $exit (i32.const 2)))
      (func (export "_start") (local $i i32)
        (loop $next
          (i32.store (i32.shl (local.get $i) (i32.const 2)) (local.get $i))
          (br_if $next (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const {COUNT}))))
        (call $exit (i32.const {status}))
        unreachable))"""
    instance = tw.compile(source).instantiate("sim")
    with contextlib.nullcontext() if status == 0 else pytest.raises(tw.Exit):
        instance.exports._start()
    assert (instance.stats.span < COUNT) == is_parallel
    assert instance.memory.read(0, 4 * COUNT) == np.arange(COUNT, dtype=np.int32).tobytes()
