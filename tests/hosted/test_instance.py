"""What is a hosted instance's own. The tests in tests/host run on hosted instances too."""

import gc
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw

from ..host.test_wasi import forwarding
from ..modules import OUT_OF_BOUNDS, module, traps
from .library import DATA, WORDS, counting, device_runs, library, shares_compiles, words

pytestmark = shares_compiles

SAMPLES = Path(__file__).parents[2] / "wat_samples"


def test_arguments_and_resident_arrays_reach_a_nest(device):
    instance, out = library(device), np.zeros(WORDS, np.int32)
    resident = instance.array(counting())
    instance.exports.add(WORDS, resident, resident)
    instance.exports.add(WORDS, resident, out)
    assert (out == counting(3)).all() and device_runs(instance) == 2
    with pytest.raises(tw.UsageError, match="argument 1"):
        instance.exports.add(WORDS, np.zeros(WORDS), out)


def test_a_resident_array_is_uploaded_once():
    instance = library("sim")
    resident = instance.array(counting())
    for _ in range(2):
        instance.exports.add(WORDS, resident, resident)
    assert instance.stats.launches and instance.stats.bytes_to_device == 0


@pytest.mark.filterwarnings("ignore:a call of these imports traps")
def test_imports_of_one_name_are_separate():
    source = """(module
      (import "env" "log" (func $integer (param i32))) (import "env" "log" (func $float (param f64)))
      (import "env" "unused" (func)) (import "env" "unused" (func (param i32)))
      (import "env" "g" (global $a (mut i32))) (import "env" "g" (global $b (mut i32)))
      (func (export "run")
        (global.set $a (i32.const 1)) (call $integer (global.get $b)) (call $float (f64.const 0.5))))"""
    logged = []
    imports = {"env": {"log": logged.append, "g": 7}}
    tw.compile(source).instantiate("sim", imports).exports.run()
    tw.instantiate(source, "sim", imports).exports.run()
    assert logged == [7, 0.5] * 2


def test_an_import_of_a_gc_type_need_not_be_supplied():
    source = """(module (type $open (sub (func))) (import "env" "f" (func $f (type $open)))
      (func (export "run") (call $f)))"""
    with traps("call to unresolved import env.f"):
        tw.instantiate(source, "sim").exports.run()


def test_arrays_are_hidden_from_a_memory_size_whose_index_is_padded():
    sections = "0105016000017f 03020100 0503010001 07050101660000 0a070105003f80000b"
    instance = tw.instantiate(b"\0asm\1\0\0\0" + bytes.fromhex(sections), "sim")
    instance.array(counting())
    assert instance.exports.f() == 1


def test_a_view_outlasts_growth_and_the_instance(device):
    instance = library(device)
    array = instance.array(counting())
    view = np.from_dlpack(array)
    assert instance.exports.grow(200) == 4
    instance.exports.add(WORDS, array, array)
    instance.close()
    del instance, array
    gc.collect()
    assert (view == counting(2)).all()


@pytest.mark.parametrize(("name", "offload"), [("sim", "never"), ("sim", "auto"), ("wasmtime", "always")])
def test_a_short_loop_stays_on_the_cpu_unless_it_is_forced_onto_a_device(name, offload):
    instance, x = tw.instantiate(SAMPLES / "vector_add.wat", name, offload=offload), np.ones(999, np.float32)
    instance.exports.add(999, x, x, x)
    assert (x == 2).all() and instance.report()["launches"] == 0


@pytest.mark.parametrize("offload", ["auto", "never"])
def test_matmul_runs_on_the_tensor_cores_unless_offloading_is_off(offload):
    x, weights = np.random.default_rng(0).integers(-4, 5, (2, 40, 24)).astype(np.float16)
    instance, out = tw.instantiate(SAMPLES / "dense_layer.wat", "sim", offload=offload), np.ones((40, 40), np.float32)
    instance.exports.dense(40, 40, 24, x, weights, out)
    assert (out == np.maximum(x @ weights.T, 0)).all() and bool(instance.stats.mma) == (offload == "auto")
    with traps(OUT_OF_BOUNDS) as trap:
        instance.exports.dense(40, 40, 24, -64, weights, out)
    assert trap.value.function == "dense"


def test_the_other_custom_ops_work_on_the_cpu_and_in_a_nest(device):
    body = """(func (export "f") (param $n i32) (result f32) (local $i i32)
      (loop $each
        (f32.store offset=64 (i32.shl (local.get $i) (i32.const 2))
          (call $fma.f32 (call $f16.to_f32 (local.get $i)) (f32.const 0x1p24) (call $fast.exp2.f32 (f32.const 3))))
        (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
      (drop (call $atomic_add.f32 (i32.const 0) (f32.const 1.5)))
      (call $atomic_add.f32 (i32.const 0) (f32.const 0)))"""
    instance = tw.instantiate(module(body), device, offload="always")
    for count, total, runs in [(10, 1.5, 0), (500, 3, 1)]:
        assert instance.exports.f(count) == total and device_runs(instance) == runs
        assert (np.frombuffer(instance.memory.read(64, 4 * count), np.float32) == np.arange(count) + 8).all()


