"""A loop over `fmaxf` or its like is a reduction with wasmtime's bits, however libm spells the function."""

import functools
import itertools

import numpy as np
import pytest

import tensorwasm as tw

from .check import run, run_checked, run_on_memory

COUNT = 5001
X, Y = "(local.get 0)", "(local.get 1)"


def pick(condition, chosen, otherwise):
    return f"(if (result FLOAT) {condition} (then {chosen}) (else {otherwise}))"


def passing_over_nans(rest):
    return pick(f"(FLOAT.ne {X} {X})", Y, pick(f"(FLOAT.ne {Y} {Y})", X, rest))


def is_negative(value):
    return f"(INT.lt_s (INT.reinterpret_FLOAT {value}) (INT.const 0))"


def sign_bit(value):
    return f"(INT.shr_u (INT.reinterpret_FLOAT {value}) (INT.const TOP))"


SIGNS_DIFFER = f"(INT.ne {sign_bit(X)} {sign_bit(Y)})"
LESS = f"(FLOAT.lt {X} {Y})"
SPELLINGS = {
    "wasi-libc's fmax": passing_over_nans(f"(FLOAT.max {X} {Y})"),
    "wasi-libc's fmin": passing_over_nans(f"(FLOAT.min {X} {Y})"),
    "musl's fmax": passing_over_nans(pick(SIGNS_DIFFER, pick(is_negative(X), Y, X), pick(LESS, Y, X))),
    "musl's fmin": passing_over_nans(pick(SIGNS_DIFFER, pick(is_negative(X), X, Y), pick(LESS, X, Y))),
    "Zig's fmax": passing_over_nans(pick(LESS, Y, X)),
    "Zig's fmin": passing_over_nans(pick(LESS, X, Y)),
}
NEAR_MISSES = {
    "a NaN wins": pick(f"(FLOAT.ne {X} {X})", X, pick(f"(FLOAT.ne {Y} {Y})", Y, pick(LESS, Y, X))),
    "the lesser of unlike signs": passing_over_nans(pick(SIGNS_DIFFER, pick(is_negative(X), X, Y), pick(LESS, Y, X))),
    "a threshold": passing_over_nans(pick(f"(FLOAT.eq {Y} (FLOAT.const -3))", Y, pick(LESS, Y, X))),
    "a low bit": passing_over_nans(
        pick(f"(INT.lt_s (INT.reinterpret_FLOAT {Y}) (INT.const -1000000000))", Y, pick(LESS, Y, X))
    ),
}


@functools.cache
def program(body, bits, is_best_first):
    operands = ["(local.get $best)", "(FLOAT.load (local.get $x))"][:: 1 if is_best_first else -1]
    text = f"""(module (memory (export "memory") 1)
      (func $extreme (param FLOAT FLOAT) (result FLOAT) {body})
      (func (export "f") (param $n i32) (result INT) (local $x i32) (local $best FLOAT)
        (local.set $best (FLOAT.load (i32.const 0)))
        (loop
          (local.set $x (i32.add (local.get $x) (i32.const {bits // 8})))
          (local.set $best (call $extreme {" ".join(operands)}))
          (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (INT.reinterpret_FLOAT (local.get $best))))"""
    return tw.compile(text.replace("FLOAT", f"f{bits}").replace("INT", f"i{bits}").replace("TOP", str(bits - 1)))


def numbers(bits, sign, places):
    values = (sign * np.random.default_rng(0).integers(1, 9, COUNT)).astype(f"f{bits // 8}")
    for place, value in places.items():
        values[place] = value
    return values


HARD_PLACES = [
    {},
    {5: 0.0, 900: np.nan, 3000: -0.0, 3001: -np.nan},
    {5: -0.0, 3000: 0.0, COUNT - 1: np.nan},
    {0: -0.0, 1: np.nan, COUNT - 1: 0.0},
    {70: np.inf, 4000: -np.inf},
]


@pytest.mark.parametrize("is_best_first", [True, False])
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_is_an_exact_reduction(name, bits, is_best_first):
    for places in HARD_PLACES:
        values = numbers(bits, -1 if name.endswith("max") else 1, places)
        done = run_on_memory(program(SPELLINGS[name], bits, is_best_first), [COUNT - 1], values.tobytes())
        assert not done.warnings and done.parallelism > 50


@pytest.mark.parametrize("places", [{0: np.nan}, dict.fromkeys(range(COUNT), np.nan) | {COUNT - 1: -np.nan}])
@pytest.mark.parametrize("name", SPELLINGS)
def test_a_first_value_that_is_a_nan_runs_in_order_and_says_so(name, places):
    done = run_on_memory(program(SPELLINGS[name], 32, True), [COUNT - 1], numbers(32, -1, places).tobytes())
    assert len(done.warnings) == 1


@pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")
@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_function_that_only_looks_like_one_keeps_its_meaning(name):
    for places in ({3000: np.nan}, {5: 2.0}, {COUNT - 1: -3.0}, {COUNT - 1: -2.0}):
        run_on_memory(program(NEAR_MISSES[name], 32, True), [COUNT - 1], numbers(32, -1, places).tobytes())


@pytest.mark.parametrize("kind", ["lt", "le", "gt", "ge"])
@pytest.mark.parametrize("is_offer_first", [True, False])
def test_the_selects_that_rust_writes_in_place_of_a_call(kind, is_offer_first):
    offer = f"(select {X} {Y} (FLOAT.ne {Y} {Y}))"
    arms = f"{offer} {X}" if is_offer_first else f"{X} {offer}"
    compiled = program(f"(select {arms} (FLOAT.{kind} {X} {offer}))", 32, True)
    for places, sign in itertools.product(HARD_PLACES, (1, -1)):
        done = run_on_memory(compiled, [COUNT - 1], numbers(32, sign, places).tobytes())
        assert not done.warnings and done.parallelism > 50
    assert run_on_memory(compiled, [COUNT - 1], numbers(32, 1, {0: np.nan}).tobytes()).warnings


def test_what_clang_makes_of_musl(device):
    done = run_checked("idioms", "largest_by_libm", lambda: [COUNT, numbers(32, -1, HARD_PLACES[1])], device)
    assert not done.warnings and (device != "sim" or done.parallelism > 50)


@pytest.mark.parametrize("name", ["fmaxf", "fminf", "fmax", "fmin"])
def test_the_libm_that_a_c_file_is_built_with(name, tmp_path):
    bits, type = (32, "float") if name.endswith("f") else (64, "double")
    source = tmp_path / "best.c"
    source.write_text(f"""#include <math.h>
        void best(int n, const {type} *x, {type} *out) {{
            for (int i = 0; i < n; i++) *out = {name}(*out, x[i]);
        }}""")
    compiled = tw.compile(source)
    values = numbers(bits, -1 if "max" in name else 1, HARD_PLACES[1])
    ours, theirs = (run(compiled, "best", [COUNT, values, values[:1].copy()], on) for on in ("sim", "wasmtime"))
    assert ours.arguments[2].tobytes() == theirs.arguments[2].tobytes()
    assert not ours.warnings and ours.parallelism > 50
