"""Host functions that are written in Python."""

import gc
import struct
import threading
import time
import weakref

import numpy as np
import pytest

import tensorwasm as tw

from .conftest import compiled_only

pytestmark = pytest.mark.filterwarnings("ignore:a call of these imports", "ignore:.* is serial")

TYPES = "i32 i64 f32 f64 v128 funcref externref"
VALUES = f"""(module
  (import "env" "pass" (func $pass (param {TYPES}) (result {TYPES})))
  (func (export "f") (param {TYPES}) (result {TYPES})
    (call $pass {" ".join(f"(local.get {i})" for i in range(7))})))"""

MODULE = """(module
  (import "env" "host" (func $host (param i32) (result i32)))
  (import "env" "pair" (func $pair (result i32 f32)))
  (memory (export "memory") 1)
  (global $calls (export "calls") (mut i32) (i32.const 0))
  (table funcref (elem $host $depth))
  (export "itself" (func $host))
  (func (export "once") (param i32) (result i32) (i32.add (call $host (local.get 0)) (local.get 0)))
  (func (export "pair") (result i32 f32) (call $pair))
  (func (export "indirect") (param i32 i32) (result i32)
    (call_indirect (param i32) (result i32) (local.get 1) (local.get 0)))
  (func (export "tail") (param i32) (result i32) (return_call $host (local.get 0)))
  (func (export "load after") (param i32) (result i32)
    (i32.store (local.get 0) (i32.const 1))
    (global.set $calls (i32.const 1))
    (i32.add (i32.load (call $host (local.get 0))) (global.get $calls)))
  (func (export "only passes") (param i32) (result i32) (drop (call $host (local.get 0))) (i32.load (local.get 0)))
  (func (export "share") (param i32 i32) (result i32) (i32.div_u (local.get 0) (local.get 1)))
  (func (export "spin") (loop (br 0)))
  (func (export "ask for ever") (loop (drop (call $host (i32.const 0))) (br 0)))
  ;; Adds n * n, ..., 2 * 2, 1 * 1 to what the host says of `then`.
  (func $depth (export "depth") (param $n i32) (param $then i32) (result i32)
    (if (result i32) (local.get $n)
      (then (i32.add
        (i32.mul (local.get $n) (local.get $n))
        (call $depth (i32.sub (local.get $n) (i32.const 1)) (local.get $then))))
      (else (call $host (local.get $then))))))"""


@pytest.fixture
def serving(start):
    return lambda host, **options: start(MODULE, {"env": {"host": host}}, **options)


@compiled_only
def test_values_of_every_type_cross_both_ways(start):
    seen, other = [], object()

    def change(*args):
        seen.extend(args)
        return 2**32 - 2, -(2**63), 0.1, 0.1, args[4][::-1], None if args[5] else f, other

    f = start(VALUES, {"env": {"pass": change}}).exports.f
    args = [-1, -(2**40), 1.5, -0.0, bytes(range(16)), None, "text"]
    assert f(*args) == (-2, -(2**63), np.float32(0.1), 0.1, bytes(range(16))[::-1], f, other)
    assert seen == args and [type(arg) for arg in seen[:4]] == [int, int, float, float]
    assert f(*args[:5], f, None)[5] is None and seen[-2:] == [f, None]


def test_a_hundred_arguments_and_results_fit(start):
    types, args = "i64 " * 100, " ".join(f"(i64.const {i})" for i in range(100))
    source = f"""(module (import "a" "in" (func (param {types}))) (import "a" "out" (func (result {types})))
      (func (export "f") (call 0 {args}) (call 0 (call 1))))"""
    seen = []
    start(source, {"a": {"in": lambda *args: seen.append(args), "out": lambda: tuple(range(100, 200))}}).exports.f()
    assert seen == [tuple(range(100)), tuple(range(100, 200))]


def test_an_import_is_reached_by_every_kind_of_call(serving):
    exports = serving(lambda x: 10 * x).exports
    assert (exports.once(2), exports.indirect(0, 3), exports.tail(4), exports.itself(5)) == (22, 30, 40, 50)
    assert exports.depth(100, 7) == 338350 + 70


@pytest.mark.parametrize(
    ("name", "result", "message"),
    [
        ("host", None, r"env.host\(i32\) -> \(i32\) returned a wrong result: an i32 is an integer, not None"),
        ("host", 1.5, "an i32 is an integer, not 1.5"),
        ("host", 2**32, "does not fit in an i32"),
        ("pair", 1, "env.pair.* 2 results are a tuple of 2, not 1"),
        ("pair", (1, 2, 3), "2 results are a tuple of 2"),
        ("pair", (1, "x"), "an f32 is a number"),
    ],
)
def test_a_wrong_result_is_named(start, name, result, message):
    exports = start(MODULE, {"env": {name: lambda *_: result}}).exports
    with pytest.raises(tw.UsageError, match=message):
        exports.once(1) if name == "host" else exports.pair()


def test_only_a_callable_can_be_supplied_and_never_for_a_custom_op(start):
    with pytest.raises(tw.UsageError, match=r"env.host is a function: supply a callable, not 3"):
        start(MODULE, {"env": {"host": 3}})
    with pytest.raises(tw.UsageError, match=r"tensorwasm.barrier is a custom op"):
        start('(module (import "tensorwasm" "barrier" (func)))', {"tensorwasm": {"barrier": print}})