def test_imports_of_every_type(device):
    source = """(module
      (import "env" "pass" (func $pass (param v128 externref f32) (result v128 externref funcref)))
      (import "env" "memory" (memory 1 4 shared))
      (import "env" "wide" (memory i64 1))
      (import "env" "table" (table i64 2 externref))
      (import "env" "vector" (global $vector (mut v128)))
      (import "env" "nothing" (global $nothing externref))
      (func (export "f") (param externref) (result v128 externref funcref i32 i64)
        (call $pass (global.get $vector) (local.get 0) (f32.const 0.5)) (i32.load8_u 1 (i64.const 1)) (table.size)))"""
    imports = {"pass": lambda vector, thing, half: (vector[::-1], [thing, half], None), "nothing": None}
    imports |= {"vector": bytes(range(16)), "wide": tw.ImportedMemory(1, data=b"\1\2"), "table": tw.ImportedTable(5)}
    exports = tw.instantiate(source, device, {"env": imports}).exports
    assert exports.f("thing") == (bytes(range(16))[::-1], ["thing", 0.5], None, 2, 5)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('(func $f (export "f") (result funcref) (ref.func $f))', "only funcref .* is None"),
        ('(func (export "f") (result anyref) (ref.null any))', "typed reference"),
        ('(func (export "f") (result externref) (extern.convert_any (ref.i31 (i32.const 1))))', "object of its own"),
        ('(import "env" "f" (func (param anyref)))', "typed reference"),
        ('(import "env" "table" (table 1 anyref))', "typed reference"),
    ],
)
def test_a_reference_that_cannot_cross_is_refused(fields, message):
    with pytest.raises(tw.Unsupported, match=message):
        tw.instantiate(f"(module {fields})", "sim", {"env": {"f": print}}).exports.f()


@pytest.mark.parametrize(
    "wrong", [{"offload": "often"}, {"wasi": ["app"]}, {"exact_nans": 1}, {"seed": "1"}, {"exports": "f"}, {"tf": 1}]
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(tw.UsageError, match=next(iter(wrong))):
        tw.instantiate("(module)", "sim", **wrong)


@pytest.mark.parametrize("name", ["wasi_snapshot_preview1", "wasi_unstable"])
@pytest.mark.parametrize("memory", ["memory", "a"])
def test_wasi_has_either_name_and_finds_the_memory_under_any(name, memory):
    source = forwarding({"args_get": "ii", "environ_get": "ii"}, name).replace('"memory"', f'"{memory}"')
    instance = tw.instantiate(source, "sim", wasi=tw.Wasi(["app", "é"], {"A": "b=c"}))
    assert instance.exports.args_get(0, 16) == instance.exports.environ_get(8, 23) == 0
    assert instance.memory.read(16, 13) == "app\0é\0A=b=c\0".encode()
    with pytest.raises(tw.Trap, match="out of bounds"):
        instance.exports.args_get(0, -1)


def test_a_timeout_lets_a_shorter_sleep_end_by_itself():
    exports = tw.instantiate(forwarding({"poll_oneoff": "iiii"}), "sim", timeout=60).exports
    for is_absolute in (0, 1):
        exports.memory.write(0, struct.pack("<QB7xI4xQQH6x", 77 + is_absolute, 0, 1, 10**6, 0, is_absolute))
        assert exports.poll_oneoff(0, 104, 1, 200) == 0 and exports.memory.read(104, 1)[0] == 77 + is_absolute


def test_a_timeout_ends_a_read_that_nobody_answers():
    script = f"""if True:
        import struct, tensorwasm as tw
        exports = tw.instantiate({forwarding({"fd_read": "iiii"})!r}, "sim", timeout=0.2).exports
        exports.memory.write(0, struct.pack("<II", 100, 5))
        exports.fd_read(0, 0, 1, 200), print(exports.memory.read(100, 5))
        exports.fd_read(0, 0, 1, 200)"""
    read, write = os.pipe()
    os.write(write, b"hello")
    done = subprocess.run([sys.executable, "-c", script], stdin=read, capture_output=True, text=True, timeout=60)
    assert done.stdout == "b'hello'\n" and done.stderr.endswith("Trap: timeout\n")


def test_the_deadline_of_a_call_does_not_pass_to_a_later_map(device, monkeypatch):
    instance = library(device, timeout=60)
    instance.exports.add(WORDS, DATA, DATA)
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 100)
    assert instance.exports.peek.map([DATA, DATA + 4]).tolist() == [2, 3]


def test_ctrl_c_comes_out_of_a_call_with_memory_as_the_module_left_it(device):
    instance = library(device, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        instance.exports["add around the host"](WORDS, DATA)
    assert (words(instance) == counting(2)).all() and signal.getsignal(signal.SIGINT) is signal.default_int_handler
