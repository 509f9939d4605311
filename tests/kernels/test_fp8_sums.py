"""The fp8 instructions of Ada and wgmma keep 13 fraction bits of a sum, so `matmul` gathers short sums in f32."""

import functools
import re

import numpy as np
import pytest

import tensorwasm as tw
from scripts import fp8_error
from tensorwasm.matmul import plan
from tensorwasm.ptx.assembler import assemble, why_no_assembler
from tensorwasm.runtime.matmul import multiplier

from .. import tools
from .matrices import DTYPES
from .test_matmul import check, kernels_of, source

pytestmark = pytest.mark.filterwarnings("error")  # the simulator warns of a race

TILES = {"sm_89": "16x16x64:1x1", "sm_90": "16x16x64:1x1", "sm_90a": "64x64x128:4x1:2", "sm_120": "16x16x64:1x1"}
LOOSE = ["sm_89", "sm_90a"]


@functools.cache
def compiled(arch, elem="e4m3", fast_math=False):
    return tw.compile(source(f"{elem}.f32.nt"), arch=arch, tile=TILES[arch], fast_math=fast_math)


@pytest.fixture(autouse=True)
def whole_k(monkeypatch):
    """As for a C that is large enough to fill the GPU. Splitting K would shorten the sums."""
    monkeypatch.setattr(multiplier, "_ENOUGH_BLOCKS", 1)


def compare(program, k=4096, start=0):
    a, b = np.random.default_rng(0).uniform(0, 1, (2, 4, k)).astype(DTYPES["e4m3"])
    return tw.compare(program, "f", 4, 4, k, a, k, b, k, np.full(16, start, np.float32), 4, 1, device="sim")


@pytest.mark.parametrize(("arch", "run"), [("sm_89", 32), ("sm_90", 1), ("sm_90a", 128), ("sm_120", 1)])
@pytest.mark.parametrize("elem", ["e4m3", "e5m2"])
def test_a_large_term_hides_no_term_beyond_its_run(arch, run, elem):
    a, c = np.ones(640, DTYPES[elem]), np.array([2**22], np.float32)
    a[0], a[1:run] = 256, 0  # beside 2^16, a sum of 13 fraction bits would drop every 1
    compiled(arch, elem).instantiate("sim").exports.f(1, 1, 640, a, 640, a, 640, c, 1, 1)
    assert c[0] == 2**22 + 2**16 + 640 - run


@pytest.mark.parametrize(("arch", "most"), [("sm_89", 1e-4), ("sm_90", 1e-5), ("sm_90a", 1e-3), ("sm_120", 1e-5)])
def test_the_error_does_not_grow_with_k(arch, most):
    assert fp8_error.relative_error(compiled(arch), 8192, "positive") < most


@pytest.mark.parametrize("arch", LOOSE)
def test_fast_math_leaves_the_whole_sum_to_the_tensor_cores(arch):
    program = compiled(arch, fast_math=True)
    check(program.instantiate("sim"), "e4m3.f32.nt", 37, 41, 300, accumulate=1)
    assert fp8_error.relative_error(program, 4096, "positive") > 0.05
    assert compare(program).match


def test_the_largest_tile_that_promotes_is_exact_on_whole_numbers():
    assert kernels_of(tw.compile(source("e5m2.f32.nn"), arch="sm_89")).kernels[0].tile == (128, 128, 128)
    program = tw.compile(source("e5m2.f32.nn"), arch="sm_89", tile="128x128x128:2x4:3")
    check(program.instantiate("sim"), "e5m2.f32.nn", 250, 200, 300, accumulate=1)


@pytest.mark.parametrize("arch", TILES)
@pytest.mark.parametrize("start", [0, 1e6])
def test_compare_admits_the_default(arch, start):
    report = compare(compiled(arch), start=start)
    assert report.match, str(report)


@pytest.mark.parametrize(("arch", "k"), [("sm_89", 1024), ("sm_90a", 2048)])
@pytest.mark.parametrize("start", [0, 1e4])
def test_compare_catches_sums_that_are_not_promoted(monkeypatch, arch, k, start):
    monkeypatch.setenv("TENSORWASM_CACHE", "off")
    monkeypatch.setattr(plan, "_loses_bits", lambda *_: False)
    report = compare(tw.compile(source("e4m3.f32.nt"), arch=arch, tile=TILES[arch]), k, start)
    assert not report.match and "float matmul number 1" in report.mismatches[0].where


@pytest.mark.no_assemble
@pytest.mark.parametrize(
    ("arch", "options", "largest"),
    [
        ("sm_89", {}, (128, 128, 128)),
        ("sm_90", {}, (128, 128, 128)),
        ("sm_90a", {"fast_math": True, "tile": "128x256x128:8x1"}, (128, 256, 128)),
    ],
)
def test_the_kernels_neither_spill_nor_serialise(arch, options, largest):
    tools.require(why_no_assembler())
    program = tw.compile(source("e4m3.f32.nt"), arch=arch, **options)
    cubin = assemble(program.ptx, arch)
    assert kernels_of(program).kernels[0].tile == largest
    assert {resources.spill_stores for resources in cubin.entries.values()} == {0}
    assert not re.search("C7508|C7509|C7510|C7517|C7519", cubin.log), cubin.log
