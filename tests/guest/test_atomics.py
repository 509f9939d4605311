"""The `atomic_*` imports on every host, and that neither C nor Rust loses its atomics when built with no flags."""

import operator

import numpy as np
import pytest
import wasmtime

import tensorwasm as tw
from tensorwasm import wasm
from tensorwasm.reference.reach import CallGraph

from ..modules import OUT_OF_BOUNDS, PAGE, entry_text, traps
from .test_files import build_c, build_rust
from .test_linker import host, wrapper

TYPES = {"i32": np.int32, "u32": np.uint32, "i64": np.int64, "u64": np.uint64}
# What each leaves in the cell. "cmpxchg" expects 5.
UPDATES = {
    "add": operator.add,
    "sub": operator.sub,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "xchg": lambda old, value: value,
    "cmpxchg": lambda old, value: value if old == 5 else old,
    "load": lambda old, value: old,
    "store": lambda old, value: value,
}


def signature(kind, type_, pointer="i32"):
    value = type_.replace("u", "i")
    operands = {"load": "", "cmpxchg": f" {value} {value}"}.get(kind, f" {value}")
    return pointer + operands, "" if kind == "store" else value


def declared(kind, type_, pointer="i32"):
    params, result = signature(kind, type_, pointer)
    return f'(import "tensorwasm" "atomic_{kind}.{type_}" (func ${kind} (param {params}) (result {result})))'


def cases(type_):
    """Each kind with a row (cell, value, old) before and after. The values' order depends on their sign."""
    dtype, bits = TYPES[type_], int(type_[1:])
    low, high = np.array([5, 2**bits - 2 ** (bits - 4) - 7], f"u{bits // 8}").view(dtype).tolist()
    for kind, update in UPDATES.items():
        for old, value in ((low, high), (high, low), (high, high)):
            after = [update(old, value) % 2**bits, value % 2**bits, 0 if kind == "store" else old % 2**bits]
            yield kind, np.array([old, value, 0], dtype), np.array(after, f"u{bits // 8}").view(dtype)


def source(type_, pointer):
    """Each export does the atomic of that number on a row: in a call, in a kernel, and on a copy in shared memory."""
    t, size = type_.replace("u", "i"), int(type_[1:]) // 8
    value = f"({t}.load offset={size} (local.get $row))"
    operands = {"load": "", "cmpxchg": f"({t}.const 5) {value}"}
    switch = "".join(
        f"""(if (i32.eq (local.get $kind) (i32.const {number})) (then
          ({t}.store offset={2 * size} (local.get $row)
            (call ${kind} (local.get $cell) {operands.get(kind, value)})
            {f"({t}.const 0)" if kind == "store" else ""})))"""
        for number, kind in enumerate(UPDATES)
    )
    params = f"(param $kind i32) (param $row {pointer})"
    return f"""(module {"".join(declared(kind, type_, pointer) for kind in UPDATES)}
      (import "tensorwasm" "atomic_fence" (func $fence))
      (import "tensorwasm" "barrier" (func $barrier))
      (import "tensorwasm" "shared" (func $shared (param i32 i32) (result {pointer})))
      (memory {pointer} 1)
      (func $atomic {params} (param $cell {pointer}) {switch} (call $fence))
      (func (export "call") {params} (call $atomic (local.get $kind) (local.get $row) (local.get $row)))
      (func (export "linear") {params} (call $barrier)
        (call $atomic (local.get $kind) (local.get $row) (local.get $row)))
      (func (export "shared") {params} (local $copy {pointer})
        (local.set $copy (call $shared (i32.const 0) (i32.const 8)))
        ({t}.store (local.get $copy) ({t}.load (local.get $row)))
        (call $atomic (local.get $kind) (local.get $row) (local.get $copy))
        ({t}.store (local.get $row) ({t}.load (local.get $copy)))))"""


@pytest.mark.parametrize(("type_", "pointer"), [("i32", "i32"), ("u32", "i64"), ("i64", "i64"), ("u64", "i32")])
def test_each_import_gives_the_old_value_and_stores_the_new(device, type_, pointer):
    program = tw.compile(source(type_, pointer))
    for name in (device, "wasmtime"):
        exports = program.instantiate(name).exports
        for run in (exports.call, exports.linear[1, 1], exports.shared[1, 1]):
            for kind, row, after in cases(type_):
                run(list(UPDATES).index(kind), row)
                assert row.tolist() == after.tolist(), (name, kind)


