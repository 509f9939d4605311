"""A call's panics run from an entry of their own, with all their effects."""

import pytest

import tensorwasm as tw
from tensorwasm.runtime.ptx_text import PtxText

# `format` is long and recursive. At the depth `again`, it panics itself.
MIXING = "(i32.store (i32.const 8) (i32.add (i32.mul (i32.load (i32.const 8)) (i32.const 31)) (local.get $n)))" * 300
MODULE = f"""(module
  (import "env" "print" (func $print (param i32)))
  (memory (export "memory") 1)
  (global $again (mut i32) (i32.const -1))
  (func $format (param $n i32)
    {MIXING}
    (if (i32.eq (local.get $n) (global.get $again))
      (then (global.set $again (i32.const -1)) (call $panic (i32.const 1) (f64.const 0.5))))
    (if (local.get $n) (then (call $format (i32.sub (local.get $n) (i32.const 1))))))
  (func $panic (param $n i32) (param $x f64)
    (call $format (local.get $n))
    (call $print (i32.load (i32.const 8)))
    (f64.store (i32.const 16) (local.get $x))
    (unreachable))
  (func (export "check") (param $n i32) (param $again i32) (result i32)
    (global.set $again (local.get $again))
    (if (local.get $n) (then (call $panic (local.get $n) (f64.const 2.5))))
    (i32.const 7)))"""


@pytest.mark.filterwarnings("ignore:.*unless a host function")
@pytest.mark.parametrize("timeout", [None, 60])
def test_a_panic_is_not_in_the_export_s_code_and_does_all_that_it_should(timeout, device):
    program, outcomes = tw.compile(MODULE, no_maps=True, timeout=timeout), []
    assert "$format" not in PtxText(program.ptx).for_entry(program.manifest.exported_functions()["check"].call.name)
    for where in ("wasmtime", device):
        printed = []
        instance = program.instantiate(where, imports={"env": {"print": printed.append}})
        for again in (-1, 2):
            with pytest.raises(tw.Trap, match="unreachable"):
                instance.exports.check(3, again)
            printed.append(bytes(instance.memory.read(0, 24)))
        outcomes.append((printed, instance.exports.check(0, 0)))
    assert outcomes[0] == outcomes[1]
