"""Pointers into the stack are followed through what compilers do to them, and through nothing else."""

import pytest

from tensorwasm import frontend, wasm
from tensorwasm.analysis.provenance import Provenance

SP, N = "(global.get 0)", "(local.get 0)"
FRAME = f"(i32.sub {SP} (i32.const 48))"
NO_POINTER = "no pointer"
DEPTHS = {
    FRAME: 48,
    f"(i32.add {FRAME} (i32.const 8))": 40,
    f"(i32.or {FRAME} (i32.const 4))": 48,
    f"(i32.and {FRAME} (i32.const -32))": 80,
    f"(i32.add {N} {FRAME})": None,
    f"(i32.sub {FRAME} {N})": None,
    f"(select {FRAME} {N} {N})": None,
    f"(if (result i32) {N} (then {N}) (else {FRAME}))": None,
    f"(i32.sub {N} {FRAME})": NO_POINTER,
    f"(i32.sub (i32.add {FRAME} {N}) {SP})": NO_POINTER,
    f"(i32.and {FRAME} (i32.const 15))": NO_POINTER,
    f"(i32.mul {FRAME} {N})": NO_POINTER,
}


@pytest.mark.parametrize(("expression", "depth"), DEPTHS.items())
def test_how_far_below_the_stack_pointer(expression, depth):
    text = f'(module (global (mut i32) (i32.const 0)) (func (export "f") (param i32) (result i32) {expression}))'
    (function,) = frontend.lower_module(wasm.load(text)).functions.values()
    (result,) = function.blocks[-1].insts[-1].args
    pointer = Provenance(function).stack_pointers(0).get(result)
    assert (pointer.depth if pointer else NO_POINTER) == depth