@pytest.mark.parametrize("type_", TYPES)
def test_a_wasmtime_linker_gives_the_same(type_):
    for kind, row, after in cases(type_):
        h, signed = host(wrapper(f"atomic_{kind}.{type_}", *signature(kind, type_))), f"i{row.itemsize}"
        h.write(8, row)
        value = row.view(signed).tolist()[1]
        old = h.f(8, *{"load": [], "cmpxchg": [5, value]}.get(kind, [value]))
        assert h.read(8, row.dtype, 2) == after[:2].tolist(), kind
        assert old == (None if kind == "store" else after.view(signed)[2]), kind


@pytest.mark.parametrize(
    ("address", "memory", "kind"),
    [(4, "(memory 1 1)", "unaligned atomic"), (PAGE, "(memory 1 1)", OUT_OF_BOUNDS), (0, "", OUT_OF_BOUNDS)],
)
def test_a_bad_address_traps_alike_everywhere(device, address, memory, kind):
    text = wrapper("atomic_xor.u64", "i32 i64", "i64", memory)
    for name in (device, "wasmtime"):
        function = tw.compile(text).instantiate(name).exports.f
        with traps(kind):
            function(address, 1)
        with traps(kind):
            function.map([address], 1)
    if memory:
        with pytest.raises(wasmtime.Trap, match=kind):
            host(wrapper("atomic_xor.u64", "i32 i64", "i64")).f(address, 1)


def test_a_linker_names_the_missing_memory_of_a_64_bit_atomic():
    with pytest.raises(tw.UsageError, match='memory 0 as "memory"'):
        host(wrapper("atomic_add.i64", "i32 i64", "i64", "(memory 1)"))


def test_threads_may_spin_on_a_lock(device):
    """Under wasmtime the holder gives way at its load, so those that spin must give way too."""
    text = f"""(module {"".join(declared(kind, "u32") for kind in ("cmpxchg", "load", "store"))}
      (import "tensorwasm" "barrier" (func $barrier)) (memory 1)
      (func (export "count") (param $lock i32) (param $count i32)
        (call $barrier)
        (loop (br_if 0 (call $cmpxchg (local.get $lock) (i32.const 0) (i32.const 1))))
        (i32.store (local.get $count) (i32.add (call $load (local.get $count)) (i32.const 1)))
        (call $store (local.get $lock) (i32.const 0))))"""
    lock, count = np.zeros((2, 1), np.uint32)
    report = tw.compare(text, "count", lock, count, grid=2, block=40, device=device, timeout=20)
    assert report.exact and not report.trap and report.outputs["arg1"].tolist() == [80], str(report)


def test_a_thread_may_wait_for_a_later_one(device):
    text = f"""(module {"".join(declared(kind, "u32") for kind in ("load", "store"))}
      (import "tensorwasm" "thread_id.x" (func $thread (result i32))) (memory 1)
      (func (export "relay") (param $flag i32)
        (if (i32.eq (call $thread) (i32.const 32)) (then (call $store (local.get $flag) (i32.const 1))))
        (loop (br_if 0 (i32.eqz (call $load (local.get $flag)))))))"""
    report = tw.compare(text, "relay", np.zeros(1, np.uint32), grid=1, block=33, device=device, timeout=5)
    assert report.exact and not report.trap, str(report)


def test_threads_may_spin_on_a_lock_made_of_instructions(device):
    text = """(module (import "tensorwasm" "barrier" (func $barrier)) (memory 1)
      (func (export "count") (param $lock i32) (param $count i32)
        (call $barrier)
        (loop (br_if 0 (i32.atomic.rmw.cmpxchg (local.get $lock) (i32.const 0) (i32.const 1))))
        (i32.store (local.get $count) (i32.add (i32.atomic.load (local.get $count)) (i32.const 1)))
        (i32.atomic.store (local.get $lock) (i32.const 0))))"""
    lock, count = np.zeros((2, 1), np.uint32)
    report = tw.compare(text, "count", lock, count, grid=2, block=40, device=device, timeout=5)
    assert report.exact and not report.trap and report.outputs["arg1"].tolist() == [80], str(report)


