"""Extreme modules compile without recursing or hanging, and one past a stated limit is refused at once."""

import time

import pytest

import tensorwasm as tw

from ..modules import instantiate, module

X = "(local.get 0)"
INCREMENT = f"(local.set 0 (i32.add {X} (i32.const 1)))"


def function(body, locals_=0):
    return module(f'(func (export "f") (param i32) (result i32) (local {"i32 " * locals_}) {body})')


def test_20000_nested_blocks(device):
    wat = function(f"{'block ' * 20_000} {X} br_if 19999 {INCREMENT} {'end ' * 20_000} {X}")
    f = instantiate(wat, device).exports.f
    assert [f(0), f(5)] == [1, 5]


@pytest.mark.no_assemble
@pytest.mark.parametrize(
    ("opening", "closing", "results"),
    [
        (f"{X} if {INCREMENT} ", "end ", [0, 0, 1501]),
        ("loop ", f"{INCREMENT} {X} i32.eqz br_if 0 end ", [1500, 1500, 1501]),
    ],
    ids=["if", "loop"],
)
def test_nesting_deeper_than_pythons_stack(opening, closing, results):
    f = instantiate(function(opening * 1500 + closing * 1500 + X), "sim").exports.f
    assert [f(0), f(-3), f(1)] == results


def test_a_long_chain_of_values(device):
    f = instantiate(function(X + f"{X} i32.xor i32.const 3 i32.mul " * 1100), device).exports.f
    expected = 5
    for _ in range(1100):
        expected = (expected ^ 5) * 3 % 2**32
    assert f(5) % 2**32 == expected


def test_a_long_chain_of_calls(device):
    chain = "".join(f"(func $f{n} (param i32) (result i32) (i32.add (call $f{n + 1} {X}) {X}))" for n in range(1500))
    wat = module(f'{chain} (func $f1500 (param i32) (result i32) {X}) (export "f" (func $f0))')
    assert instantiate(wat, device).exports.f(2) == 3002


def doubling(leaf):
    """Forty levels, each of which calls the next twice unless its argument is 0."""
    levels = "".join(
        f"""(func $f{n} (param i32) (result i32)
              (if (result i32) {X}
                (then (i32.add
                  (call $f{n + 1} (i32.sub {X} (i32.const 1)))
                  (call $f{n + 1} (i32.sub {X} (i32.const 1)))))
                (else (i32.const 1))))"""
        for n in range(40)
    )
    return module(f'{levels} (func $f40 (param i32) (result i32) {leaf}) (export "f" (func $f0))')


def test_40_levels_of_doubling_calls(device):
    program = tw.compile(doubling(X))
    assert len(program.ptx) < 500_000
    assert program.instantiate(device=device).exports.f(12) == 4096


def test_50000_locals(device):
    body = "".join(f"(local.set {n} (i32.add (local.get {n - 1000}) (i32.const 1)))" for n in range(1000, 50_000, 1000))
    wat = function(f"{body} (i32.add (local.get 49000) (local.get 49999))", locals_=49_999)
    assert instantiate(wat, device).exports.f(1) == 50


def locals_set_on_branches(count, are_live):
    """Each is read at once, or after all the branches."""
    sets = [f"{X} if {X} local.set {n} end " for n in range(1, count + 1)]
    adds = [f"local.get {n} i32.add " for n in range(1, count + 1)]
    return function(X + "".join(sets + adds if are_live else map(str.__add__, sets, adds)), locals_=count)


@pytest.mark.no_assemble
def test_only_live_locals_count_towards_their_limit(monkeypatch):
    monkeypatch.setattr("tensorwasm.frontend.control.LIVE_LOCALS", 20_000)
    for count, are_live in ((100, False), (50, True)):
        assert instantiate(locals_set_on_branches(count, are_live), "sim").exports.f(2) == 2 + 2 * count
    with pytest.raises(tw.Unsupported, match="limit of 20,000"):
        tw.compile(locals_set_on_branches(100, True))


def many_parameters(type_, count):
    results = "".join(f"(local.get {n})" for n in reversed(range(count)))
    return module(f'(func (export "f") (param {f"{type_} " * count}) (result {f"{type_} " * count}) {results})')


def test_1000_parameters_and_results(device):
    assert instantiate(many_parameters("i32", 1000), device).exports.f(*range(1000)) == tuple(reversed(range(1000)))


REFUSALS = {
    "size": (lambda: b"\0asm\1\0\0\0" + bytes(64 << 20), tw.Unsupported, "limit is 64 MiB"),
    "nesting": (lambda: function("block " * 100_001 + "end " * 100_001 + X), tw.Unsupported, "limit of 100,000"),
    "locals": (lambda: function(X, locals_=50_000), tw.InvalidModule, "too many locals"),
    "live_locals": (lambda: locals_set_on_branches(5000, True), tw.Unsupported, "limit of 10,000,000"),
    "parameters": (lambda: many_parameters("i32", 1001), tw.InvalidModule, "params size is out of bounds"),
    "parameter_bytes": (lambda: many_parameters("v128", 300), tw.Unsupported, "4,096"),
    "inlining": (lambda: doubling("(call $shared (i32.const 0) (i32.const 4))"), tw.Unsupported, "2,000,000"),
    "table": (lambda: module("(table 10000001 funcref)"), tw.Error, "10,000,000"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_a_module_past_a_limit_is_refused_quickly(name):
    write, error, message = REFUSALS[name]
    source, start = write(), time.process_time()
    with pytest.raises(error, match=message):
        instantiate(source, "sim")
    assert time.process_time() - start < 5


def test_a_memory_that_no_device_has_is_refused(device):
    with pytest.raises(tw.OutOfMemory):
        instantiate("(module (memory i64 0x10000000000))", device)


# Each level uses the one before it twice, so a walk that takes the values for a tree has 2**levels paths.
FLOAT_TEST = "(f32.lt (f32.convert_i32_s (local.get $i)) (f32.const {}))"
SHARED_VALUES = {
    "conditions": (22, FLOAT_TEST.format(-1), f"(i32.and (i32.and {FLOAT_TEST} (local.get $x)) (local.get $x))"),
    "sums": (60, "(local.get $i)", "(i32.add (i32.add (local.get $x) (local.get $p)) (local.get $x))"),
    "products": (60, "(local.get $i)", "(i32.mul (i32.add (local.get $x) (local.get $p)) (local.get $x))"),
    "selects": (60, "(local.get $i)", "(select (local.get $x) (i32.add (local.get $x) (i32.const 4)) (local.get $p))"),
}


@pytest.mark.no_assemble
@pytest.mark.parametrize("name", SHARED_VALUES)
def test_a_kernel_whose_values_are_each_used_twice_compiles_quickly(name):
    levels, first, following = SHARED_VALUES[name]
    chain = "".join(f"(local.set $x {following.format(level)})" for level in range(levels))
    wat = module(f"""(func (export "f") (param $p i32) (local $x i32) (local $i i32)
        (local.set $i (call $thread_id.x))
        (loop (local.set $x {first}) {chain}
          (i32.store (local.get $x) (local.tee $i (i32.add (local.get $i) (i32.const 2))))
          (br_if 0 (local.get $x))))""")
    start = time.process_time()
    tw.compile(wat)
    assert time.process_time() - start < 3
