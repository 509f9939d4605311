"""Blueprints, against NumPy and against wasmtime."""

import operator
import pickle

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import Barrier, Constant, Dup, LoadUnified, MatMul, StoreUnified, VecAdd, VecFma, VecMul
from tensorwasm.cli import main
from tensorwasm.ir import Binary, Compare, Logic, Select, Unary, VecSub

F16, F32, F64, I8, I32 = (tw.ElemType[name] for name in ("F16", "F32", "F64", "I8", "I32"))
LOAD, STORE = LoadUnified(F32, 4), StoreUnified(F32, 4)
ADD = tw.Blueprint("add", [LOAD, LOAD, VecAdd(F32, 4), STORE])
TILE = MatMul(16, 16, 16)
HALVES = LoadUnified(F16, 256)


@pytest.fixture(params=["device", "wasmtime"])
def anywhere(request, device):
    return device if request.param == "device" else "wasmtime"


def test_an_add_of_any_length_touches_nothing_past_its_end(anywhere):
    add = tw.compile(ADD).instantiate(anywhere).exports.add
    for n in (0, 1, 2, 3, 4, 7, 1025):
        a, b, out = np.arange(n + 5, dtype="f4"), np.full(n + 5, 0.5, "f4"), np.full(n + 5, -1, "f4")
        add(n, a, b, out)
        assert out.tolist() == [*(a + b)[:n], *[-1] * 5]


def test_a_ragged_tail_at_the_end_of_memory_is_in_bounds_and_one_more_traps(device):
    instance = tw.compile(ADD).instantiate(device)
    x = instance.array(np.ones(7, "f4"), at=instance.memory.size - 28)
    instance.exports.add(7, x, x, x)
    assert x.numpy().tolist() == [2] * 7
    report = tw.compare(ADD, "add", 8, x.ptr, x.ptr, x.ptr, device=device)
    assert (report.match, report.trap.kind) == (True, "out of bounds memory access")


@pytest.mark.parametrize(("grid", "block"), [(1, 1), (3, 33), ((2, 2, 2), (3, 2, 2))])
def test_every_launch_shape_does_each_element_once(grid, block, device):
    x = np.arange(1001, dtype="f4")
    tw.compile(ADD).instantiate(device).exports.add[grid, block](1001, x, x, x)
    assert x.tolist() == list(range(0, 2002, 2))


def test_the_hint_shapes_a_plain_call_and_outlasts_the_ptx():
    def span(hint):
        instance = tw.load(tw.emit(tw.Blueprint("add", ADD.ops, hint))).instantiate("sim")
        x = np.ones(4096, "f4")
        instance.exports.add(4096, x, x, x)
        assert (x == 2).all()
        return instance.stats.span

    assert span((1, 32)) > 4 * span((32, 32)) == 4 * span((1000, 32))


@pytest.mark.parametrize(
    ("elem", "lanes"),
    [("f32", 1), ("f32", 4), ("f64", 2), ("f64", 1), ("i8", 16), ("i16", 8), ("i32", 1), ("i32", 4), ("i64", 2)],
)
def test_all_the_arithmetic_with_operands_in_order(elem, lanes, device):
    load, shape = LoadUnified(elem, lanes), {"elem": elem, "lanes": lanes}
    ops = [load, load, VecSub(**shape), load, load, VecFma(**shape), load, VecMul(**shape), StoreUnified(**shape)]
    program = tw.compile(tw.Blueprint("f", ops, (2, 8)))
    dtype = f"{elem[0]}{int(elem[1:]) // 8}"
    a, b, c, d, e = np.random.default_rng(0).integers(-100, 100, (5, 47)).astype(dtype)
    for name in (device, "wasmtime"):
        out = np.zeros(47, dtype)
        program.instantiate(name).exports.f(47, a, b, c, d, e, out)
        assert (out == ((a - b) * c + d) * e).all()


SHAPES = [("f32", 1), ("f32", 4), ("f64", 1), ("f64", 2), ("i8", 16), ("i16", 8)]
SHAPES += [("i32", 1), ("i32", 4), ("i64", 1), ("i64", 2)]


