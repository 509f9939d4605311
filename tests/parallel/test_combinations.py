"""Nests with two features, each of which is safe alone. Each must leave what wasmtime leaves."""

import pytest
from fuzzing.case import Call, Case
from fuzzing.differential import check

pytestmark = [pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning"), pytest.mark.no_assemble]

A, B, C, D = 0x1000, 0x7000, 0xD000, 0x14000


def get(value):
    """Takes a number, the name of a local, or an expression."""
    if isinstance(value, int):
        return f"(i32.const {value})"
    return value if value.startswith("(") else f"(local.get ${value})"


def op(name, *operands):
    return f"(i32.{name} {' '.join(map(get, operands))})"


def add(first, *others):
    return op("add", first, add(*others)) if others else get(first)


def at(array, index, size=4):
    return add(array, op("mul", index, size))


def cell(array, i, j, size=4):
    return at(array, add(op("mul", i, "m"), j), size)


def load(address):
    return op("load", address)


def store(address, value):
    return op("store", address, value)


def let(name, value):
    return f"(local.set ${name} {get(value)})"


def loop(index, bound, *body):
    again = op("lt_s", f"(local.tee ${index} {add(index, 1)})", bound)
    return f"{let(index, 0)} (loop {' '.join(body)} (br_if 0 {again}))"


def compared(body, n, m, b=B, d=D, memories=1, returns=True):
    params = " ".join(f"(param ${name} i32)" for name in "nmabcd")
    locals_ = " ".join(f"(local ${name} i32)" for name in "ijkpst")
    function = f'(func (export "f") {params} (result i32) {locals_} {body} (local.get $s))'
    outcome = check(Case(f"(module {'(memory 2)' * memories} {function})", (Call(0, (n, m, A, b, C, d)),), False, 0))
    assert outcome.returned == returns
    return outcome


def above(j):
    return load(cell("c", add("i", -1), j))


HERE, DATUM = cell("c", "i", "j"), load(cell("a", "i", "j"))
COLUMN = store(at("c", "j"), add(op("mul", load(at("c", "j")), 3), DATUM))
OWN_NUMBER = add(op("mul", "i", 1000), "j")


@pytest.mark.parametrize(
    "row",
    [
        loop("j", 30, store(HERE, add(above("j"), above(add("j", 1)), "s"))),
        loop("j", "m", store(HERE, add(above("j"), 1))) + store(at("d", "i"), "s"),
    ],
    ids=["wavefront", "interchange"],
)
def test_a_value_that_a_row_passes_on_is_not_loaded_again_after_a_store(row):
    compared(loop("i", "n", let("t", load(cell("c", "i", 0))), row, let("s", "t")), 70, 40)


def test_nor_is_it_in_a_nest_that_could_be_split():
    row = loop("j", "m", store(HERE, add("s", DATUM, 1)))
    compared(loop("i", "n", let("t", load(at("d", op("mul", "i", "b")))), row, let("s", "t")), 70, 40, 0, C + 800)


BLIT = store(at("c", add("p", "j")), OWN_NUMBER)


@pytest.mark.parametrize(
    "row",
    [
        loop("j", "m", f"(if {op('and', DATUM, 1)} (then {BLIT}))"),
        f"""{let("j", 0)} (block (loop {let("s", op("xor", "s", DATUM))} (br_if 1 {op("ge_s", "j", "m")})
            {BLIT} {let("j", add("j", 1))} (br 0)))""",
    ],
    ids=["masked", "after the exit"],
)
def test_a_store_that_is_not_made_is_no_last_writer(row):
    assert compared(loop("i", "n", let("p", op("load8_u", add("b", "i"))), row), 70, 40).parallel


def test_the_last_row_wins_a_scatter_and_not_the_last_column():
    scatter = store(at("d", op("load8_u", cell("b", "i", "j", 1))), OWN_NUMBER)
    compared(loop("i", "n", loop("j", "m", COLUMN, scatter)), 20, 70)


def test_a_histogram_beside_the_columns_counts_each_row_once():
    count = let("p", at("d", op("load8_u", add("b", "i")))) + store("p", add(load("p"), 1))
    assert compared(loop("i", "n", count, loop("j", "m", COLUMN)), 20, 70).parallel


def test_scratch_is_private_only_in_its_own_memory():
    fill = loop("j", "m", store(at("d", "j"), DATUM))
    use = loop("j", "m", let("p", at("d", "j")), store(HERE, add(load("p"), "(i32.load 1 (local.get $p))")))
    assert compared(loop("i", "n", fill, use), 70, 20, memories=2).parallel


def test_an_earlier_statements_loop_does_not_run_again_on_what_it_stored():
    """That loop ends only on even numbers, and the statement stores odd ones."""
    evens = loop("i", 3000, store(at("c", "i"), add(op("mul", op("and", "i", 7), 2), 2)))
    count = f"(loop {let('s', add(op('mul', 's', 3), 1))} (br_if 0 (local.tee $t {add('t', -2)})))"
    first = loop("j", "m", let("t", load(HERE)), let("s", 0), count, store(HERE, op("or", "s", 1)))
    second = loop("j", "m", store(cell("d", "i", "j"), above("j")))
    compared(evens + loop("i", "n", first, second) + let("s", 0), 200, 4)


def test_a_wavefront_gives_up_on_a_count_that_it_read_too_early():
    """Until the row above has stored it, the count is huge."""
    counts = loop("i", 3000, store(at("c", "i"), f"(select {get(3)} {get(0x7FFFFFF0)} {op('lt_u', 'i', 24)})"))
    spin = let("t", above(op("sub", 23, "j"))) + loop("k", "t", let("s", op("xor", op("rotl", "s", 3), "k")))
    row = loop("j", "m", spin, store(HERE, op("and", add("s", above("j")), 3)))
    compared(counts + let("c", add("c", 96)) + loop("i", "n", let("s", 1), row) + let("s", 0), 70, 24)
