"""The monoid analysis names each kind of cycle, and random cycles, near misses among them, keep wasmtime's bits."""

import os
from random import Random

import pytest
from fuzzing.case import Call, Case
from fuzzing.differential import check
from fuzzing.tools import compile_c, why_no_clang

from tensorwasm import frontend, wasm
from tensorwasm.loops.candidates import Candidates
from tensorwasm.loops.evolution import Evolution
from tensorwasm.loops.monoids import Cycle, classify
from tensorwasm.passes.simplify import simplify

from .. import tools
from .test_soundness import loop

pytestmark = [pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning"), pytest.mark.no_assemble]

SEEDS = int(os.environ.get("TENSORWASM_MONOID_SEEDS", "12"))
N, I, S, T, X = (f"(local.get ${name})" for name in "nistx")  # noqa: E741


def data(array=0):
    return f"(i32.load offset={4096 * (array + 1)} (i32.shl (i32.add {I} (local.get $j)) (i32.const 2)))"


def module_of(body):
    return f"""(module (memory 1) (func (export "f") (param $n i32) (param $s i32) (param $t i32) (result i32 i32)
      (local $i i32) (local $j i32) (local $x i32) (local $y i32) (local $z i32) (local $v v128)
      {loop("i", N, f"(local.set $j (i32.const 0)) {body}")} {S} {T}))"""


def cycles_of(body):
    module = frontend.lower_module(wasm.load(module_of(body)))
    (function,) = module.functions.values()
    simplify(function)
    candidates = Candidates(module, function)
    iteration = candidates.iteration(candidates.loops[-1])
    inductions = Evolution(iteration).steps
    return classify(iteration, [[each] for each in iteration.carried if each not in inductions], fast_math=False)


SUM = f"(local.set $s (i32.add {S} {data()}))"
IS_LARGER = f"(i32.gt_s {X} {S})"
KINDS = {
    "a sum": (SUM, ["add.i32"]),
    "a difference under a condition": (f"(if {data(1)} (then (local.set $s (i32.sub {S} {data()}))))", ["add.i32"]),
    "a prefix sum": (f"{SUM} (i32.store (i32.shl {I} (i32.const 2)) {S})", ["add.i32 scan"]),
    "a sum of a prefix sum": (f"{SUM} (local.set $t (i32.xor {T} {S}))", ["add.i32 scan", "xor.i32"]),
    "the last match": (f"(local.set $s (select {I} {S} {data()}))", ["last"]),
    "an argmax": (
        f"""(local.set $x {data()})
            (local.set $t (select {I} {T} {IS_LARGER})) (local.set $s (select {X} {S} {IS_LARGER}))""",
        ["argmax", "argmax"],
    ),
    "a sum that decides what is added": (f"(if (i32.lt_s {S} (i32.const 9)) (then {SUM}))", ["serial"]),
    "a value that is doubled": (f"(local.set $s (i32.add (i32.add {S} {data()}) {S}))", ["serial"]),
    "a value that is negated": (f"(local.set $s (i32.sub {data()} {S}))", ["serial"]),
    "a sum that starts again": (f"(local.set $s (select (i32.add {S} {data()}) {I} {data(1)}))", ["serial"]),
}


@pytest.mark.parametrize(("body", "expected"), KINDS.values(), ids=KINDS)
def test_each_kind_of_cycle(body, expected):
    def kind(cycle):
        return f"{cycle.monoid}{' scan' if cycle.partial_uses else ''}" if isinstance(cycle, Cycle) else "serial"

    assert sorted(map(kind, cycles_of(body))) == expected


def test_addends_are_found_however_they_are_bracketed():
    (cycle,) = cycles_of(f"(local.set $s (i32.add (i32.add {data(0)} {S}) (i32.add {data(1)} {data(2)})))")
    assert sorted(addend.op.offset for addend in cycle.addends) == [4096, 8192, 12288]
    (cycle,) = cycles_of(f"(local.set $s (i32.sub {S} {data()}))")
    assert cycle.addends is None


class Cycles:
    """Writes a loop's body that is a monoid, apart from the odd mistake."""

    def __init__(self, seed):
        self.rng = Random(seed)
        self.oddness = self.rng.choice((0, 0.05, 0.15))
        self.operation = self.rng.choice(("add", "add", "xor", "or", "and"))
        self.comparison = self.rng.choice(("lt_s", "le_u", "gt_u", "ge_s"))

    def usually(self, usual, *odd):
        return self.rng.choice(odd) if self.rng.random() < self.oddness else usual

    def data(self):
        return self.usually(data(self.rng.randrange(3)), S, T)

    def condition(self):
        return f"(i32.and {self.data()} (i32.const {1 << self.rng.randrange(8)}))"

    def combined(self, running, depth=3):
        def inner():
            return self.combined(running, depth - 1)

        if not depth:
            return self.usually(running, self.data())
        operation = self.usually(self.operation, "add", "sub", "xor")
        match self.rng.randrange(5):
            case 0:
                return f"(select {inner()} {inner()} {self.condition()})"
            case 1:
                return f"(if (result i32) {self.condition()} (then {inner()}) (else {inner()}))"
            case 2:
                return self.through_a_vector(inner())
        return f"(i32.{operation} {' '.join(self.rng.sample([inner(), self.usually(self.data(), inner())], 2))})"

    def through_a_vector(self, value):
        operation = "i32x4.add" if self.operation == "add" else f"v128.{self.operation}"
        vector = f"(i32x4.replace_lane {self.rng.randrange(4)} (i32x4.splat {data()}) {value})"
        steps = [f"(local.set $v {self.usually(vector, f'(i32x4.splat {value})')})"]
        for usual in (8, 4):
            shift = self.usually(usual, 2, 4, 8, 12)
            picks = " ".join(str((byte + shift) % 16) for byte in range(16))
            shuffled = f"(i8x16.shuffle {picks} (local.get $v) (local.get $v))"
            steps.append(f"(local.set $v ({operation} (local.get $v) {shuffled}))")
        return f"(block (result i32) {' '.join(steps)} (i32x4.extract_lane {self.rng.randrange(4)} (local.get $v)))"

    def operator(self):
        return f"(local.set $s {self.combined(S)})"

    def argmax(self):
        def test():
            compared = f"(i32.{self.usually(self.comparison, 'lt_u', 'gt_s', 'le_s', 'ge_u')} {X} {S})"
            return self.usually(compared, self.condition(), f"(i32.or {compared} {self.condition()})")

        condition = self.rng.choice((test(), f"(i32.and {test()} (i32.eqz {self.condition()}))"))
        steps = [f"(local.set $x (i32.rem_s {self.data()} (i32.const 97))) (local.set $y {condition})"]
        for name, new in (("t", f"(i32.add {I} (local.get $j))"), ("s", X)):
            step = f"(local.set ${name} (select {self.usually(new, self.data())} (local.get ${name}) {{}}))"
            steps.append(self.usually(step.format("(local.get $y)"), step.format(test()), ""))
        return " ".join(steps)

    def histogram(self):
        old, other = "(local.get $y)", "(local.get $z)"
        once = f"(i32.{self.usually(self.operation, 'sub', 'or')} {old} {other})"
        twice = f"(i32.{self.operation} {self.usually(self.data(), old)} {once})"
        new = self.rng.choice((once, twice, f"(select {twice} {self.usually(old, other)} {self.condition()})"))
        if self.operation == "and":  # these modules have minima and maxima in its place
            new = f"(select {old} {other} (i32.{self.usually(self.comparison, 'gt_s')} {old} {other}))"
        seen = self.usually("", f"(local.set $t {old})", f"(local.set $s (i32.add {S} {old}))")
        return f"""(local.set $x (i32.and {data()} (i32.const 60))) (local.set $z {self.data()})
          (local.set $y (i32.load {X})) (i32.store {X} {new}) {seen}"""

    def body(self, step):
        shapes = (
            step,
            lambda: f"(if {self.condition()} (then {step()}) (else {self.rng.choice(('', step()))}))",
            lambda: loop("j", f"(i32.add (i32.and {N} (i32.const 3)) (i32.const 2))", step()),
        )
        return " ".join(self.rng.choice(shapes)() for _ in range(self.rng.randint(1, 2)))


@pytest.mark.parametrize("kind", ["operator", "argmax", "histogram"])
@pytest.mark.slow
def test_random_cycles(kind):
    parallel = 0
    for seed in range(SEEDS):
        cycles = Cycles(seed)
        module = module_of(cycles.body(getattr(cycles, kind)))
        outcome = check(Case(module, (Call(0, (150, 5, 7)), Call(0, (131, 0xFFFF_FFF0, 1)))))
        assert outcome.returned == 2
        parallel += bool(outcome.parallel)
    assert SEEDS // 4 <= parallel < SEEDS


def test_a_product_whose_vector_loop_keeps_its_indices_in_lanes():
    tools.require(why_no_clang())
    source = """
    __attribute__((export_name("f"))) void f(int n, const unsigned char *a, const unsigned char *b, int *c) {
      for (long long i = 0; i < n; i++) for (long long j = 0; j < n; j++) {
        int sum = 0;
        for (long long k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
        c[i * n + j] = sum;
      }
    }"""
    module = compile_c(source, ["-O3", "-msimd128", "-fwrapv"])
    assert check(Case(module, (Call(0, (19, 4096, 8192, 12288)),))).multiplied
