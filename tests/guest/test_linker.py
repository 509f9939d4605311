"""`tw.define_imports`: the custom ops in a user's own wasmtime."""

import math
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import wasmtime

import tensorwasm as tw
from tensorwasm import ir
from tensorwasm.frontend.imports import custom_ops, import_signature

MEMORY = '(memory (export "memory") 1)'
MATMUL = "i32 i32 i32 P i32 P i32 P i32 i32"


def wrapper(name, params, result="", memory=MEMORY):
    """A module whose export "f" calls that import."""
    type_ = f"(param {params}) (result {result})"
    args = " ".join(f"(local.get {i})" for i in range(len(params.split())))
    return (
        f'(module (import "tensorwasm" "{name}" (func $f {type_})) {memory} (func (export "f") {type_} {args} call $f))'
    )


def host(text, **settings):
    config = wasmtime.Config()
    for setting, value in {"parallel_compilation": False, **settings}.items():
        setattr(config, setting, value)
    store = wasmtime.Store(wasmtime.Engine(config))
    module, linker = wasmtime.Module(store.engine, text), wasmtime.Linker(store.engine)
    tw.define_imports(linker, store, module)
    exports = linker.instantiate(store, module).exports(store)
    return SimpleNamespace(
        f=lambda *args: exports["f"](store, *args),
        write=lambda at, array: exports["memory"].write(store, array.tobytes(), at),
        read=lambda at, dtype, n: np.frombuffer(exports["memory"].read(store, at, at + 8 * n), dtype)[:n].tolist(),
        grow=lambda pages: exports["memory"].grow(store, pages),
    )


def test_every_import_runs_or_says_that_it_is_per_thread():
    for name, op in custom_ops().items():
        signature = import_signature(ir.Module(), op)
        sides = [[t if t in ("f32", "f64", "i64") else "i32" for t in map(str, side)] for side in signature]
        f = host(wrapper(name, *map(" ".join, sides))).f
        zeros = [0 if type_.startswith("i") else 0.0 for type_ in sides[0]]
        if op.per_thread:
            with pytest.raises(wasmtime.Trap, match=f"tensorwasm.{name} is per-thread"):
                f(*zeros)
        else:
            assert f(*zeros) in (None, 0, 1, math.inf, -math.inf), name


@pytest.mark.parametrize("pointer", ["i32", "i64"])
@pytest.mark.parametrize(
    ("types", "inputs", "output"), [("bf16.f32", ml_dtypes.bfloat16, "f4"), ("i8.i32", "i1", "i4")]
)
def test_matmul_accumulates_in_memory_that_has_grown(pointer, types, inputs, output):
    memory = f'(memory (export "memory") {pointer} 1)'
    h = host(wrapper(f"matmul.{types}.nt", MATMUL.replace("P", pointer), memory=memory))
    h.grow(1)
    a, b = np.arange(6).reshape(2, 3), np.arange(-6, 6).reshape(4, 3)
    h.write(0, a.astype(inputs))
    h.write(100, b.astype(inputs))
    h.write(70000, np.ones(8, output))
    h.f(2, 4, 3, 0, 3, 100, 3, 70000, 4, 1)
    assert h.read(70000, output, 8) == (a @ b.T + 1).ravel().tolist()


@pytest.mark.parametrize(
    ("c", "kind"), [(65533, "out of bounds memory access"), (-8, "out of bounds memory access"), (0, "overlaps")]
)
def test_matmul_traps(c, kind):
    h = host(wrapper("matmul.f16.f32.nn", MATMUL.replace("P", "i32")))
    with pytest.raises(wasmtime.Trap, match=kind):
        h.f(1, 1, 1, 0, 1, 16, 1, c, 1, 0)


@pytest.mark.parametrize("relaxed_simd", [True, False])
@pytest.mark.parametrize(("type_", "step"), [("f32", 2.0**-20), ("f64", 2.0**-40)])
def test_fma_rounds_once_whatever_the_engine(type_, step, relaxed_simd):
    h = host(wrapper(f"fma.{type_}", f"{type_} " * 3, type_), wasm_relaxed_simd=relaxed_simd)
    assert h.f(1 + step, 1 - step, -1.0) == -step * step


@pytest.mark.parametrize(
    ("name", "param", "result", "given", "expected"),
    [
        ("f16.from_f32", "f32", "i32", 1 + 3 * 2.0**-11, 0x3C02),
        ("bf16.from_f32", "f32", "i32", 1 + 2.0**-8, 0x3F80),
        ("f16.to_f32", "i32", "f32", 0x8001, -(2.0**-24)),
        ("bf16.to_f32", "i32", "f32", 0x4049, 3.140625),
        ("fast.rsqrt.f32", "f32", "f32", 16.0, 0.25),
        ("fast.exp2.f32", "f32", "f32", 200.0, math.inf),
    ],
)
def test_numbers_need_no_memory(name, param, result, given, expected):
    assert host(wrapper(name, param, result, memory="")).f(given) == expected


@pytest.mark.parametrize(("type_", "dtype"), [("f32", "f4"), ("f64", "f8")])
def test_atomic_add(type_, dtype):
    h = host(wrapper(f"atomic_add.{type_}", f"i32 {type_}", type_))
    assert [h.f(8, 1.5), h.f(8, 2.0), *h.read(8, dtype, 2)] == [0, 1.5, 3.5, 0]
    for address, kind in ((2, "unaligned atomic"), (65536, "out of bounds"), (-8, "out of bounds")):
        with pytest.raises(wasmtime.Trap, match=kind):
            h.f(address, 1.0)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (wrapper("barier", ""), tw.Unsupported, "the nearest is barrier"),
        (wrapper("fma.f32", "f32"), tw.InvalidModule, r"should have \(f32, f32, f32\)"),
        (wrapper("atomic_add.f32", "i32 f32", "f32", "(memory 1)"), tw.UsageError, 'memory 0 as "memory"'),
        (
            wrapper("atomic_add.f32", "i32 f32", "f32", '(memory (export "memory") 1 1 shared)'),
            tw.UsageError,
            "unshared",
        ),
    ],
)
def test_refusals(text, error, message):
    with pytest.raises(error, match=message):
        host(text)


def test_one_linker_serves_several_stores_and_leaves_other_imports_alone():
    engine = wasmtime.Engine()
    text = wrapper("f16.to_f32", "i32", "f32", memory='(import "env" "barrier" (func))')
    module, linker = wasmtime.Module(engine, text), wasmtime.Linker(engine)
    linker.define_func("env", "barrier", wasmtime.FuncType([], []), print)
    linker.allow_shadowing = True
    for store in (wasmtime.Store(engine), wasmtime.Store(engine)):
        tw.define_imports(linker, store, module)
        assert linker.instantiate(store, module).exports(store)["f"](store, 0x3C00) == 1
    with pytest.raises(tw.UsageError, match=r"expected a wasmtime\.Module, not str"):
        tw.define_imports(linker, store, text)
