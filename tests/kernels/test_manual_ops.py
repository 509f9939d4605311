"""`mma.*`, `ldmatrix.*` and `stmatrix.*`, on the device and under wasmtime."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import ir
from tensorwasm.ir.tensor_forms import lane_operands

from ..modules import assert_same_bits, entry_text, module, per_thread, traps
from .manual_kernels import move, multiply, operands, results
from .matrices import DTYPES, product, whole_numbers
from .tensor_forms import every, first_arch, on_both

pytestmark = [
    pytest.mark.usefixtures("either_entry"),
    pytest.mark.filterwarnings("error"),  # the simulator warns of a race
]

PRODUCTS = [(family, form) for family in ("mma", "scaled_mma") for form in every(family)]
SCALES = {"ue8m0": ml_dtypes.float8_e8m0fnu, "ue4m3": ml_dtypes.float8_e4m3fn}
ATTENTION = Path(__file__).parents[2] / "examples" / "c" / "attention.wasm"
LOAD_ONE = "(call $ldmatrix.x1 (call $shared (i32.const 0) (i32.const 16)))"


def matrix_for(layout, elem, seed):
    shape = layout.rows, layout.columns
    if elem in SCALES:
        return (2.0 ** np.random.default_rng(seed).integers(-1, 3, shape)).astype(SCALES[elem])
    return whole_numbers(elem, shape, seed)


def in_lanes(matrix, layout):
    held = np.array([[matrix[layout.position(lane, i)] for i in range(layout.elements)] for lane in range(32)])
    if matrix.dtype == DTYPES["e2m1"]:
        return held.view("u1")[:, ::2] | held.view("u1")[:, 1::2] << 4
    if held[0].nbytes < 4:  # the rest of a scale's register must not count
        return np.pad(held.view("u1"), ((0, 0), (0, 4 - held[0].nbytes)), constant_values=0x55)
    return held


@pytest.mark.parametrize(("family", "form"), PRODUCTS, ids=str)
def test_each_product(device, family, form):
    layouts = [tw.LaneLayout.of(role, form.shape, elem) for role, elem in operands(form)]
    matrices = [matrix_for(layouts[n], elem, n) for n, (_, elem) in enumerate(operands(form))]
    a, b, c, *scales = (matrix.astype(float) for matrix in matrices)
    if scales:
        block = form.k // layouts[3].columns
        a, b = a * scales[0].repeat(block, axis=1), b * scales[1].repeat(block, axis=0)
    expected = in_lanes((product(a, b) + c).astype(matrices[2].dtype), layouts[2])
    for exports in on_both(multiply(form), device, first_arch(family, form)):
        registers = list(map(in_lanes, matrices, layouts))
        if scales:  # nor must the lanes that supply none
            registers[3][np.arange(32) % 4 > 1] = registers[4][np.arange(32) % 4 > 0] = 0x33
        exports.run[1, 32](*registers)
        assert_same_bits(registers[2], expected)


def test_tf32_inputs_are_rounded_to_nearest(device):
    [form] = [form for form in every("mma") if str(form) == "m16n8k4.tf32.f32"]
    for exports in on_both(multiply(form), device, "sm_80"):
        c = np.zeros((32, 4), "f4")
        exports.run[1, 32](np.full((32, 2), 1 + 2**-11, "f4"), np.full(32, 1 + 2**-12, "f4"), c)
        assert (c == 4 * (1 + 2**-10)).all()


@pytest.mark.parametrize(("name", "exact"), [("m16n8k16.f16.f32", False), ("m16n8k32.i8.i32", True)])
def test_compare_has_a_tolerance_only_for_floats(device, name, exact):
    [form] = [form for form in every("mma") if str(form) == name]
    layouts = [(tw.LaneLayout.of(role, form.shape, elem), elem) for role, elem in operands(form)]
    rng = np.random.default_rng(0)
    args = [rng.uniform(-99, 99, (32, layout.elements)).astype(DTYPES[elem]) for layout, elem in layouts]
    report = tw.compare(multiply(form), "run", *args, grid=1, block=32, device=device)
    assert (report.match, report.exact) == (True, exact)


@pytest.mark.parametrize("form", every("ldmatrix"))
@pytest.mark.parametrize("verb", ["ldmatrix", "stmatrix"])
def test_each_move(device, verb, form):
    count, rng = int(form[1]), np.random.default_rng(0)
    rows = rng.permutation(64)[: 8 * count]
    offsets = np.full(32, -12345, "i4")  # a lane with no row may point anywhere
    offsets[: rows.size] = 16 * rows
    before, after = rng.integers(0, 2**16, (2, 64, 8), "u2")
    matrices = after[rows].reshape(count, 8, 8)
    held = (matrices.swapaxes(1, 2) if "trans" in form else matrices).reshape(count, 32, 2).swapaxes(0, 1).copy()
    after[np.setdiff1d(range(64), rows)] = before[np.setdiff1d(range(64), rows)]
    for exports in on_both(move(f"{verb}.{form}"), device, first_arch(verb, form)):
        tile, registers = (after.copy(), 0 * held) if verb == "ldmatrix" else (before.copy(), held.copy())
        exports.run[1, 32](tile, offsets, registers)
        assert_same_bits(tile, after)
        assert_same_bits(registers, held)


@pytest.mark.parametrize("verb", ["ldmatrix", "stmatrix"])
def test_one_bad_row_traps(device, verb):
    for exports in on_both(move(f"{verb}.x2"), device, first_arch(verb, "x2")):
        for offset, problem in [(8, "16-byte aligned"), *((at, "in shared memory") for at in (1024, -16, -(2**31)))]:
            offsets = np.arange(0, 512, 16, "i4")
            offsets[15] = offset
            with traps(f"matrix row is not {problem}"):
                exports.run[1, 32](np.zeros(1024, "u1"), offsets, np.zeros(64, "i4"))


@pytest.mark.parametrize("memory", ["(memory 1)", "(memory i64 1)", ""])
def test_a_row_in_linear_memory_traps(device, memory):
    for exports in on_both(module('(func (export "f") (call $ldmatrix.x1 (PTR.const 16)))', memory), device, "sm_75"):
        with traps("matrix row is not in shared memory"):
            exports.f[1, 32]()


def test_part_of_a_warp_traps(device):
    source = module(f'(func (export "f") (param i32) (if (i32.ne (call $lane_id) (local.get 0)) (then {LOAD_ONE})))')
    for exports in on_both(source, device, "sm_75"):
        exports.f[1, 32](32)
        for block, absent in ((32, 7), (31, 32)):
            with traps("fragment op not reached by a whole warp"):
                exports.f[1, block](absent)


def test_result_registers_start_as_zeros_and_last_across_calls_and_branches(device):
    source = module(f"""
        (func $load
          (if (i32.eqz (call $lane_id)) (then (i32.store (call $shared (i32.const 0) (i32.const 16)) (i32.const 7))))
          (call $barrier) {LOAD_ONE})
        (func $read (result i32) (i32.reinterpret_f32 (call $mma.result.0.f32)))
        (func (export "f") (param i32)
          (if (i32.eqz (call $block_id.x)) (then (call $load)))
          (call $put (local.get 0) (i32.add (call $read) (call $mma.result.1.i32))))""")
    for exports in on_both(source, device, "sm_75"):
        assert per_thread(exports.f, 2, 32) == [7, 0, 0, 0] * 8 + [0] * 32


def test_a_recursive_function_cannot_read_a_result():
    body = f"{results(0, 'i32', 1)} (if (local.get 0) (then (call $f (i32.const 0)) {results(0, 'i32', 1)}))"
    with pytest.raises(tw.Unsupported, match="a recursive function cannot reach"):
        tw.compile(module(f'(func $f (export "f") (param i32) {body})'))


def test_guest_code_and_python_agree_on_every_layout(device):
    """Each block asks about one element. A lane or an element out of range wraps around."""
    names = list(lane_operands())
    args = "(i32.add (call $lane_id) (i32.const 32)) (call $block_id.x)"
    stores = [
        f"(i32.store8 offset={2 * n + (axis == 'col')} (local.get 0) (call $mma.{axis}.{name} {args}))"
        for n, name in enumerate(names)
        for axis in ("row", "col")
    ]
    own = f"(local.set 0 (i32.add (local.get 0) (i32.mul (call $global_thread) (i32.const {len(stores)}))))"
    layouts = [tw.LaneLayout.of(*name.split(".")) for name in names]
    expected = [[[t.position(lane, i % t.elements) for t in layouts] for lane in range(32)] for i in range(32)]
    for exports in on_both(module(f'(func (export "f") (param i32) {own} {" ".join(stores)})'), device, "sm_75"):
        found = np.zeros((32, 32, len(names), 2), "u1")
        exports.f[32, 32](found)
        np.testing.assert_array_equal(found, expected)


def test_a_built_kernel_gets_the_results_as_values(device):
    built = ir.ModuleBuilder()
    with built.function("f", ["i32"]) as f:
        lane = f.emit(ir.GridQuery("lane_id"))
        _, second = f.do(ir.ManualMma(8, 8, 16, "i8", "i32"), 0x01010101, 0x01010101, 0, lane)
        offset = f.emit(ir.VecMul("i32", 1), lane, 4)
        f.do(ir.StoreUnified("i32", 1), f.emit(ir.VecAdd("i32", 1), f.params[0], offset), second)
    with tw.compile(built.finish()).instantiate(device) as instance:
        assert per_thread(instance.exports.f, 1, 32) == list(range(16, 48))


@pytest.fixture(scope="module")
def attention():
    return tw.compile(ATTENTION)


@pytest.mark.parametrize(("queries", "keys", "block"), [(1, 1, 32), (16, 16, 32), (70, 53, 64), (33, 100, 128)])
def test_attention_matches_numpy(attention, device, queries, keys, block):
    rng = np.random.default_rng(keys)
    q, k, v = (rng.normal(size=(rows, 64)).astype("f2") for rows in (queries, keys, keys))
    out = np.full((queries + 1, 64), 77, "f4")
    with attention.instantiate(device) as instance:
        instance.exports.attention[-(-queries // (block // 2)), block](queries, keys, 0.25, q, k, v, out)
    weights = np.exp(0.25 * product(q, k.T))
    weights /= weights.sum(axis=1, keepdims=True)
    # The kernel rounds each weight to f16, which is off by 2^-11 of it at most.
    assert (abs(out[:-1] - product(weights, v)) <= 2**-10 * product(weights, abs(v))).all()
    assert (out[-1] == 77).all()


def test_attention_keeps_its_sums_in_registers(attention):
    assert [len(re.findall(r"\bmma\.sync", entry_text(attention, role))) for role in ("launch", "proven")] == [16, 16]
    assert ".local" not in attention.ptx
