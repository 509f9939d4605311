"""`tensorwasm profile`, on C whose lines say what each loop is."""

import json
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from tensorwasm.abi import costs
from tensorwasm.profiling.advice import advise
from tensorwasm.runtime.costs.cost_model import Limit

from .. import tools

SAMPLES = Path(__file__).parents[2] / "wat_samples"
SOURCE = """\
#define EXPORT(name) __attribute__((export_name(#name))) name
__attribute__((noinline)) static unsigned churn(unsigned x, int n) {
    for (int i = 0; i < n; i++) x = x * x + i;  // recurrence
    return x;
}
unsigned EXPORT(both)(int n, float *x) {
    for (int i = 0; i < n; i++) x[i] = 2 * x[i] + 1;  // map
    return churn(n, n);
}
void EXPORT(gather)(int n, const float *x, float *y) {
    for (int i = 0; i < n; i++) y[i] = x[32 * i] + x[32 * i + 16];  // strided
}
void EXPORT(steps)(int rounds, int n, unsigned *x) {
    unsigned seed = 1;
    for (int round = 0; round < rounds; round++, seed = seed * seed + x[0])  // rounds
        for (int i = 0; i < n; i++) x[i] += seed;  // step
}
static unsigned table[1 << 14];
int count = 1 << 14;
__attribute__((import_module("wasi_snapshot_preview1"), import_name("proc_exit"))) void leave(int);
void EXPORT(_start)(void) {
    for (int i = 0, n = count; i < n; i++) table[i] = churn(i, 100);  // table
    unsigned x = 0;
    for (int i = 0; i < 40 * count; i++) x = x * x + table[i % count];  // fold
    leave(x == 5 ? 1 : 7);
}
"""


def line(word):
    return f"m.c:{next(n for n, text in enumerate(SOURCE.splitlines(), 1) if text.endswith(word))}"


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    (folder / "m.c").write_text(SOURCE)
    flags = ["--target=wasm32", "-O2", "-g", "-nostdlib", "-Wl,--no-entry"]
    subprocess.run([tools.require_program("clang-19"), *flags, "m.c", "-o", "m.wasm"], cwd=folder, check=True)
    return folder / "m.wasm"


def profile(cli, words, status=0):
    done = cli(f"profile --json --device sim {words}")
    assert done.status == status, done.err
    report = json.loads(done.out)
    return report, {loop["source"]: loop for loop in report["loops"]}


def test_a_serial_loop_is_named_first_with_its_reason(cli, module):
    report, loops = profile(cli, f"{module} both 100000 f32:100000")
    serial, parallel = loops[line("recurrence")], loops[line("map")]
    assert report["estimated"] is True and report["loops"][0] is serial
    assert (serial["where"], serial["limit"], parallel["where"]) == ("one GPU thread", "serial code", "GPU")
    assert "from the one before" in serial["remark"] and "index" in serial["advice"]
    assert serial["seconds"] > 0.9 * report["seconds"] and serial["seconds"] > serial["wasmtime_seconds"] > 0
    assert sum(loop["seconds"] for loop in loops.values()) == pytest.approx(report["seconds"], rel=0.05)
    assert report["copy_seconds"] >= 2 * 400_000 / costs.A100.copy_bytes_per_second


def test_the_text_calls_it_an_estimate(cli, module):
    out = cli(f"profile --device sim --arch sm_90 {module} both 50000 f32:50000").out
    assert "estimated for an H100, not measured" in out and f"{line('recurrence')}: it stays serial" in out


def test_scattered_loads_are_pointed_out(cli, module):
    _, loops = profile(cli, f"{module} gather 200000 f32:6400000:zeros f32:200000:zeros")
    assert "neighbouring addresses" in loops[line("strided")]["advice"]


def test_many_small_launches_are_blamed_on_the_loop_around_them(cli, module):
    report, _ = profile(cli, f"{module} steps 50 1000 u32:1000")
    first = report["loops"][0]
    assert (first["source"], first["limit"]) == (line("step"), "launch overhead") and first["launches"] >= 50
    assert f"the loop around it at {line('rounds')}" in first["advice"]


@pytest.mark.parametrize(
    "words",
    [
        "block_sum.wat block_sum 1000 f32:1000 f32:4:zeros --grid 4 --block 256",
        "smoothstep.wat smoothstep f32:5000 0 2 --map",
    ],
)
def test_a_launch_or_map_is_one_row(cli, words):
    report, _ = profile(cli, f"{SAMPLES}/{words}")
    (row,) = report["loops"]
    assert row["source"].startswith(f"{words.split()[1]} at 0x") and row["launches"] == 1
    assert row["seconds"] == pytest.approx(report["seconds"]) and row["limit"] == "launch overhead"