def test_the_code_after_a_call_sees_what_the_host_has_changed(serving):
    def host(address):
        assert instance.memory.read(address, 4) == struct.pack("<i", 1)
        moved = instance.memory.grow(300) * 65536 + 8
        instance.memory.write(moved, struct.pack("<i", 40))
        instance.exports.calls.value += 1
        return moved

    instance = serving(host)
    assert instance.exports["load after"](16) == 42


def test_an_array_that_only_the_host_writes_is_copied_back_and_is_not_in_the_way_of_growth(serving):
    def host(address):
        memory = tw.caller().memory
        assert address >= memory.size and memory.grow(2) == 1
        memory.write(address, np.frombuffer(memory.read(address, 12), np.int32)[::-1])
        return 0

    assert serving(host).exports["only passes"](x := np.int32([1, 2, 3])) == 3
    assert x.tolist() == [3, 2, 1]


@pytest.mark.parametrize("error", [KeyError("mine"), tw.Trap("mine", block=(1, 2, 3)), KeyboardInterrupt()])
def test_its_exception_comes_out_of_the_call_and_the_instance_goes_on(serving, error):
    def host(x):
        if x == 13:
            raise error
        return x

    exports, fields = serving(host).exports, dict(vars(error))
    with pytest.raises(type(error)) as raised:
        exports.depth(5, 13)
    assert raised.value is error and vars(error) == fields
    assert exports.depth(3, 1) == 15


def test_stores_before_its_exception_are_copied_back(serving):
    with pytest.raises(ZeroDivisionError):
        serving(lambda _: 1 // 0).exports["load after"](x := np.int32([7, 7]))
    assert x.tolist() == [1, 7]


def test_it_can_call_the_export_that_is_waiting_for_it(serving):
    exports = serving(lambda then: then and exports.depth(then + 2, then - 1) + exports.share(then, 1)).exports
    squares = np.cumsum(np.arange(40) ** 2)
    assert exports.depth(30, 9) == squares[30] + squares[3:12].sum() + 45


def test_it_can_map_pass_arrays_and_catch_a_trap(serving):
    def host(x):
        if x >= 65536:
            return x
        with pytest.raises(tw.Trap, match="divide by zero"):
            exports.share(1, 0)
        assert exports["load after"](array := np.int32([0])) == 2 and array[0] == 1
        return exports.share.map([x, 2 * x], 2).sum()

    exports = serving(host).exports
    assert exports.depth(3, 10) == 14 + 15


def test_endless_calls_back_and_forth_are_an_error_and_no_crash(serving):
    exports = serving(lambda x: x and exports.once(x)).exports
    with pytest.raises(RecursionError):
        exports.once(1)
    assert exports.once(0) == 0


def test_it_runs_on_the_callers_thread(serving):
    threads = []
    serving(lambda _: threads.append(threading.current_thread()) or 0).exports.once(0)
    assert threads == [threading.current_thread()]
    with pytest.raises(tw.UsageError, match="none is running"):
        tw.caller()


def test_it_cannot_close_its_instance(serving):
    instance = serving(lambda _: instance.close())
    with pytest.raises(tw.UsageError, match="cannot close the instance"):
        instance.exports.once(0)
    assert instance.exports.share(6, 2) == 3


def test_an_instance_that_has_called_the_host_is_freed_without_the_collector(serving):
    instance = serving(abs)
    instance.exports.once(1)
    memory = weakref.ref(instance.memory.store)
    gc.disable()
    try:
        del instance
        assert memory() is None
    finally:
        gc.enable()


def test_start_up_code_reaches_the_host_and_the_host_its_memory(start):
    source = """(module (import "env" "note" (func $note (param i32))) (memory 1) (data (i32.const 0) "ab")
      (func $start (call $note (i32.const 0))) (start $start)
      (func (export "_initialize") (call $note (i32.const 1))))"""
    seen = []
    start(source, {"env": {"note": lambda address: seen.append(tw.caller().memory.read(address, 1))}})
    assert seen == [b"a", b"b"]


def test_a_map_or_launch_that_reaches_it_traps(start):
    seen = []
    with pytest.raises(tw.Trap, match=r"unresolved import env.host"):
        start(MODULE, {"env": {"host": seen.append}}).exports.once.map([1, 2])
    source = """(module (import "tensorwasm" "thread_id.x" (func $id (result i32))) (import "env" "log" (func $log))
      (func $maybe (export "call") (param i32) (if (i32.eq (local.get 0) (i32.const 3)) (then (call $log))))
      (func (export "kernel") (call $maybe (call $id))))"""
    with pytest.warns(tw.TensorWasmWarning, match="a kernel cannot call the host.*: env.log"):
        tw.compile(source)
    exports = start(source, {"env": {"log": lambda: seen.append("log")}}).exports
    exports.kernel[1, 3]()
    with pytest.raises(tw.Trap, match=r"unresolved import env.log") as trap:
        exports.kernel[1, 4]()
    exports.call(3)
    assert trap.value.thread == (3, 0, 0) and seen == ["log"]


@pytest.mark.parametrize("how", ["sleeps", "spins", "is called for ever"])
def test_its_time_counts_towards_the_timeout(serving, how):
    def host(x):
        if how == "sleeps":
            time.sleep(0.4)
        elif how == "spins":
            exports.spin()
        return 0

    exports = serving(host, timeout=0.3).exports
    with pytest.raises(tw.Trap, match="timeout"):
        exports["ask for ever"]() if how == "is called for ever" else exports.once(1)
    assert exports.share(6, 2) == 3
