"""Nests that count: in a sum, in a histogram, or the terms of a product. Each must leave what wasmtime leaves."""

import pytest

import tensorwasm as tw

from .test_soundness import A, B, C, D, N, at, compared, loop, module_of

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")


@pytest.mark.parametrize("addend", ["(i32.const 1)", "(local.get $d)"])
def test_a_collapsed_nest_adds_a_fixed_amount_once_for_each_iteration(addend):
    cell = f"(local.set $s (i32.add (local.get $s) {addend})) (i32.store {at('c', 'i', 'j')} (local.get $j))"
    row = loop("j", N, loop("k", "(local.get $b)", "") + cell)
    outcome = compared(loop("i", N, row) + "(local.get $s)", (12, A, 2, C, 7), results="i32")
    assert outcome.parallel


def update(operation, operand="(local.get $j)"):
    return f"(i32.store (local.get $t) (i32.{operation} (i32.load (local.get $t)) {operand}))"


def counter(base, key):
    return f"(local.set $t (i32.add {base} (i32.shl (i32.and (i32.load {key}) (i32.const 31)) (i32.const 2))))"


@pytest.mark.parametrize("other", [update("xor"), f"(i32.store {at('c', 'i', 'j')} (local.get $j))"])
def test_a_row_keeps_its_order_if_it_reaches_its_own_counters_in_two_ways(other):
    """The shared counters make the updates atomic, and the scatter brings a shadow-array test, which the rows pass."""
    shared = counter("(local.get $d)", at("a", "i")) + update("add", "(i32.const 1)")
    scatter = f"(local.set $k (i32.xor (local.get $i) (i32.const 5))) (i32.store {at('b', 'k')} (local.get $i))"
    own = counter(at("c", "i", size=128), at("a", "i", "j")) + update("add")
    nest = loop("i", N, shared + scatter + loop("j", "(i32.const 32)", own + other))
    assert compared(nest, (16, A, B, C, D)).parallel


def term(offset):
    """Rows have 1,024 bytes, and each step of k takes two terms."""
    step = "(i32.mul (local.get $k) (i32.const 2))"
    a, b = (f"(i32.load8_s offset={offset} (i32.add {at(*row, size=1024)} {step}))" for row in ("ai", "bj"))
    return f"(local.set $s (i32.add (local.get $s) (i32.mul {a} {b})))"


def product(line):
    cell = f"(local.set $s (i32.const 0)) {line} (i32.store {at('c', 'i', 'j')} (local.get $s))"
    return loop("i", N, loop("j", N, cell))


def test_a_product_with_2_to_the_32_terms_and_a_few_more_traps():
    nest = product(loop("k", "(local.get $d)", term(0) + term(1)))
    outcome = compared(nest, (16, A, B, C, 8), (16, A, B, C, 2**31 + 8))
    assert outcome.multiplied and outcome.trapped == 1


def test_a_product_with_2_to_the_64_terms_and_a_few_more_traps():
    bound = "(i64.add (i64.shl (i64.extend_i32_u (local.get $d)) (i64.const 63)) (i64.const 8))"
    line = f"{term(0)} {term(1)} (local.set $k (i32.add (local.get $k) (i32.const 1)))"
    nest = "(local $wide i64)" + product(f"(local.set $k (i32.const 0)) {loop('wide', bound, line, 'i64')}")
    outcome = compared(nest, (16, A, B, C, 0), (16, A, B, C, 1))
    assert outcome.multiplied and outcome.trapped == 1


def test_a_loop_that_may_not_end_is_not_cut_out_of_a_product():
    endless = "(local.set $t (local.get $j)) (loop (br_if 0 (local.tee $t (i32.mul (local.get $t) (i32.const 3)))))"
    line = loop("k", "(local.get $d)", term(0) + term(1))
    assert tw.compile(module_of(product(line))).manifest.matmuls
    assert not tw.compile(module_of(product(line + endless))).manifest.matmuls
