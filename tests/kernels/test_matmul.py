"""The `matmul.*` imports. Each check is of all of memory, so padding and neighbours must be left alone."""

import functools
import random
import warnings

import numpy as np
import pytest

import tensorwasm as tw
from scripts import matmul_loops
from tensorwasm.abi.manifest import Manifest
from tensorwasm.passes.lower import matmul
from tensorwasm.ptx.assembler import assemble, why_no_assembler
from tensorwasm.runtime.matmul.multiplier import schedule

from .. import tools
from ..modules import OUT_OF_BOUNDS, PAGE, assert_same_bits, instantiate, module, traps
from .matrices import DTYPES, padded, product, whole_numbers

pytestmark = pytest.mark.filterwarnings("error")  # the simulator warns of a race

OVERLAP = "matmul output overlaps an input"
TYPES = ["f16.f32", "f16.f16", "bf16.f32", "bf16.bf16", "i8.i32", "u8.i32"]
TYPES += ["tf32.f32", "e4m3.f32", "e5m2.f32", "f32.f32", "f64.f64"]
LAYOUTS = ["nn", "nt", "tn", "tt"]
SMALL_TILE = "32x32x32:2x1"  # quick to build, and small sizes cross its edges
MEMORY = 16 * PAGE
ARGUMENTS = "".join(f"(local.get {number})" for number in range(10))
PARAMETERS = "(param i32 i32 i32 PTR i32 PTR i32 PTR i32 i32)"


def source(name, memory="(memory 16)"):
    return module(f'(func $multiply (export "f") {PARAMETERS} (call $matmul.{name} {ARGUMENTS}))', memory)


