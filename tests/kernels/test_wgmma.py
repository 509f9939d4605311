"""The wgmma engine. `check` compares all of memory, and the simulator fails a kernel that lacks a wait or fence."""

import functools
import random
import re
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.abi.targets import Target
from tensorwasm.matmul.warpgroups import CONSUMER_REGISTERS, PRODUCER_REGISTERS
from tensorwasm.matmul.wgmma import descriptor_bits
from tensorwasm.ptx.assembler import assemble, why_no_assembler
from tensorwasm.runtime.devices import native_arch
from tensorwasm.runtime.matmul import multiplier
from tensorwasm.runtime.sim_device import SimDevice

from .. import tools
from ..modules import OUT_OF_BOUNDS, PAGE, assert_same_bits, traps
from .matrices import DTYPES
from .test_matmul import check, kernels_of, source

pytestmark = pytest.mark.filterwarnings("error")  # the simulator warns of a race

SMALL, TWO_CONSUMERS = "64x64xK:4x1:2", "128x64xK:8x1:3"
NESTS = Path(__file__).parents[1] / "parallel" / "products.wasm"


@functools.cache
def compiled(name, tile=SMALL):
    """K in a tile stands for the step that the type takes."""
    step = 128 // np.dtype(DTYPES[name.split(".")[0]]).itemsize
    return tw.compile(source(name), arch="sm_90a", tile=tile and tile.replace("K", str(step)))


@pytest.fixture(scope="module")
def hopper(device):
    if native_arch(device) not in (None, "sm_90a"):
        pytest.skip("this GPU has no wgmma")
    return device


@pytest.fixture(scope="module")
def build(hopper):
    return functools.cache(lambda name, tile=SMALL: compiled(name, tile).instantiate(hopper))


@pytest.fixture(autouse=True)
def few_multiprocessors(monkeypatch):
    """So that a block makes several tiles of a small product."""
    monkeypatch.setattr(SimDevice, "multiprocessors", 2)


@pytest.mark.parametrize(
    "name", ["f16.f32.nn", "f16.f16.tt", "bf16.bf16.nt", "tf32.f32.tn", "i8.i32.nt", "u8.i32.nn", "e5m2.f32.tt"]
)
def test_every_type_and_layout_at_any_size_stride_and_alignment(build, name):
    instance, pick = build(name), random.Random(name).choice
    assert kernels_of(compiled(name)).engine == "wgmma"
    check(instance, name, 64, 32, 48)
    check(instance, name, 72, 136, 272, accumulate=1)
    check(instance, name, 37, 41, 53, accumulate=1)
    check(instance, name, 35, 51, 99, padding=13)  # aligned rows that end within a chunk
    check(instance, name, 17, 18, 35, misalignment=1, accumulate=1)
    for _ in range(4):
        m, n, k = pick([1, 2, 13, 48, 67]), pick([1, 3, 16, 31, 64, 72]), pick([0, 1, 7, 32, 97, 128, 257])
        layout = {"padding": pick([0, 1, -k % 16, -n % 16]), "misalignment": pick([0, 0, 1, 8])}
        check(instance, name, m, n, k, **layout, accumulate=pick([0, 1]))


@pytest.mark.parametrize("size", [(0, 5, 5), (5, 0, 5), (5, 5, 0), (1, 1, 1), (1, 68, 1), (67, 1, 131)])
def test_empty_and_thin_matrices(build, size):
    for accumulate in (0, 1):
        check(build("f16.f32.nn"), "f16.f32.nn", *size, padding=1, accumulate=accumulate)


@pytest.mark.parametrize(
    ("name", "tile"),
    [
        ("f16.f16.nn", "128x256xK:8x1"),
        ("f16.f32.nn", "128x192xK:8x1"),
        ("bf16.f32.tn", "128x64xK:2x2"),  # one consumer, with two slabs
        ("f16.f32.tt", "64x128xK:2x4"),  # two consumers, side by side
        ("e4m3.f32.nt", TWO_CONSUMERS),
    ],
)
def test_the_tile_does_not_change_the_result(build, name, tile):
    check(build(name, tile), name, 136, 264, 200, accumulate=1)
    check(build(name, tile), name, 131, 139, 71, padding=1)


def test_a_long_k_is_split(build):
    assert multiplier.schedule(kernels_of(compiled("f16.f16.tt")), 5, 8, 1601, 132).splits == 3
    check(build("f16.f16.tt"), "f16.f16.tt", 5, 8, 1601, accumulate=1)


def test_every_tile_gives_the_same_bits(build):
    """Tuning relies on it."""
    a, b = np.random.default_rng(0).normal(size=(2, 200, 200)).astype(np.float16)
    results = [np.zeros((72, 72), np.float32) for _ in range(2)]
    for tile, c in zip((SMALL, "64x128xK:2x4"), results, strict=True):
        name = "f16.f32.nn" if tile is SMALL else "f16.f32.tt"
        operands = (a, b) if tile is SMALL else (a.T.copy(), b.T.copy())
        build(name, tile).exports.f(72, 72, 200, operands[0], 200, operands[1], 200, c, 72, 0)
    assert results[0].any()
    assert_same_bits(*results)


