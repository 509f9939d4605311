"""Where floats may differ: the bound on a matmul, and the tolerances for the rest."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.abi import traps
from tensorwasm.reference.matmul import Product
from tensorwasm.reference.tolerance import Tolerance
from tensorwasm.runtime.machine import MatmulCall

# The sum of C's bits would expose a difference of one unit anywhere in it.
MATMUL = """(module
  (import "tensorwasm" "matmul.f16.f32.nt" (func $matmul (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
  (memory 1)
  (func (export "checksum") (param $a i32) (param $b i32) (param $c i32) (result i32) (local $i i32) (local $sum i32)
    (call $matmul (i32.const 5) (i32.const 7) (i32.const 300)
      (local.get $a) (i32.const 300) (local.get $b) (i32.const 300) (local.get $c) (i32.const 7) (i32.const 1))
    (loop $each
      (local.set $sum (i32.add (local.get $sum) (i32.load (i32.add (local.get $c) (local.get $i)))))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 4))) (i32.const 140))))
    (local.get $sum)))"""

SINE = """(module (import "tensorwasm" "fast.sin.f32" (func $sin (param f32) (result f32)))
  (func (export "sin") (param f32) (result f32) (call $sin (local.get 0))))"""


def operands():
    random = np.random.default_rng(1)
    a, b, c = (random.uniform(-1, 1, shape) for shape in ((5, 300), (7, 300), (5, 7)))
    return a.astype(np.float16), b.astype(np.float16), c.astype(np.float32)


def test_all_that_follows_a_float_matmul_is_exact_again(device):
    a, b, c = operands()
    report = tw.compare(MATMUL, "checksum", a, b, c, device=device)
    assert report.match and not report.exact, report
    assert report.tolerated == ["1 of 1 float matmuls differ from float64, within the error bound"]
    assert np.allclose(report.outputs["arg2"], a.astype(float) @ b.T + c, atol=1e-4)


@pytest.mark.parametrize("how", ["(start $begin)", '(export "_initialize" (func $begin))'])
def test_a_float_matmul_in_start_up_code_is_checked_too(how, device):
    content = "".join(f"\\{byte:02x}" for matrix in operands()[:2] for byte in matrix.tobytes())
    source = f"""{MATMUL.removesuffix(")")} (data (i32.const 0) "{content}") {how} (func (export "nothing"))
      (func $begin (drop (call 1 (i32.const 0) (i32.const 3000) (i32.const 8192)))))"""
    report = tw.compare(source, "nothing", device=device)
    assert report.match and not report.exact, report


def test_wasmtime_can_be_the_device_too():
    assert tw.compare(MATMUL, "checksum", *operands(), device="wasmtime").exact


@pytest.mark.parametrize(("c", "kind"), [(2996, traps.MATMUL_OVERLAP), (65536 - 136, traps.MEMORY_BOUNDS)])
def test_a_misplaced_product_traps_alike(c, kind, device):
    report = tw.compare(MATMUL, "checksum", 0, 8192, c, device=device)
    assert report.match and report.trap.kind == kind, report


def test_the_bound_admits_rounding_and_no_more():
    a, b, c = operands()
    product = Product(MatmulCall("matmul.f16.f32.nn", 5, 7, 300, 0, 0, 0, 0, 0, 0, True), a, b.T, c)
    terms = a.astype(np.float32)[:, None, :] * b.astype(np.float32)
    in_order = np.cumsum(terms, axis=2, dtype=np.float32)[..., -1] + c
    assert product.admits(in_order).all()
    assert not product.admits(in_order - terms.max(axis=2)).any()
    assert not product.admits(in_order + np.float32(0.01)).any()
    assert not product.admits(np.full_like(c, np.nan)).any()


def test_approximations_match_within_the_default_tolerance(device):
    x = np.linspace(-3, 3, 1001)
    report = tw.compare(SINE, "sin", x, map=True, device=device)
    assert report.match, report
    assert np.allclose(report.outputs["result0"], np.sin(x), atol=1e-5)


def test_only_inexact_imports_bring_a_tolerance():
    assert Tolerance.of({"barrier", "fma.f32", "matmul.f16.f32.nn", "frag.mma.m16n16k16.i8.i32"}, 1, 1) is None
    reference, device = np.float32([1, 100, np.nan]), np.float32([1.00005, 100.5, np.nan])
    assert Tolerance.of({"atomic_add.f32"}, None, None).admits(device, reference).tolist() == [True, False, True]
    assert Tolerance.of({"atomic_add.f32"}, 0.01, None).admits(device, reference).all()
    assert Tolerance.of({"atomic_add.f32"}, 0, 0).admits(device, reference).tolist() == [False, False, True]


def test_the_half_conversions_are_numpy_s(device):
    source = """(module
      (import "tensorwasm" "f16.to_f32" (func $widen (param i32) (result f32)))
      (import "tensorwasm" "f16.from_f32" (func $narrow (param f32) (result i32)))
      (func (export "scale") (param i32) (result i32)
        (call $narrow (f32.mul (call $widen (local.get 0)) (f32.const 1.5)))))"""
    bits = np.arange(65536, dtype=np.uint16)
    report = tw.compare(source, "scale", bits, map=True, device=device)
    assert report.exact, report
    with np.errstate(all="ignore"):
        expected = (bits.view(np.float16).astype(np.float32) * 1.5).astype(np.float16)
    assert np.array_equal(report.outputs["result0"], np.where(np.isnan(expected), 0x7E00, expected.view(np.uint16)))