def edge_pairs(elem):
    dtype = np.dtype(f"{elem[0]}{int(elem[1:]) // 8}")
    if dtype.kind == "f":
        edges = [0.0, -0.0, 2.5, -1.5, np.inf, np.nan, np.finfo(dtype).smallest_subnormal]
    else:
        edges = [0, 1, -1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    return (grid.ravel() for grid in np.meshgrid(*[np.array(edges, dtype)] * 2))


def with_sign_of(kind, array):
    return array.view(f"u{array.itemsize}") if kind.endswith("_u") else array


def check_each_result(ops, a, b, expected, device):
    """The ops load a and b once, and store one array for each of `expected`."""
    program = tw.compile(tw.Blueprint("f", ops, (1, 8)))
    for name in (device, "wasmtime"):
        results = {kind: np.full_like(a, 77) for kind in expected}
        program.instantiate(name).exports.f(a.size, a, b, *results.values())
        for kind, result in results.items():  # as text, where the zeros differ and the NaNs are alike
            assert str(result.tolist()) == str(expected[kind].view(a.dtype).tolist()), (name, kind)


@pytest.mark.parametrize(("elem", "lanes"), SHAPES)
def test_unary_and_binary_ops_have_wasm_s_meaning(elem, lanes, device):
    a, b = edge_pairs(elem)
    with np.errstate(all="ignore"):
        unary = {"abs": abs(a), "neg": -a}
        if elem[0] == "f":
            unary |= {"sqrt": np.sqrt(a), "ceil": np.ceil(a), "floor": np.floor(a), "trunc": np.trunc(a)}
            unary["nearest"] = np.rint(a)
            binary = {  # -0 is less than 0, which NumPy does not promise
                "min": np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b)),
                "max": np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b)),
                "div": a / b,
            }
        else:
            extremes = {"min_s": np.minimum, "min_u": np.minimum, "max_s": np.maximum, "max_u": np.maximum}
            binary = {kind: f(with_sign_of(kind, a), with_sign_of(kind, b)) for kind, f in extremes.items()}
    load, store = LoadUnified(elem, lanes), StoreUnified(elem, lanes)
    ops = [op for kind in unary for op in (Dup(1), Unary(elem, lanes, kind), store)]
    ops += [op for kind in binary for op in (Dup(1), Dup(1), Binary(elem, lanes, kind), store)]
    check_each_result([load, load, *ops], a, b, unary | binary, device)


@pytest.mark.parametrize(("elem", "lanes"), SHAPES)
def test_every_comparison_selects(elem, lanes, device):
    a, b = edge_pairs(elem)
    load, store, seven = LoadUnified(elem, lanes), StoreUnified(elem, lanes), Constant(elem, lanes, -7)
    select = Select(elem if lanes == 1 else "v128")
    kinds = Compare.float_kinds if elem[0] == "f" else Compare.integer_kinds
    for some in (kinds[:6], kinds[6:]):  # all ten would be more than 64 ops
        holds = {kind: getattr(operator, kind[:2])(with_sign_of(kind, a), with_sign_of(kind, b)) for kind in some}
        ops = [op for k in some for op in (Dup(1), Dup(1), Compare(elem, lanes, k), seven, Dup(2), select, store)]
        if some:
            expected = {kind: np.where(mask, a.dtype.type(-7), b) for kind, mask in holds.items()}
            check_each_result([load, load, *ops], a, b, expected, device)


@pytest.mark.parametrize("lanes", [1, 4])
def test_masks_combine(lanes, anywhere):
    def test(depth, kind, bound):
        return [Dup(depth), Constant(F32, lanes, bound), Compare(F32, lanes, kind)]

    mask = [*test(0, "gt", 1), *test(1, "lt", 4), Logic("and"), *test(1, "eq", 6), Logic("or"), Logic("not")]
    choice = [Dup(1), Constant(F32, lanes, -np.inf), Select(F32), VecAdd(F32, lanes)]
    blueprint = tw.Blueprint("f", [LoadUnified(F32, lanes), *mask, *choice, StoreUnified(F32, lanes)])
    x = np.arange(7, dtype="f4")
    tw.compile(blueprint).instantiate(anywhere).exports.f(7, x, x)
    assert x.tolist() == [0, 2, -np.inf, -np.inf, 8, 10, -np.inf]