def test_a_whole_program_has_loops_on_both_sides_and_a_trace(cli, module):
    report, loops = profile(cli, f"--exec --offload always --trace t.json {module}", status=7)
    table, fold = loops[line("table")], loops[line("fold")]
    assert (table["where"], fold["where"], fold["limit"]) == ("GPU", "CPU", "the CPU")
    assert "from the one before" in fold["remark"] and line("recurrence") not in loops
    assert table["wasmtime_seconds"] + fold["wasmtime_seconds"] == pytest.approx(report["wasmtime_seconds"], rel=0.05)

    events = json.loads(Path("t.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    slices = [event for event in events if event["ph"] == "X"]
    seen = {(tracks[event["tid"]], event["name"]) for event in slices}
    assert {("kernels", line("table")), ("copies", "download"), ("CPU", line("fold"))} <= seen
    assert slices[-1]["ts"] + slices[-1]["dur"] == pytest.approx(1e6 * report["seconds"])


def test_a_serial_loop_of_a_short_program_is_not_told_to_run_for_longer(cli, module):
    _, loops = profile(cli, f"--exec {module}", status=7)
    assert "from the one before" in loops[line("fold")]["remark"] and {loop["where"] for loop in loops.values()} == {
        "CPU"
    }
    assert loops[line("table")]["remark"].startswith("it is parallel, but") and line("recurrence") not in loops


def test_a_loop_with_no_debug_information_has_both_its_times(cli):
    report, _ = profile(cli, f"{SAMPLES}/vector_add.wat add 100000 f32:100000 f32:100000 f32:100000")
    first = report["loops"][0]
    assert first["source"].startswith("add at 0x") and first["wasmtime_seconds"] > 0.9 * report["wasmtime_seconds"]


def test_a_matmul_has_a_row_of_its_own(cli):
    report, _ = profile(cli, f"{SAMPLES}/dense_layer.wat dense 40 40 40 f16:40x40 f16:40x40 f32:40x40")
    assert sorted(loop["remark"] for loop in report["loops"]) == ["it is a matrix product", "it is parallel"]


POWERS = """\
float a[64][64], b[64][64], c[64][64];
int rounds = 4;
__attribute__((export_name("_start"))) void start(void) {
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 64; i++)
            for (int j = 0; j < 64; j++) {
                float sum = 0;
                for (int k = 0; k < 64; k++) sum += a[i][k] * b[k][j];
                c[i][j] = sum;
            }
        __builtin_memcpy(a, c, sizeof a);
    }
}
"""


def test_a_product_in_a_serial_loop_of_a_program_is_called_one(cli):
    Path("m.c").write_text(POWERS)
    _, loops = profile(cli, "--exec --offload always --cflags=-DROUNDS=rounds m.c")
    assert loops["m.c:4"]["remark"].startswith("it runs in order")
    assert loops["m.c:5"]["remark"].startswith("it is a product of f32 matrices")


def test_the_copies_of_an_unrolled_loop_share_a_row(cli):
    Path("m.c").write_text(POWERS.replace("    for (int round", '    _Pragma("unroll") for (int round'))
    report, _ = profile(cli, "--exec --offload always --cflags=-DROUNDS=2 m.c")
    assert [loop["source"] for loop in report["loops"]].count("m.c:11") == 1


def test_each_limit_has_advice():
    assert all(advise(limit, "it is parallel", None, []) for limit in get_args(Limit))


APPENDS = """(module
  (import "wasi_snapshot_preview1" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 1) (data (i32.const 0) "\\10\\00\\00\\00\\02\\00\\00\\00log")
  (func (export "_start")
    (drop (call $open (i32.const 3) (i32.const 0) (i32.const 8) (i32.const 3) (i32.const 1) (i64.const 64) (i64.const 0)
      (i32.const 1) (i32.const 32)))
    (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 36)))
    (drop (call $write (i32.load (i32.const 32)) (i32.const 0) (i32.const 1) (i32.const 36)))
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 36)))))"""


def test_a_program_reads_writes_and_prints_once(tmp_path):
    (tmp_path / "app.wat").write_text(APPENDS)
    command = [sys.executable, "-m", "tensorwasm", "profile", "--exec", "--json", "--dir", ".", "app.wat"]
    done = subprocess.run(command, input="hi", cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (tmp_path / "log").read_text() == done.stderr == "hi" and json.loads(done.stdout)["estimated"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("m.wat square 2 --device wasmtime", 2, "choose the device cuda or sim"),
        ("m.wat square 2 --trace nowhere/t.json", 2, "cannot write the trace"),
        ("m.wat square 2 --trace m.wat", 2, "m.wat"),
        ("m.wat copy 70000 0", 1, "out of bounds"),
    ],
)
def test_what_cannot_be_profiled_has_a_clear_message(cli, words, status, message):
    done = cli(f"profile {words}")
    assert (done.status, done.out) == (status, "") and message in done.err
