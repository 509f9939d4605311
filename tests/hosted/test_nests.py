"""Each way into and out of a nest, against the same module with no guards."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import wasm
from tensorwasm.hosted import backend
from tensorwasm.hosted.compiling import compile_nest, why_serial
from tensorwasm.hosted.hooking import Hooking, hook
from tensorwasm.hosted.outlining import Callees, outline_site
from tensorwasm.hosted.policy import Action, Always, Profit
from tensorwasm.options import Options

N = 3000
CELL = "(i32.shl (local.get $i) (i32.const 2))"
STORE = f"(i32.store {CELL} (i32.add (i32.load {CELL}) (i32.mul (local.get $i) (local.get $i))))"
AGAIN = "(br_if $l (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))"
AT_2000 = "(i32.eq (local.get $i) (i32.const 2000))"
STEP = "(br_if $t (i32.lt_u (local.tee $s (i32.add (local.get $s) (i32.const 1))) (i32.const 40)))"
SWEEP = f"(local.set $i (i32.const 0)) (loop $l {STORE} {AGAIN})"


def module(body):
    return f"""(module (import "env" "log" (func $log (param i32))) (memory (export "memory") 1)
      {"(tag $e (param i32))" * ("throw" in body)}
      (global $g (mut i32) (i32.const 0))
      (func $put (param $i i32) {STORE})
      (func (export "f") (param $n i32) (result i32) (local $i i32) (local $s i32) {body}))"""


def run(body, offload, device, n):
    log = []

    def cells():
        return np.frombuffer(instance.memory.read(0, 1 << 16), np.int32)

    def note(number):
        log.append((number, cells().sum()))

    instance = tw.instantiate(module(body), device, {"env": {"log": note}}, offload=offload)
    try:
        result = instance.exports.f(n)
    except tw.Trap as trap:
        result = trap.kind, trap.offset
    return (result, log, cells().tolist()), instance.report()


NESTS = {
    "falls off its end": f"(loop $l {STORE} {AGAIN}) (local.get $i)",
    "has a result": f"(loop $l (result i32) {STORE} {AGAIN} (i32.mul (local.get $i) (i32.const 3)))",
    "branches out with values": f"""(i32.wrap_i64 (block $b (result i32 i64) (loop $l {STORE}
        (drop (drop (br_if $b (local.get $i) (i64.const 7) {AT_2000}))) {AGAIN})
        (i32.const 1) (i64.const 2))) i32.add""",
    "returns": f"(loop $l {STORE} (if {AT_2000} (then (return (local.get $i)))) {AGAIN}) (i32.const -1)",
    "leaves by a table": f"""(block $a (block $b (loop $l {STORE}
        (block $on (br_table $on $a $b (i32.div_u (local.get $i) (i32.const 2000)))) {AGAIN}))
        (return (i32.const -1))) (local.get $i)""",
    "sums into a local": f"""(loop $l {STORE} (local.set $s (i32.add (local.get $s) (i32.load {CELL}))) {AGAIN})
        (local.get $s)""",
    "calls a function": f"(loop $l (call $put (local.get $i)) {AGAIN}) (local.get $i)",
    "logs on a rare path": f"(loop $l {STORE} (if {AT_2000} (then (call $log (local.get $i)))) {AGAIN}) (local.get $i)",
    "throws": f"""(block $b (result i32) (try_table (catch $e $b)
        (loop $l {STORE} (if {AT_2000} (then (throw $e (local.get $i)))) {AGAIN})) (i32.const -1))""",
    "traps": f"(loop $l {STORE} (if {AT_2000} (then unreachable)) {AGAIN}) (local.get $i)",
    "is a time loop": f"""(loop $t {SWEEP} (global.set $g (i32.add (global.get $g) (i32.load (i32.const 8)))) {STEP})
        (global.get $g)""",
    "reports its progress": f"""(loop $t {SWEEP}
        (if (i32.eq (i32.rem_u (local.get $s) (i32.const 10)) (i32.const 9)) (then (call $log (local.get $s))))
        {STEP}) (local.get $s)""",
}


@pytest.mark.parametrize("name", NESTS)
def test_an_offloaded_nest_does_what_the_cpu_does(device, name):
    outcome, report = run(NESTS[name], "always", device, N)
    assert outcome == run(NESTS[name], "never", device, N)[0]
    assert report["nests"][0]["device_runs"] and report["launches"]


def test_a_nest_that_runs_off_the_end_of_memory_stores_all_that_comes_before(device):
    outcome, _ = run(NESTS["falls off its end"], "always", device, 20_000)
    assert outcome == run(NESTS["falls off its end"], "never", device, 20_000)[0]
    assert outcome[0][0] == "out of bounds memory access" and outcome[2][-1] == 16383**2


def test_a_time_loop_is_one_run_with_one_upload(device):
    _, report = run(NESTS["is a time loop"], "always", device, N)
    assert [nest["device_runs"] for nest in report["nests"]] == [1] and report["bytes_to_device"] <= 1 << 16


@pytest.mark.parametrize(("pace", "device_runs"), [(1e-9, 0), (1.0, 1)])
def test_a_time_loop_that_falls_behind_the_cpu_is_given_up(monkeypatch, pace, device_runs):
    monkeypatch.setattr(Always, "pace", lambda self, site: pace)
    monkeypatch.setattr(backend, "_GRACE_SECONDS", 1e-4)
    outcome, report = run(NESTS["is a time loop"], "always", "sim", N)
    assert outcome == run(NESTS["is a time loop"], "never", "sim", N)[0]
    outer = min(report["nests"], key=lambda nest: nest["offset"])
    assert outer["device_runs"] == device_runs and ("fell behind" in outer["why"]) == (not device_runs)


RECURRENCE = f"""(loop $l (i32.store {CELL} (local.tee $s (i32.add (i32.mul (local.get $s) (local.get $s))
    (i32.const 3)))) {AGAIN}) (local.get $s)"""


def test_the_report_says_why_a_nest_stayed(device):
    outcome, report = run(RECURRENCE, "always", device, N)
    assert outcome == run(RECURRENCE, "never", device, N)[0] and not report["launches"]
    (nest,) = report["nests"]
    assert (nest["device_runs"], nest["cpu_runs"]) == (0, 1) and "from the one before" in nest["why"]


@pytest.mark.parametrize(("name", "may_end_early"), [("falls off its end", False), ("returns", True)])
def test_a_count_is_only_a_limit_where_there_is_another_way_out(name, may_end_early):
    _, hooked = hook(wasm.load(module(NESTS[name])), Hooking())
    assert [site.may_end_early for site in hooked.sites] == [may_end_early]


@pytest.mark.parametrize(("name", "short", "long"), [("falls off its end", 1000, 60_000), ("calls a function", 15, 30)])
def test_a_short_loop_never_calls_the_host(monkeypatch, name, short, long):
    arrivals = []
    monkeypatch.setattr(Profit, "decide", lambda self, arrival: arrivals.append(arrival) or Action.STAY)
    source = module(NESTS[name]).replace('"memory") 1', '"memory") 4')
    exports = tw.instantiate(source, "sim", {"env": {"log": print}}).exports
    assert [exports.f(short) for _ in range(20)] == [short] * 20 and not arrivals
    assert exports.f(long) == long and arrivals


@pytest.mark.parametrize(("name", "is_parallel"), [("calls a function", True), ("is a time loop", False)])
def test_a_loop_is_judged_alone_as_it_is_in_a_compile(name, is_parallel):
    loaded = wasm.load(module(NESTS[name]))
    site = hook(loaded, Hooking())[1].sites[0]
    outline = outline_site(Callees(loaded, allows_relaxed=False), site, site.relations)
    assert compile_nest(outline, site, Options()).is_parallel == is_parallel
    assert why_serial(outline, site, Options()).startswith("it stays serial") != is_parallel
