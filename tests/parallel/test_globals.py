"""Loops that set globals, and the counters of checked arithmetic, as AssemblyScript and Zig write them."""

import pytest
from fuzzing.case import Call, Case
from fuzzing.differential import check

import tensorwasm as tw

from .check import run_on_memory
from .test_soundness import A, B, N, at, loop

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")

ITEM = f"(i32.load {at('a', 'i')})"
G = "(global.get $g)"


def module(body):
    return f"""(module (memory 2) (global $g (mut i32) (i32.const 7))
      (func $square (param i32) (global.set $g (i32.mul (local.get 0) (local.get 0))))
      (func (export "f") (param $n i32) (param $a i32) (param $b i32) (local $i i32) (local $j i32) {body}))"""


def compared(body, *calls):
    """Checks memory and the global against wasmtime."""
    return check(Case(module(body), tuple(Call(0, args) for args in calls), False, 0))


def store(value):
    return f"(i32.store {at('b', 'i')} {value})"


def add(term):
    return f"(global.set $g (i32.add {G} {term}))"


BODIES = {
    "a callee's second result": (f"(call $square {ITEM}) {store(G)}", True),
    "a sum": (add(ITEM), True),
    "a counter": (f"{store(G)} {add('(i32.const 3)')}", True),
    "put back": (f"{add('(i32.const -4)')} {store(G)} {add('(i32.const 4)')}", True),
    "the last match": (f"(if (i32.and {ITEM} (i32.const 1)) (then (global.set $g (local.get $i))))", True),
    "never set": (f"(if (i32.eqz {N}) (then (global.set $g {ITEM}))) {store(ITEM)}", True),
    "a sum, until a trap": (
        f"{add(ITEM)} {store(f'(i32.div_u {ITEM} (i32.sub (local.get $i) (i32.const 250)))')}",
        True,
    ),
    "a prefix sum": (f"{add(ITEM)} {store(G)}", True),
    "a recurrence": (f"{add(f'(i32.mul {G} {G})')} {store(G)}", False),
    "read where it may be stale": (
        f"(if (i32.and {ITEM} (i32.const 1)) (then (call $square {ITEM}))) {store(G)}",
        True,
    ),
}


@pytest.mark.parametrize(("body", "is_parallel"), BODIES.values(), ids=BODIES)
def test_a_global_is_like_a_local(body, is_parallel):
    outcome = compared(loop("i", N, body), (200, A, B), (301, A, B), (200, A, A + 4))
    assert bool(outcome.parallel) == is_parallel


@pytest.mark.parametrize(("sign", "start"), [("u", 0), ("u", -2000), ("s", 0), ("s", 2**31 - 2000)])
def test_a_counter_with_an_overflow_check(sign, start):
    """`j` runs a step ahead of `i`, which takes over its value. From a late start, it overflows on the way."""
    offset = f"(i32.sub (local.get $i) (i32.const {start}))"
    body = f"""(local.set $i (i32.const {start})) (local.set $j (i32.const {start + 8}))
      (block (loop
        (br_if 1 (i32.ge_u {offset} {N}))
        (i32.store (i32.add (local.get $b) {offset}) (local.get $j))
        (local.set $j (i32.add (local.tee $i (local.get $j)) (i32.const 8)))
        (br_if 0 (i32.ge_{sign} (local.get $j) (local.get $i)))
        (unreachable)))"""
    outcome = compared(body, (4000, A, B))
    assert (bool(outcome.parallel), outcome.trapped) == (True, int(start != 0))


def test_a_stack_pointer_that_is_read_again_for_each_use_is_found():
    body = f"{add('(i32.const -16)')} (i32.store {G} {N}) (local.set $n (i32.load {G})) {add('(i32.const 16)')}"
    assert tw.compile(module(body)).manifest.stack_pointer == 0


def test_callees_that_each_read_the_stack_pointer_share_one_slot():
    """A leaf keeps its scalars below the pointer without moving it, as Rust's `expf` does."""
    program = tw.compile("""(module (memory (export "memory") 1) (global $__stack_pointer (mut i32) (i32.const 60000))
      (func $leaf (param $x i32) (result i32)
        (i32.store offset=12 (i32.sub (global.get $__stack_pointer) (i32.const 16)) (local.get $x))
        (i32.add (local.get $x) (i32.const 1)))
      (func (export "f") (local $at i32)
        (loop (i32.store (local.get $at) (call $leaf (call $leaf (i32.load (local.get $at)))))
          (br_if 0 (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 4))) (i32.const 40000))))))""")
    done = run_on_memory(program, (), bytes(range(256)) * 100)
    assert not done.warnings and done.parallelism > 100
