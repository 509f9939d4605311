"""Carried values that feed each other are not separate reductions, and those that only share a loop still are."""

import pytest
from fuzzing.c_nests import LEVELS
from fuzzing.case import Call, Case
from fuzzing.differential import check
from fuzzing.tools import compile_c, why_no_clang

import tensorwasm as tw

from .. import tools
from .test_soundness import loop

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")

N, V = "(local.get $n)", "(i32.load offset=4096 (i32.shl (local.get $i) (i32.const 2)))"
IS_RARE = f"(i32.eq (i32.rem_u {V} (i32.const 61)) (i32.const 1))"
HOMES = {
    "local": ("(local.get ${})", "(local.set ${} {})", "xy"),
    "global": ("(global.get ${})", "(global.set ${} {})", "xy"),
    "memory": ("(i32.load (i32.const {}))", "(i32.store (i32.const {}) {})", (16, 20)),
}


def outcome_of(body, home="local"):
    """`body` has the places x, y and v for values, and set_x and set_y to open an assignment."""
    read, write, names = HOMES[home]
    x, y = map(read.format, names)
    set_x, set_y = (write.format(name, "")[:-1] for name in names)
    text = body.format(x=x, y=y, v=V, rare=IS_RARE, set_x=set_x, set_y=set_y)
    module = f"""(module (memory 1) (global $x (mut i32) (i32.const 0)) (global $y (mut i32) (i32.const 0))
      (func (export "f") (param $n i32) (param $a i32) (param $b i32) (result i32 i32)
        (local $i i32) (local $j i32) (local $x i32) (local $y i32)
        {set_x} (local.get $a)) {set_y} (local.get $b)) {loop("i", N, text)} {x} {y}))"""
    return check(Case(module, (Call(0, (200, 2, 4)), Call(0, (200, 1000, 0)))))


TWINS = {
    "add": "{set_x} (i32.add (i32.add {x} {y}) {v})) {set_y} {x})",
    "xor": "{set_x} (i32.xor (i32.xor {x} {y}) {v})) {set_y} {x})",
    "or": "{set_x} (i32.or (i32.or {x} {y}) {rare})) {set_y} {x})",
    "select": "{set_x} (select {x} {y} {rare})) {set_y} {x})",
    "inner loop": "{set_x} (i32.or {y} {x}))" + loop("j", N, "{set_y} {x})") + "{set_x} (select {y} {x} {rare}))",
}


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize("body", TWINS.values(), ids=TWINS)
def test_two_values_that_get_one_new_value(body, home):
    assert outcome_of(body, home).returned == 2


REDUCTIONS = {
    "two sums of the same data": "{set_x} (i32.add {x} {v})) {set_y} (i32.add {y} {v}))",
    "a sum and a copy that is never read": "{set_x} (i32.add {x} {v})) {set_y} {x})",
    "a sum of a counter": "{set_y} (i32.add {y} (i32.const 3))) {set_x} (i32.add {x} (i32.xor {y} {v})))",
    "a sum of the element before": "{set_x} (i32.add {x} {y})) {set_y} {v})",
    "two last matches": "{set_x} (select {v} {x} {rare})) {set_y} (select (local.get $i) {y} {rare}))",
    "an argmax": """(local.set $j {v})
        {set_y} (select (local.get $i) {y} (i32.gt_s (local.get $j) {x})))
        {set_x} (select (local.get $j) {x} (i32.gt_s (local.get $j) {x})))""",
}


@pytest.mark.parametrize("home", HOMES)
@pytest.mark.parametrize("body", REDUCTIONS.values(), ids=REDUCTIONS)
def test_independent_values_stay_parallel(body, home):
    assert outcome_of(body, home).parallel


def test_fast_math_does_not_excuse_entangled_sums():
    body = "(local.set $x (local.tee $y (f32.add (f32.add (local.get $x) (local.get $y)) (f32.const 1))))"
    module = f"""(module (func (export "f") (param $n i32) (param $x f32) (param $y f32) (result f32) (local $i i32)
      {loop("i", N, body)} (local.get $x)))"""
    for fast_math in (False, True):
        verdict = tw.compile(module, fast_math=fast_math).manifest.exported_functions()["f"].verdict
        assert "each iteration needs the f32" in verdict


C_TWINS = """
__attribute__((export_name("sum"))) unsigned sum(int n, unsigned cur, unsigned prev, const unsigned *v) {
  for (int i = 0; i < n; i++) { cur = cur + prev + v[i]; prev = cur; }
  return cur;
}
__attribute__((export_name("choice"))) unsigned choice(int n, unsigned a, unsigned b, const unsigned *v) {
  for (int i = 0; i < n; i++) a = b = v[i] & 1 ? a : b;
  return a;
}
"""


@pytest.mark.parametrize("level", LEVELS)
def test_twins_in_c(level):
    tools.require(why_no_clang())
    calls = tuple(Call(export, (600, 2, 4, 4096)) for export in range(2))
    assert check(Case(compile_c(C_TWINS, [level]), calls)).returned == 2
