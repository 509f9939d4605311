"""Loops that are one step from a wrong proof. Each must leave what wasmtime leaves."""

import pytest
from fuzzing.case import Call, Case
from fuzzing.differential import check

import tensorwasm as tw

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")

A, B, C, D = 0x1000, 0x5000, 0x9000, 0x14000
HUGE = 1 << 61


def loop(index, bound, body, type="i32"):
    step = f"(local.tee ${index} ({type}.add (local.get ${index}) ({type}.const 1)))"
    return f"(local.set ${index} ({type}.const 0)) (loop {body} (br_if 0 ({type}.ne {step} {bound})))"


def at(array, *indices, size=4, type="i32"):
    """Rows have 32 elements."""
    number = f"(local.get ${indices[-1]})"
    if len(indices) == 2:
        number = f"({type}.add ({type}.mul (local.get ${indices[0]}) ({type}.const 32)) {number})"
    return f"({type}.add (local.get ${array}) ({type}.mul {number} ({type}.const {size})))"


def module_of(body, type="i32", results=""):
    params = " ".join(f"(param ${name} {type})" for name in "nabcd")
    locals_ = " ".join(f"(local ${name} {type})" for name in "ijkst")
    return f'(module (memory {type} 2) (func (export "f") {params} (result {results}) {locals_} {body}))'


def compared(body, *calls, type="i32", results="", orders=(0,), timed=False):
    """Memory starts full of random numbers. The arguments are n, a, b, c and d."""
    module = module_of(body, type, results)
    return [check(Case(module, tuple(Call(0, args) for args in calls), timed, order)) for order in orders][-1]


N = "(local.get $n)"
TERM = f"(i32.mul (i32.load8_s {at('a', 'i', 'k', size=1)}) (i32.load8_s {at('b', 'k', 'j', size=1)}))"
CELL = at("c", "i", "j")


@pytest.mark.parametrize(("s", "t"), ["st", "ts"])
def test_a_sum_of_partial_sums_is_not_a_reduction(s, t):
    body = f"""(local.set ${t} (i32.add (local.get ${t}) (local.get ${s})))
               (local.set ${s} (i32.add (local.get ${s}) (i32.load {at("a", "i")})))"""
    for first in (s, t):  # which is read first decides the order of the loop's parameters
        nest = loop("i", N, f"(drop (local.get ${first})) {body}") + "(local.get $s) (local.get $t)"
        assert compared(nest, (200, A, B, C, D), results="i32 i32").returned == 1


@pytest.mark.parametrize("scale", [1, 4])
@pytest.mark.parametrize("is_nest", [False, True])
def test_a_table_with_a_computed_index_may_be_misaligned(scale, is_nest):
    entry = f"(i32.add (local.get $a) (i32.mul (i32.and (local.get $i) (i32.const 7)) (i32.const {scale})))"
    store = f"(i32.store {CELL if is_nest else at('c', 'i')} (i32.load {entry}))"
    nest = loop("i", N, loop("j", "(i32.const 32)", store) if is_nest else store)
    assert compared(nest, (100, A, B, C, D), (100, A + 1, B, C, D)).parallel


def test_a_fixed_address_far_out_of_bounds_traps():
    far = f"(f32.load (i64.add (local.get $a) (i64.const {HUGE})))"
    row = loop("j", N, f"(f32.store {at('c', 'i', 'j', type='i64')} {far})", "i64")
    assert compared(loop("i", N, row, "i64"), (32, A, B, C, D), type="i64").trapped == 1


def test_a_row_whose_counter_wraps_is_not_empty():
    """The first row has 2**64 iterations, and leaves memory."""
    line = loop("k", N, f"(local.set $s (i64.add (local.get $s) (i64.load {at('a', 'k', type='i64')})))", "i64")
    store = f"(i64.store {at('c', 'i', 'j', size=8, type='i64')} (local.get $s))"
    row = loop("j", "(local.get $i)", f"(local.set $s (i64.const 0)) {line} {store}", "i64")
    assert compared(loop("i", N, row, "i64"), (16, A, B, C, D), type="i64").trapped == 1


