"""Values form a graph, not a tree. However they are shared, the work of compiling a loop grows only with its size.

Work is counted in Python calls, which do not depend on how busy the machine is.
"""

import sys

import pytest
from fuzzing.case import Call, Case
from fuzzing.differential import check

import tensorwasm as tw

from .test_soundness import loop

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")

SMALL, LARGE = 8, 64
MOST_GROWTH = 1.5 * LARGE / SMALL

I, J, K, N, A, B, S, T, V, W = (f"(local.get ${name})" for name in "ijknabstvw")  # noqa: E741
CELL = f"(i32.add (i32.mul {J} {N}) {I})"
SHUFFLE = "i8x16.shuffle 0 1 2 3 16 17 18 19 4 5 6 7 20 21 22 23"
TERM = f"""(i32.mul (i32.load8_s (i32.add (i32.mul {J} {N}) {K}))
                    (i32.load8_s offset=8192 (i32.add (i32.mul {K} {N}) {I})))"""


def assign(**values):
    return "".join(f"(local.set ${name} {value})" for name, value in values.items())


def load(number=0):
    return f"(i32.load offset={4096 + 4 * number} (i32.shl {I} (i32.const 2)))"


def store(value, index=I):
    return f"(i32.store offset=32768 (i32.shl {index} (i32.const 2)) {value})"


def above(value, limit):
    return f"(i32.gt_s {value} (i32.const {limit}))"


def rounds(count, first="i32.add", second="i32.add"):
    """Each round doubles, at least, the number of paths from `b` back to where `a` and `b` started."""
    return assign(a=f"({first} {A} {B})", b=f"({second} {B} {A})") * count


def flat(*parts):
    return f"(block $out {loop('i', N, ''.join(parts))})"


def matmul(line, epilogue=""):
    cell = assign(s="(i32.const 0)") + loop("k", N, line) + epilogue + store(S, CELL)
    return loop("j", N, loop("i", N, cell)) + assign(s="(i32.const 0)")


def exit_on(count, one, other):
    return assign(a=one, b=other) + rounds(count, "i32.and", "i32.or") + f"(br_if $out {B})"


def exits_that_share_conditions(count):
    exits = (assign(b=f"(i32.or {B} {above(I, 300 - n)})") + f"(br_if $out {B})" for n in range(count))
    return flat(assign(b=above(I, 999)), *exits, store(I))