@pytest.mark.parametrize("name", ["e5m2.f32.tt", "tf32.f32.tn"])
def test_compare_finds_random_products_within_its_bound(hopper, name):
    numbers, dtype = np.random.default_rng(0), DTYPES[name[:4]]
    a, b = (numbers.normal(size=(2, 300, 300)) * 2.0 ** numbers.integers(-9, 4, 300)).astype(dtype)
    c = numbers.normal(size=(12, 12)).astype(np.float32)
    options = {"arch": "sm_90a", "tile": f"64x64x{128 // a.itemsize}:4x1:2", "device": hopper}
    report = tw.compare(source(name), "f", 12, 12, 300, a, 300, b, 300, c, 12, 1, **options)
    assert report.match, str(report)


def test_rows_that_overlap_are_repacked(build):
    x, c = np.arange(32, dtype=np.float16), np.zeros((2, 4), np.float32)
    build("f16.f32.nn").exports.f(2, 4, 16, x, 8, x, 0, c, 4, 0)
    assert c.tolist() == [[0, 120, 240, 360], [0, 248, 496, 744]]


def test_a_side_too_long_for_a_map_runs_on_mma_and_says_so(build, monkeypatch):
    monkeypatch.setattr(multiplier, "_LONGEST_MAPPED_SIDE", 64)
    with pytest.warns(UserWarning, match="a side of 65 is too long for the wgmma engine, so it runs on mma"):
        check(build("f16.f32.nn"), "f16.f32.nn", 9, 24, 65, accumulate=1)


def test_maps_are_made_once_and_only_of_checked_matrices(monkeypatch):
    made, encode = [], SimDevice.tensor_map
    monkeypatch.setattr(SimDevice, "tensor_map", lambda *args: made.append(args[1].sizes) or encode(*args))
    instance = compiled("f16.f32.nn").instantiate("sim")
    with traps(OUT_OF_BOUNDS):
        instance.exports.f(8, 16, 24, 0, 24, 16 * PAGE - 512, 16, PAGE, 16, 0)
    assert not made
    for _ in range(2):
        check(instance, "f16.f32.nn", 8, 16, 24)
    assert (made, instance.stats.launches) == ([(24, 8), (16, 24), (16, 8)], 1)
    # A TMA store would write past the end of a row of 15, up to the end of its chunk.
    check(instance, "f16.f32.nn", 8, 15, 23, padding=1)
    assert made[3:] == [(23, 8), (15, 23)]
    for m in [*range(1, 66), 8]:  # more than it keeps
        instance.exports.f(m, 8, 8, 0, 8, PAGE, 8, 2 * PAGE, 8, 0)
    check(instance, "f16.f32.nn", 8, 16, 24)


def test_a_recognised_nest_runs_on_wgmma(hopper):
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 72, 72), np.int8)
    program = tw.compile(NESTS, "sm_90a", exports=["ijk_i8"], tile="64x64x128:4x1:2")
    instance, c = program.instantiate(hopper), np.zeros((72, 72), np.int32)
    instance.exports.ijk_i8(72, 72, 72, a, b, c)
    assert kernels_of(program).engine == "wgmma" and (not instance.stats or instance.stats.mma)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b)
    with pytest.raises(tw.Unsupported, match="needs sm_90a"):
        tw.compile(NESTS, "sm_90", exports=["ijk_i8"], engine="wgmma")


def without(pattern, which=None):
    """The PTX of a kernel with two consumers, less the instructions that match, or only one of those."""
    lines = compiled("f16.f16.nn", TWO_CONSUMERS).ptx.split("\n")
    found = [number for number, line in enumerate(lines) if re.match(rf"\t{pattern}", line)]
    assert found
    for number in found if which is None else [found[which]]:
        waited = re.match(r"\tmbarrier\.try_wait\S+ (\S+),", lines[number])
        lines[number] = f"\tmov.pred {waited[1]}, 1;" if waited else ""
    return "\n".join(lines)


def run_ptx(ptx):
    check(tw.load(ptx).instantiate("sim"), "f16.f16.nn", 136, 200, 320)


def test_the_kernel_passes_with_nothing_but_a_hint_removed():
    run_ptx(without(r"\.pragma"))


