"""The reference gives the per-thread imports their stated meaning, and the device agrees with it."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.abi import traps
from tensorwasm.runtime.devices import native_arch

IMPORTS = {
    "thread_id.x": "(result i32)",
    "block_id.x": "(result i32)",
    "block_dim.x": "(result i32)",
    "barrier": "",
    "shared": "(param i32 i32) (result i32)",
    "ballot": "(param i32) (result i32)",
    **{f"shuffle.{mode}.i32": "(param i32 i32) (result i32)" for mode in ("idx", "xor", "up", "down")},
    "frag.fill.c.m16n16k16.f32": "(param f32) (result i32)",
    "frag.load.a.m16n16k16.f16.row": "(param i32 i32) (result i32)",
    "frag.load.b.m16n16k16.f16.col": "(param i32 i32) (result i32)",
    "frag.mma.m16n16k16.f16.f32": "(param i32 i32 i32) (result i32)",
    "frag.store.m16n16k16.f32.row": "(param i32 i32 i32)",
}
LANES = np.arange(32)


def kernel(device, params, body):
    imports = "".join(f'(import "tensorwasm" "{name}" (func ${name} {type_}))' for name, type_ in IMPORTS.items())
    source = f"""(module {imports} (memory 1)
      (func (export "kernel") {params} (local $t i32) (local.set $t (call $thread_id.x)) {body}))"""
    return tw.compile(source, native_arch(device) or "sm_80")


def values(device, expression, grid=1, block=32):
    """What each thread computes. A thread that returns early leaves -1."""
    number = "(i32.add (i32.mul (call $block_id.x) (call $block_dim.x)) (local.get $t))"
    body = f"(i32.store (i32.add (local.get $out) (i32.shl {number} (i32.const 2))) {expression})"
    out = np.full(grid * block, -1, np.int32)
    report = tw.compare(kernel(device, "(param $out i32)", body), "kernel", out, grid=grid, block=block, device=device)
    assert report.exact and not report.trap, report
    return report.outputs["arg0"].tolist()


def slot(index):
    return f"(i32.add (call $shared (i32.const 0) (i32.const 256)) (i32.shl {index} (i32.const 2)))"


def leave_from(thread):
    return f"(if (i32.ge_u (local.get $t) (i32.const {thread})) (then return))"


@pytest.mark.parametrize(
    ("mode", "argument", "expected"),
    [
        ("idx", 5, np.full(32, 5)),
        ("idx", 32, LANES),
        ("xor", 3, LANES ^ 3),
        ("up", 2, np.where(LANES < 2, LANES, LANES - 2)),
        ("down", 2, np.where(LANES < 30, LANES + 2, LANES)),
    ],
)
def test_shuffles_stay_in_their_warp(mode, argument, expected, device):
    shuffle = f"(call $shuffle.{mode}.i32 (local.get $t) (i32.const {argument}))"
    assert values(device, shuffle, block=64) == [*expected, *expected + 32]


def test_a_lane_that_is_gone_gives_one_s_own_value_and_casts_no_ballot(device):
    shuffle = f"{leave_from(4)} (call $shuffle.down.i32 (local.get $t) (i32.const 2))"
    assert values(device, shuffle)[:5] == [2, 3, 2, 3, -1]
    assert values(device, f"{leave_from(4)} (call $ballot (local.get $t))")[:5] == [0b1110] * 4 + [-1]


def test_barriers_pair_up_by_arrival_and_each_block_has_a_zeroed_area(device):
    mine, mirrored = slot("(local.get $t)"), slot("(i32.sub (i32.const 39) (local.get $t))")
    body = f"""{leave_from(40)}
      (i32.store {mine} (i32.add (i32.load {mine}) (local.get $t)))
      (if (result i32) (i32.and (local.get $t) (i32.const 1))
        (then (call $barrier) (i32.load {mirrored}))
        (else (call $barrier) (i32.sub (i32.const 0) (i32.load {mirrored}))))"""
    expected = [(39 - t) * (1 if t % 2 else -1) for t in range(40)] + [-1] * 24
    assert values(device, body, grid=2, block=64) == expected * 2


def test_a_trap_does_not_hang_a_barrier(device):
    body = "(if (i32.eq (local.get $t) (i32.const 37)) (then unreachable)) (call $barrier)"
    report = tw.compare(kernel(device, "", body), "kernel", grid=1, block=64, device=device)
    assert report.match and report.trap.thread == (37, 0, 0)
    assert "memory and globals were not compared" in str(report)


def fragment_product(device, a, b, stride=16, block=32):
    body = """(call $frag.store.m16n16k16.f32.row (local.get 2) (i32.const 16)
      (call $frag.mma.m16n16k16.f16.f32
        (call $frag.load.a.m16n16k16.f16.row (local.get 0) (local.get 3))
        (call $frag.load.b.m16n16k16.f16.col (local.get 1) (i32.const 16))
        (call $frag.fill.c.m16n16k16.f32 (f32.const 0.5))))"""
    program, c = kernel(device, "(param i32 i32 i32 i32)", body), np.zeros((16, 16), np.float32)
    return tw.compare(program, "kernel", a, b, c, stride, grid=1, block=block, device=device)


def test_fragments_multiply(device):
    a, b = np.random.default_rng(0).integers(-8, 8, (2, 16, 16)).astype(np.float16)
    report = fragment_product(device, a, b)
    assert report.exact, report
    assert np.array_equal(report.outputs["arg2"], a @ b.T + 0.5)


@pytest.mark.parametrize(
    ("a", "how", "kind"),
    [
        (16, {}, traps.FRAGMENT_POINTER),
        (0, {"stride": 20}, traps.FRAGMENT_STRIDE),
        (0, {"block": 31}, traps.FRAGMENT_WARP),
        (2 * 65536 - 480, {}, traps.MEMORY_BOUNDS),
    ],
)
def test_a_misused_fragment_traps_alike(a, how, kind, device):
    report = fragment_product(device, a, 0, **how)
    assert report.match and report.trap.kind == kind, report


def test_lanes_that_store_different_fragments_trap_alike(device):
    first, second = (f"(call $frag.fill.c.m16n16k16.f32 (f32.const {value}))" for value in (1, 2))
    body = f"(call $frag.store.m16n16k16.f32.row (i32.const 0) (i32.const 16) (select {first} {second} (local.get $t)))"
    report = tw.compare(kernel(device, "", body), "kernel", grid=1, block=32, device=device)
    assert report.match and report.trap.kind == traps.FRAGMENT_ARGUMENTS, report


def test_with_no_memory_an_import_s_address_is_out_of_bounds(device):
    source = """(module (import "tensorwasm" "atomic_add.f32" (func $add (param i32 f32) (result f32)))
      (func (export "f") (result f32) (call $add (i32.const 0) (f32.const 1))))"""
    report = tw.compare(source, "f", device=device)
    assert report.match and report.trap.kind == traps.MEMORY_BOUNDS, report
