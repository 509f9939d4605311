"""Host programs compute what wasmtime does, and the evaluator refuses any that is damaged."""

import random

import pytest

import tensorwasm as tw
from tensorwasm.abi.host_programs import HostProgram, evaluator
from tensorwasm.ir import Type, ops
from tensorwasm.ir.builder import rewrite
from tensorwasm.passes.addresses import memory_size
from tensorwasm.passes.host_programs import translate

pytestmark = pytest.mark.no_assemble

ARITHMETIC = ["add", "sub", "mul", "and", "or", "xor", "shl", "shr_s", "shr_u", "div_s", "div_u", "rem_s", "rem_u"]
COMPARISONS = ["eq", "ne", *(f"{kind}_{sign}" for kind in ("lt", "le", "gt", "ge") for sign in "su")]
PARAMS = {"i32": (0, 1), "i64": (2, 3)}
SIGNATURE = "(param i32 i32 i64 i64) (result i32 i64)"


def number(rng, type):
    size = 1 << int(type[1:])
    return rng.choice([rng.randrange(-3, 70), size // 2 + rng.randrange(-1, 2), rng.randrange(size)]) % size


def expression(rng, type, depth):
    if depth == 0:
        constant = f"({type}.const {number(rng, type)})"
        return constant if rng.random() < 0.3 else f"(local.get {rng.choice(PARAMS[type])})"
    left, right = (expression(rng, type, depth - 1) for _ in range(2))
    match rng.randrange(9):
        case 0:
            return f"(select {left} {right} {condition(rng, depth - 1)})"
        case 1:
            return f"(if (result {type}) {condition(rng, depth - 1)} (then {left}) (else {right}))"
        case 2:
            return f"({type}.extend{rng.choice([8, 16])}_s {left})"
        case 3 if type == "i32":
            return rng.choice(["(memory.size)", f"(i32.wrap_i64 {expression(rng, 'i64', depth - 1)})"])
        case 3:
            return f"(i64.extend_i32_{rng.choice('su')} {expression(rng, 'i32', depth - 1)})"
    return f"({type}.{rng.choice(ARITHMETIC)} {left} {right})"


def condition(rng, depth):
    type = rng.choice(list(PARAMS))
    return f"({type}.{rng.choice(COMPARISONS)} {expression(rng, type, depth)} {expression(rng, type, depth)})"


def pages(b, inst):
    return [b.resize(b.apply("shr_u", memory_size(b, 0), 16), Type.I32)]


def translated(wat):
    module = tw.lower(wat)
    functions = list(module.functions.values())
    for function in functions:
        rewrite(module, function, ops.MemoryOp, pages)
    return [translate(module, function) for function in functions]


@pytest.mark.parametrize("seed", range(3))
def test_random_functions_give_what_wasmtime_gives(seed):
    rng = random.Random(seed)
    bodies = [f"{expression(rng, 'i32', 3)} {expression(rng, 'i64', 3)}" for _ in range(30)]
    functions = "".join(f'(func (export "{n}") {SIGNATURE} {body})' for n, body in enumerate(bodies))
    wat = f"(module (memory 3) {functions})"
    exports = tw.compile(wat).instantiate(device="wasmtime").exports
    for n, program in enumerate(translated(wat)):
        run = evaluator(program)
        for _ in range(20):
            args = [number(rng, type) for type in ("i32", "i32", "i64", "i64")]
            try:
                narrow, wide = exports[str(n)](*args)
                expected = narrow % 2**32, wide % 2**64
            except tw.Trap:
                expected = None
            assert run([*args, 3 * 65536]) == expected, (bodies[n], args)


@pytest.mark.parametrize(
    "body",
    [
        "(i32.load (local.get 0))",
        "(i32.store (local.get 0) (local.get 0)) (local.get 0)",
        "(i32.trunc_sat_f32_s (f32.convert_i32_s (local.get 0)))",
        "(loop (br_if 0 (local.tee 0 (i32.shr_u (local.get 0) (i32.const 1))))) (local.get 0)",
    ],
)
def test_memory_floats_and_loops_are_not_for_the_host(body):
    assert translated(f'(module (memory 1) (func (export "f") (param i32) (result i32) {body}))') == [None]


def test_a_long_chain_of_steps_is_evaluated():
    steps = tuple(f"v{n + 1} = sum v{n} 2*v0" for n in range(1000))
    assert evaluator(HostProgram(1, ((*steps, "return v1000"),)))([-3]) == (-3 * 2001,)


DAMAGED = {
    "a call": [["v1 = add.32 print(1) 2"]],
    "a second line": [["v1 = add.32 1 2\nimport os"]],
    "an unknown operation": [["v1 = frob.32 1"]],
    "a missing operand": [["v1 = add.32 1"]],
    "a huge width": [["v1 = shl.99999999999 1 v0"]],
    "a loop": [["jump 1"], ["jump 1"]],
    "a variable that is never set": [["return v1"]],
    "a variable that one path does not set": [["jump_if v0 1", "v1 = copy 1", "jump 1"], ["return v1"]],
    "a reply as its own argument": [["v1 = request 1 v1"]],
}


@pytest.mark.parametrize("blocks", DAMAGED.values(), ids=DAMAGED)
def test_a_damaged_program_is_refused(blocks):
    with pytest.raises(tw.InvalidModule, match="damaged"):
        evaluator(HostProgram(1, tuple(map(tuple, blocks))))