@pytest.mark.parametrize(
    ("pattern", "which", "report"),
    [
        (r"bar\.sync", 0, "mbarrier"),
        (r"mbarrier\.try_wait", 0, "mbarrier|race"),  # the producer's
        (r"mbarrier\.try_wait", 1, "mbarrier|race"),
        *((r"fence\.proxy\.tensormap", which, "no fence.proxy.tensormap") for which in range(3)),
        (r"wgmma\.fence", None, "need a wgmma.fence"),
        (r"wgmma\.commit_group", None, "no wgmma.wait_group"),
        (r"wgmma\.wait_group\S+ 1", None, "race on shared"),
        (r"wgmma\.wait_group\S+ 0", None, "no wgmma.wait_group"),
        (r"fence\.proxy\.async", -1, "no fence.proxy.async"),
        (r"bar\.warp\.sync", None, "race on shared"),
        (r"cp\.async\.bulk\.wait_group\.read 1", None, "race on shared"),
        (r"cp\.async\.bulk\.wait_group\.read 0", None, "without waiting for this bulk copy"),
    ],
)
def test_the_kernel_fails_without_a_wait_or_fence(pattern, which, report):
    with pytest.raises((tw.DeviceError, UserWarning), match=report):
        run_ptx(without(pattern, which))


def test_descriptors_have_the_bits_of_triton_s():
    """As Triton 3.9 writes them for A and B of a 128 x 256 x 64 tile of f16, with neither transposed."""
    assert descriptor_bits(k_major=True) == 4611686293305294848
    assert descriptor_bits(k_major=False) == 4611686293305294848 | 33554432


@pytest.mark.no_assemble
@pytest.mark.parametrize(
    ("name", "tile", "instruction"),
    [
        ("f16.f16.nn", None, "HGMMA.64x256x16.F32"),
        ("tf32.f32.nt", "128x64xK:8x1", "HGMMA.64x64x8.F32.TF32"),
        ("i8.i32.nt", "128x64xK:8x1", "IGMMA.64x64x32.S8.S8"),
        ("e4m3.f32.nt", "128x128xK:8x1", "QGMMA.64x128x32.F32.E4M3.E4M3"),
    ],
)
def test_the_machine_code_is_asynchronous_and_does_not_spill(name, tile, instruction, tmp_path):
    tools.require(why_no_assembler())
    program = compiled(name, tile)
    cubin = assemble(program.ptx, "sm_90a")
    assert not re.search("C7508|C7509|C7510|C7517|C7519", cubin.log), cubin.log
    assert {resources.spill_stores for resources in cubin.entries.values()} == {0}
    # With fewer at the start, the consumers would wait for ever for theirs.
    starts = {
        cubin.entries[kernel.entry.name].registers for kernel in kernels_of(program).kernels if kernel.threads > 256
    }
    assert starts == {(PRODUCER_REGISTERS + 2 * CONSUMER_REGISTERS) // 3}
    (path := tmp_path / "kernels.cubin").write_bytes(cubin.image)
    code = subprocess.run([tools.require_program("nvdisasm"), "-c", path], check=True, capture_output=True, text=True)
    for wanted in (instruction, "UTMALDG", "UTMASTG", "UTMACCTL.IV", "USETMAXREG", *["STSM"] * ("f16.f16" in name)):
        assert wanted in code.stdout


def test_an_h100_compiles_for_sm_90a_and_later_cards_do_not():
    assert [Target.for_capability(number).name for number in (89, 90, 100)] == ["sm_89", "sm_90a", "sm_100"]
    with_wgmma, plain = tw.MatmulFeatures.of("sm_90a"), tw.MatmulFeatures.of("sm_90")
    assert "m64n256k16.bf16.f32" in map(str, with_wgmma.cube_mma) and with_wgmma.cmma_tensor_addressing
    assert not plain.cube_mma and not plain.cmma_tensor_addressing


@pytest.mark.parametrize(
    ("name", "options", "engine", "note"),
    [
        ("f16.f32.nn", {}, "mma", "tile 32x32x32:2x1 needs 4 or 8 warps for the wgmma engine, so it runs on mma"),
        ("f16.f32.nn", {"engine": "mma"}, "mma", ""),
        ("f64.f64.nn", {"engine": "wgmma"}, "mma", "wgmma has no instruction for f64, so it runs on mma"),
        ("f64.f64.nn", {}, "mma", ""),
        ("f32.f32.nn", {}, "fma", ""),
    ],
)
def test_what_wgmma_cannot_take_runs_on_an_older_engine(name, options, engine, note):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        program = tw.compile(source(name), arch="sm_90a", tile="32x32x32:2x1", **options)
    assert [str(warning.message) for warning in caught] == [f"matmul.{name}: {note}"] * bool(note)
    assert kernels_of(program).engine == engine


@pytest.mark.parametrize(
    ("name", "tile", "message"),
    [
        ("f16.f32.nn", "128x128x32:8x1", "a bk of 64"),
        ("f16.f32.nn", "128x96x64:8x1", "whole squares of 64 x 64"),
        ("f16.f32.nn", "64x320x64:4x1", "at most 256"),
        ("e4m3.f32.nt", "128x256x128:8x1", "sums, not 256,"),
        ("f16.f32.nn", "128x256x64:8x1:5", "bytes of shared memory with 5 stages"),
    ],
)
def test_a_tile_that_wgmma_cannot_take_is_refused(name, tile, message):
    with pytest.raises(tw.Unsupported, match=message):
        tw.compile(source(name), arch="sm_90a", engine="wgmma", tile=tile)
