"""What the scheduler can do for one loop, it can do together with the rest."""

import pytest

from .test_soundness import A, B, C, D, N, at, compared, loop

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")

S, I = "(local.get $s)", "(local.get $i)"  # noqa: E741
ELEMENT = f"(i32.load {at('a', 'j', 'k')})"
CALLS = [(n, A, B, C, D) for n in (1, 5, 20)]


def add(value):
    return f"(local.set $s (i32.add {S} {value}))"


def top_tested(index, bound, body):
    step = f"(local.set ${index} (i32.add (local.get ${index}) (i32.const 1)))"
    leave = f"(br_if 1 (i32.ge_s (local.get ${index}) {bound}))"
    return f"(local.set ${index} (i32.const 0)) (block (loop {leave} {body} {step} (br 0)))"


def reason_of(outcome):
    return min(outcome.program.manifest.functions[0].loops, key=lambda remark: remark.offset).reason


ROW = loop("k", N, add(f"(i32.xor {ELEMENT} {I})"))
SUMS = {
    "perfect": (loop("j", N, ROW), 3),
    "tested first": (top_tested("j", N, ROW), 3),
    "triangular": (top_tested("j", I, ROW), 3),
    "with a term before the inner loop": (add(I) + loop("j", N, ROW), 2),
    "with a term after it": (loop("j", N, ROW) + add(I), 2),
    "where only the last row counts": (f"(local.set $t {S})" + loop("j", N, f"(local.set $s (local.get $t)) {ROW}"), 2),
}


@pytest.mark.parametrize(("inner", "depth"), SUMS.values(), ids=SUMS)
def test_a_nest_with_a_sum_is_collapsed_only_if_every_term_is_inside(inner, depth):
    outcome = compared(loop("i", N, inner) + S, *CALLS, results="i32", orders=(0, 1))
    assert outcome.parallel and reason_of(outcome) == f"is parallel, {depth} levels deep"


def count(key):
    place = f"(local.tee $t (i32.add (local.get $c) (i32.shl (i32.load8_u {key}) (i32.const 2))))"
    return f"(i32.store {place} (i32.add (i32.load (local.get $t)) (i32.const 1)))"


def test_a_warp_shares_the_rows_of_a_histogram_and_counts_what_lies_between_once():
    row = loop("j", N, count(at("a", "i", "j", size=1)))
    body = loop("i", N, count(at("b", "i", size=1)) + row + row)
    outcome = compared(
        body, (30, A, B, C, D), (30, A, C, C, D), (30, A + 1, B + 1, C, D), (30, A, B, C + 1, D), orders=(0, 1)
    )
    assert outcome.parallel and reason_of(outcome) == "is parallel, 2 levels deep"