def test_a_warp_does_not_write_back_a_promoted_scalar_that_it_left_alone():
    """The word that an iteration never writes is in the row of another."""
    cell = "(i32.add (local.get $d) (i32.mul (local.get $i) (i32.const 128)))"
    never = f"(if (i32.eq (local.get $j) (local.get $b)) (then (i32.store {cell} (local.get $j))))"
    nest = loop("i", N, loop("j", "(i32.const 32)", f"{never} (i32.store {CELL} (local.get $i))"))
    calls = [(32, A, 99, C + 0x2000 * n, C + 0x2000 * n + distance) for n, distance in enumerate((128, -128))]
    assert compared(nest, *calls, orders=range(3)).parallel


def test_an_epilogue_may_use_the_partial_sums():
    line = f"""(local.set $s (i32.add (local.get $s) {TERM}))
               (local.set $t (i32.xor (local.get $t) (local.get $s)))"""
    cell = f"""(local.set $s (i32.const 0)) (local.set $t (i32.const 0)) {loop("k", N, line)}
               (i32.store {CELL} (i32.sub (local.get $s) (local.get $t)))"""
    assert compared(loop("i", N, loop("j", N, cell)), (16, A, B, C, D)).parallel


def test_a_matmul_that_its_own_sums_steer_is_not_one():
    first = loop("j", N, f"(i32.store {CELL} (local.get $d))")
    update = f"(i32.store {CELL} (i32.add (i32.load {CELL}) {TERM}))"
    line = loop("j", N, f"(if (i32.ne (i32.load {CELL}) (local.get $d)) (then {update}))")
    assert compared(loop("i", N, first + loop("k", N, line)), (16, A, B, C, 1234567)).parallel


def test_a_matmul_adds_to_what_the_element_holds_now():
    """The first column starts again from its first value for every k."""
    first = f"(local.set $j (i32.const 0)) (local.set $s (i32.load {CELL}))"
    peeled = f"(local.set $j (i32.const 0)) (i32.store {CELL} (i32.add (local.get $s) {TERM}))"
    rest = loop(
        "t",
        N,
        f"""(local.set $j (i32.add (local.get $t) (i32.const 1)))
                            (i32.store {CELL} (i32.add (i32.load {CELL}) {TERM}))""",
    )
    assert compared(loop("i", N, first + loop("k", N, peeled + rest)), (16, A, B, C, D)).parallel


def test_a_matmul_whose_offset_wraps_traps():
    term = TERM.replace("i32.load8_s", f"i32.load8_s offset={2 * A}", 1)
    line = loop("k", N, f"(local.set $s (i32.add (local.get $s) {term}))")
    cell = f"(local.set $s (i32.const 0)) {line} (i32.store {CELL} (local.get $s))"
    found = compared(loop("i", N, loop("j", N, cell)), (16, A, B, C, D), (16, 2**32 - A, B, C, D))
    assert found.multiplied and found.trapped == 1


def test_a_nest_that_is_split_does_not_run_as_one_matmul():
    """The first row's epilogue reads the last element of C, before the last row has set it."""
    row = loop("k", N, loop("j", N, f"(i32.store {CELL} (i32.add (i32.load {CELL}) {TERM}))"))
    row += loop("j", N, f"(i32.store {CELL} (i32.xor (i32.load {CELL}) (i32.load {at('d', 'i', 'j')})))")
    assert compared(loop("i", N, row), (32, A, B, C, D)).multiplied
    split = compared(loop("i", N, row), (32, A, B, C, C + 32 * 128 - 4))
    assert split.parallel and not split.multiplied