def compiled(name, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*has no tensor instruction")
        return tw.compile(source(name), **options)


def kernels_of(program):
    (only,) = Manifest.from_ptx(program.ptx).matmuls
    return only


@pytest.fixture(scope="module")
def build(device):
    return functools.cache(
        lambda name, tile=SMALL_TILE, **options: compiled(name, tile=tile, **options).instantiate(device)
    )


def check(instance, name, m, n, k, *, padding=0, misalignment=0, accumulate=0):
    inputs, output, layout = name.split(".")
    a, b, c = whole_numbers(inputs, (m, k), 0), whole_numbers(inputs, (k, n), 1), whole_numbers(output, (m, n), 2)
    stored = [a if layout[0] == "n" else a.T, b if layout[1] == "n" else b.T, c]
    image, arguments = np.full(MEMORY, 0xFF, np.uint8), []  # NaNs, which would spread if they were read

    def place(matrix, address):
        content = padded(matrix, matrix.shape[1] + padding).tobytes()
        image[address : address + len(content)] = np.frombuffer(content, np.uint8)

    for number, matrix in enumerate(stored):
        arguments += [256 + 5 * number * PAGE + misalignment, matrix.shape[1] + padding]
        place(matrix, arguments[-2])
    instance.memory.write(0, image)
    instance.exports.f(m, n, k, *arguments, accumulate)
    place((product(a, b) + (c.astype(float) if accumulate else 0.0)).astype(c.dtype), arguments[-2])
    np.testing.assert_array_equal(np.frombuffer(instance.memory.read(0, MEMORY), np.uint8), image)


@pytest.mark.parametrize(
    ("name", "engine"),
    [
        (f"{types}.{layout}", engine)
        for types in TYPES
        for engine in (["auto"] if types == "f32.f32" else ["mma", "wmma"])
        for layout in LAYOUTS
        if layout == "nt" or types in ("f16.f32", "i8.i32", "f32.f32") or (layout == "tn" and types[:3] in "tf32 f64")
    ],
)
def test_every_type_and_layout_at_any_size_stride_and_alignment(build, name, engine):
    instance = build(name, engine=engine)
    check(instance, name, 64, 32, 48)
    check(instance, name, 37, 41, 53, accumulate=1)
    check(instance, name, 33, 16, 32, padding=16, accumulate=-2)
    check(instance, name, 19, 35, 17, padding=3, misalignment=4)
    check(instance, name, 17, 18, 35, misalignment=1, accumulate=1)


@pytest.mark.parametrize("size", [(0, 5, 5), (5, 0, 5), (5, 5, 0), (0, 0, 0), (1, 1, 1), (1, 67, 1), (67, 1, 131)])
@pytest.mark.parametrize("name", ["f16.f32.nn", "i8.i32.tt", "f32.f32.nn"])
def test_empty_and_thin_matrices(build, name, size):
    for accumulate in (0, 1):
        check(build(name), name, *size, padding=1, accumulate=accumulate)


@pytest.mark.parametrize(
    ("name", "tile"),
    [
        ("f16.f32.nn", None),
        ("u8.i32.tn", None),
        ("f16.f16.tt", "16x16x16:1x1"),
        ("bf16.bf16.tn", tw.WmmaTile(64, 32, 64, 2, 2)),
        ("bf16.f32.nn", "48x96x48:3x2"),
        ("i8.i32.nt", "48x16x48:3x1"),
        ("u8.i32.nn", "64x128x16:4x8"),
        ("f16.f32.nn", "128x128x32:2x2"),
        ("f16.f32.nn", "128x256x64:2x4:3"),
        ("f16.f32.nn", "128x192x64:2x4:3"),
        ("f32.f32.tn", "128x128x16:2x4"),
        ("f64.f64.tt", None),
    ],
    ids=str,
)
def test_the_tile_does_not_change_the_result(build, name, tile):
    check(build(name, tile), name, 131, 139, 71, padding=1)


@pytest.mark.parametrize("seed", range(12))
def test_random_tiles_sizes_strides_and_alignments(build, seed):
    pick = random.Random(seed).choice
    name, warps_m, warps_n = f"{TYPES[seed % len(TYPES)]}.{pick(LAYOUTS)}", pick([1, 2, 3]), pick([1, 2])
    bm, bn = (16 * warps * pick([1, 2]) for warps in (warps_m, warps_n))
    tile = tw.WmmaTile(bm, bn, pick([32, 64]), warps_m, warps_n, pick([2, 3] if "f64" not in name else [2]))
    instance = build(name, tile, engine=pick(["mma", "wmma"]))
    for _ in range(6):
        m, n, k = pick([1, 2, 13, 48, 67]), pick([1, 3, 16, 31, 64]), pick([0, 1, 7, 32, 97, 128, 257, 521])
        layout = {"padding": pick([0, 1, -k % 16, -n % 16]), "misalignment": pick([0, 0, 1, 8])}
        check(instance, name, m, n, k, **layout, accumulate=pick([0, 1]))


@pytest.mark.parametrize("name", ["f16.f32.nn", "i8.i32.nt", "f32.f32.tn"])
def test_rows_that_are_aligned_but_end_within_a_chunk_are_read_in_place(name):
    for arch in ("sm_75", "sm_80"):
        instance = compiled(name, arch=arch, tile=SMALL_TILE).instantiate("sim")
        check(instance, name, 35, 51, 99, padding=13, accumulate=1)
        assert instance.stats.launches == 1  # the product, and no repacking


def test_tiles_are_walked_in_bands(build):
    check(build("f16.f32.nn", "16x16x16:1x1"), "f16.f32.nn", 19 * 16 - 3, 3 * 16, 16)


@pytest.mark.parametrize(
    ("name", "arch", "engine", "note"),
    [
        ("f16.f16.tn", "sm_75", "mma", ""),
        ("u8.i32.nn", "sm_75", "mma", ""),
        ("bf16.bf16.nn", "sm_75", "fma", "sm_75 has no tensor instruction for bf16, so it runs on FMA in f32"),
        ("tf32.f32.tt", "sm_75", "fma", "runs on FMA in f32"),
        ("f64.f64.nt", "sm_75", "fma", "runs on FMA in f64"),
        ("e5m2.f32.nn", "sm_75", "mma", "widened to f16"),
        ("e4m3.f32.tn", "sm_80", "mma", "sm_80 has no tensor instruction for e4m3, so its operands are widened to f16"),
        ("e4m3.f32.nn", "sm_89", "mma", ""),
        ("e5m2.f32.nt", "sm_90", "mma", ""),
    ],
)
def test_every_architecture_runs_every_type_and_says_if_it_falls_back(name, arch, engine, note):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        program = tw.compile(source(name), arch=arch, tile=SMALL_TILE)
    assert [note in str(warning.message) for warning in caught] == [True] * bool(note)
    assert kernels_of(program).engine == engine
    instance = program.instantiate("sim")
    check(instance, name, 37, 41, 153, accumulate=1)
    check(instance, name, 32, 32, 96)


@pytest.mark.parametrize("elem", ["e4m3", "e5m2"])
def test_widening_keeps_every_8_bit_float(build, elem):
    a, c = np.arange(256, dtype=np.uint8).view(DTYPES[elem]), np.zeros(256, np.float32)
    build(f"{elem}.f32.nt", engine="mma").exports.f(256, 1, 1, a, 1, np.ones(1, a.dtype), 1, c, 1, 0)
    np.testing.assert_array_equal(c, a.astype(np.float32))


def test_tf32_rounds_to_nearest_and_keeps_a_nan(build):
    a = np.array([0x3F80_0FFF, 0x3F80_1000, 0xBF80_1000, 0x7F80_0000, 0x7F80_0001, 0x7FFF_FFFF], np.uint32)
    c = np.zeros(6, np.float32)
    build("tf32.f32.nt", engine="mma").exports.f(6, 1, 1, a, 1, np.ones(1, np.float32), 1, c, 1, 0)
    assert_same_bits(c, np.array([1, 1 + 2**-10, -1 - 2**-10, np.inf, np.nan, np.nan], np.float32))


@pytest.mark.parametrize(
    ("types", "arch"),
    [
        *((types, "sm_80") for types in TYPES if "i32" not in types),
        *(("e4m3.f32", "sm_89"), ("f16.f32", "sm_90"), ("bf16.f32", "sm_75"), ("tf32.f32", "sm_75")),
    ],
)
def test_compare_finds_random_products_within_its_bound(types, arch):
    random_numbers, (inputs, output), k = np.random.default_rng(0), types.split("."), 600  # K is split
    a, b = (random_numbers.normal(size=(2, 9, k)) * 2.0 ** random_numbers.integers(-9, 4, k)).astype(DTYPES[inputs])
    c = random_numbers.normal(size=(9, 9)).astype(DTYPES[output])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*has no tensor instruction")
        options = {"arch": arch, "tile": "16x16x32:1x1", "device": "sim"}
        report = tw.compare(source(f"{types}.nt"), "f", 9, 9, k, a, k, b, k, c, 9, 1, **options)
    assert report.match, str(report)


@pytest.mark.parametrize("name", ["f16.f16.nt", "f32.f32.nt"])
def test_a_long_k_is_split_and_gives_the_same_bits_in_any_thread_order(name):
    program, results = compiled(name, tile=SMALL_TILE), []
    assert schedule(kernels_of(program), 5, 7, 1501, 108).splits == 5
    a, b = np.random.default_rng(0).normal(size=(2, 7, 1501)).astype(DTYPES[name[:3]])
    for seed in range(2):
        instance = program.instantiate("sim", seed=seed)
        instance.exports.f(5, 7, 1501, a, 1501, b, 1501, c := np.zeros((5, 7), a.dtype), 7, 0)
        results.append(c)
    assert_same_bits(*results)
    check(instance, name, 5, 7, 1501, padding=3, accumulate=1)


def test_the_tile_is_chosen_by_shape():
    kernels = kernels_of(compiled("f16.f32.nn"))
    chosen = {
        (4096, 4096, 4096): ((128, 256, 64), 1),
        (1536, 1536, 512): ((128, 192, 64), 1),
        (1280, 1280, 512): ((128, 128, 32), 1),
        (65536, 64, 512): ((64, 64, 32), 1),
        (64, 64, 64): ((64, 64, 32), 1),
        (128, 128, 65536): ((64, 64, 32), 32),
    }
    schedules = {size: schedule(kernels, *size, 108) for size in chosen}
    assert {size: (each.kernel.tile, each.splits) for size, each in schedules.items()} == chosen


@pytest.mark.no_assemble
@pytest.mark.parametrize(("name", "arch", "least"), [("f16.f32.nn", "sm_90a", 0.72), ("f32.f32.nn", "sm_90", 0.96)])
def test_tiles_fill_their_last_wave(name, arch, least):
    tiles = schedule(kernels_of(compiled(name, arch=arch)), 1536, 1536, 1536, 132).tiles
    assert tiles / (132 * -(-tiles // 132)) > least


@pytest.mark.parametrize(
    ("name", "tile"),
    [("f32.f32.nn", None), ("f32.f32.nn", "96x96x16:2x3"), ("f32.f32.tt", "64x16x16:2x1"), ("f64.f64.nt", SMALL_TILE)],
)
def test_an_ordered_product_has_the_bits_of_the_plain_loop(device, monkeypatch, name, tile):
    monkeypatch.setattr(matmul, "add_matmul", functools.partial(matmul.add_matmul, ordered=True))
    monkeypatch.setenv("TENSORWASM_CACHE", "off")
    multiply, dtype = compiled(name, tile=tile).instantiate(device).exports.f, DTYPES[name[:3]]
    random_numbers = np.random.default_rng(0)
    for m, n, k, accumulate in [(67, 35, 53, 0), (67, 35, 53, 1), (4, 64, 700, 1), (5, 5, 3, 1), (4, 4, 0, 0)]:
        a, b, old = (random_numbers.normal(size=shape).astype(dtype) for shape in ((m, k), (k, n), (m, n)))
        a[0], b[:, 0], old[0, 0] = -0.0, 1, -0.0  # a padded term would make this sum +0.0
        a[1, :1], a[2, :1], old[3, 3] = np.inf, -np.nan, -np.nan
        b[:1, 1] = 0
        expected = old.copy() if accumulate else np.zeros_like(old)
        with np.errstate(invalid="ignore"):
            for at in range(k):
                expected = expected + a[:, at, None] * b[at]
        expected[np.isnan(expected)] = np.nan
        a, b = (np.ascontiguousarray(x if order == "n" else x.T) for x, order in zip((a, b), name[-2:], strict=True))
        multiply(m, n, k, a, a.shape[1], b, b.shape[1], old, n, accumulate)
        assert_same_bits(old, expected)


@pytest.mark.parametrize("name", ["f16.f32.nt", "bf16.f32.nt"])
def test_floats_accumulate_in_f32(build, name):
    dtype = DTYPES[name.split(".")[0]]
    a, b = np.random.default_rng(0).normal(size=(2, 20, 300)).astype(dtype)
    c = np.zeros((20, 20), np.float32)
    build(name).exports.f(20, 20, 300, a, 300, b, 300, c, 20, 0)
    assert (abs(c - product(a, b.T)) <= 300 * 2**-22 * product(abs(a), abs(b.T))).all()


def test_a_narrow_output_is_rounded_once(build):
    a, c = np.ones((1, 4001), np.float16), np.ones(1, np.float16)
    build("f16.f16.nt").exports.f(1, 1, 4001, a, 4001, a, 4001, c, 1, 1)
    assert c[0] == 4002  # f16 counts in twos up there: 4001 alone would round to 4000, and so would 4000 + 1


def test_integer_sums_wrap(build):
    a, c = np.full((1, 4), 255, np.uint8), np.array([2**31 - 1], np.int32)
    build("u8.i32.nt").exports.f(1, 1, 4, a, 4, a, 4, c, 1, 1)
    assert c[0] == -(2**31) - 1 + 4 * 255**2


def test_inputs_may_overlap_each_other_and_themselves(build):
    x, c = np.arange(6, dtype=np.float16), np.zeros((3, 2), np.float32)
    build("f16.f32.nn").exports.f(3, 2, 4, x, 1, x, 0, c, 2, 0)
    assert c.tolist() == [[0, 6], [0, 10], [0, 14]]


GOOD = {"m": 4, "n": 4, "k": 4, "a": 0, "lda": 4, "b": 64, "ldb": 4, "c": 128, "ldc": 4, "accumulate": 0}


@pytest.fixture(scope="module")
def fixed_memory(device):
    return instantiate(source("f16.f32.nn", "(memory 1 1)"), device, tile=SMALL_TILE)


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        *(({name: PAGE - size + 1}, OUT_OF_BOUNDS) for name, size in (("a", 32), ("b", 32), ("c", 64))),
        *(({name: -16}, OUT_OF_BOUNDS) for name in ("a", "b", "c")),
        *(({name: huge}, OUT_OF_BOUNDS) for name in ("m", "n", "k", "lda", "ldb", "ldc") for huge in (-1, 1 << 31)),
        ({"c": 0}, OVERLAP),
        ({"c": 95}, OVERLAP),
        ({"a": 191}, OVERLAP),
        ({"b": 97}, OVERLAP),
        ({"a": 1024, "lda": 16, "c": 1024 + 20, "ldc": 8}, OVERLAP),
    ],
    ids=str,
)
def test_a_bad_matrix_traps_before_storing(fixed_memory, changes, kind):
    fixed_memory.memory.write(0, bytes([0x3C]) * PAGE)
    with traps(kind) as trap:
        fixed_memory.exports.f(*(GOOD | changes).values())
    assert trap.value.function == "multiply"
    assert fixed_memory.memory.read(0, PAGE) == bytes([0x3C]) * PAGE


@pytest.mark.parametrize(
    "changes",
    [
        {"a": PAGE - 32},
        {"b": PAGE - 32},
        {"c": PAGE - 64},
        {"c": 96},
        {"a": 192},
        {"a": 1024, "lda": 16, "c": 1024 + 8, "ldc": 8},  # C's rows lie between A's
    ],
    ids=str,
)
def test_matrices_may_touch_each_other_and_the_end_of_memory(fixed_memory, changes):
    arguments = GOOD | changes
    fixed_memory.memory.write(0, np.ones(PAGE // 2, np.float16))
    fixed_memory.exports.f(*arguments.values())
    for row in range(4):
        assert (
            fixed_memory.memory.read(arguments["c"] + 4 * row * arguments["ldc"], 16) == np.full(4, 4, "f4").tobytes()
        )


def test_memory64(device):
    check(instantiate(source("f16.f32.tn", "(memory i64 16)"), device, tile=SMALL_TILE), "f16.f32.tn", 19, 35, 17)


def test_a_product_may_be_called_from_loops_and_recursion(device):
    wat = module("""(func $repeat (export "repeat") (param $depth i32) (param $a i32) (param $c i32) (result i32)
      (if (i32.eqz (local.get $depth)) (then (return (i32.const 0))))
      (call $repeat (i32.sub (local.get $depth) (i32.const 1)) (local.get $a) (local.get $c))
      (loop
        (call $matmul.i8.i32.nn (i32.const 1) (i32.const 1) (i32.const 1)
          (local.get $a) (i32.const 1) (local.get $a) (i32.const 1) (local.get $c) (i32.const 1) (i32.const 1))
        (br_if 0 (local.tee $depth (i32.sub (local.get $depth) (i32.const 1)))))
      (i32.add (i32.load (local.get $c))))""")
    repeat = instantiate(wat, device, tile=SMALL_TILE).exports.repeat
    assert repeat(3, np.array([-2], np.int8), np.zeros(1, np.int32)) == 4 + 12 + 24
    with pytest.raises(tw.Unsupported, match=r"cannot be mapped.*matmul"):
        repeat.map([1], 0, 0)


@pytest.mark.parametrize(("engine", "columns"), [("wmma", 16), ("mma", 8), ("auto", 8)])
def test_the_work_is_done_by_tensor_instructions(engine, columns):
    instance = instantiate(source("f16.f32.nn"), "sim", engine=engine, tile=SMALL_TILE)
    instance.exports.f(64, 64, 64, 0, 64, PAGE, 64, 2 * PAGE, 64, 0)
    assert instance.stats.mma == 4 * (64 // columns) * 4


@pytest.mark.parametrize("name", ["f16.f32.nn", "bf16.bf16.tt", "i8.i32.nt", "f32.f32.nn"])
def test_the_default_tile_fits_in_registers(name):
    tools.require(why_no_assembler())
    entries = assemble(tw.compile(source(name)).ptx, "sm_80").entries
    assert {resources.spill_stores for resources in entries.values()} == {0}


@pytest.mark.parametrize(
    ("engine", "tile", "most"),
    [("mma", "128x128x32:2x2", 2.1), ("mma", "128x256x64:2x4:3", 1.8), ("wmma", "128x128x32:2x2", 2.2)],
)
def test_the_main_loop_is_lean(engine, tile, most):
    tools.require(why_no_assembler())
    loop = matmul_loops.main_loop(engine, tile, nvdisasm=tools.require_program("nvdisasm"))
    assert loop.instructions <= most * loop.hmma
    assert loop.spill_bytes == 0
    assert matmul_loops.loop_conflicts(engine, tile) == 0


def test_a_kernel_cannot_call_matmul():
    with pytest.raises(tw.Unsupported, match=r"kernel cannot call matmul"):
        tw.compile(module(f'(func (export "f") {PARAMETERS} (call $barrier) (call $matmul.f16.f32.nn {ARGUMENTS}))'))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("f16.f32.nn", {"tile": "128x128x512:2x4"}, "bytes of shared memory"),
        ("f16.f32.nn", {"tile": "128x256x64:2x4:3", "arch": "sm_86"}, "147,456 bytes of shared memory with 3 stages"),
        ("f16.f32.nn", {"tile": "64x64x32:2x2:3", "arch": "sm_75"}, "no cp.async"),
        ("i8.i32.nn", {"tile": "64x64x16:2x2", "engine": "mma"}, "bk that is a multiple of 32"),
        ("f64.f64.nn", {"tile": "128x128x16:2x2"}, "256 registers"),
        ("f16.f32.nn", {"engine": "wgmma", "arch": "sm_90"}, "needs sm_90a, and the target is sm_90 in"),
    ],
)
def test_what_the_architecture_lacks_is_a_compile_error(name, options, message):
    with pytest.raises(tw.Unsupported, match=message):
        tw.compile(source(name), **options)


@pytest.mark.parametrize(
    ("options", "message"), [({"engine": "fast"}, "one of auto, wmma"), ({"tile": "64x64x32:2x2:1"}, "2 stages")]
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(source("f16.f32.nn"), **options)