def test_a_constant_is_the_number_that_a_lane_holds(device):
    def fill(elem, lanes, value):
        return tw.Blueprint("f", [Constant(elem, lanes, value), StoreUnified(elem, lanes)])

    assert fill(F32, 4, 0) == fill(F32, 4, np.float32(0)) != fill(F32, 4, -0.0)
    assert fill(F32, 4, 0).fingerprint != fill(F32, 4, -0.0).fingerprint
    assert fill(F32, 1, np.nan) == pickle.loads(pickle.dumps(fill(F32, 1, float("nan"))))
    assert fill(I8, 16, 255) == fill(I8, 16, -1)
    for elem, lanes, value in [
        (F32, 4, np.float32(0.1)),
        (F64, 1, np.float64("nan")),
        ("i64", 2, np.uint64(2**63 + 1)),
    ]:
        out = np.zeros(3, value.dtype)
        tw.compile(fill(elem, lanes, value.item())).instantiate(device).exports.f(3, out)
        assert out.tobytes() == value.tobytes() * 3


@pytest.mark.parametrize("lanes", [1, 4])
def test_fma_rounds_once(lanes, anywhere):
    ops = [LoadUnified(F32, lanes)] * 3 + [VecFma(F32, lanes), StoreUnified(F32, lanes)]
    x, out = np.full(5, 1 + 2**-12, "f4"), np.zeros(5, "f4")
    tw.compile(tw.Blueprint("f", ops, (1, 4))).instantiate(anywhere).exports.f(5, x, x, np.full(5, -1, "f4"), out)
    assert out.tolist() == [2**-11 + 2**-24] * 5


@pytest.mark.parametrize("lanes", [1, 8])
def test_narrow_elements_are_copied(lanes, device):
    copy = tw.Blueprint('é "copy"', [LoadUnified(F16, lanes), StoreUnified(F16, lanes)])
    x, out = np.arange(1, 12, dtype="f2"), np.zeros(12, "f2")
    tw.compile(copy).instantiate(device).exports[copy.entry](11, x, out)
    assert out.tolist() == [*x, 0]


def test_a_barrier_puts_all_loads_before_the_stores(anywhere):
    instance = tw.compile(tw.Blueprint("move", [LOAD, Barrier(), STORE], (1, 64))).instantiate(anywhere)
    x = instance.array(np.arange(200, dtype="f4"))
    instance.exports.move(195, x.ptr, x.ptr + 20)
    assert x.numpy()[5:].tolist() == list(range(195))


def test_a_matmul_alone_is_a_wmma_tile(anywhere):
    program = tw.compile(tw.Blueprint("tile", [MatMul(m=16, n=16, k=16)], (1, 64)))
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 3, 16, 16)).astype("f2")
    c = np.ones((4, 16, 16), "f4")
    program.instantiate(anywhere).exports.tile(3, a, b, c)
    assert (c[:3] == a.astype("f4") @ b).all() and (c[3] == 1).all()
    assert program.ptx.count("wmma.mma.sync") == 1


def test_products_chain_through_the_accumulator(device):
    product = MatMul(16, 16, 16, I8, I32)
    chain = tw.Blueprint("f", [*[LoadUnified(I8, 256)] * 4, product, product, StoreUnified(I32, 256)], (1, 32))
    a, b, c, d = np.random.default_rng(0).integers(-128, 128, (4, 16, 16), "i1")
    report = tw.compare(chain, "f", 1, a, b, c, d, np.zeros((16, 16), "i4"), device=device)
    assert report.match
    assert (report.outputs["arg5"] == a.astype("i4") @ b + c.astype("i4") @ d).all()


def test_the_command_line_takes_its_text(tmp_path, capsys):
    (path := tmp_path / "add.wat").write_text(ADD.wat)
    assert main(["run", str(path), "add", "3", "f32:3:iota", "f32:3:ones", "f32:3:zeros", "--save", str(tmp_path)]) == 0
    assert np.load(tmp_path / "arg3.npy").tolist() == [1, 2, 3]


def test_the_fingerprint_is_pinned():
    assert ADD.fingerprint == "7c0f976281fab6b94b17ca89557e9db86eb4276fab2e57e1b1209c08870df756"
    assert (
        tw.Blueprint("tile", [TILE, Barrier()], (2, 32)).fingerprint
        == "0d2bb7f193f9a586f090bd37f33be4a1f360fcb8b20cb595edf3d5c2fc088cd7"
    )


