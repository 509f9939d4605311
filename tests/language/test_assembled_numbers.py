"""Values keep their bits in machine code, where the assembler would like to rewrite or recompute them."""

import re

import numpy as np
import pytest

import tensorwasm as tw

from ..machine_code import code_of
from ..modules import module

X, V = "(local.get $x)", "(local.get $v)"
ONE, ONES = "(f32.const 1)", "(v128.const f32x4 1 1 1 1)"
CLAMPS = {
    "above": f"(f32x4.splat (select {ONE} {X} (f32.gt {X} {ONE})))",
    "negated": f"(f32x4.splat (select {X} {ONE} (i32.eqz (f32.lt {X} {ONE}))))",
    "as_integers": f"(i32x4.splat (select (i32.const 0x3f800000) (i32.reinterpret_f32 {X}) (f32.gt {X} {ONE})))",
    "pmin": f"(f32x4.pmin {V} {ONES})",
    "pmax": f"(f32x4.pmax {V} {ONES})",
}


def kernels(results):
    """Each reads the vector at its argument, and stores a result there."""
    return module(
        "".join(
            f"""(func (export "{name}") (param $p i32) (local $x f32) (local $v v128) (drop (call $lane_id))
                  (local.set $x (f32.load (local.get $p))) (local.set $v (v128.load (local.get $p)))
                  (v128.store (local.get $p) {result}))"""
            for name, result in results.items()
        )
    )


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_a_clamp_does_not_become_a_minimum_that_changes_a_nan(sass, arch):
    listing = sass(tw.compile(kernels(CLAMPS), arch).ptx)
    assert "FSETP" in listing and "FMNMX.NAN" not in listing


def test_a_clamp_passes_a_nan_on_unchanged(device):
    exports = tw.compile(kernels(CLAMPS)).instantiate(device).exports
    for name in CLAMPS:
        nans, limited = np.full(4, 0xFFC0_1234, np.uint32), np.full(4, -2 if name in ("negated", "pmax") else 2, "f4")
        exports[name][1, 1](nans.view(np.float32))
        exports[name][1, 1](limited)
        assert (nans.tolist(), limited.tolist()) == ([0xFFC0_1234] * 4, [1] * 4), name


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_arithmetic_is_not_fused_and_signs_change_as_bits(sass, arch):
    results = {}
    for shape in ("f32x4", "f64x2"):
        results[f"{shape}_sum"] = f"({shape}.sub ({shape}.mul {V} {V}) {V})"
        results[f"{shape}_sign"] = f"({shape}.neg ({shape}.abs {V}))"
    program = tw.compile(kernels(results), arch)
    listing = sass(program.ptx)
    for name, kernel in program.manifest.exported_functions().items():
        arithmetic = set(re.findall(r"\b[FD](ADD|MUL|FMA)(\S*)", code_of(listing, kernel.launch)))
        assert arithmetic == ({("ADD", ""), ("MUL", "")} if name.endswith("sum") else set()), name


@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_an_index_is_not_loaded_again_after_its_test(sass, arch):
    """Another thread may have changed it. Too few registers would tempt the assembler most."""
    locals_ = range(1, 41)
    loads = "".join(
        f"(local.set {n} (i32.load offset={4 * n} (i32.shl (call $lane_id) (i32.const 2))))" for n in locals_
    )
    tests = "".join(f"(br_if 0 (i32.ge_u (local.get {n}) (i32.const 60000)))" for n in locals_)
    uses = "".join(f"(local.set 0 (i32.mul (local.get 0) (i32.load8_u (local.get {n}))))" for n in locals_)
    body = f"{loads} {tests} {uses} (i32.store (i32.const 0) (local.get 0))"
    program = tw.compile(module(f'(func (export "f") (param i32) (local {"i32 " * len(locals_)}) {body})'), arch)
    starved = re.sub(r"\.entry [^)]*\)", r"\g<0> .maxnreg 24", program.ptx)
    code = code_of(sass(starved), program.manifest.functions[0].proven)
    assert "STL" in code  # it spills instead
    assert len(re.findall(r"LDG\.E(?!\.U8)", code)) == len(locals_)
