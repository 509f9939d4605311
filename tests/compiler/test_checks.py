"""What makes kernels quick must not change them: grouped checks, and division by constants."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.ir import ops

from ..modules import final_ir

PAGE = 65536


@pytest.mark.parametrize("type", ["i32", "i64"])
def test_division_by_a_constant_is_exact_and_no_division(type, device):
    bits = int(type[1:])
    top = 1 << bits - 1
    divisors = [
        2,
        3,
        7,
        10,
        32,
        641,
        1 << 20,
        top - 1,
        top,
        top + 1,
        2 * top - 2,
        2 * top - 7,
        2 * top - 32,
        2 * top - 1,
    ]
    cases = [(kind, n) for kind in ("div_s", "div_u", "rem_s", "rem_u") for n in divisors]
    cases.remove(("div_s", 2 * top - 1))  # it traps
    body = " ".join(f"({type}.{kind} (local.get 0) ({type}.const {n}))" for kind, n in cases)
    program = tw.compile(f'(module (func (export "f") (param {type}) (result {f"{type} " * len(cases)}) {body}))')
    near = [(n * times + step) % (2 * top) for n in divisors for times in (0, 1, 5, -1) for step in (-1, 0, 1)]
    dtype = f"u{bits // 8}"
    numbers = np.concatenate([np.array(near, dtype), np.random.default_rng(0).integers(0, 2 * top, 500, dtype)])
    ours, theirs = (program.instantiate(where).exports.f.map(numbers) for where in (device, "wasmtime"))
    assert [case for case, *pair in zip(cases, ours, theirs, strict=True) if (pair[0] != pair[1]).any()] == []
    assert "div." not in program.ptx


NEIGHBOURS = """(module
  (import "tensorwasm" "lane_id" (func $lane (result i32)))
  (memory (export "memory") 1)
  (func (export "f") (param $at i32) (param $out i32)
    (drop (call $lane))
    (i32.store (local.get $out) (i32.load (local.get $at)))
    (i32.store offset=4 (local.get $out) (i32.load offset=16 (i32.add (local.get $at) (i32.const -8))))
    (i32.store offset=8 (local.get $out) (i32.load16_u offset=14 (local.get $at)))))"""


def test_neighbours_share_one_test():
    with_checks, _ = final_ir(NEIGHBOURS).entries()
    tests = [inst for inst in with_checks.insts() if isinstance(inst.op, ops.InRegion)]
    unchecked = [inst for inst in with_checks.insts() if isinstance(inst.op, ops.MemoryAccess) and inst.op.proven]
    assert (len(tests), len(unchecked)) == (2, 6)


@pytest.mark.parametrize("at", [8, 9, 10, PAGE - 16, PAGE - 15, PAGE - 12, PAGE - 4, PAGE, 4, 0, -8])
def test_a_run_that_fails_its_test_does_what_each_access_would(at, device):
    program, outcomes = tw.compile(NEIGHBOURS), []
    for where in (device, "wasmtime"):
        instance = program.instantiate(where)
        instance.memory.write(0, bytes(range(256)) * 256)
        try:
            instance.exports.f[1, 1](at, 1024)
            outcomes.append(instance.memory.read(1024, 12))
        except tw.Trap as trap:
            outcomes.append(trap.kind)
    assert outcomes[0] == outcomes[1]
    assert isinstance(outcomes[0], bytes) == (8 <= at <= PAGE - 16)
