"""Short inner loops are unrolled completely, and each way out of them still leads where it did."""

import pytest

from tensorwasm import pipeline, wasm
from tensorwasm.options import Options

from .test_combinations import add, at, compared, let, load, loop, op, store

pytestmark = [pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning"), pytest.mark.no_assemble]

WORD = load(at("a", add("i", "j")))
MIX = let("s", add(op("mul", "s", 3), WORD))
IS_RARE = op("eqz", op("and", WORD, 7))


def counting(start, step, kind, bound):
    again = op(kind, f"(local.tee $j {add('j', step)})", bound)
    return f"{let('j', start)} (loop {MIX} (br_if 0 {again}))"


# Each with whether it is unrolled.
ROWS = {
    "once": (loop("j", 1, MIX), True),
    "eight times": (loop("j", 8, MIX), True),
    "nine times": (loop("j", 9, MIX), False),
    "falling, signed": (counting(2, -1, "ge_s", -2), True),
    "wrapping, unsigned": (counting(2, -1, "le_u", 5), True),
    "by a step that misses": (counting(0, 2, "lt_u", 5), True),
    "from a start that moves": (counting("i", 1, "ne", add("i", 3)), True),
    "up to a bound that may wrap": (counting("i", 1, "lt_s", add("i", 3)), False),
    "testing first": (
        f"{let('j', 0)} (block (loop (br_if 1 {op('eq', 'j', 4)}) {MIX} {let('j', add('j', 1))} (br 0)))",
        True,
    ),
    "a window": (loop("k", 3, loop("j", 3, MIX, let("s", op("xor", "s", "k")))), True),
    "a trap": (loop("j", 4, f"(if {op('eq', add('i', 'j'), 90)} (then {store('c', 'j')} unreachable))", MIX), True),
    "an exit that takes its values": (f"(block {loop('j', 4, f'(br_if 1 {IS_RARE})', MIX)})", True),
    "an exit into the next loop": (f"(block {loop('j', 4, f'(br_if 1 {IS_RARE})')}) {loop('j', 3, MIX)}", True),
    "an exit from the nest": (
        loop("j", 4, f"(if {op('eqz', op('and', WORD, 255))} (then (return (local.get $s))))", MIX),
        True,
    ),
    "a test that data joins": (
        f"{let('j', 0)} (loop {MIX} {let('j', add('j', 1))} (br_if 0 {op('and', op('lt_u', 'j', 4), IS_RARE)}))",
        False,
    ),
}


@pytest.mark.parametrize("name", ROWS)
def test_it_means_the_same(name):
    row, is_unrolled = ROWS[name]
    nest = loop("i", "n", row, store(at("d", "i"), add("s", "j")))
    compared(nest, 80, 7)
    compared(nest, 100, 7, returns=name != "a trap")
    locals_ = " ".join(f"(local ${name} i32)" for name in "ijks")
    params = " ".join(f"(param ${name} i32)" for name in "nmacd")
    module = f'(module (memory 1) (func (export "f") {params} (result i32) {locals_} {nest} (local.get $s)))'
    schedule = pipeline.schedule_text(pipeline.lower_module(wasm.load(module)), Options())
    assert (schedule.count("loop @") == 1) == is_unrolled
