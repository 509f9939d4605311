"""The host runs the arithmetic around a call's requests, so that it needs no launch of its own."""

import functools
import itertools

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.abi.host_programs import HostProgram, evaluator
from tensorwasm.runtime.sim_device import SimModule

from ..workloads.check import CASES, compiled

WORDS = 256
COUNT_UP = f"""(local.set $i (i32.const 0))
  (loop $next
    (i32.store (local.get $i) (i32.add (i32.load (local.get $i)) (i32.const 1)))
    (br_if $next (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 4))) (i32.const {4 * WORDS}))))"""
SIGNED = [f"{kind}_{sign}" for kind in ("div", "rem", "shr") for sign in "su"]
COMPARISONS = ["eq", "ne", *(f"{kind}_{sign}" for kind in ("lt", "le", "gt", "ge") for sign in "su")]
A, B = "(local.get $a)", "(local.get $b)"


def formulas(t):
    yield from (f"({t}.{kind} {A} {B})" for kind in ("add", "sub", "mul", "and", "or", "xor", "shl", *SIGNED))
    yield from (f"(select ({t}.const 1) ({t}.const 2) ({t}.{kind} {A} {B}))" for kind in COMPARISONS)
    yield from (f"(select {A} {B} ({t}.{kind} {A} {B}))" for kind in ("lt_s", "lt_u", "gt_s", "gt_u"))
    yield from (f"({t}.extend{bits}_s {A})" for bits in (8, 16, 32) if bits < int(t[1:]))
    yield from (f"(i64.extend_i32_{sign} (i32.wrap_i64 {A}))" for sign in "su" if t == "i64")


def requested(run, *args):
    """A prologue's results, and the trip count of each loop that it asks for."""
    trips = []
    return run([*args, 65536], lambda _, args: trips.append(args[1]) or args[1]), trips


def words(instance, count=WORDS):
    return np.frombuffer(instance.memory.read(0, 4 * count), np.uint32).tolist()


def counting(body, params=""):
    wat = f'(module (memory 1) (func (export "f") {params} (local $i i32) {body}))'
    return tw.compile(wat).instantiate(device="sim")


@pytest.mark.parametrize("t", ["i32", "i64"])
def test_the_host_computes_what_wasmtime_does(t):
    """Only if it does is the loop requested at once."""
    top, texts = 1 << int(t[1:]) - 1, list(formulas(t))
    params = f"(param $a {t}) (param $b {t})"
    plain = "".join(f'(func (export "{n}") {params} (result {t}) {text})' for n, text in enumerate(texts))
    reference = tw.compile(f"(module {plain})").instantiate(device="wasmtime")
    guarded = "".join(
        f'(func (export "{n}") {params} (param $c {t}) (local $i i32) (if ({t}.eq {text} (local.get $c)) '
        f"(then {COUNT_UP})))"
        for n, text in enumerate(texts)
    )
    functions = tw.compile(f"(module (memory 1) {guarded})").manifest.exported_functions()
    for n, text in enumerate(texts):
        run = evaluator(functions[str(n)].prologue)
        for a, b in itertools.product([0, 1, 7, 65, 0x8080, top - 1, top, 2 * top - 7, 2 * top - 1], repeat=2):
            try:
                c = reference.exports[str(n)](a, b) % (2 * top)
            except tw.Trap:
                assert requested(run, a, b, 0) == (None, []), (text, a, b)
                continue
            assert requested(run, a, b, c) == ((), [WORDS]), (text, a, b)
            assert requested(run, a, b, c ^ 1)[1] == [], (text, a, b)


@pytest.mark.parametrize(("n", "launches"), [(4096, 1), (4099, 2), (9, 1), (0, 1)])
def test_saxpy_is_one_launch_and_another_for_a_remainder(n, launches):
    instance = compiled(CASES["saxpy"]).instantiate(device="sim")
    x, y = np.arange(4100, dtype=np.float32), np.ones(4100, np.float32)
    instance.exports.saxpy(n, 2.0, x, y)
    assert y.tolist() == [1 + 2 * i * (i < n) for i in range(4100)]
    assert instance.stats.launches == launches


def test_a_reduction_starts_afresh_in_each_call():
    instance = compiled(CASES["sum_and_max"]).instantiate(device="sim")
    for values in (np.arange(1001, dtype=np.int32), np.arange(-2000, -999, dtype=np.int32)):
        most = np.zeros(1, np.int32)
        assert (instance.exports.sum_and_max(1001, values, most), most[0]) == (values.sum(), values.max())
        assert instance.stats.launches == 2


SWEEP = """(local.set $i (i32.const 0))
  (loop $next
    (i32.store (i32.add (local.get $a) (local.get $i))
      (i32.add (i32.load (i32.add (local.get $b) (local.get $i))) (local.get $steps)))
    (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 4))) (local.get $size))))"""