def test_a_matmul_runs_with_a_timeout():
    line = loop("k", N, f"(local.set $s (i32.add (local.get $s) {TERM}))")
    cell = f"(local.set $s (i32.const 0)) {line} (i32.store {CELL} (local.get $s))"
    assert compared(loop("i", N, loop("j", N, cell)), (16, A, B, C, D), timed=True).multiplied


@pytest.mark.parametrize("is_first", [False, True])
def test_a_warp_leaves_a_row_where_its_data_says(is_first):
    leave = f"(br_if 1 (i32.eqz (i32.and (i32.load {at('a', 'i', 'j')}) (i32.const 15))))"
    store = f"(i32.store {CELL} (local.get $j))"
    row = loop("j", "(i32.const 32)", leave + store if is_first else store + leave)
    assert compared(loop("i", N, f"(block {row})"), (40, A, B, C, D), orders=range(3)).parallel


@pytest.mark.parametrize("lanes", ["i8x16", "i16x8", "i32x4", "i64x2"])
def test_a_vector_may_count(lanes):
    step = f"(local.set $v ({lanes}.add (local.get $v) (v128.const i32x4 0x01ff0305 7 -1 0x80000001)))"
    nest = loop("i", N, f"(v128.store {at('c', 'i', size=16)} (local.get $v)) {step}")
    assert compared(f"(local $v v128) {nest} (v128.store (local.get $d) (local.get $v))", (300, A, B, C, D)).parallel


def test_a_stack_slot_may_hold_values_of_two_sizes():
    """Rust's `sin` keeps an f32 and an f64 in one. Here the second overwrites half of the first."""
    wide = f"(i64.store (local.get $c) (i64.load {at('a', 'i')}))"
    narrow = "(if (i32.and (local.get $i) (i32.const 1)) (then (i32.store offset=4 (local.get $c) (local.get $i))))"
    copy = f"(i64.store {at('b', 'i', size=8)} (i64.load (local.get $c)))"
    calls = (200, A, B, C, D), (201, A, B, C + 1, D), (200, A, B, A + 400, D), (200, A, B, 2 * 65536 - 4, D)
    outcome = compared(loop("i", N, wide + narrow + copy), *calls)
    assert (bool(outcome.parallel), outcome.trapped) == (True, 1)


@pytest.mark.parametrize("kind", ["lt_u", "le_u", "lt_s", "gt_u"])
def test_two_ends_that_meet(kind):
    """A reversal in place. With `le`, the last iteration may have both ends at one word."""
    ends = ["(local.get $a)", "(local.get $b)"][:: -1 if kind[0] == "g" else 1]
    body = f"""(loop
      (local.set $t (i32.load (local.get $a)))
      (i32.store (local.get $a) (i32.load (local.get $b)))
      (i32.store (local.get $b) (local.get $t))
      (local.set $a (i32.add (local.get $a) (i32.const 4)))
      (local.set $b (i32.sub (local.get $b) (i32.const 4)))
      (br_if 0 (i32.{kind} {" ".join(ends)}))) (local.get $a)"""
    calls = [(0, A, A + length, C, D) for length in (2000, 2004, 2002, 0, -8)]
    assert compared(body, *calls, (0, 0, 0, C, D), results="i32").parallel


@pytest.mark.parametrize("is_nest", [False, True])
def test_an_unrolled_loop_may_count_down_to_zero(is_nest):
    """The arrays' addresses are in the offsets, so the index less a re-rolled step would be negative."""
    copies = (
        f"(i32.store offset={C + n} (local.get $k) (i32.load offset={A + n} (local.get $k)))" for n in (12, 8, 4, 0)
    )
    line = f"""(local.set $k (i32.add (local.tee $s (i32.mul (local.get $i) {N})) {N}))
      (loop (local.set $k (i32.sub (local.get $k) (i32.const 16))) {" ".join(copies)}
            (br_if 0 (i32.ne (local.get $k) (local.get $s))))"""
    nest = loop("i", "(i32.const 8)", f"(i32.store {at('d', 'i')} {N}) {line}") if is_nest else line
    assert compared(nest, (1600, A, B, C, D)).parallel


