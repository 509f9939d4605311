"""The check of the wgmma engine at its first use, on a stand-in H100 that runs some instructions wrongly."""

import json
import os
import re
import warnings

import pytest

import tensorwasm as tw

from ..kernels import test_matmul as matmul
from ..parallel import check as nests
from ..workloads.check import assert_same_bits
from .test_cuda import in_child

FELL_BACK = r"the wgmma engine failed its check on the Stand-in GPU.*so it runs on mma"
WRONG_WGMMA = {"k16.f32.f16.f16": "k16.f32.bf16.bf16", "k32.s32.s8.s8": "k32.s32.u8.u8"}
WRONG_MMA = {"col.s32.s8.s8": "col.s32.u8.u8"}


def miscompile(replacements):
    os.environ["STAND_IN_REWRITE"] = json.dumps(replacements)


def start(name, tile="64x64x64:4x1"):
    return matmul.compiled(name, arch="sm_90a", tile=tile).instantiate("cuda")


def launches_of(driver, instance, name):
    """Of a product that leaves all of memory as it should be, with no warning."""
    before = driver.calls("cuLaunchKernel")
    with warnings.catch_warnings(action="error"):
        matmul.check(instance, name, 24, 32, 48, accumulate=1)
    return driver.calls("cuLaunchKernel") - before


@in_child(STAND_IN_CAPABILITY=90)
def test_a_sound_card_is_checked_once_and_keeps_wgmma(driver):
    instance = start("bf16.bf16.tn")
    first, second = (launches_of(driver, instance, "bf16.bf16.tn") for _ in range(2))
    assert first - second == 4 + 1  # the trials, and the sum of the one that is split
    maps = driver.calls("cuTensorMapEncodeTiled")
    matmul.check(instance, "bf16.bf16.tn", 8, 8, 8)
    assert driver.calls("cuTensorMapEncodeTiled") == maps + 3


@in_child(STAND_IN_CAPABILITY=90)
def test_a_wrong_wgmma_gives_way_to_mma(driver):
    miscompile(WRONG_WGMMA)
    for name, step in (("f16.f32.nn", 64), ("f16.f16.tt", 64), ("i8.i32.tn", 128)):
        instance = start(name, f"64x64x{step}:4x1")
        with pytest.warns(tw.TensorWasmWarning, match=f"matmul.{name}: {FELL_BACK}"):
            matmul.check(instance, name, 70, 33, 50, accumulate=1)
        launches_of(driver, instance, name)
        matmul.check(instance, name, 8, 8, 0)


@in_child(STAND_IN_CAPABILITY=90)
@pytest.mark.slow
def test_every_tile_is_checked(driver):
    miscompile({"n128k16.f32.f16.f16": "n128k16.f32.bf16.bf16"})
    with pytest.warns(tw.TensorWasmWarning, match="the 128x128x64 tile got"):
        matmul.check(start("f16.f32.nn", tile=None), "f16.f32.nn", 8, 8, 8)


@in_child(STAND_IN_CAPABILITY=90)
def test_a_refusal_falls_back_and_a_fault_names_the_cure(driver):
    driver.fail_next("cuTensorMapEncodeTiled", 1)
    with pytest.warns(tw.TensorWasmWarning, match="did not run: cuTensorMapEncodeTiled gave"):
        matmul.check(start("f16.f32.nn"), "f16.f32.nn", 8, 8, 8)
    miscompile({"wgmma.commit_group.sync.aligned;": "trap;"})
    with pytest.raises(tw.DeviceError, match=r"check of the wgmma engine; choose another --engine.*restart"):
        matmul.check(start("f16.f32.nn"), "f16.f32.nn", 8, 8, 8)


@in_child(STAND_IN_CAPABILITY=90)
@pytest.mark.slow
def test_a_nest_falls_back_too_or_fails_before_it_stores(driver):
    def run(export, device, arguments):
        program = nests.compiled("products", export, "sm_90a", tile="64x64x128:4x1")
        return nests.run(program, export, arguments, device)

    def arguments_of(export):
        return nests.arguments_of(nests.CASES["products"][export])

    miscompile(WRONG_WGMMA)
    for export in ("ikj_i8", "ijk_requantised"):
        ours, expected = (run(export, device, arguments_of(export)) for device in ("cuda", "wasmtime"))
        assert_same_bits("C", ours.arguments[5], expected.arguments[5])
        assert len(ours.warnings) == 1 and re.search(FELL_BACK, ours.warnings[0])

    miscompile(WRONG_WGMMA | WRONG_MMA)
    with nests.compiled("products", "ikj_i8", "sm_90a", tile="64x64x128:4x1").instantiate("cuda") as instance:
        *sizes, a, b, c = arguments_of("ikj_i8")
        resident = instance.array(c)
        with pytest.raises(tw.DeviceError, match=r"wgmma engine failed its check.*and so did mma"):
            instance.exports.ikj_i8(*sizes, a, b, resident)
        assert_same_bits("C", resident.numpy(), c)
