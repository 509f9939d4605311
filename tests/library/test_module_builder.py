"""Modules that another frontend builds, with no Wasm."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import ir

F32, I32 = tw.ElemType.F32, tw.ElemType.I32
ADD, MUL = ir.VecAdd(I32, 1), ir.VecMul(I32, 1)


def element(b, array, i):
    return b.emit(ADD, array, b.emit(MUL, i, 4))


def test_loops_variables_calls_and_recursion(device):
    builder = ir.ModuleBuilder()
    with builder.function("factorial", ["i32"], ["i32"], export=False) as b:
        [n] = b.params
        with b.when(b.emit(ir.Compare(I32, 1, "eq"), n, 0)):
            b.return_(1)
        b.return_(b.emit(MUL, n, *b.call("factorial", b.emit(ADD, n, -1))))
    with builder.function("sum of", [I32], [ir.Type.I32, "f64"]) as b:
        total = b.variable(b.constant("i32", 0))
        with b.count(0, b.params[0]) as i:
            b.break_if(b.emit(ir.Compare(I32, 1, "eq"), i, 5))
            total.set(b.emit(ADD, total.get(), *b.call("factorial", i)))
        b.return_(total.get(), 0.1)
    module = builder.finish()
    assert str(tw.parse_ir(str(module))) == str(module)
    exports = tw.compile(module).instantiate(device).exports
    assert sorted(exports) == ["memory", "sum of"]
    assert exports["sum of"](3) == (4, 0.1)
    assert exports["sum of"].map(np.arange(8))[0].tolist() == [0, 1, 2, 4, 10, 34, 34, 34]


def test_a_loop_is_parallelised_and_sandboxed():
    builder = ir.ModuleBuilder()
    with builder.function("first"):
        pass
    with builder.function("iota", ["i32", "i32"]) as b, b.count(0, b.params[0]) as i:
        b.do(ir.StoreUnified(I32, 1), element(b, b.params[1], i), i)
    instance, out = tw.compile(builder.finish()).instantiate("sim"), np.zeros(10_000, "i4")
    instance.exports.iota(10_000, out)
    assert out.tolist() == list(range(10_000))
    assert instance.stats.span < 1000
    with pytest.raises(tw.Trap, match="out of bounds memory access in function iota"):
        instance.exports.iota(1, -4)


def test_a_kernel_with_shared_memory_and_an_atomic(device):
    builder = ir.ModuleBuilder()
    with builder.function("total", ["i32"]) as b:
        thread, area = b.emit(ir.GridQuery("thread_id.x")), b.emit(ir.SharedArea(), 0, 4)
        b.do(ir.Atomic("add", I32), area, thread)
        b.do(ir.Barrier())
        b.do(ir.StoreUnified(I32, 1), element(b, b.params[0], thread), b.emit(ir.LoadUnified(I32, 1), area))
    out = np.zeros(64, "i4")
    tw.compile(builder.finish()).instantiate(device).exports.total[1, 64](out)
    assert (out == sum(range(64))).all()


def test_fragments_are_carried_round_a_loop(device):
    builder = ir.ModuleBuilder()
    with builder.function("gram", ["i32", "i32", "i32"]) as b:
        times, x, out = b.params
        total = b.variable(b.emit(ir.FragmentFill("c.m16n16k16.f32"), 0))
        with b.count(0, times):
            left = b.emit(ir.FragmentLoad("a.m16n16k16.f16", "row"), x, 16)
            right = b.emit(ir.FragmentLoad("b.m16n16k16.f16", "col"), x, 16)
            total.set(b.emit(ir.MatMul(16, 16, 16), left, right, total.get()))
        b.do(ir.FragmentStore("c.m16n16k16.f32", "row"), out, 16, total.get())
    x, out = np.random.default_rng(0).integers(-4, 5, (16, 16)).astype("f2"), np.zeros((16, 16), "f4")
    tw.compile(builder.finish()).instantiate(device).exports.gram[1, 32](3, x, out)
    assert (out == 3 * x.astype("f4") @ x.T).all()


def use_after_branch(b):
    with b.when(b.emit(ir.Compare(I32, 1, "eq"), b.params[0], 0)):
        inner = b.emit(MUL, b.params[0], 3)
    b.return_(inner)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (lambda b: None, tw.UsageError, "must end with return_"),
        (lambda b: b.return_(), tw.UsageError, r"return_ takes \(i32\), not \(\)"),
        (lambda b: b.emit(ir.VecAdd(F32, 1), b.params[0], 1), tw.UsageError, r"takes \(f32, f32\), not \(i32, 1\)"),
        (lambda b: b.emit(ADD, 1.5, 2**32), tw.UsageError, r"not \(1.5, 4294967296\)"),
        (lambda b: b.emit(ir.StoreUnified(I32, 1), 0, 0), tw.UsageError, "add it with do"),
        (lambda b: b.emit(ir.VecAdd(F32, 3), 0, 0), tw.UsageError, "no arithmetic on 3 x f32"),
        (lambda b: b.emit(ir.LoadUnified(I32, 1, memory=1), 0), tw.UsageError, "does not have"),
        (lambda b: b.do(ir.Atomic("xor", F32), 0, 1), tw.UsageError, "no atomic xor of f32"),
        (lambda b: b.do(ir.Atomic("max", I32), 0, 1), tw.UsageError, "no atomic max of i32"),
        (lambda b: b.call("absent"), tw.UsageError, "no function 'absent'"),
        (lambda b: b.break_if(1), tw.UsageError, "outside any loop"),
        (lambda b: b.variable(0), tw.UsageError, "starts from a value"),
        (lambda b: b.constant("f16", 0), tw.UsageError, "a type is"),
        (use_after_branch, tw.InvalidModule, "does not dominate"),
    ],
)
def test_a_mistake_is_told(body, error, message):
    builder = ir.ModuleBuilder()
    with pytest.raises(error, match=message):
        with builder.function("f", ["i32"], ["i32"]) as b:
            body(b)
        builder.finish()


@pytest.mark.parametrize(("name", "params"), [("memory", []), ("f", []), ("g", ["pred"]), ("g", "i32")])
def test_a_bad_declaration_is_refused(name, params):
    builder = ir.ModuleBuilder()
    with builder.function("f"):
        pass
    with pytest.raises(tw.UsageError), builder.function(name, params):
        pass


def test_a_builder_is_no_use_after_its_block():
    with ir.ModuleBuilder().function("f") as b:
        pass
    with pytest.raises(tw.UsageError, match="has ended"):
        b.do(ir.StoreUnified(I32, 1), 0, 0)