C_ATOMICS = """#include <tensorwasm.h>
#include <stdatomic.h>
static _Thread_local int one = 1;
void TW_EXPORT(set)(int value) { one = value; }
void TW_EXPORT(count)(int *p, _Atomic(int) *q) {
    __atomic_fetch_add(p, tw_thread_x(), __ATOMIC_RELAXED);
    __sync_fetch_and_or(p + 1, one);
    atomic_fetch_xor(q, 4);
    tw_atomic_fence();
}"""


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -matomics", "-O2 -flto", "-O2 -matomics -mbulk-memory"])
def test_the_header_keeps_clang_s_atomics(clang, tmp_path, flags):
    (tmp_path / "count.c").write_text(C_ATOMICS)
    done, built = build_c(clang, tmp_path / "count.c", "-ffreestanding", "-Wall", *flags.split())
    assert done.stderr == ""
    module = wasm.load(built)
    assert {f"i32.atomic.rmw.{kind}" for kind in ("add", "or", "xor")} <= CallGraph(module).instructions
    assert "atomic_fence" in {f.imported.name for f in module.declarations.functions if f.imported}


# The same calls go to the file's types and to the standard ones, which are right on one thread.
RUST_METHODS = """
macro_rules! script {
    ($atomic:ty, $int:ty, $x:expr, $y:expr) => {{
        let (cell, y) = (<$atomic>::new($x as $int), $y as $int);
        let either = |result: Result<$int, $int>| result.unwrap_or_else(|old| !old);
        let olds = [
            METHODS,
            either(cell.compare_exchange(y, 7, Relaxed, Relaxed)),
            either(cell.compare_exchange_weak(y, 9, Relaxed, Relaxed)),
            either(cell.fetch_update(Relaxed, Relaxed, |old| Some(old ^ y))),
            either(cell.fetch_update(Relaxed, Relaxed, |_| None)),
            cell.load(Relaxed),
            { cell.store(y, Relaxed); cell.into_inner() },
        ];
        olds.iter().fold(0u64, |hash, &old| hash.wrapping_mul(1_000_003) ^ old as u64)
    }};
}
macro_rules! export {
    ($name:ident, $($module:ident)::+) => {
        #[no_mangle]
        pub extern "C" fn $name(x: u64, y: u64) -> u64 {
            use $($module)::+::{*, Ordering::*};
            fence(SeqCst);
            let hashes = [
                script!(AtomicI32, i32, x, y), script!(AtomicU32, u32, x, y), script!(AtomicI64, i64, x, y),
                script!(AtomicU64, u64, x, y), script!(AtomicIsize, isize, x, y), script!(AtomicUsize, usize, x, y),
            ];
            hashes.iter().fold(0, |hash, each| hash.wrapping_mul(31) ^ each)
        }
    };
}
export!(ours, atomic);
export!(standard, core::sync::atomic);
"""
METHODS = ["fetch_add", "fetch_max", "fetch_xor", "fetch_min", "fetch_sub", "fetch_or", "fetch_and", "swap"]


def test_the_rust_types_act_as_the_standard_ones(rustc, tmp_path):
    text = RUST_METHODS.replace("METHODS", ", ".join(f"cell.{method}(y, Relaxed)" for method in METHODS))
    done, built = build_rust(rustc, tmp_path, text, "--edition", "2021", "-O")
    assert done.stderr == ""
    exports = tw.compile(built).instantiate("wasmtime").exports
    for x, y in np.random.default_rng(0).integers(-(2**63), 2**63, (20, 2)).tolist():
        assert exports.ours(x, y) == exports.standard(x, y)


def test_the_rust_example_is_atomic_in_shared_and_linear_memory(request):
    program = tw.compile(request.config.rootpath / "examples" / "rust" / "histogram.wasm")
    for role in ("launch", "proven"):
        assert "atom.shared.add.u32" in entry_text(program, role) and "atom.global.add.u64" in entry_text(program, role)
