"""What the reference has to rewrite or intercept still means what Wasm says, and the device agrees."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.abi import traps

STATE = """(module
  (memory 1 1 shared)
  (table $table 2 funcref)
  (elem (i32.const 0) $seven)
  (elem declare func $eight)
  (data $text "abcd")
  (func $seven (result i32) (i32.const 7))
  (func $eight (result i32) (i32.const 8))
  (func (export "call") (param i32) (result i32) (call_indirect (result i32) (local.get 0)))
  (func (export "set") (table.set $table (i32.const 1) (ref.func $eight)))
  (func (export "drop") (data.drop $text))
  (func (export "init") (param i32) (result i32)
    (memory.init $text (i32.const 0) (i32.const 0) (local.get 0)) (i32.load8_u (i32.const 0)))
  (func (export "wait") (param i32 i32 i64) (result i32)
    (memory.atomic.wait32 (local.get 0) (local.get 1) (local.get 2)))
  (func $forever (export "forever") (result i32) (i32.add (call $forever) (i32.const 1))))"""

# Fills a 32-byte frame with x, x + 1, ... and reads the byte at `index`, as C would.
STACK = """(module
  (memory 1)
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (func (export "pick") (param $x i32) (param $index i32) (result i32) (local $frame i32) (local $i i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 32))))
    (loop $each
      (i32.store8 (i32.add (local.get $frame) (local.get $i)) (i32.add (local.get $x) (local.get $i)))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 32))))
    (i32.load8_u (i32.add (local.get $frame) (local.get $index)))
    (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 32)))))"""


@pytest.mark.parametrize(
    ("export", "args", "kind"),
    [
        ("call", [1], traps.UNINITIALIZED_ELEMENT),
        ("call", [2], traps.UNDEFINED_ELEMENT),
        ("wait", [2, 0, 0], traps.UNALIGNED_ATOMIC),
        ("wait", [0, 0, -1], traps.ENDLESS_WAIT),
        ("forever", [], traps.STACK_EXHAUSTED),
    ],
)
def test_a_trap_has_the_specification_s_kind(export, args, kind, device):
    report = tw.compare(STATE, export, *args, device=device)
    assert report.match and report.trap.kind == kind, report


@pytest.mark.parametrize(("args", "result"), [([0, 1, -1], 1), ([0, 0, 1000], 2)])
def test_a_wait_that_ends(args, result, device):
    report = tw.compare(STATE, "wait", *args, device=device)
    assert report.exact and report.outputs["result0"] == result, report


@pytest.mark.parametrize("name", ["sim", "wasmtime"])
def test_a_map_sees_the_tables_and_segments_as_calls_left_them(name):
    exports = tw.compile(STATE, exports=["call", "set", "drop", "init"]).instantiate(name).exports
    exports.set()
    assert exports.call.map([1, 0]).tolist() == [8, 7]
    assert exports.init.map([1]).tolist() == [ord("a")]
    exports.drop()
    with pytest.raises(tw.Trap, match=traps.MEMORY_BOUNDS):
        exports.init.map([1])


def test_a_private_stack_leaves_no_trace_in_memory(device):
    x = np.arange(200)
    report = tw.compare(STACK, "pick", x, x % 32, map=True, device=device)
    assert report.exact, report
    assert np.array_equal(report.outputs["result0"], x + x % 32)


def test_a_trap_for_which_wasmtime_has_no_offset_is_still_a_trap(device):
    """On x86-64 it has none for the load of the factor."""
    steps = "".join(f"(local.set {n} (i32.add (local.get {n}) (i32.const 4)))" for n in (0, 1))
    total = "(i32.add (i32.load (local.get 0)) (i32.mul (i32.load (local.get 1)) (i32.const 3)))"
    body = f"(loop (i32.store (local.get 0) {total}) {steps} (br 0))"
    program = tw.compile(f'(module (memory 1) (func (export "f") (param i32 i32) {body}))', serial=True)
    report = tw.compare(program, "f", 0, 65530, device=device)
    assert report.match and report.trap.kind == traps.MEMORY_BOUNDS