def test_a_long_step_may_come_round_in_a_row():
    """Every 16th iteration stores, and always to the same word."""
    place = f"(i32.add {at('c', 'i')} (i32.shl (local.get $j) (i32.const 28)))"
    store = f"(if (i32.eqz (i32.and (local.get $j) (i32.const 15))) (then (i32.store {place} (local.get $j))))"
    nest = loop("i", N, f"(i32.store {at('d', 'i')} {N}) {loop('j', '(local.get $b)', store)}")
    assert compared(nest, (40, A, 100, C, D), orders=range(3)).parallel


@pytest.mark.parametrize("is_nest", [False, True])
def test_a_loop_may_use_the_sum_of_the_one_before(is_nest):
    total = loop("j", N, f"(local.set $s (i32.add (local.get $s) (i32.load {at('a', 'i', 'j')})))")
    place = f"(i32.add {at('c', 'j')} (i32.mul (local.get $i) (i32.const 400)))"
    row = f"(local.set $s (i32.const 0)) {total} {loop('j', N, f'(i32.store {place} (local.get $s))')}"
    assert compared(loop("i", "(i32.const 8)", row) if is_nest else row, (100, A, B, C, D)).parallel


@pytest.mark.parametrize(
    ("mask", "scale", "start", "is_a_subtraction"),
    [
        (0x3FFFFFFD, "(i32.shl {} (i32.const 2))", 0, True),
        (0x3FFFFFFC, "(i32.mul {} (i32.const 12))", 0, True),
        (0xFFFFFFFE, "(i32.add {0} (i32.mul {0} (i32.const 3)))", 0, True),
        (0x3FFFFFFB, "(i32.shl {} (i32.const 2))", 0, False),
        (0x3FFFFFFD, "(i32.shl {} (i32.const 1))", 1 << 31, False),  # from there, the address wraps into memory
    ],
)
def test_a_xor_may_count_backwards(mask, scale, start, is_a_subtraction):
    index = f"(i32.xor (i32.shl (local.get $i) (i32.const 2)) (i32.const {mask}))"
    body = loop("i", N, f"(i32.store {at('c', 'i')} (i32.load (i32.add (local.get $b) {scale.format(index)})))")
    calls = [(300, A, start + b, C, D) for b in (B, 2000, C + 1200)]
    assert compared(body, *calls).parallel
    with tw.compile(module_of(body)).instantiate("sim") as instance:
        instance.exports.f(*calls[0])
        assert (instance.stats.waits == 1) == is_a_subtraction  # otherwise the host waits for an inspector too


@pytest.mark.parametrize("is_nest", [False, True])
def test_a_loop_may_go_on_with_the_counter_of_the_one_before(is_nest):
    def count_to(bound, value):
        place = f"(i32.add {at('c', 'j')} (i32.mul (local.get $i) (i32.const 800)))"
        step = "(local.tee $j (i32.add (local.get $j) (i32.const 1)))"
        return f"(loop (i32.store {place} {value}) (br_if 0 (i32.ne {step} {bound})))"

    second = count_to("(i32.const 200)", "(local.get $j)")
    row = f"(local.set $j (i32.const 0)) {count_to(N, N)} {second}"
    assert compared(loop("i", "(i32.const 8)", row) if is_nest else row, (100, A, B, C, D), (3, A, B, C, D)).parallel


def test_a_table_of_one_branch_is_sliced_away_with_its_index():
    table = f"(block (br_table 0 (i32.mul (local.get $i) (i32.load {at('b', 'i')}))))"
    store = f"(i32.store {at('c', 'i')} (i32.div_u (local.get $i) (i32.or (i32.load {at('a', 'i')}) (local.get $d))))"
    assert compared(loop("i", N, table + store), (200, A, B, C, 1)).parallel
