"""Stores that keep to the slots of a cursor need no shadow-array test, and a scan needs few launches."""

import warnings
from unittest import mock

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.loops.inspectors import InspectorRunner

from .c_loops import SCALARS, VECTORS, Call, compiled, launched
from .test_soundness import loop

N = 6000
KEEPING = {
    "a filter": "EACH if (a[i] & 1) c[s++] = a[i];",
    "a pointer": "int *p = c; EACH if (a[i] & 1) *p++ = a[i]; s = p - c;",
    "from the end": "s = n; EACH if (a[i] & 1) c[--s] = a[i];",
    "pairs": "EACH if (a[i] & 1) c[s] = a[i], c[s + 1] = i, s += 2;",
    "runs": "EACH for (int j = a[i] & 3; j > 0; j--) ((volatile short *)c)[s++] = i;",
}
STRAYING = {
    "it stores beyond its slot": "EACH if (a[i] & 1) c[s] = a[i], c[s + 1] = i, s++;",
    "it stores where it does not move": "EACH c[s] = a[i], s += a[i] & 1;",
    "it turns back": "s = 3000; EACH if (a[i] & 1) c[s++] = a[i]; else s--;",
}


def marked(body, flags):
    """Checks a call against wasmtime. Gives the run, and whether a shadow array was marked."""
    with mock.patch.object(InspectorRunner, "_mark", autospec=True, side_effect=InspectorRunner._mark) as mark:
        run, _ = launched(compiled(body, flags), Call(N))
    return run, mark.called


@pytest.mark.parametrize("flags", [SCALARS, pytest.param(VECTORS, marks=pytest.mark.no_assemble)])
@pytest.mark.parametrize("name", KEEPING)
def test_a_cursor_s_slots_show_that_iterations_are_independent(name, flags):
    run, has_marked = marked(KEEPING[name], flags)
    assert (has_marked, run.warnings) == (False, []) and run.parallelism > 100


@pytest.mark.no_assemble
@pytest.mark.parametrize("name", STRAYING)
def test_a_store_that_strays_from_its_slot_is_tested_by_its_elements(name):
    assert marked(STRAYING[name], SCALARS)[1]


@pytest.mark.no_assemble
@pytest.mark.parametrize(("n", "levels"), [(1000, 2), (65535, 2), (65536, 3)])
def test_a_scan_has_few_levels_and_is_not_waited_for(n, levels):
    program = compiled("EACH ((char *)c)[i] = s += ((unsigned char *)b)[i];", SCALARS)
    run, _ = launched(program, Call(n))
    assert (run.stats.launches, run.stats.waits) == (levels + 3, 1)


def test_a_stage_s_trap_after_the_exit_is_not_the_call_s():
    """Only an iteration after the exit loads beyond memory, and the second call is not inspected again."""
    c, d = (f"(i32.add (local.get ${array}) (i32.shl (local.get $i) (i32.const 2)))" for array in "cd")
    far = "(i32.load8_u offset=1000000 (local.get $i))"
    body = f"""(if (i32.gt_u (i32.mul (local.get $i) (local.get $i)) (local.get $m)) (then (return (local.get $i))))
        (i32.store {d} (local.get $i)) (local.set $x (i32.load {c})) (i32.store {c} (local.get $s))
        (local.set $s (i32.add (local.get $s)
          (if (result i32) (i32.lt_s (local.get $x) (i32.const 0)) (then {far}) (else (local.get $x)))))"""
    program = tw.compile(f"""(module (memory (export "memory") 4)
        (func (export "f") (param $c i32) (param $d i32) (param $m i32) (result i32)
          (local $i i32) (local $x i32) (local $s i32) {loop("i", "(i32.const 1000)", body)} (local.get $i)))""")
    outcomes = []
    with program.instantiate("sim") as instance, warnings.catch_warnings(action="ignore"):
        for late in (1, -1):
            instance.memory.write(0x2000, np.where(np.arange(1000) == 900, late, 1).astype(np.int32).tobytes())
            try:
                outcomes.append(instance.exports.f(0x2000, 0x10000, 700**2))
            except tw.Trap as trap:
                outcomes.append(trap.kind)
    assert outcomes == [701, 701]
