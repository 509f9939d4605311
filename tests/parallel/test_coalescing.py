"""Misaligned vectors are dealt out so that a warp reaches neighbouring words, where no op mixes those words."""

import numpy as np
import pytest

import tensorwasm as tw

from ..workloads.check import assert_same_bits

X, Y = "(v128.load (local.get $x))", "(v128.load (local.get $y))"
WITHIN_WORDS = " ".join(str(word + byte) for word in range(0, 16, 4) for byte in (2, 1, 16, 3))
ACROSS_WORDS = " ".join(str((byte + 4) % 16) for byte in range(16))
OUT = 0x8000


def row(value):
    steps = " ".join(f"(local.set ${p} (i32.add (local.get ${p}) (i32.const 16)))" for p in "xy")
    return f"""(local.set $left (local.get $n))
      (loop (v128.store (local.get $y) {value}) {steps}
        (br_if 0 (local.tee $left (i32.sub (local.get $left) (i32.const 1)))))"""


def nest(value):
    """Each row starts 24 bytes after the last one's end."""
    starts = " ".join(
        f"""(local.set ${p} (i32.add (local.get ${p}0)
              (i32.mul (local.get $i) (i32.add (i32.shl (local.get $n) (i32.const 4)) (i32.const 24)))))"""
        for p in "xy"
    )
    return f"""(local.set $x0 (local.get $x)) (local.set $y0 (local.get $y))
      (loop {starts} {row(value)}
        (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 16))))"""


def compiled(body):
    return tw.compile(f"""(module (memory (export "memory") 1)
      (func (export "f") (param $n i32) (param $x i32) (param $y i32)
        (local $left i32) (local $i i32) (local $x0 i32) (local $y0 i32) {body}))""")


def sectors(body, *calls):
    """For each vector that the last call stores. Every call must leave wasmtime's bits."""
    program = compiled(body)
    start = np.random.default_rng(0).random(1 << 14, np.float32).tobytes()
    with program.instantiate("sim", profile=True) as ours, program.instantiate("wasmtime") as theirs:
        for args in calls:
            for instance in (ours, theirs):
                instance.memory.write(0, start)
                instance.exports["f"](*args)
            assert_same_bits(f"memory after {args}", *(bytearray(i.memory.read(0, 1 << 16)) for i in (ours, theirs)))
        return ours.stats.global_sectors / calls[-1][0]


@pytest.mark.parametrize(
    ("value", "shift", "is_coalesced"),
    [
        (f"(f32x4.mul {X} (f32x4.splat (f32.load (i32.const 0))))", 4, True),
        (f"(i8x16.shuffle {WITHIN_WORDS} {X} {Y})", 12, True),
        (f"(f64x2.add {X} (v128.const f64x2 3 3))", 8, True),
        (f"(f64x2.add {X} {Y})", 4, False),
        (f"(i8x16.shuffle {ACROSS_WORDS} {X} {X})", 4, False),
        (f"(i32x4.add {X} (v128.const i32x4 1 2 1 2))", 4, False),
        (f"(i32x4.add {X} (i32x4.splat (local.get $left)))", 4, False),
        (f"(i32x4.add {X} (i64x2.splat (i64.extend_i32_u (local.get $n))))", 4, False),
        (f"(i32x4.extend_low_i16x8_s {X})", 4, False),
    ],
)
def test_a_loop_on_a_misaligned_slice(value, shift, is_coalesced):
    calls = [(count, 64 + shift, OUT + shift) for count in (64, 65, 89, 95, 1000)]
    each = sectors(row(value), (200, OUT + shift, OUT + shift), *calls)
    assert (each < 2.1) == is_coalesced


@pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")
@pytest.mark.parametrize(("value", "shift"), [(f"(f32x4.sub {X} {Y})", 4), (f"(f64x2.mul {X} {Y})", 8)])
def test_a_warp_on_misaligned_rows(value, shift):
    """Where a row reads just behind its own stores, the warp must still test that."""
    overlapping = [(40, OUT + gap, OUT + shift) for gap in (0, shift, 2 * shift)]
    each = sectors(nest(value), *overlapping, *((count, 64, OUT + shift) for count in (9, 32, 59, 100)))
    assert each / 16 < 2.3


@pytest.mark.parametrize(("operation", "is_coalesced"), [("f32x4.add", False), ("i8x16.add", True)])
def test_rows_at_odd_addresses_are_parallel_and_go_to_warps_if_they_hold_bytes(operation, is_coalesced):
    """A thread for each row would use a sector or two for each load and each store of a word."""
    each = sectors(nest(f"({operation} {X} {X})"), *((count, 65, OUT + 3) for count in (9, 100)))
    assert (each / 16 < 10) == is_coalesced


@pytest.mark.parametrize(("gap", "versions"), [(16, 3), (4, 2)])
def test_a_stencil_gets_no_kernel_for_aligned_vectors(gap, versions):
    body = row(f"(f32x4.add {X} (v128.load offset={gap} (local.get $x)))")
    assert len({entry.name for request in compiled(body).manifest.requests for entry in request.entries}) == versions
    assert sectors(body, (100, 64, OUT)) < 3