@pytest.mark.parametrize(
    ("steps", "shrink", "mark", "launches", "waits"),
    [(3, 0, 0, 3, 1), (3, 0, 7, 4, 1), (100, 1, 0, 100, 1), (100, 1, 7, 101, 1), (200, 0, 7, 205, 6)],
)
def test_a_prologue_goes_round_a_time_loop_and_the_entry_catches_up(steps, shrink, mark, launches, waits):
    """The sweeps swap their arrays, and may shrink. Many equal ones are left to the entry, and so to a graph."""
    body = f"""(loop $step {SWEEP}
        (local.get $a) (local.set $a (local.get $b)) (local.set $b)
        (local.set $size (i32.sub (local.get $size) (i32.const {4 * shrink})))
        (br_if $step (local.tee $steps (i32.sub (local.get $steps) (i32.const 1)))))
      (if (i32.const {mark})
        (then (i32.store (i32.const {8 * WORDS}) (i32.add (local.get $size) (i32.const {mark})))))"""
    instance = counting(body, "(param $steps i32) (param $size i32) (param $a i32) (param $b i32)")
    instance.exports.f(steps, 4 * WORDS, 0, 4 * WORDS)
    a, b = expected = np.zeros((2, WORDS), np.uint32)
    for step in range(steps):
        a[: WORDS - step * shrink] = b[: WORDS - step * shrink] + (steps - step)
        a, b = b, a
    last = mark and mark + 4 * (WORDS - steps * shrink)
    assert words(instance, 2 * WORDS + 1) == [*expected.ravel().tolist(), last]
    assert (instance.stats.launches, instance.stats.waits) == (launches, waits)


def test_a_host_program_that_goes_round_without_a_request_leaves():
    assert evaluator(HostProgram(0, (("repeat_if 1 0",),)))([]) is None
    with pytest.raises(tw.InvalidModule, match="does not repeat a loop"):
        evaluator(HostProgram(0, (("repeat_if 1 1",), ("return",))))


def test_long_paths_that_are_not_taken_cost_no_launch():
    mixing = "(local.set $x (i32.xor (i32.mul (local.get $x) (i32.const 3)) (i32.const 5)))" * 200
    body = f"(if (local.get $x) (then {mixing}) (else {mixing})) (if (local.get $x) (then {COUNT_UP}))"
    instance = counting(body, "(param $x i32)")
    instance.exports.f(1)
    assert (words(instance), instance.stats.launches) == ([1] * WORDS, 1)


def test_a_store_before_the_loop_happens_once_and_first():
    instance = counting(f"(i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 5))) {COUNT_UP}")
    instance.exports.f()
    assert words(instance, 2) == [6, 1]


@pytest.mark.parametrize("access", ["(i32.store offset=2 {} (i32.const 0))", "(drop (i32.load offset=2 {}))"])
def test_the_host_goes_past_an_access_between_two_loops_unless_it_traps(access):
    instance = counting(f"{COUNT_UP} {access.format('(local.get $at)')} {COUNT_UP}", "(param $at i32)")
    instance.exports.f(65536 - 6)
    assert (words(instance), instance.stats.waits) == ([2] * WORDS, 1)
    with pytest.raises(tw.Trap, match="out of bounds"):
        instance.exports.f(65536 - 5)
    assert words(instance) == [3] * WORDS


@pytest.mark.parametrize(("trips", "waits"), [(3, 1), (40, 2)])
def test_the_host_leaves_a_long_serial_loop_to_the_entry(trips, waits):
    serial = """(loop $serial (i32.store (i32.const 0) (i32.add (i32.mul (i32.load (i32.const 0)) (local.get $n))
          (i32.const 1)))
        (br_if $serial (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))"""
    instance = counting(f"{serial} {COUNT_UP}", "(param $n i32)")
    instance.exports.f(trips)
    first = functools.reduce(lambda value, n: (value * n + 1) % 2**32, range(trips, 0, -1), 0)
    assert (words(instance, 2), instance.stats.waits) == ([first + 1, 1], waits)


def test_a_trap_after_the_loop_comes_after_its_stores():
    instance = counting(f"{COUNT_UP} (drop (i32.div_u (i32.const 1) (local.get $d)))", "(param $d i32)")
    with pytest.raises(tw.Trap, match="divide by zero"):
        instance.exports.f(0)
    instance.exports.f(1)
    assert (words(instance), instance.stats.launches) == ([2] * WORDS, 1)


def test_serial_code_that_is_queued_behind_a_trap_does_not_run(monkeypatch):
    instance = counting(f"{COUNT_UP} (i32.store (local.get $at) (i32.const 9))", "(param $at i32)")
    record, queue = instance.machine._context.record, SimModule.queue
    kernels = {entry.name for request in instance.machine._manifest.requests for entry in request.entries}

    def trapping(module, entry, *rest):
        queue(module, entry, *rest)
        if entry in kernels:
            record.write(0, b"\1")

    with monkeypatch.context() as patch, pytest.raises(tw.Trap):
        patch.setattr(SimModule, "queue", trapping)
        instance.exports.f(0)
    assert words(instance, 2) == [1, 1]
    instance.exports.f(0)
    assert words(instance, 2) == [9, 2]
