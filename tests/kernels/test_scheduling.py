"""Loads and their arithmetic are brought together, but nothing moves past what it must follow."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.ptx.assembler import assemble, why_no_assembler

from ..modules import module
from ..tools import require

pytestmark = [pytest.mark.no_assemble, pytest.mark.usefixtures("either_entry")]

COUNT = 72
LOADS = "".join(f"(local.set $v{i} (i32.load offset={4 * i} (local.get $x)))" for i in range(COUNT))
# A chain that takes the last load first, and that no reassociation could shorten.
CHAIN = "".join(f"(i32.mul (i32.const 3) (i32.xor (local.get $v{i}) " for i in range(COUNT)) + "(call $thread_id.x)"
CHAIN += "))" * COUNT
STORE = "(i32.store (i32.add (local.get $out) (i32.shl (call $thread_id.x) (i32.const 2))) {})"
BODIES = {
    "in one block": LOADS + STORE.format(CHAIN),
    "behind a branch": f"{LOADS} (if (call $thread_id.x) (then {STORE.format(CHAIN)}))",
    "past a store": f"{LOADS} (i32.store offset=8 (local.get $x) (i32.const 5)) {STORE.format(CHAIN)}",
    "divided": f"{LOADS} (if (local.get $v0) (then {STORE.format(f'(i32.div_u {CHAIN} (local.get $v0))')}))",
    "tested twice": f"""{LOADS} (if (local.get $v1) (then (if (local.get $v1) (then {STORE.format(CHAIN)})
        (else (unreachable))))) (if (local.get $v1) (then) (else (unreachable)))""",
}


def compiled(name):
    variables = "".join(f"(local $v{i} i32)" for i in range(COUNT))
    return tw.compile(module(f'(func (export "k") (param $x i32) (param $out i32) {variables} {BODIES[name]})'))


@pytest.mark.parametrize("name", BODIES)
def test_the_bits_are_wasmtime_s(device, name):
    program, threads = compiled(name), 1 if name == "past a store" else 4
    for first in ([0, 1], [7, 0]):
        x = np.int32([*first, *range(100, 100 + COUNT)])
        assert tw.compare(program, "k", x, np.zeros(4, np.int32), grid=1, block=threads, device=device).match


@pytest.mark.parametrize("name", ["in one block", "behind a branch"])
def test_the_loads_are_not_all_live_at_once(name):
    require(why_no_assembler())
    assert max(used.registers for used in assemble(compiled(name).ptx, "sm_80").entries.values()) <= 64