def recurrences(count):
    """Four ranks of values. Each is computed from all of the next rank, as they were one iteration before."""
    width, updates = count // 4, []
    for number in range(3 * width):
        rank = range(number // width * width + width, number // width * width + 2 * width)
        value = f"(i32.const {number})"
        for other in rank:
            value = f"(i32.rotl (local.get $r{other}) {value})"
        updates.append(f"(local.set $r{number} {value})")
    loads = (f"(local.set $r{3 * width + number} {load(number)})" for number in range(width))
    return flat(store("(local.get $r0)"), *updates, *loads)


def ring_of_selects(count):
    def step(n):
        return f"(local.set $r{n} (select (local.get $r{n}) (local.get $r{(n + 1) % count}) {load(n)}))"

    return flat(*map(step, range(count))) + assign(s="(local.get $r0)")


def shuffles(count):
    vectors = assign(v=f"(v128.load {K})", w=f"(v128.load offset=16 {I})")
    mixing = assign(v=f"({SHUFFLE} {V} {W})", w=f"({SHUFFLE} {W} {V})") * count
    return matmul(vectors + mixing + assign(s=f"(i32.add {S} (i32x4.extract_lane 0 (i32x4.mul {V} {W})))"))


LOADS, ADD_TERM = assign(a=load(), b=load(1)), assign(s=f"(i32.add {S} {TERM})")
# For each: the body for a count of steps, the argument, and whether it runs in parallel.
SHAPES = {
    "addends": (lambda n: flat(LOADS, rounds(n), assign(s=f"(i32.add {S} {B})")), 200, True),
    "a reduction's own value": (
        lambda n: flat(assign(a=f"(i32.or {S} {load()})", b=S), rounds(n, "i32.or", "i32.or"), assign(s=B)),
        200,
        True,
    ),
    "an exit on data": (lambda n: flat(exit_on(n, above(I, 150), f"(i32.eq {load()} {N})"), store(I)), 200, True),
    "a counted exit": (lambda n: flat(exit_on(n, above(I, 100), above(I, 150)), store(I)), 200, True),
    "an inner exit": (lambda n: loop("j", N, flat(exit_on(n, above(I, 9), above(I, 15)), store(I, CELL))), 9, True),
    "many exits": (exits_that_share_conditions, 300, True),
    "an address": (
        lambda n: flat(assign(a=I, b=N), rounds(n, "i32.mul"), store(f"(i32.load (i32.and {B} (i32.const 4092)))")),
        200,
        True,
    ),
    "a last match": (
        lambda n: flat(
            assign(a=f"(select {S} {load()} {load(1)})", b=S),
            *(assign(a=f"(select {A} {B} {load(k)})", b=f"(select {B} {A} {load(k + 1)})") for k in range(n)),
            assign(s=B),
        ),
        200,
        True,
    ),
    "an argmax's condition": (
        lambda n: (
            flat(
                assign(t=load(), a=above(load(1), 0), b=f"(i32.gt_s {T} {S})"),
                rounds(n, "i32.and", "i32.or"),
                assign(j=f"(select {I} {J} {B})", s=f"(select {T} {S} {B})"),
            )
            + assign(s=J)
        ),
        200,
        True,
    ),
    "a ring of selects": (ring_of_selects, 200, False),
    "recurrences": (recurrences, 200, True),
    "a histogram's key": (
        lambda n: flat(
            LOADS,
            rounds(n),
            assign(t=f"(i32.and {B} (i32.const 252))"),
            f"(i32.store {T} (i32.add (i32.load {T}) {A}))",
        ),
        200,
        True,
    ),
    "a matmul's shuffles": (shuffles, 9, True),
    "a matmul's sum": (lambda n: matmul(assign(a=TERM, b=S) + rounds(n) + assign(s=B)), 9, True),
    "a matmul's epilogue": (
        lambda n: matmul(ADD_TERM, "".join(assign(s=f"(i32.add {S} (i32.xor {I} (i32.const {k})))") for k in range(n))),
        9,
        True,
    ),
}


def module_of(body, functions=""):
    names = [*"ijkabst", *(f"r{number}" for number in range(LARGE))]
    return f"""(module (memory 1) {functions} (func (export "f") (param $n i32) (result i32)
      {" ".join(f"(local ${name} i32)" for name in names)} (local $v v128) (local $w v128) {body} {S}))"""


def work_of(module, most=10**7):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"
        if calls > most:
            pytest.fail(f"it is still compiling after {most:,.0f} calls, in {frame.f_code.co_qualname}")

    sys.setprofile(count)
    try:
        tw.compile(module)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize(("body", "argument", "is_parallel"), SHAPES.values(), ids=SHAPES)
def test_work_grows_with_size_and_the_result_is_right(body, argument, is_parallel):
    small, large = module_of(body(SMALL)), module_of(body(LARGE))
    outcome = check(Case(small, (Call(0, (argument,)),)))  # this also imports all that a compile needs
    assert (outcome.returned, bool(outcome.parallel)) == (1, is_parallel)
    work_of(large, most=MOST_GROWTH * work_of(small))


def test_calls_that_share_callees_are_measured_before_they_are_inlined():
    def module(depth):
        twice = (
            f"(func $f{n + 1} (param i32) (result i32) (call $f{n} (call $f{n} (local.get 0))))" for n in range(depth)
        )
        first = "(func $f0 (param i32) (result i32) (i32.mul (local.get 0) (local.get 0)))"
        return module_of(flat(store(f"(call $f{depth} {I})")), first + "".join(twice))

    assert "more than 10,000 instructions" in tw.compile(module(LARGE)).manifest.exported_functions()["f"].verdict


@pytest.mark.parametrize("name", ["addends", "a counted exit", "a matmul's shuffles"])
def test_a_chain_may_be_deeper_than_the_python_stack(name):
    body, _, _ = SHAPES[name]
    program = tw.compile(module_of(body(sys.getrecursionlimit())))
    assert program.manifest.exported_functions()["f"].verdict == "parallel"