def test_the_fingerprint_follows_the_meaning():
    spelt_otherwise = [LoadUnified("f32", np.int64(4)), LOAD, VecAdd(elem=F32, lanes=4), STORE]
    for same in (tw.Blueprint("add", spelt_otherwise, 1024), pickle.loads(pickle.dumps(ADD))):
        assert (same, hash(same), same.fingerprint) == (ADD, hash(ADD), ADD.fingerprint)
    others = [("sum", ADD.ops), ("add", ADD.ops, 2), ("add", [LOAD, LOAD, VecMul(F32, 4), STORE])]
    assert len({ADD.fingerprint, *(tw.Blueprint(*other).fingerprint for other in others)}) == 4


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        ([], "needs at least"),
        ([Barrier()], "needs at least"),
        (LOAD, "a list of ops"),
        ([Barrier], "an op is a value"),
        ([LoadUnified("f33", 4)], "'f33' cannot be the elem"),
        ([STORE], r"op 0 .* takes \[4 x f32\] .* which is empty"),
        ([LOAD, LOAD, STORE], "op 0 .* left on the stack"),
        ([LOAD, LOAD, VecAdd(I32, 4), STORE], r"op 2 .* takes \[4 x i32, 4 x i32\]"),
        ([LOAD, STORE, LoadUnified(F64, 2), StoreUnified(F64, 2)], "op 2 .* same number of lanes"),
        ([LoadUnified(F32, 3)], "one element or 16 bytes"),
        ([LoadUnified(F32, 4, offset=4), STORE], "sets only its elem, lanes"),
        ([LoadUnified(F16, 8), LoadUnified(F16, 8), VecAdd(F16, 8)], "no arithmetic on 8 x f16"),
        ([tw.ir.Splat(F32)], "takes only LoadUnified"),
        ([Constant(I8, 16, 256)], "does not fit in an i8"),
        ([Constant(I32, 4, 0.5)], "does not fit in an i32"),
        ([Constant(F32, 4, 1e39)], "does not fit in an f32"),
        ([Constant(F32, 4, "1")], "does not fit in an f32"),
        ([LOAD, Constant(F32, 1, 0)], "same number of lanes"),
        ([LOAD, Dup()], "op 0 .* left on the stack"),
        ([LOAD, Dup(1)], "no value at that depth"),
        ([Binary(I32, 4, "max")], "one of min_s, min_u, max_s, max_u"),
        ([Unary(I32, 4, "sqrt")], "one of abs, neg$"),
        ([LOAD, LOAD, Compare(F32, 4, "lt"), STORE], r"which is \[4 x mask\]"),
        ([LOAD, LOAD, LOAD, Select(F32)], r"takes \[4 x mask, 4 x f32, 4 x f32\]"),
        ([Select("pred")], "its type is"),
        ([HALVES, Dup(), TILE], "no lane-wise arithmetic"),
        ([MatMul(16, 16, 5)], "no such product"),
        ([LOAD, LOAD, TILE, STORE], r"takes \[256 x f16, 256 x f16\]"),
        ([HALVES, HALVES, TILE, VecAdd(F32, 4)], "no lane-wise arithmetic"),
        ([HALVES, StoreUnified(F16, 256), TILE], "only as the result of a MatMul"),
        ([HALVES, HALVES, MatMul(16, 16, 16, F16, F16), HALVES, TILE], "A and B must be loaded"),
        ([LOAD, STORE] * 33, "at most 64"),
    ],
)
def test_an_ill_formed_list_is_refused(ops, message):
    with pytest.raises(tw.UsageError, match=message):
        tw.Blueprint("f", ops)


@pytest.mark.parametrize(
    ("entry", "hint", "message"),
    [
        ("memory", None, "entry"),
        (7, None, "entry"),
        ("f", 0, "grid hint"),
        ("f", (1, 2048), "grid hint"),
        ("f", (1, 32, 1), "grid hint"),
        ("f", "12", "grid hint"),
        ("f", (1, 48), "whole warps"),
    ],
)
def test_a_bad_name_or_hint_is_refused(entry, hint, message):
    with pytest.raises(tw.UsageError, match=message):
        tw.Blueprint(entry, [TILE], hint)
